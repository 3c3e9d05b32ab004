"""One model of error: the ways in which a built bench differs from its design.

An error is a float64 tensor, zero when all is as designed. It is fixed for a tolerance study,
drawn for robust training, and differentiable so that it can be fitted.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from fourf import units
from fourf.exceptions import FourfError
from fourf.settings import si_value

SHIFTS = ("shift_y", "shift_x")

ERRORS: Mapping[str, units.Dimension | None] = {
    "shift_y": units.length,
    "shift_x": units.length,
    "rotation": units.angle,
    "gap": units.length,
    "defocus": units.length,
    "wavelength": units.length,
    "temperature": units.temperature_difference,
    "scale": None,
    "phase_depth": None,
    "aberration": None,
    "crosstalk": None,
    "unmodulated": None,
    "falloff": None,
    "optical_depth": None,
    "power": None,
    "noise": None,
}
"""The dimension of each kind of error, or None where it is a pure number.

Most of those are fractions of the designed value. An `aberration` is in waves rms, as one number
or one for each mode. `crosstalk`, in pixels, and `unmodulated` add to an SLM's own. `falloff` is
the share of the beam's intensity that is lost from the middle of the input to its edge.
"""
OF_AN_SLM = ("crosstalk", "unmodulated")
WORDS = {"aberration": "waves", "crosstalk": "pixel"}


def error_size(kind: str, value: Any) -> float:
    """An error as people write it, in SI units or as a fraction."""
    dimension = ERRORS.get(kind)
    if dimension is not None:
        return si_value(value, dimension)
    if isinstance(value, str):
        return units.fraction(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise FourfError(f'{value!r:.60} is not a fraction, such as 0.05 or "5 %"')
    return units.fraction(value)


def show_error(kind: str, size: float) -> str:
    """The size of an error as people read it."""
    dimension = ERRORS.get(SHIFTS[0] if kind == "shift" else kind)
    if kind in WORDS:
        return f"{size:.3g} {WORDS[kind]}"
    if dimension is units.angle:
        return f"{math.degrees(size):.3g}°"
    return f"{100 * size:.3g} %" if dimension is None else dimension.show(size)


def slip(errors: Mapping[str, Tensor]) -> Tensor | None:
    """The sideways shift as (vertical, horizontal), or None if there is none."""
    if not any(name in errors for name in SHIFTS):
        return None
    return torch.stack([errors.get(name, torch.zeros((), dtype=torch.float64)) for name in SHIFTS])
