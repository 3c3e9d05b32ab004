"""Drawing a mask's phase or amplitude, or the light's intensity, as a colour-coded image."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from torch import Tensor
from torch.nn import functional

from fourf import units
from fourf.devices.modulator import wrapped
from fourf.optics import Field, Grid

FINEST = 512
"""Light with more samples along a side than this is averaged down before it is drawn."""
PHASE, AMPLITUDE, INTENSITY = "phase (rad)", "amplitude", "intensity (W/m^2)"
WEIGHT, COUNTS = "weight", "share of the camera's range"


@dataclass(frozen=True, eq=False)
class Heatmap:
    """A two-dimensional array to draw, with its title, its quantity and any physical grid."""

    title: str
    quantity: str
    values: np.ndarray
    grid: Grid | None = None

    @classmethod
    def of_phase(cls, title: str, phase: Tensor, grid: Grid) -> "Heatmap":
        """Make a heatmap of a phase in radians, wrapped into the range from 0 to 2π."""
        return cls(title, PHASE, wrapped(phase).detach().numpy(), grid)

    @classmethod
    def of_light(cls, title: str, field: Field, image: int = 0) -> "Heatmap":
        """Make a heatmap of the intensity, in W/m², of one image in a field's batch."""
        block = math.ceil(max(field.grid.shape) / FINEST)
        intensity = field.with_data(field.data[..., image, None, :, :]).intensity.detach()
        values = functional.avg_pool2d(intensity, block, ceil_mode=True)[0]
        return cls(title, INTENSITY, values.numpy(), field.grid)

    @property
    def width(self) -> str:
        """The physical width as text with its unit, which is empty if there is no grid."""
        return units.length.show(self.grid.size[1]) if self.grid else ""


def draw_heatmap(panel: Axes, picture: Heatmap) -> AxesImage:
    """Draw a heatmap on Matplotlib axes in its quantity's colours, and return the `AxesImage`.

    The coordinates are in metres if it has a grid.
    """
    values, extent = picture.values, None
    if picture.grid:
        (top, bottom), (left, right) = (picture.grid.edges(a)[[0, -1]].tolist() for a in (0, 1))
        extent = left, right, bottom, top
    largest = float(np.nanmax(np.abs(values))) or 1.0
    colours, norm = {
        PHASE: ("twilight", Normalize(0, 2 * math.pi)),
        AMPLITUDE: ("gray", Normalize(0, 1)),
        WEIGHT: ("RdBu_r", Normalize(-largest, largest)),
        COUNTS: ("inferno", PowerNorm(0.5, 0, largest)),
        INTENSITY: ("inferno", PowerNorm(0.5, 0, largest)),
    }[picture.quantity]
    panel.set(xticks=[], yticks=[])
    panel.spines[:].set_visible(True)
    # Light is smoothed where it shrinks. A mask keeps its pixels.
    interpolation = "antialiased" if picture.quantity == INTENSITY else "none"
    return panel.imshow(values, colours, norm, extent=extent, interpolation=interpolation)


def add_colour_bar(figure: Figure, panels: Any, image: AxesImage, quantity: str) -> None:
    """Add one colour bar for all the panels that show this quantity."""
    slimness = 7 * figure.get_figheight()
    bar = figure.colorbar(image, ax=panels, label=quantity, pad=0.02, aspect=slimness)
    if quantity == PHASE:
        bar.set_ticks([0, math.pi, 2 * math.pi], labels=["0", "π", "2π"])
    elif quantity in (INTENSITY, COUNTS):
        shares = (0, 0.1, 0.5, 1)
        peak = image.get_clim()[1]
        bar.set_ticks([each * peak for each in shares], labels=list(map(str, shares)))
        bar.set_label("intensity / peak")


def heatmap_csv(pictures: Sequence[Heatmap]) -> tuple[list[str], Iterator[list[object]]]:
    """Return a CSV header and a row for each row of each heatmap, to five significant digits."""
    widest = max(picture.values.shape[1] for picture in pictures)

    def rows() -> Iterator[list[object]]:
        for picture in pictures:
            values = picture.values.astype(float)
            decimals = 4 - math.floor(math.log10(np.nanmax(np.abs(values)) or 1))
            width = picture.grid and picture.grid.size[1]
            blanks = [None] * (widest - values.shape[1])
            for number, row in enumerate(values.round(decimals).tolist()):
                yield [picture.title, picture.quantity, width, number, *row, *blanks]

    return ["picture", "quantity", "width (m)", "row", *map(str, range(widest))], rows()
