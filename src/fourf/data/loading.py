"""From a name, a path or a Python object to three splits."""

import os
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch.utils.data

from fourf.data.archives import archive_source
from fourf.data.dataset import Dataset, Membership
from fourf.data.decoded import Decoded, Size
from fourf.data.decoded_cache import FROM_PYTHON, decode, decoded_earlier
from fourf.data.folders import folder_source
from fourf.data.images import WHITE
from fourf.data.named import NAMES, SOURCES
from fourf.data.objects import object_source
from fourf.data.sources import TEST, TRAIN, VALIDATION, some
from fourf.data.splitting import LEFT_OUT, chosen_splits, gathered
from fourf.exceptions import FourfError, suggestion
from fourf.settings import LARGEST_SIDE

DataSource = str | os.PathLike[str] | torch.utils.data.Dataset[Any] | Mapping[str, Any] | Dataset
"""A name in `NAMES`, a folder of classes, an ``.npz`` file, or (image, label) pairs in Python."""

DIM = WHITE // 16
"""Twelve bits that were saved at the bottom of sixteen go no higher."""


def load_data(data: DataSource, within: Size = (256, 256)) -> Dataset:
    """A named set, downloaded if missing, or the user's own images, shrunk to fit `within`."""
    if is_named(data):
        return SOURCES[str(data)].load(str(data))
    return split_up(own_images(data, partial(fitting, room=within)))


def is_named(data: object) -> bool:
    """A bare name is the named set, whatever folders exist. ``./mnist`` is a path."""
    return isinstance(data, str) and data in NAMES


def is_path(data: object) -> bool:
    if isinstance(data, str):
        return not is_named(data) and not data.startswith(FROM_PYTHON)
    return isinstance(data, os.PathLike)


def anchored(data: str | os.PathLike[str], folder: Path) -> str:
    """The same data from any working directory, given where a relative path starts."""
    if not is_path(data):
        return str(data)
    if not os.fspath(data).strip():
        raise FourfError(f"the data have an empty name; give a path or one of {', '.join(NAMES)}")
    try:
        path = str((folder / Path(data).expanduser()).resolve())
        path.encode()  # a run stores it as UTF-8
    except (OSError, ValueError, RuntimeError) as error:
        raise FourfError(f"data {os.fspath(data)!r:.80} is not a usable path ({error})") from None
    return path


def fitting(size: Size, room: Size) -> Size:
    """Of the same proportions, and no larger than the room."""
    zoom = min(room[0] / size[0], room[1] / size[1], 1)
    return max(round(size[0] * zoom), 1), max(round(size[1] * zoom), 1)


def own_images(data: Any, size_for: Callable[[Size], Size]) -> Decoded:
    if not is_path(data):
        is_name = isinstance(data, str)
        return decoded_earlier(data) if is_name else decode(object_source(data), size_for)
    path = Path(anchored(data, Path()))
    try:
        if path.is_dir():
            source = folder_source(path)
        elif path.is_file() and path.suffix.lower() == ".npz":
            source = archive_source(path)
        elif path.exists():
            raise FourfError(f"{path} is neither a folder of classes nor an .npz file")
        else:
            raise FourfError(
                f"there are no data at {path}, and no data set is called {path.name!r}; "
                f"check the path, or {suggestion(path.name, NAMES)}"
            )
    except OSError as error:
        raise FourfError(f"cannot read {error.filename or path} ({error.strerror})") from None
    return decode(source, size_for)


def split_up(
    images: Decoded,
    met: Membership | None = None,
    channels: int | None = None,
    for_testing: bool = False,
) -> Dataset:
    splits = chosen_splits(images, met, for_testing)
    rows = np.flatnonzero(splits != LEFT_OUT)
    if 0 < images.brightest <= DIM:
        warnings.warn(
            f"{images.name}: the brightest pixel is {100 * images.brightest / WHITE:.2g} % of "
            "white; if these are 10 or 12 bits in 16, multiply them by 64 or 16",
            stacklevel=2,
        )
    return gathered(images, rows, splits[rows], channels or images.counts.shape[1])


def refuse_too_few(dataset: Dataset) -> None:
    """And warn of classes that a split lacks, or that swamp the others."""
    name, classes, known = dataset.name, dataset.classes, dataset.membership
    if known is None:
        return
    if not 2 <= len(classes) <= LARGEST_SIDE:
        raise FourfError(
            f"{name} has the classes {some(classes)}, and training takes 2 to {LARGEST_SIDE:,}; "
            "name the folder that has a folder for each class, or check the labels"
        )
    train, validation, test = (
        np.bincount(known.labels[known.splits == split], minlength=len(classes))
        for split in (TRAIN, VALIDATION, TEST)
    )
    if not (train.any() and validation.any()):
        raise FourfError(
            f"{name} gives {train.sum():,} images for training and {validation.sum():,} for "
            "validation; give each class 3 or more different images that are not in a test folder"
        )
    for counts, fault in ((train, "training"), (test, "test")):
        if absent := [classes[place] for place in np.flatnonzero(counts == 0)]:
            warnings.warn(f"{name} has no {fault} image of {some(absent)}", stacklevel=2)
    if (share := train.max() / train.sum()) > 0.5 + 0.5 / len(classes):
        warnings.warn(
            f"{name} is unbalanced: always answering {classes[train.argmax()]!r} would score "
            f"{100 * share:.0f} %",
            stacklevel=2,
        )
