"""The tolerance study, which finds how much each error of a bench costs its primary metric."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from fourf.analysis.channel_figures import OF_EACH_CHANNEL, chosen_channel, mean_result
from fourf.analysis.data_and_design_of_run import data_for
from fourf.analysis.evaluation import prepare_to_score
from fourf.analysis.mean_metrics_over_split import mean_metrics
from fourf.data import DataSource
from fourf.exceptions import FourfError, suggestion
from fourf.kernels.compute_devices import DeviceName, compute_device
from fourf.nn import Network
from fourf.nn.bench_errors import ERROR_KINDS, errors_meant_by, word_for_error
from fourf.nn.element import Element
from fourf.runs import Run, RunSource, open_run
from fourf.tasks import task_for
from fourf.tasks.primary_metric import PrimaryMetric, ScoredResult
from fourf.twins import TwinChoice, on_twin

STRIDE = 3
STRIDES = 6
"""The search multiplies or divides an error's typical size by `STRIDE` at most this often."""
SIZES_WITHIN = 12
"""The number of errors, spread evenly up to a size, over which the mean cost is taken."""
SHARES_LOST = {"falloff": 1, "power": -1, "optical_depth": -1, "scale": -1}
"""The errors that take away a share of something which cannot be negative, each with that sign."""
STANDARD_ERRORS = 2
"""A loss of fewer standard errors is put down to chance, even if it is a point or more."""
GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Sensitivity:
    """A record of how much one error of one element, such as a shift, worsens the metric.

    Sizes are in SI units, or are fractions of the designed value.

    Attributes:
        element: The element's name, such as ``layer 2``.
        error: The kind of error, such as ``shift``.
        unit: The unit of its sizes, or an empty string for a fraction.
        typical: An estimate of its size on a bench that is aligned by hand.
        typical_cost: What the primary metric loses on average, to errors that are spread evenly
            up to the typical size.
        one_point: The smallest size that costs the metric one point (0.5 dB for a picture), or
            None if no size that was tried does.
        curve: Pairs of a size and the worst metric that was found for errors up to that size.
    """

    element: str
    error: str
    unit: str
    typical: float
    typical_cost: float
    one_point: float | None
    curve: list[tuple[float, float]]


@dataclass(frozen=True)
class Tolerance(ScoredResult):
    """The result of a tolerance study: how much each bench error worsens a run's metric.

    It is simulated on validation images. Its own metric is that of the bench with no error.

    Attributes:
        images: The number of images behind each point.
        oversample: The samples of the light along each pixel.
        errors: Each error's `Sensitivity`, with the smallest margin first.
        converged: Whether twice the samples give the same figure, or None if they were given.
        noise: Whether shot and read noise were drawn.
        twin: Whether the bench was a twin, to whose own errors each one was then added.
        channels: For several tasks, each one's `Tolerance` by name. Its own metric is then the
            mean, and each of its `errors` is that of the channel which bears it least.
    """

    images: int
    oversample: int
    errors: list[Sensitivity]
    converged: bool | None = None
    noise: bool = True
    twin: bool = False
    channels: "dict[str, Tolerance] | None" = field(default=None, metadata=OF_EACH_CHANNEL)


