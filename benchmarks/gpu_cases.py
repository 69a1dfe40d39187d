"""The GPU cases."""

from collections.abc import Callable
from functools import partial

import torch
from torch.nn import functional

import samebits as sb
from case import Bandwidth, Case, Cases, sets_for
from samebits._core import local_copy
from timing import gpu_time

UNCACHED_BYTES = 512 << 20
F32, BF16 = torch.float32, torch.bfloat16
DTYPES = {"f16": torch.float16, "bf16": BF16, "f32": F32, "f64": torch.float64}


def random(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.rand(shape, dtype=dtype, device="cuda")


def rotation(*shape: int, dtype: torch.dtype) -> list[torch.Tensor]:
    first = random(*shape, dtype=dtype)
    sets = sets_for(first.nbytes, UNCACHED_BYTES)
    return [first, *(random(*shape, dtype=dtype) for _ in range(sets - 1))]


def compiled(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    torch.compiler.reset()
    return torch.compile(function, dynamic=False)


def measure_bandwidth() -> Bandwidth:
    source, tiny = random(2**29, dtype=F32), random(1, dtype=F32)
    destination = torch.empty_like(source)
    read = gpu_time(lambda _: source.view(2**14, -1).sum(1), 1, "graph")
    copy = gpu_time(lambda _: torch.neg(source, out=destination), 1, "graph")
    launch = gpu_time(lambda _: tiny.zero_(), 100, "graph")
    return Bandwidth(source.nbytes / read, 2 * source.nbytes / copy, launch)


def matches_cpu(draw: Callable[..., torch.Tensor], x: torch.Tensor) -> Callable[[object], bool]:
    return lambda _: sb.md5(draw(x, sb.Generator(1))) == sb.md5(draw(x.cpu(), sb.Generator(1)))


def random_case(
    x: torch.Tensor,
    ours: Callable[..., torch.Tensor],
    peer: Callable[[torch.Tensor], torch.Tensor],
    read: int,
) -> Case:
    generator, compiled_peer = sb.Generator(0), compiled(peer)
    return Case(
        lambda _: ours(x, generator),
        {"torch": lambda _: peer(x)},
        matches_cpu(ours, x),
        read,
        x.nbytes,
        clock="events",
        compile={"compile": lambda _: compiled_peer(x)},
    )


def scalar_bernoulli(size: int) -> Case:
    return random_case(
        torch.empty(size, dtype=torch.bool, device="cuda"),
        lambda x, generator: sb.bernoulli(0.3, like=x, generator=generator),
        lambda x: torch.empty_like(x).bernoulli_(0.3),
        read=0,
    )


def array_bernoulli(size: int, dtype: torch.dtype) -> Case:
    p = random(size, dtype=dtype)
    return random_case(p, lambda p, g: sb.bernoulli(p, generator=g), torch.bernoulli, p.nbytes)


def dropout(size: int, columns: int | None = None) -> Case:
    """Whole, or as the second of 8 column shards, whose rows don't start on Philox's groups."""
    x = random(size // (columns or 1), columns or 1, dtype=BF16)
    shard = sb.Shard((len(x), 8 * columns + 1), (0, columns)) if columns else None
    return random_case(
        x,
        lambda x, g: sb.dropout(x, 0.1, generator=g, shard=shard),
        lambda x: functional.dropout(x, 0.1),
        x.nbytes,
    )


def fill(op: str, dtype: torch.dtype) -> Case:
    return random_case(
        torch.empty(2**27, dtype=dtype, device="cuda"),
        lambda x, g: getattr(sb, op)(like=x, generator=g),
        lambda x: getattr(torch.empty_like(x), f"{op}_")(),
        read=0,
    )


def truncated_normal(low: float, high: float) -> Case:
    return random_case(
        torch.empty(2**27, device="cuda"),
        lambda x, g: sb.normal(like=x, bounds=(low, high), generator=g),
        lambda x: torch.nn.init.trunc_normal_(torch.empty_like(x), a=low, b=high),
        read=0,
    )


def small_call() -> Case:
    x = random(4, 8, dtype=F32)
    return Case(
        lambda _: sb.argmax(x, 1),
        {"torch": lambda _: x.argmax(1)},
        lambda result: torch.equal(result, x.argmax(1)),
        aim=1.4,
        clock="wall",
    )


def gather_columns(ranks: int, rows: int, columns: int) -> Case:
    shards = [[x.clone() for x in whole] for whole in rotation(ranks, rows, columns, dtype=BF16)]
    out = random(rows, ranks * columns, dtype=BF16)
    blocks = list(out.chunk(ranks, 1))
    peer = compiled(lambda parts: torch.cat(parts, 1))
    return Case(
        lambda i: local_copy(shards[i], blocks),
        {"torch": lambda i: torch.cat(shards[i], 1, out=out)},
        lambda _: torch.equal(out, torch.cat(shards[0], 1)),
        out.nbytes,
        out.nbytes,
        len(shards),
        compile={"compile": lambda i: peer(shards[i])},
    )


CASES: Cases = {
    "small call, argmax 4x8": small_call,
    "bernoulli scalar p to bool 2^27": partial(scalar_bernoulli, 2**27),
    "bernoulli bf16 p 2^27": partial(array_bernoulli, 2**27, BF16),
    "bernoulli f32 p 2^27": partial(array_bernoulli, 2**27, F32),
    "dropout bf16 2^27": partial(dropout, 2**27),
    "dropout bf16 2^27, a shard of 1001 columns": partial(dropout, 2**27, 1001),
    "dropout bf16 2^27, a shard of 7 columns": partial(dropout, 2**27, 7),
    "uniform bf16 2^27": partial(fill, "uniform", BF16),
    "uniform f32 2^27": partial(fill, "uniform", F32),
    "normal bf16 2^27": partial(fill, "normal", BF16),
    "normal f32 2^27": partial(fill, "normal", F32),
    "normal f32 2^27, truncated to 2 std": partial(truncated_normal, -2, 2),
    "normal f32 2^27, truncated to [1, 5] std": partial(truncated_normal, 1, 5),
    "local copy 8 shards of 1048576x8 bf16": partial(gather_columns, 8, 2**20, 8),
    "local copy 4 shards of 4096x3141 bf16": partial(gather_columns, 4, 4096, 3141),
}
