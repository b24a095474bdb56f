"""Dequantises a model folder in eight parts, on workers that share a file system.

Usage: dask_checkpoint.py IN OUT [SCHEDULER]
With no scheduler, two local workers are started.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from dask.distributed import Client

PARTS = 8


def dequantize(number: int, source: Path, scratch: Path) -> Path:
    # A worker may be lost and its task run again, so each try has a folder of its own.
    part = Path(tempfile.mkdtemp(dir=scratch)) / "part"
    command = [sys.executable, "-m", "lanecast", "dequantize", str(source), str(part), "--quiet"]
    subprocess.run([*command, "--part", f"{number}/{PARTS}"], check=True)
    return part


def main(source: str, target: str, scheduler: str | None = None) -> None:
    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory(dir=Path(target).resolve().parent) as scratch,
        Client(scheduler) if scheduler else Client(**local) as client,
    ):
        paths = {"source": Path(source).resolve(), "scratch": Path(scratch)}
        whole, *others = client.gather(client.map(dequantize, range(1, PARTS + 1), **paths))
        for part in others:
            shutil.copytree(part, whole, copy_function=os.rename, dirs_exist_ok=True)
        whole.rename(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
