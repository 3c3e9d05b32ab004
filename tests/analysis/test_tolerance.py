import numpy as np
import pytest

import fourf
from fourf.analysis import tolerance
from fourf.analysis.mean_metrics_over_split import score
from fourf.tasks import task_for
from fourf.tasks.primary_metric import ACCURACY, NRMSE, PSNR


@pytest.mark.parametrize("size", [1e-3, 0.07, 0.4])
@pytest.mark.parametrize(("headline", "change"), [(ACCURACY, -0.01), (NRMSE, 0.01), (PSNR, -0.5)])
def test_the_search_finds_where_a_parabola_has_lost_one_point(size, headline, change):
    layer = fourf.nn.Layer(pixels=2, pitch="8 um")
    found = tolerance._study(
        layer,
        "phase_depth",
        0.1,
        0.9,
        headline,
        0.95,
        lambda errors: (np.mean([0.95 + change * (each / size) ** 2 for each in errors]), 0),
    )
    assert found.one_point == pytest.approx(size)
    assert found.typical_cost == pytest.approx(abs(change) * (0.1 / size) ** 2 / 3, rel=0.02)


@pytest.mark.parametrize("period", [0.1, 0.1 / 3, 0.1 / 12, 0.3, 0.9])
def test_a_size_that_is_a_whole_period_of_the_mask_is_not_taken_for_harmless(period):
    def figure(errors):
        return np.mean([0.9 - 0.8 * np.sin(np.pi * each / period) ** 2 for each in errors]), 0

    layer = fourf.nn.Layer(pixels=2, pitch="8 um")
    found = tolerance._study(layer, "phase_depth", 0.1, 0.9, ACCURACY, 0.9, figure)
    assert found.one_point == pytest.approx(period / np.pi * np.arcsin((1 / 80) ** 0.5), rel=0.05)
    turn = 2 * np.pi * 0.1 / period
    assert found.typical_cost == pytest.approx(0.4 * (1 - np.sin(turn) / turn), rel=0.15)
    figures = [value for _, value in found.curve]
    assert figures == sorted(figures, reverse=True)


def test_a_mean_that_fails_by_chance_does_not_prolong_the_search():
    scored = []

    def figure(errors):
        scored.append(errors)
        return 0.9 - 0.011 * (max(errors) > (0.2 if len(errors) > 1 else 0.8)), 0

    layer = fourf.nn.Layer(pixels=2, pitch="8 um")
    found = tolerance._study(layer, "phase_depth", 0.1, 0.9, ACCURACY, 0.9, figure)
    assert 0.15 < found.one_point < 0.3
    assert len(scored) <= 10


def test_close_calls_that_turn_by_chance_do_not_tighten_a_tolerance():
    """One point is truly lost at 0.1, and any error at all adds a scatter of about a point."""
    layer, dice = fourf.nn.Layer(pixels=2, pitch="8 um"), np.random.default_rng(0)

    def sizes_found(standard_error):
        def figure(errors):
            return 0.68 - np.mean(np.square(errors)) + dice.normal(-0.005, 0.008), standard_error

        studies = (
            tolerance._study(layer, "phase_depth", 0.1, 0.9, ACCURACY, 0.68, figure)
            for _ in range(100)
        )
        return np.array([study.one_point for study in studies])

    assert np.mean(sizes_found(0) < 0.04) > 0.3
    found = sizes_found(0.01)
    assert np.mean(found < 0.04) < 0.1
    assert np.median(found) == pytest.approx(0.1, rel=0.25)


def test_a_shift_of_a_fourier_mask_near_its_period_costs_what_smaller_shifts_do(trained, digits):
    (found,) = fourf.tolerance(trained, only="convolution.shift", oversample=1).errors
    network, task = trained.network(), task_for(trained.design.task)
    benches = [{"convolution.shift_x": x} for x in np.linspace(-60e-6, 60e-6, 30)]
    aligned, shifted = (
        score(network, task, digits.validation, benches=each)["accuracy"]
        for each in ([{}], benches)
    )
    assert found.typical_cost == pytest.approx(aligned - shifted, abs=0.12)
    assert found.typical_cost > 0.25


def test_each_plane_is_studied_and_the_tightest_comes_first(trained, digits):
    only = ["laser", "layer 1", "layer 3.rotation", "free-space 2", "readout.noise"]
    study = fourf.tolerance(trained, images=200, oversample=1, only=only)
    assert len(tolerance._sites(trained.network(), ())) == 32
    sites = {(each.element, each.error): each for each in study.errors}
    assert {
        ("layer 3", "rotation"),
        ("free-space 2", "gap"),
        ("laser", "wavelength"),
        ("layer 1", "phase_depth"),
        ("readout", "noise"),
    } < set(sites)
    assert study.errors[0].error == "shift"
    assert sites["laser", "power"].one_point is None
    margins = [each.one_point / each.typical for each in study.errors if each.one_point]
    assert margins == sorted(margins)
    far = [{"layer 1.shift_x": 4 * sites["layer 1", "shift"].one_point}]
    lost = score(trained.network(), task_for(trained.design.task), digits.validation, benches=far)
    assert lost["accuracy"] < study.accuracy - 0.02


@pytest.mark.usefixtures("one_sample_in_training")
def test_a_cell_has_a_temperature_and_a_tight_wavelength(tmp_path):
    run = fourf.train(
        "ocnn-series",
        tmp_path,
        data="digits",
        steps=60,
        overrides={
            "repeat.times": 1,
            "laser.power": "10 mW",
            "caesium-cell.temperature": "35 degC",
        },
    )
    study = fourf.tolerance(run, only=["temperature", "laser.wavelength"], oversample=1)
    found = {each.error: each for each in study.errors}
    assert set(found) == {"temperature", "wavelength"}
    assert 0.1 < found["temperature"].one_point < 20
    assert found["wavelength"].typical < 1e-12
