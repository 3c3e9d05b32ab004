"""The design check, which finds the faults that would stop a design from working when built."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from fourf.analysis.bench_layout import LayoutComponent, layout
from fourf.analysis.fold_layout import FoldLayout, fold_layouts
from fourf.analysis.light_and_power_budget import Budget, budget_of
from fourf.analysis.mean_metrics_over_split import batch_size, scoring_mode
from fourf.analysis.open_with_sample_images import (
    network_with_images,
    studied_channels,
    trace_few_images,
)
from fourf.analysis.rules import RULES
from fourf.analysis.rules.light_levels import the_beam_covers_the_input
from fourf.data import DataSource
from fourf.design.files import DesignSource
from fourf.design.learning_rates_and_errors import parameter_groups, refuse_bad_recipe
from fourf.design.memory_estimate import TooLargeError
from fourf.design.schema import Design
from fourf.exceptions import FourfError
from fourf.nn import BenchTrace, Finding, Network
from fourf.runs import Run

SETTLED_BY_ALIGNMENT = {
    *((rule, "warning") for rule in ("connection", "sampling", "tilt", "fold", "gain")),
    *(("clearance", severity) for severity in ("warning", "error")),
    *((rule, "error") for rule in ("panel", "gain")),
}
"""Findings that margins, moves, curves and fitted maps would raise on a bench that was measured."""


class FailedCheckError(FourfError):
    """The exception that is raised when the design check finds an error in a bench."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.problem, finding.remedy, finding.stage)
        self.finding = finding

    def __str__(self) -> str:
        return f"{self.finding} (--force simulates it all the same)"


@dataclass(frozen=True)
class Check:
    """The result of the design check: its findings, and the bench's budget and layout.

    Attributes:
        ok: Whether no finding is an error.
        findings: The errors and then the warnings, each with its stage and its remedy.
        budget: The light, time and power of the bench, or None if it cannot be simulated at all.
        layout: The parts along the unfolded axis, which `plot_bench` draws.
        folds: For each mirror of a folded bench, where it stands and how well it clears the beam.
    """

    ok: bool
    findings: list[Finding]
    budget: Budget | None = None
    layout: list[LayoutComponent] = field(default_factory=list, repr=False)
    folds: list[FoldLayout] = field(default_factory=list, repr=False)


def check(
    design: DesignSource | Run,
    data: DataSource | None = None,
    overrides: Mapping[str, Any] | None = None,
    channel: str | None = None,
) -> Check:
    """Look for faults in a design or a run, and return a `Check` that lists them.

    The result also has the bench's layout, and its budget of light, time and power. An error in the
    result stops every function that gives a figure, unless it is forced.

    Args:
        design: A preset's name, a design file, a design or a run.
        data: A data set's name, path or object to light the bench with. By default a run and a
            design that names its own files take their own data, and any other takes random blobs.
        overrides: Keys of the design to change, such as ``{"laser.power": "5 mW"}``.
        channel: Of a bench with several tasks, the one to check. By default the findings are those
            of all, and the budget is that of the first.
    """
    try:
        sources = studied_channels(design, data, overrides, channel)
    except TooLargeError as refusal:
        return _refused("memory", refusal)
    checks = {name: _check_one(own, data, keys) for name, (own, keys) in sources.items()}
    found = []
    for name, own in checks.items():
        for finding in own.findings:
            is_shared = all(finding in other.findings for other in checks.values())
            found.append(
                finding if is_shared else replace(finding, stage=f"{name}: {finding.stage}")
            )
    findings = sorted(dict.fromkeys(found), key=lambda finding: finding.severity)
    first, ok = next(iter(checks.values())), all(each.ok for each in checks.values())
    return replace(first, ok=ok, findings=findings)


def _check_one(
    design: Design | Run, data: DataSource | None, overrides: Mapping[str, Any] | None
) -> Check:
    try:
        studied = network_with_images(design, data, overrides, training=True)
    except TooLargeError as refusal:
        return _refused("memory", refusal)
    try:
        if studied.run is None:
            studied.network.set_levels(studied.images)
            refuse_bad_recipe(studied.network, studied.design.training)
        traced, found = examine(studied.network, studied.design, studied.images)
    except FourfError as refusal:
        return _refused("simulation", refusal)
    if studied.run is None and not parameter_groups(studied.network, studied.design.training):
        remedy = "add a layer, or set trainable = true"
        found.insert(0, Finding("error", "training", "design", "nothing in it trains", remedy))
    ok = all(finding.severity != "error" for finding in found)
    if not ok:  # a bench that fails is given no score against the laser's power
        studied = replace(studied, run=None)
    return Check(ok, found, budget_of(studied, traced), layout(traced), fold_layouts(traced))


def _refused(rule: str, refusal: FourfError) -> Check:
    found = Finding("error", rule, refusal.where or "design", refusal.problem, refusal.remedy)
    return Check(False, [found])


def refuse_errors(
    network: Network, design: Design, images: Tensor, force: bool = False
) -> list[Finding]:
    """Run the design check, and raise a `FailedCheckError` for the first error that it finds.

    With `force`, each error gives a Python warning instead. It returns all the findings.
    """
    with scoring_mode(network, noise=False, oversample=1):  # as the check sees it
        findings = examine(network, design, images.to(network.device))[1]
    for fault in (finding for finding in findings if finding.severity == "error"):
        if not force:
            raise FailedCheckError(fault)
        warnings.warn(f"the figures may be wrong, since the check fails: {fault}", stacklevel=3)
    return findings


def examine(network: Network, design: Design, images: Tensor) -> tuple[BenchTrace, list[Finding]]:
    """Send a few images through a network, and apply every rule of the design check.

    It returns the `BenchTrace` of their light, and a list of each `Finding`, with errors first.
    """
    is_black = ~images.flatten(1).any(1)  # a large bench is traced with the first image alone
    traced = trace_few_images(network, images[is_black.argsort(stable=True)])
    stages: dict[Finding, list[str]] = {}
    is_bare = bool(images.eq(1).all())  # a beam that is to be shaped need not be even
    for rule in (each for each in RULES if not (is_bare and each is the_beam_covers_the_input)):
        for finding in rule(traced):
            if network.aligned and (finding.rule, finding.severity) in SETTLED_BY_ALIGNMENT:
                continue
            if (finding.rule, finding.severity) == ("dark", "error") and _is_lit(network, images):
                finding = replace(finding, severity="warning")
            stages.setdefault(replace(finding, stage=""), []).append(finding.stage)
    merged = [
        replace(finding, stage=first + (f" and {len(more)} more" if more else ""))
        for finding, (first, *more) in stages.items()
    ]
    return traced, sorted(merged, key=lambda finding: finding.severity)


def _is_lit(network: Network, images: Tensor) -> bool:
    """Return whether any light reaches the readout, over all the images, frames and colours."""
    with scoring_mode(network):
        batches = images.split(batch_size(network))
        return any(network.illumination(part).intensity.any() for part in batches)
