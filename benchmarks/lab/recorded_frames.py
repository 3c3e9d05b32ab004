"""Frames of random masks on the table of three SLMs, as a user's own program might record them."""

import csv

import numpy as np
from folder_server import centred
from PIL import Image
from scipy import ndimage

FRAMES, FRAMES_PER_MASK, INPUT_PIXELS = 120, 3, 56
ROUGHNESS = ((6, 0.15), (3, 0.2), (1.2, 0.25))
"""The masks take turns at these: a width of features in pixels, and an rms phase in turns."""


def record(parts, table, folder):
    """Write the patterns, the frames and their table into a new folder."""
    dice, exposure = np.random.default_rng(table.seed), 1e-3
    folder.mkdir()

    def saved(name, image):
        Image.fromarray(image).save(folder / name)
        return name

    with (folder / "frames.csv").open("w", newline="") as file:
        rows = csv.DictWriter(file, ["frame", *parts.DISPLAYS, "exposure (s)"])
        rows.writeheader()
        for number in range(FRAMES):
            blocks = np.kron(dice.random((7, 7)) < 0.5, np.full((INPUT_PIXELS // 7,) * 2, 255))
            panels = {"input": centred(blocks.astype(np.uint8), parts.PANEL)}
            if number % FRAMES_PER_MASK == 0:
                roughness = ROUGHNESS[number // FRAMES_PER_MASK % len(ROUGHNESS)]
                panels |= {
                    name: _mask(dice, parts.PANEL, *roughness) for name in parts.DISPLAYS[1:]
                }
                table.show(panels)
                exposure = _metered(table, exposure)
            table.show(panels)
            row = {"frame": saved(f"frame-{number}.tif", table.snap(exposure))}
            panels["input"] = blocks.astype(np.uint8)
            row |= {name: saved(f"{name}-{number}.png", each) for name, each in panels.items()}
            rows.writerow(row | {"exposure (s)": exposure})


def _mask(dice, shape, width, turns):
    smooth = ndimage.gaussian_filter(dice.normal(size=shape), width)
    return (256 * ((0.5 + turns * smooth / smooth.std()) % 1)).astype(np.uint8)


def _metered(table, exposure):
    """Give an exposure at which the brightest pixels are about half full."""
    top = 2 ** int(table.faults["bits"]) - 1
    for _ in range(8):
        filled = np.quantile(table.snap(exposure), 0.999) / top
        if 0.3 < filled < 0.7:
            break
        exposure *= 0.5 / filled if filled < 1 else 0.2
        exposure = min(max(exposure, table.faults["shortest"]), table.faults["longest"])
    return float(exposure)
