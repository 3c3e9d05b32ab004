"""A sequence of stages, in which neighbours are fused into one call of the kernels."""

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from fourf.exceptions import FourfError
from fourf.kernels import Response
from fourf.kernels.torch_internals import is_hooked
from fourf.nn.bench_trace import StageTrace
from fourf.nn.element import BenchConditions
from fourf.nn.forward_context import NO_CONTEXT, ForwardContext
from fourf.nn.fused_step_queue import StepQueue
from fourf.nn.intensity_scaled_stage_bases import ElectronicStage
from fourf.nn.stage import STAGES, Stage, StageSettings
from fourf.nn.stage_list_in_designs import unrolled
from fourf.optics import Field, Window
from fourf.optics.field import Plane


class Series(nn.ModuleList):
    """A module that applies stages in order. Any module from `Field` to `Field` can be one."""

    @classmethod
    def of(cls, stages: Sequence[StageSettings]) -> "Series":
        """Return a `Series` of the stages that a design lists, with its repeats written out."""
        series = cls()
        for number, settings in unrolled(stages):
            stage = STAGES[settings.kind](settings)
            stage.number = number
            series.append(stage)
        return series

    @property
    def stages_only(self) -> list[Stage[Any]]:
        """The modules that are a `Stage`, which leaves out any plain PyTorch module."""
        return [stage for stage in self if isinstance(stage, Stage)]

    @property
    def frames(self) -> int:
        return max((stage.frames for stage in self.stages_only), default=1)

    @property
    def length(self) -> float:
        return sum(stage.length for stage in self.stages_only)

    @property
    def magnification(self) -> float:
        return math.prod(stage.magnification for stage in self.stages_only)

    @property
    def is_fully_fused(self) -> bool:
        """Whether the steps of all stages run in one call, and each image has a single frame."""
        return all(map(_fuses, self)) and self.frames == 1 and not is_hooked(self)

    def install(self, bench: BenchConditions) -> None:
        """Give each stage the bench's conditions, scaled back from the last plane to its own."""
        for stage in reversed(self.stages_only):
            count = bench.intensity_per_count
            bench = replace(bench, intensity_per_count=count and count * stage.magnification**2)
            stage.install(bench)

    def windows(self, last: Window | None) -> list[Window | None]:
        """Return a list of the `Window` on which each stage needs light, followed by `last`."""
        windows = [last]
        for stage in reversed(self):
            windows.append(stage.window(windows[-1]) if isinstance(stage, Stage) else None)
        return windows[::-1]

    def contexts(self, context: ForwardContext) -> Iterator[tuple[Any, ForwardContext]]:
        """Return an iterator of (stage, context) pairs, with a copy of the context for each.

        The window of each copy is the area on which the next stage needs light.
        """
        return zip(self, map(context.onto, self.windows(context.window)[1:]), strict=True)

    def forward(self, field: Field, context: ForwardContext = NO_CONTEXT) -> Field:
        return self._queue(StepQueue.of(field), context).field()

    def queue(self, light: StepQueue, context: ForwardContext) -> StepQueue:
        """Add the stages' steps to the queue of `light`, and return the resulting `StepQueue`.

        Steps are left pending, except before a stage that has its own `forward` or a hook.
        """
        if is_hooked(self):
            return StepQueue.of(self(light.field(), context=context))
        return self._queue(light, context)

    def _queue(self, light: StepQueue, context: ForwardContext) -> StepQueue:
        for stage, own in self.contexts(context):
            light = _through(stage, light, own)
        return light

    def planes(self, plane: Plane, context: ForwardContext) -> Iterator[Plane]:
        """Yield a `Plane` with the grid and wavelength behind each stage.

        Only the stages that have their own `forward` or a hook are run, on a dark field.
        """
        for stage, own in self.contexts(context):
            if any(getattr(each, "reads_input", False) for each in stage.modules()):
                yield (plane := plane.on(stage.output_grid(plane, own)))  # there is no image
                continue
            zero = torch.zeros((), dtype=plane.dtype, device=plane.device)
            dark = StepQueue.of_modes([(zero.expand(1, *plane.grid.shape), plane)])
            yield (plane := _through(stage, dark, own).plane)

    def has_a_response(self, plane: Plane, context: ForwardContext) -> bool:
        """Return whether any stage has a step whose transmission depends on the intensity.

        Stages that have their own `forward` or a hook, or read the input, are not examined.
        """
        planes = [plane, *self.planes(plane, context)]
        return any(
            isinstance(step, Response)
            for (stage, own), before in zip(self.contexts(context), planes, strict=False)
            if _fuses(stage) and not stage.reads_input
            for step in stage.steps(before, own)[0]
        )

    def set_full_scales(self, field: Field, context: ForwardContext) -> None:
        """Send a field through, and let each stage set its automatic full scale from its light."""
        for stage, own in self.contexts(context):
            if isinstance(stage, Stage):
                with errors_located_at(stage):
                    stage.set_full_scale(field, own)
            field = _call(stage, field, own)

    def fields(self, field: Field, context: ForwardContext = NO_CONTEXT) -> Iterator[Field]:
        """Send a field through, and yield the field behind each stage."""
        for stage, own in self.contexts(context):
            yield (field := _call(stage, field, own))

    def trace(
        self, field: Field, context: ForwardContext, position: float = 0, nested: bool = False
    ) -> tuple[list[StageTrace[Any]], Field]:
        """Send a field through, and return a list of each `StageTrace`, and the last field."""
        traces = []
        for stage, own in self.contexts(context):
            before, field = field, _call(stage, field, own)
            if isinstance(stage, Stage):
                traces.append(StageTrace(stage, before, field, own, position, nested))
                for inner in series_inside(stage):
                    traces += inner.trace(before, own.onto(field.grid.window()), position, True)[0]
                position += stage.length
        return traces, field


