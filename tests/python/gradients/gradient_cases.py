"""Expressions that use every differentiable op, and the reason why each other name has none."""

import numpy as np

import quorem as qm
from quorem import nn, random

#: The variables that cases are differentiated by. Values are distinct, within (-0.9, 0.9), and far
#: enough from zero and from each other that no step crosses a kink.
SHAPES = {
    "s": (),
    "v": (5,),
    "u": (3,),
    "x": (3, 5),
    "y": (3, 5),
    "c": (3, 1),
    "m": (5, 2),
    "t": (2, 3, 5),
    "z": (0, 3),
    "line": (1, 2, 7),
    "taps": (4, 2, 3),
    "image": (1, 2, 5, 4),
    "filters": (2, 2, 3, 2),
    "halves": (4, 1, 2, 2),
    "pair": (2,),
    "query": (1, 2, 3, 4),
    "key": (1, 1, 3, 4),
    "value": (1, 1, 3, 2),
}


def _values():
    generator = np.random.default_rng(7)
    for name, shape in SHAPES.items():
        count = int(np.prod(shape))
        sizes = 0.1 + 0.8 * (generator.permutation(count) + generator.uniform(0.2, 0.8)) / max(
            count, 1
        )
        yield name, (sizes * generator.choice([-1, 1], count)).reshape(shape)


VALUES = dict(_values())


def assigned(base, where, values):
    base = base.copy()
    base[where] = values
    return base


def added_to(base, where, values):
    base = base.copy()
    base[where] += values
    return base


def invertible(x):
    return x[:, :3] + 3 * qm.eye(3, dtype=x.dtype)


def projectors(columns):
    """What is left of some vectors without their arbitrary signs or phases."""
    return columns[:, None] * columns.conj()


def evaluate(text, variables):
    """The expression's tensors as a list. A complex one gains an axis for its parts."""
    names = {"qm": qm, "nn": nn, "np": np, "random": random, "array": qm.asarray, "la": qm.linalg}
    helpers = {each.__name__: each for each in (assigned, added_to, invertible, projectors)}
    result = eval(text, {**helpers, **names, **variables})
    return [
        qm.stack([x.real, x.imag]) if qm.isdtype(x.dtype, "complex floating") else x
        for x in (result if isinstance(result, list | tuple) else [result])
    ]


def _each(template, names):
    return [template.format(name) for name in names.split()]


ELEMENTWISE = [
    *_each(
        "qm.{}(x)",
        "abs acos asin asinh atan atanh ceil conj cos cosh erf exp expm1 floor log1p nan_to_num "
        "negative positive real reciprocal round sign sin sinh square tan tanh trunc",
    ),
    *_each("qm.{}(x + 2)", "acosh log log2 log10 rsqrt sqrt"),
    *_each("(x + 2).{}()", "abs cos exp log rsqrt sin sqrt square tanh round copy contiguous"),
    *_each(
        "qm.{}(x, c)",
        "add atan2 copysign divide floor_divide hypot logaddexp maximum minimum multiply "
        "nextafter remainder subtract",
    ),
    "qm.pow(x + 2, v), x.pow(3), x**2, x**-2, 2**x, (x + 1) ** 0.5, x**0",
    "x + v, s - x, x * s, c / v, x % 0.37, x // 0.37, -x, +x, abs(x), x * x, x / x",
    "qm.clip(x, -0.5, v), x.clip(min=c)",
    "qm.where(x > 0, y, v), qm.where(v > 0, 1.5, c)",
    "qm.astype(x, qm.float64), x.astype(qm.int32) * x, qm.asarray(x)",
    "qm.full_like(x, 2) * x, qm.zeros_like(x) + qm.ones_like(x) * y",
]

