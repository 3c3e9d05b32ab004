"""Retraining masks so that a faulty bench gives the light that the flawless design would give.

A label says little about an image, whereas every sample of the designed light is a target. So a few
thousand images restore what a long training has learned.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fourf.design.schema import Design
from fourf.lab.calibration.undo_errors_without_training import free_patterns
from fourf.lab.simulated_bench_optics import BenchModel
from fourf.nn import Network
from fourf.training.process_group import ProcessGroup
from fourf.training.single_step import Trainer

LONG_TRAINING = 750_000
"""A run that was shown more images than this would lose accuracy to a short training on labels."""
STEPS, BATCH, PHASE_RATE = 600, 8, 0.15
DIMNESS_COST = 0.005
"""The loss for light that is e times too dim. Without it, masks would shed light to fit better."""
FAINT = 1e-6
"""This share of the mean intensity is added before its root, whose slope is infinite at zero."""


def suits(twin: BenchModel) -> bool:
    """Return whether a twin's masks should be matched to the design's light, and not to labels.

    That is for an all-optical classifier of phase masks that has trained for long, on a twin of
    named errors. A run that began from another counts as long, since the length of the earlier
    training is not known. A twin with maps is too far from its design to give the same light.
    """
    training, network = twin.run.design.training, twin.network
    patterns = [pattern for _, _, pattern in free_patterns(twin)]
    return (
        (training.steps * training.batch > LONG_TRAINING or twin.run.record.init is not None)
        and not (twin.maps or network.redrawn)
        and network.all_optical
        and network.readout.gives == "classes"
        and bool(patterns)
        and all(pattern.amplitude is None for pattern in patterns)
    )


class LightMatchingTrainer(Trainer):
    """A trainer whose loss is the difference between the twin's light and the design's."""

    def __init__(self, twin: BenchModel, design: Design, group: ProcessGroup) -> None:
        super().__init__(twin.network, design, group)
        designed = twin.run.network().to(group.device)
        designed.oversample = twin.network.oversample
        self._objective, self.replayed = _Mismatch(twin.network, designed), None


class _Mismatch(nn.Module):
    """One minus the cosine between two networks' amplitudes on the readout, plus their dimness."""

    def __init__(self, network: Network, designed: Network) -> None:
        super().__init__()
        self.network, self.designed = network, designed

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        with torch.no_grad():
            wanted, designed_level = _amplitudes_and_level(self.designed, images)
        found, level = _amplitudes_and_level(self.network, images)
        mismatch = 1 - functional.cosine_similarity(found, wanted).mean()
        return mismatch + DIMNESS_COST * (designed_level / level).log().relu()


def _amplitudes_and_level(network: Network, images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the amplitudes on the readout as [images, samples], and their mean intensity."""
    intensity = network.illumination(images).intensity.flatten(1)
    level = intensity.mean().clamp(min=torch.finfo(intensity.dtype).tiny)
    return (intensity / level.detach() + FAINT).sqrt(), level
