"""Columns of numbers, as power meters, spreadsheets and scripts save them.

A table is any preamble, an optional header, and then rows of numbers to the end of the file.
Once the numbers have begun, a row is either read or refused; only ``#`` comments are skipped.
"""

import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fourf.data.tables.cells import split_row
from fourf.data.tables.headers import read_header
from fourf.data.tables.numbers import find_decimal_mark, read_column
from fourf.data.tables.rows import (
    SAMPLED_LINES,
    find_first_data_row,
    find_separator,
    refuse_bad_cells,
    refuse_damaged_first_row,
)
from fourf.exceptions import FourfError

LARGEST_FILE = 2_000_000
"""Bytes: about 100,000 rows."""


@dataclass(frozen=True, eq=False)
class Table:
    """The numeric columns of a file. Columns of text, such as times and remarks, are left out."""

    values: NDArray[np.float64]
    """``[rows, columns]``, all finite, each column in its own unit."""
    headers: tuple[str, ...]
    """As written, or ``"column 1"`` and so on where the file has none."""
    units: tuple[str | None, ...]
    """The unit in each column's header or cells, if there is one."""
    lines: tuple[int, ...]
    """Each row's line in the file, counted from 1, for messages."""


def read_table(path: str | os.PathLike[str], *, most_columns: int | None = None) -> Table:
    """Read two or more columns of numbers from a UTF-8 text file of at most `LARGEST_FILE` bytes.

    The separator and the decimal mark are found from the file. Anything that could be read in
    two ways, a cell that is not a finite number, a constant column, and more numeric columns
    than `most_columns` raise a `FourfError`.
    """
    try:
        return _parse(read_lines(Path(path)), most_columns)
    except FourfError as error:
        raise FourfError(f"{os.fspath(path)}: {error}") from None


def read_lines(path: Path, largest: int = LARGEST_FILE) -> list[str]:
    try:
        with path.open("rb") as file:
            content = file.read(largest + 1)
    except OSError as error:
        raise FourfError(f"cannot be opened ({error.strerror}); check the path") from None
    if len(content) > largest:
        raise FourfError(
            f"is over the {largest / 1e6:g} MB limit for a table; "
            + ("average repeated readings" if largest == LARGEST_FILE else "use an .npz file")
        )
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FourfError(f'line {line} is not UTF-8 text; save the table as "CSV UTF-8"') from None
    return re.split(r"\r\n|\r|\n", unicodedata.normalize("NFKC", text).replace("−", "-"))


def _parse(lines: list[str], most_columns: int | None) -> Table:
    numbered = [(number, text) for number, text in enumerate(lines, start=1) if text.strip()]
    separator = find_separator(numbered[:SAMPLED_LINES])
    rows = [row for each in numbered if (row := split_row(*each, separator)).cells]
    start = find_first_data_row(rows)
    body = [row for row in rows[start:] if not row.is_comment]
    columns = sorted({column for row in body for column in row.numeric})
    refuse_damaged_first_row(rows[:start], body[0], columns)
    refuse_bad_cells(body, columns)
    if len(body) < 2:
        raise FourfError(f"line {body[0].line} is the only row of numbers; a curve needs more")

    headers, header_units = read_header(rows[:start], body, columns, separator)
    if most_columns is not None and len(columns) > most_columns:
        raise FourfError(
            f"line {body[0].line} has {len(columns)} columns of numbers "
            f"({', '.join(headers[:8])}); keep at most {most_columns}"
        )
    mark = find_decimal_mark(body, columns, separator)
    read = [read_column(body, *each, mark) for each in zip(columns, header_units, strict=True)]
    for header, (values, _) in zip(headers, read, strict=True):
        if min(values) == max(values):
            raise FourfError(
                f'"{header}" is {values[0]:g} on all of lines {body[0].line} to {body[-1].line}; '
                "repeat the measurement, or delete the column if it is a setting"
            )
    return Table(
        values=np.column_stack([values for values, _ in read]),
        headers=tuple(headers),
        units=tuple(unit for _, unit in read),
        lines=tuple(row.line for row in body),
    )
