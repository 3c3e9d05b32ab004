"""The charts, tables, notes and sections of an HTML page. Their text is escaped when written."""

import base64
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from matplotlib.figure import Figure

from fourf.reporting.figure_rendering import start_rendering
from fourf.runs.formula_safe_csv import csv_bytes

DPI = 300


@dataclass(frozen=True)
class Chart:
    """A rendered figure with its title and caption, and its numbers as CSV."""

    name: str
    """The name of its files, without a suffix."""
    title: str
    caption: str
    inches: float
    """The width of the figure."""
    pictures: Callable[[], dict[str, bytes]] = field(repr=False)
    """Waits until the figure has been rendered, and gives its PNG, its PDF and any JPEG."""
    table: bytes = field(repr=False)

    @functools.cached_property
    def files(self) -> dict[str, bytes]:
        """The contents of its PNG, PDF and CSV files, by suffix."""
        pictures = {suffix: file for suffix, file in self.pictures().items() if suffix != "jpeg"}
        return {**pictures, "csv": self.table}

    @property
    def data_url(self) -> str:
        """Its picture as a data URL, so that the page needs no other file."""
        pictures = self.pictures()
        kind = "jpeg" if "jpeg" in pictures else "png"
        return f"data:image/{kind};base64,{base64.b64encode(pictures[kind]).decode()}"

    @classmethod
    def of(
        cls,
        figure: Figure,
        name: str,
        title: str,
        caption: str,
        header: Sequence[str],
        rows: Iterable[Sequence[object]],
    ) -> "Chart":
        """Return a `Chart` of a figure as PNG and PDF, with its `header` and `rows` as CSV.

        Call it within the `paper_style` in which the figure was drawn.
        """
        pictures = start_rendering(figure, DPI)
        return cls(name, title, caption, figure.get_figwidth(), pictures, csv_bytes(header, rows))


@dataclass(frozen=True)
class PageTable:
    """A table of text on a page, with its title and caption."""

    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 1
    """How many columns at the left hold words. The rest hold numbers, and align on the right."""


@dataclass(frozen=True)
class Note:
    """A highlighted paragraph, such as a warning."""

    text: str


@dataclass(frozen=True)
class Listing:
    """The text of a file, which the page hides until its title is clicked."""

    title: str
    text: str


PageElement = Chart | PageTable | Note | Listing | str | None
"""Anything that a section can hold. A string is a paragraph, and None is skipped."""


@dataclass(frozen=True)
class Section:
    """A part of a page, with a heading and a link in the table of contents."""

    title: str
    elements: Sequence[PageElement]
    prefix: str = ""
    """The start of the file names of its charts, which tells them from other sections' files."""
