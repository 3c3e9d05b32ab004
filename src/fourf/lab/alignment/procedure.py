"""`fourf lab align`: from a bench that nobody has measured to findings in its file."""

from collections.abc import Callable
from dataclasses import dataclass

from fourf.analysis.evaluation import data_for, level_images
from fourf.devices import Slm
from fourf.lab.alignment.camera_search import find_camera
from fourf.lab.alignment.fourier_camera import place_fourier_mask
from fourf.lab.alignment.phase_curve import measure_phase_curve
from fourf.lab.alignment.probes import COARSE, DOT, MEDIUM, Probes, clear_masks
from fourf.lab.benches.bench import FOURIER, Bench
from fourf.lab.benches.file import BenchSource, opened, save_findings
from fourf.lab.findings import Findings
from fourf.lab.session import Session
from fourf.lab.twin.costs import Fault, listed_faults
from fourf.lab.twin.fitting import Record, fit_errors, refuse_misfit
from fourf.lab.twin.unknowns import Unknowns, likely_errors
from fourf.runs import Run, RunSource, open_run

PLACING = ("shift", "rotation", "scale", "gap", "distortion")
FAINT = ("crosstalk", "unmodulated", "stray", "power")
"""Smooth patterns hardly show these."""
Report = Callable[[str], None]


@dataclass(frozen=True)
class Alignment:
    frames: int
    exposure: float
    """Seconds, for the run's own masks."""
    orientation: int
    """Quarter turns that set a frame upright. From 4 on, it is mirrored first."""
    misfit: float
    """What the findings leave unexplained of the test patterns' frames."""
    offsets: list[Fault]
    phase_curves: dict[str, tuple[float, ...]]
    virtual: bool


def align(
    run: RunSource,
    bench: BenchSource,
    *,
    phase_curves: bool = False,
    frames: int | None = None,
    report: Report = lambda step: None,
) -> Alignment:
    """Measure where the camera and each mask are, and keep that with the bench and in its file.

    With `phase_curves`, each SLM's is measured first, and corrected for from then on.
    """
    run = open_run(run)
    images = level_images(data_for(run))
    with opened(bench, run) as device:
        before, device.findings = device.findings, Findings()
        try:
            session, misfit = _measure(run, device, phase_curves, before, frames, report)
        except BaseException:
            device.findings = before
            raise
        save_findings(device)
    found = device.findings
    return Alignment(
        found.frames,
        session.twin.exposure(session.camera, images, found.errors),
        found.orientation,
        misfit,
        [fault for fault in listed_faults(found.errors) if fault.error in PLACING],
        found.phase_curves,
        device.virtual,
    )


def _measure(
    run: Run, bench: Bench, curves: bool, before: Findings, frames: int | None, report: Report
) -> tuple[Session, float]:
    report("finding the camera")
    bench.findings = Findings(phase_curves={} if curves else before.phase_curves)
    session = Session(run, bench, frames)
    probes, errors = Probes(session), dict[str, float]()
    records = [_landmarks(probes, errors) for _ in range(2)]
    session.refuse_lag(records[0].take)
    orientation, camera = find_camera(session, records, errors)
    errors |= camera
    if FOURIER in bench.cameras and session.twin.imaged_mask is not None:
        report("placing the Fourier mask")
        errors |= place_fourier_mask(session)
    if curves:
        report("measuring phase curves")
        slms = [n for n, each in session.twin.displays.items() if type(each.settings.device) is Slm]
        measured = {name: measure_phase_curve(probes, name, errors) for name in slms}
        bench.findings, records = Findings(phase_curves=measured), []
        session.follow_findings()
    report("fitting smooth patterns")
    records += [probes.patch(COARSE, side, errors) for side in (DOT, 1, 1 / 2)[: 3 - len(records)]]
    unknowns = Unknowns(session.twin, errors, lambda name: not name.endswith(FAINT))
    rough = fit_errors(session, records, unknowns, orientation, blur=4, iterations=12).errors
    rough |= likely_errors(session.twin)
    report("fitting finer patterns")
    records = [probes.patch(MEDIUM, side, rough) for side in (DOT, 1 / 2)]
    unknowns = Unknowns(session.twin, rough)
    fit = fit_errors(session, records, unknowns, orientation, blur=1.5, iterations=10)
    refuse_misfit(fit)
    bench.findings = Findings(
        frames=session.grabbed,
        orientation=orientation,
        errors=fit.errors,
        phase_curves=bench.findings.phase_curves,
    )
    return session, fit.misfit


def _landmarks(probes: Probes, errors: dict[str, float]) -> Record:
    """Frames that look much the same wherever the masks are: no amplitude mask shuts."""
    masks = probes.masks(COARSE)
    masks |= {name: each for name, each in clear_masks(probes.twin).items() if each.phase is None}
    return probes.record(probes.pictures(1, MEDIUM), masks, errors)
