"""`torch.nn.functional` in NumPy: the definitions, cell by cell where windows are involved."""

import functools
import itertools
import math

import numpy as np
import reference
from plain_recurrent import gru, lstm, rnn  # noqa: F401
from plain_resampling import affine_grid, grid_sample, interpolate  # noqa: F401


def relu(x):
    return np.maximum(x, 0)


def relu6(x):
    return np.clip(x, 0, 6)


def leaky_relu(x, negative_slope=0.01):
    return np.maximum(x, 0) + negative_slope * np.minimum(x, 0)


def elu(x, alpha=1.0):
    return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))


def selu(x):
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + reference.erf(x / np.sqrt(2)))


def logsigmoid(x):
    return -np.logaddexp(0, -x)


def sigmoid(x):
    return np.exp(logsigmoid(x))


def silu(x):
    return x * sigmoid(x)


def softplus(x, beta=1.0, threshold=20.0):
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def mish(x):
    return x * np.tanh(np.logaddexp(0, x))


def hardtanh(x, min_val=-1.0, max_val=1.0):
    return np.clip(x, min_val, max_val)


def hardsigmoid(x):
    return np.clip(x / 6 + 0.5, 0, 1)


def hardswish(x):
    return x * hardsigmoid(x)


def glu(x, dim=-1):
    first, second = np.split(x, 2, dim)
    return first * sigmoid(second)


def log_softmax(x, dim=-1):
    return x - np.logaddexp.reduce(x, dim, keepdims=True)


def linear(x, weight, bias=0):
    return x @ weight.T + bias


def embedding(tokens, weight, padding_idx=None):
    return weight[tokens]


def one_hot(labels, num_classes=-1):
    return np.eye(labels.max() + 1 if num_classes < 0 else num_classes, dtype=np.int64)[labels]


