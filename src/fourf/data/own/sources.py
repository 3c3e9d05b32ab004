"""What a folder, an archive and a PyTorch data set have in common."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fourf.data.dataset import Targets

TRAIN, VALIDATION, TEST = range(3)
UNSPLIT = -1
SPLIT_NAMES = ("train", "validation", "test")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
MOST_IMAGES = 10**7

ImageShape = tuple[int, int, int]
Size = tuple[int, int]
Target = np.ndarray | Callable[[], np.ndarray] | None
"""Values, or what gives the counts of a picture."""


@dataclass(frozen=True)
class Example:
    read: Callable[[], np.ndarray]
    """Gives its counts, at their own size. It may be called from another thread."""
    label: str
    split: int
    target: Target = None


@dataclass(frozen=True)
class Source:
    """Labelled images that have not been decoded yet."""

    name: str
    stamp: str | None
    """Changes whenever the images may have. None if that is known only by reading them."""
    count: int | None
    shape: Callable[[], ImageShape]
    examples: Callable[[], Iterator[Example]]
    classes: tuple[str, ...] = ()
    """Their order, if the source has one. For values, their names."""
    targets: Targets = "classes"
    target_shape: Callable[[], ImageShape] | None = None
    """The usual one, if the targets are pictures."""


def split_called(name: str) -> int | None:
    """The split that a folder or a key such as ``Training set`` stands for."""
    return SPLIT_WORDS.get(re.sub(r"[\s_-]*(set|data|images)$", "", name.strip().lower()))


def usual_shape(shapes: Iterable[ImageShape]) -> ImageShape:
    """The most channels, and the commonest size or, of equally common ones, the middle one."""
    counted, sizes = Counter(shapes), Counter[tuple[int, int]]()
    for (_, height, width), count in counted.items():
        sizes[height, width] += count
    most = max(sizes.values())
    tied = sorted(
        (rows * columns, rows, columns) for (rows, columns), n in sizes.items() if n == most
    )
    return max(shape[0] for shape in counted), *tied[len(tied) // 2][1:]


def fitting(size: Size, room: Size) -> Size:
    """Of the same proportions, and no larger than the room."""
    zoom = min(room[0] / size[0], room[1] / size[1], 1)
    return max(round(size[0] * zoom), 1), max(round(size[1] * zoom), 1)


def natural_order(names: Iterable[str]) -> tuple[str, ...]:
    """Alphabetical, with 2 before 10."""

    def key(name: str) -> tuple[str, str]:
        return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name.casefold()), name

    return tuple(sorted(set(names), key=key))


def digest(content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]


def some(names: Iterable[object]) -> str:
    """The first few, for a message."""
    shown = [f"{str(name)!r:.80}" for name in names]
    return ", ".join(shown[:3]) + (f" and {len(shown) - 3:,} more" if len(shown) > 3 else "")
