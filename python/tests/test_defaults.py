"""What would be wrong under the default settings is refused, or made right."""

import errno
import json
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support import run_script

import lanecast
from lanecast import convert, dequantize, load, quantize, safe_open


def save(path, **tensors):
    save_file({name.replace("__", "."): tensor for name, tensor in tensors.items()}, path)
    return path


def test_a_type_with_no_infinity_saturates():
    x = np.array([500, -np.inf, 1e6], np.float32)
    assert convert(x, "f8e4m3").tolist() == [448, -448, 448]
    assert convert(x, "f8e5m2").tolist() == [512, -np.inf, np.inf]
    assert np.isnan(convert(x, "f8e4m3", saturate=False)).all()


@pytest.mark.parametrize("code", ["u4x2", "u8", "f4x2", "i8", "f8e4m3"])
@pytest.mark.parametrize("scale_dtype", ["f32", "bf16", "f8e4m3", "e8m0"])
def test_a_round_trip_is_right_or_raises(code, scale_dtype):
    x = np.random.default_rng(0).normal(size=(4, 64)).astype(np.float32)
    is_small = scale_dtype in ("f8e4m3", "e8m0")
    if code[0] == "u" or code == "f4x2" and not is_small:
        with pytest.raises(ValueError, match="FP4" if is_small else "code="):
            dequantize(*quantize(x, code, (1, 32), scale_dtype=scale_dtype), (1, 32), "f32")
    elif code != "i8" or scale_dtype != "e8m0":
        back = dequantize(*quantize(x, code, (1, 32), scale_dtype=scale_dtype), (1, 32), "f32")
        assert np.linalg.norm(back - x) < 0.2 * np.linalg.norm(x)


@pytest.mark.parametrize("block", [(1, 16), (128, 128), (-1, -1), (-1, 2)])
@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity"), (-3000, "too large")]
)
def test_quantize_raises_for_what_no_scale_holds(block, value, cause):
    x = np.ones((300, 512), np.float32)
    x[7, 9] = 6 * 448
    quantize(x, "f4x2", block, scale_dtype="f8e4m3")
    x[299, 500] = value
    for view in (x, np.asfortranarray(x)):
        with pytest.raises(ValueError, match=cause):
            quantize(view, "f4x2", block, scale_dtype="f8e4m3")


@pytest.mark.parametrize("threads", [1, 4])
def test_a_tensor_is_judged_whole_however_it_is_read(tmp_path, threads):
    big, tiny, mask = torch.ones(1 << 21), torch.full((1 << 21,), 1e-9), torch.zeros(1 << 21)
    big[-1], mask[5], tiny[:1000] = 1e5, -1e9, 1
    no_mask, partly = mask.clone(), tiny.clone()
    no_mask[-1], partly[: 3 << 19] = 1, 1
    tensors = {"big": big, "tiny": tiny, "mask": mask, "no_mask": no_mask, "partly": partly}
    path = save(tmp_path / "a.safetensors", **tensors, k__bias=tiny.clone())
    file = safe_open(path, dtype="f16", threads=threads)
    for name, cause in (("big", "overflowed"), ("no_mask", "overflowed"), ("tiny", "zeros")):
        with pytest.raises(ValueError, match=f"{cause}.*read it as bf16.*allow_overflow"):
            file.get_tensor(name)
    assert file.get_tensor("mask")[5] == -65504
    assert file.get_tensor("partly")[-1] == file.get_tensor("k.bias")[-1] == 0
    allowed = load(path, dtype="f16", allow_overflow=True)
    assert (allowed["big"][-1], allowed["mask"][5]) == (np.inf, -np.inf)


