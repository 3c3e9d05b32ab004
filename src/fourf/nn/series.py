"""Stages one after another, with every run of them handed to the hot operator at once."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn

from fourf.exceptions import FourfError
from fourf.kernels import Step, apply_steps
from fourf.nn.element import Bench
from fourf.nn.stage import ALONE, Shot, Stage, StageSettings, stage_class, unrolled
from fourf.optics import Field, Window
from fourf.optics.field import Plane

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_OWN_HOOKS, _GLOBAL_HOOKS = (
    attrgetter(*(who + kind for kind in _HOOKS)) for who in ("", "_global")
)


class Series(nn.ModuleList):
    """Any module that maps a `Field` to a `Field` can be among them."""

    @classmethod
    def of(cls, stages: Sequence[StageSettings]) -> "Series":
        series = cls()
        for number, settings in unrolled(stages):
            stage = stage_class(settings.kind)(settings)
            stage.number = number
            series.append(stage)
        return series

    @property
    def known(self) -> list[Stage[Any]]:
        return [stage for stage in self if isinstance(stage, Stage)]

    @property
    def frames(self) -> int:
        return max((stage.frames for stage in self.known), default=1)

    @property
    def magnification(self) -> float:
        return math.prod(stage.magnification for stage in self.known)

    @property
    def fuses_whole(self) -> bool:
        fusing = all(isinstance(stage, Stage) and _fuses(stage) for stage in self)
        return fusing and self.frames == 1 and not is_hooked(self)

    def install(self, bench: Bench) -> None:
        """Tell each stage about the bench, which is given as it is behind the last."""
        for stage in reversed(self.known):
            bench = replace(bench, count=bench.count and bench.count * stage.magnification**2)
            stage.install(bench)

    def windows(self, last: Window | None) -> list[Window | None]:
        """Where light is needed before each stage, and behind the last."""
        windows = [last]
        for stage in reversed(self):
            windows.append(stage.window(windows[-1]) if isinstance(stage, Stage) else None)
        return windows[::-1]

    def forward(self, field: Field, shot: Shot = ALONE) -> Field:
        data, steps, plane = self.prepare(field.data, Plane.of(field), shot)
        return Field.on(apply_steps(data, steps), plane.grid, plane.wavelength)

    def chain(self, data: Tensor, plane: Plane, shot: Shot) -> tuple[Tensor, list[Step], Plane]:
        """As `prepare`, unless a hook has to see the series run."""
        if not is_hooked(self):
            return self.prepare(data, plane, shot)
        field = self(Field.on(data, plane.grid, plane.wavelength), shot=shot)
        return field.data, [], Plane.of(field)

    def prepare(self, data: Tensor, plane: Plane, shot: Shot) -> tuple[Tensor, list[Step], Plane]:
        """The light before the last run of fused stages, that run's steps, and where they end."""
        steps: list[Step] = []
        for stage, onto in zip(self, self.windows(shot.onto)[1:], strict=True):
            if isinstance(stage, Stage) and _fuses(stage):
                try:
                    more, grid = stage.steps(plane, Shot(onto, shot.frame))
                except FourfError as error:
                    raise _blamed(stage, error) from None
                steps, plane = steps + more, plane.on(grid)
            else:
                field = Field.on(apply_steps(data, steps), plane.grid, plane.wavelength)
                field = _call(stage, field, replace(shot, onto=onto))
                data, steps, plane = field.data, [], Plane.of(field)
        return data, steps, plane

    def planes(self, plane: Plane, shot: Shot) -> Iterator[Plane]:
        """The sampling behind each stage. Only stages that do not fuse have to see any light."""
        for stage, onto in zip(self, self.windows(shot.onto)[1:], strict=True):
            dark = torch.zeros((), dtype=plane.dtype, device=plane.device).expand(
                1, *plane.grid.shape
            )
            plane = Series([stage]).prepare(dark, plane, replace(shot, onto=onto))[2]
            yield plane

    def trace(self, field: Field, shot: Shot = ALONE, level: bool = False) -> Iterator[Field]:
        """The field behind each stage. With `level`, each first sets its full scale."""
        for stage, onto in zip(self, self.windows(shot.onto)[1:], strict=True):
            if level and isinstance(stage, Stage):
                with blaming(stage):
                    stage.level(field)
            yield (field := _call(stage, field, replace(shot, onto=onto)))


@contextlib.contextmanager
def blaming(element: Any) -> Iterator[None]:
    """Put the element's label before any message."""
    try:
        yield
    except FourfError as error:
        raise _blamed(element, error) from None


def _blamed(element: Any, error: FourfError) -> FourfError:
    return error if str(error).startswith("stage ") else FourfError(f"{element.label}: {error}")


def is_hooked(module: nn.Module) -> bool:
    return any(_OWN_HOOKS(module)) or any(_GLOBAL_HOOKS(nn.modules.module))


def _fuses(stage: Stage[Any]) -> bool:
    return type(stage).forward is Stage.forward and not is_hooked(stage)


def _call(stage: nn.Module, field: Field, shot: Shot) -> Field:
    if not isinstance(stage, Stage):
        return stage(field)
    with blaming(stage):
        return stage(field, shot=shot)
