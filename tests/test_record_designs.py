from pathlib import Path

import pytest

import fourf

ROOT = Path(__file__).parents[1]
TRAINED = ["best-mnist", "best-fashion-mnist", "best-cifar-10", "best-ocnn"]


@pytest.mark.parametrize("name", TRAINED)
def test_a_design_for_a_record_can_be_built(name):
    path = ROOT / "models" / name / "design.toml"
    design, network = fourf.read_design(path), fourf.build(path)
    assert fourf.check(path).findings == []
    (cell,) = (stage.settings for stage in network.all_stages if stage.response_scale)
    assert (cell.law, cell.saturation, cell.optical_depth) == ("thick", None, None)
    assert cell.length >= 1e-3
    assert cell.temperature <= 373.15
    assert (design.laser.highest_power or design.laser.power) <= 1
    assert design.readout.noise
    assert design.readout.exposure <= 1e-3
    assert all(each.settings.device.part for each in (network.encoder, *network.masks))
    if name != "best-ocnn":  # that one keeps its paper's DMDs and electronic layer
        assert network.all_optical
        assert {mask.settings.modulates for mask in network.masks} == {"phase"}
        fourier, *layers = network.masks
        assert [mask.in_fourier_plane for mask in (fourier, *layers)] == [True] + 5 * [False]
        assert all(max(layer.settings.pixels) <= 200 for layer in layers)
        assert design.task.efficiency_floor * design.input.device.reflectivity > 1e-4
