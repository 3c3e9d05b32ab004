"""CSV files that are safe to open in a spreadsheet, whatever names they hold."""

import contextlib
import csv
import io
import os
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from fourf.runs.atomic_file_io import FileInUseError, write_atomically

FORMULA_MARKS = ("=", "+", "-", "@")
MOST_COPIES = 9


def write_csv(
    path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Write a header and rows to a CSV file atomically, so that it is never left half written.

    Give numbers as numbers, and None for an empty cell. Text that a spreadsheet would run as a
    formula gets a leading apostrophe.
    """
    write_atomically(Path(path), csv_bytes(header, rows))


def update_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    """Rewrite a CSV file that a long job keeps up to date, and return the path that was written.

    Excel locks a file that it shows. The table then goes to ``NAME-latest-1.csv``, or the next
    free number. Those copies are removed once the file itself can be written again.
    """
    content = csv_bytes(header, rows)
    files = [path, *(path.with_stem(f"{path.stem}-latest-{n}") for n in range(1, MOST_COPIES + 1))]
    for file in files:
        with contextlib.suppress(FileInUseError):
            write_atomically(file, content, wait=False)
            break
    for outdated in set(files[1:]) - {file}:
        with contextlib.suppress(OSError):
            outdated.unlink()
    if file != path:
        warnings.warn(f"{path} is open in another program, so {file.name} is written", stacklevel=1)
    return file


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return a table as the bytes of a UTF-8 CSV file.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in (header, *rows)
    )
    text = buffer.getvalue()
    # Excel reads other scripts only behind a byte-order mark, which trips plainer readers.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")


def _inert(cell: str) -> str:
    # Spreadsheets skip leading blanks, and some read the full-width marks as the plain ones.
    is_formula = unicodedata.normalize("NFKC", cell).lstrip().startswith(FORMULA_MARKS)
    return f"'{cell}" if is_formula else cell
