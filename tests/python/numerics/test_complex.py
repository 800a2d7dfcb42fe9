"""Complex tensors against NumPy and mpmath: values, promotion, transforms and interchange."""

import itertools
import pickle

import mpmath
import numpy as np
import pytest
from complex_support import COMPLEX, assert_close, assert_same, drawn

import quorem as qm
from quorem import _core

FUNCTIONS = [
    "sqrt",
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "asin",
    "acos",
    "atan",
    "asinh",
    "acosh",
    "atanh",
]

TEXTS = [
    *("z + w", "z - x", "x - z", "z * w", "x * z", "z / w", "z / x", "x / z", "-z", "2j * x + 1"),
    *("z**2", "z**-3", "z**7", "z**0", "z**0.5", "2**z", "z**w", "(2 + 1j) / z", "z * (k + 1)"),
    *("z.real", "z.imag", "z.conj()", "abs(z)", "xp.angle(z)", "xp.sign(z)", "xp.round(5 * z)"),
    *("z == z[:1]", "z != z.real", "z == 0", "xp.isclose(z, z + 1e-9j)", "xp.where(x > 0, z, 1j)"),
    *("z.sum()", "z.sum(0)", "z.mean(1)", "z.prod(1)", "z.prod()", "z.var(1)", "z.std()"),
    *("xp.cumsum(z, 1)", "xp.cumprod(z, 1)", "xp.cumprod(z, 0)", "xp.diff(z)", "z[:0].prod(0)"),
    *("z.any(0)", "xp.count_nonzero(z * (x > 0))", "z.astype(bool)", "xp.trace(z)"),
    *("z @ w.T", "x @ w.T", "z @ w[0]", "xp.vecdot(z, w)", "xp.einsum('ij,kj->ki', z, w)"),
    *("z.T", "z[::-1, 1::2]", "z.reshape(7, 3)[2:5]", "xp.pad(z, 1, constant_values=2j)"),
    *("xp.concat([z, x])", "xp.stack([z, w], -1)", "xp.roll(z, 2, 1)", "xp.tril(z)"),
    *("z[:, np.array([5, 0, 5])]", "xp.take(z, np.array([20, 3]))", "xp.kron(z[:2, :2], w)"),
    *("xp.sort(xp.round(z), 1)", "xp.argsort(xp.round(z), 0, stable=True)"),
    *("xp.isin(xp.round(z), xp.round(w[0]))", "xp.isin(xp.round(z), xp.round(xp.concat([w, -w])))"),
]


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("dtype", COMPLEX)
def test_ops_match_numpy(dtype):
    z, w = drawn(3, 7, dtype=dtype), drawn(3, 7, dtype=dtype, seed=1)
    assert_same(TEXTS, 16, z=z, w=w, x=w.real.copy(), k=np.arange(7, dtype=np.int8))


def test_long_rows_and_matrix_products():
    z, w = drawn(67, 301, dtype=np.complex64), drawn(301, 45, dtype=np.complex64)
    texts = ["z * z[0] + 1", "abs(z)", "z.T", "z @ w", "z.real @ w", "z.conj().mT @ z", "z.sum(1)"]
    assert_same(texts, z=z, w=w)
    names = [kernel.name for kernel in qm.plan(qm.asarray(z) @ qm.asarray(w)).kernels]
    assert not any(name.startswith("row") for name in names), names


