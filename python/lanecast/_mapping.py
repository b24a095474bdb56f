"""`convert` of a mapping of arrays, such as a `state_dict`."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ._checkpoint import TYPES
from ._native import which_are_quantized

# The names of safetensors, by those of NumPy, ml_dtypes and PyTorch.
_STORED = {name: stored for stored, (name, _) in TYPES.items()} | {"float4_e2m1fn_x2": "F4"}
_FLOATS = ("F64", "F32", "F16", "BF16")


class _View(NamedTuple):
    """Where an array lies. Its first element is at `origin`, and the strides count elements."""

    dtype: str
    origin: int
    width: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int
    end: int
    # It runs forward with no gaps.
    is_dense: bool

    def holds(self, other: _View) -> bool:
        """Whether it is dense, and has all elements of the other one."""
        is_inside = self.is_dense and self.start <= other.start and other.end <= self.end
        return (
            is_inside and self.dtype == other.dtype and (other.start - self.start) % self.width == 0
        )


class _Entry(NamedTuple):
    owner: dict[Any, Any]
    key: Any
    name: str
    value: Any


def convert_each(mapping: Mapping[Any, Any], convert: Callable[[Any], Any]) -> dict[Any, Any]:
    """A copy in which each plain float array is converted. A view of another of them still is one."""
    result = _empty_like(mapping)
    entries = list(_arrays(mapping, result, ""))
    described = [(it.name, _stored_type(it.value.dtype), tuple(it.value.shape)) for it in entries]
    stays = which_are_quantized(described)
    floats = [
        it for it, about, stay in zip(entries, described, stays) if about[1] in _FLOATS and not stay
    ]

    views = [(_view_of(it.value), it) for it in floats]
    # Each comes after any view that holds it.
    views.sort(key=lambda it: (v.dtype, v.start, -v.end, not v.is_dense) if (v := it[0]) else ())
    done: dict[_View | int, Any] = {}
    holder = None
    for view, (owner, key, name, value) in views:
        place = view or id(value)
        if place in done:
            pass
        elif view and holder and holder.holds(view):
            done[place] = _part_of(done[holder], view, (view.origin - holder.start) // view.width)
        else:
            try:
                done[place] = convert(value)
            except (TypeError, ValueError) as error:
                raise type(error)(f"{name!r}: {error}") from None
            holder = view if view and view.is_dense else holder
        owner[key] = done[place]
    return result


def _empty_like(mapping: Mapping[Any, Any]) -> dict[Any, Any]:
    if not isinstance(mapping, OrderedDict):
        return {}
    # `load_state_dict` reads the modules' versions from the attribute `_metadata`.
    empty: OrderedDict[Any, Any] = OrderedDict()
    vars(empty).update({key: value for key, value in vars(mapping).items() if key == "_metadata"})
    return empty


def _arrays(mapping: Mapping[Any, Any], copy: dict[Any, Any], prefix: str) -> Iterator[_Entry]:
    """Fills the copy, and those of nested mappings."""
    for key, value in mapping.items():
        copy[key] = value
        if isinstance(value, Mapping):
            copy[key] = _empty_like(value)
            yield from _arrays(value, copy[key], f"{prefix}{key}.")
        elif hasattr(value, "dtype") and hasattr(value, "__dlpack__"):
            yield _Entry(copy, key, f"{prefix}{key}", value)


def _name_in_safetensors(dtype: Any) -> str:
    name = getattr(dtype, "name", None) or str(dtype).removeprefix("torch.")
    return _STORED.get(name, name)


# NumPy takes microseconds to name a type.
_stored_type = lru_cache(_name_in_safetensors)


def _view_of(array: Any) -> _View | None:
    """`None` for an array that is tied only to itself."""
    if isinstance(array, np.ndarray):
        origin, width = array.ctypes.data, array.itemsize
        if hasattr(array, "mask") or any(stride % width for stride in array.strides):
            return None
        dtype, strides = (
            array.dtype.str + _stored_type(array.dtype),
            tuple(it // width for it in array.strides),
        )
    elif (
        str(getattr(array, "layout", None)) == "torch.strided"
        and array.is_cpu
        and not array.is_neg()
    ):
        dtype, origin, width, strides = (
            _stored_type(array.dtype),
            array.data_ptr(),
            array.element_size(),
            array.stride(),
        )
    else:
        return None
    shape, start, end, is_dense = tuple(array.shape), origin, origin + width, True
    for stride, extent in sorted(zip(strides, shape)):
        reach = (extent - 1) * stride * width
        is_dense = is_dense and (extent == 1 or stride * width == end - origin)
        start, end = (start + reach, end) if reach < 0 else (start, end + reach)
    return _View(dtype, origin, width, shape, strides, start, end, is_dense) if all(shape) else None


def _part_of(whole: Any, view: _View, first: int) -> Any:
    if not isinstance(whole, np.ndarray):
        return whole.as_strided(view.shape, view.strides, first)
    strides, memory = [it * whole.itemsize for it in view.strides], whole.ravel("K").view(np.uint8)
    return np.ndarray(view.shape, whole.dtype, memory, first * whole.itemsize, strides)
