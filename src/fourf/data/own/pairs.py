"""Pictures as targets: paired folders, images that are their own targets, or one picture."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePath

import numpy as np

from fourf.data.images import WHITE, read_counts
from fourf.data.own.folders import Entry, File, file_source, file_stamp, folders_in, images_under
from fourf.data.own.sources import UNSPLIT, Example, Source, digest, some, split_called
from fourf.data.wanted import Wanted
from fourf.exceptions import FourfError

INPUTS = re.compile(r"(input|image|img|source|object)s?|in|x", re.IGNORECASE)
TARGETS = re.compile(r"(target|output|label|truth|ground[ _-]?truth)s?|gt|out|y", re.IGNORECASE)


def picture_folder_source(root: Path, wanted: Wanted) -> Source:
    files: list[File] = []
    left_out: list[str] = []
    for folder, split in split_folders(root):
        inputs, targets = (
            [each for each in folders_in(folder, []) if words.fullmatch(each.name.strip())]
            for words in (INPUTS, TARGETS)
        )
        if targets and not len(inputs) == len(targets) == 1:
            found = some(each.name for each in folders_in(folder, []))
            raise FourfError(f"{folder} has {found}; keep one folder of inputs and one of targets")
        images = _by_name(Path(inputs[0]) if targets else folder, split, left_out, bool(targets))
        if not targets or wanted.target == "input":
            files += images.values()
            continue
        wanted_files = _by_name(Path(targets[0]), split, left_out, True)
        if lone := sorted(images.keys() ^ wanted_files.keys()):
            raise FourfError(
                f"{some(lone)}: in only one of {inputs[0].path} and {targets[0].path}; "
                "give each input a target of the same name"
            )
        files += [each._replace(target=wanted_files[name].entry) for name, each in images.items()]
    paired = {each.target is not None for each in files}
    if len(paired) != 1:
        fault = "has targets in only some of its splits" if files else "holds no images"
        raise FourfError(f"{root} {fault}; save pairs like inputs/1.png and targets/1.png")
    return file_source(root, files, left_out, "pictures" if True in paired else "input")


def split_folders(root: Path) -> list[tuple[Path, int]]:
    """The folders of the splits or, unless there are only such, the whole."""
    found = [(Path(each), split_called(each.name)) for each in folders_in(root, [])]
    splits = [(folder, split) for folder, split in found if split is not None]
    return splits if splits and len(splits) >= min(2, len(found)) else [(root, UNSPLIT)]


def _by_name(folder: Path, split: int, left_out: list[str], paired: bool) -> dict[str, File]:
    """A pair is matched by its path below the folder, whatever the format."""
    files: dict[str, File] = {}
    for part, own in split_folders(folder) if split == UNSPLIT else [(folder, split)]:
        for entry in images_under(str(part), left_out):
            name = _stem(entry, folder) if paired else entry.path
            if name in files:
                raise FourfError(
                    f"{files[name].entry.path} and {entry.path} share a name; keep one"
                )
            files[name] = File(entry, "", own)
    return files


def _stem(entry: Entry, folder: Path) -> str:
    return PurePath(os.path.relpath(entry.path, folder)).with_suffix("").as_posix()


def picture_source(name: str, stamp: str | None, read: Callable[[], np.ndarray]) -> Source:
    """One target, for a modulator that shows white."""
    example = Example(partial(np.full, (1, 1, 1), WHITE, np.uint16), "", UNSPLIT, read)
    return Source(
        name,
        stamp,
        1,
        lambda: (1, 1, 1),
        lambda: iter([example]),
        targets="picture",
        target_shape=lambda: read().shape,
    )


def picture_file_source(path: Path) -> Source:
    return picture_source(str(path), digest(file_stamp(path)), partial(read_counts, path))
