"""Tables of measurements that a design names, copied into it so that a run stands alone."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize

from fourf import units
from fourf.data.tables import Table, read_table
from fourf.devices.part import with_catalogue_figures
from fourf.devices.slm import Slm
from fourf.exceptions import FourfError

# The first pattern that a header matches says what its column is.
COLUMNS = {
    "spread": r"std|stdev|sigma|σ|err|uncert|±",
    "amplitude": r"ampl",
    "intensity": r"intens|power|reflect|transm|effic",
    "phase": r"phase|retard|delay|phi|φ|ϕ",
    "grey": r"gr[ae]y|level|\bgl\b|\bgv\b|value|index|drive",
}
RADIANS = {
    r"2\W?(pi|π)|wave|lambda|λ|cycle|turn": 2 * math.pi,
    r"(?<![a-z])pi\b|π": math.pi,
    r"deg|°": math.pi / 180,
    r"mrad": 1e-3,
}
DENSE_LEVELS = 16
"""With so many, no step of a true curve is half a turn, and any that is must be a wrap."""
LEAST_STROKE, MOST_SCATTER = 0.1, 1.0
"""Radians."""
MOST_WANDERING = 0.5
"""The scatter of the phases about their trend, over that of the trend."""


def inline_measurements(node: Any, folder: Path) -> None:
    """Replace each ``curve = "FILE"``, in a device or a measured-curve stage, by its numbers."""
    if isinstance(node, dict):
        if isinstance(device := node.get("device"), dict) and isinstance(device.get("curve"), str):
            device.update(_phase_curve(folder / device.pop("curve"), device))
        if node.get("kind") == "measured-curve" and isinstance(node.get("curve"), str):
            node.update(_intensity_curve(folder / node.pop("curve"), node))
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        inline_measurements(child, folder)


def _phase_curve(path: Path, device: dict[str, Any]) -> dict[str, Any]:
    if path.suffix.lower() == ".lut":
        raise FourfError(f"{path}: a .lut file holds drive levels, not phases; measure the phases")
    table = read_table(path)
    places = _columns(table, path)
    rows = table.values[table.values[:, places["grey"]].argsort(kind="stable")]
    greys, sweep = np.unique(rows[:, places["grey"]], return_inverse=True)
    figures = with_catalogue_figures(device, "slm")
    levels = Slm.read({"pitch": "1 m", "levels": figures.get("levels", 256)}).levels
    top = max(2 ** math.ceil(math.log2(max(greys[-1], 2))), levels) - 1
    if not 0 <= greys[0] <= 0.1 * top or greys[-1] < 0.9 * top:
        raise FourfError(
            f"{path}: the grey levels run from {greys[0]:g} to {greys[-1]:g}; measure across "
            f"0 to {top}, or set the device's levels to match"
        )

    def at_each_level(readings: np.ndarray) -> list[float]:
        means = np.bincount(sweep, readings) / np.bincount(sweep)
        return np.interp(np.linspace(0, top, levels), greys, means).tolist()

    phases = _radians(rows[:, places["phase"]], table, places["phase"], path)
    phases = _unwrapped(phases, len(greys))
    _refuse_noise(phases, path)
    curves = {"phases": at_each_level(phases)}
    for name, exponent in (("intensity", 0.5), ("amplitude", 1)):
        if name in places:
            readings = rows[:, places[name]]
            if readings.min() < 0:
                raise FourfError(
                    f"{path}: an {name} of {readings.min():g} is below 0; give it on a linear scale"
                )
            curves["amplitudes"] = at_each_level((readings / readings.max()) ** exponent)
    return curves


def _columns(table: Table, path: Path) -> dict[str, int]:
    """By their headers or, with none, in the order grey level, phase, amplitude."""
    places: dict[str, int] = {}
    for place, header in enumerate(table.headers):
        name = next((name for name, word in COLUMNS.items() if re.search(word, header, re.I)), None)
        if header == f"column {place + 1}" and place < 3:
            name = ("grey", "phase", "amplitude")[place]
        if name is None or (name in places and name != "spread"):
            break
        places[name] = place
    else:
        if {"grey", "phase"} <= places.keys():
            return places
    raise FourfError(
        f"{path}: cannot tell the columns from {', '.join(table.headers)}; head them grey, "
        "phase (rad) and, if measured, amplitude or intensity"
    )


def _radians(readings: np.ndarray, table: Table, place: int, path: Path) -> np.ndarray:
    label = f"{table.headers[place]} {table.units[place] or ''}"
    factor = next((each for word, each in RADIANS.items() if re.search(word, label, re.I)), 1)
    if np.ptp(readings) * factor > 8 * math.pi:
        raise FourfError(
            f"{path}: phases up to {readings.max():g} span over four turns; "
            'head them with their unit, like "phase (deg)"'
        )
    return readings * factor


def _unwrapped(phases: np.ndarray, greys: int) -> np.ndarray:
    if greys >= DENSE_LEVELS:
        return np.unwrap(phases)
    steps = np.diff(phases, prepend=phases[0])
    trend = np.sign(np.sign(steps).sum())
    return phases + 2 * math.pi * trend * np.cumsum(steps * trend < -math.pi)


def _refuse_noise(phases: np.ndarray, path: Path) -> None:
    """A true curve rises or falls, however unevenly. That of a failed run only wanders."""
    fits = (optimize.isotonic_regression(phases, increasing=way).x for way in (True, False))
    trend = max(fits, key=np.var)
    allowed = min(MOST_WANDERING * trend.std(), MOST_SCATTER)
    if np.ptp(trend) < LEAST_STROKE or (phases - trend).std() > allowed:
        raise FourfError(
            f"{path}: the phase does not follow the grey level, as after a failed run; "
            "measure it again"
        )


def _intensity_curve(path: Path, stage: dict[str, Any]) -> dict[str, Any]:
    """Columns: the light without the element, and either with it or the share that it passes."""
    table = read_table(path, most_columns=2)
    (incident, second), (unit, other) = table.values.clip(min=0).T, table.units
    if any(each and each.lower().startswith("db") for each in table.units):
        raise FourfError(f"{path}: decibels cannot be read here; convert them to mW or W/m^2")
    if other == "%" or (
        not other and re.search(r"transmi(ss|tta)|ratio|^t$", table.headers[1], re.I)
    ):
        second = second * incident / (100 if other else 1)
    elif unit and other and unit != other:
        second = second * units.ratio(other, unit)
    stands_alone = bool(unit and re.search(r"/|count", unit))
    if stands_alone == ("unit" in stage):
        way_out = (
            "remove the stage's unit"
            if stands_alone
            else f'give the stage the intensity of 1 {unit or "reading"}, like unit = "20 W/m^2"'
        )
        raise FourfError(f"{path}: its readings are in {unit or 'no unit'}; {way_out}")
    level = stage.get("unit", f"1 {unit}")
    return {"incident": incident.tolist(), "transmitted": second.tolist(), "unit": level}
