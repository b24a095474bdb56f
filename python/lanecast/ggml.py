"""The quantised blocks of ggml and GGUF. These functions stand in for those of the package `gguf`.

>>> import numpy
>>> blocks = quantize(numpy.full((2, 64), -4.0), "q4_0")
>>> blocks.shape, dequantize(blocks, "q4_0")[0, :2].tolist()
((2, 36), [-4.0, -4.0])
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import ml_dtypes
import numpy as np

from ._native import convert, dequantize_ggml, quantize_ggml

if TYPE_CHECKING:
    from ._native import _Dtype

__all__ = ["dequantize", "quantize"]

# The plain floats that `gguf` takes too, by ggml's number and by its name.
_PLAIN: dict[int | str, str] = {0: "float32", 1: "float16", 30: "bfloat16"}
_PLAIN |= {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}


def dequantize(
    data: Any,
    qtype: int | str,
    dtype: _Dtype = "f32",
    *,
    out: Any = None,
    backend: str | None = None,
    threads: int | None = None,
) -> Any:
    """Reads blocks. Each value is the f32 that ggml gives, converted to `dtype`.

    data: uint8, whose last axis holds a row's blocks. A tensor gives a tensor.
    qtype: a name in any case, such as "q4_k", or ggml's number, such as a `GGMLQuantizationType`.
    dtype, out, backend, threads: as for `lanecast.convert`.
    """
    if plain := _plain_type(qtype):
        return convert(_viewed(data, plain), dtype, out=out, backend=backend, threads=threads)
    return dequantize_ggml(data, qtype, dtype, out, backend, threads)


def quantize(
    x: Any,
    qtype: int | str,
    *,
    importance: Any = None,
    backend: str | None = None,
    threads: int | None = None,
) -> Any:
    """Returns the blocks of `x` as uint8, and searches for the scales with the least error.

    A NaN, or a value beyond the type's reach, raises ValueError. As in `gguf`, F32 and F16 give floats.

    x: floats, whose last axis is whole blocks.
    importance: an array with a float for each column, which weighs that column's error.
    qtype, backend, threads: as for `dequantize`.
    """
    if not (plain := _plain_type(qtype)):
        return quantize_ggml(x, qtype, importance, backend, threads)
    result = convert(x, plain, backend=backend, threads=threads)
    if plain != "bfloat16":
        return result
    *rows, columns = result.shape or (1,)
    return _viewed(result.reshape(-1), "uint8").reshape(*rows, 2 * columns)


def _plain_type(qtype: int | str) -> str | None:
    return _PLAIN.get(qtype.upper() if isinstance(qtype, str) else qtype)


def _viewed(array: Any, name: str) -> Any:
    torch = sys.modules.get("torch")
    if torch and isinstance(array, torch.Tensor):
        return array.view(getattr(torch, name))
    array = memoryview(array) if isinstance(array, bytes) else array
    return np.asarray(array).view(getattr(ml_dtypes, name, name))
