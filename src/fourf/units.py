"""Quantities as people write them. Inside the code everything is a float in SI units."""

import functools
import math
import re
import unicodedata
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsFloat

from fourf.exceptions import FourfError

if TYPE_CHECKING:
    import pint

Quantity = str | SupportsFloat
"""Text with a unit, such as ``"532 nm"``, or a number in SI units."""

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# Units with one-digit powers only: pint would otherwise evaluate any arithmetic that it is given.
_FACTOR = r"(?:[^\W\d]|[°%])+(?:(?:\^|\*\*)?-?\d)?"
_QUANTITY = re.compile(rf"({_NUMBER})\s*({_FACTOR}(?:\s*[/*]\s*{_FACTOR}){{0,3}})?")
_PREFIXES = {-4: "p", -3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T", 5: "P"}


@dataclass(frozen=True)
class Dimension:
    """A kind of physical quantity: its name, its SI unit and an example for error messages."""

    name: str
    unit: str
    example: str
    is_difference: bool = False
    """Whether the zero of the unit's scale drops out, so that 2 °C is 2 K."""

    def __call__(self, value: Quantity, name: str | None = None) -> float:
        """The value in SI units. `name` says what it is, should it be refused."""
        try:
            number = self._parse(value) if isinstance(value, str) else self._number(value)
            if not math.isfinite(number):
                raise FourfError(f"{value!r} is not finite")
        except FourfError as error:
            raise FourfError(f"{name}: {error}" if name else str(error)) from None
        return number

    def show(self, value: float, digits: int = 3) -> str:
        """The value with the prefix that suits it, such as ``61.6 mm``."""
        rounded = float(f"{value:.{digits}g}")
        if self.unit in ("K", "rad") or rounded == 0 or not math.isfinite(rounded):
            return f"{rounded:.{digits}g} {self.unit}"
        power = min(max(math.floor(math.log10(abs(rounded)) / 3), -4), 5)
        return f"{rounded / 1000.0**power:.{max(digits, 3)}g} {_PREFIXES[power]}{self.unit}"

    def _number(self, value: Any) -> float:
        if type(value) is float:
            return value
        if hasattr(value, "units"):  # a quantity from any pint registry
            return self._parse(f"{value:~C}")
        if isinstance(value, bool) or not isinstance(value, SupportsFloat):
            raise FourfError(f'{value!r} is not {self.name}, such as "{self.example}"')
        return float(value)

    def _parse(self, text: str) -> float:
        number, unit = split_quantity(text, self.example)
        if not unit:
            raise FourfError(f'"{text}" has no unit; write it like "{self.example}"')
        try:
            zero = _convert(0.0, unit, self.unit) if self.is_difference else 0
            return _convert(number, unit, self.unit) - zero
        except Exception:  # pint's parser fails with whatever an odd unit trips
            raise FourfError(f'"{text}" is not {self.name}, such as "{self.example}"') from None


def split_quantity(text: str, example: str) -> tuple[float, str]:
    """The number and the unit, possibly empty, in text such as ``532nm``."""
    plain = unicodedata.normalize("NFKC", text).replace("−", "-").strip()
    found = _QUANTITY.fullmatch(plain) if len(plain) <= 80 else None
    if found is None:
        hint = "use a decimal point and no commas" if "," in text else "write a number and a unit"
        raise FourfError(f'cannot read "{text[:80]}"; {hint}, like "{example}"')
    return float(found[1]), re.sub(r"(?<=[^\W\d])(-?\d)", r"^\1", found[2] or "")


@functools.lru_cache(maxsize=1024)
def _convert(number: float, unit: str, target: str) -> float:
    if unit == target:
        return number
    registry = _registry()
    quantity = registry.Quantity(number, unit)
    # pint counts angles and percentages alike as pure numbers; their root units tell them apart.
    if registry.get_root_units(quantity.units)[1] != registry.get_root_units(target)[1]:
        raise TypeError(unit)
    # Rounded, so that "532 nm" is the same float as 532e-9.
    return float(f"{quantity.to(target).magnitude:.15g}")


@functools.cache
def _registry() -> "pint.UnitRegistry":
    import pint  # a third of a second, which stored runs, written in SI units, never pay

    return pint.UnitRegistry()


length = Dimension("a length", "m", "50 mm")
angle = Dimension("an angle", "rad", "0.5 deg")
duration = Dimension("a time", "s", "10 ms")
frequency = Dimension("a frequency", "Hz", "60 Hz")
power = Dimension("a power", "W", "5 mW")
energy = Dimension("an energy", "J", "2 mJ")
intensity = Dimension("an intensity", "W/m^2", "2.5 mW/cm^2")
temperature = Dimension("a temperature", "K", "22 degC")
temperature_difference = Dimension("a temperature difference", "K", "2 K", is_difference=True)
fraction = Dimension("a fraction", "dimensionless", "5 %")

LONGEST_WAVELENGTH = 0.1
"""Metres. A longer wavelength is a number in some other unit, and units are never guessed."""


def wavelength(value: Quantity) -> float:
    """A vacuum wavelength in metres."""
    metres = length(value)
    if not 1e-12 <= metres <= LONGEST_WAVELENGTH:
        raise FourfError(
            f"a wavelength of {metres:g} m is outside 1 pm to 100 mm; "
            'give it with its unit, like "532 nm", or in metres, like 532e-9'
        )
    return metres


def ratio(unit: str, other: str) -> float:
    """How many of the other unit make one of the first, such as 1000 for mW and µW."""
    target = split_quantity(f"1 {other}", "1 mW")[1]
    return Dimension(f"in a unit like {other}", target, f"1 {other}")(f"1 {unit}")


def rounded_up(value: float) -> float:
    """To three digits, so that the advice in a message is itself accepted."""
    step = 10.0 ** (math.floor(math.log10(value)) - 2)
    return math.ceil(value / step - 1e-9) * step
