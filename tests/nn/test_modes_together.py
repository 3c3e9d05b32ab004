"""A nonlinear stage sees all the light that is on at once."""

import math

import pytest
import torch

import fourf
from fourf import nn
from fourf.kernels import Response, Transfer
from fourf.nn.forward_context import NO_CONTEXT
from fourf.nn.fused_step_queue import StepQueue
from fourf.optics import Jones
from fourf.optics.field import Plane

GREEN = 532e-9
NEARLY_ONE = {"colour": "wavelengths", "wavelengths": [GREEN - 1e-15, GREEN, GREEN + 1e-15]}
AREA = (4 * 8e-6) ** 2


class OwnLimiter(torch.nn.Module):
    def forward(self, field):
        return field * (1 + field.intensity / 1e4).rsqrt()


def bench(stages, laser=None, **keys):
    laser = {"wavelength": GREEN, "power": 1e4 * AREA, **(laser or {})}
    encoder = nn.Encoder(laser=laser, pixels=4, pitch="8 um", **keys)
    return nn.Network(encoder, stages, nn.Detectors(extent="32 um", classes=4)).eval()


@pytest.mark.parametrize(
    ("keys", "seen"),
    [
        (NEARLY_ONE, 1),
        ({**NEARLY_ONE, "in_turn": True}, 1 / 3),
        ({"laser": {"bandwidth": "5 nm"}}, 1),
        ({"laser": {"angular_size": "10 mrad"}}, 1),
    ],
)
def test_an_absorber_is_saturated_by_the_sum_of_the_modes_that_are_on(keys, seen):
    absorber = nn.Absorber(optical_depth=2, saturation=1e4)
    for stage, passed in ((absorber, math.exp(-2 / (1 + seen))), (OwnLimiter(), 1 / (1 + seen))):
        light = bench([stage], **keys).illumination(torch.ones(1, 4, 4)).intensity
        assert torch.allclose(light, torch.tensor(1e4 * passed), rtol=1e-4)


@pytest.mark.parametrize(
    "table",
    [
        {"kind": "threshold"},
        {"kind": "camera-curve", "pitch": "8 um", "gamma": 2},
        {"kind": "shortcut", "stages": [{"kind": "relu", "bias": "500 W/m^2"}]},
        {"kind": "caesium-cell", "law": "thick", "length": "2 mm", "saturation": "500 W/m^2"},
    ],
    ids=lambda table: table["kind"],
)
def test_three_colours_that_are_the_same_light_give_the_scores_and_gradients_of_one(table, images):
    gap = {"kind": "free-space", "distance": "16 mm"}
    layer = {"kind": "layer", "pixels": 32, "pitch": "8 um"}
    keys = {"stages": [gap, layer, gap, table, gap], "training.learning_rates": {}}
    same = {"input.colour": "wavelengths", "input.wavelengths": ["532.0000001 nm"] + ["532 nm"] * 2}
    phase, found = 1 + 4 * torch.rand(32, 32), []
    for changes in ({}, same):
        network = fourf.build("demo", keys | changes).double()
        network.stages[1].phase.data.copy_(phase)
        network.set_levels(0.9 * images)  # or one sample would lie exactly where a camera clips
        (scores := network(images)).square().sum().backward()
        found.append((scores, network.stages[1].phase.grad))
    for one, three in zip(*found, strict=True):
        assert (one - three).norm() < 2e-3 * one.norm()


