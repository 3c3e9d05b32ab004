import statistics
import sys

import pytest

import fourf
from fourf.training import samplers
from fourf.training.samplers import is_hopeless, next_trial
from fourf.training.study import Study
from fourf.training.sweep_plan import planned

DESIGN = fourf.read_design("demo")


def played(vary, outcome, design=DESIGN, **options):
    """A study in which a formula stands in for training."""
    study = Study(plan=planned(design, vary, options, None))
    while trial := next_trial(study):
        figures = {"state": "finished", "loss": 0, "efficiency": 0, **outcome(trial.values)}
        study = study.with_trial(trial.model_copy(update=figures))
    return study


@pytest.mark.parametrize("sampler", ["grid", "random", "tpe"])
def test_a_small_space_is_covered_once_and_then_the_sweep_ends(sampler):
    vary = {"repeat.times": "1..5", "readout.differential": "true,false"}
    study = played(vary, lambda _: {"accuracy": 0.5}, sampler=sampler, trials=30)
    settings = sorted(tuple(trial.values.values()) for trial in study.trials)
    assert settings == [(times, both) for times in range(1, 6) for both in (False, True)]


@pytest.mark.parametrize(("sampler", "trials"), [("tpe", 40), ("gp", 13)])
def test_a_learning_sampler_gathers_round_the_peak(sampler, trials):
    def distance(study):
        chosen = study.trials[samplers.RANDOM_TRIALS :]
        return statistics.median(abs(trial.values["readout.gain"] - 70) for trial in chosen)

    def peak(values):
        return {"accuracy": 1 - (values["readout.gain"] / 100 - 0.7) ** 2}

    learnt, blind = (
        played({"readout.gain": "1..100"}, peak, sampler=each, trials=trials)
        for each in (sampler, "random")
    )
    assert distance(learnt) < distance(blind) / 2


def test_only_a_trial_below_the_median_is_hopeless():
    def outcome(values):
        return {"accuracy": 1, "curve": {250: values["repeat.times"] / 10}}

    study = played({"repeat.times": "1..5"}, outcome)
    assert [is_hopeless(study, {250: each}) for each in (0.29, 0.31)] == [True, False]
    assert not is_hopeless(played({"repeat.times": "1..3"}, outcome), {250: 0})


def test_where_less_is_better_the_trial_above_the_median_is_hopeless():
    def outcome(values):
        return {"nrmse": 1, "curve": {250: values["repeat.times"] / 10}}

    study = played({"repeat.times": "1..5"}, outcome, fourf.read_design("wavefront-sensor"))
    assert [is_hopeless(study, {250: each}) for each in (0.29, 0.31)] == [False, True]


def test_only_learning_and_pruning_need_optuna(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    vary = {"readout.gain": "1..100"}
    assert len(played(vary, lambda _: {"accuracy": 0.5}).trials) == 20
    for options in ({"sampler": "tpe"}, {"prune": True}):
        with pytest.raises(fourf.FourfError, match=r"fourf\[sweeps\]"):
            planned(DESIGN, vary, options, None)
