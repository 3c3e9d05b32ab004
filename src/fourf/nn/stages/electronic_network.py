"""A stage that replaces optics by a camera, an electronic network and a second modulator."""

import math
from typing import Annotated, Self

import pydantic
from torch import Tensor, nn

from fourf.exceptions import FourfError
from fourf.nn.intensity_scaled_stage_bases import ElectronicStage
from fourf.nn.stage import StageSettings
from fourf.optics import Grid, Window
from fourf.optics.area_resampling import resample
from fourf.settings import Count, Intensity, Length, Shape

DARK = 1e-12
MOST_WEIGHTS = 2**27


class ElectronicNetworkSettings(StageSettings):
    pixels: Shape
    pitch: Length
    kernels: Annotated[Count, pydantic.Field(le=1024)] = 16
    kernel_size: Annotated[Count, pydantic.Field(le=128)] = 9
    layers: Annotated[Count, pydantic.Field(le=100)] = 5
    width: Count = 200
    full_scale: Intensity | None = None

    @property
    def connections(self) -> list[tuple[int, int]]:
        """The numbers of inputs and outputs of each fully connected layer."""
        pixels, hidden = math.prod(self.pixels), [self.width] * (self.layers - 1)
        return list(zip([self.kernels * pixels, *hidden], [*hidden, pixels], strict=True))

    @property
    def parameter_count(self) -> int:
        return sum(map(math.prod, self.connections))

    @pydantic.model_validator(mode="after")
    def _refuse_too_many_weights(self) -> Self:
        if (weights := self.parameter_count) > MOST_WEIGHTS:
            raise FourfError(
                f"it has {weights:,} weights, and the limit is {MOST_WEIGHTS:,}",
                "use fewer pixels or kernels, or less width",
            )
        return self


class ElectronicNetwork(ElectronicStage):
    """A stage that detects the light, runs an electronic network, and shows its result as light.

    It reads √I and computes a convolution and dense layers with ReLUs. The new intensity is their
    sigmoid times the full scale. It serves as a baseline with which to compare optical stages.

    Args:
        pixels: The rows and columns that detect the light, and show the last layer's neurons.
        pitch: The distance between those pixels, in metres or as text with a unit.
        kernels: How many kernels the convolution has.
        kernel_size: The weights along a side of each.
        layers: How many fully connected layers follow.
        width: The neurons in each of those but the last, which has one for each pixel.
        full_scale: The W/m² that are read as 1, and the brightest that is shown. By default it is
            set from training images, as for a `Threshold`.
    """

    kind = "electronic-network"
    Settings = ElectronicNetworkSettings

    def setup(self) -> None:
        super().setup()
        settings = self.settings
        self.pixels = Grid(settings.pixels, settings.pitch, pixelated=True)
        before, after = (settings.kernel_size - 1) // 2, settings.kernel_size // 2
        self.layers = nn.Sequential(
            nn.ZeroPad2d((before, after, before, after)),
            nn.Conv2d(1, settings.kernels, settings.kernel_size),
            nn.Flatten(),
        )
        for inputs, outputs in settings.connections:
            self.layers.extend([nn.ReLU(), nn.Linear(inputs, outputs)])

    def _shown_amplitude(self, intensity: Tensor, grid: Grid) -> Tensor:
        signal = resample(intensity, grid, self.pixels) / self.full_scale
        neurons = self.layers(signal.clamp(min=DARK).sqrt().reshape(-1, 1, *self.pixels.shape))
        amplitude = (nn.functional.logsigmoid(neurons) / 2).exp().view_as(signal)
        return resample(amplitude, self.pixels, grid)

    def window(self, following: Window | None) -> Window:
        return self.pixels.window()
