"""NumPy's ``.npz`` files, read one image at a time."""

import contextlib
import itertools
import math
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from fourf.data.images import MAX_PIXELS
from fourf.data.own.folders import file_stamp
from fourf.data.own.numeric import channels_first, class_names, value_names
from fourf.data.own.objects import example_of, targets_for
from fourf.data.own.sources import (
    SPLIT_WORDS,
    UNSPLIT,
    Example,
    ImageShape,
    Source,
    digest,
    some,
    usual_shape,
)
from fourf.data.wanted import CLASSES, Wanted
from fourf.exceptions import FourfError

ROLES = {
    **dict.fromkeys(("images", "image", "imgs", "x", "data", "arr_0"), "images"),
    **dict.fromkeys(("labels", "label", "y", "target", "targets", "arr_1"), "labels"),
    **dict.fromkeys(("classes", "class_names", "label_names", "target_names"), "classes"),
}
MORE_ROLES = {
    **dict.fromkeys(("input", "inputs"), "images"),
    **dict.fromkeys(("target", "targets", "value", "values", "output", "outputs"), "targets"),
    **dict.fromkeys(("names", "value_names", "target_names", "columns"), "names"),
}
"""For values and pictures, whose file may hold class labels too."""
LARGEST_WHOLE = 2**30
"""Bytes of an array that must be read at once: labels, or images in Fortran's order."""


def archive_source(path: Path, wanted: Wanted = CLASSES) -> Source:
    with _opened(path) as archive:
        members = _members(archive, path, wanted)
        shapes = {key: _header(archive.open(name), path)[0] for key, name in members.items()}
        named = members.get(("classes" if wanted.kind == "classes" else "names", UNSPLIT))
        classes = class_names(_whole(archive, named, path), str(path)) if named else ()
    splits = sorted(split for role, split in members if role == "images")
    layouts = [shapes.get(("labels", split), ())[1:] for split in splits]
    targets = targets_for(wanted, all(len(layout) >= 2 for layout in layouts))
    for split in splits:
        images = shapes["images", split]
        labels = images[:1] if targets == "input" else shapes["labels", split]
        largest = max(math.prod(images[1:]), math.prod(labels[1:]))
        if len(images) < 2 or images[:1] != labels[:1] or largest > MAX_PIXELS:
            raise FourfError(
                f"{path} has images of {list(images)} and labels of {list(labels)}; give "
                f"[n, height, width] and [n{', ...' * (targets != 'classes')}], with at most "
                f"{MAX_PIXELS:,} pixels in an image"
            )
    each = [channels_first(shapes["images", s][1:], f"an image of {path}") for s in splits]
    if targets == "values":
        classes = value_names(math.prod(layouts[0]), classes, str(path))

    def labels_of(archive: zipfile.ZipFile, split: int) -> Iterable[Any]:
        if targets == "input":
            return itertools.repeat(None, shapes["images", split][0])
        return (_rows if targets == "pictures" else _whole)(archive, members["labels", split], path)

    def examples() -> Iterator[Example]:
        with _opened(path) as archive:
            for split in splits:
                name = members["images", split]
                pairs = zip(_rows(archive, name, path), labels_of(archive, split), strict=True)
                for n, (image, label) in enumerate(pairs):
                    what = f"{path}: {name.removesuffix('.npy')}[{n}]"
                    yield example_of(image, label, split, targets, classes, what)

    def target_shape() -> ImageShape:
        return usual_shape(channels_first(layout, f"a target of {path}") for layout in layouts)

    return Source(
        str(path),
        digest(file_stamp(path)),
        sum(shapes["images", split][0] for split in splits),
        lambda: usual_shape(each),
        examples,
        classes,
        targets,
        target_shape if targets == "pictures" else None,
    )


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (FourfError, PermissionError):
        raise
    except Exception as error:  # zipfile, zlib and NumPy fail with whatever a bad byte trips
        raise FourfError(f"{path} is damaged ({error}); save it again with numpy.savez") from error


def _members(archive: zipfile.ZipFile, path: Path, wanted: Wanted) -> dict[tuple[str, int], str]:
    """The name of the array for each role and split, as in ``x_train`` or ``test_labels``."""
    members: dict[tuple[str, int], str] = {}
    roles = ROLES if wanted.kind == "classes" else ROLES | MORE_ROLES
    keys = [name.removesuffix(".npy") for name in archive.namelist()]
    for name, key in zip(archive.namelist(), keys, strict=True):
        words = re.split(r"[_ -]", key.lower())
        split = next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), UNSPLIT)
        role = roles.get("_".join(word for word in words if word not in SPLIT_WORDS))
        if role and members.setdefault((role, split), name) != name:
            raise FourfError(f"{path}: {members[role, split]} and {name} are both {role}; keep one")
    members |= {("labels", s): name for (role, s), name in members.items() if role == "targets"}
    images, labels = ({s for role, s in members if role == each} for each in ("images", "labels"))
    needless = wanted.kind == "image" and (wanted.target == "input" or not labels)
    if not images or (images != labels and not needless):
        other = "labels" if wanted.kind == "classes" else "targets"
        raise FourfError(
            f"{path} holds {some(keys) or 'nothing'}; save arrays called images and {other}, or "
            "x_train, y_train, x_test and y_test"
        )
    return members


def _header(stream: IO[bytes], path: Path) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy = np.lib.format
    read = (
        npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
    )
    shape, is_fortran, dtype = read(stream)
    if dtype.hasobject:
        raise FourfError(
            f"{path}: {stream.name} holds Python objects, and loading those could run code; save "
            "arrays of numbers or of str, or put images of many sizes in a folder for each class"
        )
    return shape, is_fortran, dtype


def _whole(archive: zipfile.ZipFile, name: str, path: Path) -> np.ndarray:
    shape, _, dtype = _header(archive.open(name), path)
    if math.prod(shape) * dtype.itemsize > LARGEST_WHOLE:
        raise FourfError(
            f"{path}: {name} is over {LARGEST_WHOLE // 2**30} GB; save labels as whole numbers, "
            "and images through numpy.ascontiguousarray"
        )
    return np.lib.format.read_array(archive.open(name), allow_pickle=False)


def _rows(archive: zipfile.ZipFile, name: str, path: Path) -> Iterator[np.ndarray]:
    with archive.open(name) as stream:
        (count, *shape), is_fortran, dtype = _header(stream, path)
        if is_fortran:
            yield from _whole(archive, name, path)
            return
        for _ in range(count):
            content = stream.read(math.prod(shape) * dtype.itemsize)
            yield np.frombuffer(content, dtype).reshape(shape)
