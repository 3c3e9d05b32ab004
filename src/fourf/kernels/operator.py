"""The hot operator: runs a chain of steps on the fastest path that is right for it."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from fourf.kernels.rewriting import unturned
from fourf.kernels.steps import (
    Delay,
    Detect,
    Mask,
    Response,
    Step,
    Transfer,
    apply_reference,
    is_transformed,
    squared_modulus,
)

if TYPE_CHECKING:
    from fourf.kernels.cpu.program import Program


def apply_steps(field: Tensor, steps: Sequence[Step]) -> Tensor:
    """Run the steps on a real or complex field of shape [..., height, width].

    Gradients reach the field, the masks and the transfer functions. Single precision on a CPU
    takes the tuned path; everything else takes the PyTorch reference.
    """
    remaining = unturned(field.shape, steps)
    if not _suits_tuned_path(field):
        return apply_reference(field, remaining)
    from fourf.kernels.cpu.translation import translate  # Numba is slow to import

    while remaining:
        program, length = translate(field, remaining)
        match remaining[length:]:
            case [Response() as last, Detect() as detect, *rest]:
                # No kernel follows this law, and it costs far less on the intensity than the field.
                intensity = apply_steps(field, [*remaining[:length], detect])
                passed = intensity * squared_modulus(last.law(intensity / last.scale))
                return apply_reference(passed, rest)
        run, remaining = remaining[: max(length, 1)], remaining[max(length, 1) :]
        if program is None:
            field = apply_reference(field, run)
        else:
            tensors = [getattr(step, "values", None) for step in run[: len(program.operations)]]
            planes = _Chain.apply(program, run, field.reshape(-1, *field.shape[-2:]), *tensors)
            field = planes.reshape(*field.shape[:-2], *planes.shape[-2:])
    return field


def _suits_tuned_path(field: Tensor) -> bool:
    traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    if traced or is_transformed():
        return False
    return field.is_cpu and field.dtype in (torch.float32, torch.complex64) and field.numel() > 0


class _Chain(torch.autograd.Function):
    @staticmethod
    def forward(program: "Program", _steps: list[Step], field: Tensor, *_tensors: Any) -> Tensor:
        return program.forward(field)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.program, ctx.steps, *tensors = inputs
        ctx.save_for_backward(*tensors)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        inputs, wanted = ctx.saved_tensors, ctx.needs_input_grad[2:]
        if (
            torch.is_grad_enabled()
            or torch._C._functorch.is_legacy_batchedtensor(gradient)
            or not _suits_tuned_path(gradient)
        ):
            return None, None, *_reference_gradients(ctx.steps, inputs, wanted, gradient)
        results = zip(ctx.program.backward(inputs[0], gradient), inputs, strict=True)
        return None, None, *(g if g is None or x.is_complex() else g.real for g, x in results)


def _reference_gradients(
    steps: list[Step], inputs: Sequence[Any], wanted: Sequence[bool], gradient: Tensor
) -> list[Tensor | None]:
    """Gradients that can be differentiated or batched in their turn."""
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views, so that a tensor which serves two steps gets each share of its gradient once.
        views: list[Any] = [x if x is None else x.view_as(x) for x in inputs]
        field, *tensors = views
        chain = [
            dataclasses.replace(step, values=tensors[n])
            if isinstance(step, Mask | Delay | Transfer)
            else step
            for n, step in enumerate(steps)
        ]
        sources = [view for view, want in zip(views, wanted, strict=True) if want]
        output = apply_reference(field, chain)
        found = iter(torch.autograd.grad(output, sources, gradient, create_graph=differentiable))
    return [next(found) if want else None for want in wanted]
