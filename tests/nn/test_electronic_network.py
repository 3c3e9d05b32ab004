import numpy as np
import pytest
import torch
from scipy import signal, special

import fourf
from fourf import nn


@pytest.mark.parametrize("size", [3, 4])
def test_it_is_a_convolution_and_dense_layers_on_the_amplitude(size):
    stage = nn.ElectronicNetwork(
        pixels=6, pitch="8 um", kernels=2, kernel_size=size, layers=2, width=5, full_scale=4.0
    ).double()
    grey = torch.rand(6, 6, dtype=torch.float64)
    light = 2 * grey * torch.exp(6j * torch.rand(6, 6, dtype=torch.float64))
    shown = stage(fourf.Field(light, "8 um", "532 nm")).intensity.detach()

    kernels, biases, first, one, second, two = (p.detach().numpy() for p in stage.parameters())
    start = size // 2
    maps = [
        signal.correlate2d(grey, kernel[0])[start : start + 6, start : start + 6] + bias
        for kernel, bias in zip(kernels, biases, strict=True)
    ]
    hidden = np.maximum(first @ np.maximum(maps, 0).ravel() + one, 0)
    assert shown.numpy().ravel() == pytest.approx(4 * special.expit(second @ hidden + two), 1e-9)


def test_finer_sampling_changes_no_score(images):
    network = fourf.build("enn")
    scores = network(images)
    network.oversample = 3
    torch.testing.assert_close(network(images), scores, rtol=1e-4, atol=0)


def test_only_the_passive_designs_of_table_2_are_all_optical():
    presets = ("dpu", "res-d2nn", "dnn-nom", "opcnn", "enn")
    assert [each for each in presets if fourf.build(each).all_optical] == ["res-d2nn", "dnn-nom"]


def test_a_network_too_large_is_refused_before_it_is_made():
    with pytest.raises(fourf.FourfError, match="weights, and the limit is"):
        fourf.read_design("enn", {"electronic-network.pixels": 4000})
