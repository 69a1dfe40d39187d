"""Layouts and partial sums as docs/resharding.md defines them, in plain NumPy."""

import functools

import numpy as np

from samebits import dist


def part_of(whole, placements, mesh, rank):
    for placement, pieces, index in zip(
        placements, mesh, np.unravel_index(rank, mesh), strict=True
    ):
        if isinstance(placement, dist.Split):
            cuts = pieces if placement.sizes is None else np.cumsum(placement.sizes)[:-1]
            whole = np.array_split(whole, cuts, placement.axis)[index]
    return whole


@np.errstate(all="ignore")
def add_up(terms):
    dtype = terms[0].dtype
    if len(terms) == 1 or dtype.kind in "iu":
        return np.asarray(functools.reduce(np.add, terms))
    wide = np.float64 if dtype == np.float64 else np.float32
    total = functools.reduce(np.add, (term.astype(wide) for term in terms))
    return np.where(np.isnan(total), wide("nan"), total).astype(dtype)


def reshard(terms, src, dst, src_mesh, dst_mesh, rank):
    """`terms` has a whole tensor for each place on the Partial axes of `src`."""
    place = np.unravel_index(rank, dst_mesh)
    stays = [
        src_mesh == dst_mesh and isinstance(b, dist.Partial) and not isinstance(a, dist.Broadcast)
        for a, b in zip(src, dst, strict=False)
    ] + [False] * 2
    partial_axes = [axis for axis, p in enumerate(src) if isinstance(p, dist.Partial)]
    chosen = [
        terms[at]
        for at in np.ndindex(*(src_mesh[axis] for axis in partial_axes))
        if all(not stays[a] or i == place[a] for a, i in zip(partial_axes, at, strict=True))
    ]
    total = add_up(chosen)
    zeros = np.full_like(total, -0.0)
    if any(isinstance(p, dist.Partial) and not stays[a] and place[a] for a, p in enumerate(dst)):
        return part_of(zeros, dst, dst_mesh, rank)
    for peer in range(int(np.prod(src_mesh))):
        at = np.unravel_index(peer, src_mesh)
        if all(not stays[a] or at[a] == place[a] for a in range(len(src))):
            part_of(zeros, src, src_mesh, peer)[...] = part_of(total, src, src_mesh, peer)
    return part_of(zeros, dst, dst_mesh, rank)
