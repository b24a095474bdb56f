"""`safe_open` and `load`, against safetensors and against the command."""

import json
import os
import runpy
import subprocess
import sys
import threading
import tracemalloc
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from safetensors.torch import load_file, save_file
from support import TYPES, as_array, assert_same, run_script

import lanecast
from lanecast import _gather, safe_open

EXAMPLES = Path(__file__).parents[1] / "examples"
FP8 = {"quant_method": "fp8", "weight_block_size": [4, 8]}


def command(*arguments):
    subprocess.run([sys.executable, "-m", "lanecast", *map(str, arguments), "-q"], check=True)


def save(folder, tensors, quantization=None):
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    config = {"quantization_config": quantization} if quantization else {}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def fp8_weight(module, scale_shape=(3, 3)):
    return {
        f"{module}.weight": torch.randn(9, 21).to(torch.float8_e4m3fn),
        f"{module}.weight_scale_inv": torch.rand(scale_shape),
    }


def experts(*shape):
    return {
        "m.up_blocks": torch.randint(0, 256, (*shape, 16), dtype=torch.uint8),
        "m.up_scales": torch.randint(120, 130, shape, dtype=torch.uint8),
    }


def assert_same_tensors(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    flat = [tensor.reshape(-1).clone().view(torch.uint8) for tensor in (got, want) if got.numel()]
    assert not flat or torch.equal(*flat)


@pytest.fixture(autouse=True)
def strict_and_seeded():
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        yield


def test_a_plain_file_is_read_as_safetensors_reads_it(tmp_path):
    names = "bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32"
    tensors = {
        name: (torch.rand(3, 5) * 99).to(getattr(torch, name))
        for name in [*names.split(), "float64", "complex64"]
    }
    tensors |= {"scalar": torch.tensor(2.5), "empty": torch.zeros(2, 0), "é\n": torch.ones(1)}
    path = save(tmp_path, tensors) / "model.safetensors"
    with safe_open(path, "pt", backend="mmap") as ours, safetensors.safe_open(path, "pt") as theirs:
        for method in ("keys", "offset_keys", "metadata"):
            assert getattr(ours, method)() == getattr(theirs, method)()
        for name, tensor in ours.get_tensors().items():
            assert_same_tensors(tensor, theirs.get_tensor(name))
            slices = ours.get_slice(name), theirs.get_slice(name)
            assert len({(*part.get_shape(), part.get_dtype()) for part in slices}) == 1
            assert_same_tensors(slices[0][...], slices[1][...])
        for key in (np.s_[1:], np.s_[-1], np.s_[:, 1:4:2], np.s_[..., 2], np.s_[2, 3], [2, 0]):
            assert_same_tensors(ours.get_slice("bfloat16")[key], theirs.get_slice("bfloat16")[key])
    for name, array in lanecast.load(path).items():
        assert str(array.dtype) == str(tensors[name].dtype).removeprefix("torch.")
        assert array.tolist() == tensors[name].tolist()
        assert array.flags.writeable and array.flags.aligned


@pytest.mark.parametrize("metadata", [None, {}])
def test_no_metadata_is_not_empty_metadata(tmp_path, metadata):
    save_file({"x": torch.ones(1)}, tmp_path / "x.safetensors", metadata)
    assert safe_open(tmp_path).metadata() == metadata


@pytest.mark.parametrize("to", [None, "bf16", "f16", "f32"])
@pytest.mark.parametrize("method", ["fp8", "mxfp4"])
def test_a_quantised_model_is_read_as_dequantize_writes_it(tmp_path, method, to):
    tensors = fp8_weight("m") if method == "fp8" else experts(2, 19, 3)
    tensors |= {"norm": torch.rand(3), "ids": torch.arange(3)}
    folder = save(tmp_path / "in", tensors, FP8 if method == "fp8" else {"quant_method": method})
    written = tmp_path / "plain"
    command("dequantize", folder, written, "--to", to or "bf16")
    if to:
        command("convert", written, written := tmp_path / "all", "--to", to, "--convert-all")
    want = load_file(written / "model.safetensors")
    got = lanecast.load(folder, "torch", dtype=to)
    assert got.keys() == want.keys()
    for name in want:
        assert_same_tensors(got[name], want[name])


def test_gptq_is_unpacked_and_a_disputed_zero_point_is_refused_once_it_is_read(tmp_path):
    def words(fields):
        return (fields.reshape(-1, 8, fields.shape[1]) << 4 * torch.arange(8)[:, None]).sum(1).int()

    codes, zeros = torch.randint(0, 16, (32, 8)), torch.randint(1, 16, (4, 8))
    scales, groups = torch.rand(4, 8).half(), (torch.randperm(32) // 8).int()
    zeros[0, 7] = 0
    parts = {"qweight": words(codes), "qzeros": words((zeros.T - 1) % 16).T.contiguous()}
    parts |= {"scales": scales, "g_idx": groups}
    config = {"quant_method": "gptq", "bits": 4, "group_size": 8, "desc_act": True}
    model = safe_open(save(tmp_path, {f"m.{k}": v for k, v in parts.items()}, config), "pt")
    want = ((codes - zeros[groups]) * scales[groups].float()).T.half()
    assert model.keys() == ["m.weight"]
    with pytest.raises(ValueError, match="all ones.*assume_layout"):
        model.get_tensor("m.weight")
    with pytest.warns(UserWarning, match="all ones"):
        model = safe_open(tmp_path, "pt", assume_layout=True)
    assert_same_tensors(model.get_tensor("m.weight"), want)
    assert_same_tensors(model.get_slice("m.weight")[3:6, 5:], want[3:6, 5:])


@pytest.mark.parametrize("name", TYPES)
def test_dtype_takes_any_float_type(tmp_path, name):
    values = torch.randn(5, 7)
    file = safe_open(save(tmp_path, {"x": values}), dtype=TYPES[name])
    assert_same(file.get_tensor("x"), lanecast.convert(values.numpy(), name))
    assert_same(file.get_slice("x")[1:, ::2], lanecast.convert(values.numpy(), name)[1:, ::2])


@pytest.fixture(scope="module")
def sliceable(tmp_path_factory):
    tensors = experts(3, 7, 2) | {"plain": torch.randn(4, 3, 5, 2), "scalar": torch.tensor(1.0)}
    file = safe_open(save(tmp_path_factory.mktemp("model"), tensors, {"quant_method": "mxfp4"}))
    return file, file.get_tensors()


@given(st.data(), st.sampled_from([4, 60, 1 << 20]))
def test_slices_index_as_arrays_do(sliceable, data, chunk_bytes):
    file, whole = sliceable
    name = data.draw(st.sampled_from(list(whole)))
    key = data.draw(arrays.basic_indices(whole[name].shape, allow_newaxis=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_gather, "CHUNK_BYTES", chunk_bytes)
        assert_same(file.get_slice(name)[key], np.asarray(whole[name][key]))


def test_lists_and_masks_index_too_and_a_bad_index_is_refused(sliceable):
    file, whole = sliceable
    for key in ([3, 0], np.s_[1:, [2, 2]], whole["plain"] > 0, True):
        assert_same(file.get_slice("plain")[key], whole["plain"][key])
    for key in (4, -5, (0,) * 5, (..., ...), 0.5):
        with pytest.raises(IndexError):
            file.get_slice("plain")[key]


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="it needs Linux's count of reads")
def test_rows_read_only_their_bytes(tmp_path):
    weight = {"m.weight": torch.ones(512, 1024).to(torch.float8_e4m3fn)}
    weight["m.weight_scale_inv"] = torch.ones(128, 128)
    file = safe_open(save(tmp_path, weight | {"plain": torch.zeros(512, 256)}, FP8))
    for name in ("m.weight", "plain"):
        before = bytes_read()
        assert file.get_slice(name)[100:108].shape[0] == 8
        assert 8192 <= bytes_read() - before < 10_000


def test_columns_need_little_memory_and_threads_give_the_same_values(tmp_path):
    values = torch.randn(3, 2001, 2000)
    folder = save(tmp_path, {"x": values} | experts(2, 1001, 90), {"quant_method": "mxfp4"})
    tracemalloc.start()
    columns = safe_open(folder).get_slice("x")[..., 5:7]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 << 20
    assert_same(columns, values[..., 5:7].numpy())
    alone, shared = (lanecast.load(folder, dtype="bf16", threads=threads) for threads in (1, 5))
    assert_same(alone["x"], as_array(values.bfloat16()))
    for name in alone:
        assert_same(shared[name], alone[name])


def test_the_gil_is_released(tmp_path):
    tensor = safe_open(save(tmp_path, {"x": torch.zeros(8 << 20)})).get_slice("x")
    go, ran = threading.Event(), threading.Event()
    interval = sys.getswitchinterval()
    # No thread is made to give up the GIL, so the other one runs only if the read does so.
    sys.setswitchinterval(1000)
    try:
        other = threading.Thread(target=lambda: (go.wait(), ran.set()))
        other.start()
        go.set()
        assert any(tensor[:] is not None and ran.is_set() for _ in range(100))
    finally:
        sys.setswitchinterval(interval)
    other.join()


def test_errors_have_the_usual_classes(tmp_path):
    folder = save(tmp_path / "in", fp8_weight("good") | fp8_weight("bad", (5, 5)), FP8)
    file = safe_open(folder)
    assert file.keys() == ["bad.weight", "good.weight"]
    assert file.get_tensor("good.weight").dtype == ml_dtypes.bfloat16
    for read in (file.get_tensor, file.get_slice):
        with pytest.raises(KeyError, match="absent"):
            read("absent")
        with pytest.raises(ValueError, match=r"model\.safetensors: tensor \"bad\.weight\""):
            read("bad.weight")
    with pytest.raises(ValueError, match=r"bad\.weight"):
        lanecast.load(folder)
    with pytest.raises(FileNotFoundError, match="absent"):
        safe_open(tmp_path / "absent")
    with pytest.raises(ValueError, match="hqq"):
        safe_open(save(tmp_path / "hqq", {"x": torch.ones(1)}, {"quant_method": "hqq"}))

    os.truncate(folder / "model.safetensors", 100)
    with pytest.raises(OSError, match="the file changed"):
        file.get_tensor("good.weight")
    for kind in (OSError, ValueError):
        with pytest.raises(kind, match="truncated"):
            safe_open(folder)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("framework", "tf"),
        ("device", "cuda"),
        ("device", 0),
        ("device", torch.device("meta")),
        ("dtype", "int8"),
        ("block", (0, 4)),
        ("block", (-2, 4)),
        ("threads", 0),
        ("backend", "avx2"),
    ],
)
def test_a_bad_argument_is_refused(tmp_path, name, value):
    with pytest.raises(ValueError, match=name):
        safe_open(save(tmp_path, {}), **{name: value})


