"""The node tests that the package `onnx` generates. Run this with -s to see the share."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx_graphs import session

import quorem as qm

DTYPES = {onnx.helper.np_dtype_to_tensor_dtype(each.dtype) for each in qm.DType}


def to_array(x):
    return np.asarray(onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x)


def is_counted(case):
    values = [*case.model.graph.input, *case.model.graph.output]
    return all(each.type.tensor_type.elem_type in DTYPES for each in values)


def differences(case):
    """Nothing if it passes, by the rules of ONNX's own runner."""
    running = session(case.model)
    for inputs, outputs in case.data_sets:
        names = (each.name for each in case.model.graph.input)
        results = running.run(None, dict(zip(names, map(to_array, inputs), strict=True)))
        for found, right in zip(results, map(to_array, outputs), strict=True):
            assert (found.dtype, found.shape) == (right.dtype, right.shape), case.name
            if right.dtype.kind in "biu":
                is_close = found == right
            else:
                rtol = max(case.rtol, 2**-6) if right.dtype.name == "bfloat16" else case.rtol
                is_close = np.isclose(*np.array([found, right], float), rtol, case.atol, True)
            if not is_close.all():
                return found, right
    return None


def check_unmatchable(case, found, right):
    """These expect what no other implementation can give. They count as failures."""
    x = to_array(case.data_sets[0][0][0])
    if case.name.startswith("test_bernoulli"):  # They hold one draw of NumPy's.
        assert set(found.tolist()) <= {0, 1}
    elif case.name.startswith("test_dft_inverse"):  # They hold float32's error where 0 is exact.
        exact = np.fft.ifft(x.astype(float) @ [1, 1j], axis=1)
        np.testing.assert_allclose(found @ [1, 1j], exact, 1e-7, 1e-12)
    else:  # It holds the error of a softmax that rounds each step to float16.
        assert case.name == "test_attention_4d_causal_fp16_expanded"
        q, k, v = (to_array(each).astype(float) for each in case.data_sets[0][0])
        weights = np.tril(np.exp(q @ k.mT / q.shape[-1] ** 0.5))
        exact = weights / weights.sum(-1, keepdims=True) @ v
        assert np.linalg.norm(found - exact) <= np.linalg.norm(right - exact)
        np.testing.assert_allclose(found, exact, 2 * np.finfo(np.float16).eps)


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        return list(filter(is_counted, collect_testcases(None)))


def test_most_pass_and_none_is_wrong(cases):
    passed = 0
    for case in cases:
        try:
            if difference := differences(case):
                check_unmatchable(case, *difference)
            elif not case.name.startswith("test_bernoulli"):  # A draw may match by chance.
                passed += 1
        except qm.onnx.UnsupportedError:
            pass
        except Exception as error:
            error.add_note(case.name)
            raise
    print(f"\n{passed} of {len(cases)} node tests pass: {passed / len(cases):.1%}")
    assert passed >= 0.95 * len(cases)
    manual = (Path(__file__).parents[3] / "docs" / "onnx.md").read_text()
    assert re.search(r"\*\*([\d,]+) of the ([\d,]+)\*\*", manual).groups() == (
        f"{passed:,}",
        f"{len(cases):,}",
    )
