"""A nonlinear transmission from its table, for an intensity that is given apart from any field."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourf.kernels.cpu import pointwise
from fourf.kernels.cpu.nonlinearity_polynomials import Table, tabulate
from fourf.kernels.cpu.step_operations import as_array
from fourf.kernels.cpu.threads import parallel_for
from fourf.kernels.reference_steps import Response


def tabulated_transmission(step: Response, intensity: Tensor) -> Tensor | None:
    """Return the step's transmission at each `intensity`, or None if it has no real table."""
    table = tabulate(step.law, step.wide) if step.kinks is None else None
    return _Transmission.apply(intensity, step, table) if table and table.parts == 1 else None


class _Transmission(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, intensity: Tensor, step: Response, table: Table) -> Tensor:
        flat, law = as_array(intensity).ravel(), (table.values, table.slopes, float(step.scale))
        values, slopes = np.empty_like(flat), np.empty_like(flat)

        def work(share: range) -> None:
            own = (each[share.start : share.stop] for each in (flat, values, slopes))
            pointwise.transmit(*own, len(share), *law, table.roots)

        parallel_for(work, len(flat))
        ctx.step = step
        ctx.save_for_backward(intensity, torch.from_numpy(slopes).view(intensity.shape))
        return torch.from_numpy(values).view(intensity.shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        intensity, slopes = ctx.saved_tensors
        if torch.is_grad_enabled():  # a second derivative needs the law itself
            values = ctx.step.transmission(intensity)
            if values.requires_grad:
                (slopes,) = torch.autograd.grad(values.sum(), intensity, create_graph=True)
        return gradient * slopes, None, None
