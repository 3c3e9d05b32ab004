"""A design as it stands on the table: every stage written out, with nothing behind its masks."""

from collections.abc import Mapping
from typing import Any

from fourf.design.building import blank
from fourf.design.files import read_design
from fourf.design.schema import Design
from fourf.exporting.masks import masks_of, weights_besides
from fourf.nn import Convolution, Filter, FreeSpace, Network, Relay, Shortcut, ThinLens
from fourf.nn.element import Element
from fourf.nn.folding import positions
from fourf.nn.series import Series

Changes = Mapping[Element[Any], Mapping[str, Any]]
"""Keys to set in the table of an element."""


def as_built(design: Design, network: Network, changes: Changes) -> tuple[Design, Network]:
    """The design with lengths and positions fixed and convolutions made filters, and its network.

    A mask's file does not tell which kernels it came from. The masks are left to be assigned.
    """
    changes = dict(changes)
    for plane, place in positions(network).items():
        changes[plane] = {"position": [f"{each!r} m" for each in place], **changes.get(plane, {})}
    tables: dict[str, Any] = {
        "input": _table(network.encoder, changes),
        "stages": _tables(network.stages, changes),
    }
    built = blank(read_design(design, tables)).eval()
    for key in ("learning_rates", "errors"):
        entries = design.table()["training"][key]
        for old, new in zip(network.elements, built.elements, strict=True):
            word = old.name if old.name in entries else old.kind
            if old.name != new.name and word in entries:
                tables.setdefault(f"training.{key}.{new.name}", entries[word])
        known = {word for each in built.elements for word in (each.name, each.kind)}
        tables |= {f"training.{key}.{word}": None for word in entries if word not in known}
    built.load_state_dict(weights_besides(network, masks_of(network)), strict=False)
    return read_design(design, tables), built


def _tables(stages: Series, changes: Changes) -> list[dict[str, Any]]:
    return [_table(stage, changes) for stage in stages.known]


def _table(element: Element[Any], changes: Changes) -> dict[str, Any]:
    table = element.settings.model_dump(mode="json", exclude_none=True)
    if isinstance(element, Convolution):
        table = {key: table[key] for key in Filter.Settings.model_fields if key in table}
        table["kind"] = Filter.kind
    elif isinstance(element, FreeSpace):
        table |= {"distance": f"{element.length!r} m", "trainable": False}
    elif isinstance(element, ThinLens | Relay) and element.stretch is not None:
        key = "trainable" if isinstance(element, ThinLens) else "trainable_focal_length"
        table |= {"focal_length": f"{element.focal_length!r} m", key: False}
    elif isinstance(element, Shortcut):
        table["stages"] = _tables(element.stages, changes)
    return {**table, **changes.get(element, {})}
