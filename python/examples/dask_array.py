"""Converts an array that no worker could hold to f16, block by block.

Usage: dask_array.py IN OUT [SCHEDULER]
IN and OUT are folders of `dask.array.to_npy_stack`. With no scheduler, two local workers are started.
"""

import sys

import dask.array as da
import numpy as np
from dask.distributed import Client

import lanecast


def main(source: str, target: str, scheduler: str | None = None) -> None:
    local = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": "400MB",
        "dashboard_address": None,
    }
    with Client(scheduler) if scheduler else Client(**local):
        array = da.from_npy_stack(source)
        da.to_npy_stack(target, array.map_blocks(lanecast.convert, "f16", dtype=np.float16))


if __name__ == "__main__":
    main(*sys.argv[1:])
