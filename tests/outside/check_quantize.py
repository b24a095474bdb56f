"""Loads what `quantize` makes of tiny models in transformers, and compares their weights and outputs.

Usage: check_quantize.py LANECAST
"""

from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from families import ENCODER, FAMILIES, make_family
from harness import (
    TYPES,
    Checks,
    compare_loaded,
    lanecast,
    load,
    make_model,
    refusal,
    run,
)
from packers import Tensors
from transformers import CompressedTensorsConfig, FineGrainedFP8Config

SCHEMES = ("int8", "int4", "nvfp4", "fp8-block", "fp8-row", "mxfp4")
# How far the outputs of a random model may stray, in the norm.
TOLERANCES = {"int8": 0.04, "fp8-block": 0.15, "fp8-row": 0.15}
# One shard, several, and some that part codes from their scales.
SHARDS = ("5GB", "200KB", "10KB")
TOKENS = {"input_ids": torch.arange(32)[None]}
ONE_EXPERT = ("--keep", "*.0.mlp.experts.1.up_proj")


def quantize(folder: Path, original: Any, scheme: str, *options: str) -> Any:
    original.save_pretrained(folder.with_name("original"), max_shard_size="300KB")
    return lanecast("quantize", folder.with_name("original"), folder, "--scheme", scheme, *options)


def assert_close(model: Any, original: Any, inputs: Tensors, scheme: str) -> None:
    if model.can_generate():
        prompt = {key: value for key, value in inputs.items() if key != "decoder_input_ids"}
        assert model.eval().generate(**prompt, max_new_tokens=2, do_sample=False).numel() > 0
    got, want = (each.eval()(**inputs)[0].float() for each in (model, original))
    assert 0 < (got - want).norm() < TOLERANCES.get(scheme, 0.4) * want.norm()


def language_model(folder: Path, name: str, scheme: str, dtype: str, *options: str) -> None:
    original = make_model(name, TYPES[dtype])
    summary = quantize(folder, original, scheme, *options)
    assert not summary["warnings"], summary["warnings"]
    kind = FineGrainedFP8Config if scheme == "fp8-block" else CompressedTensorsConfig
    # transformers rounds NVFP4 to bf16 first, whatever the model's type.
    if scheme != "nvfp4" or summary.get("to", dtype) == "bf16":
        compare_loaded(folder, kind(dequantize=True), summary.get("to", dtype))
    model = load(folder)
    assert model.dtype == TYPES[summary.get("to", dtype)]
    assert_close(model, original, TOKENS, scheme)


def family(folder: Path, kind: str, scheme: str, *options: str) -> None:
    """transformers renames some of these models' modules, and their tied heads have other names."""
    auto, original, inputs = make_family(kind)
    summary = quantize(folder, original, scheme, *options)
    assert not summary["warnings"], summary["warnings"]
    assert_close(load(folder, auto), original, inputs, scheme)
    if options == ("--all-linear",):
        # Only heads are left, and what lies outside the layers.
        names = [left["name"] for left in summary["left"]]
        in_layers = [name for name in names if any(map(str.isdigit, name.split(".")))]
        assert all(name.endswith(".wo.weight") or "_bias" in name for name in in_layers), in_layers


def bare_encoder(folder: Path) -> None:
    """Without its head, a model's modules lose the first word of their names."""
    config = make_family("bert")[1].config
    original = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    quantize(folder, original, "int8", "--all-linear")
    model, info = transformers.AutoModel.from_pretrained(folder, output_loading_info=True)
    assert not info["missing_keys"], info
    assert_close(model, original.bert, TOKENS, "int8")


def new_head(folder: Path) -> None:
    """A class that adds a pooler and a head must not take them for quantised."""
    quantize(folder, make_family("bert")[1], "int8", "--all-linear")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    assert not hasattr(model.classifier, "weight_scale")
    assert model(torch.arange(32)[None]).logits.abs().max() < 10


