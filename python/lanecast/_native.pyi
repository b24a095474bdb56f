from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, SupportsFloat, TypeAlias, TypeVar, final, overload

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Buffer, Self

__all__ = [
    "OpenModel",
    "Report",
    "__version__",
    "backends",
    "convert",
    "convert_with_report",
    "decode_samples",
    "dequantize",
    "dequantize_ggml",
    "encode_samples",
    "quantize",
    "quantize_ggml",
    "run",
    "swap_bytes",
    "which_are_quantized",
]
__version__: str

class _TensorLike(Protocol):
    """Stands for `torch.Tensor`, which may not be installed."""

    def data_ptr(self) -> int: ...

class _DLPack(Protocol):
    def __dlpack_device__(self) -> tuple[Any, ...]: ...

class _TorchDtype(Protocol):
    @property
    def is_floating_point(self) -> bool: ...

_Array: TypeAlias = NDArray[Any]
_Tensor = TypeVar("_Tensor", bound=_TensorLike)
# All of these give NumPy arrays.
_Other: TypeAlias = _Array | np.generic | Buffer | _DLPack
_Out = TypeVar("_Out", bound=_Array | _TensorLike | Buffer)
_Key = TypeVar("_Key")
_Sample: TypeAlias = Literal["i8", "u8", "i16", "u16", "i24", "u24", "i32", "u32"]
_Endian: TypeAlias = Literal["little", "big"]
_Dtype: TypeAlias = str | type | np.dtype[Any] | _TorchDtype
_Rounding: TypeAlias = Literal["nearest-even", "toward-zero", "toward-positive", "toward-negative"]
_Nan: TypeAlias = Literal["propagate", "canonical", "paddle", "onnx-runtime", "eigen", "cuda"]
_ScaleRule: TypeAlias = Literal["ocp", "max", "round-up", "search"]
_Code: TypeAlias = Literal["f4x2", "u4x2", "u8"] | Sequence[float] | _Array | _TensorLike

@final
class OpenModel:
    def __new__(
        cls,
        path: str,
        dtype: _Dtype | None,
        exclude: Sequence[str],
        block: Sequence[int] | None,
        rules: dict[str, bool | str | None],
        threads: int | None,
        for_torch: bool,
    ) -> Self: ...
    def names(self) -> list[str]: ...
    def metadata(self) -> dict[str, str] | None: ...
    def warnings(self) -> list[str]: ...
    def describe(self, name: str) -> tuple[str, list[int]]: ...
    def read(self, name: str, offset: int, len: int) -> NDArray[np.uint8]: ...

@final
class Report:
    def __new__(cls, nan: int, overflowed: int, underflowed: int, inexact: int) -> Self: ...
    @property
    def nan(self) -> int: ...
    @property
    def overflowed(self) -> int: ...
    @property
    def underflowed(self) -> int: ...
    @property
    def inexact(self) -> int: ...

