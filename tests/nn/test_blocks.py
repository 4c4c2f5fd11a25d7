import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn
from torch.testing import assert_close

from fastwam.errors import InputError
from fastwam.nn import (
    AddGaussianNoise,
    consistency_loss,
    decode_jpeg,
    encode_jpeg,
    momentum_update,
    random_shift,
    renormalize,
)


def test_momentum_update_mixes_floats_and_copies_integers():
    target, online = nn.BatchNorm1d(1), nn.BatchNorm1d(1)
    online.weight.data.fill_(3.0)
    online.running_mean.fill_(2.0)
    online.num_batches_tracked.fill_(7)
    momentum_update(target, online, momentum=0.75)
    assert (target.weight.item(), target.running_mean.item()) == (1.5, 0.5)
    assert (target.num_batches_tracked.item(), online.weight.item()) == (7, 3.0)


def test_noise_is_seedable_clipped_and_leaves_its_input():
    images = torch.full((64, 3, 8, 8), 0.5)
    noisy = AddGaussianNoise(0.1, 0.05, seed=1)(images)
    assert_close(noisy, AddGaussianNoise(0.1, 0.05, seed=1)(images))
    assert (noisy.mean().item(), noisy.std().item()) == pytest.approx((0.6, 0.05), abs=0.002)
    assert AddGaussianNoise(0, 5)(images).aminmax() == (0, 1)
    assert (images == 0.5).all()


@given(st.integers(-3, 2), st.integers(0, 1000))
def test_renormalize_scales_each_sample_as_numpy_does(first_dim, seed):
    x = torch.randn(4, 3, 2, generator=torch.Generator().manual_seed(seed)).permute(2, 1, 0)
    axes = tuple(range(first_dim % 3, 3))
    shifted = x.numpy() - x.numpy().min(axes, keepdims=True)
    expected = shifted / shifted.max(axes, keepdims=True)
    assert_close(renormalize(x, first_dim), torch.from_numpy(expected), check_stride=False)


def test_renormalize_takes_a_constant():
    x = torch.full((2, 3), 4.0, requires_grad=True)
    scaled = renormalize(x)
    scaled.sum().backward()
    assert not scaled.any() and x.grad.isfinite().all()


def test_consistency_loss_is_one_minus_the_cosine_and_spares_the_target():
    predicted = torch.tensor([[2.0, 0.0], [1.0, 0.0], [0.0, 0.0]], requires_grad=True)
    target = torch.tensor([[5.0, 0.0], [-1.0, 0.0], [1.0, 1.0]], requires_grad=True)
    loss = consistency_loss(predicted, target)
    loss.backward()
    assert loss.item() == pytest.approx((0 + 2 + 1) / 3)
    assert target.grad is None


def test_a_shift_is_a_window_on_the_image_with_its_edges_repeated():
    torch.manual_seed(0)
    image = torch.arange(60, dtype=torch.uint8).view(2, 5, 6)
    padded = np.pad(image.numpy(), ((0, 0), (1, 1), (1, 1)), "edge")
    windows = {padded[:, y : y + 5, x : x + 6].tobytes() for y in range(3) for x in range(3)}
    shifted = random_shift(image.repeat(200, 1, 1, 1), 1)
    assert {sample.numpy().tobytes() for sample in shifted} == windows


@given(st.tuples(*[st.integers(0, 255)] * 3), st.integers(1, 20), st.integers(1, 20))
def test_jpeg_keeps_a_colour_and_any_reader_sees_it(colour, height, width):
    frame = np.full((height, width, 3), colour, np.uint8)
    data = encode_jpeg(frame)
    for decoded in (decode_jpeg(data), np.asarray(Image.open(io.BytesIO(data)))):
        np.testing.assert_allclose(decoded.astype(int), frame, atol=3)


@pytest.mark.parametrize("shape", [(6, 9), (6, 9, 1)])
def test_a_grey_jpeg_has_a_channel_axis(shape):
    assert decode_jpeg(encode_jpeg(np.full(shape, 90, np.uint8))).shape == (6, 9, 1)


def test_corrupt_jpeg_bytes_raise():
    data = encode_jpeg(np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8))
    for corrupt in (b"", b"not a picture\xff\xd9", data[:-200]):
        with pytest.raises(InputError, match="JPEG"):
            decode_jpeg(corrupt)
