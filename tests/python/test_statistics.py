"""Seeded checks of the distributions. Every back end has the same bits, so one is enough."""

import math

import numpy as np
import pytest
import torch

import samebits as sb
from arrays import FLOATS

N = 2_000_000


def assert_count(count, trials, p):
    assert abs(count - trials * p) <= 4.5 * math.sqrt(trials * p * (1 - p))


def assert_uniform(values):
    """Kolmogorov and Smirnov's test, at a level of 1e-4."""
    distance = np.abs(np.sort(values) - (np.arange(values.size) + 0.5) / values.size).max()
    assert distance < 2.23 / math.sqrt(values.size)


def assert_independent(a, b):
    """Chi-square over 8 x 8 cells of two uniform samples: 63 degrees of freedom, at 1e-4."""
    cells = np.bincount((8 * a).astype(int) * 8 + (8 * b).astype(int), minlength=64)
    assert ((cells - a.size / 64) ** 2).sum() / (a.size / 64) < 113.5


def normal_cdf(z):
    return torch.special.ndtr(torch.from_numpy(z.astype(np.float64))).numpy()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shapes_of_the_distributions(dtype):
    assert_uniform((sb.uniform(N, -3, 5, dtype=dtype, generator=sb.Generator(1)) + 3) / 8)
    assert_uniform(normal_cdf((sb.normal(N, 7, 2, dtype=dtype, generator=sb.Generator(1)) - 7) / 2))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_normal_keeps_its_moments_and_tails(dtype):
    z = sb.normal(10 * N, dtype=dtype, generator=sb.Generator(2)).astype(np.float64)
    assert abs(z.mean()) < 4.5 / math.sqrt(z.size)
    assert abs(z.var() - 1) < 4.5 * math.sqrt(2 / z.size)
    for edge in (3, 4, 4.5):
        rounds_above = (edge + float(np.nextafter(dtype.type(edge), dtype.type(9)))) / 2
        for side in (z, -z):
            assert_count((side > edge).sum(), z.size, math.erfc(rounds_above / math.sqrt(2)) / 2)
    assert np.abs(z).max() > 5


@pytest.mark.parametrize(
    ("low", "high"),
    [
        (-2, 2),
        (-0.01, 2.48),
        (-1, np.inf),
        (0, 1.5),
        (0, 1.6),
        (-np.inf, -1),
        (8, 8.1),
        (-60, -50),
        (1e3, 1e4),
        (-1e9, 1e9),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_truncation_is_exact(low, high, dtype):
    # The nearer bound is close to 0, where float32 can resolve a narrow tail.
    std = 0.25
    mean = 0.01 - std * np.clip(0, low, high)
    bounds = mean + std * low, mean + std * high
    x = sb.normal(N // 4, mean, std, bounds=bounds, dtype=dtype, generator=sb.Generator(3))
    x = x.astype(np.float64)
    assert bounds[0] <= x.min() < x.max() <= bounds[1]
    z, a, b = (x - mean) / std, low, high
    if a > 0:
        z, a, b = -z, -b, -a
    log_z, log_a, log_b = (
        torch.special.log_ndtr(torch.as_tensor(v, dtype=torch.float64)) for v in (z, a, b)
    )
    assert_uniform(
        (((log_z - log_b).exp() - (log_a - log_b).exp()) / -(log_a - log_b).expm1()).numpy()
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_truncation_at_extreme_scales(dtype):
    options = {"dtype": dtype, "generator": sb.Generator(4)}
    assert_uniform((sb.normal(N // 4, 0, 1e30, bounds=(-2, 2), **options) + 2) / 4)
    # A billion deviations out, what is left of the tail is exponential.
    assert_uniform(np.exp(-1e9 * sb.normal(N // 4, -1e9, 1, bounds=(0, np.inf), **options)))
    assert sb.normal(3, 0, 1e-300, bounds=(2.0**100, np.inf), **options).tolist() == [2**100] * 3


DRAWS = {
    "uniform": lambda g: sb.uniform(N, generator=g),
    "normal": lambda g: normal_cdf(sb.normal(N, generator=g)),
    "normal f64": lambda g: normal_cdf(sb.normal(N, generator=g, dtype=np.float64)),
    "truncated to 1 std": lambda g: (
        (normal_cdf(sb.normal(N, bounds=(-1, 1), generator=g)) - 0.15865525) / 0.6826895
    ),
    "truncated": lambda g: 2 * normal_cdf(sb.normal(N, bounds=(-np.inf, 0), generator=g)) % 1,
}


@pytest.mark.parametrize("kind", DRAWS)
def test_neighbours_calls_and_forks_are_independent(kind):
    draw, generator = DRAWS[kind], sb.Generator(5)
    forks = [draw(generator.fork(n)) for n in (0, 1)]
    first, second = draw(generator), draw(generator)
    for lag in (1, 2, 4):
        assert_independent(first[: -lag : 2 * lag], first[lag :: 2 * lag])
    assert_independent(first[1:-1:2], first[2::2])
    for other in (second, forks[0], draw(sb.Generator(6))):
        assert_independent(first, other)
    assert_independent(*forks)
    assert_independent(forks[0], draw(generator.fork(0)))


@pytest.mark.parametrize("p", [0.5, 0.1, 1e-4])
def test_masks_have_their_rate(p):
    assert_count(sb.bernoulli(p, N, generator=sb.Generator(7)).sum(), N, p)
    assert_count((sb.dropout(np.ones(N), p, generator=sb.Generator(7)) == 0).sum(), N, p)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_extreme_probabilities_over_four_billion_draws(device):
    mask = torch.empty(2**28, dtype=torch.bool, device=device)
    words, generator = mask.view(torch.int64), sb.Generator(8)

    def count(p, value=0):
        """Of words with a byte that isn't `value`. Two such bytes in one are too rare to matter."""
        filler = value * 0x0101010101010101
        return sum(
            int(torch.count_nonzero(words != filler))
            for _ in range(16)
            if sb.bernoulli(p, generator=generator, out=mask) is mask
        )

    assert (count(0), count(1, value=1)) == (0, 0)
    assert_count(count(1e-8), 2**32, 1e-8)
    narrow = torch.tensor(1e-8, dtype=torch.bfloat16, device=device)
    assert_count(count(narrow), 2**32, float(narrow))
