"""Readers that a damaged file can crash outright, so they run in a process of their own.

This file is that process's program. It imports nothing of fourf's, and so starts quickly.
"""

import atexit
import contextlib
import functools
import io
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
_turn = threading.Lock()


def matlab(path: Path) -> Arrays:
    """The arrays of numbers in a .mat file."""
    import scipy.io

    found = scipy.io.loadmat(path).items()
    return {k: v for k, v in found if isinstance(v, np.ndarray) and v.dtype.kind in "buifc"}


def gdsii(path: Path) -> Arrays:
    """For the polygons of a flat layout: their layers, their sizes, and their corners in µm."""
    import gdstk

    (cell,) = gdstk.read_gds(path, unit=1e-6).top_level()
    found = cell.get_polygons() if isinstance(cell, gdstk.Cell) and not cell.references else []
    return {
        "layers": np.array([each.layer for each in found]),
        "sizes": np.array([each.size for each in found]),
        "corners": np.concatenate([each.points for each in found]),
    }


def apart(reader: Callable[[Path], Arrays], path: Path) -> Arrays | None:
    """What one of these gives, or None if it fails in any way."""
    with _turn:
        process, answer = _process(os.getpid()), None
        try:
            with contextlib.suppress(OSError, EOFError, ValueError):
                request = json.dumps([reader.__name__, str(path.absolute())])
                process.stdin.write(f"{request}\n".encode())
                process.stdin.flush()
                size = int(process.stdout.readline())
                answer = dict(np.load(io.BytesIO(process.stdout.read(size))))
        finally:
            if answer is None:
                _process.cache_clear()
                _end(process)
    return answer


@functools.cache
def _process(parent: int) -> Any:
    """It serves file after file, since it takes far longer to start than a frame does to read."""
    pipe, command = subprocess.PIPE, [sys.executable, "-P", __file__]
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    atexit.register(_end, process)
    return process


def _end(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(BrokenPipeError), process:
        process.kill()


if __name__ == "__main__":
    for name, file in map(json.loads, sys.stdin):
        output, read = io.BytesIO(), {"matlab": matlab, "gdsii": gdsii}[name]
        np.savez(output, allow_pickle=False, **read(Path(file)))
        sys.stdout.buffer.write(b"%d\n%b" % (output.tell(), output.getvalue()))
        sys.stdout.flush()
