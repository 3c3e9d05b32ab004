"""Arrays of numbers exactly as they were saved, from pictures and from NumPy and MATLAB files."""

import math
import warnings
import zipfile
from pathlib import Path
from typing import BinaryIO

import numpy as np
import scipy.io
import tifffile
from PIL import Image

from fourf.data import fragile
from fourf.exceptions import FourfError

SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".npy", ".npz", ".mat")
MOST_BYTES = 2**32
"""In one file, once it is unpacked."""


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Every array by its name, which is "" where the file can hold only one. Nothing is scaled."""
    if path.suffix.lower() not in SUFFIXES:
        raise FourfError(f"cannot read numbers from {path}; save it as {', '.join(SUFFIXES)}")
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            return _decoded(file, path.suffix.lower())
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise FourfError(f"cannot open {path} ({error.strerror}); check the path") from None
    except FourfError as error:
        raise FourfError(f"{path} {error}") from None
    except Exception as error:  # each parser fails with whatever a bad byte trips
        cause = " ".join(str(error).split())[:100]
        raise FourfError(f"{path} is damaged ({cause}); save or copy it again") from None


def _decoded(file: BinaryIO, suffix: str) -> dict[str, np.ndarray]:
    if suffix == ".npy":
        return {"": np.lib.format.read_array(file, allow_pickle=False)}
    if suffix == ".npz":
        _refuse_beyond_limit(sum(each.file_size for each in zipfile.ZipFile(file).infolist()))
        file.seek(0)
        return {name: np.asarray(each) for name, each in np.load(file, allow_pickle=False).items()}
    if suffix == ".mat":
        if scipy.io.matlab.matfile_version(file)[0] == 2:
            raise FourfError("is a MATLAB 7.3 file; save it with '-v7'")
        if (found := fragile.apart(fragile.matlab, Path(file.name))) is None:
            raise FourfError("is damaged; save or copy it again")
        return found
    if suffix in (".tif", ".tiff"):
        with tifffile.TiffFile(file) as tiff:
            _refuse_beyond_limit(tiff.series[0].nbytes)
            if tiff.pages.first.photometric == tifffile.PHOTOMETRIC.MINISBLACK:
                return {"": tiff.asarray()}
        file.seek(0)
    image = Image.open(file, formats=("PNG", "BMP", "TIFF"))
    _refuse_beyond_limit(4 * math.prod(image.size))
    image.verify()  # a PNG's checksums, which decoding skips; it spends the reader
    image = Image.open(file, formats=("PNG", "BMP", "TIFF"))
    if image.mode in ("1", "L", "I", "F") or image.mode.startswith("I;16"):
        return {"": np.asarray(image)}
    colours = np.asarray(image.convert("RGB"))
    if np.ptp(colours, axis=2).any():
        raise FourfError("is in colour; save the values themselves, in grey")
    return {"": colours[..., 0]}


def _refuse_beyond_limit(size: int) -> None:
    if size > MOST_BYTES:
        raise FourfError(f"unpacks to {size:,} bytes, and the limit is {MOST_BYTES:,}")
