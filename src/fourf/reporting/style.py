"""The look of a figure in a paper."""

import contextlib
from collections.abc import Iterator
from typing import Any

from matplotlib import cycler, style

COLUMN, PAGE = 3.4, 7.0
"""Inches: one column of a journal, and both."""
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"),
    *("#56B4E9", "#332288", "#999933", "#882255", "#555555"),
)
"""From Okabe and Ito's and Tol's palettes, which are meant for colour-blind readers too."""
DASHES, MARKERS = ("-", "--", "-.", ":"), "osD^"
GREY = "#808080"

SETTINGS: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "figure.constrained_layout.use": True,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
}


@contextlib.contextmanager
def paper_style() -> Iterator[None]:
    """Draw and save within it. It is a decorator too, and ignores the user's own settings."""
    with style.context(["default", SETTINGS]):
        yield


def look(number: int) -> dict[str, Any]:
    """The colour, dash and marker of a run, which are the same in every figure."""
    lap, colour = divmod(number, len(COLOURS))
    marker = MARKERS[(colour + lap) % len(MARKERS)]
    return {"color": COLOURS[colour], "linestyle": DASHES[lap % len(DASHES)], "marker": marker}
