"""The base of the thin stages whose transmission depends on the intensity."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import PlainSerializer, PlainValidator
from torch import Tensor

from fourf import units
from fourf.exceptions import FourfError
from fourf.kernels import Response, Step
from fourf.nn.stage import Shot, Stage, StageSettings
from fourf.optics import Grid
from fourf.optics.field import Plane
from fourf.settings import above_zero, si_value


@dataclass(frozen=True)
class Brightness:
    """An intensity in W/m², or in counts of the network's camera."""

    value: float
    in_counts: bool = False

    @staticmethod
    def read(value: Any) -> "Brightness":
        if isinstance(value, Brightness):
            return value
        if isinstance(value, str):
            number, unit = units.split_quantity(value, units.intensity.example)
            if unit in ("count", "counts"):
                return Brightness(above_zero(number), in_counts=True)
        return Brightness(above_zero(si_value(value, units.intensity)))

    def __str__(self) -> str:
        return f"{self.value!r} {'counts' if self.in_counts else units.intensity.unit}"


Level = Annotated[Brightness, PlainValidator(Brightness.read), PlainSerializer(str)]


class NonlinearitySettings(StageSettings):
    gradient: Literal["exact", "pump-probe"] = "exact"
    """With ``pump-probe``, the gradient meets only the transmission that the forward light left."""


NonlinearSettingsType = TypeVar("NonlinearSettingsType", bound=NonlinearitySettings)


class Nonlinearity(Stage[NonlinearSettingsType]):
    """A subclass gives its `law`, and the intensity at which that `bends`."""

    def law(self, intensity: Tensor) -> Tensor:
        """The amplitude transmission, at an intensity in units of `bends`."""
        raise NotImplementedError

    @property
    def bends(self) -> float:
        """W/m². It is the same for every image."""
        raise NotImplementedError

    @property
    def linear(self) -> bool:
        return False

    def steps(self, plane: Plane, shot: Shot) -> tuple[list[Step], Grid]:
        return [self.response(self.law)], plane.grid

    def response(self, law: Any) -> Response:
        probed, span = self.settings.gradient == "pump-probe", self.span

        def spanned(intensity: Tensor) -> Tensor:
            return law((intensity.detach() if probed else intensity) * span)

        return Response(spanned, self.bends * span)

    @property
    def span(self) -> float:
        """Where the law changes fastest, in units of `bends`. Its table is centred there."""
        return 1.0

    def in_watts(self, level: Brightness) -> float:
        """W/m² in this stage's plane."""
        if not level.in_counts:
            return level.value
        if self.bench is None or self.bench.count is None:
            raise FourfError(
                f"{level.value:g} counts is an intensity only for a camera with a fixed exposure; "
                f'give the readout both, or write it like "{units.intensity.example}"'
            )
        return level.value * self.bench.count
