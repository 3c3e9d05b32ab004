"""All that the lab commands know of a bench: it shows patterns, and grabs a frame."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torch import Tensor

from fourf.data.frames import Frame
from fourf.devices import Camera, Modulator
from fourf.lab.findings import Findings
from fourf.lab.model import Masks

MAIN, FOURIER = "main", "fourier"
"""The camera that reads the network, and a second one that sees the first Fourier mask."""


@dataclass(frozen=True, eq=False)
class Take:
    """One frame for each of some pictures, all through the same masks."""

    pictures: Tensor
    """[pictures, rows, columns] on the input's pixels, from 0 to 1."""
    masks: Masks
    exposure: float
    """Seconds."""
    camera: str = MAIN
    colour: int = 0
    """The one source that is lit, by its place in the input's wavelengths."""


class Bench:
    """A subclass gives `show` and `grab`. A device that does not answer raises TimeoutError."""

    virtual = False
    """Whether its frames are simulated."""
    switches_colour = False
    """Whether it can light each of several sources alone."""

    def __init__(
        self,
        cameras: Mapping[str, Camera],
        devices: Mapping[str, Modulator] | None = None,
        settle: float = 0.0,
    ) -> None:
        self.cameras = cameras
        self.devices = devices or {}
        """Modulators by the name of their stage, where they are not the design's."""
        self.settle = settle
        """Seconds between showing a pattern and grabbing its frame."""
        self.findings = Findings()
        """What alignment has found."""
        self.file: Path | None = None
        """The bench file that keeps the findings."""

    @property
    def identity(self) -> str:
        """Tells it from another bench, whose frames must not be mixed with its own."""
        return type(self).__name__

    def light(self, colour: int) -> None:
        """Light one of the input's wavelengths, from 0, and shut the others."""

    def show(self, picture: Tensor, masks: Masks) -> None:
        """Put a picture on the input, and a pattern on each of the other modulators."""
        raise NotImplementedError

    def grab(self, exposure: float, camera: str = MAIN) -> Frame:
        """A frame that was exposed after the last `show`."""
        raise NotImplementedError

    def frames(self, take: Take) -> Iterator[Frame]:
        """The frames of a take in order. A bench that works in batches overrides it."""
        self.light(take.colour)
        for picture in take.pictures:
            self.show(picture, take.masks)
            time.sleep(self.settle)
            yield self.grab(take.exposure, take.camera)

    def close(self) -> None:
        """Let go of any devices."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class BatchBench(Bench):
    """A bench that takes many frames at once. A subclass gives `frames`."""

    _colour = 0

    def light(self, colour: int) -> None:
        self._colour = colour

    def show(self, picture: Tensor, masks: Masks) -> None:
        self._shown = picture[None], masks

    def grab(self, exposure: float, camera: str = MAIN) -> Frame:
        (frame,) = self.frames(Take(*self._shown, exposure, camera, self._colour))
        return frame
