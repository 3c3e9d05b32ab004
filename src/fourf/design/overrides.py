"""Changing single keys of a design, as ``--set KEY=VALUE`` does."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fourf.exceptions import FourfError, suggestion

TABLES = (
    "format",
    "description",
    "data",
    "laser",
    "input",
    "stages",
    "readout",
    "task",
    "training",
)
MOST_TIMES = 1000
_NAME = re.compile(r"(?P<kind>.*[^\d _-])[ _-]?(?P<number>[0-9]{1,6})")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """``KEY=VALUE`` pairs. A value is TOML if it can be read as such, and otherwise text."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise FourfError(f"{assignment!r} has no value; write KEY=VALUE")
        try:
            overrides[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            decimal = re.fullmatch(r"\s*[-+]?(\.\d+|\d+\.)\s*", text)
            overrides[key.strip()] = float(text) if decimal else text.strip()
    return overrides


def apply_overrides(design: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    """In their order, except that those for one named stage come last, and so win."""
    for key in overrides:
        if not isinstance(key, str):
            raise FourfError(f"cannot set {key!r:.60}: a key is text, like layer.pixels")
    for key in sorted(overrides, key=lambda key: bool(_NAME.fullmatch(key.split(".")[0]))):
        override(design, key, overrides[key])


def override(design: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key. It starts with a table, a kind of stage, or a name like ``layer 2``.

    Lists count from 1, as in ``stages.2.distance``. A value of None removes the key.
    """
    first, *rest = key.split(".")
    if first in TABLES:
        _assign(design, [first, *rest], value, key)
        return
    stages = list(_stages(design))
    targets = [stage for stage in stages if stage.get("kind") == first]
    if not targets and (name := _NAME.fullmatch(first)):
        kind, number = name["kind"], int(name["number"])
        if count := _count(design, kind):
            if not 1 <= number <= count:
                raise FourfError(f"cannot set {key}: the number of a {kind} is from 1 to {count}")
            targets = [_singled_out(design, kind, number)]
    if not targets:
        known = [*TABLES, *dict.fromkeys(str(stage.get("kind")) for stage in stages)]
        raise FourfError(
            f"cannot set {key}: nothing is called {first!r}; {suggestion(first, known)}"
        )
    if not rest:
        raise FourfError(f"cannot set {key}: name one of its keys, like {key}.KEY")
    for stage in targets:
        _assign(stage, rest, value, key)


def _stages(table: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for stage in _children(table):
        yield stage
        yield from _stages(stage)


def _children(table: dict[str, Any]) -> list[dict[str, Any]]:
    stages = table.get("stages")
    return [each for each in stages if isinstance(each, dict)] if isinstance(stages, list) else []


def _times(table: dict[str, Any]) -> int:
    times = table.get("times", 1) if table.get("kind") == "repeat" else 1
    if type(times) is not int or not 1 <= times <= MOST_TIMES:
        raise FourfError(f"a repeat runs from 1 to {MOST_TIMES} times, not {times!r:.60}")
    return times


def _count(table: dict[str, Any], kind: str) -> int:
    """Stages of a kind, with every repeat written out."""
    inner = sum(_count(child, kind) for child in _children(table))
    return (table.get("kind") == kind) + _times(table) * inner


def _singled_out(table: dict[str, Any], kind: str, number: int) -> dict[str, Any]:
    """A table that stands for that one stage alone: any repeat around it is written out."""
    number -= table.get("kind") == kind
    if number == 0:
        return table
    if (times := _times(table)) > 1:
        table.update(times=1, stages=[_copied(each) for each in table["stages"] * times])
    children = iter(_children(table))
    while number > (count := _count(child := next(children), kind)):
        number -= count
    return _singled_out(child, kind, number)


def _copied(value: Any) -> Any:
    """Unlike a deep copy, it makes two tables of one that is listed twice."""
    if isinstance(value, dict):
        return {key: _copied(each) for key, each in value.items()}
    return [_copied(each) for each in value] if isinstance(value, list) else value


def _assign(node: Any, path: list[str], value: Any, key: str) -> None:
    step: Any = path[0]
    if isinstance(node, list):
        if step not in map(str, range(1, len(node) + 1)):
            raise FourfError(f"cannot set {key}: {step!r} should be a number from 1 to {len(node)}")
        step = int(step) - 1
    elif not isinstance(node, dict):
        raise FourfError(f"cannot set {key}: {node!r:.60} is not a table")
    elif step not in node:
        node[step] = {}
    if len(path) > 1:
        if isinstance(node[step], str) and step in ("laser", "device", "camera", "lens"):
            node[step] = {"part": node[step]}
        _assign(node[step], path[1:], value, key)
    elif value is None:
        del node[step]
    else:
        if step == "part":  # the figures of the part that it replaces go with that
            from fourf.devices import catalogue  # the command line loads this file without PyTorch

            for name in (node.get("part"), value):
                for figure in catalogue().get(str(name).lower(), ()):
                    node.pop(figure, None)
        node[step] = _copied(value)
