"""The 4f stage of the OCNN: a Fourier mask on a DMD."""

from typing import Annotated

import pydantic
import torch
from torch import Tensor, nn
from torch.nn import functional

from fourf.devices.dmd import binary
from fourf.nn.stages.fourier_plane import FourierPlane, ZoomingSettings
from fourf.settings import Count, Fraction


class BinaryFilterSettings(ZoomingSettings):
    pooling: Annotated[Count, pydantic.Field(le=32)] = 1
    """Each cell of the mask takes the largest of this many weights a side."""
    threshold: Fraction = 0.5
    """A cell is open above it. Weights start evenly spread from 0 to 1."""
    frames: Annotated[Count, pydantic.Field(le=256)] = 1
    """Masks that are shown in turn for each image, each with a camera frame of its own."""
    trainable: pydantic.StrictBool = True

    @property
    def modulates(self) -> str:
        return "amplitude"


class BinaryFilter(FourierPlane[BinaryFilterSettings]):
    """Open or shut cells: a ReLU, max pooling, and a threshold that passes its gradient."""

    kind = "binary-filter"
    Settings = BinaryFilterSettings

    def setup(self) -> None:
        settings = self.settings
        rows, columns = (cells * settings.pooling for cells in settings.pixels)
        self.weights = nn.Parameter(torch.rand(settings.frames, rows, columns), settings.trainable)

    def pattern(self, frame: int = 0) -> tuple[Tensor, None]:
        weights = self.weights[frame % self.frames, None]
        cells = functional.max_pool2d(weights.relu(), self.settings.pooling)[0]
        return binary(cells, self.settings.threshold), None

    @property
    def frames(self) -> int:
        return self.settings.frames
