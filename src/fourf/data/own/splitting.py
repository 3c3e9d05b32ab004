"""Sharing users' images among the splits, so that none which is trained on is ever tested on."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fourf.data.dataset import Dataset, Membership, Split, stratified_order
from fourf.data.images import levels
from fourf.data.own.decoded import Decoded
from fourf.data.own.sources import SPLIT_NAMES, TEST, TRAIN, UNSPLIT, VALIDATION

HELD_OUT = {TEST: (0.2, 10_000), VALIDATION: (0.1, 5000)}
"""The share of each class, and the most images in all, for a split that the data lack."""
LEFT_OUT = -2


@dataclass(frozen=True, eq=False)
class MappedImages:
    """Some rows of a file of counts."""

    counts: np.ndarray
    rows: np.ndarray
    channels: int

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), self.channels, *self.counts.shape[2:]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Tensor | slice) -> Tensor:
        rows = self.rows[index.cpu().numpy() if isinstance(index, Tensor) else index]
        images = levels(self.counts[np.atleast_1d(rows)], self.channels)
        return images if np.ndim(rows) else images[0]


def chosen_splits(images: Decoded, met: Membership | None, for_testing: bool) -> np.ndarray:
    """The split of each image. Copies of one image stay together.

    Images that a run has `met` keep their split. `for_testing` makes a test image of every other
    one that the data put in no split.
    """
    if images.targets == "picture":
        return np.array([TRAIN])
    keys, copies = np.unique(images.keys, return_inverse=True)
    given = _highest(images.splits, copies, len(keys), UNSPLIT)
    labels = _highest(images.strata, copies, len(keys), 0)
    before = np.full(len(keys), UNSPLIT)
    if met is not None:
        known = np.isin(met.keys, keys)
        before = _highest(met.splits[known], keys.searchsorted(met.keys[known]), len(keys), UNSPLIT)
    lacking = [split for split in HELD_OUT if split not in given]
    free = given <= TRAIN
    splits = np.where(free, np.where(np.isin(before, [*lacking, UNSPLIT]), before, TRAIN), given)
    if for_testing:
        splits[(given == UNSPLIT) & (splits == UNSPLIT)] = TEST
    by_class = np.flatnonzero(free)[labels[free].argsort(kind="stable")]
    classes = np.split(by_class, np.flatnonzero(np.diff(labels[by_class])) + 1)
    for place, members in enumerate(classes):
        splits[members] = _drawn(splits[members], lacking, place, len(by_class))
    spent = (before != UNSPLIT) & (before < splits)
    splits[spent] = before[spent]
    doubled = (images.splits != UNSPLIT) & (images.splits < given[copies])
    for count, fault in (
        (doubled.sum(), "are copies of held-out ones, and are left out of training"),
        (spent.sum(), "were used to train the run, and so are not held out"),
    ):
        if count:
            warnings.warn(f"{images.name}: {count:,} images {fault}", stacklevel=2)
    return np.where(doubled, LEFT_OUT, splits[copies])


def gathered(images: Decoded, rows: np.ndarray, splits: np.ndarray, channels: int) -> Dataset:
    """These rows, in an order that depends on nothing but the images and their classes."""
    keys, labels, parts = images.keys[rows], images.labels[rows], {}
    for split, name in enumerate(SPLIT_NAMES):
        members = np.flatnonzero(splits == split)
        members = members[np.lexsort((labels[members], keys[members]))]
        members = members[stratified_order(torch.from_numpy(images.strata[rows[members]])).numpy()]
        mapped = MappedImages(images.counts, rows[members], channels)
        parts[name] = Split(mapped, _labels(images, rows[members]))
    membership = Membership(keys, labels, splits.astype(np.int8), len(images.keys))
    return Dataset(
        images.name, images.classes, membership=membership, targets=images.targets, **parts
    )


def _labels(images: Decoded, rows: np.ndarray) -> Tensor | MappedImages:
    if images.wanted is None:
        return torch.from_numpy(images.labels[rows])
    if images.targets == "values":
        return torch.from_numpy(images.wanted[rows])
    return MappedImages(images.wanted, rows, 1)


def _highest(values: np.ndarray, groups: np.ndarray, count: int, least: int) -> np.ndarray:
    highest = np.full(count, least)
    np.maximum.at(highest, groups, values)
    return highest


def _drawn(splits: np.ndarray, lacking: list[int], place: int, total: int) -> np.ndarray:
    """Fill the lacking splits from the open images of one class, which are in order of key.

    The two draw from opposite ends, so that adding images moves few of the others.
    """
    if len(splits) <= len(lacking):  # one is kept for training, and classes take turns for the rest
        lacking = [lacking[place % 2]] if len(splits) == 2 else []
    for split in lacking:
        share, most = HELD_OUT[split]
        due = max(round(len(splits) * min(share, most / total)), 1) - (splits == split).sum()
        undecided = np.flatnonzero(splits == UNSPLIT)[:: 1 if split == TEST else -1]
        splits[undecided[: max(due, 0)]] = split
    return np.where(splits == UNSPLIT, TRAIN, splits)