def series_inside(stage: Stage[Any]) -> list[Series]:
    """Return a list of each `Series` that a stage holds, such as the inner path of a shortcut."""
    return [child for child in stage.children() if isinstance(child, Series)]


@contextlib.contextmanager
def errors_located_at(element: Any) -> Iterator[None]:
    """Add this element's label to any `FourfError` that is raised inside a ``with`` block."""
    try:
        yield
    except FourfError as error:
        raise error.at_stage(element.label) from None


def _fuses(stage: nn.Module) -> bool:
    return type(stage).forward is Stage.forward and not is_hooked(stage)


def _through(stage: Any, light: StepQueue, context: ForwardContext) -> StepQueue:
    if type(stage).forward is ElectronicStage.forward and not light.axes and not is_hooked(stage):
        with errors_located_at(stage):  # the kernels detect the light, so no field is made
            shown = stage.shown_again(light.intensity(), light.plane.grid, [light.plane.wavelength])
        return StepQueue.of(shown)
    if not _fuses(stage):
        return StepQueue.of(_call(stage, light.field(), context))
    try:  # a context manager would slow a small step
        light.add(stage.steps, context)
    except FourfError as error:
        raise error.at_stage(stage.label) from None
    return light


def _call(stage: nn.Module, field: Field, context: ForwardContext) -> Field:
    if isinstance(stage, Stage):
        with errors_located_at(stage):
            result = stage(field, **dict.fromkeys(_context_keyword(type(stage).forward), context))
    else:
        result = stage(field)
    if not isinstance(result, Field):
        problem = f"{type(stage).__name__} returns a {type(result).__name__}, not a Field"
        raise FourfError(problem, "return field.with_data(...)")
    if field.axes and not result.axes and result.data.shape[:-2] == field.data.shape[:-2]:
        # A module that was written for one mode makes a new field without naming its axes.
        return Field.on(result.data, result.grid, field.wavelengths, field.axes)
    return result


@functools.cache
def _context_keyword(forward: Callable[..., Field]) -> list[str]:
    """Return the name by which a `forward` takes the context, or none if it takes only a field."""
    others = list(inspect.signature(forward).parameters.values())[2:]
    if any(each.name == "context" or each.kind is each.VAR_KEYWORD for each in others):
        return ["context"]
    return [each.name for each in others[:1] if each.name == "shot" or each.default is each.empty]
