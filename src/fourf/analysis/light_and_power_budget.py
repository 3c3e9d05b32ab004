"""The budget of a bench: its optical losses, photons, frame rate and electrical power."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from fourf.analysis.mean_metrics_over_split import batch_size, mean_metrics, scoring_mode
from fourf.analysis.open_with_sample_images import (
    NetworkWithImages,
    few_images,
    network_with_images,
    trace_few_images,
)
from fourf.analysis.sampling_convergence import given_sampling, sampling_for_figures
from fourf.analysis.transmission_matrix import by_matrix
from fourf.data import DataSource
from fourf.design.files import DesignSource
from fourf.nn import BenchTrace, Illumination, Measurement, Network, StageTrace
from fourf.runs import Run
from fourf.tasks import task_for
from fourf.tasks.primary_metric import ScoredResult

PAPER_OPERATIONS = 1e16
TPU_V4_OPERATIONS = 275e12
"""Operations a second, from "Optical convolutional neural network with atomic nonlinearity"."""
SWEEP_IMAGES, FEWEST_SWEEP_IMAGES = 500, 50
SWEEP_SAMPLES = 2**27
"""Light that is simulated anew at each laser power gets only as many images as fill these."""
MOST_KEPT = 2**26
"""The most samples of light that are kept from one laser power to the next."""
POWERS = (1e2, 1e1, 3, 1, 0.3, 1e-1, *(10.0**-n for n in range(2, 13)))
"""The multiples of the laser's power at which a run is scored, until it falls to chance."""


@dataclass(frozen=True)
class StageLoss:
    stage: str
    passes: float
    """The fraction of the incoming power that the stage passes on."""
    watts: float
    drive: float | None = None
    """On a nonlinear stage, the typical intensity over that at which its curve bends."""


@dataclass(frozen=True)
class PowerPoint(ScoredResult):
    watts: float
    photons: float
    images: int


@dataclass(frozen=True)
class Budget:
    """A record of a bench's simulated losses, photons, speed and energy, for a few images."""

    images: str
    laser_power: float
    losses: list[StageLoss]
    saturating_power: float | None
    """The laser power in watts that saturates the last nonlinear stage, if any power does."""
    exposure: float
    photons: float
    """The number of photons on all the detectors in one exposure."""
    frame_rates: dict[str, float]
    frame_rate: float
    limited_by: str
    images_per_second: float
    consumers: dict[str, float]
    """The electrical power in watts of each part that states one. No computer is counted."""
    watts: float
    joules_per_image: float
    operations_per_second: float
    """The OCNN paper's count: the pixels of each mask times those of the pattern before it."""
    fft_operations_per_second: float
    """The operations a second that a computer would need to simulate the bench by FFTs."""
    accuracy_against_power: list[PowerPoint]
    """A trained run's metric at each laser power, on validation images and at a fixed exposure."""
    paper_operations_per_second: float = PAPER_OPERATIONS
    tpu_v4_operations_per_second: float = TPU_V4_OPERATIONS


