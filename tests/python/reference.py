"""NumPy, with the few functions that Quorem has beyond it, written plainly."""

import math
from types import SimpleNamespace

import numpy as np


def erf(x):
    return np.vectorize(math.erf, otypes=[np.float64])(x)


def softmax(x, dim=-1):
    weights = np.exp(x - x.max(dim, keepdims=True, initial=-np.inf))
    return weights / weights.sum(dim, keepdims=True)


def conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    stride, padding, dilation = (np.broadcast_to(v, 2) for v in (stride, padding, dilation))
    x = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)])
    filters, channels, *taps = weight.shape
    rows, columns = (x.shape[2:] - dilation * (np.array(taps) - 1) - 1) // stride + 1
    if min(rows, columns) < 1:
        raise ValueError("the filter does not fit")
    result = np.zeros((len(x), groups, filters // groups, rows, columns), x.dtype)
    for i, j in np.ndindex(*taps):
        cells = x[:, :, i * dilation[0] :: stride[0], j * dilation[1] :: stride[1]]
        cells = cells[:, :, :rows, :columns].reshape(len(x), groups, channels, rows, columns)
        tap = weight[:, :, i, j].reshape(groups, filters // groups, channels)
        result += np.einsum("ngchw,gfc->ngfhw", cells, tap)
    result = result.reshape(len(x), filters, rows, columns)
    return result if bias is None else result + bias[:, None, None]


def attention(query, key, value, attn_mask=None, is_causal=False, scale=None, enable_gqa=False):
    if enable_gqa:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query @ key.mT * (scale or 1 / math.sqrt(max(query.shape[-1], 1)))
    if attn_mask is not None:
        is_bool = attn_mask.dtype == bool
        scores = np.where(attn_mask, scores, -np.inf) if is_bool else scores + attn_mask
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    sees_nothing = np.all(scores == -np.inf, -1, keepdims=True)
    return np.where(sees_nothing, 0, softmax(np.where(sees_nothing, 0, scores))) @ value


nn = SimpleNamespace(softmax=softmax, conv2d=conv2d, scaled_dot_product_attention=attention)


def __getattr__(name):
    return getattr(np, name)
