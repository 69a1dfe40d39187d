import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
import samebits as sb
from arrays import FLOATS, INTEGERS, Layout, layouts, random_bits, rngs, shapes, shards, states

VECTORS = Path(__file__).parents[1] / "vectors"
TORCH_CASES = json.loads((VECTORS / "torch_bernoulli.json").read_text())["cases"]
FROZEN = json.loads((VECTORS / "random.json").read_text())

probabilities = st.floats(0, 1) | st.sampled_from([0.0, 0.1, 0.5, 1.0, 1 - 2**-40])


def md5(values):
    return hashlib.md5(values.tobytes()).hexdigest()


@pytest.mark.parametrize("case", TORCH_CASES, ids=lambda case: f"{case['dtype']}-{case['n']}")
def test_pytorchs_cuda_stream(arrays, case):
    period = (np.arange(257) * 37 % 257 / 256).astype(case["dtype"])
    generator = sb.Generator(case["seed"], case["offset"])
    mask = arrays.get(sb.bernoulli(arrays.put(np.resize(period, case["n"])), generator=generator))
    assert mask.dtype == case["dtype"]
    mask = mask.astype(np.uint8)
    assert "".join(map(str, mask[:64])) == case["first_64"]
    assert (mask.sum(), md5(mask)) == (case["ones"], case["md5_of_uint8"])
    assert generator.offset == case["offset_after"]


@pytest.mark.parametrize("case", FROZEN["cases"], ids=lambda case: case["dtype"])
def test_frozen_vectors(arrays, case):
    dtype, n, p = np.dtype(case["dtype"]), case["n"], case["p"]
    state, shard = (case["seed"], case["offset"]), sb.Shard.flat([2**50], case["start"])
    bits = np.arange(n, dtype=np.uint64) * 0x9E3779B97F4A7C15 >> 64 - 8 * dtype.itemsize
    x = bits.astype(f"u{dtype.itemsize}").view(dtype)
    where = case["start"] + np.arange(n)

    assert md5(reference.dropout(x, p, *state, where)) == case["dropout_md5"]
    assert md5(reference.bernoulli(p, *state, where)) == case["bernoulli_md5"]
    dropped = sb.dropout(arrays.put(x), p, generator=sb.Generator(*state), shard=shard)
    mask = sb.bernoulli(p, generator=sb.Generator(*state), like=dropped, dtype=bool, shard=shard)
    assert md5(arrays.get(dropped)) == case["dropout_md5"]
    assert md5(arrays.get(mask)) == case["bernoulli_md5"]
    assert sb.Generator(*state).fork(n).seed == case["fork_seed"]


@given(
    shape=shapes(),
    p=probabilities,
    state=states,
    dtype=st.sampled_from([np.dtype(bool), *FLOATS, *INTEGERS]),
    data=st.data(),
)
def test_scalar_p(arrays, shape, p, state, dtype, data):
    shard, where = data.draw(shards(shape))
    arrays.assert_writes(
        lambda out: sb.bernoulli(p, generator=sb.Generator(*state), shard=shard, out=out),
        reference.bernoulli(p, *state, where).astype(dtype),
        data.draw(layouts(len(shape))),
    )


@given(shape=shapes(), state=states, dtype=st.sampled_from(FLOATS), rng=rngs, data=st.data())
def test_array_p(arrays, shape, state, dtype, rng, data):
    shard, where = data.draw(shards(shape))
    kept_axes = shape[data.draw(st.integers(0, min(len(shape), 1))) :]
    p = np.asarray(rng.random([data.draw(st.sampled_from([n, n, 1])) for n in kept_axes]), dtype)
    placed = arrays.put(p, data.draw(layouts(p.ndim)))
    arrays.assert_writes(
        lambda out: sb.bernoulli(placed, generator=sb.Generator(*state), shard=shard, out=out),
        reference.bernoulli(p, *state, where).astype(
            data.draw(st.sampled_from([dtype, bool, "i8"]))
        ),
        data.draw(layouts(len(shape))),
    )


