import math

import pytest
import torch

import fourf
from fourf.lab.simulated_bench_optics import BenchModel
from fourf.lab.twin.fault_ranking import ranked_faults
from fourf.twins.measured_plane import blank_maps

SHIFT = {"layer 1.shift_y": 0.0, "layer 1.shift_x": 16e-6}
TILT = 12.0
"""The radians from the middle of a layer to its edge."""


@pytest.fixture
def model(diffractive):
    plain = BenchModel(diffractive)
    return BenchModel(diffractive, plain.built_keys(None, {}))


def tilted(model):
    maps = {each.name: blank_maps(each) for each in model.modulators.values()}
    maps["layer 2"]["curvature"][1] = TILT
    model.use_maps(maps)
    return maps


def test_a_named_error_costs_the_same_whatever_the_maps_hold(model, digits):
    (alone,) = ranked_faults(model, SHIFT, digits.validation)
    maps = tilted(model)
    faults = {each.name: each for each in ranked_faults(model, SHIFT, digits.validation)}
    assert faults["layer 1.shift"] == alone
    assert alone.cost > 0.05
    assert model.maps is maps
    assert model.displays["layer 2"].measured is not None


def test_the_maps_of_a_modulator_are_one_fault_that_costs_what_a_tilted_mask_does(
    diffractive, model, digits
):
    tilted(model)
    faults = ranked_faults(model, {"layer 2.crosstalk": 0.01}, digits.validation)
    assert [each.error for each in faults] == ["maps"] * 3
    assert faults[0].element == "layer 2"
    assert faults[0].size == pytest.approx(TILT / math.sqrt(3) / (2 * math.pi), rel=0.01)

    network, (images, labels) = fourf.load(diffractive), digits.validation.batch(slice(None))
    with torch.no_grad():
        before = (network(images).argmax(1) == labels).float().mean().item()
        phase = network.masks[1].phase
        phase += TILT * ((2 * torch.arange(phase.shape[-1]) + 1) / phase.shape[-1] - 1)
        after = (network(images).argmax(1) == labels).float().mean().item()
    assert before - after > 0.3
    assert faults[0].cost == pytest.approx(before - after, abs=0.05)
