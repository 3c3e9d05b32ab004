"""What a run folder holds. A change here needs a new FORMAT and a tested migration."""

from typing import Annotated, Literal

from pydantic import Field

from fourf.settings import Count, Settings

FORMAT = 1

RECORD = "run.json"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
"""Written last: a run is finished when it has this file."""
HISTORY = "history.csv"
METRICS = "metrics.json"
SPLITS = "splits.safetensors"
"""Only in a run on the user's own data."""
LOCK = ".lock"


class Record(Settings):
    """What is known of a run when it starts, beside its design."""

    format: int = FORMAT
    data: str
    classes: Annotated[tuple[str, ...], Field(min_length=1)]
    image_shape: tuple[Count, Count, Count]
    seed: int
    init: str | None = None
    """The run whose weights this one started from."""
    design_sha256: str
    versions: dict[str, str]


class SplitsRecord(Settings):
    """Stored with the checksum, the label and the split of each image."""

    format: Literal[1] = 1
    way: str | None
    """From the run to its data."""
    found: int


class Entry(Settings):
    """A row of the history. The loss is the mean in training since the row before."""

    step: int
    seconds: float
    loss: float
    validation_loss: float
    validation_accuracy: float
    validation_efficiency: float


class Progress(Settings):
    """How far training has come. It is stored in one file with the weights that it describes."""

    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0
    """Since the last row of the history."""
    history: tuple[Entry, ...] = ()
