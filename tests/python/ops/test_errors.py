import platform

import numpy as np
import pytest
from support import run_python

import quorem as qm

NAMES = {"qm": qm, "nn": qm.nn, "np": np, "n": qm.Dim("n", 0, 9)}
NAMES["attention"] = qm.nn.scaled_dot_product_attention

# The statement, where x is float32 (2, 3) and i is int8 (4,), and what its error must say.
SHAPE_ERRORS = [
    ("x.reshape(4, 2)", "reshape", "(2, 3)", "(4, 2)", "6 elements", "-1"),
    ("x.reshape(4, -1)", "reshape", "(2, 3)", "(4, -1)"),
    ("x.reshape(-1, -1)", "reshape", "only one"),
    ("x.reshape(-2, -3)", "reshape", "(2, 3)", "(-2, -3)", "negative"),
    ("x[:0].reshape(0, -1)", "reshape", "(0, 3)", "(0, -1)"),
    ("x.reshape(2**62 + 3, 2**62 + 2)", "reshape", "(2, 3)", str(2**62 + 3), "overflows"),
    ("x.reshape(2**64)", "reshape", "overflows"),
    ("x.expand(2**40, 2**40, 2, 3)", "expand", "(2, 3)", str(2**40), "overflows"),
    ("qm.zeros((2**40, 1)) + qm.zeros(2**41)", "add", f"({2**40}, 1)", f"({2**41},)", "overflows"),
    ("x.pad(2**62)", "pad", "(2, 3)", "overflows"),
    ("qm.tile(x, (2**58, 1))", "tile", "(2, 3)", "overflows"),
    ("qm.concat([qm.zeros(2**59)] * 20)", "concat", "overflows"),
    ("qm.zeros((2**32, 2**32, 0))", "zeros", "overflows"),
    ("qm.zeros((1,) * 65)", "zeros", "limit of 64"),
    ("qm.ones(-1)", "ones", "negative"),
    ("qm.arange(-(2**63) + 1, 2**63 - 1)", "arange", "overflows"),
    ("qm.arange(0, qm.inf)", "arange", "finite"),
    ("qm.arange(0, 5, 0)", "arange", "step is 0"),
    ("x + i", "add", "(2, 3)", "(4,)", "3 meets 4", "reshape"),
    ("x < i", "less", "(2, 3)", "(4,)"),
    ("qm.where(i, x, 0)", "where", "(4,)", "(2, 3)"),
    ("x += qm.zeros((5, 2, 3))", "in-place", "(5, 2, 3)", "(2, 3)"),
    ("x[0] = i", "assignment", "(4,)", "(3,)"),
    ("x.expand(4, 3)", "expand", "(2, 3)", "(4, 3)", "size 1"),
    ("qm.broadcast_to(x, (3,))", "broadcast_to", "(2, 3)", "(3,)"),
    ("x.sum(axis=2)", "sum", "axis 2", "(2, 3)", "from -2 to 1"),
    ("x.sum(axis=2**40)", "sum", "out of range"),
    ("x.mean(axis=(0, -2))", "mean", "twice", "(2, 3)"),
    ("x[0, 0].argmax(axis=0)", "argmax", "no axes"),
    ("x[:0].max()", "max", "(0, 3)", "empty"),
    ("qm.zeros(n).min()", "min", "(n,)", "may be empty"),
    ("x.permute(0)", "permute", "(0,)", "(2, 3)"),
    ("x.permute(1, 1)", "permute", "twice"),
    ("x.transpose(0, 2)", "transpose", "axis 2", "(2, 3)"),
    ("x.flip(-3)", "flip", "axis -3", "(2, 3)"),
    ("i.mT", "matrix_transpose", "(4,)"),
    ("qm.squeeze(x, 0)", "squeeze", "(2, 3)"),
    ("qm.moveaxis(x, (0, 1), 0)", "moveaxis", "(0, 1)"),
    ("qm.roll(x, (1, 2, 3), (0, 1))", "roll", "3 shifts", "2 axes"),
    ("qm.repeat(x, -1)", "repeat", "negative"),
    ("x.shrink([(0, 1)])", "shrink", "(2, 3)"),
    ("x.shrink([(0, 1), (2, 4)])", "shrink", "(2, 4)", "(2, 3)"),
    ("x.pad([(0, 0), (-1, 0)])", "pad", "(-1, 0)", "slice to crop"),
    ("x.pad([(0, 0, 0), (1, 0)])", "pad", "not a pair"),
    ("x[::0]", "step cannot be 0"),
    ("x[[0, 1], [0, 1, 2]]", "indexing", "(2,)", "(3,)"),
    ("qm.concat([x, x.T])", "concat", "(2, 3)", "(3, 2)"),
    ("qm.stack([x, i])", "stack", "(2, 3)", "(4,)"),
    ("qm.stack([])", "stack", "at least one"),
    ("qm.take_along_axis(x, i, axis=0)", "take_along_axis", "(2, 3)", "(4,)"),
    ("qm.tril(i)", "tril", "(4,)"),
    ("x @ x", "matmul", "(2, 3) and (2, 3)", "3 columns meet 2 rows", "transpose"),
    ("x @ x[0, 0]", "matmul", "(2, 3) and ()"),
    ("qm.zeros((2, 1, 1)) @ qm.zeros((3, 1, 1))", "matmul", "(2, 1, 1)", "(3, 1, 1)"),
    ("nn.softmax(x, 2)", "softmax", "axis 2"),
    ("nn.layer_norm(x, (2,))", "layer_norm", "(2, 3)", "(2,)"),
    ("nn.layer_norm(x, (3,), i)", "layer_norm", "weight", "(4,)", "(3,)"),
    (
        "nn.conv2d(x[None], qm.zeros((1, 2, 1, 1)))",
        "conv2d",
        "(1, 2, 3)",
        "(1, 2, 1, 1)",
        "channels",
    ),
    ("nn.conv2d(x[None], qm.zeros((1, 1, 3, 1)))", "conv2d", "does not fit"),
    ("nn.conv2d(x[None], x[None, None], stride=0)", "conv2d", "stride"),
    ("nn.conv2d(x[None], x[None, None], groups=0)", "conv2d", "groups"),
    ("attention(x, x.T, x)", "attention", "(2, 3)", "(3, 2)"),
    ("attention(x, x, x, i > 0)", "mask", "(4,)", "(2, 2)"),
    ("x.item()", "(2, 3)", "not one number"),
    ("bool(x)", "(2, 3)", "any()"),
    ("qm.asarray([[1], [2, 3]])", "asarray", "rectangle"),
    ("qm.zeros(n).numpy()", "Dim n", "jitted"),
    ("qm.Dim('a b', 1, 2)", "identifier"),
    ("qm.Dim('i0', 1, 2)", "coordinate"),
    ("qm.Dim('m', 3, 2)", "lower <= upper"),
    ("n < 5", "depends on the value of a Dim"),
    ("range(n)", "depends on the value of a Dim"),
]
DTYPE_ERRORS = [
    ("i + 128", "add", "128", "int8", "cast"),
    ("i.pad(1, 300)", "pad", "300", "int8"),
    ("i * 10**30", "multiply", "float"),
    ("i += 0.5", "in-place", "float32", "int8"),
    ("i + qm.zeros(4, qm.uint64)", "add", "int8", "uint64", "astype"),
    ("x & x", "bitwise_and", "float32"),
    ("~x", "bitwise_invert", "float32"),
    ("-(x > 0)", "negative", "logical_not"),
    ("(x > 0) - (x > 0)", "subtract", "logical_xor"),
    ("qm.take(x, x > 0)", "take", "bool", "x[mask]"),
    ("qm.take(x, x)", "take", "float32"),
    ("qm.bitcast(x, qm.int64)", "bitcast", "float32", "int64"),
    ("x.astype('datetime64')", "astype", "datetime64", "float32"),
    ("qm.asarray(['a'])", "asarray", "not a dtype"),
    ("qm.asarray([300], dtype=qm.uint8)", "asarray", "300", "uint8"),
    ("qm.asarray([2**63, -1])", "asarray", "int64"),
    ("qm.arange(300, dtype=qm.int8)", "arange", "299", "int8"),
    ("attention(x, x, x, i[:2])", "mask", "int8"),
]
OTHER_ERRORS = [
    (IndexError, "x[2]", "index 2", "axis 0", "(2, 3)"),
    (IndexError, "x[0, -4]", "index -4", "axis 1", "(2, 3)"),
    (IndexError, "x[2**70]", "out of range"),
    (IndexError, "x[0, 0, 0]", "too many", "(2, 3)"),
    (IndexError, "x[..., ...]", "only one"),
    (IndexError, "x[1.0]", "float"),
    (IndexError, "x[:0][i]", "of size 0"),
    (ValueError, "x[0][1] = 5", "would be lost", "x[i, j]"),
    (ValueError, "x.T[0] += 5", "would be lost"),
    (ValueError, "nn.gelu(x, 'fast')", "gelu", "'tanh'"),
    (ValueError, "qm.index_map(x.T + 1, x)", "index_map", "(3, 2)", "(2, 3)"),
    (TypeError, "qm.exp('a')", "exp", "Tensor", "str"),
    (TypeError, "x.reshape(1.5)", "reshape", "integer", "float"),
    (TypeError, "qm.concat(3)", "concat", "list"),
    (TypeError, "x + None", "unsupported operand"),
    (TypeError, "del x[0]", "deleted"),
    (qm.DeviceError, "x.to_device('abacus')", "abacus", "cpu"),
    (MemoryError, "(qm.zeros(2**50) + 1).realize()", "allocate"),
]


