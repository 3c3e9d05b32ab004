"""The 4f stage of the ODCNN: many small kernels in one Fourier mask."""

import math
from typing import Annotated, Any, ClassVar, Literal

import pydantic
import torch
from torch import Tensor, nn

from fourf.kernels import Step
from fourf.kernels.processors import sent
from fourf.nn.element import Bench
from fourf.nn.stage import Shot
from fourf.nn.stages.fourier_plane import FourierPlane, FourierPlaneSettings
from fourf.optics import Grid
from fourf.optics.cache import cached
from fourf.optics.field import Plane, phasor
from fourf.settings import Count, Length


class ConvolutionSettings(FourierPlaneSettings):
    kernels: Annotated[Count, pydantic.Field(le=1024)] = 16
    """They are tiled in a square, row by row."""
    kernel_size: Annotated[Count, pydantic.Field(le=128)] = 9
    kernel_pitch: Length
    """Between a kernel's weights: usually the pitch of the input."""
    kernel_spacing: Length
    """Between the middles of neighbouring kernels, and so of their feature maps."""
    modulation: Literal["phase", "complex"] = "phase"
    """The phase of the kernels' spectrum alone, or all of it, scaled down until it is passive."""
    trainable: pydantic.StrictBool = True

    @property
    def modulates(self) -> str:
        return self.modulation

    @property
    def tiles(self) -> tuple[int, int]:
        columns = math.ceil(math.sqrt(self.kernels))
        return math.ceil(self.kernels / columns), columns


class Convolution(FourierPlane[Any]):
    """A Fourier mask whose point-spread function is many small kernels, side by side."""

    kind = "convolution"
    Settings: ClassVar[type[Any]] = ConvolutionSettings

    def setup(self) -> None:
        count, size = self.settings.kernels, self.settings.kernel_size
        self.kernels = nn.Parameter(torch.randn(count, size, size), self.settings.trainable)

    def steps(self, plane: Plane, shot: Shot) -> tuple[list[Step], Grid]:
        if self.bench is None:  # on its own, the mask is made for the first light that it meets
            self.install(Bench(plane.wavelength))
        return super().steps(plane, shot)

    def pattern(self, frame: int = 0) -> tuple[Tensor | None, Tensor]:
        assert self.bench is not None, (
            "the mask depends on the wavelength: send light through first"
        )
        settings, (rows, columns) = self.settings, self.settings.tiles
        tiles = nn.functional.pad(
            self.weights(), (0, 0, 0, 0, 0, rows * columns - settings.kernels)
        )
        sheet = tiles.unflatten(0, (rows, columns)).transpose(1, 2).flatten(2).flatten(0, 1)
        sheet = sheet.to(sheet.dtype.to_complex())
        down, across = (
            sent(_waves(settings, self.bench.wavelength, axis), sheet) for axis in (0, 1)
        )
        spectrum = down @ sheet @ across.T
        phase = torch.atan2(spectrum.imag.contiguous(), spectrum.real.contiguous())
        if settings.modulation == "phase":
            return None, phase
        return self.passive(spectrum.abs()), phase

    def weights(self) -> Tensor:
        """The kernels that the mask is made for, as [kernels, size, size]."""
        return self.kernels

    def passive(self, amplitude: Tensor) -> Tensor:
        """The amplitude of the kernels' spectrum, brought to 1 or less."""
        return amplitude / amplitude.max().clamp(min=1e-30)


@cached
def _waves(settings: ConvolutionSettings, wavelength: float, axis: int) -> Tensor:
    """exp(−2πi ν x) for each pixel of the mask and each weight, along one axis."""

    def spread(count: int, step: float) -> Tensor:
        return (torch.arange(count, dtype=torch.float64) - (count - 1) / 2) * step

    middles = spread(settings.tiles[axis], settings.kernel_spacing)
    positions = (middles[:, None] + spread(settings.kernel_size, settings.kernel_pitch)).flatten()
    frequencies = settings.grid.centres(axis) / (wavelength * settings.focal_length)
    return phasor(-2 * math.pi * torch.outer(frequencies, positions))
