"""Integer and table codes, narrow scales, a global scale and the search."""

import ml_dtypes
import numpy as np
import pytest
import torch
from compressed_tensors.quantization import QuantizationArgs
from compressed_tensors.quantization import dequantize as their_dequantize
from compressed_tensors.quantization import quantize as their_quantize
from hypothesis import given
from hypothesis import strategies as st
from support import TYPES, any_bits, as_array, as_tensor, assert_same, placed, seeds
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor

import lanecast

# MAX, and the default zero point.
INTEGERS = {"i8": (127, 0), "u8": (127, 128), "u4x2": (7, 8)}
WEIGHTS = np.random.default_rng(0).normal(scale=0.02, size=(256, 1024)).astype(ml_dtypes.bfloat16)


def spread(scales, block, shape):
    rows, columns = (np.arange(shape[axis]) // block[axis] for axis in (-2, -1))
    return scales.astype(np.float32)[..., rows[:, None], columns]


def nibbles(codes):
    return np.stack([codes & 15, codes >> 4], axis=-1).reshape(*codes.shape[:-1], -1)


@given(st.sampled_from(list(INTEGERS)), st.sampled_from(["f32", "f16", "bf16"]), seeds, st.data())
def test_integers_are_those_of_numpy_in_any_layout(code, scale_dtype, seed, data):
    side, width = st.integers(1, 5), st.sampled_from([2, 6, 32, 64])
    shape = (data.draw(side), data.draw(side), data.draw(width))
    block, (limit, zero) = (data.draw(side), data.draw(width)), INTEGERS[code]
    x = (np.random.default_rng(seed).normal(size=shape) * 1000).astype(np.float32)
    largest = np.abs(x)
    for axis in (-2, -1):
        largest = np.maximum.reduceat(largest, np.arange(0, shape[axis], block[axis]), axis)
    want = (largest / np.float32(limit)).astype(TYPES[scale_dtype])
    factors = spread(want, block, shape)

    codes, scales = lanecast.quantize(data.draw(placed(x)), code, block, scale_dtype=scale_dtype)
    assert_same(scales, want)
    assert codes.dtype == (np.int8 if code == "i8" else np.uint8)
    numbers = (nibbles(codes) if code == "u4x2" else codes).astype(np.float32)
    np.testing.assert_array_equal(numbers - zero, np.rint(x / factors).clip(-limit - 1, limit))

    named, zeros = None if code == "i8" else code, any_bits(codes.dtype, scales.shape, seed)
    plain = lanecast.dequantize(as_tensor(codes), as_tensor(scales), block, "f32", code=named)
    assert_same(as_array(plain), (numbers - zero) * factors)
    codes, scales, moved = (data.draw(placed(array)) for array in (codes, scales, zeros))
    assert_same(
        lanecast.dequantize(codes, scales, block, "bf16", code=named, zeros=moved),
        ((numbers - spread(zeros, block, shape)) * factors).astype(ml_dtypes.bfloat16),
    )


def test_int4_is_that_of_compressed_tensors():
    args = QuantizationArgs(num_bits=4, type="int", strategy="group", group_size=128)
    weights = as_tensor(WEIGHTS)
    codes, scales = lanecast.quantize(weights, "u4x2", (1, 128), scale_dtype="bf16")
    signed = torch.from_numpy(nibbles(codes.numpy()).astype(np.int8) - 8)
    assert torch.equal(their_quantize(weights.float(), scales.float(), None, args), signed.float())

    zeros = torch.from_numpy(any_bits(np.uint8, scales.shape) & 15)
    ours = lanecast.dequantize(codes, scales, (1, 128), "bf16", code="u4x2", zeros=zeros)
    assert torch.equal(ours, their_dequantize(signed, scales, zeros.to(torch.int8) - 8, args))


def test_nvfp4_reads_back_as_in_torchao():
    weights, factor = as_tensor(WEIGHTS), torch.tensor(3.7e-5)
    options = {"scale_dtype": "f8e4m3", "global_scale": factor.item()}
    codes, scales = lanecast.quantize(weights, "f4x2", (1, 16), **options)
    theirs = NVFP4Tensor(codes, scales, 16, torch.float32, factor).dequantize(torch.float32)
    ours = lanecast.dequantize(codes, scales, (1, 16), "f32", global_scale=factor.item())
    assert torch.equal(ours, theirs)
    assert (ours - weights).norm() < 0.1 * weights.float().norm()


@pytest.mark.parametrize("high_first", [False, True])
def test_a_table(high_first):
    table = np.linspace(-1, 1, 16, dtype=np.float32) ** 3
    codes, scales = any_bits(np.uint8, (3, 64)), np.arange(6, dtype=np.float32).reshape(3, 2) / 7
    indices = nibbles(codes << 4 | codes >> 4 if high_first else codes)
    want = (table[indices] * spread(scales, (1, 64), indices.shape)).astype(np.float16)
    for code in (table, table.tolist(), torch.from_numpy(table)):
        got = lanecast.dequantize(codes, scales, (1, 64), "f16", code=code, high_first=high_first)
        assert_same(got, want)


def test_whole_axes_and_a_scalar_scale():
    for block, extents in (((1, -1), (1, 1024)), ((-1, 2), (256, 2)), ((-1, -1), (256, 1024))):
        pairs = (lanecast.quantize(WEIGHTS, "u4x2", each) for each in (block, extents))
        for got, want in zip(*pairs):
            assert_same(got, want)
    codes = np.array([[1, -2]], np.int8)
    for scale in (np.float32(0.5), np.array(0.5), np.array([0.5]), np.array([[126]], np.uint8)):
        assert lanecast.dequantize(codes, scale, (-1, -1), "f32").tolist() == [[0.5, -1]]


def test_the_search_lowers_the_error():
    def error(rule):
        pair = lanecast.quantize(WEIGHTS, "u4x2", (1, 32), scale_dtype="bf16", scale_rule=rule)
        return (
            (lanecast.dequantize(*pair, (1, 32), "f64", code="u4x2") - WEIGHTS.astype("f8")) ** 2
        ).sum()

    assert error("search") < 0.85 * error("max")


@pytest.mark.parametrize(("block", "rule"), [((1, 32), "search"), ((100, 128), "ocp")])
def test_threads_and_backends_give_the_same_bits(block, rule):
    x = np.tile(WEIGHTS, (3, 2, 3))

    def results(**options):
        pair = lanecast.quantize(x, "u4x2", block, scale_rule=rule, **options)
        return *pair, lanecast.dequantize(*pair, block, "f16", code="u4x2", **options)

    for options in ({"threads": 3}, {"backend": "portable", "threads": 2}):
        for got, want in zip(results(**options), results()):
            assert_same(got, want)
