"""A folder for each class, with or without train, validation and test folders above them."""

import os
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fourf.data.dataset import Targets
from fourf.data.images import FORMATS, SUFFIXES, read_counts, stored_shape
from fourf.data.own.sources import (
    UNSPLIT,
    Example,
    ImageShape,
    Source,
    digest,
    some,
    split_called,
    usual_shape,
)
from fourf.exceptions import FourfError

LITTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}
"""What file managers leave about, beside hidden files."""

Entry = os.DirEntry[str]


class File(NamedTuple):
    entry: Entry
    label: str
    split: int
    target: Any = None
    """Values, or the entry of a picture."""


def folder_source(root: Path) -> Source:
    left_out: list[str] = []
    advice = f"each class in a folder of its name, like {root / 'cat' / '1.png'}"
    return file_source(root, class_files(root, left_out, advice), left_out)


def class_files(root: Path, left_out: list[str], advice: str) -> list[File]:
    files = []
    for folder, split in _class_folders(root, left_out):
        # macOS stores accents apart from their letters, and Linux allows any bytes.
        label = unicodedata.normalize("NFC", os.fsencode(folder.name).decode(errors="replace"))
        found = [File(entry, label, split) for entry in images_under(folder.path, left_out)]
        files += found
        if not found:
            left_out.append(folder.path)
    if not files:
        raise FourfError(f"{root} has no folders of {', '.join(FORMATS)} images; put {advice}")
    return files


def file_source(
    root: Path,
    files: list[File],
    left_out: list[str],
    targets: Targets = "classes",
    names: tuple[str, ...] = (),
    more_stamps: Sequence[object] = (),
) -> Source:
    if left_out:
        paths = some(os.path.relpath(path, root) for path in left_out)
        reason = "no image of a class" if targets == "classes" else "no image with a target"
        warnings.warn(f"{root}: left out {paths}, as {reason}", stacklevel=2)
    images = [file.entry for file in files]
    pictures = [file.target for file in files] if targets == "pictures" else []

    def shape(entries: list[Entry]) -> ImageShape:
        with warnings.catch_warnings(action="ignore"):  # Pillow's, on odd metadata
            return usual_shape(stored_shape(Path(entry)) for entry in entries)

    def examples() -> Iterator[Example]:
        for entry, label, split, target in files:
            target = partial(read_counts, Path(target)) if pictures else target
            yield Example(partial(read_counts, Path(entry)), label, split, target)

    stamp = digest([*((each.path, file_stamp(each)) for each in images + pictures), *more_stamps])
    shapes = partial(shape, images), partial(shape, pictures) if pictures else None
    return Source(str(root), stamp, len(files), shapes[0], examples, names, targets, shapes[1])


def file_stamp(file: Entry | Path) -> tuple[int, int, int]:
    """The time of the last change of status is among them, since a copy can keep the other."""
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _class_folders(root: Path, left_out: list[str]) -> Iterator[tuple[Entry, int]]:
    folders = folders_in(root, left_out)
    # A class may well be called "train": a split has folders in it, and no company but splits.
    splits = {
        folder: split
        for folder in folders
        if (split := split_called(folder.name)) is not None and folders_in(folder, [])
    }
    if len(splits) < min(2, len(folders)) and not all(
        split_called(folder.name) is not None for folder in folders
    ):
        splits = {}
    for folder in folders:
        if not splits:
            yield folder, UNSPLIT
        elif folder in splits:
            yield from ((each, splits[folder]) for each in folders_in(folder, left_out))
        else:
            left_out.append(folder.path)


def folders_in(parent: Entry | Path, left_out: list[str]) -> list[Entry]:
    entries = _entries(parent)
    left_out += [entry.path for entry in entries if not entry.is_dir() and _is_image(entry)]
    return [entry for entry in entries if entry.is_dir()]


def images_under(folder: str, left_out: list[str], above: tuple[str, ...] = ()) -> Iterator[Entry]:
    if (real := os.path.realpath(folder)) in above:  # a link back up
        return
    for entry in _entries(folder):
        if entry.is_dir():
            yield from images_under(entry.path, left_out, (*above, real))
        elif _is_image(entry) and (entry.is_file() or entry.is_symlink()):
            yield entry
        else:
            left_out.append(entry.path)


def _is_image(entry: Entry) -> bool:
    return entry.name.lower().rstrip().endswith(SUFFIXES)


def _entries(folder: str | os.PathLike[str]) -> list[Entry]:
    with os.scandir(folder) as entries:
        seen = [e for e in entries if not e.name.startswith(".") and e.name.lower() not in LITTER]
    return sorted(seen, key=lambda entry: entry.name)