def _standardized(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def _by_channel(values, x):
    return np.reshape(values, (-1,) + (1,) * (x.ndim - 2))


def layer_norm(x, shape, weight=1, bias=0, eps=1e-5):
    return _standardized(x, tuple(range(-len(shape), 0)), eps) * weight + bias


def rms_norm(x, shape, weight=1, eps=0):
    return x / np.sqrt((x * x).mean(tuple(range(-len(shape), 0)), keepdims=True) + eps) * weight


def group_norm(x, num_groups, weight=1, bias=0, eps=1e-5):
    y = _standardized(x.reshape(len(x), num_groups, -1), 2, eps).reshape(x.shape)
    return y * _by_channel(weight, x) + _by_channel(bias, x)


def instance_norm(x, weight=1, bias=0, eps=1e-5):
    return group_norm(x, x.shape[1], weight, bias, eps)


def batch_norm(x, mean, variance, weight=1, bias=0, training=False, eps=1e-5):
    if training:
        y = _standardized(x, (0, *range(2, x.ndim)), eps)
    else:
        y = (x - _by_channel(mean, x)) / np.sqrt(_by_channel(variance, x) + eps)
    return y * _by_channel(weight, x) + _by_channel(bias, x)


def _convolve(rank, x, weight, bias=0, stride=1, padding=0, dilation=1, groups=1):
    if x.ndim == rank + 1:
        return _convolve(rank, x[None], weight, bias, stride, padding, dilation, groups)[0]
    taps = np.array(weight.shape[2:])
    spans = (taps - 1) * dilation
    if padding == "same":
        widths = [(n // 2, n - n // 2) for n in spans]
    else:
        widths = [(n, n) for n in np.broadcast_to(0 if padding == "valid" else padding, rank)]
    x = np.pad(x, [(0, 0), (0, 0), *widths])
    sizes = (x.shape[2:] - spans - 1) // stride + 1
    x = x.reshape(len(x), groups, -1, *x.shape[2:])
    weight = weight.reshape(groups, -1, *weight.shape[1:])
    result = np.zeros((len(x), *weight.shape[:2], *sizes))
    for cell, tap in itertools.product(np.ndindex(*sizes), np.ndindex(*taps)):
        source = np.multiply(cell, stride) + np.multiply(tap, dilation)
        result[..., *cell] += np.einsum("ngc,gfc->ngf", x[..., *source], weight[..., *tap])
    result = result.reshape(len(x), -1, *sizes)
    return result + _by_channel(bias, result)


def _convolve_transposed(
    rank, x, weight, bias=0, stride=1, padding=0, output_padding=0, groups=1, dilation=1
):
    if x.ndim == rank + 1:
        options = stride, padding, output_padding, groups, dilation
        return _convolve_transposed(rank, x[None], weight, bias, *options)[0]
    sizes, taps = np.array(x.shape[2:]), np.array(weight.shape[2:])
    whole = (sizes - 1) * stride + (taps - 1) * dilation + 1 + output_padding
    result = np.zeros((len(x), groups, weight.shape[1], *whole))
    x = x.reshape(len(x), groups, -1, *sizes)
    weight = weight.reshape(groups, -1, *weight.shape[1:])
    for cell, tap in itertools.product(np.ndindex(*sizes), np.ndindex(*taps)):
        target = np.multiply(cell, stride) + np.multiply(tap, dilation)
        result[..., *target] += np.einsum("ngc,gcf->ngf", x[..., *cell], weight[..., *tap])
    kept = (slice(p, n - p) for p, n in zip(np.broadcast_to(padding, rank), whole, strict=True))
    result = result.reshape(len(x), -1, *whole)[..., *kept]
    return result + _by_channel(bias, result)


def _pooled(x, windows, pool):
    """`windows` has, for each spatial axis, each window's cells. Some may lie outside `x`. `pool`
    gets those inside along a last axis, their flat positions, and how many there are in all."""
    lead, sizes = x.shape[: -len(windows)], x.shape[-len(windows) :]
    results = []
    for box in itertools.product(*windows):
        inside = [c for c in itertools.product(*box) if min(c) >= 0 and np.less(c, sizes).all()]
        positions = np.ravel_multi_index(np.transpose(inside), sizes)
        cells = x.reshape(*lead, -1)[..., positions]
        results.append(pool(cells, positions, math.prod(map(len, box))))
    return np.stack(results, -1).reshape(*lead, *map(len, windows))


def _slides(sizes, kernel_size, stride, padding, dilation, ceil_mode):
    before, after = np.transpose(padding) if np.ndim(padding) == 2 else (padding, padding)
    options = kernel_size, stride or kernel_size, before, after, dilation
    for size, taps, step, low, high, gap in np.broadcast(sizes, *options):
        reach = (taps - 1) * gap + 1
        count = (math.ceil if ceil_mode else math.floor)((size + low + high - reach) / step) + 1
        starts = range(-low, size, step)[:count]
        yield [range(start, min(start + reach, size + high), gap) for start in starts]


def _largest(x, windows, return_indices):
    values = _pooled(x, windows, lambda cells, *_: cells.max(-1))
    indices = _pooled(x, windows, lambda cells, positions, _: positions[cells.argmax(-1)])
    return (values, indices) if return_indices else values


def _max_pool(
    rank, x, size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False
):
    windows = [*_slides(x.shape[-rank:], size, stride, padding, dilation, ceil_mode)]
    return _largest(x, windows, return_indices)


def _avg_pool(
    rank, x, size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, **more
):
    def average(cells, _, padded):
        count = padded if count_include_pad else cells.shape[-1]
        return cells.sum(-1) / more.get("divisor_override", count)

    slides = _slides(x.shape[-rank:], size, stride, padding, more.get("dilation", 1), ceil_mode)
    return _pooled(x, [*slides], average)


def _shares(sizes, output_size):
    counts = [(n, m or n) for n, m in np.broadcast(sizes, output_size)]
    return [[range(i * n // m, math.ceil((i + 1) * n / m)) for i in range(m)] for n, m in counts]


def _adaptive_max_pool(rank, x, output_size, return_indices=False):
    return _largest(x, _shares(x.shape[-rank:], output_size), return_indices)


def _adaptive_avg_pool(rank, x, output_size):
    return _pooled(x, _shares(x.shape[-rank:], output_size), lambda cells, *_: cells.mean(-1))


def _of_each_rank(function):
    return (functools.partial(function, rank) for rank in (1, 2, 3))


conv1d, conv2d, conv3d = _of_each_rank(_convolve)
conv_transpose1d, conv_transpose2d, conv_transpose3d = _of_each_rank(_convolve_transposed)
max_pool1d, max_pool2d, max_pool3d = _of_each_rank(_max_pool)
avg_pool1d, avg_pool2d, avg_pool3d = _of_each_rank(_avg_pool)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = _of_each_rank(_adaptive_max_pool)
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = _of_each_rank(_adaptive_avg_pool)


def rope(x, offset=0, positions=None, base=10000.0, frequencies=None, interleaved=False):
    """A pair is a complex number."""
    if frequencies is None:
        frequencies = base ** (-np.arange(0, x.shape[-1], 2) / x.shape[-1])
    positions = (np.arange(x.shape[-2]) if positions is None else positions) + offset
    k = np.arange(len(frequencies))
    real, imaginary = (2 * k, 2 * k + 1) if interleaved else (k, k + len(k))
    turned = (x[..., real] + 1j * x[..., imaginary]) * np.exp(
        1j * positions[..., None] * frequencies
    )
    result = x.copy()
    result[..., real], result[..., imaginary] = turned.real, turned.imag
    return result


def scaled_dot_product_attention(query, key, value, query_offset=None, window=None, **options):
    if query_offset is not None or window is not None:
        latest = np.add.outer(
            0 if query_offset is None else query_offset, np.arange(query.shape[-2])
        )
        ages = np.subtract.outer(latest, np.arange(key.shape[-2]))
        options |= {"is_causal": False, "attn_mask": (ages >= 0) & (ages < (window or np.inf))}
    return reference.attention(query, key, value, **options)


def _reduced(losses, reduction, count=None):
    total = losses.sum()
    return {"none": losses, "sum": total, "mean": total / (count or losses.size)}[reduction]


def nll_loss(x, target, weight=None, ignore_index=-100, reduction="mean", smoothing=0):
    x = np.moveaxis(x, min(1, x.ndim - 1), -1)
    classes = x.shape[-1]
    weight = np.ones(classes) if weight is None else weight
    if target.shape == x.shape[:-1]:
        marks = (target[..., None] == np.arange(classes)) & (target != ignore_index)[..., None]
        count = (marks * weight).sum()
    else:
        marks, count = np.moveaxis(target, min(1, x.ndim - 1), -1), None
    shares = marks * (1 - smoothing) + marks.any(-1, keepdims=True) * smoothing / classes
    return _reduced(-(x * shares * weight).sum(-1), reduction, count)


def cross_entropy(x, target, weight=None, label_smoothing=0, **options):
    x = log_softmax(x, min(1, x.ndim - 1))
    return nll_loss(x, target, weight, smoothing=label_smoothing, **options)


def mse_loss(x, target, reduction="mean"):
    return _reduced((x - target) ** 2, reduction)


def binary_cross_entropy(x, target, weight=1, reduction="mean"):
    if_true, if_false = np.maximum(np.log([x, 1 - x]), -100)
    return _reduced(-weight * (target * if_true + (1 - target) * if_false), reduction)


def binary_cross_entropy_with_logits(x, target, weight=1, reduction="mean", pos_weight=1):
    losses = pos_weight * target * logsigmoid(x) + (1 - target) * logsigmoid(-x)
    return _reduced(-weight * losses, reduction)


def l1_loss(x, target, reduction="mean"):
    return _reduced(abs(x - target), reduction)


def huber_loss(x, target, reduction="mean", delta=1.0):
    error = abs(x - target)
    return _reduced(np.where(error < delta, error**2 / 2, delta * (error - delta / 2)), reduction)


def smooth_l1_loss(x, target, reduction="mean", beta=1.0):
    return huber_loss(x, target, reduction, beta) / beta


def kl_div(x, target, reduction="mean"):
    return _reduced(target * (np.log(target) - x), reduction)


def poisson_nll_loss(x, target):
    return np.mean(np.exp(x) - target * x)


def gaussian_nll_loss(x, target, var):
    return np.mean(np.log(var) + (x - target) ** 2 / var) / 2


def soft_margin_loss(x, target):
    return -logsigmoid(x * target).mean()


def hinge_embedding_loss(x, target, margin=1.0):
    return np.where(target == 1, x, relu(margin - x)).mean()


def margin_ranking_loss(x1, x2, target, margin=0.0):
    return relu(margin - target * (x1 - x2)).mean()


def normalize(x, p=2.0, dim=1):
    return x / np.linalg.norm(x, p, dim, keepdims=True)


def cosine_similarity(x1, x2, dim=1):
    return (normalize(x1, dim=dim) * normalize(x2, dim=dim)).sum(dim)


def cosine_embedding_loss(x1, x2, target, margin=0.0):
    squares = ((x1**2).sum(1) + 1e-12) * ((x2**2).sum(1) + 1e-12)  # ATen's guard against zeros.
    cosine = (x1 * x2).sum(1) / np.sqrt(squares)
    return np.where(target == 1, 1 - cosine, relu(cosine - margin)).mean()


def pairwise_distance(x1, x2, p=2.0):
    return np.linalg.norm(x1 - x2 + 1e-6, p, -1)


def triplet_margin_loss(anchor, positive, negative, margin=1.0):
    near, far = pairwise_distance(anchor, positive), pairwise_distance(anchor, negative)
    return relu(near - far + margin).mean()


def pad(x, widths, mode="constant"):
    pairs = np.reshape(widths, (-1, 2))[::-1].tolist()
    mode = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    return np.pad(x, [(0, 0)] * (x.ndim - len(pairs)) + pairs, mode)


softmax, tanh = reference.softmax, np.tanh
