"""The light that a bench gives while its twin's masks train, and training on that light."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from fourf.analysis.data_and_design_of_run import level_images
from fourf.analysis.mean_metrics_over_split import scoring_mode
from fourf.data import Dataset
from fourf.design.schema import Design
from fourf.devices.modulator import straight_through
from fourf.kernels.reference_steps import squared_modulus
from fourf.lab.frame_acquisition import BenchSession
from fourf.lab.image_frames import check_latency
from fourf.lab.metering import metered
from fourf.lab.simulated_bench_optics import Errors
from fourf.lab.stored_alignment_schema import Findings
from fourf.nn import Illumination
from fourf.optics.area_resampling import resample
from fourf.training.process_group import ProcessGroup
from fourf.training.single_step import Trainer


@dataclass(frozen=True)
class BenchLight:
    """A measurer of the light that a bench puts on the readout, with its twin's present masks."""

    session: BenchSession
    exposure: float
    findings: Findings

    @classmethod
    def metered(cls, session: BenchSession, dataset: Dataset, errors: Errors) -> Self:
        """Find the exposure for the present masks, on a bench whose twin has these errors."""
        check_latency(session, dataset)
        findings = session.findings.model_copy(update={"errors": errors})
        metering = metered(session, level_images(dataset), findings)
        return cls(session, metering.exposure, metering.applied(findings))

    def of(self, images: Tensor) -> Illumination:
        """Show images on the bench, and return their light."""
        session, exposure = self.session, self.exposure
        shots = (session.acquisition(images, each, exposure) for each in session.twin.subframes)
        signals = torch.stack([session.record(each).signals for each in shots], 1)
        return session.illumination(signals, exposure, self.findings)

    def score_offsets(self, images: Tensor, errors: Errors, oversample: int) -> Tensor:
        """Return how much higher each class scores on the bench than on a twin with `errors`."""
        twin, network = self.session.twin, self.session.twin.network
        with scoring_mode(network, noise=False, oversample=oversample):
            measured = network.readout(self.of(images))
            with twin.perturbed(errors):
                simulated = torch.cat([network(part) for part in images.split(twin.batch)])
        return (measured - simulated).mean(0)


class InTheLoopTrainer(Trainer):
    """A trainer whose forward pass uses the bench's frames, and whose gradients are simulated."""

    def __init__(self, bench: BenchLight, design: Design, group: ProcessGroup) -> None:
        super().__init__(bench.session.twin.network, design, group)
        self.bench = bench
        self._at_once = design.training.batch  # the measured light is that of the whole batch

    def step(self, step: int, images: Tensor, labels: Tensor, *_: Tensor) -> Tensor:
        measured = self.bench.of(images)

        def swap(_: Any, inputs: tuple[Illumination]) -> Illumination:
            light, grid = inputs[0], inputs[0].grid.nominal

            def as_measured(simulated: Tensor, seen: Tensor) -> Tensor:
                # The twin's samples may be finer than those onto which the frames are read.
                simulated = resample(simulated, grid, measured.grid)
                return resample(straight_through(simulated, seen), measured.grid, grid)

            if light.ports is not None and measured.ports is not None:
                ports = (
                    each.sum(2, True) for each in (squared_modulus(light.ports), measured.ports)
                )
                light = replace(light, ports=as_measured(*ports))
            return replace(light, intensity=as_measured(light.intensity, measured.intensity))

        with self.network.readout.register_forward_pre_hook(swap):
            return super().step(step, images, labels)
