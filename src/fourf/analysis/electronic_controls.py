"""Electronic networks on the same encoded input, which show what the optics contribute."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from fourf.data import Dataset, Split
from fourf.devices import Laser
from fourf.kernels.compute_devices import seeded
from fourf.kernels.cpu.simd import MULTIPLIES_BFLOAT16
from fourf.nn import Encoder, input_images
from fourf.nn.encoder import InputSettings

LARGEST_SIDE = 64
"""The controls average larger images down to this many pixels a side, which bounds the work."""
FINEST_SIDE = 128
"""The most pixels a side on which the controls encode an image that is enlarged smoothly."""
HIDDEN = 128
PENALTIES = (3e-4, 3e-3, 3e-2, 3e-1)
"""The weight decays that the linear control tries, of which validation images choose one."""
BATCH, EPOCHS, FEWEST_STEPS = 256, 8, 600
ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0.0,
    "amsgrad": False,
    "maximize": False,
    "fused": True,
}
SCALING_IMAGES = 1024
MOST_KEPT = 2**27
"""The most encoded numbers that are kept. A larger split is encoded anew in each epoch."""


@dataclass(frozen=True, eq=False)
class Control:
    name: str
    shape: str
    """The widths of the control's layers, such as ``784 × 10``."""
    right: np.ndarray
    """Whether the control classifies each test image correctly."""


def controls(shown: InputSettings, dataset: Dataset) -> list[Control]:
    """Train an electronic linear classifier and a small perceptron, to compare with the optics.

    It returns a `Control` for each, which records the test images that it got right. The seed is
    fixed, and test images tune nothing. Without training or validation images the list is empty.
    """
    if not len(dataset.train) or not len(dataset.validation):
        return []
    encode, classes = encoding(shown, dataset), len(dataset.classes)
    inputs = encode(dataset.train.batch(slice(1))[0]).shape[1]
    with seeded(0, torch.device("cpu")), torch.no_grad():
        models = _Controls(inputs, classes)
        _train(models, encode, dataset.train)
    chosen = _right(models, encode, dataset.validation)[:, :-1].sum(0).argmax()
    right = _right(models, encode, dataset.test).numpy()
    return [
        Control("linear layer", f"{inputs} × {classes}", right[:, chosen]),
        Control("perceptron", f"{inputs} × {HIDDEN} × {classes}", right[:, -1]),
    ]


def control_input(shown: InputSettings, dataset: Dataset) -> tuple[InputSettings, tuple[int, int]]:
    """Return the input settings for the electronic baselines, and their (rows, columns).

    The settings are those of an ideal modulator, whose field is averaged down to that size. It is
    no larger than the images or the bench's input. Runs with equal results can share baselines.
    """
    image = torch.zeros(1, *dataset.image_shape)
    height, width = (input_images.tiled(image) if shown.colour == "tiles" else image).shape[-2:]
    room = min(shown.pixels[0] / height, shown.pixels[1] / width)
    zoom = min(1, room, LARGEST_SIDE / max(height, width))
    # A picture that is enlarged smoothly and then made binary keeps some grey in its outlines.
    finer = min(room, FINEST_SIDE / max(height, width)) / zoom if shown.enlarge == "linear" else 1
    rows, columns = (max(round(side * zoom), 1) for side in (height, width))
    pixels = tuple(side * min(int(finer), 4) for side in (rows, columns))
    ideal = {"pixels": pixels, "pitch": 1e-5, "offset": (0.0, 0.0), "device": None}
    return shown.model_copy(update=ideal), (rows, columns)


