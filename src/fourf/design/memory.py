"""The memory that a network will need, from the sizes of its planes alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from fourf.exceptions import FourfError
from fourf.kernels import padded_length
from fourf.machine import memory_limit
from fourf.nn import FreeSpace, Layer, Network, Relay, Stage
from fourf.nn.series import Series, blaming
from fourf.nn.stage import Shot
from fourf.nn.stages.fourier_plane import FourierPlane
from fourf.optics import Grid
from fourf.optics.fourier import PIECES
from fourf.optics.free_space import is_near, readings
from fourf.optics.grid import AXES
from fourf.optics.regridding import computed_grid

# Bytes, fitted to the peak resident memory of designs in which each term is the largest.
PROGRAM = 0.4e9
PER_PARAMETER = 8
PER_TRAINED_PARAMETER = 48
"""With its gradient, Adam's moments, and their copies while a checkpoint is written."""
PER_MASK_SAMPLE = 12
PER_KERNEL_SAMPLE = 10
TO_BUILD_A_KERNEL_SAMPLE = {"far": 28, "near": 110, "fourier": 28}
TO_INTEGRATE_A_CELL = 36
PER_FIELD_SAMPLE = 20
FEW_IMAGES, LEVEL_IMAGES = 2, 64


class TooLargeError(FourfError):
    """The network cannot be simulated here, for its size alone."""


@dataclass(frozen=True)
class _Need:
    """Of one stage."""

    stage: Stage[Any]
    grid: Grid
    transform: tuple[int, int] | None = None
    kept: float = 0
    passing: float = 0
    """While its kernel is built."""


def memory_needed(
    network: Network, oversample: int = 1, training: bool = False
) -> dict[str, float]:
    """Bytes, by what takes them. Nothing is allocated, and the parameters need hold no values."""
    grid = replace(network.encoder.settings.grid.refined(oversample), oversample=oversample)
    wavelengths, frames = network.encoder.wavelengths, network.stages.frames
    needs = list(_needs(network.stages, grid, Shot(network.readout.window()), wavelengths[0]))
    planes = [math.prod(each.shape) for each in (grid, *(need.grid for need in needs))]
    levels = any(element.levels_itself for element in network.elements)
    # Equal gaps share a kernel, unless it trains.
    kept = {
        (need.stage.settings if _is_fixed_gap(need.stage) else place, need.transform): need.kept
        for place, need in enumerate(needs)
    }
    trained = sum(each.numel() for each in network.parameters() if training and each.requires_grad)
    parts = {
        "parameters": PER_PARAMETER * sum(each.numel() for each in network.parameters())
        + (PER_TRAINED_PARAMETER - PER_PARAMETER) * trained,
        "masks and kernels": sum(kept.values())
        * len(wavelengths)
        * (2 * frames if training else 1),
        "fields": PER_FIELD_SAMPLE * max(planes) * frames * (LEVEL_IMAGES if levels else FEW_IMAGES)
        + 8 * sum(planes),
        "the program": PROGRAM,
    }
    worst = max(needs, key=lambda need: need.passing, default=None)
    if worst is not None and worst.transform is not None:
        rows, columns = worst.transform
        parts[f"the transform of {rows} × {columns} in {worst.stage.label}"] = worst.passing
    return parts


def refuse_if_too_large(network: Network, oversample: int = 1, training: bool = False) -> None:
    try:
        parts = memory_needed(network, oversample, training)
    except FourfError as error:  # a plane is beyond the limit
        raise TooLargeError(str(error)) from None
    limit = memory_limit()
    if (total := sum(parts.values())) > limit:
        largest = max(parts, key=parts.__getitem__)
        job = "training this design" if training else "this design"
        job += f" at oversample {oversample}" if oversample > 1 else ""
        raise TooLargeError(
            f"memory: {job} needs about {_shown(total)}, of which {_shown(parts[largest])} "
            f"for {largest}, and the limit here is {_shown(limit)}; use "
            + ("a lower oversample" if oversample > 1 else "fewer pixels or a coarser pitch")
        )


def _shown(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def _is_fixed_gap(stage: Stage[Any]) -> bool:
    return isinstance(stage, FreeSpace) and not stage.settings.trainable


def _needs(stages: Series, grid: Grid, shot: Shot, wavelength: float) -> Iterator[_Need]:
    for stage, onto in zip(stages, stages.windows(shot.onto)[1:], strict=True):
        if not isinstance(stage, Stage):
            continue
        for inner in (child for child in stage.children() if isinstance(child, Series)):
            for need in _needs(inner, grid, Shot(onto or grid.window()), wavelength):
                yield need
                grid = need.grid
        with blaming(stage):
            need = _need(stage, grid, Shot(onto), wavelength)
        yield need
        grid = need.grid


def _need(stage: Stage[Any], source: Grid, shot: Shot, wavelength: float) -> _Need:
    """It follows the grid as the stage's own `steps` does. A kind that it does not know is thin."""
    settings, end = stage.settings, source.magnified(stage.magnification)
    pattern = PER_MASK_SAMPLE * math.prod(getattr(settings, "pixels", (0,)))
    if isinstance(stage, FreeSpace):
        onto = stage.destination(source, shot, wavelength)
        end = source if onto is None else onto.lit_from(source)
        method = "near" if is_near(source, end, wavelength, settings.distance) else "far"
    elif isinstance(stage, FourierPlane):
        spread = wavelength * settings.focal_length * stage.magnification / settings.pitch
        image = source.magnified(-stage.magnification)
        onto = shot.destination(settings.window, image, spread, wavelength)
        end, method = image if onto is None else onto.lit_from(image), "fourier"
    elif isinstance(stage, Relay) and (settings.iris or settings.lens):
        method = "far"
    elif getattr(settings, "law", None) == "thick" and hasattr(settings, "slices"):
        method = "near"
    elif isinstance(stage, Layer):
        mask = max(pattern, PER_MASK_SAMPLE * math.prod(end.shape))
        return _Need(stage, replace(end, pixelated=True), kept=mask)
    else:
        return _Need(stage, end)
    computed, hops = end, 1
    if isinstance(stage, FreeSpace):  # onto another pitch, it is computed at the source's
        near = is_near(source, end, wavelength, stage.length)
        reading = readings(source.nominal, end.nominal, wavelength, stage.length, near)
        computed, hops = (
            computed_grid(source, end, reading),
            reading[0].offsets * reading[1].offsets,
        )
    rows, columns = (padded_length(source.shape[axis] + computed.shape[axis] - 1) for axis in AXES)
    passing = TO_BUILD_A_KERNEL_SAMPLE[method] * rows * columns
    if isinstance(stage, FourierPlane):
        width = settings.pitch * source.pitch / (wavelength * settings.focal_length)
        cells = max(settings.pixels) * min(math.ceil(PIECES * width), 8 * PIECES)
        passing = max(passing, TO_INTEGRATE_A_CELL * cells * max(rows, columns))
    kept = pattern + PER_KERNEL_SAMPLE * rows * columns * hops
    return _Need(stage, end, (rows, columns), kept, passing)
