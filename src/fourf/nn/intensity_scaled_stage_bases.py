"""Base classes for stages whose full-scale intensity is set once from training images."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from fourf.exceptions import FourfError
from fourf.nn.forward_context import NO_CONTEXT, ForwardContext
from fourf.nn.stage import Stage
from fourf.optics import Field, Grid

BRIGHTEST_SHARE = 0.01


def bright_level(intensity: Tensor, share: float = BRIGHTEST_SHARE) -> Tensor:
    """Return the intensity that this share of the samples exceed, or the peak if that is zero."""
    brightest = intensity.detach().flatten().topk(math.ceil(share * intensity.numel())).values
    level = torch.where(brightest[-1] > 0, brightest[-1], brightest[0])
    if not level > 0:
        raise FourfError("no light arrives here, so no full scale can be set", "give one")
    return level


class FullScaleStage(Stage[Any]):
    """A stage with a `full_scale` intensity in W/m², given in its settings or set from images."""

    full_scale: Tensor

    def setup(self) -> None:
        self.register_buffer("full_scale", torch.tensor(self.settings.full_scale or 1.0))

    @property
    def has_automatic_scale(self) -> bool:
        return self.settings.full_scale is None

    def set_full_scale(self, field: Field, context: ForwardContext) -> None:
        """Set an automatic `full_scale` to the intensity that 1 % of the `field` exceeds.

        The `context` is not used.
        """
        if self.has_automatic_scale:
            self.full_scale.copy_(bright_level(field.intensity))


class ElectronicStage(FullScaleStage):
    """The base class of the stages that detect the light and show a result on a modulator."""

    electronic: ClassVar[bool] = True

    def forward(self, field: Field, context: ForwardContext = NO_CONTEXT) -> Field:
        return self.shown_again(field.intensity, field.grid, field.wavelengths)

    def shown_again(self, intensity: Tensor, grid: Grid, wavelengths: Sequence[float]) -> Field:
        """Return the light that the second modulator sends on, for a detected intensity."""
        wavelength = wavelengths[0]
        if self.bench is not None and len(set(wavelengths)) > 1:
            wavelength = self.bench.wavelength
        amplitude = self._shown_amplitude(intensity, grid)
        return Field.on(amplitude * self.full_scale.sqrt(), grid.filled(), wavelength)

    def _shown_amplitude(self, intensity: Tensor, grid: Grid) -> Tensor:
        """Return the amplitudes from 0 to 1 that are shown for an intensity, on the same grid."""
        raise NotImplementedError
