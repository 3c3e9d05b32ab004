from dataclasses import replace

import torch

import fourf
from fourf.data import Split
from fourf.lab.calibration import light_matching, retraining
from fourf.lab.simulated_bench_optics import BenchModel

ERRORS = {"layer 1.shift_x": 11e-6, "layer 2.phase_depth": 0.12, "free-space 2.gap": 2e-3}


def test_matching_restores_the_designed_scores_and_reads_no_label(diffractive, digits, monkeypatch):
    monkeypatch.setattr(light_matching, "LONG_TRAINING", 0)
    twin, images = BenchModel(diffractive), digits.validation.batch(slice(64))[0]
    designed = twin.network(images).detach()

    def distance():
        with twin.perturbed(ERRORS), torch.no_grad():
            return (twin.network(images) - designed).norm()

    def light():
        return twin.network.illumination(images, errors=ERRORS).intensity.sum().item()

    before, brightness = distance(), light()
    unlabelled = replace(digits, train=Split(digits.train.images, 0 * digits.train.labels))
    design = retraining.recipe(twin, ERRORS, unlabelled, steps=150)
    retraining.retrain(twin, ERRORS, design, unlabelled, fourf.Callback())
    assert distance() < 0.15 * before
    assert light() > 0.9 * brightness


def test_only_long_trained_phase_masks_are_matched(diffractive, convolutional, monkeypatch):
    phases, mirrors = BenchModel(diffractive), BenchModel(convolutional)
    assert retraining.twin_steps(phases) * 32 == retraining.TWIN_IMAGES
    monkeypatch.setattr(light_matching, "LONG_TRAINING", 0)
    assert retraining.twin_steps(phases) == light_matching.STEPS
    assert not light_matching.suits(mirrors)


def test_a_short_second_round_is_matched_since_its_first_may_have_been_long(diffractive):
    second = replace(diffractive, record=diffractive.record.model_copy(update={"init": "first"}))
    assert light_matching.suits(BenchModel(second))
    assert not light_matching.suits(BenchModel(diffractive))
