"""`quorem.linalg` against NumPy's, and against the equations that define each factorisation."""

import textwrap

import numpy as np
import pytest
from complex_support import assert_close, assert_same, drawn
from support import run_python

import quorem as qm
from quorem import _core, linalg

DTYPES = [np.float32, np.float64, np.complex64, np.complex128]


def adjoint(a):
    return np.conj(np.asarray(a)).mT


def square(*shape, dtype=np.float64):
    """Well conditioned, though not so that no rows are exchanged."""
    return (drawn(*shape, dtype=dtype) + 3 * np.eye(shape[-1], dtype=dtype))[..., ::-1, :].copy()


@pytest.mark.parametrize("dtype", DTYPES)
def test_matches_numpy(dtype):
    a, tall = square(2, 5, 5, dtype=dtype), drawn(2, 7, 3, dtype=dtype)
    # Only one triangle is read, so the other may hold anything.
    lower = np.where(np.tri(5), a @ adjoint(a), np.nan).astype(dtype)
    texts = [
        *(
            "solve(a, b)",
            "solve(a, b[0, 0, :, 0])",
            "solve(a[0], b)",
            "solve(a, b[0, 0])",
            "inv(a)",
        ),
        *(
            "det(a)",
            "slogdet(a).sign",
            "slogdet(a).logabsdet",
            "cholesky(lower)",
            "eigvalsh(lower)",
        ),
        *("cholesky(lower.mT, upper=True)", "svdvals(tall)", "svdvals(tall.mT)", "pinv(tall)"),
        *("pinv(tall.mT)", "pinv(a, rtol=0.5)", "pinv(a, rtol=1.0)", "matrix_rank(tall @ tall.mT)"),
        *("matrix_rank(a, rtol=np.array([0.5, 0.9]))", "matrix_power(a, 5)", "matrix_power(a, -2)"),
        *("matrix_power(a, 0)", "cross(tall, tall[0, ::-1])", "diagonal(b, offset=-1)", "trace(b)"),
        *("lstsq(tall[0], tall[1])[0]", "lstsq(tall[0], tall[1])[1]", "lstsq(tall[0], tall[1])[3]"),
        *(
            "lstsq(tall[0].T, b[0, 0, 0])[0]",
            "norm(b)",
            "norm(b, 1, 2)",
            "norm(b, 2, (2, 0), True)",
        ),
        *(
            f"matrix_norm(tall, ord={each})"
            for each in ["'fro'", "'nuc'", "1", "-1", "2", "-2", "np.inf", "-np.inf"]
        ),
    ]
    arrays = {"a": a, "lower": lower, "tall": tall, "b": drawn(3, 1, 5, 3, dtype=dtype)}
    assert_same([f"xp.linalg.{text}" for text in texts], 100, **arrays)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "shape", [(2, 6, 6), (2, 41, 9), (9, 41), (1, 1), (3, 0), (0, 3), (0, 2, 2)]
)
def test_qr_and_svd(shape, dtype):
    a = drawn(*shape, dtype=dtype)

    def assert_orthonormal(columns):
        products = adjoint(columns) @ np.asarray(columns)
        assert_close(products, np.eye(products.shape[-1], dtype=dtype) + 0 * products, ulps=50)

    for mode in "reduced", "complete":
        q, r = linalg.qr(qm.asarray(a), mode=mode)
        assert_close(r, np.linalg.qr(a, mode).R, ulps=100)
        assert_close(q @ r, a, ulps=50)
        assert_orthonormal(q)
        u, s, vh = linalg.svd(qm.asarray(a), full_matrices=mode == "complete")
        right = np.linalg.svd(a, full_matrices=mode == "complete")
        assert (u.shape, vh.shape) == (right.U.shape, right.Vh.shape)
        assert_close(s, right.S, ulps=50)
        rank = s.shape[-1]
        assert_close(u[..., :rank] * s[..., None, :] @ vh[..., :rank, :], a, ulps=100)
        assert_orthonormal(u)
        assert_orthonormal(vh.mH)


