"""A single thin lens."""

from typing import ClassVar

import pydantic

from fourf.devices import Lens
from fourf.kernels import Mask, Step
from fourf.nn import errors
from fourf.nn.lengths import stretch_if, stretched
from fourf.nn.stage import Shot, Stage, StageSettings
from fourf.optics import Grid
from fourf.optics.field import Plane
from fourf.optics.free_space import as_float
from fourf.optics.lenses import lens_transmission
from fourf.settings import SignedLength


class LensSettings(StageSettings):
    focal_length: SignedLength
    lens: Lens | None = None
    trainable: pydantic.StrictBool = False


class ThinLens(Stage[LensSettings]):
    kind = "lens"
    Settings = LensSettings
    ERRORS: ClassVar[tuple[str, ...]] = errors.SHIFTS

    def setup(self) -> None:
        self.stretch = stretch_if(self.settings.trainable)

    @property
    def focal_length(self) -> float:
        """As trained."""
        return as_float(stretched(self.settings.focal_length, self.stretch))

    def steps(self, plane: Plane, shot: Shot) -> tuple[list[Step], Grid]:
        grid, lens = plane.grid, self.settings.lens
        seen = grid.seen_from(errors.slip(self.errors))
        focal_length = stretched(self.settings.focal_length, self.stretch)
        values = lens_transmission(plane.on(seen), focal_length)
        if lens is not None:
            y, x = seen.centres(0)[:, None], seen.centres(1)
            values = values * plane.cast(lens.pupil(y, x, grid.pitch, self.depth(plane.wavelength)))
        return [Mask(values)], grid
