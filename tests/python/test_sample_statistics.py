"""What sample draws, against Hugging Face's logits processors and exact arithmetic."""

import itertools

import numpy as np
import pytest
import torch
import transformers

import reference_selection
import samebits as sb

FILTERS = {"temperature": 1.7, "top_k": 20, "top_p": 0.85, "min_p": 0.2}
COMBINATIONS = [
    dict(chosen) for n in range(5) for chosen in itertools.combinations(FILTERS.items(), n)
]
WARPERS = {
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
    "min_p": transformers.MinPLogitsWarper,
}
DRAWS = 200_000


def their_probabilities(row, options):
    scores = torch.from_numpy(row).double()[None]
    for name, value in options.items():
        scores = WARPERS[name](value)(None, scores)
    return scores.softmax(1)[0].numpy()


def assert_follows(tokens, probabilities):
    counts, kept = np.bincount(tokens, minlength=len(probabilities)), probabilities > 0
    assert np.array_equal(counts > 0, kept)
    expected = len(tokens) * probabilities[kept]
    chi_square = ((counts[kept] - expected) ** 2 / expected).sum()
    p_value = torch.special.gammaincc(*torch.tensor([kept.sum() - 1, chi_square]) / 2)
    assert 1e-4 < p_value < 1 - 1e-4


@pytest.mark.parametrize("options", COMBINATIONS, ids="+".join)
@pytest.mark.parametrize("varied", ["seeds", "steps"])
def test_frequencies(options, varied):
    row = np.random.default_rng(0).standard_normal(50, np.float32)
    numbers = {"seeds": np.full(DRAWS, 5), "steps": 8} | {varied: np.arange(DRAWS)}
    tokens = sb.sample(np.broadcast_to(row, (DRAWS, 50)), **numbers, **options)
    assert_follows(tokens, their_probabilities(row, options))


def test_successive_steps_are_independent():
    logits, seeds = np.full((DRAWS, 8), 1e30, np.float32), np.arange(DRAWS)
    first, second = (sb.sample(logits, seeds=seeds, steps=step) for step in (0, 1))
    assert_follows(8 * first + second, np.full(64, 1 / 64))


@pytest.mark.parametrize("options", COMBINATIONS, ids="+".join)
def test_kept_sets_over_a_vocabulary(options):
    for row in 3 * np.random.default_rng(1).standard_normal((5, 32_000), np.float32):
        theirs = np.flatnonzero(their_probabilities(row, options))
        assert np.array_equal(np.sort(reference_selection.kept(row, **options)), theirs)


def test_the_errors_of_noise_and_masses():
    words = np.unique(np.geomspace(1, 2**31, 10**6).astype(np.uint32))
    words = np.concatenate([words - 1, -words])
    v = np.minimum(words.astype("f4") * 2.0**-32 + 2.0**-33, 1 - 2**-24).astype("f8")
    noise = reference_selection.gumbel(words)
    assert np.abs(noise + np.log(-np.log1p(-v))).max() < 3e-6
    assert np.ptp(noise) < 25.7

    z = np.linspace(-30, 0, 10**6, dtype=np.float32)
    exact = np.exp(z.astype("f8")) * 2**30
    assert (np.abs(reference_selection.masses(z) - exact) <= 0.51 + exact * (3e-7 - 1e-7 * z)).all()
