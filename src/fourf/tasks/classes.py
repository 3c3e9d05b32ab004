"""Telling classes apart."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from fourf.design.schema import Task
from fourf.nn import Measurement, Network

FLOOR_STIFFNESS = 1.0


@dataclass(frozen=True)
class Classes:
    settings: Task

    def objective(
        self,
        network: Network,
        images: Tensor,
        labels: Tensor,
        mean: Callable[[Tensor], Tensor] = torch.mean,
    ) -> Tensor:
        """What training lowers: the loss, and a penalty for an efficiency below the floor."""
        floor = self.settings.efficiency_floor
        if floor == 0:
            return mean(self.losses(network(images), labels))
        measured = network.measure(images)
        shortfall = -(mean(self.efficiencies(measured, labels)) / floor + 1e-12).log()
        penalty = FLOOR_STIFFNESS * shortfall.clamp(min=0).square()
        return mean(self.losses(measured.scores, labels)) + penalty

    def losses(self, scores: Tensor, labels: Tensor) -> Tensor:
        if self.settings.loss == "cross-entropy":
            return functional.cross_entropy(scores, labels, reduction="none")
        return (
            (scores.softmax(1) - torch.zeros_like(scores).scatter(1, labels[:, None], 1))
            .square()
            .mean(1)
        )

    def efficiencies(self, measured: Measurement, labels: Tensor) -> Tensor:
        """The power on the true class's detectors over the power leaving the input."""
        return measured.efficiencies.gather(1, labels[:, None])[:, 0]

    def metrics(self, measured: Measurement, labels: Tensor) -> dict[str, Tensor]:
        """Each figure for each image. A split's figure is their mean."""
        return {
            "accuracy": (measured.scores.argmax(1) == labels).double(),
            "efficiency": self.efficiencies(measured, labels),
            "loss": self.losses(measured.scores, labels),
        }
