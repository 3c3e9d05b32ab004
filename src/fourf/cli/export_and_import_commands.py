"""The `fourf export` and `fourf import` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fourf
from fourf.cli import text_output
from fourf.cli.shared_options import (
    Channel,
    Data,
    Force,
    Json,
    Noise,
    NoTwin,
    Oversample,
    Run,
    Set,
    Split,
    Twin,
    function_arguments,
    option,
)
from fourf.cli.text_output import on_a_twin, percent, print_result, print_table
from fourf.units import count_images

if TYPE_CHECKING:
    from fourf.exporting.exporter import Export

NOTABLE_LOSS = 0.5
"""Advice is printed if exporting costs more than this share of what a tolerance allows."""


def export(
    run: Run,
    format: Annotated[str, option("dmd|slm|stl|gds|npz", "The kind of files to write.")],
    out: Annotated[Path, option("DIR", "A new folder for the files.")],
    twin: Twin = None,
    no_twin: NoTwin = False,
    bench: Annotated[
        Path | None, option("FILE", "A bench file, for its devices and what alignment found.")
    ] = None,
    part: Annotated[
        str | None, option("NAME", "A device, like pluto-2. By default the design's, or ideal.")
    ] = None,
    mirror: Annotated[
        list[str] | None,
        option("PLANE", "Flip the files of this plane or kind left to right, like layer-2."),
    ] = None,
    inputs: Annotated[
        int | None, option("N", "For dmd and slm: how many input images to write. By default 100.")
    ] = None,
    image: Annotated[
        str | None,
        option("png|bmp|csv", "For dmd and slm: the type of the images. By default png."),
    ] = None,
    surround: Annotated[
        str | None,
        option(
            "grating|flat|aperture",
            "For dmd and slm: what lies round each pattern. By default a grating.",
        ),
    ] = None,
    curve: Annotated[
        list[Path] | None,
        option("FILE", "For slm: a table of the measured phase of each grey level."),
    ] = None,
    flatness: Annotated[
        list[Path] | None,
        option("FILE", "For slm: a map of the panel's own phase, which is taken off."),
    ] = None,
    correction: Annotated[
        list[Path] | None,
        option("FILE", "For slm: the maker's correction, which is added as it is."),
    ] = None,
    unit: Annotated[
        str | None,
        option(
            "rad|deg|waves|nm", "For slm: the unit of those maps, or any length. By default rad."
        ),
    ] = None,
    carrier: Annotated[
        float | None,
        option("PIXELS", "For slm: the period of a blazed grating along the rows, from 2 pixels."),
    ] = None,
    levels: Annotated[
        int | None,
        option(
            "N",
            "For slm, stl and gds: the levels of phase. By default the part's, "
            "or else 256, 4,096 and 8.",
        ),
    ] = None,
    index: Annotated[
        float | None,
        option(
            "N",
            "For stl and gds: the refractive index. By default the part's, "
            "or else fused silica's, or 1.7227 for waves over 100 um.",
        ),
    ] = None,
    base: Annotated[
        str | None,
        option(
            "LENGTH",
            "For stl and gds: the thickness under the lowest pixels. "
            "By default the plate's, or else 0.5 mm.",
        ),
    ] = None,
    data: Data = None,
    channel: Channel = None,
    split: Split = "test",
    images: Annotated[
        int | None, option("N", "Score the files on only the first N images of the split.")
    ] = None,
    oversample: Oversample = None,
    noise: Noise = True,
    force: Force = False,
    overrides: Set = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Finish a stopped export, as running it again does.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write a run's masks for the hardware, and simulate the files."""
    result = fourf.export(**function_arguments(locals(), "resume"))
    print_result(result, as_json, _print_export)


def import_masks(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="An export's folder, a design or a run.")
    ],
    out: Annotated[Path, option("RUN", "A new folder for the run.")],
    masks: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[MASK]...", help="Images, arrays, STL or GDS, in the light's order."
        ),
    ] = None,
    unit: Annotated[
        str | None, option("UNIT", "rad, deg or waves for phases; m, mm, um or nm for heights.")
    ] = None,
    levels: Annotated[int | None, option("N", "Read whole numbers as N even levels.")] = None,
    weights: Annotated[
        Path | None, option("FILE", "An .npz file with the weights of an electronic layer.")
    ] = None,
    data: Data = None,
    overrides: Set = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Make a run from an export, or from a design and files of masks."""
    run = fourf.import_masks(**function_arguments(locals()))
    text_output.print_run(run, as_json, "The run is in {run}")


def _print_export(done: "Export") -> None:
    """Print the scores of a run and of its exported files, with advice if the files do worse."""
    metric = done.primary_metric
    scored = f"{done.data}, {count_images(done.images, done.split)}"
    where = on_a_twin(done.twin)
    if done.bench_figure is not None:
        measured = count_images(done.bench_images or 0, "validation")
        typer.echo(
            f"Measured on the {'virtual ' * done.virtual}bench: {metric.label} "
            f"{metric.show(done.bench_figure)}, on {measured}."
        )
        where = where or " on a flawless bench, which is not the one that was measured,"
    typer.echo(f"{scored}, simulated{where} at oversample {done.oversample}:")
    rows = [
        (
            f"{channel}: " * bool(channel) + name,
            own.primary_metric.show(figure),
            percent(efficiency),
        )
        for channel, own in (done.channels or {"": done}).items()
        for name, figure, efficiency in (
            ("the run", own.run_figure, own.run_efficiency),
            ("its files", own.figure, own.efficiency),
        )
    ]
    print_table([("", metric.label, "efficiency"), *rows])
    files = [*done.files, *([f"{done.inputs} inputs"] if done.inputs else [])]
    typer.echo(
        f"Wrote {', '.join(files) or 'the design and its weights'}. Start with {done.build_sheet}"
    )
    if not where and metric.cost(done.run_figure, done.figure) > NOTABLE_LOSS * metric.point:
        if done.stray_light:
            typer.echo(
                "Light from round the patterns reaches the readout. `--surround aperture` gives "
                "the figure with an aperture at each plane."
            )
        floor = f" --set task.efficiency_floor={done.efficiency:.2g}"
        is_dimmer = done.efficiency < done.run_efficiency / 2  # the old floor is out of reach
        typer.echo(
            "Training on the device can win the loss back: `fourf import DIR --out RUN`, and then "
            f"`fourf train RUN --init RUN --out NEW{floor if is_dimmer else ''}`."
        )
