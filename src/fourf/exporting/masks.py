"""The masks of a network, as arrays that can be read and replaced."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fourf.nn import BinaryFilter, Network, Stage
from fourf.nn.patterns import FreePattern, PixelSettings
from fourf.nn.stages.fourier_plane import FourierPlane

PATTERNED: tuple[type, ...] = (FreePattern, FourierPlane)
DARKEST = 1e-7
"""An amplitude is stored as its logit, so it stays this far from 0 and from 1."""
SWITCHING_MARGIN = 0.05
"""A binary cell's weights are put this far from the threshold, so that training can move them."""


@dataclass(frozen=True)
class Mask:
    """What one stage shows, in one frame."""

    stage: Stage
    frame: int = 0

    @property
    def name(self) -> str:
        """Such as ``layer-2``, for its file."""
        frame = f" frame {self.frame + 1}" if self.stage.frames > 1 else ""
        return (self.stage.name + frame).replace(" ", "-")

    @property
    def image_name(self) -> str:
        """That of the image which holds it: its panel's, if it shares one."""
        return f"panel-{self.settings.panel}" if self.settings.panel else self.name

    @property
    def settings(self) -> PixelSettings:
        return self.stage.settings

    @torch.no_grad()
    def values(self) -> Tensor:
        """Phases, amplitudes or complex transmissions, as it `modulates`, in double precision."""
        assert isinstance(self.stage, FreePattern | FourierPlane)
        parts = [part.double() for part in self.stage.pattern(self.frame) if part is not None]
        return torch.polar(*parts) if len(parts) == 2 else parts[0]

    @torch.no_grad()
    def assign(self, values: Tensor) -> None:
        stage = self.stage
        if isinstance(stage, BinaryFilter):
            size, sign = stage.settings.pooling, torch.where(values > 0.5, 1.0, -1.0)
            cells = stage.settings.threshold + SWITCHING_MARGIN * sign
            stage.weights[self.frame] = cells.repeat_interleave(size, 0).repeat_interleave(size, 1)
            return
        assert isinstance(stage, FreePattern), "only a mask that is free in every pixel is assigned"
        if stage.phase is not None:
            stage.phase.copy_(values.angle() if values.is_complex() else values)
        if stage.opening is not None:
            stage.opening.copy_(values.abs().logit(DARKEST))


def masks_of(network: Network) -> list[Mask]:
    """In the order of the light."""
    stages = [each for each in network.elements if isinstance(each, Stage)]
    patterned: list[Stage] = [each for each in stages if isinstance(each, PATTERNED)]
    return [Mask(stage, frame) for stage in patterned for frame in range(stage.frames)]


def weights_besides(network: Network, masks: list[Mask]) -> dict[str, Tensor]:
    """The rest of the network's state: its other masks, its full scales and its electronics."""
    owned = {id(weights) for mask in masks for weights in mask.stage.parameters()}
    state = network.state_dict(keep_vars=True)
    return {name: weights.detach() for name, weights in state.items() if id(weights) not in owned}
