"""A line of a table as cells, and a cell as a number with its unit."""

import csv
import re
from dataclasses import dataclass

from fourf.exceptions import FourfError

_READING = re.compile(
    r"(?P<number>[-+]?(?:\d(?:[\d.,']|\s(?=\d{3}\b))*(?<![,'])|[.,]\d+)(?:e[-+]?\d+)?)"
    r"\s*(?P<unit>(?:[^\W\d]|[°%])+(?:/[^\W\d]+(?:\^?\d)?)?)?",
    re.IGNORECASE,
)
# Keyed by the decimal mark. The other mark, a space or an apostrophe may group thousands.
NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
MISSING = re.compile(
    r"|[-+]?(?:nan|inf|infinity|∞)|n/?a|null|none|error|over\w*|ovl?|[-–—?]+|#n/a|#[\w/]+[!?]",
    re.IGNORECASE,
)
# Outside brackets only a familiar unit counts, for most words are the name of some unit.
BARE_UNIT = re.compile(
    r"(?:^|[\s_/,])((?:[pnuμmk]?W|[pnuμm]J)(?:/[cmuμ]?m\^?2)?|[uμm]V|[nuμm]A|(?<=/\s)[VA]|dBm?"
    r"|(?i:[numk]w|[a-z]*watts?|counts?|adu|m?rad|radians|deg|degrees|waves|pi)|DN|[π%°])$"
)


@dataclass(frozen=True)
class Row:
    line: int
    text: str
    cells: list[str]
    is_comment: bool

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def numeric(self) -> tuple[int, ...]:
        cells = [] if self.is_comment else self.cells
        return tuple(column for column, cell in enumerate(cells) if reading_in(cell))


def reading_in(cell: str) -> tuple[str, str | None] | None:
    """The number and the unit in a cell, as text, if it holds a number under either mark."""
    found = _READING.fullmatch(cell) if len(cell) <= 60 else None
    if found and any(number.fullmatch(found["number"]) for number in NUMBER.values()):
        return found["number"], found["unit"]
    return None


def split_row(line: int, text: str, separator: str) -> Row:
    first_word = re.split(r"[\s,;]", text.strip(), maxsplit=1)[0]
    is_comment = first_word.startswith("#") and not MISSING.fullmatch(first_word)
    text = text.lstrip("# ") if is_comment else text
    spaced = " ".join(text.split()) if separator == " " else text
    try:
        # One line at a time, so that a stray quote cannot swallow the rows after it.
        fields = next(csv.reader([spaced], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise FourfError(f"line {line} is not a row of a table ({error}); save it as CSV") from None
    cells: list[str] = []
    for field in fields:
        if separator == " " and cells and BARE_UNIT.fullmatch(field) and reading_in(cells[-1]):
            cells[-1] += f" {field}"
        else:
            cells.append(field.strip())
    while cells and not cells[-1]:
        cells.pop()
    return Row(line, text, cells, is_comment)
