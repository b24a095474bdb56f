"""Times `quantize` and `dequantize` beside `cp` and `sync`, and beside compressed-tensors.

Usage: checkpoints.py LANECAST
"""

import itertools
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.entrypoints import convert
from compressed_tensors.quantization import preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import load_file, save_file
from timing import Call, Command, copy_and_sync, print_medians, scratch_folder

LANECAST = sys.argv[1]
SCHEMES = ("int8", "int4", "nvfp4", "fp8-block", "fp8-row", "mxfp4")
# For each scheme that searches, compressed-tensors' preset, its format and its group.
PRESETS = {
    "int4": ("W4A16", "pack-quantized", 32),
    "nvfp4": ("NVFP4A16", "nvfp4-pack-quantized", 16),
}
Tensors = dict[str, torch.Tensor]


def write_folder(folder: Path, shards: int, tensors: Tensors) -> Path:
    """Each shard has all of `tensors`, as one layer."""
    folder.mkdir()
    weight_map: dict[str, str] = {}
    for shard in range(shards):
        layer = {f"model.layers.{shard}.{name}": tensor for name, tensor in tensors.items()}
        save_file(layer, folder / f"{shard}.safetensors")
        weight_map |= dict.fromkeys(layer, f"{shard}.safetensors")
    index = {"metadata": {"total_size": 0}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))
    (folder / "config.json").write_text("{}")
    return folder


def weights(*shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.bfloat16).normal_(std=0.02)


def fused_experts(*shape: int) -> Tensors:
    return {
        "up_proj_blocks": torch.randint(0, 256, (*shape, 16), dtype=torch.uint8),
        "up_proj_scales": torch.randint(115, 125, shape, dtype=torch.uint8),
    }


def convert_checkpoint(source: Path, output: Path) -> None:
    """With its own choice of threads, and without the time that Python takes to import it."""
    if source.name == "fp8-block":
        converter = convert.FP8BlockDequantizer.from_pretrained(source)
    else:
        converter = convert.CompressedTensorsDequantizer(source)
    convert.convert_checkpoint(source, output, converter)


def plain_rounding(source: Path, output: Path, name: str, threads: int) -> None:
    """compressed-tensors' scales and packing, on a model of one shard."""
    preset, layout, group = PRESETS[name]
    scheme = preset_name_to_scheme(preset, ["Linear"])
    results: Tensors = {}
    scheme.weights.group_size, usual = group, torch.get_num_threads()
    torch.set_num_threads(threads)
    for key, weight in load_file(source / "0.safetensors").items():
        state, groups = {"weight": weight}, weight.unflatten(1, (-1, group))
        least, most, overall = groups.amin(-1), groups.amax(-1), None
        if name == "nvfp4":
            overall = state["weight_global_scale"] = generate_gparam(least.min(), most.max())
        state["weight_scale"], _ = calculate_qparams(least, most, scheme.weights, overall)
        packed = BaseCompressor.get_value_from_registry(layout).compress(state, scheme)
        results |= {key + part: tensor for part, tensor in packed.items()}
    save_file(results, output)
    torch.set_num_threads(usual)


def main() -> None:
    with scratch_folder() as scratch:
        output = scratch / "out"

        def ours(command: str, source: Path, *options: str) -> Command:
            return [LANECAST, command, source, output, *options]

        def quantised(source: Path, scheme: str, name: str) -> Path:
            options = ["--scheme", scheme, "-q"]
            subprocess.run([LANECAST, "quantize", source, scratch / name, *options], check=True)
            return scratch / name

        layer = {f"{name}_proj.weight": weights(4096, 4096) for name in "qkvo"}
        layer |= {"up_proj.weight": weights(8192, 4096), "down_proj.weight": weights(4096, 8192)}
        model = write_folder(scratch / "bf16", 5, layer)
        jobs: dict[str, Command | Call] = {
            "1,342 MB of bf16: cp and sync": copy_and_sync(model, output)
        }
        for scheme in SCHEMES:
            source = quantised(model, scheme, scheme)
            jobs[f"to {scheme}"] = ours("quantize", model, "--scheme", scheme)
            jobs[f"from {scheme}"] = ours("dequantize", source)
            if scheme in PRESETS:
                jobs[f"to {scheme}, one thread"] = ours(
                    "quantize", model, "--scheme", scheme, "--threads", "1"
                )
            elif scheme != "int8":
                jobs[f"from {scheme}, compressed-tensors"] = partial(
                    convert_checkpoint, source, output
                )
        jobs["from fp8-block to int4"] = ours("quantize", scratch / "fp8-block", "--scheme", "int4")
        for name, shape in (("40 matrices", (40, 5760, 90)), ("one matrix", (1, 40960, 512))):
            source = write_folder(scratch / name, 1, fused_experts(*shape))
            jobs[f"from gpt-oss's layout, {name}"] = ours("dequantize", source)

        tenth = write_folder(scratch / "tenth", 1, dict(list(layer.items())[:4]))
        for scheme, threads in itertools.product(PRESETS, (1, 2)):
            name = f"134 MB, to {scheme}, `--threads {threads}`"
            jobs[name] = ours("quantize", tenth, "--scheme", scheme, "--threads", str(threads))
            jobs[f"{name}, compressed-tensors"] = partial(
                plain_rounding, tenth, output, scheme, threads
            )
        tiny = {f"experts.{n}.down_proj.weight": weights(1, 32) for n in range(288)}
        for name, source, scheme in (
            ("134 MB", tenth, "fp8-block"),
            (
                "46,080 tiny weights in 160 shards",
                write_folder(scratch / "tiny", 160, tiny),
                "mxfp4",
            ),
        ):
            jobs[f"{name}, to {scheme}"] = ours("quantize", source, "--scheme", scheme)
            jobs[f"{name}, from {scheme}"] = ours("dequantize", quantised(source, scheme, name))
        print_medians(jobs, output, rounds=3)


main()
