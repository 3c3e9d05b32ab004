"""Data from Python: a PyTorch data set of (image, label) pairs, or one for each split."""

import contextlib
import itertools
import random
from collections.abc import Iterator, Mapping, Sized
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import IterableDataset

from fourf.data.dataset import Dataset, Split
from fourf.data.images import image_counts
from fourf.data.numeric import as_counts, class_name, class_names
from fourf.data.sources import (
    SPLIT_NAMES,
    UNSPLIT,
    Example,
    ImageShape,
    Source,
    split_called,
    usual_shape,
)
from fourf.exceptions import FourfError

SAMPLED = 64
"""The first images of each split decide the shape."""


def object_source(data: Any) -> Source:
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
    names = {split: _classes(data) or _classes(part) for split, part in parts.items()}

    def examples(most: int | None = None) -> Iterator[Example]:
        for split, part in sorted(parts.items()):
            with _seeded():
                for n, item in enumerate(itertools.islice(_items(part), most)):
                    yield _example(item, names[split], split, f"item {n} of {type(part).__name__}")

    def shape() -> ImageShape:
        if not (shapes := [example.read().shape for example in examples(SAMPLED)]):
            raise FourfError(f"the {type(data).__name__} is empty; give it (image, label) pairs")
        return usual_shape(shapes)

    sized = all(isinstance(part, Sized) for part in parts.values())
    count = sum(map(len, parts.values())) if sized else None
    classes = tuple(itertools.chain(*names.values()))
    return Source(type(data).__name__, None, count, shape, examples, classes)


def _split(key: Any) -> int:
    if (split := split_called(str(key))) is None:
        raise FourfError(f"no split is called {key!r:.60}; use {', '.join(SPLIT_NAMES)}")
    return split


def _classes(part: Any) -> tuple[str, ...]:
    """Its `classes`, as torchvision has them, looking through any `Subset`."""
    while not hasattr(part, "classes") and isinstance(part, torch.utils.data.Subset):
        part = part.dataset
    names = getattr(part, "classes", ())
    return class_names(names, "classes") if isinstance(names, list | tuple | np.ndarray) else ()


def _items(part: Any) -> Iterator[Any]:
    if isinstance(part, IterableDataset):
        yield from part
    elif isinstance(part, Split):
        for start in range(0, len(part), SAMPLED):
            yield from zip(*part.batch(slice(start, start + SAMPLED)), strict=True)
    else:
        yield from (part[n] for n in range(len(part)))


def _example(item: Any, classes: tuple[str, ...], split: int, what: str) -> Example:
    if isinstance(item, Mapping) and {"image", "label"} <= item.keys():
        item = item["image"], item["label"]
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise FourfError(f"{what} is a {type(item).__name__}; give pairs of an image and a label")
    image, label = map(_plain, item)
    if isinstance(image, Image.Image) and image.mode not in ("I", "F"):
        read = partial(image_counts, image.copy())
    else:  # a copy, since a data set may fill the same array again
        read = partial(as_counts, np.array(image), what)
    return Example(read, class_name(label, classes, what), split)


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
