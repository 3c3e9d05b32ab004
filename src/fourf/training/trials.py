"""One trial of a sweep, trained until it finishes, is pruned or fails."""

from pathlib import Path

import torch

from fourf.design.files import read_design
from fourf.exceptions import FourfError
from fourf.runs.format import Entry
from fourf.training.loop import Observer
from fourf.training.samplers import is_hopeless
from fourf.training.sharing import saved_run
from fourf.training.starting import train
from fourf.training.study import Study, Trial, run_folder, stored_study


class _Pruned(Exception):
    pass


class _Pruner(Observer):
    """Ends a trial that lags behind the others, and tells another observer everything."""

    def __init__(self, observer: Observer, folder: Path, history: list[Entry]) -> None:
        self.observer, self.folder, self.history = observer, folder, history

    def started(self, step: int, steps: int) -> None:
        self.steps = steps
        self.observer.started(step, steps)

    def stepped(self, step: int, loss: float) -> None:
        self.observer.stepped(step, loss)
        self.stop = self.observer.stop

    def warned(self, message: str) -> None:
        self.observer.warned(message)

    def validated(self, entry: Entry) -> None:
        self.observer.validated(entry)
        self.history.append(entry)
        if entry.step < self.steps and is_hopeless(stored_study(self.folder), _curve(self.history)):
            self.observer.warned("pruned: it is worse than the median of the finished trials")
            raise _Pruned


def trained(
    folder: Path, study: Study, trial: Trial, device: torch.device, observer: Observer
) -> Trial:
    """The trial at its end. A fault of the disk, and not of the setting, stops the sweep."""
    run, state = run_folder(folder, trial.number), "finished"
    history = list(saved.progress.history) if (saved := saved_run(run)) else []
    watcher = _Pruner(observer, folder, history) if study.plan.prune else observer
    design = None
    try:
        design = read_design(study.design, trial.overrides)
        done = train(design, run, resume=True, device=device, observer=watcher)
        history = list(done.progress.history)
    except _Pruned:
        state = "pruned"
    except (FourfError, torch.OutOfMemoryError) as error:
        if design is not None and isinstance(error.__context__, OSError):
            raise
        reason = str(error).removesuffix(" (--force trains it all the same)")
        observer.warned(f"trial {trial.number} failed: {reason}")
        return trial.model_copy(update={"state": "failed", "reason": reason})
    figures = (study.headline.name, "efficiency", "loss")
    last = {name: getattr(history[-1], f"validation_{name}") for name in figures}
    return trial.model_copy(update={"state": state, "curve": _curve(history), **last})


def _curve(history: list[Entry]) -> dict[int, float]:
    return {entry.step: entry.figure for entry in history}
