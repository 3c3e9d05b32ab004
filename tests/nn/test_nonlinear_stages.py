import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate

import fourf
from fourf import Field, FourfError, nn, propagate
from fourf.kernels import Transfer, apply_reference, apply_steps
from fourf.kernels.cpu.chain_builder import build_chain
from fourf.kernels.cpu.nonlinearity_polynomials import tabulate
from fourf.nn.element import BenchConditions
from fourf.optics.field import Plane

D1 = 894.59296e-9
SMOOTH = [
    nn.Absorber(optical_depth=10, saturation=3.0),
    nn.Absorber(optical_depth=1.38, saturation=3.0, law="thick"),
    nn.Absorber(optical_depth=2, saturation=3.0, gradient="pump-probe"),
    nn.CaesiumCell(saturation=3.0),
    nn.Sesam(modulation_depth=0.4, nonsaturable_loss=0.1, saturation=3.0),
    nn.Photorefractive(dark_intensity=3.0),
    nn.Threshold(full_scale=3.0),
]
KINKED = [
    nn.Relu(bias=3.0),
    nn.MeasuredCurve(incident=[1, 2, 8], transmitted=[0.2, 1, 7], unit=1.0),
    nn.CameraCurve(pitch="8 um", black=0.2, gamma=0.5, full_scale=3.0),
]


def lit(*intensities):
    return Field(torch.tensor([intensities], dtype=torch.float64).sqrt(), 8e-6, D1)


def passed(stage, *intensities):
    return stage(lit(*intensities)).intensity[0].tolist()


def test_the_papers_absorber_passes_half_at_saturation():
    stage = nn.Absorber(optical_depth=1.38, saturation="2.5 mW/cm^2")
    assert passed(stage, 1e-6, 25, 1e8) == pytest.approx(
        [1e-6 * 0.25158, 25 * 0.50158, 1e8], rel=1e-4
    )


def test_a_room_temperature_cell_has_the_papers_depth_and_drifts_a_tenth_a_kelvin():
    cell = nn.CaesiumCell(length="49 mm", temperature="22 degC")
    depth = -math.log(passed(cell, 1e-9)[0] / 1e-9)
    assert depth == pytest.approx(1.38, rel=0.02)
    cell.errors = {"temperature": torch.tensor(1.0, dtype=torch.float64)}
    assert -math.log(passed(cell, 1e-9)[0] / 1e-9) / depth == pytest.approx(1.1, abs=0.015)


def test_a_laser_that_drifts_half_a_doppler_width_meets_half_the_depth():
    cell = nn.CaesiumCell(optical_depth=2.0)
    cell.install(BenchConditions(D1))
    assert cell.optical_depth(D1 + D1**2 * 179e6 / 299_792_458).item() == pytest.approx(1, rel=0.03)


def test_a_thick_cell_passes_less_than_the_thin_formula():
    cell = nn.CaesiumCell(optical_depth=1.38, saturation=25.0, law="thick")
    wide = Field(torch.full((96, 96), 5.0), 200e-6, D1)
    assert cell(wide).intensity[48, 48] / 25 == pytest.approx(0.440, abs=1e-3)


def test_a_thick_cell_follows_the_wave_equation_inside_it(mismatch):
    x = (torch.arange(64.0).double() - 31.5) * 20e-6
    image = Field(12 * torch.exp(-(x[:, None] ** 2 + x**2) / 90e-6**2), 20e-6, D1)
    frequency = torch.fft.fftfreq(64, 20e-6).double()
    spread = -1j * math.pi * D1 * (frequency[:, None] ** 2 + frequency**2)

    def slope(_, values):
        field = torch.from_numpy(values).reshape(64, 64)
        absorbed = field * 3 / (2 * 0.03) / (1 + field.abs() ** 2 / 25)
        return (torch.fft.ifft2(spread * torch.fft.fft2(field)) - absorbed).flatten().numpy()

    start = propagate(image, -0.03).data.flatten().numpy()
    solved = integrate.solve_ivp(slope, (0, 0.03), start, rtol=1e-6, atol=1e-8).y[:, -1]
    expected = torch.from_numpy(solved).reshape(64, 64).abs()
    settings = {"optical_depth": 3.0, "saturation": 25.0, "length": 0.03}
    assert (
        mismatch(nn.CaesiumCell(law="thick", slices=16, **settings)(image).data.abs(), expected)
        < 1e-3
    )
    assert mismatch(nn.CaesiumCell(law="thick", **settings)(image).data.abs(), expected) < 1e-2
    assert mismatch(nn.CaesiumCell(**settings)(image).data.abs(), expected) > 0.1


