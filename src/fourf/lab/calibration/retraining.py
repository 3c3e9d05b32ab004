"""Training a run further for one bench: the recipe, and the steps on its twin."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import torch

from fourf.analysis.data_and_design_of_run import level_batch
from fourf.analysis.mean_metrics_over_split import sampled, score
from fourf.data import Dataset
from fourf.design.files import read_design
from fourf.design.optimiser_settings import FROM_PYTHON
from fourf.design.schema import Design
from fourf.exceptions import FourfError
from fourf.kernels.arithmetics import EXACT
from fourf.kernels.compute_devices import seeded
from fourf.lab.calibration import light_matching
from fourf.lab.calibration.undo_errors_without_training import free_patterns
from fourf.lab.simulated_bench_optics import CPU, BenchModel, Errors
from fourf.tasks import task_for
from fourf.training.callback import Callback
from fourf.training.loop import LEVEL_STEPS
from fourf.training.process_group import ProcessGroup
from fourf.training.seeded_batches_and_noise import Batches
from fourf.training.single_step import Trainer
from fourf.twins.stored_twin import optical

TWIN_IMAGES, TWIN_RATE = 10_240, 0.3
"""How many images a twin of named errors trains on, and at what share of the design's rates."""
MAPPED_IMAGES, MAPPED_BATCH, MAPPED_PHASE_RATE = 57_600, 32, 0.3
"""The same for a twin that needed maps, which is further from the design. Its rate is radians."""
LOOP_BATCH, LOOP_RATE = 16, 0.1
POOLING_RATE = 1 / 3
"""The factor on those rates for a pooled picture, which compensation leaves nearly right."""
WARM_UP = 0.05
BURST = 10
"""A GPU's losses are read after so many steps, since reading them means waiting for it."""
LEAST_FLOOR, FLOOR_SHARE = 0.2, 0.5
"""The least share of the design's floor for a twin with maps, and that of the floor it reaches."""
SHARPNESS = 1.8
"""On such a twin the loss sees the detectors' scores times this, and so asks for less contrast."""
JITTER, FLICKER = 0.2, 0.1
"""The pixels of shift and the share of the phase that are drawn on a twin that needed maps."""


def has_free_phases(twin: BenchModel) -> bool:
    return any(pattern.phase is not None for _, _, pattern in free_patterns(twin))


def twin_steps(twin: BenchModel) -> int:
    """Return the default number of retraining steps.

    For a picture or a matrix on a twin without maps, it is at most that of the original training.
    """
    design = twin.run.design
    if light_matching.suits(twin):
        return light_matching.STEPS
    if twin.maps and has_free_phases(twin):
        return MAPPED_IMAGES // min(MAPPED_BATCH, design.training.batch)
    steps = math.ceil(TWIN_IMAGES / design.training.batch)
    return (
        min(steps, design.training.steps) if design.task.targets in ("image", "matrix") else steps
    )


def recipe(
    twin: BenchModel, errors: Errors, dataset: Dataset, steps: int, in_the_loop: bool = False
) -> Design:
    """Return the `Design` for retraining: the run's own, with a short, slower training.

    Its efficiency floor is lowered to the efficiency simulated with the bench's errors, if that is
    less. Where the twin needed maps, shifts and flicker are drawn for what it cannot know.
    """
    design, training = twin.run.design, twin.run.design.training
    batch, rate = (LOOP_BATCH, LOOP_RATE) if in_the_loop else (training.batch, TWIN_RATE)
    rate *= POOLING_RATE if twin.pools_a_picture and not twin.maps else 1
    rates = {name: rate * each for name, each in training.learning_rates.items()}
    drawn, floor = {}, design.task.efficiency_floor
    if twin.maps and has_free_phases(twin) and not in_the_loop:
        batch = min(batch, MAPPED_BATCH)
        for mask in (m for m, _, pattern in free_patterns(twin) if pattern.phase is not None):
            rates[mask.name] = MAPPED_PHASE_RATE
            drawn[mask.name] = {
                "shift": f"{JITTER * mask.settings.pitch!r} m",
                "phase_depth": FLICKER,
            }
    if light_matching.suits(twin) and not in_the_loop:
        batch = light_matching.BATCH
        rates |= {mask.name: light_matching.PHASE_RATE for mask, _, _ in free_patterns(twin)}
    if floor > 0:
        figures = score(twin.network, task_for(design.task), dataset.train, 64, [optical(errors)])
        reached = min(floor, figures["efficiency"])
        floor = max(FLOOR_SHARE * reached, LEAST_FLOOR * floor) if drawn else reached
        floor = float(f"{floor:.2g}")
    changes: dict[str, Any] = {
        "steps": steps,
        "batch": batch,
        "learning_rate": rate * training.learning_rate,
        "learning_rates": rates,
        "errors": drawn,
        "schedule": "cosine",
        "warm_up": WARM_UP,
        "oversample": twin.network.oversample,
        "finer": 0 if twin.maps or in_the_loop else training.finer,
        "seed": (training.seed + 1) % 2**63,
    }
    if training.optimiser and training.optimiser.kind == FROM_PYTHON:  # its code is not stored
        changes["optimiser"] = None
    changes = {f"training.{key}": value for key, value in changes.items()}
    return read_design(design, {**changes, "task.efficiency_floor": floor, "task.teacher": None})


