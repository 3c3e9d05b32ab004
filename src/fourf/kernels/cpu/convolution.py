"""Padded convolution of packed planes, and its gradient with respect to the transfer function.

A packed plane is [strips, height, pack]: sixteen neighbouring columns share the lanes. Each strip
is transformed down its columns and laid sideways into `bands`, where sixteen rows share the lanes.
Each band is then transformed, multiplied and transformed back while it is in the first cache.
Columns that are known to be zero, or will be cropped, are never touched.
"""

from fourf.kernels.cpu.butterflies import dft
from fourf.kernels.cpu.lanes import (
    LANES,
    Array,
    Index,
    Pack,
    Reals,
    count,
    either,
    transposed,
    vectorised,
)
from fourf.kernels.cpu.line import Ahead, Line

Span = tuple[Index, Index]
"""The end of a range, and its start."""
Plan = tuple[Array, Array]


def _lay_sideways(source: Array, start: Index, target: Array, place: Index) -> None:
    """Transpose the sixteen packs from `start` into the sixteen from `place`."""
    for part in count(2):
        tile = transposed([source.part(start + k, part) for k in range(LANES)])
        for k, reals in enumerate(tile):
            target.set_part(place + k, part, reals)


def _strip_ahead(plane: Array, strip: Index, bands: Array, crossing: Index) -> Ahead:
    """A strip of the plane, and the tiles of the bands that the strip `crossing` lies in."""

    def ahead(position: Index, part: Index) -> None:
        band = position // LANES
        plane.prefetch((strip, position // 2), position - position // 2 * 2)
        bands.prefetch((band, (crossing - band) * LANES + position), part)

    return ahead


def _band_ahead(bands: Array, band: Index) -> Ahead:
    return lambda position, part: bands.prefetch((band, position), part)


def _columns_to_bands(plane: Array, plan: Plan, work: Array, bands: Array, strips: Span) -> None:
    for strip in count(*strips):
        down = Line(plan, work, plane.shape[1], _strip_ahead(plane, strip + 1, bands, strip))
        for spots, spectrum in down.spectrum(plane[strip]):
            down.store(spots, spectrum)
        for band in count(bands.shape[0]):
            _lay_sideways(work, band * LANES, bands[band], strip * LANES)


@vectorised
def convolve(
    sources: Array,
    targets: Array,
    widths: tuple[Index, Index],
    transfer: Array,
    sign: Reals,
    plans: tuple[Array, Array, Array, Array],
    work: Array,
    bands: Array,
    spans: tuple[Span, Span, Span],
) -> None:
    """Convolve each plane. With a `sign` of −1 the transfer function is conjugated: the adjoint.

    It does the `spans` of the source's strips, the bands and the target's strips, so that threads
    can share one plane.
    """
    for image in count(sources.shape[0]):
        _columns_to_bands(sources[image], plans[:2], work, bands, spans[0])
        for band in count(*spans[1]):
            there = Line(plans[2:], work, widths[0], _band_ahead(transfer, band))
            back = Line(plans[2:], work, widths[1], _band_ahead(bands, band + 1))
            there.split(bands[band])
            for start in there.stretches():
                there.sweep(start, -1)
                for spots in there.last_pass(start):
                    spectrum = dft(there.load(spots), -1)
                    for k, spot in enumerate(spots):
                        gain = transfer[band, spot]
                        spectrum[k] = spectrum[k] * Pack(gain.real, gain.imag * sign)
                    back.store(spots, dft(spectrum, +1))
                back.sweep(start, +1)
            back.join(bands[band])
        for strip in count(*spans[2]):
            for band in count(bands.shape[0]):
                _lay_sideways(bands[band], strip * LANES, work, band * LANES)
            ahead = _strip_ahead(targets[image], strip, bands, strip + 1)
            Line(plans[:2], work, targets.shape[2], ahead).transform_back(targets[image, strip])


@vectorised
def correlate(
    sources: Array,
    gradients: Array,
    widths: tuple[Index, Index],
    total: Array,
    plans: tuple[Array, Array, Array, Array],
    work: Array,
    bands: Array,
) -> None:
    """Add FFT(gradient) · FFT(source)* to `total`, with two lines of work and two sets of bands."""
    for image in count(sources.shape[0]):
        for side in count(2):
            plane = either(side, sources[image], gradients[image])
            _columns_to_bands(plane, plans[:2], work[0], bands[side], (plane.shape[0], Index.of(0)))
        for band in count(bands.shape[1]):
            source, gradient = (
                Line(plans[2:], work[side], widths[side], _band_ahead(bands[side], band + 1))
                for side in (0, 1)
            )
            for spots, spectrum in source.spectrum(bands[0, band]):
                source.store(spots, spectrum)
            for spots, spectrum in gradient.spectrum(bands[1, band]):
                for spot, value in zip(spots, spectrum, strict=True):
                    total[band, spot] += value * work[0, spot].conjugate()
