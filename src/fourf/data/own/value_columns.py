"""The columns of numbers in a table that has a row for each image, and their names."""

import re

import numpy as np

from fourf.data.images import SUFFIXES
from fourf.data.own.numeric import value_names
from fourf.data.own.sources import some
from fourf.data.tables.cells import MISSING, Row, reading_in
from fourf.data.tables.headers import unit_in
from fourf.data.tables.numbers import find_decimal_mark, read_column
from fourf.data.tables.rows import SAMPLED_LINES, refuse_bad_cells
from fourf.exceptions import FourfError

COUNTERS = re.compile(r"|#|id|idx|index|no\.?|nr\.?|unnamed: \d+", re.IGNORECASE)
"""Titles of columns that only number the rows."""


def is_number(cell: str) -> bool:
    """``1.png`` is not one, in a unit called png."""
    return reading_in(cell) is not None and not cell.lower().endswith(SUFFIXES)


def column_titles(above: list[Row], body: list[Row], files: int) -> list[str]:
    """From the line above the body, or the two if that one holds units. Empty with no header."""
    if not above or len(above[-1].cells) < 2:
        return []
    titles = above[-1].cells
    if len(above) > 1 and not above[-1][files] and above[-2][files] and above[-2].cells[1:]:
        units = [above[-1][n].strip("()[] -") for n in range(len(above[-2].cells))]
        titles = [_with_unit(*each) for each in zip(above[-2].cells, units, strict=True)]
    if wide := next((row for row in body if len(row.cells) > len(titles)), None):
        raise FourfError(
            f"line {wide.line} has {len(wide.cells)} cells, and the header {len(titles)}; "
            "name every column, and write numbers with a decimal point"
        )
    return titles


def value_columns(
    body: list[Row], titles: list[str], files: int, separator: str
) -> tuple[tuple[str, ...], np.ndarray]:
    """The names, and the numbers as [rows, values]."""
    columns = [
        column
        for column in range(max(len(row.cells) for row in body))
        if column != files and not (titles and COUNTERS.fullmatch(titles[column]))
        if _is_numeric(body, column)
    ]
    if not columns:
        raise FourfError("no column holds numbers; write a row for each image, like 1.png,0.25")
    refuse_bad_cells([_only(row, columns) for row in body], columns)
    mark, names, numbers = find_decimal_mark(body, columns, separator), [], []
    for column, plain in zip(columns, value_names(len(columns), what="it"), strict=True):
        name = titles[column] if titles else plain
        values, unit = read_column(body, column, unit_in(name), mark)
        names.append(_with_unit(name, unit))
        numbers.append(values)
    if len(set(names)) < len(names):
        raise FourfError(f"two columns have one name, among {some(names)}; rename one")
    return tuple(names), np.column_stack(numbers)


def _with_unit(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit and not unit_in(name) else name


def _is_numeric(body: list[Row], column: int) -> bool:
    cells = [row[column] for row in body[:SAMPLED_LINES] if not MISSING.fullmatch(row[column])]
    return 2 * sum(map(is_number, cells)) > len(cells)


def _only(row: Row, columns: list[int]) -> Row:
    """A number in a remark is no fault."""
    cells = [row[column] if column in columns else "" for column in range(columns[-1] + 1)]
    return Row(row.line, row.text, cells, is_comment=False)
