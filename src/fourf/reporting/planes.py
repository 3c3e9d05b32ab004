"""A few test images on their way through a network."""

import contextlib
from dataclasses import dataclass
from typing import Any

import torch
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from fourf.data import Split
from fourf.nn import Detectors, FreeSpace, Layer, Network, Relay, Stage
from fourf.nn.readouts.detectors import detector_centres
from fourf.optics import Field
from fourf.reporting.pictures import Picture


@dataclass(frozen=True)
class View:
    """The light of each example in one plane."""

    title: str
    stage: Any
    field: Field
    in_phase: bool = False
    """Whether the picture lies in the phase, as behind an input that is coded so."""

    def picture(self, image: int, name: str) -> Picture:
        title = f"{self.title}, {name}"
        if self.in_phase:
            # Rounding must not wrap a phase of 0 round to 2π.
            return Picture.of_phase(title, self.field.data[image].angle() + 1e-6, self.field.grid)
        return Picture.of_light(title, self.field, image)


def examples(split: Split, count: int) -> tuple[torch.Tensor, list[int]]:
    """The first image of each of the first classes, and their labels. None is chosen for looks.

    With no classes, they are the first images and their numbers.
    """
    if split.batch(slice(1))[1].is_floating_point():
        return split.batch(slice(count))[0], list(range(min(count, len(split))))
    labels = split.labels.unique()[:count]
    firsts = torch.stack([(split.labels == label).nonzero()[0, 0] for label in labels])
    return split.batch(firsts)[0], labels.tolist()


@torch.no_grad()
def views(network: Network, images: torch.Tensor) -> list[View]:
    """The input, each stage that changes the picture, and the last plane."""
    found: list[View] = []

    def note(stage: Any, _: Any, field: Field) -> None:
        found.append(
            View(f"{'at' if isinstance(stage, Layer) else 'behind'} {stage.name}", stage, field)
        )

    with contextlib.ExitStack() as hooks:  # they reach the stages inside others too
        for stage in network.elements:
            if isinstance(stage, Stage) and type(stage) not in (FreeSpace, Relay):
                hooks.enter_context(stage.register_forward_hook(note))
        fields = list(network.trace(images).values())
    in_phase = network.encoder.settings.encoding == "phase"
    first = View("input's phase" if in_phase else "input", None, fields[0], in_phase)
    last = "readout" if network.readout.gives == "image" else network.readout.kind
    return [first, *found, View(f"on the {last}", None, fields[-1])]


def outline_detectors(panel: Axes, readout: Detectors, label: int) -> None:
    """Those of the true class are green. Of very many, only they are drawn."""
    side, settings = readout.settings.side, readout.settings
    for number, (y, x) in enumerate((detector_centres(settings) - side / 2).tolist()):
        true = readout.gives == "classes" and number % settings.classes == label
        if true or settings.count <= 64:
            colour, width = ("lime", 0.7) if true else ("white", 0.3)
            panel.add_patch(Rectangle((x, y), side, side, fill=False, ec=colour, lw=width))
