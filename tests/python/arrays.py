"""Puts NumPy values into each library's arrays, in any memory layout, and reads them back."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import torch
from hypothesis import strategies as st

import reference
import samebits as sb

FLOATS = [np.dtype(t) for t in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
ORDERED = [*FLOATS, *INTEGERS, np.dtype(bool)]
MOVABLE = [np.dtype(t) for t in ("u1", "f2", "f4", "i8", "c8", "c16", ml_dtypes.float8_e4m3fn)]
CANARY = 0xA5


@dataclass(frozen=True)
class Layout:
    """Where an array's elements sit in a buffer. The default is contiguous."""

    order: tuple = ()  # Axes from innermost to outermost.
    steps: tuple = ()
    padding: int = 0
    offset: int = 0

    def locate(self, shape, allow_negative):
        """The first element, the strides, and the length of the buffer."""
        first, stride, strides = self.offset, 1, [0] * len(shape)
        for axis in self.order or reversed(range(len(shape))):
            step = self.steps[axis] if self.steps else 1
            strides[axis] = stride * (step if allow_negative else abs(step))
            first -= min(strides[axis], 0) * max(shape[axis] - 1, 0)
            stride *= abs(step) * max(shape[axis], 1) + self.padding
        return first, strides, self.offset + stride + 16


CONTIGUOUS = Layout()


def layouts(rank):
    offsets, paddings = st.integers(0, 17), st.integers(0, 5)
    return st.one_of(
        st.just(CONTIGUOUS),
        st.builds(Layout, padding=paddings, offset=offsets),
        st.builds(
            Layout,
            order=st.permutations(range(rank)).map(tuple),
            steps=st.tuples(*[st.sampled_from([1, 1, 2, -1, -3])] * rank),
            padding=paddings,
            offset=offsets,
        ),
    )


@st.composite
def shapes(draw, min_rank=0, min_side=0, longest=700):
    """Up to four axes, one of which may be long enough to span vectors and tiles."""
    shape = draw(st.lists(st.integers(min_side, 5), min_size=min_rank, max_size=4))
    if shape and draw(st.booleans()):
        shape[draw(st.integers(0, len(shape) - 1))] = draw(st.integers(1, longest))
    return tuple(shape)


@st.composite
def shards(draw, shape):
    """A shard with room for this shape, and the global positions that it gives."""
    # The large margin puts a shard across the point where 32-bit counters wrap.
    start = draw(st.integers(0, 9) | st.integers(2**34 - 300, 2**34))
    kind = draw(st.sampled_from(["whole", "flat", "box"]))
    if kind == "whole":
        return None, reference.positions(shape)
    if kind == "flat":
        return sb.Shard.flat([2**20, 2**20], start), start + reference.positions(shape)
    offset = [draw(st.integers(0, 5)) for _ in shape[:-1]] + [start] * bool(shape)
    whole = [side + at + draw(st.integers(0, 3)) for side, at in zip(shape, offset, strict=True)]
    return sb.Shard(whole, offset), reference.positions(shape, whole, offset)


states = st.tuples(st.integers(0, 2**64 - 1), st.integers(0, 2**62 - 9).map(lambda n: 4 * n))
rngs = st.integers(0, 2**32).map(np.random.default_rng)


