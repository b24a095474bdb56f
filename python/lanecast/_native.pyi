from collections.abc import Sequence
from typing import Any, Literal, Protocol, SupportsFloat, TypeAlias, TypeVar, final, overload

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

__all__ = [
    "Report",
    "__version__",
    "backends",
    "convert",
    "convert_with_report",
    "dequantize",
    "quantize",
    "run",
    "swap_bytes",
]
__version__: str

class _TensorLike(Protocol):
    """Stands for `torch.Tensor`, which may not be installed."""

    def data_ptr(self) -> int: ...

class _TorchDtype(Protocol):
    @property
    def is_floating_point(self) -> bool: ...

_Array: TypeAlias = NDArray[Any]
_Tensor = TypeVar("_Tensor", bound=_TensorLike)
_Either = TypeVar("_Either", bound=_Array | _TensorLike)
_Dtype: TypeAlias = str | type | np.dtype[Any] | _TorchDtype
_Rounding: TypeAlias = Literal["nearest-even", "toward-zero", "toward-positive", "toward-negative"]
_Nan: TypeAlias = Literal["propagate", "canonical", "paddle", "onnx-runtime", "eigen", "cuda"]
_ScaleRule: TypeAlias = Literal["ocp", "max", "round-up", "search"]
_Code: TypeAlias = Literal["f4x2", "u4x2", "u8"] | Sequence[float] | _Array | _TensorLike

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
def run(args: Sequence[str]) -> int: ...
def swap_bytes(x: _Either, *, out: _Either | None = None) -> _Either: ...
@overload
def convert(
    x: _Array,
    dtype: _Dtype,
    *,
    out: _Array | None = None,
    rounding: _Rounding = "nearest-even",
    saturate: bool = False,
    nan: _Nan = "propagate",
    backend: str | None = None,
    threads: int = 1,
) -> _Array: ...
@overload
def convert(
    x: _Tensor,
    dtype: _Dtype,
    *,
    out: _Tensor | None = None,
    rounding: _Rounding = "nearest-even",
    saturate: bool = False,
    nan: _Nan = "propagate",
    backend: str | None = None,
    threads: int = 1,
) -> _Tensor: ...
@overload
def convert_with_report(
    x: _Array,
    dtype: _Dtype,
    *,
    out: _Array | None = None,
    rounding: _Rounding = "nearest-even",
    saturate: bool = False,
    nan: _Nan = "propagate",
    backend: str | None = None,
    threads: int = 1,
) -> tuple[_Array, Report]: ...
@overload
def convert_with_report(
    x: _Tensor,
    dtype: _Dtype,
    *,
    out: _Tensor | None = None,
    rounding: _Rounding = "nearest-even",
    saturate: bool = False,
    nan: _Nan = "propagate",
    backend: str | None = None,
    threads: int = 1,
) -> tuple[_Tensor, Report]: ...
@overload
def quantize(
    x: _Array,
    dtype: _Dtype,
    block: Sequence[int],
    *,
    scale_dtype: _Dtype = "f32",
    scale_rule: _ScaleRule = "ocp",
    global_scale: SupportsFloat | None = None,
    backend: str | None = None,
    threads: int = 1,
) -> tuple[_Array, _Array]: ...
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
    threads: int = 1,
) -> tuple[_Tensor, _Tensor]: ...
@overload
def dequantize(
    codes: _Array,
    scales: _Array | np.generic | float,
    block: Sequence[int],
    dtype: _Dtype,
    *,
    code: _Code | None = None,
    high_first: bool = False,
    zeros: _Array | np.generic | None = None,
    global_scale: SupportsFloat | None = None,
    out: _Array | None = None,
    backend: str | None = None,
    threads: int = 1,
) -> _Array: ...
@overload
def dequantize(
    codes: _Tensor,
    scales: _Tensor | np.generic | float,
    block: Sequence[int],
    dtype: _Dtype,
    *,
    code: _Code | None = None,
    high_first: bool = False,
    zeros: _Tensor | np.generic | None = None,
    global_scale: SupportsFloat | None = None,
    out: _Tensor | None = None,
    backend: str | None = None,
    threads: int = 1,
) -> _Tensor: ...
