"""Reading and writing by tensors of indices and by masks."""

import numpy as np
import pytest
from support import Batch, Counters, assert_matches, normal, numbered

import quorem as qm
from quorem import symbolic

X = numbered(2, 3, 4, 5)
NAMES = {
    "np": np,
    "i": np.array([[1], [-2]]),
    "j": np.array([2, 0, 2], np.int32),
    "many": np.random.default_rng(0).integers(-3, 3, 150),
    "m": normal(*X.shape) > 0,
    "k": normal(3, 4) > 0,
}
MASKS = ["m", ":, k", "1, k, ::-2", "::-1, k[:, 0], 1:, 2", "..., m[0, 0, 0]", "True", "0, False"]
MASKS += ["i, k", "[True, False], :, j", "m & False", ":, None, k[:0]"]
INDICES = ["i", ":, j", "i, j", "i, :, j", "0, :, i", "::-1, [2, 0], 1::2", "[]", "i[0, 0]"]
INDICES += [":, many", "..., many, many[::-1]"]


def key_of(text):
    return eval(f"np.s_[{text}]", NAMES)


def test_reading_by_masks(device):
    with Batch() as batch:
        for text in MASKS:
            batch.expect(text, qm.asarray(X)[key_of(text)], X[key_of(text)])


@pytest.mark.parametrize("keys", [MASKS, INDICES], ids=["masks", "indices"])
def test_writing(keys, device):
    with Batch() as batch:
        for text in keys:
            key = key_of(text)
            found, expected = qm.asarray(X), X.copy()
            found[key] = expected[key] = -numbered(*X[key].shape)
            batch.expect(text, found, expected)


def test_writing_one_value_by_a_mask_needs_no_value(device):
    def write(x, k, row):
        x[x > 100] = -1
        x[:, k] = row
        x[1, :, k[0], 1:3] = row[None, :2]
        return x

    arguments = (NAMES["k"], normal(5))
    assert_matches(qm.jit(write)(X, *arguments), write(X.copy(), *arguments))


def test_equal_indices_add_once_as_in_numpy(device):
    def update(x, j):
        x[j] += 10
        x[x > 12] *= 2
        return x

    before = qm.asarray(numbered(4, 2))
    found = update(qm.asarray(before), qm.asarray(NAMES["j"]))
    assert_matches(found, update(numbered(4, 2), NAMES["j"]))
    assert_matches(before, numbered(4, 2))


def test_an_assignment_reuses_a_buffer_that_nothing_else_sees(device):
    x, expected = qm.asarray(numbered(1000, 50)), numbered(1000, 50)
    counters = Counters()
    for target in (x, expected):
        target[[7, 1, 2]] = target[:3] + 1
    del target
    x.realize()
    assert counters.peak_bytes < expected.nbytes / 2
    assert_matches(x, expected)


def test_an_assignment_out_of_range_raises_and_changes_nothing(device):
    x = qm.asarray(numbered(3, 2))

    def write(x, indices):
        x[[0, 1], indices] = 0
        return x

    for call in (write, qm.jit(write)):
        with pytest.raises(IndexError, match="index 2 is out of range"):
            call(x, qm.asarray([0, 2]))
    assert_matches(x, numbered(3, 2))


