"""From a design to a finished run: checking it, starting it, or taking it up again."""

import contextlib
import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from fourf.analysis.channel_figures import each_channel
from fourf.analysis.check import FailedCheckError, examine, refuse_errors
from fourf.analysis.data_and_design_of_run import level_batch
from fourf.analysis.laser_spectrum_sampling import with_enough_lines
from fourf.data import Dataset, DataSource
from fourf.data.loading import is_named
from fourf.design.build_network import seeded_network
from fourf.design.files import DesignSource, read_design
from fourf.design.learning_rates_and_errors import refuse_bad_recipe
from fourf.design.memory_estimate import refuse_if_too_large
from fourf.design.schema import Design
from fourf.exceptions import FourfError
from fourf.kernels.compute_devices import DeviceName, compute_device, device_for_products, seeded
from fourf.kernels.repeatable_gradients import repeatable_convolutions
from fourf.nn import Finding, Network
from fourf.nn.pixelwise_mask import PixelwiseMask
from fourf.runs import Run, RunSource, open_run, write_run_folder
from fourf.runs.datasets_for_runs import own_data, refuse_too_few, training_data
from fourf.runs.folder_format import CHECKPOINT, RECORD, WEIGHTS, Progress, Record
from fourf.runs.open_run_folder import read_record
from fourf.tasks import adapted, task_for
from fourf.training.callback import Callback
from fourf.training.distillation import refuse_another_tasks_teacher
from fourf.training.loop import take_steps
from fourf.training.optimiser import (
    OptimiserFactory,
    design_key,
    optimiser_for,
    refuse_a_missing_function,
)
from fourf.training.process_group import ProcessGroup, process_group
from fourf.training.single_step import FINER, Trainer, refuse_untrainable
from fourf.training.start_from_network import start_from


