"""Scoring a run on the test split for its report, with confidence intervals and controls."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourf.analysis.confidence_intervals import Estimate, Z, mean, proportion
from fourf.analysis.electronic_controls import Control
from fourf.analysis.mean_metrics_over_split import mean_metrics
from fourf.analysis.per_class_metrics import ByClass, by_class
from fourf.analysis.per_image_results import errors_by_image, outcomes
from fourf.analysis.sampling_convergence import Sampling
from fourf.analysis.untrained_baselines import Baseline, baselines
from fourf.data import Dataset, Split
from fourf.nn import Network
from fourf.reporting import run_section
from fourf.reporting.page_elements import PageElement
from fourf.reporting.result_types import (
    BaselineResult,
    ClassifierResult,
    ControlResult,
    RegressionResult,
)
from fourf.runs import Run
from fourf.tasks import TASKS, Task
from fourf.tasks.primary_metric import further_metrics

FURTHER_METRICS = ("r2", "ssim", "correlation")
BUILT_IN_METRICS = (
    "efficiency",
    "loss",
    "accuracy",
    "nrmse",
    "psnr",
    "crosstalk",
    *FURTHER_METRICS,
)
JACKKNIFE_GROUPS = 50
"""The jackknife splits the images into so many groups, and leaves out each in turn."""


@dataclass(frozen=True, eq=False)
class ScoredClassifier:
    """A classifier's result, with the details that are needed to compare it with others."""

    number: int
    result: ClassifierResult
    right: np.ndarray
    """Whether each test image is classified correctly."""
    classes: tuple[str, ...]
    figures: ByClass

    def compared_with(self, controls: list[Control]) -> "ScoredClassifier":
        """Return a copy whose result has the controls' accuracies, and its lead over each."""
        compared = [ControlResult.of(control, self.right) for control in controls]
        return replace(self, result=replace(self.result, controls=compared))


def common_fields(
    name: str, run: Run, network: Network, dataset: Dataset, sampling: Sampling
) -> dict[str, Any]:
    """Return a dictionary of the `RunResult` fields that every kind of task has.

    Any metrics that a user's task adds are scored here, on the test split.
    """
    return {
        "name": name,
        "data": run_section.data_name(dataset.name),
        "images": len(dataset.test),
        **vars(sampling),
        "noise": network.readout.noisy,
        "all_optical": network.all_optical,
        "step": run.progress.step,
        "finished": run.finished,
        "twin": network.twin is not None,
        "primary_metric": run.task.primary_metric,
        "own_metrics": _own_metrics(run.task, network, dataset.test),
    }


def score_classifier(
    number: int, run: Run, network: Network, dataset: Dataset, fields: dict[str, Any]
) -> tuple[ScoredClassifier, list[PageElement]]:
    """Score a classifier on the test split, and return a `ScoredClassifier` and a list.

    The list holds the text, charts and tables for its section of the report.
    """
    found = outcomes(network, run.design.task, dataset.test)
    figures, right = by_class(found), found.predictions == found.labels
    result = ClassifierResult(
        **fields,
        accuracy=proportion(int(right.sum()), len(right)),
        efficiency=mean(found.efficiencies),
        auc=figures.auc,
        commonest_class=float(figures.confusion.sum(1).max() / len(right)),
        controls=[],
    )
    elements = run_section.classifier_elements(number, run, network.cpu(), dataset, result, figures)
    return ScoredClassifier(number, result, right, dataset.classes, figures), elements


def score_regression(
    run: Run, network: Network, dataset: Dataset, controls: bool, fields: dict[str, Any]
) -> tuple[RegressionResult, list[PageElement]]:
    """Score a network that gives values or images, and return a `RegressionResult` and a list.

    The list holds the text, charts and tables for its section of the report.
    """
    task, found = run.task, errors_by_image(network, run.design.task, dataset.test)
    name, figures = task.standard_metric.name, task.summarise(found.means)

    def metric(squared_error: float) -> float:
        errors = torch.full_like(found.means["squared error"], squared_error)
        return task.summarise({**found.means, "squared error": errors})[name]

    rivals = baselines(run.design, dataset, network) if controls else []
    fields = {**fields, name: _metric_interval(found.squared_errors, metric)}
    result = RegressionResult(
        **fields,
        efficiency=mean(found.efficiencies),
        figures={key: value for key, value in figures.items() if key in FURTHER_METRICS},
        controls=[_compare_baseline(each, found.squared_errors, metric) for each in rivals],
    )
    return result, run_section.regression_elements(run, network.cpu(), dataset, found)


def score_matrix(
    run: Run, network: Network, dataset: Dataset, fields: dict[str, Any]
) -> tuple[RegressionResult, list[PageElement]]:
    """Score a network that gives a matrix, and return a `RegressionResult` and its section.

    No figure has an interval, since there is no choice of images.
    """
    means = mean_metrics(network, run.task, dataset.test)
    figures = run.task.summarise(means)
    fields = fields | {name: Estimate(*[figures[name]] * 3) for name in ("crosstalk", "efficiency")}
    further = further_metrics(figures, run.task.standard_metric)
    result = RegressionResult(**fields, figures=further, controls=[])
    return result, run_section.matrix_elements(run, network.cpu(), dataset, means["powers"].numpy())


def _metric_interval(squared_errors: np.ndarray, metric: Callable[[float], float]) -> Estimate:
    """Return an `Estimate` of a metric such as the PSNR, from the mean squared error's interval."""
    error = mean(squared_errors)
    return Estimate(metric(error.value), *sorted(map(metric, (error.low, error.high))))


def _compare_baseline(
    baseline: Baseline, squared_errors: np.ndarray, metric: Callable[[float], float]
) -> BaselineResult:
    """Return a `BaselineResult` with a baseline's score, and whether the run is ahead of it.

    The verdict comes from a paired test of their squared errors on the same images.
    """
    gains = baseline.squared_errors - squared_errors
    margin = Z * np.sqrt(gains.var() / max(len(gains) - 1, 1))
    verdict = "level" if abs(gains.mean()) <= margin else "ahead" if gains.mean() > 0 else "behind"
    return BaselineResult(baseline.name, _metric_interval(baseline.squared_errors, metric), verdict)


def _own_metrics(task: Task, network: Network, split: Split) -> dict[str, Estimate]:
    """Return an `Estimate` of each metric that a user's task adds, by name, or {} if built in.

    The 95 % intervals come from the jackknife.
    """
    if type(task) is TASKS[task.targets]:
        return {}
    batches: list[dict[str, Tensor]] = []
    means = mean_metrics(network, task, split, keep=lambda _, metrics: batches.append(metrics))
    rows = {name: torch.cat([each[name] for each in batches]).double().cpu() for name in means}
    count, own = min(JACKKNIFE_GROUPS, len(split)), {}
    kept = [torch.arange(len(split)) % count != group for group in range(count) if count > 1]
    parts = [task.summarise({name: rows[name][each].mean(0) for name in rows}) for each in kept]
    for name, value in task.summarise(means).items():
        if name == task.primary_metric.name or name not in BUILT_IN_METRICS:
            half = Z * np.sqrt((count - 1) * np.var([p[name] for p in parts] or [0]))
            own[name] = Estimate(value, value - half, value + half)
    return own
