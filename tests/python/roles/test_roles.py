"""Roles through each op, patterns, and contracts."""

import sys

import numpy as np
import pytest
from support import Batch, Counters, assert_matches, normal, numbered

import quorem as qm
from quorem import _core


def named(pattern, *shape, **sizes):
    return qm.asarray(numbered(*shape)).named(pattern, **sizes)


def names(x):
    return " ".join(x.names)


def tensors():
    return {
        "qm": qm,
        "x": named("b f g s", 2, 3, 2, 4),
        "p": named("t (h d)", 3, 8, h=4),
        "m": named("m", 12),
        "w": named("(h d) n", 8, 5, h=4),
        "one": named("b t m", 1, 1, 8),
        "square": named("t t", 4, 4),
        "plain": qm.asarray(numbered(3, 8)),
        "ids": qm.asarray([[0, 1], [2, 0]]).named("i j"),
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x.permute(0, 2, 1, 3)", "b g f s"),
        ("qm.exp(-x).astype(qm.float16).contiguous() > 0", "b f g s"),
        ("qm.zeros_like(p)", "t (h d)"),
        ("x.reshape(6, 8)", "(b f) (g s)"),
        ("x.reshape(-1).reshape(2, 3, 2, 4)", "b f g s"),
        ("m.reshape(3, 2, 2)", "m//4 m//2%2 m%2"),
        ("m.reshape(3, 4).reshape(2, 6).reshape(12)", "m"),
        ("m.reshape(3, 4).T.reshape(12)", "(m%4 m//4)"),
        ("m.reshape(3, 4).T.reshape(12).reshape(4, 3).T.reshape(12)", "m"),
        ("x.reshape(3, 2, 2, 4)", "cut(b f)//2 cut(b f)%2 g s"),
        ("x.reshape(3, 2, 2, 4).reshape(2, 3, 8)", "b f (g s)"),
        ("x.reshape(3, 16).T.T.reshape(2, 3, 2, 4)", "b f g s"),
        ("x.reshape(3, 2, 8).flip(0).reshape(6, 8)", "(cut(b f) cut(b f)%2) (g s)"),
        ("square.reshape(2, 2, 2, 2).reshape(4, 4)", "t t"),
        ("square.reshape(2, 2, 2, 2).permute(0, 3, 2, 1).reshape(4, 4)", "(t//2 t%2) (t//2 t%2)"),
        ("x[1:, ::2, ::-1].pad([(0, 0), (1, 2), (0, 0), (0, 1)])", "b f g s"),
        ("x[0, ..., None, 1]", "f g _"),
        ("p[:, 2:6]", "t (h d)"),
        ("p[:, 1:5]", "t cut(h d)"),
        ("p[:, ::2]", "t cut(h d)"),
        ("p.flip(1)", "t (h d)"),
        ("p.pad([(0, 0), (2, 4)])", "t (h d)"),
        ("p.pad([(0, 0), (1, 1)])", "t cut(h d)"),
        ("qm.roll(p, (1, 2), (0, 1))", "t (h d)"),
        ("qm.roll(p, 1, 1)", "t cut(h d)"),
        ("qm.repeat(m, 2, 0)", "(m _)"),
        ("qm.tile(m, (2,))", "(_ m)"),
        ("one.expand(5, 1, 8)", "_ t m"),
        ("m.expand(2, 12)", "_ m"),
        ("plain + p", "t (h d)"),
        ("p + p[:1]", "t (h d)"),
        ("p * named_bias(8)", "t (h d)"),
        ("qm.where(plain > 3, 0, p)", "t (h d)"),
        ("plain.named('t _') + plain.named('_ m')", "t m"),
        ("plain.named('t (h _)', h=4) + plain.named('t (_ d)', d=2)", "t (h d)"),
        ("qm.concat([p, plain, p[:1]])", "t (h d)"),
        ("qm.concat([p, p[:, :2]], axis=1)", "t (h d)"),
        ("qm.concat([plain[:, :3], p], axis=1)", "t cut(h d)"),
        ("qm.concat([one, one], axis=1)", "b t m"),
        ("qm.stack([m, m], axis=1)", "m _"),
        ("p @ w", "t n"),
        ("plain @ w", "_ n"),
        ("p[0] @ w", "n"),
        ("one @ w.rename('m n')", "b t n"),
        ("one[0]", "t m"),
        ("one.reshape(1, 1, 4, 2).reshape(8).reshape(1, 1, 8)", "b t m"),
        ("x.sum(1)", "b g s"),
        ("x.max(1, keepdims=True)", "b _ g s"),
        ("qm.nn.softmax(p, 't')", "t (h d)"),
        ("qm.nn.layer_norm(x, (4,), x[0, 0, 0])", "b f g s"),
        ("p[ids]", "i j (h d)"),
        ("square.sum(0)", "t"),
        ("plain.named('... m')", "_ m"),
        ("p.named('t _')", "t (h d)"),
        ("p.named('t (h d)')", "t (h d)"),
        ("plain.named('t (h:2 2 d)')", "t (h _ d)"),
        ("p.rename('... m')", "t m"),
        ("p.rename(h='d', d='h')", "t (d h)"),
        ("p.rename('t -> _')", "_ (h d)"),
        ("p.unnamed()", "_ _"),
        ("x[:0].reshape(0, 3, 8)", "b f _"),
        ("x[:0].sum(0)", "f g s"),
    ],
)
def test_roles_follow_each_op(text, expected):
    scope = tensors() | {"named_bias": lambda size: named("(h _)", size, h=4)}
    assert names(eval(text, scope)) == expected


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (
            "p + plain.named('t (d h)', h=4)",
            qm.RoleError,
            r"add: axis 1: expected \(h:4 d:2\), got",
        ),
        ("p.named('t m')", qm.RoleError, r"expected m:8, got \(h:4 d:2\)"),
        ("p.named('t (h d)', h=2)", qm.RoleError, r"expected \(h:2 d:4\)"),
        ("qm.repeat(m[:2], 2, 0) + qm.tile(m[:2], (2,))", qm.RoleError, r"\(m:2 _:2\), got \(_:2"),
        ("m + m.reshape(3, 4).T.reshape(12)", qm.RoleError, "m%4"),
        ("x.reshape(3, 2, 2, 4) + x.transpose(0, 1)", qm.RoleError, r"cut\(b f\)"),
        ("p @ w.rename('(d h) n', h=4)", qm.RoleError, "matmul: the contracted axis"),
        ("x @ x.transpose(2, 3).rename(b='c')", qm.RoleError, "matmul: axis 0"),
        ("qm.concat([p, p.rename(t='s')])", qm.RoleError, "concat: axis 0: expected t:3, got s:3"),
        ("qm.concat([p, p.rename(t='s')], axis=1)", qm.RoleError, "concat: axis 0"),
        ("p.__setitem__(slice(2), p[1:].rename(t='s'))", qm.RoleError, "assignment: axis 0"),
        ("square + square.reshape(2, 2, 2, 2).transpose(1, 3).reshape(4, 4)", qm.RoleError, "t//2"),
        ("square.reshape(2, 2, 2, 2).sum((1, 2)).sum('t')", qm.RoleError, "ambiguous"),
        ("square.sum('t')", qm.RoleError, "ambiguous"),
        ("square.rearrange('(t t)')", qm.RoleError, "ambiguous"),
        ("p.rename(t='x y', h='')", qm.RoleError, "one new name for t"),
        ("p.sum([''])", qm.RoleError, "expected a list of roles"),
        ("p.sum('z')", qm.RoleError, "has no role z"),
        ("p.sum((1, 'h'))", qm.RoleError, "given too"),
        ("p.axis('h')", qm.RoleError, "not an axis of its own"),
        ("qm.roll(p, 1, 't')", qm.RoleError, "only a reduction takes a role"),
        ("p.rearrange('t h')", qm.RoleError, "leaves out d:2"),
        ("p.rearrange('t h d h')", qm.RoleError, "twice"),
        ("x.reshape(3, 16).rearrange('b f g s')", qm.RoleError, "no role b; axis . was cut at"),
        ("p.rearrange('t h d', h=2)", qm.ShapeError, "h is 4, not 2"),
        ("plain.expect('t m')", qm.RoleError, "expected t:3, got _:3"),
        ("p.expect('t (d h)')", qm.RoleError, r"expected \(d:2 h:4\)"),
        ("plain.named('t (h d)')", qm.RoleError, "give all but one"),
        ("plain.named('t (h d)', h=3)", qm.ShapeError, r"does not fit \(h:3 d\)"),
        ("plain.named('t m', z=3)", qm.RoleError, "a size is given for z"),
        ("plain.named('t')", qm.ShapeError, "the pattern has 1 axes"),
        ("plain.named(3)", TypeError, "expected a string"),
        ("p + w", qm.ShapeError, r"roles are \[t:3 \(h:4 d:2\)\] and \[\(h:4 d:2\) n:5\]"),
        ("p @ p", qm.ShapeError, r"roles are \[t:3"),
        ("p.reshape(5)", qm.ShapeError, r"roles are \[t:3"),
    ],
)
def test_errors(text, error, message):
    with pytest.raises(error, match=message):
        eval(text, tensors())


