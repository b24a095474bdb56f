"""`decode_samples` and `encode_samples`, against NumPy's expressions and Python's integers."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import TYPES, any_bits, assert_same, names, placed, seeds, shapes

from lanecast import decode_samples, encode_samples

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
samples = st.sampled_from(["i8", "u8", "i16", "u16", "i24", "u24", "i32", "u32"])
endians = st.sampled_from(["little", "big"])


def integers(data, sample, endian):
    size = int(sample[1:]) // 8
    parts = (data[at : at + size] for at in range(0, len(data), size))
    return np.array([int.from_bytes(part, endian, signed=sample[0] == "i") for part in parts])


@given(samples, endians, st.sampled_from(["f32", "f64"]), st.integers(0, 200), st.data())
def test_decoding_is_the_expression(sample, endian, dtype, count, draws):
    data = any_bits("u1", count * int(sample[1:]) // 8, count).tobytes()
    working = np.float64 if "32" in sample else TYPES[dtype]
    want = (integers(data, sample, endian).astype(working) * 0.1 + -7.3).astype(TYPES[dtype])
    out = draws.draw(placed(np.zeros_like(want)))
    options = {"endian": endian, "scale": 0.1, "offset": -7.3}
    assert_same(decode_samples(data, sample, dtype, **options), want)
    assert decode_samples(data, sample, dtype, **options, out=out) is out
    assert_same(out, want)


@given(samples, endians, names, shapes, seeds, st.data())
def test_encoding_is_the_expression(sample, endian, dtype, shape, seed, draws):
    values = 1 << int(sample[1:])
    least = -values // 2 if sample[0] == "i" else 0
    x = np.asarray(np.random.default_rng(seed).normal(size=shape)).astype(TYPES[dtype])
    x.flat[:2] = np.nan, np.inf
    scale = 3 / values
    working = np.float64 if dtype == "f64" or "32" in sample else np.float32
    exact = (x.ravel().astype(working) - 0.3) / scale
    want = np.clip(np.nan_to_num(np.rint(exact).astype(np.float64)), least, least + values - 1)
    options = {"endian": endian, "scale": scale, "offset": 0.3}
    result = encode_samples(draws.draw(placed(x)), sample, **options)
    assert (result.dtype, result.ndim) == (np.uint8, 1)
    assert integers(result.tobytes(), sample, endian).tolist() == want.tolist()
    out = draws.draw(placed(np.zeros_like(result)))
    assert_same(encode_samples(x, sample, **options, out=out), result)


def test_long_arrays_tensors_and_buffers():
    data = any_bits("i2", (301, 1001))
    floats = decode_samples(torch.from_numpy(data), "i16", scale=2**-15)
    assert floats.dtype == torch.float32 and torch.equal(floats, torch.tensor(data.ravel() / 2**15))
    assert encode_samples(floats, "i16", scale=2**-15).numpy().tobytes() == data.tobytes()
    out = bytearray(data.nbytes)
    assert encode_samples(data.astype(">f4").T.copy().T, "i16", out=out) is out
    assert out == data.tobytes()
    spread = decode_samples(out, "i16", out=np.zeros(2 * data.size, ">f4")[::2])
    assert np.array_equal(spread, data.ravel())


@pytest.mark.parametrize("offset", [2**31, 2**31 - 1])
def test_the_pixels_of_fits_keep_their_small_values(offset):
    data = (np.array([0, 1, 100]) - offset).astype(">i4")
    pixels = decode_samples(data, "i32", offset=offset)
    assert (pixels.dtype, pixels.tolist()) == (np.float32, [0, 1, 100])
    assert encode_samples(pixels, "i32", endian="big", offset=offset).tobytes() == data.tobytes()


def test_an_array_has_its_own_byte_order_unless_one_is_given():
    for dtype in (">i2", "<i2"):
        assert decode_samples(np.array([1, 2], dtype), "i16").tolist() == [1, 2]
    assert decode_samples(np.array([1, 2], "<i2"), "i16", endian="big").tolist() == [256, 512]
    for data in (b"\1\0", np.array([1, 0], "u1"), np.frombuffer(b"\1\0", "V2")):
        assert decode_samples(data, "i16").tolist() == [1]


X = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("error", "cause", "call"),
    [
        (ValueError, 'sample is "i64"', lambda: decode_samples(bytes(8), "i64")),
        (ValueError, 'endian is ">"', lambda: encode_samples(X, "i16", endian=">")),
        (ValueError, "f32 or f64", lambda: decode_samples(bytes(8), "i16", "f16")),
        (ValueError, "8 bytes.*i24", lambda: decode_samples(bytes(8), "i24")),
        (ValueError, "not contiguous", lambda: decode_samples(X.view("i2")[::2], "i16")),
        (TypeError, "must be int16", lambda: decode_samples(X.astype(object), "i16")),
        (TypeError, "must be int16", lambda: decode_samples(X.view("<i4"), "i16")),
        (TypeError, "must be int16", lambda: decode_samples(X.view("u2"), "i16")),
        (TypeError, "must be uint8", lambda: decode_samples(X.view("i4"), "i24")),
        (TypeError, "must be int32", lambda: decode_samples(torch.ones(2), "i32")),
        (TypeError, "data is a str", lambda: decode_samples("text", "i16")),
        (ValueError, "out has the shape", lambda: decode_samples(bytes(6), "i16", out=X)),
        (ValueError, "memory of data", lambda: decode_samples(X.view("i4"), "i32", out=X)),
        (TypeError, "x has the dtype int16", lambda: encode_samples(X.view("i2"), "i16")),
        (TypeError, "must be uint8", lambda: encode_samples(X.copy(), "i32", out=X)),
        (ValueError, "read-only", lambda: encode_samples(X, "i16", out=bytes(8))),
    ],
)
def test_is_refused_with_its_cause(error, cause, call):
    with pytest.raises(error, match=cause):
        call()
    assert (X == 1).all()
