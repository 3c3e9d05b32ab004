import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

import fourf
from fourf.analysis.data_and_design_of_run import data_for, level_batch
from fourf.analysis.mean_metrics_over_split import score
from fourf.analysis.untrained_baselines import baselines
from fourf.data import Split
from fourf.design.schema import Augment, TaskSettings, Training
from fourf.devices.camera import photon_energy
from fourf.nn import Measurement
from fourf.tasks import task_for
from fourf.training.seeded_batches_and_noise import Batches

CPU = torch.device("cpu")
RELAY = {
    "stages": [{"kind": "relay", "focal_length": "100 mm"}],
    "readout": {"pixels": 8, "pitch": "32 um"},
    "task.gamma": 2,
}
COLOURS = {
    "data": "colour-digits",
    "input.colour": "wavelengths",
    "input.wavelengths": ["633 nm", "532 nm", "450 nm"],
}


def relayed(overrides):
    design = fourf.read_design("imager", {**RELAY, **overrides})
    data = fourf.load_data(design.data, design.input.pixels, design.target_spec)
    network, task = fourf.build(design).eval(), task_for(design.task)
    task.fit_output_scale(network, *level_batch(data))
    return score(network, task, data.validation, 16), network


@pytest.mark.parametrize("colours", [{}, COLOURS, {"data": "colour-digits"}])
def test_a_4f_relay_is_a_perfect_imager_of_the_inverted_intensity(colours):
    figures, network = relayed({**colours, "task.inverted": True})
    assert figures["psnr"] > 80
    assert (figures["ssim"], figures["correlation"]) == pytest.approx((1, 1), abs=1e-4)
    assert network.readout.white.item() == pytest.approx(1e-3 / 256e-6**2, 1e-4)
    assert 0.93 < figures["efficiency"] < 1
    assert relayed(colours)[0]["psnr"] < 25


def test_a_dimmer_image_stays_dimmer(imager, images):
    network = imager.network()
    assert (network(images / 2).sum() / network(images).sum()).item() == pytest.approx(0.25, 0.03)


def test_a_camera_bins_its_own_pixels_and_conserves_the_power():
    camera = {"readout": {"camera": "cs165mu", "binning": 5, "pixels": [20, 24]}}
    network = fourf.build("imager", {**RELAY, **camera}).eval()
    measured = network.measure(torch.ones(1, 8, 8))
    assert measured.scores.shape == (1, 20, 24)
    assert measured.efficiencies.sum().item() == pytest.approx(1, 1e-4)
    assert measured.efficiencies.max().item() == pytest.approx((5 * 3.45 / 256) ** 2, 1e-4)


def test_an_offset_readout_sees_the_light_beside_the_axis():
    network = fourf.build("imager", {**RELAY, "readout.offset": ["0 um", "64 um"]})
    assert (network(torch.ones(1, 8, 8))[0, 0] > 0.5).tolist() == [True] * 6 + [False] * 2


def test_an_ideal_plane_counts_photons():
    network = fourf.build("imager", {**RELAY, "laser.power": "1 nW"}).eval()
    network.readout.noisy = True
    photons = 1e-9 * 1e-4 / photon_energy(532e-9) / 64
    assert network(torch.ones(200, 8, 8)).std().item() == pytest.approx(photons**-0.5, 0.03)


@given(st.integers(0, 999), st.integers(2, 12), st.integers(2, 12))
def test_the_figures_follow_their_definitions(seed, rows, columns):
    found, true = np.random.default_rng(seed).random((2, rows, columns))
    task, shares = task_for(TaskSettings(kind="image")), torch.full((1, rows * columns), 1e-3)
    rows_of = task.metrics(Measurement(torch.tensor(found[None]), shares), torch.tensor(true[None]))
    figures = task.summarise({name: each.mean(0) for name, each in rows_of.items()})
    window = min(rows, 7), min(columns, 7)
    x, y = (
        sliding_window_view(each, window).reshape(-1, math.prod(window)) for each in (found, true)
    )
    covariance = (x * y).mean(1) - x.mean(1) * y.mean(1)
    ssim = (2 * x.mean(1) * y.mean(1) + 1e-4) * (2 * covariance + 9e-4)
    ssim /= (x.mean(1) ** 2 + y.mean(1) ** 2 + 1e-4) * (x.var(1) + y.var(1) + 9e-4)
    assert figures == pytest.approx(
        {
            "psnr": -10 * np.log10(np.mean((found - true) ** 2)),
            "ssim": ssim.mean(),
            "correlation": np.corrcoef(found.ravel(), true.ravel())[0, 1],
            "efficiency": 1e-3 * (true > 0.1 * true.max()).sum(),
            "loss": np.mean((found - true) ** 2),
        }
    )


@pytest.mark.parametrize(("name", "lead"), [("imager", 3), ("hologram", 10)])
def test_a_preset_beats_its_trivial_controls(name, lead, request):
    run = request.getfixturevalue(name)
    controls = baselines(run.design, data_for(run), run.network())
    best = max(-10 * math.log10(each.squared_errors.mean()) for each in controls)
    assert len(controls) == 2
    assert fourf.evaluate(run).psnr > best + lead


