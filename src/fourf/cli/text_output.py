"""Printing the commands' results on the console, as text or as JSON."""

import dataclasses
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from typer import echo

from fourf import units

if TYPE_CHECKING:
    from fourf.analysis.check import Check
    from fourf.analysis.evaluation import Evaluation
    from fourf.analysis.light_and_power_budget import Budget
    from fourf.analysis.prediction import AnyPrediction
    from fourf.analysis.tolerance import Tolerance
    from fourf.runs import Run
    from fourf.tasks import PrimaryMetric
    from fourf.workflows.demo import Demo


def print_result(value: Any, as_json: bool, as_text: Callable[[Any], None]) -> None:
    """Print a result as JSON if that was asked for, and otherwise pass it to `as_text`."""
    if as_json:
        echo(json.dumps(value, default=_json_fields, indent=2))
    else:
        as_text(value)


def _json_fields(result: Any) -> dict[str, Any]:
    """Return a result's fields for JSON, without other tasks' figures and Python-only data."""
    if hasattr(result, "model_dump"):
        return result.model_dump()
    found = ((each, getattr(result, each.name)) for each in dataclasses.fields(result))
    return getattr(result, "own_metrics", {}) | {
        each.name: value
        for each, value in found
        if "json" not in each.metadata or (each.metadata["json"] != "never" and value is not None)
    }


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows of text in columns that are aligned on the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def percent(fraction: float) -> str:
    return f"{100 * fraction:.3g} %"


def on_a_twin(twin: bool) -> str:
    return " on a twin" if twin else ""


def describe_metrics(metric: "PrimaryMetric", found: Mapping[str, Any], twin: bool = False) -> str:
    """Return the metrics that were `found` as one line of text, the primary `metric` first."""
    from fourf.tasks.primary_metric import LABELS, further_metrics

    further = further_metrics(found, metric).items()
    parts = [
        f"{metric.label} {metric.show(found[metric.name])}",
        *(_metric_text(LABELS.get(name, name), each) for name, each in further if name != "values"),
        f"efficiency {percent(found['efficiency'])}",
    ]
    return f"{', '.join(parts)} (simulated{on_a_twin(twin)})"


def _metric_text(label: str, value: float) -> str:
    words = label.removesuffix(" (dB)")
    return f"{label} {value:.4f}" if words == label else f"{words} {value:.2f} dB"


def describe_sampling(found: Mapping[str, Any]) -> str:
    """Return text such as ``oversample 2 (converged), with noise`` for a result's fields."""
    from fourf.analysis.sampling_convergence import sampling_text

    return f"{sampling_text(found)}, {'with' if found['noise'] else 'no'} noise"


def _channel(name: str | None) -> str:
    return f"channel {name}: " if name else ""


def _print_each_channel(results: Mapping[str, Any], as_text: Callable[[Any], None]) -> None:
    for number, (name, result) in enumerate(results.items()):
        echo("\n" * bool(number) + _channel(name), nl=False)
        as_text(result)


def print_demo(done: "Demo") -> None:
    from fourf.tasks.primary_metric import ACCURACY

    found = {"accuracy": done.accuracy, "efficiency": done.efficiency}
    echo(f"digits, test split: {describe_metrics(ACCURACY, found)}")
    echo(f"The run is in {done.run}. See its masks and light in {done.picture}")


def print_run(run: "Run", as_json: bool, ending: str) -> None:
    """Print a run's last validation. The text's `ending` is a template of the JSON's keys."""
    if untrained := run.progress.untrained:
        text = f"The masks are in {run.folder}. It has no figure until its electronics are trained."
        as_data = json.dumps({"run": str(run.folder), "untrained": untrained}, indent=2)
        echo(as_data if as_json else text)
        return
    last, sampling = run.progress.history[-1], {"oversample", "converged"}
    facts = {"run": str(run.folder), **last.model_dump()}
    facts |= run.progress.model_dump(include=sampling)
    facts |= run.progress.model_dump(include={"ridge", "ridge_without_optics"}, exclude_none=True)
    if as_json:
        echo(json.dumps(facts, indent=2))
        return
    for own in run.each_channel():
        figures = describe_metrics(own.task.primary_metric, own.progress.history[-1].validation)
        echo(f"{_channel(own.channel_name)}validation split: {figures}")
    if run.progress.oversample is None:
        echo("These figures are from fourf 0.2.0 or earlier; fourf eval gives converged ones.")
    else:
        echo(describe_sampling({**facts, "noise": True}))
    if (ridge := run.progress.ridge) and (bare := run.progress.ridge_without_optics):
        metric = run.task.primary_metric
        echo(
            f"ridge readout of {ridge.features} features, regularisation {ridge.chosen:g}; "
            f"with no optics it gives {metric.label} {metric.show(bare.figure)}"
        )
    echo(ending.format_map(facts))


