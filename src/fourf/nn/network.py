"""An encoder, optical stages and a readout, as one module."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from fourf.exceptions import FourfError, suggestion
from fourf.kernels import Detect, apply_steps
from fourf.kernels.processors import full_precision
from fourf.kernels.steps import squared_modulus
from fourf.nn.element import Bench, Element
from fourf.nn.encoder import Encoder
from fourf.nn.errors import error_size
from fourf.nn.readouts.readout import Illumination, Readout
from fourf.nn.series import Series, blaming, is_hooked
from fourf.nn.stage import Shot, Stage
from fourf.optics import Field, Window
from fourf.optics.field import Plane


@dataclass(frozen=True)
class Measurement:
    scores: Tensor
    """Or the values, or the picture."""
    efficiencies: Tensor
    """The power for each class, value or pixel over that leaving the input: [batch, outputs]."""


class Network(nn.Module):
    """Images from 0 to 1, [batch, (channels,) height, width] → what the readout gives.

    That is scores, [batch, classes]; values, [batch, values]; or a picture, [batch, rows, columns].
    """

    def __init__(
        self, encoder: Encoder, stages: Iterable[nn.Module], readout: Readout[Any]
    ) -> None:
        super().__init__()
        self.encoder, self.stages, self.readout = encoder, Series(stages), readout
        self.oversample = 1
        """Samples of the light along each pixel of the input. It changes no parameter."""
        self._name_stages()
        wavelength, camera, count = encoder.beam.settings.wavelength, readout.settings.camera, None
        if camera is not None and not readout.levels_itself:
            count = readout.saturating_intensity(wavelength) / camera.highest_count
        readout.expect(encoder.beam.settings.power)
        encoder.install(Bench(wavelength))
        self.stages.install(encoder.bench_behind(count))

    def forward(self, images: Tensor) -> Tensor:
        with full_precision(self.device):
            return self.readout(self._illuminate(self._inputs(images), pools=True))

    def measure(self, images: Tensor) -> Measurement:
        """The scores, and where the light went."""
        with full_precision(self.device):
            inputs = self._inputs(images)
            return self.read(self._illuminate(inputs), inputs)

    def illumination(self, images: Tensor) -> Illumination:
        """The light on the readout, summed over the wavelengths."""
        with full_precision(self.device):
            return self._illuminate(self._inputs(images))

    def read(self, light: Illumination, inputs: list[tuple[Tensor, Plane]]) -> Measurement:
        """The measurement of the light that these inputs gave."""
        sent = sum(squared_modulus(u).sum((1, 2)) * plane.grid.cell_area for u, plane in inputs)
        watts = torch.as_tensor(sent)[:, None].clamp(min=1e-30)
        return Measurement(self.readout(light), self.readout.collected(light) / watts)

    def trace(self, images: Tensor, mode: int = 0, frame: int = 0) -> dict[str, Field]:
        """The field behind the input and each stage, by name, for one wavelength and frame."""
        field = self.encoder(images, self.oversample, mode)
        fields = [field, *self.stages.trace(field, Shot(self._whole_last_plane(field), frame))]
        names = [getattr(stage, "name", f"stage {n}") for n, stage in enumerate(self.stages, 1)]
        return dict(zip(["input", *names], fields, strict=True))

    @torch.no_grad()
    def planes(self) -> list[Plane]:
        """How the light is sampled behind the input and behind each stage."""
        plane = self.encoder.plane(self.oversample)
        return [plane, *self.stages.planes(plane, Shot(self.readout.window()))]

    @torch.no_grad()
    def set_levels(self, images: Tensor, stages: bool = True) -> None:
        """Set each automatic exposure, and with `stages` each full scale, from these images."""
        if stages and any(
            stage.levels_itself for stage in self.elements if stage is not self.readout
        ):
            field = self.encoder(images, self.oversample)
            for _ in self.stages.trace(field, Shot(self.readout.window()), level=True):
                pass
        if self.readout.levels_itself:
            with blaming(self.readout):
                self.readout.level(self.illumination(images))

    @property
    def elements(self) -> list[Element[Any]]:
        """Everything on the bench, in the order of the light."""
        rest = [module for module in self.modules() if isinstance(module, Element)]
        return [
            self.encoder.beam,
            *(element for element in rest if element is not self.encoder.beam),
        ]

    @property
    def device(self) -> torch.device:
        return self.encoder.device

    @property
    def all_optical(self) -> bool:
        """Whether nothing electronic computes, before the detectors or after them."""
        weighted = any(True for _ in self.readout.parameters())
        return not weighted and not any(
            getattr(each, "electronic", False) for each in self.elements
        )

    @property
    def fuses_whole(self) -> bool:
        """Whether one chain of steps takes the light from the input to the readout."""
        return self._plain_encoder and self.stages.fuses_whole

    @property
    def _plain_encoder(self) -> bool:
        return type(self.encoder).forward is Encoder.forward and not is_hooked(self.encoder)

    def error_names(self) -> list[str]:
        """Every error that the bench can have, such as ``layer 2.shift_x``."""
        return [
            f"{element.name}.{error}" for element in self.elements for error in element.error_kinds
        ]

    @contextlib.contextmanager
    def perturbed(self, errors: Mapping[str, Any]) -> Iterator[None]:
        """The bench with these errors added: text with units, SI numbers, or tensors to fit."""
        if not errors:
            yield
            return
        elements, known = {element.name: element for element in self.elements}, self.error_names()
        before = {name: element.errors for name, element in elements.items()}
        try:
            for key, value in errors.items():
                if key not in known:
                    raise FourfError(f"the bench has no error {key!r}; {suggestion(key, known)}")
                name, kind = key.rsplit(".", 1)
                if isinstance(value, str):
                    value = error_size(kind, value)
                present = elements[name].errors
                size = torch.as_tensor(value, dtype=torch.float64, device="cpu")
                elements[name].errors = {**present, kind: size + present.get(kind, 0)}
            yield
        finally:
            for name, element in elements.items():
                element.errors = before[name]

    def _inputs(self, images: Tensor) -> list[tuple[Tensor, Plane]]:
        """The light of each mutually incoherent mode."""
        modes = range(len(self.encoder.wavelengths))
        if not self._plain_encoder:
            fields = [self.encoder(images, self.oversample, mode) for mode in modes]
            return [(field.data, Plane.of(field)) for field in fields]
        planes = [self.encoder.plane(self.oversample, mode) for mode in modes]
        return [(self.encoder.light(images, plane, n), plane) for n, plane in enumerate(planes)]

    def _illuminate(self, inputs: list[tuple[Tensor, Plane]], pools: bool = False) -> Illumination:
        """With `pools`, the readout may have the light pooled while it is still in cache."""
        pools = pools and len(inputs) == 1 and not is_hooked(self.readout)
        frames, pool, wavelength = [], None, self.encoder.beam.settings.wavelength
        for frame in range(self.stages.frames):
            shot, modes = Shot(self.readout.window(), frame), []
            for each in inputs:
                data, steps, end = self.stages.chain(*each, shot)
                pool = (
                    self.readout.pooling(data, replace(end, wavelength=wavelength))
                    if pools
                    else None
                )
                modes.append(apply_steps(data, [*steps, Detect(), *([pool] if pool else [])]))
            frames.append(sum(modes[1:], modes[0]))
        intensity = torch.stack(frames, 1) if len(frames) > 1 else frames[0][:, None]
        return Illumination(intensity, end.grid, wavelength, pooled=pool is not None)

    def _whole_last_plane(self, field: Field) -> Window | None:
        """The readout's window, grown by whole samples to the size of the widest mask."""
        window = self.readout.window()
        if window is None:
            return None
        pitch = window.pitch or field.pitch * self.stages.magnification
        sizes = [each.size for each in self.stages.windows(None) if each and not each.ahead] + [
            window.size
        ]
        height, width = (
            have
            + 2 * pitch * math.ceil((max(size[axis] for size in sizes) - have) / (2 * pitch) - 1e-6)
            for axis, have in enumerate(window.size)
        )
        return replace(window, size=(height, width))

    def _name_stages(self) -> None:
        everywhere = [module for module in self.stages.modules() if isinstance(module, Stage)]
        totals, seen = Counter(stage.kind for stage in everywhere), Counter[str]()
        for place, outer in enumerate(self.stages, 1):
            for stage in (module for module in outer.modules() if isinstance(module, Stage)):
                seen[stage.kind] += 1
                stage.name = (
                    f"{stage.kind} {seen[stage.kind]}" if totals[stage.kind] > 1 else stage.kind
                )
                stage.label = f"stage {getattr(outer, 'number', None) or place} ({stage.name})"
