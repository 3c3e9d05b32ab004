"""Writing the HTML report of one trained run or several, with summaries and comparisons."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch

from fourf.analysis.channel_figures import chosen_channel
from fourf.analysis.confidence_intervals import lead
from fourf.analysis.data_and_design_of_run import data_for
from fourf.analysis.electronic_controls import Control, control_input
from fourf.analysis.electronic_controls import controls as train_controls
from fourf.analysis.evaluation import prepare_to_score
from fourf.analysis.sampling_convergence import checked_oversample, sampling_text
from fourf.analysis.transmission_matrix import keeping_matrices
from fourf.data import Dataset, DataSource
from fourf.exceptions import FourfError
from fourf.kernels.compute_devices import DeviceName, compute_device
from fourf.reporting import result_tables, twin_sections
from fourf.reporting.channel_section import channel_section
from fourf.reporting.figure_rendering import rendering_on
from fourf.reporting.html_writer import checked_page_path, figure_folder, write_page
from fourf.reporting.page_elements import Note, PageElement, Section
from fourf.reporting.plots.accuracy_and_efficiency import accuracy_chart
from fourf.reporting.plots.precision_recall import precision_chart
from fourf.reporting.plots.roc_curves import roc_chart
from fourf.reporting.plots.training_curves import training_chart
from fourf.reporting.result_types import ClassifierResult, RegressionResult, Report
from fourf.reporting.run_scoring import (
    ScoredClassifier,
    common_fields,
    score_classifier,
    score_matrix,
    score_regression,
)
from fourf.reporting.sharing_cores import beside_rendering
from fourf.runs import Run, RunSource, open_run
from fourf.training.back_end_alone import back_end_alone
from fourf.twins import TwinChoice, on_twin

MOST_RUNS = 40


def report(
    runs: RunSource | Iterable[RunSource],
    out: str | os.PathLike[str],
    data: DataSource | None = None,
    *,
    channel: str | None = None,
    oversample: int | None = None,
    noise: bool = True,
    controls: bool = True,
    twin: TwinChoice = None,
    force: bool = False,
    device: DeviceName = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Report:
    """Score runs, and write an HTML report with a folder of its figures as PNG, PDF and CSV.

    Args:
        runs: A run or the path of its folder, or up to 40 of them. Each is scored on the whole
            test split.
        out: The path of the HTML page.
        data: A data set's name, path or object, in place of each run's own.
        channel: Of a run with several tasks, the one to report. By default, each in turn.
        oversample: Samples of the light along each pixel. By default, as many as each run needs.
        noise: Whether to draw seeded shot and read noise.
        controls: Whether to add what the same data score without the trained optics.
        twin: A `Twin`, its file or a calibrated run, on whose bench to simulate. By default it is
            the one that each run holds, if any. With False the bench is flawless.
        force: Whether to report on a bench in which the check finds an error.
        device: The torch device to compute on. By default a GPU, if there is one.
        progress: A function that is called with the runs done so far, and their total.

    Returns:
        The paths of the page and of its figures, and each run's scores with 95 % intervals.
        Accuracy, efficiency and NRMSE are fractions, and PSNR is in dB.
    """
    page, device = checked_page_path(out), compute_device(device)
    options: dict[str, Any] = {"oversample": checked_oversample(oversample), "noise": noise}
    whole = _name_runs([chosen_channel(run, channel, data) for run in _open_runs(runs, data)])
    named = {
        f"{name}: {own.channel_name}" if own.channel_name else name: on_twin(own, twin)
        for name, run in whole.items()
        for own in run.each_channel()
    }
    with rendering_on(spare_cores=torch.get_num_threads() - 1):
        results, sections = _scored(named, data, controls, device, progress, force=force, **options)
        sampled = dict(zip(named, (each.oversample for each in results), strict=True))
        for name, run in whole.items():
            if first := run.design.channel_names[:1]:
                samples = sampled[f"{name}: {first[0]}"]
                sections.append(channel_section(name, run, device, noise, samples))
        title = ", ".join(whole) if len(whole) <= 3 else f"{len(whole)} runs"
        write_page(page, f"fourf report: {title}", _opening_paragraph(results, noise), sections)
    return Report(str(page), str(figure_folder(page)), results)


def _scored(
    named: dict[str, Run],
    data: DataSource | None,
    controls: bool,
    device: torch.device,
    progress: Callable[[int, int], None],
    **options: Any,
) -> tuple[list[ClassifierResult | RegressionResult], list[Section]]:
    """Score the runs with the `options` of `prepare_to_score`, and return results and sections."""
    datasets = _load_datasets(named.values(), data)
    results: list[ClassifierResult | RegressionResult] = []
    by_task, by_data, run_sections = defaultdict(list), defaultdict(list), []
    trained: dict[object, list[Control]] = {}
    for number, ((name, run), dataset) in enumerate(zip(named.items(), datasets, strict=True)):
        progress(number, len(named))
        network, own = run.network().to(device), run if data is None else None
        sampling = prepare_to_score(network, run.design, dataset, run=own, **options)
        fields = common_fields(name, run, network, dataset, sampling)
        if dataset.targets == "classes":
            with keeping_matrices():
                scored, elements = score_classifier(number, run, network, dataset, fields)
            if controls:  # they come last, so that the figures are being rendered meanwhile
                key = dataset, control_input(run.design.input, dataset)
                if key not in trained:
                    with beside_rendering():
                        trained[key] = train_controls(run.design.input, dataset)
                alone = back_end_alone(run, network.to(device), dataset)
                scored = scored.compared_with([*trained[key], *alone])
            by_data[_dataset_key(dataset)].append(scored)
            results.append(scored.result)
        elif run.task.targets == "matrix":
            result, elements = score_matrix(run, network, dataset, fields)
            results.append(result)
        else:
            result, elements = score_regression(run, network, dataset, controls, fields)
            results.append(result)
        by_task[run.task.kind].append(results[-1])
        numbered = Section(f"{number + 1}. {name}", elements, f"{number + 1} {name}")
        run_sections.append(numbered if len(named) > 1 else Section(name, elements))
        if measured := twin_sections.run_elements(run, network):
            title = f"{run_sections[-1].title}: {'the twin' if network.twin else 'on the bench'}"
            run_sections.append(Section(title, measured, run_sections[-1].prefix))
    compared = [group for group in by_data.values() if len(group) > 1]
    return results, [
        *(_summary(group, named, kind * (len(by_task) > 1)) for kind, group in by_task.items()),
        *(_comparison(group, number) for number, group in enumerate(compared, 1)),
        *run_sections,
    ]


def _open_runs(runs: RunSource | Iterable[RunSource], data: DataSource | None) -> list[Run]:
    """Return a list of the opened runs, with any that is given twice kept once."""
    sources = list(runs) if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]
    if not 1 <= len(sources) <= MOST_RUNS:
        raise FourfError(f"a report takes 1 to {MOST_RUNS} runs, not {len(sources)}")
    opened = (open_run(source, data) for source in sources)
    return list({run.folder.resolve(): run for run in opened}.values())


def _name_runs(runs: list[Run]) -> dict[str, Run]:
    """Return the runs by their folders' names, with parent folders added until the names differ."""
    paths = [run.folder.resolve().parts for run in runs]
    depths = [1] * len(runs)
    for _ in range(max(map(len, paths))):
        names = ["/".join(parts[-depth:]) for parts, depth in zip(paths, depths, strict=True)]
        repeats = Counter(names)
        depths = [depth + (repeats[name] > 1) for name, depth in zip(names, depths, strict=True)]
    return dict(zip(names, runs, strict=True))


