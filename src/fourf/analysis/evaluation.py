"""Evaluating a run's metrics on a split of its data."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from fourf.analysis.channel_figures import OF_EACH_CHANNEL, chosen_channel, mean_result
from fourf.analysis.check import refuse_errors
from fourf.analysis.data_and_design_of_run import (
    SPLITS,
    data_for,
    design_with_overrides,
    level_batch,
    level_images,
    refuse_unknown_split,
)
from fourf.analysis.mean_metrics_over_split import mean_metrics
from fourf.analysis.sampling_convergence import (
    Sampling,
    checked_oversample,
    given_sampling,
    sampling_for_figures,
)
from fourf.data import Dataset, DataSource
from fourf.design.files import read_design
from fourf.design.learning_rates_and_errors import drawn_errors, error_ranges
from fourf.design.memory_estimate import refuse_if_too_large
from fourf.design.schema import Design
from fourf.exceptions import FourfError
from fourf.kernels.compute_devices import DeviceName, compute_device
from fourf.nn import Network
from fourf.runs import Run, RunSource, open_run
from fourf.tasks import task_for
from fourf.tasks.primary_metric import OF_SOME_TASKS, ScoredResult
from fourf.twins import TwinChoice, on_twin

IMAGES_PER_BENCH = 50
BENCHES_FOR_ONE_IMAGE = 20
BENCH_SEED = 2**63
"""The seed of an evaluation's random errors. No training can have it, so no run has seen them."""


@dataclass(frozen=True, repr=False)
class Evaluation(ScoredResult):
    """A record of a run's simulated metrics. Those that its task does not have are None.

    Attributes:
        accuracy: For classes, the fraction of the images that are classified rightly.
        nrmse: For values, the root mean square error in standard deviations of the training split.
        r2: For values, the mean coefficient of determination.
        values: For each value, its ``rmse`` and ``mae`` in its own unit, and its ``r2``.
        psnr: For pictures, the peak signal-to-noise ratio in dB.
        ssim: For pictures, the structural similarity.
        correlation: For pictures, Pearson's correlation with the target.
        crosstalk: For a matrix, the power in the wrong outputs over that in the right ones, in dB.
        matrix: For a matrix, the share of each port's power in each output, as [outputs][ports].
        efficiency: The fraction of the light leaving the input that is put to use.
        loss: The mean of the task's loss.
        images: The number of images that were scored.
        data: The name of the data set.
        split: The name of the split.
        oversample: The samples of the light along each pixel.
        converged: Whether twice as many give the same figure, or None if the caller chose them.
        noise: Whether shot and read noise were drawn.
        all_optical: Whether nothing electronic computes.
        step: The training step of the weights.
        finished: Whether training has ended.
        twin: Whether the bench was a twin.
        channels: For several tasks, each one's `Evaluation` by name. Its own figures are the means.
    """

    r2: float | None = field(default=None, kw_only=True, metadata=OF_SOME_TASKS)
    values: dict[str, dict[str, float]] | None = field(
        default=None, kw_only=True, metadata=OF_SOME_TASKS
    )
    ssim: float | None = field(default=None, kw_only=True, metadata=OF_SOME_TASKS)
    correlation: float | None = field(default=None, kw_only=True, metadata=OF_SOME_TASKS)
    matrix: list[list[float]] | None = field(
        default=None, kw_only=True, repr=False, metadata=OF_SOME_TASKS
    )
    efficiency: float
    loss: float
    images: int
    data: str
    split: str
    oversample: int
    converged: bool | None
    noise: bool
    all_optical: bool
    step: int
    finished: bool
    twin: bool = False
    channels: "dict[str, Evaluation] | None" = field(default=None, metadata=OF_EACH_CHANNEL)


def prepare_to_score(
    network: Network,
    design: Design,
    dataset: Dataset,
    *,
    oversample: int | None = None,
    noise: bool = True,
    force: bool = False,
    run: Run | None = None,
    whole_split: bool = True,
) -> Sampling:
    """Check a network, set its oversampling and noise in place, and return the `Sampling` used.

    It raises an error for a bench that fails its check, sets the sampling at which the metrics
    converge, and turns the noise on. Every reported metric goes through here.

    Args:
        network: The network, on the device where it will be scored.
        design: Its design.
        dataset: Its data. The sampling is found from validation images, never from test images.
        oversample: Samples of the light along a pixel, in place of the automatic choice.
        noise: Whether to draw the shot noise of the light and the read noise of a camera.
        force: Whether an error of the check is only warned of.
        run: The run, if this is its own bench and data. A sampling stored with it is then used.
        whole_split: Whether a classifier's figure is to hold to the single image. A study of
            differences of a point or more is quicker without.
    """
    checked_oversample(oversample)
    refuse_errors(network, design, level_images(dataset), force)
    sampling = given_sampling(oversample, run, whole_split) or sampling_for_figures(
        network, task_for(design.task), dataset, whole_split=whole_split
    )
    return use_sampling(network, sampling, noise)


