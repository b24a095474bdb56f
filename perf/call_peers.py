"""Calls as people write them: with no `out`, on views, samples, rows and records."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray

import lanecast

Call = Callable[[], Any]
# The label, the number of values, the bytes moved, our call, and the usual one.
Case = tuple[str, int, int, Call, Call]
TENSORS = (1 << 16, 1 << 17, 1 << 18, 1 << 20, 1 << 22, 1 << 26)


def weights(*shape: int) -> NDArray[np.float32]:
    pattern = np.random.default_rng(1).normal(0, 0.02, 65_537).astype(np.float32)
    return np.resize(pattern, shape)


def allocating() -> Iterator[Case]:
    for name, dtype, sizes in (
        ("f16", torch.float16, (32, 384, 4096, *TENSORS)),
        ("bf16", torch.bfloat16, (32, *TENSORS)),
    ):
        for count in sizes:
            x = torch.from_numpy(weights(count)).clone()
            ours, theirs = partial(lanecast.convert, x, dtype), partial(x.to, dtype)
            yield f"`.to()`, f32 to {name}", count, 6 * count, ours, theirs
    for name, scalar in (
        ("f16", np.float16),
        ("bf16", ml_dtypes.bfloat16),
        ("e4m3", ml_dtypes.float8_e4m3fn),
    ):
        array = weights(1024)
        moved = array.nbytes + array.astype(scalar).nbytes
        ours, cast = partial(lanecast.convert, array, scalar), partial(array.astype, scalar)
        yield f"`astype`, f32 to {name}", array.size, moved, ours, cast


def views() -> Iterator[Case]:
    matrix = torch.from_numpy(weights(4096, 4096)).clone()
    four = matrix.view(16, 64, 128, 128)
    for name, x in (
        ("`x.T`", matrix.T),
        ("`x[:4001, :4093].T`", matrix[:4001, :4093].T),
        ("`x[:, ::2]`", matrix[:, ::2]),
        ("`x[:, :128]`", matrix[:, :128]),
        ("`x.permute(0, 2, 3, 1)`", four.permute(0, 2, 3, 1)),
        ("`x.permute(0, 2, 1, 3)`", four.permute(0, 2, 1, 3)),
        ("`x.permute(3, 1, 0, 2)`", four.permute(3, 1, 0, 2)),
    ):
        out = torch.empty(x.shape, dtype=torch.float16)
        ours, theirs = partial(lanecast.convert, x, out.dtype, out=out), partial(out.copy_, x)
        yield f"`copy_`, {name} to f16", x.numel(), 6 * x.numel(), ours, theirs


def numpy_decode(data: bytes, stored: str, scale: float, offset: float) -> NDArray[Any]:
    return np.frombuffer(data, stored).astype(np.float32) * scale + offset


def numpy_encode(x: NDArray[Any], stored: str, scale: float, offset: float) -> NDArray[Any]:
    rounded: NDArray[Any] = np.clip(np.rint((x - offset) / scale), -32768, 32767)
    return rounded.astype(stored)


def samples() -> Iterator[Case]:
    scale, offset = 1e-5, 0.001
    for count in (65_536, 25_000_000):
        for endian, stored in (("little", "<i2"), ("big", ">i2")):
            x, options = weights(count), {"endian": endian, "scale": scale, "offset": offset}
            data = numpy_encode(x, stored, scale, offset).tobytes()
            yield (
                f"NumPy's expression, from {endian}-endian i16",
                count,
                6 * count,
                partial(lanecast.decode_samples, data, "i16", **options),
                partial(numpy_decode, data, stored, scale, offset),
            )
            yield (
                f"NumPy's expression, to {endian}-endian i16",
                count,
                6 * count,
                partial(lanecast.encode_samples, x, "i16", **options),
                partial(numpy_encode, x, stored, scale, offset),
            )


def embeddings() -> Iterator[Case]:
    for name, shape, block in (
        ("one row of 768", (768,), (1, -1)),
        ("rows of 100", (3000, 100), (1, -1)),
        ("rows of 300", (1000, 300), (1, -1)),
        ("rows of 1,000", (300, 1000), (1, -1)),
        ("a scale for each column", (1000, 384), (-1, 1)),
    ):
        codes, scales = lanecast.quantize(weights(*shape), "i8", block)
        ours = partial(lanecast.dequantize, codes, scales, block, np.float32)
        theirs = partial(np.multiply, codes, scales)
        yield f"NumPy's expression, from INT8, {name}", codes.size, 5 * codes.size, ours, theirs


def records() -> Iterator[Case]:
    for name, dtype in (
        ("five numbers", ">f8,>f4,>f4,u1,>i2"),
        ("text and a vector", ">f8,>f8,S12,(3,)>f4,>i8"),
    ):
        for count in (200_000 // np.dtype(dtype).itemsize, 1_000_000):
            table = np.frombuffer(
                np.random.default_rng(1).bytes(count * np.dtype(dtype).itemsize), dtype
            )
            ours = partial(lanecast.swap_bytes, table)
            yield f"`byteswap`, records of {name}", count, 2 * table.nbytes, ours, table.byteswap


def bytes_of(result: Any) -> bytes:
    array = result.view(torch.uint8).numpy() if isinstance(result, torch.Tensor) else result
    return bytes(array.tobytes())


def cases() -> Iterator[Case]:
    for group in (allocating, views, samples, embeddings, records):
        for case in group():
            label, _, _, ours, theirs = case
            assert bytes_of(ours()) == bytes_of(theirs()), f"{label} gives other results"
            yield case
