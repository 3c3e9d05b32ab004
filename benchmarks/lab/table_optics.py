"""The simulated tables sample, detect and measure their light with these shared parts.

Pairs are (down, right), as seen from the laser.
"""

import math

import numpy as np
from scipy import sparse
from table_faults import dice_for


def centres(count, pitch):
    """Give the middles of a row of cells, measured from the middle of the row."""
    return (np.arange(count) - (count - 1) / 2) * pitch


def turn(waves):
    """Give the phase factor of a number of waves."""
    return np.exp(2j * np.pi * waves).astype(np.complex64)


def rotation(degrees):
    """Give the matrix that turns down toward right."""
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cosine, -sine], [sine, cosine]])


def apply(matrix, y, x):
    """Multiply points by a matrix."""
    return matrix[0, 0] * y + matrix[0, 1] * x, matrix[1, 0] * y + matrix[1, 1] * x


def overlaps(middle, width, count):
    """Give the cells that boxes cover, and the share of each box that lies in each of them.

    Cell i reaches from i to i + 1, and whatever lies beyond the last cell is lost.
    """
    low = middle.reshape(-1, 1) - width / 2
    cells = np.floor(low) + np.arange(math.ceil(width) + 1)
    shares = (np.minimum(cells + 1, low + width) - np.maximum(cells, low)).clip(0) / width
    shares[(cells < 0) | (cells >= count)] = 0
    return cells.clip(0, count - 1).astype(np.int32), shares.astype(np.float32)


def sampler(vertical, horizontal, shape):
    """Give the sparse matrix that samples a picture, from each axis's cells and their weights."""
    (rows, down), (columns, across) = vertical, horizontal
    shares = down[:, :, None] * across[:, None, :]
    cells = rows[:, :, None] * shape[1] + columns[:, None, :]
    starts = np.arange(len(rows) + 1, dtype=np.int32) * shares[0].size
    return sparse.csr_array((shares.ravel(), cells.ravel(), starts), (len(rows), math.prod(shape)))


def averager(y, x, widths, shape):
    """Give the sparse matrix that averages a picture over boxes around some points."""
    return sampler(overlaps(y, widths[0], shape[0]), overlaps(x, widths[1], shape[1]), shape)


class Sensor:
    """A CMOS sensor with the faults in a table's `truth`, which turns light into raw counts.

    The pitch is in metres, the response in full wells for 1 J/m², and the full well and the read
    noise in electrons.
    """

    def __init__(self, truth, seed, shape, pitch, response, full_well, read_noise):
        self._truth, self._shape, self._pitch = truth, shape, pitch
        self._full_well, self._read_noise = full_well, read_noise
        y, x = centres(shape[0], pitch * 1e3)[:, None], centres(shape[1], pitch * 1e3)[None, :]
        gain = 1 + truth["gain"] * dice_for(seed, "gain").normal(size=shape)
        p, q, bend = dice_for(seed, "fringes").uniform(-3, 3, 3)
        gain *= 1 + truth["fringes"] * np.cos(2 * np.pi * (p * y + q * x) + bend * (y**2 + x**2))
        specks = dice_for(seed, "dust").uniform(size=(int(truth["dust"]), 4))
        for down, right, size, dark in specks:
            distance = np.hypot(y - (2 * down - 1) * y.max(), x - (2 * right - 1) * x.max())
            gain *= 1 - 0.3 * dark * np.exp(-((distance / (0.02 + 0.05 * size)) ** 2))
        self._response = (gain * response).astype(np.float32)
        dice = dice_for(seed, "hot")
        hot = (dice.random(shape) < truth["hot"]) * 10 ** dice.uniform(-1.5, 0, shape)
        self._hot, self._noise = hot.astype(np.float32), dice_for(seed, "noise")

    def places(self):
        """Give each pixel's place in metres from the sensor's middle, along the table's axes."""
        truth = self._truth
        y, x = np.meshgrid(*(centres(count, self._pitch) for count in self._shape), indexing="ij")
        y, x = -y if truth["flip_down"] else y, -x if truth["flip_right"] else x
        return apply(rotation(truth["camera_roll"]), *((x, y) if truth["transposed"] else (y, x)))

    def read(self, light, exposure):
        """Give the raw counts for each pixel's light in W/m², and an exposure in seconds."""
        truth, well = self._truth, self._full_well
        exposure = float(min(max(exposure, truth["shortest"]), truth["longest"]))
        filled = (light * self._response + truth["room"]) * exposure + self._hot
        spread = np.sqrt(filled / well + (self._read_noise / well) ** 2) * truth["noise"]
        filled += spread * self._noise.standard_normal(self._shape, np.float32)
        filled *= 1 + truth["nonlinearity"] * np.minimum(filled, 1)
        top = 2 ** int(truth["bits"]) - 1
        counts = np.rint((filled + truth["black"]) * top).clip(0, top)
        return counts.astype(np.uint8 if top < 256 else np.uint16)


def centroid(weights, axis):
    """Give the weighted mean of the places along an axis."""
    return float((weights * axis).sum() / weights.sum())


def compare(what, found, expected, within):
    """Print a simulated figure beside its closed form, and stop if they differ by too much."""
    print(f"{what}: {found:.5g}, against {expected:.5g}.")
    if not abs(found - expected) <= within:
        raise SystemExit("They differ by too much.")