def on_changed_bench(
    run: Run, design: Design, dataset: Dataset, device: torch.device, **scoring: Any
) -> tuple[Network, Sampling]:
    """Return a run's masks on another design, ready to be scored, and the sampling that it uses.

    Exposures and a picture's white are set again from the data. `scoring` has the options of
    `prepare_to_score`.
    """
    network = run.network_on(design, level_images(dataset)).to(device)
    task = task_for(design.task)
    task.fit_output_scale(network, *level_batch(dataset), expose=False)
    sampling = prepare_to_score(network, design, dataset, **scoring)
    if sampling.oversample > 1:  # a picture's white, now from the converged light
        task.fit_output_scale(network, *level_batch(dataset), expose=False)
    return network, sampling


def use_sampling(network: Network, sampling: Sampling, noise: bool) -> Sampling:
    """Set a network's oversampling and noise in place, and return the same `Sampling`.

    It warns if that sampling has not converged.
    """
    refuse_if_too_large(network, sampling.oversample)
    network.oversample, network.readout.noisy = sampling.oversample, noise
    if sampling.converged is False:
        warnings.warn(sampling.warning, stacklevel=3)
    return sampling


def evaluate(
    run: RunSource,
    data: DataSource | None = None,
    *,
    channel: str | None = None,
    oversample: int | None = None,
    split: str = "test",
    noise: bool = True,
    errors: Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
    twin: TwinChoice = None,
    force: bool = False,
    device: DeviceName = None,
) -> Evaluation:
    """Simulate a run on a whole split of its data, and return its metrics as an `Evaluation`.

    By default the light is sampled finely enough to converge, and detector noise is included.

    Args:
        run: A run, or the path of its folder.
        data: A data set's name, path or object, in place of the run's own.
        channel: Of a run with several tasks, the one to score. By default, each in turn.
        oversample: Samples of the light along each pixel, from 1 to 16. By default, the fewest at
            which the figure has converged.
        split: ``"test"``, ``"validation"`` or ``"train"``.
        noise: Whether to draw the shot noise of the light and a camera's read noise. It is seeded.
        errors: Sizes of errors, such as ``{"layer.shift": "8 um"}``. Each is drawn evenly within
            ± its size, anew for every 50 images. The figure of one picture is a mean of 20 draws.
        overrides: Keys of the design to change, which puts the same masks on another bench.
        twin: A `Twin`, its file or a calibrated run, on whose bench to simulate. By default it is
            the one that the run holds, if any. With False the bench is flawless.
        force: Whether to score a bench in which the check finds an error.
        device: The torch device to compute on. By default a GPU, if there is one.

    Returns:
        The task's figures and the efficiency, with the sampling that gave them.

    Raises:
        FourfError: If the check finds an error in the bench, or an argument is wrong.
    """
    run, device = chosen_channel(open_run(run, data), channel, data), compute_device(device)
    if run.design.channels:
        options: dict[str, Any] = {"oversample": oversample, "split": split, "noise": noise}
        options |= {"errors": errors, "overrides": overrides, "twin": twin, "force": force}
        names = run.design.channel_names
        found = {name: evaluate(run, channel=name, device=device, **options) for name in names}
        sets, count = (
            ", ".join(e.data for e in found.values()),
            sum(e.images for e in found.values()),
        )
        return mean_result(found, data=sets, images=count)
    run = on_twin(run, twin)
    refuse_unknown_split(split)
    design, dataset = design_with_overrides(run, overrides), data_for(run, data, split == "test")
    if len(getattr(dataset, split)) == 0:
        others = " or ".join(name for name in SPLITS if len(getattr(dataset, name)))
        raise FourfError(
            f"{dataset.name} has no {split} image for {run.folder}", f"use --split {others}"
        )
    scoring: dict[str, Any] = {"oversample": oversample, "noise": noise, "force": force}
    if overrides:
        network, sampling = on_changed_bench(run, design, dataset, device, **scoring)
    else:
        network, own = run.network().to(device), run if data is None else None
        sampling = prepare_to_score(network, design, dataset, run=own, **scoring)
    task = task_for(design.task)
    images, drawn = getattr(dataset, split), {}
    for key, size in (errors or {}).items():
        if "." not in key:
            raise FourfError(f"{key!r} names no element", "write ELEMENT.ERROR, like layer.shift")
        drawn[f"training.errors.{key}"] = size
    ranges = error_ranges(network, read_design(design, {"training.errors": None, **drawn}).training)
    count = -(-len(images) // IMAGES_PER_BENCH) if len(images) > 1 else BENCHES_FOR_ONE_IMAGE
    benches = [drawn_errors(BENCH_SEED, n, ranges) for n in range(count if ranges else 1)]
    means = mean_metrics(network, task, images, benches=benches)
    figures: dict[str, Any] = {**task.summarise(means), **task.details(means)}
    usual = {name: figures[name] for name in ("efficiency", "loss")}
    metrics = {name: each for name, each in figures.items() if name not in usual}
    return Evaluation(
        **Evaluation.metric_fields(task.primary_metric, metrics),
        **usual,
        images=len(images),
        data=dataset.name,
        split=split,
        oversample=sampling.oversample,
        converged=sampling.converged,
        noise=noise,
        all_optical=network.all_optical,
        step=run.progress.step,
        finished=run.finished,
        twin=network.twin is not None,
    )
