"""Runs llvm-mca on the unrolled loop of each main conversion, and prints a Markdown table.

Usage: estimate.py FOLDER_WITH_ASSEMBLY
"""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

PAIRS = {
    "f32 to bf16": ("f32", "Bf16"),
    "f32 to f16": ("f32", "F16"),
    "bf16 to f32": ("Bf16", "f32"),
    "f16 to f32": ("F16", "f32"),
}
# Architecture, CPU model, backend, and values in one turn of its loop.
ROWS = [
    ("x86_64", "sapphirerapids", "Avx512", 64),
    ("x86_64", "sapphirerapids", "Avx512Bf16", 64),
    ("aarch64", "neoverse-n1", "Neon", 16),
    ("aarch64", "neoverse-v2", "Neon", 16),
    ("aarch64", "neoverse-v2", "NeonBf16", 16),
]


@cache
def assembly(architecture: str) -> str:
    with (Path(sys.argv[1]) / f"{architecture}.s").open() as file:
        text = subprocess.check_output(["llvm-cxxfilt-22"], stdin=file, text=True)
    return re.sub(r"lanecast(\[\w+\])?::(\w+::)*", "", text)


def hot_loop(architecture: str, backend: str, source: str, target: str) -> str | None:
    """The first loop of the kernel for cached data, without its labels and directives."""
    name = rf"with_features.*near<DefaultKernel<\w+<{backend}>, {source}, {target}>>"
    function = re.search(rf"(?m)^<.*{name}.*:\n((?s:.*?))\.Lfunc_end", assembly(architecture))
    if function is None:
        return None
    lines = [line for line in function[1].splitlines() if line.strip()]
    for end, line in enumerate(lines):
        label = line.split()[-1] + ":"
        if label in lines[:end]:
            loop = lines[lines.index(label) : end + 1]
            code = "\n".join(line for line in loop if re.match(r"\t[a-z]", line))
            # A jump back to shared code that returns is no loop.
            if "\tret" not in code:
                return code
    return None


def cycles(architecture: str, cpu: str, loop: str) -> float:
    command = ["llvm-mca-22", f"-mtriple={architecture}", f"-mcpu={cpu}", "-iterations=1000"]
    report = subprocess.check_output(command, input=loop, text=True)
    return int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / 1000


def main() -> None:
    print(f"| Model | Backend | {' | '.join(PAIRS)} |\n|{' --- |' * (2 + len(PAIRS))}")
    for architecture, cpu, backend, values in ROWS:
        loops = [hot_loop(architecture, backend, *pair) for pair in PAIRS.values()]
        cells = [
            f"{values / cycles(architecture, cpu, loop):.1f}" if loop else "same" for loop in loops
        ]
        print(f"| {cpu} | `{backend.lower()}` | {' | '.join(cells)} |")


main()
