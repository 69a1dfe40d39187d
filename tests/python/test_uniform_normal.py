import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
import reference_random
import samebits as sb
from arrays import FLOATS, Layout, layouts, shapes, shards, states

FROZEN = json.loads((Path(__file__).parents[1] / "vectors" / "random.json").read_text())
BOUNDS = [(-2, 2), (-0.5, 1), (-np.inf, 0), (3, 3.25), (-9, -4), (40, np.inf), (-1e30, 1e30)]
KINDS = [
    ("uniform", {"low": 0, "high": 1}),
    ("uniform", {"low": -0.1, "high": 300.7}),
    ("normal", {"mean": 0, "std": 1}),
    ("normal", {"mean": -3.3, "std": 0.02}),
    *(("normal", {"mean": 0.1, "std": 0.9, "bounds": bounds}) for bounds in BOUNDS),
]


def expected(op, options, dtype, state, positions):
    name = "truncated_normal" if "bounds" in options else op
    return getattr(reference_random, name)(*options.values(), dtype, *state, positions)


@given(shape=shapes(), kind=st.sampled_from(KINDS), dtype=st.sampled_from(FLOATS), data=st.data())
def test_any_layout_and_shard(arrays, shape, kind, dtype, data):
    (op, options), state, (shard, where) = kind, data.draw(states), data.draw(shards(shape))
    arrays.assert_writes(
        lambda out: getattr(sb, op)(
            **options, generator=sb.Generator(*state), shard=shard, out=out
        ),
        expected(op, options, dtype, state, where),
        data.draw(layouts(len(shape))),
    )


@pytest.mark.parametrize("case", FROZEN["fills"], ids=lambda case: f"{case['op']}-{case['dtype']}")
def test_frozen_vectors(arrays, case):
    like = arrays.put(np.zeros(case["n"], case["dtype"]))
    shard, state = sb.Shard.flat([2**50], case["start"]), (case["seed"], case["offset"])
    result = getattr(sb, case["op"])(
        **case["options"], generator=sb.Generator(*state), like=like, shard=shard
    )
    assert sb.md5(result) == case["md5"]


@pytest.mark.parametrize("case", FROZEN["fills"], ids=lambda case: f"{case['op']}-{case['dtype']}")
def test_frozen_vectors_bind_the_reference(case):
    state, where = (case["seed"], case["offset"]), case["start"] + np.arange(case["n"])
    values = expected(case["op"], case["options"], np.dtype(case["dtype"]), state, where)
    assert hashlib.md5(values.tobytes()).hexdigest() == case["md5"]


@pytest.mark.parametrize("layout", [Layout(), Layout(offset=1), Layout(padding=3)], ids=str)
@pytest.mark.parametrize(
    ("shape", "whole", "offset"),
    [
        ((90_001,), (90_001,), (0,)),
        ((5, 20_000), (5, 2**32), (0, 8)),
        ((11, 600, 16), (12, 700, 32), (1, 3, 16)),
        ((900, 7, 12), (900, 9, 36), (0, 1, 24)),
        ((3, 6000, 5), (3, 7000, 11), (0, 9, 3)),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_large_boxes(arrays, dtype, shape, whole, offset, layout):
    arrays.assert_writes(
        lambda out: sb.uniform(generator=sb.Generator(2), shard=sb.Shard(whole, offset), out=out),
        reference_random.uniform(0, 1, dtype, 2, 0, reference.positions(shape, whole, offset)),
        layout,
    )


@pytest.mark.parametrize("columns", [1, 2, 7, 64, 1001, 50_001])
@pytest.mark.parametrize("layout", [Layout(), Layout(padding=8)], ids=["dense", "padded"])
def test_one_ranks_part_of_a_trillion_elements(arrays, columns, layout):
    shape, whole, offset = (110_000 // columns, columns), (2**20, 2**20 + 1), (2**19, 2**19 + 1)
    arrays.assert_writes(
        lambda out: sb.normal(generator=sb.Generator(2), shard=sb.Shard(whole, offset), out=out),
        reference_random.normal(0, 1, FLOATS[1], 2, 0, reference.positions(shape, whole, offset)),
        layout,
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_uniform_stays_in_its_range_after_rounding(arrays, dtype):
    like = arrays.put(np.zeros(100_000, dtype))
    step = float(np.nextafter(dtype.type(1), dtype.type(2))) - 1
    for low, high in [(0, 1), (-1, 0), (0.1, 0.3), (1, 1 + 2 * step)]:
        values = arrays.get(sb.uniform(low=low, high=high, like=like)).astype(np.float64)
        assert low <= values.min() < values.max() < high


@pytest.mark.parametrize(
    ("real", "log_error", "circle_error"), [(np.float32, 3e-7, 3e-7), (np.float64, 6e-16, 5e-16)]
)
def test_the_stated_errors_of_the_elementary_functions(real, log_error, circle_error):
    """The other tests show that the kernels have the reference's bits."""
    rng, exact = np.random.default_rng(0), np.longdouble
    u = np.concatenate([1 - rng.random(10**6), 2 ** rng.uniform(-53, 0, 10**6)]).astype(real)
    u = u[u < 1]
    assert (
        np.abs(reference_random.minus_two_log(u) / (-2 * np.log(u.astype(exact))) - 1).max()
        < log_error
    )
    t = np.linspace(-1, 1, 10**6).astype(real)
    angle = t.astype(exact) * 2 * np.arctan(exact(1))
    cosine, sine = reference_random.on_half_circle(t)
    assert (
        max(np.abs(cosine - np.cos(angle)).max(), np.abs(sine - np.sin(angle)).max()) < circle_error
    )


def test_defaults():
    for fill in (sb.uniform, sb.normal):
        assert (fill(3).dtype, fill(3).shape, fill().shape) == (np.float32, (3,), ())
    assert sb.normal(2, 5, 0).tolist() == [5, 5]


@pytest.mark.parametrize(
    ("op", "options", "error", "message"),
    [
        ("uniform", {"low": 1}, ValueError, r"a range with a float32 in it, got \[1, 1\)"),
        ("uniform", {"low": 2}, ValueError, "a range with"),
        (
            "uniform",
            {"low": 1.001, "high": 1.002, "dtype": "bfloat16"},
            ValueError,
            "a range with a bf",
        ),
        ("uniform", {"high": np.nan}, ValueError, "high within"),
        (
            "uniform",
            {"high": 1e5, "dtype": "float16"},
            ValueError,
            "high within ±65504, got 100000",
        ),
        ("uniform", {"low": -3e38, "high": 3e38}, ValueError, "high - low within"),
        ("uniform", {"dtype": int}, TypeError, "a result of dtype float16, .* got int64"),
        ("normal", {"std": -1}, ValueError, "std of 0 or more, got -1"),
        ("normal", {"mean": np.inf}, ValueError, "mean within"),
        ("normal", {"std": 0, "bounds": (0, 1)}, ValueError, "std above 0"),
        ("normal", {"bounds": (2, 1)}, ValueError, r"a range with a float32 in it, got \[2, 1\]"),
        ("normal", {"bounds": (np.nan, 1)}, ValueError, "a range with"),
        ("normal", {"bounds": 2}, TypeError, "a pair of numbers for bounds"),
    ],
)
def test_bad_arguments(op, options, error, message):
    generator = sb.Generator(0)
    with pytest.raises(error, match=f"^{op}: expected {message}"):
        getattr(sb, op)(3, **options, generator=generator)
    assert generator.offset == 0
