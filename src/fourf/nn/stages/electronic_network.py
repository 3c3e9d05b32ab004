"""A camera, an ordinary neural network and a second modulator: the control for the optics."""

import math
from dataclasses import replace
from typing import Annotated, ClassVar, Self

import pydantic
from torch import nn

from fourf.exceptions import FourfError
from fourf.nn.levels import Levelled
from fourf.nn.stage import ALONE, Shot, StageSettings
from fourf.optics import Field, Grid, Window
from fourf.optics.pixels import resample
from fourf.settings import Count, Intensity, Length, Shape

DARK = 1e-12
MOST_WEIGHTS = 2**27


class ElectronicNetworkSettings(StageSettings):
    pixels: Shape
    """That detect the light, and show the last layer's neurons."""
    pitch: Length
    kernels: Annotated[Count, pydantic.Field(le=1024)] = 16
    kernel_size: Annotated[Count, pydantic.Field(le=128)] = 9
    layers: Annotated[Count, pydantic.Field(le=100)] = 5
    """Fully connected ones, behind the convolution."""
    width: Count = 200
    """Neurons in each of them but the last, which has one for each pixel."""
    full_scale: Intensity | None = None
    """The intensity that is read as 1, and the brightest shown. By default as for a threshold."""

    @property
    def connections(self) -> list[tuple[int, int]]:
        """The inputs and outputs of each fully connected layer."""
        pixels, hidden = math.prod(self.pixels), [self.width] * (self.layers - 1)
        return list(zip([self.kernels * pixels, *hidden], [*hidden, pixels], strict=True))

    @pydantic.model_validator(mode="after")
    def _refuse_too_many_weights(self) -> Self:
        if (weights := sum(map(math.prod, self.connections))) > MOST_WEIGHTS:
            raise FourfError(
                f"it has {weights:,} weights, and the limit is {MOST_WEIGHTS:,}; "
                "use fewer pixels or kernels, or less width"
            )
        return self


class ElectronicNetwork(Levelled):
    """Reads √I, computes a convolution and dense layers with ReLUs, and shows their sigmoid."""

    kind = "electronic-network"
    Settings = ElectronicNetworkSettings
    electronic: ClassVar[bool] = True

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

    def forward(self, field: Field, shot: Shot = ALONE) -> Field:
        signal = resample(field.intensity, field.grid, self.pixels) / self.full_scale
        neurons = self.layers(signal.clamp(min=DARK).sqrt().reshape(-1, 1, *self.pixels.shape))
        amplitude = (nn.functional.logsigmoid(neurons) / 2).exp().view_as(signal)
        shown = resample(amplitude, self.pixels, field.grid) * self.full_scale.sqrt()
        return Field.on(shown, replace(field.grid, pixelated=True), field.wavelength)

    def window(self, following: Window | None) -> Window:
        return self.pixels.window()