def backends() -> list[str]: ...
def which_are_quantized(arrays: Sequence[tuple[str, str, Sequence[int]]]) -> list[bool]: ...
def dequantize_ggml(
    data: Any, qtype: int | str, dtype: _Dtype, out: Any, backend: str | None, threads: int | None
) -> Any: ...
def quantize_ggml(
    x: Any, qtype: int | str, importance: Any, backend: str | None, threads: int | None
) -> Any: ...
def run(args: Sequence[str]) -> int: ...
@overload
def swap_bytes(
    x: _Tensor,
    *,
    out: None = None,
    threads: int | None = None,
) -> _Tensor: ...
@overload
def swap_bytes(
    x: _Other,
    *,
    out: None = None,
    threads: int | None = None,
) -> _Array: ...
@overload
def swap_bytes(
    x: _Other | _TensorLike,
    *,
    out: _Out,
    threads: int | None = None,
) -> _Out: ...
@overload
def convert(
    x: Mapping[_Key, Any],
    dtype: _Dtype,
    *,
    out: None = None,
    rounding: _Rounding = "nearest-even",
    saturate: bool | None = None,
    nan: _Nan = "propagate",
    backend: str | None = None,
    threads: int | None = None,
) -> dict[_Key, Any]: ...
@overload
def convert(
    x: _Tensor,
    dtype: _Dtype,
    *,
    out: None = None,
    rounding: _Rounding = "nearest-even",
    saturate: bool | None = None,
    nan: _Nan = "propagate",
    backend: str | None = None,
    threads: int | None = None,
) -> _Tensor: ...
@overload
def convert(
    x: _Other,
    dtype: _Dtype,
    *,
    out: None = None,
    rounding: _Rounding = "nearest-even",
    saturate: bool | None = None,
    nan: _Nan = "propagate",
    backend: str | None = None,
    threads: int | None = None,
) -> _Array: ...
@overload
def convert(
    x: _Other | _TensorLike,
    dtype: _Dtype,
    *,
    out: _Out,
    rounding: _Rounding = "nearest-even",
    saturate: bool | None = None,
    nan: _Nan = "propagate",
    backend: str | None = None,
    threads: int | None = None,
) -> _Out: ...
@overload
def convert_with_report(
    x: Mapping[_Key, Any],
    dtype: _Dtype,
    *,
    out: None = None,
    rounding: _Rounding = "nearest-even",
    saturate: bool | None = None,
    nan: _Nan = "propagate",
    backend: str | None = None,
    threads: int | None = None,
) -> tuple[dict[_Key, Any], Report]: ...
@overload
def convert_with_report(
    x: _Tensor,
    dtype: _Dtype,
    *,
    out: None = None,
    rounding: _Rounding = "nearest-even",
    saturate: bool | None = None,
    nan: _Nan = "propagate",
    backend: str | None = None,
    threads: int | None = None,
) -> tuple[_Tensor, Report]: ...
@overload
def convert_with_report(
    x: _Other,
    dtype: _Dtype,
    *,
    out: None = None,
    rounding: _Rounding = "nearest-even",
    saturate: bool | None = None,
    nan: _Nan = "propagate",
    backend: str | None = None,
    threads: int | None = None,
) -> tuple[_Array, Report]: ...
@overload
def convert_with_report(
    x: _Other | _TensorLike,
    dtype: _Dtype,
    *,
    out: _Out,
    rounding: _Rounding = "nearest-even",
    saturate: bool | None = None,
    nan: _Nan = "propagate",
    backend: str | None = None,
    threads: int | None = None,
) -> tuple[_Out, Report]: ...
@overload
def quantize(
    x: _Tensor,
    dtype: _Dtype,
    block: Sequence[int],
    *,
    scale_dtype: _Dtype = "f32",
    scale_rule: _ScaleRule = "ocp",
    global_scale: SupportsFloat | None = None,
    backend: str | None = None,
    threads: int | None = None,
) -> tuple[_Tensor, _Tensor]: ...
@overload
def quantize(
    x: _Other,
    dtype: _Dtype,
    block: Sequence[int],
    *,
    scale_dtype: _Dtype = "f32",
    scale_rule: _ScaleRule = "ocp",
    global_scale: SupportsFloat | None = None,
    backend: str | None = None,
    threads: int | None = None,
) -> tuple[_Array, _Array]: ...
@overload
def dequantize(
    codes: _Tensor,
    scales: _Other | _TensorLike | float,
    block: Sequence[int],
    dtype: _Dtype,
    *,
    code: _Code | None = None,
    high_first: bool = False,
    zeros: _Other | _TensorLike | None = None,
    global_scale: SupportsFloat | None = None,
    out: None = None,
    backend: str | None = None,
    threads: int | None = None,
) -> _Tensor: ...
@overload
def dequantize(
    codes: _Other,
    scales: _Other | _TensorLike | float,
    block: Sequence[int],
    dtype: _Dtype,
    *,
    code: _Code | None = None,
    high_first: bool = False,
    zeros: _Other | _TensorLike | None = None,
    global_scale: SupportsFloat | None = None,
    out: None = None,
    backend: str | None = None,
    threads: int | None = None,
) -> _Array: ...
@overload
def dequantize(
    codes: _Other | _TensorLike,
    scales: _Other | _TensorLike | float,
    block: Sequence[int],
    dtype: _Dtype,
    *,
    code: _Code | None = None,
    high_first: bool = False,
    zeros: _Other | _TensorLike | None = None,
    global_scale: SupportsFloat | None = None,
    out: _Out,
    backend: str | None = None,
    threads: int | None = None,
) -> _Out: ...
@overload
def decode_samples(
    data: _Tensor,
    sample: _Sample,
    dtype: _Dtype = "f32",
    *,
    endian: _Endian | None = None,
    scale: float = 1.0,
    offset: float = 0.0,
    out: None = None,
    threads: int | None = None,
) -> _Tensor: ...
@overload
def decode_samples(
    data: _Other,
    sample: _Sample,
    dtype: _Dtype = "f32",
    *,
    endian: _Endian | None = None,
    scale: float = 1.0,
    offset: float = 0.0,
    out: None = None,
    threads: int | None = None,
) -> _Array: ...
@overload
def decode_samples(
    data: _Other | _TensorLike,
    sample: _Sample,
    dtype: _Dtype = "f32",
    *,
    endian: _Endian | None = None,
    scale: float = 1.0,
    offset: float = 0.0,
    out: _Out,
    threads: int | None = None,
) -> _Out: ...
@overload
def encode_samples(
    x: _Tensor,
    sample: _Sample,
    *,
    endian: _Endian = "little",
    scale: float = 1.0,
    offset: float = 0.0,
    out: None = None,
    threads: int | None = None,
) -> _Tensor: ...
@overload
def encode_samples(
    x: _Other,
    sample: _Sample,
    *,
    endian: _Endian = "little",
    scale: float = 1.0,
    offset: float = 0.0,
    out: None = None,
    threads: int | None = None,
) -> _Array: ...
@overload
def encode_samples(
    x: _Other | _TensorLike,
    sample: _Sample,
    *,
    endian: _Endian = "little",
    scale: float = 1.0,
    offset: float = 0.0,
    out: _Out,
    threads: int | None = None,
) -> _Out: ...
