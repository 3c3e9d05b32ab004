"""The `fourf reproduce` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fourf
from fourf import units
from fourf.cli.shared_options import Device, Json, Oversample, function_arguments, option
from fourf.cli.text_output import percent, print_result, print_table

if TYPE_CHECKING:
    from fourf.workflows.paper_claim_tests import Arm
    from fourf.workflows.paper_reproduction import Reproduction, RowResult

LABELS = {
    "simulated": "simulation",
    "raw": "virtual bench, no mapping",
    "mapped": "virtual bench, with mapping",
}


def reproduce(
    paper: Annotated[str, typer.Argument(metavar="ocnn|odcnn", help="The paper.")],
    out: Annotated[Path, option("DIR", "The folder that holds a run for each row.")] = Path(
        "runs/papers"
    ),
    quick: Annotated[bool, typer.Option("--quick", help="Train every row only briefly.")] = False,
    only: Annotated[
        list[str] | None, option("NAME", "A row, a pattern like 'd2nn-*', a group or a claim.")
    ] = None,
    no_training: Annotated[
        bool, typer.Option("--no-training", help="Only print what is finished.")
    ] = False,
    oversample: Oversample = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Train a paper's networks by its recipe, and print its figures beside ours."""
    arguments = function_arguments(locals(), "no_training")
    from fourf.cli.progress_bars import titled_bars

    watch = titled_bars("the same command goes on")
    done = fourf.reproduce(**arguments, training=not no_training, watch=watch)
    print_result(done, as_json, _print_reproduction)


def _print_reproduction(done: "Reproduction") -> None:
    """Print our accuracies beside the paper's, and whether each of its claims held."""
    typer.echo(done.title)
    listed = [row for row in done.rows if row.step < row.steps or row.accuracy is not None]
    if listed:
        typer.echo("\nSimulated, on the test split, with noise:")
        head = ("row", "group", "paper, %", "ours, %", "gap", "efficiency", "steps", "")
        print_table([head, *map(_row_cells, listed)])
    if untested := len(done.rows) - len(listed):
        typer.echo(f"\nFinished rows that serve only the claims, with no test figure: {untested}")
    if done.bench:
        _print_bench_tables(done)
    if done.claims:
        typer.echo("\nClaims, on the validation split, in % ± one standard error:")
    for claim in done.claims:
        typer.echo(f"\n{claim.statement} ({claim.name}): {claim.outcome}")
        print_table([_arm_cells(arm) for arm in claim.arms])
    if done.quick:
        typer.echo("\nThese quick runs are too short to confirm or refute the paper.")


def _print_bench_tables(done: "Reproduction") -> None:
    """Print the OCNN paper's Table 1 beside ours, and the effect of the caesium cell."""
    first = done.bench[0]
    typer.echo(
        f"\nTable 1 in %, with the paper's in brackets. Ours are of {first.images} test images, "
        f"and the mapping of {first.frames} training frames:"
    )
    rows = [
        (
            label,
            *(f"{100 * c.ours[row]:.2f} ({100 * (c.published[row] or 0):.2f})" for c in done.bench),
        )
        for row, label in LABELS.items()
    ]
    print_table([("", *(each.column for each in done.bench)), *rows])
    if done.cell:
        power = units.power.show(done.cell[0].laser_power)
        typer.echo(f"\nThe cell in against the cell out, both at {power}, ± one standard error:")
        effects = [
            (LABELS[c.row], f"{100 * c.gain:+.2f} ± {100 * c.error:.2f} points", c.verdict)
            for c in done.cell
        ]
        print_table(effects)


def _arm_cells(arm: "Arm") -> tuple[str, ...]:
    effort = f"{arm.steps} steps, {arm.seeds} seed{'s' * (arm.seeds > 1)}"
    return f"  {arm.label}", f"{100 * arm.accuracy:.2f} ± {100 * arm.error:.2f}", effort


def _row_cells(row: "RowResult") -> tuple[str, ...]:
    notes = ["shorter run"] * row.shorter + ["not all-optical"] * (row.all_optical is False)
    if row.oversample is not None:
        notes.append(f"oversample {row.oversample}" + " (NOT converged)" * (row.converged is False))
    if row.step < row.steps:
        notes.append(f"at step {row.step}" if row.step else "not started")
    paper, ours = row.published, row.accuracy
    return (
        row.name,
        row.group,
        "" if paper is None else f"{100 * paper:.2f}",
        "" if ours is None else f"{100 * ours:.2f}",
        "" if paper is None or ours is None else f"{100 * (ours - paper):+.2f}",
        "" if row.efficiency is None else percent(row.efficiency),
        str(row.steps),
        ", ".join(notes),
    )
