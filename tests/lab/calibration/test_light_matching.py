import shutil
from dataclasses import replace

import torch
from torch.nn.functional import cross_entropy

import fourf
from fourf.data import Split
from fourf.lab.benches.bench_file import opened
from fourf.lab.benches.virtual_default_table import DefaultTable
from fourf.lab.calibration import light_matching, retraining
from fourf.lab.calibration.bench_in_the_loop import BenchLight
from fourf.lab.calibration.methods import Methods
from fourf.lab.drift import DriftTracker
from fourf.lab.frame_acquisition import BenchSession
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


def test_the_images_of_earlier_rounds_count_towards_a_long_training(
    diffractive, monkeypatch, tmp_path
):
    second = fourf.train(diffractive.design, out=tmp_path, init=diffractive, steps=2)
    assert second.trained_images == (120 + 2) * 32
    assert not light_matching.suits(BenchModel(second))
    monkeypatch.setattr(light_matching, "LONG_TRAINING", 121 * 32)
    assert light_matching.suits(BenchModel(second))
    assert not light_matching.suits(BenchModel(diffractive))


def test_masks_that_follow_drift_still_make_up_for_the_faults_of_the_bench(
    diffractive, digits, aligned, short_calibration, monkeypatch, tmp_path
):
    bench, (images, labels) = shutil.copy(aligned[0], tmp_path), digits.train.batch(slice(128))
    fourf.calibrate(diffractive, bench, tmp_path / "run", method="twin", steps=40)
    run = fourf.open_run(tmp_path / "run")

    def loss(tracker):
        with tracker.session.twin.perturbed(tracker.errors), torch.no_grad():
            return cross_entropy(tracker.session.twin.network(images), labels).item()

    for long_training in (light_matching.LONG_TRAINING, 0):  # on labels, and by light matching
        monkeypatch.setattr(light_matching, "LONG_TRAINING", long_training)
        with opened(bench, run) as connected:
            tracker = DriftTracker(BenchSession(run, connected), digits)
            calibrated = loss(tracker)
            tracker.errors["layer 2.shift_x"] += 0.7 * run.network().masks[1].settings.pitch
            crept = loss(tracker)
            tracker._adapt_masks()
            assert loss(tracker) - calibrated < 0.4 * (crept - calibrated)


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
        light = BenchLight(session, exposure, findings).of(images)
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


def test_a_trim_is_as_coarse_as_most_of_the_training_and_leaves_the_twin_fine(
    diffractive, aligned, short_calibration, monkeypatch, tmp_path
):
    monkeypatch.setattr(light_matching, "LONG_TRAINING", 0)
    keys = {"training.oversample": 1, "training.finer": 0.5}
    run = fourf.train(diffractive.design, tmp_path / "a", init=diffractive, steps=2, overrides=keys)
    samplings, trim = [], Methods._trim

    def watched(methods, *arguments):
        network = methods.session.twin.network
        with network.readout.register_forward_pre_hook(
            lambda *_: samplings.append(network.oversample)
        ):
            trim(methods, *arguments)
        samplings.append(network.oversample)

    monkeypatch.setattr(Methods, "_trim", watched)
    fourf.calibrate(run, shutil.copy(aligned[0], tmp_path), tmp_path / "b", method="twin", steps=6)
    measured, simulated, *steps, afterwards = samplings
    assert (measured, simulated, set(steps), afterwards) == (1, 1, {1}, 2)
