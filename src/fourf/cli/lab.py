"""The `fourf lab` commands."""

from pathlib import Path
from typing import Annotated

import typer

import fourf
from fourf.cli import show
from fourf.cli.options import Json, Plot

lab = typer.Typer(
    help="Work with measurements from the bench.", no_args_is_help=True, rich_markup_mode=None
)


@lab.command("fit-absorber")
def fit_absorber(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Two columns: without the cell, and with it.")
    ],
    law: Annotated[str, typer.Option(metavar="thin|thick")] = "thin",
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Fit an absorber's optical depth and saturation."""
    fit = fourf.fit_absorber(file, law)
    if plot is not None:
        fourf.plot_absorber_fit(fit, plot)
    show.result(fit.summary(), as_json, show.absorber)
