"""Times ggml's blocks beside libggml-base and the package gguf, after a check that all agree.

Takes the path of libggml-base. The speeds are billions of values a second, on one thread and in L2.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from timing import best_seconds, print_row

import lanecast
from lanecast.ggml import dequantize, quantize

NAMES = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4 NVFP4"
ROWS, COLUMNS = 128, 1024
GGML = ctypes.CDLL(sys.argv[1])


def address(array: NDArray[Any]) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def ggml_reading(name: str, data: NDArray[Any], out: NDArray[Any]) -> Callable[[], object]:
    read = getattr(GGML, "dequantize_row_" + name.lower().replace("_k", "_K"))
    return partial(read, address(data), address(out), ctypes.c_int64(out.size))


def ggml_writing(qtype: int, x: NDArray[Any], data: NDArray[Any]) -> Callable[[], object]:
    extents = map(ctypes.c_int64, (0, ROWS, COLUMNS))
    return partial(GGML.ggml_quantize_chunk, int(qtype), address(x), address(data), *extents, None)


def speed(call: Callable[[], object]) -> float:
    return ROWS * COLUMNS / best_seconds(call) / 1e9


def row(name: str, x: NDArray[Any]) -> list[str]:
    qtype, out = gguf.GGMLQuantizationType[name], np.empty_like(x)
    data = np.empty(gguf.quant_shape_to_byte_shape(x.shape, qtype), np.uint8)
    noise = np.random.default_rng(2).integers(0, 256, data.shape, np.uint8)
    ggml_writing(qtype, x, data)()
    for blocks in (noise, data):
        ggml_reading(name, blocks, out)()
        ours = dequantize(blocks, qtype)
        assert ((ours.view("u4") == out.view("u4")) | np.isnan(ours) & np.isnan(out)).all(), name
    their_error = np.linalg.norm(out - x)

    backends = [None, "avx2" if "avx2" in lanecast.backends() else None]
    read = partial(dequantize, data, qtype, threads=1)
    best, narrow = (speed(partial(read, out=out, backend=it)) for it in backends)
    halves = speed(partial(read, "f16", out=out.astype("f2")))
    theirs, package = (
        speed(ggml_reading(name, data, out)),
        speed(partial(gguf.dequantize, data, qtype)),
    )
    cells = [f"{it:.1f}" for it in (best, halves, best / theirs, narrow / theirs, best / package)]
    if name.endswith("FP4"):
        return [*cells, "", "", "", ""]
    best, narrow = (speed(partial(quantize, x, qtype, threads=1, backend=it)) for it in backends)
    theirs = speed(ggml_writing(qtype, x, data))
    error = np.linalg.norm(dequantize(quantize(x, qtype), qtype) - x) / their_error
    return [*cells, *(f"{it:.2f}" for it in (best, best / theirs, narrow / theirs)), f"{error:.3f}"]


def main() -> None:
    x = np.random.default_rng(1).normal(0, 0.02, (ROWS, COLUMNS)).astype(np.float32)
    print_row(
        "type",
        "read to f32",
        "to f16",
        "÷ ggml",
        "`avx2` ÷ ggml",
        "÷ gguf",
        "write",
        "÷ ggml",
        "`avx2` ÷ ggml",
        "RMS error ÷ ggml's",
    )
    for name in NAMES.split():
        print_row(name, *row(name, x))


main()
