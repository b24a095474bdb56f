"""Fast, bit-exact conversions between f64, f32, f16, bf16, FP8 and FP4, and byte swaps.

The functions take NumPy arrays with the types of ml_dtypes, torch tensors, buffers, and anything
else on the CPU that has `__dlpack__`. `safe_open` and `load` read a model as plain floats, even if
it is quantised.

>>> import lanecast, numpy
>>> lanecast.convert(numpy.array([0.1, 1e6]), "f16", saturate=True).tolist()
[0.0999755859375, 65504.0]
"""

from . import _mapping as _mapping  # A call must import nothing, or a fork could find it halfway.
from . import ggml
from ._checkpoint import load, safe_open
from ._native import (
    Report,
    backends,
    convert,
    convert_with_report,
    decode_samples,
    dequantize,
    encode_samples,
    quantize,
    swap_bytes,
)
from ._native import __version__ as __version__

__all__ = [
    "Report",
    "backends",
    "convert",
    "convert_with_report",
    "decode_samples",
    "dequantize",
    "encode_samples",
    "ggml",
    "load",
    "quantize",
    "safe_open",
    "swap_bytes",
]
