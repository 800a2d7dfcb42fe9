"""`let`, `explain` and `same_map`."""

import itertools
import sys

import numpy as np
import pytest
from support import Batch, assert_matches, normal, numbered

import quorem as qm
from quorem import _core

PACKINGS = [
    "y[b * group, feat * slice] = x[b, feat, group, slice]",
    "y[b * group_count + group, feat * slice_count + slice] = x[b, feat, group, slice]",
    "let y[group + b * group_count, slice_count*feat + slice] = x[b, feat, group, slice]",
]


@pytest.mark.parametrize("text", PACKINGS)
@pytest.mark.parametrize("shape", [(2, 3, 2, 4), (16, 64, 4, 32)])
def test_the_packing_of_groups(text, shape):
    b, feat, group, size = shape
    a = numbered(b, feat, group * size)
    x = qm.asarray(a).reshape(shape).named("b feat group slice")
    y = qm.let(text, x=x)
    moved = x.transpose(0, 2, 1, 3).reshape(b * group, feat * size)
    assert qm.index_map(y).index == qm.index_map(moved).index
    assert qm.index_map(y).at(group + 1, 2 * size + 1) == (1, 2, 1, 1)
    assert qm.same_map(y, moved).method == "normal forms"
    assert qm.same_map(y, moved)
    assert qm.explain(y).equation == qm.explain(moved).equation == PACKINGS[0]

    other = qm.let("y[group * b, feat * slice] = x[b, feat, group, slice]", x=x)
    comparison = qm.same_map(y, other)
    assert (bool(comparison), comparison.witness) == (False, (1, 0))
    with pytest.raises(
        qm.RoleError,
        match=rf"axis 0: expected \(b:{b} group:{group}\), got \(group:{group} b:{b}\), packed",
    ):
        y + other
    assert_matches(y, a.reshape(shape).transpose(0, 2, 1, 3).reshape(y.shape))


def table(function, *shape, dtype=np.float32):
    cells = [function(*cell) for cell in itertools.product(*map(range, shape))]
    return np.array(cells, dtype).reshape(shape)


