"""Takes each way that the package has to memory, for valgrind. It imports no torch, to be quick."""

import zlib

import ml_dtypes
import numpy as np

import lanecast


def layouts(array):
    swapped = array.astype(array.dtype.newbyteorder()) if array.dtype.kind == "f" else array
    spread = np.repeat(array, 2, axis=-1)[..., ::2]
    return [array.copy(), array.copy("F"), spread, array[::-1].copy()[::-1], swapped]


def digest(array):
    """valgrind reports a byte that was never written once something depends on it."""
    return zlib.crc32(array.astype(array.dtype.newbyteorder("=")).tobytes())


def assert_one_result(results):
    assert len({digest(result) for result in results}) == 1


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


def main():
    for shape in ((1, 2), (3, 34), (70, 130), (520, 1030)):
        x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        for dtype in (np.float16, np.float64, ml_dtypes.float8_e4m3fn):
            results = [lanecast.convert(each, dtype, threads=2) for each in layouts(x)]
            results += [lanecast.convert_with_report(x, dtype)[0]]
            results += [lanecast.convert(wrap(x), dtype) for wrap in (memoryview, OnlyDlpack)]
            for convert in (
                lanecast.convert,
                lambda *a, **k: lanecast.convert_with_report(*a, **k)[0],
            ):
                results += [convert(x.copy("F"), dtype, out=np.empty(shape, dtype), threads=2)]
            results += [
                lanecast.convert_with_report(x, dtype, out=out)[0]
                for out in layouts(np.empty(shape, dtype))[:-1]
            ]
            assert_one_result(results)
        encoded = [lanecast.encode_samples(each, "i24", scale=1e-6) for each in layouts(x)]
        assert_one_result(encoded)
        assert_one_result(
            lanecast.decode_samples(encoded[0], "i24", out=out)
            for out in layouts(np.empty(x.size, np.float32))
        )
        for values in (x, x > 0, x.astype(np.complex128), x.view("u1,<i2,u1")):
            assert_one_result(lanecast.swap_bytes(each) for each in layouts(values)[:-1])
            assert_one_result(lanecast.swap_bytes(y, out=y) for y in layouts(values)[:-1])
        for dtype, code, block in (("f8e4m3", None, (128, 128)), ("f4x2", "f4x2", (1, 32))):
            pairs = [lanecast.quantize(each, dtype, block) for each in layouts(x)]
            assert_one_result(lanecast.dequantize(*pair, block, "f16", code=code) for pair in pairs)
            assert_one_result(
                lanecast.dequantize(*pairs[0], block, "f32", code=code, out=out)
                for out in layouts(np.empty_like(x))[:-1]
            )
        blocks = [lanecast.ggml.quantize(each, "q4_1") for each in layouts(np.tile(x[:, :2], 16))]
        assert_one_result(blocks)
        assert_one_result(
            lanecast.ggml.dequantize(blocks[0], "q4_1", out=out)
            for out in layouts(np.empty((len(x), 32), np.float32))[:-1]
        )
        block, search = (1, 32), {"scale_dtype": "bf16", "scale_rule": "search", "threads": 2}
        codes, scales = lanecast.quantize(x, "u4x2", block, **search)
        assert_one_result(
            lanecast.dequantize(codes, scales, block, "bf16", code="u4x2", zeros=zeros, threads=2)
            for zeros in layouts(np.ones(scales.shape, np.uint8))
        )
    print("every path gave the same results")


main()
