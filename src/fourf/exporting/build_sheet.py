"""The build sheet: parts, distances, orientation, power and every choice behind the files."""

import itertools
import math
import re
from dataclasses import replace
from importlib import resources
from typing import Any

import jinja2

from fourf import units
from fourf.analysis.fold_layout import fold_layouts
from fourf.devices import Plate
from fourf.exceptions import FourfError
from fourf.exporting import gds, panel, stl
from fourf.exporting.formats_and_options import Coding
from fourf.exporting.list_network_masks import follows_the_input, weights_besides
from fourf.exporting.manifest import Manifest
from fourf.exporting.write_masks import MaskWriter
from fourf.nn import BenchTrace, Component, PillarMask, Stage
from fourf.nn.element import Element
from fourf.nn.folded_bench_geometry import placed_settings
from fourf.nn.pixel_settings_and_transmission import PixelSettings
from fourf.settings import Settings

UNITS = {"m": units.length, "W": units.power, "Hz": units.frequency, "s": units.duration}
ELSEWHERE = {"kind", "part", "device", "camera", "lens", "stages"}
"""Keys that have a row of their own."""
SIMULATION_ONLY = re.compile("trainable.*|gradient|highest_power|noise|periodic")
"""Keys that say how a bench is trained or simulated, and nothing about how it is built."""
MOUNTING = {"incidence", "mirrored", "panel", "position"}
MOST_LISTED = 15
"""A list or a parameter with more numbers than this is not written out."""
MARKUP = re.compile(r"[\\`*_\[\]<>&|#~]")


def build_sheet(writer: MaskWriter, bench: BenchTrace, manifest: Manifest, **facts: Any) -> str:
    """Return the build sheet, the instructions for assembling an exported bench, as Markdown.

    It depends only on the files and on what was measured. The `facts` are the
    check's `findings`, the `budget`, the `classes`, the export's `result` and any
    `measured` bench.
    """
    environment = jinja2.Environment(
        finalize=_as_text, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "count_images": units.count_images,
        "metres": _metres,
        "millimetres": lambda length: f"{round(1e3 * length, 2) + 0.0:.2f} mm",
        "watts": units.power.show,
        "seconds": units.duration.show,
        "degrees": lambda angle: f"{math.degrees(angle):.4g}°",
        "figures": _figures,
        "lengths": _lengths,
    }
    network, options = bench.network, writer.options
    endings = {panel.name: ending for ending, (panel, _, _) in writer.input_files().items()}
    files = {mask.name: (mask.stage, manifest.masks[mask.name]) for mask in writer.masks}
    pillars = {
        name: files.pop(name) for name in list(files) if isinstance(files[name][0], PillarMask)
    }
    changing = filter(follows_the_input, writer.planes if facts["result"].inputs else ())
    first = "inputs/" + "".join(f"{name}-" for name in writer.design.channel_names[:1]) + "00000"
    inputs = [(each, f"{first}{endings[writer.panels[each.name].name]} …") for each in changing]
    surrounded = {name for name, panel in writer.panels.items() if panel.device.pixels}
    template = (resources.files(__package__) / "build_sheet.md.jinja").read_text("utf-8")
    return environment.from_string(template).render(
        **facts,
        design=writer.design,
        network=network,
        manifest=manifest,
        surround=options.surround,
        apertures=[
            plane.name
            for plane in placed_settings(network)
            if (plane.name not in surrounded or options.surround == "aperture")
            and (plane is not network.encoder or writer.design.laser.waist)
        ],
        components=_through_plates(
            [each for each in bench.components() if each.kind != "focus"], network.wavelength
        ),
        files=[_file(*each, writer) for each in (*inputs, *files.values()) if writer.kind.device],
        pillars=[(*each, options.mirrors(each[0])) for each in pillars.values()],
        oblique=[each for each in placed_settings(network) if each.settings.incidence],
        folds=fold_layouts(bench),
        unwritten=[each.name for each in writer.network.masks if each not in writer.planes],
        trained=_trained_weights(writer),
        detectors=network.readout.detector_regions(),
        lean=2 * stl.DRAFT,
        smooth_levels=stl.SMOOTH_LEVELS,
        mark=gds.MARK * gds.UM,
    )


def _trained_weights(writer: MaskWriter) -> dict[str, list[str]]:
    """Return the names of the parameters in other-weights.npz, as lists of text by element.

    A small parameter's values follow its name.
    """
    stored = weights_besides(writer.network, writer.masks)
    owners = {id(p): each.name for each in writer.network.elements for p in each.parameters()}
    found: dict[str, list[str]] = {}
    for name, weights in writer.network.named_parameters():
        if name in stored:
            few = weights.flatten().tolist() if weights.numel() <= MOST_LISTED else []
            values = " = " + ", ".join(f"{each:.6g}" for each in few) if few else ""
            found.setdefault(owners[id(weights)], []).append(name + values)
    return found