def test_equations_match_loops():
    x, w, a, b, s = numbered(7), numbered(3) - 2.5, numbered(3, 4), numbered(4, 5), numbered(4, 4)
    arrays = {"x": x, "w": w, "a": a, "b": b, "s": s, "v": numbered(12), "e": numbered(0, 3)}
    v, same = arrays["v"], np.correlate(x, w, "same")
    convolution = "y[i] = sum[k](x[i + k - 1] * w[k]) where 0 <= i + k - 1 < n"
    cases = [
        ("c[i, j] = sum[k](a[i, k] * b[k, j])", {}, a @ b),
        (convolution, {}, same),
        (convolution, {"n": 7, "i": 7}, same),
        (convolution, {"n": 5}, np.correlate(np.where(x <= 5, x, 0), w, "same")),
        ("y[i] = sum[k](x[i + k] * w[k])", {}, np.correlate(x, w)),
        ("y[i] = max[k:3](x[2*i + k])", {}, x[2::2]),
        ("y[i] = max[k](-x[i + k - 1]) where 0 <= i + k - 1 < 7", {"k": 3}, -np.maximum(x - 1, 1)),
        (
            "y[i] = sum[j](s[i, j]) where j <= i and i > 0 else -1",
            {},
            table(lambda i: s[i, : i + 1].sum() if i else -1, 4),
        ),
        ("y[i] = prod[j](a[i, j])", {}, a.prod(1)),
        ("y = sum[i, j](a[i, j]) + min[k](x[k])", {}, a.sum() + x.min()),
        ("y[i] = x[i] / sum[j](x[j]) - sum[j](x[j])", {}, x / x.sum() - x.sum()),
        ("y[i] = sum[k:5](x[i])", {}, x * 5),
        ("y[i] = s[i, i]", {}, np.diag(s)),
        ("y[i, j] = s[i, j] - 2 * s[j, i]", {}, s - 2 * s.T),
        ("y[i] = x[i // 2]", {}, np.repeat(x, 2)),
        ("y[i] = x[i // 2]", {"i": 13}, np.repeat(x, 2)[:13]),
        ("y[i:7] = x[(i + 3) % 7]", {}, np.roll(x, -3)),
        ("y[i] = a[i % 3, i // 3]", {}, a.T.ravel()),
        ("y[i:9] = x[min(max(i - 1, 0), 6)]", {}, np.pad(x, 1, "edge")),
        ("y[i] = x[6 - i]", {}, x[::-1]),
        ("y[n - 1 - i] = x[i]", {}, x[::-1]),
        ("y[i:9] = x[i - 1] where 1 <= i < 8 else -inf", {}, np.pad(x, 1, constant_values=-np.inf)),
        (
            "y[i:13] = x[i // 2] where i % 2 == 0",
            {},
            table(lambda i: 0 if i % 2 else x[i // 2], 13),
        ),
        ("y[i, j] = s[i, j] where j <= i", {}, np.tril(s)),
        ("y[i] = x[i] where i < 3 else x[6 - i]", {}, np.minimum(x, x[::-1])),
        ("y[g, t] = v[g * t]", {"g": 3}, v.reshape(3, 4)),
        ("y[t, g] = v[g * size + t]", {"size": 4}, v.reshape(3, 4).T),
        ("y[i * r] = w[i]", {"r": 2}, np.repeat(w, 2)),
        ("y[(r*J + j)*I + i, 0] = a[i, j]", {"r": 2}, np.tile(a.T.ravel(), 2)[:, None]),
        (
            "y[i] = sqrt(abs(x[i] * c)) + i * (1 / 4) + max(x[i], 3)",
            {"c": -4.0},
            table(lambda i: 2 * x[i] ** 0.5 + i / 4 + max(x[i], 3), 7),
        ),
        ("y[i:2, j:3] = i * 10 + j", {}, table(lambda i, j: i * 10 + j, 2, 3, dtype=np.int64)),
        ("y[j, i] = e[i, j]", {}, arrays["e"].T),
        ("y[j] = sum[i](e[i, j])", {}, np.zeros(3, np.float32)),
        ("\n let 出力 [ 列 *\n\t行 ]=a[行,列]  ", {}, a.T.ravel()),
    ]
    with Batch() as batch:
        for text, sizes, expected in cases:
            used = {
                name: array
                for name, array in arrays.items()
                if f"{name}[" in text.replace("max[", "")
            }
            batch.expect(text, qm.let(text, **used, **sizes), expected, ulps=2)


def test_a_term_that_is_left_out_brings_no_nan():
    w = np.array([np.inf, 1, 1], np.float32)
    y = qm.let("y[i] = sum[k](x[i + k - 1] * w[k]) where 0 <= i + k - 1 < 3", x=numbered(3), w=w)
    assert y.tolist() == [3, np.inf, np.inf]


def test_equations_fuse():
    a, b = qm.asarray(normal(33, 17)), qm.asarray(normal(17, 9))
    product = qm.let("c[i, j] = sum[k](a[i, k] * b[k, j])", a=a + 1, b=b)
    assert len(qm.plan(qm.exp(product)).kernels) == len(qm.plan(qm.exp((a + 1) @ b)).kernels)
    assert len(qm.plan(qm.let("y[i:17] = a[i, (i * 5) % 17]", a=a * 2) + 1).kernels) == 1


def test_an_equation_over_a_dim():
    @qm.jit(shapes=[(qm.Dim("n", 2, 50), 3)])
    def several(x):
        shifted = "y[i] = sum[k](x[i + k - 1, k]) where 0 <= i + k - 1 < n"
        view = x[::-1].T.reshape(-1)
        rebuilt = qm.let(qm.explain(view).equation, x=x)
        assert qm.same_map(rebuilt, view)
        return qm.let("y[j * i] = x[i, j]", x=x), qm.let(shifted, x=x), rebuilt

    for n in (2, 7):
        a = numbered(n, 3)
        packed, total, rebuilt = several(qm.asarray(a))
        padded = np.pad(a, [(1, 1), (0, 0)])
        assert_matches(packed, a.T.ravel())
        assert_matches(total, sum(padded[k : k + n, k] for k in range(3)))
        assert_matches(rebuilt, a[::-1].T.ravel())


def test_coordinates_are_checked_against_roles_and_become_them():
    x = qm.asarray(numbered(3, 8)).named("t (h d)", h=4)
    assert qm.let("y[h, t * d] = x[t, h * d]", x=x).names == ("h", "(t d)")
    assert qm.let("y[h, t, t'] = sum[d](x[t, h * d] * x[t', h * d])", x=x).names == ("h", "t", "t")
    assert qm.let("y[_0, s:3] = x[(s), _0]", x=x).names == ("_", "s")
    for text in ("y[h, t, d] = x[t, d * h]", "y[h, t, d] = x[t, 4*d + h]", "y[t, m] = x[t, m]"):
        with pytest.raises(qm.RoleError, match=r"axis 1 of x: expected .*, got \(h:4 d:2\)"):
            qm.let(text, x=x)


@pytest.mark.parametrize(
    ("text", "error", "message", "place"),
    [
        ("y[i] = x[i", qm.RoleError, "expected ',' or ']'", 10),
        ("y[i] = x[i] +", qm.RoleError, "expected a number", 13),
        ("y[é] = x[é] ? 2", qm.RoleError, "expected an operator", 12),
        ("y[i] = x[i] + z[i]", qm.RoleError, "no tensor is given for z", 14),
        ("y[i] = x[i, i]", qm.ShapeError, "takes 1 indices, not 2", 7),
        ("y[i] = x[j]", qm.RoleError, "j is not a coordinate", 9),
        ("y[i, j] = x[i]", qm.ShapeError, "range of j cannot be inferred", 5),
        ("y[i, i] = x[i]", qm.RoleError, "already a coordinate", 5),
        ("y[i:6] = x[i + 1]", qm.ShapeError, "the index is 6 at i = 5, outside axis 0", 13),
        ("y[i] = x[i - 1]", qm.ShapeError, "the index is -1 at i = 0", 11),
        ("y[i:6] = x[i - 2] where i > 0", qm.ShapeError, "the index is -1 at i = 1", 13),
        ("y[2*i] = x[i]", qm.ShapeError, "multiplier of i must be 1", 4),
        ("y[5*j:2 + i] = x[i]", qm.ShapeError, "multiplier of j must be 6", 4),
        ("y[i + 1] = x[i]", qm.ShapeError, "lowest value must be 0", 4),
        ("y[i // 2] = x[i]", qm.RoleError, "a sum of multiples", 4),
        ("y[i:2] = x[i / 2]", qm.RoleError, "divided with '//'", 13),
        ("y[i:2] = x[i % 0]", qm.ShapeError, "must be a positive size", 13),
        ("y[i:2] = x[i * i + 1]", qm.RoleError, "stands alone", 13),
        ("y[i] = sum[k](x[k]) + x[k] + x[i]", qm.RoleError, "outside its reduction", 24),
        ("y[i] = mean[k](x[k] * x[i])", qm.RoleError, "the reductions are", 7),
        ("y[i] = x[i] * 99999999999999999999", qm.RoleError, "out of range", 14),
    ],
)
def test_an_error_points_at_its_place(text, error, message, place):
    with pytest.raises(error, match=message) as caught:
        qm.let(text, x=numbered(6))
    *_, shown, caret = str(caught.value).splitlines()
    assert (shown, caret) == ("  " + text, "  " + " " * place + "^")


def test_an_error_in_a_later_line_shows_that_line():
    with pytest.raises(
        qm.RoleError, match="in line 2 at column 4\n  größe\\]\n   {5}\\^".replace("4", "6")
    ):
        qm.ones((2, 3)).named("höhe\ngröße]")


def test_explain_lists_steps_with_their_lines():
    x = qm.asarray(numbered(2, 3, 2, 4))
    line = sys._getframe().f_lineno
    y = x.transpose(0, 2, 1, 3)
    y = y.reshape(4, 12)
    explanation = qm.explain(y)
    assert explanation.equation == "y[i * k, j * l] = x[i, j, k, l]"
    assert [(step.movement, step.shape, step.file, step.line) for step in explanation.steps] == [
        ("permute(0, 2, 1, 3)", (2, 2, 3, 4), __file__, line + 1),
        ("reshape(4, 12)", (4, 12), __file__, line + 2),
    ]
    assert f"reshape(4, 12): (4, 12), at test_equations.py:{line + 2}" in str(explanation)
    assert not y.is_realized


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (np.float32, 0.1),
        (np.float16, 0.1),
        (np.float64, -1e300),
        (np.float32, -0.0),
        (np.float32, np.nan),
        (np.float32, -np.inf),
        (np.int64, -(2**63)),
        (np.uint64, 2**64 - 1),
        (np.int8, -3),
        (bool, True),
    ],
)
def test_explain_keeps_the_padding_to_the_bit(dtype, value):
    x = qm.asarray(numbered(3, dtype=dtype))
    for y in (x.pad([(1, 2)], value), x.pad([(1, 0)], value).pad([(1, 1)]).pad([(0, 1)], 1)):
        rebuilt = qm.let(qm.explain(y).equation, x=x)
        assert rebuilt.dtype == y.dtype
        assert (
            np.asarray(_core._interpret(rebuilt)).tobytes()
            == np.asarray(_core._interpret(y)).tobytes()
        )


