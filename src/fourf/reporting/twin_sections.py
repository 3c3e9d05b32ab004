"""What a report shows of a measured bench: its calibration, and its twin's errors and maps."""

import math

from fourf.lab.calibration.calibration_file import Calibration, calibration_of
from fourf.lab.twin.fit_maps_to_frames import MAPPED
from fourf.nn import Network
from fourf.nn.bench_errors import show_error
from fourf.reporting.page_elements import Note, PageElement, PageTable
from fourf.reporting.plots.twin_maps import twin_charts
from fourf.runs import Run
from fourf.tasks.primary_metric import PrimaryMetric
from fourf.twins.stored_twin import CAMERA_PREFIX, POOR_MISFIT, Twin

METHODS = {
    "twin": "a twin was fitted to the frames, and the network retrained on it",
    "mapping": "a mapping matrix was fitted to the frames of training images",
    "loop": "the network was trained with the bench in the loop",
    "ridge": "the readout was solved again from the frames of training images",
    "none": "nothing did better than the run's own masks, which were kept",
}


def run_elements(run: Run, network: Network) -> list[PageElement]:
    """Return what is known of the bench of a run and its network, which is nothing for most."""
    elements: list[PageElement] = []
    if (calibration := calibration_of(run)) is not None:
        elements += calibration_elements(calibration, run.task.primary_metric)
        if network.twin is None and calibration.method in ("twin", "loop"):
            text = "These masks were made for a bench with faults, and are simulated without them."
            elements.append(Note(text))
        if calibration.mapping is not None:
            elements.append(Note("The simulated figures leave the mapping matrix out."))
    return elements if network.twin is None else [*elements, *twin_elements(network)]


def twin_elements(network: Network) -> list[PageElement]:
    """Return a paragraph, a table of errors and charts of maps for the twin of a network."""
    twin: Twin = network.twin
    figures = twin.figures
    text = (
        f"The twin's misfit is {100 * figures.misfit:.1f} %, which is the share of the amplitude "
        f"in its bench's frames that it leaves unexplained. It was fitted at oversample "
        f"{figures.oversample}. "
    )
    text += "Its maps add to its named errors." if twin.maps else "It has no free-form maps."
    poor = Note(f"Beyond a misfit of {100 * POOR_MISFIT:g} %, its figures are not to be trusted.")
    rows = [_error_row(twin, name) for name in figures.errors]
    order = [*figures.names, CAMERA_PREFIX.rstrip(".")]
    rows.sort(key=lambda row: order.index(row[0]) if row[0] in order else len(order))
    caption = (
        "A shift is what is left once the pattern has been moved on its panel. The lab undoes the "
        "camera's errors as it reads each frame, so they are not simulated."
    )
    if twin.maps:
        caption += " A size before the maps is only where their fit began, and is no measurement."
    table = PageTable("Named errors", caption, ("part", "error", "size"), rows, words=2)
    return [text, None if figures.is_good else poor, table if rows else None, *twin_charts(network)]


def _error_row(twin: Twin, name: str) -> tuple[str, str, str]:
    (element, _, kind), size = name.rpartition("."), twin.figures.errors[name]
    if isinstance(size, tuple):
        text = f"{show_error(kind, math.hypot(*size))} rms"
    else:
        text = show_error(kind, size)
    if element in twin.maps and kind in MAPPED:
        text += ", before its maps"
    return element, kind, text


def calibration_elements(calibration: Calibration, metric: PrimaryMetric) -> list[PageElement]:
    """Return a list of a paragraph on a calibration's method and a table of any faults found."""
    elements: list[PageElement] = [
        f"With {calibration.frames:,} frames, those of the alignment included, "
        f"{METHODS[calibration.method]}. The test split had no part in it.",
        _measured_table(calibration, metric),
        *map(Note, calibration.notes),
    ]
    if calibration.faults:
        rows = [
            (f.element, f.error, f.text, "" if f.cost is None else f"{metric.scale * f.cost:.1f}")
            for f in calibration.faults
        ]
        caption = (
            f"The costliest first. A cost is how much worse the twin's {metric.label} is with "
            "that fault alone, on validation images; the rest are ordered by how far they move "
            "the outputs."
        )
        header = ("part", "fault", "size", f"cost ({metric.change_unit})")
        elements.append(PageTable("What the twin found", caption, header, rows, words=2))
    return elements


def _measured_table(calibration: Calibration, metric: PrimaryMetric) -> PageTable | None:
    measured = (
        ("the run's own", calibration.raw_figure, calibration.raw_images),
        ("calibrated", calibration.bench_figure, calibration.bench_images),
    )
    rows = [
        (masks, f"{metric.scale * figure:{metric.form()}}", f"{images:,}")
        for masks, figure, images in measured
        if figure is not None
    ]
    title = f"Measured on the {'virtual ' * calibration.virtual}bench"
    caption = "On validation images, at the end of the calibration."
    return PageTable(title, caption, ("masks", metric.axis, "images"), rows) if rows else None
