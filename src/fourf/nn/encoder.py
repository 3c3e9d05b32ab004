"""The laser and the input modulator: images → light."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import pydantic
import torch
from torch import Tensor

from fourf.devices import Laser, Part
from fourf.devices.dmd import binary
from fourf.devices.laser import Mode
from fourf.exceptions import FourfError
from fourf.kernels.processors import sent
from fourf.kernels.steps import is_differentiated
from fourf.nn import errors, pictures
from fourf.nn.element import Bench, Element
from fourf.nn.patterns import PixelSettings, show
from fourf.optics import Field, Grid
from fourf.optics.field import Plane, phasor
from fourf.optics.pixels import resample
from fourf.optics.rotation import rotate
from fourf.settings import Angle, Fraction, Wavelength


class InputSettings(PixelSettings):
    encoding: Literal["amplitude", "phase", "binary"] = "amplitude"
    threshold: Fraction = 0.5
    """For a binary input, the grey above which a pixel is on."""
    phase_range: Angle = math.pi
    """For a phase input, the phase of white."""
    enlarge: Literal["blocks", "linear"] = "blocks"
    colour: Literal["grey", "tiles", "wavelengths"] = "grey"
    wavelengths: tuple[Wavelength, ...] = ()
    """One for each channel. They share the laser's power, and add in intensity."""

    @property
    def modulates(self) -> str:
        return "phase" if self.encoding == "phase" else "amplitude"

    @pydantic.model_validator(mode="after")
    def _match_wavelengths(self) -> Self:
        if (self.colour == "wavelengths") != bool(self.wavelengths):
            raise FourfError('colour = "wavelengths" and a list of wavelengths go together')
        return self


class Beam(Element[Laser]):
    kind = "laser"
    Settings = Laser
    ERRORS: ClassVar[tuple[str, ...]] = ("wavelength", "power", "falloff")

    @property
    def parts(self) -> list[Part]:
        return [self.settings]

    def forward(self, grid: Grid) -> Tensor:
        """The amplitude on the input's grid, in float64."""
        amplitude = self.settings.amplitude(grid)
        if "falloff" in self.errors:  # a Gaussian, whose middle stays as bright
            radii = grid.squared_radii() / (max(grid.size) / 2) ** 2
            amplitude = amplitude * (1 - self.errors["falloff"]) ** (radii / 2)
        return (
            amplitude * (1 + self.errors["power"]).sqrt() if "power" in self.errors else amplitude
        )


