"""How much a network's outputs and figure change when its light is sampled twice as finely."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from fourf.analysis.mean_metrics_over_split import batch_size, scoring_mode
from fourf.analysis.transmission_matrix import fastest_measure
from fourf.data import Split
from fourf.exceptions import FourfError
from fourf.nn import Measurement, Network
from fourf.tasks import Task
from fourf.tasks.primary_metric import ACCURACY

FIGURE_TOLERANCE = 0.25
"""The most that doubling the sampling may move a reported metric, in points or dB."""
OUTPUT_TOLERANCE = 0.15
"""The relative change in the outputs beyond which an unchanged metric is taken for chance."""

PROBE_IMAGES, FEWEST_PROBE_IMAGES = 64, 16


@dataclass(frozen=True)
class Change:
    """How much the outputs and the primary metric change when the sampling is doubled."""

    images: int
    """The number of images on which it was measured."""
    outputs: float
    """The root mean square change of the outputs, over their spread."""
    figure: float = 0.0
    """The size of the expected change in the task's primary metric, in points or dB."""
    standard_error: float = 0.0
    flips: float = 0.0
    """The share of a classifier's images that turn from right to wrong, or back."""

    @property
    def excess(self) -> float:
        """The change over what a reported figure tolerates. It is 1 or less once converged."""
        most = self.figure + 2 * self.standard_error
        return max(most / FIGURE_TOLERANCE, self.outputs / OUTPUT_TOLERANCE)

    @property
    def images_to_decide(self) -> int | None:
        """How many images might show convergence, if only the standard error is against it."""
        half = FIGURE_TOLERANCE / 2
        is_too_large = self.figure - 2 * self.standard_error > half
        if self.excess <= 1 or is_too_large or self.outputs > OUTPUT_TOLERANCE:
            return None
        needed = math.ceil(self.images * (2 * self.standard_error / half) ** 2)
        return max(needed, 2 * self.images)


class Probe:
    """A few images of a split, with the network's outputs for them at each sampling."""

    def __init__(
        self, network: Network, task: Task, split: Split, images: int, sorted_images: int
    ) -> None:
        self.network, self.task, self.split, self.count = network, task, split, images
        self.sorted_images = sorted_images if task.primary_metric == ACCURACY else 0
        self.images, self.targets = split.batch(slice(images))
        self.outputs: dict[int, Tensor] = {}
        self.density: float | None = None
        """The share of a classifier's images for each unit of margin, near a margin of zero."""
        self.sorted_at = 1
        """The sampling at which a classifier's images were last sorted by their margins."""

    def change(self, oversample: int) -> Change:
        """Return the `Change` from this sampling to twice as much. Finer ones use fewer images."""
        if self.sorted_images and self.density is None:
            self.sorted_at = oversample
            self._take_the_nearest_to_flipping(max(self.sorted_images // oversample, PROBE_IMAGES))
        return self._change(oversample, max(self.count // oversample, FEWEST_PROBE_IMAGES))

    def change_on_more_images(self, oversample: int, count: int) -> Change:
        """Return the same `Change` as measured afresh on `count` images."""
        larger = Probe(self.network, self.task, self.split, count, self.sorted_images)
        if self.sorted_images:
            larger.sorted_at = self.sorted_at
            larger._take_the_nearest_to_flipping(count * self.sorted_images // self.count)
        return larger._change(oversample, count)

    def _change(self, oversample: int, count: int) -> Change:
        for each in {oversample, 2 * oversample} - self.outputs.keys():
            self.outputs[each] = noiseless_outputs(self.network, self.images[:count], each)
        coarse, fine = (self.outputs[each][:count] for each in (oversample, 2 * oversample))
        targets = self.targets[:count]
        moved = relative_change(*(self.task.compared(each, targets)[0] for each in (coarse, fine)))
        if self.density is None:
            return Change(count, moved, *self._figure_change(coarse, fine, targets))
        # Too few images flip for a count to be of use. The shifts of their margins say more.
        shifts = self.density * (_margins(fine, targets) - _margins(coarse, targets)).nan_to_num()
        if moved > OUTPUT_TOLERANCE:  # at the next sampling, other images will be the nearest
            self.density = None
        error = shifts.std(correction=0).item() / math.sqrt(len(shifts))
        return Change(
            count, moved, 100 * abs(shifts.mean().item()), 100 * error, shifts.abs().mean().item()
        )

    def _take_the_nearest_to_flipping(self, sorted_images: int) -> None:
        images, targets = self.split.batch(slice(sorted_images))
        scores = noiseless_outputs(self.network, images, self.sorted_at)
        margins = _margins(scores, targets).abs()
        margins, order = margins.masked_fill(margins == 0, math.inf).sort()  # dark images tie
        nearest, few = order[: self.count], min(len(images) // 32 + 4, len(images))
        self.images, self.targets = images[nearest], targets[nearest]
        self.outputs = {self.sorted_at: scores[nearest]}
        self.density = few / len(images) / (2 * margins[few - 1].item())

    def _figure_change(self, coarse: Tensor, fine: Tensor, targets: Tensor) -> tuple[float, float]:
        """Return the size of the metric's change, and its standard error by the jackknife."""
        task, count = self.task, len(targets)

        def figures(outputs: Tensor) -> Tensor:
            rows = task.metrics(Measurement(outputs, torch.zeros_like(outputs).flatten(1)), targets)
            rows = {name: each.double() for name, each in rows.items()}
            sums = {name: each.sum(0) for name, each in rows.items()}
            means = [{name: each / count for name, each in sums.items()}]
            for left_out in range(count if count > 1 else 0):
                means.append({k: (sums[k] - rows[k][left_out]) / (count - 1) for k in rows})
            return torch.tensor([task.summarise(each)[task.primary_metric.name] for each in means])

        metric = task.primary_metric  # a point of a user's metric counts as 0.5 to 1
        scale = min(max(metric.scale, 0.5 / metric.point), 1 / metric.point)
        changes = scale * (figures(fine) - figures(coarse))
        error = changes[1:].std(correction=0).item() * math.sqrt(count - 1) if count > 1 else 0.0
        return abs(changes[0].item()), error


def _margins(scores: Tensor, labels: Tensor) -> Tensor:
    """Return how far the score of each image's class lies above the best of the others."""
    others = scores.scatter(1, labels[:, None], -math.inf).amax(1)
    return scores.gather(1, labels[:, None])[:, 0] - others


def relative_change(coarse: Tensor, fine: Tensor) -> float:
    spread = (fine - fine.mean()).norm().item() or fine.norm().item()
    return (coarse - fine).norm().item() / spread if spread else 0.0


def noiseless_outputs(network: Network, images: Tensor, oversample: int) -> Tensor:
    """Return the network's outputs at this sampling and with no noise, on the CPU."""
    with scoring_mode(network, noise=False, oversample=oversample):
        size = batch_size(network)
        measure = fastest_measure(network, images[:1], len(images), size)
        outputs = torch.cat(
            [measure(part.to(network.device)).scores for part in images.split(size)]
        )
    if not outputs.isfinite().all():
        raise FourfError("the light is not finite", "check the laser's power")
    return outputs.cpu()
