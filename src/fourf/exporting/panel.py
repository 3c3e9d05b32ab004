"""A pattern as the image that a DMD or an SLM is sent, and such an image as a pattern."""

import math

import numpy as np
import torch
from torch import Tensor

from fourf import units
from fourf.devices import Dmd, Modulator, Slm
from fourf.devices.dmd import binary
from fourf.exceptions import FourfError
from fourf.optics import Grid

MARGIN = 1e-5
"""Radians. A phase this far inside its level's range stays there in single precision."""


def device_image(
    pattern: Tensor, grid: Grid, device: Dmd | Slm, added: Tensor | float = 0.0
) -> np.ndarray:
    """The whole panel, as [..., height, width], for amplitudes or phases on the pixels of `grid`.

    It is uint8, or uint16 beyond 256 levels. A mirror is 0 or 255, and the rest of the panel is 0.
    `added` is a phase for each of the device's pixels in `footprint`, such as a carrier.
    """
    size, (rows, columns) = group(grid.pitch, device), footprint(grid, device)
    fine = pattern.detach().cpu().double().repeat_interleave(size, -2).repeat_interleave(size, -1)
    if isinstance(device, Dmd):
        shown = (255 * binary(fine)).numpy().astype(np.uint8)
    else:
        shown = greys(device)[device.grey_levels(fine + added).numpy()]
    image = np.zeros((*shown.shape[:-2], *(device.pixels or shown.shape[-2:])), shown.dtype)
    image[..., rows, columns] = shown
    return image


def group(pitch: float, device: Modulator) -> int:
    """How many of the device's pixels lie along one of the pattern's."""
    size = max(round(pitch / device.pitch), 1)
    if abs(pitch / device.pitch - size) > 1e-3:
        have, own, near = (
            units.length.show(each, 5) for each in (pitch, device.pitch, size * device.pitch)
        )
        raise FourfError(
            f"pixels of {have} are no whole multiple of the {device.part or device.kind}'s, "
            f"{own}; choose another part, or train with a pitch of {near}"
        )
    return size


def footprint(grid: Grid, device: Modulator) -> tuple[slice, slice]:
    """The panel's rows and columns that hold the pattern: at its offset from their middle."""
    height, width = grid.refined(group(grid.pitch, device)).shape
    if device.pixels is None:
        return slice(0, height), slice(0, width)
    top, left = (
        (room - side) // 2 + round(offset / device.pitch)
        for room, side, offset in zip(device.pixels, (height, width), grid.offset, strict=True)
    )
    if min(top, left) < 0 or top + height > device.pixels[0] or left + width > device.pixels[1]:
        raise FourfError(
            f"a pattern of {width} × {height} pixels at column {left}, row {top} does not fit the "
            f"{device.part or device.kind}'s {device.pixels[1]} × {device.pixels[0]}; "
            "choose a larger part, or a smaller pattern or offset"
        )
    return slice(top, top + height), slice(left, left + width)


def greys(slm: Slm) -> np.ndarray:
    """The grey in a file for each level. Fewer than 256 levels are spread over the 8 bits."""
    levels = np.arange(slm.levels)
    if slm.levels > 256:
        return levels.astype(np.uint16)
    step = 256 / slm.levels if slm.phases is None else 255 / (slm.levels - 1)
    return np.round(levels * step).astype(np.uint8)


def levels_in(image: np.ndarray, slm: Slm) -> Tensor:
    """The level that is nearest to each grey."""
    known = greys(slm).astype(float)
    return torch.from_numpy(np.searchsorted((known[1:] + known[:-1]) / 2, image))


def phases_in(levels: Tensor, size: int, slm: Slm, added: Tensor | float = 0.0) -> Tensor:
    """For each group of `size` × `size` levels, a phase from which `device_image` gives them.

    It is NaN where no one phase does.
    """

    def grouped(values: Tensor) -> Tensor:
        return torch.nn.functional.pixel_unshuffle(values[None], size)

    phases = grouped(slm.level_phases()[levels] - added)
    below, above = (grouped(reach[levels]) for reach in slm.level_ranges())
    middles = phases + (below + above) / 2
    phases = phases - 2 * math.pi * ((middles - middles[0]) / (2 * math.pi)).round()
    low, mean, high = (phases + below).amax(0), phases.mean(0), (phases + above).amin(0)
    inside = (low + MARGIN < mean) & (mean < high - MARGIN)
    found = torch.where(inside, mean, (low + high) / 2)
    return torch.where(low > high + MARGIN, math.nan, found)
