"""Files that the `gguf` and `safetensors` packages wrote."""

import ctypes
import gc
import json
import os
import struct
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Kind
from gguf import GGUFValueType as Value
from model_files import (
    described,
    key,
    placed,
    random_blocks,
    raw_gguf,
    raw_safetensors,
    string,
    write_gguf,
)
from safetensors.numpy import save_file
from support import DTYPES, Batch, Counters, assert_matches, normal, numbered, run_python

import quorem as qm

DECODED = ["Q2_K", "Q3_K", "IQ4_NL", "IQ4_XS", "TQ2_0", "MXFP4", "NVFP4"]
DECODED += ["TQ1_0", "IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]
DECODED += ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K"]


def assert_holds(checkpoint, arrays):
    assert set(checkpoint) == set(arrays)
    for name, array in arrays.items():
        assert_matches(checkpoint[name], array, name)
        assert checkpoint.entries[name] == (array.dtype.name, array.shape, array.nbytes)


def test_safetensors_of_every_dtype(tmp_path, device):
    arrays = {
        f"{dtype} {shape} é": numbered(*shape, dtype=dtype)
        for dtype in DTYPES
        for shape in [(), (0, 3), (3, 1, 5)]
    }
    save_file(arrays, tmp_path / "no extension", {"format": "pt", 'a"\n': "ü"})
    checkpoint = qm.load(tmp_path / "no extension")
    assert_holds(checkpoint, arrays)
    assert checkpoint.format == "safetensors"
    assert checkpoint.metadata == {"format": "pt", 'a"\n': "ü"}
    assert all(tensor.device == device for tensor in checkpoint.values())


@pytest.mark.parametrize("alignment", [8, 32, 4096])
def test_gguf_of_every_plain_dtype(tmp_path, alignment):
    names = ["float16", "float32", "float64", "int8", "int16", "int32", "int64"]
    arrays = {name: numbered(2, 1, 3, 5, dtype=name) for name in names}
    halves = numbered(3, 7, dtype=ml_dtypes.bfloat16)
    path = write_gguf(
        tmp_path / "misnamed.safetensors",
        arrays | {"halves": (halves.view(np.uint8), Kind.BF16)},
        lambda writer: writer.add_custom_alignment(alignment),
    )
    checkpoint = qm.load(path)
    assert_holds(checkpoint, arrays | {"halves": halves})
    assert (checkpoint.format, list(checkpoint)) == ("gguf", [*names, "halves"])


def test_gguf_metadata_of_every_type(tmp_path):
    values = {
        Value.UINT8: 255,
        Value.INT8: -128,
        Value.UINT16: 65535,
        Value.INT16: -32768,
        Value.UINT32: 2**32 - 1,
        Value.INT32: -(2**31),
        Value.UINT64: 2**64 - 1,
        Value.INT64: -(2**63),
        Value.FLOAT32: 1.5,
        Value.FLOAT64: 0.1,
        Value.BOOL: True,
        Value.STRING: "a\0ü",
    }
    assert set(values) == set(Value) - {Value.ARRAY}
    expected = {"general.architecture": "test"}

    def describe(writer):
        for kind, value in values.items():
            writer.add_key_value(kind.name, value, kind)
            writer.add_key_value(f"{kind.name}s", [value] * 3, Value.ARRAY, kind)
            expected.update({kind.name: value, f"{kind.name}s": [value] * 3})
        lists = {"nested": [[[1, 2], [3]], [["a"]]], "tokens": [f"Ġ{k}" for k in range(50_000)]}
        for name, items in lists.items():
            writer.add_array(name, items)
        expected.update(lists)

    checkpoint = qm.load(write_gguf(tmp_path / "vocabulary.gguf", {}, describe))
    assert repr(checkpoint.metadata) == repr(expected)
    assert len(checkpoint) == 0


def test_gguf_version_2_with_text_that_is_not_utf8(tmp_path):
    keys = [key(b"token", 8, string(b"\xe4\xb8")), key(b"none", 9, struct.pack("<IQ", 8, 0))]
    path = tmp_path / os.fsdecode(b"\xff.gguf")
    path.write_bytes(raw_gguf(keys, [described(b"\xfe", [3, 2])], numbered(6).tobytes(), version=2))
    checkpoint = qm.load(path)
    assert checkpoint.metadata == {"token": "\udce4\udcb8", "none": []}
    assert_holds(checkpoint, {"\udcfe": numbered(2, 3)})


def test_block_formats_keep_their_logical_shape(tmp_path):
    blocks = {name: random_blocks(Kind[name]) for name in DECODED}
    checkpoint = qm.load(write_gguf(tmp_path / "m.gguf", blocks))
    for name, (data, kind) in blocks.items():
        tensor = checkpoint[name]
        assert (tensor.format, tensor.dtype) == (name, qm.float32)
        assert tensor.shape == checkpoint.entries[name].shape == gguf.dequantize(data, kind).shape
        assert tensor.nbytes == checkpoint.entries[name].nbytes == data.nbytes
        assert_matches(qm.to_blocks(tensor), data)


def test_quantised_tensors_of_a_file_decode_and_multiply(tmp_path, device):
    blocks = {name: random_blocks(Kind[name]) for name in DECODED}
    checkpoint = qm.load(write_gguf(tmp_path / "m.gguf", blocks))
    with Batch() as batch:
        for name, (data, kind) in blocks.items():
            weight, values = checkpoint[name], gguf.dequantize(data, kind)
            assert (weight.format, weight.device) == (name, device)
            batch.expect(name, weight[1:], values[1:], tolerance=1e-6)
        x = normal(values.shape[1])
        batch.expect("a product", weight @ x, values @ x, tolerance=1e-5)


def test_a_write_through_a_lent_pointer_stays_out_of_the_file(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", {"w": numbered(3)})
    weight = qm.load(path)["w"]
    ctypes.memset(np.from_dlpack(weight).ctypes.data, 0, 4)  # As PyTorch's in-place ops do.
    assert (weight.tolist(), qm.load(path)["w"].tolist()) == ([0, 2, 3], [1, 2, 3])


def test_other_formats_are_listed_and_named_when_used(tmp_path):
    plain = {"F16", "BF16", "F32", "F64", "I8", "I16", "I32", "I64"}
    # The package gives Q8_1 the 40 bytes of its old layout, where ggml has 36.
    others = [kind for kind in Kind if kind.name not in {*plain, *DECODED, "Q8_1"}]
    blocks = {f"w{int(kind)}": random_blocks(kind) for kind in others}
    checkpoint = qm.load(write_gguf(tmp_path / "m.gguf", blocks | {"plain": numbered(3)}))
    for name, (data, kind) in blocks.items():
        shape = (3, 2 * gguf.GGML_QUANT_SIZES[kind][0])
        assert checkpoint.entries[name] == (kind.name, shape, data.nbytes)
        assert name in checkpoint
        with pytest.raises(qm.FormatError, match=f"m.gguf: .*'{name}' is stored as {kind.name},"):
            checkpoint[name]
    assert_matches(checkpoint["plain"], numbered(3))


@pytest.mark.parametrize(
    ("content", "entry"),
    [
        (raw_gguf([], [described(b"w", [5], 200)], bytes(8)), ("type 200", (5,), None)),
        (raw_safetensors({"w": placed(0, 2, [2], "F8_E5M2")}, b"ab"), ("F8_E5M2", (2,), 2)),
        (raw_safetensors({"w": placed(0, 2, [2], "Q4_0")}, b"ab"), ("Q4_0", (2,), 2)),
    ],
    ids=["gguf", "float8", "a name from the other format"],
)
def test_unknown_types(tmp_path, content, entry):
    (tmp_path / "m").write_bytes(content)
    checkpoint = qm.load(tmp_path / "m")
    assert checkpoint.entries == {"w": entry}
    with pytest.raises(qm.FormatError, match=f"stored as {entry[0]},"):
        checkpoint["w"]


def test_it_is_a_mapping(tmp_path):
    save_file({"w": numbered(2)}, tmp_path / "m")
    checkpoint = qm.load(str(tmp_path / "m"))
    assert (checkpoint.get("v"), 3 in checkpoint) == (None, False)
    with pytest.raises(KeyError, match="v"):
        checkpoint["v"]
    assert repr(checkpoint).endswith("m', format='safetensors', tensors=1)")


# Memory.


def mapped_ranges(path):
    lines = [line for line in Path("/proc/self/maps").read_text().splitlines() if str(path) in line]
    return [range(*(int(end, 16) for end in line.split()[0].split("-"))) for line in lines]


def test_tensors_are_the_files_memory_and_keep_it_mapped(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", {"w": numbered(100, 100)})
    counters = Counters()
    tensor = qm.load(path, device="cpu")["w"]
    gc.collect()
    assert (counters.peak_bytes, counters.kernel_launches) == (0, 0)
    assert tensor.sum().item() == pytest.approx(numbered(100, 100).sum())
    assert counters.peak_bytes < 100 * 100
    assert len(mapped_ranges(path)) == 1
    path.unlink()
    assert_matches(tensor, numbered(100, 100))
    del tensor
    assert mapped_ranges(path) == []


def test_assignment_leaves_the_file_alone(tmp_path):
    save_file({"w": numbered(5)}, tmp_path / "m")
    before = (tmp_path / "m").read_bytes()
    checkpoint = qm.load(tmp_path / "m")

    def assign(w):
        w[1] = -1
        return w

    for function in (assign, qm.jit(assign)):
        assert function(checkpoint["w"]).tolist() == [1, -1, 3, 4, 5]
    assert_matches(checkpoint["w"], numbered(5))
    assert (tmp_path / "m").read_bytes() == before


@pytest.mark.parametrize("padding", range(4))
def test_a_misaligned_tensor_is_copied(tmp_path, padding):
    header = json.dumps({"w": placed(0, 28, [7])}).encode() + b" " * padding
    (tmp_path / "m").write_bytes(raw_safetensors(header, numbered(7).tobytes()))
    array = qm.load(tmp_path / "m", device="cpu")["w"].numpy()
    assert_matches(array, numbered(7))
    assert array.flags.aligned


READ_TO_THE_EDGE = """
import ctypes, mmap
import numpy as np
import quorem as qm

def at_edge(array):
    memory = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, 0) == 0
    place = memory[mmap.PAGESIZE - array.nbytes : mmap.PAGESIZE].view(array.dtype)
    place[:] = array.ravel()
    return qm.asarray(place.reshape(array.shape), copy=False)

# A jitted call reads shared memory in place, where a single op would take a snapshot.
@qm.jit
def of_floats(x):
    return [x.T + 1, x[:, ::2] * 2, x.flip(1) + 1, x.sum(1), x @ x.T, x.pad(1) + 1]

@qm.jit
def of_blocks(blocks, name):
    w = qm.from_blocks(blocks, name)
    return [w + 1, qm.quantize(qm.ones((1, w.shape[1])), "Q8_0") @ w.T]

results = []
for dtype in (np.float32, np.float16):
    results += of_floats(at_edge(np.ones((7, 13), dtype)))
for name, size in {"Q4_0": 18, "Q5_0": 22, "Q8_0": 34, "Q4_K": 144, "Q6_K": 210}.items():
    results += of_blocks(at_edge(np.ones((3, size), np.uint8)), name)
print(len(results))
"""


def test_kernels_read_nothing_past_the_end_of_a_map():
    run = run_python("-c", READ_TO_THE_EDGE, QUOREM_DEVICE="cpu")
    assert (run.returncode, run.stdout) == (0, "22\n"), run.stderr


# Several files.

ARRAYS = {f"w{k}": numbered(k + 1, 3) + k for k in range(5)}


@pytest.fixture
def splits(tmp_path):
    write_gguf(tmp_path / "m.gguf", ARRAYS, split_max_tensors=2)
    return sorted(tmp_path.iterdir())


def test_split_gguf_from_any_part_or_its_folder(splits):
    assert len(splits) == 3
    for path in [*splits, splits[0].parent]:
        checkpoint = qm.load(path)
        assert_holds(checkpoint, ARRAYS)
        assert list(checkpoint) == list(ARRAYS)
        assert checkpoint.metadata["general.architecture"] == "test"


def test_faults_of_splits(splits, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    write_gguf(other / "m.gguf", ARRAYS | {"w5": numbered(2)}, split_max_tensors=2)
    (other / splits[2].name).replace(splits[2])
    with pytest.raises(qm.FormatError, match="hold 6 tensors, but split.tensors.count is 5"):
        qm.load(splits[0])
    splits[2].replace(splits[1])
    with pytest.raises(qm.FormatError, match="00002-of-00003.gguf: its split.no"):
        qm.load(splits[0])
    splits[1].unlink()
    with pytest.raises(qm.FormatError, match="'m-00002-of-00003.gguf' is missing"):
        qm.load(splits[0])
    with pytest.raises(qm.FormatError, match="name must end in -00001-of-00003.gguf"):
        qm.load(splits[0].rename(tmp_path / "renamed.gguf"))


SHARD_OF = {name: f"model-0000{k // 3 + 1}-of-00002.safetensors" for k, name in enumerate(ARRAYS)}


@pytest.fixture
def index(tmp_path):
    for shard in set(SHARD_OF.values()):
        arrays = {name: ARRAYS[name] for name in ARRAYS if SHARD_OF[name] == shard}
        save_file(arrays, tmp_path / shard, {"format": "pt"})
    path = tmp_path / "model.safetensors.index.json"
    path.write_text(json.dumps({"metadata": {"total_size": 1}, "weight_map": SHARD_OF}, indent=2))
    return path


def test_shards_from_their_index_or_folder(index):
    save_file({"other": numbered(1)}, index.parent / "consolidated.safetensors")
    assert qm.load(index).metadata == {"format": "pt"}
    assert_holds(qm.load(index), ARRAYS)
    assert_holds(qm.load(index.parent), ARRAYS)
    index.write_bytes(b"\xef\xbb\xbf" + index.read_bytes().replace(b"\n", b"\r\n"))
    assert_holds(qm.load(index), ARRAYS)
    index.rename(index.with_name("unet.safetensors.index.json"))
    assert_holds(qm.load(index.parent), ARRAYS)


def test_a_folder_of_links_as_in_hugging_faces_cache(index):
    snapshot = index.parent / "snapshot"
    snapshot.mkdir()
    for number, name in enumerate({index.name, *SHARD_OF.values()}):
        (index.parent / name).rename(index.parent / f"blob{number}")
        (snapshot / name).symlink_to(f"../blob{number}")
    assert_holds(qm.load(snapshot), ARRAYS)


def test_the_index_chooses_between_shards_that_hold_one_name(index):
    save_file({"w0": numbered(9), "extra": numbered(2)}, index.parent / "z.safetensors")
    index.write_text(json.dumps({"weight_map": SHARD_OF | {"w0": "z.safetensors"}}))
    assert_holds(qm.load(index), ARRAYS | {"w0": numbered(9), "extra": numbered(2)})


@pytest.mark.parametrize(
    ("shard", "message"),
    [
        ("../outside.safetensors", "leaves the index's folder"),
        ("a/../../outside.safetensors", "leaves the index's folder"),
        ("/outside.safetensors", "leaves the index's folder"),
        ("a\0b", r"'a\\x00b' is not a file name"),
        (3, "weight_map must be an object of file names"),
        ("absent.safetensors", "'absent.safetensors' is missing"),
        ("model.safetensors.index.json", "not in the format"),
        (SHARD_OF["w4"], "puts 'w0' in 'model-00002-of-00002.safetensors', which does not hold"),
    ],
)
def test_faults_of_an_index(index, shard, message):
    index.write_text(json.dumps({"weight_map": SHARD_OF | {"w0": shard}}))
    with pytest.raises(qm.FormatError, match=message):
        qm.load(index.parent)


def test_a_folder_must_hold_one_model(tmp_path):
    (tmp_path / "._a.safetensors").write_bytes(b"what macOS leaves on other disks")
    with pytest.raises(qm.FormatError, match="the folder has no"):
        qm.load(tmp_path)
    save_file(ARRAYS, tmp_path / "a.safetensors")
    assert_holds(qm.load(tmp_path), ARRAYS)
    write_gguf(tmp_path / "b.gguf", {})
    with pytest.raises(qm.FormatError, match="one of a.safetensors, b.gguf"):
        qm.load(tmp_path)
