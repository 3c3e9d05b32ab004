"""Train a folded SLM bench, and score its exported files in fourf and in plain NumPy.

python benchmarks/folded_bench_agreement.py OUT [--images N]
"""

import argparse
import runpy
import statistics
from pathlib import Path

import fourf

FoldedBench = runpy.run_path(Path(__file__).parents[1] / "tests/exporting/folded_bench.py")[
    "FoldedBench"
]
PANEL = {"device": "pluto-2", "panel": "a", "incidence": "3 deg"}
GAP = {"kind": "free-space", "distance": "50 mm"}
KEYS = {
    "laser.waist": "1.5 mm",
    "input": {"encoding": "phase", "pixels": 28, "pitch": "32 um", **PANEL},
    "stages": [*[GAP, {"kind": "layer", "pixels": 128, **PANEL}] * 3, GAP],
    "readout": {"kind": "detectors", "extent": "0.8 mm", "gain": 30},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--images", type=int, default=100)
    options = parser.parse_args()
    run = fourf.train("d2nn", options.out / "run", steps=400, overrides=KEYS, resume=True)
    scoring = {"images": options.images, "oversample": 2, "noise": False}
    print("| `--surround` | the run, % | the export's figure, % | NumPy's, % |")
    print("| --- | ---: | ---: | ---: |")
    for surround in ("grating", "flat"):
        folder = options.out / surround
        done = fourf.export(run, "slm", folder, inputs=options.images, surround=surround, **scoring)
        rights = (
            label == powers.argmax() for label, powers in FoldedBench(folder).labelled_powers()
        )
        figures = done.run_accuracy, done.accuracy, statistics.fmean(rights)
        print(f"| `{surround}` |", " | ".join(f"{100 * each:.0f}" for each in figures), "|")


if __name__ == "__main__":
    main()