def test_an_error_names_the_line_that_packed():
    x = named("b feat group slice", 2, 3, 2, 4)
    right = x.transpose(0, 2, 1, 3).reshape(4, 12)
    moved = x.transpose(2, 0, 1, 3)
    wrong, line = moved.reshape(4, 12), sys._getframe().f_lineno
    with pytest.raises(qm.RoleError) as caught:
        right + wrong
    assert (
        f"axis 0: expected (b:2 group:2), got (group:2 b:2), packed at test_roles.py:{line}, "
        f"moved at test_roles.py:{line - 1}"
    ) in str(caught.value)


def test_repr_shows_roles():
    assert "shape=(3, 8), roles='t:3 (h:4 d:2)', dtype" in repr(tensors()["p"])


def test_rearrange_and_reductions_match_numpy():
    a = numbered(2, 3, 5, 4)
    x = qm.asarray(a).named("b f g s")
    y = x.rearrange("(b g) (f s)").expect("(b g) (f s)")
    packed = a.transpose(0, 2, 1, 3)
    with Batch() as batch:
        for found, roles, expected in [
            (y, "(b g) (f s)", packed.reshape(10, 12)),
            (y.rearrange("b f g s"), "b f g s", a),
            (
                y.rearrange("s 1 ... f"),
                "s _ (b g) f",
                packed.reshape(10, 3, 4).transpose(2, 0, 1)[:, None],
            ),
            (
                x.unnamed().rearrange("b f ... -> ... (f b)"),
                "_ _ (f b)",
                a.transpose(2, 3, 1, 0).reshape(5, 4, 6),
            ),
            (
                x.unnamed().rearrange("b f g (p q) -> q b f g p", p=2),
                "q b f g p",
                np.moveaxis(a.reshape(2, 3, 5, 2, 2), 4, 0),
            ),
            (x.reshape(30, 2, 2).transpose(1, 2).rearrange("b f g s"), "b f g s", a),
            (qm.repeat(x[0, 0], 2, 0).rearrange("_ g s"), "_ g s", np.stack([a[0, 0]] * 2)),
            (y.sum("g"), "b (f s)", packed.sum(1).reshape(2, 12)),
            (y.max("b g", keepdims=True), "_ (f s)", packed.max((0, 1)).reshape(1, 12)),
            (y.min((0, "f")), "s", packed.min((0, 1, 2))),
            (y.mean(["s", "b"]), "g f", packed.mean((0, 3))),
            (y.var("s", correction=1), "(b g) f", packed.var(3, ddof=1).reshape(10, 3)),
            ((y > 40).all("f"), "(b g) s", (packed > 40).all(2).reshape(10, 4)),
            ((y % 7).argmax("g"), "b (f s)", (packed % 7).argmax(1).reshape(2, 12)),
        ]:
            assert names(found) == roles
            batch.expect(roles, found, expected, ulps=2)


