"""Translating a list of steps into a fused chain, as far as the Numba kernels support them."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from fourf.kernels.arithmetics import SEPARABLE, arithmetic_in_use
from fourf.kernels.cpu.chain_outputs import FieldOutput, IntensityOutput, MaxPoolOutput
from fourf.kernels.cpu.convolution_operations import Convolve, ConvolvePairs, ConvolveSeparably
from fourf.kernels.cpu.fused_chain import FusedChain
from fourf.kernels.cpu.nonlinearity_polynomials import tabulate
from fourf.kernels.cpu.nonlinearity_segments import segments_of
from fourf.kernels.cpu.step_operations import (
    ApplyKinkedResponse,
    ApplyResponse,
    Multiply,
    MultiplyByPhase,
    MultiplyEach,
    MultiplyEachByPhase,
    MultiplyPairs,
    Operation,
    Rotate,
    Shape,
)
from fourf.kernels.fft_lengths import is_fast_length
from fourf.kernels.last_results import unless_unchanged
from fourf.kernels.merge_4f_stage_with_relay import WORTHWHILE_IMAGES
from fourf.kernels.reference_steps import (
    Delay,
    Detect,
    Mask,
    MixPairs,
    Pool,
    Response,
    Rotate180,
    Step,
    Transfer,
)
from fourf.kernels.transfer_factorisation import single_term

WORTH_SEPARATING = 200**2
"""A hop with fewer padded samples gains too little from the separable arithmetic."""


def build_chain(field: Tensor, steps: Sequence[Step]) -> tuple[FusedChain | None, int]:
    """Return a `FusedChain` for as many leading steps as Numba can run, and the number of those.

    If the chain is None, that many steps are better left to PyTorch.
    """
    if field.dtype not in (torch.float32, torch.complex64):
        return None, len(steps)
    operations: list[Operation] = []
    shape = (field.shape[-2], field.shape[-1])
    for step in steps:
        pairs = not operations and _can_pair_images(field, step)
        if (operation := _operation(step, field.shape[:-2], shape, pairs)) is None:
            break
        operations.append(operation)
        shape = operation.target
    length = len(operations)
    match steps[length:]:
        case [Detect(), Pool() as pool, *_]:
            output: FieldOutput = MaxPoolOutput(shape, math.prod(field.shape[:-2]), pool)
        case [Detect(), *_]:
            output = IntensityOutput(shape)
        case _:
            output = FieldOutput(shape)
    convolves = any(isinstance(operation, Convolve) for operation in operations)
    if not operations or not (convolves or output.steps):
        return None, length  # nothing here would repay the packing
    return FusedChain(operations, output, _trains(field)), length + output.steps


def _trains(tensor: Tensor) -> bool:
    return torch.is_grad_enabled() and tensor.requires_grad


def _can_pair_images(field: Tensor, step: Step) -> bool:
    """Return whether to transform real images in pairs.

    That mixes their rounding errors, so only training does it.
    """
    images = math.prod(field.shape[:-2])
    if field.is_complex() or _trains(field) or images % 2 or images < WORTHWHILE_IMAGES:
        return False
    # A source that is far smaller than its target takes little of the time.
    size = math.prod(field.shape[-2:])
    return isinstance(step, Transfer) and _trains(step.values) and 2 * size > math.prod(step.shape)


def _operation(step: Step, batch: Sequence[int], shape: Shape, pairs: bool) -> Operation | None:
    match step:
        case Mask(values) if _is_single(values) and _broadcasts(values.shape, shape):
            return Multiply(shape, values, _trains(values))
        case Mask(values) if _is_single(values) and _broadcasts(values.shape, (*batch, *shape)):
            return MultiplyEach((*batch, *shape), values, _trains(values))
        case Delay(values) if _is_single(values) and values.shape == torch.Size(shape):
            build = functools.partial(MultiplyByPhase, shape, values, _trains(values))
            return unless_unchanged(values, values, None, build)
        case Delay(values) if _is_single(values) and _broadcasts(values.shape, (*batch, *shape)):
            return MultiplyEachByPhase((*batch, *shape), values, _trains(values))
        case MixPairs(values) if _is_single(values) and tuple(batch[-1:]) == (2,):
            return MultiplyPairs((2, 2, *shape), values, _trains(values))
        case Transfer(values, target) if _is_single(values) and _can_pad(
            values.shape, shape, target
        ):
            exact = ConvolvePairs if pairs else Convolve
            return _separated(step, shape) or exact.of(shape, step, _trains(values))
        case Response(law, scale, kinks=Tensor() as kinks) if segments := segments_of(law, kinks):
            return ApplyKinkedResponse(shape, segments, scale)
        case Response(law, scale, wide, None) if (table := tabulate(law, wide)) is not None:
            return ApplyResponse(shape, table, scale)
        case Rotate180():
            return Rotate(shape)
    return None


def _separated(step: Transfer, shape: Shape) -> Operation | None:
    """Return a hop as one separable term, if that arithmetic is in use and suits the hop."""
    used = arithmetic_in_use()
    if used is None or used.name != SEPARABLE or step.values.numel() < WORTH_SEPARATING:
        return None
    if single_term(step, shape) is None:
        return None
    used.has_separated = True
    return ConvolveSeparably.of(shape, step, trains=False)


def _is_single(values: Tensor) -> bool:
    return values.is_cpu and values.dtype in (torch.float32, torch.complex64)


def _broadcasts(mask: Sequence[int], shape: Sequence[int]) -> bool:
    return len(mask) <= len(shape) and all(
        m in (1, n) for m, n in zip(mask[::-1], shape[::-1], strict=False)
    )


def _can_pad(padded: Sequence[int], source: Shape, target: Shape) -> bool:
    sizes = zip(padded, source, target, strict=False)
    return len(padded) == 2 and all(is_fast_length(p) and p >= max(m, n) for p, m, n in sizes)
