import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
import samebits as sb
from arrays import FLOATS, ORDERED, Layout, layouts, random_bits, shapes, values_of


@given(
    shape=shapes(min_side=1),
    dtype=st.sampled_from(FLOATS) | st.sampled_from(ORDERED),
    keepdims=st.booleans(),
    above=st.none() | st.sampled_from([-np.inf, -1e20, -0.0, 0.5, 1, 2**63 - 2, np.inf]),
    data=st.data(),
)
def test_any_axis_and_layout(arrays, shape, dtype, keepdims, above, data):
    x = data.draw(values_of(shape, dtype))
    axis = data.draw(st.sampled_from([*range(-len(shape), len(shape)), None]))
    placed = arrays.put(x, data.draw(layouts(x.ndim)))
    expected = reference.argmax(x, axis, keepdims, above)
    arrays.assert_equal(sb.argmax(placed, axis, keepdims=keepdims, above=above), expected)
    arrays.assert_writes(
        lambda out: sb.argmax(placed, axis, keepdims=keepdims, above=above, out=out),
        expected.astype(np.int32),
        data.draw(layouts(expected.ndim)),
    )


@pytest.mark.parametrize("dtype", [*FLOATS, np.dtype("i1"), np.dtype("u8")], ids=str)
def test_the_first_maximum_is_found_at_every_position(arrays, dtype):
    for length in [*range(1, 36), 63, 64, 65, 127, 128, 129, 255, 256, 257, 600, 1024]:
        x = np.triu(np.ones((length, length))).astype(dtype)
        arrays.assert_equal(
            sb.argmax(arrays.put(x, Layout(offset=length % 3)), 1), np.arange(length)
        )


@pytest.mark.parametrize("dtype", [*FLOATS, np.dtype("u1")], ids=str)
@pytest.mark.parametrize(
    "shape", [(1, 1_000_003), (3, 151_936), (40, 50_257), (70_001, 10)], ids=str
)
def test_long_rows_and_many_rows(arrays, dtype, shape):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 100, shape, np.uint8).astype(dtype)
    for _ in range(3):
        x[np.arange(shape[0]), rng.integers(0, shape[1], shape[0])] = 101
    placed = arrays.put(x)
    for axis in (1, 0, None):
        arrays.assert_equal(sb.argmax(placed, axis), reference.argmax(x, axis))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("length", [9, 1000, 300_000])
def test_edge_values(arrays, dtype, length):
    tiny = float(ml_dtypes.finfo(dtype).smallest_subnormal)
    early, late = length // 3, length - 2
    # The background, the values at `early` and `late`, and the answers without and with `above`.
    rows = [
        (0.0, np.inf, -np.nan, late, early),
        (1.0, -np.nan, np.nan, early, 0),
        (-1.0, -0.0, 0.0, early, early),
        (0.0, -tiny, tiny, late, late),
        (-np.inf, np.inf, np.inf, early, early),
        (-np.inf, -np.inf, -np.inf, 0, -1),
        (np.nan, -2.0, -1.0, 0, late),
        (np.nan, np.nan, np.nan, 0, -1),
    ]
    background, first, second, plain, with_above = map(np.array, zip(*rows, strict=True))
    x = np.repeat(background[:, None], length, 1)
    x[:, early], x[:, late] = first, second
    placed = arrays.put(x.astype(dtype))
    arrays.assert_equal(sb.argmax(placed, 1), plain)
    arrays.assert_equal(sb.argmax(placed, 1, above=-1e20), with_above)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1"])
@pytest.mark.parametrize(
    "shape", [(40_000, 33), (301, 2100), (3, 50, 70), (200_000, 3), (7, 9001)], ids=str
)
def test_an_axis_that_is_not_innermost(arrays, shape, dtype):
    rng = np.random.default_rng(1)
    x = rng.binomial(100, 0.5, shape).astype(dtype)
    arrays.assert_equal(sb.argmax(arrays.put(x, Layout(padding=3)), -2), np.argmax(x, -2))


