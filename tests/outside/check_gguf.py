"""The command on GGUF files, against llama.cpp and the package gguf. It takes the command's path."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
from gguf_models import random_llama
from safetensors.numpy import load_file

SCHEMES = ["q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_k_s", "q4_0", "iq4_xs", "q3_k_m", "q2_k"]
# Layers, width, inner width, experts, and heads that share their values.
MODELS = {
    "dense": (16, 256, 256, 0, 4),
    "eight experts": (2, 256, 256, 8, 1),
    "fallbacks": (9, 128, 72, 3, 2),
    "large": (80, 64, 32, 0, 2),
}
# llama-perplexity gives no mean for fewer than 100 tokens, and counts half of each window.
SHORT = ("-c", "64", "--chunks", "4")
TEXT = Path(__file__)


def lanecast(*arguments):
    force = ["--force"] * (arguments[0] != "diff")
    subprocess.run([sys.argv[1], *arguments, "--quiet", *force], check=True, stderr=subprocess.PIPE)


def tensors(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def types(path):
    """The package gguf takes seconds to list a file."""
    listed = json.loads(subprocess.check_output([sys.argv[1], "inspect", path, "--json"]))
    rows = {row["name"]: (row["dtype"], row["shape"]) for row in listed["tensors"]}
    return rows, listed["gguf"]["metadata"]["general.file_type"]


def schemes(folder, name):
    """Each has llama-quantize's types, runs, and stays about as close to the plain model."""
    plain, ours, theirs, logits, imatrix = (folder / f"{it}.gguf" for it in "abcde")
    random_llama(plain, *MODELS[name])
    llama_cpp.on_text("perplexity", plain, TEXT, "--kl-divergence-base", logits, *SHORT)
    llama_cpp.on_text("imatrix", plain, TEXT, "-o", imatrix, *SHORT)
    measured = [(scheme, ["--imatrix", imatrix]) for scheme in ("q4_0", "iq4_xs")]
    for scheme, options in [(scheme, []) for scheme in SCHEMES] + measured:
        lanecast("quantize", plain, ours, "--scheme", scheme, *options)
        if name == "fallbacks" and scheme in ("q8_0", "q4_0"):
            # In these, llama-quantize fails on a width that 32 does not divide.
            llama_cpp.on_text("perplexity", ours, TEXT, *SHORT)
            continue
        llama_cpp.run("quantize", *options, plain, theirs, scheme)
        assert types(ours) == types(theirs), scheme
        if name in ("dense", "eight experts"):
            our, their = (llama_cpp.divergence(it, TEXT, logits, *SHORT) for it in (ours, theirs))
            assert our < 2 * their + 1e-4, (scheme, our, their)


def reading(folder):
    """What llama-quantize wrote has the values that the package gguf reads, and runs once it is plain."""
    plain, theirs, back, values = (folder / it for it in ("a.gguf", "b.gguf", "c.gguf", "d.sft"))
    random_llama(plain, 2, 256, 256, 2)
    for scheme in (
        "q4_0",
        "q4_1",
        "q5_0",
        "q5_1",
        "q2_k",
        "q5_k_m",
        "iq4_nl",
        "iq4_xs",
        "mxfp4_moe",
    ):
        llama_cpp.run("quantize", plain, theirs, scheme)
        lanecast("dequantize", theirs, values, "--to", "f32")
        lanecast("dequantize", theirs, back)
        singles, halves = load_file(values), tensors(back)
        for name, tensor in tensors(theirs).items():
            wanted = gguf.dequantize(tensor.data, tensor.tensor_type)
            assert (singles[name].shape, singles[name].tobytes()) == (
                wanted.shape,
                wanted.tobytes(),
            )
            assert np.array_equal(halves[name].data, wanted.astype(halves[name].data.dtype)), name
    for to in ("bf16", "f32"):
        lanecast("convert", back, plain, "--to", to)
        assert types(plain)[0]["blk.0.ffn_up_exps.weight"][0] == to
        llama_cpp.on_text("perplexity", plain, TEXT, *SHORT)


def splits(folder):
    """Each tool joins what the other has split, and llama.cpp runs our set."""
    plain, joined = folder / "a.gguf", folder / "joined.gguf"
    random_llama(plain, 4, 256, 256)
    llama_cpp.run("gguf-split", "--split-max-size", "1M", plain, folder / "theirs")
    lanecast("convert", plain, folder / "ours.gguf", "--max-shard-size", "1MB")
    ours, theirs = (sorted(folder.glob(f"{whose}-*")) for whose in ("ours", "theirs"))
    assert len(ours) > 2 and [list(tensors(it)) for it in ours] == [
        list(tensors(it)) for it in theirs
    ]
    llama_cpp.run("gguf-split", "--merge", ours[0], joined)
    lanecast("diff", plain, joined, "--tolerance", "0")
    llama_cpp.on_text("perplexity", ours[0], TEXT, *SHORT)
    lanecast("convert", theirs[0], joined)
    assert joined.read_bytes() == plain.read_bytes()


def byte_order(folder):
    plain, little, big = (folder / f"{it}.gguf" for it in "abc")
    random_llama(plain, 2, 256, 256)
    for scheme in ("q4_0", "q8_0", "q4_k_m"):
        llama_cpp.run("quantize", plain, little, scheme)
        lanecast("swap", little, big)
        script = [sys.executable, "-m", "gguf.scripts.gguf_convert_endian", little, "big"]
        subprocess.run(script, input=b"YES", capture_output=True, check=True)
        assert big.read_bytes() == little.read_bytes(), scheme


def main():
    checks = [(reading,), (splits,), (byte_order,), *((schemes, name) for name in MODELS)]
    for check, *arguments in checks:
        print(check.__name__, *arguments, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            check(Path(scratch), *arguments)


main()
