"""The examples, on local clusters of two worker processes."""

import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import torch
from safetensors.torch import save_file

import lanecast

EXAMPLES = Path(__file__).parents[1] / "examples"


def python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, timeout=600)


def test_an_array_beyond_a_workers_memory(tmp_path):
    array = da.random.default_rng(0).random((128, 1 << 20), np.float32, chunks=(4, -1))
    assert array.nbytes > 500e6
    da.to_npy_stack(tmp_path / "in", array)
    python(EXAMPLES / "dask_array.py", tmp_path / "in", tmp_path / "out")
    got, want = (
        da.from_npy_stack(tmp_path / "out").compute(),
        lanecast.convert(array.compute(), "f16"),
    )
    assert got.dtype == want.dtype and np.array_equal(got.view("u2"), want.view("u2"))


def test_a_checkpoint_in_parts(tmp_path):
    plain, fp8, single, spread = (tmp_path / name for name in ("plain", "fp8", "single", "spread"))
    (plain / "docs").mkdir(parents=True)
    for name in ("config.json", "docs/a.json", "docs/b.json"):
        (plain / name).write_text("{}")
    for shard in range(1, 10):
        save_file(
            {f"{shard}.w1.weight": torch.randn(128 * shard, 128)}, plain / f"{shard}.safetensors"
        )
    python("-m", "lanecast", "quantize", plain, fp8, "--scheme", "fp8-block")
    python("-m", "lanecast", "dequantize", fp8, single)
    python(EXAMPLES / "dask_checkpoint.py", fp8, spread)
    got, want = (
        {path.relative_to(root): path.read_bytes() for path in root.rglob("*.*")}
        for root in (spread, single)
    )
    assert len(want) == 12 and got == want
    assert len(list(tmp_path.iterdir())) == 4
