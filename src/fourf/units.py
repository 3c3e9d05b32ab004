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
_FACTOR = r"(?:[^\W\d]|[°%])++(?:(?:\^|\*\*)?-?\d)?"
_QUANTITY = re.compile(rf"({_NUMBER})\s*({_FACTOR}(?:\s*[/*\s]\s*{_FACTOR}){{0,3}})?")
_PHASE = r"(?:pi|π|λ|lambda|waves?)"
# How data sheets write quantities, and what pint takes for each. They are applied in order.
_SPELLINGS = {
    r"^±\s*": "",
    r"^(?=[-+]?(?:0,|\d+,(?!\d{3}(?!\d))))([-+]?\d+),(?=\d)": r"\1.",  # 8,5 but never 1,064
    r"(?<=\d) (?=\d{3}\b)": "",
    r"\s*[x×*·]\s*10(?:\^|\*\*)([-+]?\d+)": r"e\1",
    r"[·⋅]": "*",
    rf"^([-+]?)(?={_PHASE})": r"\g<1>1 ",
    rf"\s*[x×*]\s*(?={_PHASE})": " ",
    r"(?:pi|π)(\s*/\s*\d+)?\s*rad(?:ians?)?$": r"π\1",
    r"(?<![a-z])(?:pi|π)\b": "half_turn",
    rf"(?<![a-z]){_PHASE}\b": "turn",
    r'"$|′′$|”$': " inch",
    r"(?:°|deg(?:rees?)?)\s*([CF])$": r"deg\1",
    r"(?<![a-z])(?:fps|frames/s)$": "Hz",
    r"KHz$": "kHz",
    r"Torr$": "torr",
}
_PREFIXES = {-4: "p", -3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T", 5: "P"}


@dataclass(frozen=True)
class Dimension:
    """A kind of physical quantity, such as length, which is called to convert a value to SI.

    It holds the quantity's name, its SI unit and an example for error messages.
    """

    name: str
    unit: str
    example: str
    is_difference: bool = False
    """Whether the zero of the unit's scale drops out, so that 2 °C is 2 K."""
    is_spectral: bool = False
    """Whether a frequency, a wavenumber or a photon's energy may stand for a wavelength."""

    def __call__(self, value: Quantity, name: str | None = None) -> float:
        """Return a quantity as a float in SI units, or raise a FourfError if it is of another kind.

        Args:
            value: Text like ``"532 nm"``, a pint quantity, or a number in SI units.
            name: What the value is, for the message if it is refused.
        """
        try:
            number = self._parse(value) if isinstance(value, str) else self._number(value)
            if not math.isfinite(number):
                raise FourfError(f"{value!r} is not finite")
        except FourfError as error:
            raise error.at(name or "") from None
        return number

    def show(self, value: float, digits: int = 3) -> str:
        """Return an SI `value` as text with a prefixed unit, like ``61.6 mm``.

        It is rounded to so many significant `digits`.
        """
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
            raise FourfError(f'"{text}" has no unit', f'write it like "{self.example}"')
        try:
            zero = _convert(0.0, unit, self.unit) if self.is_difference else 0
            return _convert(number, unit, self.unit, self.is_spectral) - zero
        except Exception:  # pint's parser fails with whatever an odd unit trips
            raise FourfError(f'"{text}" is not {self.name}, such as "{self.example}"') from None


@functools.lru_cache(maxsize=1024)
def split_quantity(text: str, example: str) -> tuple[float, str]:
    """Split text such as ``532nm`` or ``π/2`` into a tuple of its number and its unit's name.

    The unit may be empty, and nothing is converted. Unreadable text raises a FourfError.
    """
    # Normalising alone would run 10³ and 1½ together, as 103 and 11/2.
    plain = re.sub(r"(?<=\d)(?=[⁻⁰¹²³⁴-⁹¼-¾⅐-⅞])", "^", text[:81])
    plain = unicodedata.normalize("NFKC", plain).replace("−", "-").replace("⁄", "/").strip()
    for spelling, replacement in _SPELLINGS.items():
        plain = re.sub(spelling, replacement, plain)
    divisor = re.search(r"(?:(?<=turn)|^\d+(?=/\d+\s*inch))\s*/\s*([1-9]\d*)", plain)
    if divisor:
        plain = plain[: plain.index("/")] + plain[divisor.end() :]
    if len(text) > 80 or not (found := _QUANTITY.fullmatch(plain)):
        hint = "use a decimal point and no commas" if "," in text else "write a number and a unit"
        raise FourfError(f'cannot read "{text[:80]}"', f'{hint}, like "{example}"')
    unit = re.sub(r"(?<=[^\W\d])(-?\d)", r"^\1", found[2] or "")
    return float(found[1]) / (int(divisor[1]) if divisor else 1), unit


def convert(number: float, unit: str, target: str) -> float:
    """Convert a `number` from `unit` to the unit `target`, so that 1 in mW gives 1000 in µW."""
    if unit == target:
        return number
    plain = split_quantity(f"1 {target}", "1 mW")[1]
    return Dimension(f"in a unit like {target}", plain, f"1 {target}")(f"{number!r} {unit}")


@functools.lru_cache(maxsize=1024)
def _convert(number: float, unit: str, target: str, is_spectral: bool = False) -> float:
    if unit == target:
        return number
    registry = _registry()
    quantity = registry.Quantity(number, unit)
    converted = quantity.to(target, "spectroscopy") if is_spectral else quantity.to(target)
    # pint counts angles and percentages alike as pure numbers; their root units tell them apart.
    roots = {registry.get_root_units(each.units)[1] for each in (quantity, converted)}
    if len(roots) > 1 and (not is_spectral or "radian" in str(roots)):
        raise TypeError(unit)
    return float(f"{converted.magnitude:.15g}")  # so that "532 nm" is the same float as 532e-9


@functools.cache
def _registry() -> "pint.UnitRegistry":
    import pint  # a third of a second, which stored runs, written in SI units, never pay

    registry: pint.UnitRegistry = pint.UnitRegistry()
    registry.define("half_turn = turn / 2")
    return registry


length = Dimension("a length", "m", "50 mm")
vacuum_wavelength = Dimension("a wavelength", "m", "532 nm", is_spectral=True)
angle = Dimension("an angle", "rad", "0.5 deg")
duration = Dimension("a time", "s", "10 ms")
frequency = Dimension("a frequency", "Hz", "60 Hz")
power = Dimension("a power", "W", "5 mW")
energy = Dimension("an energy", "J", "2 mJ")
intensity = Dimension("an intensity", "W/m^2", "2.5 mW/cm^2")
pressure = Dimension("a pressure", "Pa", "10 Torr")
temperature = Dimension("a temperature", "K", "22 degC")
temperature_difference = Dimension("a temperature difference", "K", "2 K", is_difference=True)
fraction = Dimension("a fraction", "dimensionless", "5 %")

LONGEST_WAVELENGTH = 0.1
"""Metres. A longer wavelength is a number in some other unit, and units are never guessed."""


def wavelength(value: Quantity) -> float:
    """Return a vacuum wavelength in metres, from a `value` like ``"532 nm"`` or ``"0.4 THz"``."""
    metres = vacuum_wavelength(value)
    if not 1e-12 <= metres <= LONGEST_WAVELENGTH:
        raise FourfError(
            f"a wavelength of {metres:g} m is outside 1 pm to 100 mm",
            'give it with its unit, like "532 nm", or in metres, like 532e-9',
        )
    return metres


def rounded_up(value: float) -> float:
    """Return a positive number rounded up to three significant digits.

    A least value that an error message advises is then itself accepted.
    """
    step = 10.0 ** (math.floor(math.log10(value)) - 2)
    return math.ceil(value / step - 1e-9) * step


def count_images(count: int, split: str) -> str:
    """Return words such as "500 test images". A matrix or a hologram has just "1 test image"."""
    return f"{count} {split} image{'s' * (count != 1)}"