@given(shape=shapes(), p=probabilities, state=states, dtype=st.sampled_from(FLOATS), data=st.data())
def test_dropout(arrays, shape, p, state, dtype, data):
    shard, where = data.draw(shards(shape))
    x = random_bits(data.draw(rngs), shape, dtype)
    placed = arrays.put(x, data.draw(layouts(len(shape))))
    expected = reference.dropout(x, p, *state, where)

    def call(out):
        return sb.dropout(placed, p, generator=sb.Generator(*state), shard=shard, out=out)

    arrays.assert_writes(call, expected, data.draw(layouts(len(shape))))
    arrays.assert_equal(call(None), expected)
    arrays.assert_equal(call(placed), expected)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
@pytest.mark.parametrize("p", [0.0, 0.1, 1 / 3, 0.9])
def test_dropout_rounds_every_16_bit_value(arrays, dtype, p):
    x = np.tile(np.arange(2**16, dtype=np.uint16), 4).view(dtype)
    result = sb.dropout(arrays.put(x), p, generator=sb.Generator(5))
    arrays.assert_equal(result, reference.dropout(x, p, 5, 0, np.arange(x.size)))


def check_dropout_of_shard(arrays, shape, whole, offset, dtype):
    x = random_bits(np.random.default_rng(0), shape, dtype)
    result = sb.dropout(
        arrays.put(x), 0.3, generator=sb.Generator(8), shard=sb.Shard(whole, offset)
    )
    where = reference.positions(shape, whole, offset)
    arrays.assert_equal(result, reference.dropout(x, 0.3, 8, 0, where))


