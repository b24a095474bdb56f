"""Times the command on PyTorch's files, .npz and GGUF, beside safetensors and llama-quantize.

Usage: PYTHONPATH=tests/outside containers.py LANECAST
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from gguf_models import published, random_llama
from llama_cpp import THREADS
from safetensors.torch import save_file
from timing import Command, medians, print_row, scratch_folder

LANECAST = sys.argv[1]


def archives(folder: Path, output: Path) -> dict[str, Command]:
    tensors = {str(n): torch.randn(8192, 4096) * 0.02 for n in range(8)}
    save_file(tensors, folder / "a.safetensors")
    torch.save(tensors, folder / "a.pt")
    torch.save({name: x.T for name, x in tensors.items()}, folder / "b.pt")
    np.savez_compressed(folder / "a.npz", tensors["0"].numpy())
    np.savez_compressed(folder / "b.npz", tensors["0"].numpy().T)
    inputs = {
        "1,074 MB of safetensors": "a.safetensors",
        "the same, from PyTorch's file": "a.pt",
        "the same, all transposed": "b.pt",
        "134 MB in a deflated .npz": "a.npz",
        "the same, in Fortran order": "b.npz",
    }
    return {
        f"{name}, to bf16": [LANECAST, "convert", folder / file, output, "--to", "bf16"]
        for name, file in inputs.items()
    }


def ggufs(folder: Path, output: Path) -> dict[str, Command]:
    large, gpt2, small = (folder / f"{name}.gguf" for name in "abc")
    random_llama(large, 12, 2048, 5632, shared_heads=4)
    published(gpt2, "openai-community/gpt2")
    subprocess.run([LANECAST, "quantize", large, small, "--scheme", "q4_k_m", "-q"], check=True)
    jobs: dict[str, Command] = {}
    for name, model in (("1,084 MB of GGUF", large), ("GPT-2's GGUF", gpt2)):
        jobs[f"{name}, to q4_k_m"] = [LANECAST, "quantize", model, output, "--scheme", "q4_k_m"]
        jobs[f"{name}, llama-quantize"] = ["llama-quantize", model, output, "q4_k_m", THREADS]
    return jobs | {"q4_k_m, back to 1,084 MB": [LANECAST, "dequantize", small, output]}


def main() -> None:
    with scratch_folder() as folder:
        print_row("job", "seconds", "peak MiB")
        for jobs, output in ((archives, folder / "out.safetensors"), (ggufs, folder / "out.gguf")):
            for name, cells in medians(jobs(folder, output), output, rounds=3).items():
                print_row(name, *cells)


main()
