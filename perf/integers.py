"""Times each layout of integers and tables: `dequantize` beside `cp` and `sync` of its output, and
a read into memory beside the layout's own tool.

Usage: integers.py LANECAST
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import packers
import torch
from timing import (
    Command,
    copy_and_sync,
    measure,
    medians,
    print_row,
    scratch_folder,
    seconds_to_load,
)
from torch import Tensor

import lanecast

LANECAST = sys.argv[1]
SQUARE, LARGE = (4096, 4096), (28672, 8192)
OUTPUT_BYTES = 1_300_000_000
Packer = Callable[[Tensor], packers.Packed]
INT4 = partial(packers.compressed_tensors, num_bits=4)
INT8 = partial(packers.compressed_tensors, num_bits=8, strategy="channel")
GPTQ = partial(packers.gptq, bits=4, group_size=128, sym=False, desc_act=False)
LAYOUTS: list[tuple[str, tuple[int, int], Packer]] = [
    ("compressed-tensors, 4 bits in 32s", SQUARE, partial(INT4, group_size=32)),
    (
        "compressed-tensors, 4 bits in 128s, asymmetric",
        SQUARE,
        partial(INT4, group_size=128, symmetric=False),
    ),
    ("compressed-tensors, 8 bits by row", SQUARE, INT8),
    ("NF4", SQUARE, partial(packers.bitsandbytes_4bit, kind="nf4")),
    ("NF4, nested", SQUARE, partial(packers.bitsandbytes_4bit, kind="nf4", nested=True)),
    ("bitsandbytes' FP4", SQUARE, partial(packers.bitsandbytes_4bit, kind="fp4")),
    ("LLM.int8", SQUARE, packers.bitsandbytes_int8),
    ("GPTQ, 2 bits", SQUARE, partial(GPTQ, bits=2)),
    ("GPTQ, 3 bits", SQUARE, partial(GPTQ, bits=3)),
    ("GPTQ, 4 bits", SQUARE, GPTQ),
    ("GPTQ, 8 bits", SQUARE, partial(GPTQ, bits=8)),
    ("GPTQ, 4 bits, shuffled", SQUARE, partial(GPTQ, desc_act=True)),
    ("GPTQ, 4 bits, shuffled, 28,672 × 8,192", LARGE, partial(GPTQ, desc_act=True)),
    ("AWQ", SQUARE, packers.awq),
    ("AWQ, 8,192 × 28,672", LARGE[::-1], packers.awq),
]


def milliseconds(read: Callable[[], object]) -> float:
    return 1000 * seconds_to_load(read)


def in_memory(packed: packers.Packed, source: Path) -> list[str]:
    """Each gives a new contiguous matrix, in the type that the tool gives."""
    theirs = packed.dequantize().contiguous()
    with lanecast.safe_open(source, "torch", dtype=theirs.dtype) as model:
        assert torch.equal(model.get_tensor("0.weight"), theirs)
        our_time = milliseconds(partial(model.get_tensor, "0.weight"))
    their_time = milliseconds(lambda: packed.dequantize().contiguous())
    return [f"{our_time:.1f}", f"{their_time:.1f}", f"{their_time / our_time:.1f}"]


def on_disk(source: Path) -> list[str]:
    plain, output = source.with_name("plain"), source.with_name("output")
    measure([LANECAST, "dequantize", source, plain], plain)
    jobs: dict[str, Command] = {"ours": [LANECAST, "dequantize", source, output]}
    (ours, peak), (copy, _) = medians(
        jobs | {"copy": copy_and_sync(plain, output)}, output, 3
    ).values()
    return [ours, copy, peak]


def main() -> None:
    print_row(
        "layout", "dequantize, s", "cp and sync, s", "peak MiB", "read, ms", "its tool, ms", "ratio"
    )
    for name, shape, pack in LAYOUTS:
        torch.manual_seed(1)
        packed = pack(torch.empty(shape, dtype=torch.bfloat16).normal_(std=0.02))
        with scratch_folder() as scratch:
            source, weights = scratch / "packed", -(-OUTPUT_BYTES // (2 * shape[0] * shape[1]))
            packed.save(source, *map(str, range(weights)))
            cells = *on_disk(source), *in_memory(packed, source)
        print_row(name, *cells)


main()
