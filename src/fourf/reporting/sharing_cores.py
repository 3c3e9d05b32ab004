"""Sharing the cores between PyTorch and the processes that render figures."""

import contextlib
from collections.abc import Iterator

import torch

from fourf.reporting.figure_rendering import rendering_cores


@contextlib.contextmanager
def beside_rendering() -> Iterator[None]:
    """Keep PyTorch off the cores that render figures, inside a ``with`` block.

    Its threads spin after each operation, and so would take those cores even for small work.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(max(threads - rendering_cores(), 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)
