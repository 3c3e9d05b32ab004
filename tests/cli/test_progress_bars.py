import pytest

from fourf.cli.progress_bars import TrainingBar


@pytest.mark.parametrize(("step", "shown"), [(9, "loss 0.250"), (10, "whole validation split")])
def test_the_bar_says_what_follows_the_last_step(step, shown, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with TrainingBar() as bar:
        bar.started(0, 10)
        bar.stepped(step, 0.25)
    assert shown in capsys.readouterr().err
