"""The data sets known by name: where they come from, their checksums and their splits."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import torch

from fourf.data.dataset import Dataset, Split, partition
from fourf.data.named.binaries import read_cifar, read_idx
from fourf.data.named.download import fetch
from fourf.data.named.drawn import SHAPES, Shape, Wavefronts, coloured

NUMERALS = tuple("0123456789")


@dataclass(frozen=True)
class Digits:
    """The 8 × 8 digits that come with scikit-learn, split 70/10/20."""

    in_colour: bool = False

    def load(self, name: str) -> Dataset:
        from sklearn.datasets import load_digits  # slow to import, and needed only here

        digits = load_digits()
        images = (torch.tensor(digits.images) * 255 / 16).round().to(torch.uint8)
        whole = Split(images[:, None], torch.tensor(digits.target, dtype=torch.int64))
        validation, test, train = partition(whole, round(0.1 * len(whole)), round(0.2 * len(whole)))
        grey = Dataset(name, NUMERALS, train, validation, test)
        return coloured(grey) if self.in_colour else grey


@dataclass(frozen=True)
class IdxFiles:
    """A set laid out as MNIST is, in four files."""

    origin: str
    classes: tuple[str, ...]
    md5s: Mapping[str, str]
    validation_size: int = 5000

    def load(self, name: str) -> Dataset:
        validation, train = partition(self._read(name, "train"), self.validation_size)
        return Dataset(name, self.classes, train, validation, self._read(name, "t10k"))

    def _read(self, name: str, prefix: str) -> Split:
        images, labels = (
            fetch(name, file, self.origin, partial(read_idx, md5=self.md5s[file]))
            for file in (f"{prefix}-images-idx3-ubyte.gz", f"{prefix}-labels-idx1-ubyte.gz")
        )
        return Split(images[:, None], labels.long())


@dataclass(frozen=True)
class CifarArchive:
    """One archive of equal batches, of which the last in `md5s` is the test split."""

    origin: str
    classes: tuple[str, ...]
    md5s: Mapping[str, str]
    validation_size: int = 5000
    batch_size: int = 10_000

    def load(self, name: str) -> Dataset:
        read = partial(read_cifar, md5s=self.md5s, batch_size=self.batch_size)
        whole = fetch(name, "cifar-10-binary.tar.gz", self.origin, read)
        cut = len(whole) - self.batch_size
        training = Split(whole.images[:cut], whole.labels[:cut])
        test = Split(whole.images[cut:], whole.labels[cut:])
        validation, train = partition(training, self.validation_size)
        return Dataset(name, self.classes, train, validation, test)


SOURCES: dict[str, Digits | IdxFiles | CifarArchive | Wavefronts | Shape] = {
    "digits": Digits(),
    "mnist": IdxFiles(
        origin="https://ossci-datasets.s3.amazonaws.com/mnist",
        classes=NUMERALS,
        md5s={
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "fashion-mnist": IdxFiles(
        origin="http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
        classes=(
            "T-shirt/top",
            "trouser",
            "pullover",
            "dress",
            "coat",
            "sandal",
            "shirt",
            "sneaker",
            "bag",
            "ankle boot",
        ),
        md5s={
            "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
    "cifar-10": CifarArchive(
        origin="https://www.cs.toronto.edu/~kriz",
        classes=(
            "airplane",
            "automobile",
            "bird",
            "cat",
            "deer",
            "dog",
            "frog",
            "horse",
            "ship",
            "truck",
        ),
        md5s={
            "data_batch_1.bin": "5dd7e06a14cb22eb9f671a540d1b7c25",
            "data_batch_2.bin": "5ea93a67294ea407fff1d09f752e9692",
            "data_batch_3.bin": "942cd6a4bcdd0dd3c604fbe906cb4421",
            "data_batch_4.bin": "ae636b3ba5c66a11e91e8cb52e771fcb",
            "data_batch_5.bin": "53f37980c15c3d472c316c40844f3f0d",
            "test_batch.bin": "803d5f7f4d78ea53de84dbe85f74fb6d",
        },
    ),
    "colour-digits": Digits(in_colour=True),
    "wavefronts": Wavefronts(),
    **SHAPES,
}

NAMES = tuple(SOURCES)
DOWNLOADED = tuple(name for name in NAMES if isinstance(SOURCES[name], IdxFiles | CifarArchive))
