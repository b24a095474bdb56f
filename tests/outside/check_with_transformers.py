"""Checks `dequantize` on tiny models, bit for bit, against the tools that users have.

Usage: check_with_transformers.py LANECAST
"""

import json
from pathlib import Path
from typing import Any

import comfy_kitchen
import packers
import torch
import transformers
from compressed_tensors.entrypoints.convert import FP8BlockDequantizer
from harness import (
    SIZES,
    Checks,
    assert_same,
    compare_loaded,
    compare_packed,
    compress,
    lanecast,
    load,
    make_model,
    run,
    stored,
)
from packers import Packed, Tensors
from safetensors.torch import load_file, save_file
from transformers import CompressedTensorsConfig, FineGrainedFP8Config, Mxfp4Config


def save_with_scales_apart(folder: Path, tensors: Tensors, quantization_config: Any) -> None:
    shard_of = {name: f"{'scales' if 'scale' in name else 'rest'}.safetensors" for name in tensors}
    for old in folder.glob("*.safetensors"):
        old.unlink()
    for shard in set(shard_of.values()):
        part = {name: x.contiguous() for name, x in tensors.items() if shard_of[name] == shard}
        save_file(part, folder / shard, {"format": "pt"})
    index = {"metadata": {"total_size": 0}, "weight_map": shard_of}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = quantization_config
    (folder / "config.json").write_text(json.dumps(config))


def their_fp8(folder: Path, name: str, scale_format: str) -> None:
    make_model(name).save_pretrained(folder)
    config = FineGrainedFP8Config(scale_fmt=scale_format)
    quantizer = transformers.quantizers.AutoHfQuantizer.from_config(config)
    tensors = stored(folder)
    for key in [key for key in tensors if key.endswith("_proj.weight")]:
        tensors |= quantizer.get_quantize_ops().convert({key: tensors[key]})
    if scale_format == "ue8m0":
        tensors = {key.replace("weight_scale_inv", "scale"): x for key, x in tensors.items()}
    save_with_scales_apart(folder, tensors, config.to_dict())
    compare_loaded(folder, FineGrainedFP8Config(dequantize=True))


def their_mxfp8(folder: Path) -> None:
    make_model("dense").save_pretrained(folder)
    options: dict[str, Any] = {"quant_method": "mxfp8", "weight_block_size": (1, 32)}
    config = FineGrainedFP8Config(scale_fmt="ue8m0", **options)
    quantizer = transformers.quantizers.AutoHfQuantizer.from_config(config)
    tensors = stored(folder)
    for key in [key for key in tensors if key.endswith("_proj.weight")]:
        tensors |= quantizer.get_quantize_ops().convert({key: tensors[key]})
        tensors[f"{key}_scale_inv"] = tensors[f"{key}_scale_inv"].view(torch.uint8)
    save_with_scales_apart(folder, tensors, config.to_dict())
    compare_loaded(folder, FineGrainedFP8Config(dequantize=True, **options))


def their_fbgemm(folder: Path) -> None:
    """FBGEMM's kernels need a GPU, so its layer is filled by transformers' other FP8 code."""
    from transformers.integrations.fbgemm_fp8 import FbgemmFp8Linear

    config = FineGrainedFP8Config(weight_block_size=(1, 160))
    quantize = transformers.quantizers.AutoHfQuantizer.from_config(config).get_quantize_ops()
    codes, scale = quantize.convert({"weight": torch.randn(48, 160)}).values()
    layer = FbgemmFp8Linear(160, 48, bias=False)
    layer.load_state_dict({"weight": codes, "weight_scale": scale})
    theirs = quantize.reverse_op.convert({"weight": codes, "weight_scale_inv": scale})["weight"]
    # Older versions saved the buffer too.
    tensors = layer.state_dict() | dict(layer.named_buffers())
    packed = Packed(tensors, transformers.FbgemmFp8Config().to_dict(), lambda: theirs)
    assert not compare_packed(folder, packed)


