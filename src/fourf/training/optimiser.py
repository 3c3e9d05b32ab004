"""Adam, through PyTorch's function: its class takes a second to import, and slows a small step."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from fourf.runs.reading import OPTIMISER

MOMENTS = ("exp_avg", "exp_avg_sq", "step")
USUAL: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
USUAL |= {"amsgrad": False, "maximize": False, "fused": True, "foreach": False}


class Adam:
    def __init__(self, groups: list[dict[str, Any]]) -> None:
        self.parameters = [parameter for group in groups for parameter in group["params"]]
        self.rates = [group["lr"] for group in groups for _ in group["params"]]
        self.moments = [
            (torch.zeros_like(each), torch.zeros_like(each), torch.zeros((), device=each.device))
            for each in self.parameters
        ]

    def forget_gradients(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self, scale: float, skip: Tensor) -> None:
        """At `scale` times each rate, unless `skip` is 1. Reading that on a GPU needs no wait."""
        groups: dict[float, list[tuple[Tensor, ...]]] = {}
        for parameter, rate, moments in zip(self.parameters, self.rates, self.moments, strict=True):
            if (gradient := parameter.grad) is not None:
                groups.setdefault(rate, []).append((parameter, gradient, *moments))
        for rate, rows in groups.items():
            weights, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
            adam(
                weights,
                gradients,
                means,
                squares,
                [],
                steps,
                lr=rate * scale,
                found_inf=skip,
                **USUAL,
            )

    def state(self) -> dict[str, Tensor]:
        return {
            f"{OPTIMISER}{number}.{name}": moment
            for number, moments in enumerate(self.moments)
            for name, moment in zip(MOMENTS, moments, strict=True)
        }

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        for name, moment in self.state().items():
            moment.copy_(tensors.get(name, moment))
