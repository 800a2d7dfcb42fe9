"""Code as NumPy's users write it gives NumPy's results, also under the transforms."""

import warnings

import numpy as np
import pytest
import spellings
from spellings import SMOOTH, assert_same, computed, evaluate, tensors_of, values_in

import quorem as qm


def _each(template, names):
    return ", ".join(template.format(name) for name in names.split())


_METHODS = "linear lower higher nearest midpoint"

#: Their shapes do not depend on values.
STATIC = [
    _each("xp.{}(x / 3)", "absolute arccos arcsin arcsinh arctan arctanh around conjugate fix"),
    "xp.arccosh(x * x + 1), xp.arctan2(x, v), xp.power(abs(x), y), "
    "xp.mod(x, y), xp.true_divide(i, 4)",
    "xp.bitwise_not(i), xp.invert(mask), xp.left_shift(i, 2), "
    "xp.right_shift(i, 1), xp.divmod(i, j)",
    _each("xp.{}(x)", "cbrt deg2rad degrees exp2 fabs modf rad2deg radians rint sinc"),
    _each("xp.{}(edge)", "cbrt exp2 fabs iscomplex isneginf isposinf isreal modf rint"),
    _each("xp.{}(i)", "cbrt deg2rad exp2 fabs isposinf modf rint") + ", xp.sinc(edge[4:6])",
    _each("xp.{}(h)", "cbrt deg2rad exp2 rint") + ", xp.cbrt(d), xp.exp2(d), xp.sinc(d)",
    _each("xp.{}(x, v)", "float_power fmax fmin fmod heaviside logaddexp2").replace(
        "r(x", "r(abs(x)"
    ),
    _each("xp.{}(edge[:, None], edge)", "fmax fmin fmod heaviside logaddexp2"),
    _each("xp.{}(i, j)", "fmax fmod gcd lcm")
    + ", xp.gcd(octets, 12), xp.fmod(-7, j), xp.lcm(i, 0)",
    "xp.ldexp(x, i), xp.ldexp(edge * 1e-38, 240), "
    "xp.ldexp(edge, -400), xp.float_power(j, 0.1 * 20)",
    "xp.signbit(xp.fmod(edge[2:-2], 1)), xp.signbit(xp.cbrt(edge[1:-1]))",
    "xp.inner(x, t), xp.inner(s, v), xp.inner(v, w), "
    "xp.vdot(x, y), xp.polyval(u, x), xp.polyval(k, 2)",
    "xp.unwrap(3 * x), xp.unwrap(x, axis=0, period=2), xp.unwrap(3 * v, 5)",
    "xp.array_equiv(k, xp.stack([k, k])), xp.array_equiv(k, i), xp.array_equiv(i, j)",
    # Making tensors.
    "xp.array([1, 2]), xp.array([[1.5]], ndmin=3), xp.array(x), xp.array(i, dtype=xp.single)",
    "xp.array([u, u]), xp.array([s, s]), xp.array(True), xp.asanyarray(i), xp.ascontiguousarray(s)",
    "xp.copy(x), xp.identity(3), xp.identity(2, int), xp.tri(3), xp.tri(2, 4, 1, dtype=bool)",
    "xp.logspace(0, 2, 5), xp.logspace(1, 3, num=4, base=2, endpoint=False), xp.geomspace(1, 8, 4)",
    _each("xp.{0}(7), xp.{0}(1)", "bartlett blackman hamming hanning") + ", xp.kaiser(6, 3)",
    "xp.indices((2, 3)), xp.fromfunction(lambda a, b: a - 2 * b, (2, 3)), x[xp.ix_([2, 0], k)]",
    "xp.fromiter(range(4), xp.short), "
    "xp.frombuffer(b'abcd', xp.ubyte, offset=1), xp.diag_indices(3)",
    "xp.triu_indices(3), xp.tril_indices(3, k=-1, m=4), xp.vander(u), xp.vander(k, 3, True)",
    "xp.mgrid[:2, 1:4], xp.mgrid[0:1:5j], xp.ogrid[:2, :3], x[xp.s_[1:, ::2]]",
    "xp.r_[u, 0, v], xp.r_[1:4, 7], xp.r_[0.5, k], xp.r_[x, y], "
    "xp.c_[u, x], xp.c_[k, k], xp.r_[1, 2]",
    "xp.linspace(0, 1, 5, False), xp.linspace(0, 1, 5, retstep=True), xp.arange(1, 7, 2, xp.half)",
    "xp.arange(stop=4), xp.arange(start=1, stop=4), xp.eye(2, 3, 1, int), xp.eye(N=2, M=3)",
    "xp.zeros((2, 3), order='F'), xp.ones_like(a=i, subok=False), xp.full(shape=2, fill_value=3)",
    "xp.float32(2.5), xp.int8([1, 2]), xp.double(x), xp.half(0.1), xp.bool_(2)",
    _each("xp.zeros(1, xp.{})", "byte int_ intc intp long short ubyte uint"),
    "xp.promote_types('int8', 'uint8') == xp.dtype('int16'), isinstance(x, xp.ndarray)",
    _each(
        "xp.issubdtype(x.dtype, xp.{0}), xp.issubdtype(octets.dtype, xp.{0})",
        "complexfloating floating inexact integer number signedinteger unsignedinteger float32",
    ),
    "xp.isscalar(2.5), xp.isscalar(x), xp.iscomplexobj(x), "
    "xp.isrealobj(x), x.dtype.kind, h.itemsize",
    # Shapes.
    "xp.shape(t), xp.ndim([1]), xp.size(t), xp.size(t, -1), x.flat[7], x.flat[2:9:3]",
    "xp.transpose(t), xp.transpose(t, (1, 0, 2)), xp.transpose(t, axes=[2, 0, 1]), xp.transpose(v)",
    "xp.fliplr(t), xp.flipud(x), xp.rot90(x), xp.rot90(t, 2), "
    "xp.rot90(t, -1, (2, 1)), xp.rot90(x, 4)",
    "xp.concatenate([x, y]), xp.concatenate((x, y), axis=1), xp.concatenate([x, v], axis=None)",
    "xp.concatenate([i, j], dtype='float32'), xp.stack([u, u], dtype=float), xp.vstack(tup=[v, x])",
    "xp.append(x, v), xp.append(x, y, axis=1), xp.append(k, 7), "
    "xp.append(d, [0.1]), xp.dstack([x, y])",
    "xp.column_stack([u, x]), xp.block([[x, u[:, None]], [v, s]]), "
    "xp.block([u, s]), xp.block([[[s]]])",
    "xp.hsplit(t, 3), xp.hsplit(v, [2]), xp.vsplit(x, [1]), "
    "xp.dsplit(t, [1, 4]), xp.diagflat(m, -1)",
    "x.reshape(5, 3, order='F'), t.flatten('F'), xp.ravel(t, order='F'), x.ravel(order='C')",
    "xp.reshape(t, (6, -1), order='F'), xp.tile(u, reps=2), xp.clip(x, a_min=-1, a_max=y)",
    "x.repeat(2, axis=1), x.repeat(2), x.repeat(repeats=2, axis=None)",
    "xp.lib.stride_tricks.sliding_window_view(v, 2, writeable=False), x.view()",
    "xp.apply_along_axis(lambda a: a[:2] * a[-1], 1, t), xp.apply_along_axis(xp.sum, 0, x)",
    "edge.view(xp.int32), i.view('uint16'), octets.view(xp.intc), "
    "octets.view(xp.int8), mask.view('u1')",
    "xp.rollaxis(t, 2), xp.rollaxis(t, 0, 3), xp.rollaxis(t, 0, -1), xp.resize(x, (2, 9))",
    "xp.resize(v, 2), xp.resize(e, 3), xp.atleast_2d(u, s), xp.concatenate(t, 1), xp.stack(x, 1)",
    "xp.meshgrid(u, v, w, sparse=True), xp.meshgrid(u, v, sparse=True, indexing='ij')",
    "x.repeat(2, -1), xp.zeros(1, xp.ushort), xp.zeros(1, xp.uintc), xp.zeros(1, xp.uintp)",
    "xp.zeros(1, xp.ulong), xp.euler_gamma, list(xp.ndindex(2, 2)), xp.triu_indices_from(x, 1)",
    "xp.tril_indices_from(m), xp.packbits(mask), "
    "xp.packbits(i, 0, bitorder='little'), xp.unpackbits(octets)",
    "xp.unpackbits(octets, 0, bitorder='little'), xp.matvec(t, v), xp.vecmat(u, t), xp.frexp(x)",
    "xp.frexp(edge), xp.frexp(edge * 1e-40), "
    "xp.frexp(xp.nextafter(edge * 2.0**100, 0)), xp.frexp(h)",
    # Indexing.
    "x.take(i[0], mode='clip'), xp.take(x, i, 1, mode='wrap'), xp.searchsorted(xp.sort(v), v=u)",
    "xp.unravel_index(places, (2, 3), order='F'), "
    "xp.ravel_multi_index((k, k % 2), (3, 4), order='F')",
    "done(a := x.copy(), xp.putmask(a, mask, u)), xp.log10(abs(i) + 1, dtype=float)",
    "xp.delete(x, 1), xp.delete(x, [0, -1, 0], 1), "
    "xp.delete(x, slice(0, 3, 2), 0), xp.delete(v, [])",
    "xp.delete(u, [True, False, True]), xp.insert(v, 2, 9), xp.insert(v, [5, 0, -1], u)",
    "xp.insert(x, 1, u, axis=1), xp.insert(x, [1], u[:, None], 1), xp.insert(v, -1, u)",
    "xp.insert(x, [0, 3], 0, axis=0), xp.insert(k, slice(1, 3), 2.7), xp.insert(x, 3, v, 0)",
    "xp.select([x > 1, x < -1], [y, 2 * x]), xp.select([i > 3, i > 0], [i, j], default=-1)",
    "xp.choose(abs(i) % 3, [x, v, s]), x.take(k), x.take(k, axis=0), x.conjugate()",
    "xp.unravel_index(places, (2, 3)), xp.unravel_index(7, (2, 2, 3)), "
    "xp.ravel_multi_index((k, k), (3, 4))",
    "done(a := x.copy(), xp.fill_diagonal(a, 0)), done(a := q.copy(), xp.fill_diagonal(a, u))",
    "done(a := x.copy(), a.fill(2)), done(a := x.copy(), xp.copyto(a, v, where=mask))",
    "done(a := x[:2].copy(), xp.put_along_axis(a, places, s, 1))",
    # Reductions.
    "xp.amax(x), xp.amin(x, 1), xp.amax(t, axis=(0, 2), keepdims=True), xp.ptp(x, 0), xp.ptp(i)",
    "x.sum(0, xp.float64), x.mean(dtype='float64'), "
    "i.var(0, dtype=float), xp.trace(i, dtype=float)",
    "xp.add(octets, octets, dtype=int), "
    "xp.multiply(octets, 300, dtype='int32'), xp.sum(a=x, out=None)",
    "x.sum(1, where=mask), x.prod(initial=2), x.max(1, initial=1, where=mask), e.min(0, initial=3)",
    "x.mean(0, where=mask), (x > 0).all(1, where=mask), "
    "mask.any(where=x > 2), xp.amax(x, initial=2.9)",
    _each("xp.{0}(holed[:3]), xp.{0}(holed[:3], 1), xp.{0}(i, axis=0)", "nanargmax nanargmin"),
    _each(
        "xp.{0}(holed), xp.{0}(holed, 1), xp.{0}(i, 0)", "nancumprod nancumsum nanmedian nanprod"
    ),
    "xp.nanmedian(t, (0, 2), keepdims=True), xp.nanprod(x, 0), xp.nansum(holed, dtype=float)",
    _each("xp.percentile(t, [0, 12.5, 37.5, 100], 2, method='{}')", _METHODS),
    _each("xp.nanquantile(holed, [0.1, 0.625, 1], 1, method='{}')", _METHODS),
    _each("xp.quantile(i, 0.3, 1, method='{}')", _METHODS) + ", xp.percentile(holed, 30, 0)",
    "xp.nanpercentile(t, 30), xp.percentile(x, range(0, 101, 50), axis=(0, 1), keepdims=True)",
    "xp.average(x), xp.average(x, 1, abs(v)), "
    "xp.average(x, weights=abs(y)), xp.average(i, 0, k[1:])",
    "xp.average(t, (2, 0), abs(m), keepdims=True), xp.ediff1d(x), "
    "xp.ediff1d(k, to_end=[7, 8], to_begin=1)",
    "xp.cov(x), xp.cov(v), xp.cov(v, w), xp.cov(x, rowvar=False), "
    "xp.cov(x, y, bias=True), xp.cov(i)",
    "xp.cov(x, fweights=[1, 2, 0, 3, 1]), "
    "xp.cov(x, ddof=2, aweights=abs(v)), xp.cov(holed[:, 1:2])",
    "xp.corrcoef(x), xp.corrcoef(v, w), xp.corrcoef(m, rowvar=False), "
    "xp.corrcoef(v), xp.corrcoef(d)",
    "xp.histogram(holed, 3, (-2, 2)), xp.histogram(i), "
    "xp.histogram(j, 7, density=True), xp.histogram(e)",
    "xp.histogram(i, [-6, 0, 4, 4, 12]), xp.histogram(i, 4, weights=y), xp.histogram(k[:1], 2)",
    "xp.histogram(x, 5), xp.histogram(edge, [-1.0, 0, 2], density=True), "
    "xp.histogram_bin_edges(d, 3)",
    "xp.histogram(octets, 256, (0, 256)), xp.histogram(i, 3, weights=j)",
    "xp.histogram2d(i[0], j[0], 3), xp.histogram2d(k, k % 2, [2, [0, 0.5, 3]], density=True)",
    "xp.histogram2d(i[1], j[1], 2, [[0, 12], [-8, 3]], weights=v)",
    # Sampled functions.
    "xp.interp(x, xp.sort(v), w), xp.interp(3 * x, xp.sort(u), u, -9, 9), xp.interp(s, [0], [2.0])",
    "xp.interp(edge, [-2, 0, 0, 2], [1, 5, 3, xp.inf]), xp.interp(3 * x, v, w, period=4)",
    "xp.interp(i + 2**40, [2**40 - 3, 2**40 + 5], [0, 1]), "
    "xp.interp(d, [-1, 0.1, 1], [0.3, 0, 0.7])",
    *(
        _each(
            f"xp.{name}(v, u, '{{0}}'), xp.{name}(w[:2], v, '{{0}}'), xp.{name}(v, k, '{{0}}')",
            "full same valid",
        )
        for name in ("convolve", "correlate")
    ),
    "xp.convolve(k, k), xp.correlate(k, k[:2]), "
    "xp.convolve(k * 1.0, edge[-2:-1].repeat(1, axis=0))",
    "xp.convolve(ties[:4], edge[-5:-2]), xp.convolve(ties[:4], ties[5:7]), "
    "xp.convolve(mask[0], mask[2])",
    "xp.gradient(v), xp.gradient(x), xp.gradient(x, 2, 0.5), xp.gradient(t, 0.1, axis=(0, 2))",
    "xp.gradient(x, xp.sort(v), axis=1), "
    "xp.gradient(v, xp.sort(w), edge_order=2), xp.gradient(i, axis=0)",
    "xp.gradient(x, edge_order=2), xp.gradient(holed, [0, 1, 2, 3], axis=0), xp.gradient(v[:2])",
    "xp.trapezoid(v), xp.trapezoid(x, v), xp.trapezoid(x, y, axis=0), xp.trapezoid(i, dx=0.5)",
    "xp.trapezoid(x, u, axis=0), xp.trapezoid(e, axis=0), xp.trapezoid(v[:1]), xp.trapezoid(t, y)",
    # Complex numbers and linear algebra.
    "z.conjugate(), xp.conjugate(z), xp.angle(z, deg=True), "
    "xp.angle(z, False), xp.isreal(z * mask)",
    "xp.iscomplex(z * mask), xp.iscomplexobj(z), xp.vdot(z, z.T), "
    "xp.inner(z, z), xp.vecmat(z[:, 0], z)",
    "xp.cov(z), xp.corrcoef(z), xp.average(z, 1, abs(v)), xp.convolve(z[0], z[1, :2]), xp.exp2(z)",
    "xp.correlate(z[0, :2], z[1], 'same'), "
    "xp.interp(x, xp.sort(v), z[0]), xp.gradient(z), xp.sinc(z)",
    "xp.trapezoid(z, v), xp.polyval(z[0], u), xp.nancumsum(z), xp.nanprod(z, 0), xp.rint(z)",
    "z.view(xp.single), q.view(xp.csingle), z.view(xp.int16), "
    "xp.zeros(1, xp.cdouble), xp.vander(z[0], 3)",
    "xp.append(z, 1j), xp.insert(z, 1, 2j), xp.r_[z[0], 1j], "
    "xp.float_power(z, 2), z.sum(where=mask)",
    "xp.cross(m[:2].T[:, :1] * u, u), xp.cross(x, y, axis=0), xp.fft.fft(a=z, n=4, out=None)",
    "xp.linalg.multi_dot([x, m, m.T, y.T]), "
    "xp.linalg.multi_dot([u, x, v]), xp.linalg.pinv(m, 1e-3)",
    "xp.linalg.cond(q), xp.linalg.cond(q, 1), xp.linalg.cond(m, -2), "
    "xp.linalg.cond(0 * i[:, :3], 'fro')",
    "xp.linalg.eigvalsh(j[:, :3], 'U'), xp.linalg.eigh(z[:, :3], UPLO='U')[0], "
    "xp.linalg.pinv(x, rcond=0.5)",
    "xp.linalg.svd(x, compute_uv=False), xp.linalg.matrix_rank(x, tol=3), xp.linalg.inv(a=q)",
    "xp.polyfit(v, w, 2), xp.polyfit(v, m, 1, w=abs(w)), xp.polyfit(k, k * k + 1, 1)",
    # Sorting.
    "xp.sort(x, kind='stable'), x.argsort(0, 'stable'), "
    "xp.partition(x, 2)[:, 2], xp.lexsort(i % 3)",
    "xp.argpartition(v, 1)[1], xp.lexsort((j, i % 2), axis=0), xp.isin(i, k, assume_unique=False)",
    *(
        f"xp.digitize(edge, [-2, 0, 0, 2], {right}), xp.digitize(i, [9, 4, -6], {right})"
        for right in (False, True)
    ),
]

