"""Times the Python package, NumKong, PyTorch and NumPy on the same arrays, each with its default threads.

Prints tab-separated GB/s.
"""

from functools import partial
from typing import Any

import block_peers
import call_peers
import ml_dtypes
import numkong
import numpy as np
import torch
from numpy.typing import NDArray
from timing import Call, median_seconds, print_row

import lanecast

TYPES: dict[str, tuple[Any, Any]] = {
    "f32": (np.float32, torch.float32),
    "f16": (np.float16, torch.float16),
    "bf16": (ml_dtypes.bfloat16, torch.bfloat16),
    "e4m3": (ml_dtypes.float8_e4m3fn, torch.float8_e4m3fn),
}
PAIRS = [("f32", "bf16"), ("f32", "f16"), ("bf16", "f32"), ("f16", "f32")]
PAIRS += [(wide, "e4m3") for wide in ("f32", "bf16", "f16")]
PAIRS += [("e4m3", wide) for wide in ("f32", "bf16", "f16")]
L2, HUGE = 1 << 16, 1 << 27


def aligned(count: int, name: str, offset: int) -> NDArray[Any]:
    """An array at `offset` bytes into a page, as in the Rust benchmarks."""
    size = count * np.dtype(TYPES[name][0]).itemsize
    storage = np.ones(size + 8192, np.uint8)
    start = -storage.ctypes.data % 4096 + offset
    array: NDArray[Any] = storage[start : start + size].view(TYPES[name][0])
    return array


def contenders(source: str, target: str, count: int) -> tuple[dict[str, Call], list[NDArray[Any]]]:
    src, dst = aligned(count, source, 0), aligned(count, target, 2048)
    pattern = np.random.default_rng(1).normal(0, 0.02, min(count, L2))
    src.reshape(-1, pattern.size)[:] = pattern.astype(src.dtype)
    sides = ((src, source), (dst, target))

    kong = [numkong.from_pointer(a.ctypes.data, (count,), name) for a, name in sides]
    tensors = [torch.from_numpy(a.view(np.uint8)).view(TYPES[name][1]) for a, name in sides]
    calls: dict[str, Call] = {
        "lanecast": partial(lanecast.convert, src, dst.dtype, out=dst),
        "lanecast, tensors": partial(
            lanecast.convert, tensors[0], tensors[1].dtype, out=tensors[1]
        ),
        "NumKong": partial(numkong.astype, kong[0], target, out=kong[1]),
        "PyTorch": partial(tensors[1].copy_, tensors[0]),
        "NumPy, ml_dtypes": partial(np.copyto, dst, src, casting="unsafe"),
    }
    want = src[-L2:].astype(dst.dtype).tobytes()
    for name, call in calls.items():
        dst[-L2:] = 0
        call()
        assert dst[-L2:].tobytes() == want, f"{name} gives other results"
    return calls, [src, dst]


def compare(operation: str, count: int, moved: int, calls: dict[str, Call], *effort: int) -> None:
    for name, seconds in median_seconds(calls, *effort).items():
        print_row(operation, count, "weights", name, f"{moved / seconds / 1e9:.4f}")


def main() -> None:
    print_row("operation", "values", "data", "contender", "GB/s")
    for source, target in PAIRS:
        # The peers take up to a hundred times as long over 8 bits.
        sizes = [(L2, 9, 20)] if "e4m3" in (source, target) else [(L2, 15, 500), (HUGE, 3, 1)]
        if (source, target) == PAIRS[0]:
            sizes.insert(0, (32, 15, 3000))
        for count, *effort in sizes:
            calls, arrays = contenders(source, target, count)
            moved = sum(array.nbytes for array in arrays)
            compare(f"{source} to {target}", count, moved, calls, *effort)
    for operation, moved, calls in block_peers.cases():
        compare(f"blocks, {operation}", block_peers.SIDE**2, moved, calls, 3, 1)
    for label, count, moved, ours, theirs in call_peers.cases():
        effort = [7, 1] if count > 1 << 22 else [15, min(2000, 1 + 200_000_000 // moved)]
        compare(f"against {label}", count, moved, {"lanecast": ours, "peer": theirs}, *effort)


main()
