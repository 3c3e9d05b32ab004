"""A saturable absorber with a known optical depth."""

import functools
from typing import Annotated, ClassVar, Literal

from pydantic import Field
from torch import Tensor

from fourf.kernels import Step
from fourf.nn.stage import Shot
from fourf.nn.stages.nonlinearity import Level, Nonlinearity, NonlinearitySettings
from fourf.optics import Grid
from fourf.optics.absorbers import saturable_transmission, thick_saturable_transmission
from fourf.optics.field import Plane
from fourf.settings import Number

DEEPEST = 100
OpticalDepth = Annotated[Number, Field(ge=0, le=DEEPEST)]


class AbsorberSettings(NonlinearitySettings):
    optical_depth: OpticalDepth
    saturation: Level
    law: Literal["thin", "thick"] = "thin"
    """The law that the two figures were fitted to."""


def absorber_amplitude(intensity: Tensor, optical_depth: Tensor | float, law: str) -> Tensor:
    """√T, at an intensity in units of the saturation intensity."""
    if law == "thin":
        return saturable_transmission(intensity, optical_depth / 2, 1.0)
    return thick_saturable_transmission(intensity, optical_depth, 1.0).clamp(min=1e-30).sqrt()


class Absorber(Nonlinearity[AbsorberSettings]):
    kind = "absorber"
    Settings = AbsorberSettings
    ERRORS: ClassVar[tuple[str, ...]] = ("optical_depth",)

    def steps(self, plane: Plane, shot: Shot) -> tuple[list[Step], Grid]:
        # Read now: the backward pass may come after the error has been taken away.
        depth = self.settings.optical_depth * (1 + self.errors.get("optical_depth", 0))
        law = functools.partial(absorber_amplitude, optical_depth=depth, law=self.settings.law)
        return [self.response(law)], plane.grid

    @property
    def span(self) -> float:
        return max(self.settings.optical_depth, 1) if self.settings.law == "thick" else 1.0

    @property
    def bends(self) -> float:
        return self.in_watts(self.settings.saturation)
