"""What the checks against outside tools share. Each takes the command's path as its first argument."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from compressed_tensors import quantization
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization.utils import generate_gparam
from packers import Packed, Tensors, scale_and_zero
from safetensors.torch import load_file

LANECAST = sys.argv[1]
SIZES: dict[str, Any] = {
    "vocab_size": 256,
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 128,
}
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "dense": ("llama", {}),
    "tied": ("qwen3", {"tie_word_embeddings": True}),
    "ragged": ("llama", {"intermediate_size": 200}),
    "odd": ("llama", {"intermediate_size": 201}),
    "experts": (
        "qwen3_moe",
        {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 128},
    ),
    "ragged experts": ("mixtral", {"num_local_experts": 2, "intermediate_size": 200}),
    "fused experts": ("gpt_oss", {"num_local_experts": 3, "num_experts_per_tok": 2}),
}
TYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
# Each is a function, and the arguments that follow its scratch folder.
Checks = list[tuple[Any, ...]]


def run(checks: Checks) -> None:
    for check, *arguments in checks:
        print(check.__name__, *arguments, flush=True)
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as scratch:
            check(Path(scratch) / "quantised", *arguments)


def lanecast(*arguments: str | Path) -> Any:
    return json.loads(subprocess.check_output([LANECAST, *arguments, "--quiet", "--json"]))


def make_model(name: str, dtype: torch.dtype = torch.bfloat16) -> Any:
    torch.manual_seed(0)
    kind, changes = MODELS[name]
    config = transformers.AutoConfig.for_model(kind, **SIZES | changes)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)


def load(folder: Path, auto: Any = transformers.AutoModelForCausalLM, **options: Any) -> Any:
    model, info = auto.from_pretrained(folder, output_loading_info=True, **options)
    info["unexpected_keys"] = [key for key in info["unexpected_keys"] if "input_scale" not in key]
    assert not any(info.values()), info
    return model


def refusal(*arguments: str | Path) -> str:
    run = subprocess.run([LANECAST, *arguments], capture_output=True, text=True, check=False)
    assert run.returncode == 1, run
    return run.stderr


def stored(folder: Path) -> Tensors:
    shards = (load_file(shard) for shard in folder.glob("*.safetensors"))
    return {name: tensor for shard in shards for name, tensor in shard.items()}


def assert_same(ours: Tensors, theirs: Tensors) -> None:
    assert ours.keys() == theirs.keys(), ours.keys() ^ theirs.keys()
    for name, tensor in ours.items():
        assert (tensor.dtype, tensor.shape) == (theirs[name].dtype, theirs[name].shape), name
        bits = [x.reshape(-1).view(torch.uint8) for x in (tensor, theirs[name])]
        assert torch.equal(*bits), name


def compare_loaded(folder: Path, config: Any, to: str = "bf16") -> None:
    """Their dequantising loader on `folder`, against their plain loader on our result."""
    summary = lanecast("dequantize", folder, folder.with_name("plain"), "--to", to)
    assert not summary["warnings"], summary["warnings"]
    theirs = load(folder, quantization_config=config).state_dict()
    assert_same(load(folder.with_name("plain")).state_dict(), theirs)


def compare_packed(
    folder: Path, packed: Packed, signed_zeros: bool = True, options: Sequence[str] = ()
) -> Any:
    """A tool's result for one weight against ours in the same type. Returns our warnings."""
    module, plain = "model.layers.0.mlp.up_proj", folder.with_name("plain")
    packed.save(folder, module)
    theirs = packed.dequantize()
    to = next(name for name, dtype in TYPES.items() if dtype == theirs.dtype)
    summary = lanecast("dequantize", folder, plain, "--to", to, *options)
    ours = stored(plain)
    if not signed_zeros:
        ours, theirs = {name: x + 0.0 for name, x in ours.items()}, theirs + 0.0
    assert_same(ours, {f"{module}.weight": theirs})
    assert "quantization_config" not in json.loads((plain / "config.json").read_text())
    assert not any((plain / name).exists() for name in packed.files)
    return summary["warnings"]


def compress(folder: Path, model: Any, preset: str, **changes: Any) -> None:
    """Saves `model` by a preset of compressed-tensors, with `changes` to its weights' arguments."""
    scheme = quantization.preset_name_to_scheme(preset, ["Linear"])
    scheme.weights = scheme.weights.model_copy(update=changes)
    config = quantization.QuantizationConfig(config_groups={"all": scheme}, ignore=["lm_head"])
    quantization.apply_quantization_config(model, config)
    for module in model.modules():
        if hasattr(module, "weight_scale"):
            calibrate(module, scheme.weights)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)


def calibrate(module: Any, arguments: Any) -> None:
    weight, overall = module.weight.detach(), None
    if hasattr(module, "weight_global_scale"):
        overall = module.weight_global_scale.data = generate_gparam(weight.min(), weight.max())
    scale, zero = scale_and_zero(weight, arguments, overall)
    module.weight_scale.data.copy_(scale)
    if not arguments.symmetric:
        module.weight_zero_point.data.copy_(zero)
