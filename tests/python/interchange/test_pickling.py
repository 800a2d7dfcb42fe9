import copy
import pickle
import sys

import cloudpickle
import numpy as np
import pytest
from support import DTYPES, assert_matches, numbered

import quorem as qm


def round_trip(value, protocol=None):
    return pickle.loads(pickle.dumps(value, protocol))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_values_dtypes_and_devices_are_kept(dtype, device):
    for shape in (), (3, 0), (2, 3):
        array = numbered(*shape, dtype=dtype)
        for protocol in 0, 2, 4, 5:
            x = round_trip(qm.asarray(array), protocol)
            assert x.device == device
            assert_matches(x, array)


def test_a_lazy_view_stores_its_own_elements_alone():
    data = pickle.dumps(qm.asarray(numbered(1000, 10))[5:7].T)
    assert len(data) < 250
    assert_matches(pickle.loads(data), numbered(1000, 10)[5:7].T)


def test_protocol_5_sends_the_memory_beside_the_pickle():
    x, buffers = qm.asarray(numbered(1000)), []
    data = pickle.dumps(x, 5, buffer_callback=buffers.append)
    assert len(data) < 150
    assert np.shares_memory(np.frombuffer(buffers[0], np.float32), x.numpy())
    received = bytearray(b"\0" + bytes(buffers[0]))
    y = pickle.loads(data, buffers=[memoryview(received)[1:]])
    received[4] = 0
    assert_matches(y, numbered(1000))


def test_roles_are_kept_with_their_fragments_and_cuts():
    x = qm.asarray(numbered(6, 4, 5)).named("(b:2 g) d _")
    for view in x, x.reshape(6, 2, 2, 5), x.reshape(4, 6, 5):
        restored = round_trip(view)
        assert restored.names == view.names
        assert restored.reshape(6, 4, 5).names == ("(b g)", "d", "_")
    with pytest.raises(qm.RoleError):
        round_trip(x).expect("(g:3 b) d _")


def test_a_quantised_tensor_stays_packed(device):
    blocks = np.arange(2 * 144, dtype=np.uint8).reshape(2, 144)
    x = round_trip(qm.from_blocks(blocks, "Q4_K").named("row column"))
    assert (x.format, x.shape, x.device) == ("Q4_K", (2, 256), device)
    assert x.names == ("row", "column")
    assert_matches(qm.to_blocks(x), blocks)


def test_devices_dtypes_sizes_and_errors():
    n, m = qm.Dim("n", 1, 9), qm.Dim("m", 2, 5)
    for value in qm.Device("vulkan"), qm.bfloat16, n, 3 * n * m + n // 2 - m % 2 + 1:
        assert round_trip(value) == value == copy.deepcopy(value)
    assert type(round_trip(qm.ShapeError("text"))) is qm.ShapeError


# What the first version wrote. It must load in every later one.
VERSION_1 = (
    b"cquorem\n_restore\n(Vtensor\nI1\nC\x08\x01\x00\x02\x00\x03\x00\x00\x01(I4\ntVint16\nNV%b\n"
    b"((((Va\nI2\nI1\nI2\nI0\n(tt(Vb\nI2\nI1\nI2\nI0\n(ttttI01\nttR."
)


def test_stored_pickles_load():
    x = pickle.loads(VERSION_1 % b"cpu")
    assert (x.tolist(), x.dtype, x.names) == ([1, 2, 3, 256], qm.int16, ("(a b)",))
    assert b"cquorem\n_restore\n" in pickle.dumps(x, 0)
    with pytest.warns(RuntimeWarning, match="no vulkan:99 here"):
        assert pickle.loads(VERSION_1 % b"vulkan:99").tolist() == x.tolist()


@pytest.mark.parametrize(
    ("old", "new", "error", "cause"),
    [
        (b"Vtensor\nI1", b"Vtensor\nI2", qm.FormatError, "version 2 of a pickled tensor; upgrade"),
        (b"Va\nI2", b"Va\nI3", qm.FormatError, "the roles are for shape"),
        (b"(I4\n", b"(I5\n", qm.ShapeError, "8 bytes"),
    ],
)
def test_newer_and_damaged_pickles_are_refused(old, new, error, cause):
    with pytest.raises(error, match=cause):
        pickle.loads((VERSION_1 % b"cpu").replace(old, new))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_are_independent(duplicate):
    x = qm.asarray(numbered(3)).named("n")
    y = duplicate(x)
    y[0] = 9
    assert (x.tolist(), y.tolist(), y.names) == ([1, 2, 3], [9, 2, 3], ("n",))


@qm.jit
def double(x):
    return 2 * x


def test_jitted_functions_go_by_name_or_with_their_options():
    assert round_trip(double) is double
    offset = qm.asarray(10.0)
    shifted = qm.jit(lambda x: x + offset, shapes=[(qm.Dim("n", 1, 4),)])
    restored = pickle.loads(cloudpickle.dumps(shifted))
    assert restored(qm.asarray(numbered(2))).tolist() == [11, 12]
    with pytest.raises(qm.ShapeError):
        restored(qm.ones(5))


def test_what_has_no_value_to_store_is_refused(tmp_path):
    with pytest.raises(RuntimeError, match="no value"):
        qm.jit(pickle.dumps)(qm.ones(3))
    qm.save(tmp_path / "model", {"w": numbered(3)})
    with pytest.raises(TypeError, match=r"dict\(checkpoint\)"):
        pickle.dumps(qm.load(tmp_path / "model"))
    assert round_trip(dict(qm.load(tmp_path / "model")))["w"].tolist() == [1, 2, 3]


def test_getsizeof_counts_the_memory_that_is_held():
    assert 4000 < sys.getsizeof(qm.asarray(numbered(1000))) < 5000
    assert sys.getsizeof(qm.zeros(10**9)) < 1000
