"""Quantises a tiny model of every type in every scheme, and loads it as a new user would.

Each must be refused, or have no missing key and give the weights and the logits of our own
`dequantize` of it. The config's list of plain modules is held against vLLM's and SGLang's functions.

Usage: check_every_type.py LANECAST WHEELS [TYPE...]
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import torch
import transformers
from harness import LANECAST, assert_same, lanecast
from servers import FusedSets, Server
from tiny_models import make
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

SCHEMES = ("int8", "int4", "nvfp4", "fp8-block", "fp8-row", "mxfp4")
# What follows `AutoModel` in the name of a class, and the types that it is tried on.
TYPES = {
    "ForCausalLM": " ".join(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES),
    "ForImageTextToText": "aya_vision gemma3 glm4v idefics3 internvl llama4 llava llava_next "
    "llava_onevision mistral3 paligemma qwen2_5_vl qwen2_vl qwen3_5 qwen3_vl qwen3_vl_moe smolvlm",
    "ForSeq2SeqLM": "bart m2m_100 marian mbart mt5 pegasus t5 t5gemma umt5",
    "ForSpeechSeq2Seq": "moonshine whisper",
    "": "clip gte ibert jina_embeddings_v3 modernbert nomic_bert siglip vit",
}
TOKENS = {"input_ids": torch.arange(3, 19)[None], "use_cache": False}


def logits(model: Any) -> Any:
    """A model that takes no text alone is compared only by its weights."""
    if not hasattr(model, "generate") or model.main_input_name != "input_ids":
        return torch.zeros(())
    both = {"decoder_input_ids": TOKENS["input_ids"]} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        return model.eval()(**TOKENS, **both).logits


def check_loading(auto: Any, quantized: Path, plain: Path) -> None:
    lanecast("dequantize", quantized, plain)
    (got, info), (want, usual) = (
        auto.from_pretrained(folder, output_loading_info=True) for folder in (quantized, plain)
    )
    assert not any(info.values()) or info == usual, info
    assert not info["missing_keys"], info
    assert_same(got.state_dict(), want.state_dict())
    assert torch.equal(logits(got), logits(want))


def check_list(server: Server, sets: FusedSets, quantized: Path, summary: Any) -> None:
    config = json.loads((quantized / "config.json").read_text())["quantization_config"]
    listed = config.get("ignore") or config["modules_to_not_convert"]
    is_plain = {weight["name"]: False for weight in summary["quantized"]}
    is_plain |= {it["name"]: True for it in summary["left"] if it["reason"] != "not_a_matrix"}
    is_plain = {name.removesuffix(".weight"): plain for name, plain in is_plain.items()}
    matches = server.matcher(config["quant_method"])
    for module, plain in is_plain.items():
        parent, _, leaf = module.rpartition(".")
        whole = (
            name
            for name, members in sets.items()
            if leaf in members and all(f"{parent}.{it}" in is_plain for it in members)
        )
        for name in [f"{parent}.{name}" for name in whole] or [module] * (leaf not in sets):
            assert matches(name, listed, sets) == plain, (server.name, name)


def sweep(folder: Path, auto: Any, servers: list[tuple[Server, FusedSets]]) -> dict[str, str]:
    """Returns what became of the model in each scheme."""
    outcomes, advised = {}, set()
    for scheme in SCHEMES:
        quantized, plain = folder.with_name(scheme), folder.with_name("plain")
        command = [LANECAST, "quantize", folder, quantized, "--scheme", scheme, "--json", "-q"]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        if "--all-linear would take" in run.stderr + run.stdout:
            if run.returncode == 0:
                check_loading(auto, quantized, plain)
            for old in (quantized, plain):
                shutil.rmtree(old, ignore_errors=True)
            run = subprocess.run(
                [*command, "--all-linear"], capture_output=True, text=True, check=False
            )
        if run.returncode == 0:
            check_loading(auto, quantized, plain)
            shutil.rmtree(plain)
            for server, sets in servers:
                check_list(server, sets, quantized, json.loads(run.stdout))
        outcomes[scheme] = (
            "loads"
            if run.returncode == 0
            else "nothing to take"
            if "no weight is chosen" in run.stderr
            else "refused"
        )
        assert outcomes[scheme] != "refused" or "transformers" in run.stderr, run.stderr
        advised |= set(re.findall(r"; use --scheme ([\w-]+), or --for", run.stderr))
    assert all(outcomes[scheme] == "loads" for scheme in advised), outcomes
    return outcomes


def main(wheels: str, *only: str) -> None:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    servers = [Server(Path(wheels), name) for name in ("vllm", "sglang")]
    counts, failed, unbuilt = Counter[tuple[str, str]](), [], []
    for head, kind in ((head, kind) for head, kinds in TYPES.items() for kind in kinds.split()):
        if only and kind not in only:
            continue
        auto = getattr(transformers, f"AutoModel{head}")
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch) / "original"
            try:
                model = make(kind, auto, torch.bfloat16)
                model.save_pretrained(folder)
                again, info = auto.from_pretrained(folder, output_loading_info=True)
                assert logits(again).isfinite().all() and not info["missing_keys"]
            except Exception:  # noqa: BLE001
                unbuilt.append(kind)
                continue
            try:
                sets = ((server, server.fused_sets(type(model).__name__)) for server in servers)
                outcomes = sweep(folder, auto, [(it, own) for it, own in sets if own is not None])
            except Exception as error:  # noqa: BLE001
                failed.append(kind)
                print(f"FAILED {kind}: {error!r:.600}", flush=True)
                continue
        counts.update(outcomes.items())
        if refused := [scheme for scheme, outcome in outcomes.items() if outcome == "refused"]:
            print(f"{kind} is refused in {', '.join(refused)}", flush=True)
    print("not built:", *unbuilt)
    for scheme in SCHEMES:
        loads, refused, empty = (
            counts[scheme, it] for it in ("loads", "refused", "nothing to take")
        )
        print(f"{scheme}: {loads} load, {refused} are refused, {empty} have no weight to take")
    loads, refused = (sum(counts[scheme, it] for scheme in SCHEMES) for it in ("loads", "refused"))
    assert not failed, failed
    assert only or loads >= 9 * refused


main(*sys.argv[2:])
