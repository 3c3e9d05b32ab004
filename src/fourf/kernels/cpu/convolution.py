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
from fourf.kernels.cpu.line import Ahead, Line, Plan

Span = tuple[Index, Index]
"""The end of a range, and its start."""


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


def _bands_to_columns(bands: Array, plan: Plan, work: Array, plane: Array, strips: Span) -> None:
    for strip in count(*strips):
        for band in count(bands.shape[0]):
            _lay_sideways(bands[band], strip * LANES, work, band * LANES)
        down = Line(plan, work, plane.shape[1], _strip_ahead(plane, strip, bands, strip + 1))
        down.transform_back(plane[strip])


@vectorised
def convolve(
    sources: Array,
    targets: Array,
    widths: tuple[Index, Index],
    transfers: Array,
    sign: Reals,
    plans: tuple[Plan, Plan],
    work: Array,
    bands: Array,
    spans: tuple[Span, Span, Span],
) -> None:
    """Convolve each plane. With a `sign` of −1 the transfer function is conjugated: the adjoint.

    With two `transfers`, every other source gives two targets, and the `work` and the `bands` are
    there twice. It does the `spans` of the source's strips, the bands and the target's strips, so
    that threads can share one plane.
    """
    (down, across), copies = plans, transfers.shape[0]
    for group in count(sources.shape[0] // copies):
        _columns_to_bands(sources[group * copies], down, work[0], bands[0], spans[0])
        for band in count(*spans[1]):
            there = Line(across, work[0], widths[0], _band_ahead(transfers[0], band))
            back = Line(across, work[0], widths[1], _band_ahead(bands[0], band + 1))
            there.parts = back.parts = there.parts.at_most(back.parts)
            there.split(bands[0, band])
            for start in there.stretches():
                there.sweep(start, -1)
                for turn in count(copies):
                    copy = copies - 1 - turn  # the first overwrites what they all need
                    for spots in there.last_pass(start):
                        spectrum = dft(there.load(spots), -1)
                        for k, spot in enumerate(spots):
                            gain = transfers[copy, band, spot]
                            spectrum[k] = spectrum[k] * Pack(gain.real, gain.imag * sign)
                        back.within(work[copy]).store(spots, dft(spectrum, +1))
                    back.within(work[copy]).sweep(start, +1)
            for copy in count(copies):
                back.within(work[copy]).join(bands[copy, band])
        for copy in count(copies):
            _bands_to_columns(bands[copy], down, work[0], targets[group * copies + copy], spans[2])


@vectorised
def correlate(
    sources: Array,
    gradients: Array,
    widths: tuple[Index, Index],
    totals: Array,
    plans: tuple[Plan, Plan],
    work: Array,
    bands: Array,
) -> None:
    """The gradient of `convolve`'s transfers: add FFT(gradient) · FFT(source)* to the `totals`.

    It takes two lines of work, and one set of bands more than there are totals.
    """
    (down, across), copies = plans, totals.shape[0]
    for group in count(sources.shape[0] // copies):
        for n in count(copies + 1):
            plane = either(n, sources[group * copies], gradients[group * copies + n - 1])
            _columns_to_bands(plane, down, work[0], bands[n], (plane.shape[0], Index.of(0)))
        for band in count(bands.shape[1]):
            source = Line(across, work[0], widths[0], _band_ahead(bands[0], band + 1))
            for spots, spectrum in source.spectrum(bands[0, band]):
                source.store(spots, spectrum)
            for copy in count(copies):
                gradient = Line(across, work[1], widths[1], _band_ahead(bands[copy + 1], band + 1))
                for spots, spectrum in gradient.spectrum(bands[copy + 1, band]):
                    for spot, value in zip(spots, spectrum, strict=True):
                        totals[copy, band, spot] += value * work[0, spot].conjugate()
