"""From a sweep's options to its plan, checked before anything is written."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fourf.design.files import read_design
from fourf.design.schema import Design
from fourf.exceptions import FourfError
from fourf.training import samplers
from fourf.training.search_space import is_readable, read_space, values_at
from fourf.training.study import MOST_TRIALS, Plan

DEFAULT_TRIALS = 20
PROBES = 200
"""Settings that are drawn to learn whether the design accepts any."""


def planned(
    design: Design,
    vary: Mapping[str, str | Sequence[Any]] | None,
    options: Mapping[str, Any],
    stored: Plan | None,
) -> Plan:
    """The options that are not given are those of the stored plan, or else the defaults."""
    space = read_space(vary or {}, design)
    if stored and space in ({}, stored.vary):
        space = stored.vary  # in its first order, which the draws follow
    table = {**(dict(stored) if stored else {}), **options, "design": design.table(), "vary": space}
    sampler = table.setdefault("sampler", "random")
    seeds = table.setdefault("seeds", 1)
    table.setdefault("prune", sampler in samplers.LEARNERS and seeds == 1)
    if sampler == "grid" or not space:
        size = math.prod(samplers.grid_shape(space).values())
        if table.setdefault("trials", size) > 1 and not space:
            raise FourfError("with nothing to vary there is one setting; count runs with --seeds")
    table.setdefault("trials", DEFAULT_TRIALS)
    plan = Plan.read(table)
    _refuse_contradictions(plan)
    if plan.prune or sampler in samplers.LEARNERS:
        with samplers.quiet_optuna():
            pass
    draws = itertools.islice(samplers.random_positions(space, 0), PROBES)
    probes = [values_at(space, positions) for positions in draws]
    if not any(is_readable(design, values) for values in probes):
        read_design(design, probes[0])
    return plan


def _refuse_contradictions(plan: Plan) -> None:
    if not plan.vary and plan.seeds == 1:
        raise FourfError(
            "there is nothing to sweep; give --vary KEY=LOW..HIGH, --vary KEY=A,B,C or --seeds N"
        )
    if {"task", "task.kind"} & plan.vary.keys():
        raise FourfError("kinds of task have no figure in common to rank by; sweep each alone")
    if plan.seeds > 1 and plan.prune:
        raise FourfError("pruning the worse seeds would bias their mean; leave out --prune")
    if plan.seeds > 1 and "training.seed" in plan.vary:
        raise FourfError("--seeds sets training.seed; leave out one of the two")
    if (runs := plan.seeds * plan.trials) > MOST_TRIALS:
        raise FourfError(f"{runs:,} trials are more than the limit of {MOST_TRIALS:,}")


def refuse_another_plan(plan: Plan, stored: Plan, folder: Path) -> None:
    """Only the number of trials may change."""
    for name, value in plan:
        same = value == getattr(stored, name)
        if name == "design":  # a stored design lacks the keys of later releases
            same = Design.read(value) == Design.read(stored.design)
        if not same and name != "trials":
            what = "another design" if name == "design" else f"another --{name}"
            raise FourfError(
                f"{folder} was started with {what}; to go on, give only --out and --resume, "
                "and to change it, choose another --out"
            )
