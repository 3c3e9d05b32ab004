"""Take a trained `ocnn` run to the table of dmd_table.py, and print one line of JSON.

    python benchmarks/lab/trial.py RUN --level real --seed 1 --set light=10 offset=300

It aligns, calibrates and evaluates through the command line and a folder bench, as a user would.
The bench file says only what data sheets say. `frames` counts the frames before the evaluation,
`truth` holds the faults that were drawn, and `refusals` holds what any failed command said.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dmd_table


def bench_file(table, limits=True):
    """Describe the camera as its data sheet and its settings do."""
    lines = [
        'kind = "folder"',
        'folder = "exchange"',
        'timeout = "60 s"',
        "[cameras.main.camera]",
        'kind = "camera"',
        f'pitch = "{dmd_table.PIXEL * table.binning * 1e6:g} um"',
        f"pixels = {list(table.shape)}",
        f"bits = {int(table.faults['bits'])}",
        f"full_well = {dmd_table.FULL_WELL * table.binning**2}",
        f"read_noise = {dmd_table.READ_NOISE * table.binning}",
        f"quantum_efficiency = {dmd_table.QUANTUM_EFFICIENCY}",
        f"filter_density = {dmd_table.DENSITY}",
    ]
    if limits:
        lines += [f'{end}_exposure = "{table.faults[end]:g} s"' for end in ("shortest", "longest")]
    return "\n".join(lines) + "\n"


def trial(run, table, folder, images=500, limits=True, raw_only=False):
    """Run the lab commands in a folder while the table answers, and give their figures."""
    (folder / "bench.toml").write_text(bench_file(table, limits))
    seconds, refusals, stop = {}, {}, threading.Event()

    def lab(command, *options):
        words = [sys.executable, "-m", "fourf", "lab", command, str(run), *options, "--json"]
        start = time.perf_counter()
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
        seconds[command] = round(time.perf_counter() - start, 1)
        (folder / f"{command}.log").write_text(done.stderr + done.stdout)
        if done.returncode:
            refusals[command] = (done.stderr.strip() or done.stdout.strip())[-1500:]
            return None
        return json.loads(done.stdout)

    with ThreadPoolExecutor(1) as pool:
        server = pool.submit(dmd_table.serve, table, folder / "exchange", stop)
        try:
            calibration = None
            if not raw_only and lab("align") is not None:
                calibration = lab("calibrate", "--out", "calibrated")
            frames = table.frames
            options = [] if calibration is None else ["--calibration", "calibrated"]
            scores = lab("evaluate", "--images", str(images), *options) or {}
        finally:
            stop.set()
        server.result()  # An error of the table must not pass for a refusal.
    return {name: scores.get(name) for name in ("simulated", "raw", "calibrated")} | {
        "bench_accuracy": (calibration or {}).get("bench_accuracy"),
        "frames": frames,
        "seconds": seconds,
        "refusals": refusals,
        "truth": table.truth,
    }


def main():
    """Read the command line, and run one trial."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path, help="The folder of a trained run.")
    parser.add_argument("--level", choices=dmd_table.LEVELS, default="real")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="+", action="extend", default=[], metavar="FAULT=SIZE")
    parser.add_argument("--images", type=int, default=500, help="Evaluate this many images.")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="Work in this new folder.")
    parser.add_argument("--raw-only", action="store_true", help="Neither align nor calibrate.")
    parser.add_argument(
        "--no-limits", action="store_true", help="Leave the exposure's range out of the bench file."
    )
    options = parser.parse_args()
    if options.keep and options.keep.exists() and any(options.keep.iterdir()):
        parser.error(f"{options.keep} is not empty, and may hold the frames of another table.")
    try:
        changes = {name: float(size) for name, _, size in (s.partition("=") for s in options.set)}
        table = dmd_table.Table(dmd_table.faults_at(options.level, changes), options.seed)
    except ValueError as error:
        parser.error(str(error))
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        choices = (options.images, not options.no_limits, options.raw_only)
        figures = trial(options.run.resolve(), table, folder, *choices)
    print(json.dumps({"level": options.level, "seed": options.seed} | figures))


if __name__ == "__main__":
    main()
