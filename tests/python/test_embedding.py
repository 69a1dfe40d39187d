import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samebits as sb
from arrays import INTEGERS, MOVABLE, Layout, layouts, random_bits, rngs, shapes


@given(
    ids_shape=shapes(longest=60),
    ids_dtype=st.sampled_from(INTEGERS),
    table_shape=st.tuples(st.integers(1, 100), st.integers(0, 20) | st.integers(0, 150)),
    dtype=st.sampled_from(MOVABLE),
    rng=rngs,
    data=st.data(),
)
def test_any_layout(arrays, ids_shape, ids_dtype, table_shape, dtype, rng, data):
    ids = np.asarray(rng.integers(0, table_shape[0], ids_shape), ids_dtype)
    table = random_bits(rng, table_shape, dtype)
    placed = arrays.put(ids, data.draw(layouts(ids.ndim))), arrays.put(table, data.draw(layouts(2)))
    arrays.assert_equal(sb.embedding(*placed), table[ids])
    out_layout = data.draw(layouts(ids.ndim + 1))
    arrays.assert_writes(lambda out: sb.embedding(*placed, out=out), table[ids], out_layout)


@pytest.mark.parametrize("layout", [Layout(), Layout(offset=3, padding=2)], ids=["dense", "askew"])
def test_every_row_width(arrays, layout):
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 7, 9)
    for width in [*range(1, 135), *range(250, 275), 1023, 1028, 4096, 9001, 65536]:
        table = random_bits(rng, (7, width), np.uint8)
        placed = arrays.put(ids), arrays.put(table, layout)
        arrays.assert_writes(lambda out, p=placed: sb.embedding(*p, out=out), table[ids], layout)


@pytest.mark.parametrize(("width", "offset"), [(5, 0), (16, 0), (20, 4), (768, 4), (767, 1)])
def test_results_larger_than_the_cache(arrays, width, offset):
    rng = np.random.default_rng(width)
    table = random_bits(rng, (200_000 // width, width), np.float32)
    ids = rng.integers(0, len(table), 8_500_000 // width)
    placed = arrays.put(ids), arrays.put(table)
    arrays.assert_writes(
        lambda out: sb.embedding(*placed, out=out), table[ids], Layout(offset=offset)
    )


@pytest.mark.parametrize(
    "layout", [Layout(order=(0, 1)), Layout(steps=(-1, 2))], ids=["T", "spaced"]
)
@pytest.mark.parametrize("count", [20, 3000, 40_000])
def test_a_shard_whose_rows_are_spread_out(arrays, layout, count):
    rng = np.random.default_rng(0)
    table, ids = rng.integers(1, 999, (1200, 70), np.int16), rng.integers(0, 1200, count)
    shard = sb.Shard(table.shape, (200, 0))
    result = sb.embedding(arrays.put(ids), arrays.put(table[200:], layout), shard=shard)
    arrays.assert_equal(result, table[ids] * (ids >= 200)[:, None])


@pytest.mark.parametrize("width", [3, 8, 301])
def test_padding(arrays, width):
    table = np.arange(1, 1 + 5 * width, dtype=np.int8 if width < 9 else np.int16).reshape(5, -1)
    ids = np.array([3, 0, 3, 4])
    placed = arrays.put(ids), arrays.put(table)
    arrays.assert_equal(sb.embedding(*placed, padding_idx=3), table[ids])
    table[3] = 0
    for index in (3, -2):
        arrays.assert_equal(sb.embedding(*placed, padding_idx=index, zero_padding=True), table[ids])


@pytest.mark.parametrize("rows", [slice(0, 4), slice(4, 9), slice(6, 6)])
def test_a_shard_gives_zeros_for_other_rows(arrays, rows):
    table = np.arange(1.0, 61).reshape(10, 6)
    ids = np.arange(10)[::-1]
    result = sb.embedding(
        arrays.put(ids),
        arrays.put(table[rows, 2:5]),
        shard=sb.Shard(table.shape, (rows.start, 2)),
        padding_idx=-3,
        zero_padding=True,
    )
    held = (ids >= rows.start) & (ids < rows.stop) & (ids != 7)
    arrays.assert_equal(result, table[ids, 2:5] * held[:, None])


@pytest.mark.parametrize(
    ("dtype", "bad"),
    [("i8", 300), ("i8", -1), ("i8", 2**32 + 1), ("i4", -(2**31)), ("i1", -1), ("u8", 2**64 - 1)],
)
def test_a_bad_id_is_named_and_nothing_is_written(arrays, dtype, bad):
    ids = np.zeros((2, 100_000), dtype)
    ids[0, 99_999] = ids[1, 5] = bad
    out = arrays.put(np.zeros((*ids.shape, 2), np.float32))
    message = rf"^embedding: expected ids in \[0, 300\), got {bad} at flat position 99999$"
    with sb.checked(), pytest.raises(IndexError, match=message):
        sb.embedding(arrays.put(ids), arrays.put(np.ones((300, 2), np.float32)), out=out)
    assert not arrays.get(out).any()


def test_unsigned_ids_use_their_top_bit(arrays):
    table = np.arange(300.0).reshape(300, 1)
    arrays.assert_equal(sb.embedding(arrays.put(np.uint8([255])), arrays.put(table)), table[[255]])


def test_bad_arguments(library):
    ids, table = library.put([0, 1]), library.put(np.ones((4, 3), np.float32))
    refusals = [
        (TypeError, "ids of an integer dtype, got float32", (table, table), {}),
        (TypeError, "an array of NumPy, .* for ids, got .* list", ([0], table), {}),
        (ValueError, r"a weight with 2 axes, got \(3,\)", (ids, table[0]), {}),
        (IndexError, r"padding_idx in \[-4, 4\), got 4", (ids, table), {"padding_idx": 4}),
        (IndexError, r"ids in \[0, 0\), got 0", (ids, table[:0]), {}),
        (ValueError, r"out of shape \(2, 3\), got \(4, 3\)", (ids, table), {"out": table}),
        (ValueError, "an out that doesn't overlap weight", (ids, table), {"out": table[2:]}),
        (ValueError, "a shard that is a box", (ids, table), {"shard": sb.Shard.flat([4, 3], 0)}),
    ]
    for error, message, arguments, options in refusals:
        with sb.checked(), pytest.raises(error, match=f"^embedding: expected {message}"):
            sb.embedding(*arguments, **options)
