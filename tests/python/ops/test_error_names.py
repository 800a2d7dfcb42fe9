"""An error starts with the function that the user called, not with one that it is made of."""

import inspect
import itertools
import re

import pytest

import quorem as qm

TENSORS = {"x", "x1", "x2", "input", "weight", "bias", "target", "indices", "values", "condition"}
TENSORS |= {"query", "key", "value", "min", "max", "logits"}
#: These compute their argument at once, or give a tensor for each of its rows.
EAGER = re.compile("argwhere|bincount|(flat)?nonzero|one_hot|repeat|unique_.*|unstack")
OPTIONS = [(), (7,), ((2, 2),), (0, 7), ("q",)]


def awkward_tensors():
    """They clash in roles, dtypes, devices and shapes, and two are at the limits."""
    return [
        qm.zeros((2, 2)).named("a b"),
        qm.zeros((2, 2)).named("b a"),
        qm.zeros((2, 2), qm.uint64),
        qm.zeros((2, 2), qm.int8),
        qm.zeros((2, 2), device="vulkan"),
        qm.zeros((2, 2, 2, 2)).named("a b c d"),
        qm.zeros((2, 2, 2, 2)).named("b a d c"),
        qm.zeros((1,) * 64),
        qm.zeros(2**58),
    ]


def calls_of(function, tensors):
    names = list(inspect.signature(function).parameters)
    pairs = list(itertools.product(tensors, tensors))
    if names[:1] == ["arrays"]:
        return [(pair,) for pair in pairs]
    if function is qm.einsum:
        return [("...i,...i", *pair) for pair in pairs]
    if function in (qm.meshgrid, qm.broadcast_arrays):
        return pairs
    count = len(list(itertools.takewhile(TENSORS.__contains__, names)))
    if count > 1:
        return [(x, *[y] * more) for x, y in pairs for more in range(1, min(count, 3))]
    return [(x, *options) for x in tensors for options in OPTIONS] if count else []


@pytest.mark.parametrize("module", [qm, qm.nn, qm.random], ids=lambda module: module.__name__)
def test_errors_name_the_function_that_was_called(module):
    tensors, errors, strays = awkward_tensors(), 0, {}
    for name in module.__all__:
        function = getattr(module, name)
        if not inspect.isbuiltin(function) or EAGER.fullmatch(name):
            continue
        for arguments in calls_of(function, tensors):
            try:
                function(*arguments)
            except (ValueError, TypeError, IndexError, qm.DeviceError) as error:
                errors += 1
                if not re.match(rf"{name}\b", str(error)):
                    strays[name] = str(error)[:80]
    assert errors > 100
    assert strays == {}
