"""What a chain hands back: the field, its intensity, or the brightest sample of each pool."""

import numpy as np
import torch

from fourf.kernels.cpu import layout, pooling
from fourf.kernels.cpu.operations import Shape, as_array
from fourf.kernels.steps import Pool


class Ending:
    """The field itself. Each method takes one `part` of the images."""

    dtype = torch.complex64
    steps = 0
    """How many steps of the chain it stands for."""
    needs_the_field = False

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def forward(self, planes: np.ndarray, output: np.ndarray, part: slice) -> None:
        layout.unpack(planes, output[part])

    def backward(
        self, incoming: np.ndarray, field: np.ndarray | None, planes: np.ndarray, part: slice
    ) -> None:
        layout.pack(incoming[part], planes)


class Intensity(Ending):
    dtype, steps, needs_the_field = torch.float32, 1, True

    def forward(self, planes: np.ndarray, output: np.ndarray, part: slice) -> None:
        layout.detect(planes, *layout.flat(output[part]))

    def backward(
        self, incoming: np.ndarray, field: np.ndarray | None, planes: np.ndarray, part: slice
    ) -> None:
        layout.detect_back(field, planes, *layout.flat(incoming[part]))


class Brightest(Ending):
    """Only the winning samples get a gradient, so only they are kept."""

    dtype, steps = torch.float32, 2

    def __init__(self, shape: Shape, images: int, pool: Pool) -> None:
        self.shape, self.width = pool.shape, shape[1]
        self.places = np.empty((images, *pool.shape, 2), np.int32)
        self.winners = np.empty((images, *pool.shape), np.complex64)
        self.normals, self.stride, self.variances = np.empty(0, np.float32), 0, (0.0, 0.0)
        if (grain := pool.grain) is not None:
            self.normals, self.stride = as_array(grain.normals), grain.stride
            self.variances = (float(grain.shot), float(grain.read))

    def forward(self, planes: np.ndarray, output: np.ndarray, part: slice) -> None:
        noise = (self.normals[part.start * self.stride :], self.stride, *self.variances)
        best = np.empty((len(planes), self.shape[0], planes.shape[1], planes.shape[3]), np.float32)
        pooling.down_the_columns(planes, best, self.width, noise)
        pooling.along_the_rows(
            planes, best, self.width, output[part], self.places[part], self.winners[part]
        )

    def backward(
        self, incoming: np.ndarray, field: np.ndarray | None, planes: np.ndarray, part: slice
    ) -> None:
        planes.fill(0)
        pooling.scatter(incoming[part], self.places[part], self.winners[part], planes)
