"""Running a chain of steps on polarised light, as one or two scalar chains on the tuned path.

The light is a sum of at most two beams, each a scalar field times a constant Jones vector. A
uniform polariser or wave plate changes only those vectors, and so costs nothing. A diagonal
matrix of masks adds one step to each beam's chain. Where a matrix mixes the light from place
to place, both components go on through one chain as a pair of planes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from fourf.kernels import (
    Delay,
    Detect,
    Mask,
    MixPairs,
    Response,
    Rotate180,
    Step,
    Transfer,
    apply_steps,
)
from fourf.optics.polarisation import HORIZONTAL, VERTICAL, Jones, JonesVector


@dataclass(slots=True)
class _Beam:
    data: Tensor
    vector: JonesVector
    steps: list[Step]

    def run(self, *ending: Step) -> Tensor:
        return apply_steps(self.data, [*self.steps, *ending])


@dataclass(slots=True)
class _Pair:
    """Two fields as [..., 2, height, width], which its steps turn into the x and y components."""

    data: Tensor
    steps: list[Step]


def polarised_field(data: Tensor, axis: int | None, steps: Sequence[Any], new_axis: int) -> Tensor:
    """Apply steps to light, and return its x and y components along `new_axis`.

    `axis` is that of the components in `data`, or None if the light is scalar, and so horizontal.
    """
    if axis is not None and not any(isinstance(step, Jones) for step in steps):
        return apply_steps(data, steps)
    return _components(_through(data, axis, steps), new_axis)


def polarised_run(
    data: Tensor, axis: int | None, steps: Sequence[Any], new_axis: int
) -> tuple[Tensor, int | None, list[Any]]:
    """Apply steps as `polarised_field` does, and return the light as new data, axis and steps.

    A single beam stays a scalar field, and its polarisation is then the one step that is left.
    """
    match _through(data, axis, steps):
        case [_Beam(vector=(x, y)) as beam]:
            return beam.run(), None, [Jones(x, 0, y, 0)]
        case beams:
            return _components(beams, new_axis), new_axis, []


def _components(beams: list[_Beam] | _Pair, new_axis: int) -> Tensor:
    if isinstance(beams, _Pair):
        return apply_steps(beams.data, beams.steps).movedim(-3, new_axis)
    fields = [beam.run() for beam in beams]
    parts = [_weighted(fields, [beam.vector[n] for beam in beams]) for n in (0, 1)]
    dark = fields[0].new_zeros(()).expand_as(fields[0])
    return torch.stack([dark if part is None else part for part in parts], new_axis)


def polarised_intensity(
    data: Tensor, axis: int | None, steps: Sequence[Any], *ending: Step
) -> Tensor:
    """Apply steps as `polarised_field` does, and return the intensity of both components."""
    beams = _through(data, axis, steps)
    if isinstance(beams, _Pair):
        return torch.add(*apply_steps(beams.data, [*beams.steps, Detect(), *ending]).unbind(-3))
    if len(beams) == 2 and abs(_inner(beams[0].vector, beams[1].vector)) > 1e-14:
        beams = _mixed(beams, Jones(1, 0, 0, 1))
    powers = [_inner(beam.vector, beam.vector).real for beam in beams]
    found = [beam.run(Detect(), *ending) for beam in beams]
    total = _weighted(found, powers)
    return 0 * found[0] if total is None else total


def _through(data: Tensor, axis: int | None, steps: Sequence[Any]) -> list[_Beam] | _Pair:
    parts = [data] if axis is None else data.unbind(axis)
    beams = [_Beam(u, vector, []) for u, vector in zip(parts, (HORIZONTAL, VERTICAL), strict=False)]
    for place, step in enumerate(steps):
        if isinstance(step, Response):
            (beam,) = beams  # a `StepQueue` applies any response that several beams share
            if power := _inner(beam.vector, beam.vector).real:
                beam.steps.append(replace(step, scale=step.scale / power))
        elif not isinstance(step, Jones):
            for beam in beams:
                beam.steps.append(step)
        elif step.is_uniform:
            for beam in beams:
                beam.vector = step.times(beam.vector)
            beams = [beam for beam in beams if any(beam.vector)] or beams[:1]
        elif any(map(_mixes, steps[place:])) and all(map(_suits_pairs, steps[place:])):
            return _paired(beams, step, steps[place + 1 :])
        else:
            beams = _masked(beams, step)
    return beams


def _mixes(step: Any) -> bool:
    return isinstance(step, Jones) and not step.is_uniform and not _is_diagonal(step)


def _is_diagonal(matrix: Jones) -> bool:
    return _is_zero(matrix.xy) and _is_zero(matrix.yx)


def _suits_pairs(step: Any) -> bool:
    """Return whether a step is the same for every image, so that a further axis does no harm."""
    if isinstance(step, Jones):
        return all(getattr(entry, "ndim", 0) <= 2 for row in step.rows for entry in row)
    if isinstance(step, Mask | Delay | Transfer):
        return step.values.ndim <= 2
    return isinstance(step, Rotate180)


def _paired(beams: list[_Beam], matrix: Jones, later: Sequence[Any]) -> _Pair:
    """Run the beams up to a matrix, and return them as a pair with all the remaining steps."""
    fields = [beam.run() for beam in beams]
    data = torch.stack([fields[0], fields[-1]], -3)
    zero = data.new_zeros(1, 1, dtype=data.dtype.to_complex())

    def mixing(entries: Iterable[Any]) -> MixPairs:
        masks = torch.broadcast_tensors(
            *(zero if each is None else zero + each for each in entries)
        )
        return MixPairs(torch.stack(masks).unflatten(0, (2, 2)))

    vectors = [*(beam.vector for beam in beams), (0, 0)][:2]
    first = mixing(_weighted(row, vector) for row in matrix.rows for vector in vectors)
    steps = (mixing(chain(*each.rows)) if isinstance(each, Jones) else each for each in later)
    return _Pair(data, [first, *steps])


def _masked(beams: list[_Beam], matrix: Jones) -> list[_Beam]:
    """Return the beams behind a matrix of masks, whose steps stay pending wherever they can."""
    if _is_diagonal(matrix) and not any(all(beam.vector) for beam in beams):
        masks = [matrix.xx if beam.vector[0] else matrix.yy for beam in beams]
        if all(isinstance(mask, Tensor) for mask in masks):
            for beam, mask in zip(beams, masks, strict=True):
                beam.steps.append(Mask(mask))
            return beams
    if len(beams) == 2:
        return _mixed(beams, matrix)
    field, columns = beams[0].run(), (_weighted(row, beams[0].vector) for row in matrix.rows)
    return [
        _Beam(field, vector, [Mask(mask)])
        if isinstance(mask, Tensor)
        else _Beam(field * mask, vector, [])
        for mask, vector in zip(columns, (HORIZONTAL, VERTICAL), strict=True)
        if mask is not None
    ] or [_Beam(field, (0, 0), [])]


def _mixed(beams: list[_Beam], matrix: Jones) -> list[_Beam]:
    """Run two beams up to a matrix, and return the x and y components behind it."""
    fields = [beam.run() for beam in beams]
    parts = (_weighted(fields, [_weighted(row, b.vector) for b in beams]) for row in matrix.rows)
    found = zip(parts, (HORIZONTAL, VERTICAL), strict=True)
    lit = [_Beam(part, vector, []) for part, vector in found if part is not None]
    return lit or [_Beam(fields[0], (0, 0), [])]


def _weighted(terms: Sequence[Any], weights: Sequence[Any]) -> Any:
    """Return the sum of the terms times their weights, or None if each product is plainly zero."""
    products = [
        term if not isinstance(weight, Tensor) and weight == 1 else term * weight
        for term, weight in zip(terms, weights, strict=True)
        if not _is_zero(term) and not _is_zero(weight)
    ]
    return sum(products[1:], products[0]) if products else None


def _is_zero(entry: Any) -> bool:
    return not isinstance(entry, Tensor) and not entry


def _inner(first: JonesVector, second: JonesVector) -> complex:
    return first[0].conjugate() * second[0] + first[1].conjugate() * second[1]
