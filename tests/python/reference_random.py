"""uniform and normal as docs/random.md defines them, in plain NumPy."""

import math

import ml_dtypes
import numpy as np

from reference import philox

F32 = np.float32
LOG = [
    -1.99999988,
    1.00000656,
    -0.666709363,
    0.499441832,
    -0.397737354,
    0.344182462,
    -0.326443076,
    0.207428291,
]
COSINE = [0.99999994, -1.23369765, 0.253647417, -0.0208045524, 0.00085480453]
SINE = [1.57079637, -0.645965219, 0.0796968713, -0.00468494138, 0.000156960261]


def multiply_add(a, b, c):
    if a.dtype == np.float64:
        return a * b + c
    # Fused: the exact sum, rounded to odd in float64, rounds correctly to float32.
    product, addend = a.astype(np.float64) * F32(b), np.float64(F32(c))
    total = product + addend
    part = total - product
    error = (product - (total - part)) + (addend - part)
    is_off = (error != 0) & (total.view(np.int64) % 2 == 0)
    return np.where(is_off, np.nextafter(total, np.copysign(np.inf, error)), total).astype(F32)


def polynomial(x, coefficients):
    result = np.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = multiply_add(result, x, coefficient)
    return result


def minus_two_log(u, exactly_less_one=None):
    m, exponent = np.frexp(u)
    is_small = m < u.dtype.type(math.sqrt(0.5))
    m, exponent = np.where(is_small, 2 * m, m), (exponent - is_small).astype(u.dtype)
    whole = exponent * u.dtype.type(-2 * math.log(2))
    if u.dtype == F32:
        f = m - 1 if exactly_less_one is None else np.where(exponent == 0, exactly_less_one, m - 1)
        return multiply_add(f, polynomial(f, LOG), whole)
    s = (m - 1) / (m + 1)
    return -4 * s * polynomial(s * s, [1 / n for n in range(1, 22, 2)]) + whole


def on_half_circle(t):
    if t.dtype == F32:
        return polynomial(t * t, COSINE), t * polynomial(t * t, SINE)
    angle = t * (math.pi / 2)
    terms = [(-1) ** (n // 2) / float(math.factorial(n)) for n in range(22)]
    return polynomial(angle * angle, terms[::2]), angle * polynomial(angle * angle, terms[1::2])


def words(seed, offset, positions, planes):
    index = np.arange(positions.size), positions % 4
    return [philox(seed, offset // 4 + plane, positions // 4)[index] for plane in range(planes)]


def fraction(words):
    if len(words) == 1:
        return (words[0] >> 8).astype(F32) * F32(2**-24)
    return (words[0] >> 5) * 2.0**-27 + (words[1] >> 6) * 2.0**-53


def above_zero(words):
    if len(words) == 1:
        return words[0].astype(F32) * F32(2**-32) + F32(2**-33)
    return fraction(words) + 2.0**-53


def box_muller(first, second):
    u = above_zero(first)
    if len(first) == 1:
        t = (second[0] | 1).view(np.int32).astype(F32) * F32(2**-31)
    else:
        t = 2 * fraction(second) - 1 + 2.0**-53
    radius = np.sqrt(minus_two_log(u))
    radius = np.where(second[-1] % 2 == 1, -radius, radius)
    return tuple(radius * part for part in on_half_circle(t))


def clamp(x, dtype, low, high, includes_high):
    """To the dtype's finite values in the range, then rounded to it."""
    largest = float(ml_dtypes.finfo(dtype).max)
    least, greatest = (
        np.array(np.clip(end, -largest, largest)).astype(dtype) for end in (low, high)
    )
    if float(least) < low:
        least = np.nextafter(least, dtype.type(np.inf))
    if float(greatest) > high or (float(greatest) == high and not includes_high):
        greatest = np.nextafter(greatest, dtype.type(-np.inf))
    least, greatest = least.astype(x.dtype) + 0, greatest.astype(x.dtype) + 0
    return np.where(x <= least, least, np.where(x > greatest, greatest, x)).astype(dtype)


def uniform(low, high, dtype, seed, offset, positions):
    v = fraction(words(seed, offset, np.ravel(positions), 2 if dtype == np.float64 else 1))
    return clamp(multiply_add(v, high - low, low), dtype, low, high, False).reshape(positions.shape)


def normal(mean, std, dtype, seed, offset, positions):
    flat = np.ravel(positions)
    pairs = (
        words(seed, offset, flat // 2 * 2 + i, 2 if dtype == np.float64 else 1) for i in (0, 1)
    )
    x, y = box_muller(*pairs)
    return (
        multiply_add(np.where(flat % 2 == 0, x, y), std, mean)
        .astype(dtype)
        .reshape(positions.shape)
    )


def proposal(mean, std, bounds, real):
    """The origin, the scale, and a function from two draws to (candidate, is accepted) pairs."""
    sign = -1 if mean - bounds[0] > bounds[1] - mean else 1
    near, far = bounds[::sign]
    a, width = sign * (near - mean) / std, (bounds[1] - bounds[0]) / std

    def normal(first, second):
        low, high = (real((bound - mean) / std) for bound in bounds)
        return [(z, (low <= z) & (z <= high)) for z in box_muller(first, second)]

    def flat(first, second):
        t = fraction(first)
        excess = polynomial(t, [min(a, 0) * min(a, 0), 2 * a * width, width * width])
        return [(t, excess <= minus_two_log(above_zero(second)))]

    def exponential(first, second):
        t = minus_two_log(above_zero(first))
        excess = polynomial(t, [c * c, -c * c, c * c / 4])
        return [(t, (t <= real(2 * width / c)) & (excess <= minus_two_log(above_zero(second))))]

    if a < 0 and width >= 2.5:
        return mean, std, normal
    if a < 0 or width * (2 * a + width) <= 2.5:
        return near, far - near, flat
    c = 2 / (a + (a if a > 2**30 else math.sqrt(a * a + 4)))
    return near, sign * std * c / 2, exponential


def truncated_normal(mean, std, bounds, dtype, seed, offset, positions):
    real = np.float64 if dtype == np.float64 else F32
    origin, scale, candidates = proposal(mean, std, bounds, real)
    flat = np.ravel(positions)
    block = philox(seed, offset // 4, flat // 4)
    # Element k of a group passes over k accepted candidates.
    t, to_pass = np.zeros(flat.size, real), (flat % 4).astype(int)
    while (to_pass >= 0).any():
        draws = block.T.reshape(-1, 2, 2 if real is np.float64 else 1, flat.size)
        for candidate, accepted in (pair for draw in draws for pair in candidates(*draw)):
            t = np.where(accepted & (to_pass == 0), candidate, t)
            to_pass -= accepted
        wide = block.astype(np.uint64)
        block = philox(seed, wide[:, 0] | wide[:, 1] << 32, wide[:, 2] | wide[:, 3] << 32)
    return clamp(multiply_add(t, scale, origin), dtype, *bounds, True).reshape(positions.shape)
