import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
import reference_selection
import samebits as sb
from arrays import FLOATS, Layout, layouts, rngs, shapes, values_of

FROZEN = json.loads((Path(__file__).parents[1] / "vectors" / "sample.json").read_text())
CHOICES = {
    "temperature": [0, 1e-42, 0.01, 0.7, 1, 3, 1e30],
    "top_k": [1, 2, 3, 50, 400, 2**40],
    "top_p": [0, 1e-9, 0.3, 0.9, 0.999, 1],
    "min_p": [0, 1e-30, 0.01, 0.3, 1],
}


def put_arrays(arrays, options):
    return {name: arrays.put(x) if isinstance(x, np.ndarray) else x for name, x in options.items()}


@given(
    shape=shapes(min_rank=1, min_side=1, longest=600).filter(lambda s: np.prod(s[:-1]) < 60),
    dtype=st.sampled_from(FLOATS),
    rng=rngs,
    data=st.data(),
)
def test_any_layout_and_options(arrays, shape, dtype, rng, data):
    logits = np.asarray(rng.standard_normal(shape) * rng.choice([0.1, 1, 10]), dtype)
    if rng.integers(4) == 0:
        logits = data.draw(values_of(shape, dtype))
    options = {"seeds": rng.integers(-(2**63), 2**63, shape[:-1])}
    for name, choices in (CHOICES | {"steps": [0, 5, 2**63 - 1]}).items():
        if name == "steps" or rng.integers(2):
            options[name] = rng.choice(choices, shape[:-1] if rng.integers(2) else None)
    placed = {
        name: arrays.put(x, data.draw(layouts(x.ndim))) if isinstance(x, np.ndarray) else x
        for name, x in options.items()
    }
    placed_logits = arrays.put(logits, data.draw(layouts(len(shape))))
    arrays.assert_writes(
        lambda out: sb.sample(placed_logits, **placed, out=out),
        reference_selection.sample(logits, **options),
        data.draw(layouts(len(shape) - 1)),
    )


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
@pytest.mark.parametrize(
    "options",
    [{}, {"top_k": 50}, {"top_p": 0.4}, {"top_k": 5000, "top_p": 0.5, "min_p": 1e-4}],
    ids=str,
)
def test_a_vocabulary_alone_and_in_a_batch(arrays, dtype, options):
    rng = np.random.default_rng(0)
    normal = rng.standard_normal((4, 50_257)) * [[0], [0.2], [1], [4]]
    logits = np.concatenate([normal, np.where(normal[2:3] > 3.5, 0, -np.inf)]).astype(dtype)
    seeds = np.arange(5) * 977
    expected = reference_selection.sample(logits, seeds, 3, **options)
    placed = arrays.put(logits)
    arrays.assert_equal(sb.sample(placed, seeds=arrays.put(seeds), steps=3, **options), expected)
    for row, seed, token in zip(placed, seeds, expected, strict=True):
        assert sb.sample(row, seeds=seed, steps=3, **options) == token


def test_large_transposed_logits(arrays):
    logits, seeds = np.random.default_rng(0).standard_normal((21, 15_001), "f4"), np.arange(21)
    placed = arrays.put(logits, Layout(order=(0, 1)))
    found = sb.sample(placed, seeds=arrays.put(seeds), steps=3, top_k=50)
    arrays.assert_equal(found, reference_selection.sample(logits, seeds, 3, top_k=50))


@pytest.mark.parametrize("length", [300, 5000, 40_000])
@pytest.mark.parametrize("name", ["top_k", "top_p"])
def test_the_cut_falls_exactly_among_equal_logits(arrays, name, length):
    """A token wins if it is kept and nothing before it has more noise."""
    row = np.zeros(length, np.float32)
    winner = int(reference_selection.sample_row(row, 9, 0))
    counts = np.array([winner, winner + 1])
    options = {name: counts if name == "top_k" else (counts - 0.5) / length}
    logits, seeds = arrays.put(np.stack([row, row])), arrays.put([9, 9])
    found = arrays.get(sb.sample(logits, seeds=seeds, steps=0, **put_arrays(arrays, options)))
    assert found[0] < winner == found[1]


