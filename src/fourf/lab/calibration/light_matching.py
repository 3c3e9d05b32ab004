"""Retraining masks so that a faulty bench gives the light that the flawless design would give.

A label says little about an image, whereas every sample of the designed light is a target. So a few
thousand images restore what a long training has learned.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fourf.design.schema import Design
from fourf.lab.calibration.calibration_file import calibration_of
from fourf.lab.calibration.undo_errors_without_training import free_patterns
from fourf.lab.simulated_bench_optics import BenchModel, Errors
from fourf.nn import Illumination, Network
from fourf.training.process_group import ProcessGroup
from fourf.training.single_step import Trainer
from fourf.twins.stored_twin import optical

LONG_TRAINING = 750_000
"""A run that was shown more images than this would lose accuracy to a short training on labels."""
STEPS, BATCH, PHASE_RATE = 600, 8, 0.15
TRIM_IMAGES, FEWEST_TRIM_IMAGES = 48, 16
"""The images on which the bench's scores are compared with the twin's, before a trim."""
TRIM_SHARE, TRIM_RATE, TRIM_BATCH = 2 / 3, 0.02, 32
"""A trim's steps and rate, as shares of those of the matching, and the images in each step."""
DIMNESS_COST = 0.005
"""The loss for light that is e times too dim. Without it, masks would shed light to fit better."""
FAINT = 1e-6
"""This share of the mean intensity is added before its root, whose slope is infinite at zero."""


def suits(twin: BenchModel) -> bool:
    """Return whether a twin's masks should be matched to the design's light, and not to labels.

    That is for an all-optical classifier of phase masks that has trained for long, on a twin of
    named errors. A twin with maps is too far from its design to give the same light.
    """
    network = twin.network
    patterns = [pattern for _, _, pattern in free_patterns(twin)]
    return (
        twin.run.trained_images > LONG_TRAINING
        and not (twin.maps or network.redrawn)
        and network.all_optical
        and network.readout.gives == "classes"
        and bool(patterns)
        and all(pattern.amplitude is None for pattern in patterns)
    )


def trim_sampling(twin: BenchModel) -> int:
    """Return the sampling at which the run trained before any finer steps at its end."""
    training = twin.run.design.training
    return (
        training.oversample if training.finer and training.oversample else twin.network.oversample
    )


class LightMatchingTrainer(Trainer):
    """A trainer whose loss is the difference between the twin's light and the design's.

    For a calibrated run, the light to match is that which it gave on the bench as it was then.
    With `offsets`, the trainer trims: it matches the classes' scores in place of the light. They
    are how much higher each class scores on the bench than on the twin.
    """

    def __init__(
        self, twin: BenchModel, design: Design, group: ProcessGroup, offsets: Tensor | None = None
    ) -> None:
        super().__init__(twin.network, design, group)
        if (calibration := calibration_of(twin.run)) is None:
            designed, errors = twin.run.network(), {}
        else:
            designed = BenchModel(twin.run, twin.keys, twin.names).network
            errors = optical(calibration.findings.errors)
        designed.oversample = twin.network.oversample
        compared = twin.network, designed.to(group.device), errors
        self._objective = (
            _LightMismatch(*compared) if offsets is None else _ScoreMismatch(*compared, offsets)
        )
        self.replayed = None


class _LightMismatch(nn.Module):
    """The difference between two networks' light, plus the dimness of the first."""

    def __init__(self, network: Network, designed: Network, designed_errors: Errors) -> None:
        super().__init__()
        self.network, self.designed, self.designed_errors = network, designed, designed_errors

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        with torch.no_grad():
            wanted = self.designed.illumination(images, errors=self.designed_errors)
        found = self.network.illumination(images)
        dimness = (_level(wanted) / _level(found)).log().relu()
        return self.difference(found, wanted) + DIMNESS_COST * dimness

    def difference(self, found: Illumination, wanted: Illumination) -> Tensor:
        return 1 - functional.cosine_similarity(_amplitudes(found), _amplitudes(wanted)).mean()


class _ScoreMismatch(_LightMismatch):
    """The same for their scores, of which the first network's are raised by `offsets`."""

    def __init__(
        self, network: Network, designed: Network, designed_errors: Errors, offsets: Tensor
    ) -> None:
        super().__init__(network, designed, designed_errors)
        self.offsets = offsets

    def difference(self, found: Illumination, wanted: Illumination) -> Tensor:
        scores = self.designed.readout(wanted).detach()
        misses = self.network.readout(found) + self.offsets.to(scores) - scores
        return misses.var(1).mean() / scores.var(1).mean().clamp(min=FAINT)


def _level(light: Illumination) -> Tensor:
    return light.intensity.mean().clamp(min=torch.finfo(light.intensity.dtype).tiny)


def _amplitudes(light: Illumination) -> Tensor:
    """Return the amplitudes on the readout as [images, samples], for a mean intensity of one."""
    return (light.intensity.flatten(1) / _level(light).detach() + FAINT).sqrt()