def their_modelopt(folder: Path, algorithm: str) -> None:
    assert not compare_packed(folder, packers.modelopt(torch.randn(256, 384), algorithm))


def their_fp4_experts(folder: Path) -> None:
    """No CPU quantiser writes these, so the codes are random."""
    make_model("experts").save_pretrained(folder)
    tensors = stored(folder)
    for key in [key for key in tensors if ".experts." in key]:
        rows, columns = tensors[key].shape
        tensors[key] = torch.randint(-128, 128, (rows, columns // 2), dtype=torch.int8)
        powers = torch.randint(110, 130, (rows, columns // 32), dtype=torch.uint8)
        tensors[key.replace("weight", "scale")] = powers.view(torch.float8_e8m0fnu)
    save_with_scales_apart(folder, tensors, FineGrainedFP8Config(expert_dtype="fp4").to_dict())
    compare_loaded(folder, FineGrainedFP8Config(dequantize=True))


def their_gpt_oss(folder: Path) -> None:
    """No CPU quantiser writes these either, so the codes are random."""
    make_model("fused experts").save_pretrained(folder)
    tensors = stored(folder)
    for key in [key for key in tensors if key.endswith("_proj")]:
        experts, columns, rows = tensors.pop(key).shape
        shape = (experts, rows, columns // 32)
        tensors[f"{key}_blocks"] = torch.randint(0, 256, (*shape, 16), dtype=torch.uint8)
        tensors[f"{key}_scales"] = torch.randint(110, 130, shape, dtype=torch.uint8)
    save_with_scales_apart(folder, tensors, Mxfp4Config().to_dict())
    compare_loaded(folder, Mxfp4Config(dequantize=True))


def their_ragged_fp8(folder: Path) -> None:
    compress(folder, make_model("ragged"), "FP8_BLOCK")
    tensors = {key.replace("scale", "scale_inv"): x for key, x in stored(folder).items()}
    save_with_scales_apart(folder, tensors, FineGrainedFP8Config().to_dict())
    theirs = FP8BlockDequantizer.from_pretrained(folder).process(tensors)
    lanecast("dequantize", folder, folder.with_name("plain"))
    assert_same(stored(folder.with_name("plain")), theirs)


def their_compressed(folder: Path, preset: str) -> None:
    compress(folder, make_model("dense"), preset)
    compare_loaded(folder, CompressedTensorsConfig(dequantize=True))


def their_lone_weights(folder: Path) -> None:
    """In f32, since these tools round a scale to the result's type first."""
    packers.allow_modelopt()
    from modelopt.torch.quantization.qtensor import FP8QTensor, NVFP4QTensor

    torch.manual_seed(0)
    weight, ours, theirs = torch.randn(48, 160), {}, {}
    packed, scale, overall = NVFP4QTensor.quantize(weight, 16)
    ours["modelopt"] = {
        "weight": packed._quantized_data,
        "weight_scale": scale,
        "weight_scale_2": overall,
    }
    theirs["modelopt"] = packed.dequantize(scale=scale, double_scale=overall, block_sizes={-1: 16})
    for name, axis in (("modelopt tensor", None), ("modelopt row", 0)):
        codes, scale = FP8QTensor.quantize(weight, axis=axis)
        ours[name] = {"weight": codes._quantized_data, "weight_scale": scale.squeeze()}
        theirs[name] = codes.dequantize(scale=scale)
    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2):
        scale = weight.abs().max() / torch.finfo(dtype).max
        codes = comfy_kitchen.quantize_per_tensor_fp8(weight, scale, dtype)
        text = json.dumps({"format": str(dtype).removeprefix("torch.")})
        marker = torch.tensor(list(text.encode()), dtype=torch.uint8)
        ours[str(dtype)] = {"weight": codes, "weight_scale": scale, "comfy_quant": marker}
        theirs[str(dtype)] = comfy_kitchen.dequantize_per_tensor_fp8(codes, scale, torch.float32)
    codes, scale = comfy_kitchen.quantize_int8_rowwise(weight)
    marker = torch.tensor(list(b'{"format": "int8_tensorwise"}'), dtype=torch.uint8)
    ours["int8"] = {"weight": codes, "weight_scale": scale, "comfy_quant": marker}
    theirs["int8"] = comfy_kitchen.dequantize_int8_simple(codes, scale)
    for name, tensors in ours.items():
        save_file(tensors, folder)
        # ModelOpt's NVFP4 is known only by its config.
        options = ["--assume-layout"] * (name == "modelopt")
        lanecast("dequantize", folder, folder, "--to", "f32", "--force", *options)
        # By value: ModelOpt's table has no negative zero.
        result = load_file(folder)
        assert result.keys() == {"weight"} and torch.equal(result["weight"], theirs[name]), name


def unfused_experts(folder: Path, kind: str) -> None:
    """Experts that are stored one by one come back as transformers had them."""
    experts = {"num_local_experts": 2, "num_experts": 2, "num_experts_per_tok": 1}
    experts |= {"moe_intermediate_size": 96, "intermediate_size_mlp": 128, "top_k_experts": 1}
    options = SIZES | experts | {"enable_moe_block": True, "vocab_size_per_layer_input": 256}
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **options))
    model.save_pretrained(folder, save_original_format=False)
    tensors, wanted = stored(folder), model.state_dict()
    for key in [
        key for key in tensors if key.endswith((".experts.gate_up_proj", ".experts.down_proj"))
    ]:
        parent, _, name = key.rpartition(".")
        codes = (50 * tensors.pop(key)).to(torch.float8_e4m3fn)
        wanted[key] = codes.float() / 64
        layers = name.split("_")[:-1]
        for expert, joined in enumerate(codes.mT if kind == "llama4_text" else codes):
            for layer, weight in zip(layers, joined.chunk(len(layers)), strict=True):
                tensors[f"{parent}.{expert}.{layer}_proj.weight"] = weight.contiguous().clone()
                tensors[f"{parent}.{expert}.{layer}_proj.weight_scale_inv"] = torch.tensor(1 / 64)
    save_with_scales_apart(folder, tensors, {"quant_method": "fp8"})
    plain = folder.with_name("plain")
    assert not lanecast("dequantize", folder, plain)["warnings"]
    assert_same(load(plain, transformers.AutoModel).state_dict(), wanted)


def saved_by_torch(folder: Path, name: str) -> None:
    """A model that `torch.save` wrote gives the same logits once it is safetensors."""
    model, tokens = make_model(name).eval(), torch.arange(16)[None]
    model.config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    assert not lanecast("convert", folder, folder.with_name("safe"))["warnings"]
    converted = load(folder.with_name("safe"), use_safetensors=True)
    assert torch.equal(converted(tokens).logits, model(tokens).logits)


def main() -> None:
    checks: Checks = [
        (their_fp8, "dense", "float"),
        (their_fp8, "experts", "float"),
        (their_fp8, "experts", "ue8m0"),
        (their_mxfp8,),
        (their_fbgemm,),
        (their_modelopt, "MXFP8"),
        (their_modelopt, "FP8_PB_WO"),
        (their_fp4_experts,),
        (their_gpt_oss,),
        (their_ragged_fp8,),
        (their_lone_weights,),
        (saved_by_torch, "tied"),
    ]
    kinds = ("qwen3_moe", "llama4_text", "gemma4_text", "qwen3_vl_moe_text")
    checks += [(unfused_experts, kind) for kind in kinds]
    presets = ("FP8", "FP8_DYNAMIC", "FP8_BLOCK", "MXFP8A16", "MXFP4A16", "NVFP4A16")
    checks += [(their_compressed, preset) for preset in presets]
    run(checks)


main()
