"""The `fourf report` command."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fourf
from fourf.cli.shared_options import (
    Channel,
    Data,
    Device,
    Force,
    Json,
    Noise,
    NoTwin,
    Oversample,
    Twin,
    function_arguments,
    option,
)
from fourf.cli.text_output import describe_sampling, on_a_twin, percent, print_result, print_table

if TYPE_CHECKING:
    from fourf.reporting.result_types import Report


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="The folders of runs.")],
    out: Annotated[Path, option("FILE.html", "The page. Its figures go in FILE-figures.")],
    data: Data = None,
    channel: Channel = None,
    oversample: Oversample = None,
    noise: Noise = True,
    controls: Annotated[
        bool, typer.Option(help="Train electronic networks on the same input, to compare.")
    ] = True,
    twin: Twin = None,
    no_twin: NoTwin = False,
    force: Force = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Write one page of figures for one run or several."""
    arguments = function_arguments(locals())
    import loky

    from fourf.reporting.figure_rendering import rendering_on

    cores = 1 if os.environ.get("OMP_NUM_THREADS") == "1" else loky.cpu_count()
    with rendering_on(spare_cores=cores - 1):  # they get ready while PyTorch is imported
        from fourf.cli.progress_bars import counting

        with counting("runs") as progress:
            written = fourf.report(**arguments, progress=progress)
    print_result(written, as_json, _print_report)


def _print_report(written: "Report") -> None:
    """Print a table of the runs for each primary metric, and say where the page is."""
    from fourf.reporting.result_tables import control_names, format_estimate

    for metric in dict.fromkeys(run.primary_metric for run in written.runs):
        runs = [run for run in written.runs if run.primary_metric == metric]
        names, rows = control_names(runs), []
        for run in runs:
            standard = run.standard_metric  # the controls are scored in this
            label = f"{standard.label} " * (standard != metric)
            rivals = {each.name: label + standard.show(each.figure.value) for each in run.controls}
            own = f"{format_estimate(run.figure, metric.form(), metric.scale)} {metric.unit}"
            efficiency = percent(run.efficiency.value)
            others = (rivals.get(name, "") for name in names)
            how = describe_sampling(vars(run)) + "," * run.twin + on_a_twin(run.twin)
            rows.append((run.name, own, efficiency, *others, how))
        print_table([("run", f"simulated test {metric.label}", "efficiency", *names, ""), *rows])
    typer.echo(f"The report is {written.page}, and its figures are also in {written.figures}")
