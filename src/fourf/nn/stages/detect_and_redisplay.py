"""A stage that detects the light, applies a response curve, and shows the result again."""

from typing import Annotated, Any

import pydantic
from torch import Tensor
from torch.nn import functional

from fourf.nn.bench_trace import StageTrace
from fourf.nn.intensity_scaled_stage_bases import ElectronicStage
from fourf.nn.stage import StageSettings
from fourf.optics import Grid
from fourf.optics.area_resampling import resample
from fourf.settings import Intensity, Length, Number, Positive

DARK = 1e-6


class CameraCurveSettings(StageSettings):
    pitch: Length
    black: Annotated[Number, pydantic.Field(ge=0, lt=1)] = 0.0
    gamma: Positive = 1.0
    full_scale: Intensity | None = None


class CameraCurve(ElectronicStage):
    """A stage that detects the light with a camera, and shows it again through a gamma curve.

    The new intensity is clip((I − black) / (1 − black), 0, 1)^gamma, where both intensities are in
    units of the full scale. The phase is lost. Light of several modes is shown as one beam, at the
    design's wavelength.

    Args:
        pitch: The distance between the pixels that detect the light and show it again.
        black: The fraction of the full scale that is shown as dark.
        gamma: The exponent of the curve.
        full_scale: The W/m² at which the camera clips, and which is shown for it. By default it
            is set from training images, as for a `Threshold`.
    """

    kind = "camera-curve"
    Settings = CameraCurveSettings

    def _shown_amplitude(self, intensity: Tensor, grid: Grid) -> Tensor:
        pixels = grid.window().sampled(self.settings.pitch)
        return resample(self._amplitude(resample(intensity, grid, pixels)), pixels, grid)

    def _amplitude(self, intensity: Tensor) -> Tensor:
        black, gamma = self.settings.black, self.settings.gamma
        signal = intensity * (1 / (self.full_scale * (1 - black)))
        # Unlike `clamp` and `where`, these two need no Boolean mask for their gradients.
        signal = functional.hardtanh(signal - black / (1 - black) if black else signal, DARK, 1)
        return functional.threshold(signal ** (gamma / 2), 1.0001 * DARK ** (gamma / 2), 0)

    @property
    def response_scale(self) -> float:
        return self.full_scale.item()

    def even_beam_transmission(self, intensity: Tensor, trace: StageTrace[Any]) -> Tensor:
        return self._amplitude(intensity) * (self.full_scale / intensity).sqrt() + 0j
