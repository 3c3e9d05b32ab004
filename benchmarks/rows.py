"""What is timed. A row makes a job, a function of no arguments, for each contender."""

import itertools
import math
from dataclasses import dataclass, field

import torch
from peers import PITCH, WAVELENGTH, Plain
from plain import Diffractive
from torch.nn import functional

import fourf
from fourf.analysis.evaluation import score
from fourf.data import Split
from fourf.tasks import task_for
from fourf.training.team import Team
from fourf.training.trainer import Trainer

SAMPLES = 64 * 200**2
"""The others take a share of a larger job, of about this size, and their time is scaled up."""


def sides(shape):
    return f"{shape[0]}²" if shape[0] == shape[1] else f"{shape[0]} × {shape[1]}"


def far(shape):
    """The gap over which every pixel lights the whole of the next plane."""
    return 0.05 * max(shape) / 200


@dataclass
class Network:
    """A training step, or with `trains` off a forward pass, of a preset."""

    preset: str
    like: str | None = None
    """The plain network that it is set against, if any."""
    batch: int = 64
    trains: bool = True
    overrides: dict = field(default_factory=dict)
    note: str = ""
    shape: tuple = (200, 200)
    image: tuple = (28, 28)

    @property
    def label(self):
        return f"{'step' if self.trains else 'forward'}, {self.subject}, {self.batch:,}"

    @property
    def subject(self):
        return f"`{self.preset}`{self.note}"

    def ours(self, device):
        design = fourf.read_design(self.preset, self.overrides)
        network, (images, labels) = fourf.build(design).to(device), self._data(self.batch, device)
        if self.trains:
            trainer, numbers = Trainer(network, design, Team(device)), itertools.count()
            return lambda: trainer.step(next(numbers), images, labels)
        if self.batch < 1000:
            return torch.no_grad()(lambda: network.eval()(images))
        split = Split((255 * images[:, None]).byte(), labels)
        return lambda: score(network, task_for(design.task), split)

    def theirs(self, library, baseline, device):
        """A function from a size of piece to a job, and the images that the job takes."""
        if self.like is None or (library is not Plain and self.like == "ocnn"):
            raise NotImplementedError
        if library is Plain and self.like in baseline:
            network = baseline[self.like]()
        else:
            options = (self.like == "odcnn", "threshold" in self.preset)
            network = Diffractive(library, self.shape, far(self.shape), *options)
        network, count = (
            network.to(device),
            min(self.batch, max(SAMPLES // math.prod(self.shape), 1)),
        )
        optimiser = torch.optim.Adam(network.parameters(), fused=library is not Plain)
        images, labels = self._data(count, device)

        @torch.set_grad_enabled(self.trains)
        def job(size):
            optimiser.zero_grad()
            for some, wanted in zip(images.split(size), labels.split(size), strict=True):
                scores = network(some)
                if self.trains:
                    functional.cross_entropy(scores, wanted).backward()
            if self.trains:
                optimiser.step()

        return job, count

    def _data(self, count, device):
        return torch.rand(count, *self.image).to(device), torch.randint(10, (count,)).to(device)


class Layers(Network):
    """Five phase layers, all lit by an image of their own size."""

    def __init__(self, shape, batch):
        keys = {
            "input.pixels": list(shape),
            "layer.pixels": list(shape),
            "free-space.distance": f"{far(shape)} m",
            "task.efficiency_floor": 0,
            "readout.extent": f"{0.64 * min(shape) * PITCH} m",
        }
        super().__init__("d2nn", "layers", batch, overrides=keys, shape=shape, image=shape)

    @property
    def subject(self):
        return f"five layers of {sides(self.shape)}"


@dataclass
class Propagation:
    shape: tuple
    batch: int
    fresh: float = 0
    """If not zero, every call has a new distance, near this share of the `far` one."""

    @property
    def label(self):
        note = f", each at a new {'near' if self.fresh < 1 else 'far'} distance" * bool(self.fresh)
        return f"`propagate`, {sides(self.shape)}{note}, {self.batch}"

    def ours(self, device):
        light, distances = fourf.Field(self._light(device), PITCH, WAVELENGTH), self._distances()
        return lambda: fourf.propagate(light, next(distances))

    def theirs(self, library, baseline, device):
        light, distances = self._light(device), self._distances()
        kept = library(self.shape, next(distances))

        @torch.no_grad()
        def job(size):
            optics = library(self.shape, next(distances)) if self.fresh else kept
            return [optics.hop(some) for some in light.split(size)]

        return job, self.batch

    def _light(self, device):
        return torch.randn(self.batch, *self.shape, dtype=torch.complex64).to(device)

    def _distances(self):
        growth = 1e-6 if self.fresh else 0
        return (far(self.shape) * (self.fresh or 1) * (1 + growth * n) for n in itertools.count())


MISALIGNED = {
    "training.errors.layer": {"shift": "12 um", "rotation": "0.3 deg", "phase_depth": 0.1},
    "training.errors.free-space.gap": "1 mm",
}
ROUGH_OCNN = {
    "laser.waist": "6 mm",
    "binary-filter.lens": {"diameter": "25 mm", "zernike": [0, 0, 0, 0.1, 0.05]},
    "readout.noise": True,
    "training.errors.binary-filter": {"shift": "60 um", "rotation": "1 deg"},
    "training.errors.caesium-cell.temperature": "2 K",
}
ROWS = [
    Network("d2nn", "d2nn"),
    Network("odcnn", "odcnn"),
    Network("odcnn-threshold", "odcnn"),
    Network("ocnn", "ocnn"),
    Network("d2nn", overrides=MISALIGNED, note=" misaligned"),
    Network("odcnn-parts"),
    Network("odcnn-parts", overrides=MISALIGNED, note=" misaligned"),
    Network("ocnn", overrides=ROUGH_OCNN, note=" noisy, aberrated and misaligned"),
    Layers((64, 64), 1),
    Layers((64, 64), 512),
    Layers((150, 250), 7),
    Layers((211, 211), 1),
    Layers((200, 200), 64),
    Layers((512, 512), 7),
    Layers((1024, 1024), 64),
    Layers((2048, 2048), 64),
    Network("d2nn", "d2nn", 10_000, trains=False),
    Network("odcnn", "odcnn", 10_000, trains=False),
    Network("odcnn", "odcnn", 1, trains=False),
    Network("odcnn-threshold", "odcnn", 512, trains=False),
    Network("ocnn", "ocnn", 64, trains=False),
    Propagation((64, 64), 1),
    Propagation((150, 250), 7),
    Propagation((211, 211), 1),
    Propagation((200, 200), 64),
    Propagation((2048, 2048), 1),
    Propagation((211, 211), 1, fresh=1.5),
    Propagation((1024, 1024), 1, fresh=1.5),
    Propagation((211, 211), 1, fresh=0.2),
    Propagation((1024, 1024), 1, fresh=0.2),
]
