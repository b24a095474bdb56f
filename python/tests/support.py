import subprocess
import sys

import ml_dtypes
import numpy as np
import torch
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=300
)
settings.load_profile("seeded")

TYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "f8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
}
names = st.sampled_from(list(TYPES))
shapes = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=7)
seeds = st.integers(0, 2**32)


def run_script(script):
    """In a process of its own, which a crash or a hang ends alone."""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)


def torch_type(name):
    return getattr(torch, np.dtype(TYPES[name]).name)


def any_bits(dtype, shape, seed=0):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(bytearray(np.random.default_rng(seed).bytes(size)), dtype).reshape(shape)


def as_tensor(array):
    """With the same memory and strides."""
    integers = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return integers.view(getattr(torch, array.dtype.name))


def as_array(tensor):
    integers = tensor.view(getattr(torch, f"int{8 * tensor.element_size()}"))
    return integers.numpy().view(str(tensor.dtype).removeprefix("torch."))


def bits(array):
    """As integers of native order, whatever the array's."""
    order = array.dtype.byteorder.replace("|", "=")
    return array.view(f"{order}u{array.itemsize}").astype(f"u{array.itemsize}")


def assert_same(got, want):
    assert (got.dtype.type, got.shape) == (want.dtype.type, want.shape)
    np.testing.assert_array_equal(bits(got), bits(want))


@st.composite
def placed(draw, array, *, for_torch=False, may_swap=True):
    """The same values in other memory: strided, transposed, and for NumPy reversed, unaligned or swapped."""
    order = draw(st.permutations(range(array.ndim)))
    steps = [draw(st.sampled_from([1, 1, 2] if for_torch else [1, 1, 2, -1, -3])) for _ in order]
    shape = [array.shape[axis] * abs(step) for axis, step in zip(order, steps)]
    offset, swapped = (0, False) if for_torch else draw(st.tuples(st.integers(0, 1), st.booleans()))
    dtype = (
        array.dtype.newbyteorder() if swapped and may_swap and array.itemsize > 1 else array.dtype
    )
    memory = bytearray(offset + int(np.prod(shape)) * array.itemsize)
    view = np.ndarray(shape, dtype, memory, offset)[
        (..., *(slice(None, None, step) for step in steps))
    ]
    view = view.transpose(np.argsort(order))
    view.view(f"{dtype.byteorder.replace('|', '=')}u{array.itemsize}")[...] = bits(array)
    return view
