"""Data from Python: a PyTorch data set of (image, target) pairs, or one for each split."""

import contextlib
import itertools
import random
from collections.abc import Callable, Iterator, Mapping, Sized
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import IterableDataset

from fourf.data.dataset import Dataset, Split, Targets
from fourf.data.images import image_counts
from fourf.data.own.numeric import as_counts, as_values, class_name, class_names, value_names
from fourf.data.own.pairs import picture_source
from fourf.data.own.sources import (
    SPLIT_NAMES,
    UNSPLIT,
    Example,
    ImageShape,
    Source,
    split_called,
    usual_shape,
)
from fourf.data.wanted import CLASSES, Wanted
from fourf.exceptions import FourfError

SAMPLED = 64
"""The first images of each split decide the shape."""


def object_source(data: Any, wanted: Wanted = CLASSES) -> Source:
    if wanted.kind == "image" and _is_one_picture(data):
        return picture_source("picture", None, _reader(_plain(data), "the picture"))
    if isinstance(data, Dataset):
        parts = {split: getattr(data, name) for split, name in enumerate(SPLIT_NAMES)}
    elif isinstance(data, Mapping):
        parts = {_split(key): part for key, part in data.items()}
    else:
        parts = {UNSPLIT: data}
    for part in parts.values():
        indexed = isinstance(part, Sized) and hasattr(part, "__getitem__")
        if not (indexed or isinstance(part, IterableDataset | Split)):
            raise FourfError(
                "data are a name, a path, or a PyTorch Dataset of (image, label) pairs that has "
                f"a length or is an IterableDataset, not a {type(part).__name__}"
            )
    attribute = "classes" if wanted.kind == "classes" else "value_names"
    names = {s: _names(data, attribute) or _names(part, attribute) for s, part in parts.items()}

    def pairs(most: int | None) -> Iterator[tuple[Any, Any, int, str]]:
        for split, part in sorted(parts.items()):
            with _seeded():
                for n, item in enumerate(itertools.islice(_items(part), most)):
                    what = f"item {n} of {type(part).__name__}"
                    yield *_pair(item, wanted, what), split, what

    targets: Targets = "classes"
    classes = tuple(itertools.chain(*names.values()))
    if wanted.kind != "classes" and (firsts := [pair[1] for pair in pairs(1)]):
        are_pictures = all(isinstance(each, Image.Image) or np.ndim(each) >= 2 for each in firsts)
        targets = targets_for(wanted, are_pictures)
        if targets == "values":
            classes = value_names(np.size(firsts[0]), max(names.values()), type(data).__name__)
            names = dict.fromkeys(names, classes)

    def examples(most: int | None = None) -> Iterator[Example]:
        for image, label, split, what in pairs(most):
            yield example_of(image, label, split, targets, names[split], what)

    def shape(side: str = "read") -> ImageShape:
        if not (shapes := [getattr(example, side)().shape for example in examples(SAMPLED)]):
            raise FourfError(f"the {type(data).__name__} is empty; give it (image, label) pairs")
        return usual_shape(shapes)

    sized = all(isinstance(part, Sized) for part in parts.values())
    count = sum(map(len, parts.values())) if sized else None
    target_shape = partial(shape, "target") if targets == "pictures" else None
    return Source(type(data).__name__, None, count, shape, examples, classes, targets, target_shape)


def targets_for(wanted: Wanted, has_pictures: bool) -> Targets:
    if wanted.kind != "image":
        return wanted.kind
    return "pictures" if has_pictures and wanted.target != "input" else "input"


def example_of(
    image: Any, label: Any, split: int, targets: Targets, names: tuple[str, ...], what: str
) -> Example:
    """From arrays or Pillow images. `names` are those of the classes or of the values."""
    read = _reader(image, what)
    if targets == "classes":
        return Example(read, class_name(label, names, what), split)
    if targets == "values":
        return Example(read, "", split, as_values(label, len(names), what))
    return Example(
        read, "", split, None if targets == "input" else _reader(label, f"the target of {what}")
    )


def _is_one_picture(data: Any) -> bool:
    is_array = isinstance(data, np.ndarray | torch.Tensor)
    return isinstance(data, Image.Image) or (is_array and data.ndim == 2)


def _split(key: Any) -> int:
    if (split := split_called(str(key))) is None:
        raise FourfError(f"no split is called {key!r:.60}; use {', '.join(SPLIT_NAMES)}")
    return split


def _names(part: Any, attribute: str) -> tuple[str, ...]:
    """Its `classes`, as torchvision has them, or `value_names`, looking through any `Subset`."""
    if isinstance(part, Dataset) and part.targets == "values":
        return part.classes
    while not hasattr(part, attribute) and isinstance(part, torch.utils.data.Subset):
        part = part.dataset
    names = getattr(part, attribute, ())
    return class_names(names, attribute) if isinstance(names, list | tuple | np.ndarray) else ()


def _items(part: Any) -> Iterator[Any]:
    if isinstance(part, IterableDataset):
        yield from part
    elif isinstance(part, Split):
        for start in range(0, len(part), SAMPLED):
            yield from zip(*part.batch(slice(start, start + SAMPLED)), strict=True)
    else:
        yield from (part[n] for n in range(len(part)))


def _pair(item: Any, wanted: Wanted, what: str) -> tuple[Any, Any]:
    if isinstance(item, Mapping) and "image" in item:
        keys = ["label"] if wanted.kind == "classes" else ["target", "values", "label"]
        item = item["image"], *[item[key] for key in keys if key in item][:1]
    parts = item if isinstance(item, tuple | list) else [item]
    if len(parts) == 1 and wanted.kind == "image":
        return _plain(parts[0]), None
    if len(parts) != 2:
        other = "label" if wanted.kind == "classes" else "target"
        raise FourfError(f"{what} is a {type(item).__name__}; give pairs of an image and a {other}")
    return _plain(parts[0]), _plain(parts[1])


def _reader(image: Any, what: str) -> Callable[[], np.ndarray]:
    """Of a copy, since a data set may fill the same array again."""
    if isinstance(image, Image.Image) and image.mode not in ("I", "F"):
        return partial(image_counts, image.copy())
    return partial(as_counts, np.array(image), what)


def _plain(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)


@contextlib.contextmanager
def _seeded() -> Iterator[None]:
    """Random transforms give the same images each time, so that a run knows them again."""
    python, numpy = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        try:
            for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
                seed(0)
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
