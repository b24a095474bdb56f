"""Scaled blocks in lanecast and in PyTorch, from and to bf16, after a check that they agree."""

import ctypes
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torchao.prototype.mx_formats.mx_tensor import to_dtype, to_mx

SIDE = 4096
FP4 = torch.float4_e2m1fn_x2
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])

# Codes and scales.
Quantized = tuple[Tensor, Tensor]


def quantize_fp8(values: Tensor) -> Quantized:
    blocks = values.float().view(SIDE // 128, 128, SIDE // 128, 128)
    scales = blocks.abs().amax(dim=(1, 3), keepdim=True) / 448
    return (blocks / scales).to(torch.float8_e4m3fn), scales


def dequantize_fp8(codes: Tensor, scales: Tensor) -> Tensor:
    return (codes.float() * scales).bfloat16()


def quantize_mxfp4(values: Tensor) -> Quantized:
    scales, codes = to_mx(values, FP4, 32)
    return codes, scales


def dequantize_mxfp4(codes: Tensor, scales: Tensor) -> Tensor:
    return to_dtype(codes, scales, FP4, 32, torch.bfloat16)


def dequantize_nvfp4(codes: Tensor, scales: Tensor) -> Tensor:
    nibbles = torch.stack([codes & 15, codes >> 4], dim=-1)
    return (E2M1[nibbles.int()].view(-1, 16) * scales).bfloat16()


def same_bits(ours: Tensor, theirs: Tensor) -> bool:
    return bool(torch.equal(*(side.flatten().view(torch.uint8) for side in (ours, theirs))))


def cases(bridge: ctypes.CDLL) -> Iterator[tuple[str, int, dict[str, Callable[[], object]]]]:
    """Each has a name, the bytes that it moves, and its contenders."""
    torch.manual_seed(1)
    weights = (torch.randn(SIDE, SIDE) * 0.02).bfloat16()
    nvfp4 = torch.zeros(SIDE * SIDE // 2, dtype=torch.uint8), torch.zeros(SIDE * SIDE // 16, 1)
    for name, symbol, quantize, dequantize in (
        ("128 × 128 FP8", "fp8", quantize_fp8, dequantize_fp8),
        ("MXFP4", "mxfp4", quantize_mxfp4, dequantize_mxfp4),
        ("NVFP4", "nvfp4", None, dequantize_nvfp4),
    ):
        want = quantize(weights) if quantize else nvfp4
        values, (codes, scales) = weights.clone(), (torch.empty_like(part) for part in want)
        function = bridge[symbol]
        function.argtypes = [*[ctypes.c_void_p] * 3, ctypes.c_size_t, ctypes.c_bool]
        ours = partial(function, values.data_ptr(), codes.data_ptr(), scales.data_ptr(), SIDE)
        moved = values.nbytes + codes.nbytes + scales.nbytes

        ours(True)
        if quantize:
            assert same_bits(codes, want[0]) and same_bits(scales, want[1]), f"{name} differs"
            calls = {"lanecast": partial(ours, True), "PyTorch": partial(quantize, values)}
            yield f"bf16 to {name}", moved, dict(calls)
        ours(False)
        assert same_bits(values, dequantize(codes, scales)), f"{name} reads back differently"
        calls = {"lanecast": partial(ours, False), "PyTorch": partial(dequantize, codes, scales)}
        yield f"{name} to bf16", moved, dict(calls)