class _Controls:
    """Linear classifiers, one for each weight decay, and a perceptron, which train together.

    One product with the features serves them all. Its gradient is written out, since autograd's own
    work would take a third of the time. Both products have the precision of the features.
    """

    def __init__(self, inputs: int, classes: int) -> None:
        self.inputs, self.linear = inputs, len(PENALTIES) * classes
        sizes = (inputs, self.linear), (inputs, HIDDEN), (HIDDEN, classes)
        linear, hidden, last = (nn.Linear(*size).requires_grad_(False) for size in sizes)
        weights = torch.cat([linear.weight.zero_(), hidden.weight])
        biases = torch.cat([linear.bias.zero_(), hidden.bias])
        self.parameters: list[Tensor] = [weights, biases, last.weight, last.bias]
        self.penalties = torch.tensor(PENALTIES).repeat_interleave(classes)[:, None]

    def scores_and_hidden(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return scores as [models, classes, batch], the perceptron's last, and its ReLUs.

        The batch comes last, since a softmax along a short last axis is several times as slow.
        """
        weights, biases, last_weights, last_biases = self.parameters
        first = weights.to(features.dtype) @ features.T + biases[:, None]
        hidden = first[self.linear :].relu()
        scores = [first[: self.linear], torch.addmm(last_biases[:, None], last_weights, hidden)]
        return torch.cat(scores).unflatten(0, (len(PENALTIES) + 1, -1)), hidden

    def gradients(self, features: Tensor, labels: Tensor) -> list[Tensor]:
        """Return the gradients of each model's mean cross-entropy plus penalty · |weights|² / 2."""
        scores, hidden = self.scores_and_hidden(features)
        wanted = labels == torch.arange(scores.shape[1])[:, None]
        errors = scores.softmax(1).sub_(wanted.float()).div_(len(labels))
        last = errors[-1]
        first = torch.cat([errors[:-1].flatten(0, 1), self.parameters[2].T @ last * hidden.sign()])
        weights = (first.to(features.dtype) @ features).float()
        weights[: self.linear].addcmul_(self.penalties, self.parameters[0][: self.linear])
        return [weights, first.sum(1), last @ hidden.T, last.sum(1)]


def encoding(shown: InputSettings, dataset: Dataset) -> Callable[[Tensor], Tensor]:
    """Return a function that turns images into feature vectors for the electronic baselines.

    The features are the field behind an ideal modulator, flattened and standardised.
    """
    ideal, pixels = control_input(shown, dataset)
    encoder = Encoder(ideal, laser=Laser.read({"wavelength": "5.32e-07 m"})).float()
    planes = [encoder.plane(1, mode) for mode in range(len(encoder.wavelengths))]

    def field(images: Tensor) -> Tensor:
        modes = [encoder.light(images, plane, mode) for mode, plane in enumerate(planes)]
        parts = [p for u in modes for p in ((u.real, u.imag) if u.is_complex() else (u,))]
        return torch.cat([input_images.fitted(p, pixels, False) for p in parts], 1).flatten(1)

    count = len(dataset.train)
    sample = field(dataset.train.batch(torch.arange(0, count, -(-count // SCALING_IMAGES)))[0])
    centre = sample.mean(0)
    spread = (sample - centre).square().mean().sqrt().item() or 1.0
    return lambda images: (field(images) - centre).div_(spread)


def encoded(encode: Callable[[Tensor], Tensor], split: Split) -> Iterator[Tensor]:
    for start in range(0, len(split), BATCH):
        yield encode(split.batch(slice(start, start + BATCH))[0])


def _train(models: _Controls, encode: Callable[[Tensor], Tensor], split: Split) -> None:
    batch = min(BATCH, len(split))
    each_epoch = len(split) // batch
    steps = max(EPOCHS * each_epoch, FEWEST_STEPS)
    # The class `torch.optim.Adam` would import the compiler, which takes a second.
    means, squares = ([torch.zeros_like(each) for each in models.parameters] for _ in range(2))
    counts = [torch.zeros(()) for _ in means]
    inputs, kept = models.inputs, None
    precision = torch.bfloat16 if MULTIPLIES_BFLOAT16 else torch.float32
    if len(split) * inputs <= MOST_KEPT:
        kept = torch.cat([features.bfloat16() for features in encoded(encode, split)])
    for step in range(steps):
        if step % each_epoch == 0:
            order = torch.randperm(len(split)).split(batch)
        index = order[step % each_epoch]
        features = encode(split.batch(index)[0]) if kept is None else kept.index_select(0, index)
        # A step moves a score by about the rate times the root of the number of inputs.
        rate = 0.2 / math.sqrt(inputs) * math.cos(math.pi / 2 * step / steps) ** 2
        gradients = models.gradients(features.to(precision), split.labels[index])
        adam(models.parameters, gradients, means, squares, [], counts, lr=rate, **ADAM)


@torch.no_grad()
def _right(models: _Controls, encode: Callable[[Tensor], Tensor], split: Split) -> Tensor:
    """Return whether each control classifies each image rightly, as [images, controls]."""
    scores = (models.scores_and_hidden(features)[0] for features in encoded(encode, split))
    predictions = torch.cat([each.argmax(1).T for each in scores])
    return predictions == split.labels[:, None]
