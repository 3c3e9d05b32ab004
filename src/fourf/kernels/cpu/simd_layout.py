"""Converting pictures to and from the SIMD layout, [images, strips of columns, height, pack]."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fourf.kernels.cpu.simd import LANES, Array, Index, Pack, Reals, count, transposed, vectorised

LARGEST_PHASE = 1e4
"""Up to so many radians, `pack_phasors` is exact to single precision."""


def packed_shape(height: int, width: int) -> tuple[int, int, int]:
    """Return the shape of one picture in SIMD layout: (strips of `LANES` columns, height, pack).

    The last axis holds `LANES` real parts and then as many imaginary parts.
    """
    return -(-width // LANES), height, 2 * LANES


def pack(pictures: np.ndarray, planes: np.ndarray) -> None:
    """Copy real or complex pictures into `planes`, in SIMD layout.

    Entries beyond the last column become zero.
    """
    kernel = _pack_complex if np.iscomplexobj(pictures) else _pack_real
    kernel(planes, *flat(pictures))


def unpack(planes: np.ndarray, pictures: np.ndarray) -> None:
    """Copy `planes` from SIMD layout into the plain array `pictures`, undoing `pack`.

    Real pictures get the real parts.
    """
    kernel = _unpack_complex if np.iscomplexobj(pictures) else _unpack_real
    kernel(planes, *flat(pictures))


def flat(pictures: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a tuple of the pictures viewed as one flat float32 array, and their width."""
    return pictures.reshape(-1).view(np.float32), pictures.shape[-1]


