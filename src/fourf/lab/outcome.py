"""What some images gave, in simulation or on a bench, and the task's figures for that."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fourf.nn import Measurement
from fourf.runs import Run
from fourf.tasks import BaseTask, task_for
from fourf.tasks.headline import FURTHER_FIGURES, Headlined


@dataclass(frozen=True, eq=False)
class Outcome(Headlined):
    scores: Tensor
    """Or the values, or the pictures."""
    labels: Tensor
    examples: Tensor
    """The light that the first few images gave on the readout."""
    figures: dict[str, float]
    """Those beside the headline."""

    @classmethod
    def of(cls, run: Run, scores: Tensor, labels: Tensor, examples: Tensor) -> "Outcome":
        task = task_for(run.design.task)
        figures = figures_of(task, scores, labels)
        headline: dict[str, Any] = {task.headline.name: figures[task.headline.name]}
        further = {name: each for name, each in figures.items() if name in FURTHER_FIGURES}
        return cls(scores, labels, examples, further, **headline)


def figures_of(task: BaseTask, scores: Tensor, labels: Tensor) -> dict[str, float]:
    """A bench does not measure the light that leaves its input, so the efficiency is 0."""
    metrics = task.metrics(Measurement(scores, torch.zeros_like(scores).flatten(1)), labels)
    return task.figures({name: rows.double().mean(0) for name, rows in metrics.items()})
