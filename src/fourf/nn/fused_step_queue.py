"""A queue of the steps that light has yet to take, so that many stages run as one fused chain."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from fourf.kernels import Detect, Mask, Response, Step, apply_steps
from fourf.kernels.numba_or_torch_dispatch import transmission
from fourf.kernels.reference_steps import squared_modulus
from fourf.nn.forward_context import ForwardContext
from fourf.nn.polarised_chain import polarised_field, polarised_intensity, polarised_run
from fourf.optics import Field, Grid
from fourf.optics.field import MODE, POLARISATION, Plane, summed
from fourf.optics.polarisation import UNPOLARISED, Jones, jones_vector


@dataclass(slots=True)
class Chain:
    """A record of the light of one wavelength, its pending steps, and the plane where they end."""

    data: Tensor
    plane: Plane
    steps: list[Any]
    components: int | None = None
    """The axis of `data` that holds the two polarisations, or None while it is scalar."""


@dataclass(slots=True)
class StepQueue:
    """A holder of light and of the optical steps that have yet to be applied to it.

    It has one queue for each wavelength, so that the steps of many stages run in one call.
    """

    chains: list[Chain]
    axes: tuple[str, ...] = ()

    @classmethod
    def of(cls, field: Field) -> "StepQueue":
        parts = field.by_wavelength()
        axis = len(field.axes) - 1 if POLARISATION in field.axes else None
        return cls([Chain(part.data, Plane.of(part), [], axis) for part in parts], field.axes)

    @classmethod
    def of_modes(cls, modes: Sequence[tuple[Tensor, Plane]]) -> "StepQueue":
        """Make a queue from the values and plane of each mode. A single mode gets no mode axis."""
        if len(modes) == 1:
            return cls([Chain(*modes[0], [])])
        runs = [list(run) for _, run in itertools.groupby(modes, lambda mode: mode[1].wavelength)]
        stacked = ((torch.stack([data for data, _ in run]), run[0][1]) for run in runs)
        return cls([Chain(data, plane, []) for data, plane in stacked], (MODE,))

    def polarised(self, state: str | None) -> "StepQueue":
        """Return a queue of this scalar light in a laser's `state` of polarisation, if it has one.

        Unpolarised light becomes a horizontal and a vertical mode, each with half the power.
        """
        if state is None:
            return self
        vectors, axes, chains = [(0.5**0.5, 0j), (0j, 0.5**0.5)], self.axes, self.chains
        if state != UNPOLARISED:
            vectors = [jones_vector(state)]
        elif not axes:
            axes, chains = (MODE,), [replace(each, data=each.data[None]) for each in chains]
        starts = [Jones(x, 0, y, 0) for x, y in vectors]
        lit = [replace(each, steps=[start, *each.steps]) for each in chains for start in starts]
        return StepQueue(lit, (*axes, POLARISATION))

    @property
    def plane(self) -> Plane:
        return self.chains[0].plane

    def add(
        self,
        steps_of: Callable[[Plane, ForwardContext], tuple[list[Step], Grid]],
        context: ForwardContext,
    ) -> None:
        """Append the steps that `steps_of` returns for a stage to each wavelength's queue.

        With several modes, a nonlinear step is run at once, on the sum of their intensities.
        """
        if len(self.chains) > 1:
            longest = max(chain.plane.wavelength for chain in self.chains)
            context = replace(context, longest_wavelength=longest)
        for chain in self.chains:
            steps, grid = steps_of(chain.plane, context)
            chain.steps += steps
            chain.plane = chain.plane.on(grid)
        if Jones in map(type, steps) and POLARISATION not in self.axes:
            self.axes = (*self.axes, POLARISATION)
        while self._shares_a_response():
            self._respond_to_all_modes()

    def field(self) -> Field:
        """Run the queued steps, and return the field behind them."""
        parts = ((self._run(chain, chain.steps), chain.plane) for chain in self.chains)
        return Field.of_modes([Field.on(u, at.grid, at.wavelength, self.axes) for u, at in parts])

    def intensity(self, *ending: Step) -> Tensor:
        """Run the queued steps, and return a tensor of the intensity, summed over all modes.

        Any steps in `ending`, such as pooling, are applied to each mode's intensity before the sum.
        """
        first, *others = (self._detected(chain, ending) for chain in self.chains)
        return sum(others, first)

    def _run(self, chain: Chain, steps: list[Step]) -> Tensor:
        if POLARISATION in self.axes:
            return polarised_field(chain.data, chain.components, steps, len(self.axes) - 1)
        return apply_steps(chain.data, steps)

    def _detected(self, chain: Chain, ending: Sequence[Step]) -> Tensor:
        if POLARISATION in self.axes:
            both = polarised_intensity(chain.data, chain.components, chain.steps, *ending)
            return summed(both, self.axes[:-1])
        return summed(apply_steps(chain.data, [*chain.steps, Detect(), *ending]), self.axes)

    def _shares_a_response(self) -> bool:
        """Return whether a nonlinear step is pending that meets more than one beam."""
        chain = self.chains[0]
        is_one_beam = MODE not in self.axes and chain.components is None
        for step in chain.steps if self.axes else ():
            if isinstance(step, Response) and not is_one_beam:
                return True
            is_one_beam &= not isinstance(step, Jones) or step.is_uniform
        return False

    def _respond_to_all_modes(self) -> None:
        """Run the steps up to the first nonlinear one, and put a mask for each image in its place.

        Nonlinear steps that follow it directly become part of the same mask.
        """
        rests = []
        for chain in self.chains:
            first = next(n for n, step in enumerate(chain.steps) if isinstance(step, Response))
            before, rest = chain.steps[:first], chain.steps[first:]
            rests.append(rest)
            if POLARISATION in self.axes:
                light = polarised_run(chain.data, chain.components, before, len(self.axes) - 1)
                chain.data, chain.components, chain.steps = light
            else:
                chain.data, chain.steps = apply_steps(chain.data, before), []
        incident = [self._detected(chain, ()) for chain in self.chains]
        masks: list[Tensor] = []
        while rests[0] and isinstance(rests[0][0], Response):
            passed = [squared_modulus(t) * i for t, i in zip(masks, incident, strict=False)]
            total = functools.reduce(torch.add, passed or incident)
            found = [transmission(rest.pop(0), total) for rest in rests]
            masks = [t * m for t, m in zip(found, masks, strict=False)] or found
        for chain, mask, rest in zip(self.chains, masks, rests, strict=True):
            chain.steps += [Mask(mask), *rest]