@pytest.mark.parametrize("dtype", FLOATS[1:3], ids=str)
@pytest.mark.parametrize("columns", [1, 3, 8, 96, 1024, 20_001])
@pytest.mark.parametrize("first", [0, 2, 2**34 - 4000])
def test_large_column_shards(arrays, dtype, columns, first):
    shape = (120_000 // columns, columns)
    whole = (shape[0] + 1, first + 2 * columns + 8)
    check_dropout_of_shard(arrays, shape, whole, (0, first), dtype)


@pytest.mark.parametrize("columns", [7, 96, 1001, 20_001])
def test_a_shard_whose_group_numbers_carry_into_their_high_word(arrays, columns):
    shape = (120_000 // columns, columns)
    first_row = 2**34 // (2 * columns) - shape[0] // 2
    whole = (first_row + shape[0], 2 * columns)
    check_dropout_of_shard(arrays, shape, whole, (first_row, columns), FLOATS[1])


@pytest.mark.parametrize("shape", [(900, 5, 27), (7, 17, 1001), (3, 2, 20_001)])
def test_large_shards_of_two_axes(arrays, shape):
    whole = tuple(2 * n + 1 for n in shape)
    check_dropout_of_shard(arrays, shape, whole, shape, FLOATS[1])


@pytest.mark.parametrize(
    ("shape", "order"), [((301, 1003), (0, 1)), ((70_001, 3), (0, 1)), ((5, 130, 257), (1, 2, 0))]
)
def test_large_transposed_arrays(arrays, shape, order):
    x = random_bits(np.random.default_rng(0), shape, FLOATS[1])
    expected = reference.dropout(x, 0.3, 8, 0, reference.positions(shape))
    placed = arrays.put(x, Layout(order))

    def call(out):
        return sb.dropout(placed, 0.3, generator=sb.Generator(8), out=out)

    arrays.assert_writes(call, expected, Layout(order, padding=1))
    arrays.assert_equal(call(placed), expected)


def test_the_comparison_is_exact(arrays):
    u = reference.uniforms(4, 0, np.arange(5000))
    for p in (u, u.astype(np.float64)):
        below = np.nextafter(p, p.dtype.type(0))
        assert arrays.get(sb.bernoulli(arrays.put(p), generator=sb.Generator(4))).all()
        assert not arrays.get(sb.bernoulli(arrays.put(below), generator=sb.Generator(4))).any()
    like = arrays.put(np.zeros(u.size, bool))
    for p in (u.min(), np.nextafter(u.min(), np.float32(0)), u.max(), u[0]):
        arrays.assert_equal(sb.bernoulli(p, generator=sb.Generator(4), like=like), u <= p)


def test_result_types(library):
    p = library.put(np.full(3, 0.5, np.float16))
    like = library.put(np.zeros((2, 3), np.float32))
    results = {
        ((3,), "float16"): sb.bernoulli(p),
        ((4, 3), "float16"): sb.bernoulli(p, (4, 3)),
        ((3,), "uint8"): sb.bernoulli(p, dtype=np.uint8),
        ((2, 3), "float32"): sb.bernoulli(0.5, like=like),
        ((5,), "bfloat16"): sb.bernoulli(0.5, 5, like=like, dtype="bfloat16"),
    }
    for kind, result in results.items():
        assert (library.get(result).shape, library.get(result).dtype.name) == kind


def test_scalar_p_gives_numpy_bools():
    for p in (1, 1.0, np.float32(1)):
        assert sb.bernoulli(p, (2,)).dtype == bool
    assert sb.bernoulli(1.0).tolist() is True


@pytest.mark.parametrize("bad", [-0.25, 1.5, np.nan, np.inf])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_bad_probability_is_named_and_nothing_is_written(arrays, bad, dtype):
    values = np.full((400, 500), 0.5, dtype)
    values[300, 7] = values[399, 0] = bad
    p = arrays.put(values, Layout(order=(0, 1)))
    message = rf"^bernoulli: expected p in \[0, 1\], got {bad} at flat position 150007$"
    with sb.checked(), pytest.raises(ValueError, match=message):
        sb.bernoulli(p, out=p)
    arrays.assert_equal(p, values)


def test_a_bad_probability_is_placed_in_the_broadcast_shape(library):
    with sb.checked(), pytest.raises(ValueError, match="got 3 at flat position 10"):
        sb.bernoulli(library.put([[0.5], [0.5], [3.0]]), (4, 3, 5))


def test_bad_arguments(library):
    x = library.put(np.ones((2, 3), np.float32))
    ints = library.put(np.ones((2, 3), np.int32))
    refusals = [
        (ValueError, r"p in \[0, 1\], got 1.5", lambda: sb.bernoulli(1.5, like=x)),
        (ValueError, r"p in \[0, 1\], got nan", lambda: sb.dropout(x, float("nan"))),
        (TypeError, "a number for p, got 'a'", lambda: sb.bernoulli("a")),
        (TypeError, "p of dtype float16.* got int32", lambda: sb.bernoulli(ints)),
        (TypeError, "x of dtype float16.* got int32", lambda: sb.dropout(ints, 0.5)),
        (TypeError, "out of dtype float32, got int32", lambda: sb.dropout(x, 0.5, out=ints)),
        (TypeError, "a bool, .* got complex64", lambda: sb.bernoulli(x, dtype="complex64")),
        (TypeError, "a numeric dtype, got 'f99'", lambda: sb.bernoulli(x, dtype="f99")),
        (TypeError, "a Generator for generator, got 3", lambda: sb.bernoulli(x, generator=3)),
        (ValueError, r"p .* broadcasts to \(3,\), got \(2, 3\)", lambda: sb.bernoulli(x, 3)),
        (ValueError, r"out of shape \(6,\), got \(2, 3\)", lambda: sb.bernoulli(0.5, 6, out=x)),
        (ValueError, "a result with no negative extent", lambda: sb.bernoulli(0.5, -1)),
        (ValueError, r"a result with a size below 2\^63", lambda: sb.bernoulli(0.5, [2**40] * 2)),
        (ValueError, "an out that doesn't overlap p", lambda: sb.bernoulli(x[0], out=x)),
        (
            ValueError,
            "an out that doesn't overlap x",
            lambda: sb.dropout(x[:, :2], 0, out=x[:, 1:]),
        ),
        (ValueError, "a shard with room", lambda: sb.dropout(x, 0, shard=sb.Shard.flat([6], 1))),
        (ValueError, "a shard with room", lambda: sb.dropout(x, 0, shard=sb.Shard([9], [0]))),
    ]
    for error, message, call in refusals:
        with pytest.raises(error, match=f"^(bernoulli|dropout): expected {message}"):
            call()
