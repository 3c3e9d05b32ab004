"""Opening a run."""

import os
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from torch import Tensor

from fourf.data import DataSource
from fourf.design.build_network import seeded_network
from fourf.design.files import DESIGN_FILE, fingerprint, read_design, read_toml
from fourf.design.schema import Design
from fourf.design.trained_settings import CHANGES, without_replaced_changes
from fourf.exceptions import FourfError
from fourf.nn import Network
from fourf.nn.light_channels import OTHER_CHANNELS
from fourf.nn.user_module_registry import is_double
from fourf.runs.atomic_file_io import read_json, read_tensors
from fourf.runs.channel_of_run import channel_of
from fourf.runs.folder_format import (
    CALIBRATION,
    CHECKPOINT,
    FORMAT,
    RECORD,
    WEIGHTS,
    Progress,
    Record,
)
from fourf.tasks import Task, task_for

OPTIMISER = "optimiser."
"""In a checkpoint, what the names of the optimiser's tensors start with."""
ADJUSTMENTS = (".full_scale", ".stretch", ".white", *CHANGES)
"""Tensors that one bench may have and another lack, though their masks are the same."""


@dataclass(frozen=True, eq=False)
class Run:
    """The contents of a training run's folder: its design, its weights and its progress.

    It is the run as last saved, whether finished or at its latest checkpoint.

    Attributes:
        folder: Where it is stored.
        design: Its design, with every default written out.
        record: Its data's name, its classes or values, its seed and the versions that made it.
        progress: Its `step` and its `history` of validations.
        tensors: Its weights and, until it is finished, the optimiser's state.
        channel_name, channel_number: If it is one `channel` of a run, that one's name and its
            place from 0.
    """

    folder: Path
    design: Design
    record: Record
    progress: Progress
    tensors: dict[str, Tensor]
    channel_name: str | None = field(default=None, kw_only=True)
    channel_number: int = field(default=0, kw_only=True)

    def __repr__(self) -> str:
        channel = f", channel={self.channel_name!r}" if self.channel_name else ""
        progress = f"step={self.progress.step}, finished={self.finished}"
        return f"Run({str(self.folder)!r}, data={self.record.data!r}, {progress}{channel})"

    def channel(self, name: str) -> "Run":
        """Return the channel with this `name`, as a `Run` of one task that every function takes."""
        return channel_of(self, name)

    def each_channel(self) -> list["Run"]:
        """Return a list of the `channel` of each task, or of this run if it has only one."""
        return list(map(self.channel, self.design.channel_names)) or [self]

    @property
    def finished(self) -> bool:
        """Whether its training has ended. One that was saved from Python is finished."""
        is_saved = self.progress.saved_oversample is not None
        return is_saved or self.progress.step >= self.design.training.steps

    @property
    def trained_images(self) -> int:
        """How many images it has trained on, with those of any run that it began from."""
        return self.record.earlier_images + self.progress.step * self.design.training.batch

    @property
    def calibrated(self) -> bool:
        """Whether `fourf.calibrate` made it, for one bench."""
        return (self.folder / CALIBRATION).is_file()

    @property
    def task(self) -> Task:
        """The `Task` object that the run was trained for, which gives its loss and its metrics."""
        return task_for(self.design.each_channel()[0].task)

    @property
    def weights(self) -> dict[str, Tensor]:
        """The network's saved `state_dict`: a dict of its tensors, without the optimiser's."""
        return {
            name: value for name, value in self.tensors.items() if not name.startswith(OPTIMISER)
        }

    def network(self) -> Network:
        """Build and return the trained `Network`, in eval mode with one sample along each pixel.

        It warns if the run is unfinished.
        """
        self._warn_if_unfinished()
        network = self.restored().eval()
        network.aligned = self.calibrated
        return network

    def restored(self) -> Network:
        """Build and return a new `Network` with the run's saved weights, in training mode."""
        network = seeded_network(self.design)
        self._refuse_other_shapes(network, self.weights.keys() | network.state_dict().keys())
        network.load_state_dict(self.weights)
        network.untrained = self.progress.untrained
        return network

    def network_on(
        self, design: Design, images: Tensor, keep_levels: bool = True, training: bool = False
    ) -> Network:
        """Return a new `Network` of another design that holds this run's weights, in eval mode.

        Args:
            design: The other bench, whose masks have the same shapes.
            images: Typical images from 0 to 1, from which full scales and exposures are set.
            keep_levels: Whether those that the run has stay as they are.
            training: Whether it is to be trained, so that a readout of another shape may be new.
        """
        self._warn_if_unfinished()
        network, weights = seeded_network(design, training), self.weights
        if training:
            weights = self._with_a_readout_for(network)
        else:
            network.untrained, network.aligned = self.progress.untrained, self.calibrated
        weights = without_replaced_changes(weights, self.design, design)
        levels = {name for name in weights if name.endswith(".full_scale")}
        names = weights.keys() | network.state_dict().keys()
        adjustable = {n for n in names if n.endswith(ADJUSTMENTS) or (training and _is_layer(n))}
        self._refuse_other_shapes(network, names - adjustable)
        network.load_state_dict({name: weights[name] for name in weights.keys() - levels}, False)
        for name, module in network.named_modules():
            if f"{name}.stretch" in weights and getattr(module, "stretch", None) is None:
                raise FourfError(
                    f"{self.folder} trained the distance of {module.label}",
                    "keep it trainable, and hold it still with a learning rate of 0",
                )
        network.set_levels(images)
        for name, module in network.named_modules():
            if (
                keep_levels
                and f"{name}.full_scale" in levels
                and getattr(module, "has_automatic_scale", False)
                and weights[f"{name}.full_scale"] != 1  # it has never been set
            ):
                module.get_buffer("full_scale").copy_(weights[f"{name}.full_scale"])
        return network.eval()

    def _with_a_readout_for(self, network: Network) -> dict[str, Tensor]:
        """Return the weights, less any electronic readout layer that does not fit the network."""
        own, new = (
            {name: each.shape for name, each in side.items() if _is_layer(name)}
            for side in (self.weights, network.state_dict())
        )
        if new and own != new:
            warnings.warn(
                f"{self.folder} has no readout of this shape, so only its masks are taken",
                stacklevel=3,
            )
        return {name: each for name, each in self.weights.items() if own == new or name not in own}

    def _warn_if_unfinished(self) -> None:
        if not self.finished:
            done = f"step {self.progress.step} of {self.design.training.steps}"
            warnings.warn(
                f"{self.folder} is unfinished: its weights are those of {done}", stacklevel=3
            )

    def _refuse_other_shapes(self, network: Network, names: Iterable[str]) -> None:
        sides = self.weights, network.state_dict()
        for name in sorted(names):
            have, want = (list(side[name].shape) if name in side else "absent" for side in sides)
            if have != want:
                raise FourfError(
                    f"the weights of {self.folder} do not fit the design: {name} is {have} in the "
                    f"run and {want} in the design"
                )


