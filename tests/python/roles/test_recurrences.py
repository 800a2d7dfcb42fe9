"""Statements, ranges and recurrences in `let`, against Python's loops."""

import itertools
import math
import random

import numpy as np
import pytest
from support import Batch, assert_matches, normal

import quorem as qm
from quorem import _core

FIBONACCI = "f[0] = 0; f[1] = 1; f[n in 2..N] = f[n-1] + f[n-2]"
RECURRENT = "h[0, j] = h0[j]; h[t in 1..T, j] = tanh(sum[k](w[j, k] * h[t-1, k]) + x[t, j])"
EDIT_DISTANCE = """
    d[0, j] = j;
    d[i in 1..N+1, 0] = i;
    d[i in 1..N+1, j in 1..M+1] =
        min(d[i-1, j] + 1, d[i, j-1] + 1, d[i-1, j-1] + (a[i-1] != b[j-1]))
"""
WARPING = """
    d[0, 0] = 0; d[0, j in 1..M] = 9; d[i in 1..N, 0] = 9;
    d[i in 1..N, j in 1..M] = (a[i] - b[j]) * (a[i] - b[j]) + min(d[i-1, j], d[i, j-1], d[i-1, j-1])
"""
SUBSTITUTION = "x[i] = (b[i] - sum[k in 0..i](m[i, k] * x[k])) / (m[i, i] + 9)"


def doubles(*shape, seed=0):
    return normal(*shape, dtype=np.float64, seed=seed)


def filled(shape, rule, order=None, dtype=np.float64):
    table = np.zeros(shape, dtype)
    for index in order or np.ndindex(shape):
        table[index] = rule(table, *index)
    return table


def recurrent(h0, w, x):
    return np.array(list(itertools.accumulate(x[1:], lambda h, x: np.tanh(w @ h + x), initial=h0)))


def edit_distances(a, b):
    def rule(d, i, j):
        if i == 0 or j == 0:
            return i + j
        return min(d[i - 1, j] + 1, d[i, j - 1] + 1, d[i - 1, j - 1] + (a[i - 1] != b[j - 1]))

    return filled((len(a) + 1, len(b) + 1), rule, dtype=np.int64)


def warping(a, b):
    def rule(d, i, j):
        if i == 0 or j == 0:
            return 9 * (i + j > 0)
        return (a[i] - b[j]) ** 2 + min(d[i - 1, j], d[i, j - 1], d[i - 1, j - 1])

    return filled((len(a), len(b)), rule)


def substitution(m, b):
    return np.linalg.solve(np.tril(m) + 9 * np.eye(len(b)), b)


def letters(word):
    return np.array(list(word.encode()), np.uint8)


def test_the_usual_recurrences(device):
    h0, w, x = doubles(3), doubles(3, 3), doubles(7, 3)
    with Batch() as batch:
        batch.expect("f", qm.let(FIBONACCI, N=10), [0, 1, 1, 2, 3, 5, 8, 13, 21, 34])
        batch.expect("short", qm.let(FIBONACCI, N=2), [0, 1])
        for given, steps in (({}, 7), ({"T": 4}, 4)):
            h = qm.let(RECURRENT, h0=h0, w=w, x=x, **given)
            assert h.names == ("t", "j")
            batch.expect("h", h, recurrent(h0, w, x[:steps]), tolerance=1e-13)
        for words in (("kitten", "sitting"), ("abracadabra" * 3, "cab"), ("", "ab")):
            a, b = map(letters, words)
            batch.expect(words, qm.let(EDIT_DISTANCE, a=a, b=b), edit_distances(a, b))
        m, b = doubles(5, 5), doubles(5)
        batch.expect("solve", qm.let(SUBSTITUTION, m=m, b=b), substitution(m, b), tolerance=1e-13)
    assert len(qm.plan(qm.let(FIBONACCI, N=90)).kernels) == 1


