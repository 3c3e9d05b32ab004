import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import fourf
from fourf.analysis import sampling_convergence, sampling_probe
from fourf.analysis.sampling_convergence import Sampling
from fourf.data import Split
from fourf.tasks import task_for
from fourf.training.callback import Callback

PIXELS, PITCH, WAVELENGTH = 32, 8e-6, 532e-9
LAYER = {"kind": "layer", "pixels": PIXELS, "pitch": "8 um"}
SMALL = {"input.pixels": PIXELS, "readout.pixels": 16, "data": "ring", "training.steps": 250}
BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "convergence.py"

pytestmark = pytest.mark.filterwarnings("ignore:stage")


def gap(millimetres):
    return {"kind": "free-space", "distance": f"{millimetres} mm"}


def hologram(folder, *stages, **options):
    keys = {**SMALL, "stages": [LAYER, *stages], **options.pop("keys", {})}
    return fourf.train("hologram", folder, overrides=keys, **options)


def independent_psnr(run, distance, fine=12):
    """By a plain padded angular spectrum in NumPy, with 12 × 12 samples to a pixel."""
    phase = run.weights["stages.0.phase"].numpy().reshape(PIXELS, PIXELS)
    side = PIXELS * fine
    field = np.exp(1j * np.kron(phase, np.ones((fine, fine)))) * np.sqrt(1e-3) / (PIXELS * PITCH)
    frequency = np.fft.fftfreq(4 * side, PITCH / fine)
    axial = np.sqrt(np.maximum(WAVELENGTH**-2 - frequency[:, None] ** 2 - frequency**2, 1))
    stays = distance * np.maximum(abs(frequency[:, None]), abs(frequency)) / axial
    transfer = np.exp(2j * np.pi * distance * axial) * (stays < 2 * PIXELS * PITCH)
    light = np.fft.ifft2(np.fft.fft2(field, transfer.shape) * transfer)[:side, :side]
    picture = (abs(light) ** 2).reshape(16, -1, 16, side // 16).mean((1, 3))
    data = fourf.load_data(run.design.data, run.design.input.pixels, run.design.target_spec)
    target = task_for(run.design.task).on_pixels(data.test.batch(slice(1))[1], (16, 16))[0].numpy()
    return -10 * np.log10(np.mean((picture / run.weights["readout.white"].item() - target) ** 2))


@pytest.fixture(scope="module")
def near(tmp_path_factory):
    return hologram(tmp_path_factory.mktemp("near"), gap(2.5))


@pytest.fixture(scope="module")
def leaning(tmp_path_factory):
    """Masks that have learnt to use the errors of one sample to a pixel."""
    return hologram(tmp_path_factory.mktemp("leaning"), gap(2.5), keys={"training.oversample": 1})


def test_the_default_figure_of_a_near_gap_is_that_of_an_independent_simulation(near, leaning):
    for run in (near, leaning):
        found, expected = fourf.evaluate(run), independent_psnr(run, 2.5e-3)
        assert (found.oversample > 1, found.converged) == (True, True)
        assert found.psnr == pytest.approx(expected, abs=0.35)
        assert run.progress.history[-1].validation_psnr == pytest.approx(expected, abs=0.35)
    assert fourf.evaluate(leaning, oversample=1).psnr > expected + 3


def test_masks_trained_by_default_are_better_on_the_bench_than_those_that_lean(near, leaning):
    assert fourf.evaluate(near).psnr > fourf.evaluate(leaning).psnr + 2


def test_a_gap_in_two_parts_gets_the_figure_of_the_whole_gap(leaning):
    parts = [LAYER, gap(1.25), {"kind": "iris", "diameter": "20 mm"}, gap(1.25)]
    found = fourf.evaluate(leaning, overrides={"stages": parts})
    assert found.psnr == pytest.approx(fourf.evaluate(leaning).psnr, abs=0.4)


def test_a_run_that_stored_no_sampling_is_probed_by_every_command(leaning, tmp_path):
    old = replace(leaning, progress=leaning.progress.model_copy(update={"oversample": None}))
    expected = fourf.evaluate(leaning).psnr
    assert fourf.evaluate(old).psnr == pytest.approx(expected, abs=0.2)
    assert fourf.tolerance(old, only="power").psnr == pytest.approx(expected, abs=0.2)
    (default,), (fine,) = fourf.predict(old), fourf.predict(old, oversample=12)
    assert np.abs(default.picture - fine.picture).max() < 0.02


def test_a_stored_sampling_needs_no_probe_and_is_that_of_the_loaded_network(near, monkeypatch):
    monkeypatch.setattr(sampling_convergence, "_search", None)
    assert fourf.evaluate(near).oversample == fourf.load(near.folder).oversample > 1


def test_a_run_whose_sampling_rose_resumes_to_the_same_bits(near, tmp_path):
    class StopOnceFiner(Callback):
        def resampled(self, oversample):
            self.stop = True

    with pytest.raises(KeyboardInterrupt):
        hologram(tmp_path, gap(2.5), callback=StopOnceFiner())
    assert fourf.open_run(tmp_path).progress.oversample > 1
    resumed = fourf.train(tmp_path, tmp_path, resume=True)
    assert all(torch.equal(each, near.weights[name]) for name, each in resumed.weights.items())


def test_a_sweep_ranks_gaps_by_their_converged_figures(tmp_path):
    keys = {**SMALL, "stages": [LAYER, gap(5)], "training.oversample": 1, "training.steps": 100}
    gaps = {"free-space.distance": ["1.5 mm", "5 mm"]}
    ranking = fourf.sweep("hologram", tmp_path, gaps, overrides=keys).ranking
    for each in ranking:
        run = fourf.open_run(tmp_path / "trials" / f"{each.trials[0]:04}")
        expected = independent_psnr(run, run.design.stages[1].distance)
        assert each.psnr == pytest.approx(expected, abs=0.4)


def test_light_that_has_converged_stays_at_one_sample(tmp_path):
    keys = {"stages": [gap(60), LAYER, gap(60)], "readout.extent": "250 um"}
    keys |= {"training.learning_rates": {}, "task.efficiency_floor": 0}
    run = fourf.train("demo", tmp_path, steps=20, overrides=keys)
    assert (run.progress.oversample, run.progress.converged) == (1, True)


def test_the_choice_reads_no_test_image(trained, digits):
    poisoned = Split(torch.full(digits.test.images.shape, torch.nan), digits.test.labels)
    network, task = trained.network(), task_for(trained.design.task)
    found = [
        sampling_convergence.sampling_for_figures(network, task, data)
        for data in (digits, replace(digits, test=poisoned))
    ]
    assert found[0] == found[1] == Sampling(trained.progress.oversample, True)


@pytest.mark.parametrize(("bias", "passes"), [(0, True), (0.04, False)])
def test_more_images_tell_a_scatter_of_margins_from_a_bias(
    trained, digits, monkeypatch, bias, passes
):
    """Margins are even over ±1, so a shift of 0.01 in all of them is worth half a point."""

    def outputs(network, images, oversample):
        margin, scatter = images.flatten(1).T
        moved = margin + (0.04 * scatter + bias) / oversample
        return torch.stack([moved, 0 * moved, 0 * moved - 5], 1)

    draws = torch.rand(20_000, 1, 1, 2, generator=torch.Generator().manual_seed(0)) * 2 - 1
    data = replace(digits, validation=Split(draws, torch.zeros(len(draws), dtype=torch.long)))
    monkeypatch.setattr(sampling_probe, "noiseless_outputs", outputs)
    monkeypatch.setattr(sampling_probe, "FIGURE_TOLERANCE", 0.1)

    def found():
        network, task = trained.network(), task_for(trained.design.task)
        return sampling_convergence.sampling_for_figures(network, task, data, whole_split=False)

    assert (found() == Sampling(1, converged=True)) == passes
    monkeypatch.setattr(sampling_convergence, "LARGEST_PROBE_SHARE", 0)
    assert found().oversample > 1


def test_a_figure_that_cannot_converge_within_the_limits_says_so(leaning, monkeypatch):
    monkeypatch.setattr(
        sampling_convergence, "_fits", lambda network, oversample, *_: oversample <= 2
    )
    with pytest.warns(UserWarning, match="may not have converged: oversample 2"):
        found = fourf.evaluate(leaning, overrides={"laser.power": "2 mW"})
    assert found.converged is False


@pytest.mark.parametrize("seed", [2, 7, 24])
def test_a_random_design_gives_the_same_figure_at_twice_the_sampling(seed, tmp_path):
    benchmark = runpy.run_path(str(BENCHMARK))
    run = fourf.train(benchmark["random_design"](seed), tmp_path, steps=30)
    found = fourf.evaluate(run)
    change = benchmark["at_twice"](run, found.oversample) - found.figure
    assert abs(found.primary_metric.scale * change) <= 0.3
