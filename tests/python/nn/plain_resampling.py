"""Resampling in NumPy, one output at a time, with positions as exact fractions."""

import functools
import math
from fractions import Fraction

import numpy as np

HALF = Fraction(1, 2)
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
}


def _filter(mode, distance, a=-0.75):
    t = abs(float(distance))
    if "linear" in mode:
        return max(1 - t, 0)
    return np.polyval([a + 2, -a - 3, 0, 1] if t < 1 else [a, -5 * a, 8 * a, -4 * a], t) * (t < 2)


def _source(coordinates, i, n, m, scale, roi):
    across = Fraction(i, m - 1) if m > 1 else HALF
    centred = (i + HALF) / scale - HALF
    start, end = map(Fraction, roi)
    return {
        "half_pixel": centred,
        "half_pixel_symmetric": centred + n * HALF * (1 - m / (scale * n)),
        "pytorch_half_pixel": centred * (m > 1),
        "align_corners": across * (n - 1) * (m > 1),
        "asymmetric": i / scale,
        "tf_half_pixel_for_nn": centred + HALF,
        "tf_crop_and_resize": (start + across * (end - start)) * (n - 1),
    }[coordinates]


def _row(i, n, m, scale, roi, mode, coordinates=None, antialias=False, **options):
    """The weight of each of `n` inputs in output `i` of `m`."""
    row = np.zeros(n)
    x = _source(coordinates or "half_pixel", i, n, m, scale, roi)
    if coordinates == "tf_crop_and_resize" and not 0 <= x <= n - 1:
        return row
    if mode == "area":
        row[i * n // m : math.ceil((i + 1) * n / m)] = 1
    elif mode == "nearest" and coordinates:
        row[np.clip(ROUNDINGS[options.get("rounding", "floor")](x), 0, n - 1)] = 1
    elif "nearest" in mode:
        row[min(int(np.float32(i + 0.5 * (mode != "nearest")) * np.float32(1 / scale)), n - 1)] = 1
    else:
        a = options.get("cubic_coefficient", -0.5 if antialias else -0.75)
        excludes = options.get("exclude_outside", antialias)
        for j in range(n) if excludes else range(-n - 2, 2 * n + 2):
            row[np.clip(j, 0, n - 1)] += _filter(
                mode, (j - x) * min(scale if antialias else 1, 1), a
            )
    return row / row.sum()


def interpolate(x, size=None, scale_factor=None, mode="nearest", axes=None, roi=None, **options):
    axes = range(2, x.ndim) if axes is None else np.atleast_1d(axes)
    if options.pop("align_corners", False):
        options["coordinates"] = "align_corners"
    for k, (axis, wanted, factor) in enumerate(np.broadcast(axes, size, scale_factor)):
        n = x.shape[axis]
        m = int(wanted or n * factor)
        is_given = factor and not options.get("recompute_scale_factor")
        scale = Fraction(float(factor)) if is_given else Fraction(m, n)
        rows = [_row(i, n, m, scale, roi[k] if roi else (0, 1), mode, **options) for i in range(m)]
        x = np.moveaxis(np.tensordot(rows, x, (1, axis)), 0, axis).astype(x.dtype)
    return x


def _sampled(coordinate, n, mode, padding_mode, align_corners):
    """The weight of each of `n` inputs at one coordinate."""
    low, high = (0, n - 1) if align_corners else (-0.5, n - 0.5)

    def padded(x):
        while padding_mode == "reflection" and low < high and not low <= x <= high:
            x = 2 * (low if x < low else high) - x
        return x if padding_mode == "zeros" else min(max(x, 0), n - 1)

    x = low + (coordinate + 1) / 2 * (high - low)
    x = x if mode == "bicubic" else padded(x)
    row = np.zeros(n)
    for j in range(math.floor(x) - 1, math.floor(x) + 3):
        if 0 <= padded(j) < n:
            row[int(padded(j))] += j == round(x) if mode == "nearest" else _filter(mode, j - x)
    return row


def grid_sample(x, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    result = np.zeros((*x.shape[:2], *grid.shape[1:-1]))
    for b, *point in np.ndindex(grid.shape[:-1]):
        pairs = zip(grid[b, *point][::-1], x.shape[2:], strict=True)
        rows = [_sampled(*pair, mode, padding_mode, align_corners) for pair in pairs]
        weights = functools.reduce(np.multiply.outer, rows)
        result[b, :, *point] = np.tensordot(x[b], weights, weights.ndim)
    return result


def affine_grid(theta, size, align_corners=False):
    lines = [np.linspace(-1, 1, n) * (n > 1 if align_corners else (n - 1) / n) for n in size[2:]]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(size[2:])], -1)
    return np.einsum("bij,...j->b...i", theta, points)