def tolerance(
    run: RunSource,
    data: DataSource | None = None,
    *,
    channel: str | None = None,
    images: int = 1000,
    oversample: int | None = None,
    noise: bool = True,
    only: Sequence[str] = (),
    twin: TwinChoice = None,
    force: bool = False,
    device: DeviceName = None,
    progress: Callable[[int, int], None] | None = None,
) -> Tolerance:
    """Simulate a run with each bench error in turn, such as a shift, and return a `Tolerance`.

    The result says how large each error may be, and how much one of typical size worsens the
    metric.

    Args:
        run: A run, or the path of its folder.
        data: A data set's name, path or object, in place of the run's own.
        channel: Of a run with several tasks, the one to study. By default, each in turn.
        images: The number of validation images for each point. They are shared evenly between
            the two signs of an error, and the two axes of a shift.
        oversample: Samples of the light along each pixel. By default, as many as it needs.
        noise: Whether to draw seeded shot and read noise.
        only: Elements or kinds of error to study, such as ``"layer"``, ``"shift"`` or
            ``"layer.shift"``. By default, all.
        twin: A `Twin`, its file or a calibrated run, on whose bench to simulate. By default it is
            the one that the run holds, if any. With False the bench is flawless.
        force: Whether to study a bench in which the check finds an error.
        device: The torch device to compute on. By default a GPU, if there is one.
        progress: Is called with the number of errors that are done, and the number of all.
    """
    run, device = chosen_channel(open_run(run, data), channel, data), compute_device(device)
    if run.design.channels:
        options: dict[str, Any] = {"images": images, "oversample": oversample, "noise": noise}
        return _of_each_channel(
            run, progress, **options, only=only, twin=twin, force=force, device=device
        )
    run = on_twin(run, twin)
    if images < 4:
        raise FourfError(f"{images} images are too few to compare errors", "use 1000 or so")
    network, dataset = run.network().to(device), data_for(run, data)
    sites, results = _sites(network, [only] if isinstance(only, str) else only), []
    split, task = dataset.validation, task_for(run.design.task)
    sampling = prepare_to_score(
        network,
        run.design,
        dataset,
        oversample=oversample,
        noise=noise,
        force=force,
        run=run if data is None else None,
        whole_split=False,
    )
    metric = task.primary_metric

    def scored(benches: list[dict[str, float]]) -> tuple[float, Tensor]:
        """Return the metric, and each image's own value of it if it has any."""
        each: list[Tensor] = []

        def keep(_: Any, metrics: dict[str, Tensor]) -> None:
            each.append(metrics.get(metric.name, torch.empty(0)).double())

        means = mean_metrics(network, task, split, images, benches, keep)
        return task.summarise(means)[metric.name], torch.cat(each)

    nominal, aligned = scored([{}])
    for done, (element, kind) in enumerate(sites):
        if progress is not None:
            progress(done, len(sites))
        names = [f"{element.name}.{each}" for each in errors_meant_by(kind)]

        def figure(sizes: list[float], names: list[str] = names) -> tuple[float, float]:
            ways = [(name, sign) for name in names for sign in (1, -1)]
            benches = [
                {ways[n % len(ways)][0]: ways[n % len(ways)][1] * sizes[n % len(sizes)]}
                for n in range(max(len(sizes), len(ways)))
            ]
            value, each = scored(benches)
            is_paired = each.shape == aligned.shape and len(each) > 1
            return value, (each - aligned).std().item() / len(each) ** 0.5 if is_paired else 0.0

        described = element.error_kind(errors_meant_by(kind)[0], network)
        sizes = described.typical, described.limit * _share_left(element, kind)
        results.append(_study(element, kind, *sizes, metric, nominal, figure))
    results.sort(key=_margin)
    return Tolerance(
        min(images, len(split)),
        sampling.oversample,
        results,
        sampling.converged,
        noise,
        network.twin is not None,
        **Tolerance.metric_fields(metric, {metric.name: nominal}),
    )


def _margin(error: Sensitivity) -> tuple[float, float]:
    return (error.one_point or math.inf) / error.typical, -error.typical_cost


def _of_each_channel(
    run: Run, progress: Callable[[int, int], None] | None, **options: Any
) -> Tolerance:
    names, studies = run.design.channel_names, dict[str, Tolerance]()

    def report(done: int, total: int) -> None:
        if progress is not None:
            progress(len(studies) * total + done, len(names) * total)

    for name in names:
        studies[name] = tolerance(run, channel=name, progress=report, **options)
    metric, tightest = studies[names[0]].primary_metric, dict[tuple[str, str], Sensitivity]()
    alike = (study.errors for study in studies.values() if study.primary_metric == metric)
    for each in sorted(itertools.chain(*alike), key=_margin):
        tightest.setdefault((each.element, each.error), each)
    return mean_result(studies, errors=list(tightest.values()))


