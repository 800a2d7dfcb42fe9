"""Every differentiable op against central differences of the interpreter, in float64."""

import inspect
import re

import gradient_cases
import numpy as np
import pytest
from gradient_cases import CASES, VALUES, evaluate
from support import assert_matches, normal

import quorem as qm
from quorem import _aliases, _core, nn

STEP = 1e-6


def values_in(text):
    used = compile(f"({text},)", "case", "eval").co_names
    return {name: value for name, value in VALUES.items() if name in used}


def weighted_sum(text):
    """A scalar function of a dict of tensors, in which each cell of the case counts differently."""

    def function(variables):
        results = evaluate(f"({text},)", variables)
        total = 0
        for number, result in enumerate(results):
            weights = normal(*result.shape, dtype=np.float64, seed=number)
            total = total + (result.unnamed() * qm.asarray(weights, result.dtype)).sum()
        return total

    return function


def tensors(values, dtype=qm.float64):
    return {name: qm.asarray(value, dtype) for name, value in values.items()}


def interpreted(tensor):
    return np.asarray(_core._interpret(tensor))


def slope(function, values, direction):
    def at(step):
        moved = {name: value + step * direction.get(name, 0) for name, value in values.items()}
        return interpreted(function(tensors(moved)))

    return (at(STEP) - at(-STEP)) / (2 * STEP)


def assert_has_slopes(function, values):
    """Along random directions, which a wrong cell cannot be orthogonal to."""
    gradients = qm.grad(function)(tensors(values))
    for name, value in values.items():
        gradient = interpreted(gradients[name])
        assert (gradient.shape, gradient.dtype) == (value.shape, value.dtype)
        for seed in (100, 101):
            direction = normal(*value.shape, dtype=np.float64, seed=seed)
            expected = slope(function, values, {name: direction})
            assert (gradient * direction).sum() == pytest.approx(expected, 1e-6, 1e-7), name


@pytest.mark.parametrize("text", CASES)
def test_first_and_second_derivatives(text):
    values, function = values_in(text), weighted_sum(text)
    assert values
    assert_has_slopes(function, values)

    def along_a_direction(variables):
        gradients = qm.grad(function)(variables)
        return sum(
            (gradient * qm.asarray(normal(*gradient.shape, dtype=np.float64, seed=9))).sum()
            for gradient in gradients.values()
        )

    assert_has_slopes(along_a_direction, values)


def test_no_public_op_is_left_out():
    public = {
        name
        for module in (qm, nn)
        for name in module.__all__
        if inspect.isroutine(getattr(module, name)) or name == "custom_vjp"
    } | {name for name in dir(qm.Tensor) if not name.startswith("_")} - _aliases.METHODS.keys()
    covered = set(re.findall(r"\.(\w+)", " ".join(CASES)))
    excused = set(" ".join(gradient_cases.WITHOUT_CASES.values()).split())
    assert public - covered - excused == set(), "add a case to gradient_cases.py"


def assert_compiled_gradients_match(cases):
    """In float32 and as one plan, against the interpreter's in float64."""
    found, expected = [], []
    for text in cases:
        gradient, values = qm.grad(weighted_sum(text)), values_in(text)
        found += [(text, x) for x in gradient(tensors(values, qm.float32)).values()]
        expected += map(interpreted, gradient(tensors(values)).values())
    qm.realize(*(x for _, x in found))
    for (text, x), truth in zip(found, expected, strict=True):
        assert_matches(x, truth.astype(np.float32), text, tolerance=2e-5)


@pytest.mark.usefixtures("device")
def test_compiled_gradients():
    assert_compiled_gradients_match(gradient_cases.COMPILED)
