"""From a name, a path or a Python object to three splits."""

import os
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch.utils.data

from fourf.data.dataset import Dataset, Membership
from fourf.data.images import SUFFIXES, WHITE
from fourf.data.named.sets import NAMES, SOURCES
from fourf.data.own import value_tables
from fourf.data.own.archives import archive_source
from fourf.data.own.decoded import Decoded
from fourf.data.own.decoded_cache import FROM_PYTHON, decode, decoded_earlier
from fourf.data.own.folders import folder_source
from fourf.data.own.objects import object_source
from fourf.data.own.pairs import picture_file_source, picture_folder_source
from fourf.data.own.sources import TEST, TRAIN, VALIDATION, Size, fitting, some
from fourf.data.own.splitting import LEFT_OUT, chosen_splits, gathered
from fourf.data.wanted import CLASSES, Wanted, retargeted
from fourf.exceptions import FourfError, suggestion
from fourf.settings import LARGEST_SIDE

DataSource = str | os.PathLike[str] | torch.utils.data.Dataset[Any] | Mapping[str, Any] | Dataset
"""A name in `NAMES`, a folder, a file, or (image, target) pairs in Python."""

FORMS = {
    "classes": "a folder of classes",
    "values": "a CSV file, a folder with one,",
    "image": "a picture, a folder of them,",
}

DIM = WHITE // 16
"""Twelve bits that were saved at the bottom of sixteen go no higher."""


def load_data(data: DataSource, within: Size = (256, 256), wanted: Wanted | None = None) -> Dataset:
    """A named set, downloaded if missing, or the user's own images, shrunk to fit `within`.

    `wanted` is a design's. Without it, a named set has its own targets, and other data classes.
    """
    if is_named(data):
        dataset = SOURCES[str(data)].load(str(data))
    else:
        dataset = split_up(own_images(data, partial(fitting, room=within), wanted or CLASSES))
    return dataset if wanted is None else retargeted(dataset, wanted, within)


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


def own_images(data: Any, size_for: Callable[[Size], Size], wanted: Wanted = CLASSES) -> Decoded:
    if isinstance(data, str) and not is_path(data):
        return decoded_earlier(data)
    if not is_path(data):
        return decode(object_source(data, wanted), size_for, wanted.room)
    path = Path(anchored(data, Path()))
    suffix = path.suffix.lower() if path.is_file() else None
    try:
        if suffix == ".npz":
            source = archive_source(path, wanted)
        elif wanted.kind == "values" and (path.is_dir() or suffix in value_tables.SUFFIXES):
            source = value_tables.value_folder_source(path)
        elif wanted.kind == "image" and suffix in SUFFIXES:
            source = picture_file_source(path)
        elif path.is_dir():
            is_classes = wanted.kind == "classes"
            source = folder_source(path) if is_classes else picture_folder_source(path, wanted)
        elif path.exists():
            raise FourfError(f"{path} is neither {FORMS[wanted.kind]} nor an .npz file")
        else:
            raise FourfError(
                f"there are no data at {path}, and no data set is called {path.name!r}; "
                f"check the path, or {suggestion(path.name, NAMES)}"
            )
    except OSError as error:
        raise FourfError(f"cannot read {error.filename or path} ({error.strerror})") from None
    return decode(source, size_for, wanted.room)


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
    if dataset.targets != "classes":
        if not (len(dataset.train) and len(dataset.validation)):
            raise FourfError(
                f"{name} gives {len(dataset.train):,} images for training and none to spare for "
                "validation; give 3 or more different images that are not in a test folder"
            )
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
