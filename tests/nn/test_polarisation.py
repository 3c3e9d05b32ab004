import cmath
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import fourf
from fourf import nn
from fourf.exceptions import FourfError
from fourf.kernels import (
    Detect,
    Mask,
    MixPairs,
    Transfer,
    apply_reference,
    apply_steps,
    numba_or_torch_dispatch,
)
from fourf.nn.polarised_chain import polarised_field, polarised_intensity
from fourf.optics import Jones, polarised, stokes

ANGLES = st.floats(-4, 4)
QUICK = settings(max_examples=20, deadline=None, derandomize=True)
PILLARS = {"period": "250 nm", "height": "700 nm", "refractive_index": 2.4, "pitch": "8 um"}


def beam(state, wavelength="532 nm"):
    return polarised(fourf.Field(torch.ones(2, 2, dtype=torch.float64), "8 um", wavelength), state)


def state_of(field):
    return stokes(field)[:, 0, 0].tolist()


def bench(state, stages, **laser):
    laser = {"wavelength": "532 nm", "polarisation": state, **laser}
    encoder = nn.Encoder(laser=laser, pixels=16, pitch="8 um")
    return nn.Network(encoder, stages, nn.Detectors(extent="120 um", classes=4))


def random_surface(**keys):
    surface = nn.Metasurface(pixels=16, **PILLARS, **keys)
    for weights in surface.parameters():
        weights.detach().uniform_(-7, 7)
    return surface


def gap():
    return nn.FreeSpace(distance="4 mm")


@QUICK
@given(ANGLES, ANGLES)
def test_a_polariser_follows_maluss_law(light, axis):
    passed = math.cos(light - axis) ** 2
    expected = [passed, passed * math.cos(2 * axis), passed * math.sin(2 * axis), 0]
    assert state_of(nn.Polariser(angle=axis)(beam(light))) == pytest.approx(expected, abs=1e-12)


def test_a_third_polariser_between_crossed_ones_passes_an_eighth_of_unpolarised_light(images):
    def power(state, *degrees):
        stages = [nn.Polariser(angle=f"{each} deg") for each in degrees]
        return bench(state, stages).illumination(images).intensity.sum().item()

    assert power("unpolarized") == pytest.approx(power(None), rel=1e-6)
    assert power("unpolarised", 0, 90) == 0
    assert power("unpolarised", 0, 45, 90) == pytest.approx(power(None) / 8, rel=1e-6)


def test_a_real_polariser_leaks_its_extinction_ratio():
    sheet = nn.Polariser(transmission="80 %", extinction_ratio="1000:1")
    found = [state_of(sheet(beam(state)))[0] for state in ("horizontal", "vertical")]
    assert found == pytest.approx([0.8, 0.0008])


@QUICK
@given(ANGLES, ANGLES)
def test_a_half_wave_plate_mirrors_linear_light_about_its_axis(light, axis):
    turned = 2 * (2 * axis - light)
    found = state_of(nn.WavePlate(retardance="half", angle=axis)(beam(light)))
    assert found == pytest.approx([1, math.cos(turned), math.sin(turned), 0], abs=1e-12)


@QUICK
@given(ANGLES, ANGLES)
def test_a_retarder_turns_horizontal_light_on_the_poincare_sphere(retardance, axis):
    cosine, sine = math.cos(2 * axis), math.sin(2 * axis)
    first = cosine**2 + sine**2 * math.cos(retardance)
    expected = [1, first, cosine * sine * (1 - math.cos(retardance)), -sine * math.sin(retardance)]
    found = state_of(nn.WavePlate(retardance=retardance, angle=axis)(beam("horizontal")))
    assert found == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("achromatic", "passed"), [(False, 0.5), (True, 1)])
def test_a_half_wave_plate_is_a_quarter_wave_plate_at_twice_its_wavelength(achromatic, passed):
    plate = nn.WavePlate(retardance="half", angle="45 deg", achromatic=achromatic)
    network = bench("horizontal", [plate, nn.Polariser(angle="90 deg")], tuned_to="1064 nm")
    first, *_, last = network.trace(torch.ones(1, 16, 16)).values()
    assert (last.power / first.power).item() == pytest.approx(passed, rel=1e-5)


