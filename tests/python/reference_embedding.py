"""Bags and embedding gradients as docs/embedding.md defines them, in plain NumPy."""

import itertools

import numpy as np

quietly = np.errstate(all="ignore")


def widened(x):
    return x.astype(np.float64 if x.dtype == np.float64 else np.float32)


def rounded(x, dtype):
    return np.where(np.isnan(x), x.dtype.type("nan"), x).astype(dtype)


def tree_sum(rows):
    while True:
        sums = np.zeros((max(-(-len(rows) // 64), 1), rows.shape[1]), rows.dtype)
        for i in range(min(64, len(rows))):
            sums[: len(rows[i::64])] += rows[i::64]
        if len(sums) == 1:
            return sums[0]
        rows = sums


@quietly
def backward(ids, grad, num_rows, padding_idx=None, onto=None, dtype=None):
    """The dense gradient, or `onto` with it added."""
    ids, rows = np.ravel(ids), widened(grad).reshape(np.size(ids), grad.shape[-1])
    result = (
        np.zeros((num_rows, rows.shape[1]), dtype or grad.dtype) if onto is None else onto.copy()
    )
    for row in set(ids.tolist()) - {padding_idx}:
        total = tree_sum(rows[ids == row])
        result[row] = rounded(total if onto is None else widened(onto[row]) + total, result.dtype)
    return result


def spans(ids, offsets):
    starts = np.arange(len(ids)) * ids.shape[1] if offsets is None else offsets
    return [slice(a, b) for a, b in itertools.pairwise([*starts.tolist(), ids.size])]


@quietly
def bag(ids, weight, offsets=None, mode="sum", per_sample_weights=None, padding_idx=None):
    flat, bags = ids.ravel(), spans(ids, offsets)
    result = widened(np.zeros((len(bags), weight.shape[1]), weight.dtype))
    for out, span in zip(result, bags, strict=True):
        rows, kept = widened(weight[flat[span]]), flat[span] != padding_idx
        if per_sample_weights is not None:
            rows = widened(per_sample_weights).ravel()[span, None] * rows
        if not kept.any():
            continue
        if mode == "max":
            out[:] = rows[kept][rows[kept].argmax(0), np.arange(len(out))]
        else:
            total = tree_sum(np.where(kept[:, None], rows, 0))
            out[:] = total / total.dtype.type(kept.sum()) if mode == "mean" else total
    return rounded(result, weight.dtype)


@quietly
def bag_backward(
    ids, weight, grad, offsets=None, mode="sum", per_sample_weights=None, padding_idx=None
):
    flat = ids.ravel()
    terms = widened(np.zeros((flat.size, weight.shape[1]), weight.dtype))
    for row, span in zip(widened(grad), spans(ids, offsets), strict=True):
        kept = span.start + np.flatnonzero(flat[span] != padding_idx)
        if kept.size == 0:
            continue
        if mode == "max":
            terms[kept[widened(weight[flat[kept]]).argmax(0)], np.arange(len(row))] = row
        elif per_sample_weights is not None:
            terms[kept] = widened(per_sample_weights).ravel()[kept, None] * row
        else:
            terms[kept] = row * row.dtype.type(1 / kept.size if mode == "mean" else 1)
    return backward(flat, terms, len(weight), padding_idx, dtype=weight.dtype)


@quietly
def sample_backward(ids, weight, grad, offsets=None, padding_idx=None):
    flat = ids.ravel()
    bag_of = np.repeat(np.arange(len(grad)), [s.stop - s.start for s in spans(ids, offsets)])
    products = widened(weight[flat]) * widened(grad[bag_of])
    sums = np.zeros((flat.size, 32), products.dtype)
    for column in range(products.shape[1]):
        sums[:, column % 32] += products[:, column]
    while sums.shape[1] > 1:
        sums = np.add(*np.hsplit(sums, 2))
    return rounded(np.where(flat != padding_idx, sums[:, 0], 0), weight.dtype).reshape(ids.shape)