def test_assignment_keeps_the_roles():
    p = tensors()["p"]
    p[1] = p[0]
    p[:] = qm.ones((3, 8))
    p += 1
    assert names(p) == "t (h d)"


def test_composite_ops_inherit_roles():
    q, k = named("b h t d", 2, 4, 3, 5), named("b h s d", 2, 2, 6, 5)
    attend = qm.nn.scaled_dot_product_attention
    assert names(attend(q, k, k.rename(d="e"), is_causal=True, enable_gqa=True)) == "b h t e"
    with pytest.raises(qm.RoleError):
        attend(q, k.rename(d="e"), k, enable_gqa=True)
    image = named("n c y x", 2, 4, 5, 5)
    assert names(qm.nn.conv2d(image, named("o c _ _", 6, 4, 3, 3), padding=1)) == "n o y x"
    assert names(qm.nn.conv2d(image, named("o c _ _", 6, 2, 3, 3), groups=2)) == "n o y x"


def test_roles_change_no_program_and_compile_nothing():
    def block(x, w):
        return qm.nn.softmax((x @ w).reshape(3, 4, 2).permute(1, 0, 2))

    x, w = qm.asarray(normal(3, 5)), qm.asarray(normal(5, 8))
    with_roles = x.named("t m"), w.named("m (h d)", h=4)
    assert with_roles[0].is_realized
    assert _core._program(block(*with_roles)) == _core._program(block(x, w))
    jitted = qm.jit(block)
    expected = jitted(x, w)
    counters = Counters()
    found = jitted(*with_roles)
    assert counters.compilations == 0
    assert (names(found), names(jitted(x, w))) == ("h t d", "_ _ _")
    assert_matches(found, expected)
    with pytest.raises(qm.RoleError):
        jitted(x.named("t n"), with_roles[1])


