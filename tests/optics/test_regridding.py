import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fourf import Field, FourfError, propagate
from fourf.optics import Grid, Window, tilt
from fourf.optics.sampling import aliasing_distance


def places(count, pitch, middle=0.0):
    return (np.arange(count) - (count - 1) / 2) * pitch + middle


def direct_sum(data, pitches, wavelength, distance, rows, columns):
    """The Rayleigh–Sommerfeld integral, from every source sample to every target point."""
    y, x = map(places, data.shape, pitches)
    across = (columns[:, None, None] - x) ** 2
    result = []
    for row in rows:
        r = np.sqrt((row - y[:, None]) ** 2 + across + distance**2)
        h = abs(distance) / r**2 * (1 / (2 * np.pi * r) + 1 / (1j * wavelength))
        h = h * np.exp(2j * np.pi * r / wavelength)
        result.append((data * (h if distance > 0 else h.conj())).sum((1, 2)))
    return torch.from_numpy(np.array(result) * math.prod(pitches))


SHAPES = st.tuples(st.integers(1, 36), st.integers(1, 36))
SHIFTS = st.tuples(st.floats(-30, 30), st.floats(-30, 30))


@pytest.mark.parametrize(("pitch", "wavelength"), [(8e-6, 532e-9), (4e-4, 75e-5), (2e-6, 1e-6)])
@given(SHAPES, SHAPES, st.floats(-1.5, 1.5), SHIFTS, st.floats(0, 2), st.booleans())
def test_any_field_on_any_grid_agrees_with_a_direct_sum(
    mismatch, pitch, wavelength, source, shape, zoom, shift, beyond, back
):
    step, offset = pitch * math.exp(zoom), (shift[0] * pitch, shift[1] * pitch)
    reach = max(*source, *shape) * max(pitch, step) + max(map(abs, offset))
    distance = max(aliasing_distance(reach, pitch, wavelength), 8 * pitch) * 1.001 * 10**beyond
    distance *= (-1) ** back
    data = torch.randn(source, dtype=torch.complex64)
    out = propagate(
        Field(data, pitch, wavelength), distance, pitch=step, shape=shape, offset=offset
    )
    targets = map(places, shape, (step, step), offset)
    expected = direct_sum(data.numpy(), (pitch, pitch), wavelength, distance, *targets)
    assert (out.pitch, out.data.shape, out.data.dtype) == (step, shape, torch.complex64)
    assert mismatch(out.data, expected) < 1e-4


@pytest.mark.parametrize("zoom", [0.431, 1.15, 3.3])
@pytest.mark.parametrize(
    ("pitch", "wavelength", "distance"),
    [(8e-6, 532e-9, 3e-3), (8e-6, 532e-9, 9e-3), (0.6e-6, 1e-6, 12e-6)],
)
def test_a_short_hop_agrees_with_a_finely_sampled_direct_sum(
    beams, mismatch, pitch, wavelength, distance, zoom
):
    def beam(fine):
        shape = (40 * fine, 48 * fine)
        wide = beams.gaussian(shape, 5 * pitch, pitch / fine, wavelength, torch.float64)
        return tilt(wide, x=math.asin(0.2 * wavelength / pitch))

    offset = (-1.7 * pitch, 4.2 * pitch)
    out = propagate(beam(1), distance, pitch=zoom * pitch, shape=(21, 26), offset=offset)
    targets = (each[::5] for each in map(places, (21, 26), [zoom * pitch] * 2, offset))
    expected = direct_sum(beam(5).data.numpy(), [pitch / 5] * 2, wavelength, distance, *targets)
    assert mismatch(out.data[::5, ::5], expected) < 1e-4


def test_no_distance_interpolates_smooth_light_and_shares_out_pixels(beams, mismatch):
    out = propagate(beams.gaussian(), 0, pitch="3.45 um", shape=150)
    assert mismatch(out.data, beams.gaussian((150, 150), pitch=3.45e-6).data) < 1e-4
    pixels = Field(torch.randn(4, 5), "8 um", "532 nm", pixelated=True)
    fine = propagate(pixels, 0, pitch="4 um", shape=(8, 10))
    assert mismatch(fine.data, torch.kron(pixels.data, torch.ones(2, 2))) < 1e-5


