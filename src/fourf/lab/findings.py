"""What has been measured of a bench, as bench files and calibrations store it."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from fourf.lab.camera_map import ORIENTATIONS
from fourf.settings import Number, Settings


class Findings(Settings):
    frames: int = 0
    """How many frames they took."""
    orientation: Annotated[int, Field(ge=0, lt=ORIENTATIONS)] = 0
    errors: dict[str, Number | tuple[Number, ...]] = Field(default_factory=dict)
    """By name, in SI units."""
    phase_curves: dict[str, tuple[Number, ...]] = Field(default_factory=dict)
    """For an SLM, the radians at evenly spaced grey levels from the first to the last."""


@dataclass(frozen=True)
class Fault:
    element: str
    error: str
    size: float
    """In SI units. For a shift it is the distance, and for an aberration the waves rms."""
    text: str
    cost: float | None = None
    """What it takes from the task's headline figure. Only the costliest few are scored."""

    @property
    def name(self) -> str:
        return f"{self.element}.{self.error}"
