"""Resizing, and sampling at coordinates."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import quorem as qm
from quorem import ShapeError, Tensor, nn
from quorem.onnx._graph import Call
from quorem.onnx._operators.table import Floats, Ints, choice, operator
from quorem.onnx._values import axis_of, is_float

_MODES = {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "cubic": "cubic"}


def _scaled(size: int, scale: float) -> int:
    """Rounded in float32, as ONNX Runtime does. A whole scale keeps a Dim symbolic."""
    if scale == int(scale):
        return size * int(scale)
    return int(np.float32(size.__index__()) * np.float32(scale))


@operator("Resize")
def resize(
    x: Tensor,
    roi: Floats | None = None,
    scales: Floats | None = None,
    sizes: Ints | None = None,
    *,
    antialias: int = 0,
    axes: Ints | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    call: Call | None,
) -> Tensor:
    if call and call.node.opset < 11:  # The second input is the scales.
        return upsample(x, roi or [], mode=mode)
    axes = [axis_of(axis, x.ndim) for axis in axes or range(x.ndim)]
    before = [x.shape[axis] for axis in axes]
    if len(sizes or scales or ()) != len(axes):
        raise ShapeError(f"{len(axes)} axes need as many sizes or scales, not {sizes or scales}")
    if not sizes:
        sizes = list(map(_scaled, before, scales or ()))
    elif keep_aspect_ratio_policy == "stretch":
        scales = None
    else:
        policies = {"not_larger": min, "not_smaller": max}
        pick = choice("keep_aspect_ratio_policy", keep_aspect_ratio_policy, policies)
        scale = pick(float(new / old) for new, old in zip(sizes, before, strict=True))
        scales, sizes = [scale] * len(axes), [math.floor(scale * old + 0.5) for old in before]
    options: dict[str, Any] = {"axes": axes, "coordinates": coordinate_transformation_mode}
    if mode == "nearest":
        options["rounding"] = nearest_mode
    else:
        options |= {"antialias": bool(antialias), "exclude_outside": bool(exclude_outside)}
        options |= {"cubic_coefficient": cubic_coeff_a} if mode == "cubic" else {}
    if coordinate_transformation_mode == "tf_crop_and_resize":
        ends = roi or [0.0] * len(axes) + [1.0] * len(axes)
        options["roi"] = list(zip(ends[: len(axes)], ends[len(axes) :], strict=True))
        options["extrapolation_value"] = extrapolation_value
    result = nn.interpolate(x, sizes, scales, choice("mode", mode, _MODES), **options)
    return result.astype(x.dtype)


@operator("Upsample")
def upsample(x: Tensor, scales: Floats, *, mode: str = "nearest") -> Tensor:
    rounding = "floor" if min(scales, default=1) >= 1 else "ceil"
    options: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "call": None}
    return resize(x, None, scales, mode=mode, nearest_mode=rounding, **options)


@operator("GridSample", "com.microsoft.GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    modes = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}
    paddings = {each: each for each in ("zeros", "border", "reflection")}
    samples = nn.grid_sample(
        x if is_float(x.dtype) else x.astype(qm.float64),
        grid,
        choice("mode", mode.removeprefix("bi"), modes),
        choice("padding_mode", padding_mode, paddings),
        bool(align_corners),
    )
    return samples.astype(x.dtype)


@operator("AffineGrid")
def affine_grid(theta: Tensor, size: Ints, *, align_corners: int = 0) -> Tensor:
    return nn.affine_grid(theta, size, bool(align_corners))
