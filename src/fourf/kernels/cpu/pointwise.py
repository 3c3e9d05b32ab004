"""SIMD kernels for masks, rotation and nonlinear responses, each with its adjoint beside it."""

import functools
import itertools
from collections.abc import Iterator

from fourf.kernels.cpu.simd import (
    LANES,
    Array,
    Index,
    Pack,
    Reals,
    cases,
    count,
    repeated,
    vectorised,
)

PIECES, TERMS = 16, 8
"""The polynomial pieces of a tabulated response, and the coefficients in each."""
ROOTS = (0, 3)
"""The square roots that spread the pieces over an ordinary response, and over a wide one."""
BIN_SHIFT = 15
"""Without so many of its last bits, a float numbers 256 logarithmic bins in each octave."""
OPAQUE = 1e-12
"""An intensity transmission of this or less has no slope, because that of its root is infinite."""


def _packs(planes: Array, every: int = 1) -> Iterator[tuple[Index, Index, Index]]:
    for strip in count(planes.shape[1]):  # a mask's strip then serves each image from the cache
        for group in count(planes.shape[0] // every):
            for row in count(planes.shape[2]):
                yield group * every, strip, row


@vectorised
def multiply(sources: Array, targets: Array, mask: Array, sign: Reals) -> None:
    """Write each source plane times the mask into `targets`.

    A `sign` of −1 conjugates the mask, which gives the adjoint.
    """
    for at in _packs(sources):
        gain = mask[at[1:]]
        targets[at] = sources[at] * Pack(gain.real, gain.imag * sign)


@vectorised
def multiply_adjoint(gradients: Array, mask: Array, sources: Array, total: Array) -> None:
    """Backpropagate through `multiply`, multiplying `gradients` in place by the mask's conjugate.

    It also adds the mask's own gradient to `total`.
    """
    for at in _packs(sources):
        gradient = gradients[at]
        total[at[1:]] += gradient * sources[at].conjugate()
        gradients[at] = gradient * mask[at[1:]].conjugate()


@vectorised
def mix(sources: Array, targets: Array, masks: Array) -> None:
    """Write each pair of planes times a 2 × 2 matrix, whose rows are in `masks`, into `targets`."""
    for image, *at in _packs(sources, 2):
        x, y = sources[image, *at], sources[image + 1, *at]
        for row in (0, 1):
            targets[image + row, *at] = x * masks[2 * row, *at] + y * masks[2 * row + 1, *at]


@vectorised
def mix_adjoint(gradients: Array, masks: Array) -> None:
    """Backpropagate through `mix` in place, with the conjugate transpose of its matrix."""
    for image, *at in _packs(gradients, 2):
        x, y = gradients[image, *at], gradients[image + 1, *at]
        for column in (0, 1):
            above, below = masks[column, *at].conjugate(), masks[column + 2, *at].conjugate()
            gradients[image + column, *at] = x * above + y * below


@vectorised
def add_mixing_gradient(gradients: Array, sources: Array, total: Array) -> None:
    """Add the gradient of the four masks of `mix` to `total`."""
    for image, *at in _packs(sources, 2):
        for row, column in itertools.product((0, 1), repeat=2):
            source = sources[image + column, *at].conjugate()
            total[2 * row + column, *at] += gradients[image + row, *at] * source


@vectorised
def separate(planes: Array) -> None:
    """Turn each pair of planes a + ib and a* + ib* into a and b, in place."""
    for image, *at in _packs(planes, 2):
        first, second = planes[image, *at], planes[image + 1, *at].conjugate()
        planes[image, *at] = (first + second) * 0.5
        planes[image + 1, *at] = (first - second) * -0.5j


@vectorised
def separate_adjoint(gradients: Array) -> None:
    """Backpropagate through `separate` in place: gradients g, h become (g + ih)/2, (g − ih)*/2."""
    for image, *at in _packs(gradients, 2):
        a, b = gradients[image, *at] * 0.5, gradients[image + 1, *at] * 0.5j
        gradients[image, *at], gradients[image + 1, *at] = a + b, (a - b).conjugate()


@vectorised
def rotate_180(sources: Array, targets: Array, lanes: Array) -> None:
    """Rotate each plane by 180° into another array. This is its own adjoint.

    A strip takes its columns from two neighbours. The real part of `lanes` says which lane goes
    where, and the imaginary part which lanes belong to the later neighbour.
    """
    order = lanes[0]
    for image, strip, row in _packs(sources):
        mirror, height = sources.shape[1] - 1 - strip, sources.shape[2] - 1 - row
        late = sources[image, mirror, height]
        early = sources[image, (mirror - 1).at_least(0), height]
        real = late.real.where(order.imag, early.real)
        imag = late.imag.where(order.imag, early.imag)
        targets[image, strip, row] = Pack(real.lookup(order.real), imag.lookup(order.real))


def _polynomial(table: Array, fraction: Reals, part: int) -> Reals:
    """Evaluate the real (0) or imaginary (1) part of a piecewise polynomial on 0 to 1.

    Its pieces lie in the lanes of one or two packs.
    """
    position = fraction * PIECES
    piece = position.at_most(PIECES - 1).floor()
    local, upper = position - piece - 0.5, piece - (LANES - 1)
    lane = piece if LANES == PIECES else (piece - LANES).where(upper, piece)
    terms = []
    for k in range(TERMS):
        low, *high = (table.part((k, n), part).lookup(lane) for n in range(PIECES // LANES))
        terms.append(high[0].where(upper, low) if high else low)
    return functools.reduce(lambda value, term: value * local + term, reversed(terms))


def _interpolate(table: Array, fraction: Reals, parts: int) -> Pack | Reals:
    """Evaluate a piecewise polynomial, which is real if `parts` is 1 and complex if it is 2."""
    real = _polynomial(table, fraction, 0)
    return real if parts == 1 else Pack(real, _polynomial(table, fraction, 1))


Form = tuple[Index, Index]
"""The `roots` and the `parts` of a `Table`."""


def _forms(form: Form) -> Iterator[tuple[int, int]]:
    """Yield each form that a table can have, so that a loop is compiled for each."""
    for roots in cases(form[0], ROOTS):
        for parts in cases(form[1], (1, 2)):
            yield roots, parts


def _remainder(intensity: Reals, scale: Reals, roots: int) -> Reals:
    """Return 1 − s, which is so many square roots of scale / (I + scale)."""
    remainder = scale / (intensity + scale)
    for _ in range(roots):
        remainder = remainder.sqrt()
    return remainder


@vectorised
def respond(sources: Array, targets: Array, values: Array, scale: Reals, form: Form) -> None:
    """Write each source field times its nonlinear transmission t into `targets`.

    `values` holds piecewise polynomials for t against the s of a `Table`, for I = |u|².
    """
    for roots, parts in _forms(form):
        for at in _packs(sources):
            field = sources[at]
            fraction = Reals.of(1) - _remainder(field.dot(field), scale, roots)
            targets[at] = field * _interpolate(values, fraction, parts)


@vectorised
def respond_adjoint(
    gradients: Array, sources: Array, values: Array, slopes: Array, scale: Reals, form: Form
) -> None:
    """Backpropagate through the nonlinear transmission of `respond`, overwriting `gradients`.

    Each gradient g becomes g t* + 2 u Re(g* u dt/dI), where `slopes` tabulates dt/ds.
    """
    for roots, parts in _forms(form):
        for at in _packs(sources):
            field, gradient = sources[at], gradients[at]
            intensity = field.dot(field)
            remainder = _remainder(intensity, scale, roots)
            fraction, rate = Reals.of(1) - remainder, remainder / (intensity + scale)
            value, slope = (_interpolate(table, fraction, parts) for table in (values, slopes))
            change = gradient.dot(field * slope) * rate * (2 / 2**roots)
            passed = gradient * (value.conjugate() if isinstance(value, Pack) else value)
            gradients[at] = passed + field * change


@vectorised
def transmit(
    intensities: Array,
    found: Array,
    changes: Array,
    size: Index,
    values: Array,
    slopes: Array,
    scale: Reals,
    roots: Index,
) -> None:
    """Write a real transmission t into `found` and dt/dI into `changes`, for flat `intensities`."""
    for taken in cases(roots, ROOTS):
        for pack in count((size + LANES - 1) // LANES):
            start = pack * LANES
            lanes = (size - start).at_most(LANES)
            intensity = intensities.floats(start, lanes)
            remainder = _remainder(intensity, scale, taken)
            fraction, rate = Reals.of(1) - remainder, remainder / (intensity + scale) * 0.5**taken
            found.set_floats(start, lanes, _polynomial(values, fraction, 0))
            changes.set_floats(start, lanes, _polynomial(slopes, fraction, 0) * rate)


SegmentTables = tuple[Array, Array, Index, Reals, Index]
"""The rows, firsts, number of firsts, first bin and halvings of a law's `Segments`."""


def _on_segment(tables: SegmentTables, intensity: Reals) -> tuple[Reals, Reals]:
    """Return the amplitude transmission t and its slope dt/dx at a scaled intensity x."""
    rows, firsts, bins, first_bin, halvings = tables
    x = intensity.at_most(1e37).at_least(1e-30)

    def halved(row: Reals, turn: Index) -> Reals:
        further = row + (Index.of(4) << halvings - 1 - turn).reals()
        return further.where(x - rows.gather(further), row)

    own_bin = (x.log_bin(BIN_SHIFT) - first_bin).at_least(0).at_most((bins - 1).reals())
    row = repeated(halvings, halved, firsts.gather(own_bin) * 4)
    start, level, b, c = (rows.gather(row, column) for column in range(4))
    passed = level + (x - start) * (b + c / x)
    amplitude = passed.at_least(0).sqrt()
    slope = (b + c / x * (start / x)) / (amplitude * 2)
    return amplitude, slope.where(passed - OPAQUE, Reals.of(0))


@vectorised
def respond_by_segments(
    sources: Array, targets: Array, tables: SegmentTables, scale: Reals
) -> None:
    """Write each source field times a nonlinear transmission that has kinks into `targets`."""
    for at in _packs(sources):
        field = sources[at]
        targets[at] = field * _on_segment(tables, field.dot(field) / scale)[0]


@vectorised
def respond_by_segments_adjoint(
    gradients: Array, sources: Array, tables: SegmentTables, scale: Reals, differentiable: Reals
) -> None:
    """Backpropagate through `respond_by_segments`, with no slope if `differentiable` is 0."""
    for at in _packs(sources):
        field, gradient = sources[at], gradients[at]
        amplitude, slope = _on_segment(tables, field.dot(field) / scale)
        change = gradient.dot(field) / scale * slope * differentiable
        gradients[at] = gradient * amplitude + field * (change * 2)
