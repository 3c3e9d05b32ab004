"""Rendering figures as PNG and PDF, on spare cores where there are any.

Matplotlib holds the GIL, so those cores need processes. They import no PyTorch, and start quickly.
"""

import contextlib
import functools
import gc
import io
import multiprocessing
import pickle
import signal
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import loky
import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

LARGEST_PNG = 2**19
"""A PNG of more bytes than this, such as one of speckle, goes into a page as a JPEG."""
MOST_WORKERS = 4
MOST_WAITING = 16
"""With more figures in the queue, the next is rendered at once, which bounds the memory."""
OWN_FONTS = {"sans-serif", "DejaVu Sans"}
"""Another process may not know any other font, since some are added to Matplotlib's list here."""

Files = dict[str, bytes]


@dataclass
class _Job:
    """A figure that has been queued for another process, and that this one can take back."""

    arguments: tuple[Any, ...]
    files: Files | None = None
    future: Future[None] = field(init=False)

    def run(self, render: Callable[..., Files]) -> None:
        self.files, self.arguments = render(*self.arguments), ()


@dataclass
class _Workers:
    """Processes, with a thread for each that hands it the next job, and the unfinished jobs."""

    count: int
    processes: Any
    threads: ThreadPoolExecutor
    jobs: list[_Job] = field(default_factory=list)

    def have_room(self) -> bool:
        self.jobs = [job for job in self.jobs if not job.future.done()]
        return len(self.jobs) < MOST_WAITING

    def queue(self, job: _Job) -> None:
        job.future = self.threads.submit(
            job.run, lambda *arguments: self.processes.submit(_unpickled, *arguments).result()
        )
        self.jobs.append(job)

    def files(self, job: _Job) -> Files:
        """Return a job's files. In place of waiting, this process works from the queue's end."""
        for other in reversed(self.jobs):
            if not job.future.done() and other.files is None and other.future.cancel():
                other.run(_unpickled)
        if job.files is None and (job.future.cancelled() or job.future.exception()):
            job.run(_unpickled)
        assert job.files is not None
        return job.files


_workers: ContextVar[_Workers | None] = ContextVar("workers", default=None)


@contextlib.contextmanager
def rendering_on(spare_cores: int) -> Iterator[None]:
    """Let other processes render figures inside a ``with`` block, and end them with it.

    Inside another such block, that block's processes serve.
    """
    if _workers.get() is not None:
        yield
        return
    count, workers = min(spare_cores, MOST_WORKERS), None
    if count > 0 and not multiprocessing.parent_process():  # a pool's workers may not start any
        with contextlib.suppress(OSError, NotImplementedError):  # the system allows no more
            processes = loky.ProcessPoolExecutor(count, initializer=_prepare_worker)
            processes.submit(dict)  # this starts them
            workers = _Workers(count, processes, ThreadPoolExecutor(count))
    token = _workers.set(workers)
    try:
        yield
    finally:
        _workers.reset(token)
        if workers is not None:
            workers.threads.shutdown(wait=False, cancel_futures=True)
            workers.processes.shutdown(kill_workers=True)


def rendering_cores() -> int:
    """Return the number of other processes that render figures at present."""
    return workers.count if (workers := _workers.get()) else 0


def start_rendering(figure: Figure, dpi: int) -> Callable[[], Files]:
    """Render a figure in the present style, and return a function that gives its files by suffix.

    Whatever fails or warns in another process is done again in this one, which then reports it.
    """
    style: dict[Any, Any] = {
        key: matplotlib.rcParams[key] for key in matplotlib.rcParams if key != "backend"
    }
    workers = _workers.get()
    if workers and workers.have_room() and set(style["font.family"]) <= OWN_FONTS:
        with contextlib.suppress(Exception):
            workers.queue(job := _Job((pickle.dumps(figure), style, dpi)))
            return functools.partial(workers.files, job)
    files = _rendered(figure, dpi)
    return lambda: files


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("error", UserWarning)
    first = Figure((1, 1))  # this loads the backends and fonts, while there is nothing else to do
    first.text(0, 0, "a")
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        _rendered(first, 10)
    gc.freeze()  # a figure is many small objects, which set off the garbage collector too often
    gc.set_threshold(100_000)


def _unpickled(pickled: bytes, style: dict[Any, Any], dpi: int) -> Files:
    with matplotlib.rc_context(style):
        return _rendered(pickle.loads(pickled), dpi)


def _rendered(figure: Figure, dpi: int) -> Files:
    """Return a figure as "png" and "pdf", and also as "jpeg" if the PNG is too large for a page."""
    files = {name: io.BytesIO() for name in ("png", "pdf")}
    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    picture.save(files["png"], "PNG", dpi=(dpi, dpi), compress_level=3)
    if files["png"].tell() > LARGEST_PNG:
        picture.save(files.setdefault("jpeg", io.BytesIO()), "JPEG", quality=80)
    for image in (image for panel in figure.axes for image in panel.images):
        image.set_interpolation("none")  # the PDF keeps the samples, and its viewer scales them
    # A figure with a layout engine would be laid out again, and saving a figure that has none
    # gives it the style's.
    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
        figure.savefig(files["pdf"], format="pdf", dpi=dpi, metadata={"CreationDate": None})
    return {name: file.getvalue() for name, file in files.items()}
