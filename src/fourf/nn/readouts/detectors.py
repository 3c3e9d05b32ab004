"""A detector, or a pair of them, for each class or value."""

import itertools
import math
from dataclasses import replace
from typing import Literal, Self

import pydantic
import torch
from torch import Tensor

from fourf import units
from fourf.exceptions import FourfError
from fourf.kernels.processors import sent
from fourf.nn import errors
from fourf.nn.readouts.readout import Illumination, Readout, ReadoutSettings
from fourf.optics import Field, Grid, Window
from fourf.optics.cache import cached
from fourf.optics.grid import AXES
from fourf.optics.pixels import overlaps
from fourf.settings import Length, Positive, Share

DARK = 1e-15
"""W/m². It keeps the scores of a dark image, and their gradients, finite."""


class DetectorSettings(ReadoutSettings):
    kind: Literal["detectors"] = "detectors"
    extent: Length
    """The side of the square over which the detectors are spread, in centred rows."""
    size: Length | None = None
    """The side of one detector."""
    fill: Share = 0.5
    """Without a size, the side over the spacing, which suits any number of classes."""
    differential: pydantic.StrictBool = False
    """Two detectors to a class, scored (I₊ − I₋) / (I₊ + I₋), in place of I / ΣI."""
    gain: Positive = 30.0
    """The scores are multiplied by it, which sets how sharp their softmax is."""

    @property
    def count(self) -> int:
        return self.classes * (2 if self.differential else 1)

    @property
    def spacing(self) -> float:
        return self.extent / math.ceil(math.sqrt(self.count))

    @property
    def side(self) -> float:
        return self.size or self.spacing * self.fill

    @pydantic.model_validator(mode="after")
    def _refuse_overlap(self) -> Self:
        if self.side > self.spacing * (1 + 1e-9):
            raise FourfError(
                f"{self.count} detectors of {units.length.show(self.side)} overlap; make them "
                f"{units.length.show(self.spacing)} or less, or widen the extent"
            )
        return self


@cached
def detector_centres(settings: DetectorSettings) -> Tensor:
    """[detectors, (vertical, horizontal)] in metres. Any negative detectors come last."""
    rows = math.ceil(settings.count / math.ceil(math.sqrt(settings.count)))
    ends = [round(settings.count * row / rows) for row in range(rows + 1)]
    lengths = [last - first for first, last in itertools.pairwise(ends)]
    places = [
        (row - (rows - 1) / 2, column - (length - 1) / 2)
        for row, length in enumerate(lengths)
        for column in range(length)
    ]
    return torch.tensor(places, dtype=torch.float64) * settings.spacing


@cached
def _span(settings: DetectorSettings) -> Tensor:
    return 2 * detector_centres(settings).abs().amax(0) + settings.side


class Detectors(Readout[DetectorSettings]):
    """Ideal square photodiodes or, if a camera is named, regions of its sensor."""

    kind = "detectors"
    Settings = DetectorSettings

    def forward(self, light: Field | Illumination) -> Tensor:
        settings, light = self.settings, Illumination.of(light)
        readings = self.with_noise_error(self._readings(light))
        if settings.differential:
            positive, negative = readings.chunk(2, dim=1)
            scores = settings.gain * (positive - negative) / (positive + negative + DARK)
            return self.in_units(scores)
        return settings.gain * readings / (readings.sum(1, keepdim=True) + DARK)

    def collected(self, light: Illumination) -> Tensor:
        watts = self._means(self.turned(light), light.grid) * self.settings.side**2
        return watts.unflatten(1, (-1, self.settings.classes)).sum(1)

    def window(self) -> Window:
        height, width = _span(self.settings).tolist()
        if "rotation" in self.errors:  # room for the corners, in steps so that kernels recur
            room = math.ceil(10 * min(abs(self.errors["rotation"].item()), 1)) / 10
            height, width = height + room * width, width + room * height
        return Window((height, width), slip=errors.slip(self.errors))

    def _readings(self, light: Illumination) -> Tensor:
        """W/m² on each detector, as the camera or the photon counters give it."""
        intensity, grid = self.on_sensor(light)
        if self.settings.camera is not None:
            return self._means(self.recorded(intensity, light.wavelength), grid)
        return self.with_shot_noise(self._means(intensity, grid), self.settings.side**2, light)

    def _means(self, intensity: Tensor, grid: Grid) -> Tensor:
        """The mean intensity on each detector, over all frames."""
        seen = grid.seen_from(errors.slip(self.errors))
        down, across = (
            sent(_coverage(self.settings, seen.nominal, axis, seen.slip), intensity)
            for axis in AXES
        )
        return ((intensity @ across) * down).sum((1, 2)) / intensity.shape[1]


@cached
def _coverage(settings: DetectorSettings, grid: Grid, axis: int, slip: Tensor | None) -> Tensor:
    """The share of each detector's side that each cell covers, as [cells, detectors]."""
    edges, side = replace(grid, slip=slip).edges(axis), settings.side
    middles = detector_centres(settings)[:, axis]
    return overlaps(edges, middles - side / 2, middles + side / 2).T / side
