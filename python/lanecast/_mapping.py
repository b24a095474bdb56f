"""`convert` of a mapping of arrays, such as a `state_dict`."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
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

    @property
    def start(self) -> int:
        return self.origin + self._reach(min)

    @property
    def end(self) -> int:
        return self.origin + self._reach(max) + self.width

    def _reach(self, furthest: Callable[[int, int], int]) -> int:
        axes = zip(self.shape, self.strides)
        return self.width * sum(furthest(0, (extent - 1) * stride) for extent, stride in axes)

    @property
    def rank(self) -> tuple[str, int, int, bool]:
        """Puts it after any view that holds it."""
        return self.dtype, self.start, -self.end, not self.holds(self)

    def holds(self, other: _View) -> bool:
        """Whether it runs forward with no gaps, and has all elements of the other one."""
        count = 1
        for stride, extent in sorted(zip(self.strides, self.shape)):
            if extent > 1 and stride != count:
                return False
            count *= extent
        is_inside = self.start <= other.start and other.end <= self.end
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
    described = [(it.name, _stored_type(it.value), tuple(it.value.shape)) for it in entries]
    stays = which_are_quantized(described)
    floats = [
        it for it, about, stay in zip(entries, described, stays) if about[1] in _FLOATS and not stay
    ]

    views = [(_view_of(it.value), it) for it in floats]
    views.sort(key=lambda it: it[0].rank if it[0] else ())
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
            holder = view if view and view.holds(view) else holder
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


def _stored_type(array: Any) -> str:
    name = getattr(array.dtype, "name", None) or str(array.dtype).removeprefix("torch.")
    return _STORED.get(name, name)


def _view_of(array: Any) -> _View | None:
    """`None` for an array that is tied only to itself."""
    if isinstance(array, np.ndarray):
        start, width = array.ctypes.data, array.itemsize
        if hasattr(array, "mask") or any(stride % width for stride in array.strides):
            return None
        dtype, strides = (
            array.dtype.str + array.dtype.name,
            tuple(it // width for it in array.strides),
        )
    elif (
        str(getattr(array, "layout", None)) == "torch.strided"
        and array.is_cpu
        and not array.is_neg()
    ):
        dtype, start, width, strides = (
            str(array.dtype),
            array.data_ptr(),
            array.element_size(),
            array.stride(),
        )
    else:
        return None
    return _View(dtype, start, width, tuple(array.shape), strides) if all(array.shape) else None


def _part_of(whole: Any, view: _View, first: int) -> Any:
    if not isinstance(whole, np.ndarray):
        return whole.as_strided(view.shape, view.strides, first)
    strides, memory = [it * whole.itemsize for it in view.strides], whole.ravel("K").view(np.uint8)
    return np.ndarray(view.shape, whole.dtype, memory, first * whole.itemsize, strides)