@pytest.mark.parametrize("dtype", COMPLEX)
def test_functions_are_accurate_at_every_scale(dtype):
    limits = np.finfo(dtype)
    sizes = [limits.tiny * 4, 1e-12, 1e-3, 0.3, 0.999, 1, 1.7, 19, 88.9, 1e9, limits.max / 1.5]
    z = np.array([complex(s * a, -s * b) for a in sizes for b in sizes for s in (1, -1)], dtype)
    exact = {"log2": lambda x: mpmath.log(x, 2), "sign": mpmath.sign, "abs": abs}
    for name in [*FUNCTIONS, "sign", "abs"]:
        found = np.asarray(getattr(qm, name)(qm.asarray(z)))
        # mpmath would take hours to reduce an angle of 1e308.
        limit = np.inf if name[0] == "a" or name[:3] in ("log", "sqr", "sig") else 100
        for x, y in zip(z.tolist(), found.tolist(), strict=True):
            if max(abs(x.real), abs(x.imag)) > limit:
                continue
            with mpmath.workprec(1200 if name[0] == "a" else 80):
                right = (exact.get(name) or getattr(mpmath, name))(mpmath.mpc(x))
            if max(abs(right.real), abs(right.imag)) < limits.max:
                error = abs(right - y) / max(abs(right), float(limits.tiny))
                assert error < 6 * limits.eps, (name, x, y)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_special_values_and_branch_cuts(dtype):
    parts = [0.0, -0.0, 0.5, -1, 1, 2, -2, np.inf, -np.inf, np.nan]
    z = np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)
    # NumPy's expm1 and log1p are plain formulas, with no special cases.
    for name in sorted({*FUNCTIONS} - {"expm1", "log1p"}):
        found = np.asarray(getattr(qm, name)(qm.asarray(z)))
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(z)
        for x, ours, theirs in zip(z, found, expected, strict=True):
            for a, b in (ours.real, theirs.real), (ours.imag, theirs.imag):
                # C leaves some signs open where a part is not finite.
                if not np.isfinite(x):
                    a, b = (a, b) if b != 0 and not np.isnan(theirs) else (abs(a), abs(b))
                assert np.isclose(a, b, 1e-5, 0, True), (name, x, ours, theirs)
                assert np.isnan(b) or np.signbit(a) == np.signbit(b), (name, x, ours, theirs)
    large = np.finfo(dtype).max
    assert np.isnan(qm.atanh(qm.asarray(np.array(complex(np.nan, large), dtype))).item().imag)
    assert str(qm.tanh(qm.asarray(complex(np.inf, 2), dtype)).item()) == "(1+0j)"
    assert str(qm.expm1(qm.asarray(complex(-0.0, 0), dtype)).item()) == "0j"
    assert_same(["xp.isnan(z)", "xp.isinf(z)", "xp.isfinite(z)", "xp.nan_to_num(z).imag"], z=z)
    np.testing.assert_array_equal(np.isnan(qm.sort(qm.asarray(z))), np.isnan(np.sort(z)))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_division_does_not_overflow_early(dtype):
    limits = np.finfo(dtype)
    sizes = [float(each) for each in (limits.smallest_subnormal * 64, limits.tiny, 3, limits.max)]
    numbers = [complex(a, -b * 0.75) for a in sizes for b in sizes]
    pairs = np.array(list(itertools.product(numbers, numbers)), dtype)
    found = (qm.asarray(pairs[:, 0]) / qm.asarray(pairs[:, 1])).tolist()
    for (x, y), ours in zip(pairs.tolist(), found, strict=True):
        right = mpmath.mpc(x) / mpmath.mpc(y)
        if abs(right) < limits.max:
            assert abs(right - ours) <= 3 * limits.eps * max(abs(right), limits.tiny), (x, y)
    assert (qm.asarray([1 - 2j], dtype) / 0j).tolist() == [complex(np.inf, -np.inf)]
    assert (qm.asarray([complex(np.inf, 1)], dtype) * 2).tolist() == [complex(np.inf, 2)]


def test_promotion():
    assert qm.asarray([1, 2j]).dtype == qm.asarray(1j).dtype == qm.complex64
    for dtype, expected in (qm.int64, "64"), (qm.bfloat16, "64"), (qm.float64, "128"):
        x = qm.ones(2, dtype)
        for z in x * 1j, x + qm.ones(2, qm.complex64), qm.complex(x, x), qm.where(x, x, [1j, 2]):
            assert z.dtype == qm.result_type(x, 1j) == f"complex{expected}"
    assert (qm.ones(1, qm.float64) * (0.1 + 0.2j)).item() == 0.1 + 0.2j
    assert (qm.ones(1, qm.complex128) * [0.1]).item() == 0.1
    assert qm.can_cast(qm.float32, qm.complex64) and not qm.can_cast(qm.float64, qm.complex64)
    assert qm.finfo(qm.complex128).dtype == qm.float64
    assert_close(qm.linspace(1j, 2 - 3j, 5, dtype=qm.complex128), np.linspace(1j, 2 - 3j, 5))
    assert qm.unique_values(qm.asarray([1j, 2, 1j, -1j])).tolist() == [-1j, 1j, 2]


@pytest.mark.parametrize(
    "text",
    [
        *("z < z", "z // 2", "z % 2", "z & z", "qm.maximum(z, 0)", "qm.floor(z)", "qm.erf(z)"),
        *(
            "z.max()",
            "z.argmin()",
            "qm.topk(z, 1)",
            "z.clip(0, 1)",
            "qm.signbit(z)",
            "qm.median(z)",
        ),
        *("qm.atan2(z, z)", "z.astype(qm.float32)", "qm.bitcast(z, qm.int64)", "qm.complex(z, z)"),
        *("qm.searchsorted(z, z)", "qm.nn.relu(z)", "qm.nn.softmax(z, 0)", "qm.arange(2j)"),
        *("qm.full(2, 1j, qm.float32)", "qm.asarray([1j], qm.float32)", "z.real.__iadd__(z)"),
        *("qm.asarray(np.ones(2, complex), qm.int32)", "qm.asarray([1j], qm.int32)"),
        *("qm.grad(qm.sum)(z)", "qm.jacrev(qm.exp)(z)", "qm.jacfwd(qm.exp)(z)"),
    ],
)
def test_what_needs_real_numbers_refuses(text):
    with pytest.raises(qm.DTypeError, match="complex|real"):
        eval(text, {"qm": qm, "np": np, "z": qm.asarray([1 + 2j, 3])})


