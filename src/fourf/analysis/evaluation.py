"""A network's figures on a split of its data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from fourf.analysis.superposition import fastest_measure
from fourf.data import Dataset, DataSource, Split
from fourf.design.files import read_design
from fourf.design.memory import refuse_if_too_large
from fourf.design.recipe import drawn_errors, error_ranges
from fourf.exceptions import FourfError, suggestion
from fourf.kernels.processors import DeviceName, processor, seeded
from fourf.nn import Network
from fourf.runs import Run, RunSource, open_run
from fourf.runs.data import other_data, own_data
from fourf.tasks import Classes, task_for

SPLITS = ("test", "validation", "train")
MOST_OVERSAMPLING = 16
SAMPLES_AT_ONCE = 2**22
LEVEL_IMAGES = 64
IMAGES_PER_BENCH = 50
BENCH_SEED = 2**63
"""No training can have this seed, so no run has met these errors."""


@dataclass(frozen=True)
class Evaluation:
    """Simulated figures. `accuracy` and `efficiency` are fractions."""

    accuracy: float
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
    if split not in SPLITS:
        raise FourfError(f"no split is called {split!r}; {suggestion(split, SPLITS)}")
    design, dataset = read_design(run.design, overrides), data_for(run, data, split == "test")
    if len(getattr(dataset, split)) == 0:
        others = " or ".join(name for name in SPLITS if len(getattr(dataset, name)))
        raise FourfError(
            f"{dataset.name} has no {split} image for {run.folder}; use --split {others}"
        )
    network = run.network_on(design, level_images(dataset)) if overrides else run.network()
    refuse_if_too_large(network, checked_oversample(oversample))
    network.to(device)
    network.oversample, network.readout.noisy = oversample, noise
    images, drawn = getattr(dataset, split), {}
    for key, size in (errors or {}).items():
        if "." not in key:
            raise FourfError(f"{key!r} names no element; write ELEMENT.ERROR, like layer.shift")
        drawn[f"training.errors.{key}"] = size
    ranges = error_ranges(network, read_design(design, {"training.errors": None, **drawn}).training)
    benches = [
        drawn_errors(BENCH_SEED, n, ranges) for n in range(-(-len(images) // IMAGES_PER_BENCH))
    ]
    figures = score(network, task_for(design.task), images, benches=benches if ranges else ({},))
    return Evaluation(
        accuracy=figures["accuracy"],
        efficiency=figures["efficiency"],
        loss=figures["loss"],
        images=len(images),
        data=dataset.name,
        split=split,
        oversample=oversample,
        noise=noise,
        all_optical=network.all_optical,
        step=run.progress.step,
        finished=run.finished,
    )


def checked_oversample(oversample: int) -> int:
    if not isinstance(oversample, int) or not 1 <= oversample <= MOST_OVERSAMPLING:
        raise FourfError(
            f"oversample is a whole number from 1 to {MOST_OVERSAMPLING}, not {oversample}"
        )
    return oversample


def level_images(dataset: Dataset) -> torch.Tensor:
    """The images from which full scales and exposures are set: for training, if there are any."""
    splits = filter(len, (dataset.train, dataset.validation, dataset.test))
    return next(splits).batch(slice(LEVEL_IMAGES))[0]


def data_for(run: Run, data: DataSource | None = None, for_testing: bool = False) -> Dataset:
    """The run's own data, or other data whose classes are among its own.

    `for_testing` makes a test image of each one that is in no split and is new to the run.
    """
    return own_data(run) if data is None else other_data(run, data, for_testing)


def score(
    network: Network,
    task: Classes,
    split: Split,
    limit: int | None = None,
    benches: Sequence[Mapping[str, float]] = ({},),
) -> dict[str, float]:
    """The task's figures on the first `limit` images, in eval mode. Any noise is seeded.

    `benches` are sets of errors, each of which gets an equal share of the images.
    """
    count, training = min(len(split), limit or len(split)), network.training
    if count == 0:
        raise FourfError("the data have no images in the split that this needs; give them more")
    totals: dict[str, float] = {}
    size, device = batch_size(network), network.device
    with torch.no_grad(), seeded(0, device):
        network.eval()
        for n, errors in enumerate(benches):
            first, last = (count * share // len(benches) for share in (n, n + 1))
            with network.perturbed(errors):
                measure = fastest_measure(network, split.batch(slice(1))[0], last - first, size)
                for start in range(first, last, size):
                    part = split.batch(slice(start, min(start + size, last)))
                    images, labels = (each.to(device) for each in part)
                    for name, values in task.metrics(measure(images), labels).items():
                        totals[name] = totals.get(name, 0) + values.double().sum().item()
    network.train(training)
    if not all(map(math.isfinite, totals.values())):
        raise FourfError(
            "the light is not finite; check the laser's power, and the size of any error"
        )
    return {name: total / count for name, total in totals.items()}


def batch_size(network: Network) -> int:
    """Large enough to be quick, and small enough to bound the memory."""
    samples = max(math.prod(plane.grid.shape) for plane in network.planes())
    return min(max(SAMPLES_AT_ONCE // (samples * network.stages.frames), 2), 1024)
