import contextlib
import hashlib
import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import reference
import samebits as sb
from arrays import random_bits
from command import (
    SAFETENSORS_DTYPES,
    lines_of,
    samebits,
    save,
    save_shards,
    stored_bytes,
    trouble_of,
)

FROZEN = Path(__file__).parents[2] / "vectors"
rng = np.random.default_rng(0)
MODEL = {
    "wte": random_bits(rng, (1500, 333), np.float32),
    "h.0.bias": random_bits(rng, 7, np.float16),
    "h.1.mask": rng.random((3, 1, 5)) < 0.5,
    "step": np.array(12),
    "unused": np.zeros((0, 4), np.float32),
    "z": random_bits(rng, (5, 4, 3), np.complex64),
}


def manifest(tensors, digest):
    shapes = {name: ",".join(map(str, x.shape)) for name, x in tensors.items()}
    return [
        f"{digest(x)}  {x.dtype}  [{shapes[name]}]  {name}" for name, x in sorted(tensors.items())
    ]


def md5(array):
    return hashlib.md5(stored_bytes(array)).hexdigest()


def save_npys(folder, tensors, transform, version=None):
    folder.mkdir()
    for name, array in tensors.items():
        with open(folder / f"{name}.npy", "wb") as file:
            np.lib.format.write_array(file, transform(array), version)
    return folder


def save_cache(folder):
    """As the Hugging Face cache is: links to blobs that are outside the snapshot."""
    snapshot = save_shards(folder / "snapshots" / "abc", MODEL, 2)
    (folder / "blobs").mkdir()
    for i, path in enumerate(list(snapshot.iterdir())):
        path.rename(folder / "blobs" / str(i))
        path.symlink_to(f"../../blobs/{i}")
    (snapshot / "._model.safetensors.index.json").write_text("left by macOS")
    return snapshot


def save_with_the_library(path):
    safetensors.numpy.save_file(MODEL, path)
    return path


FORMS = {
    "library": save_with_the_library,
    "unaligned": lambda path: save(path, MODEL),
    "folder": lambda path: save_shards(path, MODEL, 3),
    "index": lambda path: save_shards(path, MODEL, 4) / "model.safetensors.index.json",
    "no index": lambda path: save_shards(path, MODEL, 2, with_index=False),
    "cache": save_cache,
    "npy 1": lambda path: save_npys(path, MODEL, np.asarray, (1, 0)),
    "npy 2, Fortran": lambda path: save_npys(path, MODEL, lambda x: x.copy("F"), (2, 0)),
    "npy 3, big-endian": lambda path: save_npys(path, MODEL, big_endian, (3, 0)),
    "npy, both": lambda path: save_npys(path, MODEL, lambda x: big_endian(x).copy("F")),
}


def big_endian(array):
    return array.byteswap().view(array.dtype.newbyteorder(">"))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_digests(tmp_path, form):
    path = FORMS[form](tmp_path / "my model")
    assert lines_of("sum", path) == manifest(MODEL, sb.fingerprint)
    assert lines_of("sum", path, "--md5") == manifest(MODEL, md5)
    assert lines_of("diff", path, save(tmp_path / "plain", MODEL)) == ["same: 6 tensors"]


def test_several_paths_are_one_checkpoint(tmp_path):
    shards = sorted(save_shards(tmp_path / "set", MODEL, 3, with_index=False).iterdir())
    assert lines_of("sum", *shards) == manifest(MODEL, sb.fingerprint)
    assert "the name is also in" in trouble_of("sum", shards[0], shards[0])


def test_every_dtype(tmp_path):
    values = np.resize([1.0, 2.0, 4.0, 0.5], (3, 4))
    tensors = {name: values.astype(name) for name in SAFETENSORS_DTYPES}
    path = save(tmp_path / "all.safetensors", tensors)
    assert lines_of("sum", path, "--md5") == manifest(tensors, md5)
    assert lines_of("sum", path) == manifest(
        tensors, lambda x: reference.fingerprint_token(x, np.frombuffer(stored_bytes(x), np.uint8))
    )


