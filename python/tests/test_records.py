"""`swap_bytes` of structured arrays, against NumPy's."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import any_bits

from lanecast import swap_bytes

scalars = arrays.scalar_dtypes() | st.sampled_from(["S3", "U2", "V5", "g", ml_dtypes.bfloat16]).map(
    np.dtype
)
records = arrays.array_dtypes(arrays.nested_dtypes(scalars, max_leaves=4), allow_subarrays=True)


def leaves(array):
    """The bytes of each field, without the gaps."""
    if array.dtype.names is None:
        return [array.tobytes()]
    return [leaf for name in array.dtype.names for leaf in leaves(array[name])]


@given(records, st.booleans(), st.sampled_from([0, 1, 7, 300]), st.sampled_from([1, -2]))
def test_is_numpys(dtype, is_aligned, count, step):
    dtype = np.dtype([(name, dtype[name]) for name in dtype.names], align=is_aligned)
    x = any_bits(dtype, (count * abs(step),))[::step]
    want, out = leaves(x.byteswap()), np.zeros_like(x)
    assert swap_bytes(x).dtype == dtype
    assert leaves(swap_bytes(x)) == want
    assert swap_bytes(x, out=out) is out and leaves(out) == want
    assert leaves(swap_bytes(x, out=x)) == want


def test_a_large_table_reads_the_same_in_the_other_order():
    table = np.zeros(
        1_000_003, [("time", ">f8"), ("position", ">f4", (2,)), ("flag", "u1"), ("id", ">i2")]
    )
    table["time"], table["position"][:, 1], table["id"] = np.arange(len(table)), 0.1, -3
    native = swap_bytes(table, threads=3).view(table.dtype.newbyteorder())
    assert np.array_equal(native, table)
    assert np.array_equal(swap_bytes(table.view(np.recarray), out=np.zeros_like(native)), table)


def test_other_fields_of_a_view_stay():
    x, out = any_bits("i2,i4,i8", (500,), 1), any_bits("i2,i4,i8", (500,), 2)
    kept = out["f1"].copy()
    swap_bytes(x[["f2", "f0"]], out=out[["f2", "f0"]])
    assert leaves(out) == [
        x["f0"].byteswap().tobytes(),
        kept.tobytes(),
        x["f2"].byteswap().tobytes(),
    ]


def test_a_number_with_fields_is_swapped_whole():
    x = np.arange(9, dtype="<i4").view(("<i4", [("a", "<i2"), ("b", "<i2")]))
    assert swap_bytes(x).tobytes() == np.arange(9, dtype=">i4").tobytes()


def test_types_with_no_bytes_or_no_elements():
    for dtype, count in (([], 3), ([("a", "f4", (0,))], 3), ([("a", "i2,u1", (1 << 29,))], 0)):
        assert swap_bytes(np.zeros(count, dtype)).shape == (count,)


@pytest.mark.parametrize(
    ("cause", "dtype"),
    [
        ("overlap", {"names": ["a", "b"], "formats": ["i4", "i2"], "offsets": [0, 2]}),
        ("objects", [("a", "i4"), ("b", [("c", "O", (2,))])]),
    ],
)
def test_is_refused(cause, dtype):
    with pytest.raises(TypeError, match=cause):
        swap_bytes(np.zeros(3, dtype))
