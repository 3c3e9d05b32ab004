"""The hot operator: a chain of masks, convolutions and pointwise responses, with its adjoint."""

from fourf.kernels.operator import apply_steps
from fourf.kernels.sizes import padded_length
from fourf.kernels.steps import (
    Delay,
    Detect,
    Grain,
    Mask,
    Pool,
    Response,
    Step,
    Transfer,
    Turn,
    apply_reference,
)

__all__ = [
    "Delay",
    "Detect",
    "Grain",
    "Mask",
    "Pool",
    "Response",
    "Step",
    "Transfer",
    "Turn",
    "apply_reference",
    "apply_steps",
    "padded_length",
]
