"""Runs clang-tidy on every C++ and CUDA file of a build, with the flags that built it."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def clang_flags(entry: dict[str, str]) -> list[str]:
    """Keeps the flags that decide what the code means. Clang doesn't know nvcc's others."""
    words = shlex.split(
        entry["command"].replace("-isystem ", "-isystem").replace("-isystem=", "-isystem")
    )
    flags = [
        word for word in words if word.startswith(("-D", "-I", "-isystem", "-std=", "-fopenmp"))
    ]
    if entry["file"].endswith(".cu"):
        nvcc = next(Path(word) for word in words if word.endswith("nvcc"))
        flags += [
            "-xcuda",
            "--cuda-host-only",
            "--cuda-gpu-arch=sm_90",
            "-Wno-unknown-cuda-version",
        ]
        toolkit = nvcc.parents[1]
        flags += [f"--cuda-path={toolkit}", f"-isystem{toolkit}/include/cccl"]
    # A Highway kernel is the same source for each target, so one is enough.
    return [*flags, "-DHWY_COMPILE_ONLY_STATIC", "-march=native", "-maes", "-mpclmul"]


def gcc_folder(entries: list[dict[str, str]]) -> Path:
    """Of the build's compiler. Left alone, Clang may find an older one's standard library."""
    compiler = next(shlex.split(e["command"])[0] for e in entries if e["file"].endswith(".cpp"))
    return Path(subprocess.check_output([compiler, "-print-libgcc-file-name"], text=True)).parent


def is_clean(gcc: Path, entry: dict[str, str]) -> bool:
    flags = [f"--gcc-install-dir={gcc}", *clang_flags(entry)]
    command = ["clang-tidy-22", "--quiet", entry["file"], "--", *flags]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode != 0:
        print(process.stdout or process.stderr, flush=True)
    return process.returncode == 0


def main() -> None:
    build, *prefixes = sys.argv[1:]
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    folders = tuple(str(ROOT / prefix) for prefix in prefixes)
    ours = [entry for entry in entries if entry["file"].startswith(folders)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(partial(is_clean, gcc_folder(entries)), ours))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    sys.exit(not results or not all(results))


if __name__ == "__main__":
    main()
