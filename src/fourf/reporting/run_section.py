"""The text, charts and tables that make up one run's own section of a report."""

import re
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from fourf.analysis.bench_layout import layout
from fourf.analysis.check import examine
from fourf.analysis.data_and_design_of_run import level_images
from fourf.analysis.fold_layout import fold_layouts
from fourf.analysis.light_and_power_budget import budget_of
from fourf.analysis.mean_metrics_over_split import scoring_mode
from fourf.analysis.open_with_sample_images import NetworkWithImages
from fourf.analysis.per_class_metrics import ByClass
from fourf.analysis.per_image_results import ImageErrors
from fourf.analysis.response_curves import response_curves
from fourf.analysis.spectral_scan import spectral_scan
from fourf.data import Dataset
from fourf.design.files import design_text
from fourf.nn import Network
from fourf.reporting import result_tables
from fourf.reporting.page_elements import Listing, Note, PageElement
from fourf.reporting.plots.bench_and_power_budget import bench_chart, power_chart
from fourf.reporting.plots.confusion_matrix import confusion_chart
from fourf.reporting.plots.crosstalk_and_spectra import crosstalk_chart, port_names, spectra_chart
from fourf.reporting.plots.folded_bench import fold_chart
from fourf.reporting.plots.intensity_and_feature_maps import feature_chart, light_chart
from fourf.reporting.plots.light_at_each_plane import example_images, light_at_planes
from fourf.reporting.plots.masks_and_kernels import kernel_chart, mask_chart
from fourf.reporting.plots.nonlinear_response import response_chart
from fourf.reporting.plots.output_images import output_chart
from fourf.reporting.plots.pillars_and_atoms import pillar_charts
from fourf.reporting.plots.point_spread_functions import point_spread_chart
from fourf.reporting.plots.polarisation_maps import polarisation_chart
from fourf.reporting.plots.precision_recall import precision_chart
from fourf.reporting.plots.random_and_thick_media import medium_charts
from fourf.reporting.plots.regression_scatter import scatter_chart
from fourf.reporting.plots.ridge_regularisation import ridge_chart
from fourf.reporting.plots.roc_curves import roc_chart
from fourf.reporting.result_types import ClassifierResult
from fourf.reporting.sharing_cores import beside_rendering
from fourf.runs import Run

EXAMPLES = 4
MOST_CONVOLUTIONS = 4
MANY_CLASSES = 16
"""With more classes the confusion matrix is hard to read, so a table lists the worst mistakes."""


def data_name(name: str) -> str:
    """Return a data set's name without the folders above it, which may be private."""
    return PurePath(name).name or name


def classifier_elements(
    number: int,
    run: Run,
    network: Network,
    dataset: Dataset,
    result: ClassifierResult,
    figures: ByClass,
) -> list[PageElement]:
    """Return a list of the text, charts and tables for a classifier's section of a report.

    They show its optics, its confusion matrix and its scores for each class.
    """
    alone, classes, counts = {result.name: (number, figures)}, dataset.classes, figures.confusion
    guess = (
        f" Always giving the commonest class of the {result.images:,} test images would score "
        f"{100 * result.commonest_class:.1f} %."
    )
    return [
        *_introduction(run, guess),
        *_optics_elements(run, network, dataset),
        confusion_chart({"": counts}, classes, f"Of {result.images:,} test images."),
        result_tables.mistake_table(counts, classes) if len(classes) > MANY_CLASSES else None,
        precision_chart(alone, classes),
        roc_chart(alone, classes),
        result_tables.class_table(figures, classes),
        _design_listing(run),
    ]


def regression_elements(
    run: Run, network: Network, dataset: Dataset, found: ImageErrors
) -> list[PageElement]:
    """Return a list of the text, charts and tables for a network that gives values or images.

    They show its outputs beside their targets, and then its optics.
    """
    outputs: list[PageElement]
    if found.values is None:
        with scoring_mode(network):
            outputs = [output_chart(network, run.task, dataset.test)]
    else:
        scatter = scatter_chart(dataset.classes, dataset.test.labels.numpy(), found.values)
        outputs = [scatter, result_tables.value_table(run.task.details(found.means)["values"])]
    optics = _optics_elements(run, network, dataset)
    return [*_introduction(run), *outputs, *optics, _design_listing(run)]


def matrix_elements(
    run: Run, network: Network, dataset: Dataset, powers: np.ndarray
) -> list[PageElement]:
    """Return a list of the text and charts for a network that gives a matrix of `powers`.

    They show its crosstalk and its spectra, and then its optics.
    """
    inputs, outputs = port_names(network)
    return [
        *_introduction(run),
        crosstalk_chart({"": powers}, inputs, outputs, "Simulated."),
        spectra_chart(spectral_scan(network, run.task, dataset.test), outputs),
        *_optics_elements(run, network, dataset),
        _design_listing(run),
    ]


def _introduction(run: Run, more: str = "") -> list[PageElement]:
    """Return paragraphs that say how a run was trained, with a note if it is unfinished."""
    step, training = run.progress.step, run.design.training
    unfinished = (
        f"This run is unfinished: its weights are those of step {step:,} of {training.steps:,}."
    )
    data, version = data_name(run.record.data), run.record.versions.get("fourf", "?")
    origin = (
        f"Trained on {data} for {step:,} steps with a batch of {training.batch}, "
        f"from seed {run.record.seed}"
    )
    if run.progress.saved_oversample is not None:
        origin = f"A network from Python, saved for {data}"
    return [
        run.design.description,
        f"{origin}, with fourf {version}.{more}",
        None if run.finished else Note(unfinished),
    ]


def _design_listing(run: Run) -> Listing:
    design = run.design.model_copy(update={"data": data_name(run.design.data)})
    text = re.sub(r'(?m)^(packed = ".{40}).+"$', r'\1…"', design_text(design))  # stored arrays
    text = re.sub(r'(?m)^(values = ".{200}).*', r'\1…"', text)  # a table of atoms
    return Listing("The design, with every value written out", text)


def _optics_elements(run: Run, network: Network, dataset: Dataset) -> list[PageElement]:
    """Return a list of notes and charts on a run's design check, bench, masks, light and power."""
    lit = level_images(dataset if len(dataset.train) else replace(dataset, train=dataset.test))
    with scoring_mode(network, oversample=1):  # as the check sees it
        traced, findings = examine(network, run.design, lit)
    swept = run if len(dataset.validation) else None
    budget = budget_of(NetworkWithImages(run.design, network, lit, swept, dataset), traced)
    images, labels = example_images(dataset.test, EXAMPLES)
    names = dataset.classes if dataset.targets == "classes" else [f"image {n + 1}" for n in labels]
    planes = light_at_planes(network, images)
    convolutions = [each for each in traced.masks if each.stage.kernel_tiles() is not None]
    with beside_rendering():
        return [
            *(Note(f"{finding.severity.capitalize()}: {finding}.") for finding in findings),
            bench_chart(layout(traced)),
            fold_chart(fold_layouts(traced)),
            mask_chart(network),
            *pillar_charts(network),
            point_spread_chart(network),
            *map(kernel_chart, [] if network.incoherent else convolutions[:MOST_CONVOLUTIONS]),
            feature_chart(network, planes, labels, names),
            light_chart(network, planes, labels, names),
            polarisation_chart(planes),
            *medium_charts(traced),
            ridge_chart(run),
            response_chart(response_curves(traced)),
            power_chart(budget),
            result_tables.budget_table(budget),
        ]
