"""How finely the light must be sampled for a network's figures to converge.

A few images are simulated at some number of samples along a pixel and at twice that. The number
rises until the two agree. Test images are never among them.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from fourf.analysis.sampling_probe import (
    FEWEST_PROBE_IMAGES,
    FIGURE_TOLERANCE,
    OUTPUT_TOLERANCE,
    PROBE_IMAGES,
    Change,
    Probe,
    noiseless_outputs,
    relative_change,
)
from fourf.data import Dataset, Split
from fourf.design.build_network import placeholder_images
from fourf.design.memory_estimate import TooLargeError, refuse_if_too_large
from fourf.exceptions import FourfError
from fourf.nn import Network
from fourf.runs import Run
from fourf.tasks import Task, task_for
from fourf.tasks.primary_metric import ACCURACY

LADDER = (1, 2, 3, 4, 6, 8, 12, 16)
MOST_OVERSAMPLING = LADDER[-1]
MOST_SAMPLES = 2**23
"""The most samples in a plane that the search may use, beyond four samples along a pixel."""

TRAINING_TOLERANCE = 0.5
"""Training samples more finely once doubling surely moves its metric by this, in points or dB."""
CLASSIFIER_TRAINING_TOLERANCE = 1.0
"""The training tolerance for accuracy, whose change is harder to estimate from a few images."""
SETTLED_OUTPUTS = 0.01
"""The relative change in the outputs below which the light itself counts as converged."""

SORTED_IMAGES = 512
"""The number of images from which a classifier's probe picks those nearest to changing class."""
LARGEST_PROBE_SHARE = 1 / 16
"""The share of a split that a probe may grow to. It then costs a third of scoring the split."""
AFFORDABLE_SAMPLES = 2**26
"""The most samples, over a whole split, that are spent to keep single images from flipping."""


@dataclass(frozen=True)
class Sampling:
    """A record of how finely the light is sampled, and of whether that has converged.

    Attributes:
        oversample: The number of samples of the light along each pixel.
        converged: Whether twice as many give the same figure. It is None if the caller chose the
            number, and False if no number within the limits could be shown to converge.
    """

    oversample: int
    converged: bool | None = None

    def __str__(self) -> str:
        verdict = {None: "as given", True: "converged", False: "NOT converged"}[self.converged]
        return f"oversample {self.oversample} ({verdict})"

    @property
    def warning(self) -> str:
        """The text of the warning that is given if the sampling has not converged."""
        return (
            f"the figures may not have converged: oversample {self.oversample} is the finest "
            "sampling that could be tried within the limits of size and memory; lengthen the "
            "shortest gap, or use fewer pixels"
        )


def sampling_text(result: Mapping[str, Any]) -> str:
    """Return text such as ``oversample 2 (converged)`` for the fields of a result."""
    if result.get("twin"):  # no search is made on a twin
        return f"oversample {result['oversample']}"
    return str(Sampling(result["oversample"], result["converged"]))


def checked_oversample(oversample: int | None) -> int | None:
    """Return `oversample` unchanged, or raise a `FourfError` unless it is an integer from 1 to 16.

    None is allowed, and stands for the automatic choice.
    """
    if oversample is not None and not (
        isinstance(oversample, int) and 1 <= oversample <= MOST_OVERSAMPLING
    ):
        raise FourfError(
            f"oversample is a whole number from 1 to {MOST_OVERSAMPLING}, not {oversample}"
        )
    return oversample


def given_sampling(
    oversample: int | None, run: Run | None, whole_split: bool = True
) -> Sampling | None:
    """Return a `Sampling` of the caller's `oversample`, or else the one that a finished run stored.

    The result is None if there is no such sampling, so that one must be searched for.
    """
    if oversample is not None:
        return Sampling(oversample)
    if run is None or not run.finished or run.progress.oversample is None:
        return None
    is_classifier = task_for(run.design.task).primary_metric == ACCURACY
    if is_classifier and not whole_split and run.progress.oversample > 2:
        return None  # it may have been raised only to steady single images, which is slow
    return Sampling(run.progress.oversample, run.progress.converged)