def random_bits(rng, shape, dtype):
    """Every bit pattern is possible: NaN payloads, infinities and subnormals too."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return rng.integers(0, 256, size, np.uint8).view(dtype).reshape(shape)


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.tobytes() != expected.tobytes():
        bits = f"V{actual.itemsize}"
        wrong = np.flatnonzero(actual.ravel().view(bits) != expected.ravel().view(bits))
        raise AssertionError(
            f"{wrong.size} elements differ, first at {wrong[:5]}: "
            f"{actual.ravel()[wrong[:5]]} in place of {expected.ravel()[wrong[:5]]}"
        )


class Arrays:
    def put(self, values, layout=CONTIGUOUS):
        return self._place(np.asarray(values), layout)[0]

    def assert_equal(self, array, expected):
        assert_same_bits(self.get(array), expected)

    def assert_writes(self, call, expected, layout=CONTIGUOUS):
        """`call(out)` returns `out`, fills it with `expected`, and touches nothing around it."""
        expected = np.asarray(expected)
        blank = np.full(expected.nbytes, CANARY, np.uint8).view(expected.dtype)
        out, buffer = self._place(blank.reshape(expected.shape), layout)
        assert call(out) is out
        self.assert_equal(out, expected)
        self.assert_equal(buffer, self._fill_buffer(expected, layout))

    def _fill_buffer(self, values, layout):
        first, strides, length = layout.locate(values.shape, self.has_negative_strides)
        buffer = np.full(length * values.itemsize, CANARY, np.uint8)
        NumPyArrays.view(buffer, values.dtype, values.shape, first, strides)[...] = values
        return buffer

    def _place(self, values, layout):
        first, strides, _ = layout.locate(values.shape, self.has_negative_strides)
        buffer = self.upload(self._fill_buffer(values, layout))
        return self.view(buffer, values.dtype, values.shape, first, strides), buffer


class NumPyArrays(Arrays):
    has_negative_strides = True
    device = "cpu"

    def __str__(self):
        return "numpy"

    def upload(self, buffer):
        return buffer

    @staticmethod
    def view(buffer, dtype, shape, first, strides):
        size = dtype.itemsize
        return np.ndarray(shape, dtype, buffer, first * size, [s * size for s in strides])

    def broadcast(self, array, shape):
        return np.broadcast_to(array, shape)

    def get(self, array):
        assert isinstance(array, np.ndarray | np.generic)
        return np.asarray(array)


class TorchArrays(Arrays):
    has_negative_strides = False

    def __init__(self, device):
        self.device = device

    def __str__(self):
        return "torch"

    def upload(self, buffer):
        return torch.from_numpy(buffer).to(self.device)

    def view(self, buffer, dtype, shape, first, strides):
        return buffer.view(getattr(torch, dtype.name)).as_strided(shape, strides, first)

    def broadcast(self, array, shape):
        return array.expand(shape)

    def get(self, array):
        assert type(array) is torch.Tensor
        assert array.device.type == self.device
        storage = torch.empty(0, dtype=torch.uint8, device=array.device)
        buffer = storage.set_(array.untyped_storage()).cpu().numpy()
        dtype = np.dtype(str(array.dtype).removeprefix("torch."))
        if array.numel() == 0:
            return np.empty(array.shape, dtype)
        return NumPyArrays.view(buffer, dtype, array.shape, array.storage_offset(), array.stride())


def tricky_floats(rng, shape, dtype):
    """Mostly of mixed sizes, so that the order of a sum shows. At times ties, NaNs and the like."""
    kind = rng.integers(4)
    if kind == 0:
        return random_bits(rng, shape, dtype)
    if kind == 1:
        return np.array([-np.inf, -1, -0.0, 0.0, 1], dtype)[rng.integers(0, 5, shape)]
    return np.asarray(rng.standard_normal(shape) * 2.0 ** rng.integers(-6, 3, shape), dtype)


def special_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.min + 1, 0, 1, limits.max - 1, limits.max], dtype)
    limits = ml_dtypes.finfo(dtype)
    values = np.array([0, limits.smallest_subnormal, 1, limits.max, np.inf, np.nan], dtype)
    return np.concatenate([values, -values])


@st.composite
def values_of(draw, shape, dtype):
    """Random bits, or a few special values, whose ties then decide the answer."""
    rng = draw(rngs)
    if dtype.kind != "b" and draw(st.booleans()):
        return random_bits(rng, shape, dtype)
    pool = rng.choice(special_values(dtype), draw(st.integers(1, 3)))
    return np.asarray(rng.choice(pool, shape, p=rng.dirichlet(np.full(pool.size, 0.3))), dtype)
