"""Gradients. The native module comes here when a PyTorch tensor needs one."""

from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from samebits import _core


class Dropout(torch.autograd.Function):
    """Dropout is linear and diagonal, so every derivative is the same dropout again."""

    @staticmethod
    def forward(
        ctx: Any, x: torch.Tensor, p: float, recording: _core.Recording, shard: _core.Shard | None
    ) -> torch.Tensor:
        ctx.p, ctx.options = p, {"generator": recording, "shard": shard}
        return _core.dropout(x.detach(), p, **ctx.options)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None, None]:
        return _core.dropout(gradients[0], ctx.p, **ctx.options), None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> torch.Tensor:
        return _core.dropout(tangents[0], ctx.p, **ctx.options)


def dropout(
    x: torch.Tensor, p: float, recording: _core.Recording, shard: _core.Shard | None, in_place: bool
) -> torch.Tensor:
    if in_place:
        x.copy_(x)  # PyTorch refuses a leaf here, before the generator advances.
    result: torch.Tensor = Dropout.apply(x, p, recording, shard)
    return x.copy_(result) if in_place else result


def _savable(array: Any) -> torch.Tensor | None:
    """Autograd notices if a tensor changes before the backward pass. Other arrays are copied."""
    if array is None or isinstance(array, torch.Tensor):
        return array
    return torch.from_numpy(np.array(array))


class Embedding(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, ids: torch.Tensor, weight: torch.Tensor, options: dict[str, Any]
    ) -> torch.Tensor:
        ctx.save_for_backward(ids)
        ctx.save_for_forward(ids)
        ctx.shape, ctx.options = weight.shape, options
        return _core.embedding(ids, weight.detach(), **options)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[None, torch.Tensor, None]:
        (ids,) = ctx.saved_tensors
        return None, EmbeddingGradient.apply(ids, gradients[0], ctx.shape, ctx.options), None

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> torch.Tensor:
        return _lookup_without_padding(ctx, tangents[1])


class EmbeddingGradient(torch.autograd.Function):
    """The transpose of a lookup, so its own gradient is the lookup again."""

    @staticmethod
    def forward(
        ctx: Any, ids: torch.Tensor, grad: torch.Tensor, shape: torch.Size, options: dict[str, Any]
    ) -> torch.Tensor:
        ctx.save_for_backward(ids)
        ctx.options, shard = options, options["shard"]
        result: torch.Tensor = _core.embedding_backward(
            ids,
            grad.detach(),
            (shape if shard is None else shard.shape)[0],
            padding_idx=options["padding_idx"],
            shard=shard,
            out=None if shard is None else grad.new_empty(shape),
        )
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[None, torch.Tensor, None, None]:
        return None, _lookup_without_padding(ctx, gradients[0]), None, None


def _lookup_without_padding(ctx: Any, table: torch.Tensor) -> torch.Tensor:
    return _core.embedding(ctx.saved_tensors[0], table, **ctx.options | {"zero_padding": True})


def embedding(
    ids: Any,
    weight: torch.Tensor,
    padding_idx: int | None,
    zero_padding: bool,
    shard: _core.Shard | None,
) -> torch.Tensor:
    options = {"padding_idx": padding_idx, "zero_padding": zero_padding, "shard": shard}
    result: torch.Tensor = Embedding.apply(_savable(ids), weight, options)
    return result


class EmbeddingBag(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        ids: torch.Tensor,
        weight: torch.Tensor,
        offsets: torch.Tensor | None,
        factors: torch.Tensor | None,
        mode: str,
        options: dict[str, Any],
    ) -> torch.Tensor:
        # Where only its shape matters, the table may change or be freed before the backward pass.
        needs_values = mode == "max" or ctx.needs_input_grad[3]
        table = weight if needs_values else weight.new_empty(()).expand(weight.shape)
        ctx.save_for_backward(ids, table, offsets, factors)
        ctx.mode, ctx.options = mode, options
        factors = None if factors is None else factors.detach()
        return _core.embedding_bag(
            ids, weight.detach(), offsets, mode=mode, per_sample_weights=factors, **options
        )

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        ids, weight, offsets, factors = ctx.saved_tensors
        arguments = ids, weight, gradients[0], offsets
        of_weight = of_factors = None
        if ctx.needs_input_grad[1]:
            of_weight = _core.embedding_bag_backward(
                *arguments, mode=ctx.mode, per_sample_weights=factors, **ctx.options
            )
        if ctx.needs_input_grad[3]:
            of_factors = _core.embedding_bag_sample_backward(*arguments, **ctx.options)
        return None, of_weight, None, of_factors, None, None


def embedding_bag(
    ids: Any,
    weight: Any,
    offsets: Any,
    mode: str,
    factors: Any,
    padding_idx: int | None,
    include_last_offset: bool,
) -> torch.Tensor:
    options = {"padding_idx": padding_idx, "include_last_offset": include_last_offset}
    tensors = map(_savable, (ids, weight, offsets, factors))
    result: torch.Tensor = EmbeddingBag.apply(*tensors, mode, options)
    return result
