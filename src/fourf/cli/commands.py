"""The `fourf` program, with its commands demo, new, check, train, eval, predict and tolerance."""

from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

import fourf
from fourf.cli import text_output
from fourf.cli.export_and_import_commands import export, import_masks
from fourf.cli.lab_commands import lab
from fourf.cli.report_command import report
from fourf.cli.reproduce_command import reproduce
from fourf.cli.shared_options import (
    Channel,
    Data,
    Design,
    Device,
    Force,
    Json,
    Noise,
    NoTwin,
    OptionalDesign,
    Oversample,
    Plot,
    Run,
    Set,
    Split,
    Twin,
    function_arguments,
    option,
)
from fourf.cli.sweep_command import sweep
from fourf.cli.text_output import print_result, print_table

app = typer.Typer(
    help="Design, train and check free-space optical neural networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(lab, name="lab")


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"fourf {metadata.version('fourf')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None: ...


@app.command()
def demo(
    out: Annotated[
        Path | None,
        option("RUN", "A new folder. By default the first free one of runs/demo, runs/demo-2 ..."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Train a small ODCNN on digits, and draw its masks and light."""
    from fourf.cli.progress_bars import TrainingBar

    with TrainingBar() as bar:
        result = fourf.demo(out, bar)
    print_result(result, as_json, text_output.print_demo)


@app.command()
def new(
    preset: Annotated[
        str | None, typer.Argument(metavar="[PRESET]", help="The preset to print.")
    ] = None,
) -> None:
    """Print a preset's commented design file, or list the presets."""
    if preset is None:
        print_table(list(fourf.presets().items()))
    else:
        typer.echo(fourf.new(preset), nl=False)


@app.command()
def check(
    design: Design,
    data: Data = None,
    channel: Channel = None,
    overrides: Set = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Say whether a design will work, and give its budget."""
    checked = fourf.check(**function_arguments(locals()))
    if plot is not None and checked.budget is not None:
        fourf.plot_bench(checked, plot)
    print_result(checked, as_json, text_output.print_check)
    raise typer.Exit(0 if checked.ok else 1)


@app.command()
def train(
    out: Annotated[Path, option("RUN", "A new folder for the run.")],
    design: OptionalDesign = None,
    data: Data = None,
    channel: Channel = None,
    steps: Annotated[
        int | None, option("N", "The training steps, in place of the design's.")
    ] = None,
    seed: Annotated[int | None, option("N", "The seed, in place of the design's.")] = None,
    overrides: Set = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run in --out, or start it.")
    ] = False,
    init: Annotated[Path | None, option("RUN", "Start from the weights of this run.")] = None,
    force: Force = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Check a design and train it."""
    arguments = function_arguments(locals(), "design")
    from fourf.cli.progress_bars import TrainingBar

    if design is None and not resume:
        raise fourf.FourfError("name a design to train, like odcnn; `fourf new` lists the presets")
    with TrainingBar() as bar:
        run = fourf.train(design or out, **arguments, callback=bar)
    if not run.progress.history:
        origin = "imported" if run.progress.untrained else "saved from Python"
        problem = f"{out} was {origin}, and has no training to resume"
        raise fourf.FourfError(problem, f"train into a new folder with --init {out}")
    work = "Training" if run.progress.ridge else "{step} steps"
    text_output.print_run(run, as_json, work + " took {seconds:.0f} s. The run is in {run}")


@app.command("eval")
def evaluate(
    run: Run,
    data: Data = None,
    channel: Channel = None,
    oversample: Oversample = None,
    split: Split = "test",
    noise: Noise = True,
    errors: Annotated[
        list[str] | None,
        typer.Option(
            "--draw", metavar="ERROR=SIZE", help="Draw an error at random, like layer.shift=8um."
        ),
    ] = None,
    overrides: Set = None,
    twin: Twin = None,
    no_twin: NoTwin = False,
    force: Force = False,
    plot: Plot = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Score a run on a whole split, by default the test split."""
    scored = fourf.evaluate(**function_arguments(locals()))
    if plot is not None:
        fourf.plot_light_path(run, plot, data, False if no_twin else twin, channel)
    print_result(scored, as_json, text_output.print_evaluation)


@app.command()
def predict(
    run: Run,
    images: Annotated[
        list[Path] | None, typer.Argument(metavar="IMAGE...", help="The image files.")
    ] = None,
    channel: Channel = None,
    out: Annotated[Path, option("DIR", "Where a run that forms pictures saves them.")] = Path(),
    oversample: Oversample = None,
    noise: Noise = True,
    overrides: Set = None,
    twin: Twin = None,
    no_twin: NoTwin = False,
    force: Force = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Give the class, the values or the picture for image files."""
    found = fourf.predict(**function_arguments(locals()))
    if not found:
        raise fourf.FourfError("name one or more image files after the run")
    print_result(found, as_json, text_output.print_predictions)


app.command()(report)


@app.command()
def tolerance(
    run: Run,
    data: Data = None,
    channel: Channel = None,
    images: Annotated[
        int, option("N", "How many validation images score each size of an error.")
    ] = 1000,
    oversample: Oversample = None,
    noise: Noise = True,
    only: Annotated[
        list[str] | None,
        option("NAME", "Study only this element or error, like layer or layer.shift."),
    ] = None,
    twin: Twin = None,
    no_twin: NoTwin = False,
    force: Force = False,
    plot: Plot = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Rank the errors of a bench by how small they must be."""
    arguments = function_arguments(locals())
    from fourf.cli.progress_bars import counting

    with counting("errors") as progress:
        study = fourf.tolerance(**arguments, progress=progress)
    print_result(study, as_json, text_output.print_tolerance)
    if plot is not None:
        fourf.plot_tolerance(study, plot)


app.command()(sweep)
app.command()(reproduce)
app.command("export")(export)
app.command("import")(import_masks)