def test_the_last_of_very_many_equal_indices_wins(device):
    indices = np.random.default_rng(0).integers(-5, 5, 70_001)
    found, expected = qm.zeros(11), np.zeros(11, np.float32)
    found[indices] = expected[indices] = numbered(indices.size)
    assert_matches(found, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_unsigned_indices_never_count_from_the_end(dtype, device):
    table, ids = numbered(251), np.random.default_rng(0).integers(0, 251, 1003).astype(dtype)
    take = qm.jit(lambda table, ids: table[ids.pad([(2, 0)], 7)])
    assert_matches(
        take(*map(qm.asarray, (table, ids))), table[np.pad(ids, (2, 0), constant_values=7)]
    )
    ids[500] = np.iinfo(dtype).max
    with pytest.raises(IndexError, match=str(ids[500])):
        take(*map(qm.asarray, (table, ids)))


@pytest.mark.parametrize("taken", [1031, 263, 2003])
def test_a_gather_within_the_rows_of_a_large_matrix(taken):
    x, ids = numbered(701, 1031), np.random.default_rng(0).integers(-1031, 1031, (701, taken))
    assert_matches(
        qm.take_along_axis(qm.asarray(x), qm.asarray(ids), axis=1), np.take_along_axis(x, ids, 1)
    )


def test_known_indices_are_checked_while_tracing():
    def write(x):
        x[[3]] = 0
        return x

    with pytest.raises(IndexError, match="assignment: index 3 is out of range"):
        qm.jit(write)(numbered(3))


def test_lists_lose_nothing():
    x = np.array([0.1, 0.2, 0.3])
    with Batch() as batch:
        for text in [
            "xp.isin(x, [0.1, 0.3])",
            "xp.isin([0.2], x)",
            "xp.searchsorted(x, [0.1, 0.2])",
            "xp.searchsorted([0.1, 0.2], x, side='right')",
            "x[[[], []]]",
            "xp.take(x, [])",
            "xp.repeat(x[:0], [])",
        ]:
            batch.same(text, x=x)
        written = qm.asarray(x)
        written[1:] = [0.7, 0.9]
        batch.expect("assignment", written, np.array([0.1, 0.7, 0.9]))
        batch.expect("sum", qm.scatter_add(qm.asarray(x), [0, 1, 2], [0.1] * 3), x + 0.1)
    small = qm.zeros(2, qm.uint8)
    with pytest.raises(qm.DTypeError, match="300"):
        small[:] = [1, 300]


def test_repeat_by_counts(device):
    with Batch() as batch:
        for counts, axis in [
            ("[0, 3, 0, 1, 0]", 1),
            ("[2]", 0),
            ("[0, 0]", 0),
            ("range(10)", None),
        ]:
            batch.same(f"xp.repeat(x, np.array({counts}), {axis})", x=numbered(2, 5))


@pytest.mark.parametrize(
    ("error", "text", "words"),
    [
        (IndexError, "x[:0, [3]]", "index 3 is out of range for axis 1 of size 3"),
        (IndexError, "qm.take(x[:0], [-4], 1)", "take: index -4"),
        (IndexError, "x[[True]]", r"mask of shape \(1,\) does not match shape \(2, 3\)"),
        (IndexError, "x[0, x > 1]", "too many"),
        (qm.ShapeError, "x[x > 1] = x[0]", "assignment"),
        (qm.ShapeError, "qm.cumulative_sum(x)", "say which with axis"),
        (qm.ShapeError, "qm.topk(x, 4)", "k is 4"),
        (qm.ShapeError, "qm.nonzero(x[0, 0])", "no axes"),
        (qm.ShapeError, "qm.searchsorted(x, 1)", "one axis"),
        (qm.ShapeError, "qm.repeat(x, [1, -1], 0)", "-1 is negative"),
        (qm.ShapeError, "qm.repeat(x, [1, 1], 1)", "do not fit"),
        (qm.ShapeError, "qm.repeat(x, [2**62, 2**62], 0)", "overflows"),
        (qm.ShapeError, "qm.scatter_add(x, [0], 1)", "same number of axes"),
        (qm.DTypeError, "qm.scatter_add(qm.arange(2), [0], 0.5)", "cannot add float32"),
        (qm.DTypeError, "qm.repeat(x, [1.0, 2.0], 0)", "integers"),
        (ValueError, "qm.searchsorted(x[0], 1, side='up')", "'left' or 'right'"),
        (RuntimeError, "qm.jit(lambda x: x[x > 0])(x)", "mask.*under jit or vmap; use `where`"),
        (RuntimeError, "qm.jit(qm.nonzero)(x)", "nonzero.*under jit"),
        (RuntimeError, "qm.jit(qm.unique_values)(x)", "unique.*under jit"),
        (RuntimeError, "qm.jit(qm.repeat)(x, qm.arange(6))", "repeat.*under jit"),
        (qm.RoleError, "square[square.T > 0]", "expected a"),
        (qm.RoleError, "square[square.T > 0] = 0", "expected a"),
        (qm.RoleError, "square[[0, 1]] = square.T", "expected b"),
    ],
)
def test_errors(error, text, words):
    x = qm.asarray(numbered(2, 3))
    with pytest.raises(error, match=words):
        exec(text, {"qm": qm, "x": x, "square": x[:, :2].named("a b")})


def test_roles():
    x = qm.asarray(numbered(2, 3, 4)).named("b t (h d)", h=2)
    assert qm.cumsum(x, "t").names == qm.sort(x, "t").names == x.names
    assert qm.topk(x, 2, "t").indices.names == qm.isin(x, [1]).names == x.names
    assert qm.searchsorted(qm.arange(3), x).names == x.names
    assert x[x[..., 0] > 4].names == ("_", "(h d)")
    with pytest.raises(qm.RoleError):
        qm.sort(x).expect("b t (h d)")
    written = qm.asarray(x)
    written[:, [0, 2]] = 0
    written[x > 5] = 1
    assert written.names == x.names


@pytest.mark.parametrize("target", ["cpu", "vulkan"])
def test_every_access_is_proven_in_bounds(target):
    x, indices = qm.asarray(normal(130, 11)), qm.asarray(np.arange(70))
    written = qm.asarray(x)
    written[indices] = 0
    results = [qm.cumsum(x, 0), qm.argsort(x, 0), qm.argsort(x), written]
    with symbolic.verify(timeout=20) as report:
        plan = qm.plan(*results, qm.scatter_add(x, indices[:, None], 1, 0), device=target)
    assert len(plan.kernels) >= 5
    assert report.proven > 0
    assert report.unchecked == []