@pytest.mark.parametrize("dtype", ORDERED, ids=str)
def test_many_rows_of_a_few_elements(arrays, dtype):
    rng = np.random.default_rng(0)
    whole_packets = [size // dtype.itemsize for size in (16, 32, 48, 128, 240, 256, 272)]
    for length in sorted({*range(1, 10), *whole_packets}):
        x = rng.choice(
            random_bits(rng, 9, "u1" if dtype.kind == "b" else dtype), (2100, length)
        ).astype(dtype)
        arrays.assert_equal(sb.argmax(arrays.put(x), 1), reference.argmax(x, 1))


@pytest.mark.parametrize("length", [3, 40, 1024, 1025])
@pytest.mark.parametrize("padding", [0, 1])
def test_many_rows_of_spaced_elements(arrays, length, padding):
    x = np.random.default_rng(0).binomial(100, 0.5, (700, length)).astype(np.float16)
    placed = arrays.put(x, Layout(steps=(1, 2), padding=padding))
    arrays.assert_equal(sb.argmax(placed, 1), np.argmax(x, 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 16, 100, 257, 1024])
def test_kaldis_find_row_max_id(arrays, dtype, columns):
    rng = np.random.default_rng(columns)
    pool = np.array([-np.inf, np.nan, -2e21, -5e20, -1e20, -9e19, -1, 3], dtype)
    x = pool[rng.integers(0, rng.integers(1, 9, (64, 1)), (64, columns))]
    for start in (-1e20, -1e21):
        expected = np.full(len(x), -1, np.int32)
        for i, row in enumerate(x.tolist()):
            best = start
            for j, value in enumerate(row):
                if value > best:
                    best, expected[i] = value, j
        placed = arrays.put(x, Layout(padding=5))
        arrays.assert_writes(
            lambda out, p=placed, t=start: sb.argmax(p, 1, above=t, out=out), expected
        )


@pytest.mark.parametrize("length", [3, 5000])
def test_every_nonzero_byte_is_equally_true(arrays, length):
    x = np.zeros(length, np.uint8)
    x[-2:] = 1, 255
    assert sb.argmax(arrays.view(arrays.upload(x), np.dtype(bool), x.shape, 0, [1])) == length - 2


def test_above_is_compared_exactly(library):
    tenth = library.put(np.float32([0.1]))
    assert sb.argmax(tenth, above=0.1) == 0
    assert sb.argmax(tenth, above=np.float32(0.1)) == -1
    large = library.put([2**62 + 1])
    assert sb.argmax(large, above=2**62) == 0
    assert sb.argmax(large, above=2**62 + 1) == -1


def test_no_rows(library):
    library.assert_equal(sb.argmax(library.put(np.zeros((0, 3))), 1), np.zeros(0, np.int64))


def test_numpy_gets_a_scalar():
    assert {sb.argmax(np.array([1, 3, 2])): "found"}[1] == "found"


def test_bad_arguments(library):
    x, ints = library.put(np.ones((2, 3), np.float32)), library.put(np.ones((2, 3), np.int64))
    long_row = library.broadcast(x[0, 0], (2**31 + 1,))
    refusals = [
        (IndexError, r"axis in \[-2, 2\), got 2", (x, 2), {}),
        (TypeError, "an integer for axis, got 1.0", (x, 1.0), {}),
        (ValueError, r"x with at least one element.*got \(2, 0\)", (x[:, :0], 1), {}),
        (TypeError, "x of dtype .* got complex64", (library.put(np.ones(2, "c8")),), {}),
        (ValueError, "a number for above, got nan", (x,), {"above": np.nan}),
        (TypeError, "out of dtype int64 or int32, got float32", (x, 0), {"out": x[0]}),
        (ValueError, r"out of shape \(2,\), got \(3,\)", (x, 1), {"out": ints[0]}),
        (ValueError, "an out that doesn't overlap x", (ints, 0), {"out": ints[1]}),
        (TypeError, "out of dtype int64 for", (long_row,), {"out": library.put(np.int32(0))}),
    ]
    for error, message, arguments, options in refusals:
        with pytest.raises(error, match=f"^argmax: expected {message}"):
            sb.argmax(*arguments, **options)
