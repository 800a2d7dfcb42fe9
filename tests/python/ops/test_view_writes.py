"""A write to a view is used, or is reported no later than the next read of its target."""

import operator

import numpy as np
import pytest
from support import numbered, run_python

import quorem as qm

LOST = "the assignment to a view at .* is lost"


def fill(part):
    part[...] = 1


def fill_by_cells(part):
    for k in range(len(part)):
        part[k] = k


def scaled(part):
    part *= 2
    return part.sum()


def compiled(body):
    scope = {"qm": qm, "np": np, "operator": operator, **globals()}
    exec("def run(x):\n    " + body.replace("\n", "\n    "), scope)
    return scope["run"]


VANISHING = [
    "for row in x: row += 1",
    "for row in x[:1]: row **= 2",
    "for row in x:\n    for cell in row: cell -= 1",
    "for row in x:\n    row -= row.mean()\n    row /= row.max()",
    "for a, b in zip(x, x + 1): a[...] = b",
    "for part in qm.split(x, 3, axis=1): fill(part)",
    "for column in qm.unstack(x, axis=1): operator.imul(column, 2)",
    "list(map(fill, x))",
    "rows = list(x)\nrows[0] += 1",
    "fill(x[:2])",
    "fill(x[...])",
    "fill(x.T[1][::2])",
    "fill(x.reshape(-1))",
    "fill(qm.diagonal(x))",
    "fill(qm.asarray(x))",
    "fill(x.named('a b'))",
    "fill_by_cells(x[0])",
    "qm.jit(fill)(x[1])",
    "qm.contract('n -> ')(lambda part: fill(part) or qm.zeros(()))(x[1])",
    "row = x[0]\nrow[0] = 1\nrow[1] = 2",
    "qm.nn.batch_norm(qm.eye(3), x[0], x[1], training=True)",
]


@pytest.mark.parametrize("body", VANISHING)
def test_a_write_that_nothing_uses_is_reported_once(body):
    x = qm.asarray(numbered(2, 3))
    with pytest.raises(ValueError, match=LOST):
        compiled(body)(x)
        (x + 1).tolist()
    assert x.tolist() == numbered(2, 3).tolist()


@pytest.mark.parametrize("transform", [qm.jit, qm.grad])
@pytest.mark.parametrize("body", [VANISHING[k] for k in (0, 3, 8, 9, 16)])
def test_a_transform_reports_it_at_that_call(transform, body):
    with pytest.raises(ValueError, match=LOST):
        transform(compiled(body + "\nreturn x.sum()"))(qm.asarray(numbered(2, 3)))


@pytest.mark.parametrize(
    "read",
    [
        "x.tolist()",
        "repr(x)",
        "x.realize()",
        "np.from_dlpack(x)",
        "qm.jit(qm.sum)(x)",
        "x.sum().item()",
    ],
)
def test_a_view_that_is_still_in_scope_is_reported(read):
    run = compiled(f"row = x[0]\nfor k in range(3): row[k] = 9\n{read}")
    with pytest.raises(ValueError, match=LOST):
        run(qm.asarray(numbered(2, 3)))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("row = x[0]\nrow += 1\nx.tolist()\nreturn row", [2, 3, 4]),
        ("row = x[0]\nfill(row)\nx.tolist()\nreturn row", [1, 1, 1]),
        ("total = x[0]\nfor row in x: total += row\nreturn total", [6, 9, 12]),
        (
            "rows = list(x)\nfor row in rows: row += 1\nx.tolist()\nreturn rows[1] + rows[0]",
            [7, 9, 11],
        ),
        (
            "out = []\nfor row in x:\n    row *= 2\n    out.append(row)\nreturn qm.stack(out)[1]",
            [8, 10, 12],
        ),
        (
            "h, out = x[0], 0\nfor _ in range(3):\n    out = out + h\n    h += 1\nreturn out",
            [6, 9, 12],
        ),
        ("row = x[0]\nrow += 1\nunused = row * 2\nreturn x[1]", [4, 5, 6]),
        ("row = x[0]\nget = lambda: row\nrow += 1\nx.tolist()\nreturn get()", [2, 3, 4]),
        (
            "row = x[0]\ntry:\n    row += 1\n    1 / 0\nexcept ZeroDivisionError:\n    return row",
            [2, 3, 4],
        ),
        ("row = x[0]\nrow += 1\nreturn eval('row')", [2, 3, 4]),
        ("y = x.copy()\ny[0] += 1\ny[:] *= 2\nreturn y[0]", [4, 6, 8]),
        ("y = x.copy()\ny[:] += 1\ny[...] = 0\nreturn x[0]", [1, 2, 3]),
        ("fill(x[0].copy())\nreturn x[0]", [1, 2, 3]),
        ("return scaled(x[0]) + qm.jit(scaled)(x[1]) + x[0]", [43, 44, 45]),
    ],
)
def test_a_changed_view_that_is_used_is_a_value_of_its_own(body, expected):
    x = qm.asarray(numbered(2, 3))
    assert compiled(body)(x).tolist() == expected
    assert x.tolist() == numbered(2, 3).tolist()


@pytest.mark.parametrize("name", ["tile", "repeat", "roll", "pad"])
def test_what_numpy_copies_is_no_view(name):
    x = qm.arange(3)
    copy = getattr(qm, name)(x, 2)
    copy[0] = 7
    del copy
    assert x.tolist() == [0, 1, 2]


def test_a_scripts_own_variables_count():
    start = (
        "import quorem as qm\nx = qm.asarray([[1, 2]])\nrow = x[0]\nrow[1] = 5\nprint(x.tolist())\n"
    )
    assert "is lost" in run_python("-c", start).stderr
    assert run_python("-c", start + "print(row.tolist())").stdout == "[[1, 2]]\n[1, 5]\n"


def test_a_write_that_was_meant_for_a_shared_array_is_reported():
    with pytest.raises(ValueError, match=LOST):
        fill(qm.from_dlpack(numbered(3)))


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "matmul",
        "and_",
        "or_",
        "xor",
        "lshift",
        "rshift",
    ],
)
def test_an_operator_in_place_writes_to_an_array(name):
    dtype = np.float64 if name == "truediv" else np.int32
    array, other = numbered(2, 2, dtype=dtype) + 6, numbered(2, 2, dtype=dtype)
    expected = getattr(operator, name)(array, other)
    result = getattr(operator, name)(array, qm.asarray(other))
    assert isinstance(result, qm.Tensor)
    assert result.tolist() == expected.tolist()
    assert getattr(operator, "i" + name.rstrip("_"))(array, qm.asarray(other)) is array
    assert array.tolist() == expected.tolist()


def test_operators_give_tensors_and_numpys_functions_give_arrays():
    array, x = numbered(3), qm.asarray([3.0, 2.0, 1.0])
    for result in (array - x, np.float32(2) * x, array < x, *divmod(array, x), sum([array, x])):
        assert isinstance(result, qm.Tensor)
    assert (array < x).tolist() == [True, False, False]
    less = np.less
    named = np.subtract(array[::-1] * 2, abs(x)), less(array, x), np.subtract(x, array)
    for result in (*named, np.add.accumulate(x), np.exp(x)):
        assert type(result) is np.ndarray
    for write in (lambda: np.add(array, 1, out=x), lambda: np.add.at(x, [0], 1)):
        with pytest.raises(TypeError, match="cannot write to a tensor"):
            write()
    with pytest.raises(RuntimeError, match="grad is tracing"):
        qm.grad(lambda t: array.__iadd__(t))(x)