def test_explain_with_awkward_roles():
    x = qm.asarray(numbered(2, 2, 3, 1, 5)).named("t t where x y")
    y = x.permute(4, 1, 3, 2, 0).reshape(10, 6)
    rebuilt = qm.let(qm.explain(y).equation, x=x)
    assert qm.same_map(rebuilt, y)
    assert (rebuilt - y).names[0] == y.names[0]


def test_same_map_by_each_method():
    x = qm.arange(6)
    assert qm.same_map(x.reshape(2, 3), x.reshape(3, 2)).method == "shapes"
    assert not qm.same_map(x.reshape(2, 3), x.reshape(3, 2))
    with pytest.raises(ValueError, match="not views of one source"):
        qm.same_map(x, x + 1)

    # No rule knows that a maximum and a minimum add up to their operands.
    for size, method in [(1000, "enumeration"), (10**8, "prover")]:
        x = qm.arange(size)
        same = qm.let("y[i:n] = x[max(i, 500) + min(i, 500) - 500]", x=x, n=size)
        comparison = qm.same_map(same, x)
        assert (bool(comparison), comparison.method) == (True, method)
        comparison = qm.same_map(qm.let("y[i:n] = x[min(i, n - 2)]", x=x, n=size), x)
        assert (comparison.witness, comparison.method) == ((size - 1,), method)
    assert qm.same_map(x[:-1].pad([(0, 1)]), x).witness == (size - 1,)

    undecided = qm.same_map(same, x, timeout=0)
    assert undecided.same is None
    with pytest.raises(RuntimeError, match="undecided"):
        bool(undecided)


