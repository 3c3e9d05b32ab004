"""From a design to a finished run: checking it, starting it, or taking it up again."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from fourf.analysis.check import examine
from fourf.analysis.evaluation import level_images
from fourf.data import Dataset, load_data
from fourf.design.building import assemble
from fourf.design.files import DesignSource, fingerprint, read_design
from fourf.design.schema import Design
from fourf.exceptions import FourfError
from fourf.kernels.processors import DeviceName, processor, seeded
from fourf.nn import Network
from fourf.runs import Run, RunSource, open_run, writing
from fourf.runs.format import CHECKPOINT, RECORD, WEIGHTS, Progress, Record
from fourf.training.loop import Observer, take_steps
from fourf.training.team import Team, gathered
from fourf.training.trainer import Trainer, refuse_untrainable


def train(
    design: DesignSource,
    out: str | os.PathLike[str],
    *,
    data: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    init: RunSource | None = None,
    force: bool = False,
    device: DeviceName = None,
    observer: Observer | None = None,
) -> Run:
    """Train a design into the new folder `out` or, with `resume`, go on with the run there.

    `init` is a run with masks of the same shape, which are the starting point. A design that
    fails its check is refused, unless `force` is set. Under `torchrun`, every process calls
    this, and they share each batch.
    """
    folder, watcher = Path(out), observer or Observer()
    given = {"data": data, "training.steps": steps, "training.seed": seed}
    changes = {**(overrides or {}), **{k: value for k, value in given.items() if value is not None}}
    with contextlib.ExitStack() as stack:
        team = stack.enter_context(gathered(processor(device)))
        stack.enter_context(seeded(0, team.device))
        stack.enter_context(torch.enable_grad())
        load = functools.cache(load_data)

        def ready() -> Run:
            """The run as it is on disk, started if need be, and locked unless it is finished."""
            stored = _last_state(folder, resume)
            wanted = read_design(design, {**_recipe_of(stored), **changes})
            dataset = load(wanted.data)
            wanted = read_design(wanted, {"readout.classes": len(dataset.classes)})
            fresh = None if stored else _begin(wanted, dataset, init, force, watcher, team)
            if stored is None or not stored.finished:
                stack.enter_context(writing.locked(folder))
                stored = _last_state(folder, resume)  # again, now that nobody else can write
            if stored is None:
                network, record = fresh or _begin(wanted, dataset, init, force, watcher, team)
                writing.start(folder, wanted, record)
                writing.checkpoint(folder, network.state_dict(), Progress())
                return open_run(folder)
            _refuse_another_run(wanted, init, stored)
            return stored

        run = team.from_leader(ready)
        if not run.finished:
            trainer = Trainer(run.restored(), run.design, team)
            trainer.restore_optimiser(run.tensors)
            watcher = watcher if team.leads else Observer()
            take_steps(trainer, load(run.design.data), folder, run.progress, watcher)
            run = team.from_leader(lambda: open_run(folder))
        return run


def _recipe_of(stored: Run | None) -> dict[str, Any]:
    """What a resumed run keeps, unless it is given again."""
    if stored is None:
        return {}
    recipe = stored.design.training
    return {
        "data": stored.design.data,
        "training.steps": recipe.steps,
        "training.seed": recipe.seed,
    }


def _last_state(folder: Path, resume: bool) -> Run | None:
    """The run to go on with, or None if one may be started here."""
    if not resume or not (folder / RECORD).is_file():
        writing.refuse_if_used(folder)
        return None
    saved = any((folder / name).is_file() for name in (WEIGHTS, CHECKPOINT))
    return open_run(folder) if saved else None


def _begin(
    design: Design,
    dataset: Dataset,
    init: RunSource | None,
    force: bool,
    observer: Observer,
    team: Team,
) -> tuple[Network, Record]:
    images, source = level_images(dataset), None if init is None else open_run(init)
    if source is None:
        with seeded(design.training.seed, torch.device("cpu")):
            network = assemble(design)
        network.set_levels(images)
    else:
        same_light = (design.laser, design.input) == (source.design.laser, source.design.input)
        network = source.network_on(design, images, keep_levels=same_light)
    _, found = examine(network, design, images)
    refuse_untrainable(network, design, team)
    faults = [finding for finding in found if finding.severity == "error"]
    if faults and not force:
        raise FourfError(f"{faults[0]} (--force trains it all the same)")
    for finding in found:
        observer.warned(str(finding))
    record = Record(
        data=dataset.name,
        classes=dataset.classes,
        image_shape=dataset.image_shape,
        seed=design.training.seed,
        init=source and source.folder.resolve().name,
        design_sha256=fingerprint(design.table()),
        versions=writing.versions(),
    )
    return network, record


def _refuse_another_run(design: Design, init: RunSource | None, stored: Run) -> None:
    now, then = (dict(_flattened(each.table())) for each in (design, stored.design))
    if init is not None:
        now["--init"] = (init.folder if isinstance(init, Run) else Path(init)).resolve().name
        then["--init"] = stored.record.init
    for key in [*now, *then]:
        if key != "description" and now.get(key) != then.get(key):
            raise FourfError(
                f"{stored.folder} was started with {key} = {then.get(key)}, not {now.get(key)}; "
                "to go on, give only --out and --resume, and to change it, "
                f"train into a new folder with --init {stored.folder}"
            )


def _flattened(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node, 1):
            yield from _flattened(child, f"{prefix}{key}.")
    else:
        yield prefix.rstrip("."), node
