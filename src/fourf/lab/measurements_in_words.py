"""What was measured of a bench, as sentences for an export's build sheet."""

from typing import Any

from fourf import units
from fourf.devices import Slm
from fourf.lab.calibration.calibration_file import Calibration
from fourf.nn import Network
from fourf.nn.bench_errors import SHIFTS, show_error
from fourf.tasks.primary_metric import PrimaryMetric
from fourf.twins.stored_twin import CAMERA_PREFIX, Twin


def calibration_sentences(calibration: Calibration, metric: PrimaryMetric) -> list[str]:
    """Return sentences on a calibration's method, on what it measured, and on reading frames."""
    bench, findings = (
        "a virtual bench" if calibration.virtual else "the bench",
        calibration.findings,
    )
    found = [
        f"The masks were calibrated on {bench} with {calibration.frames} frames, by the method "
        f"{calibration.method}."
    ]
    for masks, figure, images in (
        ("They", calibration.bench_figure, calibration.bench_images),
        ("The run's own masks", calibration.raw_figure, calibration.raw_images),
    ):
        if figure is not None:
            shown = f"the {metric.label} of {metric.show(figure)}"
            measured = units.count_images(images, "validation")
            found.append(f"{masks} gave {shown} there, measured on {measured}.")
    if calibration.mapping is not None:
        found.append("That needs the mapping matrix of calibration.json, which no file here holds.")
    kinds = {
        n.removeprefix(CAMERA_PREFIX): size
        for n, size in findings.errors.items()
        if CAMERA_PREFIX in n
    }
    sizes = (
        f"{kind.replace('_', ' ')} {show_error(kind, size)}"
        for kind, size in kinds.items()
        if kind in (*SHIFTS, "rotation", "scale") and not isinstance(size, tuple)
    )
    if kinds:
        mirror, turns = divmod(findings.orientation, 4)
        found.append(
            f"The lab {'mirrors and ' * mirror}turns each frame by {90 * turns}° "
            f"to set it upright, and then undoes the camera's errors ({', '.join(sizes)})."
        )
    return [*found, *calibration.notes]


def plane_sentences(network: Network) -> list[str]:
    """Return a sentence on the sign of each mask's SLM, and on its place if it was given one."""
    found = []
    for mask in network.masks:
        facts, slm = [], mask.settings.device
        if isinstance(slm, Slm):
            facts.append(f"the phase {'rises' if slm.direction > 0 else 'falls'} with the grey")
        if any(position := mask.settings.position or ()):
            facts.append(f"the axis meets its panel {_place(*position)} the middle")
        found += [f"At {mask.name}, {', and '.join(facts)}."] if facts else []
    return found


def twin_sentences(twin: Twin) -> list[str]:
    """Return sentences on a twin that masks were made for, and on what they hold of it."""
    figures = twin.figures
    found = [f"The twin leaves {100 * figures.misfit:.1f} % of the frames' amplitude unexplained."]
    if twin.maps:
        found.append("The masks make up for the wavefronts and the response curves that it fitted.")
    aim = [figures.errors.get(f"{figures.names[-1]}.{axis}", 0.0) for axis in SHIFTS]
    if any(aim):
        found.append(
            f"The masks steer the light onto the sensor, so read it {_place(*aim)} the places "
            "that are given under Readout."
        )
    return found


def _place(down: Any, right: Any) -> str:
    y, x = (units.length.show(abs(round(each, 12))) for each in (down, right))
    return f"{y} {'above' if down < 0 else 'below'} and {x} {'left' if right < 0 else 'right'} of"
