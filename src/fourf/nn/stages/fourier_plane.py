"""The base of the 4f stages that have a modulator in their Fourier plane."""

import math
from dataclasses import replace
from typing import ClassVar, TypeVar

import pydantic
import torch
from torch import Tensor

from fourf.kernels import Mask, Step
from fourf.nn import errors
from fourf.nn.patterns import PixelSettings, show
from fourf.nn.stage import Shot
from fourf.nn.stages.relay import Relay, RelaySettings
from fourf.optics import Grid, Window
from fourf.optics.aberrations import aberration
from fourf.optics.field import Plane, phasor
from fourf.optics.fourier import FourierMask, Telescope, four_f_steps
from fourf.settings import Extent


class FourierPlaneSettings(PixelSettings, RelaySettings):
    window: Extent | None = None
    """Where the light is kept in the image plane, if no layer or detector follows to say so."""


class ZoomingSettings(FourierPlaneSettings):
    trainable_focal_length: pydantic.StrictBool = False
    """Both lenses change alike, which sets the size of the spectrum on the mask."""


FourierSettingsType = TypeVar("FourierSettingsType", bound=FourierPlaneSettings)


class FourierPlane(Relay[FourierSettingsType]):
    ERRORS: ClassVar[tuple[str, ...]] = (
        *errors.SHIFTS,
        "rotation",
        "scale",
        "gap",
        "defocus",
        "phase_depth",
        "aberration",
    )

    def pattern(self, frame: int = 0) -> tuple[Tensor | None, Tensor | None]:
        """The amplitude and the phase that are asked of each pixel."""
        raise NotImplementedError

    def steps(self, plane: Plane, shot: Shot) -> tuple[list[Step], Grid]:
        values, cells = show(self, *self.pattern(shot.frame), plane.wavelength)
        cells = replace(cells, slip=errors.slip(self.errors))
        mask = FourierMask(values, cells, self.errors.get("scale"), self.errors.get("rotation"))
        settings, image = self.settings, plane.grid.magnified(-self.magnification)
        spread = plane.wavelength * self.focal_length * self.magnification / settings.pitch
        onto = shot.destination(settings.window, image, spread, plane.wavelength)
        steps, grid = four_f_steps(plane, self.telescope(), mask, onto, self.training)
        if "gap" in self.errors:
            first = self.focal_length
            before = self._curvature(plane, -(first**-2))
            steps = [
                before,
                *steps,
                self._curvature(plane.on(grid), (first * self.magnification) ** -2),
            ]
        return self.defocused(plane, steps, grid)

    def telescope(self) -> Telescope:
        """Its aberration is over the circle through the corners of the mask."""
        designed, waves = super().telescope(), self.errors.get("aberration")
        if waves is None:
            return designed

        def pupil(plane: Plane, padded: tuple[int, ...]) -> Tensor:
            band = plane.wavelength * self.focal_length / plane.grid.pitch
            (rows, columns), radius = padded, math.hypot(*self.settings.grid.size) / 2
            # One cell more puts the axis on a cell. The light meets the pupil turned.
            steps = (-band / radius / rows, -band / radius / columns / plane.grid.aspect)
            centred = aberration(
                waves * self.depth(plane.wavelength), (rows + 1, columns + 1), steps
            )
            values = plane.cast(torch.fft.ifftshift(centred[:-1, :-1]))
            return values if designed.pupil is None else values * designed.pupil(plane, padded)

        return replace(designed, pupil=pupil)

    def window(self, following: Window | None) -> None:
        return None

    def _curvature(self, plane: Plane, strength: float) -> Mask:
        """A mask δ behind the focus is one at the focus, between chirps exp(∓iπδr² / λf²)."""
        phase = (
            math.pi * strength / plane.wavelength * self.errors["gap"] * plane.grid.squared_radii()
        )
        return Mask(plane.cast(phasor(phase)))
