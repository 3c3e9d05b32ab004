import contextlib
import shutil

import pytest

import fourf
from fourf.cli.reproduce_command import _print_reproduction
from fourf.runs.write_run_folder import locked
from fourf.training.callback import Callback
from fourf.workflows import paper_reproduction
from fourf.workflows.papers import Paper, read_paper

ROW = {"group": "main", "preset": "demo", "data": "digits", "recipes": ["paper"]}
PAPER = Paper(
    title="Small",
    images=48,
    quick_steps=1,
    recipes={"paper": {"training.steps": 3, "training.batch": 16}},
    rows=[
        {**ROW, "name": "full", "published": 0.9},
        {**ROW, "name": "brief", "group": "claims", "keys": {"training.steps": 2}, "tested": False},
    ],
    claims=[
        {"name": "c", "statement": "", "test": "best", "sets": [{"a": ["full"], "b": ["brief"]}]}
    ],
)


def watching(trained, meanwhile=lambda: None):
    @contextlib.contextmanager
    def watch(title):
        if "to train" in title:
            trained.append(title.split()[0])
            meanwhile()
        yield Callback()

    return watch


def test_a_run_made_by_train_is_a_finished_row(tmp_path, capsys):
    run = fourf.train("demo", tmp_path / "full", steps=3, overrides={"training.batch": 16})
    before = fourf.reproduce(PAPER, tmp_path, training=False)
    assert [(row.step, row.steps) for row in before.rows] == [(3, 3), (0, 2)]
    assert before.claims[0].outcome == "waiting"
    done = fourf.reproduce(PAPER, tmp_path, watch=watching(trained := []))
    (full, brief), figures = done.rows, fourf.evaluate(run)
    assert trained == ["brief"]
    assert (full.accuracy, full.efficiency) == (figures.accuracy, figures.efficiency)
    assert (full.published, full.shorter, brief.shorter, brief.accuracy) == (0.9, False, True, None)
    assert done.claims[0].arms[0].accuracy == run.progress.history[-1].validation_accuracy
    _print_reproduction(done)
    printed = capsys.readouterr().out
    assert f"{100 * full.accuracy:.2f}" in printed
    assert "brief" not in printed
    assert "with no test figure: 1" in printed


@pytest.mark.usefixtures("one_sample_in_training")
def test_kept_figures_are_reused_only_for_the_same_weights(tmp_path, monkeypatch):
    first = fourf.reproduce(PAPER, tmp_path, only=["main"])
    with monkeypatch.context() as patch:
        patch.setattr(paper_reproduction, "evaluate", None)
        assert fourf.reproduce(PAPER, tmp_path, only=["main"]) == first
    other = fourf.train("demo", tmp_path / "other", steps=3, seed=1)
    shutil.copy(other.folder / "weights.safetensors", tmp_path / "full")
    [row] = fourf.reproduce(PAPER, tmp_path, only=["main"]).rows
    assert row.efficiency == fourf.evaluate(other).efficiency != first.rows[0].efficiency


@pytest.mark.usefixtures("one_sample_in_training")
def test_two_commands_share_the_rows(tmp_path):
    mine, theirs = [], []
    second = watching(theirs)
    watch = watching(mine, lambda: fourf.reproduce(PAPER, tmp_path, quick=True, watch=second))
    done = fourf.reproduce(PAPER, tmp_path, quick=True, watch=watch)
    assert (mine, theirs) == (["full"], ["brief"])
    assert [(row.step, row.shorter) for row in done.rows] == [(1, True)] * 2
    assert not (tmp_path / "full").exists()


@pytest.mark.usefixtures("one_sample_in_training")
def test_a_row_that_train_is_writing_is_left_to_it(tmp_path):
    with locked(tmp_path / "full"), pytest.warns(UserWarning, match="left to the command"):
        assert [row.step for row in fourf.reproduce(PAPER, tmp_path).rows] == [0, 2]


def test_another_run_in_a_rows_folder_is_refused_before_any_training(tmp_path, trained):
    shutil.copytree(trained.folder, tmp_path / "brief")
    with pytest.raises(fourf.FourfError, match="brief holds a run of another design"):
        fourf.reproduce(PAPER, tmp_path)
    assert not (tmp_path / "full").exists()


def test_rows_are_chosen_by_name_pattern_group_or_claim():
    def names(*only):
        return [row.name for row in read_paper("odcnn").chosen(only)]

    assert names("enn-*", "d2nn-mnist") == ["d2nn-mnist", "enn-mnist", "enn-fashion-mnist"]
    assert len(names("table-2")) == 10
    assert sorted(names("convolution-mnist")) == [
        f"{network}-mnist{seed}"
        for network in ("d2nn", "odcnn")
        for seed in ("", "-seed-1", "-seed-2")
    ]
    with pytest.raises(fourf.FourfError, match="did you mean 'kernels'"):
        names("kernals")


@pytest.mark.parametrize("name", ["ocnn", "odcnn"])
def test_every_row_can_be_built_and_the_main_ones_are_of_full_length(name):
    paper = read_paper(name)
    designs = {row.name: paper.design(row) for row in paper.rows}
    assert len(designs) == len(set(map(repr, designs.values()))) == len(paper.rows)
    assert all(designs.keys() >= set(claim.rows) for claim in paper.claims)
    for row in paper.chosen(["main"]):
        recipe = designs[row.name].training
        assert recipe.steps * recipe.batch == paper.images
    for row in paper.rows:
        if (row.keys and "training.seed" not in row.keys) or len(row.recipes) > 1:
            found = {(each.severity, each.rule) for each in fourf.check(designs[row.name]).findings}
            assert found <= ({("warning", "focus")} if name == "ocnn" else set()), row.name


@pytest.mark.parametrize("name", ["ocnn", "odcnn"])
def test_each_design_of_a_claim_has_three_runs_that_differ_only_in_their_seeds(name):
    paper = read_paper(name)
    rows = {row.name: row for row in paper.rows}
    for arm in {arm for claim in paper.claims for arms in claim.sets for arm in arms.values()}:
        tables = [paper.design(rows[each]).table() for each in arm]
        assert [table["training"].pop("seed") for table in tables] == [0, 1, 2]
        assert tables[0] == tables[1] == tables[2]
        assert not any(rows[each].tested for each in arm[1:])
