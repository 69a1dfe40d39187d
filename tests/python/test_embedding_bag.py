import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference_embedding
import samebits as sb
from arrays import CONTIGUOUS, FLOATS, INTEGERS, assert_same_bits, layouts, rngs, tricky_floats

KINDS = ["sum", "weighted", "mean", "max"]
lengths = st.integers(0, 5) | st.integers(60, 200)


def check_every_operator(arrays, rng, ids, offsets, table, kind, padding, layout_for):
    def put(x):
        return None if x is None else arrays.put(x, layout_for(x.ndim))

    def check(op, expected, *inputs, **options):
        placed = list(map(put, inputs))
        arrays.assert_writes(
            lambda out: op(*placed, padding_idx=padding, **options, out=out),
            expected,
            layout_for(expected.ndim),
        )

    mode = "sum" if kind == "weighted" else kind
    factors = tricky_floats(rng, ids.shape, table.dtype) if kind == "weighted" else None
    options = {"mode": mode, "per_sample_weights": put(factors)}
    result = reference_embedding.bag(ids, table, offsets, mode, factors, padding)
    check(sb.embedding_bag, result, ids, table, offsets, **options)

    inputs = ids, table, tricky_floats(rng, result.shape, table.dtype), offsets
    dense = reference_embedding.bag_backward(*inputs, mode, factors, padding)
    check(sb.embedding_bag_backward, dense, *inputs, **options)
    found, sums = sb.embedding_bag_backward(
        *map(put, inputs), padding_idx=padding, sparse=True, **options
    )
    named = np.array(sorted(set(ids.ravel().tolist()) - {padding}), np.int64)
    arrays.assert_equal(found, named)
    arrays.assert_equal(sums, dense[named])
    if kind == "weighted":
        dots = reference_embedding.sample_backward(*inputs, padding)
        check(sb.embedding_bag_sample_backward, dots, *inputs)


@given(
    bags=st.lists(lengths, max_size=6) | st.tuples(st.integers(0, 4), lengths),
    rows=st.integers(1, 4) | st.integers(1, 100),
    columns=st.integers(0, 40) | st.sampled_from([8, 64]),
    dtype=st.sampled_from(FLOATS),
    ids_dtype=st.sampled_from(INTEGERS),
    kind=st.sampled_from(KINDS),
    rng=rngs,
    data=st.data(),
)
def test_any_layout(arrays, bags, rows, columns, dtype, ids_dtype, kind, rng, data):
    is_ragged = isinstance(bags, list)
    ids = rng.integers(0, rows, sum(bags) if is_ragged else bags).astype(ids_dtype)
    offsets = np.cumsum([0, *bags])[:-1].astype(rng.choice(["i8", "u2"])) if is_ragged else None
    table = tricky_floats(rng, (rows, columns), dtype)
    padding = data.draw(st.none() | st.integers(0, rows - 1))
    layout_for = (
        (lambda rank: data.draw(layouts(rank))) if rng.integers(2) else lambda _: CONTIGUOUS
    )
    check_every_operator(arrays, rng, ids, offsets, table, kind, padding, layout_for)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("longest", "columns"), [(64**3 + 70, 4), (300, 1030)])
def test_very_uneven_bags(arrays, kind, longest, columns):
    rng = np.random.default_rng(3)
    sizes = [0, 1, longest, *[0] * 300, 4097, *rng.integers(0, 9, 300), 64, 65, 0]
    ids, table = rng.integers(0, 50, sum(sizes)), rng.standard_normal((50, columns), np.float32)
    offsets = np.cumsum([0, *sizes])[:-1]
    check_every_operator(arrays, rng, ids, offsets, table, kind, 7, lambda _: CONTIGUOUS)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [701, 1402, 2804])
def test_enough_short_bags_that_a_gpu_thread_takes_several_packets(arrays, kind, columns):
    rng = np.random.default_rng(6)
    sizes = [*rng.integers(0, 3, 700), 150, *rng.integers(0, 3, 700)]
    ids, table = rng.integers(0, 50, sum(sizes)), rng.standard_normal((50, columns), np.float32)
    offsets = np.cumsum([0, *sizes])[:-1]
    check_every_operator(arrays, rng, ids, offsets, table, kind, 7, lambda _: CONTIGUOUS)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_every_width_of_many_short_bags(arrays, mode, dtype):
    rng = np.random.default_rng(4)
    ids, offsets = rng.integers(0, 3000, 90), np.append(0, np.sort(rng.integers(0, 90, 40)))
    values = tricky_floats(rng, (3000, 260), dtype)
    for columns in [*range(1, 19), 31, 32, 33, 64, 65, 127, 128, 129, 131, 260]:
        table = values[:, :columns]
        result = sb.embedding_bag(*map(arrays.put, (ids, table, offsets)), mode=mode)
        arrays.assert_equal(result, reference_embedding.bag(ids, table, offsets, mode, None, None))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("columns", [1, 2, 3, 40])
