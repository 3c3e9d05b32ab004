"""The one figure by which runs of a task are ranked, and how it is written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Headline:
    name: str
    """Its key among a task's figures."""
    label: str
    sign: int
    """+1 if more is better, and −1 if less is."""
    point: float
    """The change that a tolerance allows."""
    point_name: str
    scale: float = 100
    unit: str = "%"
    """People read the figure times `scale`, in this unit, and a change of it in `change_unit`."""
    change_unit: str = "points"

    @property
    def axis(self) -> str:
        return f"{self.label} ({self.unit})"

    def show(self, value: float, decimals: int = 2) -> str:
        return f"{self.scale * value:.{decimals}f} {self.unit}"

    def cost(self, before: float, after: float) -> float:
        """How much worse the second is."""
        return self.sign * (before - after)


ACCURACY = Headline("accuracy", "accuracy", 1, 0.01, "one point")
NRMSE = Headline("nrmse", "NRMSE", -1, 0.01, "one point")
PSNR = Headline("psnr", "PSNR", 1, 0.5, "0.5 dB", scale=1, unit="dB", change_unit="dB")
HEADLINES = (ACCURACY, NRMSE, PSNR)
OF_SOME_TASKS = {"json": "unless None"}
"""Marks a field that is None for the other tasks, whose JSON leaves it out."""
FURTHER_FIGURES = {"r2": "R²", "ssim": "SSIM", "correlation": "correlation"}
"""The labels of those that some tasks give beside their headline."""


def headline_among(figures: Mapping[str, Any], prefix: str = "") -> tuple[Headline, Any]:
    """The headline that these figures have, and its value."""
    found = ((each, figures.get(prefix + each.name)) for each in HEADLINES)
    return next((headline, value) for headline, value in found if value is not None)


@dataclass(frozen=True)
class Headlined:
    """A result that has its task's headline figure under that figure's own name."""

    accuracy: Any = field(default=None, kw_only=True, metadata=OF_SOME_TASKS)
    nrmse: Any = field(default=None, kw_only=True, metadata=OF_SOME_TASKS)
    psnr: Any = field(default=None, kw_only=True, metadata=OF_SOME_TASKS)

    @property
    def headline(self) -> Headline:
        return headline_among(vars(self))[0]

    @property
    def figure(self) -> Any:
        return headline_among(vars(self))[1]
