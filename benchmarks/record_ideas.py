"""Try five ideas for a better record, each beside a control, on the validation split alone.

    python benchmarks/record_ideas.py RUN OUT [--steps N] [--only TEXT]

RUN is a finished classifier, such as models/best-fashion-mnist. Finished runs in OUT are not
repeated.
"""

import argparse
import functools
import itertools
from dataclasses import replace
from pathlib import Path

import torch
from torch.nn import functional

import fourf
from fourf import nn
from fourf.analysis.mean_metrics_over_split import scoring_mode

RATE, OVERSAMPLE = 0.015, 2
SHIFTS = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]
SECOND_COLOUR = "852 nm"
"""It misses the caesium lines, so it adds a linear network to the nonlinear one."""


class SharpnessAware(torch.optim.Adam):
    """Adam, with each gradient taken a little uphill of the weights (Foret et al., 2021)."""

    CLIMB = 0.02
    """The root mean square of each mask's move uphill, in radians."""
    FEWEST_PIXELS = 1000
    """Smaller weights stay put. They are gains, powers and kernels, with far steeper slopes."""

    def step(self, closure):
        loss = closure()
        weights = [w for group in self.param_groups for w in group["params"] if w.grad is not None]
        weights = [each for each in weights if each.numel() >= self.FEWEST_PIXELS]
        starts = [each.detach().clone() for each in weights]
        for each in weights:
            each.data += self.CLIMB * each.grad / each.grad.square().mean().sqrt()
        closure()
        for each, start in zip(weights, starts, strict=True):
            each.data.copy_(start)
        super().step()
        return loss


def train_teacher(run, out):
    """Train a small convolutional network, which sees the same grey images and augmentation."""
    torch.manual_seed(0)
    layers, widths = [], [1, 32, 64, 128]
    for inputs, outputs in itertools.pairwise(widths):
        convolution = torch.nn.Conv2d(inputs, outputs, 3, padding=1)
        layers += [convolution, torch.nn.MaxPool2d(2), torch.nn.BatchNorm2d(outputs)]
        layers += [torch.nn.ReLU()]
    side = run.design.input.pixels[0]
    last = torch.nn.Linear(widths[-1] * (side // 8) ** 2, len(run.record.classes))
    head = torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Dropout(0.3), last)
    encoder = nn.Encoder(laser={"wavelength": "532 nm"}, pixels=side, pitch="8 um")
    keys = {"training.learning_rate": 0.003, "training.batch": 128, "training.oversample": 1}
    keys["training.augment"] = run.design.table()["training"]["augment"]
    network = nn.Network(encoder, [], head)
    return fourf.train(network, out, data=run.design.data, steps=5000, overrides=keys, resume=True)


def summed_over_shifts(run):
    """The accuracy if the image moves by a pixel each way during the exposure."""
    network, split, right = fourf.load(run), fourf.load_data(run.design.data).validation, 0
    with scoring_mode(network, oversample=OVERSAMPLE):
        for images, labels in torch.utils.data.DataLoader(split, 50):
            padded = [functional.pad(images, (x, -x, y, -y)) for y, x in SHIFTS]
            lights = [network.illumination(each) for each in padded]
            summed = replace(lights[0], intensity=sum(e.intensity for e in lights) / len(lights))
            right += (network.readout(summed).argmax(1) == labels).sum().item()
    return right / len(split)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=fourf.open_run)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--only", default="", help="the ideas whose name has this text")
    options = parser.parse_args()
    run, out = options.run, options.out

    def accuracy(scored):
        return fourf.evaluate(scored, split="validation", oversample=OVERSAMPLE).accuracy

    def trained(name, keys=None, **more):
        keys = {"training.finer": 0, "training.seed": 1} | (keys or {})
        done = fourf.train(
            run.design, out / name, steps=options.steps, overrides=keys, resume=True, **more
        )
        return accuracy(done)

    def trained_on(name, keys=None, **more):
        scale = RATE / run.design.training.learning_rate
        rates = {key: scale * rate for key, rate in run.design.training.learning_rates.items()}
        slower = {"training.learning_rate": RATE, "training.learning_rates": rates}
        return trained(name, slower | (keys or {}), init=run, **more)

    teacher = functools.cache(lambda: train_teacher(run, out / "teacher"))
    movable = {"readout.trainable_positions": True, "readout.fill": 0.8}
    sharp = functools.partial(SharpnessAware, lr=RATE)
    colours = [f"{run.design.laser.wavelength} m", SECOND_COLOUR]
    two = {"input.colour": "wavelengths", "input.wavelengths": colours}
    ideas = {
        "the run itself": lambda: accuracy(run),
        "summed over five shifts": lambda: summed_over_shifts(run),
        "trained on, as a control": lambda: trained_on("control"),
        "trained on, with detectors that move": lambda: trained_on("detectors", movable),
        "trained on, aware of sharpness": lambda: trained_on("sharpness", optimiser=sharp),
        "the teacher alone": lambda: fourf.evaluate(teacher(), split="validation").accuracy,
        "trained on, from the teacher": lambda: trained_on(
            "distilled", {"task.teacher": str(teacher().folder.resolve())}
        ),
        "trained afresh, in one colour": lambda: trained("one-colour"),
        "trained afresh, in two colours": lambda: trained("two-colours", two),
    }
    print("| idea | validation accuracy, % |\n| --- | ---: |")
    for name, measure in ideas.items():
        if options.only in name:
            print(f"| {name} | {100 * measure():.2f} |", flush=True)


if __name__ == "__main__":
    main()
