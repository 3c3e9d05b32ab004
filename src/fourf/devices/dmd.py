"""A digital micromirror device: mirrors that are on or off, and together a blazed grating."""

import math
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fourf.devices.modulator import Modulator, Showing, straight_through
from fourf.kernels.steps import is_differentiated
from fourf.settings import Angle, Number, Share


class Dmd(Modulator):
    modulates: ClassVar[str] = "amplitude"

    kind: Literal["dmd"] = "dmd"
    tilt: Angle = math.radians(12)
    """Of a mirror that is on, about its diagonal."""
    incidence: Angle | None = None
    """Of the beam, in the plane of the tilt. By default twice the tilt."""
    fill_factor: Share = 1.0
    contrast: Annotated[Number, Field(gt=1)] | None = None
    """The intensity from a mirror that is on, over that from one that is off."""
    efficiency: Share | None = None
    """Measured, for the order that is used. By default it is computed from the blaze."""

    def order_efficiency(self, wavelength: float) -> float:
        """Power in the brightest order: fill² · sinc⁴(√fill · (order − blaze)).

        The blaze is where a single mirror would reflect to, in orders along each axis.
        """
        if self.efficiency is not None:
            return self.efficiency
        incidence = 2 * self.tilt if self.incidence is None else self.incidence
        deflection = math.sin(incidence) + math.sin(2 * self.tilt - incidence)
        blaze = deflection / math.sqrt(2) * self.pitch / wavelength
        miss = math.sqrt(self.fill_factor) * (blaze - round(blaze))
        return self.fill_factor**2 * float(np.sinc(miss)) ** 4

    def show(self, pattern: Tensor, showing: Showing) -> Tensor:
        on = math.sqrt(self.order_efficiency(showing.wavelength))
        off = 0 if self.contrast is None else on / math.sqrt(self.contrast)
        return binary(pattern) * (on - off) + off


def binary(amplitude: Tensor, threshold: float = 0.5, in_place: bool = False) -> Tensor:
    """One above the threshold and zero elsewhere, with the gradient passed straight through."""
    if is_differentiated(amplitude):
        return straight_through(amplitude, (amplitude > threshold).to(amplitude))
    return torch.gt(
        amplitude, threshold, out=amplitude if in_place else torch.empty_like(amplitude)
    )
