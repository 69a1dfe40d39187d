"""topk and sample as docs/selection.md defines them, in plain NumPy."""

import math

import numpy as np

from reference import philox
from reference_random import F32, minus_two_log, multiply_add, polynomial

EXP2 = [1, 0.693147182, 0.240226507, 0.0555041097, 0.00961812865, 0.00133335579, 0.000154035297]


@np.errstate(invalid="ignore")
def order(x):
    """Indices along the last axis: NaNs, then falling values, with ties by lowest index."""
    values = x if x.dtype.kind in "biu" else x.astype(np.float64)
    # A stable sort puts NaNs last, and ties in order, so it is run backwards.
    return x.shape[-1] - 1 - np.argsort(values[..., ::-1], kind="stable")[..., ::-1]


def topk(x, k):
    indices = order(x)[..., :k]
    return np.take_along_axis(x, indices, -1), indices


def gumbel(words):
    v = np.minimum(words.astype(F32) * F32(2**-32) + F32(2**-33), F32(1 - 2**-24))
    return minus_two_log(minus_two_log(1 - v, -v) / 2) / 2


def masses(z):
    t = np.maximum(z, F32(-26)) * F32(1.44269502)
    weights = np.ldexp(polynomial(t - np.rint(t), EXP2), np.rint(t).astype(int))
    return multiply_add(weights, 2.0**30, 0.5).astype(np.int64)


@np.errstate(all="ignore")
def log_weights(row, temperature):
    row = row.astype(np.float64 if row.dtype == np.float64 else F32)
    factor = F32(min(1 / float(F32(temperature)), float(np.finfo(F32).max)))
    return ((row - row.max()) * factor).astype(F32)


def kept(row, temperature=1.0, top_k=None, top_p=None, min_p=None):
    """The tokens that pass the filters, best first."""
    tokens = order(row)[:top_k]
    z = log_weights(row, temperature)
    if top_p is not None and F32(top_p) < 1:
        mass = masses(z[tokens])
        target = max(math.ceil(float(F32(top_p)) * int(mass.sum())), 1)
        tokens = tokens[np.cumsum(mass) - mass < target]
    if min_p is not None and F32(min_p) > 2**-64:
        tokens = tokens[z[tokens] >= minus_two_log(F32([min_p])) / -2]
    return tokens


@np.errstate(invalid="ignore")
def sample_row(row, seed, step, temperature=1.0, **filters):
    if not np.isfinite(row.astype(np.float64).max()):
        return -1
    if F32(temperature) == 0:
        return order(row)[0]
    tokens = np.sort(kept(row, temperature, **filters))
    groups = np.uint64(2**63) + np.uint64(tokens // 4)
    words = philox(int(seed) % 2**64, int(step), groups)[np.arange(len(tokens)), tokens % 4]
    return tokens[np.argmax(log_weights(row, temperature)[tokens] + gumbel(words))]


def sample(logits, seeds, steps, **options):
    result = np.zeros(logits.shape[:-1], np.int64)
    for at in np.ndindex(result.shape):
        seed, step, *rest = (x[at] if np.ndim(x) else x for x in (seeds, steps, *options.values()))
        result[at] = sample_row(logits[at], seed, step, **dict(zip(options, rest, strict=True)))
    return result
