"""Estimates of the errors of a bench that is aligned by hand."""

import math
from typing import Any

from fourf.nn import CaesiumCell, Network, Relay
from fourf.nn.stages.fourier_plane import FourierPlane

SIZES = {
    "scale": (0.02, 0.5),
    "phase_depth": (0.1, 0.9),
    "aberration": (0.1, 0.9),
    "crosstalk": (0.1, 0.9),
    "unmodulated": (0.01, 0.5),
    "falloff": (0.4, 0.9),
    "optical_depth": (0.2, 0.9),
    "power": (0.3, 0.9),
    "noise": (0.02, 10.0),
    "temperature": (2.0, 20.0),
}
BY_EYE = 60e-6
"""Metres, for a part with no pixels that can be matched to the image's."""


def error_sizes(network: Network, element: Any, kind: str) -> tuple[float, float]:
    """The typical size of an error, and the largest that is worth trying."""
    if kind == "shift":
        return _shift(network, element)
    if kind == "rotation":
        coarse = isinstance(element, FourierPlane) or element is network.readout
        return math.radians(1 if coarse else 0.3), math.radians(45)
    if kind in ("gap", "defocus"):
        length = element.settings.focal_length if isinstance(element, Relay) else element.length
        length *= element.magnification if kind == "defocus" else 1
        return 0.02 * length, length / 2
    if kind == "wavelength":
        locked = any(isinstance(each, CaesiumCell) for each in network.elements)
        typical, largest = (2e-7, 1e-4) if locked else (1e-3, 0.2)
        return typical * element.settings.wavelength, largest * element.settings.wavelength
    return SIZES.get(kind, (0.02, 0.9))


def _shift(network: Network, element: Any) -> tuple[float, float]:
    last = network.planes()[-1].grid
    if element is network.readout:
        width = max(network.readout.region(last).size)
        return 0.03 * width, width / 2
    if (pixels := getattr(element.settings, "grid", None)) is None:
        return BY_EYE, max(last.size) / 2
    return BY_EYE if isinstance(element, FourierPlane) else 1.5 * pixels.pitch, max(pixels.size) / 2
