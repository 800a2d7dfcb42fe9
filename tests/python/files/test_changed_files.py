"""A file that changes while it is mapped gives an error, and never other weights or SIGBUS."""

import copy
import os

import numpy as np
import pytest
from support import assert_matches, numbered, run_python

import quorem as qm

WEIGHT = numbered(301, 257)
CHANGED = "m.safetensors: the file has changed since it was loaded"


@pytest.fixture
def path(tmp_path):
    qm.save(tmp_path / "m.safetensors", {"w": WEIGHT}, metadata={"step": "1"})
    return tmp_path / "m.safetensors"


def rewrite(path):
    path.write_bytes(path.read_bytes()[: -WEIGHT.nbytes] + (-WEIGHT).tobytes())


def rewrite_keeping_times(path):
    status = path.stat()
    rewrite(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def patch(path):
    with path.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(bytes(4))


CHANGES = [
    rewrite,
    rewrite_keeping_times,
    patch,
    lambda path: os.truncate(path, 100),
    lambda path: rewrite(path.rename(path.with_name("moved"))),
]


@pytest.mark.parametrize("change", CHANGES)
def test_every_read_of_a_changed_file_raises(path, change):
    checkpoint = qm.load(path, device="cpu")
    w = checkpoint["w"]
    pending, reshaped, state = w * 2, w.reshape(-1).realize(), qm.ones(257, device="cpu").realize()
    step = qm.jit(lambda state: state + w[-1], donate_argnums=0)
    step(state.copy())
    kept = [
        w.numpy(),
        np.from_dlpack(checkpoint["w"]),
        w.copy(),
        copy.deepcopy(w),
        qm.asarray(w, copy=True),
    ]
    change(path)
    for read in (
        pending.numpy,
        reshaped.tolist,
        lambda: repr(w),
        lambda: step(state),
        lambda: checkpoint["w"],
        lambda: qm.save(path.with_name("other"), {"w": w}),
    ):
        with pytest.raises(qm.FormatError, match=CHANGED):
            read()
    for each in kept:
        assert_matches(each, WEIGHT)
    assert state.tolist() == [1] * 257


@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.unlink(),
        lambda path: path.chmod(path.stat().st_mode),
        lambda path: path.with_name("link").hardlink_to(path),
        lambda path: path.rename(path.with_name("moved")),
        lambda path: qm.save(path, {"w": -WEIGHT}),
    ],
)
def test_what_leaves_the_bytes_alone_is_no_change(path, change):
    w = qm.load(path)["w"]
    change(path)
    assert_matches(w + 0, WEIGHT)


def test_a_jitted_copy_of_a_mapped_weight_is_of_the_weight_at_that_call(path):
    weights = [qm.load(path)["w"]]
    corner = qm.jit(lambda: weights[0].astype("float32")[0, 0])
    assert corner().item() == 1
    weights[0] = qm.asarray(-WEIGHT)
    assert corner().item() == -1


def test_another_bus_error_still_ends_the_process(path):
    script = f"""
import mmap, os, quorem as qm
loaded = qm.load({str(path)!r})
with open({str(path)!r} + ".other", "w+b") as file:
    file.truncate(8192)
    pages = mmap.mmap(file.fileno(), 0)
    file.truncate(0)
    pages[5000]
"""
    assert run_python("-c", script).returncode == -7
