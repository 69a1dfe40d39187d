import hashlib
import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
import reference_embedding
import samebits as sb
from arrays import FLOATS, INTEGERS, Layout, layouts, rngs, shapes, tricky_floats

FROZEN = json.loads((Path(__file__).parents[1] / "vectors" / "embedding.json").read_text())


@given(
    ids_shape=shapes(longest=300),
    ids_dtype=st.sampled_from(INTEGERS),
    rows=st.integers(1, 4) | st.integers(1, 100),
    columns=st.integers(0, 20) | st.sampled_from([8, 32]),
    dtype=st.sampled_from(FLOATS),
    rng=rngs,
    data=st.data(),
)
def test_any_layout(arrays, ids_shape, ids_dtype, rows, columns, dtype, rng, data):
    ids = np.asarray(rng.integers(0, rows, ids_shape), ids_dtype)
    grad = tricky_floats(rng, (*ids_shape, columns), dtype)
    padding = data.draw(st.none() | st.integers(0, rows - 1))
    placed = [arrays.put(x, data.draw(layouts(x.ndim))) for x in (ids, grad)]
    expected = reference_embedding.backward(ids, grad, rows, padding)
    arrays.assert_writes(
        lambda out: sb.embedding_backward(*placed, rows, padding_idx=padding, out=out),
        expected,
        data.draw(layouts(2)),
    )
    found, sums = sb.embedding_backward(*placed, rows, padding_idx=padding, sparse=True)
    named = np.array(sorted(set(ids.ravel().tolist()) - {padding}), np.int64)
    arrays.assert_equal(found, named)
    arrays.assert_equal(sums, expected[named])


def test_counts_round_every_level_of_the_tree(arrays):
    counts = [1, 63, 64, 65, 128, 129, 4095, 4096, 4097, 4161, 8193, 64**3 + 1, 2]
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    grad = rng.standard_normal((len(ids), 4), np.float32)
    result = sb.embedding_backward(arrays.put(ids), arrays.put(grad), 20)
    arrays.assert_equal(result, reference_embedding.backward(ids, grad, 20))


@pytest.mark.parametrize("counts", [[1024], [1025], [63, 64, 65, 1, 129, 700]], ids=str)
def test_counts_round_the_most_that_a_gpu_doesnt_sort(arrays, counts):
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    grad = rng.standard_normal((len(ids), 300), np.float32)
    result = sb.embedding_backward(arrays.put(ids), arrays.put(grad), 7)
    arrays.assert_equal(result, reference_embedding.backward(ids, grad, 7))


@pytest.mark.parametrize("columns", [1023, 2056])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_wide_rows(arrays, dtype, columns):
    rng = np.random.default_rng(columns)
    ids, grad = rng.zipf(1.5, 500) % 300, rng.standard_normal((500, columns)).astype(dtype)
    result = sb.embedding_backward(arrays.put(ids), arrays.put(grad), 300)
    arrays.assert_equal(result, reference_embedding.backward(ids, grad, 300))


@pytest.mark.parametrize("case", FROZEN, ids=lambda case: f"{case['op']}-{case['dtype']}")
def test_frozen_vectors(arrays, case):
    def numbers(seed, *shape):
        u = reference.uniforms(seed, 0, reference.positions(shape)).astype(np.float64)
        return ((u - 0.5) / 3).astype(case["dtype"])

    ids = np.int64(0.3 / reference.uniforms(1, 0, np.arange(20_000))) % 90
    offsets = np.array([0, 0, 1, 65, 129, 200, 5000, 5064])
    inputs = {
        "embedding_backward": (ids, numbers(2, len(ids), 37)),
        "embedding_bag": (ids, numbers(3, 90, 37), offsets),
    }.get(case["op"], (ids, numbers(3, 90, 37), numbers(4, len(offsets), 37), offsets))
    options = dict(case["options"])
    if options.get("per_sample_weights"):
        options["per_sample_weights"] = arrays.put(numbers(5, len(ids)))
    result = getattr(sb, case["op"])(*map(arrays.put, inputs), **options)
    assert hashlib.md5(arrays.get(result).tobytes()).hexdigest() == case["md5"]


@pytest.mark.parametrize("count", [639, 640, 4351, 4352, 16895, 16896])
def test_each_size_of_sort_from_a_transposed_gradient(library, count):
    rng = np.random.default_rng(count)
    ids, grad = rng.integers(0, 70_000, count) // 300 * 300, rng.standard_normal((count, 9))
    found = sb.embedding_backward(
        library.put(ids), library.put(grad, Layout(order=(0, 1))), 70_000, padding_idx=0
    )
    library.assert_equal(found, reference_embedding.backward(ids, grad, 70_000, 0))