def test_errors_turn_a_polariser_and_change_a_retardance(images):
    network = bench("horizontal", [nn.WavePlate(retardance=0, angle="45 deg"), nn.Polariser()])
    whole = network.illumination(images).intensity.sum()
    for error, share in (("polariser.axis", 0.25), ("wave-plate.retardance", 0.75)):
        found = network.illumination(images, errors={error: "60 deg"}).intensity.sum()
        assert (found / whole).item() == pytest.approx(share, rel=1e-5)


@pytest.mark.parametrize(
    ("keys", "reflected"),
    [
        ({}, 0.5),
        ({"reflectance": "10 %"}, 0.1),
        ({"polarising": True}, 0.25),
        ({"polarising": True, "extinction_ratio": 9}, 0.25 * 0.9 + 0.75 * 0.1),
    ],
)
def test_the_ports_of_a_beam_splitter_share_all_the_light(keys, reflected):
    ports = (nn.BeamSplitter(port=port, **keys) for port in ("reflected", "transmitted"))
    found = [state_of(each(beam("30 deg")))[0] for each in ports]
    assert found == pytest.approx([reflected, 1 - reflected])


def test_a_turned_pillar_gives_circular_light_twice_its_angle_as_a_geometric_phase():
    surface = nn.Metasurface(pixels=2, rotates=True, **PILLARS).double()
    surface.angles.detach().copy_(torch.tensor([[0.0, 0.3], [0.7, -1.1]]))
    x, y = surface(beam("left")).data
    flipped = x + 1j * y  # its right-handed part
    expected = torch.exp(2j * surface.angles)
    torch.testing.assert_close(flipped / flipped[0, 0], expected)


def test_agrees_with_the_polarised_fields_of_torchoptics(mismatch):
    import torchoptics
    from torchoptics import elements

    x = (torch.arange(48, dtype=torch.float64) - 23.5) / 8
    spot = torch.exp(-(x[:, None] ** 2 + (x - 0.4) ** 2))
    surface = nn.Metasurface(pixels=48, rotates=True, **PILLARS).double()
    surface.angles.detach().copy_(0.3 * x[:, None] + 0.1 * x**2)
    hop = nn.FreeSpace(distance="10 mm")
    ours = polarised(fourf.Field(spot, "8 um", "532 nm"), "20 deg")
    for stage in (
        nn.WavePlate(retardance=1.1, angle=0.9),
        hop,
        surface,
        hop,
        nn.Polariser(angle=-0.5),
    ):
        ours = stage(fourf.Field(ours.data, "8 um", "532 nm", axes="polarisation"))

    along, across = surface.axis_transmissions(532e-9).detach()
    cosine, sine = surface.angles.detach().cos() + 0j, surface.angles.detach().sin() + 0j
    turn = torch.stack([torch.stack([cosine, -sine]), torch.stack([sine, cosine])])
    matrix = torch.zeros(3, 3, 48, 48, dtype=torch.complex128)
    matrix[:2, :2] = torch.einsum("ikyx,kyx,jkyx->ijyx", turn, torch.stack([along, across]), turn)
    start = torch.stack(
        [math.cos(math.radians(20)) * spot, math.sin(math.radians(20)) * spot, 0 * spot]
    )
    theirs = torchoptics.System(
        elements.Waveplate(48, phi=1.1, theta=0.9, z=0, spacing=8e-6),
        elements.PolarizedModulator(matrix, z=0.01, spacing=8e-6),
        elements.LinearPolarizer(48, theta=-0.5, z=0.02, spacing=8e-6),
    )(torchoptics.Field(start, wavelength=532e-9, spacing=8e-6), propagation_method="ASM")
    assert mismatch(ours.data, theirs.data[:2]) < 1e-3


ENTRIES = st.sampled_from([0, 0, 1, 0.6j, "mask"])


@settings(QUICK, max_examples=60)
@given(st.lists(st.tuples(*[ENTRIES] * 4), max_size=4), st.booleans())
def test_any_chain_of_jones_matrices_is_their_plain_product(matrices, has_components):
    light = torch.randn(2, 3, 2, 2, dtype=torch.complex128)
    light[1] *= has_components
    given_as = (light, 0) if has_components else (light[0], None)
    steps, expected = [], light
    for entries in matrices:
        entries = [torch.randn(2, 2, dtype=light.dtype) if e == "mask" else e for e in entries]
        full = torch.stack([each + 0 * light[0, 0] for each in entries]).view(2, 2, 2, 2)
        steps += [Jones(*entries), Mask(torch.tensor(cmath.exp(0.3j), dtype=light.dtype))]
        expected = cmath.exp(0.3j) * torch.einsum("ijyx,jbyx->ibyx", full, expected)
    torch.testing.assert_close(polarised_field(*given_as, steps, 0), expected)
    torch.testing.assert_close(
        polarised_intensity(*given_as, steps), expected.abs().square().sum(0)
    )


