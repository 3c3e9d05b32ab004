"""Each kind of step, prepared once for packed planes and then applied to image after image."""

import itertools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from fourf.kernels.cpu import convolution, layout, pointwise
from fourf.kernels.cpu.buffers import Lease, aligned
from fourf.kernels.cpu.lanes import LANES
from fourf.kernels.cpu.plans import plan
from fourf.kernels.cpu.tables import Table
from fourf.kernels.cpu.threads import SHARED_BYTES, share_out

Shape = tuple[int, int]


class Scratch(Lease):
    """One thread's buffers, by purpose and shape. With `spreads`, the other threads are idle."""

    def __init__(self, spreads: bool) -> None:
        super().__init__()
        self.spreads = spreads
        self._known: dict[Any, np.ndarray] = {}

    def __call__(self, purpose: Any, *shape: int) -> np.ndarray:
        if (buffer := self._known.get((purpose, shape))) is None:
            buffer = self._known[purpose, shape] = self.take(*shape)
        return buffer


def as_array(tensor: Tensor) -> np.ndarray:
    """The tensor as a contiguous array, without a copy if it is one."""
    return tensor.contiguous().numpy(force=True)


class Operation:
    """A step from planes of shape `source` to planes of shape `target`."""

    trains = False
    """Whether the step's own tensor wants a gradient, which is summed in a `total`."""
    nonlinear = False

    def __init__(self, shape: Shape) -> None:
        self.source = self.target = shape

    def forward(self, sources: np.ndarray, targets: np.ndarray, scratch: Scratch) -> None:
        raise NotImplementedError

    def backward(
        self, gradients: np.ndarray, sources: Any, total: Any, onward: bool, scratch: Scratch
    ) -> np.ndarray:
        """The gradient of the sources, which may overwrite `gradients` and is read if `onward`."""
        raise NotImplementedError

    def new_total(self, lease: Lease) -> np.ndarray:
        raise NotImplementedError

    def gradient(self, total: np.ndarray) -> Tensor:
        raise NotImplementedError


class Multiply(Operation):
    def __init__(self, shape: Shape, values: Tensor, trains: bool) -> None:
        super().__init__(shape)
        self.trains, self.shape = trains, values.shape
        self.mask = aligned(*layout.packed_shape(*shape))
        self._fill(values)

    def _fill(self, values: Tensor) -> None:
        layout.pack(as_array(values.detach().expand(1, *self.source)), self.mask[None])

    def forward(self, sources: np.ndarray, targets: np.ndarray, scratch: Scratch) -> None:
        pointwise.multiply(sources, targets, self.mask, 1.0)

    def backward(
        self, gradients: np.ndarray, sources: Any, total: Any, onward: bool, scratch: Scratch
    ) -> np.ndarray:
        if self.trains:
            pointwise.multiply_back(gradients, self.mask, sources, total)
        else:
            pointwise.multiply(gradients, gradients, self.mask, -1.0)
        return gradients

    def new_total(self, lease: Lease) -> np.ndarray:
        return lease.zeros(*self.mask.shape)

    def gradient(self, total: np.ndarray) -> Tensor:
        picture = torch.empty(self.source, dtype=torch.complex64, device="cpu")
        layout.unpack(total[None], picture.numpy()[None])
        return picture.sum_to_size(self.shape)


class Retard(Multiply):
    """A mask that is given by its phase, which spares autograd the sines and cosines."""

    def _fill(self, values: Tensor) -> None:
        phases, width = layout.flat(as_array(values))
        layout.pack_parts(self.mask[None], np.cos(phases), np.sin(phases), width)

    def gradient(self, total: np.ndarray) -> Tensor:
        picture = np.empty(self.source, np.float32)
        layout.unpack_turning(total[None], self.mask[None], *layout.flat(picture))
        return torch.from_numpy(picture)