def test_a_filled_tensor_is_a_source_with_distinct_cells():
    for x in (qm.zeros((2, 3)), qm.full((2, 3), 0.3)):
        assert qm.explain(x.T).equation == "y[j, i] = x[i, j]"
        assert qm.same_map(x.T, x.reshape(3, 2)).witness == (1, 0)


def test_a_witness_gives_each_dim_a_value():
    found = []

    @qm.jit(shapes=[(qm.Dim("n", 1, 40), 3)])
    def compare(x):
        found.append(qm.same_map(x.reshape(-1), x.T.reshape(-1)))
        return x

    compare(qm.ones((1, 3)))
    a = numbered(found[0].sizes["n"], 3)
    assert a.ravel()[found[0].witness] != a.T.ravel()[found[0].witness]


def test_numbers_keep_their_digits_and_take_the_tensors_dtype():
    x, i = numbered(3, dtype=np.float64), np.arange(3)
    with Batch() as batch:
        for text, array, expected in [
            ("x[i] / sqrt(3) * max(0.1, 0.05)", x, x / 3**0.5 * 0.1),
            ("0.1 where i > 0 else x[i]", x, np.where(i > 0, 0.1, x)),
            ("x[i] * (0.1 where i > 0 else 0.3)", x, x * np.where(i > 0, 0.1, 0.3)),
            ("x[i] + i / 3 + 0.1 * i + sqrt(i)", x, x + i / 3 + 0.1 * i + np.sqrt(i)),
            ("x[i] / sqrt(4)", x.astype(np.float16), x.astype(np.float16) / 2),
            ("x[i] * (7 // 2) * abs(-2)", x.astype(np.int8), x.astype(np.int8) * 6),
        ]:
            batch.expect(text, qm.let("y[i] = " + text, x=array), expected, ulps=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y[t:2, m:2] = x[(t * m) % 2, m]", "stands alone"),
        ("y[t, m] = x[t, m] where t * m < 2", "stands alone"),
        ("y[t:1, m] = x[t * t, m]", "packed twice"),
        ("y[t] = sum[m](x[t, m]) where m < t else -7", "never taken"),
        ("y[t, m] = x[t, m] where m < k", "k is not a coordinate"),
        ("y[t, m] = x[1 - m, 1 - t]", "axis 0 of x is t:2, but its index has no such coordinate"),
    ],
)
def test_what_could_be_misread_is_refused(text, message):
    with pytest.raises(qm.RoleError, match=message):
        qm.let(text, x=qm.asarray(numbered(2, 2)).named("t m"))
