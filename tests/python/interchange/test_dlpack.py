import ctypes
import gc
import weakref

import numpy as np
import pytest
from support import DTYPES, Batch, Counters, assert_matches, numbered

import quorem as qm

VERSIONED = b"dltensor_versioned"
# Where DLPack puts the fields of a versioned tensor.
FIELDS = {
    "major": (0, ctypes.c_uint32),
    "flags": (24, ctypes.c_uint64),
    "data": (32, ctypes.c_uint64),
    "device": (40, ctypes.c_int32),
    "code": (52, ctypes.c_uint8),
    "bits": (53, ctypes.c_uint8),
    "strides": (64, ctypes.c_uint64),
    "byte_offset": (72, ctypes.c_uint64),
}
pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def field(capsule, name):
    offset, kind = FIELDS[name]
    return kind.from_address(pointer_in(capsule, VERSIONED) + offset)


class Producer:
    """Another library, whose capsules are those of `array` with some fields changed."""

    def __init__(self, array, **changes):
        self.array, self.changes = array, changes

    def __dlpack__(self, **keywords):
        self.keywords = keywords
        capsule = self.array.__dlpack__(max_version=(1, 0))
        for name, value in self.changes.items():
            field(capsule, name).value = value
        return capsule

    def __dlpack_device__(self):
        return 1, 0


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("dtype", [each for each in DTYPES if each.name != "bfloat16"], ids=str)
def test_memory_is_shared_both_ways(dtype):
    for shape in (), (0, 3), (2, 1, 3):
        array = numbered(*shape, dtype=dtype)
        for source in array, OldProducer(array):
            x = qm.from_dlpack(source, copy=False)
            for back in np.from_dlpack(x), np.from_dlpack(OldProducer(x)):
                assert_matches(back, array)
                assert np.shares_memory(back, array) == (array.size > 0)
        assert array.flags.writeable


def test_bfloat16_has_its_own_code():
    bits = (np.float32([1.5, -256]).view(np.uint32) >> 16).astype(np.uint16)
    x = qm.from_dlpack(Producer(bits, code=4))
    assert (x.dtype, x.tolist()) == (qm.bfloat16, [1.5, -256])
    capsule = x.__dlpack__(max_version=(1, 3))
    assert (field(capsule, "code").value, field(capsule, "bits").value) == (4, 16)


VIEWS = [
    "a.T",
    "a[::-1, :, ::-1]",
    "a[1:, ::2, 3::5]",
    "a[2, 3, ::-3]",
    "a[1:2, :1].transpose(2, 1, 0)",
    "a[:, :, :16]",
    "np.broadcast_to(a[0, :, :1], (2, 5, 3))",
    "np.broadcast_to(a[1, 1, 1:2], (7,))",
    "np.lib.stride_tricks.sliding_window_view(a[0], (2, 3))",
    "a[:, :3, 0].diagonal()",
]


def test_strided_arrays_are_shared_too():
    array = numbered(3, 5, 17)
    views = [eval(text, {"np": np, "a": array}) for text in VIEWS]
    before = [view.copy() for view in views]
    counters = Counters()
    shared = [qm.from_dlpack(view, copy=False) for view in views]
    assert (counters.peak_bytes, counters.kernel_launches) == (0, 0)
    copied = [qm.from_dlpack(view, copy=True) for view in views]
    array *= -1
    with Batch() as batch:
        for text, x, copy, old in zip(VIEWS, shared, copied, before, strict=True):
            assert_matches(copy, old, text)
            batch.expect(text, x, -old)
        batch.expect("a product", shared[0] @ shared[0].mT, before[0] @ before[0].mT)


def test_bools_of_any_byte_are_true():
    array = np.uint8([1, 200, 0, 7, 255, 0]).view(bool)
    assert qm.from_dlpack(array[::2]).tolist() == [True, False, True]
    assert qm.from_dlpack(array, copy=True).sum().item() == 4


def test_a_byte_offset_and_absent_strides():
    array = numbered(3, 4)
    moved = Producer(array[1:], data=array.ctypes.data, byte_offset=16, strides=0)
    assert_matches(qm.from_dlpack(moved), array[1:])


def test_what_cannot_be_shared_is_copied_unless_that_is_forbidden():
    unaligned = np.frombuffer(b"\0" + numbered(6).tobytes(), np.float32, offset=1)[::-2]
    assert qm.from_dlpack(unaligned).tolist() == [6, 4, 2]
    with pytest.raises(ValueError, match="not aligned"):
        qm.from_dlpack(unaligned, copy=False)
    x = qm.from_dlpack(numbered(2, 3).T, device="vulkan")
    assert (x.device, x.tolist()) == ("vulkan", numbered(2, 3).T.tolist())
    assert [qm.from_dlpack(x, copy=copy).device for copy in (None, True, False)] == ["vulkan"] * 3
    for source, device in (numbered(3), "vulkan"), (x, "cpu"):
        with pytest.raises(ValueError, match="copy=False"):
            qm.from_dlpack(source, device=device, copy=False)


