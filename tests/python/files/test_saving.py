import os
import stat

import gguf
import numpy as np
import pytest
from model_files import random_blocks, write_gguf
from safetensors import safe_open
from safetensors.numpy import load_file
from support import DTYPES, Counters, assert_matches, numbered, run_python

import quorem as qm


def test_the_safetensors_package_reads_what_is_saved(tmp_path, device):
    arrays = {
        f'{dtype} {shape} "é\\\n': numbered(*shape, dtype=dtype)
        for dtype in DTYPES
        for shape in [(), (0, 3), (3, 1, 5)]
    }
    tensors = {name: qm.asarray(array) for name, array in arrays.items()}
    arrays |= {"pending": numbered(2, 3).T + 1, "array": numbered(2, 3).T}
    tensors |= {"pending": qm.asarray(numbered(2, 3)).T + 1, "array": numbered(2, 3).T}
    qm.save(tmp_path / "m", tensors, {"step": "3\t"})

    theirs = load_file(tmp_path / "m")
    assert set(theirs) == set(arrays)
    with safe_open(tmp_path / "m", "numpy") as file:
        assert file.metadata() == {"step": "3\t"}
    ours = qm.load(tmp_path / "m")
    assert list(ours) == list(arrays)
    for name, array in arrays.items():
        assert_matches(theirs[name], array, name)
        assert_matches(ours[name], array, name)


def test_no_saved_tensor_is_misaligned(tmp_path):
    qm.save(tmp_path / "m", {str(dtype): numbered(3, dtype=dtype) for dtype in DTYPES})
    counters = Counters()
    assert len(dict(qm.load(tmp_path / "m", device="cpu"))) == len(DTYPES)
    assert counters.peak_bytes == 0


def test_nothing(tmp_path):
    qm.save(tmp_path / "m", {})
    assert load_file(tmp_path / "m") == dict(qm.load(tmp_path / "m")) == {}


def test_quantised_tensors_are_saved_as_their_values(tmp_path):
    blocks = random_blocks(gguf.GGMLQuantizationType.Q8_0)
    weights = dict(qm.load(write_gguf(tmp_path / "m.gguf", {"w": blocks})))
    qm.save(tmp_path / "m", weights)
    assert_matches(load_file(tmp_path / "m")["w"], gguf.dequantize(*blocks))
    assert weights["w"].format == "Q8_0"


def test_over_the_file_that_the_tensors_came_from(tmp_path):
    path = tmp_path / "m"
    qm.save(path, {"v": numbered(5000), "w": -numbered(5000)}, {"format": "pt"})
    old = qm.load(path)
    qm.save(path, old)
    assert qm.load(path).metadata == {"format": "pt"}
    qm.save(path, {"w": old["v"][:3]})
    assert_matches(load_file(path)["w"], numbered(3))
    assert_matches(old["w"], -numbered(5000))
    assert list(tmp_path.iterdir()) == [path]


def test_modes_and_links_are_kept(tmp_path):
    path, link, ordinary = tmp_path / "m", tmp_path / "latest", tmp_path / "ordinary"
    qm.save(path, {})
    ordinary.touch()
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o660)
    link.symlink_to("m")
    qm.save(link, {"w": numbered(2)})
    assert link.is_symlink()
    assert (list(load_file(path)), stat.S_IMODE(path.stat().st_mode)) == (["w"], 0o660)


@pytest.mark.parametrize(
    ("tensors", "metadata", "error", "message"),
    [
        (numbered(2), None, TypeError, "mapping of names to tensors, or a pytree of them, not nd"),
        ({(1, 2): numbered(2)}, None, TypeError, "a key must be a string or a number"),
        ({"layer": {"w": object()}}, None, TypeError, "'layer.w'.*not object"),
        ({}, {"step": 3}, TypeError, "'step' must be a string, not int"),
        ({"__metadata__": numbered(2)}, None, qm.FormatError, "cannot be named"),
        ({"\udcff": numbered(2)}, None, qm.FormatError, "not UTF-8"),
        ({"w": qm.arange(3)[qm.asarray([5])]}, None, IndexError, "out of range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_leaves_the_old_file(tmp_path, tensors, metadata, error, message):
    path = tmp_path / "m"
    path.write_bytes(b"old")
    with pytest.raises(error, match=message):
        qm.save(path, tensors, metadata)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


FULL_DISK = """
import resource, sys
import numpy as np
import quorem as qm
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
qm.save(sys.argv[1], {"w": np.ones(1000)})
"""


def test_running_out_of_room_leaves_the_old_file(tmp_path):
    path = tmp_path / "m"
    path.write_bytes(b"old")
    assert f"File too large: '{path}'" in run_python("-c", FULL_DISK, path).stderr
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_paths_that_cannot_take_it(tmp_path):
    tensors = {"w": np.ones(1)}
    with pytest.raises(FileNotFoundError, match="absent/m"):
        qm.save(tmp_path / "absent/m", tensors)
    with pytest.raises(IsADirectoryError):
        qm.save(tmp_path, tensors)
    with pytest.raises(qm.FormatError, match="not GGUF"):
        qm.save(tmp_path / "m.gguf", tensors)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(qm.FormatError, match="not a regular file"):
        qm.save(tmp_path / "pipe", tensors)
