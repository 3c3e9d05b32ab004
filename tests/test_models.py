from pathlib import Path

import pytest

import fourf
from fourf.analysis.mean_metrics_over_split import score
from fourf.tasks import task_for
from fourf.training.single_step import FINER

MODELS = Path(__file__).parents[1] / "models"
pytestmark = pytest.mark.parametrize(
    "name", sorted(folder.name for folder in MODELS.glob("best-*"))
)


def test_a_model_was_made_by_the_preset_of_its_name(name):
    run = fourf.open_run(MODELS / name)
    assert run.finished
    recipe = {"training": None} if run.record.init else {}  # a later round has one of its own
    apart = {"description": "", **recipe}
    assert fourf.read_design(run.design, apart) == fourf.read_design(name, apart)


def test_a_model_scores_as_it_did_at_the_end_of_training(name, load_or_skip):
    run = fourf.open_run(MODELS / name)
    validation = load_or_skip(run.record.data).validation
    network = run.network()
    network.oversample = FINER if run.design.training.finer else 1  # as training last validated
    figures = score(network, task_for(run.design.task), validation, 1000)
    last, accuracy = run.progress.history[-1], figures["accuracy"]
    assert abs(accuracy - last.validation_accuracy) < 3 * (accuracy * (1 - accuracy) / 1000) ** 0.5
    assert figures["efficiency"] == pytest.approx(last.validation_efficiency, rel=0.05)