def test_the_order_is_inferred():
    x, sizes = doubles(4, 6), np.array([3, 7, 2, 9, 4, 5])
    chain = filled(
        (5, 5),
        lambda m, i, j: min(
            (m[i, k] + m[k + 1, j] + sizes[[i, k + 1, j + 1]].prod() for k in range(i, j)),
            default=0,
        ),
        [(i, j) for i in reversed(range(5)) for j in range(5)],
    )
    sweeps = filled(
        (4, 6), lambda u, t, i: (u[t, i - 1] + u[t - 1, i + 1]) / 2 if t and 0 < i < 5 else x[t, i]
    )
    for text, arguments, expected in [
        ("s[b, t] = x[b, t] + (s[b, t-1] where t > 0)", {"x": x}, np.cumsum(x, 1)),
        ("v[T] = 0; v[t in 0..T] = x[t] + v[t+1]", {"x": sizes}, [30, 27, 20, 18, 9, 5, 0]),
        (
            "c[0] = 1; c[n in 1..7] = sum[k](c[k] * c[n-1-k]) where k < n",
            {},
            [1, 1, 2, 5, 14, 42, 132],
        ),
        ("l[n in 0..2] = 0; l[n in 2..9] = l[n // 2] + 1", {}, [0, 0, 1, 1, 2, 2, 2, 2, 3]),
        ("y[n in 0..10] = n; y[n in 10..13] = 2 * y[n-10] + y[n-1]", {}, [*range(10), 9, 11, 15]),
        ("f[3] = 5; f[0] = 1; f[n in 1..3] = f[n-1] * f[3]", {}, [1, 5, 25, 5]),
        (
            "p[n:5, 0] = 1; p[0, k in 1..5] = 0; p[n in 1..5, k in 1..5] = p[n-1, k-1] + p[n-1, k]",
            {},
            [[math.comb(n, k) for k in range(5)] for n in range(5)],
        ),
        (
            "r[0, j:4] = j; r[t in 1..4, j] = r[t-1, (j + t) % 4]",
            {},
            [np.roll(range(4), -shift) for shift in (0, 1, 3, 6)],
        ),
        (
            "s[0, c:2] = 1; s[t in 1..4, 1] = s[t, 0] + s[t-1, 1]; s[t in 1..4, 0] = 2 * s[t-1, 1]",
            {},
            [[1, 1], [2, 3], [6, 9], [18, 27]],
        ),
        (
            "v[0] = 0; q[0] = 1; q[t in 1..4] = q[t-1] + v[t]; v[t in 1..4] = v[t-1] - q[t-1];"
            "e[t] = 10 * q[t] + v[t]",
            {},
            [10, -1, -11, -10],
        ),
        (
            "b[0] = 1; b[t in 1..4] = a[t] + 1; a[0] = 7; a[t in 1..4] = 2 * b[t-1]",
            {},
            [7, 2, 6, 14],
        ),
        ("a[t in 0..3] = b[t+1]; b[0] = 1; b[1] = 2; b[t in 2..4] = 3 * a[t-2]", {}, [1, 2, 6, 18]),
        (
            "u[0, i] = x[0, i]; u[t in 1..4, 0] = x[t, 0]; u[t in 1..4, 5] = x[t, 5];"
            "u[t in 1..4, i in 1..5] = (u[t, i-1] + u[t-1, i+1]) / 2",
            {"x": x},
            sweeps,
        ),
        (
            "m[i:5, j:5] = min[k in i..j](m[i, k] + m[k+1, j] + p[i]*p[k+1]*p[j+1]) where i < j",
            {"p": sizes, "k": 4},
            chain.astype(np.int64),
        ),
    ]:
        assert_matches(qm.let(text, **arguments), expected, text, tolerance=1e-13)


@pytest.mark.parametrize("seed", range(12))
def test_random_stencils(seed):
    """Any stencil that looks back in some direction, whose border is given."""
    generator = random.Random(seed)
    direction = generator.choice([(1, 0), (0, -1), (1, 1), (-1, 1), (2, -1), (-1, -2)])
    steps = itertools.product((-2, -1, 0, 1, 2), repeat=2)
    offsets = generator.sample([step for step in steps if np.dot(step, direction) < 0], 3)
    x = doubles(generator.randint(5, 9), generator.randint(5, 9), seed=seed)
    rows, columns = x.shape
    terms = " + ".join(f"u[i + {a}, j + {b}] / {k + 2}" for k, (a, b) in enumerate(offsets))
    text = (
        "u[i in 0..2, j] = x[i, j]; u[i in R-2..R, j] = x[i, j];"
        "u[i in 2..R-2, j in 0..2] = x[i, j]; u[i in 2..R-2, j in C-2..C] = x[i, j];"
        f"u[i in 2..R-2, j in 2..C-2] = {terms}"
    )
    expected = x.copy()
    inner = itertools.product(range(2, rows - 2), range(2, columns - 2))
    for i, j in sorted(inner, key=lambda index: np.dot(index, direction)):
        expected[i, j] = sum(expected[i + a, j + b] / (k + 2) for k, (a, b) in enumerate(offsets))
    assert_matches(qm.let(text, x=x, R=rows, C=columns), expected, text, tolerance=1e-13)


def test_statements_bindings_and_ranges():
    x, w = np.arange(1, 8), np.array([1, 0, -2])
    for text, arguments, expected in [
        ("y[o] = sum[k](x[i] * w[k] where i = 2*o + k)", {"x": x, "w": w}, [-5, -7, -9]),
        (
            "y[o] = sum[k](x[i] * w[k]) where i = 2*o + k - 1 and 0 <= i < 7",
            {"x": x, "w": w},
            [-4, -6, -8, 6],
        ),
        ("y[i] = x[o] * w[k] where i = 3*o + k", {"x": x[:2], "w": w}, [1, 0, -2, 2, 0, -4]),
        ("y[o:2] = x[i] where j = o + 1 and i = 2*j", {"x": x}, [3, 5]),
        ("s = sum[i](x[i]); y[i] = s - x[i];", {"x": w}, [-2, -1, 1]),
        ("y[0] = 9; y[i in 1..N] = x[i] - x[i-1] * 2", {"x": w}, [9, -2, -2]),
        ("s = sum[k in 2..5](x[k])", {"x": x}, 12),
        ("y[i] = (x[i] > 0)", {"x": w}, [True, False, False]),
    ]:
        assert_matches(qm.let(text, **arguments), expected, text)


