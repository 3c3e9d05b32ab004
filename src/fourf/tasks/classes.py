"""Telling classes apart."""

from collections.abc import Mapping

from torch import Tensor

from fourf.data import Dataset
from fourf.nn import Measurement
from fourf.tasks.base import BaseTask
from fourf.tasks.headline import ACCURACY


class Classes(BaseTask):
    headline = ACCURACY

    def efficiencies(self, measured: Measurement, targets: Tensor) -> Tensor:
        """The power on the true class's detectors over the power leaving the input."""
        return measured.efficiencies.gather(1, targets[:, None])[:, 0]

    def agreement(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return {"accuracy": (outputs.argmax(1) == targets).double()}

    def is_lost(self, figures: Mapping[str, float], dataset: Dataset) -> bool:
        chance = 1 / len(dataset.classes)
        return figures["accuracy"] < chance + 0.1 * (1 - chance)
