"""The CPU cases. Ours and PyTorch get the same threads; NumPy and hashlib can use only one."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

import samebits as sb
from case import Bandwidth, Case, Cases, Run, sets_for
from samebits._core import local_copy
from timing import wall_time

UNCACHED_BYTES = 1 << 30
rng = np.random.default_rng(0)


def random(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """From NumPy, whose large arrays get huge pages."""
    values = torch.from_numpy(rng.random(shape, np.float32))
    memory = np.empty(values.numel() * dtype.itemsize, np.uint8)
    return torch.from_numpy(memory).view(dtype).view(shape).copy_(values)


@cache
def bandwidth_buffers() -> list[NDArray[np.float32]]:
    return [np.ones(UNCACHED_BYTES // 8, np.float32) for _ in range(2)]


def measure_bandwidth(threads: int) -> Bandwidth:
    source, destination = bandwidth_buffers()
    sources, destinations = np.array_split(source, threads), np.array_split(destination, threads)
    with ThreadPoolExecutor(threads) as pool:
        read = wall_time(lambda _: torch.from_numpy(source).sum(), 1)
        copy = wall_time(lambda _: list(pool.map(np.copyto, destinations, sources)), 1)
    return Bandwidth(source.nbytes / read, 2 * source.nbytes / copy)


def is_near(values: object, mean: float) -> bool:
    """The tests check the bits. This only has to notice a draw that wasn't made."""
    return abs(float(np.mean(np.asarray(values), dtype=np.float64)) - mean) < 1e-2


def scalar_bernoulli(size: int) -> Case:
    peers: dict[str, Run] = {
        "numpy": lambda _: rng.random(size, np.float32) <= 0.3,
        "torch": lambda _: torch.empty(size, dtype=torch.bool).bernoulli_(0.3),
    }
    return Case(lambda _: sb.bernoulli(0.3, size), peers, partial(is_near, mean=0.3), aim=8)


def array_bernoulli(size: int) -> Case:
    p = random(sets_for(4 * size, UNCACHED_BYTES // 2), size)
    peers: dict[str, Run] = {"torch": lambda i: torch.bernoulli(p[i])}
    is_right = partial(is_near, mean=0.5)
    return Case(lambda i: sb.bernoulli(p[i]), peers, is_right, 4 * size, 4 * size, len(p), aim=8)


def dropout(size: int) -> Case:
    x = random(sets_for(4 * size, UNCACHED_BYTES // 2), size)
    peers: dict[str, Run] = {"torch": lambda i: functional.dropout(x[i], 0.1)}
    is_right = partial(is_near, mean=0.5)
    return Case(lambda i: sb.dropout(x[i], 0.1), peers, is_right, 4 * size, 4 * size, len(x), aim=8)


def fill(op: str, size: int, **options: tuple[float, float]) -> Case:
    out = random(size)
    array = out.numpy()
    ours: Callable[..., object] = getattr(sb, op)
    peers: dict[str, Run] = {"torch": lambda _: getattr(out, f"{op}_")()}
    if options:
        peers["torch"] = lambda _: torch.nn.init.trunc_normal_(out)
    else:
        theirs = rng.random if op == "uniform" else rng.standard_normal
        peers["numpy"] = lambda _: theirs(dtype=np.float32, out=array)
    is_right = partial(is_near, mean=0.5 if op == "uniform" else 0)
    return Case(lambda _: ours(out=array, **options), peers, is_right, written=4 * size)


def sharded_dropout(columns: int) -> Case:
    """The second of 8 column shards, whose rows don't start on Philox's groups."""
    x = random(2**24 // columns, columns)
    shard = sb.Shard((len(x), 8 * columns + 1), (0, columns))
    peers: dict[str, Run] = {"torch": lambda _: functional.dropout(x, 0.1)}
    return Case(
        lambda _: sb.dropout(x, 0.1, shard=shard),
        peers,
        partial(is_near, mean=0.5),
        x.nbytes,
        x.nbytes,
        aim=8,
    )


def small_call(library: str) -> Case:
    tensor = random(4, 8)
    x = tensor.numpy() if library == "numpy" else tensor
    return Case(
        lambda _: sb.argmax(x, 1),
        {"torch": lambda _: tensor.argmax(1)},
        lambda result: np.array_equal(result, tensor.argmax(1)),
        aim=1,
    )


def gather_columns(ranks: int, *shape: int) -> Case:
    size = 4 * ranks * math.prod(shape)
    shards = [list(x) for x in random(sets_for(size, UNCACHED_BYTES), ranks, *shape)]
    out = random(shape[0], ranks * shape[1])
    blocks = list(out.chunk(ranks, 1))
    peers: dict[str, Run] = {
        "numpy": lambda i: np.concatenate([x.numpy() for x in shards[i]], 1, out=out.numpy()),
        "torch": lambda i: torch.cat(shards[i], 1, out=out),
    }
    return Case(
        lambda i: local_copy(shards[i], blocks),
        peers,
        lambda _: torch.equal(out, torch.cat(shards[0], 1)),
        size,
        size,
        len(shards),
    )


F32, BF16 = torch.float32, torch.bfloat16
CASES: Cases = {
    "bernoulli scalar p to bool 2^24": partial(scalar_bernoulli, 2**24),
    "bernoulli f32 p 2^24": partial(array_bernoulli, 2**24),
    "dropout f32 2^24": partial(dropout, 2**24),
    "dropout f32 2^24, a shard of 1001 columns": partial(sharded_dropout, 1001),
    "dropout f32 2^24, a shard of 7 columns": partial(sharded_dropout, 7),
    "uniform f32 2^24": partial(fill, "uniform", 2**24),
    "normal f32 2^24": partial(fill, "normal", 2**24),
    "normal f32 2^24, truncated to 2 std": partial(fill, "normal", 2**24, bounds=(-2, 2)),
    "local copy 2 shards of 4096x2048 f32": partial(gather_columns, 2, 4096, 2048),
    "small call, NumPy argmax 4x8": partial(small_call, "numpy"),
    "small call, PyTorch argmax 4x8": partial(small_call, "torch"),
}