def shortened(design: Design, steps: int, rate: float = 1, **keys: Any) -> Design:
    """Return the design for a part of its training: so many `steps`, at a share of its rates.

    Any further `keys` replace those of its `training` table.
    """
    training = design.training
    keys |= {
        "steps": steps,
        "seed": (training.seed + steps) % 2**63,
        "learning_rate": rate * training.learning_rate,
        "learning_rates": {name: rate * each for name, each in training.learning_rates.items()},
    }
    return read_design(design, {f"training.{key}": value for key, value in keys.items()})


def retrain(
    twin: BenchModel,
    errors: Errors,
    design: Design,
    dataset: Dataset,
    callback: Callback,
    device: torch.device = CPU,
    make_trainer: Callable[[Design, ProcessGroup], Trainer] | None = None,
) -> float:
    """Train a twin's network in place with the bench's errors, and return the last mean loss.

    By default, its light is matched if that suits it, and otherwise it trains on its own task.
    Another trainer works from the bench's frames, so the exposure at which they were taken is kept.
    """
    training, network, unread = design.training, twin.network, []
    losses: list[float] = []
    with (
        sampled(network, training.oversample),  # a trainer would only ever raise it
        twin.computing_on(device, training.batch) as used,
        seeded(training.seed, used),
        torch.enable_grad(),
        twin.perturbed(errors),
        _sharpened(twin),
    ):
        if make_trainer is not None:
            trainer = make_trainer(design, ProcessGroup(used))
        elif light_matching.suits(twin):
            trainer = light_matching.LightMatchingTrainer(twin, design, ProcessGroup(used))
        else:
            trainer = Trainer(network, design, ProcessGroup(used))
        if training.arithmetic is None:
            trainer.keep(EXACT)  # no graph replays a bench's errors, so products gain little
        burst = 1 if used == CPU or callback.needs_each_step else BURST
        task, exposes = trainer.task, network.readout.can_reset_exposure and not make_trainer
        for stage in network.all_stages:
            if stage.length and not training.errors:
                stage.training = False  # the errors hold still, so each gap gets an exact kernel
        moves_targets = training.augment is not None and task.moves_targets(
            training.augment, dataset
        )
        copies = {"batch": 1} if dataset.targets == "picture" else {}
        batches = Batches(
            dataset.train, training.model_copy(update=copies), network.device, moves_targets
        )
        callback.network, callback.task = network, task
        callback.started(0, training.steps)
        for step in range(1, training.steps + 1):
            unread.append(trainer.step(step - 1, *batches(step - 1)))
            if step % burst == 0 or step == training.steps:
                for loss in torch.stack(unread).tolist():
                    losses.append(loss)
                    if not math.isfinite(loss):
                        cause = trainer.cause(batches(len(losses) - 1)[0])
                        raise FourfError(f"the loss became {loss} at step {len(losses)}: {cause}")
                    callback.stepped(len(losses), loss)
                unread.clear()
            if step % LEVEL_STEPS == 0 or step == training.steps:
                lit, wanted = (part.to(used) for part in level_batch(dataset))
                if exposes:
                    network.set_levels(lit, stages=False)
                task.fit_output_scale(network, lit, wanted)
            if callback.stop:
                raise KeyboardInterrupt
    network.eval()
    last = losses[-max(len(losses) // 10, 1) :]
    return sum(last) / len(last)


def _sharpened(twin: BenchModel) -> contextlib.AbstractContextManager[Any]:
    """Return a context in which detectors' class scores are sharper, if the twin has maps."""
    readout = twin.network.readout
    if not twin.maps or readout.electronic or readout.gives != "classes":
        return contextlib.nullcontext()
    return readout.register_forward_hook(lambda _, light, scores: SHARPNESS * scores)