VIEWS = [
    "qm.reshape(t, (5, 6)), t.reshape(-1), qm.flatten(t, 1), t.flatten(), qm.ravel(t), t.ravel()",
    "qm.permute_dims(t, (2, 0, 1)), t.permute(1, 2, 0), t.transpose(0, 2), x.T, t.mT",
    "qm.swapaxes(t, 0, 1), t.swapaxes(1, 2), qm.moveaxis(t, 0, 2), qm.matrix_transpose(t)",
    "qm.broadcast_to(c, (2, 3, 4)), c.expand(3, 7), *qm.broadcast_arrays(v, c)",
    "qm.squeeze(c, 1), c.squeeze(), qm.expand_dims(v, 1), v.unsqueeze(0)",
    "qm.flip(t, (0, 2)), t.flip(1), qm.roll(x, 2, 1), qm.roll(x, -4)",
    "x.shrink([(1, 3), (0, 4)]), x[1], x[:, ::2], x[::-1, 4:0:-3], t[..., None, 1:], x[2:2]",
    "x.pad([(1, 2), (0, 3)], value=7), x.pad([(1, 0), (2, 1)])[::2, 1::3]",
    *_each("qm.pad(x, ((2, 1), (3, 7)), mode='{}')", "constant reflect edge wrap"),
    "qm.tile(x, (2, 1, 2)), qm.repeat(x, 3, axis=0)",
    "qm.sliding_window_view(x, 3, axis=1), qm.sliding_window_view(t, (2, 4), axis=(1, 2))",
    "qm.sliding_window_view(v, 2) * pair, qm.sliding_window_view(v, 3)[::2] @ u",
    "qm.concat([x, c, y], 1), qm.stack([x, y], 1), qm.hstack([u, v]), qm.vstack([x, v])",
    "qm.concat([*x, *y, *x, v])",
    "x[:, :2], x[:, 1:3], x[:, 4:], x[:, :2] ** 2, x[0], x[2], x, *t.permute(2, 0, 1)[1:4]",
    "*t.permute(1, 2, 0), t.permute(1, 2, 0)[:, 3:]",
    "*qm.split(x, [1, 3], 1), *qm.array_split(v, 2), *qm.unstack(t, 1)",
    "*qm.meshgrid(u, v), qm.atleast_1d(s), qm.atleast_2d(u), qm.atleast_3d(x)",
    "qm.asarray([[s, 1.5], pair * s])",
    "qm.tril(x, 1), qm.triu(t, -1), qm.diff(x, axis=1), qm.diff(x, axis=0, n=2)",
    "qm.diagonal(x, 1), t.diagonal(0, 1, 2), qm.trace(x), x.trace(-1), qm.diag(u, 1), qm.diag(x)",
    "x.named('a b').rearrange('(b a)').expect('(b a)'), x.named('a b').rename(a='c').unnamed()",
    "qm.let('y[i] = sum[k](v[i + k - 1] * u[k]) where 0 <= i + k - 1 < n', v=v, u=u)",
    "qm.let('y[i:7, j:2] = x[i % 3, (i + j) // 2]', x=x)",
    "qm.let('y[i:6] = x[i - 1, i - 1] where 1 <= i < 4 else 3', x=x)",
    "t.permute(2, 0, 1).reshape(3, 10)[:, 1::2].flip(0).pad([(1, 1), (0, 2)]).T.reshape(-1)[3:]",
    "qm.concat([z, x[:, :3]]), z.sum(0) + u, z @ x",
]

REDUCTIONS = [
    *_each(
        "qm.{0}(t), qm.{0}(t, axis=1), t.{0}((0, 2), keepdims=True)",
        "sum mean max min prod var std",
    ),
    "qm.prod(assigned(x, (1, 2), 0), axis=1), qm.cumprod(x * (qm.arange(5) != 2), 1)",
    *_each(
        "qm.{}(qm.where(qm.eye(3, 5) > 0, qm.nan, x), axis=1)",
        "nanmax nanmean nanmedian nanmin nanprod nanstd nansum nanvar",
    ),
    "qm.logsumexp(t, axis=(0, 2)), qm.median(t), qm.median(t, axis=2), qm.quantile(x, 0.3, axis=1)",
    "qm.percentile(x, [20, 70], 1), qm.nanquantile(x, 0.3, 1), qm.nanpercentile(t, 45)",
    "qm.average(x, 1, v + 1), qm.cov(x, aweights=v + 1), qm.corrcoef(x)",
    "qm.histogram(array(np.arange(5) % 3), 2, weights=v)[0], qm.interp(x, qm.sort(v), y[0])",
    "qm.convolve(v, u), qm.correlate(u, v, 'same'), qm.trapezoid(x, v)",
    "*qm.gradient(x, edge_order=2), qm.gradient(x, qm.arange(5) + v / 4, axis=1)",
    *_each("qm.vector_norm(x, axis=1, ord={})", "1 2 3 -1 qm.inf"),
    "qm.cumsum(x, 1), x.cumsum(), qm.cumulative_sum(x, axis=0, include_initial=True)",
    "qm.cumprod(x, 1), x.cumprod(0), qm.cumulative_prod(v, include_initial=True)",
    "qm.cumulative_max(x, 1), qm.cumulative_min(t, 1)",
    "qm.matmul(x, m), t @ m, u @ x, v @ v, x.T @ x",
    "qm.dot(x, v), x.dot(m), qm.outer(u, v), qm.vecdot(t, x), qm.tensordot(t, x, axes=2)",
    "qm.kron(c, m), qm.bincount(array([3, 0, 3]), u)",
    "qm.einsum('bij,jk,i->kb', t, m, u), qm.einsum('ii->i', x[:, :3])",
    "qm.tril(x @ y.T).sum(1), qm.where(qm.arange(5) < 3, c * v, 0).sum(1)",
]

