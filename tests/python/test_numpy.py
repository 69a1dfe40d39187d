"""The arrays that only NumPy has."""

import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samebits as sb
from arrays import NumPyArrays, assert_same_bits, random_bits
from processes import output_of


@pytest.mark.parametrize("dtype", [">f4", "S3", "U2", "M8[s]", "i2,f8", "g", "V200001"])
def test_any_plain_dtype_moves(dtype):
    table = random_bits(np.random.default_rng(0), (4, 3), dtype)
    raw = table.view(f"V{table.itemsize}")
    assert sb.md5(table.T) == hashlib.md5(raw.T.tobytes()).hexdigest()
    result = sb.embedding(np.array([2, 0]), table)
    assert (result.dtype, result.tobytes()) == (table.dtype, raw[[2, 0]].tobytes())


def test_packed_record_fields_and_odd_addresses():
    values = np.random.default_rng(0).random((3, 2000)).astype(np.float32)
    expected = sb.dropout(values, 0.5, generator=sb.Generator(1))
    field = np.zeros(values.shape, "u1,f4")["f1"]
    odd = np.zeros(values.nbytes + 1, np.uint8)[1:].view(np.float32).reshape(values.shape)
    for array in (field, odd):
        array[...] = values
        assert_same_bits(sb.argmax(array, 1), values.argmax(1))
        sb.dropout(array, 0.5, generator=sb.Generator(1), out=array)
        assert_same_bits(array, expected)


def test_a_read_only_memory_map(tmp_path):
    np.save(tmp_path / "table.npy", np.eye(3))
    table = np.load(tmp_path / "table.npy", mmap_mode="r")
    assert sb.embedding(np.array([1]), table).tolist() == [[0, 1, 0]]
    with pytest.raises(ValueError, match="an out that is writable"):
        sb.bernoulli(0.5, out=table)


@pytest.mark.parametrize(
    ("array", "error", "message"),
    [
        (np.array([None]), TypeError, "x whose elements are plain bytes, got object"),
        (np.ma.array([1, 2], mask=[0, 1]), TypeError, "x without a mask"),
        (np.zeros(2, ">f4"), TypeError, "x of dtype .* got >f4"),
        (np.zeros([1] * 17), ValueError, "x with at most 16 axes, got 17"),
    ],
)
def test_arrays_that_are_refused(array, error, message):
    with pytest.raises(error, match=f"^argmax: expected {message}"):
        sb.argmax(array)


def test_opaque_dtypes_of_one_size_are_not_mixed():
    with pytest.raises(TypeError, match="expected out of dtype >f4, got >i4"):
        sb.embedding(np.array([0]), np.ones((1, 1), ">f4"), out=np.ones((1, 1), ">i4"))


@given(shape=st.lists(st.integers(1, 4), min_size=1, max_size=3), data=st.data())
def test_out_is_refused_exactly_when_it_overlaps(shape, data):
    buffer = np.arange(400.0)
    views = st.builds(
        lambda first, strides: NumPyArrays.view(buffer, buffer.dtype, shape, first, strides),
        st.integers(190, 210),
        st.tuples(*[st.integers(-12, 12)] * len(shape)),
    )
    for _ in range(10):
        buffer[:] = np.arange(400)
        x, out = data.draw(views), data.draw(views)
        is_in_place = np.array_equal(x, out)
        if np.unique(out).size < out.size or (np.isin(out, x).any() and not is_in_place):
            with pytest.raises(ValueError, match="an out that doesn't overlap"):
                sb.dropout(x, 0, out=out)
        else:
            expected = x.copy()
            assert_same_bits(sb.dropout(x, 0, out=out), expected)


def test_long_interleaved_views_dont_overlap():
    buffer = np.arange(2**24, dtype=np.float32)
    assert sb.dropout(buffer[1 : 2**23 : 2], 0, out=buffer[::4])[-1] == 2**23 - 1


def test_an_out_whose_elements_share_bytes_is_refused():
    with pytest.raises(ValueError, match="an out that doesn't overlap itself"):
        sb.bernoulli(0.5, out=np.ndarray((4,), "f4", np.zeros(16, np.uint8), 0, (2,)))


def test_large_results_reuse_memory_but_never_share_it():
    def result(value, size=5 << 20):
        return sb.embedding(np.zeros(size, np.uint8), np.uint8([[value]])).reshape(-1)

    first = result(1)
    address, view = first.ctypes.data, first[7:]
    del first
    second = result(2)
    assert (view == 1).all()
    del view
    third = result(3)
    assert third.ctypes.data == address
    assert (second == 2).all()

    grown = sb.uniform(2 << 20, 1, 2)
    grown.resize(9 << 20, refcheck=False)
    assert np.count_nonzero(grown) == 2 << 20
    assert np._core.multiarray.get_handler_name() == "default_allocator"


def test_at_most_256_mib_of_freed_results_are_kept():
    code = """
        import samebits as sb
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096 >> 20
        before = resident()
        results = [sb.bernoulli(0.5, 40 << 20) for _ in range(20)]
        del results
        print(resident() - before)
    """
    assert int(output_of(code)) < 270