def tower_alone(folder: Path, scheme: str) -> None:
    _, original, inputs = make_family("clip")
    quantize(folder, original, scheme, "--all-linear")
    for kind, tower, key in (
        (transformers.CLIPTextModel, original.text_model, "input_ids"),
        (transformers.CLIPVisionModel, original.vision_model, "pixel_values"),
    ):
        assert_close(kind.from_pretrained(folder), tower, {key: inputs[key]}, scheme)


def converted_afterwards(folder: Path, scheme: str) -> None:
    original = make_model("dense")
    quantize(folder, original, scheme)
    lanecast("convert", folder, folder.with_name("halves"), "--to", "f16")
    assert_close(load(folder.with_name("halves")), original, TOKENS, scheme)


def lora(folder: Path, scheme: str) -> None:
    quantize(folder, make_model("dense"), scheme)
    model = peft.get_peft_model(load(folder), peft.LoraConfig(target_modules=["q_proj"]))
    model(**TOKENS, labels=TOKENS["input_ids"]).loss.backward()
    assert any(it.grad.any() for it in model.parameters() if it.requires_grad)


def included(folder: Path, kind: str, scheme: str, pattern: str) -> None:
    """GPT-2's layers and embeddings are no `Linear`s. Its head is tied to its embedding."""
    config = transformers.AutoConfig.for_model(kind, **ENCODER | {"intermediate_size": 512})
    original = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    assert quantize(folder, original, scheme, "--include", pattern)["warnings"]
    assert_close(load(folder), original, TOKENS, scheme)


def misread_experts(folder: Path, scheme: str, *options: str) -> None:
    """What `quantize` refuses must still be something that transformers cannot load."""
    quantize(folder, make_model("experts"), scheme, *options, "--for-server")
    arguments = (folder.with_name("original"), folder.with_name("refused"), "--scheme", scheme)
    assert "--for-server" in refusal("quantize", *arguments, *options)
    try:
        compare_loaded(folder, CompressedTensorsConfig(dequantize=True))
    except (AssertionError, RuntimeError):
        return
    raise AssertionError("transformers loads it now, so the refusal can go")


def main() -> None:
    checks: Checks = [(bare_encoder,), (new_head,)]
    for scheme in SCHEMES:
        checks += [
            (language_model, name, scheme, "bf16")
            for name in ("dense", "tied", "ragged", "fused experts")
        ]
        checks += [(language_model, "dense", scheme, dtype) for dtype in ("f16", "f32")]
        checks += [(language_model, "dense", scheme, "f32", "--to", to) for to in ("bf16", "f16")]
        checks += [(family, kind, scheme) for kind in ("llava", "whisper")]
        checks += [(family, kind, scheme, "--all-linear") for kind in ("bert", "t5", "vit")]
        checks += [(check, scheme) for check in (tower_alone, converted_afterwards, lora)]
        checks += [(included, "gpt2", scheme, pattern) for pattern in ("*.c_*", "*.wte")]
        checks += [(included, "llama", scheme, pattern) for pattern in ("*embed*", "lm_head")]
        name = "dense" if scheme == "nvfp4" else "experts"
        checks += [
            (language_model, name, scheme, "bf16", "--max-shard-size", size) for size in SHARDS
        ]
    checks += [(misread_experts, "nvfp4")]
    checks += [(misread_experts, scheme, *ONE_EXPERT) for scheme in ("int8", "int4", "mxfp4")]
    checks += [(family, kind, "int8", "--all-linear") for kind in FAMILIES]
    checks += [(family, kind, "int8", "--all-linear", "--keep", "*.1.*") for kind in FAMILIES]
    checks += [(language_model, "dense", "int4", "bf16", "--group", "128")]
    checks += [(language_model, "odd", "int8", "bf16")]
    for scheme in ("fp8-block", "fp8-row"):
        checks += [(language_model, "ragged experts", scheme, "bf16")]
        checks += [(language_model, "experts", scheme, "bf16", *ONE_EXPERT)]
    run(checks)


main()
