"""Patterns on a modulator's pixels, and their transmission on whatever grid is simulated."""

import math
import re
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
import torch
from torch import Tensor, nn

from fourf.devices import Modulator
from fourf.devices.modulator import AnyModulator, Incidence, Showing, of_its_kind, show_ideal_phase
from fourf.exceptions import FourfError
from fourf.nn import errors
from fourf.nn.element import Bench, Element
from fourf.optics import Grid
from fourf.settings import Length, Offset, Settings, Shape

OPEN = 3.0
"""The logit at which amplitudes start: 0.95, nearly open but with a gradient."""


def _panel_name(name: str) -> str:
    """It names a file, and some file systems ignore case."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name := name.strip().lower()):
        raise FourfError(
            f'{name!r:.60} cannot name a file; use up to 40 of a-z, 0-9 and -, like "a"'
        )
    return name


class PixelSettings(Settings):
    """A block of pixels, on an ideal modulator or on a real one."""

    pixels: Shape
    pitch: Length
    """Of the pattern's pixels. By default the device's; a multiple of it groups its pixels."""
    offset: Offset = (0.0, 0.0)
    device: AnyModulator | None = None
    incidence: Incidence = 0.0
    """Of the beam, in the horizontal plane. A positive one travels toward higher columns."""
    mirrored: pydantic.StrictBool = False
    """Whether an odd number of reflections has swapped left and right since the input."""
    panel: Annotated[str, pydantic.AfterValidator(_panel_name)] | None = None
    """Patterns with the same name here are regions of one device."""
    position: Offset | None = None
    """Where the axis meets the device, from its middle. On a shared one it follows the beam."""

    @property
    def modulates(self) -> str:
        """``"phase"``, ``"amplitude"`` or ``"complex"``."""
        raise NotImplementedError

    @property
    def grid(self) -> Grid:
        """The pixels as the beam sees them."""
        aspect = math.cos(self.incidence)
        return Grid(self.pixels, self.pitch, self.offset, pixelated=True, aspect=aspect)

    def on_device(self, mirrored: bool = False) -> Grid:
        """The pixels as the device's own image has them, from its middle."""
        down, across = self.position or (0.0, 0.0)
        aside = self.offset[1] / math.cos(self.incidence) * (-1 if mirrored or self.mirrored else 1)
        return Grid(self.pixels, self.pitch, (down + self.offset[0], across + aside), True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _take_the_pitch_of_the_device(cls, values: Any) -> Any:
        if not isinstance(values, dict) or "pitch" in values or values.get("device") is None:
            return values
        device = of_its_kind(values["device"])
        return (
            {**values, "pitch": f"{device.pitch!r} m"} if isinstance(device, Modulator) else values
        )

    @pydantic.model_validator(mode="after")
    def _refuse_the_wrong_device(self) -> Self:
        if self.device is not None and self.device.modulates != self.modulates:
            raise FourfError(
                f"the {self.device.part or self.device.kind} modulates {self.device.modulates}, "
                f"but this pattern is {self.modulates}; change one of them, or name no device"
            )
        return self


class FreePatternSettings(PixelSettings):
    modulation: Literal["phase", "amplitude", "complex"] = "phase"
    trainable: pydantic.StrictBool = True

    @property
    def modulates(self) -> str:
        return self.modulation


class FreePattern(Element[Any]):
    """An element with a parameter for each pixel: `phase` in radians, `opening` as a logit."""

    ERRORS: ClassVar[tuple[str, ...]] = (*errors.SHIFTS, "rotation", "phase_depth", "aberration")

    def setup(self) -> None:
        settings = self.settings

        def uniform(value: float) -> nn.Parameter:
            return nn.Parameter(torch.full(settings.pixels, value), settings.trainable)

        # A flat start keeps the light together. On a device it is mid-stroke, far from the wrap.
        start = 0.0 if settings.device is None else math.pi
        self.phase = None if settings.modulation == "amplitude" else uniform(start)
        self.opening = None if settings.modulation == "phase" else uniform(OPEN)

    def install(self, bench: Bench) -> None:
        super().install(bench)
        # Other colours see the wrap at 0, so there too a flat start belongs in mid-stroke.
        phase = self.phase
        if not bench.one_colour and phase is not None and not phase.is_meta and not phase.any():
            phase.detach().fill_(math.pi)

    def pattern(self, frame: int = 0) -> tuple[Tensor | None, Tensor | None]:
        """The amplitude and the phase that are asked of each pixel."""
        return None if self.opening is None else self.opening.sigmoid(), self.phase


def show(
    element: Element[Any],
    amplitude: Tensor | None,
    phase: Tensor | None,
    wavelength: float,
    samples: int = 1,
) -> tuple[Tensor, Grid]:
    """The transmission of an element's pattern as its device shows it, and the cells it is on."""
    settings: PixelSettings = element.settings
    amplitude, phase = element.instead or (amplitude, phase)
    designed = element.depth(wavelength)  # a pixel fixes the path, not the phase
    if settings.device is not None:
        designed *= settings.device.depth_at(settings.incidence)
    depth: Tensor | float | None = None if designed == 1 else designed
    if "phase_depth" in element.errors:
        depth = (1 + element.errors["phase_depth"]) * (depth or 1)
    flaws = (element.errors.get(kind) for kind in errors.OF_AN_SLM)
    showing = Showing(wavelength, settings.pitch, samples, depth, *flaws)
    values = amplitude if phase is None else phase
    assert values is not None
    if settings.device is not None:
        values = settings.device.show(values, showing)
    elif phase is not None:
        values = show_ideal_phase(phase, showing)
        values = values if amplitude is None else values * amplitude
    return values, settings.grid.refined(values.shape[-1] // settings.pixels[1])
