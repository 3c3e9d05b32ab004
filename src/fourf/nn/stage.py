"""The contract of an optical stage, and the register of its kinds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BeforeValidator, SerializeAsAny

from fourf.exceptions import FourfError, suggestion
from fourf.kernels import Step, apply_steps
from fourf.kernels.processors import full_precision
from fourf.nn.element import Bench, Element
from fourf.optics import Field, Grid, Window, sampling
from fourf.optics.field import Plane
from fourf.optics.grid import AXES, Pair
from fourf.settings import Count, Settings

ENTRY_POINTS = "fourf.stages"
MOST_STAGES = 1000

_kinds: dict[str, type["Stage[Any]"]] = {}


class StageSettings(Settings):
    kind: str = ""


StageSettingsType = TypeVar("StageSettingsType", bound=StageSettings)


@dataclass(frozen=True)
class Shot:
    """What the network asks of a stage on one pass of the light."""

    onto: Window | None = None
    """Where the next stage needs its light."""
    frame: int = 0
    """Which pattern of a sequence is being shown."""

    def destination(
        self, own: Pair | None, lit: Grid, spread: float, wavelength: float
    ) -> Window | None:
        """Where a hop should deliver light that lands within `spread` of the grid `lit`."""
        onto = self.onto
        if onto is not None and not onto.ahead:
            return onto
        if own is not None or onto is None:
            return own and Window(own)
        # Another hop comes before anything that bounds the light: keep all that can matter.
        margin = sampling.walk(onto.ahead, lit.pitch, wavelength)
        height, width = (
            min(
                lit.size[axis] + 2 * (abs(lit.offset[axis]) + spread),
                onto.size[axis] + 2 * (abs(onto.offset[axis]) + margin),
            )
            for axis in AXES
        )
        return Window((height, width))


ALONE = Shot()


class Stage(Element[StageSettingsType]):
    """Field → Field. A subclass that sets `kind` can be named in design files.

    A stage that defines `steps` is fused with its neighbours. One that overrides `forward`, or has
    a hook, runs on its own.
    """

    Settings: ClassVar[type[Any]] = StageSettings
    electronic: ClassVar[bool] = False
    """Whether the light is detected and made anew here."""
    number: int | None = None
    """Its entry in the design's list of stages, from 1."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "kind" in vars(cls):
            _kinds[cls.kind] = cls

    def steps(self, plane: Plane, shot: Shot) -> tuple[list[Step], Grid]:
        """What the stage does to light in this plane, and the grid that the light ends on."""
        raise NotImplementedError

    def forward(self, field: Field, shot: Shot = ALONE) -> Field:
        with full_precision(field.data.device):
            steps, grid = self.steps(Plane.of(field), shot)
        return Field.on(apply_steps(field.data, steps), grid, field.wavelength)

    def install(self, bench: Bench) -> None:
        if not bench.coherent and not self.linear:
            raise FourfError(
                f"{self.label}: it responds to all modes at once, and they are simulated one by "
                "one; take the laser's bandwidth and angular_size out, or this stage"
            )
        super().install(bench)

    @property
    def linear(self) -> bool:
        return not self.electronic

    def window(self, following: Window | None) -> Window | None:
        """Where it needs its light, given where the next stage does. A thin stage hands that on."""
        return following

    def level(self, field: Field) -> None:
        """Set the full scale from the light of some training images, if it `levels_itself`."""

    @property
    def length(self) -> float:
        """Metres of bench that it takes."""
        return 0.0

    @property
    def magnification(self) -> float:
        return 1.0

    @property
    def frames(self) -> int:
        """How many patterns it shows, one after another, for each image."""
        return 1


def stage_kinds() -> list[str]:
    """Every kind that a design can name, those of other packages included."""
    return sorted({"repeat", *_kinds, *metadata.entry_points(group=ENTRY_POINTS).names})


def stage_class(kind: str) -> type[Stage[Any]]:
    if kind not in _kinds:
        for entry in metadata.entry_points(group=ENTRY_POINTS, name=kind):
            offer = f"the entry point {kind} = {entry.value}"
            try:
                entry.load()
            except (ImportError, AttributeError) as error:
                raise FourfError(f"{offer} fails ({error}); repair or reinstall it") from None
            if kind not in _kinds:
                raise FourfError(f'{offer} defines no stage with kind = "{kind}"; rename either')
    if kind not in _kinds:
        raise FourfError(f"unknown kind {kind!r}; {suggestion(kind, stage_kinds())}")
    return _kinds[kind]


def _read_stages(tables: Any) -> list[StageSettings]:
    if not isinstance(tables, list | tuple):
        raise FourfError("should be a list of tables, each under [[stages]]")
    stages = [_read_stage(table, number) for number, table in enumerate(tables, 1)]
    if (total := _count(stages)) > MOST_STAGES:
        raise FourfError(f"{total} stages are more than the limit of {MOST_STAGES}")
    return stages


def _read_stage(table: Any, number: int) -> StageSettings:
    if isinstance(table, StageSettings):
        return table
    if not isinstance(table, Mapping) or not isinstance(kind := table.get("kind"), str):
        raise FourfError(f"stage {number} needs a kind; choose from {', '.join(stage_kinds())}")
    try:
        settings = Repeat if kind == "repeat" else stage_class(kind).Settings
    except FourfError as error:
        raise FourfError(f"stage {number}: {error}") from None
    return settings.read(table, f"stage {number} ({kind})")


def _count(stages: Sequence[StageSettings]) -> int:
    return sum(getattr(s, "times", 1) * max(1, _count(getattr(s, "stages", ()))) for s in stages)


StageList = Annotated[tuple[SerializeAsAny[StageSettings], ...], BeforeValidator(_read_stages)]


class Repeat(StageSettings):
    """Some stages, several times over, each time with parameters of their own."""

    kind: Literal["repeat"] = "repeat"
    times: Count
    stages: StageList


def unrolled(stages: Sequence[StageSettings]) -> list[tuple[int, StageSettings]]:
    """The stages with every repeat written out, each with the number of its entry in the list."""
    result = []
    for number, stage in enumerate(stages, 1):
        inner = unrolled(stage.stages) * stage.times if isinstance(stage, Repeat) else [(0, stage)]
        result += [(number, settings) for _, settings in inner]
    return result