class Convolve(Operation):
    _prepared = WeakTensorKeyDictionary()

    @classmethod
    def of(cls, source: Shape, target: Shape, values: Tensor, trains: bool) -> "Convolve":
        """It is prepared once, for as long as a tensor that does not train lives unchanged."""
        if values.is_inference() or values.requires_grad:
            return cls(source, target, values, trains)
        key, (known, operation) = (
            (source, target, values._version),
            cls._prepared.get(values, (None, None)),
        )
        if key != known:
            operation = cls(source, target, values, trains)
            cls._prepared[values] = (key, operation)
        return operation

    def __init__(self, source: Shape, target: Shape, values: Tensor, trains: bool) -> None:
        self.source, self.target, self.trains = source, target, trains
        self.padded = height, width = values.shape
        down, across = plan(height), plan(width)
        self.plans = (down.passes, down.twiddles, across.passes, across.twiddles)
        self.orders = (down.order, across.order)
        bands = -(-height // LANES)
        self.work = (max(bands * LANES, width), 2 * LANES)
        self.bands = (bands, -(-max(source[1], target[1]) // LANES) * LANES, 2 * LANES)
        self.transfer = aligned(bands, width, 2 * LANES)
        spectrum = as_array(values)
        self._by_bands(
            lambda rows, part: layout.pack_spectrum(spectrum, *rows, self.transfer[part])
        )

    def forward(self, sources: np.ndarray, targets: np.ndarray, scratch: Scratch) -> None:
        self._convolve(sources, targets, (self.source[1], self.target[1]), 1.0, scratch)

    def backward(
        self, gradients: np.ndarray, sources: Any, total: Any, onward: bool, scratch: Scratch
    ) -> np.ndarray:
        widths = (self.source[1], self.target[1])
        if self.trains:
            work, bands = scratch("work", 2, *self.work), scratch("bands", 2, *self.bands)
            convolution.correlate(sources, gradients, widths, total, self.plans, work, bands)
        if not onward:
            return gradients
        result = scratch("planes", len(gradients), *layout.packed_shape(*self.source))
        self._convolve(gradients, result, widths[::-1], -1.0, scratch)
        return result

    def new_total(self, lease: Lease) -> np.ndarray:
        return lease.zeros(*self.transfer.shape)

    def gradient(self, total: np.ndarray) -> Tensor:
        spectrum = torch.empty(self.padded, dtype=torch.complex64, device="cpu")
        self._by_bands(
            lambda rows, part: layout.unpack_spectrum(total[part], *rows, spectrum.numpy())
        )
        return spectrum

    def _by_bands(self, move: Callable[[Any, slice], None]) -> None:
        """Threads share a large spectrum. `move` gets the orders of some bands, and their place."""
        rows, columns = self.orders

        def share(span: range) -> None:
            move(
                (rows[span.start * LANES : span.stop * LANES], columns),
                slice(span.start, span.stop),
            )

        if self.transfer.nbytes < SHARED_BYTES:
            share(range(len(self.transfer)))
        else:
            share_out(share, len(self.transfer))

    def _convolve(
        self, sources: np.ndarray, targets: np.ndarray, widths: Shape, sign: float, scratch: Scratch
    ) -> None:
        bands = scratch("bands", *self.bands)
        fixed = (widths, self.transfer, sign, self.plans)
        whole = ((sources.shape[1], 0), (len(bands), 0), (targets.shape[1], 0))
        if not scratch.spreads:
            work = scratch("work", *self.work)
            convolution.convolve(sources, targets, *fixed, work, bands, whole)
            return
        for image, stage in itertools.product(range(len(sources)), range(3)):

            def share(
                span: range, one: slice = slice(image, image + 1), stage: int = stage
            ) -> None:
                spans = tuple((span.stop, span.start) if n == stage else (0, 0) for n in range(3))
                work = scratch(threading.get_ident(), *self.work)
                convolution.convolve(sources[one], targets[one], *fixed, work, bands, spans)

            share_out(share, whole[stage][0])


class Respond(Operation):
    nonlinear = True

    def __init__(self, shape: Shape, table: Table, scale: float) -> None:
        super().__init__(shape)
        self.table, self.scale = table, float(scale)

    def forward(self, sources: np.ndarray, targets: np.ndarray, scratch: Scratch) -> None:
        pointwise.respond(sources, targets, self.table.values, self.scale)

    def backward(
        self, gradients: np.ndarray, sources: Any, total: Any, onward: bool, scratch: Scratch
    ) -> np.ndarray:
        pointwise.respond_back(gradients, sources, self.table.values, self.table.slopes, self.scale)
        return gradients


class Invert(Operation):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        last, lane = (shape[1] - 1) % LANES, np.arange(LANES)
        self.lanes = np.concatenate([(last - lane) % LANES, lane <= last], dtype=np.float32)[None]

    def forward(self, sources: np.ndarray, targets: np.ndarray, scratch: Scratch) -> None:
        if sources is targets:
            sources = scratch("turned", *sources.shape)
            np.copyto(sources, targets)
        pointwise.turn(sources, targets, self.lanes)

    def backward(
        self, gradients: np.ndarray, sources: Any, total: Any, onward: bool, scratch: Scratch
    ) -> np.ndarray:
        self.forward(gradients, gradients, scratch)
        return gradients
