"""What a network is for. A task gives every command its loss, its metrics and its headline."""

from fourf.data import Dataset
from fourf.design.files import read_design
from fourf.design.schema import Design, Task
from fourf.tasks.base import BaseTask
from fourf.tasks.classes import Classes
from fourf.tasks.image import Image
from fourf.tasks.values import Values

TASKS: dict[str, type[BaseTask]] = {"classes": Classes, "values": Values, "image": Image}


def task_for(settings: Task) -> BaseTask:
    """The task that a design's ``[task]`` table describes."""
    return TASKS[settings.kind](settings)


def adapted(design: Design, dataset: Dataset, start: Design | None = None) -> Design:
    """The design as it suits these data. `start` is that of a run whose masks it takes over."""
    task = task_for(design.task)
    if design.training.augment is not None:
        task.moves_targets(design.training.augment, dataset)
    changes = task.learnt_from(dataset, design, start.task if start else None)
    return read_design(design, {"data": dataset.name, **changes})