def _is_layer(name: str) -> bool:
    return bool(re.match(rf"({OTHER_CHANNELS}\.\d+\.)?readout\.(linear|head)\.", name))


RunSource = str | os.PathLike[str] | Run | Network


def load(run: RunSource) -> Network:
    """Return the trained `Network` of a run, in eval mode and on the CPU.

    Its `oversample` is the one with which the run was saved or last validated.

    Args:
        run: A run, or the path of its folder.
    """
    network = (run := open_run(run)).network()
    if is_double(run.weights):
        network.double().load_state_dict(run.weights)
    network.oversample = run.progress.saved_oversample or run.progress.oversample or 1
    network.origin = replace(run, folder=run.folder.absolute(), tensors={})
    return network


def open_run(run: RunSource, data: DataSource | None = None) -> Run:
    """Return a `Run` object, with the design, weights and progress read from a run's folder.

    Any function that takes the path of a run also takes this object.

    Args:
        run: The path of a run's folder, a run, or a `Network`. A network gives the run that
            `save` would write, but in memory, so that later changes to it do not show.
        data: For a network, the data of that run, as for `save`. A stored run has its own.
    """
    if isinstance(run, Run):
        return run
    if isinstance(run, Network):
        from fourf.runs.save_network_as_run import unsaved_run  # it needs this module

        return unsaved_run(run, data)
    if not isinstance(run, str | os.PathLike):
        problem = f"a run is the path of its folder or a Network, not a {type(run).__name__}"
        raise FourfError(problem, "train a design first")
    folder = Path(run)
    record = read_record(folder)
    saved = [folder / name for name in (WEIGHTS, CHECKPOINT) if (folder / name).is_file()]
    if not saved:
        raise FourfError(f"{folder / WEIGHTS} is missing", "if training was stopped, use --resume")
    if fingerprint(read_toml(folder / DESIGN_FILE)) != record.design_sha256:
        raise FourfError(
            f"{folder / DESIGN_FILE} has changed since the run was trained, by the checksum in "
            f"{RECORD}",
            "undo that, and try changes with --set, or train anew with --init",
        )
    design = read_design(folder / DESIGN_FILE)
    lacks_channels = len(record.channels or ()) != len(design.channel_names[1:])
    if design.outputs not in (None, len(record.classes)) or lacks_channels:
        raise FourfError(
            f"{folder / RECORD} is damaged (its classes are not those of its design)",
            "restore it from a copy",
        )
    try:
        tensors, progress = read_tensors(saved[0])
    except FourfError:
        if saved[0].name == WEIGHTS or not (folder / WEIGHTS).is_file():
            raise
        tensors, progress = read_tensors(folder / WEIGHTS)  # it has just finished
    return Run(folder, design, record, progress, tensors)


def read_record(folder: Path) -> Record:
    path = folder / RECORD
    if not path.is_file():
        found = f"it has no {RECORD}" if folder.is_dir() else "there is no such folder"
        raise FourfError(f"{folder} is not a run: {found}")
    return read_json(path, Record, FORMAT)
