"""More than 2^32 elements."""

import hashlib

import numpy as np
import pytest
import torch

import reference
import reference_random
import samebits as sb
from samebits import dist

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]),
]

SIZE = 2**32 + 2**16


def test_argmax(device):
    x = torch.zeros(SIZE, dtype=torch.int8, device=device)
    x[-3] = 1
    assert sb.argmax(x) == SIZE - 3
    assert sb.argmax(x.view(-1, 64), 1)[-2:].tolist() == [0, 61]
    assert sb.topk(x, 3)[1].tolist() == [SIZE - 3, 0, 1]
    for length in (2**31, 2**31 + 1):  # The CPU's ranks widen between these.
        assert sb.topk(x[-length:], 3)[1].tolist() == [length - 3, 0, 1]
    assert sb.topk(x, 2000)[1].tolist() == [SIZE - 3, *range(1999)]


def test_topk_of_32_bit_keys(device):
    # Rows that overlap, so that places need more than 32 bits and little memory.
    x = -torch.arange(2**22 + 1024, dtype=torch.int32, device=device)
    x = x.unfold(0, 2**22, 1)
    values, indices = sb.topk(x, 2)
    assert torch.equal(values, x[:, :2])
    assert indices.unique().tolist() == [0, 1]


def test_bernoulli(device):
    like = torch.zeros(0, dtype=torch.bool, device=device)
    mask = sb.bernoulli(0.5, SIZE, generator=sb.Generator(6), like=like)
    where = np.arange(2**32 - 100, SIZE)
    assert np.array_equal(mask[where[0] :].cpu(), reference.bernoulli(0.5, 6, 0, where))


def test_embedding(device):
    table = torch.zeros(SIZE // 256, 256, dtype=torch.uint8, device=device)
    table[-1] = 7
    ids = torch.zeros(len(table), dtype=torch.int32, device=device)
    ids[-2] = len(table) - 1
    assert sb.embedding(ids, table)[-3:, -1].tolist() == [0, 7, 0]


def test_bags_and_gradients(device):
    rows = SIZE // 512 + 3
    table = torch.zeros(rows, 256, dtype=torch.bfloat16, device=device)
    ids = torch.tensor([[rows - 1, 0, rows - 1]], dtype=torch.int32, device=device)
    sb.embedding_backward(ids, table.new_ones(1, 3, 256), rows, out=table)
    assert table[[0, 1, -2, -1], -1].tolist() == [1, 0, 0, 2]
    assert sb.embedding_bag(ids, table).unique().tolist() == [5]


def test_reshard(device):
    def body(comm):
        src = dist.Layout(comm, (SIZE // 512, 512), [dist.Split(1)])
        dst = dist.Layout(comm, src.shape, [dist.Split(0, [SIZE // 512, 0])])
        x = torch.zeros(src.local_shape, dtype=torch.uint8, device=device)
        x[-1] = comm.rank + 1
        return dist.reshard(x, src, dst)[-2:, 255:257].tolist()

    assert dist.run_threads(2, body) == [[[0, 0], [1, 2]], []]


def test_md5(device):
    row = np.random.default_rng(0).integers(0, 256, 2**16, np.uint8)
    expected = hashlib.md5()
    for _ in range(SIZE // row.size):
        expected.update(row)
    x = torch.from_numpy(row).to(device).expand(SIZE // row.size, -1)
    assert sb.md5(x) == expected.hexdigest()
    assert sb.md5([x, x[:1], x[1:2], x[2:3]])[0] == expected.hexdigest()


def test_md5_past_2_to_the_32_bits_in_lanes(device):
    data = np.random.default_rng(0).integers(0, 256, 2**29 + 2**10, np.uint8)
    x = torch.from_numpy(data).to(device)
    starts = [0, 16, 32, 48]
    assert sb.md5([x[i:] for i in starts]) == [hashlib.md5(data[i:]).hexdigest() for i in starts]


def test_fingerprint(device):
    x = torch.zeros(SIZE, dtype=torch.uint8, device=device)
    x[5], x[-3] = 7, 9
    expected = reference.fingerprint_sum(np.uint8([7, 9]), [5, SIZE - 3])
    for view in (x, x.view(-1, 64)):
        assert sb.fingerprint(view).__getstate__()[-2:] == expected
    columns = x.view(-1, 64)
    halves = [sb.Shard(columns.shape, (0, first)) for first in (0, 31)]
    assert sum(sb.fingerprint([columns[:, :31], columns[:, 31:]], halves)) == sb.fingerprint(
        columns
    )


def test_normal(device):
    like = torch.zeros(0, dtype=torch.float16, device=device)
    values = sb.normal(
        (SIZE // 1024, 1024),
        generator=sb.Generator(6),
        like=like,
        shard=sb.Shard((2**30, 1025), (0, 1)),
    )
    where = reference.positions((2, 1024), (2**30, 1025), (SIZE // 1024 - 2, 1))
    assert np.array_equal(values[-2:].cpu(), reference_random.normal(0, 1, np.float16, 6, 0, where))