def _load_datasets(runs: Iterable[Run], data: DataSource | None) -> list[Dataset]:
    """Return a list of each run's `Dataset`, in which classifiers of the same data share one."""
    kept: dict[object, Dataset] = {}
    datasets = []
    for run in runs:
        dataset = data_for(run, data, for_testing=True)
        if not len(dataset.test):
            raise FourfError(f"{dataset.name} has no test images", "give others with --data")
        if dataset.targets == "classes":
            dataset = kept.setdefault((_dataset_key(dataset), dataset.image_shape), dataset)
        datasets.append(dataset)
    return datasets


def _dataset_key(dataset: Dataset) -> object:
    """Return a key that is equal for the same images and splits, whatever their size."""
    splits = dataset.train, dataset.validation, dataset.test
    return dataset.name, dataset.classes, *(split.labels.numpy().tobytes() for split in splits)


def _opening_paragraph(results: list[Any], noise: bool) -> str:
    """Return the paragraph that says how the report's figures were simulated."""
    samplings = {each.name: sampling_text(vars(each)) for each in results}
    twins = ", ".join(each.name for each in results if each.twin)
    where = f" Those of {twins} are simulated on the twin of a bench." if twins else ""
    chosen = [f"{name} at {sampling}" for name, sampling in samplings.items()]
    if len(set(samplings.values())) == 1:
        chosen = [f"at {samplings[results[0].name]}"]
    return (
        f"Every optical figure here is simulated.{where} Scores are on the whole test split, "
        f"{'with' if noise else 'without'} shot and read noise, {', '.join(chosen)}. Oversample is "
        "the number of samples of the light along each pixel. Brackets and bars are 95 % "
        "confidence intervals for the choice of test images; they leave out the spread between "
        "seeds."
    )


def _summary(results: list[Any], runs: dict[str, Run], kind: str) -> Section:
    """Return the `Section` that sums up runs of one kind of task, with any `kind` in its title."""
    histories = {each.name: runs[each.name].progress.history for each in results}
    elements: list[PageElement] = [
        result_tables.own_metric_table(results),
        result_tables.summary_table(results),
        accuracy_chart(results) if isinstance(results[0], ClassifierResult) else None,
        result_tables.control_table(results),
        training_chart(histories, results[0].primary_metric)
        or Note("There are no training curves: fourf has not validated these weights."),
    ]
    return Section(f"Summary: {kind}" if kind else "Summary", elements, kind)


def _comparison(group: list[ScoredClassifier], number: int) -> Section:
    """Build the section that compares classifiers which were scored on the same data."""
    first, *others = group
    leads = {each.result.name: lead(each.right, first.right) for each in others}
    runs = {each.result.name: (each.number, each.figures) for each in group}
    elements: list[PageElement] = [
        result_tables.comparison_table(first.result.name, leads),
        precision_chart(runs, first.classes),
        roc_chart(runs, first.classes),
    ]
    data = first.result.data
    return Section(f"Compared on {data}", elements, f"compared {number} {data}")
