"""Sends a chain of steps to the Numba kernels, to matrix products or to the PyTorch reference."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from fourf.kernels.arithmetics import SEPARABLE, arithmetic_in_use
from fourf.kernels.matrix_path import apply_matrices
from fourf.kernels.merge_4f_stage_with_relay import merge_relays
from fourf.kernels.reference_steps import (
    Delay,
    Detect,
    Mask,
    MixPairs,
    Pool,
    Response,
    Step,
    Transfer,
    apply_reference,
)
from fourf.kernels.torch_internals import is_batched_gradient, is_transformed

if TYPE_CHECKING:
    from fourf.kernels.cpu.fused_chain import FusedChain


def apply_steps(field: Tensor, steps: Sequence[Step]) -> Tensor:
    """Apply a chain of steps to a tensor of amplitudes, and return the resulting tensor.

    Single precision on a CPU runs in fused Numba kernels, and everything else in plain PyTorch,
    unless an `arithmetic` of matrix products is in use.
    Gradients reach the field, the masks and the transfer functions.

    Args:
        field: Real or complex amplitudes, as [..., height, width].
        steps: In the order in which they act.

    Example:
        >>> apply_steps(torch.ones(1, 2), [Mask(torch.tensor([0.5, 1j])), Detect()])
        tensor([[0.2500, 1.0000]])
    """
    is_tuned = _suits_tuned_path(field)
    if not is_tuned and not _is_plain_single(field):
        return apply_reference(field, merge_relays(field.shape, steps))
    match steps:
        case [*before, Response() as last, Detect() as detect, Pool(noise=None) as pool] if (
            _is_increasing(last)
        ):
            # The law keeps the order of intensities, so it is applied to the maxima alone.
            return last.passed(apply_steps(field, [*before, detect, pool]))
    if (arithmetic := arithmetic_in_use()) is not None and arithmetic.name != SEPARABLE:
        return apply_matrices(field, steps, arithmetic)
    remaining = merge_relays(field.shape, steps)
    if not is_tuned:
        return apply_reference(field, remaining)
    from fourf.kernels.cpu import chain_builder  # Numba is slow to import

    while remaining:
        fused, length = chain_builder.build_chain(field, remaining)
        match remaining[length:]:
            case [Response() as last, Detect() as detect, *rest]:
                # No kernel follows this law, and it costs far less on the intensity than the field.
                intensity = apply_steps(field, [*remaining[:length], detect])
                return apply_reference(last.passed(intensity), rest)
            case [Detect(), *_] if length == 0 and field.dtype == torch.complex64:
                remaining.insert(0, Mask(field.new_ones(())))  # a fused chain needs one operation
                continue
        run, remaining = remaining[: max(length, 1)], remaining[max(length, 1) :]
        field = apply_reference(field, run) if fused is None else _run(fused, run, field)
    return field


def transmission(step: Response, intensity: Tensor) -> Tensor:
    """Return `Response.transmission`, from a Numba kernel wherever `apply_steps` would use one."""
    if _suits_tuned_path(intensity):
        from fourf.kernels.cpu.tabulated_transmission import tabulated_transmission

        if (found := tabulated_transmission(step, intensity)) is not None:
            return found
    return step.transmission(intensity)


def _run(fused: "FusedChain", steps: list[Step], field: Tensor) -> Tensor:
    if not fused.trains:
        return fused.forward(field)
    tensors = [getattr(step, "values", None) for step in steps[: len(fused.operations)]]
    return _Chain.apply(fused, steps, field, *tensors)


def _is_increasing(step: Response) -> bool:
    from fourf.kernels.cpu import nonlinearity_polynomials  # Numba is slow to import

    try:
        return nonlinearity_polynomials.is_increasing(step.law, step.wide)
    except RuntimeError:  # it is tried on the CPU, and has tensors on a GPU
        return False


def _suits_tuned_path(field: Tensor) -> bool:
    return field.is_cpu and _is_plain_single(field)


def _is_plain_single(field: Tensor) -> bool:
    """Return whether a field is of single precision, and no compiler or transform is at work."""
    traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    if traced or is_transformed():
        return False
    return field.dtype in (torch.float32, torch.complex64) and field.numel() > 0


class _Chain(torch.autograd.Function):
    """Runs a fused chain under autograd, without the slow `setup_context` that `vmap` needs."""

    @staticmethod
    def forward(ctx: Any, fused: "FusedChain", steps: list[Step], *tensors: Any) -> Tensor:
        ctx.fused, ctx.steps = fused, steps
        ctx.save_for_backward(*tensors)
        return fused.forward(tensors[0])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        inputs, wanted = ctx.saved_tensors, ctx.needs_input_grad[2:]
        if (
            torch.is_grad_enabled()
            or is_batched_gradient(gradient)
            or not _suits_tuned_path(gradient)
        ):
            return None, None, *_reference_gradients(ctx.steps, inputs, wanted, gradient)
        results = zip(ctx.fused.backward(inputs[0], gradient), inputs, strict=True)
        return None, None, *(g if g is None or x.is_complex() else g.real for g, x in results)


def _reference_gradients(
    steps: list[Step], inputs: Sequence[Any], wanted: Sequence[bool], gradient: Tensor
) -> list[Tensor | None]:
    """Compute the gradients in plain PyTorch, so that they can be differentiated or batched."""
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views, so that a tensor which serves two steps gets each share of its gradient once.
        views: list[Any] = [x if x is None else x.view_as(x) for x in inputs]
        field, *tensors = views
        chain = [
            dataclasses.replace(step, values=tensors[n])
            if isinstance(step, Mask | Delay | MixPairs | Transfer)
            else step
            for n, step in enumerate(steps)
        ]
        sources = [view for view, want in zip(views, wanted, strict=True) if want]
        output = apply_reference(field, chain)
        found = iter(torch.autograd.grad(output, sources, gradient, create_graph=differentiable))
    return [next(found) if want else None for want in wanted]
