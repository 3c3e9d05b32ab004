"""Readers that a damaged file can crash outright, so they run in a process of their own.

This file is that process's program. It imports nothing of fourf's, and so starts quickly.
"""

import io
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

Arrays = dict[str, np.ndarray]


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
    command = [sys.executable, "-P", __file__, reader.__name__, str(path)]
    done = subprocess.run(command, capture_output=True, check=False)
    return None if done.returncode else dict(np.load(io.BytesIO(done.stdout)))


if __name__ == "__main__":
    output, read = io.BytesIO(), {"matlab": matlab, "gdsii": gdsii}[sys.argv[1]]
    np.savez(output, allow_pickle=False, **read(Path(sys.argv[2])))
    sys.stdout.buffer.write(output.getvalue())
