"""Printing the results of the `fourf lab` commands on the console."""

import dataclasses
import json
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from typer import echo

from fourf import units
from fourf.cli.text_output import describe_sampling, percent, print_table

if TYPE_CHECKING:
    from fourf.lab.alignment.align import Alignment
    from fourf.lab.alignment.live_readout import LiveReading
    from fourf.lab.capture_to_folder import Capture
    from fourf.tasks.primary_metric import PrimaryMetric


def print_step(name: str) -> None:
    """Print the name of the step that is beginning, on standard error."""
    echo(f"{name} …", err=True)


def print_alignment(found: "Alignment") -> None:
    """Print the misplacement of each part, what to do about it, and what the devices are like."""
    print_table([("part", "error", "size"), *((f.element, f.error, f.text) for f in found.offsets)])
    if found.advice:
        echo("\nUp and left are as in a panel's own image, or in the camera's frames.")
        echo("\n".join(found.advice.values()) + "\n")
    _print_falling(found.signs)
    for name, phases in found.phase_curves.items():
        if len(phases) > 2:
            echo(f"{name}: its phase reaches {phases[-1]:.2f} rad at the last grey level")
    echo(_camera_in_words(found))
    for note in found.notes:
        echo(note)
    fit = "" if found.misfit is None else f", with a misfit of {percent(found.misfit)}"
    echo(
        f"Exposure {units.duration.show(found.exposure)}. {found.frames} frames{fit}"
        f"{_virtual(found.virtual)}. The findings are in the bench file."
    )
    if not found.is_explained:
        echo("The named errors leave much unexplained, so `fourf lab calibrate` will fit maps too.")


def _camera_in_words(found: "Alignment") -> str:
    camera = found.camera
    facts = [f"a black level of {percent(camera.black_level)}", f"{camera.hot_pixels} hot pixels"]
    if camera.gamma != 1:
        facts.append(f"a gamma of {camera.gamma:.2f}")
    if camera.latency:
        facts.append(f"frames that come {camera.latency} late")
    for end in ("shortest", "longest"):
        if (seconds := getattr(camera, f"{end}_exposure")) is not None:
            facts.append(f"a {end} exposure of about {units.duration.show(seconds, 2)}")
    words = f"The camera has {', '.join(facts[:-1])} and {facts[-1]}."
    if found.orientation:
        mirrored = "mirrored, and " if found.orientation >= 4 else ""
        words += f" Its frames are {mirrored}turned by {found.orientation % 4 * 90}°."
    return words


def print_readings(live: "Iterable[LiveReading]", as_json: bool) -> None:
    """Print a part's live shift and rotation, a line for each frame, until Ctrl-C."""
    for each in live:
        line = (
            f"y {1e6 * each.shift_y:+8.1f} µm   x {1e6 * each.shift_x:+8.1f} µm   "
            f"rotation {math.degrees(each.rotation):+6.2f}°   peak {100 * each.peak:3.0f} %"
        )
        advice = f"move it {each.advice}" if each.advice else "in place"
        line += f"   {advice if each.locked else 'lost: turn back'}"
        echo(json.dumps(dataclasses.asdict(each)) if as_json else line)


def print_capture(done: "Capture") -> None:
    echo(
        f"{done.folder} holds {units.count_images(done.images, done.split)}, exposed for "
        f"{units.duration.show(done.exposure)}. {done.grabbed} frames were taken now."
    )
    echo(
        f"{done.saturated_pixels} pixels are saturated, in {done.saturated_frames} frames. "
        f"{done.stale} stale frames were taken again."
    )


def print_fit(found: dict[str, Any]) -> None:
    """Print how well a twin explains recorded frames, and what it found of the devices."""
    echo(
        f"The twin leaves {percent(found['misfit'])} of {found['held_out']} held-out frames "
        f"unexplained, and {percent(found['fitted_misfit'])} of the {found['frames']} that it was "
        "fitted to."
    )
    if found["is_poor"]:
        echo(f"This fit is poor. It is in {found['file']}, but do not rely on it.")
    else:
        _print_falling(found["signs"])
        echo(f"Retrain on it with `fourf lab calibrate --twin {found['file']}`.")
    for note in found["notes"]:
        echo(note)


def _print_falling(signs: dict[str, int]) -> None:
    if falling := [name for name, sign in signs.items() if sign < 0]:
        echo(f"The phase falls with the grey level on {', '.join(falling)}.")


def print_calibration(found: dict[str, Any]) -> None:
    """Print a calibration's method, what it measured, and its faults with their costs."""
    done = "Left as it was" if found["method"] == "none" else f"Calibrated by {found['method']}"
    echo(f"{done}, with {found['frames']} frames{_virtual(found['virtual'])}.")
    metric = _primary_metric(found)
    for key, masks in (("bench", "the result"), ("raw", "the run's own masks")):
        if (figure := found[f"{key}_figure"]) is not None:
            images = units.count_images(found[f"{key}_images"], "validation")
            echo(f"On the bench, {masks} gave {metric.show(figure, 1)} on {images}.")
    if found["efficiency"] is not None:
        echo(f"The result's efficiency is about {percent(found['efficiency'])} (simulated).")
    for note in found["notes"]:
        echo(note)
    scale, unit = metric.scale, metric.change_unit
    rows = [
        (each["element"], each["error"], each["text"], f"{scale * each['cost']:.1f} {unit}")
        for each in found["faults"]
        if each["cost"] is not None
    ]
    if rows:
        print_table([("part", "fault", "size", "costs alone"), *rows])


def print_evaluation(found: dict[str, Any]) -> None:
    """Print the primary metric in simulation, on the raw bench and after any calibration."""
    if "method" in found:
        print_calibration(found)
        echo()
    metric, images = _primary_metric(found), units.count_images(found["images"], found["split"])
    echo(f"{found['data']}, {metric.label} of {images}{_virtual(found['virtual'])}:")
    names = (name for name in ("simulated", "raw", "calibrated") if found[name] is not None)
    print_table([(name, metric.show(found[name])) for name in names])
    echo(f"The simulation is at {describe_sampling({**found, 'noise': True})}.")


def print_rehearsal(found: dict[str, Any]) -> None:
    """Print a rehearsal's scores, and how well the virtual bench's faults were found."""
    print_evaluation(found)
    if found["level"] is not None:
        count = len(found["hidden_faults"])
        hidden = f"{count} faults, which --json lists" if count else "no fault"
        echo(f"\nThe bench, at the level {found['level']}, hid {hidden}.")
    elif found["hidden_faults"]:
        worst = found["hidden_faults"][0]
        echo(
            f"\nThe costliest hidden fault was the {worst.error} of {worst.element}: {worst.text}."
        )
    if found["wrong_signs"]:
        echo(f"The alignment mistook the sign of the phase on {', '.join(found['wrong_signs'])}.")
    if (miss := found["shift_error"]) is not None:
        echo(f"The {found['shifts_from']} found the masks' shifts to {miss:.2f} pixel or better.")


def _primary_metric(found: dict[str, Any]) -> "PrimaryMetric":
    from fourf.tasks import TASKS

    metrics = (task.primary_metric for task in TASKS.classes.values())
    return next(each for each in metrics if each.name == found["headline"])


def _virtual(virtual: bool) -> str:
    return " (on a virtual bench)" if virtual else ""