class Encoder(Element[InputSettings]):
    """Shows images, from 0 to 1, in the beam of a laser. Any size is fitted to its pixels."""

    kind = "input"
    Settings = InputSettings
    ERRORS: ClassVar[tuple[str, ...]] = (*errors.SHIFTS, "rotation", "phase_depth")
    _precision: Tensor

    def __init__(
        self, settings: InputSettings | None = None, /, *, laser: Any, **options: Any
    ) -> None:
        super().__init__(settings, **options)
        self.beam = Beam(Laser.read(laser, "laser"))
        source, colours = self.beam.settings, self.settings.wavelengths
        self.modes: list[tuple[int, Mode]] = [
            (channel, mode)
            for channel, colour in enumerate(colours or (source.wavelength,))
            for mode in source.modes(colour, self.settings.grid)
        ]
        """The mutually incoherent parts of the light, each with the channel that it carries."""
        self.register_buffer("_precision", torch.zeros(()), persistent=False)

    @property
    def device(self) -> torch.device:
        return self._precision.device

    @property
    def channels(self) -> int:
        """How many pictures are shown for an image, each in a colour of its own."""
        return len(self.settings.wavelengths) or 1

    def bench_behind(self, count: float | None) -> Bench:
        laser = self.beam.settings
        return Bench(
            laser.wavelength, count, laser.coherent, set(self.wavelengths) == {laser.wavelength}
        )

    @property
    def wavelengths(self) -> tuple[float, ...]:
        """One for each of the mutually incoherent modes that carry an image."""
        designed = tuple(mode.wavelength for _, mode in self.modes)
        error = self.beam.errors.get("wavelength")
        return designed if error is None else tuple(each + error.item() for each in designed)

    def plane(self, oversample: int = 1, mode: int = 0) -> Plane:
        grid = self.settings.grid.refined(oversample)
        grid = replace(grid, slip=errors.slip(self.errors), oversample=oversample)
        if (real := self._precision.dtype) not in (torch.float32, torch.float64):
            raise FourfError(f"light cannot be simulated in {real}; use .float()")
        return Plane(grid, self.wavelengths[mode], real.to_complex(), self.device)

    def forward(self, images: Tensor, oversample: int = 1, mode: int = 0) -> Field:
        plane = self.plane(oversample, mode)
        return Field.on(self.light(images, plane, mode), plane.grid, plane.wavelength)

    def light(self, images: Tensor, plane: Plane, mode: int = 0) -> Tensor:
        """The values of the field that leaves the modulator. They stay real where they can."""
        settings, grid = self.settings, plane.grid.nominal
        channel, part = self.modes[mode]
        picture = self._picture(pictures.with_channels(images).to(plane.dtype.to_real()), channel)
        beam = sent(self.beam(plane.grid) * math.sqrt(part.share / self.channels), picture)
        if any(part.sines):
            paths = part.sines[0] * grid.centres(0)[:, None] + part.sines[1] * grid.centres(1)
            beam = beam * plane.cast(phasor(2 * math.pi / plane.wavelength * paths))
        if settings.encoding == "binary":
            # A pixel has two states, so the device need only be asked about those.
            states = sent(torch.arange(2), picture)[:, None, None].expand(2, *settings.pixels)
            dark, lit = self._shown(states, plane) * beam
            is_ours = images.shape[-2:] != settings.pixels and settings.colour != "tiles"
            bits = binary(picture, settings.threshold, in_place=is_ours)
            bits = self._placed(bits, settings.grid, grid)
            fresh = is_differentiated(bits) or is_differentiated(lit) or lit.is_complex()
            return torch.addcmul(dark, bits, lit - dark, out=None if fresh else bits)
        return self._shown(picture, plane) * beam

    def asked(self, images: Tensor, channel: int = 0) -> Tensor:
        """The amplitude or the phase that is asked of each pixel, as [batch, rows, columns]."""
        settings, picture = self.settings, self._picture(pictures.with_channels(images), channel)
        if settings.encoding == "binary":
            return binary(picture, settings.threshold)
        return picture * settings.phase_range if settings.encoding == "phase" else picture

    def _shown(self, picture: Tensor, plane: Plane) -> Tensor:
        settings, grid = self.settings, plane.grid.nominal
        samples = grid.shape[0] // settings.pixels[0]
        if settings.encoding == "phase":
            shown = show(self, None, picture * settings.phase_range, plane.wavelength, samples)
        else:
            shown = show(self, picture, None, plane.wavelength, samples)
        return self._placed(*shown, grid)

    def _placed(self, values: Tensor, cells: Grid, grid: Grid) -> Tensor:
        values = resample(values, cells, grid)
        return rotate(values, self.errors["rotation"]) if "rotation" in self.errors else values

    def _picture(self, images: Tensor, channel: int) -> Tensor:
        settings = self.settings
        if settings.colour == "wavelengths":
            if images.shape[1] not in (1, len(settings.wavelengths)):
                raise FourfError(
                    f"input: images of {images.shape[1]} channels need as many wavelengths, "
                    f"not {len(settings.wavelengths)}"
                )
            picture = images[:, channel % images.shape[1]]
        else:
            picture = pictures.grey(images) if settings.colour == "grey" else pictures.tiled(images)
        return pictures.fitted(picture, settings.pixels, settings.enlarge == "linear")
