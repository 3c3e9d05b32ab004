"""Moving pictures into and out of the packed layout, [images, strips, height, pack]."""

from collections.abc import Iterator

import numpy as np
from numba.extending import register_jitable

from fourf.kernels.cpu.compiling import compiled
from fourf.kernels.cpu.lanes import LANES


def packed_shape(height: int, width: int) -> tuple[int, int, int]:
    """The shape of one packed plane."""
    return -(-width // LANES), height, 2 * LANES


@register_jitable
def _tiles(shape: tuple[int, int, int]) -> Iterator[tuple[int, int, range, range]]:
    """Image, strip, rows and lanes of each square tile, so that neither layout thrashes the cache."""
    images, height, width = shape
    for image in range(images):
        for top in range(0, height, LANES):
            for strip in range(-(-width // LANES)):
                rows = range(np.uint64(top), np.uint64(min(top + LANES, height)))
                yield image, strip, rows, range(min(LANES, width - strip * LANES))


@compiled
def pack(pictures: np.ndarray, planes: np.ndarray) -> None:
    """Pack real or complex pictures. Lanes beyond the last column become zero."""
    if pictures.shape[2] % LANES:
        for image in range(len(planes)):
            planes[image, -1].fill(0)
    for image, strip, rows, lanes in _tiles(pictures.shape):
        for row in rows:
            for lane in lanes:
                value = pictures[image, row, np.uint64(strip * LANES + lane)]
                planes[image, strip, row, lane] = value.real
                planes[image, strip, row, LANES + lane] = value.imag


@compiled
def unpack(planes: np.ndarray, pictures: np.ndarray) -> None:
    """The inverse of `pack`, into complex pictures."""
    for image, strip, rows, lanes in _tiles(pictures.shape):
        for row in rows:
            for lane in lanes:
                pictures[image, row, np.uint64(strip * LANES + lane)] = complex(
                    planes[image, strip, row, lane], planes[image, strip, row, LANES + lane]
                )


@compiled
def pack_parts(real: np.ndarray, imag: np.ndarray, planes: np.ndarray) -> None:
    """Pack pictures from their two parts, into planes of zeros."""
    for image, strip, rows, lanes in _tiles(real.shape):
        for row in rows:
            for lane in lanes:
                column = np.uint64(strip * LANES + lane)
                planes[image, strip, row, lane] = real[image, row, column]
                planes[image, strip, row, LANES + lane] = imag[image, row, column]


@compiled
def unpack_turning(gradient: np.ndarray, mask: np.ndarray, picture: np.ndarray) -> None:
    """The gradient of a mask's phase, from that of the mask: Im(gradient · mask*)."""
    for _, strip, rows, lanes in _tiles((1, *picture.shape)):
        for row in rows:
            for lane in lanes:
                picture[row, np.uint64(strip * LANES + lane)] = (
                    gradient[strip, row, LANES + lane] * mask[strip, row, lane]
                    - gradient[strip, row, lane] * mask[strip, row, LANES + lane]
                )


@compiled
def detect(planes: np.ndarray, frames: np.ndarray) -> None:
    """Unpack the intensity."""
    for image, strip, rows, lanes in _tiles(frames.shape):
        for row in rows:
            for lane in lanes:
                real, imag = (
                    planes[image, strip, row, lane],
                    planes[image, strip, row, LANES + lane],
                )
                frames[image, row, np.uint64(strip * LANES + lane)] = real * real + imag * imag


@compiled
def detect_back(frames: np.ndarray, planes: np.ndarray, gradients: np.ndarray) -> None:
    """The adjoint of `detect`, from the gradients of its frames."""
    for image, strip, rows, lanes in _tiles(frames.shape):
        for row in rows:
            for lane in lanes:
                weight = np.float32(2) * frames[image, row, np.uint64(strip * LANES + lane)]
                for part in (lane, LANES + lane):
                    gradients[image, strip, row, part] = weight * planes[image, strip, row, part]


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
