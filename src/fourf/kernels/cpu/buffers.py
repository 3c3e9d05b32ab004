"""Scratch memory that is used again, because fresh pages cost more than the arithmetic on them."""

import math
import os
import threading
from collections import deque
from typing import Self

import numpy as np

KEPT_BYTES = 512 * 2**20
KEPT_BUFFERS = 256

# glibc returns freed memory to the system unless it has once freed a block at least half as large.
# After this one, the tensors that PyTorch makes around the kernels reuse their pages too.
np.empty(2**25 - 2**16, np.uint8)

_idle: deque[np.ndarray] = deque(maxlen=KEPT_BUFFERS)
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def aligned(*shape: int) -> np.ndarray:
    """Float32 that starts on a cache line. NumPy, unlike PyTorch, asks Linux for huge pages."""
    size = math.prod(shape)
    room = np.zeros(size + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][:size].reshape(shape)


class Lease:
    """Float32 buffers, aligned to cache lines and holding anything, until `release`."""

    def __init__(self) -> None:
        self._held: list[np.ndarray] = []

    def take(self, *shape: int) -> np.ndarray:
        size = math.prod(shape)
        with _lock:
            place = next((n for n in reversed(range(len(_idle))) if _idle[n].size == size), None)
            if place is not None:
                buffer = _idle[place]
                del _idle[place]
        if place is None:
            buffer = aligned(size)
        self._held.append(buffer)
        return buffer.reshape(shape)

    def zeros(self, *shape: int) -> np.ndarray:
        buffer = self.take(*shape)
        buffer.fill(0)
        return buffer

    def release(self) -> None:
        with _lock:
            _idle.extend(self._held)
            self._held.clear()
            excess = sum(buffer.nbytes for buffer in _idle) - KEPT_BYTES
            while excess > 0:
                excess -= _idle.popleft().nbytes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
