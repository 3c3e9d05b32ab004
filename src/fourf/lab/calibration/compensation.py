"""Undoing a bench's errors in the phase masks, as far as that needs no training."""

import math
from dataclasses import replace

import torch

from fourf.devices.modulator import wrapped
from fourf.lab.model import Errors, Model
from fourf.nn import Layer
from fourf.nn.errors import slip
from fourf.nn.patterns import FreePattern
from fourf.optics.aberrations import aberration
from fourf.optics.field import phasor
from fourf.optics.pixels import resample
from fourf.optics.rotation import rotate_mask

EDGE = 0.03
"""Radians from the wrap: about a grey level, so that rounding does not cross it either."""


def free_phases(twin: Model) -> list[FreePattern]:
    """The displays that train a phase for each pixel."""
    masks = (each for each in twin.displays.values() if isinstance(each, FreePattern))
    return [each for each in masks if each.phase is not None and each.settings.trainable]


@torch.no_grad()
def compensate(twin: Model, errors: Errors) -> None:
    """Move, turn and bend each layer's phases against its errors, and scale them to its depth.

    Each mask's commonest phase is also put at mid-stroke. The light does not mind, and an SLM
    then has the fewest wraps from 2π to 0 to blur.
    """
    with twin.perturbed(errors):
        for mask in free_phases(twin):
            assert mask.phase is not None
            values, own, cells = phasor(mask.phase), mask.errors, mask.settings.grid
            if isinstance(mask, Layer):
                values = resample(values, cells, replace(cells, slip=slip(own)))
                if "rotation" in own:
                    values = rotate_mask(values, -own["rotation"])
                if "aberration" in own:
                    step = 2 / math.hypot(*cells.shape)
                    values = values * aberration(-own["aberration"], cells.shape, (step, step))
            centred = wrapped(values.angle() + math.pi - values.mean().angle()) - math.pi
            mask.phase.copy_(math.pi + centred / (1 + own.get("phase_depth", 0)))
    keep_from_the_wrap(twin)


def keep_from_the_wrap(twin: Model) -> None:
    """The light would jump there, and a gradient cannot tell."""
    for mask in free_phases(twin):
        assert mask.phase is not None
        mask.phase.data.clamp_(EDGE, 2 * math.pi - EDGE)
