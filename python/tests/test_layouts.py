"""Arrays that are large enough to be transposed by the library, against copies in C order."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TYPES, any_bits, assert_same, bits, names, placed, seeds

import lanecast

sides = st.sampled_from([1, 2, 3, 9, 16, 37])


@given(names, names, st.lists(sides, min_size=2, max_size=3), seeds, st.data())
def test_any_layout_into_any_other(source, target, shape, seed, data):
    x = any_bits(TYPES[source], [*shape, 35], seed)
    want, report = lanecast.convert_with_report(x, target, rounding="toward-zero")
    x, out = data.draw(placed(x)), data.draw(placed(np.zeros(x.shape, TYPES[target])))
    assert_same(lanecast.convert(x, target, out=out, rounding="toward-zero"), want)
    out = np.zeros_like(want)
    assert lanecast.convert_with_report(x, target, out=out, rounding="toward-zero")[1] == report
    assert_same(out, want)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_every_permutation_leaves_the_gaps_of_out(order, threads):
    x = any_bits(np.float32, (19, 23, 37, 41))[::-1, :, 1:].transpose(order)
    padded = np.zeros([side + 1 for side in x.shape], np.float16)
    out = lanecast.convert(x, "f16", out=padded[1:, :-1, 1:, :-1], threads=threads)
    assert_same(out, lanecast.convert(x.copy(), "f16"))
    out[...] = 0
    assert not bits(padded).any()


def test_a_matrix_of_several_steps():
    x = any_bits(TYPES["f8e4m3"], (7300, 7100))
    out = lanecast.convert(x.T, "f8e4m3", out=np.empty(x.T.shape, x.dtype))
    assert np.array_equal(out.view("u1"), x.view("u1").T)


def test_rows_that_repeat_or_overlap():
    row = any_bits(np.float32, 400)
    windows = np.lib.stride_tricks.sliding_window_view(row, 100)
    for x in (np.broadcast_to(row, (50, 400)).T, windows, windows[::3].T):
        out, want = np.zeros(x.shape, np.float16), lanecast.convert(x.copy(), "f16")
        assert_same(lanecast.convert(x, "f16", out=out), want)
        assert_same(lanecast.convert_with_report(x, "f16", out=out)[0], want)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "c8", "c16"])
def test_swaps_of_a_transposed_array(dtype):
    x = any_bits(dtype, (301, 703)).T
    assert lanecast.swap_bytes(x, out=np.zeros(x.shape, dtype)).tobytes() == x.byteswap().tobytes()


def test_blocks_of_a_transposed_array():
    x = np.random.default_rng(0).normal(size=(2, 704, 301)).astype(np.float32).swapaxes(1, 2)
    codes, scales = lanecast.quantize(x.copy(), "f8e4m3", (1, 32))
    assert_same(lanecast.quantize(x, "f8e4m3", (1, 32))[0], codes)
    turned = [each.swapaxes(1, 2).copy().swapaxes(1, 2) for each in (codes, scales)]
    want = lanecast.dequantize(codes, scales, (1, 32), "bf16")
    assert_same(lanecast.dequantize(*turned, (1, 32), "bf16"), want)


def test_elements_of_no_bytes():
    empty = np.zeros(3, [("a", "S0"), ("b", "i4")])["a"]
    assert lanecast.swap_bytes(empty, out=empty) is empty


@pytest.mark.parametrize("source", ["f8e4m3", "f16", "f32", "f64"])
def test_every_other_value_and_short_runs(source):
    whole = any_bits(TYPES[source], (23, 1203))
    views = [whole.ravel()[::2], whole[:, ::2], *(whole[:, :n] for n in range(1, 20))]
    for x in views:
        assert_same(lanecast.convert(x, "f32"), lanecast.convert(x.copy(), "f32"))