@pytest.mark.parametrize("dtype", DTYPES)
def test_eigenvectors(dtype):
    a = drawn(3, 37, 37, dtype=dtype)
    for function, matrix in (linalg.eig, a), (linalg.eigh, a + adjoint(a)):
        values, vectors = map(np.asarray, function(qm.asarray(matrix)))
        assert_close(matrix @ vectors, vectors * values[:, None], ulps=400)
        assert_close(np.linalg.norm(vectors, axis=1), np.ones((3, 37), a.real.dtype), ulps=50)
    assert_close(values, np.linalg.eigvalsh(matrix), ulps=50)
    found = np.asarray(linalg.eigvals(qm.asarray(a)))
    distances = abs(found[:, None] - np.linalg.eigvals(a)[..., None])
    assert max(distances.min(1).max(), distances.min(2).max()) < 2000 * np.finfo(dtype).eps


@pytest.mark.parametrize("upper", [False, True])
def test_triangular_systems(upper):
    a, b = square(2, 6, 6, dtype=complex)[:, ::-1], drawn(3, 2, 6, 4)
    triangle = (np.triu if upper else np.tril)(a)
    given = qm.asarray(np.where(triangle == 0, np.nan, a))
    assert_close(
        linalg.solve_triangular(given, b, upper=upper), np.linalg.solve(triangle, b), ulps=50
    )


def test_dtypes_and_empty_matrices():
    assert_close(linalg.det(qm.asarray([[1, 2], [3, 4]])), np.float32(-2), ulps=1)
    assert linalg.inv(qm.eye(2, dtype=qm.bfloat16)).dtype == qm.bfloat16
    assert linalg.solve(qm.eye(2), qm.ones(2, qm.complex128)).dtype == qm.complex128
    assert linalg.matrix_power(qm.asarray([[1, 1], [1, 0]]), 90)[0, 1].item() == 2880067194370816120
    texts = ["det(e)", "slogdet(e)[1]", "inv(e)", "eigvalsh(e)", "pinv(wide)", "matrix_rank(wide)"]
    texts += ["lstsq(wide, wide[:, :2])[0]", "cholesky(e)", "matrix_norm(wide, ord=2)"]
    assert_same([f"xp.linalg.{text}" for text in texts], e=np.ones((2, 0, 0)), wide=np.ones((0, 3)))


def test_a_determinant_does_not_overflow_on_the_way():
    a = qm.diag(qm.asarray([1e30, 1e30, -1e-30, 1e-30]))
    assert linalg.det(a).item() == pytest.approx(-1, 1e-6)
    assert linalg.slogdet(qm.eye(200) * 1e10).logabsdet.item() == pytest.approx(2000 * np.log(10))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_a_matrix_that_is_not_finite_gives_nan_and_spares_the_others(bad, dtype):
    a = np.stack([np.eye(40, dtype=dtype)] * 3)
    a[1, 30, 2] = bad
    for name in [
        "inv",
        "det",
        "slogdet",
        "cholesky",
        "qr",
        "svd",
        "svdvals",
        "eigh",
        "eigvalsh",
        "eig",
        "eigvals",
        "pinv",
    ]:
        found = getattr(linalg, name)(qm.asarray(a))
        for result in map(np.asarray, found if isinstance(found, tuple) else [found]):
            assert np.isnan(result[1]).all() and np.isfinite(result[::2]).all(), name
    assert linalg.matrix_rank(qm.asarray(a)).tolist() == [40, 0, 40]


def test_singular_matrices():
    a = qm.asarray([[1.0, 2.0], [2.0, 4.0]], qm.float64)
    for result in linalg.inv(a), linalg.solve(a, a[0]), linalg.cholesky(-a):
        assert qm.isnan(result).all()
    assert [x.item() for x in (linalg.det(a), *linalg.slogdet(a))] == [0, 0, -np.inf]
    solution, residuals, rank, _ = linalg.lstsq(a, qm.asarray([1.0, 0.0]))
    assert_close(solution, np.array([0.04, 0.08]))
    assert (residuals.item(), rank.item()) == (pytest.approx(0.8), 1)
    assert_close(qm.grad(linalg.det)(a), np.array([[4.0, -2], [-2, 1]]))
    assert not qm.grad(linalg.det)(qm.zeros((3, 3))).any()


