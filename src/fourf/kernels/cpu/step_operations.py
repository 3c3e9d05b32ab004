"""Each kind of step as an operation on packed planes, with its forward and backward pass."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourf.kernels.cpu import pointwise, simd_layout
from fourf.kernels.cpu.nonlinearity_polynomials import Table
from fourf.kernels.cpu.nonlinearity_segments import Segments
from fourf.kernels.cpu.scratch_buffers import BorrowedBuffers, aligned
from fourf.kernels.cpu.simd import LANES

Shape = tuple[int, int]


class Scratch(BorrowedBuffers):
    """One thread's temporary arrays.

    Calling it with a purpose and a shape returns one to reuse. With `shares_planes`, idle threads
    help this one by taking parts of each plane.
    """

    def __init__(self, shares_planes: bool) -> None:
        super().__init__()
        self.shares_planes = shares_planes
        self.images = slice(0)
        """Which images of the batch the thread is working on."""
        self._known: dict[Any, np.ndarray] = {}

    def __call__(self, purpose: Any, *shape: int) -> np.ndarray:
        if (buffer := self._known.get((purpose, shape))) is None:
            buffer = self._known[purpose, shape] = self.take(*shape)
        return buffer


def as_array(tensor: Tensor) -> np.ndarray:
    """Return a tensor as a contiguous NumPy array, sharing its memory where that is possible."""
    return tensor.contiguous().numpy(force=True)


class Operation:
    """The base of the steps of a fused chain, each with a forward and a backward pass in Numba.

    It maps planes of shape `source` to planes of shape `target`, both in SIMD layout.
    """

    trains = False
    """Whether the step's own tensor needs a gradient, which is summed over images in a `total`."""
    nonlinear = False
    group_size = 1
    """The number of images that it must be given together."""

    def __init__(self, shape: Shape) -> None:
        self.source = self.target = shape

    def pack(self, pictures: np.ndarray, sources: np.ndarray) -> None:
        """Copy the input pictures into `sources`, in SIMD layout, for a chain's first operation."""
        simd_layout.pack(pictures, sources)

    def forward(self, sources: np.ndarray, targets: np.ndarray, scratch: Scratch) -> None:
        raise NotImplementedError

    def backward(
        self, gradients: np.ndarray, sources: Any, total: Any, propagates: bool, scratch: Scratch
    ) -> np.ndarray:
        """Backpropagate through the step, and return the array of the gradients of its `sources`.

        Each subclass implements it. It adds the gradient of the step's own tensor to `total`, and
        may overwrite `gradients`. Unless `propagates` is true, the result need not be computed.
        """
        raise NotImplementedError

    def new_total(self, buffers: BorrowedBuffers) -> np.ndarray:
        """Return an array of zeros in which one thread sums the gradient of the step's tensor.

        Only subclasses with a trainable tensor implement it.
        """
        raise NotImplementedError

    def gradient(self, total: np.ndarray) -> Tensor:
        """Return the summed gradient `total` as a tensor in the shape of the step's own tensor.

        Only subclasses with a trainable tensor implement it.
        """
        raise NotImplementedError


class Multiply(Operation):
    """The operation of a fused chain that multiplies every image by the same complex mask."""

    def __init__(self, field: tuple[int, ...], values: Tensor, trains: bool) -> None:
        super().__init__((field[-2], field[-1]))
        self.trains, self.shape, self.field = trains, values.shape, field
        packed = simd_layout.packed_shape(*self.source)
        self.masks = aligned(math.prod(field[:-2]), *packed, zeroed=False)
        self.mask = self.masks[0]
        self._fill(values)

    def _fill(self, values: Tensor) -> None:
        simd_layout.pack(as_array(values.detach().expand(self.field)), self.masks)

    def forward(self, sources: np.ndarray, targets: np.ndarray, scratch: Scratch) -> None:
        pointwise.multiply(sources, targets, self.mask, 1.0)

    def backward(
        self, gradients: np.ndarray, sources: Any, total: Any, propagates: bool, scratch: Scratch
    ) -> np.ndarray:
        if self.trains:
            pointwise.multiply_adjoint(gradients, self.mask, sources, total[0])
        else:
            pointwise.multiply(gradients, gradients, self.mask, -1.0)
        return gradients

    def new_total(self, buffers: BorrowedBuffers) -> np.ndarray:
        return buffers.zeros(*self.masks.shape)

    def gradient(self, total: np.ndarray) -> Tensor:
        pictures = torch.empty(self.field, dtype=torch.complex64, device="cpu")
        simd_layout.unpack(total, pictures.numpy())
        return pictures.sum_to_size(self.shape)