@pytest.mark.parametrize(
    "case",
    [
        *((qm.ShapeError, *case) for case in SHAPE_ERRORS),
        *((qm.DTypeError, *case) for case in DTYPE_ERRORS),
        *OTHER_ERRORS,
    ],
    ids=lambda case: case[1],
)
def test_the_line_at_fault_raises_and_says_why(case):
    error, statement, *words = case
    values = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]
    names = NAMES | {"x": qm.asarray(values), "i": qm.asarray([0, 1, 0, 1], dtype=qm.int8)}
    with pytest.raises(error) as raised:
        exec(statement, names)
    assert [word for word in words if word not in str(raised.value)] == [], raised.value
    assert names["x"].tolist() == values


def test_errors_derive_from_the_built_in_ones():
    assert issubclass(qm.ShapeError, ValueError)
    assert issubclass(qm.DTypeError, TypeError)
    assert issubclass(qm.CompileError, RuntimeError)
    assert issubclass(qm.DeviceError, RuntimeError)


def test_where_a_compiler_is_needed_and_missing_the_error_says_what_to_install(tmp_path):
    script = "import quorem as qm; x = qm.asarray([1.0]); print(x); print(x + 1)"
    folder = str(tmp_path)
    narrowest = "sse2" if platform.machine() == "x86_64" else ""
    run = run_python(
        "-c", script, PATH=folder, QUOREM_CC="", QUOREM_CPU=narrowest, QUOREM_CACHE_DIR=folder
    )
    assert run.stdout == "Tensor([1.0], shape=(1,), dtype=float32)\n"
    assert "quorem.CompileError" in run.stderr
    assert "install" in run.stderr.lower()
    assert "gcc" in run.stderr.lower()


