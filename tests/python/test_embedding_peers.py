"""Results and gradients against PyTorch's and Paddle's."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.nn import functional

import samebits as sb
from processes import output_of

PAIRS = {
    "embedding": (sb.embedding, functional.embedding),
    "bag": (sb.embedding_bag, functional.embedding_bag),
}


def results(call, *leaves):
    leaves = [leaf.clone().requires_grad_() for leaf in leaves]
    result = call(*leaves)
    weights = torch.arange(result.numel()).to(result).cos().view_as(result)
    return result, *torch.autograd.grad(result, leaves, weights)


@pytest.fixture
def inputs(tensors):
    rng = np.random.default_rng(0)
    ids, table = rng.zipf(1.3, (6, 150)) % 40, rng.standard_normal((40, 5))
    return tensors.put(ids), tensors.put(table), tensors.put(rng.standard_normal(ids.shape))


@pytest.mark.parametrize("padding_idx", [None, 1, -2])
def test_embedding(inputs, padding_idx):
    ids, table, _ = inputs
    ours, theirs = (partial(op, ids, padding_idx=padding_idx) for op in PAIRS["embedding"])
    torch.testing.assert_close(results(ours, table), results(theirs, table))


@pytest.mark.parametrize("padding_idx", [None, 1])
@pytest.mark.parametrize("kind", ["sum", "weighted", "mean", "max"])
@pytest.mark.parametrize("bags", ["rows", "offsets", "with the last"])
def test_embedding_bag(inputs, bags, kind, padding_idx):
    ids, table, factors = inputs
    options = {"mode": "sum" if kind == "weighted" else kind, "padding_idx": padding_idx}
    if bags != "rows":
        ids, factors = ids.ravel(), factors.ravel()
        options["offsets"] = ids.new_tensor([0, 0, 1, 7, 7, 300, len(ids)])
        options["include_last_offset"] = bags == "with the last"

    def run(op):
        def call(table, factors=None):
            return op(ids, table, per_sample_weights=factors, **options)

        return results(call, table, *[factors] * (kind == "weighted"))

    torch.testing.assert_close(*map(run, PAIRS["bag"]))


def test_higher_and_forward_derivatives_of_a_shard(tensors):
    ids, table = tensors.put([4, 0, 2, 4, 3]), tensors.put(np.eye(3, 2)).requires_grad_()
    options = {"padding_idx": 3, "zero_padding": True, "shard": sb.Shard((6, 4), (2, 1))}
    assert gradcheck(partial(sb.embedding, ids, **options), table, check_forward_ad=True)
    assert gradgradcheck(partial(sb.embedding, ids, **options), table)


def test_ids_that_change_before_the_backward_pass_do_no_harm():
    ids, table = np.array([1, 1]), torch.ones(2, 1, requires_grad=True)
    result = sb.embedding(ids, table) + sb.embedding_bag(ids[:, None], table)
    ids[:] = 0
    result.sum().backward()
    assert table.grad.tolist() == [[0], [4]]

    result = sb.embedding(tensor := torch.from_numpy(ids), table)
    tensor += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_paddles_padding_rule():
    # In a process of its own, since Paddle brings another OpenMP runtime.
    code = """
        import numpy as np, paddle, samebits as sb
        rng = np.random.default_rng(0)
        ids = rng.integers(0, 9, (7, 30))
        table, grad = rng.standard_normal((9, 4)), rng.standard_normal((7, 30, 4))
        for padding_idx in (0, 5, -1):
            weight = paddle.to_tensor(table, stop_gradient=False)
            theirs = paddle.nn.functional.embedding(paddle.to_tensor(ids), weight, padding_idx)
            theirs.backward(paddle.to_tensor(grad))
            ours = sb.embedding(ids, table, padding_idx=padding_idx, zero_padding=True)
            gradient = sb.embedding_backward(ids, grad, 9, padding_idx=padding_idx)
            print(np.array_equal(ours, theirs.numpy()), np.allclose(gradient, weight.grad.numpy()))
    """
    assert output_of(code).split() == ["True"] * 6
