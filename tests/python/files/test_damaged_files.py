import contextlib
import gzip
import os
import pickle
import random
import struct

import gguf
import pytest
from model_files import (
    described,
    key,
    placed,
    raw_gguf,
    raw_safetensors,
    sample_gguf,
    sample_index,
    sample_safetensors,
    string,
    write_gguf,
)
from support import numbered, run_python

import quorem as qm

HUGE = 2**62
PAST = "goes past the end of the file"
W = described(b"w", [4])


def one_tensor(**fields):
    return raw_safetensors({"w": placed(0, 8, [2]) | fields}, bytes(8))


DAMAGED = {
    "it is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 548\n",
    "an HTML or XML page": b"\xef\xbb\xbf\n  <!DOCTYPE html>\n<html><body>Sign in</body></html>",
    "zip archive": b"PK\3\4" + bytes(40),
    "a pickle": pickle.dumps({"w": [1, 2]}, protocol=2),
    "gzip": gzip.compress(sample_gguf(), mtime=0),
    "before GGUF": b"tjgg" + bytes(40),
    "UTF-16": sample_index().decode().encode("utf-16"),
    "wrong magic number.*'GGUX": b"GGUX" + sample_gguf()[4:],
    "wrong magic number.*'Entry not found'": b"Entry not found",
    "no index of shards.*Invalid credentials": b'{"error":"Invalid credentials"}',
    "index is truncated or is not JSON": sample_index()[:-5],
    "starts with '```json.*in plain JSON": b"```json\n" + sample_index(),
    "starts with '// Edited.*in plain JSON": b"// Edited\n" + sample_index(),
    f"header {PAST}.*{2**64 - 1} bytes": b"\xff" * 8 + b"{}",
    # GGUF.
    "GGUF version 1,": raw_gguf(version=1),
    "GGUF version 4,": raw_gguf(version=4),
    f"{PAST}.*{HUGE} tensors": raw_gguf(counts=(HUGE, 0)),
    f"{PAST}.*{HUGE} metadata keys": raw_gguf(counts=(0, HUGE)),
    f"name of metadata key 0 {PAST}": raw_gguf([struct.pack("<Q", HUGE) + bytes(9)]),
    f"key 'text' {PAST}": raw_gguf([key(b"text", 8, struct.pack("<Q", 2**64 - 1))]),
    f"key 'list' {PAST}.*elements": raw_gguf([key(b"list", 9, struct.pack("<IQ", 10, 2**61))]),
    "unknown value type 13": raw_gguf([key(b"k", 13, bytes(8))]),
    "nests arrays": raw_gguf([key(b"k", 9, struct.pack("<IQ", 9, 1) * 100_000)]),
    "key 'k' appears twice": raw_gguf([key(b"k", 0, b"\1")] * 2),
    "alignment must be": raw_gguf([key(b"general.alignment", 4, bytes(4))]),
    "split.count is not a count": raw_gguf([key(b"split.count", 8, string(b"2"))]),
    "tensor 'w' appears twice": raw_gguf([], [W, W], bytes(16)),
    f"'w' {PAST}.*offset {2**64 - 32}": raw_gguf([], [described(b"w", [8], 0, 2**64 - 32)]),
    f"'w' {PAST}.*16 bytes": raw_gguf([], [W], bytes(15)),
    "'w' overflows": raw_gguf([], [described(b"w", [2**32, 2**32])]),
    "4294967295 axes": raw_gguf([], [string(b"w") + b"\xff" * 32]),
    "not whole Q4_K blocks": raw_gguf([], [described(b"w", [128, 2], 12)], bytes(144)),
    "not a multiple of the alignment": raw_gguf([], [described(b"w", [1], 0, 4)], bytes(8)),
    "'[vw]' and '[vw]' overlap": raw_gguf([], [W, described(b"v", [1])], bytes(16)),
    r"'\\x1b\[2J\\x0a\\xff\\xc2\\x9bé'": raw_gguf(
        [], [described(b"\x1b[2J\n\xff\xc2\x9b\xc3\xa9", [1])]
    ),
    # Safetensors.
    f"header {PAST}.*{HUGE} bytes": struct.pack("<Q", HUGE) + b"{}",
    "byte order is swapped": sample_safetensors()[7::-1] + sample_safetensors()[8:],
    "header is truncated or is not JSON": raw_safetensors(b'{"w": {'),
    "nests over": raw_safetensors(b'{"w": {"extra": ' + b"[" * 100_000),
    "key 'w' twice": raw_safetensors(b'{"w": {}, "w": {}}'),
    "object of strings": raw_safetensors({"__metadata__": {"step": 3}}),
    "needs all of dtype": raw_safetensors({"w": 3}),
    "dtype of 'w' is not a string": one_tensor(dtype=4),
    "'shape' of 'w' is not a list": one_tensor(shape=[-2]),
    "'data_offsets' of 'w' is not a list": one_tensor(data_offsets=[0, 8.0]),
    "over 64 numbers": one_tensor(shape=[1] * 65),
    "not a start and then a stop": one_tensor(data_offsets=[8, 0]),
    "overflows at the size": one_tensor(shape=[2**62 + 2, 0]),
    "has 8 bytes, but its 3 elements": one_tensor(shape=[3]),
    f"'w' {PAST}.*offset {HUGE}": one_tensor(data_offsets=[HUGE, HUGE + 8]),
    "cover only 4 of the 8": one_tensor(shape=[1], data_offsets=[4, 8]),
    "overlap": raw_safetensors({"v": placed(0, 4, [1]), "w": placed(0, 4, [1])}, bytes(8)),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_the_error_names_the_file_and_the_cause(tmp_path, cause):
    (tmp_path / "model").write_bytes(DAMAGED[cause])
    with pytest.raises(qm.FormatError, match=f"/model: .*{cause}"):
        qm.load(tmp_path / "model")


def test_big_endian_gguf(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", {"w": numbered(3)}, endianess=gguf.GGUFEndian.BIG)
    with pytest.raises(qm.FormatError, match="byte order is swapped"):
        qm.load(path)


def test_a_bool_that_is_neither(tmp_path):
    (tmp_path / "m").write_bytes(raw_safetensors({"w": placed(0, 2, [2], "BOOL")}, b"\1\2"))
    with pytest.raises(qm.FormatError, match="neither 0 nor 1"):
        qm.load(tmp_path / "m")["w"]


def test_paths_that_are_no_files(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.gguf"):
        qm.load(tmp_path / "absent.gguf")
    (tmp_path / "m").write_bytes(sample_gguf())
    with pytest.raises(OSError, match="Invalid argument"):
        qm.load(f"{tmp_path}/m\0.gguf")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(qm.FormatError, match="not a regular file"):
        qm.load(tmp_path / "pipe")


@pytest.mark.parametrize(
    "whole", [sample_gguf(), sample_safetensors()], ids=["gguf", "safetensors"]
)
def test_a_file_cut_anywhere_is_called_truncated(tmp_path, whole):
    path = tmp_path / "m"
    path.write_bytes(whole)
    assert len(qm.load(path)) > 1
    for length in reversed(range(1, len(whole))):
        os.truncate(path, length)
        with pytest.raises(qm.FormatError, match="truncated"):
            qm.load(path)


@pytest.mark.parametrize("sample", [sample_gguf, sample_safetensors])
def test_mutations_load_or_raise_format_error(tmp_path, sample):
    generator = random.Random(9)
    outcomes = set()
    for number in range(1500):
        content = bytearray(sample())
        for _ in range(generator.randint(1, 3)):
            start = generator.randrange(len(content))
            patch = generator.choice([generator.randbytes(1), b"\xff" * 8, b"\0", b"9", b"\x09"])
            content[start : start + len(patch)] = patch
        path = tmp_path / str(number)
        path.write_bytes(content)
        try:
            checkpoint = qm.load(path, device="cpu")
        except qm.FormatError as error:
            assert str(error).isprintable()
            outcomes.add("refused")
            continue
        finally:
            path.unlink()
        outcomes.add("loaded")
        assert isinstance(checkpoint.metadata, dict)
        for name, entry in checkpoint.entries.items():
            with contextlib.suppress(qm.FormatError):
                assert checkpoint[name].shape == entry.shape
    assert outcomes == {"loaded", "refused"}


GROWTH = """
import resource, sys
import quorem as qm
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
before = peak()
for path in sys.argv[1:]:
    try:
        qm.load(path, device="cpu")
    except qm.FormatError:
        print("refused", end=" ")
print((peak() - before) // 1024)
"""


def test_counts_that_fit_a_large_file_allocate_nothing(tmp_path):
    starts = [
        raw_gguf(counts=(10**7, 0)),
        raw_gguf(counts=(0, 10**7)),
        raw_gguf([key(b"k", 9, struct.pack("<IQ", 0, 10**9))], counts=(2, 1)),
        raw_gguf([key(b"k", 8, struct.pack("<Q", 10**9))], counts=(2, 1)),
        raw_gguf([struct.pack("<Q", 10**9)]),
        struct.pack("<Q", 10**9) + b"{",
        struct.pack("<Q", 10**8) + b"{",
    ]
    paths = [tmp_path / str(number) for number in range(len(starts))]
    for path, start in zip(paths, starts, strict=True):
        path.write_bytes(start)
        os.truncate(path, 2**30)  # Sparse.
    *outcomes, megabytes = run_python("-c", GROWTH, *paths).stdout.split()
    assert outcomes == ["refused"] * len(starts)
    assert int(megabytes) < 20
