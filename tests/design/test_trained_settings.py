import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fourf
from fourf import FourfError, nn
from fourf.design.rebuild_with_real_devices import as_built
from fourf.nn.readout import Illumination
from fourf.optics import Grid

DESIGN = {
    "data": "digits",
    "laser": {"wavelength": "894 nm", "trainable_power": True, "highest_power": "4 mW"},
    "input": {"pixels": 8, "pitch": "8 um"},
    "stages": [
        {
            "kind": "convolution",
            **{"focal_length": "7 mm", "pixels": 48, "pitch": "16 um", "window": "192 um"},
            **{"kernels": 4, "kernel_size": 3, "kernel_pitch": "8 um", "kernel_spacing": "96 um"},
            **{"free_phase": True, "kernel_scale": 0.3},
        },
        {"kind": "absorber", "optical_depth": 4, "saturation": "2 kW/m^2"},
        {"kind": "layer", "pixels": 24, "pitch": "8 um"},
        {"kind": "free-space", "distance": "4 mm"},
    ],
    "readout": {"extent": "192 um", "trainable_gain": True, "trainable_positions": True},
    "training": {"steps": 30, "batch": 16, "oversample": 1},
}


@pytest.fixture
def run(train_once, one_sample):
    return train_once(DESIGN, "trained-settings")


def test_every_setting_trains_and_the_network_stays_all_optical(run):
    network, first = run.network(), fourf.build(DESIGN)
    assert network.all_optical
    assert abs(network.encoder.beam.power / 1e-3 - 1) > 0.01
    assert abs(network.readout.gain / 30 - 1) > 0.01
    assert (network.readout.positions - first.readout.positions).abs().min() > 0
    assert network.masks[0].added_phase.std() > 0.01


def test_the_light_and_the_budget_have_the_trained_power(run):
    network = run.network()
    watts, budget = network.encoder.beam.power, fourf.budget(run)
    assert network.encoder(torch.ones(1, 8, 8)).power.item() == pytest.approx(watts, rel=1e-5)
    assert budget.laser_power == watts
    assert budget.consumers["laser"] == pytest.approx(10 * watts)
    assert watts in [point.watts for point in budget.accuracy_against_power]


def test_a_design_as_built_has_them_written_out_and_scores_alike(run, images, mismatch):
    network = run.network()
    design, built = as_built(run.design, network, {})
    assert design.laser.power == network.encoder.beam.power
    assert design.readout.gain == network.readout.gain
    assert torch.tensor(design.readout.positions, dtype=torch.double).equal(
        network.readout.positions
    )
    assert [name for name, _ in built.named_parameters()] == ["stages.0.phase", "stages.2.phase"]
    network.oversample = built.oversample = 4  # their windows, and so their samples, differ
    assert mismatch(built(images), network(images)) < 0.01


def test_an_export_has_them(run, tmp_path):
    fourf.export(run, "npz", tmp_path / "out", images=2, oversample=1)
    network, written = run.network(), fourf.read_design(tmp_path / "out/design.toml")
    assert (written.laser.power, written.laser.trainable_power) == (
        network.encoder.beam.power,
        False,
    )
    sheet = (tmp_path / "out/build-sheet.md").read_text("utf-8")
    assert f"| laser | | {fourf.units.power.show(written.laser.power)} |" in sheet
    assert "trainable" not in sheet
    with np.load(tmp_path / "out/bench.npz") as arrays:
        assert arrays["readout_centres"] == pytest.approx(network.readout.positions.numpy())
        watts = np.square(arrays["input_beam"]).sum() * 8e-6**2
    assert watts == pytest.approx(written.laser.power, rel=1e-5)


def test_a_value_that_is_given_anew_replaces_the_trained_one(run, images):
    def changed(keys):
        return run.network_on(fourf.read_design(run.design, keys), images)

    brighter = changed({"laser.power": "2 mW"})
    assert brighter.encoder.beam.power == pytest.approx(2e-3)
    assert brighter.readout.gain == run.network().readout.gain
    assert changed({"readout.gain": 7, "readout.trainable_gain": False}).readout.gain == 7
    with pytest.raises(FourfError, match=r"trained laser\.power"):
        changed({"laser.trainable_power": False})


@given(st.floats(-1e4, 1e4), st.integers(0, 100))
def test_no_weight_takes_the_power_over_its_limit_or_makes_detectors_meet(change, seed):
    network = fourf.build(DESIGN)
    moves = torch.randn(10, 2, generator=torch.Generator().manual_seed(seed))
    network.encoder.beam.power_change.detach().fill_(change)
    network.readout.position_changes.detach().copy_(change * moves)
    assert 0 < network.encoder(torch.ones(1, 8, 8)).power.item() <= 4e-3 * (1 + 1e-6)
    centres, side = network.readout.positions, network.readout.settings.side
    assert torch.pdist(centres, math.inf).min() >= side
    assert (
        centres.abs().amax(0) + side / 2 - 1e-10 <= torch.tensor(network.readout.window().size) / 2
    ).all()


def test_a_moved_detector_reads_a_ramp_at_its_own_centre():
    readout = nn.Detectors(extent="400 um", classes=4, size="80 um", trainable_positions=True)
    readout.position_changes.detach().normal_(std=3)
    grid = Grid((60, 60), 8e-6)
    ramp = 1 + 1e3 * grid.centres(0)[:, None] + 2e3 * grid.centres(1)
    scores = readout(Illumination(ramp[None, None].float(), grid, 532e-9))[0]
    expected = 1 + readout.positions @ torch.tensor([1e3, 2e3]).double()
    assert scores.tolist() == pytest.approx((30 * expected / expected.sum()).tolist(), rel=1e-5)


def test_a_free_phase_adds_to_that_of_kernels_whose_size_changes_nothing():
    def mask(**keys):
        torch.manual_seed(0)
        return fourf.build(DESIGN, {f"convolution.{k}": value for k, value in keys.items()}).masks[
            0
        ]

    plain, free = mask(free_phase=False, kernel_scale=1), mask()
    torch.testing.assert_close(free.kernels, 0.3 * plain.kernels)
    added = free.added_phase.detach().normal_()
    turned = torch.exp(1j * (free.pattern().phase - plain.pattern().phase - added))
    assert (turned - 1).abs().max() < 1e-3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"laser.highest_power": None}, "needs a highest_power"),
        ({"laser.power": "5 mW"}, "above its highest_power of 4 mW"),
        ({"laser.power": "4 mW"}, "start lower"),
        ({"readout.fill": 1}, "cannot move"),
    ],
)
def test_a_setting_with_no_room_to_train_is_refused(keys, message):
    with pytest.raises(FourfError, match=message):
        fourf.read_design(DESIGN, keys)
