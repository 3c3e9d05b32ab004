"""Chains that give the same light with less work."""

import math
from collections.abc import Sequence

import torch

from fourf.kernels.processors import sent
from fourf.kernels.steps import Mask, Step, Transfer, Turn

WORTHWHILE_IMAGES = 16
"""With fewer, turning the images is cheaper than turning a transfer function."""


def unturned(shape: Sequence[int], steps: Sequence[Step]) -> list[Step]:
    """The steps for a field of this shape, with a 4f stage and the relay behind it as one.

    Between two turns, a response h(d) from m samples to n becomes h(n − m − d).
    """
    chain, size, place = list(steps), shape[-2:], 0
    while place < len(chain) and math.prod(shape[:-2]) >= WORTHWHILE_IMAGES:
        match chain[place : place + 4]:
            case [Turn(), Transfer(values, target), Turn(), Mask(gain)] if (
                gain.ndim == 0 and values.is_complex()
            ):
                down, across = (
                    sent(torch.exp(-2j * math.pi * (n - m) * torch.arange(p).double() / p), values)
                    for p, m, n in zip(values.shape[-2:], size, target, strict=True)
                )
                mirrored = values.flip(-2, -1).roll((1, 1), (-2, -1))
                chain[place : place + 4] = [
                    Transfer(mirrored * torch.outer(down * gain, across), target)
                ]
        size, place = getattr(chain[place], "shape", size), place + 1
    return chain