LAWS = {
    "smooth": lambda x, depth: torch.exp(-depth / (1 + x)),
    "level": lambda x, depth: torch.exp(-1e-12 * depth / (1 + x)),
    "complex": lambda x, depth: torch.exp(1j * depth * x / (1 + x)),
}
STATES = {None: [(1, 0)], "vertical": [(0, 1)], "unpolarised": [(0.5**0.5, 0), (0, 0.5**0.5)]}


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
@pytest.mark.parametrize(
    ("depths", "state", "matrix"),
    [
        ((1, 1, 0.3), None, None),
        ((1,), "vertical", "uniform"),
        ((1,), "vertical", "masks"),
        ((1, 0.3), "vertical", "uniform"),
        ((1,), "unpolarised", "masks"),
    ],
)
def test_shared_responses_give_the_light_and_derivatives_of_their_formula(
    law, depths, state, matrix, mismatch
):
    """Each mode's wavelength in micrometres serves as its optical depth."""
    modes = torch.randn(len(depths), 3, 6, 19, dtype=torch.complex64, requires_grad=True)
    hop = Transfer(torch.randn(12, 40, dtype=modes.dtype), (6, 19))
    masks = torch.randn(4, 6, 19, dtype=modes.dtype)
    entries = {None: (1, 0, 0, 1), "uniform": (0.2, 0.5j, 0.1, 0.3), "masks": masks}[matrix]
    grid = fourf.Field(modes[0], "8 um", GREEN).grid

    def steps(plane, context):
        response = Response(lambda x: law(x, plane.wavelength * 1e6), 0.7)
        jones = [Jones(*entries)] if matrix else []
        return [*jones, hop, response, response, hop, response], grid

    planes = [Plane.of(fourf.Field(modes[0], "8 um", depth / 1e6)) for depth in depths]
    queue = StepQueue.of_modes(list(zip(modes, planes, strict=True))).polarised(state)
    queue.add(steps, NO_CONTEXT)

    xx, xy, yx, yy = entries
    parts = [part for x, y in STATES[state] for part in (xx * x + xy * y, yx * x + yy * y)]
    light = torch.stack([modes.to(torch.complex128) * part for part in parts])
    for hops in (True, False, True):
        light = hop(light) if hops else light
        total = (light * light.conj()).real.sum((0, 1))
        light = light * torch.stack([law(total / 0.7, depth) for depth in depths])

    found, weights = [], torch.rand(3, 6, 19)
    for intensity in (queue.intensity(), (light * light.conj()).real.sum((0, 1))):
        loss = (intensity * weights).sum()
        (first,) = torch.autograd.grad(loss, modes, retain_graph=True)
        (again,) = torch.autograd.grad(loss, modes, create_graph=True)
        found.append((intensity, first, *torch.autograd.grad(again.real.sum(), modes)))
    assert max(map(mismatch, *found)) < 1e-4


def test_colours_far_apart_meet_a_threshold_on_the_same_samples(images):
    gap = {"kind": "free-space", "distance": "4 mm"}
    colours = {"input.colour": "wavelengths", "input.wavelengths": ["450 nm", "638 nm"]}
    stages = {"stages": [gap, {"kind": "threshold"}, gap], "training.learning_rates": {}}
    network = fourf.build("demo", colours | stages)
    fields = network.trace(images)
    before, after = fields["free-space 1"].intensity, fields["threshold"].intensity
    assert fields["threshold"].wavelengths == pytest.approx((450e-9, 638e-9))
    assert torch.allclose(after, before * (before >= network.stages[1].bends))


def test_a_design_of_format_1_shows_its_colours_in_turn_and_a_new_one_at_once():
    table = fourf.read_design("demo").table()
    table["input"] |= {"colour": "wavelengths", "wavelengths": ["450 nm", "638 nm"]}
    del table["input"]["in_turn"]
    assert not fourf.read_design(table).input.in_turn
    assert fourf.read_design(table | {"format": 1}).input.in_turn


def test_the_pictures_of_partly_coherent_light_are_the_sum_of_its_modes(images):
    from fourf.reporting.plots.light_at_each_plane import light_at_planes

    network = fourf.build("demo", {"laser.angular_size": "2 mrad", "repeat.times": 1}).eval()
    count = len(network.encoder.modes)
    alone = [network.stages[0](network.encoder(images, mode=n)).intensity for n in range(count)]
    drawn = light_at_planes(network, images)[1].picture(1, "").values
    assert count > 1
    assert torch.allclose(torch.tensor(drawn), sum(alone)[1], rtol=1e-3, atol=1e-4 * drawn.max())


def test_the_budget_and_the_full_scales_of_colours_in_turn_count_those_after_the_first():
    images = torch.zeros(40, 3, 4, 4)
    images[:, 1], images[:, 2] = 1.0, 0.5
    data = torch.utils.data.TensorDataset(images, torch.arange(40) % 4)
    network = bench([nn.Threshold(fraction=0.5)], **NEARLY_ONE, in_turn=True)
    network.set_levels(images)
    assert network.stages[0].full_scale.item() == pytest.approx(1e4 / 3)
    sent, passed, _ = (loss.watts for loss in fourf.budget(network, data).losses)
    assert (sent, passed) == pytest.approx((1.25e4 * AREA / 3, 1e4 * AREA / 3), rel=0.02)


def test_the_traces_of_all_turns_are_those_of_each_colour_alone(mismatch):
    network = bench([nn.Absorber(optical_depth=2, saturation=30.0)], **NEARLY_ONE, in_turn=True)
    images = torch.rand(2, 3, 8, 8)
    for colour, found in enumerate(network.trace_turns(images)):
        expected = network.trace_bench(images, colour=colour)
        assert torch.equal(found.last.data, expected.last.data)
        assert mismatch(found.illumination.intensity, expected.illumination.intensity) < 1e-5
