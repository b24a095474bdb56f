"""What a call must do beside the values, when it is given tensors."""

import sys
from pathlib import Path

import pytest
import torch
from support import run_script
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import lanecast

CODES, SCALES = lanecast.quantize(torch.ones(2, 4), "f8e4m3", (1, 4))


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "write",
    [
        lambda out: lanecast.convert(torch.ones(2, 4).half(), "f32", out=out),
        lambda out: lanecast.convert(torch.ones(2, 4), "f32", out=out.as_subclass(Subclass)),
        lambda out: lanecast.convert_with_report(torch.ones(4).numpy(), "f32", out=out[1]),
        lambda out: lanecast.swap_bytes(out, out=out),
        lambda out: lanecast.dequantize(CODES, SCALES, (1, 4), "f32", out=out),
        lambda out: lanecast.decode_samples(bytes(4), "u8", out=out[0]),
        lambda out: lanecast.encode_samples(torch.ones(4), "i32", out=out[0].view(torch.uint8)),
    ],
)
def test_autograd_sees_a_write(write):
    saved = torch.full((2, 4), 3.0)
    loss = (torch.ones(2, 4, requires_grad=True) * saved).sum()
    write(saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_read_or_a_refusal_is_no_write():
    x = torch.ones(4)
    lanecast.convert(x, "f16")
    with pytest.raises(ValueError, match="shape"):
        lanecast.convert(torch.ones(5), "f32", out=x)
    assert x._version == 0


def test_tensors_of_inference_mode_and_lazy_clones():
    with torch.inference_mode():
        out = torch.zeros(4).half()
        assert lanecast.convert(torch.ones(4), "f16", out=out).tolist() == [1] * 4
    original = torch.ones(4)
    assert lanecast.convert(original._lazy_clone(), "f16").tolist() == [1] * 4
    clone = lanecast.convert(torch.zeros(4), "f32", out=original._lazy_clone())
    assert (original.tolist(), clone.tolist()) == ([1] * 4, [0] * 4)


@pytest.mark.parametrize("count", [0, 32, 3 << 20])
def test_a_result_can_be_resized(count):
    result = lanecast.convert(torch.ones(count), "f16").resize_(2 * count + 1)
    assert result.untyped_storage().resizable() and bool((result[:count] == 1).all())


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="needs Linux")
def test_a_large_result_asks_for_huge_pages():
    result = lanecast.convert(torch.ones(8 << 20), "f16")
    middle, is_ours = result.data_ptr() + result.nbytes // 2, False
    for first, *rest in map(str.split, Path("/proc/self/smaps").read_text().splitlines()):
        if not first.endswith(":"):
            start, end = (int(address, 16) for address in first.split("-"))
            is_ours = start <= middle < end
        elif is_ours and first == "VmFlags:":
            flags = rest
    assert "hg" in flags


def without_storage(result):
    if isinstance(result, torch.Tensor) and result.dtype == torch.float16:
        result.untyped_storage().resize_(2)
    return result


class ShrinkingFunctions(TorchFunctionMode):
    def __torch_function__(self, function, _, arguments=(), options=None):
        return without_storage(function(*arguments, **options or {}))


class ShrinkingOperators(TorchDispatchMode):
    def __torch_dispatch__(self, function, _, arguments=(), options=None):
        return without_storage(function(*arguments, **options or {}))


@pytest.mark.parametrize("mode", [ShrinkingFunctions, ShrinkingOperators])
def test_a_result_that_a_mode_has_made_is_checked(mode):
    x = torch.ones(1 << 20)
    with mode(), pytest.raises(TypeError, match="outside its storage"):
        lanecast.convert(x, "f16")


def test_a_shrunk_storage_is_named_even_if_its_tensor_seems_to_overlap():
    class Shrunk(torch.Tensor):
        def untyped_storage(self):
            return torch.UntypedStorage(2)

    x = torch.ones(8)
    with pytest.raises(TypeError, match="outside its storage"):
        lanecast.convert(x, "f32", out=x.as_subclass(Shrunk))


def test_transforms_give_a_refusal_or_the_right_values():
    constant = torch.ones(4)
    for transform in (torch.func.vmap, torch.func.functionalize):
        with pytest.raises(TypeError, match="no dense tensor"):
            transform(lambda x: lanecast.convert(x, "f16"))(torch.ones(2, 4))
    with torch.device("meta"):
        assert lanecast.convert(constant, "f16").tolist() == [1] * 4


def test_integers_of_fewer_bits_are_no_bytes():
    codes = torch.ones((2, 4), dtype=torch.uint8).view(torch.int4)
    assert lanecast.swap_bytes(codes).dtype == torch.int4
    with pytest.raises(TypeError, match="torch.int4"):
        lanecast.dequantize(codes, SCALES, (1, 4), "f32")


def test_calls_keep_no_reference():
    x, out = torch.ones(4), torch.ones(4).half()
    held = [x, out, x.untyped_storage(), torch.float16, torch.float32]
    lanecast.convert(x, "f16", out=out)
    before = [sys.getrefcount(each) for each in held]
    for _ in range(100):
        lanecast.convert(x, torch.float16, out=lanecast.convert(out, torch.float16))
    assert [sys.getrefcount(each) for each in held] == before


@pytest.mark.parametrize("tells_autograd", [True, False])
def test_an_older_pytorch(tells_autograd):
    run_script(f"""import lanecast, torch
torch.Tensor.__dlpack_c_exchange_api__ = None
del torch._C._len_torch_dispatch_stack
if not {tells_autograd}:
    del torch.autograd.graph.increment_version
x, out = torch.arange(6.0).view(2, 3).T, torch.zeros(3, 2).half()
assert lanecast.convert(x, "f16").tolist() == lanecast.convert(x, "f16", out=out).tolist() == x.tolist()
assert out._version == {tells_autograd}""")
