"""Converts all-MiniLM-L6-v2's weights, and compares the digests with those in docs/numerics.md.

Usage: check_digests.py MODEL_SAFETENSORS [PROGRAM]
PROGRAM takes a type's name and converts standard input. Without one, the Python package does.
"""

import re
import subprocess
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open


def main(path: str, program: str | None = None) -> None:
    manual = (Path(__file__).parents[2] / "docs/numerics.md").read_text()
    [digests] = re.findall(r"all-MiniLM-L6-v2 \| \S+ \| (\w+) \| (\w+) \|", manual)
    model: Any = safe_open(path, "numpy")
    tensors = [model.get_tensor(name) for name in model.offset_keys()]
    weights = np.concatenate([tensor.ravel() for tensor in tensors if tensor.dtype == np.float32])
    for name, digest in zip(("bf16", "f16"), digests):
        if program:
            converted = subprocess.check_output([program, name], input=weights.tobytes())
        else:
            import lanecast

            converted = lanecast.convert(weights, name).tobytes()
        assert f"{zlib.crc32(converted):08x}" == digest, name
    print(f"{program or 'the Python package'} gives the digests {digests}")


main(*sys.argv[1:])