def sampling_for_figures(
    network: Network, task: Task, dataset: Dataset, start: int = 1, whole_split: bool = True
) -> Sampling:
    """Return the first `Sampling`, from `start` up, at which the task's metrics converge.

    They have converged once twice as many samples along a pixel barely change them. With
    `whole_split`, it is also so fine that hardly any single image of a split changes class. A twin
    keeps the sampling of its fit, at which alone it is known to match its bench's frames.
    """
    if network.twin is not None:
        return Sampling(network.twin.figures.oversample)
    split = dataset.validation if len(dataset.validation) else dataset.train
    if not len(split):
        return sampling_for_images(network, placeholder_images(), start)
    probe, changes = Probe(network, task, split, PROBE_IMAGES, SORTED_IMAGES), {}

    def excess(oversample: int) -> float:
        change = probe.change(oversample)
        count = change.images_to_decide
        if count and count <= LARGEST_PROBE_SHARE * len(split):  # cheaper than finer planes
            change = probe.change_on_more_images(oversample, count)
        changes[oversample] = change
        return change.excess

    found = _search(network, start, excess)
    if not whole_split or not found.converged or found.oversample not in changes:
        return found
    images = 2 * len(split)  # about as many as a test split has
    return Sampling(_steadier(network, found.oversample, changes[found.oversample], images), True)


def _steadier(network: Network, converged: int, change: Change, images: int) -> int:
    """Return an oversampling at which images that change class by chance barely move accuracy."""
    if converged == 1 and change.outputs <= SETTLED_OUTPUTS:
        return 1
    images, oversample = max(images, round(100 / FIGURE_TOLERANCE)), converged
    # Changes fall with the square of the sampling, but more slowly where light converges late.
    order = 2 if converged <= 2 else 1
    for finer in (each for each in LADDER if each > converged):
        left = (converged / oversample) ** order
        chance = 100 * math.sqrt(left * change.flips / images)
        most = left * change.figure + 2 * math.hypot(left * change.standard_error, chance)
        affordable = finer == 2 or images * _samples(network, finer) <= AFFORDABLE_SAMPLES
        if most <= FIGURE_TOLERANCE or not affordable or not _fits(network, finer):
            break
        oversample = finer
    return oversample


def sampling_for_training(network: Network, task: Task, split: Split, start: int) -> Sampling:
    """Return the first `Sampling`, from `start` up, that is fine enough to go on training with.

    That is so once doubling it changes neither the metric nor the outputs significantly.
    """
    is_classifier = task.primary_metric == ACCURACY
    images = FEWEST_PROBE_IMAGES if is_classifier else 2 * FEWEST_PROBE_IMAGES
    allowed = CLASSIFIER_TRAINING_TOLERANCE if is_classifier else TRAINING_TOLERANCE
    probe = Probe(network, task, split, images, PROBE_IMAGES)

    def excess(oversample: int) -> float:
        change = probe.change(oversample)
        sure = change.figure - 2 * change.standard_error
        return max(sure / allowed, change.outputs / OUTPUT_TOLERANCE)

    return _search(network, start, excess, training=True)


def sampling_for_images(network: Network, images: Tensor, start: int = 1) -> Sampling:
    """Return the first `Sampling`, from `start` up, at which these images' outputs converge.

    They have converged once doubling the sampling changes them by 1 % or less.
    """
    if network.twin is not None:
        return Sampling(network.twin.figures.oversample)
    outputs: dict[int, Tensor] = {}

    def excess(oversample: int) -> float:
        for each in {oversample, 2 * oversample} - outputs.keys():
            outputs[each] = noiseless_outputs(network, images[:FEWEST_PROBE_IMAGES], each)
        return relative_change(outputs[oversample], outputs[2 * oversample]) / SETTLED_OUTPUTS

    return _search(network, start, excess)


def _search(
    network: Network, start: int, excess: Callable[[int], float], training: bool = False
) -> Sampling:
    """Raise the sampling until `excess`, the change over its tolerance, is 1 or less."""
    oversample, finest = start, Sampling(start, converged=False)
    while _fits(network, 2 * oversample):
        try:
            found = excess(oversample)
        except FourfError:
            if oversample == start:  # a fault that is not of the finer planes' size shows here
                noiseless_outputs(network, placeholder_images(1), start)
            break
        if found <= 1:
            return Sampling(oversample, converged=True)
        # The change falls with the square of the sampling, so a large one needs the whole doubling.
        double = min(2 * oversample, MOST_OVERSAMPLING)
        if double == oversample or not _fits(network, double, training):
            return Sampling(oversample, converged=False)
        # Should the next step not fit: each doubling at least halves the change that is left.
        finest = Sampling(double, converged=found <= double / oversample)
        oversample = double if found > 2.5 else min(n for n in LADDER if n > oversample)
    return finest


def _fits(network: Network, oversample: int, training: bool = False) -> bool:
    try:
        refuse_if_too_large(network, oversample, training)
    except TooLargeError:
        return False
    return oversample <= 4 or _samples(network, oversample) <= MOST_SAMPLES


def _samples(network: Network, oversample: int) -> int:
    """Estimate the samples in the largest plane, without building the finer plane's kernels."""
    largest = max(math.prod(plane.grid.shape) for plane in network.planes())
    return largest * oversample**2 // network.oversample**2
