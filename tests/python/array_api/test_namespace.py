"""The parts of the array API standard that compute nothing."""

import inspect
import itertools

import ml_dtypes
import numpy as np
import pytest
from support import DTYPES, FLOATS, INTEGERS

import quorem as qm


def test_a_tensor_leads_to_its_namespace():
    x = qm.zeros(1)
    assert x.__array_namespace__() is qm
    assert x.__array_namespace__(api_version="2023.12") is qm
    assert x.__array_namespace__(api_version=qm.__array_api_version__) is qm
    with pytest.raises(ValueError, match="'2019.1' is not one of"):
        x.__array_namespace__(api_version="2019.1")


def test_the_namespace_describes_itself():
    info = qm.__array_namespace_info__()
    assert info.default_device() in info.devices()
    assert info.default_dtypes()["real floating"] == qm.asarray(1.0).dtype
    assert info.default_dtypes()["integral"] == qm.asarray(1).dtype
    assert info.dtypes(kind=("bool", "real floating")) == {
        "bool": qm.bool,
        "float32": qm.float32,
        "float64": qm.float64,
    }
    most = info.capabilities()["max dimensions"]
    assert qm.zeros((1,) * most).ndim == most
    with pytest.raises(qm.ShapeError):
        qm.zeros((1,) * (most + 1))
    with pytest.raises(qm.DeviceError):
        info.dtypes(device="abacus")


def test_signatures_can_be_inspected():
    assert str(inspect.signature(qm.clip)) == "(x, /, min=None, max=None)"
    assert str(inspect.signature(qm.meshgrid)) == "(*args, indexing='xy')"
    assert str(inspect.signature(qm.zeros(1).max)) == "(axis=None, *, keepdims=False)"
    assert qm.clip.__doc__.startswith("Limits")


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_finfo(dtype):
    found, expected = qm.finfo(dtype), ml_dtypes.finfo(dtype)
    for name in ("bits", "eps", "max", "min", "smallest_normal", "tiny"):
        assert getattr(found, name) == float(getattr(expected, name)), name
    assert qm.finfo(qm.zeros(1, dtype)).dtype == found.dtype == qm.DType[dtype.name]
    with pytest.raises(qm.DTypeError, match="finfo takes floats"):
        qm.iinfo(dtype)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_iinfo(dtype):
    found, expected = qm.iinfo(dtype), np.iinfo(dtype)
    assert (found.bits, found.min, found.max) == (expected.bits, expected.min, expected.max)
    with pytest.raises(qm.DTypeError, match="iinfo takes integers"):
        qm.finfo(dtype)


def test_kinds_and_casts_are_numpys_within_a_kind():
    dtypes = [dtype for dtype in DTYPES if dtype.name != "bfloat16"]
    kinds = ["bool", "signed integer", "unsigned integer", "integral", "real floating"]
    kinds += ["complex floating", "numeric", ("bool", np.dtype("int8"))]
    for dtype, kind in itertools.product(dtypes, kinds):
        assert qm.isdtype(dtype, kind) == np.isdtype(dtype, kind), (dtype, kind)
    for source, target in itertools.product(dtypes, dtypes):
        is_one_kind = source.kind.replace("u", "i") == target.kind.replace("u", "i")
        assert qm.can_cast(source, target) == (is_one_kind and np.can_cast(source, target))
    assert not qm.can_cast(qm.float16, qm.bfloat16)
    with pytest.raises(ValueError, match="'floating' is not a kind"):
        qm.isdtype(qm.float32, "floating")


def test_result_type_takes_numbers_as_arithmetic_does():
    for dtype, number in itertools.product(DTYPES, (True, 1, 1.5)):
        x = qm.zeros(1, dtype)
        assert qm.result_type(number, x) == qm.result_type(dtype, number) == (x * number).dtype
    with pytest.raises(ValueError, match="not only numbers"):
        qm.result_type(1, 2.0)


def test_astype_gives_the_same_object_only_when_asked():
    x = qm.zeros(2)
    assert qm.astype(x, qm.float32, copy=False) is x
    assert qm.astype(x, qm.float32) is not x
    assert x.astype(qm.int8, copy=False).dtype == qm.int8
    assert qm.astype(x, qm.int32, device="vulkan").device == "vulkan"
    assert qm.zeros_like(x, device="vulkan").device == "vulkan"


def test_asarray_gives_the_same_object_only_when_asked():
    x = qm.zeros(2)
    assert qm.asarray(x, qm.float32, device=x.device, copy=False) is x
    assert qm.asarray(x) is not x
    for change in ({"dtype": qm.int8}, {"device": "vulkan"}):
        with pytest.raises(ValueError, match="copy=False cannot make a"):
            qm.asarray(x, copy=False, **change)


def test_a_bad_axis_is_an_index_error_and_a_shape_error():
    for kind in (IndexError, qm.ShapeError):
        with pytest.raises(kind, match="expand_dims: axis 3 is out of range"):
            qm.expand_dims(qm.zeros(2), 3)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dtypes_equal_numpys_and_stand_for_them(dtype):
    ours = qm.DType[dtype.name]
    for other in DTYPES:
        for spelling in (other, other.type, other.name, qm.DType[other.name]):
            is_same = other.name == dtype.name
            assert (ours == spelling, spelling == ours) == (is_same, is_same)
            assert (ours != spelling) is not is_same
    assert ours not in (None, "abacus", "a,(", np.floating, np.complex64, 4)
    assert np.zeros(1, ours).dtype == dtype
    assert {ours: 1}[ours] == 1
    assert all(qm.DType(spelling) is ours for spelling in (dtype, dtype.type, dtype.name, ours))


def test_pythons_number_types_mean_what_they_do_in_numpy():
    x = np.array([0.1, 2.0**40 + 1, 0.0])
    for kind in (bool, int, float):
        found = qm.asarray(x).astype(kind)
        assert found.dtype == kind
        assert (found.dtype, found.tolist()) == (np.dtype(kind), x.astype(kind).tolist())
    assert qm.DType(complex) is qm.complex128
