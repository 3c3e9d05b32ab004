"""Twins that are built by hand, as files and as benches to simulate on."""

import csv
import math

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import fourf
from fourf import FourfError
from fourf.cli.commands import app
from fourf.reporting.twin_sections import run_elements
from fourf.runs.atomic_file_io import write_checked

VIEW = torch.tensor([[-2e-4, 2e-4]] * 2, dtype=torch.float64)
DOUBLED = {"readout": {"gain": torch.full((4, 4), math.log(2)), "edges": VIEW}}
GROWN = {name: {"pixels": [30, 36]} for name in ("layer 1", "layer 2")}
QUICK = {"split": "validation", "noise": False}


def test_a_stored_twin_with_an_even_gain_of_two_doubles_the_efficiency(run, make_twin, tmp_path):
    make_twin(run, DOUBLED).save(tmp_path / "t.safetensors")
    plain = fourf.evaluate(run, oversample=1, **QUICK)
    scored = fourf.evaluate(run, twin=tmp_path / "t.safetensors", **QUICK)
    assert scored.efficiency == pytest.approx(2 * plain.efficiency, rel=1e-4)
    assert (scored.twin, plain.twin, scored.oversample) == (True, False, 1)


def test_a_calibration_takes_its_own_twin_at_the_sampling_of_its_fit(
    run, make_twin, make_calibration
):
    calibrated = make_calibration(run, {}, make_twin(run, DOUBLED, oversample=2))
    own = fourf.evaluate(calibrated, overrides={"laser.power": "2 mW"}, **QUICK)
    flawless = fourf.evaluate(calibrated, twin=False, oversample=2, **QUICK)
    assert (own.oversample, flawless.twin) == (2, False)
    assert own.efficiency == pytest.approx(2 * flawless.efficiency, rel=1e-4)
    command = ["eval", str(calibrated.folder), "--oversample", "1"]
    assert "(simulated on a twin)" in CliRunner().invoke(app, command).output
    assert "(simulated)" in CliRunner().invoke(app, [*command, "--no-twin"]).output


def test_only_masks_that_were_made_for_a_twin_meet_its_flatness_and_moved_readout(run, make_twin):
    twin = make_twin(run, {"layer 1": {"flatness": torch.ones(16, 16)}}, {"readout.shift_x": 4e-5})
    for calibrated in (True, False):
        network = twin.built(run, calibrated)[1]
        assert network.masks[0].measured.wavefront((16, 16)).mean() == calibrated
        assert float(network.readout.errors.get("shift_x", 0)) == 4e-5 * calibrated


def test_errors_add_to_the_twins_own_and_one_rms_is_shared_by_twelve_modes(run, make_twin):
    errors = {"layer 1.aberration": [0.1, 0.2], "layer 1.shift_x": 1e-5}
    network = make_twin(run, errors=errors).built(run)[1]
    with network.perturbed({"layer 1.aberration": 0.3 * 12**0.5, "layer 1.shift_x": 2e-5}):
        found = network.masks[0].errors
    assert found["aberration"].tolist() == pytest.approx([0.4, 0.5] + [0.3] * 10)
    assert found["shift_x"].item() == pytest.approx(3e-5)
    assert network.masks[0].errors["shift_x"].item() == 1e-5


def test_a_tolerance_takes_no_more_of_the_beam_than_the_twin_has_left(run, make_twin):
    twin = make_twin(run, errors={"laser.falloff": 0.7})
    study = fourf.tolerance(run, twin=twin, images=8, only=["falloff"])
    assert study.twin
    assert study.errors[0].curve[-1][0] < 0.3


def test_enlarged_masks_draw_no_warning_that_their_source_did_not(make_run, make_calibration):
    source = make_run({"pixels": 12}, {"pixels": 12})
    assert not fourf.check(source).findings
    assert fourf.check(make_run(*GROWN.values())).findings
    assert not fourf.check(make_calibration(source, GROWN)).findings


def test_a_poor_twin_is_warned_of(run, make_twin):
    with pytest.warns(UserWarning, match="30% of its bench's frames"):
        fourf.evaluate(run, twin=make_twin(run, misfit=0.3), **QUICK)


