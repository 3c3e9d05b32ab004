"""What a sweep tries next, and what it gives up on. Both follow from the stored study alone."""

import contextlib
import importlib
import itertools
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fourf.exceptions import FourfError
from fourf.training.search_space import Choices, Space, values_at
from fourf.training.study import Study, Trial

LEARNERS = {"tpe": "TPESampler", "gp": "GPSampler"}
"""Optuna's samplers, which learn from the trials so far."""
RANDOM_TRIALS = 8
"""Before a learning sampler takes over."""
UNPRUNED_TRIALS = 4
"""So many must finish before any is pruned."""
ATTEMPTS = 1000
"""At drawing a setting that has not been tried."""


def next_trial(study: Study) -> Trial | None:
    """None once the study has all its trials, or every setting has been tried."""
    plan, count = study.plan, len(study.trials)
    setting, repeat = divmod(count, plan.seeds)
    if setting >= plan.trials:
        return None
    seed, tried = study.design.training.seed, [trial.values for trial in study.trials]
    for positions in [study.trials[-1].positions] if repeat else _proposals(study, setting, seed):
        values = values_at(plan.vary, positions)
        if repeat or values not in tried:
            own = values.get("training.seed", seed + repeat)
            own = own if isinstance(own, int) else seed  # the design will refuse that trial
            return Trial(number=count + 1, positions=positions, values=values, seed=own)
    return None


def _proposals(study: Study, setting: int, seed: int) -> Iterator[dict[str, float]]:
    space, sampler = study.plan.vary, study.plan.sampler
    if sampler == "grid":
        positions = {}
        for key, count in reversed(grid_shape(space).items()):
            setting, place = divmod(setting, count)
            positions[key] = (place + 0.5) / count
        yield positions  # past the last setting it starts again, with one that has been tried
        return
    if sampler in LEARNERS and setting >= RANDOM_TRIALS:
        yield _learnt(study, int(np.random.SeedSequence([seed, setting]).generate_state(1)[0]))
    yield from itertools.islice(random_positions(space, seed, setting), ATTEMPTS)


def grid_shape(space: Space) -> dict[str, int]:
    """How many values each key has."""
    shape = {}
    for key, axis in space.items():
        if isinstance(axis, Choices):
            shape[key] = len(axis.choices)
        elif axis.whole and not axis.log:
            shape[key] = int(axis.high - axis.low) + 1
        else:
            raise FourfError(f"a grid cannot cover the range of {key}; list its values, as A,B,C")
    return shape


def random_positions(space: Space, *seeds: int) -> Iterator[dict[str, float]]:
    generator = np.random.default_rng(seeds)
    while True:
        yield dict(zip(space, generator.random(len(space)).tolist(), strict=True))


def is_hopeless(study: Study, curve: Mapping[int, float]) -> bool:
    """Whether a trial's best so far is worse than the median of the finished ones, at this step."""
    with quiet_optuna() as optuna:
        pruner = optuna.pruners.MedianPruner(n_startup_trials=UNPRUNED_TRIALS)
        finished = [each for each in study.trials if each.state == "finished"]
        trial = _mirror(optuna, study, finished, pruner=pruner).ask()
        for step, figure in curve.items():
            trial.report(figure, step)
        return trial.should_prune()


def _learnt(study: Study, seed: int) -> dict[str, float]:
    space = study.plan.vary
    with quiet_optuna() as optuna:
        kind = getattr(optuna.samplers, LEARNERS[study.plan.sampler])
        ended = [each for each in study.trials if each.state != "started"]
        mirror = _mirror(optuna, study, ended, sampler=kind(seed=seed, n_startup_trials=2))
        asked = mirror.ask(_distributions(optuna, space)).params
    return {
        key: axis.position(asked[key]) if isinstance(axis, Choices) else asked[key]
        for key, axis in space.items()
    }


def _mirror(optuna: Any, study: Study, trials: list[Trial], **options: Any) -> Any:
    """The trials as Optuna holds them. A failure counts as the worst result, to be avoided."""
    space, rises = study.plan.vary, study.headline.sign > 0
    mirror = optuna.create_study(direction="maximize" if rises else "minimize", **options)
    distributions = _distributions(optuna, space)
    figures = [getattr(trial, study.headline.name) for trial in trials]
    worst = (min if rises else max)((each for each in figures if each is not None), default=0)
    for trial, figure in zip(trials, figures, strict=True):
        at = trial.positions
        params = {
            key: axis.index(at[key]) if isinstance(axis, Choices) else at[key]
            for key, axis in space.items()
        }
        mirror.add_trial(
            optuna.trial.create_trial(
                value=worst if figure is None else figure,
                params=params,
                distributions=distributions,
                intermediate_values=trial.curve,
            )
        )
    return mirror


def _distributions(optuna: Any, space: Space) -> dict[str, Any]:
    kinds = optuna.distributions
    return {
        key: kinds.CategoricalDistribution(range(len(axis.choices)))
        if isinstance(axis, Choices)
        else kinds.FloatDistribution(0, 1)
        for key, axis in space.items()
    }


@contextlib.contextmanager
def quiet_optuna() -> Iterator[Any]:
    try:
        optuna = importlib.import_module("optuna")
    except ImportError:
        raise FourfError('tpe, gp and pruning need Optuna: pip install "fourf[sweeps]"') from None
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield optuna
    finally:
        optuna.logging.set_verbosity(verbosity)
