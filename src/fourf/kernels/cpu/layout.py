"""Moving pictures into and out of the packed layout, [images, strips, height, pack]."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fourf.kernels.cpu.compiling import compiled
from fourf.kernels.cpu.lanes import LANES, Array, Index, Pack, Reals, count, vectorised


def packed_shape(height: int, width: int) -> tuple[int, int, int]:
    """The shape of one packed plane."""
    return -(-width // LANES), height, 2 * LANES


def pack(pictures: np.ndarray, planes: np.ndarray) -> None:
    """Pack real or complex pictures. Lanes beyond the last column become zero."""
    kernel = _pack_complex if np.iscomplexobj(pictures) else _pack_real
    kernel(planes, *flat(pictures))


def unpack(planes: np.ndarray, pictures: np.ndarray) -> None:
    """The inverse of `pack`, into complex pictures."""
    _unpack(planes, *flat(pictures))


def flat(pictures: np.ndarray) -> tuple[np.ndarray, int]:
    """Pictures as the kernels take them: a row of floats, and their width."""
    return pictures.reshape(-1).view(np.float32), pictures.shape[-1]


def _places(planes: Array, width: Index) -> Iterator[tuple[Any, Index, Index]]:
    """Each pack, where its samples start in the pictures, and how many it has.

    They come in square tiles, so that neither layout thrashes the cache.
    """
    images, strips, height = planes.shape
    for image in count(images):
        for tile in count((height + LANES - 1) // LANES):
            for strip in count(strips):
                for row in count((tile * LANES + LANES).at_most(height), tile * LANES):
                    start = (image * height + row) * width + strip * LANES
                    yield (image, strip, row), start, (width - strip * LANES).at_most(LANES)


@vectorised
def _pack_real(planes: Array, pictures: Array, width: Index) -> None:
    for at, start, lanes in _places(planes, width):
        planes[at] = Pack(pictures.floats(start, lanes), Reals.of(0))


@vectorised
def _pack_complex(planes: Array, pictures: Array, width: Index) -> None:
    for at, start, lanes in _places(planes, width):
        low, high = (pictures.floats(2 * start + n, 2 * lanes - n) for n in (0, LANES))
        planes[at] = Pack(*(low.shuffle(high, list(range(n, 2 * LANES, 2))) for n in (0, 1)))


@vectorised
def _unpack(planes: Array, pictures: Array, width: Index) -> None:
    for at, start, lanes in _places(planes, width):
        field = planes[at]
        for n in (0, LANES):
            order = [(n + lane) // 2 + lane % 2 * LANES for lane in range(LANES)]
            pictures.set_floats(2 * start + n, 2 * lanes - n, field.real.shuffle(field.imag, order))


@vectorised
def pack_parts(planes: Array, real: Array, imag: Array, width: Index) -> None:
    for at, start, lanes in _places(planes, width):
        planes[at] = Pack(real.floats(start, lanes), imag.floats(start, lanes))


@vectorised
def unpack_turning(gradients: Array, masks: Array, pictures: Array, width: Index) -> None:
    """The gradient of a mask's phase, from that of the mask: Im(gradient · mask*)."""
    for at, start, lanes in _places(masks, width):
        pictures.set_floats(start, lanes, (gradients[at] * masks[at].conjugate()).imag)


@vectorised
def detect(planes: Array, frames: Array, width: Index) -> None:
    """Unpack the intensity."""
    for at, start, lanes in _places(planes, width):
        frames.set_floats(start, lanes, planes[at].dot(planes[at]))


@vectorised
def detect_back(planes: Array, gradients: Array, frames: Array, width: Index) -> None:
    """The adjoint of `detect`, from the gradients of its frames."""
    for at, start, lanes in _places(planes, width):
        gradients[at] = planes[at] * (frames.floats(start, lanes) * 2)


@compiled
def pack_spectrum(
    spectrum: np.ndarray, rows: np.ndarray, columns: np.ndarray, bands: np.ndarray
) -> None:
    """Order a transfer function as the transforms leave a spectrum, scaled for the inverse."""
    scale = np.float32(1 / spectrum.size)
    for band in range(len(bands)):
        for spot in range(len(columns)):
            for lane in range(LANES):
                row = band * LANES + lane
                value = spectrum[rows[row], columns[spot]] if row < len(rows) else np.complex64(0)
                bands[band, spot, lane] = value.real * scale
                bands[band, spot, LANES + lane] = value.imag * scale


@compiled
def unpack_spectrum(
    bands: np.ndarray, rows: np.ndarray, columns: np.ndarray, spectrum: np.ndarray
) -> None:
    """The adjoint of `pack_spectrum`."""
    scale = np.float32(1 / spectrum.size)
    for row in range(len(rows)):
        band, lane = row // LANES, row % LANES
        for spot in range(len(columns)):
            real, imag = bands[band, spot, lane], bands[band, spot, LANES + lane]
            spectrum[rows[row], columns[spot]] = complex(real * scale, imag * scale)
