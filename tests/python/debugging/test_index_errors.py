"""An index out of range names its op and its line."""

import linecache
import re

import numpy as np
import pytest

import quorem as qm


def assign(x, places):
    x = x.copy()
    x[places] = 1
    return x


def looped(x, places):
    return qm.scan(lambda total, place: (total + qm.take(x, place, axis=0), None), x[0], places)[0]


CASES = {
    "indexing": (lambda x, places: x[places] * 2, "x[places] * 2"),
    "take": (lambda x, places: qm.take(x, places, axis=0) * 2, "qm.take(x, places, axis=0) * 2"),
    "embedding": (lambda x, places: qm.nn.embedding(places, x), "qm.nn.embedding(places, x)"),
    "cross_entropy": (lambda x, places: qm.nn.cross_entropy(x.T, places), "(x.T, places)"),
    "assignment": (assign, "x[places] = 1"),
    "take in a loop": (looped, "qm.take(x, place, axis=0)"),
}
WAYS = {
    "eager": lambda f: f,
    "jit": qm.jit,
    "grad": lambda f: qm.grad(lambda x, places: f(x, places).sum()),
    "vmap": lambda f: lambda x, places: qm.vmap(f, (None, 0))(x, qm.stack([places * 0, places])),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("case", CASES)
def test_the_error_names_the_op_and_the_line(case, way):
    function, code = CASES[case]
    x = qm.asarray(np.arange(12, dtype=np.float32).reshape(4, 3))
    with pytest.raises(IndexError) as raised:
        WAYS[way](function)(x, qm.asarray([1, 6, 0])).realize()
    error, _, place = str(raised.value).partition(", at ")
    operation = f"(the gradient of )?{case.split()[0]}"
    assert re.fullmatch(rf"{operation}: index 6 is out of range for axis \d of size 4", error)
    # An eager assignment raises at once, so its line is the traceback's.
    file, line = place.split(":") if place else (__file__, raised.traceback[-1].lineno + 1)
    assert code in linecache.getline(file, int(line))


def test_the_gather_at_fault_is_named_whoever_planned_first():
    x, good, bad = qm.arange(5.0).realize(), qm.asarray([0, 4]), qm.asarray([0, 5])
    (x[good] + x[good - 1]).realize()
    first = x[good]
    with qm.named_scope("second"):
        second = x[bad + 1 - 1]
    with pytest.raises(IndexError, match=r"index 5 .*\.py:\d+ in scope second$"):
        (first + second).realize()
    with qm.named_scope("again"), pytest.raises(IndexError, match=r"in scope again$"):
        (x[bad] + x[good - 1]).realize()