def train(
    design: DesignSource,
    out: str | os.PathLike[str],
    *,
    data: DataSource | None = None,
    channel: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    init: RunSource | None = None,
    force: bool = False,
    device: DeviceName = None,
    optimiser: OptimiserFactory | str | Mapping[str, Any] | None = None,
    callback: Callback | None = None,
) -> Run:
    """Check a design, train its network, save it in the folder `out`, and return the `Run`.

    The light is sampled as finely as the masks need, and the validation figures are converged and
    include noise. Under `torchrun`, every process calls this, and they share each batch.

    Args:
        design: A preset's name, a design file, a dictionary of tables or a design. Or a
            `Network`, a copy of which trains on from its weights, and whose frozen parameters stay.
        out: A new folder for the run or, with `resume`, the folder of the run to go on with.
        data: A data set's name, path or object, in place of the design's.
        channel: Of a design with several tasks, the one for which alone to train the bench.
        steps: The number of training steps, in place of the design's.
        seed: The seed of the first weights, the batches and the noise, in place of the design's.
        overrides: Keys of the design to change, such as ``{"layer.pixels": 100}``.
        resume: Whether to go on with the run in `out`. It is started if there is none.
        init: A run or a network with masks of the same shape, from which training starts.
        force: Whether to train a design in which the check finds an error.
        device: ``"cpu"``, ``"cuda"``, ``"cuda:N"`` or ``"mps"``. By default CUDA, if it is there.
        optimiser: A class of `torch.optim`, its name, or a table like ``training.optimiser``. Or a
            function from groups of parameters to an optimiser, with its own learning rate.
        callback: A `Callback` that is told of each step and validation, and can stop the training.

    Returns:
        The finished run.

    Raises:
        FourfError: If the design fails its check, or `out` is in use.
    """
    folder, watcher = Path(out), callback or Callback()
    given: dict[str, Any] = {"data": data, "training.steps": steps, "training.seed": seed}
    given["training.optimiser"], factory = design_key(optimiser)
    changes = {**(overrides or {}), **{k: value for k, value in given.items() if value is not None}}
    data = changes.get("data")
    if not isinstance(data, str | os.PathLike):  # an object has no name until it has been read
        changes.pop("data", None)
    if isinstance(design, Network):
        start = start_from(design, data, changes)
        design, init = start.design, init or start
    elif isinstance(init, Network):
        init = open_run(init, data)
    if channel is not None:  # keys of the channels are set first, and the rest on the one
        own = {key: changes.pop(key) for key in list(changes) if key.startswith("channels.")}
        design = read_design(design, own).channel(channel)
    with contextlib.ExitStack() as stack:
        group = stack.enter_context(process_group(compute_device(device)))
        stack.enter_context(seeded(0, group.device))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(repeatable_convolutions())
        dataset: Dataset | None = None

        def ready() -> Run:
            """Return the run on disk. Start it if need be, and lock it unless it is finished."""
            nonlocal dataset
            stored = _last_state(folder, resume, init)
            wanted = read_design(design, {**_recipe_of(stored), **changes})
            if stored is None or not stored.finished:
                refuse_a_missing_function(wanted.training, factory)
            fresh = None if stored else _begin(wanted, data, init, force, watcher, group)
            if stored is None or not stored.finished:
                stack.enter_context(write_run_folder.locked(folder))
                stored = _last_state(folder, resume, init)  # again, now that nobody else can write
            if stored is None:
                begun = fresh or _begin(wanted, data, init, force, watcher, group)
                wanted, dataset, network, record = begun
                optimiser_for(network, wanted.training, factory)  # a fault leaves no run behind
                write_run_folder.start(folder, wanted, record, dataset)
                write_run_folder.checkpoint(folder, network.state_dict(), Progress())
                return open_run(folder)
            _refuse_another_run(wanted, data, init, stored)
            if data is not None or not stored.finished:
                dataset = own_data(stored, data)
            if not stored.finished and dataset is not None:
                for alone, tables, its_data in each_channel(
                    stored.restored(), stored.design, dataset
                ):
                    refuse_errors(alone, tables, level_batch(its_data)[0], force)
            return stored

        run = group.run_on_main(ready)
        if not run.finished:
            network = run.restored()
            recipe = run.design.training
            least = max(recipe.oversample or 1, FINER if recipe.finer else 1)
            refuse_if_too_large(network, least, training=True)
            trainer = Trainer(network, run.design, group, factory, device_for_products(device))
            trainer.restore(run.tensors)
            if run.progress.step:
                trainer.keep(run.progress.arithmetic)
            watcher = watcher if group.is_main else Callback()
            take_steps(trainer, dataset or own_data(run, data), folder, run.progress, watcher)
            run = group.run_on_main(lambda: open_run(folder))
        return run


def _recipe_of(stored: Run | None) -> dict[str, Any]:
    """Return the keys that a resumed run keeps, unless they are given again."""
    if stored is None:
        return {}
    recipe = stored.design.training
    return {
        "data": stored.design.data,
        "training.steps": recipe.steps,
        "training.seed": recipe.seed,
    }


def _last_state(folder: Path, resume: bool, init: RunSource | None) -> Run | None:
    """Return the run to go on with, or None if a new one may be started in this folder."""
    if not resume or not (folder / RECORD).is_file():
        write_run_folder.refuse_if_used(folder)
        return None
    if any((folder / name).is_file() for name in (WEIGHTS, CHECKPOINT)):
        return open_run(folder)
    if init is None and (source := read_record(folder).init):
        raise FourfError(
            f"{folder} has no weights yet, and started from {source}", "give --init again"
        )
    return None


