import ml_dtypes
import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

from lanecast import convert, dequantize, quantize, swap_bytes

pytestmark = pytest.mark.filterwarnings("ignore")
X = np.ones((2, 4), np.float32)
CODES, SCALES = np.ones((2, 4), ml_dtypes.float8_e4m3fn), np.ones((2, 1), np.float32)
BYTES = np.ones((2, 4), np.uint8)


def without_storage():
    tensor = torch.ones(8)[2:]
    tensor.untyped_storage().resize_(0)
    return tensor


def halves(shape=(2, 4), strides=(8, 2), writeable=True):
    return np.lib.stride_tricks.as_strided(
        np.zeros(8, np.float16), shape, strides, writeable=writeable
    )


@pytest.mark.parametrize(
    ("error", "cause", "call"),
    [
        (TypeError, "x is a list", lambda: convert([1.0], "f16")),
        (TypeError, "x has the dtype int32", lambda: convert(X.astype("i4"), "f16")),
        (TypeError, "x has the dtype torch.complex64", lambda: convert(torch.ones(1) * 1j, "f16")),
        (TypeError, "masked", lambda: convert(np.ma.array(X), "f16")),
        (ValueError, "dtype is 'fp8'", lambda: convert(X, "fp8")),
        (ValueError, "dtype is 'f4x2'", lambda: convert(X, "f4x2")),
        (TypeError, "dtype is None", lambda: convert(X, None)),
        (TypeError, "int8", lambda: convert(X, np.int8)),
        (TypeError, "torch.int8", lambda: convert(X, torch.int8)),
        (
            ValueError,
            "native byte order",
            lambda: convert(torch.ones(1), np.dtype("f2").newbyteorder()),
        ),
        (ValueError, "rounding is", lambda: convert(X, "f16", rounding="up")),
        (ValueError, "nan is", lambda: convert(X, "f16", nan="quiet")),
        (ValueError, "unknown backend", lambda: convert(X, "f16", backend="mmx")),
        (TypeError, "saturate", lambda: convert(X, "f16", saturate="no")),
        (ValueError, "threads is 0", lambda: convert(X, "f16", threads=0)),
        (ValueError, "threads is -1", lambda: convert(X, "f16", threads=-1)),
        (ValueError, "threads is", lambda: convert(X, "f16", threads=10**30)),
        (TypeError, "threads is 1.5", lambda: convert(X, "f16", threads=1.5)),
        (TypeError, "out has the dtype float32", lambda: convert(X, "f16", out=X.copy())),
        (ValueError, "out has the shape", lambda: convert(X, "f16", out=halves((4, 2), (4, 2)))),
        (ValueError, "read-only", lambda: convert(X, "f16", out=halves(writeable=False))),
        (ValueError, "overlap each other", lambda: convert(X, "f16", out=halves(strides=(2, 2)))),
        (
            ValueError,
            "overlap each other",
            lambda: convert(X, "f16", out=torch.ones(4).half().expand(2, 4)),
        ),
        (ValueError, "overlaps the memory of x", lambda: convert(X, "f32", out=X)),
        (
            ValueError,
            "overlaps the memory of x",
            lambda: convert(X[::-1], "f16", out=X.view("f2")[:, 4:]),
        ),
        (
            ValueError,
            "gradient",
            lambda: convert(X, "f32", out=torch.ones(2, 4, requires_grad=True)),
        ),
        (ValueError, "device meta", lambda: convert(torch.ones(2, device="meta"), "f16")),
        (ValueError, "resolve_neg", lambda: convert((torch.ones(2) * 1j).conj().imag, "f16")),
        (TypeError, "no dense tensor", lambda: convert(torch.eye(2).to_sparse(), "f16")),
        (TypeError, "no dense tensor", lambda: convert(torch.eye(2).to_sparse_csr(), "f16")),
        (
            TypeError,
            "no dense tensor",
            lambda: convert(torch.nested.nested_tensor([torch.ones(2)]), "f16"),
        ),
        (
            TypeError,
            "no dense tensor",
            lambda: convert(FakeTensorMode().from_tensor(torch.ones(2)), "f16"),
        ),
        (TypeError, "no dense tensor", lambda: convert(without_storage(), "f16")),
        (TypeError, "dtype object", lambda: swap_bytes(X.astype(object))),
        (TypeError, "of text or of records", lambda: swap_bytes(X.view("V8"))),
        (TypeError, "out has the dtype int32", lambda: swap_bytes(X, out=X.astype("i4"))),
        (ValueError, "overlaps", lambda: swap_bytes(X, out=X[::-1])),
        (ValueError, "resolve_conj", lambda: swap_bytes((torch.ones(2) * 1j).conj())),
        (ValueError, "is a scalar", lambda: quantize(X[0, 0], "f8e4m3", (1, 2))),
        (ValueError, "dtype is 'f16'", lambda: quantize(X, "f16", (1, 2))),
        (TypeError, "uint8", lambda: quantize(X, np.uint8, (1, 2))),
        (TypeError, "block is 2", lambda: quantize(X, "f8e4m3", 2)),
        (ValueError, "block is", lambda: quantize(X, "f8e4m3", (1, 2, 3))),
        (ValueError, "block is", lambda: quantize(X, "f8e4m3", range(2**62))),
        (TypeError, "byte order", lambda: convert(X, np.dtype("f2").newbyteorder(), out=halves())),
        (
            TypeError,
            "native f32",
            lambda: quantize(X, "f4x2", (1, 2), scale_dtype=X.dtype.newbyteorder()),
        ),
        (
            TypeError,
            "out has the dtype",
            lambda: swap_bytes(X.view("M8[s]"), out=X.copy().view("M8[ns]")),
        ),
        (ValueError, r"block\[1\] is 0", lambda: quantize(X, "f8e4m3", (1, 0))),
        (ValueError, "must be even", lambda: quantize(X, "f4x2", (1, 3))),
        (ValueError, "must be even", lambda: quantize(X[:, :3], "f4x2", (1, 2))),
        (ValueError, "scale_dtype is", lambda: quantize(X, "f4x2", (1, 2), scale_dtype="f64")),
        (ValueError, "scale_rule is", lambda: quantize(X, "f4x2", (1, 2), scale_rule="up")),
        (TypeError, "codes has the dtype", lambda: dequantize(X, SCALES, (1, 4), "f32")),
        (
            TypeError,
            "scales has the dtype",
            lambda: dequantize(CODES, SCALES.astype("i1"), (1, 4), "f32"),
        ),
        (ValueError, "dtype is 'f8'", lambda: convert(X, "f8")),
        (
            ValueError,
            "the search needs",
            lambda: quantize(X, "f8e4m3", (1, 2), scale_rule="search"),
        ),
        (ValueError, "positive and finite", lambda: quantize(X, "i8", (1, 2), global_scale=0)),
        (ValueError, r"block\[0\] is -2", lambda: quantize(X, "i8", (-2, 2))),
        (ValueError, "backend", lambda: quantize(X, "i8", (1, 2), backend="mmx")),
        (
            ValueError,
            "table of 16",
            lambda: dequantize(BYTES, SCALES, (1, 8), "f32", code=[1] * 15),
        ),
        (
            ValueError,
            "only with a table",
            lambda: dequantize(BYTES, SCALES, (1, 8), "f32", high_first=True),
        ),
        (
            TypeError,
            "since code is given",
            lambda: dequantize(CODES, SCALES, (1, 4), "f32", code="u8"),
        ),
        (
            ValueError,
            "no zero points",
            lambda: dequantize(BYTES, SCALES, (1, 8), "f32", code="f4x2", zeros=BYTES[:, :1]),
        ),
        (
            TypeError,
            "zeros has the dtype",
            lambda: dequantize(BYTES, SCALES, (1, 4), "f32", code="u8", zeros=SCALES),
        ),
        (
            ValueError,
            "zeros has the shape",
            lambda: dequantize(BYTES, SCALES, (1, 4), "f32", code="u8", zeros=BYTES),
        ),
        (ValueError, r"need \[2, 2\]", lambda: dequantize(CODES, SCALES, (1, 2), "f32")),
        (ValueError, "memory of scales", lambda: dequantize(CODES, X[:, :1], (1, 4), "f32", out=X)),
    ],
)
def test_is_refused_with_its_cause(error, cause, call):
    with pytest.raises(error, match=cause):
        call()
    assert (X == 1).all()