def test_a_table_and_a_result_at_odd_addresses(dtype, columns):
    def askew(values):
        return np.frombuffer(bytearray(b"." + values.tobytes()), dtype, offset=1).reshape(
            -1, columns
        )

    rng = np.random.default_rng(5)
    ids, table = rng.integers(0, 9, (4, 3)), tricky_floats(rng, (9, columns), dtype)
    out = sb.embedding_bag(ids, askew(table), mode="sum", out=askew(table[:4]))
    assert_same_bits(out, reference_embedding.bag(ids, table, None, "sum", None, None))


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
@pytest.mark.parametrize("factor", [1, 0.5, 1.5, 0.3])
def test_every_16_bit_value_is_rounded_alike(arrays, dtype, factor):
    table = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(-1, 32)
    ids = np.arange(len(table))[:, None]
    factors = np.full(ids.shape, factor, dtype)
    placed = arrays.put(ids), arrays.put(table)
    result = sb.embedding_bag(*placed, mode="sum", per_sample_weights=arrays.put(factors))
    arrays.assert_equal(result, reference_embedding.bag(ids, table, None, "sum", factors, None))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize(("bounds", "is_last"), [([0, 2, 2, 5], True), ([0], True), ([], False)])
def test_ids_past_the_last_offset_are_in_no_bag(arrays, mode, bounds, is_last):
    ids, table = np.arange(100) % 8, np.arange(16.0).reshape(8, 2)
    offsets = np.array(bounds, np.int32)
    used, grad = ids[: max(bounds, default=0)], np.ones((len(bounds[:-1]), 2))
    options = {"mode": mode, "padding_idx": 4}
    arrays.assert_equal(
        sb.embedding_bag(
            *map(arrays.put, (ids, table, offsets)), include_last_offset=is_last, **options
        ),
        reference_embedding.bag(used, table, offsets[:-1], **options),
    )
    arrays.assert_equal(
        sb.embedding_bag_backward(
            *map(arrays.put, (ids, table, grad, offsets)), include_last_offset=is_last, **options
        ),
        reference_embedding.bag_backward(used, table, grad, offsets[:-1], **options),
    )


def test_accumulating(arrays):
    ids, table, grad = np.array([[0, 2], [2, 2]]), np.ones((3, 1)), np.array([[1.0], [10.0]])
    out = arrays.put(np.full((3, 1), 0.5))
    sb.embedding_bag_backward(*map(arrays.put, (ids, table, grad)), accumulate=True, out=out)
    assert arrays.get(out).tolist() == [[1.5], [0.5], [21.5]]


@pytest.mark.parametrize(
    ("ids", "offsets", "error", "message"),
    [
        ([0, 4, -1], [0], IndexError, r"ids in \[0, 4\), got 4 at flat position 1"),
        ([0, 1, 2], [1, 2], ValueError, r"an offset in \[0, 0\], got 1 at position 0"),
        ([0, 1, 2], [0, 2, 1], ValueError, r"an offset in \[2, 3\], got 1 at position 2"),
        ([0, 1, 2], [0, 4, 3], ValueError, r"an offset in \[0, 3\], got 4 at position 1"),
        ([0, 1, 2], [0, -1], ValueError, r"an offset in \[0, 3\], got -1 at position 1"),
    ],
)
@pytest.mark.parametrize("op", ["", "_backward", "_sample_backward"])
def test_a_bad_value_is_named_and_nothing_is_written(library, op, ids, offsets, error, message):
    table, grad = np.ones((4, 2)), np.ones((len(offsets), 2))
    inputs = (ids, table, grad, offsets) if op else (ids, table, offsets)
    out = library.put({"": grad, "_backward": table}.get(op, np.ones(3)))
    with sb.checked(), pytest.raises(error, match=f"^embedding_bag{op}: expected {message}$"):
        getattr(sb, f"embedding_bag{op}")(*map(library.put, inputs), out=out)
    assert (library.get(out) == 1).all()


def test_bad_arguments(library):
    ids, table = library.put([[0, 1]]), library.put(np.ones((4, 2), np.float32))
    row, weights = ids[0], {"per_sample_weights": table[:1]}
    refusals = [
        (ValueError, r"ids with 1 axis and offsets, .* \(2,\) and none", (row, table), {}),
        (
            ValueError,
            r"ids with 1 axis and offsets, .* \(1, 2\) and offsets",
            (ids, table, row),
            {},
        ),
        (ValueError, "offsets with 1 axis", (row, table, ids), {}),
        (TypeError, "offsets of an integer dtype", (row, table, table[0]), {}),
        (ValueError, "a last offset", (row, table, row[:0]), {"include_last_offset": True}),
        (TypeError, "a weight of dtype float16", (ids, ids), {}),
        (ValueError, "mode 'sum', 'mean' or 'max', got 'min'", (ids, table), {"mode": "min"}),
        (ValueError, "mode 'sum', with per_sample", (ids, table), {"mode": "max", **weights}),
        (ValueError, r"per_sample_weights of shape \(2,\)", (row, table, row), weights),
        (IndexError, "padding_idx in", (ids, table), {"padding_idx": -5}),
        (ValueError, "an out that doesn't overlap weight", (ids, table), {"out": table[:1]}),
    ]
    for error, message, arguments, options in refusals:
        with pytest.raises(error, match=f"^embedding_bag: expected {message}"):
            sb.embedding_bag(*arguments, **options)
    with pytest.raises(ValueError, match=r"grad of shape \(1, 2\), got \(4, 2\)"):
        sb.embedding_bag_backward(ids, table, table)
