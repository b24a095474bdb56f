"""Loads what `quantize` makes of tiny models in transformers, and compares their weights and outputs.

Usage: check_quantize.py LANECAST
"""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from families import FAMILIES, make_family
from harness import (
    TYPES,
    Checks,
    compare_loaded,
    lanecast,
    load,
    load_as_told,
    make_model,
    run,
)
from packers import Tensors
from transformers import CompressedTensorsConfig, FineGrainedFP8Config

SCHEMES = ("int8", "int4", "nvfp4", "fp8-block", "fp8-row", "mxfp4")
# How far the outputs of a random model may stray, in the norm.
TOLERANCES = {"int8": 0.04, "fp8-block": 0.15, "fp8-row": 0.15}
# One shard, several, and some that part codes from their scales.
SHARDS = ("5GB", "200KB", "10KB")
ONE_EXPERT = ("--keep", "*.0.mlp.experts.1.up_proj")


def quantize(folder: Path, original: Any, scheme: str, *options: str) -> Any:
    original.save_pretrained(folder.with_name("original"), max_shard_size="300KB")
    return lanecast("quantize", folder.with_name("original"), folder, "--scheme", scheme, *options)


def assert_close(model: Any, original: Any, inputs: Tensors, scheme: str) -> None:
    # It comes first, since a forward pass unpacks the weights that it could trip over.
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
    model = load_as_told(folder, summary)
    assert model.dtype == TYPES[summary.get("to", dtype)]
    assert_close(model, original, {"input_ids": torch.arange(32)[None]}, scheme)


def family(folder: Path, kind: str, scheme: str, *options: str) -> None:
    """transformers renames some of these models' modules, and their tied heads have other names."""
    auto, original, inputs = make_family(kind)
    summary = quantize(folder, original, scheme, *options)
    assert not summary["warnings"], summary["warnings"]
    assert_close(load_as_told(folder, summary, auto), original, inputs, scheme)
    if options == ("--all-linear",):
        assert "not been checked" not in json.dumps(summary["notes"])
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
    assert_close(model, original.bert, {"input_ids": torch.arange(32)[None]}, "int8")


def new_head(folder: Path) -> None:
    """A class that adds a pooler and a head must not take them for quantised."""
    quantize(folder, make_family("bert")[1], "int8", "--all-linear")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    assert not hasattr(model.classifier, "weight_scale")
    assert model(torch.arange(32)[None]).logits.abs().max() < 10


def misread_experts(folder: Path, scheme: str, *options: str) -> None:
    """`quantize` warns of experts that transformers cannot load."""
    assert "experts" in json.dumps(
        quantize(folder, make_model("experts"), scheme, *options)["warnings"]
    )
    try:
        compare_loaded(folder, CompressedTensorsConfig(dequantize=True))
        load(folder)
    except (AssertionError, RuntimeError):
        return
    raise AssertionError("transformers loads it now, so the warning can go")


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
