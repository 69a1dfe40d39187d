"""samebits.torch's modules, forward and backward, beside torch.nn's. And the recorder."""

import copy
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

import samebits.torch
from case import Case, Cases, Run
from command_cases import command
from embedding_cases import Inputs, is_close
from gpu_cases import DTYPES


def training(module: nn.Module, inputs: list[torch.Tensor], moved: int) -> Case:
    wanted = next(module.parameters(), inputs[0])
    grad = torch.rand_like(module(inputs[0]))

    def step(which: nn.Module, i: int) -> torch.Tensor:
        return torch.autograd.grad(which(inputs[i]), wanted, grad)[0]

    def is_right(result: torch.Tensor) -> bool:
        expected = step(module, 0)
        return is_close(result.mean(dtype=torch.float32), expected.mean(dtype=torch.float32))

    ours: Run = partial(step, samebits.torch.convert(copy.copy(module)))
    peers: dict[str, Run] = {"torch.nn": partial(step, module)}
    return Case(ours, peers, is_right, moved // 2, moved // 2, len(inputs), clock="wall")


def table(device: str, rows: int, columns: int, dtype: str, log_count: int, bag: int = 0) -> Case:
    inputs = Inputs(device, (rows, columns), DTYPES[dtype], 2**log_count, "Zipf")
    weight = inputs.random(rows, columns)[0]
    kind: Any = nn.EmbeddingBag if bag else nn.Embedding
    ids = [x.view(-1, bag or 1) for x in inputs.ids]
    moved = inputs.distinct + 2 * inputs.moved // (bag or 1) + weight.nbytes
    return training(kind.from_pretrained(weight, freeze=False), ids, moved)


def dropout(device: str, dtype: str, log_size: int) -> Case:
    x = torch.rand(2**log_size, dtype=DTYPES[dtype], device=device, requires_grad=True)
    return training(nn.Dropout(0.1), [x], 4 * x.nbytes)


def importing() -> Case:
    return Case(
        command(sys.executable, "-c", "import samebits; print(1)"),
        {},
        bool,
        limit=50e-3,
        baseline=command(sys.executable, "-c", "import numpy"),
    )


def recorded_step(batch: int) -> Case:
    """What the recorder adds to a step of GPT-2 in mixed precision."""
    from transformers import GPT2Config, GPT2LMHeadModel

    model: Any = GPT2LMHeadModel(GPT2Config()).cuda()
    ids = torch.randint(50257, (batch, 1024), device="cuda")
    folder = tempfile.TemporaryDirectory()
    recorder = samebits.torch.Recorder(samebits.torch.convert(model), f"{folder.name}/steps")

    def plain(_: int) -> None:
        model.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(ids, labels=ids, use_cache=False).loss
        loss.backward()

    def recorded(i: int) -> str:
        with recorder.step():
            plain(i)
        return folder.name

    recorded(0)
    read = recorder.bytes_read
    return Case(
        recorded,
        {},
        lambda _: recorder.bytes_read == 2 * read,
        read,
        clock="wall",
        baseline=plain,
        slack=1.3,
    )


def cases(device: str, rows: dict[str, tuple[Callable[..., Case], tuple[Any, ...]]]) -> Cases:
    return {f"module: {name}": partial(make, device, *rest) for name, (make, rest) in rows.items()}


CPU_CASES = {"import samebits, added to NumPy's": importing} | cases(
    "cpu",
    {
        "Embedding 40000x768 f32, 2^14 ids": (table, (40000, 768, "f32", 14)),
        "EmbeddingBag 1Mx128 f32, 2^18 ids": (table, (10**6, 128, "f32", 18, 32)),
        "Dropout f32 2^24": (dropout, ("f32", 24)),
        "Dropout f32 2^10": (dropout, ("f32", 10)),
    },
)
GPU_CASES = cases(
    "cuda",
    {
        "Embedding 40000x768 f32, 2^14 ids": (table, (40000, 768, "f32", 14)),
        "Embedding 128256x4096 bf16, 2^14 ids": (table, (128256, 4096, "bf16", 14)),
        "Embedding 10Mx16 f32, 2^20 ids": (table, (10**7, 16, "f32", 20)),
        "EmbeddingBag 4Mx128 f16, 2^20 ids": (table, (4 * 10**6, 128, "f16", 20, 32)),
        "Dropout bf16 2^27": (dropout, ("bf16", 27)),
        "Dropout bf16 2^20": (dropout, ("bf16", 20)),
    },
) | {f"recorder, added to a GPT-2 step of {n}x1024": partial(recorded_step, n) for n in (8, 16)}
