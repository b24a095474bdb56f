"""Scaled blocks in lanecast and in PyTorch, from and to bf16, after a check that they agree."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from compressed_tensors.quantization import QuantizationArgs
from compressed_tensors.quantization import quantize as round_to_integers
from compressed_tensors.quantization.utils import calculate_qparams
from torch import Tensor
from torchao.prototype.mx_formats.mx_tensor import to_dtype, to_mx

import lanecast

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
    return (E2M1[nibbles.int()].view(-1, 16) * scales.float()).bfloat16()


def quantize_int4(values: Tensor) -> Tensor:
    """compressed-tensors' plain rounding, short of packing the codes."""
    args = QuantizationArgs(num_bits=4, type="int", strategy="group", group_size=32)
    groups = values.unflatten(-1, (-1, 32))
    scales, zeros = calculate_qparams(groups.amin(-1), groups.amax(-1), args)
    codes: Tensor = round_to_integers(values, scales, zeros, args, torch.int8)
    return codes


def same_bits(ours: Tensor, theirs: Tensor) -> bool:
    return bool(torch.equal(*(side.flatten().view(torch.uint8) for side in (ours, theirs))))


def cases() -> Iterator[tuple[str, int, dict[str, Callable[[], object]]]]:
    """Each has a name, the bytes that it moves, and its contenders."""
    torch.manual_seed(1)
    weights = (torch.randn(SIDE, SIDE) * 0.02).bfloat16()
    for name, dtype, block, scale_dtype, quantize, dequantize in (
        ("128 × 128 FP8", "f8e4m3", (128, 128), "f32", quantize_fp8, dequantize_fp8),
        ("MXFP4", "f4x2", (1, 32), "e8m0", quantize_mxfp4, dequantize_mxfp4),
        ("NVFP4", "f4x2", (1, 16), "f8e4m3", None, dequantize_nvfp4),
    ):
        ours = partial(lanecast.quantize, weights, dtype, block, scale_dtype=scale_dtype)
        codes, scales = ours()
        moved = weights.nbytes + codes.nbytes + scales.nbytes
        theirs = codes, scales.reshape(-1, 1)
        if quantize:
            theirs = quantize(weights)
            assert same_bits(codes, theirs[0]) and same_bits(scales, theirs[1]), f"{name} differs"
            yield (
                f"bf16 to {name}",
                moved,
                {"lanecast": ours, "PyTorch": partial(quantize, weights)},
            )
        back = partial(lanecast.dequantize, codes, scales, block, "bf16", out=weights.clone())
        assert same_bits(back(), dequantize(*theirs)), f"{name} reads back differently"
        yield f"{name} to bf16", moved, {"lanecast": back, "PyTorch": partial(dequantize, *theirs)}
    search = partial(
        lanecast.quantize, weights, "u4x2", (1, 32), scale_dtype="bf16", scale_rule="search"
    )
    yield (
        "bf16 to INT4 with the search",
        weights.nbytes + sum(tensor.nbytes for tensor in search()),
        {"lanecast": search, "PyTorch": partial(quantize_int4, weights)},
    )
