"""The ways to calibrate: on a twin, with a mapping matrix, or with the bench in the loop."""

import functools
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from fourf.data import Dataset
from fourf.design.ridge_settings import only_solves
from fourf.design.schema import Design
from fourf.exceptions import FourfError
from fourf.lab.calibration import light_matching, mapping_matrix, retraining
from fourf.lab.calibration.bench_in_the_loop import BenchLight, InTheLoopTrainer
from fourf.lab.calibration.bench_trials import Trial
from fourf.lab.calibration.calibration_file import Calibration
from fourf.lab.calibration.candidate_runs import Candidate
from fourf.lab.calibration.prepare_twin import prepare_for_retraining
from fourf.lab.calibration.ridge_from_frames import solve_from_frames
from fourf.lab.capture_to_folder import CapturedFrames
from fourf.lab.frame_acquisition import BenchSession
from fourf.lab.image_frames import MeasuredBatch
from fourf.lab.simulated_bench_optics import CPU, Errors
from fourf.lab.twin.fault_ranking import ranked_faults
from fourf.lab.twin.fit_maps_to_frames import FitStage, fit_maps
from fourf.lab.twin.fit_twin import TwinFit
from fourf.lab.twin.mapping_probes import PICTURES
from fourf.runs import Run
from fourf.training.callback import Callback
from fourf.training.solve_readout import solve_readout

TRAINED_SETS = 10
POLISH = FitStage(120, (0.7, 0.7), last_rate=0.05, rate=0.4)
"""The fit of a twin's maps to frames of the retrained masks, where they matter most."""
POLISHED = 0.025
"""A twin whose misfit is less than this needs no such fit."""
FIRST_SHARE = 0.7
"""The share of the retraining that comes before that fit."""
OVERHEAD = 20
"""The frames that go to the dark frame, the exposure and the checks of a capture."""