@pytest.mark.usefixtures("device")
def test_assignment():
    array = drawn(5, 9, dtype=np.complex64)
    z = qm.asarray(array)
    for computed in False, True:
        for key, value in (
            (np.s_[1, ::2], 2j),
            (np.s_[:, [4, 0]], array[:, :2] * 3),
            (array.real > 1, 0),
        ):
            z = z * 2 if computed else z.realize()
            array = array * 2 if computed else array
            z[key] = array[key] = value
            assert_close(z, array)
    x = qm.zeros(3)
    with pytest.raises(qm.DTypeError, match="complex"):
        x[0] = 1j


def test_a_gradient_is_the_direction_of_steepest_ascent():
    """PyTorch's convention: the derivative by the real part, plus i times that by the other."""
    z = drawn(4)
    assert_close(qm.grad(lambda z: qm.sum(abs(z) ** 2))(qm.asarray(z)), 2 * z)
    assert_close(qm.grad(lambda z: qm.sum((z * (2 + 3j)).real))(qm.asarray(z)), 0 * z + (2 - 3j))
    assert_close(qm.jvp(qm.sin, [qm.asarray(z)], [qm.asarray(z * 1j)])[1], np.cos(z) * z * 1j)
    assert_close(
        qm.jacfwd(lambda x: qm.exp(1j * x))(qm.asarray(z.real)), np.diag(1j * np.exp(1j * z.real))
    )


@pytest.mark.usefixtures("device")
def test_loops_and_branches():
    c = drawn(40, dtype=np.complex64) / 4

    def orbit(c):
        return qm.scan(lambda z, step: (z * z + c * step, z), c * 0, qm.arange(5) * 0.25j)

    rows = [c * 0]
    for step in range(5):
        rows.append(rows[-1] ** 2 + c * np.complex64(step * 0.25j))
    last, stacked = qm.jit(orbit)(qm.asarray(c))
    assert_close(last, rows[-1])
    assert_close(stacked, np.stack(rows[:-1]))

    def shrink(z):
        _, z = qm.while_loop(lambda s: abs(s[1]) > 0.1, lambda s: (s[0] + 1, s[1] * 0.5j), (0, z))
        return qm.cond(z.real > 0, lambda: z, lambda: -z)

    expected = c.copy()
    while (is_large := abs(expected) > 0.1).any():
        expected[is_large] *= 0.5j
    assert_close(qm.vmap(shrink)(qm.asarray(c)), expected * np.sign(expected.real))


def test_an_elementwise_loop_is_one_kernel():
    def orbit(c):
        return abs(qm.fori_loop(0, 50, lambda _, z: z * z + c, c))

    assert sum("loop" in k.name for k in qm.plan(orbit(qm.asarray(drawn(99)))).kernels) == 1


def test_sizes_that_vary():
    products = qm.jit(lambda z: (z.prod(), qm.cumprod(z), z.mean()), shapes=[(qm.Dim("n", 1, 11),)])
    for n in 1, 6, 11:
        z = drawn(n)
        for found, expected in zip(
            products(qm.asarray(z)), (z.prod(), z.cumprod(), z.mean()), strict=True
        ):
            assert_close(found, expected)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_interchange(dtype, tmp_path):
    array = drawn(4, 6, dtype=dtype)
    z = qm.asarray(array)
    assert_close(np.from_dlpack(z), array, ulps=0)
    assert_close(qm.from_dlpack(array.T[::2]) * 1, array.T[::2], ulps=0)
    assert_close(qm.asarray(array.astype(dtype.newbyteorder())), array, ulps=0)
    assert_close(pickle.loads(pickle.dumps(z)), array, ulps=0)
    assert_close(_core._interpret(z.T * z.T), array.T * array.T)
    assert (z.tolist(), complex(z[1, 2])) == (array.tolist(), array[1, 2])
    # NumPy aligns a complex number only as its parts.
    shifted = array.view(array.real.dtype).ravel()[1:-1].view(dtype)
    assert_close(qm.asarray(shifted, copy=False) + 1, shifted + 1)

    path = tmp_path / "z.safetensors"
    if dtype == np.complex64:
        qm.save(path, {"z": z})
        assert_close(qm.load(path)["z"], array, ulps=0)
    else:
        with pytest.raises(qm.DTypeError, match="no type for 'z'.*complex128"):
            qm.save(path, {"z": z})
        assert not list(tmp_path.iterdir())


def test_debug_nans_blames_a_complex_op():
    with (
        pytest.raises(FloatingPointError, match=r"divide\(0.0\+0.0j, 0.0\+0.0j\)"),
        qm.debug_nans(),
    ):
        z = qm.asarray([1j, 0j])
        abs(qm.fft.fft(z / z)).realize()
    with (
        pytest.raises(FloatingPointError, match="inv: an element of solve is nan"),
        qm.debug_nans(),
    ):
        qm.linalg.inv(qm.ones((2, 2))).sum().realize()
