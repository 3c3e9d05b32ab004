import pytest

import fourf
from fourf.lab.benches.virtual import VirtualBench

SMALL_D2NN = {
    "data": "digits",
    "input.pixels": 8,
    "input.pitch": "16 um",
    "repeat.times": 2,
    "layer.pixels": 32,
    "layer.pitch": "16 um",
    "free-space.distance": "31 mm",
    "readout.extent": "400 um",
    "training.batch": 32,
}
SMALL_OCNN = {
    "data": "digits",
    "input.pixels": 32,
    "binary-filter.focal_length": "31.25 mm",
    "binary-filter.pixels": 8,
    "binary-filter.pitch": "120.96 um",
    "binary-filter.pooling": 2,
    "binary-filter.threshold": 0.5,
    "caesium-cell.length": "2 mm",
    "laser.power": "0.15 mW",
    "readout.pools": 8,
    "training.batch": 64,
    "training.learning_rates": {"readout": 0.1},
}


@pytest.fixture(scope="session")
def small_ocnn():
    return SMALL_OCNN


@pytest.fixture(scope="session")
def diffractive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab") / "d2nn"
    return fourf.train("d2nn", folder, overrides=SMALL_D2NN, steps=120)


@pytest.fixture(scope="session")
def convolutional(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab") / "ocnn"
    return fourf.train("ocnn", folder, overrides=SMALL_OCNN, steps=120)


@pytest.fixture(scope="session")
def aligned(diffractive, tmp_path_factory):
    """The file of a virtual bench that has been aligned, the truth, and what was found."""
    file = tmp_path_factory.mktemp("lab") / "bench.toml"
    file.write_text('kind = "virtual"  # for now\nseed = 3\n')
    return file, VirtualBench(diffractive, 3).faults, fourf.align(diffractive, file)
