"""Writing a run's files for the bench, reading them back and scoring them."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from fourf.analysis.channel_figures import (
    OF_EACH_CHANNEL,
    each_channel,
    finest_sampling,
    mean_result,
)
from fourf.analysis.check import examine, refuse_errors
from fourf.analysis.data_and_design_of_run import (
    data_for,
    design_with_overrides,
    level_batch,
    level_images,
    refuse_unknown_split,
)
from fourf.analysis.evaluation import given_sampling, use_sampling
from fourf.analysis.light_and_power_budget import budget_of
from fourf.analysis.mean_metrics_over_split import score
from fourf.analysis.open_with_sample_images import NetworkWithImages, trace_few_images
from fourf.analysis.sampling_convergence import Sampling, checked_oversample, sampling_for_figures
from fourf.data import Dataset, DataSource
from fourf.design.schema import Design
from fourf.exceptions import FourfError
from fourf.exporting.atomic_folder import refuse_unless_free, staged
from fourf.exporting.build_sheet import build_sheet
from fourf.exporting.formats_and_options import Format, Options
from fourf.exporting.manifest import MANIFEST, SHEET
from fourf.exporting.measured_bench import MeasuredBench
from fourf.exporting.optional_libraries import extra
from fourf.exporting.read_masks import read_export
from fourf.exporting.simulate_whole_panels import Frames, network_showing
from fourf.exporting.write_masks import MaskWriter
from fourf.nn import BenchTrace, Finding, Network
from fourf.runs import Run
from fourf.runs.datasets_for_runs import own_data
from fourf.tasks import task_for
from fourf.tasks.primary_metric import OF_SOME_TASKS, ScoredResult
from fourf.twins import on_twin

MEASURED_FIELDS = ("bench_figure", "bench_images", "virtual")
LIBRARIES = {"stl": "trimesh", "gds": "gdstk"}


@dataclass(frozen=True)
class Export(ScoredResult):
    """A record of what `export` wrote, with simulated scores of those files and of the run.

    Attributes:
        accuracy, nrmse, psnr: The task's figure, for the files as they were read back.
        run_accuracy, run_nrmse, run_psnr: The same for the run's own masks, on the bench that they
            trained on or on the twin.
        folder: Where the files are.
        format: Their format.
        files: The names of the masks' files, in the order of the light.
        inputs: How many input images were written.
        build_sheet: The path of the build sheet.
        efficiency, run_efficiency: The fraction of the light leaving the input that is put to use.
        images: How many images were scored.
        data, split: The names of the data set and of its split.
        oversample: The samples of the light along each pixel, for the files' figure.
        noise: Whether shot and read noise were drawn.
        stray_light: Whether the panel round the patterns changes the readings.
        twin: Whether both figures were simulated on a twin.
        bench_figure: For a calibration, the task's figure as it was measured on the bench.
        bench_images: The number of validation images behind that.
        virtual: Whether that bench was itself simulated.
        channels: For several tasks, each one's `Export` by name. Its own figures are the means.
    """

    run_accuracy: Any = field(default=None, kw_only=True, metadata=OF_SOME_TASKS)
    run_nrmse: Any = field(default=None, kw_only=True, metadata=OF_SOME_TASKS)
    run_psnr: Any = field(default=None, kw_only=True, metadata=OF_SOME_TASKS)
    folder: str
    format: str
    files: list[str]
    inputs: int
    build_sheet: str
    efficiency: float
    run_efficiency: float
    images: int
    data: str
    split: str
    oversample: int
    noise: bool
    stray_light: bool
    twin: bool = False
    bench_figure: float | None = None
    bench_images: int | None = None
    virtual: bool = False
    channels: "dict[str, Export] | None" = field(default=None, metadata=OF_EACH_CHANNEL)

    @property
    def run_figure(self) -> float:
        """The run's value of its task's primary metric."""
        return getattr(self, f"run_{self.primary_metric.name}")


def write_export(
    run: Run,
    kind: Format,
    choices: Options,
    folder: Path,
    measured: MeasuredBench | None,
    *,
    data: DataSource | None,
    split: str,
    images: int | None,
    oversample: int | None,
    noise: bool,
    overrides: Mapping[str, Any] | None,
    force: bool,
) -> Export:
    """Write and simulate a run's masks, or else the `measured` ones, as `fourf.export` says."""
    refuse_unless_free(folder, MANIFEST)
    checked_oversample(oversample)
    if images is not None and images < 1:
        raise FourfError(f"--images is 1 or more, not {images}")
    if kind.name in LIBRARIES:
        extra(LIBRARIES[kind.name])
    refuse_unknown_split(split)
    source, twin = (run, None) if measured is None else (measured.run, measured.twin)
    if measured is not None:
        measured.refuse_options(kind, choices, force)
        if measured.is_plain and "surround" not in choices.model_fields_set:
            choices = choices.model_copy(update={"surround": "flat"})
    dataset = own_data(run) if run.design.channels and not measured else data_for(run, data)
    design = design_with_overrides(source, overrides)
    own, lit = on_twin(run, twin or False).network(), level_batch(dataset)[0]
    trained = source.network_on(design, lit) if overrides else source.network() if measured else own
    trained.aligned |= measured is not None
    writer = MaskWriter.of(design, trained, kind, choices, measured)
    findings = [
        finding
        for shown, alone, its_data in each_channel(writer.network, writer.design, dataset)
        for finding in refuse_errors(shown, alone, level_images(its_data), force)
    ]
    sampling = given_sampling(oversample, run if data is None and not twin else None)
    sampling = use_sampling(own, sampling or _needed(own, design, dataset), noise)
    if writer.design != run.design and not twin:
        _fit_output_scales(writer.network, design, dataset, sampling.oversample)
    with staged(folder, MANIFEST, may_repeat=True) as staging:
        manifest = writer.write_masks(staging, lit, dataset.classes)
        sets = zip(design.channel_names or ("",), dataset.each_channel(), strict=True)
        inputs = [writer.write_inputs(staging, getattr(e, split), e.classes, n) for n, e in sets]
        design, network, from_files = read_export(staging.folder, manifest)
        network.aligned = trained.aligned
        bench, listed = _examine_files(network, design, dataset, lit)
        if twin is None:
            budget = budget_of(NetworkWithImages(design, network, lit, None, dataset), bench)
        else:
            design, from_files = twin.with_keys(design, from_files)
            twin.install(from_files)
            studied = NetworkWithImages(design, from_files, lit, None, dataset)
            budget = budget_of(studied, trace_few_images(from_files, lit))
        sampling = given_sampling(oversample, None) or _needed(from_files, design, dataset)
        frames = writer.frames(staging.folder, manifest, lit[:1]) if twin is None else None
        scorer = _FileScorer(choices, frames, split, images, sampling, noise)
        channels = each_channel(from_files, design, dataset)
        networks = zip(network.each_channel(), own.each_channel(), strict=True)
        results = [
            Export(
                **scorer.figures(*channel, stored, kept),
                folder=str(folder),
                format=kind.name,
                files=list(dict.fromkeys(manifest.masks.values())),
                inputs=written,
                build_sheet=str(folder / SHEET),
                twin=twin is not None,
                **{key: getattr(measured, key) for key in MEASURED_FIELDS if measured},
            )
            for channel, (stored, kept), written in zip(channels, networks, inputs, strict=True)
        ]
        result = _over_channels(results, design.channel_names)
        facts = {"findings": listed, "budget": budget, "classes": dataset.classes, "result": result}
        facts["channel_classes"] = [each.classes for each in dataset.each_channel()]
        sheet = build_sheet(writer, bench, manifest, measured=measured, **facts)
        staging.write(SHEET, sheet.encode())
        staging.write(MANIFEST, manifest.model_dump_json(indent=2).encode())
    for finding in (each for each in dict.fromkeys(findings) if each.severity == "warning"):
        warnings.warn(str(finding), stacklevel=3)
    return result


