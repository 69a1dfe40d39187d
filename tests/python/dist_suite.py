"""What every transport must do. Each check runs on all ranks. As a program, it is one rank."""

import hashlib
import itertools
import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import reference
import reference_dist
import reference_selection
import samebits as sb
from arrays import FLOATS, MOVABLE, Layout, NumPyArrays, TorchArrays, random_bits, tricky_floats
from processes import share_one_gpu
from reference_dist import part_of
from samebits import dist

FROZEN = json.loads((Path(__file__).parents[1] / "vectors" / "partial_sums.json").read_text())
ROWS, COLUMNS, ALL, TERMS = dist.Split(0), dist.Split(1), dist.Broadcast(), dist.Partial()
LAYOUTS = [Layout(), Layout(), Layout(order=(0, 1), offset=1), Layout(padding=3)]


def placings(size, kinds):
    meshes = [(size,), *([(size // 2, 2)] if size in (4, 6) else [])]
    return [(p, mesh) for mesh in meshes for p in itertools.product(kinds, repeat=len(mesh))]


def check_pair(comm, arrays, rng, shape, dtype, source, target, max_scratch):
    (src, src_mesh), (dst, dst_mesh) = source, target
    summed = [axis for axis, p in enumerate(src) if p is TERMS]
    draw = random_bits if dtype.kind in "iu" else tricky_floats
    terms = draw(rng, (*(src_mesh[axis] for axis in summed), *shape), dtype)
    place = np.unravel_index(comm.rank, src_mesh)
    own = part_of(terms[(*(place[axis] for axis in summed), ...)], src, src_mesh, comm.rank)
    # Each rank has its own strides.
    x_layout, out_layout = (LAYOUTS[i] for i in rng.integers(0, 4, (comm.size, 2))[comm.rank])
    x = arrays.put(own, x_layout)
    layouts = dist.Layout(comm, shape, src, src_mesh), dist.Layout(comm, shape, dst, dst_mesh)
    plan = dist.Plan(*layouts, like=x, max_scratch=max_scratch)
    expected = reference_dist.reshard(terms, src, dst, src_mesh, dst_mesh, comm.rank)
    arrays.assert_writes(lambda out: plan(x, out), expected, out_layout)
    assert plan.scratch_bytes <= max_scratch
    if os.environ.get("SAMEBITS_SHARED_MEMORY") == "0":
        assert "shared memory" not in repr(plan)


def check_every_pair_of_layouts(comm, arrays):
    rng = np.random.default_rng(comm.size)
    dtypes = itertools.cycle([*FLOATS, np.dtype("i1"), np.dtype("i8"), np.dtype("u2")])
    shapes = itertools.cycle([(12, 24), (7, 5), (2, 61), (0, 3), (60, 12)])
    uneven = dist.Split(1, [0] * (comm.size - 1) + [9])
    for pair in itertools.product(placings(comm.size, [ROWS, COLUMNS, ALL, TERMS]), repeat=2):
        scratch = int(rng.choice([4096, 64 << 20]))
        check_pair(comm, arrays, rng, next(shapes), next(dtypes), *pair, scratch)
    for other in placings(comm.size, [ROWS, ALL, TERMS])[:3]:
        for pair in itertools.permutations([((uneven,), (comm.size,)), other]):
            check_pair(comm, arrays, rng, (5, 9), next(dtypes), *pair, 4096)


def check_many_rounds(comm, arrays):
    rng = np.random.default_rng(0)
    pairs = [(COLUMNS, ALL), (ROWS, ALL), (ROWS, COLUMNS), (TERMS, ALL), (TERMS, COLUMNS)]
    for shape, pair in itertools.product([(600, 420), (1, 420_001)], pairs):
        placed = [((p,), (comm.size,)) for p in pair]
        check_pair(comm, arrays, rng, shape, np.dtype("f4"), *placed, 400_000)


def check_elements_larger_than_a_mailbox(comm, _):
    whole = random_bits(np.random.default_rng(0), (2, 3), "V300000")
    src, dst = (dist.Layout(comm, whole.shape, [p]) for p in (COLUMNS, ALL))
    found = dist.reshard(part_of(whole, [COLUMNS], [comm.size], comm.rank), src, dst)
    assert found.tobytes() == whole.tobytes()


def check_frozen_sums(comm, arrays):
    src, dst = (dist.Layout(comm, [1001], [p]) for p in (TERMS, ALL))
    for case in FROZEN:
        if case["ranks"] == comm.size:
            term = (reference.uniforms(comm.rank, 0, np.arange(1001)).astype("f8") - 0.5) / 3
            total = dist.reshard(arrays.put(term.astype(case["dtype"])), src, dst)
            assert hashlib.md5(arrays.get(total).tobytes()).hexdigest() == case["md5"]
    scalars = [dist.Layout(comm, (), [p]) for p in (TERMS, ALL)]
    assert dist.reshard(arrays.put(np.int8(100)), *scalars) == np.int64(100 * comm.size).astype(
        "i1"
    )


def check_shared_results(comm, _):
    whole = np.arange(600.0).reshape(20, 30)
    dst = dist.Layout(comm, whole.shape, [ALL])
    for placement in (COLUMNS, TERMS):
        src = dist.Layout(comm, whole.shape, [placement])
        x = part_of(whole, [placement], [comm.size], comm.rank)
        shared = comm.empty((30, 21 + comm.rank), np.float64)[:, 1:21].T
        tensor = comm.empty(whole.shape, torch.float64)
        for out in (shared, tensor, shared if comm.rank else np.empty(whole.shape)):
            out[...] = -1
            dist.reshard(x, src, dst, out)
            assert np.array_equal(out, whole * (comm.size if placement is TERMS else 1))
    assert comm.empty((0, 2), "i4").shape == (0, 2)
    with pytest.raises(MemoryError):
        comm.empty(2**50, "u1")


def check_operators(comm, arrays):
    rng = np.random.default_rng(1)
    dtypes = itertools.cycle(MOVABLE)
    for placements, mesh in placings(comm.size, [ROWS, COLUMNS, ALL]):
        for shape in [(9, 40), (3, 2)]:
            layout = dist.Layout(comm, shape, placements, mesh)
            table, logits = random_bits(rng, shape, next(dtypes)), tricky_floats(rng, shape, "f2")
            weight, x = (
                arrays.put(part_of(a, placements, mesh, comm.rank)) for a in (table, logits)
            )
            ids, k = rng.integers(0, shape[0], (2, 5)), int(rng.integers(shape[1] + 1))

            assert dist.md5(weight, layout) == hashlib.md5(table.tobytes()).hexdigest()
            found = dist.fingerprint({"w": weight, "ids": [ids]}, comm, {"w": layout.shard})
            assert found == {"w": sb.fingerprint(table), "ids": [sb.fingerprint(ids)]}
            arrays.assert_equal(dist.embedding(arrays.put(ids), weight, layout), table[ids])
            for axis in (0, -1):
                arrays.assert_equal(dist.argmax(x, layout, axis), reference.argmax(logits, axis))
            expected = reference_selection.topk(logits, k)
            for pair in zip(dist.topk(x, layout, k), expected, strict=True):
                arrays.assert_equal(*pair)
    whole = rng.integers(0, 99, (3, 1_500_001), np.int32)
    terms = dist.Layout(comm, whole.shape, [TERMS])
    assert dist.md5(arrays.put(whole), terms) == hashlib.md5(whole * comm.size).hexdigest()


def check_sampling(comm, arrays):
    rng = np.random.default_rng(2)
    dtypes, lengths = itertools.cycle(FLOATS), itertools.cycle([1001, 3, 70])
    for placements, mesh in placings(comm.size, [COLUMNS, ALL]):
        logits = rng.standard_normal((24, next(lengths))) * rng.choice([0, 0.3, 4], (24, 1))
        logits[0, -1], logits[1, 1:], logits[2:8] = np.nan, -np.inf, logits[2:8].round()
        logits, seeds = logits.astype(next(dtypes)), rng.integers(0, 2**63, 24)
        per_row = {
            "temperature": rng.choice([0, 0.8, 1, 2], 24),
            "top_k": rng.choice([1, 2, 50, 5000], 24),
            "top_p": rng.choice([0, 0.5, 0.95, 1], 24),
        }
        x = arrays.put(part_of(logits, placements, mesh, comm.rank))
        layout = dist.Layout(comm, logits.shape, placements, mesh)
        for options in ({}, {"top_p": 0.7, "min_p": 0.01}, per_row):
            placed = {name: arrays.put(v) if np.ndim(v) else v for name, v in options.items()}
            found = dist.sample(x, layout, seeds=arrays.put(seeds), steps=4, **placed)
            arrays.assert_equal(found, reference_selection.sample(logits, seeds, 4, **options))


def check_disagreements(comm, arrays):
    if comm.size == 1:
        return
    is_odd, last = comm.rank == comm.size - 1, comm.size - 1
    x, whole = arrays.put(np.zeros((2, 2))), dist.Layout(comm, (2, 2), [ALL])
    other = dist.Layout(comm, (2, 2), [TERMS]) if is_odd else whole
    with pytest.raises(ValueError, match=rf"on rank 0, but .*Partial.* on rank {last}$"):
        dist.reshard(x, whole, other)
    with pytest.raises(ValueError, match=r"expected x of shape \(2, 2\), got \(2,\)"):
        dist.argmax(x[0] if is_odd else x, whole, 0)
    with pytest.raises(TypeError, match=r"^Plan: expected an array of NumPy, .* for like"):
        dist.Plan(whole, whole, like=None if is_odd else x)
    with sb.checked(), pytest.raises(ValueError, match="the same call on every rank"):
        dist.embedding(arrays.put([int(is_odd)]), x, whole)
    share = {"min_p" if is_odd else "top_p": arrays.put([0.5, 0.5])}
    with pytest.raises(ValueError, match=r"top_p float64 .* on rank 0, but .* min_p float64"):
        dist.sample(x, whole, seeds=arrays.put([1, 2]), steps=0, **share)
    with pytest.raises(
        dist.ReplicaMismatch, match=rf"x\['b'\] on rank {last} differs from rank 0's"
    ):
        dist.fingerprint({"a": x, "b": x + is_odd}, comm)
    with pytest.raises(ValueError, match=r"x\['a'\]: float64 \(2, 2\) on rank 0, but x\['b'\]"):
        dist.fingerprint({"ab"[is_odd]: x}, comm)
    with pytest.raises(ValueError, match="cover it, got ones with 4 of its 6 elements"):
        dist.fingerprint(x, comm, sb.Shard((3, 2), (0, 0)))


def check_pieces_that_start_together(comm, arrays):
    """Rows that overlap in memory give two peers messages of one address and different lengths."""
    if comm.size != 4:
        return
    src = dist.Layout(comm, (2, 5), [dist.Split(0, [2, 0]), dist.Split(1, [5, 0])], (2, 2))
    dst = dist.Layout(comm, (2, 5), [dist.Split(0), dist.Split(1, [2, 3])], (2, 2))
    memory = arrays.upload(np.arange(7).view(np.uint8))
    x = arrays.view(memory, np.dtype("i8"), src.local_shape, 0, (2, 1))
    expected = [[0, 1], [2, 3, 4], [2, 3], [4, 5, 6]][comm.rank]
    arrays.assert_equal(dist.reshard(x, src, dst), np.array([expected]))


def check_plans_that_differ_write_nothing(comm, _):
    out = comm.empty(1000, "f8")
    is_shared = any("directly" in s or "shared" in s for s in whole_from_rows(comm, 8).steps)
    if comm.size == 1 or not is_shared:
        return
    plans, sizes = [whole_from_rows(comm, n) for n in (100, 2)], (100, 2)
    out[:], turn = 0, int(comm.rank == 1)
    with pytest.raises(ValueError, match="expected the same call on every rank, got others"):
        plans[turn](np.ones(sizes[turn]), out[: sizes[turn] * comm.size])
    assert not out.any()


def whole_from_rows(comm, rows_each):
    layouts = [dist.Layout(comm, [rows_each * comm.size], [p]) for p in (dist.Split(0), ALL)]
    return dist.Plan(*layouts, like=np.ones(1))


CHECKS = [
    check_every_pair_of_layouts,
    check_many_rounds,
    check_elements_larger_than_a_mailbox,
    check_frozen_sums,
    check_shared_results,
    check_operators,
    check_sampling,
    check_disagreements,
    check_pieces_that_start_together,
    check_plans_that_differ_write_nothing,
]


def nccl_waits_for_nothing_and_is_captured(comm, _):
    shape = (64, 24 * comm.size)
    src, dst = (dist.Layout(comm, shape, [p]) for p in (TERMS, ALL))
    x = torch.ones(shape, device="cuda")
    plan = dist.Plan(src, dst, like=x, max_scratch=16_000)
    out = plan(x)
    torch.cuda._sleep(1_000_000_000)
    plan(x, out)
    assert not torch.cuda.current_stream().query()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        plan(x, out)
        best = dist.argmax(out[:, :24] * comm.rank, dist.Layout(comm, shape, [COLUMNS]), 1)
    for value in (2, 3):
        x.fill_(value)
        graph.replay()
        assert (out == value * comm.size).all()
        assert (best == 24 * (comm.size - 1)).all()


def the_callers_own_messages_move_meanwhile(comm, _):
    from mpi4py import MPI

    if comm.size == MPI.COMM_WORLD.size:
        request = MPI.COMM_WORLD.irecv(source=1) if comm.rank == 0 else None
        time.sleep(0.1 * comm.rank)
        if comm.rank == 1:
            MPI.COMM_WORLD.ssend("hello", 0)
        assert comm.empty(1, "u1").size == 1
        assert request is None or request.wait() == "hello"


def a_plan_is_not_given_another_calls_bytes(comm, _):
    x, layouts = np.ones(4), [dist.Layout(comm, [4], [p]) for p in (TERMS, ALL)]
    plan = dist.Plan(*layouts, like=x)
    with pytest.raises(ValueError, match="expected the same call on every rank, got others"):
        dist.fingerprint(x, comm) if comm.rank else plan(x)
    assert (plan(x) == comm.size).all()


def past_2_to_the_31_bytes(comm, arrays):
    size = 2**31 + 2**20
    src = dist.Layout(comm, [size], [dist.Split(0, [size] + [0] * (comm.size - 1))])
    dst = dist.Layout(comm, [size], [dist.Split(0, [0] * (comm.size - 1) + [size])])
    x = torch.zeros(src.local_shape, dtype=torch.uint8, device=arrays.device)
    x[-2:] = 7
    out = dist.Plan(src, dst, like=x, max_scratch=2**40)(x)
    assert out[-3:].tolist() == ([0, 7, 7] if comm.rank == comm.size - 1 else [])


def lose_a_rank(comm, arrays, how):
    x, layouts = arrays.put(np.ones(1000)), [dist.Layout(comm, [1000], [p]) for p in (TERMS, ALL)]
    plan, shared = dist.Plan(*layouts, like=x), comm.empty(1000, "f8")
    arrays.get(plan(x))
    if comm.rank == 1:
        os.kill(os.getpid(), signal.SIGKILL) if how == "kill" else time.sleep(40)
    print("waiting", shared.size, flush=True)
    arrays.get(plan(x))


def communicators(transport, timeout):
    """The whole job, and then for "parts", its first few ranks."""
    if transport in ("gloo", "torch-nccl", "gloo-parts"):
        torch.distributed.init_process_group("nccl" if transport == "torch-nccl" else "gloo")
        yield (whole := dist.Communicator.torch(timeout=timeout))
        for size in range(1, whole.size if transport == "gloo-parts" else 0):
            group = torch.distributed.new_group(list(range(size)))
            if whole.rank < size:
                yield dist.Communicator.torch(group, timeout=timeout)
    elif transport == "mpi-parts":
        from mpi4py import MPI

        yield (whole := dist.Communicator.mpi(MPI.COMM_WORLD))
        for cut in range(1, whole.size // 2 + 1):
            yield dist.Communicator.mpi(MPI.COMM_WORLD.Split(whole.rank < cut))
    else:
        comm = dist.Communicator.mpi(timeout=timeout)
        yield dist.Communicator.nccl(comm, timeout=timeout) if transport == "nccl" else comm


def main(transport, device, task):
    share_one_gpu()
    sb.set_num_threads(1)
    torch.set_num_threads(1)
    arrays = NumPyArrays() if device == "cpu" else TorchArrays(device)
    tasks = {
        "suite": CHECKS,
        "graph": [nccl_waits_for_nothing_and_is_captured],
        "progress": [the_callers_own_messages_move_meanwhile],
        "astray": [a_plan_is_not_given_another_calls_bytes],
        "huge": [past_2_to_the_31_bytes],
    }
    for comm in communicators(transport, 8 if task in ("kill", "stall") else 120):
        if task in ("kill", "stall"):
            lose_a_rank(comm, arrays, task)
        for check in (check for name in task.split("+") for check in tasks[name]):
            check(comm, arrays)
    print("passed", flush=True)
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