def _sites(network: Network, only: Sequence[str]) -> list[tuple[Element[Any], str]]:
    sites = [
        (element, kind)
        for element in network.elements
        for kind in dict.fromkeys(map(word_for_error, element.error_kinds))
    ]
    words = [
        (each.name, each.kind, kind, f"{each.name}.{kind}", f"{each.kind}.{kind}")
        for each, kind in sites
    ]
    known = dict.fromkeys(word for names in words for word in names)
    for word in only:
        if word not in known:
            raise FourfError(f"no element or error is called {word!r}", suggestion(word, known))
    return [
        site for site, names in zip(sites, words, strict=True) if not only or set(only) & set(names)
    ]


def _share_left(element: Element[Any], kind: str) -> float:
    """Return the share of a quantity, such as the power, that a twin's own error has left of it."""
    if kind not in SHARES_LOST or kind not in element.errors:
        return 1.0
    return min(1.0, 1 - SHARES_LOST[kind] * element.errors[kind].item())


def _sizes_within(size: float) -> list[float]:
    """Return error sizes spread up to this one, at uneven steps that no mask's period matches."""
    return [size * (n + (0.5 + n * GOLDEN) % 1) / SIZES_WITHIN for n in range(SIZES_WITHIN)]


def _study(
    element: Element[Any],
    kind: str,
    typical: float,
    largest: float,
    metric: PrimaryMetric,
    nominal: float,
    figure: Callable[[list[float]], tuple[float, float]],
) -> Sensitivity:
    """Return the `Sensitivity` to one error, with the smallest size that costs one point.

    `figure` gives the metric for a mixture of error sizes, and the standard error of its change.
    """
    typical, found, doubtful = min(typical, largest), {0.0: nominal}, set[float]()
    mean_within = functools.cache(lambda size: figure(_sizes_within(size)))

    def cost(value: float) -> float:
        return metric.cost(nominal, value)

    def is_too_low(value: float) -> bool:
        return cost(value) >= metric.point - 1e-9

    def beyond_chance(size: float, value: float, standard_error: float) -> float:
        """Return the value, unless it fails only as chance might: any change turns close calls."""
        if is_too_low(value) and cost(value) < STANDARD_ERRORS * standard_error:
            doubtful.add(size)
            return nominal
        return value

    def fails(size: float) -> bool:
        if size not in found:
            found[size] = beyond_chance(size, *figure([size]))
        return is_too_low(found[size])

    def bracket() -> tuple[float, float]:
        high = min(filter(fails, found), default=math.inf)
        return max(each for each in found if each < high), high

    def count_smaller_errors(size: float) -> None:
        """Charge a size with the mean cost of smaller errors, in case it is harmless by luck."""
        fails(size)
        found[size] = max(found[size], beyond_chance(size, *mean_within(size)), key=cost)

    count_smaller_errors(typical)
    while True:
        size, too_large = typical, fails(typical)
        for _ in range(STRIDES):
            size = size / STRIDE if too_large else min(size * STRIDE, largest)
            if fails(size) != too_large:
                break
        low, high = bracket()
        if 2 * low < high < math.inf:  # a narrower bracket is interpolated
            fails(math.sqrt(low * high) or high / 2)
        low, high = bracket()
        if low > 0:
            count_smaller_errors(low)
        if not fails(low):
            break
    one_point = None
    if high < math.inf:
        low = max(size for size in found if size <= low and size not in doubtful)
        # The figure is flat about the design, so the loss is taken to grow with the square.
        share = (metric.point - cost(found[low])) / metric.cost(found[low], found[high])
        one_point = math.sqrt(low**2 + min(share, 1) * (high**2 - low**2))
    sizes = sorted(found)
    worst = itertools.accumulate(map(found.get, sizes), functools.partial(max, key=cost))
    dimension = ERROR_KINDS[errors_meant_by(kind)[0]].dimension
    unit = "" if dimension is None else dimension.unit
    return Sensitivity(
        element.name,
        kind,
        unit,
        typical,
        cost(mean_within(typical)[0]),
        one_point,
        list(zip(sizes, worst, strict=True)),
    )
