"""Accuracy before and after calibration, on five virtual benches that development never met.

    python benchmarks/lab/virtual_benches.py OUT RUN... [--seeds N...] [--images N] [--method NAME]

Each rehearsal is kept in OUT as it ends, and is not repeated. Seeds up to 115 are for development.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

from pydantic_core import to_json

import fourf
from fourf.runs.atomic_file_io import write_atomically

SEEDS = range(116, 121)
HEADINGS = (
    "run|seed|simulated, %|raw, %|calibrated, %|frames|masks, pixels|camera, samples|"
    "costliest fault|named|CPU seconds"
)


def rehearsed(run, seed, images, method):
    """The summary, with the processor's seconds for the alignment and the calibration alone."""
    began = {}
    rehearsal = fourf.rehearse(
        run,
        seed=seed,
        images=images,
        method=method,
        report=lambda step: began.setdefault(step, time.process_time()),
    )
    seconds = began["scoring the calibrated bench"] - began["measuring the camera"]
    return {**rehearsal.summary(), "seconds": seconds}


def costliest(faults):
    return f"{faults[0]['element']} {faults[0]['error']}" if faults else ""


def accuracies(rows):
    names = ("simulated", "raw", "calibrated")
    return [f"{100 * statistics.fmean(row[name] for row in rows):.1f}" for name in names]


def cells(row):
    truth, named = costliest(row["hidden_faults"]), costliest(row["faults"])
    shift = "" if row["shift_error"] is None else f"{row['shift_error']:.2f}"
    camera = f"{row['camera_error']:.2f}"
    verdict = named and ("yes" if named == truth else f"no: {named}")
    frames, seconds = row["frames"], round(row["seconds"])
    return [row["seed"], *accuracies([row]), frames, shift, camera, truth, verdict, seconds]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--method", default="auto")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    rows = {run: [] for run in options.runs}
    for seed in options.seeds:
        for run in options.runs:
            path = options.out / f"{run.name}-{options.method}-{options.images}-{seed}.json"
            if not path.is_file():
                found = rehearsed(run, seed, options.images, options.method)
                write_atomically(path, to_json(found, indent=2))
            rows[run].append(json.loads(path.read_bytes()))
    lines = [HEADINGS.split("|"), ["---"] * len(HEADINGS.split("|"))]
    for run, own in rows.items():
        lines += [[f"`{run.name}`", *cells(row)] for row in own]
        lines.append([f"`{run.name}`", "mean", *accuracies(own), *[""] * 6])
    for line in lines:
        print("|", " | ".join(map(str, line)), "|")


if __name__ == "__main__":
    main()
