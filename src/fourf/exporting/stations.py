"""Everything that the light meets, with its place along the unfolded bench."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from fourf.analysis.survey import Passage, Survey
from fourf.nn import FreeSpace, Iris, Nonlinearity, Relay, Shortcut, ThinLens
from fourf.nn.element import Element
from fourf.nn.patterns import PixelSettings
from fourf.nn.stages.fourier_plane import FourierPlane
from fourf.optics import Grid


@dataclass(frozen=True)
class Station:
    name: str
    kind: str
    position: float
    """Metres from the input."""
    element: Element[Any] | None = None
    figures: dict[str, Any] = field(default_factory=dict)
    """In SI units."""


def stations(survey: Survey) -> list[Station]:
    encoder, readout = survey.network.encoder, survey.network.readout
    found = [Station("input", "input", 0.0, encoder, _area(encoder.settings.grid, pixels=True))]
    position, joins = 0.0, {}
    for passage in survey.passages:
        stage = passage.stage
        found += _of(passage, position)
        if isinstance(stage, Shortcut):
            joins[stage] = [each for each in stage.modules() if isinstance(each, Element)][-1]
        else:
            position += stage.length
        for shortcut in reversed([each for each, last in joins.items() if last is stage]):
            share = {"bypass": shortcut.settings.bypass}
            found.append(Station(f"{shortcut.name} join", "join", position, None, share))
    region = readout.region(survey.last.grid)
    area = {"size": region.size, "offset": region.offset}
    return [*found, Station("readout", readout.kind, position, readout, area)]


def _of(passage: Passage, position: float) -> Iterator[Station]:
    stage, settings, name = passage.stage, passage.stage.settings, passage.stage.name
    if isinstance(stage, Relay):
        yield from _four_f(stage, position)
    elif isinstance(settings, PixelSettings):
        yield Station(name, "mask", position, stage, _area(settings.grid, pixels=True))
    elif isinstance(stage, ThinLens):
        yield Station(name, "lens", position, stage, _lens(stage.focal_length, settings))
    elif isinstance(stage, Iris):
        yield Station(name, "iris", position, stage, {"diameter": settings.diameter})
    elif isinstance(stage, Shortcut):
        yield Station(f"{name} split", "split", position, None, {"bypass": settings.bypass})
    elif not isinstance(stage, FreeSpace):
        kind = "nonlinear" if isinstance(stage, Nonlinearity) else stage.kind
        yield Station(name, kind, position, stage)
    # Unless the next plane bounds the light, the edge of the simulated window does.
    bounded = passage.onto is not None and not passage.onto.ahead
    if isinstance(stage, FourierPlane | FreeSpace) and not bounded:
        area = _area(passage.after.grid)
        yield Station(f"{name} stop", "stop", position + stage.length, None, area)


def _four_f(stage: Relay[Any], position: float) -> Iterator[Station]:
    settings, name = stage.settings, stage.name
    first, second = stage.focal_length, stage.focal_length * stage.magnification
    focus = position + 2 * first
    yield Station(f"{name} lens 1", "lens", position + first, None, _lens(first, settings))
    if settings.iris is not None:
        yield Station(f"{name} iris", "iris", focus, None, {"diameter": settings.iris})
    if settings.lens is not None:
        pupil = {"diameter": settings.lens.diameter, "zernike": settings.lens.zernike}
        yield Station(f"{name} pupil", "pupil", focus, None, pupil)
    if isinstance(settings, PixelSettings):
        yield Station(name, "mask", focus, stage, _area(settings.grid, pixels=True))
    yield Station(f"{name} lens 2", "lens", focus + second, None, _lens(second, settings))


def _lens(focal_length: float, settings: Any) -> dict[str, Any]:
    real = {} if settings.lens is None else {"diameter": settings.lens.diameter}
    return {"focal_length": focal_length, **real}


def _area(grid: Grid, pixels: bool = False) -> dict[str, Any]:
    cells: dict[str, Any] = {"pixels": grid.shape, "pitch": grid.pitch} if pixels else {}
    if pixels and grid.aspect != 1:
        cells["aspect"] = grid.aspect
    return {**cells, "size": grid.size, "offset": grid.offset}
