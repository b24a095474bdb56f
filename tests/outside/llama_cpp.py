"""Runs llama.cpp's programs, which must be on the PATH."""

import os
import re
import subprocess
from pathlib import Path

THREADS = str(len(os.sched_getaffinity(0)))


def run(program: str, *arguments: str | Path) -> str:
    command = [f"llama-{program}", *arguments]
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    output = (done.stdout + done.stderr).decode(errors="replace")
    assert done.returncode == 0, output[-2000:]
    return output


def on_text(program: str, model: Path, text: Path, *options: str | Path) -> str:
    return run(program, "-m", model, "-f", text, "-t", THREADS, *options)


def divergence(model: Path, text: Path, logits: Path, *options: str) -> float:
    """The mean KL divergence from the `logits` of the plain model."""
    arguments = ("--kl-divergence-base", logits, "--kl-divergence", *options)
    # The program can end before its logging thread has printed the result.
    outputs = (on_text("perplexity", model, text, *arguments) for _ in range(10))
    found = (re.search(r"Mean\s+KLD:\s*(\S+) ", output) for output in outputs)
    return float(next(filter(None, found))[1])


def continuation(model: Path, prompt: str) -> str:
    options = ("-p", prompt, "-n", "12", "--temp", "0", "-t", THREADS, "-no-cnv", "--no-warmup")
    command = ["llama-completion", "-m", str(model), *options]
    return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).strip()