INDEXING = [
    "qm.take(x, array([4, 0, -1, 2]), axis=1), qm.take(x, array([[1], [14]]))",
    "qm.take_along_axis(x, array([[1], [-1], [0]]), axis=1)",
    "qm.take_along_axis(x, array([[1, 1], [4, 0], [2, 3]]), axis=1)",
    "x[[0, 2, 0]], t[:, [2, 2], [1, 1]], x[array([True, False, True])], x[x > 0]",
    "qm.scatter_add(x, array([[1, 1], [4, 0], [2, 3]]), y[:, :2], axis=1)",
    "assigned(x, np.s_[1:, ::2], u), assigned(x, np.s_[:, 1], s), assigned(x, np.s_[::-1], y)",
    "assigned(v, array([3, 0, 3]), u), assigned(x, y > 0, s), added_to(x, np.s_[1], v)",
    "qm.sort(x), qm.sort(x, axis=0, descending=True), qm.topk(t, 2).values",
    "qm.sort(t.reshape(10, 3), axis=0), qm.sort(x.reshape(-1), descending=True)",
    "qm.repeat(u, array([2, 0, 3]))",
    "qm.unique_values(x), qm.unique_counts(v).values, qm.unique_inverse(v).values, "
    "qm.unique_all(u).values",
]