def test_an_array_on_a_gpu_is_asked_for_on_the_cpu(device):
    producer = Producer(numbered(3))
    producer.__dlpack_device__ = lambda: (2, 0)
    assert qm.from_dlpack(producer, device=device).tolist() == [1, 2, 3]
    assert producer.keywords["dl_device"] == (1, 0)
    assert qm.from_dlpack(numbered(3)).device == "cpu"


def test_lent_memory_is_read_only_and_a_copy_is_not():
    x = qm.asarray(numbered(3))
    flags = [field(c := x.__dlpack__(max_version=(1, 0), copy=k), "flags").value for k in (0, 1)]
    assert flags == [1, 2], c
    assert not np.from_dlpack(x).flags.writeable
    np.from_dlpack(x, copy=True)[0] = 9
    assert x.tolist() == [1, 2, 3]
    assert '"dltensor"' in repr(x.__dlpack__())
    assert '"dltensor"' in repr(x.__dlpack__(max_version=(0, 8)))


def test_only_the_cpus_memory_is_lent():
    x = qm.asarray(numbered(3), device="vulkan")
    packed = qm.quantize(qm.full(32, 127.0), "Q8_0")
    assert (x.__dlpack_device__(), packed.__dlpack_device__()) == ((7, 0), (1, 0))
    assert np.from_dlpack(x, device="cpu").tolist() == [1, 2, 3]
    assert np.from_dlpack(packed).tolist() == [127] * 32
    for tensor, keywords, cause in [
        (x, {}, "to_device"),
        (x, {"dl_device": (1, 0), "copy": False}, "on vulkan"),
        (packed, {"copy": False}, "in Q8_0"),
        (packed, {"dl_device": (2, 0)}, r"\(2, 0\)"),
    ]:
        with pytest.raises(BufferError, match=cause):
            tensor.__dlpack__(**keywords)
    with pytest.raises(ValueError, match="streams"):
        packed.__dlpack__(stream=1)


def test_shared_memory_is_never_reused():
    step = qm.jit(lambda x: x + 1, donate_argnums=0)
    array = numbered(64)
    assert step(qm.from_dlpack(array))[0].item() == 2
    x = qm.asarray(array)
    lent = np.from_dlpack(x)
    x[0] = 9
    step(x.realize())
    assert_matches(lent, numbered(64))
    assert_matches(array, numbered(64))


def test_memory_lives_as_long_as_its_last_user():
    array = numbered(4, 4)
    alive = weakref.ref(array)
    x = qm.from_dlpack(array)
    unused, back = x.__dlpack__(), np.from_dlpack(x)
    del array, x, unused
    assert alive() is not None
    del back
    assert alive() is None

    gc.collect()
    counters = Counters()
    capsule = qm.asarray(numbered(1000)).__dlpack__(max_version=(1, 0))
    assert counters.live_bytes == 4000
    del capsule
    assert counters.live_bytes == 0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"major": 2}, "version 2"),
        ({"device": 2}, "move it to the CPU"),
        ({"code": 5, "bits": 32}, "complex numbers of 32 bits"),
        ({"code": 10, "bits": 8}, "type 10 of 8 bits"),
        ({"data": 0}, "no memory"),
    ],
)
def test_a_refused_array_is_released(changes, cause):
    array = numbered(4)
    alive = weakref.ref(array)
    with pytest.raises(BufferError, match=cause):
        qm.from_dlpack(Producer(array, **changes))
    del array
    gc.collect()
    assert alive() is None


def test_what_is_no_array_is_refused():
    with pytest.raises(AttributeError, match="list has no __dlpack__"):
        qm.from_dlpack([1])
    producer, capsule = Producer(None), numbered(3).__dlpack__()
    producer.__dlpack__ = lambda **_: capsule
    qm.from_dlpack(producer)
    with pytest.raises(BufferError, match="one that was used"):
        qm.from_dlpack(producer)
    with pytest.raises(RuntimeError, match="no value"):
        qm.jit(np.from_dlpack)(qm.ones(3))


def test_pytorchs_negated_views_are_refused():
    producer = Producer(numbered(3))
    producer.is_neg = lambda: True
    with pytest.raises(BufferError, match="resolve_neg"):
        qm.from_dlpack(producer)


def test_asarray_takes_whatever_speaks_dlpack():
    array = numbered(2, 3)
    copied, shared = qm.asarray(Producer(array)), qm.asarray(Producer(array), copy=False)
    array[0, 0] = 9
    assert (copied.tolist()[0][0], shared.tolist()[0][0]) == (1, 9)
    with pytest.raises(ValueError, match="is float32, not int8"):
        qm.asarray(Producer(array), dtype=qm.int8, copy=False)
