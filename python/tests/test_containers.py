"""What torch.save, numpy.savez and the package gguf write, against what their own loaders read."""

import argparse
import collections
import sys

import gguf
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import lanecast

DTYPES = """float64 float32 float16 bfloat16 int64 int32 int16 int8 uint8 bool complex64
uint16 uint32 uint64 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu"""


def raw(tensor):
    return (
        tensor.detach().clone(memory_format=torch.contiguous_format).reshape(-1).view(torch.uint8)
    )


def assert_same(ours, theirs):
    assert list(ours) and set(ours) == set(theirs)
    for name, tensor in theirs.items():
        assert (ours[name].dtype, ours[name].shape) == (tensor.dtype, tensor.shape), name
        assert torch.equal(raw(ours[name]), raw(tensor)), name


def views():
    base = torch.randn(6, 5, 4, 3)
    return {
        "whole": base,
        "tied": base,
        "transposed": base[1, :, :, 0].T,
        "channels_last": base.contiguous(memory_format=torch.channels_last),
        "expanded": base[2, 1, :, :1].expand(7, 4, 9),
        "windows": base.view(-1)[5:40].unfold(0, 6, 2),
        "scalar": base[5, 4, 3, 2],
        "empty": base[:0],
        "parameter": torch.nn.Parameter(base[::2].double()),
    }


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("as_zip", [True, False])
def test_views_in_every_protocol_and_format(tmp_path, protocol, as_zip):
    path, saved = tmp_path / "x.bin", collections.OrderedDict(views())
    torch.save(saved, path, pickle_protocol=protocol, _use_new_zipfile_serialization=as_zip)
    assert_same(lanecast.load(path, "torch"), torch.load(path, weights_only=False))


@pytest.mark.parametrize("name", DTYPES.split())
def test_every_type(tmp_path, name):
    dtype = getattr(torch, name)
    saved = {"x": torch.randint(0, 2 if name == "bool" else 100, (4, 24)).byte().view(dtype).T}
    torch.save(saved, tmp_path / "x.pt")
    # As in safetensors, FP8 with no scale is read as a plain weight.
    is_widened = name.startswith("float8") and "e8m0" not in name
    wanted = {"x": saved["x"].bfloat16()} if is_widened else saved
    assert_same(lanecast.load(tmp_path / "x.pt", "torch"), wanted)


def test_a_file_from_a_big_endian_machine(tmp_path, monkeypatch):
    saved = {
        "a": torch.randn(3, 5).T,
        "b": torch.arange(4),
        "c": torch.randn(2, dtype=torch.cfloat),
    }
    swapped = {name: torch.from_numpy(x.numpy().byteswap()) for name, x in saved.items()}
    with monkeypatch.context() as patch:
        patch.setattr(sys, "byteorder", "big")
        torch.save(swapped, tmp_path / "x.pt")
    assert_same(torch.load(tmp_path / "x.pt"), saved)
    assert_same(lanecast.load(tmp_path / "x.pt", "torch"), saved)


@settings(max_examples=40)
@given(st.permutations(range(3)), st.lists(st.integers(1, 3), min_size=3, max_size=3), st.data())
def test_any_part_of_a_large_view(tmp_path_factory, order, steps, data):
    base = torch.arange(130 * 170 * 90, dtype=torch.float32).view(130, 170, 90)
    view = base[1 :: steps[0], :: steps[1], 2 :: steps[2]].permute(order)
    path = tmp_path_factory.getbasetemp() / "view.pt"
    torch.save({"x": view}, path)
    rows = data.draw(st.slices(len(view)).filter(lambda rows: (rows.step or 1) > 0))
    assert torch.equal(lanecast.safe_open(path, "torch").get_slice("x")[rows], view[rows])


def test_the_weights_of_a_training_checkpoint(tmp_path):
    model, path = torch.nn.Linear(3, 2), tmp_path / "last.ckpt"
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(3)).sum().backward()
    optimizer.step()
    saved = {"state_dict": model.state_dict(), "optimizer": optimizer.state_dict()}
    saved |= {"args": argparse.Namespace(rate=0.1), "best": np.float32(1), "epoch": 3}
    torch.save(saved, path)
    assert_same(lanecast.load(path, "torch"), model.state_dict())
    assert "optimizer.state.0.exp_avg" in lanecast.load(path, key="")
    torch.save(saved | {"model": {"ema": torch.ones(1)}}, path)
    with pytest.raises(ValueError, match=r"state_dict, model.*key"):
        lanecast.load(path)
    assert list(lanecast.load(path, key="model")) == ["ema"]


@pytest.mark.filterwarnings("ignore")
def test_what_is_no_plain_tensor_is_refused_by_name(tmp_path):
    path, x = tmp_path / "x.pt", torch.eye(3)
    for saved, cause in [
        (torch.nn.Linear(2, 2), "pickled module"),
        ({"a": x, "b": x.to_sparse()}, '"b": it is a sparse tensor'),
        ({"a": x, "b": torch.quantize_per_tensor(x, 0.1, 0, torch.qint8)}, "quantised"),
        ({"a": x, "b": x.to("meta")}, "meta device"),
        ({"a": x.cfloat().conj()}, "conjugated"),
        ({"a": x.cdouble()}, "no type for complex128"),
    ]:
        torch.save(saved, path)
        with pytest.raises(ValueError, match=cause):
            lanecast.load(path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tmp_path, save):
    base = np.random.default_rng(0).normal(size=(700, 30, 50))
    saved = {
        f"{dtype}{order}": base.astype(dtype, order=order)
        for dtype in ("<f4", ">f8", ">f2", ">i2", "?", ">c8")
        for order in "CF"
    }
    save(tmp_path / "x.npz", scalar=1.5, **saved)
    ours = lanecast.load(tmp_path / "x.npz")
    assert ours.pop("scalar") == 1.5 and ours.keys() == saved.keys()
    for name, array in saved.items():
        assert ours[name].dtype == array.dtype.newbyteorder("=")
        assert np.array_equal(ours[name], array), name


@pytest.mark.parametrize("endian", list(gguf.GGUFEndian))
def test_gguf(tmp_path, endian):
    x, qtype = (
        np.random.default_rng(0).normal(size=(3, 5, 64)).astype("f4"),
        gguf.GGMLQuantizationType.Q8_0,
    )
    blocks = gguf.quantize(x, qtype)
    wanted = gguf.dequantize(blocks, qtype)
    if endian == gguf.GGUFEndian.BIG:
        blocks.reshape(-1, 34)[:, :2] = blocks.reshape(-1, 34)[:, 1::-1]
    writer = gguf.GGUFWriter(tmp_path / "x.gguf", "flux", endianess=endian)
    writer.add_tensor("plain", x.copy())
    writer.add_tensor("blocks", blocks, raw_dtype=qtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    ours = lanecast.load(tmp_path / "x.gguf")
    assert np.array_equal(ours["plain"], x) and np.array_equal(ours["blocks"], wanted.astype("f2"))
    with lanecast.safe_open(tmp_path / "x.gguf", dtype="f32") as file:
        assert np.array_equal(file.get_slice("blocks")[1, 2:, 7:40], wanted[1, 2:, 7:40])
        assert file.metadata() == {"general.architecture": "flux"}