LAYERS = [
    *_each(
        "nn.{}(7 * x)",
        "elu gelu hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish relu relu6 selu "
        "sigmoid silu softplus tanh",
    ),
    "nn.gelu(3 * x, approximate='tanh'), nn.glu(m), nn.softmax(t, 1), nn.log_softmax(t, -1)",
    "nn.linear(t, m.T, pair)",
    "nn.embedding(array([[2, 0], [2, 1]]), x), nn.embedding(array([1]), x)",
    "nn.dropout(x, 0.4, key=random.key(1))",
    "nn.conv1d(line, taps, padding=1), nn.conv1d(line, taps, stride=2, dilation=2, padding=3)",
    "nn.conv2d(image, filters, pair, padding=1)",
    "nn.conv2d(image, filters, stride=(2, 1), dilation=(1, 2), padding=(2, 0))",
    "nn.conv2d(image, halves, groups=2, padding='same')",
    "nn.conv2d(image, halves, groups=2, stride=3)",
    "nn.conv_transpose1d(line, taps[:2], stride=2, padding=1, output_padding=1)",
    "nn.conv_transpose2d(image, filters, pair, stride=(1, 2), dilation=(2, 1))",
    *_each("nn.{0}_pool1d(line, 3, 2, 1), nn.adaptive_{0}_pool1d(line, 3)", "avg max"),
    *_each("nn.{0}_pool2d(image, 2), nn.{0}_pool2d(image, 3, 1, 1)", "avg max"),
    *_each("nn.adaptive_{}_pool2d(image, (3, 2))", "avg max"),
    "nn.conv3d(image[None], filters[:, None], padding=(1, 0, 1))",
    "nn.conv_transpose3d(image[None], filters[None], stride=(1, 1, 2))",
    *_each("nn.{0}_pool3d(image, 2), nn.adaptive_{0}_pool3d(image, (1, 3, 2))", "avg max"),
    "nn.interpolate(image, (7, 3)), nn.interpolate(line, scale_factor=2)",
    "nn.interpolate(image, (7, 3), mode='bicubic', antialias=True)",
    "nn.grid_sample(image, 1.4 * m[None, None]), nn.grid_sample(image, m[None, None], 'nearest')",
    "nn.grid_sample(image, 3 * m[None, None], padding_mode='reflection')",
    "nn.grid_sample(image, nn.affine_grid(t[None, :, 0, :3], (1, 2, 2, 3)), 'bicubic', 'border')",
    "nn.rnn(t, None, m.T, x[:2, :2], pair, reverse=True)[0]",
    "nn.gru(t, c, x, y[:, :1], u, lengths=array([2, 0, 1]))[1]",
    "nn.lstm(t, (c, -c), qm.concat([x, v[None]]), m[:4, :1], peepholes=u)[0]",
    "nn.layer_norm(t, 5, v, y[0]), nn.rms_norm(t, (3, 5), x)",
    "nn.group_norm(image, 1, pair, -pair), nn.instance_norm(image, weight=pair)",
    "nn.batch_norm(t, None, None, u, c[:, 0], training=True), nn.batch_norm(t, u, u + 2)",
    "nn.rope(query)",
    "nn.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)",
    "nn.scaled_dot_product_attention(query[:, :1], key, value, x[:, :3])",
    "nn.scaled_dot_product_attention(query[:, :1], key, value, array(np.tri(3, k=-1) > 0))",
    "nn.cross_entropy(x, array([4, 0, 2])), nn.cross_entropy(x, nn.softmax(y, 1))",
    "nn.cross_entropy(x, array([4, -100, 2]), label_smoothing=0.1)",
    "nn.nll_loss(x, array([1, 1, 0]))",
    "nn.mse_loss(x, y), nn.binary_cross_entropy(abs(x), abs(y))",
    "nn.binary_cross_entropy_with_logits(5 * x, abs(y))",
    "nn.l1_loss(x, 2 * y), nn.huber_loss(x, 2 * y), nn.smooth_l1_loss(x, 2 * y, beta=0.5)",
    "nn.kl_div(x, abs(y)), nn.poisson_nll_loss(x, y), nn.gaussian_nll_loss(x, y, abs(u))",
    "nn.soft_margin_loss(x, y), nn.hinge_embedding_loss(u, array([1, -1, -1]), 0)",
    "nn.margin_ranking_loss(x, 2 * y, qm.sign(y)), nn.triplet_margin_loss(x, y, t[0])",
    "nn.cosine_embedding_loss(x, y, array([1, -1, -1]), -1)",
    "nn.normalize(x), nn.cosine_similarity(x, y), nn.pairwise_distance(x, y)",
    "nn.pad(x, (2, -1, 1, 0), 'reflect')",
    "nn.global_norm([x, u]), *nn.clip_by_global_norm([x, u], 1 + s)",
]

COMPLEX = [
    *_each(
        "qm.{}(qm.complex(u, c))",
        "abs acos acosh angle asin asinh atan atanh conj cos cosh exp expm1 imag log log1p log2 "
        "log10 sign sin sinh sqrt tan tanh",
    ),
    "(u + 1j * s) * (c - 2j), (s + 1j) / (u + 1j * c), (u + 2j) ** (1j * s), (1j * u + 1) / c",
    "(x + 1j * y) @ (m * (1 - 2j)), x @ (m + 1j).mH.T, qm.vecdot(v + 1j, 1j * x)",
    "(1j * x + v).prod(1), qm.cumprod(v + 1j), qm.cumsum(1j * v), (x + 1j * y).var(0)",
    "assigned(1j * x, np.s_[1:, ::2], u + 1j), (v + 1j * v.flip())[array([3, 0, 3])]",
    "(1j * x).pad([(1, 0), (0, 2)]), qm.where(x > 0, 1j * y, v), qm.sort(v + 1j)",
    "qm.scan(lambda z, k: (z * z + 1j * k, z), pair + 1j, u)[1]",
]

