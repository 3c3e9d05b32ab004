"""Training a design many times, over its keys or its seeds."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fourf.data import load_data
from fourf.design.files import DesignSource, read_design
from fourf.exceptions import FourfError
from fourf.kernels.processors import DeviceName, processor
from fourf.tasks.headline import HEADLINES
from fourf.training.samplers import next_trial
from fourf.training.sharing import Watch, claimed, refuse_torchrun, unwatched
from fourf.training.study import (
    BEST,
    TABLE,
    Score,
    Study,
    Trial,
    read_study,
    run_folder,
    stored_study,
    turn,
    write_study,
)
from fourf.training.sweep_plan import planned, refuse_another_plan
from fourf.training.trials import trained


@dataclass(frozen=True)
class Sweep:
    """Simulated figures on the validation split. The test split is never read."""

    ranking: list[Score]
    """Best first."""
    trials: list[dict[str, Any]]
    table: str
    best_design: str | None
    best_run: str | None
    """Both are None until a setting has finished."""


def sweep(
    design: DesignSource | None,
    out: str | os.PathLike[str],
    vary: Mapping[str, str | Sequence[Any]] | None = None,
    *,
    trials: int | None = None,
    seeds: int | None = None,
    sampler: str | None = None,
    prune: bool | None = None,
    data: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    device: DeviceName = None,
    watch: Watch = unwatched,
) -> Sweep:
    """Try `trials` settings of the keys in `vary`, each with `seeds` seeds, in the folder `out`.

    A key's values are a list of choices, or a range such as ``"30 mm..60 mm"`` or
    ``"0.01..0.3:log"``. With `resume`, go on with the sweep in `out`, beside any other workers.
    """
    refuse_torchrun("sweep")
    folder, device = Path(out), processor(device)
    changes = {**(overrides or {})}
    changes |= _given({"data": data, "training.steps": steps, "training.seed": seed})
    options = _given({"trials": trials, "seeds": seeds, "sampler": sampler, "prune": prune})

    def wanted() -> Study:
        stored = read_study(folder)
        if stored and not resume:
            raise FourfError(
                f"{folder} exists already; continue it with --resume, or choose another --out"
            )
        source = design or (stored.design if stored else None)
        if source is None:
            raise FourfError(f"{folder} holds no sweep; name a design to start one, like odcnn")
        plan = planned(read_design(source, changes), vary, options, stored.plan if stored else None)
        if stored:
            refuse_another_plan(plan, stored.plan, folder)
        return Study(plan=plan, trials=stored.trials if stored else ())

    first = wanted().design
    load_data(first.data, first.input.pixels, first.wanted)
    with turn(folder):
        write_study(folder, wanted())  # again, now that nobody else can write
    while True:
        with _claim(folder) as (study, trial):
            if trial is None:
                return _summary(folder, study)
            with watch(_title(study, trial)) as observer:
                trial = trained(folder, study, trial, device, observer)
                with turn(folder):
                    write_study(folder, stored_study(folder).with_trial(trial))
                if observer.stop:
                    raise KeyboardInterrupt


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@contextlib.contextmanager
def _claim(folder: Path) -> Iterator[tuple[Study, Trial | None]]:
    """A trial that was started and then abandoned, or else a new one, or else none."""

    def candidates() -> Iterator[Trial | None]:
        yield from (trial for trial in study.trials if trial.state == "started")
        yield next_trial(study)

    with contextlib.ExitStack() as held:
        with turn(folder):
            study = stored_study(folder)
            for trial in candidates():
                if trial and held.enter_context(claimed(run_folder(folder, trial.number))):
                    write_study(folder, study.with_trial(trial))
                    break
            else:
                trial = None
        yield study, trial


def _title(study: Study, trial: Trial) -> str:
    values = {**trial.values, **({"seed": trial.seed} if study.plan.seeds > 1 else {})}
    setting = ", ".join(f"{key}={value}" for key, value in values.items())
    return f"trial {trial.number} of {study.plan.trials * study.plan.seeds}: {setting}"


def _summary(folder: Path, study: Study) -> Sweep:
    ranking = study.ranking()
    unsaid = {"positions", "curve", *(each.name for each in HEADLINES if each != study.headline)}
    return Sweep(
        ranking=ranking,
        trials=[trial.model_dump(exclude=unsaid) for trial in study.trials],
        table=str(folder / TABLE),
        best_design=str(folder / BEST) if ranking else None,
        best_run=str(run_folder(folder, ranking[0].trials[0])) if ranking else None,
    )
