"""The tables of a design file. Those of parts and stages are defined beside them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, Field, PlainSerializer, SerializeAsAny, Strict

from fourf.devices import Laser
from fourf.exceptions import FourfError, suggestion
from fourf.nn import CameraReadout, Detectors
from fourf.nn.encoder import InputSettings
from fourf.nn.errors import ERRORS, error_size
from fourf.nn.readouts.readout import Readout, ReadoutSettings
from fourf.nn.stage import StageList
from fourf.settings import Angle, Fraction, NotNegative, Positive, Settings

FORMAT = 1

READOUTS: Mapping[str, type[Readout[Any]]] = {
    each.kind: each for each in (Detectors, CameraReadout)
}


def _read_readout(table: Any) -> Any:
    if not isinstance(table, Mapping):
        return table
    if (kind := str(table.get("kind", Detectors.kind))) not in READOUTS:
        raise FourfError(f"unknown kind {kind!r}; {suggestion(kind, READOUTS)}")
    return READOUTS[kind].Settings.read(table)


def _read_ranges(table: Any) -> Any:
    if not isinstance(table, Mapping):
        return table
    ranges = {}
    for kind, value in table.items():
        if kind not in (known := ["shift", *ERRORS]):
            raise FourfError(f"unknown error {kind!r}; {suggestion(kind, known)}")
        for each in ("shift_y", "shift_x") if kind == "shift" else (kind,):
            try:
                ranges[each] = abs(error_size(each, value))
            except FourfError as error:
                raise FourfError(f"{kind}: {error}") from None
            if ERRORS[each] is None and each != "noise" and ranges[each] >= 1:
                raise FourfError(f'{kind}: {value!r} is not a fraction below 1, such as "5 %"')
    return ranges


def _write_ranges(ranges: dict[str, float]) -> dict[str, Any]:
    dimensions = {kind: ERRORS[kind] for kind in ranges}
    return {k: ranges[k] if d is None else f"{ranges[k]!r} {d.unit}" for k, d in dimensions.items()}


Ranges = Annotated[dict[str, float], BeforeValidator(_read_ranges), PlainSerializer(_write_ranges)]


class Task(Settings):
    kind: Literal["classes"] = "classes"
    loss: Literal["cross-entropy", "softmax-mse"] = "cross-entropy"
    efficiency_floor: Fraction = 0.0
    """The loss grows while the efficiency is below this."""


class Augment(Settings):
    """The most that a training image is changed by."""

    shift: Annotated[int, Strict(), Field(ge=0, le=1000)] = 0
    """In the image's own pixels."""
    mirror: pydantic.StrictBool = False
    """Left to right."""
    rotation: Annotated[Angle, Field(ge=0)] = 0.0
    zoom: Annotated[Fraction, Field(lt=1)] = 0.0


class Training(Settings):
    steps: Annotated[int, Strict(), Field(ge=1, le=10**8)] = 1000
    batch: Annotated[int, Strict(), Field(ge=1, le=2**16)] = 64
    learning_rate: Positive = 0.05
    """Of Adam."""
    learning_rates: dict[str, NotNegative] = Field(default_factory=dict)
    """Other rates, by the kind or the name of a stage, or for the ``readout``."""
    schedule: Literal["cosine", "constant"] = "cosine"
    warm_up: Fraction = 0.0
    """The share of the steps over which the rate first rises from zero."""
    seed: Annotated[int, Strict(), Field(ge=0, lt=2**63)] = 0
    errors: dict[str, Ranges] = Field(default_factory=dict)
    """Errors that each step draws evenly within ± a size, by an element's kind or name."""
    augment: Augment | None = None


class Design(Settings):
    format: Annotated[int, Strict()] = FORMAT
    description: str = ""
    data: str = "mnist"
    laser: Laser
    input: InputSettings
    stages: StageList = ()
    readout: Annotated[SerializeAsAny[ReadoutSettings], BeforeValidator(_read_readout)]
    task: Task = Task()
    training: Training = Training()

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_a_later_format(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and values.get("format", FORMAT) != FORMAT:
            found = f"{values['format']!r:.20}"
            raise FourfError(f"its format is {found}, and this fourf reads {FORMAT}; upgrade fourf")
        return values

    def table(self) -> dict[str, Any]:
        """Every setting, defaults and catalogue figures included, as a design file holds it."""
        return self.model_dump(mode="json", exclude_none=True)
