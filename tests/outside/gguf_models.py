"""Plain GGUF files, written with the package gguf, since conda-forge's llama.cpp has no converter."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  It lets safetensors read bf16.
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

Named = Iterable[tuple[str, NDArray[Any]]]


def start(path: Path, architecture: str, config: dict[str, Any]) -> Any:
    """`config` has the names that transformers has for Llama."""
    writer, heads = gguf.GGUFWriter(path, architecture), config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(1024)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads", heads))
    writer.add_layer_norm_eps(1e-5)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(config.get("rope_theta", 1e4))
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    return writer


def finish(writer: Any, tensors: Named) -> None:
    for name, values in tensors:
        is_half = values.ndim > 1 and not re.search("position_embd|ffn_gate_inp", name)
        writer.add_tensor(name, np.ascontiguousarray(values, "f2" if is_half else "f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def random_llama(
    path: Path, layers: int, width: int, inner: int, experts: int = 0, shared_heads: int = 1
) -> None:
    """One with experts has an output of its own, and any other ties it to its embedding."""
    random, heads = np.random.default_rng(0), 4
    config = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": inner}
    config |= {"num_attention_heads": heads, "num_key_value_heads": heads // shared_heads}
    writer = start(path, "llama", config)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types([2, 3, 3] + [6] * 256)
    shapes: dict[str, tuple[int, ...]] = {"attn_norm": (width,), "ffn_norm": (width,)}
    shapes |= dict.fromkeys(("attn_q", "attn_output"), (width, width))
    shapes |= dict.fromkeys(("attn_k", "attn_v"), (width // shared_heads, width))
    mlp = {"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
    whole = {"token_embd": (len(tokens), width), "output_norm": (width,)}
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(2)
        shapes |= {f"{name}_exps": (experts, *shape) for name, shape in mlp.items()}
        shapes["ffn_gate_inp"], whole["output"] = (experts, width), whole["token_embd"]
    else:
        shapes |= mlp
    whole |= {f"blk.{at}.{name}": shape for at in range(layers) for name, shape in shapes.items()}

    def values(shape: tuple[int, ...]) -> NDArray[Any]:
        normal = random.standard_normal(shape, np.float32)
        return 1 + normal / 4 if len(shape) == 1 else normal * 0.02

    finish(writer, ((f"{name}.weight", values(shape)) for name, shape in whole.items()))


def published(path: Path, repository: str) -> None:
    """GPT-2, or one of SmolLM2's models."""
    config, tokenizer = (
        json.loads(Path(hf_hub_download(repository, name)).read_text())
        for name in ("config.json", "tokenizer.json")
    )
    is_gpt2 = config["model_type"] == "gpt2"
    if is_gpt2:
        config |= {"num_hidden_layers": config["n_layer"], "num_attention_heads": config["n_head"]}
        config |= {"hidden_size": config["n_embd"], "intermediate_size": 4 * config["n_embd"]}
    writer, vocabulary = start(path, config["model_type"], config), tokenizer["model"]["vocab"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2" if is_gpt2 else "smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    finish(writer, renamed(load_file(hf_hub_download(repository, "model.safetensors")), config))


def renamed(
    tensors: dict[str, NDArray[Any]], config: dict[str, Any]
) -> Iterator[tuple[str, NDArray[Any]]]:
    architecture = gguf.MODEL_ARCH[config["model_type"].upper()]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    for name, values in tensors.items():
        if ".c_" in name:
            values = values.T
        elif re.search("[qk]_proj", name):
            # llama.cpp rotates neighbours, and transformers the two halves of a head.
            halves = values.reshape(-1, 2, head // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        if not name.endswith(".attn.bias"):
            yield names.get_name(name, (".weight", ".bias")), values.astype("f4")


def as_in_transformers(tensors: dict[str, Any], original: dict[str, Any], head: int) -> Any:
    """A Llama's tensors, under the names of the `original` and in its order of rows."""
    names, result = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, len(original)), {}
    for name in original:
        values = tensors[names.get_name(name, (".weight",))]
        if re.search("[qk]_proj", name):
            pairs = values.reshape(-1, head // 2, 2, values.shape[1])
            values = pairs.swapaxes(1, 2).reshape(values.shape)
        result[name] = values
    return result
