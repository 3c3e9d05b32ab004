"""The processes that train one run together: one alone, or those that `torchrun` started."""

import atexit
import contextlib
import importlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from fourf.exceptions import FourfError

Result = TypeVar("Result")


@dataclass(frozen=True)
class Team:
    device: torch.device = torch.device("cpu")  # noqa: RUF009 (a device is immutable)
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the one process that reads and writes the run."""
        return self.rank == 0

    def from_leader(self, work: Callable[[], Result]) -> Result:
        """The leader does the work, and every process gets its result or its refusal."""
        if self.size == 1:
            return work()
        parcel: list[Any] = [None]
        if self.leads:
            try:
                parcel = [work()]
            except FourfError as refusal:
                parcel = [refusal]
        distributed.broadcast_object_list(parcel)
        if isinstance(parcel[0], FourfError):
            raise parcel[0]
        return parcel[0]

    def mean(self, values: Tensor) -> Tensor:
        """The mean over all processes, with a gradient that is right once theirs are averaged."""
        if self.size == 1:
            return values.mean()
        own = values.sum()
        totals = torch.stack([own.detach(), torch.full_like(own, len(values))])
        distributed.all_reduce(totals)
        return (totals[0] + self.size * (own - own.detach())) / totals[1]


@contextlib.contextmanager
def gathered(device: torch.device) -> Iterator[Team]:
    """The team that this process belongs to, computing on its own device."""
    with contextlib.ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        if not distributed.is_torchelastic_launched() or int(os.environ["WORLD_SIZE"]) == 1:
            yield Team(device)
            return
        if not distributed.is_initialized():  # it stays, for any further run in this program
            # Imported any later, this module holds on to the group in its default arguments. The
            # group's threads then outlive Python, and one that is still at work aborts the exit.
            importlib.import_module("torch.distributed.nn")
            distributed.init_process_group(distributed.get_default_backend_for_device(device))
            atexit.register(distributed.destroy_process_group)
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
