"""Streams, graphs and traps. The operators' own files test their values on the GPU."""

import re

import numpy as np
import pytest
import torch

import reference
import samebits as sb
from processes import run_python
from samebits import dist

pytestmark = pytest.mark.gpu


def stall():
    """Keeps the current stream busy for a fifth of a second or so."""
    torch.cuda._sleep(400_000_000)


def test_work_is_ordered_on_the_current_stream_and_only_md5_waits():
    values = torch.rand(4, 300_000)
    source, x = values.cuda(), torch.zeros(values.shape, device="cuda")
    ids = torch.tensor([3, 1], device="cuda")

    def run(x, ids):
        dropped = sb.dropout(x, 0.5, generator=sb.Generator(1))
        mask = sb.bernoulli(x, generator=sb.Generator(1))
        return sb.argmax(x, 1), sb.embedding(ids, x), dropped, mask

    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        run(x, ids)  # Loading a kernel for the first time may wait.
        stall()
        x.copy_(source)
        results = run(x, ids)
        assert not stream.query()
        assert sb.md5(x) == sb.md5(values)
        assert list(map(sb.md5, results)) == list(map(sb.md5, run(values, ids.cpu())))


def test_reshard_orders_the_ranks_streams():
    def body(comm):
        src, dst = (dist.Layout(comm, (64, 96), [p]) for p in (dist.Split(1), dist.Broadcast()))
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.zeros(src.local_shape, device="cuda")
            x.fill_(-1)
            dist.reshard(x, src, dst)
            if comm.rank == 0:
                stall()
            x.fill_(comm.rank)
            out = dist.reshard(x, src, dst)
            assert not torch.cuda.current_stream().query()
            x.fill_(-1)
            return out.cpu().numpy()

    for result in dist.run_threads(3, body):
        assert np.array_equal(result, np.tile(np.arange(96) // 32, (64, 1)))


def test_a_graph_replays_lookup_and_argmax():
    table = torch.randn(50, 200_000, device="cuda")
    ids = torch.zeros(2, dtype=torch.int64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        best = sb.argmax(sb.embedding(ids, table), 1)
    for _ in range(3):
        ids.random_(0, 50)
        graph.replay()
        assert torch.equal(best, table[ids].argmax(1))


def test_a_graph_replays_bags_and_gradients():
    table, grad = torch.randn(50, 24, device="cuda"), torch.randn(20_000, 24, device="cuda")
    ids = torch.zeros(len(grad), dtype=torch.int64, device="cuda")
    offsets = ids.new_tensor([0, 3, 9000])

    def run(ids, table, grad, offsets):
        return [
            sb.embedding_bag(ids, table, offsets, mode="mean", padding_idx=1),
            sb.embedding_backward(ids, grad, 50),
            sb.embedding_bag_backward(ids, table, grad[:3], offsets, mode="max"),
        ]

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = run(ids, table, grad, offsets)
        with pytest.raises(RuntimeError, match="embedding_backward: this call gives the host"):
            sb.embedding_backward(ids, grad, 50, sparse=True)
    for rows in (50, 2):
        ids.random_(0, rows)
        graph.replay()
        assert sb.md5(results) == sb.md5(run(*(x.cpu() for x in (ids, table, grad, offsets))))


def test_a_decoding_loop_replays_as_one_graph():
    table = torch.randn(3000, 3000)
    options = {"top_k": 40, "top_p": 0.9, "temperature": 0.8}

    def decode(table, tokens, seeds, step):
        sb.sample(sb.embedding(tokens, table), seeds=seeds, steps=step, **options, out=tokens)
        step += 1
        return sb.topk(sb.embedding(tokens, table), 1500)[1]

    on_host = [table, torch.arange(4), torch.arange(4) + 10, torch.tensor(0)]
    on_gpu = [x.cuda() for x in on_host]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        leaders = decode(*on_gpu)
    for _ in range(20):
        graph.replay()
        assert torch.equal(leaders.cpu(), decode(*on_host))


def test_streams_and_graphs_share_no_scratch():
    logits, seeds = torch.randn(6, 1, 200_000, device="cuda"), torch.ones(1).long().cuda()

    def run(x):
        token = sb.sample(x, seeds=seeds, steps=0, top_p=0.9)
        return torch.cat([token, sb.argmax(x, 1), sb.topk(x, 50)[1][0]])

    expected = list(map(run, logits))
    streams, graphs = (
        [torch.cuda.Stream() for _ in logits],
        [torch.cuda.CUDAGraph() for _ in logits],
    )
    replayed = []
    for x, graph in zip(logits, graphs, strict=True):
        with torch.cuda.graph(graph):
            replayed.append(run(x))
    torch.cuda.synchronize()
    found = []
    for _ in range(30):
        for x, stream, graph, result in zip(logits, streams, graphs, replayed, strict=True):
            with torch.cuda.stream(stream):
                graph.replay()
                found += [result.clone(), run(x)]
    torch.cuda.synchronize()
    assert all(torch.equal(x, expected[i // 2 % 6]) for i, x in enumerate(found))


def test_calls_that_a_graph_would_get_wrong_raise():
    x = torch.rand(8, 8, device="cuda")
    ids = torch.zeros(2, dtype=torch.int64, device="cuda")
    generator = sb.Generator(0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(RuntimeError, match="dropout: a CUDA graph would repeat"):
            sb.dropout(x, 0.5, generator=generator)
        with pytest.raises(RuntimeError, match="md5: this call gives the host a value"):
            sb.md5(x)
        with sb.checked(), pytest.raises(RuntimeError, match="embedding: this call gives the host"):
            sb.embedding(ids, x)
        best = sb.argmax(x)
    graph.replay()
    assert (best, generator.offset) == (x.argmax(), 0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_bernoulli_follows_pytorchs_generator_bit_for_bit(dtype):
    p = torch.rand(3_000_001, device="cuda").to(dtype)
    torch.manual_seed(11)
    expected = [torch.bernoulli(p) for _ in range(3)]
    torch.manual_seed(11)
    mixed = [sb.bernoulli(p), torch.bernoulli(p), sb.bernoulli(p)]
    assert all(map(torch.equal, mixed, expected))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            "ids[777] = -5; sb.embedding(ids, p.view(100, 100))",
            "embedding: expected ids in [0, 100), got -5 at flat position 777",
        ),
        (
            "ids[777] = 100; sb.embedding(ids, p.view(100, 100)[:, :0])",
            "embedding: expected ids in [0, 100), got 100 at flat position 777",
        ),
        (
            "ids[777] = -5; sb.embedding_backward(ids, p[:, None], 9)",
            "embedding_backward: expected ids in [0, 9), got -5 at flat position 777",
        ),
        (
            "ids[7] = 9; sb.embedding_backward(ids[:100], p.view(100, 100), 9)",
            "embedding_backward: expected ids in [0, 9), got 9 at flat position 7",
        ),
        (
            "ids[777] = 3; sb.embedding_bag(ids, p.view(100, 100), ids)",
            "embedding_bag: expected an offset in [3, 10000], got 0 at position 778",
        ),
        (
            "ids[777] = 1; sb.embedding_bag(ids.view(-1, 1), p.view(1, -1))",
            "embedding_bag: expected ids in [0, 1), got 1 at flat position 777",
        ),
        (
            "ids[777] = -3; sb.embedding_bag(ids[:700], p.view(100, 100), ids[:800])",
            "embedding_bag: expected an offset in [0, 700], got -3 at position 777",
        ),
        (
            "ids[777] = 100; sb.embedding_bag(ids.view(100, 100), p.view(100, 100))",
            "embedding_bag: expected ids in [0, 100), got 100 at flat position 777",
        ),
        (
            "p[777] = 1.5; sb.bernoulli(p)",
            "bernoulli: expected p in [0, 1], got 1.5 at flat position 777",
        ),
    ],
)
def test_a_bad_value_traps_and_later_calls_report_it(call, message):
    process = run_python(f"""
        import torch, samebits as sb
        ids = torch.zeros(10_000, dtype=torch.int32, device="cuda")
        p = torch.zeros(10_000, device="cuda")
        {call}
        sb.md5(p)
    """)
    assert process.returncode != 0
    assert message in process.stdout
    assert re.search(r"RuntimeError: \w+: .* failed with cudaError", process.stderr)


def test_checked_reaches_the_ranks_and_leaves_the_gpu_usable():
    table, ids = torch.eye(2, device="cuda"), torch.tensor([1, 2], device="cuda")
    with sb.checked(), pytest.raises(IndexError, match="got 2 at flat position 1"):
        dist.run_threads(2, lambda comm: sb.embedding(ids, table))
    assert sb.embedding(ids[:1], table).tolist() == [[0, 1]]


def test_a_plans_scratch_outlasts_its_run_on_another_stream():
    def body(comm):
        x, side = torch.ones(1 << 16, device="cuda"), torch.cuda.Stream()
        layouts = (dist.Layout(comm, x.shape, [p]) for p in (dist.Partial(), dist.Broadcast()))
        plan = dist.Plan(*layouts, like=x)
        assert plan.scratch_bytes > 0
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(200_000_000)
            total = plan(x)
        del plan
        torch.cuda.current_stream().synchronize()
        assert side.query()
        assert (total == 2).all()

    dist.run_threads(2, body)


def test_complex_rows_need_no_alignment_between_ranks():
    cupy = pytest.importorskip("cupy")
    table, ids = cupy.arange(12).astype("c8").reshape(4, 3) * 1j, cupy.array([3, 0])

    def body(comm):
        out = cupy.empty(13, "f4")[1:].view("c8").reshape(2, 3)
        layout = dist.Layout(comm, table.shape, [dist.Split(0)])
        return dist.embedding(ids, table[2 * comm.rank :][:2], layout, out=out).get()

    for found in dist.run_threads(2, body):
        assert found.tolist() == table[ids].tolist()


def test_devices_dont_mix():
    with pytest.raises(ValueError, match="embedding: expected ids on cuda:0, got cpu"):
        sb.embedding(torch.tensor([0]), torch.eye(2, device="cuda"))


def test_pinned_memory_is_host_memory():
    assert sb.argmax(torch.tensor([1.0, 3.0, 2.0]).pin_memory()).device.type == "cpu"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_quarter_billion_normals_equal_the_cpus(dtype):
    """Enough to meet u = 1, and nearly every input that the square root can have."""
    like = torch.empty(0, dtype=dtype)
    found = [sb.normal(2**28, like=x, generator=sb.Generator(1)) for x in (like, like.cuda())]
    assert sb.fingerprint(found[0]) == sb.fingerprint(found[1])


@pytest.mark.parametrize("columns", [2, 10, 48, 1001])
@pytest.mark.parametrize("size", [2**22, 2**25])
def test_transposed_shards_that_fill_the_gpu_equal_the_cpus(size, columns):
    x = torch.rand(columns, size // columns).T
    shard = sb.Shard((len(x), 3 * columns + 1), (0, columns + 1))
    expected, found = (
        sb.dropout(y, 0.4, generator=sb.Generator(3), shard=shard) for y in (x, x.cuda())
    )
    assert found.stride() == x.stride()
    assert torch.equal(found.cpu(), expected)


@pytest.mark.slow
@pytest.mark.parametrize("size", [2**31 + 5, 2**32 - 4096])
def test_bernoulli_follows_pytorch_past_31_bits(size):
    p = torch.full((size,), 0.5, dtype=torch.float16, device="cuda")
    torch.manual_seed(12)
    theirs = torch.bernoulli(p)
    ours = sb.bernoulli(p, generator=sb.Generator(12), out=p)
    # PyTorch writes no group that starts 2^31 or more from the end.
    written = ((size - 2**31) // 4 + 1) * 4
    assert torch.equal(ours[written:], theirs[written:])
    assert np.array_equal(ours[:100].cpu(), reference.bernoulli(0.5, 12, 0, np.arange(100)))
    assert torch.cuda.default_generators[0].get_offset() == 12
