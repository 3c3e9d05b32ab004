"""A stage of your own: an axicon whose cone angle trains.

Importing this file makes ``kind = "axicon"`` known to designs. To use it from the command line,
put it in a package that declares

    [project.entry-points."fourf.stages"]
    axicon = "custom_stage:Axicon"
"""

import math
import tempfile
from pathlib import Path

import torch

import fourf
from fourf.kernels import Mask
from fourf.nn import Stage, StageSettings
from fourf.optics.field import phasor
from fourf.settings import Angle


class AxiconSettings(StageSettings):
    deflection: Angle
    """Toward the axis. A design file gives it with its unit."""


class Axicon(Stage[AxiconSettings]):
    """exp(−ik r sin β), which turns a wide beam into a Bessel beam."""

    kind = "axicon"
    Settings = AxiconSettings

    def setup(self):
        self.change = torch.nn.Parameter(torch.zeros(()))  # in percent

    @property
    def deflection(self):
        return self.settings.deflection * (1 + self.change.cpu().double() / 100)

    def steps(self, plane, shot):
        # The plane gives the grid and the wavelength, so any oversample and any colour is right.
        path = plane.grid.squared_radii().sqrt() * self.deflection.sin()
        return [Mask(plane.cast(phasor(-2 * math.pi / plane.wavelength * path)))], plane.grid


STAGES = [
    {"kind": "axicon", "deflection": "3 mrad"},
    {"kind": "free-space", "distance": "16 mm"},
    {"kind": "layer", "pixels": 64, "pitch": "8 um"},
    {"kind": "free-space", "distance": "16 mm"},
]


def main(out, steps=150):
    changes = {"stages": STAGES, "input.pixels": 48, "training.learning_rates": {"axicon": 0.5}}
    run = fourf.train(fourf.read_design("demo", changes), out, steps=steps)
    deflection = fourf.load(run).stages[0].deflection.item()
    accuracy = fourf.evaluate(run).accuracy
    print(f"simulated test accuracy {accuracy:.1%}, deflection {deflection * 1e3:.2f} mrad")
    return accuracy, deflection


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder) / "run")