def test_jit_follows_the_roles_of_each_call():
    total = qm.jit(lambda x: x.sum("h"))
    a = numbered(3, 3)
    assert_matches(total(qm.asarray(a).named("h d")), a.sum(0))
    assert_matches(total(qm.asarray(a).named("d h")), a.sum(1))


def test_roles_over_a_dim_need_one_trace():
    traces = []

    @qm.jit(shapes=[(qm.Dim("n", 1, 64), 8)])
    def pack(x):
        traces.append(None)
        return x.rearrange("h (t d)")

    for length in (1, 5, 3):
        y = pack(named("t (h d)", length, 8, h=4)).expect(f"h (t:{length} d)")
        assert_matches(y, numbered(length, 4, 2).transpose(1, 0, 2).reshape(4, -1))
    assert len(traces) == 1


def test_a_loop_of_cuts_stays_small():
    x = named("a b", 2, 3)
    for _ in range(2000):
        x = x.reshape(3, 2).T
    assert len(names(x)) < 100


@qm.contract("b t m: float, m (h d) -> b h t d: float32", h=4)
def project(x, w, order=(0, 2, 1, 3)):
    return (x @ w).reshape(*x.shape[:2], 4, -1).permute(order)


def test_a_contract_binds_sizes_in_each_call():
    for length, size in [(4, 4), (7, 2)]:
        y = project(w=qm.ones((5, 4 * size)), x=np.ones((2, length, 5), np.float32))
        assert (y.shape, names(y)) == ((2, 4, length, size), "b h t d")
        assert not y.is_realized


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("project(x[0], w)", qm.ShapeError, "contract of project: argument 0: the pattern has 3"),
        ("project(x, w[1:])", qm.ShapeError, "argument 1: axis 0 .* does not fit m:5"),
        ("project(x, w[:, 1:])", qm.ShapeError, r"does not fit \(h:4 d\)"),
        ("project(x.named('b m t'), w)", qm.RoleError, "argument 0: axis 1: expected t:4, got m:4"),
        ("project(x.astype(qm.int32), w)", qm.DTypeError, "argument 0: expected float, got int32"),
        ("project(x.astype(qm.float64), w)", qm.DTypeError, "result 0: expected float32"),
        ("project(x, w, (0, 1, 2, 3))", qm.RoleError, "result 0: axis 1: expected h:4, got t:4"),
        ("project(x, None)", qm.ShapeError, "expected 2 tensors as arguments, got 1"),
        ("qm.contract('... t -> ... t')(lambda x: x.sum(0))(w)", qm.ShapeError, r"is \(\) here"),
        ("qm.contract('a b')", qm.RoleError, "expected '->'"),
        ("qm.contract('a: real -> a')", qm.RoleError, "expected a dtype"),
        ("qm.contract('_ (a b) ->')(qm.sum)(w)", qm.RoleError, "give all but one"),
    ],
)
def test_a_broken_contract(text, error, message):
    with pytest.raises(error, match=message):
        eval(text, {"qm": qm, "project": project, "x": qm.ones((2, 4, 5)), "w": qm.ones((5, 16))})


