import functools
import hashlib
import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import reference
import samebits as sb
from arrays import MOVABLE, Layout, layouts, random_bits, rngs, shapes, shards

FROZEN = json.loads((Path(__file__).parents[1] / "vectors" / "fingerprint.json").read_text())


def sum_of(fingerprint):
    return fingerprint.__getstate__()[-2:]


def random_partition(rng, box, depth):
    """Boxes, as tuples of slices, from cutting random axes at random places."""
    if depth == 0 or not box:
        return [box]
    axis = rng.integers(len(box))
    cut = int(rng.integers(box[axis].start, box[axis].stop + 1))
    sides = (slice(box[axis].start, cut), slice(cut, box[axis].stop))
    halves = [(*box[:axis], side, *box[axis + 1 :]) for side in sides]
    return [part for half in halves for part in random_partition(rng, half, depth - 1)]


def test_the_roots_are_the_first_primitive_ones_from_their_recipe():
    factors = [2, 3, 3, 5, 5, 7, 11, 13, 31, 41, 61, 151, 331, 1321]
    assert np.prod(factors) == reference.PRIME - 1
    for lane, root in enumerate(reference.ROOTS):
        texts = (f"samebits fingerprint 1 lane {lane} try {n}" for n in itertools.count())
        draws = (
            int.from_bytes(hashlib.sha256(t.encode()).digest()[:8], "little") % 2**61 for t in texts
        )
        orders = [(reference.PRIME - 1) // factor for factor in factors]
        assert root == next(
            r for r in draws if all(pow(r, n, reference.PRIME) != 1 for n in orders)
        )


@pytest.mark.parametrize(
    "case", FROZEN["cases"], ids=lambda case: f"{case['dtype']}{case['shape']}"
)
def test_frozen_vectors(arrays, case):
    dtype = np.dtype(case["dtype"])
    data = np.arange(np.prod(case["shape"], dtype=int) * dtype.itemsize, dtype=np.uint64)
    x = ((data + 1) * 0x9E3779B97F4A7C15 >> 56).astype(np.uint8).view(dtype).reshape(case["shape"])
    assert reference.fingerprint_token(x) == case["token"]
    fingerprint = sb.fingerprint(arrays.put(x))
    assert (str(fingerprint), list(sum_of(fingerprint))) == (case["token"], case["sum"])


def test_a_frozen_pickle_still_adds_up():
    x = np.arange(6, dtype=np.int16).reshape(2, 3)
    left = pickle.loads(bytes.fromhex(FROZEN["pickle_of_column_0"]))
    assert str(left + sb.fingerprint(x[:, 1:], sb.Shard(x.shape, (0, 1)))) == str(sb.fingerprint(x))


@given(shape=shapes(longest=300), dtype=st.sampled_from(MOVABLE), rng=rngs, data=st.data())
def test_any_layout_and_shard(arrays, shape, dtype, rng, data):
    x = random_bits(rng, shape, dtype)
    shard, where = data.draw(shards(shape))
    fingerprint = sb.fingerprint(arrays.put(x, data.draw(layouts(len(shape)))), shard)
    assert sum_of(fingerprint) == reference.fingerprint_sum(x, where)


@given(shape=shapes(longest=3000), dtype=st.sampled_from(MOVABLE), rng=rngs, data=st.data())
def test_any_partition_adds_up_to_the_whole(arrays, shape, dtype, rng, data):
    x = random_bits(rng, shape, dtype)
    layout = data.draw(layouts(len(shape)))
    boxes = random_partition(rng, tuple(slice(0, side) for side in shape), 3)
    parts = [arrays.put(x[box], layout) for box in boxes]
    places = [sb.Shard(shape, [side.start for side in box]) for box in boxes]
    cuts = [0, *np.sort(rng.integers(0, x.size + 1, 3)), x.size]
    runs = [arrays.put(x.ravel()[a:b]) for a, b in itertools.pairwise(cuts)]

    whole = sb.fingerprint(arrays.put(x))
    assert str(sum(sb.fingerprint(parts, places))) == str(whole)
    assert sum(sb.fingerprint(runs, [sb.Shard.flat(shape, a) for a in cuts[:-1]])) == whole


@pytest.mark.parametrize("fill", ["random", "ones"])
@pytest.mark.parametrize("columns", [7, 48, 1001, 4096, 70_001])
def test_large_column_shards(arrays, columns, fill):
    """All ones is the worst case for every carry."""
    x = random_bits(np.random.default_rng(0), (1_000_000 // columns, columns), np.uint8)
    x |= 255 * (fill == "ones")
    token = reference.fingerprint_token(x) if columns < 50 else str(sb.fingerprint(x))
    whole = arrays.put(x)
    for cuts in ([0, columns], [0, 1, 3, columns // 3 * 2, columns], [0, columns // 3, columns]):
        places = [sb.Shard(x.shape, (0, a)) for a in cuts[:-1]]
        views = [whole[:, a:b] for a, b in itertools.pairwise(cuts)]
        copies = [arrays.put(x[:, a:b]) for a, b in itertools.pairwise(cuts)]
        assert str(sum(sb.fingerprint(views, places))) == token
        assert str(sum(sb.fingerprint(copies, places))) == token
    assert str(sb.fingerprint(arrays.put(x, Layout(order=(0, 1))))) == token


@functools.cache
def long_rows(shape):
    x = random_bits(np.random.default_rng(0), shape, np.uint8)
    whole, offset = [side + 2 for side in shape], [1] * len(shape)
    expected = reference.fingerprint_sum(x, reference.positions(shape, whole, offset))
    return x, sb.Shard(whole, offset), expected


@pytest.mark.parametrize("shape", [(1, 1, 170_003), (1, 3, 57_001), (2, 5, 17_001)], ids=str)
def test_long_rows_that_threads_cut(arrays, shape):
    x, shard, expected = long_rows(shape)
    for layout in (Layout(), Layout((2, 0, 1), (-1, -3, 1), padding=3, offset=1)):
        assert sum_of(sb.fingerprint(arrays.put(x, layout), shard)) == expected


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "c16"])
@pytest.mark.parametrize("shape", [(3, 90_001), (90_001, 3), (48, 6001), (533, 534)], ids=str)
def test_large_transposed_and_spaced_arrays(arrays, shape, dtype):
    x = random_bits(np.random.default_rng(0), shape, dtype)
    shard = sb.Shard((shape[0], shape[1] + 2), (0, 1))
    expected = sb.fingerprint(x, shard)  # Other tests hold contiguous arrays to the reference.
    for layout in (Layout(order=(0, 1)), Layout(steps=(1, 2)), Layout((0, 1), (-1, 3))):
        assert sb.fingerprint(arrays.put(x, layout), shard) == expected


@pytest.mark.parametrize("width", [1, 2, 4, 8])
def test_narrow_shards_of_all_ones(arrays, width):
    x, shard = np.full((3_000_001, width), 255, np.uint8), sb.Shard((3_000_001, 24), (0, 8))
    halves = [sb.Shard(shard.shape, (row, 8)) for row in (0, 1000)]
    assert sb.fingerprint(arrays.put(x), shard) == sum(sb.fingerprint([x[:1000], x[1000:]], halves))


def test_broadcast_and_many_axes(arrays):
    x = random_bits(np.random.default_rng(0), [2] * 16, np.uint8)
    assert str(
        sb.fingerprint(arrays.put(x, Layout(order=tuple(range(16)))))
    ) == reference.fingerprint_token(x)
    row = x.ravel()[:101]
    repeated = arrays.broadcast(arrays.put(row), (500, 101))
    assert str(sb.fingerprint(repeated)) == reference.fingerprint_token(np.tile(row, (500, 1)))


def test_thousands_of_arrays(arrays):
    rng = np.random.default_rng(0)
    values = random_bits(rng, 100_000, np.float16)
    placed = arrays.put(values)
    spans = {f"layer {i}": slice(i, i + rng.integers(0, 100)) for i in range(3000)}
    found = sb.fingerprint({name: placed[span] for name, span in spans.items()})
    expected = {name: reference.fingerprint_token(values[span]) for name, span in spans.items()}
    assert {name: str(fingerprint) for name, fingerprint in found.items()} == expected


def test_it_sees_what_xor_and_sums_miss(library):
    x = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)
    swapped, flipped = x.copy(), x.copy()
    swapped[[3, 40], 5] = x[[40, 3], 5]
    flipped[[1, 2], 7] *= -1
    variants = [
        x,
        swapped,
        flipped,
        -x,
        x.T,
        np.roll(x, 1),
        np.roll(x, 1, axis=0),
        *(np.full_like(x, value) for value in (0.0, -0.0, 1.0, 2.0)),
    ]
    assert len({sum_of(sb.fingerprint(library.put(v))) for v in variants}) == len(variants)

    same_bytes = [x, x.reshape(32, 128), x.ravel(), x[None], x.view(np.int32), x.view(np.uint32)]
    found = sb.fingerprint(list(map(library.put, same_bytes)))
    assert len(set(found)) == len(set(map(str, found))) == len(same_bytes)
    assert all(a != b for a, b in itertools.combinations(found, 2))


def test_other_dtypes_count_by_name():
    tokens = {
        str(sb.fingerprint(np.zeros(2, dtype))) for dtype in (">f8", ">i8", "M8[s]", "M8[ms]")
    }
    assert len(tokens) == 4


@pytest.fixture
def thirds(library):
    zeros = library.put(np.zeros((2, 2), np.float32))
    return [sb.fingerprint(zeros, sb.Shard((2, 6), (0, first))) for first in (0, 2, 4)]


def test_missing_and_doubled_shards_are_noticed(thirds):
    a, b, c = thirds
    assert (a + b + c).is_whole
    assert repr(a + b + c) == f"<Fingerprint of float32 (2, 6): {c + b + a}>"
    assert repr(a) == "<Fingerprint of float32 (2, 6), partial: 4 of 12 elements>"
    for wrong, problem in [
        (a + b, "8 of 12"),
        (a + b + c + c, "16 of 12"),
        (a + b + b, "some twice"),
    ]:
        assert not wrong.is_whole
        with pytest.raises(ValueError, match=f"expected the sum of all .* shards.*{problem}"):
            str(wrong)
        with pytest.raises(ValueError, match="expected two that cover the same part"):
            assert wrong != a + b + c


def test_partial_sums_are_values(thirds):
    a, b, c = thirds
    restored = pickle.loads(pickle.dumps(a + b))
    assert restored == b + a
    assert (restored + c).is_whole
    assert len({a, b, a + b, restored}) == 3
    assert (a.dtype, a.shape) == ("float32", (2, 6))
    assert a != "text"


def test_unlike_terms_dont_add():
    x = sb.fingerprint(np.zeros(4, np.float32))
    with pytest.raises(TypeError, match="a term of dtype float32, got int32"):
        x + sb.fingerprint(np.zeros(4, np.int32))
    with pytest.raises(ValueError, match=r"a term with the global shape \(4,\), got \(5,\)"):
        x + sb.fingerprint(np.zeros(5, np.float32))
    with pytest.raises(TypeError, match="unsupported operand"):
        1 + x


def test_a_pickle_from_the_future_is_refused():
    blank = sb.Fingerprint.__new__(sb.Fingerprint)
    with pytest.raises(ValueError, match="a pickle of version 1"):
        blank.__setstate__((2, "float32"))


@pytest.mark.gpu
def test_it_waits_only_when_read_and_keeps_the_values_of_its_moment():
    x = torch.zeros(1000, 64, device="cuda")
    halves = [sb.Shard(x.shape, (first, 0)) for first in (0, 500)]
    expected = [str(sb.fingerprint(torch.full(x.shape, float(step)))) for step in range(50)]
    with torch.cuda.stream(torch.cuda.Stream()):
        sb.fingerprint(list(x.fill_(0).chunk(2)), halves)  # Loading a kernel may wait.
        torch.cuda._sleep(1_000_000_000)
        found = []
        for step in range(50):
            sb.fingerprint(x)  # Dropped unread, while the GPU has yet to write its result.
            found.append(sum(sb.fingerprint(list(x.fill_(step).chunk(2)), halves)))
        assert found[-1].is_whole
        assert not torch.cuda.current_stream().query()
    assert list(map(str, found)) == expected


@pytest.mark.gpu
def test_thousands_of_tensors_take_a_few_launches():
    tensors = list(torch.rand(3000, 1024, device="cuda"))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        str(sb.fingerprint(tensors)[-1])
    assert 1 <= sum("sum_kernel" in event.name for event in profile.events()) <= 14
