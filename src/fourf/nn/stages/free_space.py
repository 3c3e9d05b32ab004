"""A gap between two planes."""

from dataclasses import replace
from typing import ClassVar

import pydantic

from fourf.kernels import Step
from fourf.nn.lengths import stretch_if, stretched
from fourf.nn.stage import Shot, Stage, StageSettings
from fourf.optics import Grid, Window, sampling
from fourf.optics.field import Plane
from fourf.optics.free_space import as_float, free_space_steps
from fourf.settings import Extent, Length


class FreeSpaceSettings(StageSettings):
    distance: Length
    window: Extent | None = None
    """Where the light is kept, if no layer or detector follows to say so."""
    pitch: Length | None = None
    """Of pixels that the samples behind it are to fit, if no layer follows: a camera's, say."""
    trainable: pydantic.StrictBool = False


class FreeSpace(Stage[FreeSpaceSettings]):
    kind = "free-space"
    Settings = FreeSpaceSettings
    ERRORS: ClassVar[tuple[str, ...]] = ("gap",)

    def setup(self) -> None:
        self.stretch = stretch_if(self.settings.trainable)

    def steps(self, plane: Plane, shot: Shot) -> tuple[list[Step], Grid]:
        onto = self.destination(plane.grid, shot, plane.wavelength)
        distance = stretched(self.settings.distance, self.stretch)
        return free_space_steps(plane, distance, onto, self.errors.get("gap"), self.training)

    def destination(self, source: Grid, shot: Shot, wavelength: float) -> Window | None:
        """Where it delivers its light. With None, that is on the grid that the light came from."""
        spread, pitch = sampling.walk(self.length, source.pitch, wavelength), self.settings.pitch
        onto = shot.destination(self.settings.window, source, spread, wavelength)
        if pitch is None or (onto is not None and onto.pitch is not None):
            return onto
        return replace(onto or source.window(), pitch=pitch, aspect=1.0)

    def window(self, following: Window | None) -> Window | None:
        following = following or (self.settings.window and Window(self.settings.window))
        return following and following.beyond(self.length)

    @property
    def length(self) -> float:
        return as_float(stretched(self.settings.distance, self.stretch))
