"""dist_suite.py on every transport, with real processes."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import dist_suite
from processes import output_of, run_ranks
from samebits import dist

gpu, slow = pytest.mark.gpu, pytest.mark.slow


def launch(launcher, ranks, *arguments):
    sharing = "1" if "shared" in arguments else "0"
    return run_ranks(
        launcher, ranks, dist_suite.__file__, *arguments[:3], SAMEBITS_SHARED_MEMORY=sharing
    )


@pytest.mark.parametrize("check", dist_suite.CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize("ranks", range(1, 7))
def test_threads(library, ranks, check):
    assert dist.run_threads(ranks, lambda comm: check(comm, library)) == [None] * ranks


@pytest.mark.parametrize(
    ("launcher", "ranks", "arguments"),
    [
        ("Open MPI", 4, "mpi-parts cpu suite"),
        ("Open MPI", 4, "mpi-parts cpu suite+progress shared"),
        ("MPICH", 3, "mpi cpu suite"),
        ("MPICH", 2, "mpi cpu suite shared"),
        ("torchrun", 2, "gloo cpu suite+astray shared"),
        ("torchrun", 3, "gloo-parts cpu suite"),
        pytest.param("Open MPI", 6, "mpi-parts cpu suite", marks=slow),
        pytest.param("Open MPI", 6, "mpi-parts cpu suite+progress shared", marks=slow),
        pytest.param("torchrun", 6, "gloo-parts cpu suite", marks=slow),
        pytest.param("Open MPI", 2, "mpi cpu huge", marks=slow),
        pytest.param("Open MPI", 2, "mpi cpu huge shared", marks=slow),
        pytest.param("torchrun", 2, "gloo cpu huge", marks=slow),
        pytest.param("Open MPI", 4, "mpi cuda suite", marks=gpu),
        pytest.param("Open MPI", 4, "nccl cuda suite+graph shared", marks=gpu),
        pytest.param("torchrun", 2, "torch-nccl cuda suite+graph+huge", marks=gpu),
    ],
)
def test_processes(launcher, ranks, arguments):
    process = launch(launcher, ranks, *arguments.split())
    assert process.returncode == 0, process.stderr[:3000]
    assert process.stdout.count("passed") == ranks


@pytest.mark.parametrize(
    ("launcher", "arguments", "message"),
    [
        ("Open MPI", "mpi cpu kill shared", ""),
        ("Open MPI", "mpi cpu stall", "Plan: rank 0 waited 8 s for the other ranks"),
        ("torchrun", "gloo cpu kill", ""),
        ("torchrun", "gloo cpu stall shared", "Plan: rank 0 waited 8 s for the other ranks"),
        ("torchrun", "gloo cpu stall", "Plan: rank 0 lost another rank"),
        pytest.param("Open MPI", "nccl cuda stall", "rank 0 waited 8 s", marks=gpu),
    ],
)
def test_a_lost_rank_ends_the_job_and_leaves_no_memory(launcher, arguments, message):
    process = launch(launcher, 2, *arguments.split())
    assert process.returncode != 0
    assert "waiting" in process.stdout
    assert "passed" not in process.stdout
    assert message in process.stderr
    assert not list(Path("/dev/shm").glob("*samebits*"))


def test_an_interrupted_exchange_is_not_written_by_the_next():
    code = """
        import torch.distributed as distributed
        from samebits._torch_group import Group
        distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
        group, freed = Group(None, 60), bytearray(b"old")
        group.post_gather(memoryview(freed))
        freed[:] = b"new"
        group.post_gather(memoryview(bytearray(3)))
        group.wait("test")
        print(freed.decode())
        distributed.destroy_process_group()
    """
    assert output_of(code) == "new"


def test_with_no_launcher_a_killed_rank_is_noticed_before_the_timeout(unused_port):
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": unused_port, "WORLD_SIZE": "2"}
    survivor, victim = (
        subprocess.Popen(
            [sys.executable, dist_suite.__file__, "gloo", "cpu", "kill"],
            env=os.environ | job | {"RANK": rank, "GLOO_SOCKET_IFNAME": "lo"},
            stderr=subprocess.PIPE,
        )
        for rank in "01"
    )
    assert b"Plan: rank 0 lost another rank" in survivor.communicate()[1]
    victim.communicate()


@pytest.fixture
def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
def test_dtensor(device):
    process = run_ranks("torchrun", 4, Path(__file__).with_name("dtensor_suite.py"), device)
    assert process.returncode == 0, process.stderr[:5000]
    assert process.stdout.count("passed") == 4


@pytest.fixture
def two_hosts():
    """Network namespaces, joined by a virtual cable."""
    names = [f"samebits{os.getpid()}{side}" for side in "ab"]
    if subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode != 0:
        pytest.skip("needs the right to make network namespaces")
    commands = [
        f"netns add {names[1]}",
        f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}",
    ]
    for host, name in enumerate(names, 1):
        steps = [f"addr add 192.0.2.{host}/24 dev cable", "link set cable up", "link set lo up"]
        commands += [f"-n {name} {step}" for step in steps]
    try:
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "del", name])


def test_between_hosts(two_hosts):
    job = {"MASTER_ADDR": "192.0.2.1", "MASTER_PORT": "29500", "WORLD_SIZE": "2"}
    # With its own /proc, neither can map the other's memory, and both have process id 1.
    isolated = ["unshare", "--pid", "--kill-child", "--mount-proc", sys.executable]
    processes = [
        subprocess.Popen(
            ["ip", "netns", "exec", name, *isolated, dist_suite.__file__, "gloo", "cpu", "suite"],
            env=os.environ | job | {"RANK": str(rank), "GLOO_SOCKET_IFNAME": "cable"},
        )
        for rank, name in enumerate(two_hosts)
    ]
    try:
        assert [process.wait(200) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
