"""What each nonlinear stage does to a plane wave, and where on that curve its light falls."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fourf.analysis.survey import Passage, Survey, typical_intensity
from fourf.kernels import Response
from fourf.nn import CameraCurve, Nonlinearity, Shot
from fourf.optics import Field, Grid
from fourf.optics.field import Plane

POINTS, DECADES = 400, 2.5
BINS_A_DECADE = 8


@dataclass(frozen=True, eq=False)
class ResponseCurve:
    """Intensities are in W/m²."""

    stage: str
    bends: float
    typical: float
    """Half of the power arrives where it is brighter than this."""
    incident: np.ndarray
    transmission: np.ndarray
    """Of the intensity."""
    phase: np.ndarray
    edges: np.ndarray
    shares: np.ndarray
    """Of the arriving power, between each two `edges`."""


@torch.no_grad()
def response_curves(surveyed: Survey) -> list[ResponseCurve]:
    return [_curve(passage) for passage in surveyed.of_kind(Nonlinearity, CameraCurve)]


def _curve(passage: Passage) -> ResponseCurve:
    stage = passage.stage
    bends = (
        stage.bends if isinstance(stage, Nonlinearity) else stage.get_buffer("full_scale").item()
    )
    typical = typical_intensity(passage.before)
    low, high = np.log10(sorted([bends, typical or bends])) + np.array([-DECADES, DECADES])
    incident = np.logspace(low, high, POINTS)
    amplitude = _amplitude(passage, torch.from_numpy(incident)).numpy()
    edges = np.logspace(low, high, round((high - low) * BINS_A_DECADE) + 1)
    light = passage.before.intensity.double().numpy()
    shares = np.histogram(light, edges, weights=light)[0] / (light.sum() or 1)
    transmission, phase = np.abs(amplitude) ** 2, np.unwrap(np.angle(amplitude))
    return ResponseCurve(stage.name, bends, typical, incident, transmission, phase, edges, shares)


def _amplitude(passage: Passage, incident: Tensor) -> Tensor:
    """The complex transmission, through every slice of a thick stage."""
    stage, light = passage.stage, incident.sqrt().to(torch.complex128)
    if isinstance(stage, CameraCurve):
        pixel = Grid((1, 1), stage.settings.pitch)
        light = stage(Field.on(light[:, None, None], pixel, passage.before.wavelength)).data[
            :, 0, 0
        ]
    else:
        for step in stage.steps(Plane.of(passage.before), Shot(passage.onto))[0]:
            if isinstance(step, Response):
                light = light * step.law(light.abs().square() / step.scale)
    return light / incident.sqrt()
