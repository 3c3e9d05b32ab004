"""Build the manual as a site in build/site. Any warning, such as a dead link, is an error.

python docs/site/build_site.py

The pages in docs/ are plain Markdown. Sphinx gets a copy of them in build/site-source, with tables
of contents, the changelog, and a page and a notebook for each example.
"""

import os
import re
import sys
from pathlib import Path

from gallery_pages import example_page, notebook, scripts
from sphinx.cmd.build import main

SITE = Path(__file__).resolve().parent
DOCS, ROOT = SITE.parent, SITE.parents[1]
SOURCE, OUT = ROOT / "build" / "site-source", ROOT / "build" / "site"
FOLDERS = {"Explanation": ("records",)}
"""By a heading of the index, the folders whose pages belong to it even if it does not list them."""


def staged(path: Path) -> Path:
    """Return where Sphinx finds a file of the repository."""
    if path.is_relative_to(DOCS):
        return SOURCE / path.relative_to(DOCS)
    if path in scripts():
        return SOURCE / "gallery" / f"{path.stem}.md"
    return SOURCE / "changelog.md" if path.name == "CHANGELOG.md" else path


def with_moved_links(page: Path) -> str:
    def moved(link: re.Match[str]) -> str:
        target = staged((page.parent / link[1]).resolve())
        return f"]({Path(os.path.relpath(target, staged(page).parent)).as_posix()}"

    return re.sub(r"\]\((?!http)([^)#\s]+)(?=[^)]*\)(?!`))", moved, page.read_text("utf-8"))


def contents(names: list[str], caption: str = "") -> str:
    options = [":hidden:", *([f":caption: {caption}"] if caption else [])]
    return "\n".join(["", "```{toctree}", *options, "", *dict.fromkeys(names), "```", ""])


def pages_in(folder: str) -> list[str]:
    return [f"{folder}/{page.name}" for page in sorted((DOCS / folder).glob("*.md"))]


def sources() -> dict[Path, bytes]:
    pages = [*DOCS.rglob("*.md"), ROOT / "CHANGELOG.md"]
    texts = {staged(page): with_moved_links(page) for page in pages}
    for heading, body in re.findall(
        r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", texts[SOURCE / "index.md"]
    ):
        listed = re.findall(r"(?m)^ *- \[.*?\]\((.*?\.md)\)", body)
        listed += [page for folder in FOLDERS.get(heading, ()) for page in pages_in(folder)]
        texts[SOURCE / "index.md"] += contents(listed, heading)
    texts[SOURCE / "api.md"] += contents(re.findall(r"\((api/.*?)\)", texts[SOURCE / "api.md"]))
    texts[SOURCE / "gallery.md"] += contents([f"gallery/{script.stem}" for script in scripts()])
    for script in scripts():
        page = staged(script)
        texts[page] = example_page(script)
        texts[page.with_suffix(".py")] = script.read_text("utf-8")
        texts[page.with_suffix(".ipynb")] = notebook(script)
    pictures = (path for suffix in ("png", "svg") for path in DOCS.rglob(f"*.{suffix}"))
    files = {staged(path): path.read_bytes() for path in pictures}
    return files | {path: text.encode() for path, text in texts.items()}


def stage(files: dict[Path, bytes]) -> None:
    """Write only what has changed, so that Sphinx reads only that again."""
    for path in SOURCE.rglob("*.*"):
        if path not in files:
            path.unlink()
    for path, content in files.items():
        if not path.is_file() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


if __name__ == "__main__":
    stage(sources())
    cache = ROOT / "build" / "site-cache"
    if failed := main(["-q", "-W", "-c", str(SITE), "-d", str(cache), str(SOURCE), str(OUT)]):
        (cache / "environment.pickle").unlink(missing_ok=True)  # or the next build would not warn
        sys.exit(failed)
    print(f"Open {OUT / 'index.html'}")