DYNAMIC = [
    "xp.sort(xp.roots([0, 1, -3, 2, 0])), xp.sort(xp.roots([1, 2, 5]).imag), xp.roots([0, 4])",
    "xp.real_if_close(x + 1e-9j), xp.real_if_close(z), xp.unique(z[k]), xp.unique(z[k], axis=0)",
    "i.item(7), i.item(1, 2), i.item((2, 0))",
    "xp.unique(i), xp.unique(i, return_index=True, return_inverse=True, return_counts=True)",
    "xp.unique(ties, return_index=True, return_inverse=True, return_counts=True), xp.unique(e)",
    "xp.unique(ties, equal_nan=False), xp.unique(mask), xp.unique(e, axis=0), xp.unique(ties[6:7])",
    "xp.unique(i % 2, axis=1, return_index=True, return_inverse=True, return_counts=True)",
    "xp.unique(t[:, k] > 0, axis=1, return_inverse=True), "
    "xp.unique(x[k], axis=0), xp.unique(k, axis=0)",
    _each(
        "xp.{0}(i, j), xp.{0}(ties, edge), xp.{0}(e, k)", "intersect1d setdiff1d setxor1d union1d"
    ),
    "xp.setdiff1d(j[0], k, assume_unique=True), "
    "xp.extract(mask, x), xp.compress([0, 1], x, axis=0)",
    "xp.trim_zeros(mask[2] * v), xp.trim_zeros(k - 1, 'f'), "
    "xp.trim_zeros(k - 2, 'b'), xp.trim_zeros(0 * k)",
    "v.repeat(abs(i[0]), axis=0), xp.ix_(mask[0], []), x.tobytes(), x.T.tobytes(), xp.delete(v, k)",
]


