"""Writing a self-contained HTML page, and beside it a folder of its figures."""

import json
import os
import re
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import jinja2

from fourf.exceptions import FourfError
from fourf.reporting.page_elements import Chart, Section
from fourf.runs.atomic_file_io import PARTIAL, write_atomically

SIGNATURE = b'<meta name="generator" content="fourf'
CONTENTS = ".contents.json"
"""This file lists the figures that the last page wrote, which the next page may replace."""
FORMAT = 1


def figure_folder(page: Path) -> Path:
    return page.with_name(f"{page.stem}-figures")


def checked_page_path(path: str | os.PathLike[str]) -> Path:
    """Return a page's path, or refuse it if it is not writable or would replace other files."""
    page = Path(path)
    if page.suffix.lower() not in (".html", ".htm"):
        raise FourfError(f"cannot save a page as {path}", "end its name in .html")
    if page.exists() and not _is_replaceable(page):
        raise FourfError(f"{page} exists, and is no page of fourf's", "move it, or choose another")
    folder = figure_folder(page)
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise FourfError(f"cannot write {page}: {nearest} is no writable folder", "choose another")
    used = nearest == folder and any(each.suffix != PARTIAL for each in folder.iterdir())
    if used and not (folder / CONTENTS).is_file():
        raise FourfError(f"{folder} holds other files", "move it, or give the page another name")
    return page


def write_page(
    path: str | os.PathLike[str], title: str, lead: str, sections: Sequence[Section]
) -> Path:
    """Write an HTML page with this title and these sections, and return the page's path.

    The charts' files go into a folder beside it.
    """
    page = checked_page_path(path)
    files = {
        f"{_stem(section, element)}.{suffix}": content
        for section in sections
        for element in section.elements
        if isinstance(element, Chart)
        for suffix, content in element.files.items()
    }
    text = _template().render(
        title=title,
        lead=lead,
        sections=sections,
        folder=figure_folder(page).name,
        version=metadata.version("fourf"),
    )
    _write_figures(figure_folder(page), files)
    write_atomically(page, text.encode("utf-8", "replace"))
    return page


def _is_replaceable(page: Path) -> bool:
    """Return whether a file is empty or is a page that fourf wrote."""
    if not page.is_file():
        return False
    with page.open("rb") as file:
        start = file.read(256)
    return not start or SIGNATURE in start


def _stem(section: Section, chart: Chart) -> str:
    """Return a chart's file name without its suffix, in characters that are safe in a path."""
    return re.sub(r"\W+", "-", f"{section.prefix[:40]} {chart.name}".lower()).strip("-")


def _write_figures(folder: Path, files: dict[str, bytes]) -> None:
    """Replace the figures of the last page with these files, and leave all other files alone."""
    folder.mkdir(parents=True, exist_ok=True)
    earlier, present = _earlier_files(folder), {each.name for each in folder.iterdir()}
    if foreign := sorted(files.keys() & present - earlier):
        raise FourfError(f"{folder / foreign[0]} is not from an earlier page", "move it away")
    for name in earlier & present - files.keys():
        (folder / name).unlink()
    contents = {"format": FORMAT, "files": sorted(files)}
    write_atomically(folder / CONTENTS, json.dumps(contents).encode())
    for name, content in files.items():
        write_atomically(folder / name, content)


def _earlier_files(folder: Path) -> set[str]:
    path = folder / CONTENTS
    try:
        return set(json.loads(path.read_bytes())["files"]) if path.exists() else set()
    except (ValueError, KeyError, TypeError):
        raise FourfError(f"{path} is damaged", f"move {folder} away") from None


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fourf.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda element: type(element).__name__
    return environment.get_template("page.html", globals={"stem": _stem})
