"""A chain of operations, run forward and backward a few images at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourf.kernels.cpu import simd_layout
from fourf.kernels.cpu.chain_outputs import FieldOutput
from fourf.kernels.cpu.scratch_buffers import BorrowedBuffers
from fourf.kernels.cpu.step_operations import Operation, Scratch, as_array
from fourf.kernels.cpu.threads import SHARED_BYTES, parallel_for

CHUNK_BYTES = 1100 * 2**10
"""Images go through the chain in chunks of up to this many bytes, which stay in the CPU's cache."""

TAPE_BYTES = 2**31
"""Fields that the backward pass needs are kept up to this size, and beyond it computed again."""

Tape = dict[int, np.ndarray]
"""Packed fields, by the position in the chain of the operation that they enter."""


class FusedChain:
    """A sequence of operations that Numba runs together on a few images at a time, in the cache.

    It serves one forward and backward pass of [..., height, width].
    """

    def __init__(
        self, operations: Sequence[Operation], output: FieldOutput, field_trains: bool
    ) -> None:
        self.operations, self.output, self.field_trains = operations, output, field_trains
        self.shapes = [operations[0].source, *(operation.target for operation in operations)]
        self.packed = [simd_layout.packed_shape(*shape) for shape in self.shapes]
        largest = 4 * max(map(math.prod, self.packed))
        self.group_size = max(operation.group_size for operation in operations)
        self.large = largest >= SHARED_BYTES
        self.chunk = max(1, CHUNK_BYTES // (largest * self.group_size))
        trained = [n for n, operation in enumerate(operations) if operation.trains]
        self.trains = field_trains or bool(trained)
        self.first = 0 if field_trains else min(trained, default=len(operations) + 1)
        """The position of the earliest operation that the backward pass must reach."""
        needed = [operation.trains or operation.nonlinear for operation in operations]
        needed.append(output.needs_the_field)
        self.taped = [n for n, need in enumerate(needed) if need and n >= self.first]
        self.tape: Tape | None = None
        self.buffers = BorrowedBuffers()

    def forward(self, field: Tensor) -> Tensor:
        pictures = _planes(as_array(field))
        later = [n for n in self.taped if n > 0]  # the input is quicker to pack again than to keep
        if 4 * len(pictures) * sum(math.prod(self.packed[n]) for n in later) <= TAPE_BYTES:
            self.tape = {n: self.buffers.take(len(pictures), *self.packed[n]) for n in later}
        shape = (*field.shape[:-2], *self.output.shape)
        result = torch.empty(shape, dtype=self.output.dtype, device="cpu")
        array = _planes(result.numpy())

        def work(share: range, shares_planes: bool = False) -> None:
            with Scratch(shares_planes) as scratch:
                for part in self._chunks(share, scratch):
                    tape = {n: fields[part] for n, fields in (self.tape or {}).items()}
                    planes = self._forward_chunk(pictures[part], tape, scratch)
                    self.output.forward(planes, array, part)

        self._run_in_parallel(work, len(pictures))
        return result

    def backward(self, field: Tensor, gradient: Tensor) -> list[Tensor | None]:
        """Return a list of the gradients of the input field and then of each operation's tensor.

        `gradient` is that of the chain's output. An entry is None where none is needed.
        """
        pictures, incoming = _planes(as_array(field)), _planes(as_array(gradient))
        kept, self.tape = self.tape, None  # a second backward pass computes the fields again
        result = field.new_empty(field.shape, dtype=torch.complex64) if self.field_trains else None
        trained = [n for n, operation in enumerate(self.operations) if operation.trains]

        def work(share: range, shares_planes: bool = False) -> Tape:
            totals = {n: self.operations[n].new_total(self.buffers) for n in trained}
            with Scratch(shares_planes) as scratch:
                for part in self._chunks(share, scratch):
                    size = part.stop - part.start
                    tape = {n: fields[part] for n, fields in (kept or {}).items()}
                    tape |= {
                        n: scratch(n, size, *self.packed[n]) for n in self.taped if n not in tape
                    }
                    if kept is None:
                        self._forward_chunk(pictures[part], tape, scratch)
                    elif 0 in tape:
                        self.operations[0].pack(pictures[part], tape[0])
                    planes = self._backward_chunk(incoming, part, tape, totals, scratch)
                    if result is not None:
                        simd_layout.unpack(planes, _planes(result.numpy())[part])
            return totals

        with self.buffers:
            totals, *others = self._run_in_parallel(work, len(pictures))
            gradients: list[Tensor | None] = [None] * len(self.operations)

            def gather(share: range) -> None:
                for n in trained[share.start : share.stop]:
                    with np.errstate(all="ignore"):  # lanes beyond the last row hold anything
                        for other in others:
                            totals[n] += other[n]
                    gradients[n] = self.operations[n].gradient(totals[n])

            if self.large:
                parallel_for(gather, len(trained))
            else:
                gather(range(len(trained)))
            return [result, *gradients]

    def _run_in_parallel(self, work: Callable[..., Any], images: int) -> list[Any]:
        """Give each thread whole images or, if there are too few, let them share each plane."""
        groups = images // self.group_size
        if self.large and 2 * groups <= torch.get_num_threads():
            return [work(range(groups), shares_planes=True)]
        return parallel_for(work, groups)

    def _chunks(self, share: range, scratch: Scratch) -> Iterator[slice]:
        for start in share[:: self.chunk]:
            stop = min(start + self.chunk, share.stop)
            scratch.images = slice(self.group_size * start, self.group_size * stop)
            yield scratch.images

    def _forward_chunk(self, pictures: np.ndarray, tape: Tape, scratch: Scratch) -> np.ndarray:
        def room(n: int) -> np.ndarray:
            return tape[n] if n in tape else scratch("planes", len(pictures), *self.packed[n])

        planes = room(0)
        self.operations[0].pack(pictures, planes)
        for n, operation in enumerate(self.operations, 1):
            sources, planes = planes, room(n)
            operation.forward(sources, planes, scratch)
        return planes

    def _backward_chunk(
        self, incoming: np.ndarray, part: slice, tape: Tape, totals: Tape, scratch: Scratch
    ) -> np.ndarray:
        last = len(self.operations)
        planes = scratch("planes", part.stop - part.start, *self.packed[last])
        self.output.backward(incoming, tape.get(last), planes, part)
        for n in reversed(range(self.first, last)):
            propagates = n > self.first or self.field_trains
            planes = self.operations[n].backward(
                planes, tape.get(n), totals.get(n), propagates, scratch
            )
        return planes


def _planes(array: np.ndarray) -> np.ndarray:
    """Return a view of a contiguous array, with all its leading axes as one."""
    return array.reshape(-1, *array.shape[-2:])
