"""The picture on a camera, or on an ideal plane."""

import math
from dataclasses import replace
from typing import Any, Literal, Self

import pydantic
import torch
from torch import Tensor

from fourf import units
from fourf.devices import Camera
from fourf.exceptions import FourfError
from fourf.nn import errors
from fourf.nn.readouts.readout import Illumination, Readout, ReadoutSettings
from fourf.optics import Field, Grid, Window
from fourf.settings import Count, Length, Offset, Shape

HEADROOM = 1.25
"""An automatic exposure saturates at no less than this many times white."""


class ImageReadoutSettings(ReadoutSettings):
    kind: Literal["image"] = "image"
    classes: Count = pydantic.Field(1, exclude=True)
    pixels: Shape
    """Of the picture, after any binning."""
    pitch: Length | None = None
    """Of an ideal plane. A camera has its own."""
    offset: Offset = (0.0, 0.0)

    @property
    def grid(self) -> Grid:
        pitch: Any = self.camera.pitch if isinstance(self.camera, Camera) else self.pitch
        return Grid(self.pixels, pitch * self.binning, self.offset)

    @pydantic.model_validator(mode="after")
    def _have_one_pitch(self) -> Self:
        if self.camera is None and self.pitch is None:
            raise FourfError('give a camera, or the pitch of an ideal plane, like pitch = "8 um"')
        if self.camera is not None and self.pitch is not None:
            raise FourfError(
                f"the camera has its own pitch, {units.length.show(self.camera.pitch)}; "
                "leave out pitch, and use binning for larger pixels"
            )
        return self


class ImageReadout(Readout[ImageReadoutSettings]):
    """Light → [batch, rows, columns], as intensity over `white`, which is one for all images."""

    kind = "image"
    Settings = ImageReadoutSettings
    gives = "image"
    white: Tensor
    """W/m²."""

    def setup(self) -> None:
        self.register_buffer("white", torch.ones(()))

    @property
    def outputs(self) -> int:
        return math.prod(self.settings.pixels)

    def expect(self, power: float) -> None:
        self.white.fill_(power / math.prod(self.settings.grid.size))

    def forward(self, light: Field | Illumination) -> Tensor:
        light = Illumination.of(light)
        intensity, pixels = self.on_sensor(light)
        if self.settings.camera is None:
            readings = self.with_shot_noise(intensity.mean(1), pixels.pitch**2, light)
        else:
            readings = self.recorded(intensity, light.wavelength).mean(1)
        return self.with_noise_error(readings.flatten(1)).view_as(readings) / self.white

    def fit_white(self, light: Illumination, targets: Tensor) -> None:
        """Set the one scale that brings these pictures nearest to their targets."""
        intensity = self.on_sensor(light)[0].mean(1).double()
        white = intensity.square().sum() / (intensity * targets).sum()
        if 0 < white < math.inf:
            self.white.copy_(white)

    def leave_headroom(self) -> None:
        """A pixel that saturates below white has no gradient, and would never get there."""
        if self.levels_itself:
            self.full_scale.copy_(torch.maximum(self.full_scale, HEADROOM * self.white))

    def collected(self, light: Illumination) -> Tensor:
        intensity, pixels = self.on_sensor(light)
        return intensity.mean(1).flatten(1) * pixels.pitch**2

    def sensor(self, grid: Grid) -> Grid:
        return replace(self.settings.grid, slip=errors.slip(self.errors))

    def window(self) -> Window:
        # No room is added for a rotation error: it would move the samples, however small the angle.
        return self.sensor(self.settings.grid).window()
