"""Times the Python package, NumKong, PyTorch and NumPy on the same arrays, each with its default threads.

Prints tab-separated GB/s.
"""

import statistics
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import block_peers
import call_peers
import ml_dtypes
import numkong
import numpy as np
import torch
from numpy.typing import NDArray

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

Call = Callable[[], object]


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


def median_seconds(calls: dict[str, Call], rounds: int, repeats: int) -> dict[str, float]:
    """The contenders take turns, so that a noisy machine disturbs them alike."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            # The last contender's threads may still be spinning, and this one's must wake.
            time.sleep(0.02)
            samples[name].append(min(timeit.repeat(call, number=repeats, repeat=2)) / repeats)
    return {name: statistics.median(times) for name, times in samples.items()}


def main() -> None:
    print("operation\tvalues\tdata\tcontender\tGB/s")
    for source, target in PAIRS:
        # The peers take up to a hundred times as long over 8 bits.
        sizes = [(L2, 9, 20)] if "e4m3" in (source, target) else [(L2, 15, 500), (HUGE, 3, 1)]
        if (source, target) == PAIRS[0]:
            sizes.insert(0, (32, 15, 3000))
        for count, rounds, repeats in sizes:
            calls, arrays = contenders(source, target, count)
            moved = sum(array.nbytes for array in arrays)
            for name, seconds in median_seconds(calls, rounds, repeats).items():
                speed = moved / seconds / 1e9
                print(f"{source} to {target}\t{count}\tweights\t{name}\t{speed:.4f}", flush=True)
    for operation, moved, calls in block_peers.cases():
        for name, seconds in median_seconds(calls, 3, 1).items():
            count, speed = block_peers.SIDE**2, moved / seconds / 1e9
            print(f"blocks, {operation}\t{count}\tweights\t{name}\t{speed:.3f}", flush=True)
    for label, count, moved, ours, theirs in call_peers.cases():
        rounds, repeats = (7, 1) if count > 1 << 22 else (15, min(2000, 1 + 200_000_000 // moved))
        for name, seconds in median_seconds(
            {"lanecast": ours, "peer": theirs}, rounds, repeats
        ).items():
            speed = moved / seconds / 1e9
            print(f"against {label}\t{count}\tweights\t{name}\t{speed:.4f}", flush=True)


main()
