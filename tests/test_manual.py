import ast
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from fourf.cli.commands import app
from fourf.exporting.formats_and_options import Coding
from fourf.exporting.manifest import Manifest
from fourf.runs.folder_format import Record
from fourf.training.sweep_state_on_disk import SweepPlan, SweepRecord, Trial

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md")), ROOT / "CHANGELOG.md"]
SHORTENED = {
    "train": "--steps 2 --set training.oversample=1",
    "sweep": "--steps 2 --set training.oversample=1",
    "eval": "--oversample 1",
    "tolerance": "--images 4 --oversample 1",
    "export": "--images 4 --oversample 1",
    "report": "--no-controls --oversample 1",
}


def text_of(page):
    return (DOCS / page).read_text("utf-8")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def leaves(command, *words):
    """Each command, by the words that name it."""
    if not hasattr(command, "commands"):
        return {" ".join(words): command}
    found = (leaves(each, *words, name) for name, each in command.commands.items())
    return {name: each for some in found for name, each in some.items()}


COMMANDS = leaves(typer.main.get_command(app))


def shell_examples(page):
    """Each line that calls fourf, as the command, its other words, and the file it prints to."""
    for block in re.findall(r"```(?:sh|bat)\n(.*?)```", text_of(page), re.DOTALL):
        for line in re.findall(r"^ *fourf (\w.*)", block.replace("\\\n", ""), re.MULTILINE):
            line, _, into = line.partition(" #")[0].partition(" > ")
            words = shlex.split(line)
            length = 1 if words[0] in COMMANDS else 2
            yield " ".join(words[:length]), words[length:], into.strip()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.usefixtures("one_sample_in_training", "draft_figures")
def test_the_tutorial_and_the_common_jobs_run(tmp_path, monkeypatch, write_classes):
    monkeypatch.chdir(tmp_path)
    shutil.copy(write_classes(tmp_path / "photos") / "cat" / "0.png", "new.png")
    rows = "".join(f"{grey},{grey / 45}\n" for grey in range(0, 256, 15))
    Path("phases.csv").write_text(f"grey,phase (rad)\n{rows}")
    for name, words, into in [*shell_examples("tutorial.md"), *shell_examples("how-to.md")]:
        words = [name, *words, *SHORTENED.get(name, "").split()]
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == 0, (words, done.output)
        if into:
            Path(into).write_text(done.stdout, "utf-8")
    for promised in ("files/build-sheet.md", "sweeps/gaps/best.toml", "plates/layer-3.gds"):
        assert Path(promised).is_file()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_shell_examples_are_valid_commands(page):
    for name, words, _ in shell_examples(page):
        assert COMMANDS[name].make_context(name, words).args == []


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_names_every_command_and_option(name):
    (section,) = re.findall(rf"(?ms)^## fourf {name}\n(.*?)(?=^## |\Z)", text_of("commands.md"))
    options = {option for each in COMMANDS[name].params for option in each.opts if option[0] == "-"}
    assert options <= set(re.findall(r"--[\w-]+", section))


def test_the_generated_pages_are_those_of_the_present_code():
    """In a process of its own, since other tests register stages of their own."""
    check = [sys.executable, DOCS / "site" / "write_reference.py", "--check"]
    done = subprocess.run(check, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_first_day_quotes_the_labs_own_messages():
    trees = (ast.parse(p.read_text("utf-8")) for p in (ROOT / "src/fourf/lab").rglob("*.py"))
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    said = "\n".join(str(node.value) for node in nodes)
    quotes = re.findall(r'(?m)^\| "(.*?)" \|', text_of("first-day.md"))
    assert len(quotes) > 20
    assert [each for each in quotes if any(s.strip() not in said for s in each.split("…"))] == []


def test_the_reference_names_every_stored_key():
    keys = {
        key
        for each in (Record, SweepRecord, SweepPlan, Trial, Manifest, Coding)
        for key in each.model_fields
    }
    assert [key for key in sorted(keys) if f"`{key}`" not in text_of("formats.md")] == []


def test_every_page_is_listed():
    listed = text_of("index.md") + text_of("api.md")
    names = [page.relative_to(DOCS).as_posix() for page in PAGES[1:-1]]
    found_by_the_site = ("index.md", "records/")
    assert [
        n for n in names if f"({n})" not in listed and not n.startswith(found_by_the_site)
    ] == []
    assert "(docs/index.md)" in text_of(PAGES[0])


def test_the_changelog_and_the_citation_have_the_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert re.findall(r"^## (.*)", text_of(PAGES[-1]), re.MULTILINE)[0] == version
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
@pytest.mark.usefixtures("one_sample_in_training")
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("L", (28, 28)).save("seven.png")
    for example in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        names = {"__name__": "example"}
        exec(example, names)
        assert len(names) > 2


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ]
