"""argmax, topk and sample, on both devices."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import cpu_cases
import gpu_cases
import samebits as sb
from case import Case, Cases, Run, sets_for
from gpu_cases import DTYPES


def make_inputs(device: str, name: str) -> list[torch.Tensor]:
    """Normal logits, of the shape and dtype that a case's name gives."""
    rows, columns, dtype = re.findall(r"(\d+)x(\d+) (\w+)", name)[0]
    module = gpu_cases if device == "cuda" else cpu_cases
    size = int(rows) * int(columns) * DTYPES[dtype].itemsize
    sets = 1 if "cached" in name else sets_for(size, module.UNCACHED_BYTES)
    x = module.random(sets, int(rows), int(columns), dtype=DTYPES[dtype])
    return list(sb.normal(std=0 if "equal" in name else 2, out=x))


def selection_case(
    inputs: list[torch.Tensor],
    ours: Callable[[Any], Any],
    peer: Callable[[torch.Tensor], Any],
    is_right: Callable[[Any], bool],
    numpy_peer: Callable[[Any], Any] | None = None,
) -> Case:
    peers: dict[str, Run] = {"torch": lambda i: peer(inputs[i])}
    first, own_inputs = inputs[0], list[Any](inputs)
    if not first.is_cuda and first.dtype != torch.bfloat16:
        own_inputs = [x.numpy() for x in inputs]
        if numpy_peer is not None:
            peers["numpy"] = lambda i: numpy_peer(own_inputs[i])
    is_cached = len(inputs) == 1 and first.nbytes < 64 << 20
    case = Case(lambda i: ours(own_inputs[i]), peers, is_right, sets=len(inputs))
    case.read = 0 if is_cached else first.nbytes
    if first.is_cuda:
        compiled = gpu_cases.compiled(peer)
        case.compile = {"compile": lambda i: compiled(inputs[i])}
    return case


def equals(expected: torch.Tensor) -> Callable[[Any], bool]:
    return lambda result: torch.equal(torch.as_tensor(result), expected)


def argmax(inputs: list[torch.Tensor], axis: int = 1) -> Case:
    def peer(x: Any) -> Any:
        return x.argmax(axis)

    expected = peer(inputs[0])
    case = selection_case(inputs, lambda x: sb.argmax(x, axis), peer, equals(expected), peer)
    case.written = expected.nbytes if case.read else 0
    return case


def topk(inputs: list[torch.Tensor], k: int) -> Case:
    def numpy_peer(x: Any) -> Any:
        leaders = np.argpartition(x, -k)[:, -k:]
        return np.take_along_axis(leaders, np.take_along_axis(x, leaders, 1).argsort(), 1)

    is_right = equals(inputs[0].topk(k)[0])
    return selection_case(
        inputs, lambda x: sb.topk(x, k)[0], lambda x: x.topk(k), is_right, numpy_peer
    )


def torch_sample(x: torch.Tensor, top_k: int | None = None, top_p: float | None = None) -> Any:
    """As servers do it: one sort or topk, and a race of exponentials, which never waits."""
    tokens = None
    if top_k is not None:
        x, tokens = x.topk(top_k)
    elif top_p is not None:
        x, tokens = x.sort(descending=True)
    p = x.softmax(1, dtype=torch.float32)
    if top_p is not None:
        p = p.masked_fill(p.cumsum(1) - p >= top_p, 0)
    choice = (p / torch.empty_like(p).exponential_()).argmax(1, keepdim=True)
    return choice if tokens is None else tokens.gather(1, choice)


def sample(inputs: list[torch.Tensor], **filters: Any) -> Case:
    seeds = torch.arange(len(inputs[0]), device=inputs[0].device)
    expected = sb.sample(inputs[0].cpu(), seeds=seeds.cpu(), steps=1, **filters)
    case = selection_case(
        inputs,
        partial(sb.sample, seeds=seeds, steps=1, **filters),
        partial(torch_sample, **filters),
        equals(expected.to(seeds.device)),
    )
    if "top_p" in filters and "top_k" not in filters:
        case.compile = {}  # PyTorch 2.11 fails to compile a long cumsum with an argmax after it.
    return case


OPS: dict[str, Callable[[list[torch.Tensor]], Case]] = {
    "argmax": argmax,
    "argmax down": partial(argmax, axis=0),
    **{f"top-{k}": partial(topk, k=k) for k in (8, 50, 100, 4096)},
    "sample": sample,
    "sample top-k": partial(sample, top_k=50),
    "sample top-p": partial(sample, top_p=0.9),
    "sample top-k top-p": partial(sample, top_k=50, top_p=0.9),
}
VOCABULARIES = ["1x151936 f32", "64x151936 f32"]
SHARED = {
    "argmax": ["4096x32000 f32", "32x151936 bf16", "4194304x10 f32"],
    "argmax down": ["4096x8192 f32", "21x1048576 bf16", "1000000x24 f32"],
    "top-50": [*VOCABULARIES, "64x151936 f32, all equal", "1x30000000 f32"],
    "top-8": ["65536x256 bf16"],
    "top-100": ["16384x1000 f32"],
    "top-4096": ["16x151936 f32"],
    "sample": [*VOCABULARIES, "262144x18 f32"],
    "sample top-k": VOCABULARIES,
    "sample top-p": [*VOCABULARIES, "256x128256 bf16"],
    "sample top-k top-p": [*VOCABULARIES, "14x151936 bf16"],
}


def cases(device: str, more_argmax: list[str]) -> Cases:
    def make(op: str, name: str) -> Case:
        return OPS[op](make_inputs(device, name))

    table = SHARED | {"argmax": more_argmax + SHARED["argmax"]}
    return {f"{op} {name}": partial(make, op, name) for op in table for name in table[op]}


CPU_CASES = cases("cpu", ["1024x1024 f32, cached", "1x151936 f32, cached"])
GPU_CASES = cases("cuda", ["1024x1024 f32", "1x151936 f32", "256x128256 bf16", "1048576x64 bf16"])