def test_a_threshold_is_hard_in_training_too_and_still_has_a_gradient():
    stage = nn.Threshold(fraction=0.4, full_scale=10.0).train()
    assert passed(stage, 3.99, 4.01, 20) == pytest.approx([0, 4.01, 20])
    amplitude = torch.tensor([[1.5]], requires_grad=True)
    stage(Field(amplitude, 8e-6, D1)).data.real.sum().backward()
    assert amplitude.grad > 0


def test_the_other_curves_have_their_defined_shapes():
    relu, curve, camera = KINKED
    assert passed(relu, 0, 2, 5) == pytest.approx([0, 0, 2])
    assert passed(curve, 0.5, 2, 5, 80) == pytest.approx([0.1, 1, 5 * (0.5 + 0.875) / 2, 70])
    assert passed(camera, 0.3, 1.2, 9) == pytest.approx([0, 1.5, 3])
    assert camera(Field(torch.tensor([[2j]]), 8e-6, D1)).data.imag.item() == 0
    assert passed(SMOOTH[4], 1e-9, 1e9) == pytest.approx([0.5e-9, 0.9e9], rel=1e-6)
    assert SMOOTH[5](lit(3.0)).data.item() == pytest.approx(1j * math.sqrt(3))


def test_a_curve_with_gain_is_refused():
    with pytest.raises(FourfError, match="no gain"):
        nn.MeasuredCurve(incident=[1, 2], transmitted=[2, 4], unit=1.0)


def test_the_pump_probe_gradient_is_the_transmission_that_the_pump_left():
    amplitude = torch.tensor([[math.sqrt(3)]], requires_grad=True)
    SMOOTH[2](Field(amplitude, 8e-6, D1)).data.real.sum().backward()
    assert amplitude.grad.item() == pytest.approx(math.exp(-0.5))


@pytest.mark.parametrize("stage", SMOOTH + KINKED, ids=lambda stage: stage.kind)
def test_every_curve_is_passive_with_finite_gradients_from_dark_to_blinding(stage):
    amplitude = torch.cat([torch.zeros(1), torch.logspace(-8, 6, 60)])[None].requires_grad_()
    out = stage(Field(amplitude, 8e-6, D1))
    out.intensity.sum().backward()
    assert amplitude.grad.isfinite().all()
    assert stage.electronic or (out.data.abs() <= amplitude * (1 + 1e-6)).all()


@pytest.mark.parametrize("stage", SMOOTH, ids=lambda stage: stage.kind)
def test_smooth_curves_are_fused_and_equal_the_reference(stage, mismatch):
    field = Field(
        torch.randn(3, 9, 20, dtype=torch.complex64) * torch.logspace(-1, 1, 20), 8e-6, D1
    )
    (response,), _ = stage.steps(Plane.of(field), nn.ForwardContext())
    assert tabulate(response.law) is not None
    data, weights = field.data.requires_grad_(), torch.randn_like(field.data)
    results = []
    for apply in (apply_steps, apply_reference):
        out = apply(data, [Transfer(torch.ones(18, 40), (9, 20)), response])
        results.append((out, *torch.autograd.grad(out, data, weights)))
    assert max(mismatch(*pair) for pair in zip(*results, strict=True)) < 1e-5


def fused_and_exact(stage, amplitude):
    """Whether the stage fuses, and its output and gradient in single and in double precision."""
    field = Field(amplitude * torch.exp(7j * torch.rand(amplitude.shape)), 8e-6, D1)
    (response,), _ = stage.steps(Plane.of(field), nn.ForwardContext())
    steps, weights = [response, Transfer(torch.ones(4, 90), (1, 90))], torch.randn_like(field.data)
    results = []
    for data in (field.data, field.data.cdouble()):
        out = apply_steps(data.requires_grad_(), steps)
        results.append((out, *torch.autograd.grad(out, data, weights.to(data))))
    return build_chain(field.data, steps)[1] == 2, zip(*results, strict=True)


