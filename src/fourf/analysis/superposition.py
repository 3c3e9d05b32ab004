"""A linear network as one matrix, which scores many images far faster than its optics."""

from collections.abc import Callable

import torch
from torch import Tensor

from fourf.kernels import Response, apply_steps
from fourf.nn import Measurement, Network, pictures
from fourf.nn.readouts.readout import Illumination
from fourf.nn.stage import Shot

LARGEST_MATRIX = 2**25
WORTHWHILE = 2
"""It pays once there are this many images for each of their pixels."""


@torch.no_grad()
def fastest_measure(
    network: Network, image: Tensor, count: int, batch: int
) -> Callable[[Tensor], Measurement]:
    """What measures `count` images like this one soonest, while the network stays as it is."""
    pixels = image.shape[-2] * image.shape[-1]
    if count < WORTHWHILE * pixels or not _is_linear(network):
        return network.measure
    readout, plane = network.readout, network.encoder.plane(network.oversample)
    _, steps, end = network.stages.prepare(image, plane, Shot(readout.window()))
    if any(isinstance(step, Response) for step in steps):
        return network.measure
    with torch.enable_grad():  # the samples that matter are those with a gradient
        flood = torch.ones(1, 1, *end.grid.shape, dtype=plane.dtype.to_real(), device=plane.device)
        flood.requires_grad_()
        detected = readout.total_power(Illumination(flood, end.grid, end.wavelength))
        seen = torch.autograd.grad(detected.sum(), flood)[0].flatten().nonzero()[:, 0]
    if pixels * max(len(seen), pixels) > LARGEST_MATRIX:
        return network.measure
    basis = torch.eye(pixels, device=plane.device).unflatten(1, image.shape[-2:]).split(batch)
    lights = (network.encoder.light(part, plane) for part in basis)
    matrix = torch.cat([apply_steps(light, steps).flatten(1)[:, seen] for light in lights])
    real, imag = matrix.real.contiguous(), matrix.imag.contiguous()

    def measure(images: Tensor) -> Measurement:
        weights = pictures.grey(images).flatten(1).to(real)
        intensity = real.new_zeros(len(images), flood.numel())
        intensity.index_copy_(1, seen, (weights @ real).square_().add_((weights @ imag).square_()))
        light = Illumination(intensity.view(-1, *flood.shape[1:]), end.grid, end.wavelength)
        return network.read(light, [(network.encoder.light(images, plane), plane)])

    return measure


def _is_linear(network: Network) -> bool:
    """Whether the field on ideal detectors is linear in the grey image, barring any `Response`."""
    shown = network.encoder.settings
    plain = (shown.encoding, shown.colour, shown.device) == ("amplitude", "grey", None)
    return plain and network.readout.settings.camera is None and network.fuses_whole