@dataclass
class Methods:
    """What all methods share: the source run, the session that counts frames, and the data."""

    run: Run
    session: BenchSession
    dataset: Dataset
    record: Calibration
    callback: Callback
    report: Callable[[str], None]

    def unchanged(self) -> Candidate:
        """Return the run's own masks as a candidate, in the places that alignment found."""
        self.session.build_twin(self.run)
        return Candidate.of(self.session, self.record)

    def on_twin(self, fit: TwinFit, steps: int | None, frames: int) -> Candidate:
        """Return masks that were retrained on the session's fitted twin.

        At most so many `frames` are taken of those masks, to fit a twin's maps again on the way,
        or to trim masks whose light was matched.
        """
        session, dataset = self.session, self.dataset
        self.report("weighing the faults")
        faults = tuple(ranked_faults(session.twin, fit.errors, dataset.validation, session.device))
        errors = prepare_for_retraining(session, fit.errors, dataset, noise=True)
        twin, trained = session.twin, None
        solves = twin.run.design.training.ridge is not None
        trains = any(each.requires_grad for each in twin.network.parameters())
        if trains and not (solves and only_solves(twin.network)):
            self.report("retraining")
            steps = left = steps or retraining.twin_steps(twin)
            sets = min(TRAINED_SETS, frames // (PICTURES + 1))
            design = retraining.recipe(twin, errors, dataset, steps)
            retrain = functools.partial(retraining.retrain, twin, device=session.device)
            if fit.probes is not None and sets > 1 and steps > 10 and fit.misfit > POLISHED:
                left -= round(FIRST_SHARE * steps)
                first = retraining.shortened(design, steps - left)
                retrain(errors, first, dataset, self.callback)
                self.report("fitting the twin to the retrained masks")
                fit.probes.errors = errors
                recordings = 2 * fit.probes.take_trained(sets) + fit.probes.frames.fine
                errors = fit_maps(session, recordings, errors, session.findings.orientation, POLISH)
            last = design if left == steps else retraining.shortened(design, left, rate=0.5)
            trained = design, retrain(errors, last, dataset, self.callback)
            if light_matching.suits(twin):
                self._trim(errors, design, frames)
        if solves:
            self.report("solving the readout on the twin")
            with twin.perturbed(errors):
                solve_readout(twin.network, twin.run.design, dataset)
        findings = session.findings.model_copy(update={"errors": errors})
        found = {"method": "twin", "findings": findings, "faults": faults, "misfit": fit.misfit}
        record = self.record.model_copy(update=found)
        return Candidate.of(session, record, twin.as_twin(errors, fit.misfit), trained)

    def _trim(self, errors: Errors, design: Design, frames: int) -> None:
        """Train the twin's masks a little more, until the bench would give the design's scores.

        Most of what a good twin gets wrong in a class's score is the same for every image, so a few
        frames measure it. That includes the error of the coarse sampling, which saves much time.
        """
        session, dataset, twin = self.session, self.dataset, self.session.twin
        count = min(light_matching.TRIM_IMAGES, (frames - OVERHEAD) // len(twin.subframes))
        steps = int(light_matching.TRIM_SHARE * design.training.steps)
        if count < light_matching.FEWEST_TRIM_IMAGES or not steps:
            return
        self.report("trimming the masks to the bench")
        bench = BenchLight.metered(session, dataset, errors)
        oversample, batch = light_matching.trim_sampling(twin), light_matching.TRIM_BATCH
        short = retraining.shortened(
            design, steps, light_matching.TRIM_RATE, oversample=oversample, finer=0, batch=batch
        )
        offsets = bench.score_offsets(dataset.train.batch(slice(count))[0], errors, oversample)
        trainer = functools.partial(light_matching.LightMatchingTrainer, twin, offsets=offsets)
        retraining.retrain(twin, errors, short, dataset, self.callback, session.device, trainer)

    def with_mapping(
        self, base: Candidate, trial: Trial, frames: int, keep: str | os.PathLike[str] | None
    ) -> Candidate:
        """Return a candidate with a mapping matrix, fitted to so many `frames` of its `trial`."""
        batches = self._captured(trial, frames, keep)
        matrix = mapping_matrix.fit_mapping(batches, trial.run.network(), self.run.network())
        record = base.record.model_copy(update={"method": "mapping", "mapping": matrix})
        return replace(base, record=record)

    def with_ridge(
        self, base: Candidate, trial: Trial, frames: int, keep: str | os.PathLike[str] | None
    ) -> Candidate:
        """Return a candidate whose readout is solved from so many `frames` of its `trial`."""
        batches, network = self._captured(trial, frames, keep), trial.run.network()
        solve_from_frames(batches, network, trial.run.design, self.dataset)
        run = replace(base.run, tensors=network.state_dict())
        # Its readout suits the bench, and no longer any twin.
        return Candidate(run, base.record.model_copy(update={"method": "ridge"}))

    def _captured(
        self, trial: Trial, frames: int, keep: str | os.PathLike[str] | None
    ) -> Iterable[MeasuredBatch]:
        """Return the light of as many training images as so many `frames` allow."""
        self.report("capturing training images")
        images = self._affordable(frames, 1, mapping_matrix.FEWEST_IMAGES)
        if keep is None:
            batches = trial.batches(self.dataset.train, 0, images, self.session.left - frames)
        else:
            before, session = self.session.grabbed, self.session
            session.build_twin(self.run)  # a capture is of the run's own masks, not of a twin's
            kept = CapturedFrames(session, Path(keep), self.dataset, "train", images)
            session.grabbed = max(
                session.grabbed, before + kept.count * len(session.twin.subframes)
            )
            batches = kept.batches()
        return batches

    def in_the_loop(self, base: Candidate | None, frames: int) -> Candidate:
        """Return masks that were trained with so many `frames` of the bench.

        They go on from `base`, whose masks the session's twin must have, or else from the run's.
        """
        session, dataset = self.session, self.dataset
        steps = self._affordable(frames, retraining.LOOP_BATCH + session.response.latency, 1)
        if base is None:
            session.build_twin(self.run, margins=bool(session.findings.errors))
            errors = prepare_for_retraining(session, session.findings.errors, dataset, noise=False)
        else:
            errors = base.record.findings.errors
        twin, findings = session.twin, session.findings.model_copy(update={"errors": errors})
        record = (base or self).record.model_copy(update={"method": "loop", "findings": findings})
        if not any(each.requires_grad for each in twin.network.parameters()):
            return Candidate.of(session, record)
        self.report("training with the bench in the loop")
        trainer = functools.partial(InTheLoopTrainer, BenchLight.metered(session, dataset, errors))
        design = retraining.recipe(twin, errors, dataset, steps, in_the_loop=True)
        # Frames take longer than their gradients do, so a GPU would gain nothing.
        loss = retraining.retrain(twin, errors, design, dataset, self.callback, CPU, trainer)
        return Candidate.of(session, record, base.twin if base else None, (design, loss))

    def _affordable(self, frames: int, images: int, fewest: int) -> int:
        """Return how many batches of `images` fit in so many frames, with 1 % to spare."""
        batches = int(0.99 * frames - OVERHEAD) // (images * len(self.session.twin.subframes))
        if batches < fewest:
            raise FourfError(
                f"the alignment took {self.session.findings.frames} frames, and the "
                f"{max(frames, 0)} that are left for the method are too few",
                "allow more",
            )
        return batches
