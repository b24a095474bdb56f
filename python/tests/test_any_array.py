"""Scalars, buffers, and the arrays of other libraries."""

import array
import ctypes
import gc
import mmap
import sys

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest
import torch
from support import TYPES, any_bits, as_tensor, assert_same, bits, run_script

import lanecast

E8M0 = ml_dtypes.float8_e8m0fnu


class OnlyDlpack:
    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


class OldDlpack(OnlyDlpack):
    def __dlpack__(self):
        return self.array.__dlpack__()


def assert_plain(got, want):
    assert type(got) is np.ndarray and got.flags.writeable
    assert_same(got, want)


@pytest.mark.parametrize("name", TYPES)
def test_a_scalar_gives_an_array_with_no_axis(name):
    assert_plain(lanecast.convert(TYPES[name](1.5), "f16"), np.array(1.5, np.float16))


def test_jax():
    """Its threads would endanger the tests that fork."""
    run_script("""import jax.numpy as jnp, lanecast, numpy as np, pytest
small = ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"]
for dtype in ["float32", "float16", "bfloat16", *(f"float8_{name}" for name in small)]:
    x = np.frombuffer(np.random.default_rng(0).bytes(1400), dtype).reshape(5, -1)
    result = lanecast.convert(jnp.asarray(x), "f32")
    assert type(result) is np.ndarray and result.tobytes() == lanecast.convert(x, "f32").tobytes()
for dtype in ("float32", "bfloat16"):
    with pytest.raises(ValueError, match="read-only"):
        lanecast.convert(np.ones(4), dtype, out=jnp.zeros(4, dtype))""")


@pytest.mark.filterwarnings("error")
def test_pyarrow():
    x = np.arange(100, dtype=np.float32)
    assert_plain(lanecast.convert(pa.array(x)[7:], "f16"), x[7:].astype(np.float16))
    with pytest.raises(TypeError, match="DLPack.*null"):
        lanecast.convert(pa.array([1.0, None]), "f16")


@pytest.mark.parametrize("wrap", [OnlyDlpack, OldDlpack])
@pytest.mark.parametrize("dtype", [*TYPES.values(), E8M0])
def test_dlpack_in_any_layout(wrap, dtype):
    x = any_bits(dtype, (40, 50))
    for part in (x, x.T, x[3:, 5::2], x[:0], x[2, 3, ...]):
        want = lanecast.convert(part, "bf16")
        assert_plain(lanecast.convert(wrap(as_tensor(part)), "bf16"), want)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "c8"])
def test_dlpack_of_other_types_is_swapped(dtype):
    x = np.arange(9).astype(dtype)
    assert lanecast.swap_bytes(OnlyDlpack(x)).tobytes() == x.byteswap().tobytes()


@pytest.mark.parametrize("wrap", [OnlyDlpack, OldDlpack, memoryview])
def test_a_call_keeps_no_reference(wrap):
    x = np.ones(9, np.float32)
    before = sys.getrefcount(x)
    result = lanecast.convert(wrap(x), "f16")
    gc.collect()
    assert sys.getrefcount(x) == before and result.base is None


def test_ctrl_c_in_a_producer_stays_what_it_is():
    class Interrupted(OnlyDlpack):
        def __dlpack__(self, **_):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lanecast.convert(Interrupted(None), "f16")


def test_buffers_are_read_and_written():
    want = np.array([1, 2.5, -3], np.float32)
    swapped = (ctypes.c_float.__ctype_be__ * 3)(*want)
    for x in (array.array("d", want), memoryview(want[::-1].copy())[::-1], swapped):
        assert_plain(lanecast.convert(x, "f32"), want)
    out = array.array("f", bytes(12))
    assert lanecast.convert(want.astype(np.float16), "f32", out=out) is out
    assert out.tolist() == want.tolist()
    assert lanecast.decode_samples(np.bytes_(b""), "u8").size == 0
    with mmap.mmap(-1, 4) as memory:
        memory.write(b"\1\0\2\0")
        assert lanecast.decode_samples(memory, "i16").tolist() == [1, 2]


def test_blocks_take_any_array():
    x = np.random.default_rng(0).normal(size=(4, 64)).astype(np.float32)
    codes, scales = lanecast.quantize(x, "f8e4m3", (1, 32))
    assert_plain(lanecast.quantize(OnlyDlpack(x), "f8e4m3", (1, 32))[0], codes)
    assert_plain(
        lanecast.dequantize(OnlyDlpack(as_tensor(codes)), memoryview(scales), (1, 32), "bf16"),
        lanecast.dequantize(codes, scales, (1, 32), "bf16"),
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("target", TYPES)
def test_e8m0_is_a_power_of_two(target):
    powers = np.tile(np.arange(256, dtype=np.uint8), (100, 1))
    exact = np.where(powers == 255, np.nan, 2.0 ** (powers.astype(int) - 127))
    want, report = lanecast.convert_with_report(exact, target)
    assert_same(lanecast.convert(powers.view(E8M0), target), want)
    out = np.zeros(powers.T.shape, TYPES[target])
    assert (
        lanecast.convert_with_report(as_tensor(powers.view(E8M0)).T, target, out=out)[1] == report
    )
    np.testing.assert_array_equal(bits(out), bits(want.T))


X = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("error", "cause", "x", "out"),
    [
        (TypeError, "x is a float", 1.0, None),
        (TypeError, r"\.view\(ml_dtypes.bfloat16\)", X.view("V2"), None),
        (TypeError, r"\.view\(ml_dtypes.float8", X.view("V1"), None),
        (TypeError, "int16.*decode_samples", X.view("i2"), None),
        (TypeError, "int16.*decode_samples", torch.ones(2).short(), None),
        (TypeError, "uint8.*decode_samples", b"text", None),
        (ValueError, "device type 2", OnlyDlpack(X, (2, 0)), None),
        (TypeError, "code 17", OnlyDlpack(torch.empty(2, dtype=torch.float4_e2m1fn_x2)), None),
        (ValueError, "read-only", X, OnlyDlpack(X.copy())),
        (ValueError, "read-only", X, memoryview(X.copy()).toreadonly()),
        (ValueError, "read-only", X[0], np.float32(0)),
        (ValueError, "overlaps", OnlyDlpack(X), memoryview(X)),
    ],
)
def test_is_refused_with_its_cause(error, cause, x, out):
    with pytest.raises(error, match=cause):
        lanecast.convert(x, "f32", out=out)
