"""Times the command beside `cp` and `sync`, and prints tab-separated seconds and peak memory.

Usage: command.py LANECAST GPT2_SAFETENSORS
"""

import json
import subprocess
import sys
from pathlib import Path

from timing import copy_and_sync, print_medians, scratch_folder

LANECAST, GPT2 = sys.argv[1], Path(sys.argv[2])


def write_model(path: Path, tensors: int, content: bytes) -> Path:
    size = len(content)
    header = {
        f"layer.{i}": {
            "dtype": "F32",
            "shape": [size // 4],
            "data_offsets": [i * size, (i + 1) * size],
        }
        for i in range(tensors)
    }
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(content for _ in range(tensors))
    return path


def main() -> None:
    with scratch_folder() as scratch:
        output = scratch / "out.safetensors"
        with GPT2.open("rb") as file:
            file.seek(8 + int.from_bytes(file.read(8), "little") + (100 << 20))
            weights = file.read(4_000_000)
        inputs = {
            "GPT-2 (548 MB) to bf16": GPT2,
            "200 MB to bf16": write_model(scratch / "small.safetensors", 50, weights),
            "2,000 MB to bf16": write_model(scratch / "large.safetensors", 500, weights),
            "100,000 tiny tensors": write_model(
                scratch / "many.safetensors", 100_000, weights[:64]
            ),
        }
        jobs = {"GPT-2, cp and sync": copy_and_sync(GPT2, output)}
        for name, path in inputs.items():
            jobs[name] = [LANECAST, "convert", path, output, "--to", "bf16"]
        halved = scratch / "gpt2-bf16.safetensors"
        subprocess.run([LANECAST, "convert", GPT2, halved, "--to", "bf16", "-q"], check=True)
        jobs["GPT-2, `--dry-run`"] = [*jobs["GPT-2 (548 MB) to bf16"], "--dry-run"]
        jobs["GPT-2, `inspect`"] = [LANECAST, "inspect", GPT2]
        jobs["GPT-2, `diff` with its bf16"] = [LANECAST, "diff", GPT2, halved]
        print_medians(jobs, output)


main()
