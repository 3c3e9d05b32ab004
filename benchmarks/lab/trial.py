"""Take a trained run to a simulated table, as a user would, and print a line of JSON for each seed.

    python benchmarks/lab/trial.py dmd RUN --level real --seeds 1 2 --set light=10 offset=300

The table `dmd` takes a run of `ocnn`, and `slm` one of three-slms.toml. fourf is told only what
data sheets say. `frames` counts the frames before the evaluation, `truth` holds the faults that
were drawn, and `refusals` holds what any failed command said.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import dmd_table
import slm_table
from folder_server import bench_file, served
from recorded_frames import record
from table_faults import LEVELS, faults_at

TABLES = {"dmd": dmd_table, "slm": slm_table}
SCORES = ("simulated", "raw", "calibrated")


def through_a_folder(run, parts, table, folder, images, recorded=False):
    """Run the lab commands while the table answers. The twin may come from `recorded` frames."""
    (folder / "bench.toml").write_text(bench_file(parts, table))
    refusals, figures = {}, {}

    def lab(command, *options):
        words = [sys.executable, "-m", "fourf", "lab", command, str(run), *options, "--json"]
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
        (folder / f"{command}.log").write_text(done.stderr + done.stdout)
        if done.returncode:
            refusals[command] = (done.stderr.strip() or done.stdout.strip())[-1500:]
            return {}
        return json.loads(done.stdout)

    with served(parts, table, folder / "exchange"):
        if recorded:
            record(parts, table, folder / "recordings")
            fitted = lab("fit", "recordings", "--out", "bench.twin")
            figures["held_out_misfit"] = fitted.get("misfit")
        twin = ["--twin", "bench.twin"] if recorded else []
        calibration = lab("align") and lab("calibrate", "--out", "calibrated", *twin)
        figures |= {"bench_accuracy": calibration.get("bench_accuracy"), "frames": table.frames}
        options = ["--calibration", "calibrated"] if calibration else []
        scores = lab("evaluate", "--images", str(images), *options)
    return {name: scores.get(name) for name in SCORES} | figures | {"refusals": refusals}


def from_recordings(*arguments):
    return through_a_folder(*arguments, recorded=True)


def through_slmsuite(run, parts, table, folder, images):
    """Call the lab's functions on a bench of slmsuite's objects."""
    import slmsuite
    from slmsuite_drivers import TableCamera, TableSlm

    import fourf
    from fourf.lab.benches.hardware import SlmsuiteBench

    slmsuite.configure_logging(stream=sys.stderr)
    displays = {name: TableSlm(parts, table, name) for name in parts.DISPLAYS}
    bench = SlmsuiteBench(run, displays, {"main": TableCamera(parts, table)}, settle=0)
    calibration = fourf.calibrate(run, bench, folder / "calibrated")
    figures = {"bench_accuracy": calibration.bench_accuracy, "frames": table.frames}
    scores = fourf.evaluate_bench(run, bench, folder / "calibrated", images=images).summary()
    return {name: scores[name] for name in SCORES} | figures


WAYS = {"folder": through_a_folder, "recordings": from_recordings, "slmsuite": through_slmsuite}


def cpu_minutes():
    """Give the processor's time in this process and in its finished commands."""
    return sum(os.times()[:4]) / 60


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("run", type=Path, help="The folder of a trained run.")
    parser.add_argument("--level", choices=LEVELS, default="real")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--set", nargs="+", action="extend", default=[], metavar="FAULT=SIZE")
    parser.add_argument("--through", choices=WAYS, default="folder")
    parser.add_argument("--images", type=int, default=500, help="Evaluate this many images.")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="Work in this new folder.")
    options = parser.parse_args()
    parts, way = TABLES[options.table], WAYS[options.through]
    if options.through != "folder" and parts is not slm_table:
        parser.error(f"--through {options.through} needs the table slm.")
    if options.keep and options.keep.exists() and any(options.keep.iterdir()):
        parser.error(f"{options.keep} is not empty, and may hold the frames of another table.")
    try:
        changes = {name: float(size) for name, _, size in (s.partition("=") for s in options.set)}
        faults = faults_at(parts.SIZES, options.level, changes)
    except ValueError as error:
        parser.error(str(error))
    with tempfile.TemporaryDirectory() as scratch:
        for seed in options.seeds:
            folder = Path(options.keep or scratch, str(seed))
            folder.mkdir(parents=True)
            table, start = parts.Table(faults, seed), cpu_minutes()
            figures = way(options.run.resolve(), parts, table, folder, options.images)
            figures |= {"cpu_minutes": round(cpu_minutes() - start, 1), "truth": table.truth}
            print(json.dumps({"level": options.level, "seed": seed} | figures), flush=True)


if __name__ == "__main__":
    main()
