"""Arithmetic, comparisons, activations and casts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import quorem as qm
from quorem import Tensor, nn
from quorem._torch.operators.table import (
    Call,
    cast,
    computes,
    is_float,
    lowers,
    lowers_call,
    pull_back,
    scaled,
)

for _name in """
    abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf exp expm1 floor
    hypot log log10 log1p log2 logaddexp maximum minimum pow reciprocal remainder round
    rsqrt sin sinh sqrt tan tanh trunc bitwise_and bitwise_or bitwise_xor bitwise_left_shift
    bitwise_right_shift
""".split():  # noqa: SIM905
    computes(f"{_name}.*")(getattr(qm, _name))
for _name in "logical_and logical_not logical_or logical_xor isinf isnan nextafter signbit".split():  # noqa: SIM905
    lowers(_name)(getattr(qm, _name))
for (
    _name
) in "gelu hardsigmoid hardswish hardtanh leaky_relu mish relu sigmoid silu softplus".split():  # noqa: SIM905
    computes(_name)(getattr(nn, _name))

computes("neg")(qm.negative)
computes("mul.*")(qm.multiply)
computes("div.Tensor div.Scalar")(qm.divide)
computes("bitwise_not")(qm.bitwise_invert)
computes("__lshift__.*")(qm.bitwise_left_shift)
computes("__rshift__.*")(qm.bitwise_right_shift)
computes("add.*")(lambda x, y, alpha=1: x + scaled(y, alpha))
computes("sub.*")(lambda x, y, alpha=1: x - scaled(y, alpha))
computes("rsub.*")(lambda x, y, alpha=1: y - scaled(x, alpha))
computes("exp2")(lambda x: 2.0**x)
computes("sign sgn")(lambda x: (x > 0).astype(qm.int8) - (x < 0).astype(qm.int8))
computes("fmax")(lambda x, y: qm.where(qm.isnan(y) | (x > y), x, y))
computes("fmin")(lambda x, y: qm.where(qm.isnan(y) | (x < y), x, y))
computes("clamp_min.*")(qm.maximum)
computes("clamp_max.*")(qm.minimum)
computes("clamp.*")(qm.clip)
computes("tanh_backward")(lambda grad, y: grad * (1 - y * y))
computes("sigmoid_backward")(lambda grad, y: grad * (1 - y) * y)
computes("threshold_backward")(lambda grad, x, threshold: qm.where(x <= threshold, 0, grad))
computes("native_dropout_backward")(lambda grad, mask, scale: grad * (mask * scale))


@computes("fmod.*")
def fmod(x: Tensor, y: Any) -> Tensor:
    """The remainder with the sign of `x`."""
    if is_float(x):
        return qm.copysign(abs(x) % abs(y), x)
    floored = x % y
    return qm.where((floored != 0) & ((x < 0) != (floored < 0)), floored - y, floored)


@computes("floor_divide.*")
def floor_divide(x: Any, y: Any) -> Any:
    """PyTorch gives NaN for an infinite `x`, unless `y` is zero."""
    quotient = qm.floor_divide(x, y)
    if not is_float(quotient):
        return quotient
    return qm.where(qm.isinf(x) & (y != 0), float("nan"), quotient)


@computes("div.Tensor_mode div.Scalar_mode")
def divide(x: Tensor, y: Any, *, rounding_mode: str | None) -> Any:
    if rounding_mode == "trunc":
        return qm.trunc(x / y) if is_float(x) else (x - fmod(x, y)) // y
    return floor_divide(x, y) if rounding_mode == "floor" else x / y


@computes("elu")
def elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    return scaled(qm.where(x > 0, x, scaled(qm.expm1(scaled(x, input_scale)), alpha)), scale)


@computes("gelu_backward")
def gelu_backward(grad: Tensor, x: Tensor, *, approximate: Any = "none") -> Any:
    return pull_back(lambda each: nn.gelu(each, approximate), grad, x)[0]


def _kind(x: Tensor) -> int:
    return 2 if is_float(x) else int(x.dtype != qm.bool)


def _comparison(compare: Callable[[Any, Any], Tensor]) -> Callable[[Tensor, Any], Tensor]:
    """A tensor with no axes takes the other's dtype, unless it is of a higher kind."""

    def lowering(x: Tensor, y: Any) -> Tensor:
        if isinstance(y, Tensor) and x.ndim > y.ndim == 0 and _kind(x) >= _kind(y):
            y = y.astype(x.dtype, copy=False)
        elif isinstance(y, Tensor) and y.ndim > x.ndim == 0 and _kind(y) >= _kind(x):
            x = x.astype(y.dtype, copy=False)
        return compare(x, y)

    return lowering


lowers("eq.*")(_comparison(qm.equal))
lowers("ne.*")(_comparison(qm.not_equal))
lowers("lt.*")(_comparison(qm.less))
lowers("le.*")(_comparison(qm.less_equal))
lowers("gt.*")(_comparison(qm.greater))
lowers("ge.*")(_comparison(qm.greater_equal))


@lowers_call("where.self")
def where(call: Call, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return qm.where(condition, x.astype(call.dtype, copy=False), y.astype(call.dtype, copy=False))


@lowers_call("_to_copy prims::convert_element_type")
def convert(call: Call, x: Tensor, *_: Any, **__: Any) -> Tensor:
    return cast(x, call.dtype)


@lowers_call("copy")
def copy(call: Call, _target: Tensor, source: Tensor, _non_blocking: bool = False) -> Tensor:
    return qm.broadcast_to(cast(source, call.dtype), call.shape)
