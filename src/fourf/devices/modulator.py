"""What a pattern is shown on: the base of DMDs, SLMs and plates, and the ideal device."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import torch
from pydantic import BeforeValidator, SerializeAsAny
from torch import Tensor

from fourf.devices.part import Part, with_catalogue_figures
from fourf.exceptions import FourfError, suggestion
from fourf.kernels.steps import is_differentiated
from fourf.optics.field import phasor
from fourf.settings import Frequency, Length, Power, Shape


@dataclass(frozen=True)
class Showing:
    """The conditions under which a pattern is shown."""

    wavelength: float
    pitch: float
    """Of the pattern, whose pixels may each cover several of the device's."""
    samples: int = 1
    """Samples of the light along one pixel of the pattern."""
    depth: Tensor | float | None = None
    """The phase that results over the phase that was meant, if the two differ."""
    crosstalk: Tensor | None = None
    unmodulated: Tensor | None = None
    """Errors, which add to an SLM's own figures."""


class Modulator(Part):
    modulates: ClassVar[str]
    """``"amplitude"`` or ``"phase"``."""

    pitch: Length
    pixels: Shape | None = None
    frame_rate: Frequency | None = None
    electrical_power: Power | None = None

    def show(self, pattern: Tensor, showing: Showing) -> Tensor:
        """The transmission, on the pattern's pixels or on `showing.samples` to each."""
        raise NotImplementedError


def show_ideal_phase(phase: Tensor, showing: Showing) -> Tensor:
    """exp(iφ). A wrong depth scales the phase as it is displayed, wrapped into 0 to 2π."""
    return phasor(phase if showing.depth is None else wrapped(phase) * showing.depth)


def wrapped(phase: Tensor) -> Tensor:
    return torch.remainder(phase, 2 * math.pi)


def straight_through(smooth: Tensor, stepped: Tensor) -> Tensor:
    """Exactly the stepped value, with the gradient of the smooth one."""
    return stepped.detach() + (smooth - smooth.detach()) if is_differentiated(smooth) else stepped


def of_its_kind(values: Any) -> Any:
    """The modulator that a name or a table describes."""
    kinds = {kind.model_fields["kind"].default: kind for kind in Modulator.__subclasses__()}
    table = with_catalogue_figures(values, *kinds)
    if not isinstance(table, Mapping):
        return table
    if (kind := str(table.get("kind"))) not in kinds:
        raise FourfError(f"a device needs a part or a kind; {suggestion(kind, kinds)}")
    return kinds[kind].read(table)


AnyModulator = Annotated[SerializeAsAny[Modulator], BeforeValidator(of_its_kind)]
