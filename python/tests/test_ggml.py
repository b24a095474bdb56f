"""`lanecast.ggml`, against the package `gguf`."""

import doctest

import gguf
import numpy as np
import pytest
import torch
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType
from hypothesis import given
from hypothesis import strategies as st
from support import any_bits, as_array, assert_same, names, placed

import lanecast
from lanecast import ggml

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SHORT, LONG = (
    ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL"],
    ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS"],
)
WRITTEN = [GGMLQuantizationType[name] for name in SHORT + LONG]
READ = [*WRITTEN, GGMLQuantizationType.MXFP4, GGMLQuantizationType.NVFP4]
X = np.random.default_rng(0).standard_normal((3, 40, 512), np.float32)


@pytest.mark.parametrize("qtype", READ, ids=lambda qtype: qtype.name)
def test_any_bytes_give_the_packages_values(qtype):
    data = any_bits("u1", (3, 500, 7 * GGML_QUANT_SIZES[qtype][1]))
    want = gguf.dequantize(data, qtype)
    want[np.isnan(want)] = np.nan
    for backend in lanecast.backends():
        assert_same(ggml.dequantize(data, qtype, backend=backend, threads=3), want)
    assert_same(ggml.dequantize(data[:, ::2], qtype.name.lower(), threads=3), want[:, ::2])


@given(st.sampled_from(READ), names, st.integers(0, 3), st.data())
def test_any_layout_and_type(qtype, dtype, rows, draws):
    data = any_bits("u1", (rows, 2 * GGML_QUANT_SIZES[qtype][1]))
    want = lanecast.convert(ggml.dequantize(data, qtype), dtype)
    out = draws.draw(placed(np.zeros_like(want)))
    assert ggml.dequantize(draws.draw(placed(data)), int(qtype), dtype, out=out) is out
    assert_same(out, want)


@pytest.mark.parametrize("qtype", WRITTEN, ids=lambda qtype: qtype.name)
def test_the_package_reads_what_is_written(qtype):
    data = ggml.quantize(X, qtype)
    error = np.linalg.norm(gguf.dequantize(data, qtype) - X) / np.linalg.norm(X)
    assert error < 1.5 * 2.0 ** -int(qtype.name.lstrip("IQ")[0])
    assert_same(ggml.quantize(np.asfortranarray(X), qtype, threads=3), data)
    assert_same(as_array(ggml.quantize(torch.from_numpy(X).double(), qtype)), data)


def test_an_importance_moves_the_error_to_other_columns():
    importance = np.where(np.arange(512) % 8 == 0, 100.0, 1.0)
    x = np.tile(X, (5, 1, 1))[:, ::-1]
    plain, weighted = (
        ggml.dequantize(ggml.quantize(x, "q4_k", importance=it), "q4_k") - x
        for it in (None, importance)
    )
    assert np.linalg.norm(weighted[..., ::8]) < 0.8 * np.linalg.norm(plain[..., ::8])


@pytest.mark.parametrize("name", ["F32", "F16", "BF16"])
def test_plain_floats_go_as_in_the_package(name):
    qtype = GGMLQuantizationType[name]
    data = gguf.quantize(X, qtype)
    assert_same(ggml.quantize(X, qtype), data)
    assert_same(
        ggml.dequantize(torch.from_numpy(data), name.lower()).numpy(), gguf.dequantize(data, qtype)
    )


def with_a_nan():
    x = np.ones((5000, 512), np.float16)
    x[4321, 7] = x[4900, 0] = np.nan
    return x


@pytest.mark.parametrize(
    ("error", "cause", "call"),
    [
        (
            ValueError,
            "IQ2_XXS.*must be one of Q4_0",
            lambda: ggml.quantize(X, GGMLQuantizationType.IQ2_XXS),
        ),
        (ValueError, "the names are: Q4_0", lambda: ggml.dequantize(bytes(18), "q4_k_m")),
        (ValueError, "multiple of 18", lambda: ggml.dequantize(np.zeros((2, 9), "u1"), "q4_0")),
        (TypeError, "must be uint8", lambda: ggml.dequantize(np.zeros(18, "f4"), "q4_0")),
        (ValueError, "multiple of 256", lambda: ggml.quantize(X[..., :32], "q4_k")),
        (ValueError, r"shape \[\]", lambda: ggml.quantize(np.float32(1), "q4_0")),
        (ValueError, "only be dequantised", lambda: ggml.quantize(X, "mxfp4")),
        (ValueError, "row 4321, column 7", lambda: ggml.quantize(with_a_nan(), "q8_0", threads=2)),
        (ValueError, "too large for Q4_0", lambda: ggml.quantize(X * 1e6, "q4_0")),
        (ValueError, "has 512 columns", lambda: ggml.quantize(X, "q4_0", importance=np.ones(256))),
        (ValueError, "is negative", lambda: ggml.quantize(X, "q4_0", importance=-np.ones(512))),
    ],
)
def test_is_refused_with_its_cause(error, cause, call):
    with pytest.raises(error, match=cause):
        call()


def test_plain_floats_may_be_bytes_or_empty():
    assert ggml.dequantize(b"\0<\0<", "f16").tolist() == [1, 1]
    assert ggml.quantize(np.zeros((0, 32)), "bf16").shape == (0, 64)


def test_the_example():
    assert doctest.testmod(ggml) == (0, 3)
