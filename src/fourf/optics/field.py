"""The complex amplitude of light in one plane."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourf import units
from fourf.exceptions import FourfError
from fourf.kernels.steps import squared_modulus
from fourf.optics.grid import Grid


@dataclass(frozen=True, init=False, eq=False)
class Field:
    """Samples of a scalar field, scaled so that |data|² is the intensity in W/m².

    `data` is a tensor or an array of shape [..., height, width], and becomes complex. Lengths are
    text with a unit, or numbers in metres. `offset` places the middle of the window, as
    (vertical, horizontal). With `pixelated`, each value fills its cell instead of sampling a
    smooth field.
    """

    data: Tensor
    grid: Grid
    wavelength: float

    def __init__(
        self,
        data: Any,
        pitch: units.Quantity,
        wavelength: units.Quantity,
        *,
        offset: tuple[units.Quantity, units.Quantity] = (0.0, 0.0),
        pixelated: bool = False,
    ) -> None:
        data = data if isinstance(data, Tensor) else torch.as_tensor(np.array(data))
        if data.ndim < 2:
            raise FourfError(f"a field has the shape [..., height, width], not {list(data.shape)}")
        metres = units.length(pitch, "pitch")
        if not 1e-12 <= metres < 1:
            raise FourfError(
                f"a pitch of {metres:g} m is outside 1 pm to 1 m; "
                'give it with its unit, like "8 um", or in metres, like 8e-6'
            )
        centre = (units.length(offset[0], "offset"), units.length(offset[1], "offset"))
        grid = Grid((data.shape[-2], data.shape[-1]), metres, centre, pixelated)
        self._fill(data, grid, units.wavelength(wavelength))

    @classmethod
    def on(cls, data: Tensor, grid: Grid, wavelength: float) -> "Field":
        """A field on a grid that exists already."""
        if data.shape[-2:] != grid.shape:
            raise FourfError(f"data of shape {list(data.shape)} do not fit a grid of {grid.shape}")
        field = cls.__new__(cls)
        field._fill(data, grid, wavelength)
        return field

    def with_data(self, data: Tensor) -> "Field":
        """Other values on the same grid."""
        return self.on(data, self.grid, self.wavelength)

    @property
    def pitch(self) -> float:
        return self.grid.pitch

    @property
    def intensity(self) -> Tensor:
        return squared_modulus(self.data)

    @property
    def power(self) -> Tensor:
        """The power in the window, in watts."""
        return self.intensity.sum((-2, -1)) * self.grid.cell_area

    def _fill(self, data: Tensor, grid: Grid, wavelength: float) -> None:
        data = data.to(torch.promote_types(data.dtype, torch.complex64))
        vars(self).update(data=data, grid=grid, wavelength=wavelength)


@dataclass(frozen=True)
class Plane:
    """A field without its values: all that is needed to build a kernel for it."""

    grid: Grid
    wavelength: float
    dtype: torch.dtype = torch.complex64
    device: torch.device = torch.device("cpu")  # noqa: RUF009 (a device is immutable)

    @classmethod
    def of(cls, field: Field) -> "Plane":
        return cls(field.grid, field.wavelength, field.data.dtype, field.data.device)

    @property
    def nominal(self) -> "Plane":
        return self.on(self.grid.nominal)

    def on(self, grid: Grid) -> "Plane":
        return Plane(grid, self.wavelength, self.dtype, self.device)

    def cast(self, kernel: Tensor) -> Tensor:
        """A kernel that was built in float64, in the field's precision and on its device."""
        return kernel.to(self.device, self.dtype, non_blocking=kernel.is_cpu)


def phasor(phase: Tensor) -> Tensor:
    """exp(i · phase)."""
    return torch.complex(phase.cos(), phase.sin())