def test_a_contract_on_a_method_that_assigns_and_returns_several():
    class Cache:
        @qm.contract("t (h d), h -> h d, ")
        def append(self, cache, scale):
            cache[0] = 1
            return cache.sum("t").rearrange("h d"), scale.sum()

    cache = qm.zeros((3, 8))
    heads, total = Cache().append(cache, qm.ones(4))
    assert (heads.shape, total.item(), cache.sum().item()) == ((4, 2), 4, 8)


@qm.contract("t m, m n, n -> t n")
def affine(x, layer, shape=None):
    return x @ layer["weights"][0] + layer["bias"]


def test_a_contract_checks_the_tensors_in_lists_and_dicts():
    x, w, bias = qm.ones((2, 3)), qm.ones((3, 3)), np.ones(3, np.float32)
    shape = (qm.Dim("k", 1, 4), 3)
    assert names(affine(x, {"weights": [w], "bias": bias}, shape)) == "t n"
    assert names(w) == "_ _"
    with pytest.raises(qm.ShapeError, match="argument 1: axis 0 .* does not fit m:3"):
        affine(x, {"weights": (w[1:],), "bias": bias})
    with pytest.raises(qm.RoleError, match="argument 1: axis 0: expected m:3, got n:3"):
        affine(x, {"weights": [w.named("n m")], "bias": bias})
    with pytest.raises(qm.ShapeError, match="expected 3 tensors as arguments, got 4"):
        affine(x, {"weights": [w, w], "bias": bias})
    with pytest.raises(qm.RoleError, match="matmul"):
        qm.contract("t m, m n -> t n")(lambda pair: pair[0] @ pair[1].T)([x, w])


def test_nests_that_have_no_patterns_pass_as_they_are():
    weights = {"w": qm.ones(2)}
    seen = []
    qm.contract("t ->")(lambda x, weights: seen.append(weights))(qm.ones(3), weights)
    qm.contract("->")(seen.append)(weights)
    assert [each is weights for each in seen] == [True, True]


def test_what_a_function_does_to_a_checked_nest_reaches_the_caller():
    @qm.contract("t, t, t ->")
    def update(state):
        state["keys"][0][1] = 5
        state["keys"].append(state["keys"][1] + 1)
        state["count"] = 2
        del state["old"]

    first, second = qm.zeros(2), qm.ones(2)
    keys = [first, second]
    state = {"keys": keys, "count": 1, "old": qm.ones(2)}
    update(state)
    assert (list(state), state["count"], state["keys"] is keys) == (["keys", "count"], 2, True)
    assert (keys[0] is first, keys[1] is second) == (True, True)
    assert [key.tolist() for key in keys] == [[0, 5], [1, 1], [2, 2]]


def test_a_contract_with_no_result_or_no_argument():
    assert qm.contract("... t, ... ->")(lambda x, y: None)(qm.ones((2, 3)), qm.ones(2)) is None
    assert qm.contract("-> b")(lambda: qm.ones(2))().names == ("b",)


def test_strided_slices_interleave_into_their_role_again():
    x = named("t d", 3, 8)
    halves = [-x[:, 1::2], x[:, ::2]]
    rotated = qm.stack(halves, -1).reshape(3, 8)
    assert names(x + rotated) == names(rotated + x) == "t d"
    assert names(rotated @ x.T) == "t t"
    with pytest.raises(qm.RoleError):
        x + qm.stack(halves, 1).reshape(3, 8)
    with pytest.raises(qm.RoleError):
        x.rename(d="e") + rotated