def print_evaluation(scored: "Evaluation") -> None:
    """Print a run's metrics on a split, and the errors of each value that it estimates."""
    if scored.channels:
        _print_each_channel(scored.channels, print_evaluation)
        return
    usual = {"efficiency": scored.efficiency, "loss": scored.loss}
    line = describe_metrics(scored.primary_metric, {**scored.metrics, **usual}, scored.twin)
    echo(f"{scored.data}, {units.count_images(scored.images, scored.split)}: {line}")
    kind = "all-optical" if scored.all_optical else "opto-electronic"
    echo(f"{kind}, {describe_sampling(vars(scored))}")
    if scored.values:
        echo()
        rows = [
            (name, f"{each['rmse']:.3g}", f"{each['mae']:.3g}", f"{each['r2']:.4f}")
            for name, each in scored.values.items()
        ]
        print_table([("value", "RMSE", "MAE", "R²"), *rows])


def print_predictions(found: "list[AnyPrediction]") -> None:
    print_table([(_channel(each.channel) + each.image, *each.cells()) for each in found])
    echo(f"simulated at {describe_sampling(vars(found[0]))}", err=True)


def print_check(checked: "Check") -> None:
    """Print a sketch of the bench, its power budget, and the check's errors and warnings."""
    from fourf.analysis.bench_layout import text_diagram

    if checked.budget is not None:
        echo("\n".join([text_diagram(checked.layout), *map(str, checked.folds)]) + "\n")
        _print_budget(checked.budget)
        echo()
    for finding in checked.findings:
        echo(f"{finding.severity}: {finding}")
    if not checked.findings:
        echo("The check found nothing wrong.")


def _print_budget(budget: "Budget") -> None:
    from fourf.analysis.budget_summary_text import budget_lines

    watts = units.power.show
    echo(f"Light, simulated with {budget.images}:")
    rows = [
        ("stage", "passes", "power", "intensity / bend"),
        ("laser", "", watts(budget.laser_power), ""),
    ]
    for loss in budget.losses:
        drive = "" if loss.drive is None else f"{loss.drive:.2g}"
        rows.append((loss.stage, percent(loss.passes), watts(loss.watts), drive))
    is_nonlinear = any(loss.drive is not None for loss in budget.losses)
    print_table(rows if is_nonlinear else [row[:3] for row in rows])
    echo()
    print_table(budget_lines(budget))
    if points := budget.accuracy_against_power:
        echo(f"\nWith noise, on {units.count_images(points[0].images, 'validation')}:")
        swept = [
            (watts(p.watts), f"{p.photons:.2g}", p.primary_metric.show(p.figure, 1)) for p in points
        ]
        print_table([("laser", "photons", points[0].primary_metric.label), *swept])


def print_tolerance(study: "Tolerance") -> None:
    """Print how large each error of the bench may be, and what a typical one costs."""
    from fourf.nn.bench_errors import show_error

    if study.channels:
        _print_each_channel(study.channels, print_tolerance)
        return
    metric, images = study.primary_metric, units.count_images(study.images, "validation")
    echo(
        f"Simulated {metric.label} {metric.show(study.figure)} on {images}{on_a_twin(study.twin)},"
    )
    echo(f"at {describe_sampling(vars(study))}.\n")
    costs = f"costs {metric.point_name}"
    rows = [("element", "error", costs, "typical by hand", "mean cost of such errors")]
    for each in study.errors:
        limit = show_error(each.error, each.one_point or each.curve[-1][0])
        limit = limit if each.one_point else f"over {limit}"
        cost = f"{metric.scale * each.typical_cost:z5.1f} {metric.change_unit}"
        rows.append((each.element, each.error, limit, show_error(each.error, each.typical), cost))
    print_table(rows)
    if metric.name == "accuracy" and study.images * metric.point < 1:
        points = metric.scale / study.images
        echo(f"\nOne image is worth {points:.1f} points, so these sizes and their order are rough.")


def print_absorber(fit: dict[str, Any]) -> None:
    """Print an absorber's fitted optical depth and saturation, with their uncertainties."""
    rows = []
    for name, unit in (("optical_depth", ""), ("saturation", f" {fit['unit'] or ''}".rstrip())):
        text = "not determined"
        if fit[f"{name}_error"] is not None:
            low, high = (math.inf if end is None else end for end in fit[f"{name}_interval"])
            value, error = fit[name], fit[f"{name}_error"]
            text = f"{value:.4g} ± {error:.2g}{unit} (95 %: {low:.4g} to {high:.4g})"
        rows.append((name.replace("_", " "), text))
    print_table([*rows, ("law", fit["law"])])
    for note in fit["notes"]:
        echo(note)
