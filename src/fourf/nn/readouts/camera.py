"""A camera, max pooling and an electronic layer: the readout of the OCNN."""

import math
from typing import Literal

from torch import Tensor, nn

from fourf.devices import Camera
from fourf.kernels import Pool
from fourf.nn import errors
from fourf.nn.readouts.readout import Illumination, Readout, ReadoutSettings
from fourf.optics import Field, Window
from fourf.optics.field import Plane
from fourf.optics.pixels import coincide
from fourf.settings import Count, Extent, Shape


class CameraReadoutSettings(ReadoutSettings):
    kind: Literal["camera"] = "camera"
    camera: Camera
    extent: Extent | None = None
    """The part of the sensor that is read. By default, wherever light is simulated."""
    pools: Shape = (28, 28)
    frames: Count = 1
    """For each image. A design takes it from its stages."""


class CameraReadout(Readout[CameraReadoutSettings]):
    kind = "camera"
    Settings = CameraReadoutSettings

    def setup(self) -> None:
        settings = self.settings
        self.linear = nn.Linear(settings.frames * math.prod(settings.pools), settings.classes)

    def forward(self, light: Field | Illumination) -> Tensor:
        features = self.with_noise_error(self.features(Illumination.of(light)))
        return self.in_units(self.linear(features))

    def features(self, light: Illumination) -> Tensor:
        """The highest count in each pool, as a fraction of the camera's range."""
        pooled = light.intensity
        if not light.pooled:
            noisy = self.with_camera_noise(self.on_sensor(light)[0], light.wavelength)
            pooled = Pool(self.settings.pools)(noisy)
        # Clipping and rounding keep the order of pixels, so they can wait until after the maximum.
        full = self.saturating_intensity(light.wavelength)
        return self.settings.camera.digitise(pooled.flatten(1) / full)

    def pooling(self, light: Tensor, plane: Plane) -> Pool | None:
        if "rotation" in self.errors or not coincide(plane.grid, self.sensor(plane.grid)):
            return None
        pixels = math.prod(plane.grid.shape)
        return Pool(self.settings.pools, self.grain(len(light), pixels, plane.wavelength, light))

    def collected(self, light: Illumination) -> Tensor:
        """One class counts, and has all of the light. Values all count, and share it."""
        watts = self.total_power(light)[:, None].expand(-1, self.outputs)
        return watts / self.outputs if self.gives == "values" else watts

    def total_power(self, light: Illumination) -> Tensor:
        intensity, pixels = self.on_sensor(light)
        return intensity.sum((2, 3)).mean(1) * pixels.pitch**2

    def window(self) -> Window | None:
        return self.settings.extent and Window(self.settings.extent, slip=errors.slip(self.errors))
