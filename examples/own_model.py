"""Optical layers inside your own PyTorch model, trained by your own loop."""

import torch
from torch import nn

import fourf
from fourf.nn import FreeSpace, Layer

PIXELS, PITCH, WAVELENGTH = 32, "8 um", "532 nm"


class Hybrid(nn.Module):
    """Two phase masks in front of a 4 × 4 photodiode array and a small electronic head."""

    def __init__(self, classes=10):
        super().__init__()
        self.optics = nn.Sequential(
            Layer(pixels=PIXELS, pitch=PITCH),
            FreeSpace(distance="8 mm"),
            Layer(pixels=PIXELS, pitch=PITCH),
            FreeSpace(distance="8 mm", trainable=True),
        )
        self.head = nn.Sequential(
            nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.BatchNorm1d(16), nn.Linear(16, classes)
        )

    def forward(self, images):
        amplitude = nn.functional.interpolate(images, PIXELS)  # [batch, 1, rows, columns]
        light = fourf.Field(amplitude, PITCH, WAVELENGTH, pixelated=True)
        return self.head(self.optics(light).intensity)


def main(steps=150):
    torch.manual_seed(0)
    digits, model = fourf.load_data("digits"), Hybrid()
    optimiser = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(steps):
        images, labels = digits.train.batch(torch.randint(len(digits.train), (64,)))
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimiser.step()
    images, labels = digits.test.batch(slice(None))
    with torch.no_grad():
        accuracy = (model.eval()(images).argmax(1) == labels).float().mean().item()
    print(f"simulated test accuracy {accuracy:.1%}, last gap {model.optics[3].length * 1e3:.2f} mm")
    return accuracy, model


if __name__ == "__main__":
    main()
