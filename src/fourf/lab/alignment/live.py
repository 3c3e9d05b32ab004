"""A running readout of one part's offset, for turning its knobs."""

from collections.abc import Generator
from dataclasses import dataclass

from fourf.exceptions import FourfError, suggestion
from fourf.lab.alignment.probes import COARSE, MEDIUM, Probes
from fourf.lab.benches.file import BenchSource, opened, save_findings
from fourf.lab.session import Session
from fourf.lab.twin.fitting import WORST_MISFIT, Record, fit_errors
from fourf.lab.twin.unknowns import Unknowns
from fourf.nn.errors import SHIFTS
from fourf.runs import RunSource, open_run

KNOBS = (*SHIFTS, "rotation")


@dataclass(frozen=True)
class Reading:
    """In metres and radians. All three are zero when the part is where the design has it."""

    shift_y: float
    shift_x: float
    rotation: float
    peak: float
    """The brightest pixel, as a share of the camera's range."""
    locked: bool
    """Whether the frames fit. If not, the part has moved too far at once, or another has moved."""


def watch(run: RunSource, bench: BenchSource, part: str) -> Generator[Reading, None, None]:
    """Readings without end for `part`, a mask or ``"camera"``, of a bench that has been aligned.

    Each one that is locked replaces that part's findings, which are saved at the end.
    """
    run = open_run(run)
    with opened(bench, run) as device:
        session = Session(run, device)
        if part not in (parts := [*session.twin.displays, "camera"]):
            raise FourfError(f"no part is called {part!r}; {suggestion(part, parts)}")
        if not device.findings.errors:
            raise FourfError("a live readout starts from an alignment; run `fourf lab align` first")
        names, probes = [f"{part}.{knob}" for knob in KNOBS], Probes(session)
        takes = [
            probes.record(probes.pictures(1 / 4, grain, 1), probes.masks(grain), errors).take
            for grain, errors in ((each, device.findings.errors) for each in (COARSE, MEDIUM))
        ]
        try:
            while True:
                found = device.findings
                records = [Record(take, session.signals(take)) for take in takes]
                errors = found.errors
                for some, blur in ((records[:1], 4), (records, 1.5)):
                    unknowns = Unknowns(session.twin, errors, names.__contains__)
                    fit = fit_errors(session, some, unknowns, found.orientation, blur, 8)
                    errors = fit.errors
                if locked := fit.misfit < WORST_MISFIT:
                    device.findings = found.model_copy(update={"errors": errors})
                peak = max(record.signals.max().item() for record in records)
                down, across, angle = (fit.errors[name] for name in names)
                yield Reading(down, across, angle, peak, locked)
        finally:
            save_findings(device)
