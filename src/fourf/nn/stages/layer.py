"""A diffractive layer."""

import math
from dataclasses import replace

from torch import Tensor

from fourf.kernels import Delay, Mask, Step
from fourf.nn import errors
from fourf.nn.patterns import FreePattern, FreePatternSettings, show
from fourf.nn.stage import Shot, Stage, StageSettings
from fourf.optics import Grid, Window
from fourf.optics.aberrations import aberration
from fourf.optics.field import Plane
from fourf.optics.pixels import coincide, resample
from fourf.optics.rotation import rotate_mask


class LayerSettings(FreePatternSettings, StageSettings):
    pass


class Layer(FreePattern, Stage[LayerSettings]):
    """Pixels of phase, amplitude or both. It is opaque beyond its edge."""

    kind = "layer"
    Settings = LayerSettings

    def steps(self, plane: Plane, shot: Shot) -> tuple[list[Step], Grid]:
        phase = self._plain_phase(plane)
        step = Mask(self.transmission(plane)) if phase is None else Delay(phase)
        return [step], plane.grid.filled()

    def _plain_phase(self, plane: Plane) -> Tensor | None:
        """The pattern, if each sample meets just the phase of one ideal pixel."""
        settings = self.settings
        is_plain = (
            (settings.modulation, settings.device, self.instead) == ("phase", None, None)
            and self.errors.keys() <= {*errors.SHIFTS}
            and self.depth(plane.wavelength) == 1
            and coincide(self._cells, plane.grid)
        )
        phase = self.pattern()[1] if is_plain else None
        return phase if phase is not None and phase.dtype == plane.dtype.to_real() else None

    @property
    def _cells(self) -> Grid:
        grid, slip = self.settings.grid, errors.slip(self.errors)
        return grid if slip is None else replace(grid, slip=slip)

    def transmission(self, plane: Plane) -> Tensor:
        """The complex transmission on the plane's grid."""
        samples = max(1, round(self.settings.pitch / plane.grid.pitch))
        values, cells = show(self, *self.pattern(), plane.wavelength, samples)
        if "aberration" in self.errors:  # over the circle through its corners
            step = 2 / math.hypot(*cells.shape)
            waves = self.errors["aberration"] * self.depth(plane.wavelength)
            values = values * plane.cast(aberration(waves, cells.shape, (step, step)))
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
        return self._cells.window()
