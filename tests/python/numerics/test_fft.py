"""`quorem.fft` against NumPy's, which is run in a wider dtype where accuracy is checked."""

import math

import numpy as np
import pytest
from complex_support import COMPLEX, assert_close, assert_same, drawn
from support import run_python

import quorem as qm
from quorem import _core


def relative_error(found, exact):
    return (
        np.linalg.norm(np.asarray(found) - exact)
        / np.linalg.norm(exact)
        / np.finfo(found.dtype).eps
    )


@pytest.mark.parametrize("dtype", COMPLEX)
@pytest.mark.parametrize("n", [*range(1, 18), 30, 64, 97, 143, 256, 360, 1000, 1009, 4096, 1 << 17])
def test_every_kind_of_length(n, dtype):
    z = drawn(*((3, n) if n < 5000 else (n,)), dtype=dtype)
    found = qm.fft.fft(qm.asarray(z))
    assert (found.shape, found.dtype) == (z.shape, dtype)
    assert relative_error(found, np.fft.fft(z.astype(np.clongdouble))) < 1 + math.log2(n) / 4


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("n", [1, 2, 9, 20, 34])
def test_each_transform(n):
    texts = [
        *("xp.fft.fft(x)", "xp.fft.ifft(z, norm='ortho')", "xp.fft.fft(z, 5, 0, 'forward')"),
        *("xp.fft.rfft(x)", "xp.fft.rfft(x.T, axis=0, norm='ortho')", "xp.fft.ihfft(x)"),
        *(f"xp.fft.irfft(z, {n})", f"xp.fft.irfft(z, {2 * n + 2}, norm='forward')"),
        f"xp.fft.hfft(z, {n})",
    ]
    z = drawn(3, n, dtype=np.complex64)
    assert_same(texts, z=z, x=z.real.copy())


def test_several_axes():
    texts = [
        *("xp.fft.fftn(z)", "xp.fft.ifftn(z, (8, -1), (0, 2))", "xp.fft.fft2(x, norm='ortho')"),
        *("xp.fft.rfftn(x, axes=(2, 1))", "xp.fft.irfftn(z)", "xp.fft.irfft2(z, (3, 7))"),
        *(
            "xp.fft.fftshift(z)",
            "xp.fft.ifftshift(z, 2)",
            "xp.fft.fft(z[:0])",
            "xp.fft.rfft(x[:0])",
        ),
        *("xp.fft.irfft(z[:0])", "xp.fft.fft(z[..., :0], 3)"),
    ]
    z = drawn(4, 6, 5)
    assert_same(texts, z=z, x=z.real.copy())


@pytest.mark.parametrize("shape", [(70, 4), (37, 16), (35, 256), (256, 50), (48, 129)])
def test_batches_in_either_axis(shape):
    z = drawn(*shape, dtype=np.complex64)
    assert_same(["xp.fft.fft(z)", "xp.fft.ifft(z, axis=0)", "xp.fft.rfft2(z.real)"], z=z)


def test_frequencies():
    for n in 1, 6, 7:
        assert_close(qm.fft.fftfreq(n, 0.3, dtype=qm.float64), np.fft.fftfreq(n, 0.3))
        assert_close(qm.fft.rfftfreq(n, d=2), np.fft.rfftfreq(n, 2).astype(np.float32))


def test_other_dtypes_take_single_precision():
    for dtype in qm.bool, qm.int64, qm.float16, qm.bfloat16:
        assert_close(qm.fft.rfft(qm.ones(4, dtype)), np.array([4, 0, 0], np.complex64))


def test_a_real_signal_has_exactly_real_ends():
    spectrum = np.asarray(qm.fft.rfft(qm.asarray(drawn(5, 48, dtype=np.float32))))
    assert not spectrum[:, [0, -1]].imag.any()


def test_a_filter_of_rows_is_one_kernel():
    z, gains = (
        qm.asarray(drawn(64, 256, dtype=np.complex64)),
        qm.asarray(drawn(256, dtype=np.float32)),
    )
    filtered = abs(qm.fft.ifft(qm.fft.fft(z) * gains))
    assert len(qm.plan(filtered).kernels) == 1
    assert_close(filtered, abs(np.fft.ifft(np.fft.fft(z.numpy()) * gains.numpy())))


def test_jit_with_sizes_that_vary():
    rows, length = qm.Dim("rows", 1, 9), qm.Dim("length", 1, 40)
    spectrum = qm.jit(lambda x: qm.fft.rfft(x, 24), shapes=[(rows, length)])
    for shape in (1, 24), (4, 7), (9, 40):
        x = drawn(*shape, dtype=np.float64)
        assert_close(spectrum(qm.asarray(x)), np.fft.rfft(x, 24))
    with pytest.raises(qm.ShapeError, match="fft: .*Dim; give the transform's length"):
        qm.jit(qm.fft.fft, shapes=[(length,)])(qm.ones(4))


def test_lengths_that_change_from_call_to_call():
    jitted = qm.jit(lambda z: qm.fft.fft(z))
    for rows, n in (2, 6), (3, 6), (4, 6), (5, 6), (5, 10), (5, 19), (6, 12):
        z = drawn(rows, n)
        assert_close(jitted(qm.asarray(z)), np.fft.fft(z))
        assert_close(qm.fft.ifft(qm.asarray(z)), np.fft.ifft(z))


def test_roles():
    x = qm.ones((2, 6)).named("batch time")
    assert qm.fft.rfft(x, axis="time").names == ("batch", "_")


def test_the_interpreter_agrees():
    z = drawn(2, 48)
    assert_close(_core._interpret(qm.fft.fft(qm.asarray(z))), np.fft.fft(z))


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("fft.fft(x, 0)", qm.ShapeError, "fft: .*length of 1 or more, not 0"),
        ("fft.ifft(x, -1)", qm.ShapeError, "ifft: .*not -1"),
        ("fft.fft(x[:, :0])", qm.ShapeError, "not 0"),
        ("fft.irfft(x[:, :1])", qm.ShapeError, "irfft: .*not 0"),
        ("fft.fft(x[0, 0])", qm.AxisError, "fft: .*no axes"),
        ("fft.fftn(x, (2,), (0, 1))", qm.ShapeError, "1 lengths for the axes"),
        ("fft.fftn(x, axes=(0, 0))", qm.ShapeError, "twice"),
        ("fft.rfftn(x, axes=())", qm.ShapeError, "no axis"),
        ("fft.rfft(x * 1j)", qm.DTypeError, "rfft: takes real numbers"),
        ("fft.fft(x, norm='both')", ValueError, "'backward', 'ortho' or 'forward'"),
        ("fft.fft(x, 2**62)", qm.ShapeError, "overflows"),
        ("fft.fft(x, 2**50)", MemoryError, "cannot allocate"),
        ("fft.fft(x, 2**50 + 1)", MemoryError, "cannot allocate"),
        ("fft.fftfreq(4, dtype='int32')", qm.DTypeError, "float dtype"),
    ],
)
def test_errors(text, error, words):
    with pytest.raises(error, match=words):
        eval(text, {"fft": qm.fft, "x": qm.ones((2, 3))})


def test_a_length_whose_tables_cannot_fit_is_refused_before_any_is_kept():
    script = """
import resource, quorem as qm
qm.fft.fft(qm.ones(67)).realize()
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
try:
    qm.fft.fft(qm.zeros(2**24 - 3))
except MemoryError:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before < 2**25)
"""
    run = run_python("-c", script)
    assert run.stdout == "True\n", run.stderr