def test_dtypes():
    x = normal(3, dtype=np.float16)
    assert qm.let("s[0] = 0; s[t in 1..T] = s[t-1] + x[t]", x=x).dtype == qm.float16
    assert_matches(qm.let("f[0] = 1; f[n in 1..3] = f[n-1] / 2"), np.float32([1, 0.5, 0.25]))


def test_sizes_may_be_dims():
    n, m = qm.Dim("n", 1, 300), qm.Dim("m", 0, 10**6)
    distances = qm.jit(lambda a, b: qm.let(EDIT_DISTANCE, a=a, b=b), shapes=[(n,), (m,)])
    for words in (("flaw", "lawns"), ("x", ""), ("intention" * 3, "execution")):
        a, b = map(letters, words)
        assert_matches(distances(a, b), edit_distances(a, b))
    states = qm.jit(
        lambda h0, w, x: qm.let(RECURRENT, h0=h0, w=w, x=x), shapes=[None, None, (n, 3)]
    )
    for length in (1, 6):
        arguments = doubles(3), doubles(3, 3), doubles(length, 3)
        assert_matches(states(*arguments), recurrent(*arguments), tolerance=1e-13)


@pytest.mark.parametrize(
    ("text", "plain", "shapes"),
    [
        (RECURRENT, recurrent, {"h0": (3,), "w": (3, 3), "x": (5, 3)}),
        (WARPING, warping, {"a": (4,), "b": (6,)}),
        (SUBSTITUTION, substitution, {"m": (4, 4), "b": (4,)}),
    ],
    ids=["recurrent", "warping", "substitution"],
)
def test_gradients(text, plain, shapes):
    values = {name: doubles(*shape, seed=k) for k, (name, shape) in enumerate(shapes.items())}
    weights = doubles(*plain(**values).shape, seed=7)
    gradients = qm.grad(lambda given: (qm.let(text, **given).unnamed() * weights).sum())(values)
    for name, value in values.items():
        direction = doubles(*value.shape, seed=8)
        ahead, behind = (plain(**values | {name: value + h * direction}) for h in (1e-6, -1e-6))
        slope = ((ahead - behind) * weights).sum() / 2e-6
        for found in (_core._interpret(gradients[name]), gradients[name]):
            assert (found.numpy() * direction).sum() == pytest.approx(slope, 1e-6)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("f[0] = 0; f[1] = 1; f[n in 1..9] = f[n-1]", r"f\[1\] is written twice"),
        ("f[0] = 0; f[n in 2..9] = f[n-2]", r"f\[1\] is never written"),
        ("d[0, j in 1..3] = j; d[i in 1..3, j] = i", r"d\[0, 0\] is never written"),
        ("f[n in 1..4] = n", r"f\[0\] is never written"),
        (
            "f[0] = 0; f[n in 1..9] = f[n-1] + f[n-2]",
            "the index is -1 at n = 1, outside axis 0 of f",
        ),
        ("f[0] = 0; f[n in 1..9] = f[n] + 1", r"f\[1\] reads f\[1\] before it is written"),
        ("f[0] = 0; f[5] = 0; f[n in 1..5] = f[n-1] + f[n+1]", r"f\[1\] reads f\[2\] before it"),
        ("a[i:3] = b[i]; b[i:3] = a[i]", r"a\[0\] reads b\[0\] before it is written"),
        ("s = s + 1", "s is read before it is written"),
        ("f[0] = 0; f[n in 1..N] = f[n-1]", "no integer is given for N"),
        ("f[0, j] = 0; f[n in 1..3, j] = f[n-1, j]", "the range of j cannot be inferred"),
        ("f[0] = 0; f[n in 1..3, 0] = 1", "f has 1 indices elsewhere, not 2"),
        ("f[n in -1..3] = 1", "cannot be negative"),
        ("f[i:3, j in 0..i] = 1; g = f[0, 0]", "a coordinate can be limited by `where`"),
        ("f[1 + n in 1..3] = 1", "a range stands alone"),
        ("f[n in 1] = 1", "expected '..'"),
        ("f[i:3] = 1 where i = 0", "compare it with '=='"),
        ("f[i:3] = 1 where j = 0", "j is bound, but not used"),
        ("f[i:3] = 1 g[i:3] = 2", "';' or the end"),
    ],
)
def test_errors(text, fault):
    with pytest.raises((qm.ShapeError, qm.RoleError), match=fault):
        qm.let(text)
