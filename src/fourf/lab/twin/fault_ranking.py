"""Errors in physical units, and what each would cost if it were the only one."""

import math
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourf.data import Split
from fourf.lab.camera_misalignment import CAMERA_PREFIX
from fourf.lab.outputs_with_metrics import figures_of, outputs_by_camera
from fourf.lab.simulated_bench_optics import CPU, BenchModel, Errors
from fourf.lab.stored_alignment_schema import Fault
from fourf.lab.twin.fit_maps_to_frames import MAPPED
from fourf.nn.bench_errors import ON_TWO_AXES, show_error, word_for_error
from fourf.tasks import task_for
from fourf.twins.stored_twin import Maps

SCREENING_IMAGES, IMAGES, FINALISTS = 12, 400, 3


def listed_faults(errors: Errors) -> list[Fault]:
    return [_fault(name, own) for name, own in _grouped(errors).items()]


@dataclass(frozen=True)
class _Cause:
    """A fault, with the errors and the maps that simulate it alone."""

    fault: Fault
    errors: Errors
    maps: Maps


def ranked_faults(
    model: BenchModel, errors: Errors, validation: Split, device: torch.device = CPU
) -> list[Fault]:
    """Return a `Fault` record for each error, with the most harmful to the task's metric first.

    All the maps of a modulator count as one fault. Only the three faults that change a few images'
    outputs most get a `cost`; the rest are ordered by that change.
    """
    causes, task, maps = _causes(model, errors), task_for(model.run.design.task), model.maps
    images, labels = validation.batch(slice(IMAGES))

    def scores(cause: _Cause | None, count: int) -> Tensor:
        model.use_maps(cause.maps if cause else {})
        return _scores(model, cause.errors if cause else {}, images[:count], device)

    def figure(cause: _Cause | None) -> float:
        return figures_of(task, scores(cause, IMAGES), labels)[task.primary_metric.name]

    def compared(cause: _Cause | None) -> Tensor:
        return task.compared(scores(cause, SCREENING_IMAGES), labels[:SCREENING_IMAGES])[0]

    model.network.stages.train()  # small errors then get no kernels of their own
    try:
        designed, unmoved = figure(None), compared(None)
        causes.sort(key=lambda cause: -(compared(cause) - unmoved).norm().item())
        costs = [task.primary_metric.cost(designed, figure(each)) for each in causes[:FINALISTS]]
    finally:
        model.network.stages.eval()
        model.use_maps(maps)
    faults = [replace(each.fault, cost=cost) for each, cost in zip_longest(causes, costs)]
    return sorted(faults, key=lambda fault: math.inf if fault.cost is None else -fault.cost)


def _causes(model: BenchModel, errors: Errors) -> list[_Cause]:
    """Return the faults of a twin, of which each modulator's maps are one.

    A named error that the maps can describe was only where their fit began, so it goes with them.
    """
    causes, named = [], dict(errors)
    for plane in (model.network.encoder, *model.network.masks):
        if plane.name not in model.maps:
            continue
        replaced = (f"{plane.name}.{kind}" for kind in MAPPED)
        own = {name: named.pop(name) for name in replaced if name in named}
        waves = plane.measured.wavefront(plane.settings.pixels).std().item() / (2 * math.pi)
        fault = Fault(plane.name, "maps", waves, f"a wavefront of {waves:.2g} waves rms")
        causes.append(_Cause(fault, own, {plane.name: model.maps[plane.name]}))
    return causes + [_Cause(_fault(name, own), own, {}) for name, own in _grouped(named).items()]


def _grouped(errors: Errors) -> dict[str, dict[str, Any]]:
    groups: dict[str, dict[str, Any]] = {}
    for name, size in errors.items():
        element, kind = name.rsplit(".", 1)
        groups.setdefault(f"{element}.{word_for_error(kind)}", {})[name] = size
    return groups


def _fault(name: str, own: Errors) -> Fault:
    element, kind = name.rsplit(".", 1)
    sizes = np.ravel(list(own.values()))
    size = float(sizes[0] if len(sizes) == 1 else np.linalg.norm(sizes))
    text = show_error(kind, size)
    if kind in ON_TWO_AXES:
        text = ", ".join(f"{key[-1]} {show_error(kind, value)}" for key, value in own.items())
    return Fault(element, kind, size, text)


@torch.no_grad()
def _scores(model: BenchModel, errors: Errors, images: Tensor, device: torch.device) -> Tensor:
    """Return the network's simulated outputs for images with these errors, none corrected for."""
    network, rows = model.network, []
    with model.computing_on(device, len(images)) as used:
        for part in images.to(used).split(model.batch):
            if any(name.startswith(CAMERA_PREFIX) for name in errors):
                rows.append(network.readout(model.recorded(part, errors)))
            else:
                with model.perturbed(errors):
                    rows.append(outputs_by_camera(network, part))
    return torch.cat(rows).cpu()
