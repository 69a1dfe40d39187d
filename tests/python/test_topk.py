import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference_selection
import samebits as sb
from arrays import CONTIGUOUS, FLOATS, ORDERED, Layout, layouts, random_bits, shapes, values_of


def check(arrays, x, ks, layout=CONTIGUOUS):
    placed, everything = arrays.put(x, layout), reference_selection.topk(x, max(ks))
    for k in ks:
        for found, expected in zip(sb.topk(placed, k), everything, strict=True):
            arrays.assert_equal(found, expected[..., :k])


@given(
    shape=shapes(min_rank=1, longest=3000),
    dtype=st.sampled_from(FLOATS) | st.sampled_from(ORDERED),
    data=st.data(),
)
def test_any_layout(arrays, shape, dtype, data):
    ks = [data.draw(st.integers(0, shape[-1])), min(3, shape[-1]), shape[-1]]
    check(arrays, data.draw(values_of(shape, dtype)), ks, data.draw(layouts(len(shape))))


def awkward_rows(rng, length, dtype):
    masked = np.where(rng.random(length) < 20 / length, rng.random(length), -np.inf)
    ramp = np.linspace(-100, 100, length)
    rows = [rng.standard_normal(length), rng.random(length), np.ones(length), masked, ramp, -ramp]
    rows = np.array(rows if np.dtype(dtype).kind != "i" else np.clip(rows, -3, 3) * 40).astype(
        dtype
    )
    return np.concatenate([rows, random_bits(rng, (1, length), dtype)])


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, "f4", "f8", "i1", "i8"])
@pytest.mark.parametrize("length", [2049, 50_257])
def test_long_rows(arrays, dtype, length):
    x = awkward_rows(np.random.default_rng(0), length, dtype)
    check(arrays, x, [1, 32, 33, 50, 1024, 1025, min(4608, length), length - 1])
    check(arrays, x[0], [2, 50])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_every_short_length(arrays, dtype):
    for length in range(1, 140):
        x = awkward_rows(np.random.default_rng(length), length, dtype)
        check(arrays, x, {1, (length + 5) // 6, length})


@pytest.mark.parametrize("dtype", ["i2", "u4", "i8"])
def test_rows_that_are_mostly_the_least_integer(arrays, dtype):
    x = np.full((2, 1000), np.iinfo(dtype).min, dtype)
    x[1, 5::50] += 1
    check(arrays, x, [40])


def test_one_very_long_row(arrays):
    check(
        arrays,
        np.random.default_rng(1).integers(0, 10**5, 1_000_003, np.int32),
        [7, 1000, 3000, 4609],
    )


@pytest.mark.parametrize(
    ("length", "ks"),
    [(5, [2, 5]), (256, [8, 64, 65]), (1500, [1, 40, 160, 161, 289, 577, 1100, 1153])],
)
def test_many_rows(arrays, length, ks):
    check(arrays, np.random.default_rng(2).integers(0, 999, (1201, length)).astype("f2"), ks)


@pytest.mark.parametrize("shape", [(21, 30_001), (3, 70, 3001)], ids=str)
def test_large_transposed_arrays(arrays, shape):
    x = np.random.default_rng(3).standard_normal(shape).astype("f2")
    check(arrays, x, [1, 40], Layout(order=tuple(range(len(shape)))))


def test_bad_arguments(library):
    x = library.put(np.ones((2, 3), np.float32))
    refusals = [
        (ValueError, r"k in \[0, 3\], got 4", (x, 4)),
        (ValueError, r"k in \[0, 3\], got -1", (x, -1)),
        (TypeError, "an integer for k", (x, 1.5)),
        (ValueError, r"x with at least one axis, got \(\)", (x[0, 0], 0)),
        (TypeError, "x of dtype .* got complex64", (library.put(np.ones(2, "c8")), 1)),
    ]
    for error, message, arguments in refusals:
        with pytest.raises(error, match=f"^topk: expected {message}"):
            sb.topk(*arguments)