def test_json(tmp_path):
    printed = json.loads(samebits("sum", "--json", save(tmp_path / "model", MODEL)).stdout)
    assert printed["tensors"] == {
        name: {"digest": str(sb.fingerprint(x)), "dtype": x.dtype.name, "shape": list(x.shape)}
        for name, x in MODEL.items()
    }


@pytest.mark.parametrize("name", ["manifest.txt", "manifest.json"])
def test_frozen_manifests_still_verify(tmp_path, name):
    tensors = {"a b": np.arange(6, dtype=np.int16).reshape(2, 3), "c\n": np.array(1.5, np.float32)}
    assert lines_of("verify", FROZEN / name, save(tmp_path / "model", tensors)) == [
        "same: 2 tensors"
    ]


NAMES = {
    "with space": "with space",
    "重み.вес.وزن": "重み.вес.وزن",
    "# [1] x": "# [1] x",
    "": '""',
    " padded ": '" padded "',
    '"quoted"': r'"\"quoted\""',
    "a\\nb": r'"a\\nb"',
    "x\n0  uint8  [1]  forged": r'"x\n0  uint8  [1]  forged"',
    "\x1b[2J\x00": r'"\u001b[2J\u0000"',
    "\x9b": r'"\u009b"',
    "é\u202e": r'"\u00e9\u202e"',
    "a\u2028b": r'"a\u2028b"',
}


@pytest.mark.parametrize("options", [[], ["--md5"], ["--json"]])
def test_any_name_survives_a_manifest(tmp_path, options):
    path = save(tmp_path / "model", {name: np.uint8([i]) for i, name in enumerate(NAMES)})
    text = samebits("sum", path, *options).stdout
    if "--json" not in options:
        assert [line.split("  ", 3)[3] for line in text.splitlines()] == [
            NAMES[n] for n in sorted(NAMES)
        ]
    assert lines_of("verify", "-", path, input=text) == [f"same: {len(NAMES)} tensors"]


def test_verify_names_what_changed(tmp_path):
    text = samebits("sum", save(tmp_path / "before", MODEL)).stdout
    after = MODEL | {"wte": MODEL["wte"].copy(), "step": np.array([12]), "new\n": np.array(1)}
    after["wte"].view(np.uint32)[1234, 56] ^= 1
    del after["z"]
    assert lines_of("verify", "-", save(tmp_path / "after", after), input=text, code=1) == [
        r'extra: "new\n"',
        "changed: step: int64 [] is now int64 [1]",
        "changed: wte",
        "missing: z",
        "different: 4 of 7 tensors (2 changed, 1 extra, 1 missing)",
    ]


def test_a_lone_npy_matches_under_any_name(tmp_path):
    for name in ("a", "b"):
        np.save(tmp_path / name, MODEL["wte"])
    text = samebits("sum", tmp_path / "a.npy").stdout
    assert lines_of("verify", "-", tmp_path / "b.npy", input=text) == ["same: 1 tensor"]
    assert lines_of("diff", tmp_path / "a.npy", tmp_path / "b.npy") == ["same: 1 tensor"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda lines: "\r\n".join(lines) + "\r\n",
        lambda lines: "\r".join(lines),
        lambda lines: "\ufeff" + "\n\n".join(lines) + "\n \n",
        lambda lines: "\n".join(line[:36].upper() + line[36:] for line in lines),
        lambda lines: "\n".join(
            f" {line} ".replace("  ", "\t").replace(",", ", ") for line in lines
        ),
        lambda lines: "# my model\n" + "\n".join(reversed(lines)),
    ],
)
def test_a_resaved_manifest_verifies(tmp_path, resave):
    (tmp_path / "sums").write_bytes(resave(manifest(MODEL, sb.fingerprint)).encode())
    assert lines_of("verify", tmp_path / "sums", save(tmp_path / "m", MODEL)) == ["same: 6 tensors"]