def test_gradients_where_values_repeat():
    identity = qm.eye(3, dtype=qm.float64)
    for function in linalg.eigvalsh, lambda a: linalg.eigh(a)[0], lambda a: linalg.svd(a).S:
        assert_close(qm.grad(lambda a: function(a).sum())(identity), np.eye(3))  # noqa: B023
    weights = drawn(3, 3, dtype=np.float64)
    assert_close(qm.grad(lambda a: (linalg.pinv(a) * weights).sum())(identity), -weights)
    # Those vectors have no derivative, and a finite gradient would be a wrong one.
    assert not qm.isfinite(qm.grad(lambda a: (linalg.eigh(a)[1] * weights).sum())(identity)).all()


def test_under_transforms():
    a, b = square(4, 3, 3), drawn(4, 3, dtype=np.float64)
    x, y = qm.asarray(a), qm.asarray(b)
    right = np.linalg.solve(a, b[..., None])[..., 0]
    assert_close(qm.jit(qm.vmap(linalg.solve))(x, y), right, ulps=50)
    assert_close(qm.vmap(lambda b: linalg.solve(x[0], b))(y), np.linalg.solve(a[0], b.T).T, ulps=50)
    # A captured matrix is frozen, if the plan can freeze anything.
    assert_close(
        qm.jit(lambda b: linalg.inv(x * 2) @ b)(y[0]), np.linalg.inv(a * 2) @ b[0], ulps=50
    )
    assert_close(_core._interpret(linalg.inv(x * 1j)), np.linalg.inv(a * 1j), ulps=50)

    last, determinants = qm.scan(lambda v, m: (linalg.solve(m, v), linalg.det(m @ x[0])), y[0], x)
    assert_close(last, np.linalg.solve(a[0] @ a[1] @ a[2] @ a[3], b[0]), ulps=500)
    assert_close(determinants, np.linalg.det(a @ a[0]), ulps=100)
    assert linalg.inv(x.named("batch row column")).names == ("batch", "_", "_")


def test_sizes_that_vary():
    n = qm.Dim("n", 1, 20)
    declared = qm.jit(lambda a: linalg.eigh(a @ a.T)[0] + linalg.solve(a, a[0]), shapes=[(n, n)])
    guessed = qm.jit(lambda a: linalg.svd(a, full_matrices=False).S)
    for size in 2, 7, 3, 4, 20:
        a = square(size, size)
        right = np.linalg.eigvalsh(a @ a.T) + np.linalg.solve(a, a[0])
        assert_close(declared(qm.asarray(a)), right, ulps=100)
        assert_close(guessed(qm.asarray(a[:5])), np.linalg.svdvals(a[:5]), ulps=50)
        assert_close(linalg.qr(qm.asarray(a[:, :3])).R, np.linalg.qr(a[:, :3]).R, ulps=50)


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("linalg.inv(x)", qm.ShapeError, r"inv: takes square matrices .* \(2, 3\)"),
        ("linalg.svd(x[0])", qm.ShapeError, "svd: takes matrices"),
        ("linalg.solve(qm.eye(3), x)", qm.ShapeError, "solve: .*a row for each of the 3"),
        (
            "linalg.solve(qm.ones((2, 2, 2)), qm.ones((3, 2, 2)))",
            qm.ShapeError,
            "solve: .*broadcast",
        ),
        ("linalg.cross(x, x, axis=0)", qm.ShapeError, "3 elements"),
        ("linalg.qr(x, mode='r')", ValueError, "'reduced' or 'complete'"),
        ("linalg.matrix_norm(x, ord=3)", ValueError, "matrix_norm: .*'nuc'"),
        ("linalg.norm(x[0], 'fro')", qm.ShapeError, "for two axes"),
        ("linalg.eigh(qm.zeros((10**5, 10**5)))", qm.ShapeError, "limit of 20000"),
        ("linalg.pinv(x.to_device('vulkan'))", qm.DeviceError, r"pinv: .*to_device\('cpu'\)"),
        ("qm.export(path / 'f.c', linalg.det, qm.eye(2))", ValueError, "det calls LAPACK"),
        ("qm.export(path / 'f.json', linalg.det, qm.eye(2))", qm.DeviceError, "det calls LAPACK"),
    ],
)
def test_errors(text, error, words, tmp_path):
    with pytest.raises(error, match=words):
        eval(text, {"qm": qm, "linalg": linalg, "x": qm.ones((2, 3)), "path": tmp_path})
    assert not list(tmp_path.iterdir())