def _through_plates(planes: list[Component], wavelength: float) -> list[Component]:
    """Return the components moved along the axis to allow for each plate's thickness.

    Light spreads less inside a plate's base than in air, so the gap behind it is lengthened.
    """
    moved, shift, plates = planes[:1], 0.0, []
    for before, plane in itertools.pairwise(planes):
        device = getattr(before.element and before.element.settings, "device", None)
        plates += [device] if isinstance(device, Plate) else []
        if (gap := plane.position - before.position) > 0:
            bases = [(each.base or 0, each.index(wavelength)) for each in plates]
            medium = plane.element if plane.kind == "medium" else None
            around = medium.refractive_index(wavelength) if isinstance(medium, Stage) else 1
            if gap < sum(base * around / index for base, index in bases):
                raise FourfError(
                    f"the base of {before.name} leaves no room for {plane.name}, {_metres(gap)} "
                    "behind it",
                    "use a thinner --base",
                )
            shift, plates = shift + sum(base * (1 - around / index) for base, index in bases), []
        moved.append(replace(plane, position=plane.position + shift))
    return moved


def _file(plane: Any, name: str, writer: MaskWriter) -> dict[str, Any]:
    device, coding, wavelength = plane.settings.device, writer.options, writer.network.wavelength
    facts = {"name": name, "plane": plane, "device": device, "mirrored": coding.mirrors(plane)}
    if device.kind != "plate":
        return facts | _on_panel(plane, coding, wavelength)
    return facts | {
        "index": round(device.index(wavelength), 6),
        "turn": wavelength / device.index_step(wavelength),
        "etches": gds.etch_depths(device, wavelength) if device.levels else [],
    }


def _on_panel(plane: Element[Any], coding: Coding, wavelength: float) -> dict[str, Any]:
    device, grid = plane.settings.device, plane.settings.on_device(coding.mirrors(plane))
    position = plane.settings.position or (0.0, 0.0)
    places = panel.footprint(grid, device)
    facts = {
        "group": panel.group(grid.pitch, device),
        "places": places,
        "axis": [
            (each.start + each.stop - 1) / 2 - (offset - axis) / device.pitch
            for each, offset, axis in zip(places, grid.offset, position, strict=True)
        ],
    }
    if device.kind == "dmd":
        return facts | {"efficiency": device.order_efficiency(wavelength)}
    phases, greys = device.level_phases(), panel.greys(device)
    sine = wavelength / (device.pitch * plane.settings.grid.aspect * (coding.carrier or math.inf))
    ends = [(int(greys[end]), phases[end].item() + 0.0) for end in (0, -1)]
    return facts | {"ends": ends, "tilt": math.asin(min(sine, 1))}


def _as_text(value: Any) -> str:
    """Escape Markdown and HTML, so that whatever a name holds stays text on one line."""
    return MARKUP.sub(lambda mark: f"&#{ord(mark[0])};", " ".join(str(value).split()))


def _metres(value: float) -> str:
    return units.length.show(round(value, 12) + 0.0, 6)


def _lengths(figures: dict[str, Any]) -> str:
    """Format a component's dimensions as one line of text, with units on those that are lengths."""
    words = []
    for key, value in figures.items():
        values = value if isinstance(value, tuple) else (value,)
        if any(values):
            plain = key in ("pixels", "zernike", "bypass", "aspect")
            words.append((key, [each if plain else f"{each} m" for each in values]))
    return _listed(words)


def _figures(settings: Settings) -> str:
    """Format the settings of a part or a stage as one line of text, defaults included."""
    table = settings.model_dump(mode="json", exclude_none=True, exclude=ELSEWHERE)
    table = {key: table[key] for key in table if not SIMULATION_ONLY.fullmatch(key)}
    if isinstance(settings, PixelSettings):
        table = {key: table[key] for key in table if key not in MOUNTING}
    for key, encoding in (("threshold", "binary"), ("phase_range", "phase")):
        if table.get("encoding", encoding) != encoding:
            del table[key]
    if "phases" in table:
        del table["stroke"]
    return _listed([(key, value) for key, value in table.items() if value != []])


def _listed(figures: list[tuple[str, Any]]) -> str:
    return "; ".join(f"{key.replace('_', ' ')} {_figure(key, value)}" for key, value in figures)


def _figure(key: str, value: Any) -> str:
    if isinstance(value, dict) and "packed" in value:
        return f"an array of {' × '.join(map(str, value['shape']))}"
    if isinstance(value, dict):
        return f"({_listed(list(value.items()))})"
    if isinstance(value, list):
        if len(value) > MOST_LISTED and not isinstance(value[0], int | float):
            return f"{len(value)} entries"
        if len(value) > MOST_LISTED:
            return f"{len(value)} values from {min(value):.4g} to {max(value):.4g}"
        each = [_figure(key, one) for one in value]
        if key == "offset":
            return f"{each[1]} right, {each[0]} down"
        is_area = key in ("pixels", "size", "extent", "window", "pools")
        return " × ".join(each[::-1]) if is_area else ", ".join(each)
    number, _, unit = str(value).partition(" ")
    if not re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", number):
        return str(value)
    if unit in UNITS:
        return UNITS[unit].show(float(number), 8 if key == "wavelength" else 6)
    return f"{float(number):.6g} {unit}".strip() if unit or isinstance(value, float) else number