class MultiplyPairs(Multiply):
    """The operation of a fused chain that multiplies each two images by a 2 × 2 matrix of masks."""

    group_size = 2

    def forward(self, sources: np.ndarray, targets: np.ndarray, scratch: Scratch) -> None:
        pointwise.mix(sources, targets, self.masks)

    def backward(
        self, gradients: np.ndarray, sources: Any, total: Any, propagates: bool, scratch: Scratch
    ) -> np.ndarray:
        if self.trains:
            pointwise.add_mixing_gradient(gradients, sources, total)
        if propagates:
            pointwise.mix_adjoint(gradients, self.masks)
        return gradients


class MultiplyByPhase(Multiply):
    """The operation of a fused chain that multiplies every image by exp(iφ), given the phases φ.

    It computes the gradient of φ directly, so that autograd needs no sine or cosine.
    """

    def _fill(self, values: Tensor) -> None:
        simd_layout.pack_phasors(self.masks, *simd_layout.flat(_small_phases(values)))

    def gradient(self, total: np.ndarray) -> Tensor:
        picture = np.empty(self.source, np.float32)
        simd_layout.unpack_phase_gradient(total, self.masks, *simd_layout.flat(picture))
        return torch.from_numpy(picture)


class MultiplyEach(Operation):
    """The operation of a fused chain that multiplies each image by a mask of its own.

    The masks are packed for a few images at a time in each pass, so they never leave the cache.
    Those images are treated as one tall plane.
    """

    def __init__(self, field: tuple[int, ...], values: Tensor, trains: bool) -> None:
        super().__init__((field[-2], field[-1]))
        self.trains, self.shape, self.field = trains, values.shape, field
        self.values = self._as_array(values.detach().expand(field)).reshape(-1, *self.source)
        self.slopes = np.empty_like(self.values)

    def _as_array(self, values: Tensor) -> np.ndarray:
        return as_array(values)

    def _pack(self, values: np.ndarray, masks: np.ndarray) -> None:
        simd_layout.pack(values, masks)

    def _masks(self, like: np.ndarray, scratch: Scratch) -> np.ndarray:
        self._pack(self.values[scratch.images], masks := scratch("masks", *like.shape))
        return _tall(masks)[0]

    def forward(self, sources: np.ndarray, targets: np.ndarray, scratch: Scratch) -> None:
        pointwise.multiply(_tall(sources), _tall(targets), self._masks(sources, scratch), 1.0)

    def backward(
        self, gradients: np.ndarray, sources: Any, total: Any, propagates: bool, scratch: Scratch
    ) -> np.ndarray:
        if self.trains:
            slopes = scratch("slopes", *gradients.shape)
            pointwise.multiply(_tall(gradients), _tall(slopes), _tall(sources)[0], -1.0)
            simd_layout.unpack(slopes, self.slopes[scratch.images])
        return self._passed_back(gradients, scratch)

    def _passed_back(self, gradients: np.ndarray, scratch: Scratch) -> np.ndarray:
        tall = _tall(gradients)
        pointwise.multiply(tall, tall, self._masks(gradients, scratch), -1.0)
        return gradients

    def new_total(self, buffers: BorrowedBuffers) -> np.ndarray:
        return np.zeros(0, np.float32)  # each image has its own gradient, so threads sum nothing

    def gradient(self, total: np.ndarray) -> Tensor:
        slopes, self.slopes = self.slopes, np.empty_like(self.slopes)  # for any second pass
        return torch.from_numpy(slopes).view(self.field).sum_to_size(self.shape)