@given(st.integers(2, 3000), st.booleans(), st.sampled_from(["exact", "pump-probe"]))
def test_a_measured_curve_is_fused_and_equals_double_precision(mismatch, count, even, gradient):
    torch.manual_seed(count)
    incident = torch.linspace(0.5, 40, count) if even else torch.logspace(-2, 2, count)
    transmitted = incident * (0.5 + 0.4 * incident.log().sin() + torch.rand(count) / count / 10)
    readings = {"incident": incident.tolist(), "transmitted": transmitted.tolist()}
    stage = nn.MeasuredCurve(**readings, unit=1.0, smooth=False, gradient=gradient)
    fused, pairs = fused_and_exact(stage, torch.logspace(-1.51, 1.5, 90)[None])
    assert fused
    assert max(mismatch(found.cdouble(), exact) for found, exact in pairs) < 1e-5


def test_the_rectifier_is_fused_and_subtracts_its_bias(mismatch):
    amplitude = torch.cat([torch.zeros(1), torch.logspace(-1, 1, 89)])[None]
    fused, (values, gradients) = fused_and_exact(nn.Relu(bias=3.0), amplitude)
    assert fused
    assert mismatch(values[0].abs().square(), (amplitude**2 - 3).relu()) < 1e-5
    assert mismatch(gradients[0].cdouble(), gradients[1]) < 1e-5


@pytest.mark.parametrize(
    ("law", "fuses"),
    [
        (lambda x: x.clamp(min=1).rsqrt(), True),
        (lambda x: 1 / x.clamp(min=1), False),
        (lambda x: -x.clamp(min=1).rsqrt(), False),
        (lambda x: x.clamp(min=1).rsqrt().detach() + (x - x.detach()) / (1 + x), False),
    ],
    ids=["limiter", "curved", "negative", "surrogate gradient"],
)
def test_an_own_law_with_kinks_is_fused_only_if_that_changes_nothing(mismatch, law, fuses):
    stage = type("Own", (nn.Relu,), {"law": staticmethod(law), "kind": ""})(bias=3.0)
    stage.kinks = torch.ones(1)
    fused, pairs = fused_and_exact(stage, torch.logspace(-1, 1, 90)[None])
    assert fused == fuses
    assert max(mismatch(found.cdouble(), exact) for found, exact in pairs) < 1e-5


def test_counts_need_a_camera():
    with pytest.raises(FourfError, match="fixed exposure"):
        nn.Absorber(optical_depth=1, saturation="62 counts")(lit(1.0))


def test_an_empty_thick_cell_is_clear_for_any_light():
    speckle = Field(torch.randn(24, 24, dtype=torch.complex64), 30e-6, D1)
    out = nn.CaesiumCell(optical_depth=0.0, law="thick")(speckle)
    assert (out.data - speckle.data).norm() / speckle.data.norm() < 0.05


def test_a_camera_curve_in_a_network_has_the_values_and_gradients_of_its_formula():
    curve = {"kind": "camera-curve", "pitch": "8 um", "black": 0.1, "gamma": 0.7}
    gap = {"kind": "free-space", "distance": "16 mm"}
    stages = [gap, {"kind": "layer", "pixels": 32, "pitch": "8 um"}, gap, curve, gap]
    network = fourf.build("demo", {"stages": stages, "training.learning_rates": {}}).double()
    phase, camera = network.stages[1].phase, network.stages[3]
    phase.data.uniform_(0, 6, generator=torch.Generator().manual_seed(0))
    images = torch.rand(3, 8, 8, generator=torch.Generator().manual_seed(1)).double()

    def by_formula(_, given, shown):
        signal = (given[0].intensity / camera.full_scale - 0.1) / 0.9
        assert signal.min() < 0 < 1 < signal.max()
        amplitude = torch.where(signal > 1e-6, signal.abs().clamp(max=1) ** 0.35, 0)
        return shown.with_data(amplitude * camera.full_scale.sqrt())

    found = []
    for _ in range(2):
        scores = network(images)
        found.append((scores, *torch.autograd.grad(scores.square().sum(), phase)))
        camera.register_forward_hook(by_formula)
    torch.testing.assert_close(*found, rtol=1e-6, atol=1e-6)