@pytest.mark.parametrize("aspect", [1, math.cos(0.5)])
def test_pixels_of_one_shape_light_pixels_of_another(mismatch, aspect):
    data = torch.randn(12, 9, dtype=torch.complex128)
    field = Field.on(data, Grid((12, 9), 8e-6, pixelated=True, aspect=aspect), 532e-9)
    out = propagate(field, 4e-3, Grid((6, 7), 9.2e-6, aspect=0.95))
    fine, pitches = np.kron(data.numpy(), np.ones((40, 40))), (0.2e-6, 0.2e-6 * aspect)
    expected = direct_sum(fine, pitches, 532e-9, 4e-3, places(6, 9.2e-6), places(7, 0.95 * 9.2e-6))
    assert mismatch(out.data, expected) < 2e-4


@pytest.mark.parametrize("pixelated", [False, True])
def test_a_short_hop_from_oblong_cells_keeps_a_round_beam_round(beams, mismatch, pixelated):
    grid = Grid((90, 128), 8e-6, pixelated=pixelated, aspect=0.7)
    oblong = Field.on(torch.exp(-grid.squared_radii() / 80e-6**2), grid, 532e-9)
    out = propagate(oblong, "12 mm", Window((720e-6, 720e-6)))
    expected = propagate(beams.gaussian((90, 90), 80e-6, dtype=torch.float64), "12 mm")
    assert mismatch(out.data, expected.data) < (3e-3 if pixelated else 1e-5)
    assert out.power.item() == pytest.approx(oblong.power.item(), rel=3e-3)


@pytest.mark.parametrize("distance", [0.2e-3, 5e-3])
def test_field_and_distance_have_their_gradients(distance):
    def intensity(data, millimetres):
        field = Field(data, 8e-6, 532e-9)
        return propagate(field, millimetres / 1e3, pitch=5e-6, shape=(3, 40)).intensity

    data = torch.randn(2, 4, 5, dtype=torch.complex128, requires_grad=True)
    far = torch.tensor(distance * 1e3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(intensity, (data, far), fast_mode=True)
    near = lambda each: intensity(each, far.item())  # noqa: E731
    assert torch.autograd.gradgradcheck(near, (data,), fast_mode=True)
    assert torch.allclose(torch.vmap(near)(data), near(data))
    assert torch.allclose(torch.func.jvp(near, (data,), (data,))[1], 2 * near(data))


@pytest.mark.parametrize("pitch", [3e-6, 400e-6])
def test_single_precision_has_the_gradient_of_double(mismatch, pitch):
    data, gradients = torch.randn(3, 40, 50, dtype=torch.complex128), []
    for each in (data.to(torch.complex64).requires_grad_(), data.requires_grad_()):
        out = propagate(Field(each, 8e-6, 532e-9), 0.1, pitch=pitch, shape=(5, 7))
        gradients.append(torch.autograd.grad(out.intensity.square().sum(), each)[0])
    assert mismatch(*gradients) < 1e-5


def test_samples_fit_the_pixels_that_they_light():
    source = Grid((30, 30), 8e-6)
    pixels = Grid((10, 10), 9.2e-6).window()
    assert pixels.lit_from(source) == Grid((10, 10), 9.2e-6)
    assert pixels.lit_from(replace(source.refined(3), oversample=3)).shape == (30, 30)
    assert Grid((10, 10), 25e-6).window().lit_from(source).shape == (30, 30)
    assert Grid((10, 10), 2e-6).window().lit_from(source).shape == (10, 10)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"pitch": "1 cm", "shape": 100}, "limit is 16384.*focal_plane"),
        ({"pitch": "1 mm", "shape": 120}, "limit is 134,217,728"),
        ({"pitch": 8}, "outside 1 pm to 1 m"),
        ({"shape": 2.5}, "whole number"),
        ({"shape": 0}, "outside 1 to"),
        ({"offset": "1 mm"}, "vertical, horizontal"),
        ({"pitch": "4 um", "onto": Window((1e-3, 1e-3))}, "not both"),
    ],
)
def test_a_grid_that_cannot_be_reached_is_refused(beams, grid, message):
    with pytest.raises(FourfError, match=message):
        propagate(beams.gaussian(), "10 m", **grid)
