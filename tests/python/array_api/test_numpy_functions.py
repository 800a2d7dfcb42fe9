"""Functions that NumPy has under the same name, against NumPy."""

import numpy as np
import pytest
from support import Batch, assert_matches, normal, numbered

import quorem as qm

MODES = ["edge", "reflect", "symmetric", "wrap"]


def test_pad_modes(device):
    cases = [
        (numbered(19), (3, 18)),
        (numbered(3), (11, 7)),
        (numbered(2, 1, 5), ((2, 3), (2, 0), (0, 5))),
        (numbered(0, 3), ((0, 0), (1, 2))),
        (numbered(4, 9).T, ((1, 2),)),
    ]
    with Batch() as batch:
        for mode in MODES:
            for x, widths in cases:
                batch.same(f"xp.pad(x, {widths}, {mode!r})", x=x)


@pytest.mark.parametrize("mode", MODES)
def test_a_pad_of_any_width_is_a_view(mode):
    for size in range(1, 5):
        x = qm.arange(size).realize()
        for widths in [(0, 1), (size - 1, size), (size + 1, 0), (4 * size + 1, 3 * size)]:
            expected = np.pad(np.arange(size), widths, mode)
            cells = qm.index_map(qm.pad(x, widths, mode))
            assert [cells.at(k)[0] for k in range(len(expected))] == expected.tolist()


def test_views_and_products_take_dims_and_keep_roles():
    def function(xp, x):
        padded = [xp.pad(x, ((3, 2), (0, 1)), mode) for mode in MODES]
        parts = xp.array_split(x, 2)
        return [*padded, *parts, xp.diagonal(x, -1), xp.diff(x, axis=0), xp.einsum("ij,ik", x, x)]

    jitted = qm.jit(lambda x: function(qm, x), shapes=[(qm.Dim("n", 1, 9), 3)])
    for rows in (1, 2, 7):
        x = numbered(rows, 3)
        for found, expected in zip(jitted(qm.asarray(x)), function(np, x), strict=True):
            assert_matches(found, expected)
    named = qm.zeros((2, 3, 3)).named("b i j")
    assert qm.pad(named, 1, "edge").names == ("b", "i", "j")
    assert qm.diagonal(named, 0, 1, 2).names == ("b", "_")
    assert qm.einsum("xyz->zx", named).names == ("j", "b")


def test_manipulation(device):
    x = numbered(2, 3, 5)
    with Batch() as batch:
        for text in [
            "xp.swapaxes(x, 0, -1).ravel()",
            "xp.expand_dims(x, (0, -1, 2)).squeeze(0)",
            "x.flatten()",
            "xp.reshape(x, np.array([5, 6]))",
            "xp.pad(x[0], (1,), constant_values=(-7, 0.5))",
            "xp.pad(x[0], np.array([[1, 2], [3, 1]]), constant_values=((-1, -2), (-3, -4)))",
            "xp.pad(x[0], ((1,), (2,)), 'edge')",
            "xp.full((2, 5), x[1, 1]) + xp.full_like(x[0, 0], x.astype('int8').max())",
            "xp.arange(x.astype('int64')[0, 0, 3])",
            "xp.hstack([x, x[:, :1]])",
            "xp.hstack([x[0, 0], x[1, 1, 1]])",
            "xp.vstack([x[0, 0], x[1]])",
            "xp.concat(xp.split(x, 3, axis=1)[::-1], axis=2)",
            "xp.concat(xp.split(x, [1, 3, -1, 9], axis=-1), axis=2)",
            "xp.concat(xp.split(x, np.array([2]), axis=-1)[::-1], axis=2)",
            "xp.concat(xp.array_split(x, 3, axis=2)[::-1], axis=2)",
            "xp.concat(xp.array_split(x, 4)[::-1])",
            "xp.stack(xp.meshgrid(x[0, 0], x[1, 1, :2], x[0, :, 1]))",
            "xp.stack(xp.meshgrid(x[0, 0], x[1, 1, :2], indexing='ij'))",
            "x.diagonal(1, 2, 1)",
            "xp.diagonal(x, -1)",
            "xp.diagonal(x, 7)",
            "xp.trace(x, 1, 1, 2)",
            "xp.diag(x[0], 3)",
            "xp.diag(x[0, 0], -2) + xp.diag(x[1, 0], 2)",
            "xp.diff(x * x, 2)",
            "xp.diff(x, axis=0, prepend=np.float32(7), append=x)",
            "xp.diff(x, 9)",
            "xp.diff(x % 3 == 0)",
            "xp.count_nonzero(x % 3, axis=(0, 2), keepdims=True)",
        ]:
            batch.same(text, x=x)
        for k in (2**63 - 1, 10**30):
            batch.expect(k, qm.eye(3, 5, -k) + qm.tril(x, k) + qm.triu(x, k), x)
        batch.expect("flatten", qm.asarray(x).flatten(1).unsqueeze(0), x.reshape(1, 2, 15))
        for arguments in [((2, 1, 3),), (3, -1), ((2, 3), (2, 2))]:
            expected = np.lib.stride_tricks.sliding_window_view(x, *arguments)
            batch.expect(arguments, qm.sliding_window_view(x, *arguments), expected)
    assert qm.broadcast_shapes((2, 1), 3, ()) == (2, 3)