class MultiplyEachByPhase(MultiplyEach):
    """The operation of a fused chain that multiplies each image by exp(iφ), with its own φ."""

    def _as_array(self, values: Tensor) -> np.ndarray:
        return _small_phases(values)

    def _pack(self, values: np.ndarray, masks: np.ndarray) -> None:
        simd_layout.pack_phasors(masks, *simd_layout.flat(values))

    def backward(
        self, gradients: np.ndarray, sources: Any, total: Any, propagates: bool, scratch: Scratch
    ) -> np.ndarray:
        self._passed_back(gradients, scratch)
        if self.trains:
            slopes = simd_layout.flat(self.slopes[scratch.images])
            simd_layout.unpack_phase_gradient(gradients, sources, *slopes)
        return gradients


def _tall(planes: np.ndarray) -> np.ndarray:
    return planes.reshape(1, -1, *planes.shape[2:])


def _small_phases(values: Tensor) -> np.ndarray:
    """Return phases as an array, wrapped if any is too large for `pack_phasors`."""
    phases = as_array(values)
    is_large = max(phases.max(), -phases.min()) > simd_layout.LARGEST_PHASE
    return np.angle(np.exp(1j * phases)) if is_large else phases


class ApplyResponse(Operation):
    """The operation that multiplies a field by a tabulated, intensity-dependent transmission."""

    nonlinear = True

    def __init__(self, shape: Shape, table: Table, scale: float) -> None:
        super().__init__(shape)
        self.table, self.scale = table, float(scale)

    def forward(self, sources: np.ndarray, targets: np.ndarray, scratch: Scratch) -> None:
        table = self.table
        pointwise.respond(sources, targets, table.values, self.scale, (table.roots, table.parts))

    def backward(
        self, gradients: np.ndarray, sources: Any, total: Any, propagates: bool, scratch: Scratch
    ) -> np.ndarray:
        table = self.table
        pointwise.respond_adjoint(
            gradients, sources, table.values, table.slopes, self.scale, (table.roots, table.parts)
        )
        return gradients


class ApplyKinkedResponse(Operation):
    """The operation that multiplies a field by an intensity-dependent transmission with kinks."""

    nonlinear = True

    def __init__(self, shape: Shape, law: Segments, scale: float) -> None:
        super().__init__(shape)
        self.tables = (law.rows, law.firsts, len(law.firsts), law.first_bin, law.halvings)
        self.scale, self.differentiable = float(scale), float(law.differentiable)

    def forward(self, sources: np.ndarray, targets: np.ndarray, scratch: Scratch) -> None:
        pointwise.respond_by_segments(sources, targets, self.tables, self.scale)

    def backward(
        self, gradients: np.ndarray, sources: Any, total: Any, propagates: bool, scratch: Scratch
    ) -> np.ndarray:
        pointwise.respond_by_segments_adjoint(
            gradients, sources, self.tables, self.scale, self.differentiable
        )
        return gradients


class Rotate(Operation):
    """The operation of a fused chain that rotates each plane by 180°."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        last, lane = (shape[1] - 1) % LANES, np.arange(LANES)
        self.lanes = np.concatenate([(last - lane) % LANES, lane <= last], dtype=np.float32)[None]

    def forward(self, sources: np.ndarray, targets: np.ndarray, scratch: Scratch) -> None:
        if sources is targets:
            sources = scratch("turned", *sources.shape)
            np.copyto(sources, targets)
        pointwise.rotate_180(sources, targets, self.lanes)

    def backward(
        self, gradients: np.ndarray, sources: Any, total: Any, propagates: bool, scratch: Scratch
    ) -> np.ndarray:
        self.forward(gradients, gradients, scratch)
        return gradients
