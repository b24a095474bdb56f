import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import TYPES, as_array, as_tensor, assert_same, bits, names, placed, seeds
from torchao.prototype.mx_formats.mx_tensor import to_dtype, to_mx

import lanecast

CODES = {name: TYPES[name] for name in TYPES if name.startswith("f8")} | {
    "f4x2": ml_dtypes.float4_e2m1fn
}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def by_numpy(x, code, block, scale_dtype):
    """The codes, the scales, and the f32 values that they stand for."""
    values, limit = x.astype(np.float32), np.float32(ml_dtypes.finfo(CODES[code]).max)
    largest = np.abs(values)
    for axis in (-2, -1):
        largest = np.maximum.reduceat(largest, np.arange(0, x.shape[axis], block[axis]), axis)
    if scale_dtype == "f32":
        scales = np.where(largest == 0, np.float32(1), largest / limit)
    else:
        powers = np.where(largest == 0, -127, np.frexp(largest)[1] - np.frexp(limit)[1])
        scales = (powers + 127).astype(np.uint8).view(ml_dtypes.float8_e8m0fnu)
    rows, columns = (np.arange(x.shape[axis]) // block[axis] for axis in (-2, -1))
    spread = scales.astype(np.float32)[..., rows[:, None], columns]
    codes = np.clip(values / spread, -limit, limit).astype(CODES[code])
    restored = codes.astype(np.float32) * spread
    if code == "f4x2":
        codes = bits(codes)[..., ::2] | bits(codes)[..., 1::2] << 4
    return codes, scales, restored


@given(
    names, st.sampled_from(list(CODES)), st.sampled_from(["f32", "e8m0"]), names, seeds, st.data()
)
def test_blocks_are_those_of_numpy_in_any_layout(source, code, scale_dtype, target, seed, data):
    side = st.integers(1, 9)
    width = side.map(lambda n: 2 * n if code == "f4x2" else n)
    shape = (*data.draw(st.lists(st.integers(1, 3), max_size=2)), data.draw(side), data.draw(width))
    block = (data.draw(side), data.draw(width))
    x = np.random.default_rng(seed).normal(size=shape).astype(TYPES[source])
    codes, scales, restored = by_numpy(x, code, block, scale_dtype)
    restored = restored.astype(TYPES[target])
    named = {"code": code} if (code, scale_dtype) == ("f4x2", "f32") else {}

    got = lanecast.quantize(data.draw(placed(x)), code, block, scale_dtype=scale_dtype)
    tensors = lanecast.quantize(
        as_tensor(data.draw(placed(x, for_torch=True))), code, block, scale_dtype=scale_dtype
    )
    for array, tensor, want in zip(got, tensors, (codes, scales)):
        assert_same(array, want)
        assert_same(as_array(tensor), want)
    assert_same(as_array(lanecast.dequantize(*tensors, block, target, **named)), restored)
    out = data.draw(placed(np.zeros_like(restored)))
    assert (
        lanecast.dequantize(
            data.draw(placed(codes)), data.draw(placed(scales)), block, target, out=out, **named
        )
        is out
    )
    assert_same(out, restored)


@pytest.mark.parametrize(("code", "block"), [("i8", (1, -1)), ("i8", (1, 32)), ("u4x2", (1, 32))])
def test_a_vector_is_one_row(code, block):
    x = np.random.default_rng(0).normal(size=100).astype(np.float32)
    (codes, scales), of_row = (lanecast.quantize(y, code, block) for y in (x, x[None]))
    assert_same(codes, of_row[0][0])
    assert_same(scales, of_row[1][0])
    named = {"code": code} if code == "u4x2" else {}
    assert_same(
        lanecast.dequantize(codes, scales, block, "f32", **named),
        lanecast.dequantize(*of_row, block, "f32", **named)[0],
    )


@pytest.mark.parametrize("block", [(1, 32), (100, 128), (7, 2000), (500, 1000), (2**62, 2**62)])
@pytest.mark.parametrize(("code", "scale_dtype"), [("f8e4m3", "f32"), ("f4x2", "e8m0")])
def test_large_matrices_are_right_across_their_stripes(block, code, scale_dtype):
    x = np.random.default_rng(0).normal(size=(2, 700, 1000)).astype(np.float32)
    codes, scales, restored = by_numpy(x, code, block, scale_dtype)
    for source in (x, np.asfortranarray(x), x.astype(np.float64)):
        for got, want in zip(
            lanecast.quantize(source, code, block, scale_dtype=scale_dtype), (codes, scales)
        ):
            assert_same(got, want)
    assert_same(lanecast.dequantize(codes, scales, block, "f32"), restored)


@pytest.mark.parametrize("shape", [(0, 4), (4, 0), (0, 4, 4)])
def test_empty_matrices(shape):
    codes, scales = lanecast.quantize(np.zeros(shape), "f4x2", (2, 2))
    assert scales.shape == (*shape[:-2], shape[-2] // 2, shape[-1] // 2)
    assert lanecast.dequantize(codes, scales, (2, 2), "f16", code="f4x2").shape == shape


def test_the_scale_rule():
    for rule, scale in (("ocp", 1), ("round-up", 2)):
        _, scales = lanecast.quantize(
            np.array([[7.0, 1.0]]), "f4x2", (1, 32), scale_dtype="e8m0", scale_rule=rule
        )
        assert scales.astype(float).item() == scale


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.float4_e2m1fn_x2])
def test_mx_formats_are_those_of_torchao(dtype):
    torch.manual_seed(0)
    # Each row has a spread of its own, from 2^-20 to 2^10.
    weights = (torch.randn(1024, 1024) * 2 ** (torch.rand(1024, 1) * 30 - 20)).bfloat16()
    their_scales, their_codes = to_mx(weights, dtype, 32)
    codes, scales = lanecast.quantize(weights, dtype, (1, 32), scale_dtype=torch.float8_e8m0fnu)
    values = lanecast.dequantize(codes, scales, (1, 32), torch.bfloat16)
    theirs = (their_codes, their_scales, to_dtype(codes, scales, dtype, 32, torch.bfloat16))
    for got, want in zip((codes, scales, values), theirs):
        assert torch.equal(got.view(torch.uint8), want.view(torch.uint8))
