"""The masks of a trained network, and the way that light takes through them."""

import os

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from fourf.analysis.evaluation import data_for
from fourf.nn import Detectors
from fourf.reporting.lettering import legible
from fourf.reporting.masks import mask_pictures
from fourf.reporting.pictures import PHASE, draw
from fourf.reporting.planes import outline_detectors, views
from fourf.reporting.saving import save
from fourf.reporting.style import paper_style
from fourf.runs import RunSource, open_run

IMAGES = 3
MOST_PLANES = 12


@paper_style()
@torch.no_grad()
def plot_light_path(run: RunSource, path: str | os.PathLike[str]) -> Figure:
    """Save the masks and, for a few test images, the light at each plane and the scores."""
    run = open_run(run)
    network, (images, labels) = run.network(), data_for(run).test.batch(slice(IMAGES))
    *before, last = views(network, images)
    planes, probabilities = [*before[: MOST_PLANES - 1], last], network(images).softmax(1)
    names = legible(run.record.classes, 13)
    figure = Figure(figsize=(1.9 * (len(planes) + 1), 2.05 * (len(images) + 1)))
    panels = figure.subplots(len(images) + 1, len(planes) + 1, squeeze=False)
    for panel in panels[0]:
        panel.set_axis_off()
    for column, view in enumerate(planes):
        if hasattr(view.stage, "pattern"):
            mask = mask_pictures(view.stage)[-1]
            draw(panels[0, column], mask)
            scale = "phase, 0 to 2π" if mask.quantity == PHASE else "amplitude, 0 to 1"
            panels[0, column].set(title=view.stage.name, xlabel=scale)
            panels[0, column].set_axis_on()
        for number, label in enumerate(labels.tolist()):
            picture = view.picture(number, label)
            draw(panels[number + 1, column], picture)
        panels[1, column].set_title(view.title)
        panels[-1, column].set_xlabel(f"{picture.width} wide")
    for row, (label, shares) in enumerate(zip(labels.tolist(), probabilities, strict=True), 1):
        if isinstance(network.readout, Detectors):
            outline_detectors(panels[row, -2], network.readout, label)
        _draw_scores(panels[row, -1], shares, label, names)
    figure.suptitle(
        "Masks (top) and the simulated amplitude of the light, each picture to its own scale",
        fontsize=10,
    )
    return save(figure, path)


def _draw_scores(panel: Axes, shares: Tensor, label: int, names: list[str]) -> None:
    colours = ["tab:green" if n == label else "tab:gray" for n in range(len(names))]
    panel.barh(range(len(names)), shares.tolist(), color=colours)
    panel.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5), xticks=[0, 1], yticks=[])
    if len(names) <= 12:
        panel.set_yticks(range(len(names)), names)
    panel.set_title(f"softmax; truly {names[label]}")
