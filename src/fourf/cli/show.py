"""Results as text or as JSON."""

import dataclasses
import json
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from typer import echo

from fourf import units

if TYPE_CHECKING:
    from fourf.analysis.budget import Budget
    from fourf.analysis.check import Check
    from fourf.analysis.evaluation import Evaluation
    from fourf.analysis.prediction import Prediction
    from fourf.analysis.tolerance import Tolerance
    from fourf.workflows.demo import Demo


def result(value: Any, as_json: bool, as_text: Callable[[Any], None]) -> None:
    if as_json:
        echo(json.dumps(value, default=dataclasses.asdict, indent=2))
    else:
        as_text(value)


def table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def percent(fraction: float) -> str:
    return f"{100 * fraction:.3g} %"


def _figures(accuracy: float, efficiency: float) -> str:
    return f"accuracy {100 * accuracy:.2f} %, efficiency {percent(efficiency)} (simulated)"


def demo(done: "Demo") -> None:
    echo(f"digits, test split: {_figures(done.accuracy, done.efficiency)}")
    echo(f"The run is in {done.run}. See its masks and light in {done.picture}")


def training(last: dict[str, Any]) -> None:
    echo(
        f"validation split: {_figures(last['validation_accuracy'], last['validation_efficiency'])}"
    )
    echo(f"{last['step']} steps took {last['seconds']:.0f} s. The run is in {last['run']}")


def evaluation(figures: "Evaluation") -> None:
    echo(
        f"{figures.data}, {figures.images} {figures.split} images: "
        f"{_figures(figures.accuracy, figures.efficiency)}"
    )
    kind = "all-optical" if figures.all_optical else "opto-electronic"
    echo(f"{kind}, oversample {figures.oversample}, {'with' if figures.noise else 'no'} noise")


def predictions(found: "list[Prediction]") -> None:
    table([(each.image, each.label, percent(each.probabilities[each.index])) for each in found])


def check(checked: "Check") -> None:
    from fourf.analysis.layout import sketch

    if checked.budget is not None:
        echo(sketch(checked.layout) + "\n")
        _budget(checked.budget)
        echo()
    for finding in checked.findings:
        echo(f"{finding.severity}: {finding}")
    if not checked.findings:
        echo("The check found nothing wrong.")


def _budget(budget: "Budget") -> None:
    from fourf.analysis.budget_text import budget_lines

    watts = units.power.show
    echo(f"Light, simulated with {budget.images}:")
    rows = [
        ("stage", "passes", "power", "intensity / bend"),
        ("laser", "", watts(budget.laser_power), ""),
    ]
    for loss in budget.losses:
        rows.append(
            (
                loss.stage,
                percent(loss.passes),
                watts(loss.watts),
                "" if loss.drive is None else f"{loss.drive:.2g}",
            )
        )
    table(
        rows if any(loss.drive is not None for loss in budget.losses) else [row[:3] for row in rows]
    )
    echo()
    table(budget_lines(budget))
    if points := budget.accuracy_against_power:
        echo("\nWith noise, on validation images:")
        swept = [(watts(p.watts), f"{p.photons:.2g}", f"{100 * p.accuracy:.1f} %") for p in points]
        table([("laser", "photons", "accuracy"), *swept])


def tolerance(study: "Tolerance") -> None:
    from fourf.nn.errors import show_error

    echo(f"Simulated accuracy {100 * study.accuracy:.2f} % on {study.images} validation images.\n")
    rows = [("element", "error", "costs one point", "typical by hand", "which costs")]
    for each in study.errors:
        limit = show_error(each.error, each.one_point or each.curve[-1][0])
        typical, cost = (
            show_error(each.error, each.typical),
            f"{100 * each.typical_cost:5.1f} points",
        )
        rows.append(
            (each.element, each.error, limit if each.one_point else f"over {limit}", typical, cost)
        )
    table(rows)


def absorber(fit: dict[str, Any]) -> None:
    rows = []
    for name, unit in (("optical_depth", ""), ("saturation", f" {fit['unit'] or ''}".rstrip())):
        text = "not determined"
        if fit[f"{name}_error"] is not None:
            low, high = (math.inf if end is None else end for end in fit[f"{name}_interval"])
            value, error = fit[name], fit[f"{name}_error"]
            text = f"{value:.4g} ± {error:.2g}{unit} (95 %: {low:.4g} to {high:.4g})"
        rows.append((name.replace("_", " "), text))
    table([*rows, ("law", fit["law"])])
    for note in fit["notes"]:
        echo(note)
