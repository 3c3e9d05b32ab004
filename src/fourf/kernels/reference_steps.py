"""The steps that a chain is made of. Calling a step runs its plain PyTorch reference."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from fourf.kernels.repeatable_gradients import max_pooled
from fourf.kernels.torch_internals import is_transformed


def is_differentiated(tensor: Tensor) -> bool:
    """Return whether autograd or `torch.func` may take a derivative through this tensor."""
    return tensor.requires_grad or is_transformed()


def squared_modulus(field: Tensor) -> Tensor:
    """Return |u|². Unlike that of `abs`, its gradient is smooth where the field is zero."""
    return field.real.square() + field.imag.square() if field.is_complex() else field.square()


@dataclass(frozen=True, eq=False)
class Mask:
    """A step that multiplies the field by a transmission.

    Args:
        values: The real or complex amplitude transmission, which broadcasts to the field's
            [..., height, width].
    """

    values: Tensor

    def __call__(self, field: Tensor) -> Tensor:
        return field * self.values


@dataclass(frozen=True, eq=False)
class Delay:
    """A step that multiplies the field by exp(iφ). It trains faster than the same `Mask`.

    Args:
        values: The phases φ in radians, as [height, width], or with a batch axis for each image.
    """

    values: Tensor

    def __call__(self, field: Tensor) -> Tensor:
        return field * torch.complex(self.values.cos(), self.values.sin())


@dataclass(frozen=True, eq=False)
class MixPairs:
    """A step that multiplies each pair of planes of [..., 2, height, width] by a matrix of masks.

    Args:
        values: The complex matrix, which broadcasts to [2, 2, height, width].
    """

    values: Tensor

    def __call__(self, field: Tensor) -> Tensor:
        first, second = field.split(1, -3)
        return first * self.values[:, 0] + second * self.values[:, 1]


class FixedKernel(NamedTuple):
    """The factors of a transfer function that is a cached `kernel`, times any separable `ramps`.

    Args:
        kernel: The same tensor at every step, which never changes, as [rows, columns].
        ramps: A factor for each row and one for each column, which may be new at every step.
    """

    kernel: Tensor
    ramps: tuple[Tensor, Tensor] | None = None


class MaskSpectra(NamedTuple):
    """The factors of a transfer function that is down · cells · acrossᵀ, as a Fourier mask's is.

    Args:
        down: The cached spectrum that each row of cells passes, as [frequencies, rows].
        cells: Their complex transmissions, which may train, as [rows, columns].
        across: Like `down`, for the columns.
    """

    down: Tensor
    cells: Tensor
    across: Tensor


@dataclass(frozen=True, eq=False)
class Transfer:
    """A step that convolves the field, by multiplying its padded FFT by a transfer function.

    It then transforms back, and crops the result.

    Args:
        values: The complex transfer function in the order of an FFT, as [rows, columns]. The
            field is padded with zeros to this shape.
        shape: The rows and columns of the result, which are the first of the padded plane.
        mirrored: Whether each value is that of the opposite frequency.
        factors: What the values are made of, if that is known. Matrix products then cost less.
    """

    values: Tensor
    shape: tuple[int, int]
    mirrored: bool = False
    factors: FixedKernel | MaskSpectra | None = None

    def __call__(self, field: Tensor) -> Tensor:
        if field.numel() == 0:  # MKL refuses an empty batch
            return field.new_zeros(*field.shape[:-2], *self.shape) * self.values[0, 0]
        values = self.values.flip(-2, -1).roll((1, 1), (-2, -1)) if self.mirrored else self.values
        spectrum = torch.fft.fft2(field, s=values.shape)
        if field.is_cpu:
            return torch.fft.ifft2(spectrum * values)[..., : self.shape[0], : self.shape[1]]
        # A GPU would take a pass over the padded planes to normalise them, in both directions.
        padded = torch.fft.ifft2(spectrum * (values / values.numel()), norm="forward")
        return padded[..., : self.shape[0], : self.shape[1]]


@dataclass(frozen=True, eq=False)
class Response:
    """A step that multiplies the field by `law(|u|² / scale)`: a nonlinear transmission.

    Args:
        law: A pointwise PyTorch function from the scaled intensity to the amplitude transmission.
            Autograd differentiates it, so it may carry a surrogate gradient of its own.
        scale: The intensity in W/m² near which the law changes most, such as a saturation.
        wide: Whether the law goes on changing for many decades above `scale`, as that of a warm
            vapour does. The fused kernels then spread their table of it over those decades.
        kinks: The positive scaled intensities at which the law is not smooth, if there are any. It
            is then fused if, between them, the transmission or the transmitted intensity is linear.
    """

    law: Callable[[Tensor], Tensor]
    scale: float
    wide: bool = False
    kinks: Tensor | None = None

    def __call__(self, field: Tensor) -> Tensor:
        return field * self.transmission(squared_modulus(field))

    def transmission(self, intensity: Tensor) -> Tensor:
        """Return the amplitude transmission for an incident `intensity` in W/m²."""
        return self.law(intensity / self.scale)

    def passed(self, intensity: Tensor) -> Tensor:
        """Return the intensity that the step transmits for an incident `intensity`, both in W/m².

        This is I · |law(I / scale)|².
        """
        return intensity * squared_modulus(self.transmission(intensity))


@dataclass(frozen=True, eq=False)
class Rotate180:
    """A step that rotates a field of [..., height, width] by 180°, as a 4f system does."""

    def __call__(self, field: Tensor) -> Tensor:
        return field.flip(-2, -1)


@dataclass(frozen=True, eq=False)
class Detect:
    """A step that turns a field of [..., height, width] into its intensity |u|², in W/m²."""

    def __call__(self, field: Tensor) -> Tensor:
        return squared_modulus(field)


@dataclass(frozen=True, eq=False)
class SensorNoise:
    """A callable that adds a camera's Gaussian noise to a tensor of intensities I.

    The noise has the variance shot · I + read, and no gradient of its own.

    Each frame takes an overlapping slice of one row of random numbers, which is far cheaper than
    new numbers for every pixel.

    Args:
        shot: The variance of the shot noise over the intensity, in W/m².
        read: The variance of the read noise, in (W/m²)².
        normals: Standard normal numbers, as [pixels + stride · frames].
        stride: How many numbers lie between the starts of the slices of neighbouring frames.
    """

    shot: float
    read: float
    normals: Tensor
    stride: int

    @classmethod
    def drawn(cls, shot: float, read: float, frames: int, size: int, like: Tensor) -> "SensorNoise":
        """Return a `SensorNoise` with new random numbers for so many `frames` of `size` pixels.

        Its variance is `shot` · I + `read`, and its numbers are on the device of `like`.
        """
        stride = min(size, 1009)
        normals = torch.randn(size + stride * frames, dtype=like.real.dtype, device=like.device)
        return cls(shot, read, normals, stride)

    def __call__(self, intensity: Tensor) -> Tensor:
        frames, size = math.prod(intensity.shape[:-2]), math.prod(intensity.shape[-2:])
        normals = self.normals.unfold(0, size, self.stride)[:frames].view(intensity.shape)
        spread = (intensity.detach() * self.shot).add_(self.read).sqrt_()
        return spread.mul_(normals).add_(intensity)


@dataclass(frozen=True, eq=False)
class Pool:
    """A step after `Detect` that max-pools intensities of [batch, ..., height, width].

    Args:
        shape: The rows and columns of pools.
        noise: Any camera noise, which is added before the maximum is taken.
    """

    shape: tuple[int, int]
    noise: SensorNoise | None = None

    def __call__(self, intensity: Tensor) -> Tensor:
        readings = intensity if self.noise is None else self.noise(intensity)
        if readings.shape[-2:] == self.shape:
            return readings
        pooled = max_pooled(readings.flatten(0, -3)[:, None], self.shape)
        return pooled.view(*intensity.shape[:-2], *self.shape)


class Regrid(Protocol):
    """The protocol of any other linear step, such as an interpolation, giving planes of `shape`.

    Such a step always runs in PyTorch, and never in the fused Numba kernels.
    """

    @property
    def shape(self) -> tuple[int, int]: ...

    def __call__(self, field: Tensor) -> Tensor: ...


Step = Mask | Delay | MixPairs | Transfer | Response | Rotate180 | Detect | Pool | Regrid
"""Any step of a chain: a function from one tensor of [..., height, width] to the next."""


def apply_reference(field: Tensor, steps: Iterable[Step]) -> Tensor:
    """Apply a chain of steps to a tensor one by one in plain PyTorch, and return the result.

    It works in any precision, on any device, and for any order of derivative.

    Args:
        field: Real or complex amplitudes, as [..., height, width].
        steps: In the order in which they act.
    """
    for step in steps:
        field = step(field)
    return field
