"""A diffractive layer."""

import math
from dataclasses import replace

from torch import Tensor

from fourf.kernels import Mask, Step
from fourf.nn import errors
from fourf.nn.patterns import FreePattern, FreePatternSettings, show
from fourf.nn.stage import Shot, Stage, StageSettings
from fourf.optics import Grid, Window
from fourf.optics.aberrations import aberration
from fourf.optics.field import Plane
from fourf.optics.pixels import resample
from fourf.optics.rotation import rotate_mask


class LayerSettings(FreePatternSettings, StageSettings):
    pass


class Layer(FreePattern, Stage[LayerSettings]):
    """Pixels of phase, amplitude or both. It is opaque beyond its edge."""

    kind = "layer"
    Settings = LayerSettings

    def steps(self, plane: Plane, shot: Shot) -> tuple[list[Step], Grid]:
        return [Mask(self.transmission(plane))], replace(plane.grid, pixelated=True)

    def transmission(self, plane: Plane) -> Tensor:
        """The complex transmission on the plane's grid."""
        samples = max(1, round(self.settings.pitch / plane.grid.pitch))
        values, cells = show(self, *self.pattern(), plane.wavelength, samples)
        if "aberration" in self.errors:  # over the circle through its corners
            step = 2 / math.hypot(*cells.shape)
            values = values * plane.cast(
                aberration(self.errors["aberration"], cells.shape, (step, step))
            )
        if "rotation" in self.errors:
            finer = self.settings.grid.refined(samples)
            values, cells = (
                rotate_mask(resample(values, cells, finer), self.errors["rotation"]),
                finer,
            )
        return plane.cast(
            resample(values, replace(cells, slip=errors.slip(self.errors)), plane.grid)
        )

    def window(self, following: Window | None) -> Window:
        # The light is delivered onto the shifted pixels, so a shift blurs nothing.
        return replace(self.settings.grid, slip=errors.slip(self.errors)).window()