FOURIER = [
    "qm.fft.fft(x + 1j * y), qm.fft.ifft(x, 4, 0, 'ortho'), qm.fft.fftshift(v)",
    "qm.fft.rfft(v), qm.fft.rfft(v, 6), qm.fft.irfft(u + 1j * c), qm.fft.irfft(u * 1j + 1, 5)",
    "qm.fft.fft(u, 17)",
]


def _real_and_complex(*templates):
    return [each.format(a) for each in templates for a in ("x", "(x + 1j * y)")]


LINEAR_ALGEBRA = _real_and_complex(
    "la.solve(invertible({0}), t), la.solve(invertible({0}), u), la.inv(invertible({0}))",
    "la.solve_triangular(invertible({0}), {0}, upper=False), la.cholesky({0} @ {0}.mH)",
    "la.det({0}[:, :3]), *la.slogdet({0}[:, 2:])",
    "la.eigvalsh({0} @ {0}.mH), projectors(la.eigh({0} @ {0}.mH).eigenvectors)",
    "(la.eigvals({0}[:, :3]) ** 3).sum(), (projectors((e := la.eig({0}[:, :3]))[1]) * e[0]).sum(2)",
    "*la.qr({0}), *la.qr({0}.T), (q := la.qr({0}.T, mode='complete').Q[:, 3:]) @ q.mH",
    "la.svdvals({0}), (f := la.svd({0}.T, False)).U[:, None] * f.Vh.T, f.S",
    "(f := la.svd({0})).Vh[3:].mH @ f.Vh[3:], projectors(f.U)",
    "la.pinv({0}), *la.lstsq({0}.T, m)[:2], la.pinv({0}[:2].T @ {0}[1:], rtol=1e-4)",
)

CASES = [*ELEMENTWISE, *VIEWS, *REDUCTIONS, *INDEXING, *LAYERS, *COMPLEX, *FOURIER, *LINEAR_ALGEBRA]

#: Between them they use every rule that is not elementwise.
COMPILED = [
    "qm.tanh(x @ m).max(1), x.pad([(1, 0), (2, 1)])[::2, 1::3].flip(0), qm.diagonal(x, 1)",
    "*t.permute(2, 0, 1)[1:4], qm.concat([u, v]), assigned(x, np.s_[1:, ::2], u)",
    "qm.cumsum(x, 1), qm.cumprod(v), qm.sort(u), assigned(v, array([3, 0, 3]), u)",
    "nn.max_pool2d(nn.conv2d(image, filters, padding=1), 2)",
    "nn.conv1d(line, taps, stride=2, dilation=2, padding=3)",
    "nn.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)",
    "abs(qm.fft.rfft(x, 6) + qm.exp(1j * c)), (x + 1j * y) @ (m * (1 - 2j))",
]

WITHOUT_CASES = {
    "They give integers or bools": (
        "all allclose any argmax argmin argsort array_equal bitcast bitwise_and bitwise_invert "
        "bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor count_nonzero equal greater "
        "greater_equal isclose isfinite isin isinf isnan less less_equal logical_and logical_not "
        "logical_or logical_xor nonzero not_equal one_hot searchsorted signbit to_blocks "
        "argwhere flatnonzero nanargmax nanargmin"
    ),
    "They take no float tensor, or ignore its values": (
        "arange empty empty_like eye from_blocks from_dlpack full linspace load ones zeros"
    ),
    "They give no tensor": (
        "axis broadcast_shapes can_cast device devices dtype explain export finfo format iinfo "
        "index_map is_realized isdtype item names nbytes ndim numpy plan result_type same_map save "
        "shape size tolist debug_nans debug_print named_scope get_printoptions set_printoptions"
    ),
    "They take functions": (
        "contract custom_vjp grad jit register_pytree_node value_and_grad vjp "
        "cond fori_loop scan while_loop checkpoint hessian jacfwd jacobian jacrev jvp vmap"
    ),
    "They give schedules, which are functions of integers": (
        "constant_schedule cosine_decay_schedule exponential_decay join_schedules linear_schedule "
        "piecewise_constant_schedule polynomial_schedule warmup_cosine_decay_schedule"
    ),
    "They only rearrange pytrees": (
        "tree_flatten tree_leaves tree_map tree_map_with_path tree_unflatten"
    ),
    "Their gradients are not their slopes, or other tests have them": (
        "quantize realize stop_gradient to_device"
    ),
}
