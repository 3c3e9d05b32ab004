"""The papers' networks in plain PyTorch, with cached kernels and autograd, to set speed against.

They do the same amount of work as the presets' architectures, and make no claim to their physics.
"""

import torch
from peers import Plain
from torch import fft, nn
from torch.nn import functional


def detected(light):
    return light.real.square() + light.imag.square()


class Diffractive(nn.Module):
    """Five layers from a library, after any 4f convolution and threshold in plain PyTorch."""

    def __init__(self, library=Plain, shape=(200, 200), distance=0.05, convolves=False, cuts=False):
        super().__init__()
        self.optics, self.shape, self.cuts = library(shape, distance), shape, cuts
        self.layers, phases = zip(*(self.optics.layer() for _ in range(5)), strict=True)
        self.phases = nn.ParameterList(phases)
        self.kernels = nn.Parameter(torch.randn(16, 9, 9)) if convolves else None

    def forward(self, images):
        height, width = self.shape
        down, across = (height - images.shape[-2]) // 2, (width - images.shape[-1]) // 2
        light = functional.pad(images, [across, across, down, down]) + 0j
        if self.kernels is not None:
            spread = functional.fold(self.kernels.flatten(1).T, self.shape, 9, stride=50)
            light = fft.ifft2(fft.fft2(light) * fft.fft2(spread))
        if self.cuts:
            light = light * torch.sigmoid(detected(light) - 1)
        for layer in self.layers:
            light = layer(light)
        side = width // 12
        strip = self.optics.hop(light)[:, height // 2 :][:, :side, side : 11 * side]
        watts = detected(strip).unflatten(2, (10, side)).sum((1, 3))
        return 30 * functional.normalize(watts, p=1)


class Convolutional(nn.Module):
    """Unpadded, so it does a quarter of the transforms' work that `ocnn` does."""

    def __init__(self):
        super().__init__()
        self.weights = nn.Parameter(torch.rand(1, 256, 256))
        self.linear = nn.Linear(28 * 28, 10)

    def forward(self, images):
        bits = functional.interpolate(images.round()[None], (256, 256))[0]
        pooled = functional.max_pool2d(self.weights.relu(), 8)
        cells = pooled.round().detach() + pooled - pooled.detach()
        mask = fft.ifftshift(torch.kron(cells[0], cells.new_ones(8, 8)))
        intensity = detected(fft.ifft2(fft.fft2(bits) * mask))
        passed = intensity * torch.exp(-1.38 / (1 + 2 * intensity))
        return self.linear(functional.adaptive_max_pool2d(passed, 28).flatten(1))


NETWORKS = {
    "d2nn": Diffractive,
    "odcnn": lambda: Diffractive(convolves=True),
    "ocnn": Convolutional,
}
