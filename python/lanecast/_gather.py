"""Indexing a tensor that is on disk, with no more of it in memory than a chunk."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

CHUNK_BYTES = 4 << 20

# Takes the index of a first value in the flattened tensor, and a count.
Read = Callable[[int, int], NDArray[Any]]


def is_basic(key: object) -> bool:
    """Whether an item of an index picks evenly spaced values, as opposed to a list or a mask."""
    is_integer = isinstance(key, int | np.integer) and not isinstance(key, bool)
    return is_integer or isinstance(key, slice) or key is None or key is Ellipsis


def gather(read: Read, word: np.dtype[Any], shape: Sequence[int], keys: Any) -> NDArray[Any]:
    """The values that a tuple of basic `keys` picks. `read` gives values of the type `word`."""
    # NumPy checks the index and finds the result's shape, on an array that takes no memory.
    result_shape = np.broadcast_to(False, shape)[keys].shape
    count = prod(result_shape)
    if count == 0:
        return np.empty(result_shape, word)
    picked = _ranges(shape, keys)
    strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    first, last = (sum(r[end] * s for r, s in zip(picked, strides, strict=True)) for end in (0, -1))
    if last - first + 1 == count and all(r[0] <= r[-1] for r in picked):
        return read(first, count).reshape(result_shape)
    result = np.empty([len(r) for r in picked], word)
    _fill(read, 0, shape, picked, result)
    return result.reshape(result_shape)


def _ranges(shape: Sequence[int], keys: Any) -> list[range]:
    """The positions that are picked on each axis."""
    items = [key for key in keys if key is not None]
    at = next((at for at, key in enumerate(items) if key is Ellipsis), len(items))
    before, after = items[:at], items[at + 1 :]
    items = before + [slice(None)] * (len(shape) - len(before) - len(after)) + after
    picked = (range(extent)[key] for key, extent in zip(items, shape, strict=True))
    return [r if isinstance(r, range) else range(r, r + 1) for r in picked]


def _fill(
    read: Read, first: int, shape: Sequence[int], picked: list[range], result: NDArray[Any]
) -> None:
    """Fills `result` from the block of `shape` that starts at the value `first`."""
    rows, row = picked[0], prod(shape[1:])
    if row * result.itemsize > CHUNK_BYTES:
        for at, source in enumerate(rows):
            _fill(read, first + source * row, shape[1:], picked[1:], result[at])
        return
    within = [slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in picked[1:]]
    at_once = max(1, CHUNK_BYTES // (row * result.itemsize * abs(rows.step)))
    for at in range(0, len(rows), at_once):
        part = rows[at : at + at_once]
        low, high = sorted((part[0], part[-1]))
        chunk = read(first + low * row, (high - low + 1) * row).reshape(-1, *shape[1:])
        result[at : at + at_once] = chunk[(slice(None, None, rows.step), *within)]
