"""A user's image file as the input of a network."""

import contextlib
import os
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError
from torch import Tensor

from fourf.exceptions import FourfError

# Named, because some of Pillow's other readers hand the file to an interpreter (EPS).
FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp")
MAX_PIXELS = 80_000_000
LUMA = (0.299, 0.587, 0.114)
"""ITU-R 601."""
WHITE = 2**16 - 1
"""Counts are uint16 `[channels, height, width]`. Eight bits, times 257, fill that range exactly."""


def read_image(path: str | os.PathLike[str], shape: tuple[int, int, int]) -> Tensor:
    """A PNG, JPEG, TIFF or BMP file as float32 `[channels, height, width]` in 0..1.

    The picture is turned upright, laid on black and stretched to `shape` with antialiasing.
    """
    channels, height, width = shape
    if channels not in (1, 3) or min(height, width) < 1:
        raise FourfError(
            f"cannot read {path} into the shape {shape}; "
            "use 1 or 3 channels and a positive height and width"
        )
    # Pillow warns of large pictures and of odd metadata, ahead of the one error due here.
    with warnings.catch_warnings(action="ignore"):
        counts = resized(plainest(read_counts(Path(path))), (height, width))
    return levels(counts[None], channels)[0]


def levels(counts: np.ndarray, channels: int) -> Tensor:
    """A batch of counts as float32 in 0..1, in grey or in so many channels."""
    images = torch.from_numpy(np.divide(counts, WHITE, dtype=np.float32))
    if channels == 1 < images.shape[1]:
        return torch.einsum("bchw,c->bhw", images, torch.tensor(LUMA).float())[:, None].clamp(max=1)
    return images.expand(-1, channels, -1, -1).contiguous()


def plainest(counts: np.ndarray) -> np.ndarray:
    """A grey picture has one channel, however it was stored."""
    return counts[:1] if len(counts) > 1 and (counts[1:] == counts[0]).all() else counts


def resized(counts: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if counts.shape[1:] == size:
        return counts
    # Pillow widens the filter to the scale; a triangle, unlike a cubic, does not ring at edges.
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in counts)
    smaller = [np.asarray(plane.resize(size[::-1], Image.Resampling.BILINEAR)) for plane in planes]
    return np.stack(smaller).round().clip(0, WHITE).astype(np.uint16)


def stored_shape(path: Path) -> tuple[int, int, int]:
    """The most channels that the picture can have, and its upright size, from its header alone."""
    with _opened(path) as (image, _):
        width, height = image.size  # a TIFF's is upright already
        if "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
            width, height = height, width
        return 1 if Image.getmodebase(image.mode) == "L" else 3, height, width


def read_counts(path: Path) -> np.ndarray:
    """The file's first frame, upright and on black."""
    with _opened(path) as (header, file):
        header.verify()  # a PNG's checksums, which decoding skips; it spends the reader
        image = Image.open(file, formats=FORMATS)
        low_bytes = _low_bytes(file, image)
        ImageOps.exif_transpose(image, in_place=True)
        return image_counts(image, low_bytes)


def image_counts(image: Image.Image, low_bytes: np.ndarray | None = None) -> np.ndarray:
    if image.mode.startswith("I;16"):
        return _deep_grey(image)[None]
    clear = image.has_transparency_data
    if clear or image.mode not in ("L", "RGB"):
        image = image.convert("RGBA" if clear else "RGB")
    counts = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1).astype(np.uint16, order="C")
    if low_bytes is None:
        counts *= 257
    else:
        counts <<= 8
        counts[: len(low_bytes)] |= low_bytes
        counts[len(low_bytes) :] |= counts[len(low_bytes) :] >> 8  # a transparent colour's alpha
    if clear:
        for plane in counts[:3]:
            plane[...] = (plane.astype(np.uint32) * counts[3] + WHITE // 2) // WHITE
    return counts[:3]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[Image.Image, BinaryIO]]:
    try:
        with path.open("rb") as file:
            image = Image.open(file, formats=FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if image.mode not in ("I", "F"):
                yield image, file
                return
    except Image.DecompressionBombError as error:
        raise FourfError(
            f"image {path} has more than {MAX_PIXELS:,} pixels; crop it or scale it down"
        ) from error
    except UnidentifiedImageError as error:
        raise FourfError(
            f"image {path} is damaged or of an unknown kind; use one of {', '.join(FORMATS)}"
        ) from error
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise FourfError(f"cannot open image {path} ({error.strerror}); check the path") from error
    except Exception as error:  # Pillow's parsers fail with whatever a bad byte trips
        raise FourfError(f"image {path} is damaged ({error}); save or copy it again") from error
    raise FourfError(
        f"image {path} has signed, 32-bit or floating-point pixels, for which no value is white; "
        "save it with 8 or 16 unsigned bits"
    )


def _deep_grey(image: Image.Image) -> np.ndarray:
    """Grey of more than 8 bits. Pillow's own conversions would clip it at 255."""
    counts, white = np.asarray(image).astype(np.uint32), WHITE
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        # At these depths Pillow neither scales 12-bit counts nor inverts white-is-zero ones.
        white = 2 ** image.tag_v2[ExifTags.Base.BitsPerSample][0] - 1
        if image.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == 0:
            counts = white - counts
    if "transparency" in image.info:
        counts[counts == image.info["transparency"]] = 0
    return (counts * WHITE // white).astype(np.uint16)


def _low_bytes(file: BinaryIO, image: Image.Image) -> np.ndarray | None:
    """Of 16-bit colour, where Pillow keeps the high byte alone: it is told the other byte order.

    A camera that saves 12 bits in 16 would otherwise be left with 4.
    """
    tiles = getattr(image, "tile", [])
    arguments = tiles[0].args if tiles else None
    layout = str(arguments[0] if isinstance(arguments, tuple) else arguments)
    if not re.fullmatch(r"RGB[AX]?;16[BLN]", layout):
        return None
    is_little = layout[-1] == "L" or (layout[-1] == "N" and sys.byteorder == "little")
    other = layout[:-1] + "LB"[is_little]
    again = Image.open(file, formats=FORMATS)
    again.tile = [
        tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other)
        for tile in again.tile
    ]
    ImageOps.exif_transpose(again, in_place=True)
    return np.asarray(again).transpose(2, 0, 1)
