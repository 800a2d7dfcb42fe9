"""A call that does not fit a function's signature."""

import inspect

import numpy as np
import pytest

import quorem as qm
from scripts import public_api


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x.sum(dims_=1)", "sum: there is no keyword 'dims_'. The signature is sum(x, /,"),
        ("x.sum(dim=1, axis=0)", "sum: 'axis' gives an argument a second time"),
        ("x.sum(dim=1, keepdimm=True)", "sum: there is no keyword 'keepdimm'; use 'keepdims'"),
        ("qm.vector_norm(x, order=1)", "vector_norm: there is no keyword 'order'; use 'ord'"),
        ("qm.add(x2=x)", "add: there is no keyword 'x2'; give the value by position"),
        ("x.sum(0, 1, 2)", "sum: too many positional arguments; give keepdims or dtype by keyword"),
        ("qm.nn.relu(x, inplace=True)", "relu: there is no keyword 'inplace'; use the result"),
        ("x.gather(0, indices=x)", "gather: there is no keyword 'indices'"),
        ("qm.tensor(1, requires_grad=True)", "tensor: there is no keyword 'requires_grad'; differ"),
        ("qm.add(x, x, out=x)", "add: there is no keyword 'out'; assign the result"),
        ("qm.zeros(2, requires_grad=True)", "zeros: there is no keyword 'requires_grad'; differ"),
        ("qm.Tensor([1], dtyp=int)", "Tensor: there is no keyword 'dtyp'; use 'dtype'"),
        ("x.numpy(1)", "numpy: too many positional arguments. The signature is numpy()"),
        ("qm.nn.linear(x)", "linear: missing a required argument: 'weight'"),
        ("x.sum(0, axis=1)", "sum: multiple values for argument 'axis'"),
        ("x.sum(keepdims='yes')", "sum: keepdims must be True or False, not str"),
        ("qm.sort(x, descending=x)", "sort: descending must be True or False, not Tensor"),
        ("qm.Tensor.reshape([1], 1)", "reshape: is a method, so must be called on a Tensor"),
        ("qm.pad(x, 1, 0)", "pad: expected a string for mode, not int"),
        ("qm.meshgrid(x, indexing=1)", "meshgrid: expected a string for indexing, not int"),
        ("x.round(1.5)", "round: expected an integer, not float"),
        ("qm.Dim(1, 2, 3)", "Dim: expected a name, not int"),
        ("qm.Dim('n', 1)", "Dim: missing a required argument"),
        ("qm.viz.trace(max_kernels='all')", "trace: max_kernels must be an int, not str"),
    ],
)
def test_the_error_is_short_names_the_fix_and_computes_nothing(text, words):
    x = qm.ones((2, 3)) + 1
    with pytest.raises(TypeError) as raised:
        eval(text, {"qm": qm, "x": x})
    assert str(raised.value).startswith(words)
    assert "\n" not in str(raised.value)
    assert not x.is_realized


def test_every_compiled_function_refuses_an_unknown_keyword_so():
    x = qm.ones(2)
    entries = [each for each in public_api.entries() if inspect.isbuiltin(each.value)]
    assert len(entries) > 200
    for entry in entries:
        if "**" not in entry.signatures[-1]:
            with pytest.raises(TypeError, match=f"^{entry.name}: there is no keyword 'abacus'"):
                entry.value(x, abacus=1)


def test_what_stands_for_a_bool_is_still_taken():
    for flag in (1, np.True_):
        assert qm.ones((2, 3)).sum(0, keepdims=flag).shape == (1, 3)
