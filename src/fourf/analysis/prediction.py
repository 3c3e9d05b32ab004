"""Predicting the class, the values or the picture that a trained network gives for images."""

import io
import os
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fourf.analysis.channel_figures import OF_EACH_CHANNEL, chosen_channel
from fourf.analysis.check import refuse_errors
from fourf.analysis.data_and_design_of_run import data_for, design_with_overrides
from fourf.analysis.evaluation import on_changed_bench, use_sampling
from fourf.analysis.mean_metrics_over_split import batch_size, scoring_mode
from fourf.analysis.sampling_convergence import (
    checked_oversample,
    given_sampling,
    sampling_for_images,
)
from fourf.analysis.sampling_probe import FEWEST_PROBE_IMAGES
from fourf.data.image_files import WHITE
from fourf.data.single_images import AnyImage, as_input, named_images
from fourf.exceptions import FourfError
from fourf.kernels.compute_devices import DeviceName, compute_device
from fourf.nn import Network
from fourf.nn.seeded_noise_streams import SeededNoise
from fourf.runs import Run, RunSource, open_run
from fourf.runs.atomic_file_io import write_atomically
from fourf.runs.datasets_for_runs import white_level
from fourf.twins import TwinChoice, on_twin

BEAM = "beam"
"""The name that replaces an image file's when the modulator shows plain white."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _Simulated:
    """How a prediction was simulated. The fields mean what those of an `Evaluation` do."""

    oversample: int = 1
    converged: bool | None = None
    noise: bool = False
    channel: str | None = field(default=None, metadata=OF_EACH_CHANNEL)
    """Of a run with several tasks, the one whose light showed the image."""


@dataclass(frozen=True)
class Prediction(_Simulated):
    """A record of the class that a run predicts for an image file.

    `label` is the name of the class, and `index` is its place in the list of classes.
    """

    image: str
    label: str
    index: int
    probabilities: list[float]
    """The softmax of the scores, in the order of the classes."""

    def cells(self) -> list[str]:
        return [self.label, f"{100 * self.probabilities[self.index]:.3g} %"]


@dataclass(frozen=True)
class PredictedValues(_Simulated):
    """A record of the values that a run predicts for an image file."""

    image: str
    values: dict[str, float]
    """The predicted values by name, in the units of the training data."""
    decimals: list[int] = field(repr=False, metadata={"json": "never"})

    def cells(self) -> list[str]:
        pairs = zip(self.values.items(), self.decimals, strict=True)
        return [f"{name} = {round(value, places):.15g}" for (name, value), places in pairs]


@dataclass(frozen=True, eq=False)
class PredictedPicture(_Simulated):
    """A record of the picture that a run forms of an image file.

    `peak` is the picture's highest intensity, as a fraction of white.
    """

    image: str
    output: str | None
    """The path of the saved picture, a 16-bit PNG that clips at white, or None."""
    peak: float
    picture: np.ndarray = field(repr=False, metadata={"json": "never"})
    """The picture's intensity as a fraction of white, which is the same for every image."""

    def cells(self) -> list[str]:
        return [str(self.output), f"peak {self.peak:.3g} of white{', clipped' * (self.peak > 1)}"]


AnyPrediction = Prediction | PredictedValues | PredictedPicture