def _begin(
    design: Design,
    data: DataSource | None,
    init: RunSource | None,
    force: bool,
    callback: Callback,
    group: ProcessGroup,
) -> tuple[Design, Dataset, Network, Record]:
    """Load the data, adapt the design to them, and build and check the first network."""
    source = None if init is None else open_run(init)
    seeded_network(design, training=True)  # too large is said before the data are decoded
    dataset = training_data(design.data if data is None else data, design, source)
    for own, its_data in zip(design.each_channel(), dataset.each_channel(), strict=True):
        refuse_too_few(its_data)
        refuse_another_tasks_teacher(own, its_data)
    design = adapted(with_enough_lines(design), dataset, source.design if source else None)
    images = level_batch(dataset)[0]
    if source is None:
        network = seeded_network(design, training=True).eval()
        network.set_levels(images)
    else:
        same_light = (design.laser, design.input) == (source.design.laser, source.design.input)
        network = source.network_on(design, images, keep_levels=same_light, training=True)
        _centre_in_the_stroke(network, source.restored())
    refuse_bad_recipe(network, design.training)
    channels = each_channel(network, design, dataset)
    for other, _, its_data in channels[1:]:
        if other.readout.has_automatic_scale and other.readout.full_scale == 1:  # never set
            other.set_levels(level_batch(its_data)[0], stages=False)
    found = dict.fromkeys(finding for each in channels for finding in _tried_out(*each))
    refuse_untrainable(network, design, group)
    faults = [finding for finding in found if finding.severity == "error"]
    if faults and not force:
        raise FailedCheckError(faults[0])
    for finding in found:
        callback.warned(str(finding))
    record = write_run_folder.new_record(design, dataset)
    if source is not None:
        origin = {"init": source.folder.resolve().name, "earlier_images": source.trained_images}
        record = record.model_copy(update=origin)
    return design, dataset, network, record


def _tried_out(network: Network, design: Design, dataset: Dataset) -> list[Finding]:
    """Fit the scale of one task's output, try to score it, and return the check's findings."""
    task, (images, targets) = task_for(design.task), level_batch(dataset)
    task.fit_output_scale(network, images, targets)
    _, found = examine(network, design, images)
    with torch.no_grad(), seeded(0, torch.device("cpu")):
        design.task.refuse_other_outputs(
            network(images[:2]).shape[1:], dataset.classes, dataset.name
        )
        task.try_out(network, images[:2], targets[:2])
    return found


@torch.no_grad()
def _centre_in_the_stroke(network: Network, source: Network) -> None:
    """Add a constant to ideal phases that move onto a device, to keep them from its wrap at 0."""
    for stage, before in zip(network.stages, source.stages, strict=False):
        if isinstance(stage, PixelwiseMask) and isinstance(before, PixelwiseMask):
            is_new = stage.settings.device is not None and before.settings.device is None
            if is_new and stage.phase is not None and stage.phase.requires_grad:
                stage.phase.add_(math.pi - (1j * stage.phase).exp().mean().angle())


def _refuse_another_run(
    design: Design, data: DataSource | None, init: RunSource | None, stored: Run
) -> None:
    now, then = (dict(_flattened(each.table())) for each in (design, stored.design))
    for key in then:  # these follow from the data, or from the bench
        plain = re.sub(r"^channels\.\d+\.", "", key)
        if plain.startswith(("readout.classes", "task.scales")) or (
            plain in ("task.target", "laser.lines", "readout.gain") and key not in now
        ):
            now[key] = then[key]
    if not is_named(then["data"]) and not is_named(now["data"]):
        now["data"] = then["data"]  # they may have moved, and are known by their images
    elif not isinstance(data, str | os.PathLike | None):
        now["data"] = f"a {type(data).__name__}"
    if init is not None:
        now["--init"] = (init.folder if isinstance(init, Run) else Path(str(init))).resolve().name
        then["--init"] = stored.record.init
    for key in [*now, *then]:
        if key != "description" and now.get(key) != then.get(key):
            raise FourfError(
                f"{stored.folder} was started with {key} = {then.get(key)}, not {now.get(key)}",
                "to go on, give only --out and --resume, and to change it, "
                f"train into a new folder with --init {stored.folder}",
            )


def _flattened(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node, 1):
            yield from _flattened(child, f"{prefix}{key}.")
    else:
        yield prefix.rstrip("."), node