def budget(
    source: DesignSource | Run,
    data: DataSource | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Budget:
    """Simulate a bench, and return a `Budget` of its losses, photons, frame rate and power.

    Args:
        source: A preset's name, a design, a run or a network.
        data: The images that light it, in place of its own.
        overrides: Dotted keys to change first, such as ``{"laser.power": "5 mW"}``.
    """
    studied = network_with_images(source, data, overrides)
    if studied.run is None:
        studied.network.set_levels(studied.images)
    return budget_of(studied, trace_few_images(studied.network, studied.images))


def budget_of(studied: NetworkWithImages, traced: BenchTrace) -> Budget:
    network, laser = studied.network, studied.design.laser
    exposure, traces = network.readout.exposure(laser.wavelength), [traced]
    if (turns := network.encoder.turns) > 1:
        traces = network.trace_turns(few_images(network, studied.images))
    rates = _frame_rates(network, exposure)
    slowest = min(rates, key=rates.__getitem__)
    rate = rates[slowest]
    consumers = {
        _name(element, part): watts
        for element in network.elements
        for part in element.parts
        if (watts := getattr(part, "electrical_power", None))
    }
    frames = network.stages.frames * turns
    connections, transforms = _operations(traced)
    return Budget(
        images=studied.dataset.name if studied.dataset else "blots",
        laser_power=network.encoder.beam.power,
        losses=_losses(traces),
        saturating_power=saturating_power(network, studied.images),
        exposure=exposure,
        photons=network.readout.photons(traces[0].illumination),
        frame_rates=rates,
        frame_rate=rate,
        limited_by=slowest,
        images_per_second=rate / frames,
        consumers=consumers,
        watts=sum(consumers.values()),
        joules_per_image=sum(consumers.values()) * frames / rate,
        operations_per_second=connections * rate,
        fft_operations_per_second=transforms * rate,
        accuracy_against_power=_power_sweep(studied),
    )


def saturating_power(network: Network, images: torch.Tensor) -> float | None:
    """Return the laser power in watts that saturates the last nonlinear stage, or None.

    At that power, the power-weighted median intensity on the stage is its saturation intensity.
    """
    stages = [
        stage for stage in network.all_stages if stage.response_scale and not stage.electronic
    ]
    if not stages or stages[-1].has_automatic_scale:
        return None
    from scipy import optimize  # slow to import

    @functools.cache  # the root finder asks again for both ends
    def excess(decades: float) -> float:
        with network.perturbed({"laser.power": 10**decades - 1}):
            return math.log10(
                max(_drive(trace_few_images(network, images)[stages[-1]]) or 0, 1e-30)
            )

    if excess(-9) * excess(9) > 0:
        return None
    return network.encoder.beam.power * 10 ** optimize.brentq(excess, -9, 9, xtol=1e-3)


def _drive(trace: StageTrace[Any]) -> float | None:
    """Return the typical intensity on a nonlinear stage over its saturation intensity, or None."""
    scale = None if trace.stage.electronic else trace.stage.response_scale
    return scale and trace.typical_intensity / scale


def _losses(traces: list[BenchTrace]) -> list[StageLoss]:
    """Return the power behind each element, summed over the traces of colours shown in turn."""
    network = traces[0].network
    behind: list[tuple[str, Any, float | None]] = [
        ("input", sum(trace.source.power for trace in traces), None)
    ]
    for stage in network.stages.stages_only:
        own = [trace[stage] for trace in traces]
        drive = max((each for each in map(_drive, own) if each is not None), default=None)
        behind.append((stage.name, sum(each.after.power for each in own), drive))
    behind.append(("readout", network.readout.total_power(traces[0].illumination), None))
    losses, watts = [], network.encoder.beam.power
    for name, powers, drive in behind:
        before, watts = watts, powers.mean().item()
        losses.append(StageLoss(name, watts / before if before else 0.0, watts, drive))
    return losses


def _name(element: Any, part: Any) -> str:
    panel = part is getattr(element.settings, "device", None) and element.settings.panel
    name = f"panel {panel}" if panel else element.name
    return f"{name} ({part.part})" if part.part else name


def _frame_rates(network: Network, exposure: float) -> dict[str, float]:
    """Return the highest frame rate of each part. A mask that never changes sets no limit."""
    frames, rates = network.stages.frames, {"exposure": 1 / exposure}
    sequences = [stage for stage in network.all_stages if stage.frames > 1 or stage.reads_input]
    for element in network.elements:
        changes = element in (network.encoder, network.readout) or element in sequences
        for part in element.parts if changes else ():
            if rate := getattr(part, "frame_rate", None):
                rates[_name(element, part)] = rate * (frames if element is network.encoder else 1)
    return rates


def _operations(traced: BenchTrace) -> tuple[float, float]:
    pixels, connections, transforms = math.prod(traced.network.encoder.settings.pixels), 0, 0.0
    for trace in traced.masks:
        connections += pixels * math.prod(own := trace.stage.settings.pixels)
        pixels = math.prod(trace.after.grid.shape if trace.stage.in_fourier_plane else own)
    for each in (each for each in traced.stages if each.stage.length):
        if padded := math.prod(each.stage.memory(each.plane, each.after.grid).transform or (0,)):
            transforms += padded * (10 * math.log2(padded) + 6)  # two transforms and a product
    return connections, transforms


def _power_sweep(studied: NetworkWithImages) -> list[PowerPoint]:
    if studied.run is None or studied.dataset is None or not len(studied.dataset.validation):
        return []
    if studied.network.untrained:
        return []
    network, laser, points = studied.network, studied.network.encoder.beam, []
    task, readout = task_for(studied.design.task), network.readout
    own = studied.run if studied.design == studied.run.design else None
    sampling = given_sampling(None, own, whole_split=False) or sampling_for_figures(
        network, task, studied.dataset, whole_split=False
    )
    split, few = studied.dataset.validation, few_images(network, studied.images)
    with scoring_mode(network, oversample=sampling.oversample):
        measure_at = _linear_measure(network, split.batch(slice(SWEEP_IMAGES))[0])
        largest = max(math.prod(plane.grid.shape) for plane in network.planes())
    affordable = SWEEP_IMAGES if measure_at else max(SWEEP_SAMPLES // largest, FEWEST_SWEEP_IMAGES)
    count, light = min(affordable, SWEEP_IMAGES, len(split)), None
    for factor in POWERS:
        with readout.dimmed(factor), network.perturbed({"laser.power": factor - 1}):
            with scoring_mode(network, noise=True, oversample=sampling.oversample):
                measure = measure_at(factor) if measure_at else None
                means = mean_metrics(network, task, split, count, measure=measure)
            figures = task.summarise(means)
            if light is None or not measure_at:
                with torch.no_grad():
                    light, lit_at = network.illumination(few, frame=0), factor
            photons = readout.photons(_scaled(light, factor / lit_at))
        name = task.primary_metric.name
        scored = PowerPoint.metric_fields(task.primary_metric, {name: figures[name]})
        points.append(PowerPoint(laser.power * factor, photons, count, **scored))
        if factor < 1 and task.is_near_chance(figures, studied.dataset):
            break
    return points


def _linear_measure(
    network: Network, images: torch.Tensor
) -> Callable[[float], Callable[[torch.Tensor], Measurement]] | None:
    """Simulate the images once, if their light only scales with the laser's power and can be kept.

    The result is then a function that, for a multiple of that power, measures each batch in order.
    """
    samples = len(images) * network.stages.frames * math.prod(network.planes()[-1].grid.shape)
    samples *= 2 * len(network.encoder.modes) if network.readout.reads_ports else 1
    if not network.linear or samples >= MOST_KEPT:
        return None
    size = batch_size(network)
    illuminate = by_matrix(network, images[:1], len(images), size) or network.illumination
    kept = []
    for batch in images.to(network.device).split(size):
        inputs, light = network.encoder.inputs(batch, network.oversample), illuminate(batch)
        kept.append((light, network.read(light, inputs)))

    def at(factor: float) -> Callable[[torch.Tensor], Measurement]:
        results = (
            replace(own, scores=network.readout(_scaled(light, factor))) for light, own in kept
        )
        return lambda _: next(results)

    return at


def _scaled(light: Illumination, factor: float) -> Illumination:
    ports = None if light.ports is None else factor**0.5 * light.ports
    return replace(light, intensity=factor * light.intensity, ports=ports)
