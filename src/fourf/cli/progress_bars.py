"""Progress bars, which go to standard error so that standard output holds only results."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from typing import Self

import typer
from rich import progress
from rich.console import Console

from fourf.cli.text_output import percent
from fourf.runs.folder_format import Entry
from fourf.training.callback import Callback
from fourf.training.worker_locks import Watch


def _bar() -> progress.Progress:
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    return progress.Progress(
        *columns,
        "{task.description}",
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )


class TrainingBar(Callback):
    """A progress bar for training, which also prints each validation.

    While it is shown, a first Ctrl-C saves the run before it stops, and a second stops it at once.
    """

    needs_each_step = False

    def __init__(self) -> None:
        self._bar, self._step = _bar(), 0

    def __enter__(self) -> Self:
        self._handler = signal.getsignal(signal.SIGINT)
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        signal.signal(signal.SIGINT, self._handler)
        if self._bar.tasks and not self._bar.disable:
            self._bar.stop()
        if kind is KeyboardInterrupt and self.stop:
            self._bar.console.print(f"stopped at step {self._step}; train --resume goes on")

    def started(self, step: int, steps: int) -> None:
        signal.signal(signal.SIGINT, self._interrupted)
        self._task, self._steps = self._bar.add_task("", total=steps, completed=step), steps
        self._bar.start()

    def _interrupted(self, *_: object) -> None:
        self.stop = True
        signal.signal(signal.SIGINT, self._handler)

    def stepped(self, step: int, loss: float) -> None:
        self._step = step
        text = f"loss {loss:.3f}" if step < self._steps else "scoring the whole validation split"
        self._bar.update(self._task, completed=step, description=text)

    def resampled(self, oversample: int) -> None:
        self._bar.console.print(f"the light needs {oversample} samples along each pixel")

    def validated(self, entry: Entry) -> None:
        metric = self.task.primary_metric
        self._bar.console.print(
            f"step {entry.step:>6}  {entry.seconds:5.0f} s  loss {entry.loss:.4f}  "
            f"validation {metric.label} {metric.show(entry.validation[metric.name])}  "
            f"efficiency {percent(entry.validation_efficiency)}"
        )

    def warned(self, message: str) -> None:
        self._bar.console.print(f"warning: {message}")


@contextlib.contextmanager
def counting(what: str) -> Iterator[Callable[[int, int], None]]:
    """Show a progress bar, and yield a function that sets its count and its total."""
    bar = _bar()
    task = bar.add_task(what, total=None)
    with contextlib.nullcontext() if bar.disable else bar:
        yield lambda done, total: bar.update(task, completed=done, total=total)


class RetrainingBar(Callback, contextlib.ExitStack):
    """A progress bar that is shown only during the steps, so that it crosses no line of text."""

    def started(self, step: int, steps: int) -> None:
        self._steps, self._count = steps, self.enter_context(counting("steps"))

    def stepped(self, step: int, loss: float) -> None:
        self._count(step, self._steps)
        if step == self._steps:
            self.close()


def titled_bars(advice: str) -> Watch:
    """Give each of several trainings a title and a progress bar. Ctrl-C prints the `advice`."""

    @contextlib.contextmanager
    def watch(title: str) -> Iterator[Callback]:
        typer.echo(title, err=True)
        with TrainingBar() as bar:
            try:
                yield bar
            except KeyboardInterrupt:
                bar.stop = False  # or the bar would advise `train --resume`
                typer.echo(f"stopped; {advice}", err=True)
                raise

    return watch
