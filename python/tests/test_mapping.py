"""`convert` of a `state_dict`, or of any mapping of arrays."""

from types import MappingProxyType

import ml_dtypes
import numpy as np
import pytest
import torch
from support import assert_same

from lanecast import Report, convert, convert_with_report


def test_a_state_dict_is_that_of_the_converted_model():
    model = torch.nn.Sequential(
        torch.nn.Embedding(9, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 9)
    )
    model[2].weight = model[0].weight
    state = model.state_dict()
    result, want = convert(state, torch.bfloat16), model.bfloat16().state_dict()
    assert list(result) == list(want) and result._metadata == want._metadata
    assert all(
        result[key].dtype == value.dtype and torch.equal(result[key], value)
        for key, value in want.items()
    )
    assert result["0.weight"] is result["2.weight"]
    assert result["1.num_batches_tracked"] is state["1.num_batches_tracked"]
    assert state["0.weight"].dtype == torch.float32


@pytest.mark.parametrize("make", [np.asarray, torch.from_numpy])
def test_views_of_an_array_become_views_of_its_result(make):
    whole = make(np.arange(24, dtype=np.float32).reshape(4, 6))
    views = {
        "corners": whole[::3, ::5],
        "rows": whole[1:3],
        "turned": whole.T,
        "flat": whole.reshape(-1),
        "whole": whole,
        "odd": whole[:, 1::2],
    }
    result = convert(views, "f16")
    assert all(result[key].tolist() == view.tolist() for key, view in views.items())
    result["whole"][...] = 7
    assert all((view == 7).all() for view in result.values())


def test_reversed_and_repeated_views_are_tied_and_a_mask_is_refused():
    whole = np.arange(6, dtype=np.float32)
    views = {"back": whole[:0:-2], "twice": np.broadcast_to(whole, (2, 6)), "whole": whole}
    result = convert(views, "f16")
    assert all(result[key].tolist() == view.tolist() for key, view in views.items())
    assert all(np.shares_memory(view, result["whole"]) for view in result.values())
    with pytest.raises((TypeError, ValueError), match="'m': .*mask"):
        convert({"whole": whole, "m": np.ma.array(whole, mask=whole > 3)[:5]}, "f16")


def test_equal_neighbours_are_not_tied():
    memory = np.ones(8, np.float32)
    result = convert(
        {
            "a": memory[:4],
            "b": memory[4:],
            "c": memory[::-1],
            "d": memory[:0],
            "e": memory.view(">f4"),
        },
        "f64",
    )
    result["a"][...] = 7
    assert [result[key].tolist() for key in "bcd"] == [[1] * 4, [1] * 8, []]
    assert_same(result["e"], memory.view(">f4").astype("f8"))


def test_codes_and_their_scales_pass_through():
    floats, codes = np.ones((4, 4), np.float32), np.ones((4, 4), ml_dtypes.float8_e4m3fn)
    staying = {
        "a.weight": codes,
        "a.weight_scale_inv": floats[:1].copy(),
        "a.input_scale": np.array(2, np.float32),
        "b.qweight": np.ones((1, 4), np.int32),
        "b.scales": floats[:1].copy(),
        "bare": codes.copy(),
        "name": "text",
        "rate": 0.1,
        7: None,
    }
    changing = {"a.bias": floats[0].copy(), "norm.scale": floats[0].copy(), "c.weight": floats}
    result = convert(MappingProxyType(staying | changing), "bf16")
    assert all(result[key] is value for key, value in staying.items())
    assert all(result[key].dtype == ml_dtypes.bfloat16 for key in changing)


def test_nested_mappings_take_options_and_count_tied_values_once():
    x = np.array([1e9, 1.0])
    result, report = convert_with_report(
        {"model": {"a": x, "b": x}, "ema": {"a": -x}}, "f16", saturate=True
    )
    assert (result["model"]["b"].tolist(), result["ema"]["a"].tolist()) == (
        [65504, 1],
        [-65504, -1],
    )
    assert report == Report(0, 2, 0, 2)


def test_a_refusal_names_the_key():
    with pytest.raises(TypeError, match="'m.w': x is no dense tensor"):
        convert({"m": {"w": torch.ones(2).to_sparse()}}, "f16")
    with pytest.raises(TypeError, match="x is a mapping"):
        convert({}, "f16", out=np.ones(1, "f2"))
    with pytest.raises(ValueError, match="dtype is"):
        convert({}, "f17")
