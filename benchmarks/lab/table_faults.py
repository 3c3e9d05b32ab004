"""The faults of a simulated table get their sizes from a level, and their values from a seed."""

import math
import zlib

import numpy as np

LEVELS = ("none", "mild", "real")


def faults_at(sizes, level, changes=None):
    """Give the size of every fault in a table of sizes at a level, with some of them changed."""
    unknown = sorted(set(changes or {}) - set(sizes))
    if unknown:
        raise ValueError(f"There is no fault {unknown[0]}. The faults are {', '.join(sizes)}.")
    return {name: each[LEVELS.index(level)] for name, each in sizes.items()} | (changes or {})


def dice_for(seed, name):
    """Give a random generator for one name, so that changing one fault leaves the others alone."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def draw(faults, seed, names, pairs=(), positive=(), part=""):
    """Draw the named faults between half of their size and all of it.

    Those in `pairs` point in any direction, and the rest have either sign unless they are in
    `positive`. Each `part` of the table gets values of its own.
    """
    drawn = {}
    for name in names:
        dice = dice_for(seed, part + name)
        size, angle = faults[name] * dice.uniform(0.5, 1), dice.uniform(0, 2 * np.pi)
        if name in pairs:
            drawn[name] = [size * math.sin(angle), size * math.cos(angle)]
        else:
            drawn[name] = size if name in positive or angle < np.pi else 0 - size
    return drawn


def draw_setup(faults, seed):
    """Give the faults with the laser's power and the way that the camera lies drawn."""
    truth = dict(faults)
    drawn = truth.pop("light_range") ** dice_for(seed, "light").uniform(-1, 1)
    truth["light"] = truth["light"] or drawn
    way = int(dice_for(seed, "turns").integers(int(truth.pop("turns"))))
    return truth | {"flip_down": bool(way & 1), "flip_right": bool(way & 2), "transposed": way > 3}


def laser_power(seed, wander, jump):
    """Yield each frame's relative power, which wanders over some 200 frames and also jumps."""
    slow, fast = dice_for(seed, "wander"), dice_for(seed, "flicker")
    course = slow.normal()
    while True:
        course = 0.995 * course + (1 - 0.995**2) ** 0.5 * slow.normal()
        yield math.exp(wander * course + jump * fast.normal())
