"""Quantises SmolLM2 by each scheme and by other tools, and prints what that costs in a table.

Usage: PYTHONPATH=tests/outside quality.py LANECAST
It fails if a scheme misses its limit, or if the search does no better than compressed-tensors.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import packers
import torch
from gguf_models import as_in_transformers, published
from harness import compress, lanecast, load, stored
from huggingface_hub import hf_hub_download
from packers import Packed, Tensors
from safetensors.torch import load_file
from torch import Tensor
from transformers import AutoTokenizer, CompressedTensorsConfig

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = [hf_hub_download(MODEL, name) for name in ("config.json", "model.safetensors")]
ORIGINAL = Path(FILES[0]).parent
WINDOW = 512
# The tensors that are stored, and the weights that they are loaded as.
Quantised = tuple[Tensors, Tensors]


class Cost(NamedTuple):
    megabytes: float
    error: float
    divergence: float
    perplexity: float


def read(folder: Path) -> Quantised:
    model = load(folder, quantization_config=CompressedTensorsConfig(dequantize=True))
    return stored(folder), model.state_dict()


def ours(options: str, folder: Path) -> Quantised:
    lanecast("quantize", ORIGINAL, folder, "--scheme", *options.split())
    return read(folder)


def compressed_tensors(preset: str, folder: Path, **changes: Any) -> Quantised:
    compress(folder, load(ORIGINAL), preset, **changes)
    return read(folder)


def bitsandbytes(pack: Callable[[Tensor], Packed], _: Path) -> Quantised:
    tensors, weights = stored(ORIGINAL), {}
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        packed = pack(tensors.pop(name))
        tensors |= {name + part: tensor for part, tensor in packed.tensors.items()}
        weights[name] = packed.dequantize().bfloat16()
    return tensors, weights


def for_llama_cpp(scheme: str, folder: Path) -> Quantised:
    plain, small, values = (folder.with_name(it) for it in ("a.gguf", "b.gguf", "c.safetensors"))
    published(plain, MODEL)
    lanecast("quantize", plain, small, "--scheme", scheme)
    lanecast("dequantize", small, values, "--to", "bf16")
    size = lanecast("inspect", small)["types"].values()
    tensors = {"all": torch.empty(sum(it["bytes"] for it in size), dtype=torch.uint8)}
    return tensors, as_in_transformers(load_file(values), stored(ORIGINAL), head=64)


NF4 = partial(packers.bitsandbytes_4bit, kind="nf4")
CONTENDERS: dict[str, Callable[[Path], Quantised]] = {
    "bf16, as published": lambda _: (stored(ORIGINAL), stored(ORIGINAL)),
    "`int8`": partial(ours, "int8"),
    "compressed-tensors' INT8": partial(
        compressed_tensors, "W8A16", strategy="channel", group_size=None
    ),
    "bitsandbytes' LLM.int8": partial(bitsandbytes, packers.bitsandbytes_int8),
    "`fp8-row`": partial(ours, "fp8-row"),
    "compressed-tensors' FP8": partial(compressed_tensors, "FP8_DYNAMIC"),
    "`q4_k_m`, in a GGUF": partial(for_llama_cpp, "q4_k_m"),
    "`nvfp4`": partial(ours, "nvfp4"),
    "compressed-tensors' NVFP4": partial(compressed_tensors, "NVFP4A16"),
    "`int4`": partial(ours, "int4"),
    "compressed-tensors' INT4": partial(compressed_tensors, "W4A16", group_size=32),
    "bitsandbytes' NF4": partial(bitsandbytes, NF4),
    "`int4 --group 64`": partial(ours, "int4 --group 64"),
    "`mxfp4`": partial(ours, "mxfp4"),
    "`mxfp4 --scale-rule search`": partial(ours, "mxfp4 --scale-rule search"),
    "compressed-tensors' MXFP4": partial(compressed_tensors, "MXFP4A16"),
}
ERROR_LIMITS = {
    "`int8`": 0.009,
    "`int4`": 0.090,
    "`nvfp4`": 0.082,
    "`mxfp4 --scale-rule search`": 0.1137,
}


class Judge:
    def __init__(self) -> None:
        text = Path(__file__).with_suffix(".txt").read_text()
        tokens = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids[0]
        assert len(tokens) > 4 * WINDOW
        self.windows = tokens[: 4 * WINDOW + 1].unfold(0, WINDOW + 1, WINDOW)
        self.model = load(ORIGINAL, dtype=torch.float32)
        self.weights = {
            name: x.float() for name, x in stored(ORIGINAL).items() if name.endswith("_proj.weight")
        }
        self.expected = self.predictions()

    def predictions(self) -> Tensor:
        """The log-probabilities of each next token."""
        logits: Tensor = self.model(self.windows[:, :-1]).logits
        return logits.log_softmax(-1).flatten(0, 1)

    def cost(self, tensors: Tensors, loaded: Tensors) -> Cost:
        self.model.load_state_dict(stored(ORIGINAL) | loaded, strict=False)
        errors = sum(float((loaded[name] - x).square().sum()) for name, x in self.weights.items())
        squares = sum(float(x.square().sum()) for x in self.weights.values())
        got, functional = self.predictions(), torch.nn.functional
        return Cost(
            sum(tensor.nbytes for tensor in tensors.values()) / 1e6,
            (errors / squares) ** 0.5,
            float(functional.kl_div(got, self.expected, reduction="batchmean", log_target=True)),
            float(functional.nll_loss(got, self.windows[:, 1:].flatten()).exp()),
        )


def main() -> None:
    torch.set_grad_enabled(False)
    judge, costs = Judge(), {}
    print("| Scheme | MB | Weight error | KL | Perplexity |\n| --- | --- | --- | --- | --- |")
    for name, quantise in CONTENDERS.items():
        with tempfile.TemporaryDirectory() as scratch:
            costs[name] = judge.cost(*quantise(Path(scratch, "quantised")))
        print("| {} | {:.1f} | {:.4f} | {:.4f} | {:.2f} |".format(name, *costs[name]), flush=True)
    for name, limit in ERROR_LIMITS.items():
        assert costs[name].error <= limit, name
    for name in ("int4", "nvfp4"):
        assert (
            costs[f"`{name}`"].divergence < costs[f"compressed-tensors' {name.upper()}"].divergence
        ), name


main()