def test_elementwise_helpers(device):
    x = np.array([0, 1, 1 + 5e-6, 1.001, -2.345, 1e-9, np.inf, -np.inf, np.nan, 3e38], np.float32)
    big = np.array([2**62, 2**62 + 1, -(2**63), 1250, 1350])
    with Batch() as batch:
        for text in [
            "xp.isclose(x[:, None], x)",
            "xp.isclose(x[:, None], x, 0.01, 0, True)",
            "xp.nan_to_num(x)",
            "xp.nan_to_num(x, nan=3, posinf=4, neginf=5)",
            "xp.real(x) + xp.conj(x) + xp.imag(x)",
            "xp.round(big[3:], -2)",
            "xp.stack([*divmod(big, -7), *divmod(9, big)])",
            "xp.allclose(x, x)",
            "xp.allclose(x, x, equal_nan=True)",
            "xp.array_equal(x, x, equal_nan=True)",
            "xp.array_equal(x[:2], x[None, :2])",
        ]:
            batch.same(text, x=x, big=big)
        batch.same("xp.maximum([0.1, 0.7], y * [0.3, 0.2])", y=np.array([3.0, 2.0]))
        batch.same("x[:-1].round(2)", x=x, closeness={"ulps": 1})
        batch.same("x[:5].std(ddof=1)", x=x, closeness={"ulps": 4})
        batch.expect("no overflow", qm.round(x[-1:], 2), x[-1:])
        batch.expect("exact", qm.isclose(big[:, None], big, 0, 0), np.eye(5, dtype=bool))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_ranges(device, dtype):
    ends = [
        (0, 1, 11),
        (-1, 1, 21),
        (1e-30, 5, 3),
        (1e8, 1e8 + 64, 9),
        (3, -1e30, 1),
        (2, 2, 4),
        (0, 1, 0),
    ]
    with Batch() as batch:
        for start, stop, count in ends:
            for endpoint in (True, False):
                found = qm.linspace(start, stop, count, dtype=dtype, endpoint=endpoint)
                expected = np.linspace(start, stop, count, endpoint, dtype=dtype)
                batch.expect(
                    (start, stop, count), found, expected, ulps=1 if dtype == "float32" else 8
                )
        batch.expect("zero", qm.arange(-0.3, 1, 0.1, dtype=dtype)[3], np.zeros((), dtype))
        batch.same("xp.linspace(-3, 4, 5, dtype='int32')")


def test_float32_needs_no_float64_on_vulkan():
    x = qm.linspace(0.1, 0.9, 5, device="vulkan") + qm.arange(0, 0.05, 0.01, device="vulkan")
    names = [
        "log2",
        "log10",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "asinh",
        "acosh",
        "atanh",
    ]
    results = [getattr(qm, name)(x) for name in names]
    results += [getattr(qm, name)(x, 2) for name in ("atan2", "hypot", "logaddexp", "nextafter")]
    source = "".join(kernel.source for kernel in qm.plan(*results).kernels)
    assert "OpTypeFloat 32" in source
    assert "Float64" not in source