def test_a_weight_that_overflows_or_has_an_infinite_scale_is_refused(tmp_path):
    codes = torch.full((2, 2), 448.0).to(torch.float8_e4m3fn)
    for scale, dtype, cause in ((200.0, "f16", "overflowed"), (np.inf, None, "infinite scale")):
        path = save(tmp_path / "a.sft", m__weight=codes, m__weight_scale=torch.tensor(scale))
        with pytest.raises(ValueError, match=cause):
            load(path, dtype=dtype)
        assert np.isinf(load(path, dtype=dtype, allow_overflow=True)["m.weight"]).all()


def test_8_bits_go_only_to_matrices(tmp_path):
    path = save(tmp_path / "a.sft", w=torch.ones(2, 2), alpha=torch.tensor(50.0))
    loaded = load(path, "pt", dtype="f8e4m3")
    assert (loaded["w"].dtype, loaded["alpha"].item()) == (torch.float8_e4m3fn, 50)


def test_a_model_opens_shard_by_shard_and_a_lost_shard_stops_only_load(tmp_path):
    config = {"quant_method": "fp8", "weight_block_size": [2, 2]}
    text = json.dumps({"dtype": "float16", "quantization_config": config})
    (tmp_path / "config.json").write_text(text)
    first, second = (tmp_path / f"model-{number}-of-2.safetensors" for number in (1, 2))
    save(first, m__weight=torch.ones(4, 2).to(torch.float8_e4m3fn), a=torch.ones(1))
    save(second, m__weight_scale_inv=torch.tensor([[0.5], [3.0]]), b=torch.ones(1))
    weight = load(first)["m.weight"]
    assert (weight.dtype, weight[:, 0].tolist()) == (np.float16, [0.5, 0.5, 3, 3])
    assert list(load(second)) == ["b"]
    second.unlink()
    with pytest.raises(OSError, match="missing"):
        load(tmp_path)
    with pytest.warns(UserWarning, match="missing"):
        file = safe_open(tmp_path)
    assert file.get_tensor("a") == 1
    with pytest.raises(ValueError, match="scale"):
        file.get_tensor("m.weight")


def test_an_unknown_key_needs_assume_layout(tmp_path):
    codes = torch.ones(2, 4).to(torch.float8_e4m3fn)
    save(tmp_path / "model.safetensors", m__weight=codes, m__weight_scale=torch.ones(1, 2))
    config = {"quantization_config": {"quant_method": "fp8", "shuffle": 1}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="shuffle.*assume_layout"):
        safe_open(tmp_path)
    with pytest.warns(UserWarning, match="shuffle"):
        assert load(tmp_path, assume_layout=True, block=(-1, 2))["m.weight"].sum() == 8


def test_it_behaves_as_a_file_does(tmp_path):
    powers = torch.tensor([127, 128], dtype=torch.uint8).view(torch.float8_e8m0fnu)
    with safe_open(save(tmp_path / "a.sft", x=powers), "pt") as file:
        assert file.get_tensor("x").float().tolist() == [1, 2]
    for use in (file.keys, file.metadata, lambda: file.get_tensor("x")):
        with pytest.raises(ValueError, match="closed"):
            use()
    with pytest.raises(FileNotFoundError) as caught:
        lanecast.safe_open(tmp_path / "absent")
    assert caught.value.errno == errno.ENOENT
    assert caught.value.filename == (tmp_path / "absent").as_posix()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_lack_of_memory_raises(tmp_path):
    blocks = torch.zeros(1, 8192, 64, 16, dtype=torch.uint8)
    path = save(tmp_path / "a.sft", up_blocks=blocks, up_scales=blocks[..., 0] + 127)
    run_script(f"""
import resource, lanecast
file, failures = lanecast.safe_open({str(path)!r}, threads=1), 0
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
for room in range(30 << 20, 90 << 20, 256 << 10):
    resource.setrlimit(resource.RLIMIT_AS, (used + room, resource.RLIM_INFINITY))
    try:
        file.get_tensor("up")
        break
    except MemoryError as error:
        failures += "out of memory" in str(error)
assert failures and room < 89 << 20
""")
