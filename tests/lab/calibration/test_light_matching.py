import shutil
from dataclasses import replace

import torch

import fourf
from fourf.data import Split
from fourf.lab.benches.virtual_default_table import DefaultTable
from fourf.lab.calibration import light_matching, retraining
from fourf.lab.calibration.methods import Methods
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


def test_a_trim_removes_the_bias_of_a_fault_that_the_twin_lacks(
    diffractive, digits, aligned, short_calibration, monkeypatch, tmp_path
):
    monkeypatch.setattr(light_matching, "LONG_TRAINING", 0)
    images, biases = digits.validation.batch(slice(48))[0], []
    on_camera, trim = DefaultTable._on_camera, Methods._trim

    def shaded(table, acquisition):
        light = on_camera(table, acquisition)
        return light * torch.linspace(0.85, 1.15, light.shape[-1])

    def bias_on_the_bench(session, errors):
        findings = session.findings.model_copy(update={"errors": errors})
        exposure = session.twin.exposure(session.camera, images, errors)
        light = retraining._measured_light(session, images, exposure, findings)
        scores = session.twin.network.readout(light) - diffractive.network()(images)
        return scores.mean(0).std().item()

    def watched(methods, errors, design, frames):
        biases.append(bias_on_the_bench(methods.session, errors))
        trim(methods, errors, design, frames)
        biases.append(bias_on_the_bench(methods.session, errors))

    monkeypatch.setattr(DefaultTable, "_on_camera", shaded)
    monkeypatch.setattr(Methods, "_trim", watched)
    bench = shutil.copy(aligned[0], tmp_path)
    fourf.calibrate(diffractive, bench, tmp_path / "run", method="twin", steps=200)
    assert biases[1] < 0.5 * biases[0]
