"""Finding an exposure at which a frame is neither dark nor clipped."""

from collections.abc import Callable
from dataclasses import replace

from torch import Tensor

from fourf import units
from fourf.exceptions import FourfError
from fourf.lab.benches.bench import Take
from fourf.lab.twin.fitting import Record

PEAK = 0.7
"""Of the camera's range, for the brightest part of a frame."""
DIMMEST, BRIGHTEST = 0.1, 0.95
ATTEMPTS, STRIDE = 7, 10


def well_exposed(take: Take, signals_of: Callable[[Take], Tensor], share: float = 1e-3) -> Record:
    """The take, at an exposure that puts the brightest `share` of its pixels within range."""
    for _ in range(ATTEMPTS):
        signals = signals_of(take)
        count = max(1, int(share * signals.numel()))
        brightest = signals.flatten().topk(count).values
        if brightest[-1] < BRIGHTEST and brightest.mean() > DIMMEST:
            return Record(take, signals)
        clipped, tried = brightest[-1] >= BRIGHTEST, take.exposure
        factor = STRIDE**-0.7 if clipped else PEAK / max(brightest.mean().item(), PEAK / STRIDE)
        take = replace(take, exposure=tried * factor)
    state, way_out = (
        ("saturated", "dim the beam, or darken the room")
        if clipped
        else ("dark", "check that the laser is on and reaches the camera")
    )
    raise FourfError(
        f"the {take.camera} camera is still {state} at an exposure of "
        f"{units.duration.show(tried)}; {way_out}"
    )