@dataclass(frozen=True)
class _FileScorer:
    """Scores a channel's exported files and the run's own masks on the same images.

    `frames` is None on a twin, whose masks have their margins, and which knows nothing beyond them.
    """

    choices: Options
    frames: Sequence[Frames | None] | None
    split: str
    images: int | None
    sampling: Sampling
    noise: bool

    def figures(
        self, files: Network, design: Design, dataset: Dataset, stored: Network, own: Network
    ) -> dict[str, Any]:
        """Return the simulated fields of an `Export`. A refitted readout is copied to `stored`."""
        task, probes = task_for(design.task), level_batch(dataset)
        use_sampling(files, self.sampling, self.noise)
        shown, stray_light = files, False
        if self.frames is not None:
            apertures = self.choices.surround == "aperture"
            shown, stray_light = network_showing(files, self.frames, task, probes, apertures)
        if self.choices.carrier:  # its other orders dim a picture too
            with torch.no_grad():
                task.fit_output_scale(shown, *probes, expose=False)
            stored.readout.load_state_dict(shown.readout.state_dict())
        scored, name = getattr(dataset, self.split), task.primary_metric.name
        after, before = (score(each, task, scored, self.images) for each in (shown, own))
        metrics = {name: after[name], f"run_{name}": before[name]}
        return {
            **Export.metric_fields(task.primary_metric, metrics),
            "efficiency": after["efficiency"],
            "run_efficiency": before["efficiency"],
            "images": min(len(scored), self.images or len(scored)),
            "data": dataset.name,
            "split": self.split,
            "oversample": shown.oversample,
            "noise": self.noise,
            "stray_light": stray_light,
        }


@torch.no_grad()
def _fit_output_scales(network: Network, design: Design, dataset: Dataset, oversample: int) -> None:
    """Fit each channel's white again, since a device that loses light only dims a picture."""
    network.oversample = oversample
    for shown, alone, its_data in each_channel(network, design, dataset):
        task_for(alone.task).fit_output_scale(shown, *level_batch(its_data), expose=False)
    network.oversample = 1


def _examine_files(
    network: Network, design: Design, dataset: Dataset, images: torch.Tensor
) -> tuple[BenchTrace, list[Finding]]:
    """Check a network that was read from its files, and return its trace and all its findings."""
    for element in network.elements:  # the sheet tells of the files alone, so it has no numbers
        element.label = element.name
    bench, findings = examine(network, design, images)
    for other, alone, its_data in each_channel(network, design, dataset)[1:]:
        findings += examine(other, alone, level_images(its_data))[1]
    return bench, list(dict.fromkeys(findings))


def _over_channels(results: list[Export], names: Sequence[str]) -> Export:
    """Return the result of a bench's one task, or the mean of its named channels' results."""
    if not names:
        return results[0]
    return mean_result(
        dict(zip(names, results, strict=True)),
        data=", ".join(each.data for each in results),
        images=sum(each.images for each in results),
        inputs=max(each.inputs for each in results),
    )


def _needed(network: Network, design: Design, dataset: Dataset) -> Sampling:
    """Return the sampling at which the figure of every channel has converged."""
    return finest_sampling(
        sampling_for_figures(own, task_for(alone.task), its_data)
        for own, alone, its_data in each_channel(network, design, dataset)
    )