@pytest.mark.parametrize("columns", [5, 16])
@pytest.mark.parametrize(
    ("dtype", "out_dtype"), [*zip(FLOATS, FLOATS, strict=True), *((t, "f4") for t in FLOATS[:2])]
)
def test_accumulating_touches_only_the_named_rows(arrays, dtype, out_dtype, columns):
    rng = np.random.default_rng(1)
    ids, grad = rng.integers(2, 7, 400), rng.standard_normal((400, columns)).astype(dtype)
    before = rng.standard_normal((9, columns)).astype(out_dtype)
    before[0], before[3] = -0.0, -np.nan
    placed, out = (arrays.put(ids), arrays.put(grad), 9), arrays.put(before)
    assert sb.embedding_backward(*placed, padding_idx=-6, accumulate=True, out=out) is out
    arrays.assert_equal(out, reference_embedding.backward(ids, grad, 9, 3, onto=before))
    sb.embedding_backward(*placed, out=out)
    arrays.assert_equal(out, reference_embedding.backward(ids, grad, 9, dtype=out_dtype))


def test_a_thousand_bfloat16_ones_sum_to_a_thousand(arrays):
    ones = arrays.broadcast(arrays.put(np.ones((), ml_dtypes.bfloat16)), (1000, 8))
    result = sb.embedding_backward(arrays.put(np.ones(1000, np.int32)), ones, 2)
    assert arrays.get(result).tolist() == [[0] * 8, [1000] * 8]


@pytest.mark.parametrize("rows", [slice(0, 4), slice(4, 10), slice(6, 6)])
def test_a_shard_is_its_part_of_the_whole(arrays, rows):
    rng = np.random.default_rng(2)
    ids, grad = rng.integers(0, 10, 2000), rng.standard_normal((2000, 6), np.float32)
    whole = reference_embedding.backward(ids, grad, 10, 7)[:, 2:5]
    placed = arrays.put(ids), arrays.put(grad[:, 2:5]), 10
    options = {"padding_idx": 7, "shard": sb.Shard((10, 6), (rows.start, 2))}
    arrays.assert_writes(
        lambda out: sb.embedding_backward(*placed, **options, out=out), whole[rows]
    )
    found, sums = sb.embedding_backward(*placed, **options, sparse=True)
    named = np.setdiff1d(np.arange(rows.start, 10), 7)
    arrays.assert_equal(found, named)
    arrays.assert_equal(sums, whole[named])


def test_a_sparse_gradient_costs_nothing_for_the_size_of_the_table(arrays):
    ids = np.array([2**62, 5, 2**32 + 5, 2**62, 5])
    grad = np.arange(5.0)[:, None]
    found, sums = sb.embedding_backward(arrays.put(ids), arrays.put(grad), 2**63 - 1, sparse=True)
    arrays.assert_equal(found, np.unique(ids))
    arrays.assert_equal(sums, np.array([[5.0], [2.0], [3.0]]))


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize(("dtype", "bad"), [("i8", 300), ("i1", -1), ("u8", 2**64 - 1)])
def test_a_bad_id_is_named_and_out_is_left_as_it_was(arrays, dtype, bad, accumulate):
    ids = np.zeros((2, 50_000), dtype)
    ids[0, 49_999] = ids[1, 5] = bad
    grad, out = (arrays.put(np.ones((*shape, 2), np.float32)) for shape in (ids.shape, [300]))
    message = rf"^embedding_backward: expected ids in \[0, 300\), got {bad} at flat position 49999$"
    with sb.checked(), pytest.raises(IndexError, match=message):
        sb.embedding_backward(arrays.put(ids), grad, 300, accumulate=accumulate, out=out)
    assert (arrays.get(out) == 1).all()


def test_bad_arguments(library):
    ids, grad = library.put([0, 1]), library.put(np.ones((2, 3), np.float32))
    wide, shard = library.put(np.ones((2, 3))), sb.Shard((2, 3), (1, 0))
    refusals = [
        (TypeError, "ids of an integer dtype", (grad, grad, 2), {}),
        (TypeError, "grad of dtype float16", (ids[0], ids, 2), {}),
        (ValueError, r"grad with the shape of ids, \(2,\), .* \(3,\)", (ids, grad[0], 2), {}),
        (ValueError, "num_rows of 0 or more, got -1", (ids, grad, -1), {}),
        (IndexError, r"padding_idx in \[-2, 2\), got 2", (ids, grad, 2), {"padding_idx": 2}),
        (ValueError, "an out to accumulate into", (ids, grad, 2), {"accumulate": True}),
        (ValueError, "no out and no accumulate", (ids, grad, 2), {"sparse": True, "out": grad}),
        (TypeError, "out of dtype float32, got float64", (ids, grad, 2), {"out": wide}),
        (ValueError, r"out of shape \(5, 3\)", (ids, wide, 5), {"out": wide}),
        (ValueError, "an out that doesn't overlap grad", (ids, grad, 2), {"out": grad}),
        (ValueError, "an out, which gives the shard", (ids, grad, 2), {"shard": shard}),
        (ValueError, "a shard of a table of 3 rows", (ids, grad, 3), {"shard": shard, "out": grad}),
        (ValueError, "a shard with room", (ids, grad, 2), {"shard": shard, "out": grad}),
    ]
    for error, message, arguments, options in refusals:
        with pytest.raises(error, match=f"^embedding_backward: expected {message}"):
            sb.embedding_backward(*arguments, **options)
