"""Where each part stands along the unfolded bench."""

from dataclasses import dataclass
from typing import Literal

from fourf import units
from fourf.analysis.survey import Survey
from fourf.nn import CaesiumCell, FreeSpace, Relay, Shortcut, ThinLens
from fourf.nn.patterns import PixelSettings


@dataclass(frozen=True)
class Item:
    """A part, in metres along the axis and across it."""

    name: str
    shape: Literal["modulator", "lens", "element", "sensor", "focus"]
    position: float
    width: float
    light: float
    """The width of the simulated light there."""
    depth: float = 0.0
    """How far it reaches back along the axis."""


def layout(survey: Survey) -> list[Item]:
    width = survey.source.grid.size[1]
    items, position = [Item("input", "modulator", 0, width, width)], 0.0
    for passage in survey.passages:
        stage, settings = passage.stage, passage.stage.settings
        before, after = passage.before.grid.size[1], passage.after.grid.size[1]
        if isinstance(stage, Shortcut):
            continue
        if isinstance(stage, Relay):
            first, second = stage.focal_length, stage.focal_length * stage.magnification
            spectrum = passage.before.wavelength * first / passage.before.pitch
            masked = isinstance(settings, PixelSettings)
            mask = settings.grid.size[1] if masked else settings.iris or spectrum
            beams = (before + spectrum, after + min(mask, spectrum))
            near, far = (settings.lens.diameter if settings.lens else beam for beam in beams)
            items += [
                Item("lens", "lens", position + first, near, beams[0]),
                Item(
                    stage.name,
                    "modulator" if masked else "focus",
                    position + 2 * first,
                    mask,
                    spectrum,
                ),
                Item("lens", "lens", position + 2 * first + second, far, beams[1]),
                Item("image", "focus", position + stage.length, after, after),
            ]
        elif isinstance(settings, PixelSettings):
            items.append(Item(stage.name, "modulator", position, settings.grid.size[1], before))
        elif not isinstance(stage, FreeSpace):
            depth = settings.length if isinstance(stage, CaesiumCell) else 0.0
            items.append(
                Item(
                    stage.name,
                    "lens" if isinstance(stage, ThinLens) else "element",
                    position,
                    before,
                    before,
                    depth,
                )
            )
        position += stage.length
    readout = survey.network.readout
    light = readout.region(survey.last.grid).size[1]
    sensor = light if readout.settings.camera is None else readout.settings.camera.size[1]
    return [*items, Item(readout.kind, "sensor", position, sensor, light)]


def sketch(items: list[Item], columns: int = 72) -> str:
    """The bench to scale along its axis, in two lines of text."""
    marks = {"modulator": "|", "lens": "O", "element": "#", "sensor": "]"}
    length, line = items[-1].position or 1.0, ["-"] * columns
    for item in items:
        if item.shape in marks:
            last = round(item.position / length * (columns - 1))
            first = max(last - round(item.depth / length * (columns - 1)), 0)
            line[first : last + 1] = marks[item.shape] * (last + 1 - first)
    key = "| modulator   O lens   # element   ] sensor"
    return f"{''.join(line)}\n{units.length.show(items[-1].position)} long:  {key}"
