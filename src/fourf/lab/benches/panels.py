"""What a real bench sends to each modulator: a grey image of its whole panel."""

import math
from collections.abc import Mapping

import numpy as np
from torch import Tensor

from fourf.devices import Dmd, Modulator, Slm
from fourf.devices.dmd import binary
from fourf.exceptions import FourfError, suggestion
from fourf.exporting.panel import device_image, footprint
from fourf.lab.model import Masks, Model
from fourf.nn.element import Pattern
from fourf.runs import Run


class Panels:
    """The run's modulators, as the `devices` named here or else as the design's."""

    def __init__(self, run: Run, devices: Mapping[str, Modulator | None]) -> None:
        model = Model(run)
        self.input = model.network.encoder.name
        self.settings = {name: each.settings for name, each in model.modulators.items()}
        for name in devices.keys() - self.settings.keys():
            raise FourfError(f"no modulator is called {name!r}; {suggestion(name, self.settings)}")
        self.devices = {name: each for name, each in devices.items() if each is not None}
        """Those that differ from the design's."""
        self.drawn_as: dict[str, Dmd | Slm] = {}
        for name, settings in self.settings.items():
            device = self.devices.get(name, settings.device)
            if settings.modulates == "complex":
                raise FourfError(f"{name} is complex, which no one modulator shows; use a phase")
            if device is not None and not (
                isinstance(device, Dmd | Slm) and device.modulates == settings.modulates
            ):
                raise FourfError(
                    f"{name} modulates {settings.modulates}, which a {device.kind} cannot show; "
                    "choose another device"
                )
            self.draw_as(name, device or Slm(pitch=settings.pitch))

    def draw_as(self, name: str, device: Dmd | Slm) -> None:
        try:
            footprint(self.settings[name].grid, device)
        except FourfError as error:
            raise FourfError(f"{name}: {error}") from None
        self.drawn_as[name] = device

    def picture(self, picture: Tensor) -> np.ndarray:
        settings = self.settings[self.input]
        if settings.encoding == "phase":
            return self.image(self.input, Pattern(None, picture * settings.phase_range))
        two_states = settings.encoding == "binary"
        amplitude = binary(picture, settings.threshold) if two_states else picture
        return self.image(self.input, Pattern(amplitude, None))

    def masks(self, masks: Masks) -> dict[str, np.ndarray]:
        return {name: self.image(name, pattern) for name, pattern in masks.items()}

    def image(self, name: str, pattern: Pattern) -> np.ndarray:
        """An amplitude that is on no DMD becomes a grey in proportion to it."""
        device, (amplitude, phase) = self.drawn_as[name], pattern
        values = phase if amplitude is None else amplitude
        assert values is not None
        if amplitude is not None and isinstance(device, Slm):
            values = amplitude * (2 * math.pi * (1 - 1 / device.levels))
        return device_image(values, self.settings[name].grid, device)