LINE = f"{'0' * 32}  int8  [1]  x\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it lists no tensors"),
        (b"\xef\xbb\xbf\r\n\r\n", "it lists no tensors"),
        (b'{"tensors": {}}', "it lists no tensors"),
        (b'{"other": 1}', 'its JSON has no "tensors"'),
        (LINE.encode("utf-16"), "it isn't UTF-8 text"),
        (LINE.encode() * 2, "the name x comes twice"),
        (f"{LINE}\nsb2-{LINE}".encode(), "line 3: expected an MD5 or an sb1- fingerprint"),
        (f"{'0' * 32}  model.bin\n".encode(), "line 1: expected a digest, a dtype, a [shape]"),
        (LINE.replace("[1]", "[-1]").encode(), "line 1: expected whole numbers"),
        (LINE.replace("x", '"x').encode(), "line 1: a name in quotes must be"),
    ],
)
def test_bad_manifests(tmp_path, content, cause):
    (tmp_path / "sums").write_bytes(content)
    assert f"sums: {cause}" in trouble_of("verify", tmp_path / "sums", save(tmp_path / "m", {}))


@pytest.mark.parametrize(
    ("command", "code"), [("sum", 2), ("diff", 2), ("md5sum", 1), ("--help", 2)]
)
def test_a_failed_write_is_an_error(tmp_path, command, code):
    paths = [save(tmp_path / "model", MODEL)] * {"diff": 2, "--help": 0}.get(command, 1)
    with open("/dev/full", "w") as full:
        process = subprocess.run(["samebits", command, *paths], stdout=full, stderr=subprocess.PIPE)
    assert process.returncode == code
    assert b"write error: No space left on device" in process.stderr


def on_a_terminal(*arguments, **environment):
    reader, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | environment
    shown = b""
    with subprocess.Popen(
        ["samebits", *arguments], stdout=terminal, stderr=terminal, env=environment
    ):
        os.close(terminal)
        with contextlib.suppress(OSError):  # A terminal ends with EIO.
            while chunk := os.read(reader, 4096):
                shown += chunk
    os.close(reader)
    return shown


def test_colour_and_progress_are_for_terminals(tmp_path):
    path = save(tmp_path / "model", MODEL)
    assert on_a_terminal("diff", path, path) == b"\x1b[32msame\x1b[0m: 6 tensors\r\n"
    assert on_a_terminal("diff", path, path, NO_COLOR="1") == b"same: 6 tensors\r\n"
    np.lib.format.open_memmap(tmp_path / "long.npy", "w+", np.uint8, (1 << 30,))
    assert b"% of 1.1 GB\r\x1b[K" in on_a_terminal("sum", "--md5", tmp_path / "long.npy")


def test_help_and_info():
    assert "Examples:" in samebits("--help").stdout
    assert "Examples:" in samebits("md5sum", "--help").stdout
    for arguments in ([], ["sum"], ["diff", "a"], ["frobnicate"]):
        assert "help" in trouble_of(*arguments)
    info = dict(
        line.split(": ") for line in lines_of("info", env=os.environ | {"OMP_NUM_THREADS": "3"})
    )
    assert (info["version"], info["threads"], info["transports"]) == (
        sb.__version__,
        "3",
        "threads, MPI" + ", NCCL" * ("without CUDA" not in info["GPUs"]),
    )
    assert info["SIMD target"].startswith(sb.simd_targets()[0])


@pytest.mark.gpu
def test_info_names_the_gpu():
    assert any(line.startswith("GPUs: NVIDIA") for line in lines_of("info"))


def test_a_checkpoint_without_tensors_has_no_manifest(tmp_path):
    assert "it has no tensors" in trouble_of("sum", save(tmp_path / "empty", {}))
