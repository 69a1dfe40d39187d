"""Lookups, bags and their gradients, on both devices."""

import importlib.util
import re
from collections.abc import Callable
from functools import cache, partial
from pydoc_data.topics import topics

import numpy as np
import torch
from torch.nn import functional

import cpu_cases
import gpu_cases
import samebits as sb
from case import Case, Cases, Run, sets_for
from cpu_cases import rng
from gpu_cases import DTYPES


@cache
def text_ranks() -> np.ndarray:
    """The words and signs of Python's language reference, numbered."""
    words = re.findall(r"\w+|[^\w\s]", " ".join(topics.values()))
    return np.unique(words, return_inverse=True)[1]


def draw_ids(
    kind: str, rows: int, count: int, device: str, rng: np.random.Generator = rng
) -> torch.Tensor:
    if kind == "uniform":
        ranks = rng.integers(0, rows, count)
    elif kind == "Zipf":
        ranks = (rows ** rng.random(count)).astype(np.int64)  # Rank r comes in proportion to 1 / r.
    elif kind == "half one id":
        ranks = rng.integers(0, rows, count) * rng.integers(0, 2, count)
    else:
        ranks = np.resize(np.roll(text_ranks(), rng.integers(2**20)), count)
    return torch.from_numpy(ranks * 1_000_003 % rows).to(device)


class Inputs:
    """Sets of a table's shape and ids. A large table leaves the cache without being copied."""

    def __init__(
        self, device: str, shape: tuple[int, int], dtype: torch.dtype, count: int, kind: str
    ) -> None:
        self.module = gpu_cases if device == "cuda" else cpu_cases
        self.shape, self.dtype, self.row_bytes = shape, dtype, shape[1] * dtype.itemsize
        self.sets = min(sets_for(count * self.row_bytes, self.module.UNCACHED_BYTES), 16)
        self.ids = [draw_ids(kind, shape[0], count, device) for _ in range(self.sets)]
        self.moved = count * self.row_bytes
        self.distinct = len(np.unique(self.ids[0].cpu())) * self.row_bytes

    def random(self, *shape: int) -> list[torch.Tensor]:
        first = self.module.random(*shape, dtype=self.dtype)
        copies = min(sets_for(first.nbytes, self.module.UNCACHED_BYTES), self.sets)
        tensors = [
            first,
            *(self.module.random(*shape, dtype=self.dtype) for _ in range(copies - 1)),
        ]
        return [tensors[i % copies] for i in range(self.sets)]


def is_close(actual: torch.Tensor, expected: torch.Tensor) -> bool:
    return torch.allclose(actual.float(), expected.float(), rtol=2e-2, atol=1e-4)


def gpu_lookup(inputs: Inputs) -> Case:
    ids, tables = inputs.ids, inputs.random(*inputs.shape)
    peer = gpu_cases.compiled(functional.embedding)
    return Case(
        lambda i: sb.embedding(ids[i], tables[i]),
        {"torch": lambda i: functional.embedding(ids[i], tables[i])},
        lambda result: torch.equal(result, tables[0][ids[0]]),
        inputs.distinct + ids[0].nbytes,
        inputs.moved,
        inputs.sets,
        compile={"compile": lambda i: peer(ids[i], tables[i])},
    )


def paddle_lookup(ids: list[torch.Tensor], tables: list[torch.Tensor]) -> dict[str, Run]:
    if importlib.util.find_spec("paddle") is None:
        return {}
    paddle = importlib.import_module("paddle")
    threads = sb.num_threads()
    paddle.base.core.set_num_threads(threads)
    sb.set_num_threads(threads)
    pairs = [[paddle.to_tensor(x.numpy()) for x in pair] for pair in zip(ids, tables, strict=True)]
    return {"paddle": lambda i: paddle.nn.functional.embedding(*pairs[i])}


def cpu_lookup(inputs: Inputs, result: str) -> Case:
    """`result` is "reused", or the library that makes a fresh one."""
    ids, tables = inputs.ids, inputs.random(*inputs.shape)
    arrays = [(a.numpy(), b.numpy()) for a, b in zip(ids, tables, strict=True)]
    out = inputs.random(len(ids[0]), inputs.shape[1])[0] if result == "reused" else None
    out_array = None if out is None else out.numpy()
    peers: dict[str, Run] = {
        # "clip" skips the bounds check, and a copy that checking makes.
        "numpy": lambda i: arrays[i][1].take(arrays[i][0], 0, out_array, "clip"),
        "torch": lambda i: torch.index_select(tables[i], 0, ids[i], out=out),
    }
    ours = arrays if result == "NumPy" else list(zip(ids, tables, strict=True))
    return Case(
        lambda i: sb.embedding(*ours[i], out=out),
        peers | (paddle_lookup(ids, tables) if out is None else {}),
        lambda result: np.array_equal(result, tables[0][ids[0]]),
        inputs.distinct,
        inputs.moved,
        inputs.sets,
        aim=2 if result == "reused" else 3,
    )


