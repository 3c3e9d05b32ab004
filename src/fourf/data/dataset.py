"""Labelled images, and the fixed way in which the named sets are split."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

Targets = Literal["classes", "values", "pictures", "input", "picture"]
"""What goes with each image: a class, values, a picture, itself, or one picture for a bare beam."""
PICTURE = ("picture",)
"""The `classes` of data whose targets are pictures."""


def as_floats(images: Tensor) -> Tensor:
    return images if images.is_floating_point() else images.float() / 255


@dataclass(frozen=True, eq=False)
class Split:
    """Images, `[n, channels, height, width]`, and their labels."""

    images: Any
    """A uint8 tensor, or anything with a `shape` that gives floats in 0..1 when it is indexed."""
    labels: Any
    """Classes, as int64 `[n]`; values, as float64 `[n, values]`; or pictures, as floats."""

    def __len__(self) -> int:
        return len(self.labels)

    def batch(self, index: Tensor | slice) -> tuple[Tensor, Tensor]:
        """The chosen images as float32 in 0..1, `[batch, channels, height, width]`, and labels."""
        return as_floats(self.images[index]), self.labels[index]


@dataclass(frozen=True, eq=False)
class Membership:
    """Which of a user's images is in which split. An image is known by its pixels alone."""

    keys: np.ndarray
    """Checksums, as int64."""
    labels: np.ndarray
    """Classes, or checksums of other targets."""
    splits: np.ndarray
    found: int
    """Images in the source, with those that were left out."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Three disjoint splits, whose labels index `classes`, or are values of those names."""

    name: str
    classes: tuple[str, ...]
    train: Split
    validation: Split
    test: Split
    membership: Membership | None = None
    """None for a named set, whose splits never change."""
    targets: Targets = "classes"

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """`(channels, height, width)` of every image."""
        _, channels, height, width = self.train.images.shape
        return channels, height, width


def stratified_order(labels: Tensor) -> Tensor:
    """A fixed shuffle in which every stretch holds the classes in the proportions of the whole.

    Stored runs depend on this order, so it must never change.
    """
    # NumPy freezes the stream of RandomState (NEP 19); Generator and torch promise no such thing.
    shuffled = np.random.RandomState(0).permutation(len(labels))
    classes = labels.numpy()[shuffled]
    position = np.empty(len(labels))
    for label in np.unique(classes):
        members = np.flatnonzero(classes == label)
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
    return torch.from_numpy(shuffled[np.argsort(position, kind="stable")]).long()


def partition(whole: Split, *held_out: int) -> list[Split]:
    """Stratified parts of the given sizes, and last the rest.

    The parts are views of `whole`, which is reordered in place to spare a second copy.
    """
    order = stratified_order(whole.labels)
    for values in (whole.labels, *whole.images.unbind(1)):
        values.copy_(values.index_select(0, order))
    edges = [0, *np.cumsum(held_out).tolist(), len(whole)]
    return [Split(whole.images[a:b], whole.labels[a:b]) for a, b in pairwise(edges)]
