"""Images whose values are in a table, with a row for each file."""

import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np

from fourf.data.own.folders import Entry, File, class_files, file_source, file_stamp, images_under
from fourf.data.own.numeric import number_called, value_names
from fourf.data.own.pairs import split_folders
from fourf.data.own.sources import UNSPLIT, Source, some, split_called
from fourf.data.own.value_columns import column_titles, is_number, value_columns
from fourf.data.tables.cells import Row, split_row
from fourf.data.tables.reading import read_lines
from fourf.data.tables.rows import SAMPLED_LINES
from fourf.exceptions import FourfError

SUFFIXES = (".csv", ".tsv")
LARGEST_FILE = 50_000_000
FILES = re.compile(r"file|image|name|path|frame", re.IGNORECASE)
NO_ROWS = "no row names an image in its folder; write a row for each image, like 1.png,0.25"

Images = dict[str, list[Entry]]


def value_folder_source(path: Path) -> Source:
    """From a table, from a folder that holds any, or from folders that are named by their value."""
    tables = [(path, UNSPLIT)] if path.is_file() else _tables_in(path)
    left_out: list[str] = []
    if not tables:
        files = [
            file._replace(target=np.array([number_called(file.label, str(path))]))
            for file in class_files(
                path, left_out, f"a table of values, like {path / 'values.csv'}"
            )
        ]
        return file_source(path, files, left_out, "values", value_names(1))
    files, headers, present = [], set(), set()
    for table, split in tables:
        entries = list(images_under(str(table.parent), []))
        try:
            names, found = _read(table, split, _by_every_name(entries, table.parent))
        except FourfError as error:
            raise FourfError(f"{table}: {error}") from None
        files += found
        headers.add(names)
        present |= {entry.path for entry in entries}
    if len(headers) > 1:
        raise FourfError(f"the tables in {path} have different columns; give them all the same")
    if path.is_dir():
        left_out = sorted(present - {file.entry.path for file in files})
    stamps = [(str(table), file_stamp(table)) for table, _ in tables]
    return file_source(path, files, left_out, "values", names, stamps)


def _tables_in(root: Path) -> list[tuple[Path, int]]:
    def listed(folder: Path) -> list[Path]:
        found = (each for each in folder.iterdir() if each.suffix.lower() in SUFFIXES)
        return sorted(each for each in found if not each.name.startswith((".", "~$")))

    tables = [(each, _split_of([each.stem])) for each in listed(root)] or [
        (each, split) for folder, split in split_folders(root) for each in listed(folder)
    ]
    splits = [split for _, split in tables]
    if len(tables) > 1 and (UNSPLIT in splits or len(set(splits)) < len(splits)):
        raise FourfError(
            f"{root} has the tables {some(each.name for each, _ in tables)}; name one as the data, "
            "or call them train.csv and test.csv"
        )
    return tables


def _split_of(words: list[str]) -> int:
    found = (split_called(word) for text in words for word in (text, *re.split(r"[_ -]", text)))
    return next((split for split in found if split is not None), UNSPLIT)


def _key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).replace("\\", "/").casefold().removeprefix("./")


def _by_every_name(entries: list[Entry], folder: Path) -> Images:
    """A table may give any end of an image's path, with its suffix or without."""
    images = defaultdict(list)
    for entry in entries:
        parts = _key(os.path.relpath(entry.path, folder)).split("/")
        for name in ("/".join(parts[start:]) for start in range(len(parts))):
            images[name].append(entry)
            images[name.rpartition(".")[0]].append(entry)
        images["/" + "/".join(parts)].append(entry)
    return dict(images)


def _matches(cell: str, images: Images) -> list[Entry]:
    """By the longest end of the path that is here, since it may be from another machine."""
    parts = _key(cell).split("/")
    for start in range(len(parts)):
        name = "/".join(parts[start:])
        if found := images.get("/" + name) or images.get(name):
            return found
    return []


def _read(table: Path, split: int, images: Images) -> tuple[tuple[str, ...], list[File]]:
    lines = [each for each in enumerate(read_lines(table, LARGEST_FILE), 1) if each[1].strip()]
    separator, column = _layout(lines[:SAMPLED_LINES], images)
    rows = [row for each in lines if (row := split_row(*each, separator)).cells]
    naming = (n for n, row in enumerate(rows) if _names_an_image(row, column, images))
    start = next(naming, len(rows))
    while start and _looks_like_data(rows[start - 1], column):  # its image is missing
        start -= 1
    if not (body := [row for row in rows[start:] if not row.is_comment]):
        raise FourfError(NO_ROWS)
    titles = column_titles(rows[:start], body, column)
    said = next((n for n, title in enumerate(titles) if title.lower() in ("split", "set")), None)
    files = [_file(row, column, said, split, images, table) for row in body]
    first: dict[str, Row] = {}
    for row, file in zip(body, files, strict=True):  # a missing b/1.png must not pass for a/1.png
        if (other := first.setdefault(file.entry.path, row))[column] != row[column]:
            raise FourfError(
                f"lines {other.line} and {row.line} both lead to {file.entry.path}; "
                "check that the image of each is there"
            )
    names, values = value_columns(body, titles, column, separator)
    return names, [file._replace(target=own) for file, own in zip(files, values, strict=True)]


def _layout(sample: list[tuple[int, str]], images: Images) -> tuple[str, int]:
    """The separator and the column by which most lines name an image.

    A number may be a file's stem by chance, so it counts for less, and a header settles a tie.
    """
    counts: dict[tuple[str, int], float] = defaultdict(float)
    for separator in "\t;,":
        rows = [split_row(*each, separator) for each in sample]
        for row in (row for row in rows if len(row.cells) > 1):
            for column, cell in enumerate(row.cells):
                if cell and _matches(cell, images):
                    counts[separator, column] += 1 if is_number(cell) else SAMPLED_LINES
                elif not row.numeric and FILES.search(cell):
                    counts[separator, column] += 0.25
    if not counts:
        raise FourfError(NO_ROWS)
    return max(counts, key=counts.__getitem__)


def _names_an_image(row: Row, column: int, images: Images) -> bool:
    return len(row.cells) > 1 and bool(row[column]) and bool(_matches(row[column], images))


def _looks_like_data(row: Row, column: int) -> bool:
    return bool(row.numeric) and bool(re.search(r"[\d.]", row[column]))


def _file(row: Row, column: int, said: int | None, split: int, images: Images, table: Path) -> File:
    found = _matches(row[column], images)
    if len(found) > 1 and split != UNSPLIT:  # train.csv means train/1.png, not test/1.png
        found = [each for each in found if _folder_split(each, table) == split] or found
    if len(found) != 1:
        fault = f"could be {some(each.path for each in found)}" if found else "is no image here"
        raise FourfError(
            f"line {row.line}: {row[column]!r:.80} {fault}; "
            "give its path from the table's folder, or delete the line"
        )
    if said is not None and row[said]:
        if (own := split_called(row[said])) is None:
            raise FourfError(
                f"line {row.line}: no split is called {row[said]!r:.60}; "
                "use train, validation or test"
            )
        split = own
    return File(found[0], "", _folder_split(found[0], table) if split == UNSPLIT else split)


def _folder_split(entry: Entry, table: Path) -> int:
    folders = PurePosixPath(_key(os.path.relpath(entry.path, table.parent))).parts[:-1]
    return next((s for name in folders if (s := split_called(name)) is not None), UNSPLIT)
