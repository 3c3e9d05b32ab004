"""Scoring a network on a split of data, at its present sampling and noise."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
from torch import Tensor

from fourf.analysis.transmission_matrix import fastest_measure
from fourf.data import Split
from fourf.exceptions import FourfError
from fourf.kernels.compute_devices import seeded
from fourf.nn import Measurement, Network
from fourf.nn.input_images import refuse_out_of_range
from fourf.nn.seeded_noise_streams import SeededNoise
from fourf.tasks import Task

SAMPLES_AT_ONCE = 2**22
GPU_BYTES, MOST_TIMES = 2**33, 4
"""A GPU takes that many samples for each 8 GB of its memory, up to four times as many."""


@contextlib.contextmanager
def sampled(network: Network, oversample: int | None) -> Iterator[None]:
    """Give a network this `oversample`, unless it is None, and then restore its own."""
    before = network.oversample
    network.oversample = oversample or before
    try:
        yield
    finally:
        network.oversample = before


@contextlib.contextmanager
def scoring_mode(
    network: Network, noise: bool | None = None, oversample: int | None = None
) -> Iterator[None]:
    """Put a network in eval mode, with no gradients and with seeded noise, and then restore it.

    `noise` and `oversample` replace the network's own for that time. Each image meets a held-out
    screen in place of any that training draws anew.
    """
    readout, screens = network.readout, network.screens
    network.screens = "held-out"
    before = network.training, readout.noisy, readout.seeded_noise
    readout.noisy, readout.seeded_noise = readout.noisy if noise is None else noise, SeededNoise()
    try:
        with torch.no_grad(), seeded(0, network.device), sampled(network, oversample):
            network.eval()
            yield
    finally:
        training, readout.noisy, readout.seeded_noise = before
        network.train(training)
        network.screens = screens


def score(
    network: Network,
    task: Task,
    split: Split,
    limit: int | None = None,
    benches: Sequence[Mapping[str, float]] = ({},),
) -> dict[str, float]:
    """Return a dict of the task's summary metrics, such as accuracy, on a split's images.

    It uses the first `limit` images, at the network's present sampling. `benches` are sets of bench
    errors, each of which gets an equal share of the images, or all if there are too few. Call
    `prepare_to_score` first for metrics that are to be reported.
    """
    return task.summarise(mean_metrics(network, task, split, limit, benches))


def mean_metrics(
    network: Network,
    task: Task,
    split: Split,
    limit: int | None = None,
    benches: Sequence[Mapping[str, float]] = ({},),
    keep: Callable[[Measurement, dict[str, Tensor]], None] = lambda measured, metrics: None,
    measure: Callable[[Tensor], Measurement] | None = None,
) -> dict[str, Tensor]:
    """Return a dict of tensors with the mean of each per-image metric of the task over a split.

    `keep` is called with each batch's `Measurement` and metrics. If `measure` is given, it is
    called with each batch of images in order, in place of the network.
    """
    count = min(len(split), limit or len(split))
    if count == 0:
        raise FourfError("the data have no images in the split that this needs", "give them more")
    totals: dict[str, Tensor] = {}
    size, device, seen = batch_size(network), network.device, 0
    with scoring_mode(network), network.encoder.trusting_images():
        for n, errors in enumerate(benches):
            first, last = (count * share // len(benches) for share in (n, n + 1))
            first, last = (0, count) if count < len(benches) else (first, last)
            seen += last - first
            with network.perturbed(errors):
                example = split.batch(slice(1))[0]
                quickest = measure or fastest_measure(network, example, last - first, size)
                for start in range(first, last, size):
                    part = split.batch(slice(start, min(start + size, last)))
                    refuse_out_of_range(part[0])  # here, so that no batch waits for a GPU
                    images, targets = (
                        each.to(device, non_blocking=device.type == "cuda") for each in part
                    )
                    metrics = task.metrics(measured := quickest(images), targets)
                    keep(measured, metrics)
                    for name, values in metrics.items():
                        totals[name] = totals.get(name, 0) + values.double().sum(0)
    totals = {name: total.cpu() for name, total in totals.items()}
    if not all(total.isfinite().all() for total in totals.values()):
        raise FourfError(
            "the light is not finite", "check the laser's power, and the size of any error"
        )
    return {name: total / seen for name, total in totals.items()}


def batch_size(network: Network) -> int:
    """Return how many images to simulate at once, from 2 to 1024, so that memory stays bounded."""
    samples = max(math.prod(plane.grid.shape) for plane in network.planes())
    modes = len(network.encoder.modes) // network.encoder.turns  # these go through together
    room = SAMPLES_AT_ONCE
    if network.device.type == "cuda":
        memory = torch.cuda.get_device_properties(network.device).total_memory
        room *= min(max(memory // GPU_BYTES, 1), MOST_TIMES)
    return min(max(room // (samples * modes * network.stages.frames), 2), 1024)
