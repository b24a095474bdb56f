"""Quantises flan-t5-small by each scheme, and prints its size and its loss in transformers.

Usage: quantised_loss.py LANECAST
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    CompressedTensorsConfig,
    FineGrainedFP8Config,
)

LANECAST, MODEL = sys.argv[1], "google/flan-t5-small"
INCLUDE = ["--include", "*.{q,k,v,o,wi_0,wi_1}.weight"]
TEXT = {
    "Translate to German: The house is wonderful.": "Das Haus ist wunderbar.",
    "Translate to French: The children are playing in the garden.": "Les enfants jouent dans le jardin.",
    "Answer the question: What is the capital of France?": "Paris",
    "Is this review positive or negative? I loved every minute of it.": "positive",
    "Summarize: The river rose all night, and by morning the bridge and both roads were closed. "
    "Schools stayed shut, and the trains did not run.": "A flood has closed roads and schools.",
    "Continue the story: Once upon a time,": "there was a girl who lived in a small village by the sea.",
}


def loss(folder: Path, **options: Any) -> float:
    """The mean cross-entropy of the answers' tokens, computed in f32."""
    model = AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32, **options)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    batch = tokenizer(
        list(TEXT), text_target=list(TEXT.values()), padding=True, return_tensors="pt"
    )
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    with torch.no_grad():
        return float(model(**batch).loss)


def megabytes(folder: Path) -> str:
    return f"{(folder / 'model.safetensors').stat().st_size / 1e6:.1f}"


def main() -> None:
    paths = [hf_hub_download(MODEL, name) for name in ("config.json", "model.safetensors")]
    original = Path(paths[0]).parent
    before = loss(original)
    print(f"scheme\tMB\tloss\tchange\nf32\t{megabytes(original)}\t{before:.4f}\t")
    for scheme, most in (("fp8-block", 0.05), ("fp8-row", 0.05), ("mxfp4", 0.5)):
        with tempfile.TemporaryDirectory() as scratch:
            folder, back = Path(scratch) / scheme, Path(scratch) / "back"
            command = [
                LANECAST,
                "quantize",
                str(original),
                str(folder),
                "--scheme",
                scheme,
                "-q",
                *INCLUDE,
            ]
            subprocess.run(command, check=True)
            subprocess.run([LANECAST, "dequantize", folder, back, "--to", "f32", "-q"], check=True)
            kind = FineGrainedFP8Config if scheme == "fp8-block" else CompressedTensorsConfig
            after = loss(folder, quantization_config=kind(dequantize=True))
            print(f"{scheme}\t{megabytes(folder)}\t{after:.4f}\t{after - before:+.4f}")
            assert after == loss(back) and 0 < abs(after - before) < most


main()
