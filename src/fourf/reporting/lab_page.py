"""The lab report: what the bench gave before and after calibration, beside the simulation."""

import os
from pathlib import Path

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix

from fourf.lab.calibration.stored import Calibration
from fourf.lab.evaluation import BenchEvaluation, Outcome
from fourf.nn.pictures import with_channels
from fourf.reporting.blocks import Block, Chart, Note, Section, Table
from fourf.reporting.confusion import confusion_chart
from fourf.reporting.page import write_page
from fourf.reporting.style import PAGE, paper_style

METHODS = {
    "twin": "a twin was fitted to the frames, and the network retrained on it",
    "mapping": "a mapping matrix was fitted to the frames of training images",
    "loop": "the network was trained with the bench in the loop",
}


def report_bench(evaluation: BenchEvaluation, path: str | os.PathLike[str]) -> Path:
    """One HTML page, with its figures in a folder beside it."""
    outcomes = {"simulated": evaluation.simulated, "raw": evaluation.raw}
    if evaluation.calibrated is not None:
        outcomes["calibrated"] = evaluation.calibrated
    classes, count = evaluation.run.record.classes, len(evaluation.raw.labels)
    matrices = {
        name: confusion_matrix(each.labels, each.scores.argmax(1), labels=range(len(classes)))
        for name, each in outcomes.items()
        if name != "simulated"
    }
    sections = [
        Section("Accuracy", _accuracies(evaluation, outcomes)),
        Section("Frames", [_frames_chart(evaluation, outcomes)]),
        Section("Mistakes", [confusion_chart(matrices, classes, "On the bench.")]),
    ]
    if evaluation.calibration is not None:
        sections.append(Section("Calibration", _calibration(evaluation.calibration)))
    bench = "a virtual bench" if evaluation.virtual else "the bench"
    lead = f"The first {count:,} {evaluation.split} images of {evaluation.data}."
    return write_page(path, f"{evaluation.run.folder.resolve().name} on {bench}", lead, sections)


def _accuracies(evaluation: BenchEvaluation, outcomes: dict[str, Outcome]) -> list[Block]:
    rows = [
        (
            name,
            f"{100 * each.accuracy:.2f}",
            f"{100 * (each.accuracy * (1 - each.accuracy) / len(each.labels)) ** 0.5:.2f}",
        )
        for name, each in outcomes.items()
    ]
    camera = "as alignment found it" if evaluation.aligned else "taken to be as designed"
    caption = f"Raw is the trained masks on the bench, with the camera {camera}."
    blocks: list[Block] = [
        Table("Accuracy", caption, ("", "accuracy (%)", "standard error (%)"), rows)
    ]
    if evaluation.virtual:
        blocks.insert(0, Note("The bench is virtual: every frame and figure here is simulated."))
    return blocks


def _calibration(calibration: Calibration) -> list[Block]:
    blocks: list[Block] = [
        f"With {calibration.frames:,} frames, those of the alignment included, "
        f"{METHODS[calibration.method]}. None was of a test image."
    ]
    if calibration.faults:
        rows = [
            (f.element, f.error, f.text, "" if f.cost is None else f"{100 * f.cost:.1f}")
            for f in calibration.faults
        ]
        caption = (
            "The costliest first. A cost is the accuracy that the twin loses with that fault "
            "alone, on validation images; the rest are ordered by how far they move the scores."
        )
        header = ("part", "fault", "size", "cost (points)")
        blocks.append(Table("What the twin found", caption, header, rows, words=2))
    return blocks


@paper_style()
def _frames_chart(evaluation: BenchEvaluation, outcomes: dict[str, Outcome]) -> Chart:
    images, classes = with_channels(evaluation.examples).mean(1), evaluation.run.record.classes
    side, (rows, columns) = (PAGE - 0.4) / 6, evaluation.raw.examples.shape[1:]
    heights = [0.6] + [rows / columns] * len(outcomes)
    figure = Figure((0.4 + side * len(images), side * sum(heights) + 0.25 * len(heights)))
    panels = figure.subplots(len(heights), len(images), squeeze=False, height_ratios=heights)
    numbers = []
    for column, image in enumerate(images):
        label = evaluation.raw.labels[column]
        panels[0, column].imshow(image.numpy(), "gray", vmin=0, vmax=1)
        for row, (name, outcome) in enumerate(outcomes.items(), 1):
            light, found = outcome.examples[column].numpy(), outcome.scores[column].argmax()
            panels[row, column].imshow(light, "inferno", PowerNorm(0.5, 0, light.max() or 1))
            panels[row, column].set_xlabel("right" if found == label else "wrong", labelpad=1)
            numbers.append((column, name, classes[label], classes[found], float(np.max(light))))
    for panel, name in zip(panels[:, 0], ["image", *outcomes], strict=True):
        panel.set_ylabel(name)
    for panel in panels.flat:
        panel.set(xticks=[], yticks=[])
    caption = (
        "The light on the readout, each picture to its own scale and by the square root. "
        "Retrained masks give other light than the simulated ones."
    )
    header = ("image", "light", "true class", "predicted class", "peak (W/m^2)")
    return Chart.of(figure, "frames", "Simulated and captured frames", caption, header, numbers)