def test_the_tuned_path_gives_the_light_and_the_gradients_of_double_precision(images, mismatch):
    stages = [gap(), random_surface(), nn.WavePlate(retardance=1, angle=0.4), gap()]
    stages += [
        random_surface(rotates=True),
        nn.Absorber(optical_depth=1, saturation="1 W/cm^2"),
        gap(),
        nn.Polariser(angle=1),
    ]
    network, found = bench("left", stages, bandwidth="2 nm", lines=2), []
    for dtype in (torch.float32, torch.float64):
        scores = network.to(dtype)(images.to(dtype))
        found.append((scores, *torch.autograd.grad(scores[:, 0].sum(), [*network.parameters()])))
    assert max(map(mismatch, *found)) < 1e-3


@pytest.mark.parametrize("trains", [False, True])
def test_fused_pairs_give_the_light_and_the_gradients_of_the_reference(trains, mismatch):
    field = torch.randn(5, 2, 9, 19, dtype=torch.complex64, requires_grad=True)
    masks = torch.randn(2, 2, 9, 19, dtype=field.dtype, requires_grad=trains)
    plate = torch.randn(2, 2, 1, 1, dtype=field.dtype)
    hop = Transfer(torch.randn(32, 40, dtype=field.dtype), (9, 19))
    steps = [MixPairs(masks), hop, MixPairs(plate), hop, MixPairs(masks), Detect()]
    found, weights = [], torch.randn(field.shape)
    for light in (apply_steps(field, steps), apply_reference(field, steps)):
        found.append((light, *torch.autograd.grad(light, (field, masks)[: 1 + trains], weights)))
    assert max(map(mismatch, *found)) < 1e-5


@pytest.mark.parametrize(
    ("state", "stage", "chains"),
    [
        ("vertical", random_surface, 1),
        ("left", lambda: nn.WavePlate(retardance=1, angle=1), 1),
        ("left", lambda: nn.Absorber(optical_depth=1, saturation="1 W/cm^2"), 1),
        ("45 deg", random_surface, 3),  # one as far as the first surface, and then two
        ("left", lambda: random_surface(rotates=True), 2),  # and then one of pairs
    ],
)
def test_polarised_light_stays_in_fused_chains(state, stage, chains, images, monkeypatch):
    network, calls = bench(state, [gap(), stage(), gap(), stage(), gap()]), []
    run = numba_or_torch_dispatch._run
    monkeypatch.setattr(numba_or_torch_dispatch, "_run", lambda *a: calls.append(a) or run(*a))
    network(images)
    assert len(calls) == chains


@pytest.mark.parametrize("state", ["right", "unpolarised"])
def test_the_transmission_matrix_holds_both_polarisations(state, images, mismatch):
    from fourf.analysis.transmission_matrix import by_matrix

    network = bench(state, [gap(), random_surface(rotates=True), gap()]).eval()
    light = by_matrix(network, images[:1], 1000, 64)(images)
    assert mismatch(network.readout(light), network(images)) < 1e-5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bench("verticle", []), "did you mean 'vertical'"),
        (lambda: bench("45", []), "has no unit"),
        (lambda: nn.WavePlate(retardance="third"), '"half", "quarter"'),
        (lambda: nn.Polariser(extinction_ratio=0.001), "greater than or equal to 1"),
        (lambda: nn.BeamSplitter(angle=1), "goes with polarising = true"),
        (lambda: nn.BeamSplitter(polarising=True, reflectance=0.3), "polarising = false"),
        (lambda: beam((0, 0)), "not a Jones vector"),
        (lambda: polarised(beam(0), 0), "polarised already"),
        (lambda: stokes(fourf.Field(torch.ones(2, 2), "8 um", "532 nm")), "laser.polarisation"),
    ],
)
def test_bad_input_is_refused_with_a_way_out(make, message):
    with pytest.raises(FourfError, match=message):
        make()
