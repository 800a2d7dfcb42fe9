"""The operators of object detectors."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

import quorem as qm
from quorem import Tensor
from quorem.onnx._graph import Call
from quorem.onnx._operators.table import Number, choice, operator
from quorem.onnx._values import with_value


def _suppress(low: Any, high: Any, order: Any, most: int, threshold: float) -> list[int]:
    """Greedily keeps boxes in `order`, and drops those that overlap one that is kept."""
    areas, kept = (high - low).prod(-1), list[int]()
    while order.size and len(kept) < most:
        best, order = order[0], order[1:]
        kept.append(best)
        sides = np.minimum(high[best], high[order]) - np.maximum(low[best], low[order])
        shared = np.maximum(sides, 0).prod(-1)
        with np.errstate(all="ignore"):
            order = order[~(shared / (areas[best] + areas[order] - shared) > threshold)]
    return kept


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Number = 0,
    iou_threshold: Number = 0.0,
    score_threshold: Number = -np.inf,
    *,
    center_point_box: int = 0,
) -> Tensor:
    """On the host, since the number of results depends on every step."""
    inputs = with_value(boxes), with_value(scores)
    qm.realize(inputs)
    corners, values = (each.numpy() for each in inputs)
    first, second = corners[..., :2], corners[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = np.minimum(first, second), np.maximum(first, second)
    chosen = []
    for batch, label in np.ndindex(*values.shape[:2]):
        row = values[batch, label]
        order = np.flatnonzero(row > score_threshold)
        order = order[np.argsort(-row[order], kind="stable")]
        kept = _suppress(low[batch], high[batch], order, most, iou_threshold)
        chosen += [(batch, label, box) for box in kept]
    return qm.asarray(np.array(chosen, np.int64).reshape(-1, 3), device=boxes.device)


def _samples(
    start: Tensor, length: Tensor, bins: int, ratio: int, size: int
) -> tuple[list[tuple[Tensor, Tensor]], Tensor, Tensor]:
    """Along one axis: both neighbours with their weights, which samples count, and how many do.

    Each is indexed by the region, the bin and the sample.
    """
    start, step = start[:, None, None], length[:, None, None] / bins
    counts = qm.full_like(step, ratio) if ratio > 0 else qm.ceil(step)
    most = ratio if ratio > 0 else int(max(with_value(counts).numpy().max(initial=1), 1))
    samples = qm.arange(most, device=start.device)
    place = start + qm.arange(bins, device=start.device)[:, None] * step
    place = place + (samples + 0.5) * step / qm.maximum(counts, 1)
    is_inside = (place >= -1) & (place <= size) & (samples < counts)
    place = qm.clip(place, 0, size - 1)
    below = qm.floor(place)
    neighbours = [(below, 1 - (place - below)), (qm.minimum(below + 1, size - 1), place - below)]
    weighted = [(at.astype(qm.int64), qm.where(is_inside, share, 0)) for at, share in neighbours]
    return weighted, samples < qm.maximum(counts, 1), qm.maximum(counts, 1)


@operator("RoiAlign")
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    call: Call,
) -> Tensor:
    usual = "half_pixel" if call.node.opset >= 16 else "output_half_pixel"
    shifts = {"half_pixel": 0.5, "output_half_pixel": 0.0}
    shift = choice(
        "coordinate_transformation_mode", coordinate_transformation_mode or usual, shifts
    )
    corners = rois * spatial_scale - shift
    lengths = corners[:, 2:] - corners[:, :2]
    lengths = lengths if shift else qm.maximum(lengths, 1)
    (rows, has_row, height), (columns, has_column, width) = (
        _samples(corners[:, k], lengths[:, k], bins, sampling_ratio, x.shape[3 - k])
        for k, bins in ((1, output_height), (0, output_width))
    )
    # The axes are the region, the channel, the row and its sample, and the column and its sample.
    down: Any = np.s_[:, None, :, :, None, None]
    across: Any = np.s_[:, None, None, None]
    images = batch_indices.reshape(-1, 1, 1, 1, 1, 1)
    channels = qm.arange(x.shape[1], device=x.device).reshape(-1, 1, 1, 1, 1)
    terms = [
        x[images, channels, row[down], column[across]] * a[down] * b[across]
        for (row, a), (column, b) in itertools.product(rows, columns)
    ]
    if choice("mode", mode, {"avg": False, "max": True}):
        largest = qm.maximum(qm.maximum(*terms[:2]), qm.maximum(*terms[2:]))
        return qm.where(has_row[down] & has_column[across], largest, -qm.inf).max((3, 5))
    return (sum(terms[1:], terms[0]).sum((3, 5)) / (height * width)[..., None]).astype(x.dtype)
