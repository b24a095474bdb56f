"""Compares scales, codes and the values that they give back with torchao's, on ordinary weights.

Usage: check_with_torchao.py BRIDGE_LIBRARY
"""

import ctypes
import sys

import torch
from torchao.prototype.mx_formats.mx_tensor import to_dtype, to_mx

SIDE = 1024
BRIDGE = ctypes.CDLL(sys.argv[1])
FORMATS = {
    "mxfp8_e4m3": torch.float8_e4m3fn,
    "mxfp8_e5m2": torch.float8_e5m2,
    "mxfp4": torch.float4_e2m1fn_x2,
}


def assert_same(ours: torch.Tensor, theirs: torch.Tensor, what: str) -> None:
    assert torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8)), f"{what} differ"


def main() -> None:
    torch.manual_seed(0)
    # Each row has a spread of its own, from 2^-20 to 2^10.
    weights = (torch.randn(SIDE, SIDE) * 2 ** (torch.rand(SIDE, 1) * 30 - 20)).bfloat16()
    for name, dtype in FORMATS.items():
        their_scales, their_codes = to_mx(weights, dtype, 32)
        values = weights.clone()
        codes, scales = torch.zeros_like(their_codes), torch.zeros_like(their_scales)
        pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (values, codes, scales)]
        for quantize in (True, False):
            BRIDGE[name](*pointers, ctypes.c_size_t(SIDE), ctypes.c_bool(quantize))
        assert_same(scales, their_scales, f"{name}: the scales")
        assert_same(codes, their_codes, f"{name}: the codes")
        assert_same(values, to_dtype(codes, scales, dtype, 32, values.dtype), f"{name}: the values")
        print(f"{name}: {values.numel()} values agree with torchao")


main()
