"""Simulate an exported `bench.npz` with torchoptics, and compare its classes with fourf's.

python benchmarks/torchoptics_agreement.py RUN EXPORT/bench.npz [--images 200] [--oversample 3]
"""

import argparse
import math

import numpy as np
import torch
from torchoptics import Field
from torchoptics.profiles import lens_phase

import fourf

LENS_MARGIN = 1e-3
"""Metres by which a lens is wider than the two planes on either side of it together."""


def detector_powers(bench, images, oversample):
    """Watts on each detector, from the file alone, for amplitude images of the input's pixels.

    It knows masks, stops and 4f systems, all square and on the axis.
    """
    pitch, wavelength = bench["input_pitch"].item() / oversample, bench["wavelength"].item()

    def refined(values, name):
        cells = torch.ones([round(bench[f"{name}_pitch"] / pitch)] * 2)
        return torch.kron(torch.as_tensor(values).to(torch.complex128), cells)

    light = refined(images * torch.as_tensor(bench["input_beam"]), "input")
    field, lens = Field(light, wavelength, 0, pitch), None
    for name, kind, z in list(
        zip(bench["planes"], bench["kinds"], bench["positions"], strict=True)
    )[1:]:
        if kind == "lens":
            lens = z, bench[f"{name}_focal_length"].item()
            continue
        shape = [math.ceil(side / pitch - 0.01) for side in bench[f"{name}_size"]]
        if lens is None:
            field = field.propagate(shape, z, pitch, propagation_method="DIM")
        else:
            matrix = _through_lens(field, *lens, shape[0], z)
            field, lens = Field(matrix.T @ field.data @ matrix, wavelength, z, pitch), None
        if kind == "mask":
            field = field.modulate(refined(bench[f"{name}_transmission"], name))
    down, across = (
        _shares(count, pitch, bench["readout_centres"][:, axis], bench["readout_side"].item())
        for axis, count in enumerate(field.shape)
    )
    return torch.einsum("byx,dy,dx->bd", field.intensity(), down, across) * pitch**2


def classes(bench, powers):
    if (bench["readout_signs"] > 0).all():
        return powers.argmax(1)
    positive, negative = powers.chunk(2, 1)
    return ((positive - negative) / (positive + negative)).argmax(1)


def _through_lens(field, place, focal_length, samples, z):
    """A paraxial hop, lens and hop act on rows and columns apart, so lines of light will do."""
    pitch, wavelength, count = field.spacing[0].item(), field.wavelength.item(), field.shape[0]
    width = (count + samples + 2 * round(LENS_MARGIN / 2 / pitch), 1)
    lines = Field(torch.eye(count, dtype=torch.complex128)[..., None], wavelength, field.z, pitch)
    lines = lines.propagate(width, place, pitch, propagation_method="DIM_FRESNEL")
    lines = lines.modulate(torch.exp(1j * lens_phase(width, focal_length, wavelength, pitch)))
    lines = lines.propagate((samples, 1), z, pitch, propagation_method="DIM_FRESNEL")
    # Each hop has also spread the line across its width, which is the other axis's business.
    return lines.data[..., 0] * wavelength * math.sqrt((place - field.z) * (z - place)) / pitch**2


def _shares(count, pitch, centres, side):
    middles = (torch.arange(count, dtype=torch.float64) - (count - 1) / 2) * pitch
    return ((side / 2 - (middles - torch.as_tensor(centres)[:, None]).abs()) / pitch + 0.5).clamp(
        0, 1
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("archive")
    parser.add_argument("--images", type=int, default=200)
    parser.add_argument("--oversample", type=int, default=3)
    asked = parser.parse_args()
    run, bench = fourf.open_run(asked.run), dict(np.load(asked.archive))
    images, labels = fourf.load_data(run.record.data).test.batch(slice(asked.images))
    network = run.network()
    network.oversample = asked.oversample
    with torch.no_grad():
        ours = torch.cat([network(part).argmax(1) for part in images.split(10)])
        parts = images[:, 0].split(10)
        theirs = torch.cat(
            [classes(bench, detector_powers(bench, each, asked.oversample)) for each in parts]
        )
    print(f"the same class on {(ours == theirs).sum()} of {len(labels)} images")
    print(f"right: fourf {(ours == labels).sum()}, torchoptics {(theirs == labels).sum()}")


if __name__ == "__main__":
    main()
