"""A run's network as it stands on a table: the model behind the virtual bench and the twin."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from fourf.devices import Camera, Modulator, Plate, Slm
from fourf.exceptions import FourfError
from fourf.kernels import Detect, apply_steps
from fourf.lab.calibration.stored import calibration_of
from fourf.lab.camera_map import CAMERA, CameraMap
from fourf.nn import CaesiumCell, Shot, pictures
from fourf.nn.element import Pattern
from fourf.nn.levels import bright_level
from fourf.nn.readouts.readout import CLIPPED_SHARE, Illumination
from fourf.nn.stages.fourier_plane import FourierPlane
from fourf.optics import Grid, Window
from fourf.runs import Run

Masks = Mapping[str, Pattern]
"""What each modulator behind the input shows, by the name of its stage."""
Errors = Mapping[str, Any]
"""Numbers or tensors by name: those of `Network.error_names`, and the camera's."""

FIELD_OF_VIEW = 1.4
"""Light is followed this much wider than the readout, so that a shifted camera finds some."""
HEADROOM = 1.25
SAMPLES_AT_ONCE = 2**25


class Model:
    """The optics of a run, with any patterns and any errors."""

    def __init__(self, run: Run, names: Sequence[str] = ()) -> None:
        self.run, self.network = run, run.network()
        if not names and (calibration := calibration_of(run)) is not None:
            names = calibration.names
        for element, name in zip(self.network.elements, names, strict=False):
            element.name = name
        if len(self.network.encoder.wavelengths) > 1:
            raise FourfError(
                f"{run.folder} uses several wavelengths, and the lab commands handle one; "
                'train it with input.colour = "grey" or "tiles"'
            )
        self.wavelength = self.network.encoder.wavelengths[0]
        self.read_grid = self.network.planes()[-1].grid
        """The samples on which the readout was trained."""
        self.region = self.network.readout.region(self.read_grid)
        self.displays: dict[str, Any] = {
            each.name: each
            for each in self.network.elements
            if hasattr(each, "pattern") and not isinstance(each.settings.device, Plate)
        }
        """The stages whose patterns can be changed, by name."""

    @classmethod
    def as_built(cls, run: Run, slices: int, names: Sequence[str] = ()) -> "Model":
        """With every phase pattern on an SLM, and every cell thick."""
        model = cls(run, names)
        model.install({})
        for cell in model.network.elements:
            if isinstance(cell, CaesiumCell):
                thick = {"law": "thick", "slices": slices, "periodic": True}
                cell.settings = cell.settings.model_copy(update=thick)
        return model

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(element.name for element in self.network.elements)

    @property
    def modulators(self) -> dict[str, Any]:
        """The input and the displays, by name."""
        return {self.network.encoder.name: self.network.encoder, **self.displays}

    def install(self, devices: Mapping[str, Modulator]) -> None:
        """Put these devices in place, and a flawless SLM under any phase that has none."""
        for name, element in self.modulators.items():
            settings = element.settings
            device = devices.get(name, settings.device)
            if device is None and settings.modulates == "phase":
                device = Slm(pitch=settings.pitch)
            element.settings = settings.model_copy(update={"device": device})

    @property
    def frames(self) -> int:
        """Camera frames for each image."""
        return self.network.stages.frames

    @property
    def imaged_mask(self) -> Any:
        """The stage that a second camera can align: a first Fourier mask, of amplitudes."""
        first = next(iter(self.network.stages), None)
        visible = isinstance(first, FourierPlane) and first.settings.modulates == "amplitude"
        return first if visible else None

    @property
    def batch(self) -> int:
        """How many pictures to send through at once."""
        samples = max(plane.grid.shape[0] * plane.grid.shape[1] for plane in self.network.planes())
        return min(max(SAMPLES_AT_ONCE // samples, 1), 256)

    @torch.no_grad()
    def masks(self, frame: int = 0) -> dict[str, Pattern]:
        """The trained patterns."""
        return {
            name: Pattern(*(part if part is None else part.clone() for part in each.pattern(frame)))
            for name, each in self.displays.items()
        }

    def pictures(self, images: Tensor) -> Tensor:
        """Images as the input modulator is asked to show them, from 0 to 1 on its pixels."""
        return self.network.encoder._picture(pictures.with_channels(images), 0)

    def camera_map(self, errors: Errors, orientation: int = 0) -> CameraMap:
        return CameraMap.of(errors, self.region, orientation)

    def perturbed(self, errors: Errors) -> contextlib.AbstractContextManager[None]:
        return self.network.perturbed(self.optical(errors))

    @staticmethod
    def optical(errors: Errors) -> Errors:
        """Those of the errors that are the network's, and not the camera's."""
        return {name: size for name, size in errors.items() if not name.startswith(CAMERA)}

    def light(self, shown: Tensor, masks: Masks, errors: Errors) -> tuple[Tensor, Grid]:
        """The W/m² that pictures give in the camera's plane, and the grid that they are on."""
        network, view = self.network, None
        if network.readout.window() is not None:
            side = FIELD_OF_VIEW * max(self.region.size)
            view = Window((side, side))
        with self.perturbed(errors), self._showing(masks):
            plane = network.encoder.plane(network.oversample)
            field = network.encoder.light(shown, plane)
            field, steps, end = network.stages.chain(field, plane, Shot(view))
        return apply_steps(field, [*steps, Detect()]), end.grid

    def illumination(self, intensity: Tensor) -> Illumination:
        """For the readout, from W/m² on `read_grid` as [images, frames, rows, columns]."""
        return Illumination(intensity, self.read_grid, self.wavelength)

    @torch.no_grad()
    def exposure(self, camera: Camera, images: Tensor, errors: Errors) -> float:
        """Seconds that give the design's counts or, if it names no camera, just enough."""
        readout = self.network.readout
        if readout.settings.camera is not None:
            full = readout.saturating_intensity(self.wavelength)
        else:
            intensity, _ = self.light(self.pictures(images), self.masks(), errors)
            full = HEADROOM * bright_level(intensity, CLIPPED_SHARE).item()
        return camera.full_fluence(self.wavelength) / full / float(self.camera_map(errors).gain)

    @contextlib.contextmanager
    def _showing(self, masks: Masks) -> Iterator[None]:
        try:
            for name, pattern in masks.items():
                self.displays[name].instead = pattern
            yield
        finally:
            for display in self.displays.values():
                display.instead = None
