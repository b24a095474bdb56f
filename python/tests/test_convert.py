import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import (
    TYPES,
    any_bits,
    as_array,
    as_tensor,
    assert_same,
    bits,
    names,
    placed,
    seeds,
    shapes,
    torch_type,
)

import lanecast

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_equal_but_for_nans(got, want):
    is_nan = np.isnan(want.astype(np.float64))
    np.testing.assert_array_equal(np.isnan(got.astype(np.float64)), is_nan)
    assert_same(got[~is_nan], want[~is_nan])


@pytest.mark.parametrize("target", TYPES)
@pytest.mark.parametrize("source", TYPES)
def test_values_are_those_of_numpy_ml_dtypes_and_pytorch(source, target):
    # The others round an f64 twice, so it gets values that are exact in f32.
    x = any_bits(TYPES["f32" if source == "f64" else source], 70_001).astype(TYPES[source])
    singles = x.astype(np.float32)
    for backend in lanecast.backends():
        assert_equal_but_for_nans(
            lanecast.convert(x, target, saturate=False, backend=backend),
            singles.astype(TYPES[target]),
        )
    got = lanecast.convert(as_tensor(x), torch_type(target), saturate=target == "f8e4m3")
    assert_equal_but_for_nans(
        as_array(got), as_array(torch.from_numpy(singles).to(torch_type(target)))
    )


@given(names, names, shapes, seeds, st.data())
def test_any_layout_of_an_array_gives_the_same(source, target, shape, seed, data):
    x = any_bits(TYPES[source], shape, seed)
    want, report = lanecast.convert_with_report(x.ravel(), target)
    x = data.draw(placed(x))
    x.flags.writeable = False
    assert_same(lanecast.convert(x, TYPES[target]), want.reshape(shape))
    out = data.draw(placed(np.zeros(shape, TYPES[target])))
    result, counts = lanecast.convert_with_report(x, np.dtype(TYPES[target]), out=out)
    assert result is out and counts == report
    assert_same(out, want.reshape(shape))


@given(names, names, shapes, seeds, st.data())
def test_any_layout_of_a_tensor_gives_the_same(source, target, shape, seed, data):
    x = any_bits(TYPES[source], shape, seed)
    tensor = as_tensor(data.draw(placed(x, for_torch=True)))
    out = as_tensor(data.draw(placed(np.zeros(shape, TYPES[target]), for_torch=True)))
    assert lanecast.convert(tensor, target, out=out) is out
    for got in (out, lanecast.convert(tensor, target)):
        assert_same(as_array(got), lanecast.convert(x, target))


@pytest.mark.parametrize("threads", [1, 3])
def test_large_arrays_in_every_walk(threads):
    whole = any_bits(np.float32, (1001, 1003))
    for x in (
        whole,
        whole.T,
        whole[::-1],
        whole[:, 1:],
        whole[:, ::2],
        np.broadcast_to(whole[0], whole.shape),
    ):
        want, report = lanecast.convert_with_report(x.copy(), "bf16")
        assert_same(lanecast.convert(x, "bf16", threads=threads), want)
        out = np.zeros((x.shape[0], 2 * x.shape[1]), TYPES["bf16"])
        assert (
            lanecast.convert_with_report(x, "bf16", out=out[:, ::2], threads=threads)[1] == report
        )
        assert_same(out[:, ::2], want)
        assert not bits(out[:, 1::2]).any()


def test_the_result_is_plain_and_laid_out_as_its_source(tmp_path):
    np.save(tmp_path / "x.npy", np.asfortranarray(np.eye(3, 4, dtype=">f4")))
    result = lanecast.convert(np.load(tmp_path / "x.npy", mmap_mode="r"), np.dtype(">f2"))
    assert type(result) is np.ndarray and result.flags.f_contiguous and result.dtype.str == ">f2"
    assert result.tolist() == np.eye(3, 4).tolist()
    weight = torch.nn.Parameter(torch.eye(3, 4))
    for x in (weight, (weight * 1).T):
        result = lanecast.convert(x, np.float16)
        assert (
            type(result) is torch.Tensor
            and not result.requires_grad
            and result.stride() == x.stride()
        )
        assert result.dtype == torch.float16 and result.tolist() == x.tolist()


def test_options_and_the_report():
    def narrowed(singles, **options):
        return bits(
            lanecast.convert(np.array(singles, "u4").view("f4"), "bf16", **options)
        ).tolist()

    for rounding, want in {
        "nearest-even": [0x3F81, 0xBF81],
        "toward-zero": [0x3F80, 0xBF80],
        "toward-positive": [0x3F81, 0xBF80],
        "toward-negative": [0x3F80, 0xBF81],
    }.items():
        assert narrowed([0x3F80C000, 0xBF80C000], rounding=rounding) == want
    nans = {
        "propagate": 0xFFC5,
        "canonical": 0x7FC0,
        "paddle": 0x7FFF,
        "onnx-runtime": 0x7FC1,
        "eigen": 0xFFC0,
        "cuda": 0x7FFF,
    }
    assert {nan: narrowed(0xFFC50000, nan=nan) for nan in nans} == nans
    assert narrowed(0x7F800000, saturate=True) == 0x7F7F
    assert bits(lanecast.convert(np.array(1.0625 + 2**-40), "f8e4m3")) == 0x39

    _, report = lanecast.convert_with_report(
        np.array([np.nan, 1e6, -1e6, 1e-9, 1e-9, 1e-9, 0.1, 1]), "f16"
    )
    assert (report.nan, report.overflowed, report.underflowed, report.inexact) == (1, 2, 3, 6)
    assert (
        repr(pickle.loads(pickle.dumps(report)))
        == "Report(nan=1, overflowed=2, underflowed=3, inexact=6)"
    )


@given(st.sampled_from(["u1", "i2", "f2", "f4", "u8", "M8[s]", TYPES["bf16"]]), shapes, st.data())
def test_swaps_in_any_layout(dtype, shape, data):
    x = data.draw(placed(any_bits(dtype, shape)))
    want = x.byteswap()
    out = data.draw(placed(np.zeros_like(x), may_swap=False))
    for got in (
        lanecast.swap_bytes(x),
        lanecast.swap_bytes(x, out=out),
        lanecast.swap_bytes(x, out=x),
    ):
        assert got.dtype == want.dtype
        assert_same(got, want)
    assert_same(x, want)


@pytest.mark.parametrize("dtype", ["?", "c8", ">c16", "g", "U3", "S3", "i4"])
def test_swaps_are_those_of_numpy(dtype):
    x = np.arange(40_001).astype(dtype)
    for part in (x, x[::3]):
        assert lanecast.swap_bytes(part).tobytes() == part.copy().byteswap().tobytes()
    if dtype in ("?", "c8", "i4"):
        tensor = torch.from_numpy(x.copy())
        assert lanecast.swap_bytes(tensor, out=tensor).numpy().tobytes() == x.byteswap().tobytes()


def test_numpy_s_short_names_and_the_command_s_spellings():
    for name, dtype in (("f2", "f16"), ("f4", "f32"), ("FP16", "f16"), ("e4m3", "f8e4m3")):
        assert lanecast.convert(np.ones(1), name).dtype == TYPES[dtype]
