"""The names and the units of a table's columns."""

import re

from fourf.data.tables.cells import BARE_UNIT, MISSING, Row, reading_in
from fourf.exceptions import FourfError

_BRACKETED = re.compile(r"[(\[]\s*(?:in\s+)?([^()\[\]]+?)\s*[)\]]")
_NOT_A_UNIT = re.compile(
    r"in|out|input|output|with|without|before|after|cell|on|off|raw|mean|avg|ref|.*\d\d.*|\d.*"
    r"|(?!gr[ae]y |arb|pixel |\w \w$).* .*|ch\d|-",
    re.IGNORECASE,
)


def read_header(
    preamble: list[Row], body: list[Row], columns: list[int], separator: str
) -> tuple[list[str], list[str | None]]:
    """Names and units from the last line of the preamble, or from the last two."""
    above = [row for row in preamble if re.search(r"[^\W_]|[°%]", row.text)]
    width = columns[-1] + 1
    cells = _header_cells(above[-1], width, separator) if above else None
    if cells is None:
        if above:
            _refuse_unmatched_header(above[-1], width, separator)
        return [f"column {column + 1}" for column in columns], [None] * len(columns)
    for column in set(range(width)) - set(columns):
        if cells[column] and all(MISSING.fullmatch(row[column]) for row in body):
            raise FourfError(
                f'line {above[-1].line}: "{cells[column][:60]}" has no numbers under it; '
                "fill the column or delete it"
            )

    names = [cells[column] for column in columns]
    units = [unit_in(name) for name in names]
    upper = _header_cells(above[-2], width, separator) if len(above) > 1 else None
    if upper is not None:
        upper_names = [upper[column] for column in columns]
        upper_units = [unit_in(name) for name in upper_names]
        only_units = all(
            name.strip("()[]- ") == (unit or "") for name, unit in zip(names, units, strict=True)
        )
        if only_units:
            names = upper_names
        elif all(upper_units) and not any(units):
            units = upper_units
    return [name or f"column {c + 1}" for name, c in zip(names, columns, strict=True)], units


def _header_cells(row: Row, width: int, separator: str) -> list[str] | None:
    """The line cut into a name for each column, or None if it is a title or a setting."""
    if separator != " " and len(row.cells) >= width:
        return None if row.numeric or row[0].endswith((":", "=")) else row.cells
    # A name may hold spaces, and a script may cut its header otherwise than its numbers.
    cuts = [r"\s*[,;\t]\s*|\s{2,}", r"(?<=[)\]])\s+"] + [r"\s+(?![\s(\[])"] * (separator == " ")
    for cells in [*(re.split(cut, row.text.strip()[:1000]) for cut in cuts), row.cells]:
        if len(cells) == width and all(cells) and not any(map(reading_in, cells)):
            return [cell.strip('"') for cell in cells]
    return None


def _refuse_unmatched_header(row: Row, width: int, separator: str) -> None:
    """Passing over a header as a title would lose its units, or hide numbers cut in two."""
    units = {unit_in(word) for word in re.split(r"[\s,;]+", row.text[:1000])} - {None}
    is_short = separator == "," and 2 <= len(row.cells) < width and not row.numeric
    if len(units) > 1 or is_short:
        raise FourfError(
            f'line {row.line}: "{row.text[:60]}" does not name the {width} columns below it; '
            "give each column one name, and separate names and numbers with semicolons"
        )


def unit_in(header: str) -> str | None:
    plain = re.sub(r"(?:\s*/\s*|[\s·*](?=\w+\^?-2))([cmuμ]?m\^?)-?2", r"/\g<1>2", header[:200])
    brackets: list[str] = _BRACKETED.findall(plain)
    for text in reversed(brackets):
        if not _NOT_A_UNIT.fullmatch(text):
            return text
    for text in [_BRACKETED.sub("", plain).strip(), *re.split(r"[\s,]+", " ".join(brackets))]:
        if found := BARE_UNIT.search(text):
            return found[1]
    return None
