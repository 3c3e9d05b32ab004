"""Padded convolution of packed planes, and its gradient with respect to the transfer function.

A packed plane is [strips, height, pack]: sixteen neighbouring columns share the lanes. Each strip
is transformed down its columns and laid sideways into `bands`, where sixteen rows share the lanes.
Each band is then transformed, multiplied and transformed back while it is in the first cache.
Columns that are known to be zero, or will be cropped, are never touched.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fourf.kernels.cpu.butterflies import dft
from fourf.kernels.cpu.lanes import (
    LANES,
    Array,
    Index,
    Pack,
    Reals,
    cases,
    count,
    either,
    transposed,
    vectorised,
)
from fourf.kernels.cpu.plans import RADICES

LONG = 288
"""Half the length of a transform from which a plane no longer stays in the second cache."""

Span = tuple[Index, Index]
"""The end of a range, and its start."""

Ahead = Callable[[Index, Index], None]
"""Prefetches what is needed next, given a position in the line and the number of the pass.

A large plane comes from memory, and the arithmetic of one line hides the wait for the next.
"""


@dataclass(frozen=True)
class _Line:
    """Sixteen transforms side by side, done in place in `work`."""

    passes: Array
    twiddles: Array
    work: Array

    @property
    def half(self) -> Index:
        return self.passes[0, 0] * self.passes[0, 1]

    @property
    def is_long(self) -> Index:
        return self.half // LONG

    def split(self, source: Array, filled: Index) -> None:
        """The first pass: even frequencies to one half and odd ones to the other."""
        half, work = self.half, self.work
        both, single = (filled - half).at_least(0), filled.at_most(half)
        for n in count(both):
            low, high = source[n], source[n + half]
            work[n], work[n + half] = low + high, (low - high) * self.twiddles[n]
        for n in count(single, both):
            low = source[n]
            work[n], work[n + half] = low, low * self.twiddles[n]
        for n in count(half, single):
            work[n] = work[n + half] = Pack.zeros()

    def join(self, target: Array, kept: Index) -> None:
        """The adjoint of `split`."""
        half, work = self.half, self.work
        both = (kept - half).at_least(0)
        for n in count(both):
            even, odd = work[n], work[n + half] * self.twiddles[n].conjugate()
            target[n], target[n + half] = even + odd, even - odd
        for n in count(kept.at_most(half), both):
            target[n] = work[n] + work[n + half] * self.twiddles[n].conjugate()

    def halves(self) -> Iterator[Index]:
        """Where each half starts. One is finished before the other, so that it stays in cache."""
        half = self.half
        for which in count(2):
            yield which * half

    def sweep(self, start: Index, sign: int, ahead: Ahead) -> None:
        """All passes but the last: in frequency going forward (−1), in time going back (+1)."""
        last = self.passes.shape[0] - 1
        for turn in count(last):
            row = self.passes[turn if sign < 0 else last - 1 - turn]
            stride, blocks, table = row[1], row[2], row[3]
            for radix in cases(row[0], RADICES):
                for block in count(blocks):
                    for n in count(stride):
                        for _ in cases(self.is_long.at_most(Index.of(2) - turn).at_most(1), (1,)):
                            for k in count(radix):
                                ahead(start + (block * stride + n) * radix + k, turn)
                        first = start + block * stride * radix + n
                        self._butterfly(first, stride, radix, table + n * radix, sign)

    def last_pass(self, start: Index) -> Iterator[list[Index]]:
        """The positions of each butterfly of the last pass."""
        row = self.passes[self.passes.shape[0] - 1]
        blocks = row[2]
        for radix in cases(row[0], RADICES):
            for block in count(blocks):
                yield [start + block * radix + k for k in range(radix)]

    def transform(self, sign: int, ahead: Ahead) -> None:
        """Everything between `split` and the spectrum, or between the spectrum and `join`."""
        for start in self.halves():
            if sign < 0:
                self.sweep(start, sign, ahead)
            for spots in self.last_pass(start):
                self.store(spots, dft(self.load(spots), sign))
            if sign > 0:
                self.sweep(start, sign, ahead)

    def load(self, spots: list[Index]) -> list[Pack]:
        return [self.work[spot] for spot in spots]

    def store(self, spots: list[Index], values: list[Pack]) -> None:
        for spot, value in zip(spots, values, strict=True):
            self.work[spot] = value

    def _butterfly(self, first: Index, stride: Index, radix: int, table: Index, sign: int) -> None:
        def twiddled(values: list[Pack]) -> list[Pack]:
            factors = (self.twiddles[table + k] for k in range(1, radix))
            pairs = zip(values[1:], factors, strict=True)
            return [values[0], *(v * (w if sign < 0 else w.conjugate()) for v, w in pairs)]

        spots = [first + stride * k for k in range(radix)]
        values = self.load(spots)
        self.store(spots, twiddled(dft(values, sign)) if sign < 0 else dft(twiddled(values), sign))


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


def _columns_to_bands(plane: Array, down: _Line, bands: Array, strips: Span) -> None:
    for strip in count(*strips):
        down.split(plane[strip], plane.shape[1])
        down.transform(-1, _strip_ahead(plane, strip + 1, bands, strip))
        for band in count(bands.shape[0]):
            _lay_sideways(down.work, band * LANES, bands[band], strip * LANES)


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
    down, across = _Line(*plans[:2], work), _Line(*plans[2:], work)
    for image in count(sources.shape[0]):
        _columns_to_bands(sources[image], down, bands, spans[0])
        for band in count(*spans[1]):
            across.split(bands[band], widths[0])
            for start in across.halves():
                across.sweep(start, -1, _band_ahead(transfer, band))
                for spots in across.last_pass(start):
                    spectrum = dft(across.load(spots), -1)
                    for k, spot in enumerate(spots):
                        gain = transfer[band, spot]
                        spectrum[k] = spectrum[k] * Pack(gain.real, gain.imag * sign)
                    across.store(spots, dft(spectrum, +1))
                across.sweep(start, +1, _band_ahead(bands, band + 1))
            across.join(bands[band], widths[1])
        for strip in count(*spans[2]):
            for band in count(bands.shape[0]):
                _lay_sideways(bands[band], strip * LANES, work, band * LANES)
            down.transform(+1, _strip_ahead(targets[image], strip, bands, strip + 1))
            down.join(targets[image, strip], targets.shape[2])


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
            _columns_to_bands(
                plane, _Line(*plans[:2], work[0]), bands[side], (plane.shape[0], Index.of(0))
            )
        for band in count(bands.shape[1]):
            for side in count(2):
                across = _Line(*plans[2:], work[side])
                across.split(bands[side, band], either(side, *widths))
                across.transform(-1, _band_ahead(bands[side], band + 1))
            for spot in count(total.shape[1]):
                total[band, spot] += work[1, spot] * work[0, spot].conjugate()
