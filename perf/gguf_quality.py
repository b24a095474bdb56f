"""Quantises published models with the command and with llama-quantize, and prints their KL divergences.

Usage: PYTHONPATH=tests/outside gguf_quality.py LANECAST [MODEL...]
It fails if a model misses the targets, once all of that model's rows are printed.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from statistics import geometric_mean

import llama_cpp
from gguf_models import published
from timing import print_row

MODELS = sys.argv[2:] or ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
SCHEMES = ("q4_0", "q4_k_m", "q5_k_m", "iq4_xs")
# Half of each window of 512 tokens counts.
WINDOWS = ("-c", "512", "--chunks", "12")


def compare(model: str, folder: Path) -> None:
    plain, ours, theirs, logits, imatrix, text, other = (folder / f"{it}.gguf" for it in "abcdefg")
    published(plain, model)
    own = Path(__file__).with_name("quality.txt").read_text()
    text.write_text(own + Path("/usr/share/common-licenses/GFDL-1.3").read_text())
    other.write_text(" ".join(" ".join(topics.values()).split()))
    llama_cpp.on_text("perplexity", plain, text, "--kl-divergence-base", logits, *WINDOWS)
    llama_cpp.on_text("imatrix", plain, other, "-o", imatrix, *WINDOWS)
    misses = []
    for options, limit in (([], 0.9), (["--imatrix", str(imatrix)], 1.03)):
        ratios = []
        for scheme in SCHEMES:
            command = [sys.argv[1], "quantize", str(plain), str(ours), "--scheme", scheme]
            subprocess.run([*command, "--quiet", "--force", *options], check=True)
            llama_cpp.run("quantize", *options, plain, theirs, scheme)
            our, their = (llama_cpp.divergence(it, text, logits, *WINDOWS) for it in (ours, theirs))
            ratios.append(our / their)
            if scheme == "q4_k_m":
                sentence = llama_cpp.continuation(ours, "The capital of France is")
                print(repr(sentence), file=sys.stderr)
            cells = (model.split("/")[1], f"`{scheme}`", "yes" if options else "no")
            size = f"{ours.stat().st_size / 1e6:.1f}"
            print_row(*cells, size, f"{our:.4f}", f"{their:.4f}", f"{our / their:.2f}")
        if not (geometric_mean(ratios) <= limit and max(ratios) <= 1.1):
            misses.append(ratios)
    assert not misses, misses


def main() -> None:
    print_row("model", "scheme", "imatrix", "MB", "KL, lanecast", "KL, llama-quantize", "ratio")
    for model in MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            compare(model, Path(scratch))


main()
