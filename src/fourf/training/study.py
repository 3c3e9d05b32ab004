"""A sweep's folder: its plan and its trials in one file, which several workers share."""

import contextlib
import json
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import filelock
from pydantic import Field, JsonValue, Strict

from fourf.design.files import design_text, read_design
from fourf.design.schema import Design
from fourf.exceptions import FourfError
from fourf.runs.files import PARTIAL, read_json, write_atomically
from fourf.runs.spreadsheets import write_csv
from fourf.settings import Settings
from fourf.tasks import TASKS
from fourf.tasks.headline import Headline, Headlined
from fourf.training.search_space import Choices, Range

FORMAT = 1
MOST_TRIALS = 10_000

STUDY = "sweep.json"
TABLE = "trials.csv"
BEST = "best.toml"
LOCK = ".lock"

TrialCount = Annotated[int, Strict(), Field(ge=1, le=MOST_TRIALS)]


class Plan(Settings):
    design: dict[str, Any]
    """With every value written out, so that a later edit of its file changes no trial."""
    vary: dict[str, Choices | Range]
    sampler: Literal["random", "grid", "tpe", "gp"]
    prune: bool
    seeds: TrialCount
    """Trials for each setting."""
    trials: TrialCount
    """Settings to try."""


class Trial(Settings):
    """Its figures are simulated, on validation images."""

    number: int
    positions: dict[str, float]
    """From 0 to 1 along each key's range or choices."""
    values: dict[str, JsonValue]
    seed: int
    state: Literal["started", "finished", "pruned", "failed"] = "started"
    accuracy: float | None = None
    nrmse: float | None = None
    psnr: float | None = None
    """Only the headline of its task is given."""
    efficiency: float | None = None
    loss: float | None = None
    curve: dict[int, float] = Field(default_factory=dict)
    """The headline by step."""
    reason: str = ""
    """Why it failed."""

    @property
    def overrides(self) -> dict[str, Any]:
        return {"training.seed": self.seed, **self.values}


@dataclass(frozen=True)
class Score(Headlined):
    """The means over the seeds of one setting, and the standard deviations of one seed."""

    values: dict[str, Any]
    trials: list[int]
    spread: float | None
    """Of the headline."""
    efficiency: float
    efficiency_spread: float | None


class Study(Settings):
    format: int = FORMAT
    plan: Plan
    trials: tuple[Trial, ...] = ()

    @property
    def design(self) -> Design:
        return Design.read(self.plan.design)

    @property
    def headline(self) -> Headline:
        return TASKS[self.plan.design["task"]["kind"]].headline

    def with_trial(self, trial: Trial) -> "Study":
        trials = (*self.trials[: trial.number - 1], trial, *self.trials[trial.number :])
        return self.model_copy(update={"trials": trials})

    def ranking(self) -> list[Score]:
        """The settings whose seeds have all finished, best first. The lower loss breaks a tie."""
        seeds, name, sign = self.plan.seeds, self.headline.name, self.headline.sign
        settings = (self.trials[n : n + seeds] for n in range(0, len(self.trials), seeds))
        whole = [each for each in settings if sum(t.state == "finished" for t in each) == seeds]
        whole.sort(key=lambda each: (-sign * _spread(each, name)[0], _spread(each, "loss")[0]))
        return [
            Score(
                each[0].values,
                [trial.number for trial in each],
                _spread(each, name)[1],
                *_spread(each, "efficiency"),
                **{name: _spread(each, name)[0]},
            )
            for each in whole
        ]


def _spread(trials: tuple[Trial, ...], figure: str) -> tuple[float, float | None]:
    values = [getattr(trial, figure) for trial in trials]
    return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None


def run_folder(folder: Path, number: int) -> Path:
    return folder / "trials" / f"{number:04}"


@contextlib.contextmanager
def turn(folder: Path) -> Iterator[None]:
    """Wait to be the only one who changes the study. Nobody trains during a turn."""
    with filelock.FileLock(folder / LOCK):
        yield


def read_study(folder: Path) -> Study | None:
    """None if a sweep can start here without touching anything."""
    path = folder / STUDY
    names = {each.name for each in folder.iterdir()} if folder.is_dir() else set()
    if not path.is_file():
        if folder.is_file() or names - {LOCK, f".{STUDY}{PARTIAL}"}:
            raise FourfError(f"{folder} exists already, and is not a sweep; choose another --out")
        return None
    return read_json(path, Study, FORMAT)


def stored_study(folder: Path) -> Study:
    if (study := read_study(folder)) is None:
        raise FourfError(f"{folder} was emptied while the sweep ran")
    return study


def write_study(folder: Path, study: Study) -> None:
    """The table and the best design follow from the study, so they come after it."""
    write_atomically(folder / STUDY, study.model_dump_json().encode())
    names = study.headline.name, "efficiency", "loss"
    figures = [f"validation_{name}" for name in names]
    write_csv(
        folder / TABLE,
        ["trial", "state", *study.plan.vary, "seed", *figures, "steps", "reason"],
        (_row(trial, names) for trial in study.trials),
    )
    if ranking := study.ranking():
        best = read_design(study.design, study.trials[ranking[0].trials[0] - 1].overrides)
        write_atomically(folder / BEST, design_text(best).encode())


def _row(trial: Trial, names: tuple[str, ...]) -> list[object]:
    values = [
        json.dumps(value) if isinstance(value, bool | list | dict) else value
        for value in trial.values.values()
    ]
    figures = [*(getattr(trial, name) for name in names), max(trial.curve, default=None)]
    return [trial.number, trial.state, *values, trial.seed, *figures, trial.reason]
