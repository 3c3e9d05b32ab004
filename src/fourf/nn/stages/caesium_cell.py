"""A cell of caesium vapour as a saturable absorber, modelled from its atomic physics."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from scipy import constants
from torch import Tensor

from fourf.exceptions import FourfError
from fourf.kernels import Step
from fourf.nn.bench_components import Component
from fourf.nn.bench_trace import BenchTrace
from fourf.nn.check_findings import Finding, metres
from fourf.nn.forward_context import ForwardContext
from fourf.nn.nonlinearity import BrightnessValue, Nonlinearity, NonlinearitySettings
from fourf.nn.stage_memory_estimate import MemoryNeed
from fourf.nn.stages.absorber import DEEPEST, OpticalDepth, absorber_amplitude, opening_intensity
from fourf.optics import Grid, sampling, vapour
from fourf.optics.field import Plane
from fourf.optics.free_space import widened
from fourf.optics.split_step import split_steps
from fourf.optics.vapour_saturation import SaturationLaw
from fourf.settings import Count, Detuning, Length, Pressure, Temperature

LOCKING_RANGE = 1e-9
"""A laser within this many metres of an atomic line is taken to be locked to it."""
MOST_SLICES = 64
FUSED_DEPTH, TABULATED_DEPTH = 4, 30
"""The deepest layer of thick vapour in one step, for the CPU's fused kernels and elsewhere."""
BUFFERED_FUSED_DEPTH = 3
"""A buffer gas makes the vapour open more abruptly, so the kernels' polynomials fit less of it."""


class CaesiumCellSettings(NonlinearitySettings):
    temperature: Temperature = 295.15
    length: Length = 0.05
    line: Literal["D1", "D2"] = "D1"
    transition: str = "4-3"
    detuning: Detuning = 0.0
    buffer_gas: str | None = None
    buffer_pressure: Pressure | None = None
    optical_depth: OpticalDepth | None = None
    saturation: BrightnessValue | None = None
    law: Literal["thin", "thick"] = "thin"
    slices: Annotated[Count, pydantic.Field(le=MOST_SLICES)] = 4
    periodic: pydantic.StrictBool = False

    @property
    def gas(self) -> dict[str, Any]:
        """The buffer gas, as the keywords that the functions of `vapour` take."""
        return {"buffer_gas": self.buffer_gas, "buffer_pressure": self.buffer_pressure or 0.0}

    @pydantic.model_validator(mode="after")
    def _refuse_an_impossible_cell(self) -> Self:
        if self.buffer_gas is not None and self.buffer_pressure is None:
            raise FourfError("a buffer_gas needs its buffer_pressure", 'give one, like "10 Torr"')
        if (depth := computed_depth(self)) > DEEPEST and self.optical_depth is None:
            raise FourfError(
                f"an optical depth of {depth:.0f} is above the limit of {DEEPEST}",
                "cool the cell, shorten it, or detune the laser",
            )
        return self


@functools.lru_cache(maxsize=64)
def computed_depth(cell: CaesiumCellSettings) -> float:
    """Return the optical depth that follows from the cell's temperature, length and detuning."""
    return _depth(cell, 0, 0).item()


def _depth(cell: CaesiumCellSettings, warming: Tensor | float, detuning: float) -> Tensor:
    def at(kelvin: Tensor | float) -> Tensor:
        return vapour.optical_depth(
            kelvin, cell.length, cell.line, cell.transition, cell.detuning + detuning, **cell.gas
        )

    kelvin = cell.temperature + warming
    edge = min(max(kelvin, vapour.COLDEST), vapour.HOTTEST)
    if edge == kelvin or not isinstance(warming, Tensor):
        return at(kelvin)
    # An error may take a hot cell past the model's range, where ln OD goes on linearly in 1 / T.
    near = edge - 1 if edge == vapour.HOTTEST else edge + 1
    return at(edge) * (at(near) / at(edge)) ** ((1 / kelvin - 1 / edge) / (1 / near - 1 / edge))


@functools.lru_cache(maxsize=64)
def _saturation(cell: CaesiumCellSettings, detuning: float = 0.0) -> tuple[SaturationLaw, float]:
    """Return the vapour's law, and the intensity in W/m² that halves its absorption."""
    law = vapour.saturation_law(
        cell.temperature, cell.line, cell.transition, cell.detuning + detuning, **cell.gas
    )
    return law, law.intensity_at(0.5)


