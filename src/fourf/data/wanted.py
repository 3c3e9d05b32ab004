"""What a task wants beside each image, and data made to give it."""

import unicodedata
import warnings
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor

from fourf.data.dataset import PICTURE, Dataset, Split, as_floats
from fourf.data.images import LUMA
from fourf.data.own.numeric import number_called, value_names
from fourf.data.own.sources import SPLIT_NAMES, Size, some
from fourf.exceptions import FourfError

HOLDS = {
    "classes": ("classes", "classes"),
    "values": ("values", "values"),
    "pictures": ("target pictures", "image"),
    "input": ("images alone", "image"),
    "picture": ("one picture", "image"),
}
"""What data hold, in words, and the kind of task that takes it."""


@dataclass(frozen=True)
class Wanted:
    kind: Literal["classes", "values", "image"] = "classes"
    target: Literal["data", "input"] | None = None
    """For an image. None takes the data's own pictures if they have any, and else the input."""
    names: tuple[str, ...] = ()
    """Of the values. By default, all."""
    room: Size = (256, 256)
    """Target pictures are shrunk to fit it."""
    luma: bool = True
    """Whether a colour image, as its own target, is made grey, as the input makes it."""


CLASSES = Wanted()


@dataclass(frozen=True, eq=False)
class OwnTargets:
    """Images as floats, and with `luma` in grey."""

    images: Any
    luma: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self[:1].shape[1:]

    def __len__(self) -> int:
        return self.images.shape[0]

    def __getitem__(self, index: Tensor | slice) -> Tensor:
        images = as_floats(self.images[index])
        if self.luma and images.shape[-3] == len(LUMA):
            return (images * images.new_tensor(LUMA)[:, None, None]).sum(-3, keepdim=True)
        return images


def retargeted(dataset: Dataset, wanted: Wanted, input_pixels: Size) -> Dataset:
    """The same images in the same splits, with the targets that the task takes."""
    has = dataset.targets
    if wanted.kind == "classes" and has == "classes":
        return dataset
    if wanted.kind == "values" and has in ("values", "classes"):
        return _chosen(_numbered(dataset) if has == "classes" else dataset, wanted.names)
    if wanted.kind == "image" and has == "picture" and wanted.target != "input":
        beam = Split(torch.ones(1, 1, *input_pixels), dataset.train.labels)
        return replace(dataset, train=beam, validation=beam, test=beam)
    if wanted.kind == "image" and has == "pictures" and wanted.target != "input":
        return dataset
    if wanted.kind == "image" and has != "picture" and wanted.target != "data":
        own = relabelled(dataset, lambda split: OwnTargets(split.images, wanted.luma))
        return replace(own, classes=PICTURE, targets="input")
    held, kind = HOLDS[has]
    if wanted.kind == "image":
        other = "input" if wanted.target == "data" else "data"
        raise FourfError(
            f'{dataset.name} holds {held}, which task.target = "{wanted.target}" cannot use; '
            f'give other data, or train with task.target = "{other}"'
        )
    raise FourfError(
        f"{dataset.name} holds {held}, not {wanted.kind}; give other data, or a design with "
        f'task.kind = "{kind}"'
    )


def relabelled(dataset: Dataset, labels: Any) -> Dataset:
    splits: dict[str, Any] = {name: getattr(dataset, name) for name in SPLIT_NAMES}
    splits = {name: replace(split, labels=labels(split)) for name, split in splits.items()}
    return replace(dataset, **splits)


def _numbered(dataset: Dataset) -> Dataset:
    numbers = [[number_called(name, dataset.name)] for name in dataset.classes]
    table = torch.tensor(numbers, dtype=torch.float64)
    numbered = relabelled(dataset, lambda split: table[split.labels])
    return replace(numbered, classes=value_names(1), targets="values")


def _plain(name: str) -> str:
    """µ and μ are one letter."""
    return unicodedata.normalize("NFKC", name)


def _chosen(dataset: Dataset, names: tuple[str, ...]) -> Dataset:
    have, names = dataset.classes, tuple(dict.fromkeys(names))
    if not names or names == have:
        return dataset
    known = {_plain(name): place for place, name in enumerate(have)}
    if not (absent := [name for name in names if _plain(name) not in known]):
        places = [known[_plain(name)] for name in names]
        dataset = relabelled(dataset, lambda split: split.labels[:, places])
    elif len(names) == len(have) and value_names(len(have)) in (have, names):
        warnings.warn(
            f"the values of {dataset.name} are taken in order as {some(names)}", stacklevel=2
        )
    else:
        raise FourfError(
            f"{dataset.name} has no value called {some(absent)}; its values are {some(have)}"
        )
    return replace(dataset, classes=names)