def bag(inputs: Inputs, mode: str = "sum", length: int = 32, is_even: bool = True) -> Case:
    """Bags of `length`, or of that many on average with a few that are very long."""
    ids, tables = inputs.ids, inputs.random(*inputs.shape)
    count = len(ids[0])
    ends = np.cumsum(np.ones(count // length) if is_even else rng.pareto(1, count // length))
    offsets = ids[0].new_tensor(np.int64(np.append(0, ends[:-1]) * count / ends[-1]))

    def peer(i: int) -> torch.Tensor:
        return functional.embedding_bag(ids[i], tables[i], offsets, mode=mode)

    return Case(
        lambda i: sb.embedding_bag(ids[i], tables[i], offsets, mode=mode),
        {"torch": peer},
        lambda result: is_close(result, peer(0)),
        inputs.distinct + ids[0].nbytes,
        inputs.moved // length,
        inputs.sets,
    )


def backward(inputs: Inputs) -> Case:
    ids, (rows, columns) = inputs.ids, inputs.shape
    grads = inputs.random(len(ids[0]), columns)
    peer = torch.ops.aten.embedding_dense_backward
    return Case(
        lambda i: sb.embedding_backward(ids[i], grads[i], rows),
        {"torch": lambda i: peer(grads[i], ids[i], rows, -1, False)},
        lambda result: is_close(result, peer(grads[0].float(), ids[0], rows, -1, False)),
        inputs.moved,
        rows * inputs.row_bytes,
        inputs.sets,
        aim=2 if ids[0].is_cuda else 3,
        clock="wall",
    )


def bag_backward(inputs: Inputs, mode: str) -> Case:
    """Forward and backward, under autograd."""
    ids = [x.view(-1, 32) for x in inputs.ids]
    table = inputs.random(*inputs.shape)[0].requires_grad_()
    grad = inputs.random(len(ids[0]), inputs.shape[1])[0]

    def step(op: Callable[..., torch.Tensor], i: int) -> torch.Tensor:
        return torch.autograd.grad(op(ids[i], table, mode=mode), table, grad)[0]

    peer: Run = partial(step, functional.embedding_bag)
    return Case(
        partial(step, sb.embedding_bag),
        {"torch": peer},
        lambda result: is_close(result, peer(0)),
        inputs.distinct,
        table.nbytes,
        inputs.sets,
        clock="wall",
    )


OPS: dict[str, partial[Case]] = {
    "embedding": partial(gpu_lookup),
    "embedding to a fresh array": partial(cpu_lookup, result="NumPy"),
    "embedding to a fresh tensor": partial(cpu_lookup, result="PyTorch"),
    "embedding to out": partial(cpu_lookup, result="reused"),
    "bag sum of 32": partial(bag),
    "bag sum of 2": partial(bag, length=2),
    "bag max of 32": partial(bag, mode="max"),
    "bag mean, uneven": partial(bag, mode="mean", is_even=False),
    "bag mean and backward": partial(bag_backward, mode="mean"),
    "bag max and backward": partial(bag_backward, mode="max"),
    "backward": partial(backward),
}
KINDS = ["uniform", "Zipf", "text"]


def cases(device: str, rows: list[tuple[str, str, int, list[str]]]) -> Cases:
    def make(op: str, table: str, log_count: int, kind: str) -> Case:
        height, width, dtype = re.split("[x ]", table.replace("M", "000000"))
        return OPS[op](Inputs(device, (int(height), int(width)), DTYPES[dtype], 2**log_count, kind))

    return {
        f"{op} {table}, 2^{log_count} ids, {kind}": partial(make, op, table, log_count, kind)
        for op, table, log_count, kinds in rows
        for kind in kinds
    }


ERNIE = "40000x768 f32"
CPU_CASES = cases(
    "cpu",
    [
        ("embedding to a fresh array", ERNIE, 14, KINDS),
        ("embedding to a fresh tensor", ERNIE, 14, KINDS[:1]),
        ("embedding to out", ERNIE, 14, KINDS),
        ("embedding to out", "1Mx128 f32", 18, KINDS),
        ("embedding to a fresh array", ERNIE, 2, KINDS[:1]),
        ("bag sum of 32", "1Mx128 f32", 18, KINDS),
        ("bag sum of 32", "1Mx50 f16", 18, KINDS[:1]),
        ("bag max of 32", "1Mx128 f32", 18, KINDS[:1]),
        ("bag mean, uneven", "1Mx128 f32", 18, KINDS[:1]),
        ("backward", "1Mx128 f32", 18, [*KINDS, "half one id"]),
        ("bag mean and backward", "100000x64 f32", 18, KINDS[1:2]),
        ("bag max and backward", "100000x64 f32", 18, KINDS[1:2]),
    ],
)
GPU_CASES = cases(
    "cuda",
    [
        ("embedding", "128256x4096 bf16", 14, KINDS),
        ("embedding", "10Mx16 f32", 20, KINDS),
        ("embedding", "4Mx128 f16", 20, KINDS),
        ("embedding", "1Mx301 bf16", 18, KINDS[:1]),
        ("embedding", "4Mx101 bf16", 20, KINDS[:1]),
        ("embedding", "4Mx75 f32", 19, KINDS[:1]),
        ("bag sum of 32", "4Mx128 f16", 20, KINDS),
        ("bag sum of 32", "4Mx50 f16", 20, KINDS[:1]),
        ("bag sum of 2", "4Mx128 f16", 20, KINDS[:1]),
        ("bag sum of 2", "4Mx85 f16", 20, KINDS[:1]),
        ("bag max of 32", "4Mx128 f16", 20, KINDS[:1]),
        ("bag mean, uneven", "4Mx128 f32", 20, KINDS[:1]),
        ("backward", ERNIE, 14, [*KINDS, "half one id"]),
        ("backward", "128256x4096 bf16", 14, KINDS),
        ("backward", "10Mx16 f32", 20, KINDS),
        ("backward", ERNIE, 9, KINDS[2:]),
        ("bag mean and backward", "100000x64 f32", 20, KINDS[1:2]),
        ("bag max and backward", "100000x64 f32", 20, KINDS[1:2]),
    ],
)
