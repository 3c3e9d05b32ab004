"""What a run folder holds. A change here needs a new FORMAT and a tested migration."""

from typing import Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from fourf.settings import Count, Settings, WithMetrics

FORMAT = 1

CALIBRATION = "calibration.json"
RECORD = "run.json"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
"""Written last: a run is finished when it has this file."""
HISTORY = "history.csv"
METRICS = "metrics.json"
SPLITS = "splits.safetensors"
"""Only in a run on the user's own data."""
LOCK = ".lock"
NO_DATA = "a network that was built in code has no data", 'name them, like data="digits"'


def splits_name(channel: int) -> str:
    """Return the name of the splits file of a run's channel, counted from 0."""
    return f"splits-{channel + 1}.safetensors" if channel else SPLITS


class ChannelRecord(Settings):
    """The data of one further channel of a run, as its `Record` gives those of the first."""

    data: str
    classes: Annotated[tuple[str, ...], Field(min_length=1)]
    image_shape: tuple[Count, Count, Count]


class Record(Settings):
    """The contents of a run's ``run.json``: its data's name, classes, seed and package versions.

    It is written when the run starts.
    """

    format: int = FORMAT
    data: str
    """Empty only in memory, for a network that was given no data."""
    classes: Annotated[tuple[str, ...], Field(min_length=1)]
    """Or the names of the values."""
    image_shape: tuple[Count, Count, Count]
    seed: int
    init: str | None = None
    """The run whose weights this one started from."""
    earlier_images: Annotated[int, Field(ge=0)] = 0
    """The number of images that those weights had been trained on."""
    design_sha256: str
    versions: dict[str, str]
    channels: tuple[ChannelRecord, ...] | None = None
    """In a run with several tasks, the data of all but the first."""


class SplitsRecord(Settings):
    """The header of a run's splits file: the path to the data, their number and white level."""

    format: Literal[1] = 1
    way: str | None
    """From the run to its data."""
    found: int
    white: int = Field(2**16 - 1, gt=0)
    """The count that is white in a 16-bit image."""


class Entry(WithMetrics):
    """One row of a run's training history: the step, the time, the loss and validation metrics.

    The loss is the mean in training since the row before. Metrics of other tasks are None, and are
    not stored.
    """

    step: int
    seconds: float
    loss: float
    validation_loss: float
    validation_accuracy: float | None = None
    validation_nrmse: float | None = None
    validation_r2: float | None = None
    validation_psnr: float | None = None
    validation_ssim: float | None = None
    validation_correlation: float | None = None
    validation_efficiency: float

    @property
    def validation(self) -> dict[str, float]:
        """A dict of the metrics on validation images, by plain names, such as ``accuracy``."""
        named = (key.partition("validation_") for key in self.model_dump())
        return {name: getattr(self, prefix + name) for _, prefix, name in named if prefix}

    @model_serializer(mode="wrap")
    def _without_absent_figures(self, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in write(self).items() if value is not None}


class RidgePath(Settings):
    """A record of a ridge regression: the regularisations that it tried, and which it chose."""

    strengths: tuple[float, ...]
    figures: tuple[float, ...]
    """The task's primary metric on validation images, for each of the `strengths`."""
    chosen: float
    features: int
    images: int
    """The number of training images that it was solved from."""

    @property
    def figure(self) -> float:
        """The validation figure of the chosen regularisation."""
        return self.figures[self.strengths.index(self.chosen)]


class Progress(Settings):
    """A record of how far training has come: its step, its time and its history of validations.

    It is stored in one file with the weights that it describes.
    """

    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0
    """Since the last row of the history."""
    history: tuple[Entry, ...] = ()
    oversample: Count | None = None
    """The samples of the light along a pixel with which the last row was validated.

    It is None where no sampling was chosen, as in runs of 0.2.0, whose rows have no noise either.
    """
    converged: bool | None = None
    """Whether twice that sampling gave the same figure."""
    saved_oversample: Count | None = None
    """Only in a run that was saved from Python, which has no history: its network's own."""
    trained_oversample: Count = 1
    """The samples along a pixel with which the last steps were taken."""
    arithmetic: str = "exact"
    """How the last steps were computed, such as ``"float16"``. Every figure is exact."""
    untrained: tuple[str, ...] = ()
    """Only in an import, which then has no history: the electronic weights that are random."""
    ridge: RidgePath | None = None
    """Only in a run whose readout was solved."""
    ridge_without_optics: RidgePath | None = None
    """The same regression on the field behind an ideal input modulator."""
