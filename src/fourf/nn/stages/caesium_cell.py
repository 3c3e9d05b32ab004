"""A cell of caesium vapour, from first principles."""

import functools
import math
from dataclasses import replace
from typing import Annotated, ClassVar, Literal, Self

import pydantic
from scipy import constants
from torch import Tensor

from fourf.exceptions import FourfError
from fourf.kernels import Step, Transfer, padded_length
from fourf.nn.stage import Shot
from fourf.nn.stages.absorber import DEEPEST, OpticalDepth, absorber_amplitude
from fourf.nn.stages.nonlinearity import Brightness, Level, Nonlinearity, NonlinearitySettings
from fourf.optics import Grid, sampling, vapour
from fourf.optics.angular_spectrum import axial_frequency
from fourf.optics.cache import cached
from fourf.optics.field import Plane, phasor
from fourf.optics.free_space import free_space_steps
from fourf.settings import Count, Detuning, Length, Temperature


class CaesiumCellSettings(NonlinearitySettings):
    temperature: Temperature = 295.15
    length: Length = 0.05
    line: Literal["D1", "D2"] = "D1"
    transition: str = "4-3"
    detuning: Detuning = 0.0
    """Of the laser, from that hyperfine transition."""
    optical_depth: OpticalDepth | None = None
    """Measured under these conditions. By default it is computed from them."""
    saturation: Level | None = None
    """Measured. By default the line's own, which a warm cell exceeds."""
    law: Literal["thin", "thick"] = "thin"
    """Thin acts in one plane. Thick fills the `length` before it, and light diffracts inside."""
    slices: Annotated[Count, pydantic.Field(le=64)] = 4
    """Steps through a thick cell."""
    periodic: pydantic.StrictBool = False
    """Whether light that strays from the image inside a thick cell comes in at the other side.

    That is many times quicker, and right if the image has a dark border.
    """

    @pydantic.model_validator(mode="after")
    def _refuse_an_opaque_cell(self) -> Self:
        if (depth := computed_depth(self)) > DEEPEST and self.optical_depth is None:
            raise FourfError(
                f"an optical depth of {depth:.0f} is above the limit of {DEEPEST}; "
                "cool the cell, shorten it, or detune the laser"
            )
        return self


@functools.lru_cache(maxsize=64)
def computed_depth(cell: CaesiumCellSettings) -> float:
    """The optical depth that the cell's conditions give."""
    return _depth(cell, 0, 0).item()


def _depth(cell: CaesiumCellSettings, warming: Tensor | float, detuning: float) -> Tensor:
    temperature, detuning = cell.temperature + warming, cell.detuning + detuning
    return vapour.optical_depth(temperature, cell.length, cell.line, cell.transition, detuning)


@cached
def _periodic_hop(plane: Plane, distance: float) -> Tensor:
    """exp(i k_z z) with no padding. It is unitary, so a hop back and on again changes nothing."""
    grid = plane.grid
    down, across = (sampling.frequencies(padded_length(side), grid.pitch) for side in grid.shape)
    axial = axial_frequency(down, across, plane.wavelength).real
    return plane.cast(phasor(2 * math.pi * distance * axial))


class CaesiumCell(Nonlinearity[CaesiumCellSettings]):
    """The laser is taken as locked at the detuning, so an error in its wavelength adds to that."""

    kind = "caesium-cell"
    Settings = CaesiumCellSettings
    ERRORS: ClassVar[tuple[str, ...]] = ("temperature",)

    def optical_depth(self, wavelength: float) -> Tensor | float:
        settings, computed = self.settings, computed_depth(self.settings)
        depth = computed if settings.optical_depth is None else settings.optical_depth
        locked = wavelength if self.bench is None else self.bench.wavelength
        if locked == wavelength and "temperature" not in self.errors:
            return depth
        detuning = constants.c * (1 / wavelength - 1 / locked)
        return depth / computed * _depth(settings, self.errors.get("temperature", 0), detuning)

    def steps(self, plane: Plane, shot: Shot) -> tuple[list[Step], Grid]:
        settings = self.settings
        slices = settings.slices if settings.law == "thick" else 1
        depth = self.optical_depth(plane.wavelength) / slices
        absorb = self.response(
            functools.partial(absorber_amplitude, optical_depth=depth, law=settings.law)
        )
        if settings.law == "thin":
            return [absorb], plane.grid
        end, thickness = plane.grid, settings.length / slices
        distances = [thickness / 2 - settings.length, *[thickness] * (slices - 1), thickness / 2]
        if settings.periodic:
            *inner, last = (_periodic_hop(plane.nominal, each) for each in distances)
            hops = (Transfer(values, (values.shape[0], values.shape[1])) for values in inner)
            return [
                *(step for hop in hops for step in (hop, absorb)),
                Transfer(last, end.shape),
            ], end
        # The light is wider inside the cell than in the plane that it forms behind it.
        margin = (
            math.ceil(sampling.walk(settings.length, end.pitch, plane.wavelength) / end.pitch) + 8
        )
        inside = replace(end, shape=(end.shape[0] + 2 * margin, end.shape[1] + 2 * margin))
        steps: list[Step] = []
        plane = plane.on(replace(end, pixelated=False))
        for distance, target in zip(distances, [*[inside] * slices, end], strict=True):
            hop, grid = free_space_steps(plane, distance, target.window())
            steps, plane = [*steps, *hop, absorb], plane.on(grid)
        return steps[:-1], end

    @property
    def span(self) -> float:
        depth = self.settings.optical_depth or computed_depth(self.settings)
        return max(depth / self.settings.slices, 1) if self.settings.law == "thick" else 1.0

    @property
    def bends(self) -> float:
        line = vapour.LINES[self.settings.line]
        return self.in_watts(self.settings.saturation or Brightness(line.saturation))