def test_options_reach_the_reader(tmp_path, monkeypatch):
    weight = fp8_weight("m")
    want = lanecast.load(save(tmp_path / "described", weight, FP8))["m.weight"]
    folder = save(tmp_path / "in", weight)
    save_file(weight, folder / "copy.safetensors")
    with pytest.raises(ValueError, match="exclude"):
        safe_open(folder)
    monkeypatch.chdir(tmp_path)
    file = safe_open(b"in", "np", torch.device("cpu"), exclude="copy.*", block=(4, 8))
    monkeypatch.chdir("/")
    assert_same(file.get_tensor("m.weight"), want)


def test_warnings_come_once_and_name_the_caller(tmp_path):
    folder = save(tmp_path, {"m.weight": torch.tensor([[448.0]]).to(torch.float8_e4m3fn)})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        file = safe_open(folder, exclude=["none"])
        assert len(caught) == 1
        file.get_tensor("m.weight")
        file.get_slice("m.weight")[0]
        lanecast.load(folder)
    assert ["scaled weights" in str(warning.message) for warning in caught] == [False, True, True]
    assert {warning.filename for warning in caught} == {__file__}


def test_ten_thousand_shards_need_few_open_files(tmp_path):
    for number in range(10_000):
        header = json.dumps({number: {"dtype": "I16", "shape": [], "data_offsets": [0, 2]}})
        content = len(header).to_bytes(8, "little") + header.encode() + number.to_bytes(2, "little")
        (tmp_path / f"{number}.safetensors").write_bytes(content)
    run_script(f"""import lanecast, resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))
tensors = lanecast.load({str(tmp_path)!r})
assert tensors == {{str(number): number for number in range(10_000)}}
assert "torch" not in sys.modules""")


@pytest.mark.parametrize(("kind", "scheme"), [("llama", "mxfp4"), ("qwen3_moe", "fp8-block")])
@pytest.mark.filterwarnings("ignore")
def test_the_example_gets_the_logits_of_the_dequantised_folder(tmp_path, kind, scheme):
    from transformers import AutoConfig, AutoModelForCausalLM

    sizes = dict.fromkeys(["vocab_size", "hidden_size", "intermediate_size", "head_dim"], 128)
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 1, "num_key_value_heads": 1}
    sizes |= {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
    config = AutoConfig.for_model(kind, **sizes)
    original = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    original.save_pretrained(tmp_path / "original")
    command("quantize", tmp_path / "original", tmp_path / "small", "--scheme", scheme)
    command("dequantize", tmp_path / "small", tmp_path / "plain")

    load_plain = runpy.run_path(EXAMPLES / "transformers_logits.py")["load_plain"]
    plain = AutoModelForCausalLM.from_pretrained(tmp_path / "plain")
    models = load_plain(str(tmp_path / "small")), plain, original
    got, want, unquantised = (model(torch.arange(8)[None]).logits for model in models)
    assert torch.equal(got, want) and not torch.equal(got, unquantised)
