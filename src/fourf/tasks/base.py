"""What every task gives the commands."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from fourf.data import Dataset
from fourf.design.schema import Augment, Design, Task
from fourf.nn import Measurement, Network
from fourf.tasks.headline import Headline
from fourf.tasks.losses import loss_called

Mean = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class BaseTask:
    """`outputs` are what the network gives, and `targets` what a `Split` has as its labels."""

    settings: Task
    headline: ClassVar[Headline]
    has_levels: ClassVar[bool] = False
    """Whether `level` does anything."""

    def objective(
        self,
        network: Network,
        images: Tensor,
        targets: Tensor,
        mean: Mean = torch.mean,
    ) -> Tensor:
        """What training lowers: the loss, and a penalty for an efficiency below the floor."""
        floor = self.settings.efficiency_floor
        if floor == 0:
            return mean(self.losses(network(images), targets))
        measured = network.measure(images)
        shortfall = -(mean(self.efficiencies(measured, targets)) / floor + 1e-12).log()
        penalty = self.stiffness(measured, targets, mean) * shortfall.clamp(min=0).square()
        return mean(self.losses(measured.scores, targets)) + penalty

    def stiffness(self, measured: Measurement, targets: Tensor, mean: Mean) -> Tensor | float:
        """The weight of the floor's penalty: about the loss of an untrained network."""
        return 1.0

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        loss = loss_called(self.settings.loss, self.settings.kind)
        return loss(*self.compared(outputs, targets))

    def compared(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The two as a loss takes them."""
        return outputs, targets

    def efficiencies(self, measured: Measurement, targets: Tensor) -> Tensor:
        """For each image, the power that is put to use over the power leaving the input."""
        raise NotImplementedError

    def metrics(self, measured: Measurement, targets: Tensor) -> dict[str, Tensor]:
        """Tensors with a row for each image. `figures` takes their means over a split."""
        return {
            **self.agreement(*self.compared(measured.scores, targets)),
            "efficiency": self.efficiencies(measured, targets),
            "loss": self.losses(measured.scores, targets),
        }

    def agreement(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """The task's own metrics, of what `compared` gives."""
        raise NotImplementedError

    def figures(self, means: Mapping[str, Tensor]) -> dict[str, float]:
        """The headline, the efficiency, the loss and any others."""
        return {name: mean.item() for name, mean in means.items()}

    def details(self, means: Mapping[str, Tensor]) -> dict[str, Any]:
        """Further fields of an evaluation, which are not single numbers."""
        return {}

    def is_lost(self, figures: Mapping[str, float], dataset: Dataset) -> bool:
        """Whether these figures are little better than a guess."""
        raise NotImplementedError

    def learnt_from(self, dataset: Dataset, design: Design, start: Task | None) -> dict[str, Any]:
        """The design's keys that follow from its data, and from the task of an ``--init`` run."""
        return {"readout.classes": len(dataset.classes)}

    def moves_targets(self, augment: Augment, dataset: Dataset) -> bool:
        """Whether augmentation moves targets with their images. It refuses where it is wrong."""
        return False

    def level(self, network: Network, images: Tensor, targets: Tensor, expose: bool = True) -> None:
        """Set any scale that follows the light. With `expose`, an automatic exposure allows it."""