def test_threads_forks_and_ctrl_c():
    script = """
        import os, signal, threading, time, warnings
        import numpy as np, quorem as qm
        warnings.simplefilter("ignore", DeprecationWarning)
        a = np.random.default_rng(0).normal(size=(200, 200)) + 30 * np.eye(200)

        def is_inverted():
            return abs(qm.linalg.inv(qm.asarray(a)) @ a - qm.eye(200)).max().item() < 1e-12

        answers = [is_inverted()]
        threads = [
            threading.Thread(target=lambda: answers.extend(is_inverted() for _ in range(15)))
            for _ in range(2)
        ]
        for thread in threads:
            thread.start()
        for _ in range(3):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(not is_inverted())
            assert os.waitpid(child, 0)[1] == 0
        for thread in threads:
            thread.join()
        assert answers == [True] * 31

        values = qm.linalg.eigvals(qm.asarray(a[:40, :40]).expand(5000, 40, 40))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            values.realize()
        except KeyboardInterrupt:
            print(values.is_realized, is_inverted())
    """
    result = run_python("-c", textwrap.dedent(script))
    assert result.stdout == "False True\n", result.stderr


def test_the_systems_lapack_serves_without_the_package():
    script = """
        import ctypes.util, sys
        sys.modules["scipy_openblas32"] = None
        import quorem as qm
        is_there = any(map(ctypes.util.find_library, ["openblas", "lapack"]))
        try:
            assert qm.linalg.solve([[4.0, 2], [2, 5]], [8.0, 12]).tolist() == [1, 2]
            assert "libscipy_openblas.so" not in open("/proc/self/maps").read()
        except qm.DeviceError as error:
            assert not is_there and "apt-get install" in str(error)
    """
    run = run_python("-c", textwrap.dedent(script))
    assert run.returncode == 0, run.stderr


def test_a_trace_shows_the_work_around_a_factorisation():
    a = qm.asarray(square(5, dtype=np.complex128))
    with qm.viz.trace() as trace:
        found = abs(linalg.inv(qm.fft.fft(a))).numpy()
    assert_close(found, abs(np.linalg.inv(np.fft.fft(a))))
    assert "fft" in trace.text()
    assert "inv" in trace.html()


def test_a_negative_rcond_is_the_precision_as_in_numpy():
    a, b = np.diag([1.0, 1e-20, 0.0]), np.ones(3)
    solution, _, rank, _ = np.linalg.lstsq(a, b, rcond=-1)
    found = qm.linalg.lstsq(a, b, rcond=-1)
    assert (found.solution.tolist(), found.rank.item()) == (solution.tolist(), rank)


def test_the_extensions_own_forms_of_vector_norm_and_outer():
    x = qm.asarray([[3.0, -4.0], [1.0, 2.0]])
    assert qm.linalg.vector_norm(x, 1).item() == 10  # PyTorch takes ord second.
    assert qm.linalg.vector_norm(x, 1, 0, True).tolist() == [[4, 6]]
    assert qm.linalg.vector_norm(x, axis=1, ord=qm.inf).tolist() == [4, 2]
    with pytest.raises(qm.ShapeError, match="outer: takes vectors"):
        qm.linalg.outer(x, x[0])