def test_products(device):
    arrays = {
        "a": numbered(2, 3, 5),
        "b": numbered(5, 3, 7),
        "v": numbered(5),
        "s": numbered(3, 3, 3),
    }
    with Batch() as batch:
        for text in [
            "xp.tensordot(a, b, 1)",
            "xp.tensordot(a, b, ((1, -1), (1, 0)))",
            "xp.tensordot(v, v, 0)",
            "xp.vecdot(a, v)",
            "xp.vecdot(a[:, :, :1], b[0], axis=-2)",
            "xp.dot(a, b.swapaxes(0, 1))",
            "a.dot(v)",
            "xp.dot(v[0], v)",
            "xp.outer(s[0], v)",
            "xp.einsum('ijk,kjl->li', a, b)",
            "xp.einsum('ijk, kjl, k', a, b, v)",
            "xp.einsum('Bja', a)",
            "xp.einsum('iii->i', s)",
            "xp.einsum('iji', s)",
            "xp.einsum('...k,k...->...', a, b[:, :, 0])",
            "xp.einsum('i...,...->...i', a, v)",
            "xp.einsum('ij,ij->i', a[0], a[1, :, :1])",
            "xp.einsum('i,->', v[:0], v[1])",
            "xp.einsum('ij,jk', a[0].astype('int8'), b[:, 0].astype('int8'))",
            "xp.einsum('ij,kj', a[0] > 9, a[1] % 5 == 2)",
        ]:
            batch.same(text, **arrays)
        letters = "abcdefghi"
        chain = ",".join(letters[k : k + 2] for k in (3, 0, 6, 1, 7, 4, 2, 5))
        factors = [normal(3, 3, seed=seed) for seed in range(8)]
        batch.expect(
            chain,
            qm.einsum(chain, *factors),
            np.einsum(chain, *factors, optimize=True),
            tolerance=1e-5,
        )


@pytest.mark.parametrize("count", [3, 9])
def test_einsum_multiplies_the_vector_first(count):
    matrix, vector = qm.asarray(normal(64, 64)), qm.asarray(normal(64))
    letters = "abcdefghij"[: count + 1]
    subscripts = ",".join(letters[k : k + 2] for k in range(count)) + f",{letters[-1]}"
    program = qm._core._program(qm.einsum(subscripts, *[matrix] * count, vector))
    assert "(64, 64)" in program
    assert "(64, 64, 64)" not in program


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("qm.einsum('ij,jk', x)", "subscripts for 2 operands, but got 1"),
        ("qm.einsum('i', x)", "names 1 axes of operand 0"),
        ("qm.einsum('i1', x)", "write letters"),
        ("qm.einsum('...i...', x)", "at most one '...'"),
        ("qm.einsum('ij,jk', x, x)", "gives 'j' the size 3, and in operand 1 the size 2"),
        ("qm.einsum('ii', x[:1])", "takes a diagonal by 'i'"),
        ("qm.einsum('ij->k', x)", "'k' in the result, but in no operand"),
        ("qm.einsum('ij->ii', x)", "'i' twice"),
        ("qm.einsum('...j->j', x)", "write '...' in the result"),
        ("qm.tensordot(x, x, 1)", "tensordot: axis 1 of shape .* must be equal"),
        ("qm.tensordot(x, x, 3)", "give from 0 to 2"),
        ("qm.vecdot(x, x[:, :1])", "vecdot: .* must be equal"),
        ("qm.vecdot(x, qm.zeros((4, 3)))", "vecdot: .* do not broadcast"),
        ("qm.pad(x, 1, 'mean')", "mode is 'constant', .* not 'mean'"),
        ("qm.pad(x, 1, 'edge', constant_values=1)", "goes with the mode 'constant'"),
        ("qm.pad(x[:0], 1, 'wrap')", "no cells to repeat"),
        ("qm.pad(x, 1, constant_values=(1, 2, 3))", "a pair for each of the 2 axes"),
        ("qm.pad(x, [(1, 1)] * 3, constant_values=(1, 2))", "pad: "),
        ("qm.full(4, x)", "full: "),
        ("qm.pad(x, -1, 'wrap')", "must not be negative"),
        ("qm.split(x, 2, axis=1)", "use array_split"),
        ("qm.array_split(x, 0)", "1 section or more"),
        ("qm.sliding_window_view(x, 4, 1)", "from 1 to 3"),
        ("qm.sliding_window_view(x, 1)", "one size for each axis"),
        ("qm.diagonal(x, 0, 1, -1)", "twice"),
        ("qm.diag(x[0], 2**40)", "overflows"),
        ("qm.diff(x, -1)", "must not be negative"),
        ("qm.linspace(0, 1, -1)", "linspace: .* negative"),
        ("qm.meshgrid(x)", "ravel it"),
        ("qm.flatten(x, 1, 0)", "earlier one first"),
        ("qm.expand_dims(x, (0, -4))", "twice"),
    ],
)
def test_bad_arguments(text, words):
    with pytest.raises(ValueError, match=words):
        eval(text, {"qm": qm, "x": qm.zeros((2, 3))})


