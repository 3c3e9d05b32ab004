"""A network's figures on a split of its data."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from fourf.analysis.superposition import fastest_measure
from fourf.data import Dataset, DataSource, Split
from fourf.design.files import read_design
from fourf.design.memory import refuse_if_too_large
from fourf.design.recipe import drawn_errors, error_ranges
from fourf.design.schema import Design
from fourf.exceptions import FourfError, suggestion
from fourf.kernels.processors import DeviceName, processor, seeded
from fourf.nn import Measurement, Network
from fourf.runs import Run, RunSource, open_run
from fourf.runs.data import other_data, own_data
from fourf.tasks import BaseTask, task_for
from fourf.tasks.headline import OF_SOME_TASKS, Headlined

SPLITS = ("test", "validation", "train")
MOST_OVERSAMPLING = 16
SAMPLES_AT_ONCE = 2**22
LEVEL_IMAGES = 64
IMAGES_PER_BENCH = 50
BENCHES_FOR_ONE_IMAGE = 20
BENCH_SEED = 2**63
"""No training can have this seed, so no run has met these errors."""


@dataclass(frozen=True)
class Evaluation(Headlined):
    """Simulated figures. `accuracy`, `nrmse` and `efficiency` are fractions."""

    r2: float | None = field(default=None, kw_only=True, metadata=OF_SOME_TASKS)
    values: dict[str, dict[str, float]] | None = field(
        default=None, kw_only=True, metadata=OF_SOME_TASKS
    )
    """For each value, its ``rmse`` and ``mae`` in its own unit, and its ``r2``."""
    ssim: float | None = field(default=None, kw_only=True, metadata=OF_SOME_TASKS)
    correlation: float | None = field(default=None, kw_only=True, metadata=OF_SOME_TASKS)
    efficiency: float
    loss: float
    images: int
    data: str
    split: str
    oversample: int
    noise: bool
    all_optical: bool
    step: int
    finished: bool


def evaluate(
    run: RunSource,
    data: DataSource | None = None,
    *,
    oversample: int = 1,
    split: str = "test",
    noise: bool = False,
    errors: Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
    device: DeviceName = None,
) -> Evaluation:
    """Score a run on a whole split, with `oversample` samples of the light along each pixel.

    `noise` draws shot and read noise. `errors`, such as ``{"layer.shift": "8 um"}``, are drawn
    evenly within ± their size, anew for every 50 images.
    `overrides` put the masks on another bench.
    """
    run, device = open_run(run), processor(device)
    refuse_unknown_split(split)
    design, dataset = on_another_bench(run, overrides), data_for(run, data, split == "test")
    if len(getattr(dataset, split)) == 0:
        others = " or ".join(name for name in SPLITS if len(getattr(dataset, name)))
        raise FourfError(
            f"{dataset.name} has no {split} image for {run.folder}; use --split {others}"
        )
    network = run.network_on(design, level_images(dataset)) if overrides else run.network()
    task = task_for(design.task)
    if overrides:
        task.level(network, *level_batch(dataset), expose=False)
    refuse_if_too_large(network, checked_oversample(oversample))
    network.to(device)
    network.oversample, network.readout.noisy = oversample, noise
    images, drawn = getattr(dataset, split), {}
    for key, size in (errors or {}).items():
        if "." not in key:
            raise FourfError(f"{key!r} names no element; write ELEMENT.ERROR, like layer.shift")
        drawn[f"training.errors.{key}"] = size
    ranges = error_ranges(network, read_design(design, {"training.errors": None, **drawn}).training)
    count = -(-len(images) // IMAGES_PER_BENCH) if len(images) > 1 else BENCHES_FOR_ONE_IMAGE
    benches = [drawn_errors(BENCH_SEED, n, ranges) for n in range(count if ranges else 1)]
    means = mean_metrics(network, task, images, benches=benches)
    figures: dict[str, Any] = {**task.figures(means), **task.details(means)}
    return Evaluation(
        **figures,
        images=len(images),
        data=dataset.name,
        split=split,
        oversample=oversample,
        noise=noise,
        all_optical=network.all_optical,
        step=run.progress.step,
        finished=run.finished,
    )


def on_another_bench(run: Run, overrides: Mapping[str, Any] | None) -> Design:
    design = read_design(run.design, overrides)
    for key in ("kind", "values", "target"):
        if getattr(design.task, key) != getattr(run.design.task, key):
            raise FourfError(
                f"{run.folder} was trained for another task.{key}; to change it, train with --init"
            )
    return design


def refuse_unknown_split(split: str) -> None:
    if split not in SPLITS:
        raise FourfError(f"no split is called {split!r}; {suggestion(split, SPLITS)}")


def checked_oversample(oversample: int) -> int:
    if not isinstance(oversample, int) or not 1 <= oversample <= MOST_OVERSAMPLING:
        raise FourfError(
            f"oversample is a whole number from 1 to {MOST_OVERSAMPLING}, not {oversample}"
        )
    return oversample


def level_batch(dataset: Dataset) -> tuple[Tensor, Tensor]:
    """The images and targets from which levels are set: for training, if there are any."""
    splits = filter(len, (dataset.train, dataset.validation, dataset.test))
    return next(splits).batch(slice(LEVEL_IMAGES))


def level_images(dataset: Dataset) -> Tensor:
    """The images from which full scales and exposures are set."""
    return level_batch(dataset)[0]


def data_for(run: Run, data: DataSource | None = None, for_testing: bool = False) -> Dataset:
    """The run's own data, or other data whose classes are among its own.

    `for_testing` makes a test image of each one that is in no split and is new to the run.
    """
    return own_data(run) if data is None else other_data(run, data, for_testing)


def score(
    network: Network,
    task: BaseTask,
    split: Split,
    limit: int | None = None,
    benches: Sequence[Mapping[str, float]] = ({},),
) -> dict[str, float]:
    """The task's figures on the first `limit` images, in eval mode. Any noise is seeded.

    `benches` are sets of errors, each of which gets an equal share of the images, or else all.
    """
    return task.figures(mean_metrics(network, task, split, limit, benches))


def mean_metrics(
    network: Network,
    task: BaseTask,
    split: Split,
    limit: int | None = None,
    benches: Sequence[Mapping[str, float]] = ({},),
    keep: Callable[[Measurement, dict[str, Tensor]], None] = lambda measured, metrics: None,
) -> dict[str, Tensor]:
    """What `score` makes its figures of. `keep` is shown each batch."""
    count, training = min(len(split), limit or len(split)), network.training
    if count == 0:
        raise FourfError("the data have no images in the split that this needs; give them more")
    totals: dict[str, Tensor] = {}
    size, device, seen = batch_size(network), network.device, 0
    with torch.no_grad(), seeded(0, device):
        network.eval()
        for n, errors in enumerate(benches):
            first, last = (count * share // len(benches) for share in (n, n + 1))
            first, last = (0, count) if count < len(benches) else (first, last)
            seen += last - first
            with network.perturbed(errors):
                measure = fastest_measure(network, split.batch(slice(1))[0], last - first, size)
                for start in range(first, last, size):
                    part = split.batch(slice(start, min(start + size, last)))
                    images, targets = (each.to(device) for each in part)
                    metrics = task.metrics(measured := measure(images), targets)
                    keep(measured, metrics)
                    for name, values in metrics.items():
                        totals[name] = totals.get(name, 0) + values.double().sum(0).cpu()
    network.train(training)
    if not all(total.isfinite().all() for total in totals.values()):
        raise FourfError(
            "the light is not finite; check the laser's power, and the size of any error"
        )
    return {name: total / seen for name, total in totals.items()}


def batch_size(network: Network) -> int:
    """Large enough to be quick, and small enough to bound the memory."""
    samples = max(math.prod(plane.grid.shape) for plane in network.planes())
    return min(max(SAMPLES_AT_ONCE // (samples * network.stages.frames), 2), 1024)
