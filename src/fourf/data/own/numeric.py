"""Images and labels that come as numbers."""

import contextlib
import math
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from fourf.data.images import WHITE
from fourf.exceptions import FourfError

MOST_CHANNELS = 64
MOST_VALUES = 1000
SLACK = 1e-3
"""Of a float beyond 0..1, as resizing leaves it."""


def channels_first(shape: tuple[int, ...], what: str) -> tuple[int, int, int]:
    """The channels, height and width of one image in any of the usual layouts."""
    side = math.isqrt(math.prod(shape))
    if math.prod(shape) > 0:
        if len(shape) == 1 and side**2 == shape[0]:
            return 1, side, side
        if len(shape) == 2:
            return 1, *shape
        if len(shape) == 3 and _has_channels_last(shape):
            return shape[2], shape[0], shape[1]
        if len(shape) == 3 and shape[0] <= MOST_CHANNELS:
            return shape
    raise FourfError(
        f"{what} has the shape {list(shape)}; give each image as [height, width] or "
        f"[channels, height, width], with at most {MOST_CHANNELS} channels"
    )


def as_counts(image: np.ndarray, what: str) -> np.ndarray:
    """White is the top of uint8 or uint16, or 1 for floats and booleans."""
    channels, height, width = channels_first(image.shape, what)
    if image.dtype.kind == "u" and image.itemsize <= 2:
        counts = image.astype(np.uint16) * (257 if image.itemsize == 1 else 1)
    elif image.dtype.kind not in "bf":
        raise FourfError(
            f"{what} is {image.dtype}, for which no value is white; convert the images to uint8 "
            "or uint16, or to floats from 0 to 1"
        )
    elif -SLACK <= image.min() <= image.max() <= 1 + SLACK:
        counts = (image.astype(np.float64).clip(0, 1) * WHITE).round().astype(np.uint16)
    else:
        raise FourfError(
            f"{what} runs from {image.min():g} to {image.max():g}, but floats go from 0 for black "
            "to 1 for white; divide 8-bit levels by 255, and do not subtract a mean"
        )
    if image.ndim < 3 or not _has_channels_last(image.shape):
        return counts.reshape(channels, height, width)
    return counts.transpose(2, 0, 1)


def class_name(label: Any, classes: Sequence[str], what: str) -> str:
    """From a name, a number, which counts along `classes` if there are any, or a one-hot row."""
    values = np.asarray(label).ravel()
    is_numeric = values.dtype.kind in "biuf"
    if is_numeric and len(values) > 1 and np.count_nonzero(values) == 1 == values.max():
        values = np.flatnonzero(values)
    if len(values) == 1 and values.dtype.kind in "SU":
        value = values.item()
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        return unicodedata.normalize("NFC", text.encode(errors="replace").decode())
    if len(values) != 1 or not is_numeric or not float(values[0]).is_integer():
        raise FourfError(
            f"{what} has the label {np.asarray(label).tolist()!r:.60}; "
            "give one class to each image, as a whole number or a name"
        )
    number = int(values[0])
    if classes and not 0 <= number < len(classes):
        raise FourfError(
            f"{what} has the label {number}, but {len(classes)} classes are named; "
            f"number them from 0 to {len(classes) - 1}"
        )
    return classes[number] if classes else str(number)


def class_names(names: Any, what: str) -> tuple[str, ...]:
    return tuple(class_name(name, (), what) for name in np.asarray(names).ravel())


def as_values(target: Any, count: int, what: str) -> np.ndarray:
    values = np.asarray(target)
    is_row = values.dtype.kind in "biuf" and values.squeeze().ndim < 2
    if not is_row or values.size != count or not np.isfinite(values).all():
        raise FourfError(
            f"{what} has the target {values.tolist()!r:.60}; give every image the same number of "
            "finite values, in one row"
        )
    return values.astype(np.float64).ravel()


def value_names(count: int, given: Sequence[str] = (), what: str = "") -> tuple[str, ...]:
    if not 1 <= count <= MOST_VALUES:
        raise FourfError(
            f"{what} has {count:,} values for an image, and a task takes 1 to {MOST_VALUES}; "
            'for pictures, use task.kind = "image"'
        )
    if given and not len(given) == len(set(given)) == count:
        raise FourfError(
            f"{what} names the values {list(given)!r:.80}; give {count} different names"
        )
    return tuple(given) or tuple(f"value {n + 1}" if count > 1 else "value" for n in range(count))


def number_called(name: str, what: str) -> float:
    """The value that a class is named by."""
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(name)):
            return number
    raise FourfError(
        f"{what} has no table of values, and its class {name!r:.60} is not a number; "
        "give a CSV file with a row for each image, like 1.png,0.25"
    )


def _has_channels_last(shape: tuple[int, ...]) -> bool:
    return shape[2] <= MOST_CHANNELS and shape[2] < min(shape[:2]) and shape[0] not in (1, 3)