@pytest.mark.parametrize(
    ("maps", "figures", "message"),
    [
        ({"layer 1": {"warps": torch.zeros(6, 6)}}, {}, "no map 'warps'.*'warp'"),
        ({"layer 1": {"curvature": torch.zeros(4)}}, {}, r"is \[4\], and should be \[5\]"),
        ({"layer 1": {"flatness": torch.zeros(8, 8)}}, {}, r"should be \[16, 16\]"),
        ({"layer 1": {"echo": torch.tensor(math.nan)}}, {}, "finite"),
        ({"layer 9": {"echo": torch.zeros(())}}, {}, "'layer 9', which is none"),
        ({"free-space 1": {"echo": torch.zeros(())}}, {}, "no modulator"),
        ({"readout": {"gain": torch.zeros(4, 4)}}, {}, "edges"),
        ({}, {"keys": {"layer 1": {"pixels": [16000, 16000]}}}, "16000"),
        ({}, {"keys": {"layer 1": {"kind": "iris"}}}, "no key 'kind'"),
        ({}, {"keys": {"layer 1": {"device": {"curve": "a.csv"}}}}, "names a file"),
        ({}, {"errors": {"layer 1.crosstalk": 1e9}}, "no bench has"),
        ({}, {"errors": {"layer 1.rotation": (0.1, 0.2)}}, "2 terms"),
        ({}, {"errors": {"layer 1.gap": 0.1}}, "no error"),
        ({}, {"oversample": 1000}, "damaged"),
    ],
)
def test_a_twin_file_that_makes_no_sense_is_refused(
    run, make_twin, tmp_path, maps, figures, message
):
    tensors = {f"{part}/{name}": each for part in maps for name, each in maps[part].items()}
    figures = make_twin(run).figures.model_copy(update=figures)
    write_checked(tmp_path / "twin.safetensors", tensors, "twin", figures)
    with pytest.raises(FourfError, match=message):
        fourf.evaluate(run, twin=tmp_path)


def test_other_files_and_the_twins_of_other_designs_are_refused(run, make_run, make_twin, tmp_path):
    make_twin(run, DOUBLED).save(cut := tmp_path / "cut")
    cut.write_bytes(cut.read_bytes()[:-9])
    for source, message in (
        (cut, "damaged"),
        (run.folder, "holds no twin"),
        (run.folder / "weights.safetensors", "is no twin"),
        (make_twin(make_run(**{"free-space.distance": "6 mm"})), "5 mm in the run and 6 mm"),
        (make_twin(make_run(**{"laser.wavelength": "633 nm"})), "wavelength"),
    ):
        with pytest.raises(FourfError, match=message):
            fourf.evaluate(run, twin=source)


@pytest.mark.usefixtures("draft_figures")
def test_the_charts_of_known_maps_hold_their_closed_forms(run, make_twin, make_calibration):
    layer = {"curvature": torch.tensor([0, 3.0, 0, 0, 0]), "curve": torch.tensor([0, 0.4, 0, 0, 0])}
    maps = DOUBLED | {"layer 1": layer, "input": {"beam": torch.full((6, 6), math.log(0.5))}}
    calibrated = make_calibration(run, {}, make_twin(run, maps, {"layer 1.unmodulated": 0.04}))
    network = fourf.open_twin(calibrated).built(calibrated)[1]
    elements = run_elements(calibrated, network)
    charts = [each for each in elements if hasattr(each, "table")]
    tables = {c.title: list(csv.reader(c.table.decode().splitlines()))[1:] for c in charts}

    def numbers(title, part, first=4):
        return np.array([row[first:] for row in tables[title] if row[0] == part], float)

    assert np.allclose(numbers("Beam", "input"), 0.25, atol=1e-4)
    assert np.allclose(numbers("Camera gain", "camera"), 2, atol=1e-3)
    assert np.allclose(numbers("Cover glass", "layer 1"), 4, atol=1e-3)
    assert np.allclose(numbers("Wavefronts", "layer 1"), 3 * np.arange(-15, 16, 2) / 16, atol=1e-3)
    grey, _, phase = numbers("Response curves", "layer 1", 1).T
    assert np.allclose(phase, grey * math.tau / 256 + 0.4 * np.sin(math.pi * grey / 255), atol=1e-4)
    rows = [row for each in elements for row in getattr(each, "rows", ())]
    assert ("calibrated", "87.50", "320") in rows
    assert ("layer 1", "unmodulated", "4 %, before its maps") in rows
