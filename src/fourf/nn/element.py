"""The base of everything on the bench: a module with validated settings and a set of errors."""

from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from torch import Tensor, nn

from fourf.devices import Part, Slm
from fourf.nn.errors import OF_AN_SLM
from fourf.settings import Settings

SettingsType = TypeVar("SettingsType", bound=Settings)


@dataclass(frozen=True)
class Bench:
    """What an element may need to know about the rest of its network."""

    wavelength: float
    """The one that the masks are designed for."""
    count: float | None = None
    """W/m² in this plane for each count of the camera, where a fixed exposure ties the two."""
    coherent: bool = True
    """Whether the light of each colour is one mode."""
    one_colour: bool = True


class Pattern(NamedTuple):
    """What is asked of each pixel of a modulator: an amplitude, a phase in radians, or both."""

    amplitude: Tensor | None
    phase: Tensor | None


class Element(nn.Module, Generic[SettingsType]):
    """It takes the keys of its table in a design file as keyword arguments."""

    kind: ClassVar[str] = "element"
    Settings: ClassVar[type[Any]]
    ERRORS: ClassVar[tuple[str, ...]] = ()
    """The kinds of error that it can have."""

    def __init__(self, settings: SettingsType | None = None, /, **options: Any) -> None:
        super().__init__()
        self.settings: SettingsType = settings or self.Settings.read(options, self.kind)
        self.errors: dict[str, Tensor] = {}
        self.instead: Pattern | None = None
        """A pattern that it shows in place of its own."""
        self.bench: Bench | None = None
        self.name = self.label = self.kind
        """In a network, ``layer 2`` and, with its place in the design, ``stage 3 (layer 2)``."""
        self.setup()

    def setup(self) -> None:
        """Make the parameters and buffers that the settings call for."""

    def install(self, bench: Bench) -> None:
        """Become part of a network."""
        self.bench = bench

    def depth(self, wavelength: float) -> float:
        """The phase that a path gives this light, over that at the wavelength of the design."""
        return 1.0 if self.bench is None else self.bench.wavelength / wavelength

    @property
    def error_kinds(self) -> tuple[str, ...]:
        """Those of its `ERRORS` that can change anything, given its settings."""
        if getattr(self.settings, "modulates", None) == "amplitude":
            return tuple(kind for kind in self.ERRORS if kind != "phase_depth")
        if isinstance(getattr(self.settings, "device", None), Slm):
            return (*self.ERRORS, *OF_AN_SLM)
        return self.ERRORS

    @property
    def levels_itself(self) -> bool:
        """Whether it has a full scale or an exposure that is set from images."""
        return False

    @property
    def parts(self) -> list[Part]:
        """The real parts that its settings name."""
        return [value for _, value in self.settings if isinstance(value, Part)]

    def extra_repr(self) -> str:
        settings = self.settings.model_dump(exclude_defaults=True, exclude={"kind", "stages"})
        return ", ".join(f"{key}={value!r:.60}" for key, value in settings.items())