@pytest.mark.parametrize("case", FROZEN, ids=lambda case: f"{case['dtype']}-{case['options']}")
def test_frozen_vectors(arrays, case):
    u = reference.uniforms(1, 0, reference.positions((300, 1001))).astype(np.float64)
    logits = arrays.put((u * u * 9 - 4).astype(case["dtype"]))
    seeds = arrays.put(np.arange(300, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15))
    tokens = sb.sample(logits, seeds=seeds, steps=2**40 + 1, **case["options"])
    assert hashlib.md5(arrays.get(tokens).tobytes()).hexdigest() == case["md5"]


def test_noise_is_finite_at_both_ends(arrays):
    def draw(logit, seed):
        return sb.sample(arrays.put(np.float32([0, logit])), seeds=seed, steps=0)

    # At step 0, column 1 has u = 1 with the first seed, and u near 0 with the second.
    high, low = 15_500_146, 13_519_090
    assert np.float32(reference.philox(high, 0, 2**63)[0, 1]) == 2**32
    assert reference.philox(low, 0, 2**63)[0, 1] < 200
    assert [draw(logit, high) for logit in (-np.inf, -60, 0, 10)] == [0, 0, 0, 1]
    assert [draw(logit, low) for logit in (-np.inf, -60, -10)] == [0, 0, 1]


def test_rows_with_no_distribution_give_minus_one(arrays):
    inf, nan = np.inf, np.nan
    logits = arrays.put([[0, nan], [-nan, 0], [0, inf], [-inf, -inf], [-inf, -1e300]])
    for options in ({}, {"temperature": 0}, {"top_k": 1, "top_p": 0.5}):
        found = sb.sample(logits, seeds=arrays.put(np.arange(5)), steps=0, **options)
        assert found.tolist() == [-1, -1, -1, -1, 1]


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("steps", 0, [-1]),
        ("temperature", 1, [-1, np.nan, np.inf, 1e39]),
        ("top_k", 1, [0, -1]),
        ("top_p", 0, [-0.1, 1.1, np.nan]),
        ("min_p", 1, [-0.1, 1.1, np.nan]),
    ],
)
def test_a_bad_scalar_raises_and_a_bad_row_gives_minus_one(library, name, good, bad):
    logits = library.put(np.tile([0.0, 99.0], (len(bad) + 1, 1)))
    options = {"seeds": library.put(np.arange(len(logits))), "steps": library.put(7)}
    found = sb.sample(logits, **options | {name: library.put([good, *bad])})
    assert found.tolist() == [1] + [-1] * len(bad)
    for value in bad:
        with pytest.raises(ValueError, match=f"^sample: expected .*{name}"):
            sb.sample(logits, **options | {name: value})


def test_no_rows(library):
    none = np.zeros(0, np.int64)
    logits = library.put(np.zeros((0, 5)))
    library.assert_equal(sb.sample(logits, seeds=library.put(none), steps=0), none)


def test_bad_arguments(library):
    logits, ints = library.put(np.ones((2, 3))), library.put(np.ones((2, 3), np.int64))
    refusals = [
        (TypeError, "logits of dtype float16", ints, {}),
        (ValueError, r"logits with a last axis of 1 to 2\^31", logits[:, :0], {}),
        (ValueError, r"seeds of shape \(2,\), one for each row", logits, {"seeds": 1}),
        (ValueError, r"seeds of shape \(2,\), got \(3,\)", logits, {"seeds": ints[0]}),
        (TypeError, "a number or an array for seeds", logits, {"seeds": [1, 2]}),
        (TypeError, "top_k of an integer dtype", logits, {"top_k": logits[:, 0]}),
        (ValueError, "an out that doesn't overlap seeds", logits, {"out": ints[:, 0]}),
    ]
    for error, message, x, options in refusals:
        with pytest.raises(error, match=f"^sample: expected {message}"):
            sb.sample(x, **{"seeds": ints[:, 0], "steps": 0} | options)