def predict(
    run: RunSource,
    images: AnyImage | Iterable[AnyImage] = (),
    *,
    channel: str | None = None,
    out: str | os.PathLike[str] | None = None,
    oversample: int | None = None,
    noise: bool = True,
    overrides: Mapping[str, Any] | None = None,
    twin: TwinChoice = None,
    force: bool = False,
    device: DeviceName = None,
) -> list[AnyPrediction]:
    """Simulate a run on images, and return a list with a prediction record for each.

    Args:
        run: A run, or the path of its folder.
        images: One or several files, arrays, tensors or Pillow images, or a batch as [images,
            height, width] or [images, channels, height, width]. Numbers are floats from 0 to 1, or
            unsigned integers. They are resized as the training images were. With none, a run that
            forms pictures gives the picture of its bare beam.
        channel: Of a run with several tasks, the one to show them to. By default, each in turn.
        out: A folder in which pictures are saved, as ``NAME-output.png``. Each of several
            channels has a folder in it.
        oversample: Samples of the light along each pixel. By default, as many as it needs.
        noise: Whether to draw shot and read noise. It is seeded by each image's own pixels.
        overrides: Keys of the design to change, which puts the same masks on another bench. The
            run's data are then read, to set exposures and a picture's white as `evaluate` does.
        twin: A `Twin`, its file or a calibrated run, on whose bench to simulate. By default it is
            the one that the run holds, if any. With False the bench is flawless.
        force: Whether to simulate a bench in which the check finds an error.
        device: The torch device to compute on. By default a GPU, if there is one.

    Returns:
        A `Prediction`, `PredictedValues` or `PredictedPicture` for each image, by the run's task.
    """
    checked_oversample(oversample)
    run, device = chosen_channel(open_run(run), channel), compute_device(device)
    if run.design.channels:
        options: dict[str, Any] = {"oversample": oversample, "noise": noise, "twin": twin}
        options |= {"overrides": overrides, "force": force, "device": device}
        options |= {"images": list(images) if isinstance(images, Iterator) else images}
        return [
            prediction
            for name in run.design.channel_names
            for prediction in predict(run, channel=name, out=out and Path(out, name), **options)
        ]
    simulated: dict[str, Any] = {"noise": noise, "channel": run.channel_name}
    run = on_twin(run, twin)
    if run.design.task.targets not in _READERS:
        raise FourfError(f"{run.folder} gives a matrix, and takes no images", "use `fourf eval`")
    forms_pictures, shape = run.design.task.targets == "image", run.record.image_shape
    given = named_images(images, shape) or [(BEAM, torch.ones(shape))] * forms_pictures
    names = [name for name, _ in given]
    files = _free_files(names, Path(out)) if forms_pictures and out is not None else []
    read, white = _READERS[run.design.task.targets], white_level(run)

    def loaded(part: slice) -> Tensor:
        return torch.stack([as_input(name, image, shape, white) for name, image in given[part]])

    if not names:
        return []
    first = loaded(slice(FEWEST_PROBE_IMAGES))
    if overrides:
        design = design_with_overrides(run, overrides)
        network, sampling = on_changed_bench(
            run, design, data_for(run), device, oversample=oversample, noise=noise, force=force
        )
    else:
        network = run.network().to(device)
        # White is shown too, so that a dark image is not taken for a dark bench.
        refuse_errors(network, run.design, torch.cat([torch.ones(1, *shape), first]), force)
        sampling = given_sampling(oversample, run) or sampling_for_images(network, first)
        use_sampling(network, sampling, noise)
    predictions: list[Any] = []
    size = batch_size(network)
    for part in (slice(start, start + size) for start in range(0, len(names), size)):
        outputs = _outputs(network, loaded(part))
        for name, (output, is_lit) in zip(names[part], outputs, strict=True):
            if not is_lit and not forms_pictures:
                problem = f"{name} sends no light to the readout, so its prediction means nothing"
                warnings.warn(problem, stacklevel=2)
            predictions.append(replace(read(run, name, output), **vars(sampling), **simulated))
    return list(map(_saved, predictions, files)) if files else predictions


def _outputs(network: Network, images: Tensor) -> list[tuple[Tensor, bool]]:
    """Return each image's output, and whether any of its light arrives.

    The noise is seeded by that image's own pixels.
    """
    with scoring_mode(network):
        light, outputs = network.illumination(images.to(network.device)), []
        for image, intensity in zip(images, light.intensity.split(1), strict=True):
            network.readout.seeded_noise = SeededNoise(zlib.crc32(image.numpy().tobytes()))
            output = network.readout(replace(light, intensity=intensity))[0].cpu()
            outputs.append((output, bool(intensity.any())))
    return outputs


def _class(run: Run, image: str, scores: Tensor) -> Prediction:
    index = int(scores.argmax())
    return Prediction(image, run.record.classes[index], index, scores.softmax(0).tolist())


def _values(run: Run, image: str, values: Tensor) -> PredictedValues:
    """Return the values as a `PredictedValues`, to be shown to a thousandth of their spread."""
    spreads = [scale.spread for scale in run.design.task.scales or ()] or [1.0] * len(values)
    decimals = [3 - int(np.floor(np.log10(spread))) for spread in spreads]
    named = dict(zip(run.record.classes, values.tolist(), strict=True))
    return PredictedValues(image, named, decimals)


def _picture(run: Run, image: str, picture: Tensor) -> PredictedPicture:
    return PredictedPicture(image, None, picture.max().item(), picture.numpy())


_READERS = {"classes": _class, "values": _values, "image": _picture}


def _free_files(names: list[str], folder: Path) -> list[Path]:
    """Name an unused file for each picture. Images that share a name are numbered."""
    files, seen = [], Counter[str]()
    for stem in (Path(name).stem for name in names):
        seen[stem.casefold()] += 1
        count = seen[stem.casefold()]
        files.append(folder / f"{stem}-output{f'-{count}' * (count > 1)}.png")
        if os.path.lexists(files[-1]):
            raise FourfError(f"{files[-1]} exists already", "delete it, or choose another --out")
    return files


def _saved(predicted: PredictedPicture, file: Path) -> PredictedPicture:
    png = io.BytesIO()
    Image.fromarray((predicted.picture.clip(0, 1) * WHITE).round().astype(np.uint16)).save(
        png, "PNG"
    )
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FourfError(
            f"cannot write {file} ({error.strerror})", "choose another --out"
        ) from None
    write_atomically(file, png.getvalue())
    return replace(predicted, output=str(file))
