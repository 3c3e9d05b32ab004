"""What has been measured of a bench, as bench files and calibrations store it."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from fourf.lab.camera_misalignment import ORIENTATIONS
from fourf.settings import Number, Positive, Settings


class CameraResponse(Settings):
    """A stored record of how a camera's counts answer to light, as frames showed it.

    Attributes:
        black_level: The counts without light, as a fraction of the camera's range.
        hot_pixels: The number of pixels that are bright without light.
        latency: The number of older frames that come before that of a new pattern.
        gamma: The counts above black go as the light to this power.
        shortest_exposure: The seconds below which the camera was seen not to go, if it was.
        longest_exposure: The same for the longest exposure.
    """

    black_level: Annotated[Number, Field(ge=0, lt=1)] = 0.0
    hot_pixels: int = 0
    latency: Annotated[int, Field(ge=0, le=10)] = 0
    gamma: Annotated[Number, Field(gt=0.1, lt=3)] = 1.0
    shortest_exposure: Positive | None = None
    longest_exposure: Positive | None = None


class Findings(Settings):
    """A stored record of a bench's measured errors, camera orientation and SLM phase curves.

    Attributes:
        frames: The number of frames that it took.
        orientation: The quarter turns that set a frame upright. From 4 on, it is mirrored first.
        errors: The size of each error by its name, in SI units.
        phase_curves: For an SLM, the radians at evenly spaced grey levels from first to last.
        positions: For a pattern that was moved on its panel, where the axis meets the panel. It is
            the design key ``position``, as (down, right) metres from the panel's middle.
        camera: The camera's response, or None if it has not been measured.
        misfit: The fraction of the frames' amplitude that the `errors` left unexplained.
    """

    frames: int = 0
    orientation: Annotated[int, Field(ge=0, lt=ORIENTATIONS)] = 0
    errors: dict[str, Number | tuple[Number, ...]] = Field(default_factory=dict)
    phase_curves: dict[str, tuple[Number, ...]] = Field(default_factory=dict)
    positions: dict[str, tuple[Number, Number]] = Field(default_factory=dict)
    camera: CameraResponse | None = None
    misfit: Number | None = None

    @property
    def are_of_plain_panels(self) -> bool:
        """Whether fourf 0.2.0 measured them, which is told by the lack of a `camera`."""
        return self.frames > 0 and self.camera is None


@dataclass(frozen=True)
class Fault:
    """One error of one part of a bench.

    Attributes:
        element: The part's name, such as ``layer 2``.
        error: The kind of error, such as ``shift``, or ``maps`` for all of a twin's maps of it.
        size: In SI units. For a shift it is the distance, and for a wavefront the waves rms.
        text: That size as people read it.
        cost: What it alone takes from the task's primary metric, for the costliest few.
    """

    element: str
    error: str
    size: float
    text: str
    cost: float | None = None

    @property
    def name(self) -> str:
        return f"{self.element}.{self.error}"
