"""NumPy's ``.npz`` files, read one image at a time."""

import contextlib
import math
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from fourf.data.folders import file_stamp
from fourf.data.images import MAX_PIXELS
from fourf.data.numeric import as_counts, channels_first, class_name, class_names
from fourf.data.sources import (
    SPLIT_WORDS,
    UNSPLIT,
    Example,
    Source,
    digest,
    some,
    usual_shape,
)
from fourf.exceptions import FourfError

ROLES = {
    **dict.fromkeys(("images", "image", "imgs", "x", "data", "arr_0"), "images"),
    **dict.fromkeys(("labels", "label", "y", "target", "targets", "arr_1"), "labels"),
    **dict.fromkeys(("classes", "class_names", "label_names", "target_names"), "classes"),
}
LARGEST_WHOLE = 2**30
"""Bytes of an array that must be read at once: labels, or images in Fortran's order."""


def archive_source(path: Path) -> Source:
    with _opened(path) as archive:
        members = _members(archive, path)
        shapes = {key: _header(archive.open(name), path)[0] for key, name in members.items()}
        named = members.get(("classes", UNSPLIT))
        classes = class_names(_whole(archive, named, path), str(path)) if named else ()
    splits = sorted({split for role, split in members if role != "classes"})
    for split in splits:
        images, labels = shapes["images", split], shapes["labels", split]
        if len(images) < 2 or images[:1] != labels[:1] or math.prod(images[1:]) > MAX_PIXELS:
            raise FourfError(
                f"{path} has images of {list(images)} and labels of {list(labels)}; give "
                f"[n, height, width] and [n], with at most {MAX_PIXELS:,} pixels in an image"
            )
    each = [channels_first(shapes["images", s][1:], f"an image of {path}") for s in splits]

    def examples() -> Iterator[Example]:
        with _opened(path) as archive:
            for split in splits:
                name, labels = members["images", split], members["labels", split]
                pairs = zip(_rows(archive, name, path), _whole(archive, labels, path), strict=True)
                for n, (image, label) in enumerate(pairs):
                    what = f"{path}: {name.removesuffix('.npy')}[{n}]"
                    read = partial(as_counts, image, what)
                    yield Example(read, class_name(label, classes, what), split)

    count = sum(shapes["images", split][0] for split in splits)
    stamp = digest(file_stamp(path))
    return Source(str(path), stamp, count, lambda: usual_shape(each), examples, classes)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (FourfError, PermissionError):
        raise
    except Exception as error:  # zipfile, zlib and NumPy fail with whatever a bad byte trips
        raise FourfError(f"{path} is damaged ({error}); save it again with numpy.savez") from error


def _members(archive: zipfile.ZipFile, path: Path) -> dict[tuple[str, int], str]:
    """The name of the array for each role and split, as in ``x_train`` or ``test_labels``."""
    members: dict[tuple[str, int], str] = {}
    keys = [name.removesuffix(".npy") for name in archive.namelist()]
    for name, key in zip(archive.namelist(), keys, strict=True):
        words = re.split(r"[_ -]", key.lower())
        split = next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), UNSPLIT)
        role = ROLES.get("_".join(word for word in words if word not in SPLIT_WORDS))
        if role and members.setdefault((role, split), name) != name:
            raise FourfError(f"{path}: {members[role, split]} and {name} are both {role}; keep one")
    images, labels = ({s for role, s in members if role == each} for each in ("images", "labels"))
    if not images or images != labels:
        raise FourfError(
            f"{path} holds {some(keys) or 'nothing'}; save arrays called images and labels, or "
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
