"""The intensity threshold of the ODCNN."""

from torch import Tensor

from fourf.devices.modulator import straight_through
from fourf.kernels.processors import on_host
from fourf.nn.levels import Levelled
from fourf.nn.stages.nonlinearity import Nonlinearity, NonlinearitySettings
from fourf.settings import Intensity, Positive


class ThresholdSettings(NonlinearitySettings):
    fraction: Positive = 0.4
    """Of the full scale."""
    full_scale: Intensity | None = None
    """By default, what the brightest 1 % of the plane exceeds for training images."""


class Threshold(Levelled, Nonlinearity[ThresholdSettings]):
    """Opaque below a fixed intensity and clear above it, with the gradient of x² / (1 + x²)."""

    kind = "threshold"
    Settings = ThresholdSettings

    def law(self, intensity: Tensor) -> Tensor:
        smooth = 1 - 1 / (1 + intensity.clamp(max=1e9).square())
        return straight_through(smooth, (intensity >= 1).to(intensity))

    @property
    def bends(self) -> float:
        return self.settings.fraction * on_host(self.full_scale)
