"""A 4f system whose Fourier mask is free in every pixel."""

from typing import ClassVar

from fourf.nn.patterns import FreePattern, FreePatternSettings
from fourf.nn.stages.fourier_plane import FourierPlane, ZoomingSettings


class FilterSettings(FreePatternSettings, ZoomingSettings):
    pass


class Filter(FreePattern, FourierPlane[FilterSettings]):
    kind = "filter"
    Settings = FilterSettings
    ERRORS: ClassVar[tuple[str, ...]] = FourierPlane.ERRORS