def _places(planes: Array, width: Index) -> Iterator[tuple[Any, Index, Index]]:
    """Yield each pack's index, where its samples start in the flat pictures, and their number.

    They come in square tiles, so that neither layout thrashes the cache.
    """
    images, strips, height = planes.shape
    for image in count(images):
        for tile in count((height + LANES - 1) // LANES):
            for strip in count(strips):
                for row in count((tile * LANES + LANES).at_most(height), tile * LANES):
                    start = (image * height + row) * width + strip * LANES
                    yield (image, strip, row), start, (width - strip * LANES).at_most(LANES)


def _read(pictures: Array, start: Index, lanes: Index) -> Pack:
    """Load up to `LANES` complex numbers whose real and imaginary parts alternate in memory."""
    low, high = (pictures.floats(2 * start + n, 2 * lanes - n) for n in (0, LANES))
    return Pack(*(low.shuffle(high, list(range(n, 2 * LANES, 2))) for n in (0, 1)))


def _write(pictures: Array, start: Index, lanes: Index, pack: Pack) -> None:
    for n in (0, LANES):
        order = [(n + lane) // 2 + lane % 2 * LANES for lane in range(LANES)]
        pictures.set_floats(2 * start + n, 2 * lanes - n, pack.real.shuffle(pack.imag, order))


@vectorised
def _pack_real(planes: Array, pictures: Array, width: Index) -> None:
    for at, start, lanes in _places(planes, width):
        planes[at] = Pack(pictures.floats(start, lanes), Reals.of(0))


@vectorised
def _pack_complex(planes: Array, pictures: Array, width: Index) -> None:
    for at, start, lanes in _places(planes, width):
        planes[at] = _read(pictures, start, lanes)


@vectorised
def _unpack_real(planes: Array, pictures: Array, width: Index) -> None:
    for at, start, lanes in _places(planes, width):
        pictures.set_floats(start, lanes, planes[at].real)


@vectorised
def _unpack_complex(planes: Array, pictures: Array, width: Index) -> None:
    for at, start, lanes in _places(planes, width):
        _write(pictures, start, lanes, planes[at])


@vectorised
def pack_parts(planes: Array, real: Array, imag: Array, width: Index) -> None:
    for at, start, lanes in _places(planes, width):
        for part in (real, imag):
            part.prefetch_floats(start + LANES * width)
        planes[at] = Pack(real.floats(start, lanes), imag.floats(start, lanes))


@vectorised
def pack_phasors(planes: Array, phases: Array, width: Index) -> None:
    """Write exp(iφ) into `planes`, from Taylor series about the nearest multiple of π."""

    def rounded(number: Reals) -> Reals:
        return number + 1.5 * 2**23 - 1.5 * 2**23

    def series(square: Reals, powers: range) -> Reals:
        terms = [Reals.of((-1) ** (n // 2) / math.factorial(n)) for n in reversed(powers)]
        return functools.reduce(lambda value, term: value * square + term, terms)

    for at, start, lanes in _places(planes, width):
        rest = phases.floats(start, lanes)
        turns = rounded(rest * (1 / math.pi))
        for part in (3.140625, 2029 / 2**21, math.pi - 3.140625 - 2029 / 2**21):
            rest = rest - turns * part  # the first two are short, so their products are exact
        odd, square = turns - rounded(turns * 0.5) * 2, rest * rest
        near = Pack(series(square, range(0, 14, 2)), series(square, range(1, 15, 2)) * rest)
        planes[at] = near * (Reals.of(1) - odd * odd * 2)


@vectorised
def unpack_phase_gradient(gradients: Array, masks: Array, pictures: Array, width: Index) -> None:
    """Write the gradient of a mask's phase, Im(gradient · mask*), into the plain array `pictures`.

    The complex masks and their gradients are in SIMD layout.
    """
    for at, start, lanes in _places(masks, width):
        pictures.set_floats(start, lanes, (gradients[at] * masks[at].conjugate()).imag)


@vectorised
def detect(planes: Array, frames: Array, width: Index) -> None:
    """Write the intensity |u|² of fields in SIMD layout into the flat float array `frames`."""
    for at, start, lanes in _places(planes, width):
        frames.set_floats(start, lanes, planes[at].dot(planes[at]))


@vectorised
def detect_adjoint(planes: Array, gradients: Array, frames: Array, width: Index) -> None:
    """Backpropagate through `detect`, writing 2 u g into `gradients` in SIMD layout.

    The fields u are `planes`, and `frames` holds the gradients g of their intensities.
    """
    for at, start, lanes in _places(planes, width):
        gradients[at] = planes[at] * (frames.floats(start, lanes) * 2)


def _tiles(bands: Array, rows: Array, slots: Array) -> Iterator[tuple[Any, ...]]:
    """Yield, for each tile of a spectrum, its rows' starts and lengths and its columns' places.

    Rows beyond the last are empty, and columns beyond the last have the place of that one.
    """
    height, width = rows.shape[0], slots.shape[0]
    for band in count(bands.shape[0]):
        for tile in count((width + LANES - 1) // LANES):
            left, own = tile * LANES, [band * LANES + k for k in range(LANES)]
            starts = [rows[row.at_most(height - 1)] * width + left for row in own]
            lengths = [(width - left).at_most((height - row) * LANES) for row in own]
            places = [(band, slots[(left + k).at_most(width - 1)]) for k in range(LANES)]
            yield list(zip(starts, lengths, strict=True)), places


@vectorised
def pack_spectrum(
    spectrum: Array, rows: Array, slots: Array, gains: tuple[Reals, Reals], bands: Array
) -> None:
    """Copy a transfer function into `bands`, in the order in which the SIMD FFT leaves a spectrum.

    Its real and imaginary parts are multiplied by the two `gains`.

    `rows` has the frequency in each lane of the bands, and `slots` the place of each column.
    """
    for runs, places in _tiles(bands, rows, slots):
        packs = [_read(spectrum, *run) for run in runs]
        for part, lines in enumerate(([p.real for p in packs], [p.imag for p in packs])):
            for place, column in reversed(list(zip(places, transposed(lines), strict=True))):
                bands.set_part(place, part, column * gains[part])


@vectorised
def add_spectrum(
    spectrum: Array, rows: Array, slots: Array, gains: tuple[Reals, Reals], bands: Array
) -> None:
    """Add values from `bands`, in the SIMD FFT's order, to a `spectrum` in ordinary FFT order.

    It is the adjoint of `pack_spectrum`, and scales real and imaginary parts by the `gains`.
    """
    for runs, places in _tiles(bands, rows, slots):
        parts = (transposed([bands.part(at, n) * gains[n] for at in places]) for n in (0, 1))
        for (start, lanes), pack in zip(runs, map(Pack, *parts), strict=True):
            _write(spectrum, start, lanes, _read(spectrum, start, lanes) + pack)