def test_counting_and_locating(device):
    x = numbered(3, 7) % 3
    ids = np.array([5, 0, 2, 5, 5], np.uint8)
    with Batch() as batch:
        for text in [
            "xp.argwhere(x)",
            "xp.argwhere(x < 0)",
            "xp.argwhere(ids[0])",
            "xp.argwhere(ids[1])",
            "xp.flatnonzero(x.T)",
            "xp.bincount(ids)",
            "xp.bincount(ids > 0, minlength=3)",
            "xp.bincount(ids[:0], minlength=2)",
            "xp.bincount(ids[:0])",
            "xp.bincount(ids, weights, 4)",
        ]:
            batch.same(text, x=x, ids=ids, weights=np.arange(5) / 4)


def test_bincount_refuses_what_it_cannot_count():
    for arguments, error, words in [
        (([1, -1],), ValueError, "must not be negative, but one is -1"),
        (([1], None, -2), ValueError, "must not be negative, but one is -2"),
        (([[1]],), qm.ShapeError, "takes a vector"),
        (([1, 2], [1.0]), qm.ShapeError, "one for each cell"),
        (([0.5],), qm.DTypeError, "must be integers"),
        (([2**63 - 1],), qm.ShapeError, ""),
    ]:
        with pytest.raises(error, match=f"^bincount: .*{words}"):
            qm.bincount(*arguments)
    for function in (qm.bincount, qm.argwhere, qm.flatnonzero):
        with pytest.raises(RuntimeError, match=f"^{function.__name__}: .* under jit"):
            qm.jit(function)(qm.arange(3))


def test_kron_and_least_ranks(device):
    arrays = [numbered(2, 3, 2)[index] for index in (np.s_[1, 1, 1, ...], (1, 2), 1, ...)]
    with Batch() as batch:
        for x in arrays:
            for rank in (1, 2, 3):
                batch.same(f"xp.atleast_{rank}d(x)", x=x)
            batch.same("xp.kron(x, y)", x=x, y=numbered(3, 5))
        batch.same("xp.kron(x[:0], x)", x=arrays[2])


def test_axes_and_shifts_may_be_arrays():
    with Batch() as batch:
        for text in [
            "x.transpose(np.argsort([1, 2, 0]))",
            "xp.permute_dims(x, np.argsort([1, 2, 0]))",
            "x.reshape(np.array([5, 6]))",
            "xp.roll(x, np.array([1, 2]), np.array([0, 2]))",
        ]:
            batch.same(text, x=numbered(2, 3, 5))


def test_lists_beside_float64_are_not_rounded():
    with Batch() as batch:
        for text in [
            "xp.where(x > 0.15, x, [0.7, 0.8, 0.9])",
            "xp.clip(x, [0.1, 0.3, 0.1], [0.2, 0.4, 0.2])",
            "x == [0.1, 0.2, 0.3]",
            "xp.isclose([0.1, 0.2, 0.3], x, 0, 0)",
            "xp.concat([[0.7], x])",
            "xp.stack([x[0], 0.7])",
            "xp.outer(x, [0.7])",
            "xp.diff(x, prepend=[0.7])",
        ]:
            batch.same(text, x=np.array([0.1, 0.2, 0.3]))
