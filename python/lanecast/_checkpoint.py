"""Reading models, with the interface of safetensors."""

from __future__ import annotations

import importlib
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, Literal

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ._gather import gather, is_basic
from ._native import OpenModel

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._native import _Dtype

_Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_FRAMEWORKS = {"numpy": "numpy", "np": "numpy", "torch": "torch", "pt": "torch", "pytorch": "torch"}
# By its name in safetensors: a type's name in PyTorch, NumPy and ml_dtypes, and its size.
TYPES = {
    "BOOL": ("bool", 1),
    **{f"I{8 * size}": (f"int{8 * size}", size) for size in (1, 2, 4, 8)},
    **{f"U{8 * size}": (f"uint{8 * size}", size) for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": (f"float{8 * size}", size) for size in (2, 4, 8)},
    "BF16": ("bfloat16", 2),
    "C64": ("complex64", 8),
    "F8_E4M3": ("float8_e4m3fn", 1),
    "F8_E5M2": ("float8_e5m2", 1),
    "F8_E4M3FNUZ": ("float8_e4m3fnuz", 1),
    "F8_E5M2FNUZ": ("float8_e5m2fnuz", 1),
    "F8_E8M0": ("float8_e8m0fnu", 1),
}


class DamagedFileError(OSError, ValueError):
    """A file is truncated, or not in the format that it should have."""


class safe_open:
    """Opens a model folder or file, and gives its tensors as plain floats.

    The file is safetensors, GGUF, .npz, or what `torch.save` writes, of which nothing is run.
    It stands in for `safetensors.safe_open`. A quantised weight has its plain name and shape, and
    comes with its scales applied: in the config's dtype, or else that of 16-bit scales, or else
    bf16. Every other tensor comes as it is stored. A lone shard is read with the config and the
    shards beside it.

    framework: "numpy" or "torch", or "np" or "pt".
    device: only "cpu".
    dtype: a float type for every float tensor. Each value is rounded once. A type of 8 bits goes
        only to matrices and stacks of them.
    exclude: globs for files and subfolders to leave out, such as a second copy of the model.
    block: the rows and the columns that share a scale, where no config says so. -1 is a whole axis.
    assume_layout: reads a doubtful layout as the usual one, with a warning, instead of refusing.
    allow_overflow: gives infinities and zeros for what the type cannot hold, instead of refusing.
    key: the entry of a PyTorch file that holds the weights, or "" for all. By default it is the one
        with a usual name, such as "state_dict".
    threads: the most that share the reading of a large tensor. The default is as for `convert`.
    backend: safetensors' own option, which has no effect here, since files are never mapped.

    A missing name raises KeyError, and a file that cannot be read OSError. A layout that is unknown
    or doubtful raises ValueError, and so does a tensor that overflows or vanishes in its type.
    """

    _requires_all_shards = False

    def __init__(
        self,
        filename: _Path,
        framework: str = "numpy",
        device: object = "cpu",
        *,
        dtype: _Dtype | None = None,
        exclude: str | Iterable[str] = (),
        block: Sequence[int] | None = None,
        assume_layout: bool = False,
        allow_overflow: bool = False,
        key: str | None = None,
        threads: int | None = None,
        backend: Literal["mmap", "pread"] = "pread",
    ) -> None:
        if backend not in ("mmap", "pread"):
            raise ValueError(f"backend is {backend!r}; it must be safetensors' 'mmap' or 'pread'")
        if framework not in _FRAMEWORKS:
            raise ValueError(f"framework is {framework!r}; it must be 'numpy' or 'torch'")
        if device is not None and str(device) not in ("cpu", "cpu:0"):
            raise ValueError(f"device is {device!r}; read on the CPU, and then move the tensors")
        self._library = importlib.import_module(_FRAMEWORKS[framework])
        globs = [exclude] if isinstance(exclude, str) else list(exclude)
        for_torch = self._library is not np
        rules = {
            "assume_layout": bool(assume_layout),
            "allow_overflow": bool(allow_overflow),
            "require_all_shards": self._requires_all_shards,
            "key": key,
        }
        path = os.fsdecode(filename)
        self._opened = OpenModel(path, dtype, globs, block, rules, threads, for_torch)
        self._is_closed = False
        self._warned = 0
        self._warn()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """As in safetensors, the slices that were taken can still be read."""
        self._is_closed = True

    @property
    def _model(self) -> OpenModel:
        if self._is_closed:
            raise ValueError("the file is closed")
        return self._opened

    def keys(self) -> list[str]:
        """The names of the tensors, sorted."""
        return sorted(self._model.names())

    def offset_keys(self) -> list[str]:
        """The names in the order of the data, which is the fastest to read them in."""
        return self._model.names()

    def metadata(self) -> dict[str, str] | None:
        """The metadata of all files, without what describes their quantisation."""
        return self._model.metadata()

    def get_tensor(self, name: str) -> Any:
        """Reads a whole tensor."""
        return self.get_slice(name)[...]

    def get_tensors(self) -> dict[str, Any]:
        """Reads every tensor."""
        # A refusal should not wait until the rest of the model has been read.
        slices = {name: self.get_slice(name) for name in self.offset_keys()}
        return {name: tensor[...] for name, tensor in slices.items()}

    def get_slice(self, name: str) -> TensorSlice:
        """A tensor that is read only when it is indexed, and only as far as the index needs."""
        return TensorSlice(self, name)

    def _warn(self) -> None:
        """Gives each new warning, in the name of the line that has called into this module."""
        for text in self._opened.warnings()[self._warned :]:
            self._warned += 1
            level = 1
            while sys._getframe(level - 1).f_globals is globals():
                level += 1
            warnings.warn(text, stacklevel=level)


class TensorSlice:
    """A tensor on disk. Index it as you would an array to read a part of it."""

    def __init__(self, file: safe_open, name: str) -> None:
        self._file, self._name = file, name
        self._dtype, self._shape = file._model.describe(name)

    def get_shape(self) -> list[int]:
        """The shape of the whole tensor."""
        return list(self._shape)

    def get_dtype(self) -> str:
        """The type that it is read in, as safetensors names it."""
        return self._dtype

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if not all(map(is_basic, keys)):
            return self[...][key]
        if key is Ellipsis:
            words = self._read(0, prod(self._shape)).reshape(self._shape)
        else:
            words = gather(self._read, self._word(), self._shape, keys)
        self._file._warn()
        return self._typed(words)

    def _word(self) -> np.dtype[Any]:
        """A type that NumPy and PyTorch both have, and that can carry this tensor's values."""
        if self._dtype not in TYPES:
            raise ValueError(f"tensor {self._name!r}: its type {self._dtype!r} cannot be read")
        return np.dtype("c8" if self._dtype == "C64" else f"i{TYPES[self._dtype][1]}")

    def _read(self, first: int, count: int) -> NDArray[Any]:
        word = self._word()
        stored = self._file._opened.read(self._name, first * word.itemsize, count * word.itemsize)
        return stored.view(word.newbyteorder("<")).astype(word, copy=False)

    def _typed(self, words: NDArray[Any]) -> Any:
        name, library = TYPES[self._dtype][0], self._file._library
        if library is np:
            return words.view(getattr(ml_dtypes, name, name))
        return library.from_numpy(words).view(getattr(library, name))


class _WholeModel(safe_open):
    _requires_all_shards = True


def load(
    filename: _Path,
    framework: str = "numpy",
    device: object = "cpu",
    *,
    dtype: _Dtype | None = None,
    exclude: str | Iterable[str] = (),
    block: Sequence[int] | None = None,
    assume_layout: bool = False,
    allow_overflow: bool = False,
    key: str | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """Reads every tensor of a model folder or file. See `safe_open`.

    A folder that lacks a shard is refused.
    """
    return _WholeModel(
        filename,
        framework,
        device,
        dtype=dtype,
        exclude=exclude,
        block=block,
        assume_layout=assume_layout,
        allow_overflow=allow_overflow,
        key=key,
        threads=threads,
    ).get_tensors()
