"""Writing a calibration as a run, whose design holds the bench's devices, curves and positions."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fourf.data import Dataset
from fourf.design.files import fingerprint
from fourf.design.schema import Design
from fourf.lab.calibration import calibration_file
from fourf.lab.calibration.calibration_file import Calibration, SourceLayout
from fourf.lab.frame_acquisition import BenchSession
from fourf.runs import Run, open_run, write_run_folder
from fourf.runs.folder_format import Progress
from fourf.twins import Twin, stored_twin
from fourf.twins.bench_network import named, on_bench

LAYOUT = ("pixels", "offset", "position")


@dataclass(frozen=True, eq=False)
class Candidate:
    """A calibration that is not yet stored: its run, its record, and any twin."""

    run: Run
    record: Calibration
    twin: Twin | None = None

    @classmethod
    def of(
        cls,
        session: BenchSession,
        record: Calibration,
        twin: Twin | None = None,
        trained: tuple[Design, float] | None = None,
    ) -> "Candidate":
        """Return the present masks of the session's twin as a candidate.

        `trained` is the design that they were retrained with, and the loss at which that ended.
        Only what an export needs goes into the design: a cell stays as thick as it was designed.
        """
        model, run = session.twin, session.twin.run
        keys: dict[str, dict[str, Any]] = {}
        for name, own in model.keys.items():
            is_real = session.panels is not None or name in record.findings.phase_curves
            wanted = (*LAYOUT, "device") if is_real else LAYOUT
            keys[name] = {key: own[key] for key in wanted if key in own}
        design, progress = run.design, run.progress.model_copy(update={"ridge": None})
        if trained is not None:
            design, steps = trained[0], trained[0].training.steps
            oversample = model.network.oversample
            earlier = run.record.model_copy(update={"earlier_images": run.trained_images})
            run = replace(run, record=earlier)
            progress = Progress(step=steps, loss_sum=trained[1], trained_oversample=oversample)
        source = named(run.network(), model.names)
        design, tables = (
            on_bench(design, source, keys)[0],
            {e.name: e.table() for e in source.elements},
        )
        before = {name: {key: tables[name].get(key) for key in own} for name, own in keys.items()}
        layout = SourceLayout(keys=before, oversample=run.progress.trained_oversample)
        record = record.model_copy(update={"source_layout": layout})
        tensors = {name: each.cpu().clone() for name, each in model.network.state_dict().items()}
        return cls(replace(run, design=design, progress=progress, tensors=tensors), record, twin)

    def written(self, folder: Path, dataset: Dataset) -> Run:
        """Write the candidate into a new `folder`, and return it as the run that is stored there.

        ``calibration.json`` comes before the weights, so that it never passes for an ordinary run.
        """
        run = self.run
        changes = {
            "seed": run.design.training.seed,
            "data": dataset.name,
            "init": run.folder.resolve().name,
            "design_sha256": fingerprint(run.design.table()),
            "versions": write_run_folder.versions(),
        }
        with write_run_folder.locked(folder):
            write_run_folder.start(
                folder, run.design, run.record.model_copy(update=changes), dataset
            )
            calibration_file.write_json(folder / calibration_file.FILE, self.record)
            if self.twin is not None:
                self.twin.save(folder / stored_twin.FILE)
            write_run_folder.finish(folder, run.weights, run.progress)
        return open_run(folder)
