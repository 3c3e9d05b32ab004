"""Fitting a twin's errors to frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import scipy.optimize
import torch
from torch import Tensor

from fourf.exceptions import FourfError
from fourf.lab.benches.bench import Take
from fourf.lab.camera_map import blurred
from fourf.lab.model import Errors
from fourf.lab.session import Session
from fourf.lab.twin.unknowns import Unknowns

FLOOR = 0.3
"""Of a frame's mean. Above it amplitudes are compared, and below it intensities."""
CLIPPED = 0.98
PEDESTAL = 8
"""Counts that are added to both frames. Light of less than one is lost in the rounding."""
BRIGHTNESS = 0.05
"""The weight of a frame's brightness against its shape. Lasers flicker, so it is trusted less."""
WORST_MISFIT = 0.12
"""Unrelated frames give 0.2 to 0.5."""
SKETCHES = 1.5
"""Random projections of the Jacobian for each unknown."""
CAUTION = 1e-2
"""A typical error that the frames do not call for weighs as this share of a squared misfit.

With less, a fit from afar runs along the valley into a false minimum.
"""
GOOD_MISFIT = 0.03
SETTLED = 0.1
"""A fit ends with a step that gains a smaller share of what is left than this times its caution."""


@dataclass(frozen=True, eq=False)
class Record:
    """A take, and the signals that it gave."""

    take: Take
    signals: Tensor


@dataclass(frozen=True)
class Fit:
    errors: dict[str, Any]
    misfit: float
    """The rms difference of the twin's and the bench's amplitudes, over their mean."""


def fit_errors(
    session: Session,
    records: Sequence[Record],
    unknowns: Unknowns,
    orientation: int,
    blur: float,
    iterations: int = 30,
    caution: float = CAUTION,
) -> Fit:
    """Least squares on frames that are blurred over so many samples, which widens the minimum.

    Shifts, gaps and aberrations mimic each other, and leave a valley too narrow for any gradient
    method. So the Gauss–Newton matrix is estimated first, and L-BFGS runs where that is round.
    The valley bends, so the last fit has to start near its floor. Each record weighs inversely to
    its own misfit, since a twin is further from the truth in fine patterns than in smooth ones.
    """

    def losses(errors: Errors) -> Tensor:
        with torch.no_grad():
            each = (_residuals(session, r, errors, orientation, blur) for r in records)
            return torch.stack([values.square().sum() for values in each])

    before = losses(unknowns.start).clamp(min=1e-12)
    scales = dict(zip(records, (before.mean() / before / len(records)).sqrt(), strict=True))

    def residuals(steps: Tensor, record: Record) -> Tensor:
        errors = unknowns.errors(steps)
        return _residuals(session, record, errors, orientation, blur) * scales[record]

    first = before.mean().item()
    options = {"maxfun": iterations, "maxcor": 40, "ftol": SETTLED * caution}
    caution *= min(first, GOOD_MISFIT**2)
    with torch.enable_grad():
        values, vectors = torch.linalg.eigh(_curvature(residuals, records, unknowns.count))
        whitening = vectors * (first / 4 / (values.clamp(min=0) + caution)).sqrt()

        def objective(point: Any) -> tuple[float, Any]:
            steps = (whitening @ torch.from_numpy(point)).requires_grad_()
            total = 0.0
            for record in records:
                loss = residuals(steps, record).square().sum()
                loss.backward()
                total += loss.item()
            assert steps.grad is not None
            slope = whitening.T @ (steps.grad + 2 * caution * steps.detach())
            penalty = caution * steps.detach().square().sum().item()
            return (total + penalty) / caution, slope.numpy() / caution

        start = torch.zeros(unknowns.count).double().numpy()
        found = scipy.optimize.minimize(
            objective, start, jac=True, method="L-BFGS-B", options=options
        )
    errors = unknowns.errors(whitening @ torch.from_numpy(found.x))
    errors = {name: _plain(size) for name, size in errors.items()}
    return Fit(errors, losses(errors).mean().sqrt().item())


def refuse_misfit(fit: Fit) -> None:
    if not fit.misfit < WORST_MISFIT:
        raise FourfError(
            f"no errors of this design explain the frames: {fit.misfit:.0%} is left over; check "
            "that the bench matches the design, and bring each mask nearer to the beam's axis"
        )


def _residuals(
    session: Session, record: Record, errors: Errors, orientation: int, blur: float
) -> Tensor:
    """Scaled so that their squares sum to about one if the twin is dark."""
    twin, take = session.twin, record.take
    intensity, grid = twin.light(take.pictures, take.masks, errors, take.colour)
    camera = twin.camera_map(errors, orientation, take.colour)
    full = session.intensity(torch.ones(()), take.exposure, take.colour)
    expected = camera.recorded(intensity) / full
    frames = torch.cat([record.signals, torch.ones_like(record.signals[:1])])
    seen, on_sensor = camera.on_plane(frames, session.pitch, grid).split(len(record.signals))
    both = torch.stack([expected.clamp(max=CLIPPED) * on_sensor, seen.clamp(max=CLIPPED)])
    both = blurred(both, blur).flatten(2).clamp(min=0) + PEDESTAL / session.camera.highest_count
    levels = both.mean(2, keepdim=True)
    shapes = (both / levels + FLOOR).sqrt() / both.shape[2] ** 0.5
    found, wanted = torch.cat([shapes, BRIGHTNESS * levels.log()], 2)
    return (found - wanted) / len(found) ** 0.5


def _curvature(
    residuals: Callable[[Tensor, Record], Tensor], records: Sequence[Record], count: int
) -> Tensor:
    """JᵀJ, as the mean of (Jᵀv)(Jᵀv)ᵀ over random signs v."""
    steps = torch.zeros(count, dtype=torch.float64, requires_grad=True)
    generator = torch.Generator().manual_seed(0)
    each = int((SKETCHES * count + 24) / len(records)) + 1
    rows = []
    for record in records:
        values = residuals(steps, record)
        for _ in range(each):
            signs = torch.randint(2, values.shape, generator=generator) * 2.0 - 1
            rows.append(torch.autograd.grad(values, steps, signs, retain_graph=True)[0])
    sketch = torch.stack(rows)
    return sketch.T @ sketch / each


def _plain(size: Any) -> float | tuple[float, ...]:
    value = torch.as_tensor(size, dtype=torch.float64).tolist()
    return tuple(value) if isinstance(value, list) else value
