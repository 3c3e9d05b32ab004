"""A nonlinear element that is known only from measurements."""

import itertools
import statistics
from typing import Annotated, Self

import pydantic
import torch
from torch import Tensor

from fourf.exceptions import FourfError
from fourf.kernels.processors import sent
from fourf.nn.stages.nonlinearity import Level, Nonlinearity, NonlinearitySettings
from fourf.settings import NotNegative

NOISE_ALLOWED = 1.1
"""A reading may exceed its input by this factor, and is then taken as equal to it."""

Readings = Annotated[tuple[NotNegative, ...], pydantic.Field(min_length=2, max_length=10_000)]


class MeasuredCurveSettings(NonlinearitySettings):
    incident: Readings
    transmitted: Readings
    unit: Level
    """The intensity that a reading of 1 stands for."""

    @pydantic.model_validator(mode="after")
    def _refuse_an_impossible_curve(self) -> Self:
        if len(self.incident) != len(self.transmitted):
            raise FourfError("incident and transmitted should have as many readings as each other")
        if len(set(self.incident) - {0}) < 2:
            raise FourfError("a curve needs readings at two or more intensities above 0")
        for before, after in zip(self.incident, self.transmitted, strict=True):
            if before > 0 and after > NOISE_ALLOWED * before:
                raise FourfError(
                    f"a reading of {before:g} becomes {after:g}, but optics have no gain; "
                    "give the incident light first, with both in one unit"
                )
        return self


class MeasuredCurve(Nonlinearity[MeasuredCurveSettings]):
    """Interpolates the transmission between the readings, and holds it beyond them."""

    kind = "measured-curve"
    Settings = MeasuredCurveSettings

    def setup(self) -> None:
        pairs = sorted(zip(self.settings.incident, self.settings.transmitted, strict=True))
        points = [
            (before, min(statistics.fmean(after for _, after in repeats) / before, 1))
            for before, repeats in itertools.groupby(pairs, lambda pair: pair[0])
            if before > 0
        ]
        incident, transmission = torch.tensor(points, dtype=torch.float64).T
        halfway = (transmission - (transmission.min() + transmission.max()) / 2).abs().argmin()
        self._halfway = incident[halfway].item()
        self._knots, self._transmission = incident / self._halfway, transmission.contiguous()

    def law(self, intensity: Tensor) -> Tensor:
        knots, values = sent(self._knots, intensity), sent(self._transmission, intensity)
        inside = intensity.clamp(knots[0], knots[-1])
        low = torch.bucketize(inside.detach().contiguous(), knots[1:-1])
        share = (inside - knots[low]) / (knots[low + 1] - knots[low]).clamp(min=1e-30)
        return torch.lerp(values[low], values[low + 1], share).clamp(min=1e-12).sqrt()

    @property
    def bends(self) -> float:
        return self._halfway * self.in_watts(self.settings.unit)