class CaesiumCell(Nonlinearity[CaesiumCellSettings]):
    """A stage that models a cell of caesium vapour as a saturable absorber.

    Its optical depth and its saturation follow from its temperature, its length, its buffer gas
    and the laser's detuning, with no optical pumping. The laser is taken as locked at the
    detuning, so an error in its wavelength adds to that.

    Args:
        temperature: The temperature of the vapour, like ``"22 degC"`` or in kelvin.
        length: The length of the cell, in metres or as text with a unit.
        line: The caesium line, ``"D1"`` or ``"D2"``.
        transition: The hyperfine levels F of the ground and the excited state, like ``"4-3"``.
        detuning: The laser's distance from that transition, in hertz.
        buffer_gas: ``"He"``, ``"Ne"``, ``"Ar"``, ``"Kr"`` or ``"Xe"``, if the cell has one.
        buffer_pressure: The pressure of the gas at 20 °C, like ``"10 Torr"`` or in pascals.
        optical_depth: A measured optical depth, in place of that which the conditions give.
        saturation: A measured saturation intensity in W/m², as text with a unit, or in counts like
            ``"62 counts"`` if the readout has a camera and an exposure. The cell then follows
            an `Absorber`'s law, in place of that of its Doppler-broadened atoms.
        law: ``"thin"`` acts in one plane. ``"thick"`` fills the `length` before that plane, and
            light diffracts inside it.
        slices: The steps through a thick cell.
        periodic: Whether light that strays from the image inside a thick cell comes in at the
            other side. That is many times quicker, and right if the image has a dark border.
        gradient: As for `Nonlinearity`.
    """

    kind = "caesium-cell"
    Settings = CaesiumCellSettings
    ERRORS: ClassVar[tuple[Any, ...]] = ("temperature",)
    resonant: ClassVar[bool] = True

    def optical_depth(self, wavelength: float) -> Tensor | float:
        """Return the optical depth for a weak beam of this `wavelength`, in metres."""
        settings, computed = self.settings, computed_depth(self.settings)
        depth = computed if settings.optical_depth is None else settings.optical_depth
        if not (drift := self._drift(wavelength)) and "temperature" not in self.errors:
            return depth
        return depth / computed * _depth(settings, self.errors.get("temperature", 0), drift)

    def _drift(self, wavelength: float) -> float:
        """Return the hertz by which light of this wavelength lies above the locked laser."""
        locked = wavelength if self.bench is None else self.bench.wavelength
        return constants.c * (1 / wavelength - 1 / locked)

    def _absorption(self, plane: Plane) -> list[Step]:
        """Return the nonlinear steps of one slice."""
        settings, is_thick = self.settings, self.settings.law == "thick"
        depth = self.optical_depth(plane.wavelength) / self.slice_count
        designed = (settings.optical_depth or computed_depth(settings)) / self.slice_count
        if settings.saturation is not None:
            law = functools.partial(absorber_amplitude, optical_depth=depth, law=settings.law)
            return [self._response(law, max(designed, 1) if is_thick else 1.0)]
        # The thick law of a deep layer is exactly that of several shallow ones in a row.
        fused = FUSED_DEPTH if settings.buffer_gas is None else BUFFERED_FUSED_DEPTH
        deepest = fused if plane.device.type == "cpu" else TABULATED_DEPTH
        layers = max(math.ceil(designed / deepest), 1) if is_thick else 1
        saturation, halving = _saturation(settings, self._drift(plane.wavelength))
        law = functools.partial(saturation.amplitude, optical_depth=depth / layers, thick=is_thick)
        return [replace(self._response(law, 0.5), scale=0.5 * halving, wide=True)] * layers

    def steps(self, plane: Plane, context: ForwardContext) -> tuple[list[Step], Grid]:
        settings = self.settings
        absorb, end, inside = self._absorption(plane), plane.grid, None
        if settings.law == "thin":
            return absorb, end
        if not settings.periodic:  # the light is wider inside than in the plane that it forms
            longest = max(plane.wavelength, context.longest_wavelength)
            margin = math.ceil(sampling.walk(settings.length, end.pitch, longest) / end.pitch) + 8
            inside = widened(end, margin)
        slices = [absorb] * settings.slices
        return split_steps(plane, settings.length, slices, inside, end, -settings.length), end

    def thick_keys(self, slices: int) -> dict[str, Any]:
        """Return a dict of the settings that make the cell a thick medium of so many `slices`."""
        return {"law": "thick", "slices": slices, "periodic": True}

    def slicing_remedy(self, slices: int) -> str:
        if slices > MOST_SLICES:
            return ""
        return f"use {slices} slices" + (
            ' with law = "thick"' if self.settings.law == "thin" else ""
        )

    def memory(self, plane: Plane, end: Grid) -> MemoryNeed:
        is_thick = self.settings.law == "thick"
        return MemoryNeed.of_convolution(plane.grid, end, "near") if is_thick else MemoryNeed()

    def components(self, bench: BenchTrace) -> list[Component]:
        return [replace(each, depth=self.settings.length) for each in super().components(bench)]

    def check(self, bench: BenchTrace) -> Iterator[Finding]:
        """Yield a `Finding` for each fault of the cell in the traced `bench`.

        The light may be too dim or too bright, or miss the atomic line. A thick cell may lack room.
        """
        yield from super().check(bench)
        settings, wavelength = self.settings, bench.network.wavelength
        if abs(wavelength - (line := vapour.LINES[settings.line].wavelength)) > LOCKING_RANGE:
            problem = f"light of {metres(wavelength, 6)} misses the {settings.line} line"
            remedy = f"use a laser at {metres(line, 6)}"
            yield self.error("line", f"{problem}, and is not absorbed", remedy)
        room = 0.0
        for before in (each.stage for each in bench.stages[: bench.stages.index(bench[self])]):
            room = before.clearance + (room if before.is_gap else 0)
        if settings.law == "thick" and settings.length > room:
            problem = f"it is {metres(settings.length)} long, with only {metres(room)} before it"
            remedy = "shorten it, or lengthen the gap or the focal length before it"
            yield self.error("room", problem, remedy)

    def operating_intensity(self) -> float:
        assert self.bench is not None
        depth = float(self.optical_depth(self.bench.wavelength))
        if self.settings.saturation is not None:
            return self.bends * opening_intensity(depth)
        return _saturation(self.settings)[0].intensity_at(1 / max(depth, 2))

    @property
    def bends(self) -> float:
        measured = self.settings.saturation
        return _saturation(self.settings)[1] if measured is None else self.in_watts(measured)

    @property
    def slice_count(self) -> int:
        return self.settings.slices if self.settings.law == "thick" else 1

    @property
    def response_range(self) -> float:
        settings = self.settings
        return vapour.excited_travel(settings.temperature, settings.line, **settings.gas)
