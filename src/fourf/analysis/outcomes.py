"""What a network makes of each image of a split, from one pass."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from fourf.analysis.evaluation import score
from fourf.data import Split
from fourf.design.schema import Task
from fourf.nn import Measurement, Network
from fourf.tasks import Classes


@dataclass(frozen=True, eq=False)
class Outcomes:
    labels: np.ndarray
    scores: np.ndarray
    """[images, classes]."""
    efficiencies: np.ndarray

    @property
    def predictions(self) -> np.ndarray:
        return self.scores.argmax(1)


def outcomes(network: Network, task: Task, split: Split) -> Outcomes:
    """The values of which `evaluate` gives the means."""
    recording = _Recording(task)
    score(network, recording, split)
    scores, efficiencies = (torch.cat(each).numpy() for each in zip(*recording.kept, strict=True))
    return Outcomes(split.labels.numpy(), scores, efficiencies)


@dataclass(frozen=True)
class _Recording(Classes):
    kept: list[tuple[Tensor, Tensor]] = field(default_factory=list)

    def metrics(self, measured: Measurement, labels: Tensor) -> dict[str, Tensor]:
        metrics = super().metrics(measured, labels)
        self.kept.append((measured.scores.cpu(), metrics["efficiency"].double().cpu()))
        return metrics
