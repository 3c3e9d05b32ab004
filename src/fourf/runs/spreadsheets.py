"""CSV files that are safe to open in a spreadsheet, whatever names they hold."""

import csv
import io
import os
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from fourf.runs.files import write_atomically

FORMULA_MARKS = ("=", "+", "-", "@")


def write_csv(
    path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Write the table whole, or not at all. Give numbers as numbers, and None for an empty cell."""
    write_atomically(Path(path), csv_bytes(header, rows))


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """UTF-8. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_inert, row) for row in (header, *rows))
    text = buffer.getvalue()
    # Excel reads other scripts only behind a byte-order mark, which trips plainer readers.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # Spreadsheets skip leading blanks, and some read the full-width marks as the plain ones.
    is_formula = unicodedata.normalize("NFKC", cell).lstrip().startswith(FORMULA_MARKS)
    return f"'{cell}" if is_formula else cell
