"""Runs the examples on some pages of the manual, all in one folder that holds a tiny model.

Usage: check_manual.py LANGUAGE[,LANGUAGE]... PAGE...
The programs come from the PATH. Rust needs LANECAST_RLIB, and C needs CMAKE_PREFIX_PATH.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from gguf_models import random_llama
from safetensors.numpy import save_file

# By the tag of a code block. `rust` is a doctest, and `bash` builds or installs lanecast itself.
LANGUAGES = {"sh": "sh", "python": "python", "py": "python", "rust,no_run": "rust", "c": "c"}
NOT_RUN = {"rust", "bash", "cmake", "toml", "text"}
# As in SmolLM2, which readers are likely to try, 128 does not divide the width and the head is tied.
WIDTH = 192


def write_inputs() -> None:
    """The files that the examples read: Llamas with random weights, and two of big-endian floats."""
    random = np.random.default_rng(0)
    matrices = [f"self_attn.{name}_proj" for name in "qkvo"]
    matrices += [f"mlp.{name}_proj" for name in ("gate", "up", "down")]
    matrices = [*(f"model.layers.0.{name}" for name in matrices), "model.embed_tokens"]
    norms = ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]
    tensors = {name: random.normal(0, 0.02, (WIDTH, WIDTH)) for name in matrices}
    tensors |= {f"model.{name}": np.ones(WIDTH) for name in norms}
    config = {"model_type": "llama", "dtype": "float32", "tie_word_embeddings": True}
    config |= dict.fromkeys(["vocab_size", "hidden_size", "intermediate_size"], WIDTH)
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    Path("model").mkdir()
    Path("model/config.json").write_text(json.dumps(config))
    weights = {f"{name}.weight": tensor.astype(np.float32) for name, tensor in tensors.items()}
    save_file(weights, "model/model.safetensors", {"format": "pt"})
    random_llama(Path("model-f16.gguf"), 1, 256, 256)
    np.save("big-endian.npy", np.arange(8, dtype=">f4"))
    np.arange(8, dtype=">f4").tofile("trace.bin")


def call(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")


def run(language: str, blocks: dict[str, list[str]]) -> None:
    """A page's shell blocks are one script, as are its Python blocks. Any other is a program."""
    if language == "sh":
        call("bash", "-euo", "pipefail", "-c", "".join(blocks["sh"]))
    elif language == "python":
        Path("example.py").write_text("".join(blocks["python"]))
        call("python", "example.py")
    elif language == "rust":
        library = Path(os.environ["LANECAST_RLIB"])
        for block in blocks["rust"]:
            Path("example.rs").write_text(block)
            paths = [f"--extern=lanecast={library}", f"-L{library.parent}"]
            call("rustc", "--edition=2024", "-Dwarnings", *paths, "example.rs")
            call("./example")
    else:
        Path("CMakeLists.txt").write_text(*blocks["cmake"])
        for number, block in enumerate(blocks["c"]):
            Path("program.c").write_text(block)
            call("cmake", "-B", str(number), "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wextra -Werror")
            call("cmake", "--build", str(number))
            call(f"{number}/program")


def read_blocks(page: Path) -> dict[str, list[str]]:
    blocks = defaultdict(list)
    fenced = re.compile(r"^```(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
    for tag, code in fenced.findall(page.read_text()):
        assert tag in LANGUAGES or tag in NOT_RUN, f"{page} has a block tagged '{tag}'"
        if tag in LANGUAGES or tag == "cmake":
            blocks[LANGUAGES.get(tag, tag)].append(code)
    return blocks


def main(languages: str, *pages: str) -> None:
    examples, ran = {page: read_blocks(Path(page)) for page in pages}, set()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_inputs()
        for page, blocks in examples.items():
            for language in filter(blocks.get, languages.split(",")):
                run(language, blocks)
                ran.add(language)
                print(f"{Path(page).name}: ran {len(blocks[language])} in {language}")
    assert ran == set(languages.split(",")), f"only {ran} had examples"


main(*sys.argv[1:])