def numpys(text, values):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return evaluate(text, np, values)


@pytest.mark.parametrize("text", STATIC + DYNAMIC)
def test_values_shapes_and_dtypes(text):
    values = values_in(text)
    found = computed(evaluate(text, qm, tensors_of(values)))
    assert not any(isinstance(each, np.ndarray) for each in found)
    assert_same(found, numpys(text, values), text, narrows=True)


def test_double_precision_is_kept():
    text = (
        "xp.cbrt(d), xp.sinc(d), xp.append(d, [0.1]), "
        "xp.corrcoef(d), xp.histogram_bin_edges(d, 3), "
        "xp.interp(d, [-1, 0.1, 1], [0.3, 0, 0.7]), xp.polyval([0.1, 0.7], d), xp.r_[d[0], 0.1], "
        "xp.fmod(d, 0.1), xp.insert(d, 1, 0.1), "
        "xp.convolve(d[0], [0.1, 0.3]), xp.gradient(d, 0.1), "
        "xp.average(d, 0, [0.1, 0.2, 0.7]), xp.trapezoid(d, dx=0.1), xp.float_power(i, 2), "
        "xp.nanpercentile(d, 33), xp.unwrap(9 * d), xp.select([d > 0], [d], 0.1)"
    )
    values = values_in(text)
    assert_same(evaluate(text, qm, tensors_of(values)), numpys(text, values), text)


