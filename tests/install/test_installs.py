"""Installs the last commit in each way that the docs give, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from processes import run_ranks

ROOT = Path(__file__).parents[2]
HAS_NVCC = shutil.which("nvcc") is not None
pytestmark = pytest.mark.timeout(3600)

GATHER = """
import numpy as np
from samebits import dist
comm = dist.Communicator.mpi()
src, dst = (dist.Layout(comm, (1, 2), [p]) for p in (dist.Split(1), dist.Broadcast()))
print(dist.reshard(np.full((1, 1), comm.rank + 5), src, dst))
"""


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("CUDAARCHS", "90")


def run(*command, **environment):
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout[-3000:] + process.stderr[-3000:]
    return process.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The sdist, and the wheel that is built from it, for every architecture."""
    folder = tmp_path_factory.mktemp("built")
    run("git", "clone", ROOT, folder / "source")
    run("env", "-u", "CUDAARCHS", sys.executable, "-m", "build", "-o", folder, folder / "source")
    return {"sdist": next(folder.glob("*.tar.gz")), "wheel": next(folder.glob("*.whl"))}


def install(source):
    run(sys.executable, "-m", "venv", "environment")
    # The wheel has shown that these sources build with CUDA.
    run("environment/bin/pip", "install", source, SKBUILD_CMAKE_DEFINE="SAMEBITS_CUDA=OFF")
    return Path("environment/bin").absolute()


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_pip_gives_a_package_that_runs_the_demo(built, kind):
    scripts = install(built.get(kind, f"git+file://{ROOT}"))
    python = scripts / "python"
    assert run(python, "-c", "import samebits as sb; print(sb.argmax(sb.bernoulli(1, 3)))") == "0\n"
    for binary in (scripts / "samebits", *scripts.parent.glob("lib/*/site-packages/samebits/*.so")):
        assert not re.search("libhwy|libfmt|libcuda|libmpi|not found", run("ldd", binary))

    run(scripts / "pip", "install", "huggingface_hub", "ml_dtypes", "safetensors", "tokenizers")
    save_file({"embed.weight": np.random.default_rng(0).random((256, 33), "f4")}, "m.safetensors")
    for name in ("demo.py", "model_files.py"):
        shutil.copy(ROOT / "examples" / name, name)
    report = run(python, "demo.py", "--weights", "m.safetensors")
    runs = [line.split()[-1] for line in report.splitlines() if line.startswith("cpu, ")]
    assert runs == runs[:1] * 3 != []
    assert run(scripts / "samebits", "sum", "m.safetensors").startswith("sb1-")

    for launcher in ("Open MPI", "MPICH"):
        process = run_ranks(launcher, 2, "-c", GATHER, python=python)
        assert process.stdout.count("[[5 6]]") == 2, process.stderr


def test_the_wheel_has_types_and_every_architecture(built):
    with zipfile.ZipFile(built["wheel"]) as wheel:
        names = wheel.namelist()
        module = wheel.extract(next(name for name in names if "/_core." in name and ".so" in name))
    assert {"samebits/py.typed", "samebits/_core.pyi", "samebits/torch/__init__.py"} <= set(names)
    if HAS_NVCC:
        cuobjdump = shutil.which("cuobjdump") or next(Path(sys.prefix).rglob("cuobjdump"))
        found = set(re.findall(r"sm_(\d+)", run(cuobjdump, "--list-elf", module)))
        assert found >= {"80", "90", "100", "120"}


@pytest.mark.parametrize("way", ["find_package", "add_subdirectory"])
def test_another_cmake_project_links_it(tmp_path, way):
    shutil.copytree(ROOT / "examples", "examples")
    option = f"-DSAMEBITS_SOURCE={ROOT}"
    if way == "find_package":
        run("cmake", "--install", ROOT / "build" / "dev", "--prefix", tmp_path / "prefix")
        assert run("prefix/bin/samebits", "info").startswith("version: ")
        option = f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}"
    run("cmake", "-GNinja", "-Sexamples/cmake", "-Bbuild", "-DCMAKE_BUILD_TYPE=Release", option)
    run("cmake", "--build", "build")
    assert run("build/lookup") == "fca9c22e1e1c482862c9340f5036439a 2 0\n"
    if HAS_NVCC:
        process = subprocess.run("build/same_on_gpu", capture_output=True, text=True)
        assert process.returncode == 0 or process.stderr.startswith("no usable GPU")


@pytest.mark.skipif(not HAS_NVCC, reason="needs nvcc")
@pytest.mark.parametrize("source", [ROOT, ROOT / "examples" / "cmake"], ids=["alone", "included"])
@pytest.mark.parametrize(("wanted", "found"), [("", {80, 90, 100, 120}), ("75;86-real", {86})])
def test_the_architectures(monkeypatch, source, wanted, found):
    monkeypatch.setenv("CUDAARCHS", wanted)
    run("cmake", "-GNinja", f"-S{source}", "-Bbuild", f"-DSAMEBITS_SOURCE={ROOT}")
    commands = run("ninja", "-Cbuild", "-tcommands", "samebits")
    assert set(map(int, re.findall(r"sm_(\d+)", commands))) == found


def fake_nvcc(monkeypatch, folder, script):
    nvcc = folder / "nvcc"
    nvcc.write_text(f"#!/bin/sh\n{script}\n")
    nvcc.chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("CUDACXX", str(nvcc))
    return nvcc


@pytest.mark.skipif(not HAS_NVCC, reason="needs nvcc")
def test_an_nvcc_that_refuses_the_default_gcc_is_given_an_older_one(monkeypatch, tmp_path):
    script = f'case "$*" in *-ccbin*) ;; *.cu*) exit 1;; esac; exec {shutil.which("nvcc")} "$@"'
    fake_nvcc(monkeypatch, tmp_path, script)
    run("cmake", "-GNinja", f"-S{ROOT}", "-Bbuild")
    assert re.search(r"-ccbin=\S*g\+\+-1[2-5] ", run("ninja", "-Cbuild", "-tcommands", "samebits"))


def test_an_nvcc_that_cannot_compile_stops_the_build(monkeypatch, tmp_path):
    fake_nvcc(monkeypatch, tmp_path, "exit 1")
    process = subprocess.run(["cmake", f"-S{ROOT}", "-Bbuild"], capture_output=True, text=True)
    assert process.returncode != 0
    assert "CUDAHOSTCXX" in process.stderr


@pytest.mark.parametrize("is_named", [True, False])
def test_an_old_nvcc_gives_a_build_for_the_cpu(monkeypatch, tmp_path, is_named):
    nvcc = fake_nvcc(monkeypatch, tmp_path, "echo 'Cuda compilation tools, release 11.8, V11.8.89'")
    options = [f"-DCMAKE_CUDA_COMPILER={nvcc}"] if is_named else []
    assert "for the CPU alone" in run("cmake", f"-S{ROOT}", "-Bbuild", *options)