@pytest.mark.parametrize(
    "text",
    [
        "x.sum(True)",
        "x.sum((0, True))",
        "x.argmax(False)",
        "qm.sort(x, True)",
        "qm.concat([x, x], True)",
        "x.transpose(True, False)",
        "qm.flip(x, np.array([True]))",
        "qm.nn.softmax(x, True)",
        "x.mean(np.True_)",
    ],
)
def test_a_bool_is_no_axis(text):
    with pytest.raises(TypeError, match="expected an integer.*bool"):
        eval(text, {"qm": qm, "np": np, "x": qm.ones((3, 5))})


def test_split_positions_that_go_backwards():
    x = qm.arange(11)
    for split in (qm.split, qm.array_split):
        for positions in ([5, 4, 2], [-2, 3], [10, -3], np.array([6, 5])):
            with pytest.raises(qm.ShapeError, match="comes before.*not the parts' sizes"):
                split(x, positions)
        assert [len(part) for part in split(x, [2, 2, -4, 30])] == [2, 0, 5, 4, 0]

    def middle(x):
        return qm.split(x, [2, -2])[1]

    assert qm.jit(middle, shapes=[(qm.Dim("n", 4, 20),)])(x).shape == (7,)
    with pytest.raises(qm.ShapeError, match="may come before"):
        qm.jit(middle, shapes=[(qm.Dim("n", 3, 20),)])(x)
