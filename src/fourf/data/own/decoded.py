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
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from fourf.data.dataset import PICTURE, Targets
from fourf.data.images import plainest, resized
from fourf.data.own.sources import (
    MOST_IMAGES,
    Example,
    ImageShape,
    Size,
    Source,
    Target,
    fitting,
    natural_order,
)
from fourf.exceptions import FourfError

THREADED_PIXELS = 2**15
"""Smaller images spend their time in Python, where threads only get in each other's way."""
ANNOUNCED_PIXELS = 2**23
AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class Decoded:
    name: str
    classes: tuple[str, ...]
    counts: np.ndarray
    """uint16 `[n, channels, height, width]`, on disk."""
    keys: np.ndarray
    labels: np.ndarray
    """Classes, or checksums of other targets."""
    splits: np.ndarray
    """Those that the source gives."""
    brightest: int
    targets: Targets = "classes"
    wanted: np.ndarray | None = None
    """On disk too: values, as float64 `[n, values]`, or counts, as `[n, 1, height, width]`."""

    @property
    def strata(self) -> np.ndarray:
        """The groups that each split gets its share of."""
        return self.labels if self.targets == "classes" else np.zeros_like(self.labels)


def read_decoded(entry: Path, name: str) -> Decoded | None:
    """None if it is absent or unfinished. The index is written last."""
    try:
        return _mapped(entry, name)
    except (OSError, ValueError, safetensors.SafetensorError):
        return None


def write_decoded(
    source: Source, shape: ImageShape, size: Size, room: Size, entry: Path
) -> Decoded:
    """Decode images of the usual `shape`, and targets to fit `room`, into the folder `entry`."""
    stored, count = (shape[0], *size), source.count or 0
    _refuse_too_many(count, source)
    shutil.rmtree(entry, ignore_errors=True)
    entry.mkdir(parents=True)
    target_size = fitting(source.target_shape()[1:], room) if source.target_shape else (0, 0)
    needed = 2 * count * (math.prod(stored) + math.prod(target_size))
    if needed > shutil.disk_usage(entry).free:
        raise OSError(errno.ENOSPC, f"they need {needed / 1e9:.3g} GB")
    if count * math.prod(shape) > ANNOUNCED_PIXELS:
        print(f"Decoding the {count:,} images of {source.name}", file=sys.stderr)
    keys, names, marks, splits, channels, brightest = [], [], [], [], 1, 0
    with (entry / "counts").open("wb") as file, (entry / "targets").open("wb") as targets:
        for example, ((key, counts), (mark, target)) in _decoded(source, shape, size, target_size):
            if len(counts) not in (1, shape[0]):
                raise FourfError(
                    f"{source.name} has images of {shape[0]} and of {len(counts)} channels; "
                    "give them all the same"
                )
            file.write(np.broadcast_to(counts, stored).tobytes())
            targets.write(target)
            keys.append(key)
            names.append(example.label)
            marks.append(mark)
            splits.append(example.split)
            channels, brightest = max(channels, len(counts)), max(brightest, int(counts.max()))
            _refuse_too_many(len(keys), source)
        for each in (file, targets):
            each.flush()
            os.fsync(each.fileno())
    if not keys:
        raise FourfError(f"{source.name} holds no images")
    facts = {"classes": PICTURE, "shape": stored, "channels": channels, "brightest": brightest}
    if source.targets == "classes":
        facts["classes"], marks = _numbered(names, source.classes)
    elif source.targets == "values":
        facts |= {"classes": source.classes, "targets": "values", "wanted": [len(source.classes)]}
    else:
        facts |= {"targets": source.targets, "wanted": source.target_shape and [1, *target_size]}
    index: dict[str, np.ndarray] = {
        "keys": np.array(keys, np.int64),
        "labels": np.array(marks, np.int64),
        "splits": np.array(splits, np.int8),
        "facts": np.frombuffer(json.dumps(facts).encode(), np.uint8),
    }
    (entry / "index").write_bytes(safetensors.numpy.save(index))
    return _mapped(entry, source.name)


def _numbered(names: list[str], order: tuple[str, ...]) -> tuple[list[str], list[int]]:
    present = natural_order(names)
    classes = list(dict.fromkeys([*filter(set(present).__contains__, order), *present]))
    places = {name: place for place, name in enumerate(classes)}
    return classes, [places[name] for name in names]


def _mapped(entry: Path, name: str) -> Decoded:
    index = safetensors.numpy.load((entry / "index").read_bytes())
    facts = json.loads(index.pop("facts").tobytes())

    def mapped(file: str, dtype: type, shape: list[int]) -> np.ndarray:
        return np.asarray(np.memmap(entry / file, dtype, "r", shape=(len(index["keys"]), *shape)))

    targets, wanted = facts.get("targets", "classes"), facts.get("wanted")
    return Decoded(
        name,
        tuple(facts["classes"]),
        mapped("counts", np.uint16, facts["shape"])[:, : facts["channels"]],
        brightest=facts["brightest"],
        targets=targets,
        wanted=wanted
        and mapped("targets", np.float64 if targets == "values" else np.uint16, wanted),
        **index,
    )


def _decoded(
    source: Source, shape: ImageShape, size: Size, target_size: Size
) -> Iterator[tuple[Example, tuple[tuple[int, np.ndarray], tuple[int, bytes]]]]:
    def both(example: Example) -> tuple[tuple[int, np.ndarray], tuple[int, bytes]]:
        return _keyed(example.read, size), _target(example.target, target_size)

    examples = source.examples()
    with ThreadPoolExecutor(min(torch.get_num_threads(), 8)) as pool:
        apply = pool.map if math.prod(shape) > THREADED_PIXELS else map
        while chunk := list(itertools.islice(examples, AT_ONCE)):
            with warnings.catch_warnings(action="ignore"):  # Pillow's, on odd metadata
                results = list(apply(both, chunk))
            yield from zip(chunk, results, strict=True)


def _target(target: Target, size: Size) -> tuple[int, bytes]:
    """Its checksum, which runs store, and its content. A picture's colours add in intensity."""
    if target is None:
        return 0, b""
    if callable(target):
        key, counts = _keyed(target, size)
        return key, counts.mean(0).round().astype(np.uint16).tobytes()
    checksum = hashlib.sha256(target.astype("<f8").tobytes())
    return int.from_bytes(checksum.digest()[:8], signed=True), target.tobytes()


def _keyed(read: Callable[[], np.ndarray], size: Size) -> tuple[int, np.ndarray]:
    """Runs store these keys, so the way in which they are made must never change."""
    counts = np.ascontiguousarray(plainest(read()))
    checksum = hashlib.sha256(np.array(counts.shape, "<u4").data)
    # A 16-bit copy of 8 bits may have been made with 256 in place of 257.
    checksum.update((counts if (counts & 0xFF).any() else counts | counts >> 8).astype("<u2").data)
    return int.from_bytes(checksum.digest()[:8], signed=True), resized(counts, size)


def _refuse_too_many(count: int, source: Source) -> None:
    if count > MOST_IMAGES:
        raise FourfError(f"{source.name} has over {MOST_IMAGES:,} images; use a part of them")