def test_a_hologram_of_a_users_picture_is_upright_and_keeps_its_proportions(tmp_path):
    picture = np.zeros((16, 32), np.uint8)
    picture[2:8, 4:10] = 255
    Image.fromarray(picture).save(tmp_path / "spot.png")
    run = fourf.train("hologram", tmp_path / "run", data=tmp_path / "spot.png", steps=100)
    (found,) = fourf.predict(run, out=tmp_path)
    saved = np.asarray(Image.open(found.output)) / 65535
    assert saved == pytest.approx(found.picture.clip(0, 1), abs=1e-4)
    assert saved[20:32, 8:20].sum() > 0.8 * saved.sum()
    with pytest.raises(fourf.FourfError, match="exists already"):
        fourf.predict(run, out=tmp_path)
    Image.fromarray(picture[::-1]).save(tmp_path / "spot.png")
    with pytest.raises(fourf.FourfError, match="has changed"):
        fourf.evaluate(run)


def test_a_gaussian_beam_is_a_fault_for_an_image_but_not_for_beam_shaping():
    waists = {"imager": "100 um", "hologram": "400 um"}
    checks = (fourf.check(name, overrides={"laser.waist": each}) for name, each in waists.items())
    assert [[found.rule for found in each.findings] for each in checks] == [["beam"], []]


def test_a_tiny_error_costs_a_hologram_nothing_and_a_shift_half_a_decibel(hologram):
    network, task = hologram.network(), task_for(hologram.design.task)
    split = data_for(hologram).validation
    study = fourf.tolerance(hologram, only="readout.shift")
    tiny = dict.fromkeys(network.error_names(), 1e-12)
    assert score(network, task, split, None, [tiny])["psnr"] == pytest.approx(study.psnr, abs=0.01)
    shifted = [
        {f"readout.shift_{axis}": sign * study.errors[0].one_point}
        for axis in "xy"
        for sign in (1, -1)
    ]
    assert study.psnr - score(network, task, split, None, shifted)["psnr"] == pytest.approx(
        0.5, 0.3
    )


def test_white_is_set_anew_on_another_bench_and_kept_through_the_budget(hologram):
    nominal = fourf.evaluate(hologram).psnr
    assert fourf.evaluate(hologram, overrides={"laser.power": "9 mW"}).psnr == pytest.approx(
        nominal, 1e-3
    )
    points = fourf.budget(hologram).accuracy_against_power
    assert points[0].psnr == pytest.approx(nominal, abs=0.05)
    assert points[-1].psnr < nominal - 10


def test_a_prediction_on_another_bench_is_the_picture_that_is_scored_there(hologram):
    changed = {"free-space.distance": "37 mm", "laser.power": "9 mW"}
    target = data_for(hologram).test.labels.numpy().reshape(64, 2, 64, 2).mean((1, 3))
    (own,), (moved,) = fourf.predict(hologram), fourf.predict(hologram, overrides=changed)
    psnrs = [-10 * np.log10(np.mean((each.picture - target) ** 2)) for each in (own, moved)]
    assert psnrs[1] == pytest.approx(fourf.evaluate(hologram, overrides=changed).psnr, abs=0.05)
    assert psnrs[1] < psnrs[0] - 3


def test_targets_move_with_their_images_whatever_their_size():
    image = torch.zeros(1, 1, 16, 16)
    image[..., 5:8, 3:7] = 1
    split = Split(image, image.repeat_interleave(2, 2).repeat_interleave(2, 3))
    recipe = Training(batch=20, augment=Augment(shift=2, mirror=True))
    images, targets = Batches(split, recipe, CPU, moves_targets=True)(0)
    assert torch.nn.functional.avg_pool2d(targets, 2).allclose(images, atol=1e-5)
    assert len(images.unique(dim=0)) > 10


def test_pairs_train_and_are_moved_only_if_they_have_the_same_proportions(digits, tmp_path):
    images = digits.train.batch(slice(30))[0]
    augment = {"training.augment.shift": 1}
    pairs = torch.utils.data.TensorDataset(images, images.flip(2))
    run = fourf.train("imager", tmp_path / "a", data=pairs, steps=1, overrides=augment)
    inputs, targets = data_for(fourf.open_run(run.folder)).test.batch(slice(None))
    assert targets.allclose(inputs.flip(2))
    with pytest.raises(fourf.FourfError, match=r'task\.target = "data" cannot use'):
        fourf.evaluate(run, "digits")
    wide = torch.utils.data.TensorDataset(images, images[:, :, :4])
    with pytest.raises(fourf.FourfError, match="same proportions"):
        fourf.train("imager", tmp_path / "b", data=wide, overrides=augment)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"training.augment.shift": 1}, "one fixed picture"),
        ({"task.target": "logo.png"}, "name a fixed picture as the data"),
        ({"task.target": "input"}, "holds one picture"),
        ({"readout.camera": "cs165mu"}, "its own pitch"),
        ({"readout.pitch": None}, "give a camera, or the pitch"),
        ({"task": {}}, 'cannot use readout.kind = "image"'),
        ({"data": torch.zeros(4, 4)}, "the targets are black"),
    ],
)
def test_what_cannot_be_right_is_refused(overrides, cause, tmp_path):
    with pytest.raises(fourf.FourfError, match=cause):
        fourf.train("hologram", tmp_path / "run", overrides=overrides)
