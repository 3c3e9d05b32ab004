"""A run's data: the very images that it was trained on, or others as it would see them."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from fourf.data import Dataset, DataSource, load_data
from fourf.data.dataset import Membership
from fourf.data.loading import is_named, is_path, own_images, split_up
from fourf.data.own.decoded import Decoded
from fourf.data.own.sources import fitting, some
from fourf.data.own.splitting import gathered
from fourf.data.wanted import Wanted, relabelled, retargeted
from fourf.design.schema import Design
from fourf.exceptions import FourfError
from fourf.runs.membership import read_membership
from fourf.runs.reading import Run


def own_data(run: Run, data: DataSource | None = None) -> Dataset:
    """Exactly the images that the run started with, in their splits. `data` says where they are."""
    if is_named(run.record.data):
        return load_data(run.record.data, run.design.input.pixels, _wanted(run))
    met, nearby = read_membership(run.folder)
    if data is None:
        data = run.record.data
        if is_path(data) and not Path(data).exists():
            if nearby is None or not nearby.exists():
                raise FourfError(
                    f"the data of {run.folder} are no longer at {data}; "
                    "say where they are now with --data"
                )
            data = nearby
    images = _at_its_size(run, data)
    if images.targets == "classes":
        places = {name: place for place, name in enumerate(run.record.classes)}
        labels = np.array([places.get(name, -1) for name in images.classes])[images.labels]
        images = replace(images, classes=run.record.classes, labels=labels)
    have, wanted = (
        images.keys + images.labels,
        met.keys + met.labels,
    )  # a new label makes a new image
    order = have.argsort()
    rows = order[have.searchsorted(wanted, sorter=order).clip(max=len(have) - 1)]
    if (lost := have[rows] != wanted).any():
        fault = "are gone, edited or have another target"
        if images.targets == "classes":
            classes = some(run.record.classes[label] for label in np.unique(met.labels[lost]))
            fault = f"(of {classes}) are gone, edited or in another class"
        raise FourfError(
            f"{images.name} has changed since {run.folder} was started: {lost.sum():,} of its "
            f"{len(lost):,} images {fault}; put them "
            "back, or use the data as they are now: score with --data, or train on with --init"
        )
    if (added := len(have) - met.found) > 0:
        warnings.warn(
            f"{images.name} has gained {added:,} images since {run.folder} was started, which are "
            "left out; to use them, score with --data, or train on with --init",
            stacklevel=2,
        )
    return _for_its_task(run, gathered(images, rows, met.splits, _channels(run, images)))


def other_data(run: Run, data: DataSource, for_testing: bool = False) -> Dataset:
    """Data with the run's classes, size and channels. What it trained on is never held out."""
    if is_named(data):
        dataset = load_data(data, run.design.input.pixels, _wanted(run))
        if dataset.targets != "classes":
            return dataset
        places = torch.tensor(_places(run, dataset.name, dataset.classes))
        dataset = relabelled(dataset, lambda split: places[split.labels])
        return replace(dataset, classes=run.record.classes)
    images = _at_its_size(run, data)
    if images.targets == "classes":
        labels = np.array(_places(run, images.name, images.classes))[images.labels]
        images = replace(images, classes=run.record.classes, labels=labels)
    return _for_its_task(run, split_up(images, _met(run), _channels(run, images), for_testing))


def training_data(data: DataSource, design: Design, init: Run | None) -> Dataset:
    """Data for a new run, which keeps the splits of `init`, and its order of classes or values."""
    room, wanted = design.input.pixels, design.wanted
    if is_named(data):
        dataset = load_data(data, room, wanted)
        if init is not None and dataset.targets == "classes" and _has_its_names(init, dataset):
            return other_data(init, data)
    else:
        images = own_images(data, partial(fitting, room=room), wanted)
        if init is not None and images.targets == "classes" and _has_its_names(init, images):
            labels = np.array(_places(init, images.name, images.classes))[images.labels]
            images = replace(images, classes=init.record.classes, labels=labels)
        dataset = retargeted(split_up(images, None if init is None else _met(init)), wanted, room)
    if init is not None and dataset.targets == "values" and _has_its_names(init, dataset):
        return _for_its_task(init, dataset)
    return dataset


def _has_its_names(run: Run, data: Dataset | Decoded) -> bool:
    return data.targets == run.design.task.kind and set(data.classes) == set(run.record.classes)


def _wanted(run: Run) -> Wanted:
    return replace(run.design.wanted, names=run.record.classes)


def _for_its_task(run: Run, dataset: Dataset) -> Dataset:
    return retargeted(dataset, _wanted(run), run.design.input.pixels)


def _met(run: Run) -> Membership | None:
    return None if is_named(run.record.data) else read_membership(run.folder)[0]


def _at_its_size(run: Run, data: DataSource) -> Decoded:
    return own_images(data, lambda _: run.record.image_shape[1:], _wanted(run))


def _channels(run: Run, images: Decoded) -> int:
    have, want = images.counts.shape[1], run.record.image_shape[0]
    if have not in (1, want) and (have, want) != (3, 1):
        raise FourfError(f"{images.name} has {have} channels, but {run.folder} takes {want}")
    return want


def _places(run: Run, name: str, classes: tuple[str, ...]) -> list[int]:
    """Where each class is among the run's: by name or, where no name can be meant, by number."""
    known = run.record.classes
    for spelling in (str, lambda text: text.strip().casefold()):
        places = {spelling(each): place for place, each in enumerate(known)}
        if len(places) == len(known) and all(spelling(each) in places for each in classes):
            return [places[spelling(each)] for each in classes]
    if not set(classes) & set(known):
        numbers = {str(place): place for place in range(len(known))}
        is_numbered = set(classes) <= numbers.keys()
        if is_numbered or (is_named(name) and len(classes) == len(known)):
            warnings.warn(
                f"{name} names none of the classes of {run.folder}, so they are matched in order",
                stacklevel=2,
            )
            return [numbers[each] for each in classes] if is_numbered else [*range(len(known))]
    raise FourfError(
        f"{name} has {len(classes)} classes, and {run.folder} was not trained for "
        f"{some(each for each in classes if each not in known)}; "
        f"name them as its own are: {some(known)}"
    )