@pytest.mark.parametrize("text", STATIC)
def test_under_jit_and_vmap(text):
    spellings.assert_transforms_agree(text)


@pytest.mark.parametrize("text", [text for text in STATIC if values_in(text).keys() & SMOOTH])
def test_gradients_are_the_slopes_of_numpys_values(text):
    values = values_in(text)

    def total(name, moved):
        wide = {key: x.astype(float) if key in SMOOTH else x for key, x in values.items()}
        results = map(np.asarray, numpys(text, wide | {name: wide[name] + moved}))
        return np.concatenate(
            [[0]]
            + [
                (each * spellings.weights_for(number, each.shape)).ravel()
                for number, each in enumerate(results)
                if each.dtype == float
            ]
        )

    for name, gradient in spellings.gradients(text).items():
        direction = spellings.weights_for(99, gradient.shape)
        with np.errstate(invalid="ignore"):
            slope = np.nansum(total(name, 1e-6 * direction) - total(name, -1e-6 * direction)) / 2e-6
        assert (gradient * direction).sum() == pytest.approx(slope, 1e-3, 1e-4), name


@pytest.mark.parametrize("device", ["vulkan"], indirect=True)
@pytest.mark.parametrize(
    "text",
    [
        "xp.histogram(x, 5), xp.nanpercentile(holed, 40, 1), "
        "xp.interp(x, xp.sort(v), w), xp.cov(x)",
        "xp.convolve(v, u), xp.gradient(v), xp.unique(ties), xp.insert(v, 2, 9), xp.gcd(i, j)",
    ],
)
def test_on_vulkan(text, device):
    values = values_in(text)
    found = evaluate(text, qm, tensors_of(values))
    assert all(each.device == device for each in found)
    assert_same(found, numpys(text, values), text, narrows=True)
