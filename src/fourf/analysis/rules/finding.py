"""What a rule reports."""

from dataclasses import dataclass
from typing import Any, Literal

from fourf import units
from fourf.nn.element import Element

metres, watts = units.length.show, units.power.show


@dataclass(frozen=True)
class Finding:
    severity: Literal["error", "warning"]
    """An error cannot be built or cannot be simulated rightly. A warning costs performance."""
    rule: str
    stage: str
    problem: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.stage}: {self.problem}" + (f"; {self.remedy}" if self.remedy else "")


def error(rule: str, element: Element[Any], problem: str, remedy: str) -> Finding:
    return Finding("error", rule, element.label, problem, remedy)


def warning(rule: str, element: Element[Any], problem: str, remedy: str) -> Finding:
    return Finding("warning", rule, element.label, problem, remedy)


def area(size: tuple[float, float]) -> str:
    """Width first, as data sheets give it."""
    return f"{metres(size[1])} × {metres(size[0])}"
