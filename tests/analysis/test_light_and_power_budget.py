import math
from dataclasses import replace
from importlib import import_module

import pytest

import fourf


def test_the_light_that_is_left_is_the_product_of_what_each_stage_passes():
    budget = fourf.budget("ocnn")
    passes = {loss.stage: loss.passes for loss in budget.losses}
    assert passes["binary-filter"] == pytest.approx(0.255, abs=0.005)
    assert passes["relay"] == pytest.approx(1)
    assert math.exp(-1.38) < passes["caesium-cell"] < 1
    watts = 10e-3 * math.prod(passes.values())
    assert budget.photons == pytest.approx(watts * 0.1 * 134e-6 / 2.2205e-19, rel=1e-3)


def test_the_slowest_part_sets_the_rate_the_energy_and_the_operations():
    budget = fourf.budget("ocnn")
    assert (budget.frame_rate, budget.limited_by) == (34.8, "readout (cs165mu)")
    assert budget.watts == pytest.approx(1 + 0.1 + 5 + 5 + 1)
    assert budget.joules_per_image == pytest.approx(12.1 / 34.8)
    assert budget.operations_per_second == pytest.approx(256**2 * 32**2 * 34.8)
    quick = {"readout.camera.frame_rate": "1 MHz", "readout.exposure": "50 us"}
    fast = fourf.budget("ocnn", overrides=quick)
    assert (fast.frame_rate, fast.limited_by) == (9523, "input (dlp6500)")
    assert fourf.budget("ocnn-sequence").images_per_second == pytest.approx(34.8 / 8)


def test_a_mask_that_never_changes_sets_no_rate():
    assert fourf.budget("demo", overrides={"layer.device": "pluto-2"}).limited_by == "exposure"


def test_the_saturating_power_drives_the_last_cell_to_its_bend():
    power = fourf.budget("ocnn-series").saturating_power
    losses = fourf.budget("ocnn-series", overrides={"laser.power": f"{power} W"}).losses
    first, last = (loss.drive for loss in losses if loss.drive)
    assert last == pytest.approx(1, rel=0.01)
    assert first > 4


def test_scaling_a_linear_networks_light_gives_the_sweep_of_simulating_each_power(
    trained, monkeypatch
):
    run = replace(trained, progress=trained.progress.model_copy(update={"oversample": 1}))
    monkeypatch.setattr(
        import_module("fourf.analysis.light_and_power_budget"), "POWERS", (1, 1e-8, 1e-9)
    )
    scaled = fourf.budget(run).accuracy_against_power
    monkeypatch.setattr(fourf.nn.Network, "linear", False)
    simulated = fourf.budget(run).accuracy_against_power
    assert scaled[-1].accuracy < scaled[0].accuracy - 0.1
    assert [p.accuracy for p in scaled] == pytest.approx([p.accuracy for p in simulated], abs=0.01)
    assert [p.photons for p in scaled] == pytest.approx([p.photons for p in simulated], rel=1e-4)


def test_only_light_that_is_simulated_at_each_power_gets_fewer_images(trained, monkeypatch):
    run = replace(trained, progress=trained.progress.model_copy(update={"oversample": 1}))
    module = import_module("fourf.analysis.light_and_power_budget")
    largest = max(math.prod(plane.grid.shape) for plane in run.network().planes())
    monkeypatch.setattr(module, "POWERS", (1,))
    monkeypatch.setattr(module, "SWEEP_SAMPLES", 60 * largest)
    assert fourf.budget(run).accuracy_against_power[0].images == 180
    monkeypatch.setattr(fourf.nn.Network, "linear", False)
    assert fourf.budget(run).accuracy_against_power[0].images == 60


def test_accuracy_falls_to_chance_as_the_photons_run_out(trained):
    points = fourf.budget(trained).accuracy_against_power
    assert points[0].accuracy == pytest.approx(
        trained.progress.history[-1].validation_accuracy, abs=0.01
    )
    assert points[-1].accuracy < 0.2
    assert all(point.accuracy > 0.8 for point in points if point.photons > 1e4)
    assert points[0].photons / points[1].photons == pytest.approx(10, rel=1e-3)
