"""Times `lanecast.load` beside safetensors and PyTorch, from the page cache."""

import json
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import block_peers
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

import lanecast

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


def seconds(load: Callable[[], Tensors]) -> float:
    """Without the time that it takes to free the result."""
    start = time.perf_counter()
    result = load()
    elapsed = time.perf_counter() - start
    del result
    return elapsed


def compare(name: str, parts: Tensors, quantization: object, peer: Peer) -> None:
    with tempfile.TemporaryDirectory(dir="target") as scratch:
        folder = Path(scratch)
        stored = {f"{n}.{leaf}": x.clone() for n in range(WEIGHTS) for leaf, x in parts.items()}
        save_file(stored, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps({"quantization_config": quantization}))
        ours = partial(lanecast.load, folder, "torch", dtype="bf16")
        theirs = partial(load_with, peer, folder)
        assert block_peers.same_bits(ours()["0.weight"], theirs()["0.weight"]), f"{name} differs"
        # They do not take turns: a virtual machine's host takes back pages that lie free for seconds.
        our_time, their_time = (
            statistics.median(seconds(load) for _ in range(5)) for load in (ours, theirs)
        )
    print(f"{name} to bf16\t{our_time:.3f}\t{their_time:.3f}\t{their_time / our_time:.1f}")


def main() -> None:
    torch.manual_seed(1)
    weight = torch.randn(SIDE, SIDE) * 0.02
    print("537 MB loaded\tlanecast, seconds\tsafetensors and PyTorch, seconds\tratio")
    codes, scales = lanecast.quantize(weight, "f8e4m3", (128, 128))
    config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    compare("128 × 128 FP8", {"weight": codes, "weight_scale_inv": scales}, config, from_fp8)
    packed = lanecast.quantize(weight, "f4x2", (1, 32), scale_dtype="e8m0")
    codes, scales = (part.view(torch.uint8) for part in packed)
    compare("MXFP4", {"weight_packed": codes, "weight_scale": scales}, MXFP4, from_mxfp4)
    compare("f32", {"weight": weight}, None, cast)


main()
