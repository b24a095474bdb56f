"""Times `lanecast.load` beside safetensors, PyTorch and the package gguf, from the page cache."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import block_peers
import gguf
import numpy as np
import torch
from safetensors.torch import load_file, save_file
from timing import Call, print_row, scratch_folder, seconds_to_load
from torch import Tensor

import lanecast
import lanecast.ggml

SIDE, WEIGHTS = block_peers.SIDE, 16
MXFP4 = {
    "quant_method": "compressed-tensors",
    "format": "mxfp4-pack-quantized",
    "config_groups": {
        "all": {"weights": {"num_bits": 4, "type": "float", "strategy": "group", "group_size": 32}}
    },
}
Tensors = dict[str, Tensor]
# Takes the stored tensors, and a module's name.
Peer = Callable[[Tensors, str], Tensor]


def cast(stored: Tensors, module: str) -> Tensor:
    return stored[f"{module}.weight"].to(torch.bfloat16)


def from_fp8(stored: Tensors, module: str) -> Tensor:
    codes = stored[f"{module}.weight"].view(SIDE // 128, 128, SIDE // 128, 128)
    scales = stored[f"{module}.weight_scale_inv"][:, None, :, None]
    return block_peers.dequantize_fp8(codes, scales).view(SIDE, SIDE)


def from_mxfp4(stored: Tensors, module: str) -> Tensor:
    scales = stored[f"{module}.weight_scale"].view(torch.float8_e8m0fnu)
    return block_peers.dequantize_mxfp4(stored[f"{module}.weight_packed"], scales)


def load_with(peer: Peer, folder: Path) -> Tensors:
    stored = load_file(folder / "model.safetensors")
    return {f"{module}.weight": peer(stored, str(module)) for module in range(WEIGHTS)}


def compare(name: str, peer: str, ours: Call, theirs: Call) -> None:
    our_time, their_time = seconds_to_load(ours), seconds_to_load(theirs)
    print_row(name, peer, f"{our_time:.3f}", f"{their_time:.3f}", f"{their_time / our_time:.1f}")


def from_safetensors(name: str, parts: Tensors, quantization: object, peer: Peer) -> None:
    with scratch_folder() as folder:
        stored = {f"{n}.{leaf}": x.clone() for n in range(WEIGHTS) for leaf, x in parts.items()}
        save_file(stored, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps({"quantization_config": quantization}))
        ours = partial(lanecast.load, folder, "torch", dtype="bf16")
        theirs = partial(load_with, peer, folder)
        assert block_peers.same_bits(ours()["0.weight"], theirs()["0.weight"]), f"{name} differs"
        compare(f"{name} to bf16", "safetensors and PyTorch", ours, theirs)


def from_pickle(weight: Tensor, path: Path) -> None:
    def theirs() -> Tensors:
        return {name: x.to(torch.bfloat16) for name, x in torch.load(path).items()}

    torch.save({str(n): weight.clone() for n in range(WEIGHTS)}, path)
    ours = partial(lanecast.load, path, "torch", dtype="bf16")
    assert block_peers.same_bits(ours()["0"], theirs()["0"])
    compare("PyTorch's f32 to bf16", "`torch.load` and `.to()`", ours, theirs)


def from_gguf(weight: Tensor, name: str, path: Path) -> None:
    def theirs() -> dict[str, Any]:
        return {
            x.name: gguf.dequantize(x.data, x.tensor_type) for x in gguf.GGUFReader(path).tensors
        }

    writer, blocks = gguf.GGUFWriter(path, "none"), lanecast.ggml.quantize(weight.numpy(), name)
    for n in range(WEIGHTS):
        writer.add_tensor(str(n), blocks, raw_dtype=gguf.GGMLQuantizationType[name])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert np.array_equal(lanecast.load(path, dtype="f32")["0"], theirs()["0"])
    compare(f"{name} to f16, the default", "gguf, to f32", partial(lanecast.load, path), theirs)
    compare(f"{name} to f32", "gguf", partial(lanecast.load, path, dtype="f32"), theirs)


def main() -> None:
    torch.manual_seed(1)
    weight = torch.randn(SIDE, SIDE) * 0.02
    print_row("268 million values", "peer", "lanecast, seconds", "peer, seconds", "ratio")
    codes, scales = lanecast.quantize(weight, "f8e4m3", (128, 128))
    config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    from_safetensors(
        "128 × 128 FP8", {"weight": codes, "weight_scale_inv": scales}, config, from_fp8
    )
    packed = lanecast.quantize(weight, "f4x2", (1, 32), scale_dtype="e8m0")
    codes, scales = (part.view(torch.uint8) for part in packed)
    from_safetensors("MXFP4", {"weight_packed": codes, "weight_scale": scales}, MXFP4, from_mxfp4)
    from_safetensors("f32", {"weight": weight}, None, cast)
    with scratch_folder() as folder:
        from_pickle(weight, folder / "model.pt")
        for name in ("Q4_K", "Q6_K", "Q8_0"):
            from_gguf(weight, name, folder / "model.gguf")


main()
