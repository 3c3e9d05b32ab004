"""A real lens: its aperture and its aberrations."""

from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor

from fourf.devices.part import Part
from fourf.optics.aberrations import disc, wavefront
from fourf.optics.field import phasor
from fourf.settings import Length, Number


class Lens(Part):
    kind: Literal["lens"] = "lens"
    diameter: Length
    zernike: Annotated[tuple[Number, ...], Field(max_length=231)] = ()
    """Waves rms across the diameter, for Noll's modes in order: piston, two tilts, defocus …"""

    def pupil(self, y: Tensor, x: Tensor, cell: float, depth: float = 1.0) -> Tensor:
        """The transmission of cells of this size at these positions.

        `depth` is the wavelength that the waves are counted in, over that of the light.
        """
        radius = self.diameter / 2
        phase = depth * wavefront(self.zernike, y / radius, x / radius)
        return disc(y, x, radius, cell) * phasor(phase)
