"""Users' images in one file that is mapped, not read, so that they need not fit in memory."""

import errno
import hashlib
import itertools
import json
import math
import os
import shutil
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from fourf.data.images import plainest, resized
from fourf.data.sources import MOST_IMAGES, Example, ImageShape, Source, natural_order
from fourf.exceptions import FourfError

THREADED_PIXELS = 2**15
"""Smaller images spend their time in Python, where threads only get in each other's way."""
ANNOUNCED_PIXELS = 2**23
AT_ONCE = 32

Size = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Decoded:
    name: str
    classes: tuple[str, ...]
    counts: np.ndarray
    """uint16 `[n, channels, height, width]`, on disk."""
    keys: np.ndarray
    labels: np.ndarray
    splits: np.ndarray
    """Those that the source gives."""
    brightest: int


def read_decoded(entry: Path, name: str) -> Decoded | None:
    """None if it is absent or unfinished. The index is written last."""
    try:
        return _mapped(entry, name)
    except (OSError, ValueError, safetensors.SafetensorError):
        return None


def write_decoded(source: Source, shape: ImageShape, size: Size, entry: Path) -> Decoded:
    """Decode images whose usual shape is `shape` into the folder `entry`."""
    stored, count = (shape[0], *size), source.count or 0
    _refuse_too_many(count, source)
    shutil.rmtree(entry, ignore_errors=True)
    entry.mkdir(parents=True)
    if (needed := 2 * count * math.prod(stored)) > shutil.disk_usage(entry).free:
        raise OSError(errno.ENOSPC, f"they need {needed / 1e9:.3g} GB")
    if count * math.prod(shape) > ANNOUNCED_PIXELS:
        print(f"Decoding the {count:,} images of {source.name}", file=sys.stderr)
    keys, names, splits, channels, brightest = [], [], [], 1, 0
    with (entry / "counts").open("wb") as file:
        for example, (key, counts) in _decoded(source, shape, size):
            if len(counts) not in (1, shape[0]):
                raise FourfError(
                    f"{source.name} has images of {shape[0]} and of {len(counts)} channels; "
                    "give them all the same"
                )
            file.write(np.broadcast_to(counts, stored).tobytes())
            keys.append(key)
            names.append(example.label)
            splits.append(example.split)
            channels, brightest = max(channels, len(counts)), max(brightest, int(counts.max()))
            _refuse_too_many(len(keys), source)
        file.flush()
        os.fsync(file.fileno())
    if not keys:
        raise FourfError(f"{source.name} holds no images")
    present = natural_order(names)
    classes = list(dict.fromkeys([*filter(set(present).__contains__, source.classes), *present]))
    places = {name: place for place, name in enumerate(classes)}
    facts = {"classes": classes, "shape": stored, "channels": channels, "brightest": brightest}
    index: dict[str, np.ndarray] = {
        "keys": np.array(keys, np.int64),
        "labels": np.array([places[name] for name in names], np.int64),
        "splits": np.array(splits, np.int8),
        "facts": np.frombuffer(json.dumps(facts).encode(), np.uint8),
    }
    (entry / "index").write_bytes(safetensors.numpy.save(index))
    return _mapped(entry, source.name)


def _mapped(entry: Path, name: str) -> Decoded:
    index = safetensors.numpy.load((entry / "index").read_bytes())
    facts = json.loads(index.pop("facts").tobytes())
    shape = (len(index["keys"]), *facts["shape"])
    counts = np.asarray(np.memmap(entry / "counts", np.uint16, "r", shape=shape))
    counts = counts[:, : facts["channels"]]
    return Decoded(name, tuple(facts["classes"]), counts, brightest=facts["brightest"], **index)


def _decoded(
    source: Source, shape: ImageShape, size: Size
) -> Iterator[tuple[Example, tuple[int, np.ndarray]]]:
    examples = source.examples()
    with ThreadPoolExecutor(min(torch.get_num_threads(), 8)) as pool:
        apply = pool.map if math.prod(shape) > THREADED_PIXELS else map
        while chunk := list(itertools.islice(examples, AT_ONCE)):
            with warnings.catch_warnings(action="ignore"):  # Pillow's, on odd metadata
                results = list(apply(partial(_keyed, size=size), chunk))
            yield from zip(chunk, results, strict=True)


def _keyed(example: Example, size: Size) -> tuple[int, np.ndarray]:
    """Runs store these keys, so the way in which they are made must never change."""
    counts = np.ascontiguousarray(plainest(example.read()))
    checksum = hashlib.sha256(np.array(counts.shape, "<u4").data)
    # A 16-bit copy of 8 bits may have been made with 256 in place of 257.
    checksum.update((counts if (counts & 0xFF).any() else counts | counts >> 8).astype("<u2").data)
    return int.from_bytes(checksum.digest()[:8], signed=True), resized(counts, size)


def _refuse_too_many(count: int, source: Source) -> None:
    if count > MOST_IMAGES:
        raise FourfError(f"{source.name} has over {MOST_IMAGES:,} images; use a part of them")
