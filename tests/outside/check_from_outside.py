"""Opens what the command writes with safetensors and NumPy, and compares it with ml_dtypes.

Usage: check_from_outside.py LANECAST MODEL_FOLDER
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

LANECAST, MODEL = sys.argv[1], Path(sys.argv[2])
TYPES: dict[str, Any] = {
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
}


def lanecast(*arguments: str | Path) -> str:
    run = subprocess.run([LANECAST, *arguments], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    return run.stdout


def assert_same(got: NDArray[Any], want: NDArray[Any], what: str) -> None:
    assert (got.dtype, got.shape) == (want.dtype, want.shape), what
    assert got.tobytes() == want.tobytes(), what


def check_model(scratch: Path, name: str) -> None:
    summary = json.loads(lanecast("convert", MODEL, scratch / name, "--to", name, "--json"))
    assert summary["values"] == 22_713_216
    assert summary["underflowed"] == (15 if name == "f16" else 0)
    original: Any = safe_open(MODEL / "model.safetensors", "numpy")
    converted: Any = safe_open(scratch / name / "model.safetensors", "numpy")
    assert converted.metadata() == original.metadata()
    assert converted.offset_keys() == original.offset_keys()
    for key in original.offset_keys():
        tensor = original.get_tensor(key)
        want = tensor.astype(TYPES[name]) if tensor.dtype.kind == "f" else tensor
        assert_same(converted.get_tensor(key), want, f"{key} as {name}")


def check_arrays(source: Path, target: Path) -> None:
    values = np.random.default_rng(0).normal(size=(7, 5, 3)).astype(np.float32)
    for array in (values, np.asfortranarray(values), np.array(values[0, 0, 0]), values[:0]):
        for stored, version in (("<f4", (1, 0)), (">f4", (2, 0)), (">f8", (3, 0)), ("<f2", (1, 0))):
            with source.open("wb") as file:
                np.lib.format.write_array(file, array.astype(stored), version)
            for name, dtype in TYPES.items():
                lanecast("convert", source, target, "--to", name, "--force")
                got = np.load(target).view(dtype) if name == "bf16" else np.load(target)
                assert_same(got, array.astype(stored).astype(dtype), f"{stored} as {name}")

    np.save(source, values.astype(ml_dtypes.bfloat16))
    lanecast("convert", source, target, "--from", "bf16", "--to", "f32", "--force")
    assert_same(np.load(target), values.astype(ml_dtypes.bfloat16).astype(np.float32), "from bf16")

    for name in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"):
        small = (values * 40).astype(getattr(ml_dtypes, f"float8_{name}"))
        np.save(source, values * 40)
        lanecast("convert", source, target, "--to", name, "--force")
        assert_same(np.load(target).view(small.dtype), small, f"to {name}")
        np.save(source, small)
        lanecast("convert", source, target, "--from", name, "--to", "f32", "--force")
        assert_same(np.load(target), small.astype(np.float32), f"from {name}")

    for stored in ("<i2", ">f8", "<c8", ">c16", "<U3", "<m8[s]", "|b1"):
        original = np.arange(5).astype(stored)
        np.save(source, original)
        lanecast("swap", source, target, "--force")
        assert_same(np.load(target), original.astype(original.dtype.newbyteorder()), stored)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name in TYPES:
            check_model(scratch, name)
        check_arrays(scratch / "in.npy", scratch / "out.npy")
    print(f"{LANECAST}: every tensor and array equals NumPy's and ml_dtypes' result")


main()
