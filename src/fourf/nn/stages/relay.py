"""Two lenses that image one plane onto another: the base of every 4f stage."""

import functools
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor

from fourf.devices import Lens
from fourf.kernels import Step
from fourf.nn.lengths import stretch_if, stretched
from fourf.nn.stage import Shot, Stage, StageSettings
from fourf.optics import Grid, Window, sampling
from fourf.optics.aberrations import disc
from fourf.optics.cache import cached
from fourf.optics.field import Plane
from fourf.optics.fourier import Telescope, four_f_steps
from fourf.optics.free_space import as_float, free_space_steps
from fourf.settings import Length, Positive


class RelaySettings(StageSettings):
    focal_length: Length
    """Of the first lens."""
    magnification: Positive = 1.0
    """The second focal length over the first."""
    iris: Length | None = None
    """The diameter of an iris in the Fourier plane."""
    lens: Lens | None = None
    """The aperture and the aberrations of the pair, as they act in the Fourier plane."""


RelaySettingsType = TypeVar("RelaySettingsType", bound=RelaySettings)


class Relay(Stage[RelaySettingsType]):
    """An open 4f system. It turns the image by 180°."""

    kind = "relay"
    Settings: ClassVar[type[Any]] = RelaySettings
    ERRORS: ClassVar[tuple[str, ...]] = ("defocus",)

    def __init__(self, settings: RelaySettingsType | None = None, /, **options: Any) -> None:
        super().__init__(settings, **options)
        self.stretch = stretch_if(getattr(self.settings, "trainable_focal_length", False))

    @property
    def focal_length(self) -> float:
        """Of the first lens, as trained."""
        return as_float(stretched(self.settings.focal_length, self.stretch))

    def steps(self, plane: Plane, shot: Shot) -> tuple[list[Step], Grid]:
        return self.defocused(plane, *four_f_steps(plane, self.telescope(), None))

    def defocused(self, plane: Plane, steps: list[Step], grid: Grid) -> tuple[list[Step], Grid]:
        """The steps to the image, and on to where a defocus error puts the next plane."""
        if "defocus" not in self.errors:
            return steps, grid
        hop, grid = free_space_steps(
            plane.on(grid), 0.0, None, self.errors["defocus"], self.training
        )
        return steps + hop, grid

    def telescope(self) -> Telescope:
        settings, pupil = self.settings, None
        if settings.iris is not None or settings.lens is not None:
            designed = None if self.bench is None else self.bench.wavelength
            pupil = functools.partial(
                _pupil, self.focal_length, settings.iris, settings.lens, designed
            )
        return Telescope(
            stretched(settings.focal_length, self.stretch), settings.magnification, pupil
        )

    def window(self, following: Window | None) -> Window | None:
        return following and following.magnified(-1 / self.magnification)

    @property
    def length(self) -> float:
        return 2 * self.focal_length * (1 + self.magnification)

    @property
    def magnification(self) -> float:
        return self.settings.magnification


@cached
def _pupil(
    focal_length: float,
    iris: float | None,
    lens: Lens | None,
    designed: float | None,
    plane: Plane,
    padded: tuple[int, ...],
) -> Tensor:
    scale, pitch = plane.wavelength * focal_length, plane.grid.pitch
    y, x = (
        -scale * sampling.frequencies(*each)
        for each in zip(padded, plane.grid.pitches, strict=True)
    )
    depth = (designed or plane.wavelength) / plane.wavelength
    cell = scale / (pitch * min(padded))
    values = torch.ones(padded) if lens is None else lens.pupil(y[:, None], x, cell, depth)
    return plane.cast(values if iris is None else values * disc(y[:, None], x, iris / 2, cell))
