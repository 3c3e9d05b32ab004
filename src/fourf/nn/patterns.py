"""Patterns on a modulator's pixels, and their transmission on whatever grid is simulated."""

import math
from typing import Any, ClassVar, Literal, Self

import pydantic
import torch
from torch import Tensor, nn

from fourf.devices import Modulator
from fourf.devices.modulator import AnyModulator, Showing, of_its_kind, show_ideal_phase
from fourf.exceptions import FourfError
from fourf.nn import errors
from fourf.nn.element import Element
from fourf.optics import Grid
from fourf.settings import Length, Offset, Settings, Shape

OPEN = 3.0
"""The logit at which amplitudes start: 0.95, nearly open but with a gradient."""


class PixelSettings(Settings):
    """A block of pixels, on an ideal modulator or on a real one."""

    pixels: Shape
    pitch: Length
    """Of the pattern's pixels. By default the device's; a multiple of it groups its pixels."""
    offset: Offset = (0.0, 0.0)
    device: AnyModulator | None = None

    @property
    def modulates(self) -> str:
        """``"phase"``, ``"amplitude"`` or ``"complex"``."""
        raise NotImplementedError

    @property
    def grid(self) -> Grid:
        return Grid(self.pixels, self.pitch, self.offset, pixelated=True)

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
    depth: Tensor | float | None = None
    if element.bench is not None and element.bench.wavelength != wavelength:
        depth = element.bench.wavelength / wavelength  # a pixel fixes the path, not the phase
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
