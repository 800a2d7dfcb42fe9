"""Arithmetic, comparisons, logic and casts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import quorem as qm
from quorem import DType, Tensor, _core
from quorem.onnx._graph import Call
from quorem.onnx._operators.table import Array, choice, operator
from quorem.onnx._values import Known, Value, dtype_of, is_float, namespace, to_tensor

# These have one name in Quorem and in NumPy.
_UNARY = {
    "Abs": "abs",
    "BitwiseNot": "bitwise_invert",
    "Ceil": "ceil",
    "Floor": "floor",
    "IsNaN": "isnan",
    "Neg": "negative",
    "Not": "logical_not",
    "Reciprocal": "reciprocal",
    "Round": "round",
    "Sign": "sign",
    "Sqrt": "sqrt",
}
_BINARY = {
    "Add": "add",
    "And": "logical_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Equal": "equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Mul": "multiply",
    "Or": "logical_or",
    "Sub": "subtract",
    "Xor": "logical_xor",
}
_TRANSCENDENTAL = (
    "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Expm1 Log Log1p Sin Sinh Tan Tanh"
)


def _add_unary(title: str, name: str) -> None:
    @operator(title)
    def apply(x: Array) -> Array:
        return getattr(namespace(x), name)(x)


def _add_binary(title: str, name: str) -> None:
    @operator(title)
    def apply(a: Array, b: Array) -> Array:
        return getattr(namespace(a), name)(a, b)


def _add_transcendental(title: str, function: Callable[[Tensor], Tensor]) -> None:
    @operator(title)
    def apply(x: Tensor) -> Tensor:
        return function(x).astype(x.dtype)


for _title, _name in _UNARY.items():
    _add_unary(_title, _name)
for _title, _name in _BINARY.items():
    _add_binary(_title, _name)
for _title in _TRANSCENDENTAL.split():
    _add_transcendental(_title, getattr(qm, _title.lower()))


def _has_floats(x: Array) -> bool:
    return "float" in x.dtype.name


def _are_natural(a: Array, b: Array) -> bool:
    """Whether flooring and truncating are known to agree, as they do for sizes."""
    if isinstance(a, Tensor):
        return a.dtype.name.startswith("uint")
    return bool(np.all(a >= 0) and np.all(b > 0))


@operator("Div")
def divide(a: Array, b: Array) -> Array:
    if _has_floats(a):
        return a / b
    if _are_natural(a, b):
        return a // b
    return namespace(a).where((a % b != 0) & ((a < 0) != (b < 0)), a // b + 1, a // b)


@operator("Mod")
def mod(a: Array, b: Array, *, fmod: int = 0) -> Array:
    xp = namespace(a)
    if fmod and _has_floats(a):
        return xp.copysign(abs(a) % abs(b), a)
    if not fmod or _are_natural(a, b):
        return a % b
    return xp.where((a % b != 0) & ((a < 0) != (b < 0)), a % b - b, a % b)


@operator("Pow")
def power(x: Value, y: Value, *, call: Call) -> Tensor:
    base, exponent = to_tensor(x, call.device), to_tensor(y, call.device)
    is_number = isinstance(y, Known) and y.array.size == 1 and not y.is_symbolic
    if is_number and is_float(base.dtype) and exponent.ndim <= base.ndim:
        return qm.pow(base, y.array.item())  # Quorem turns small powers into products.
    if is_float(exponent.dtype) and not is_float(base.dtype):
        return (base.astype(qm.float64) ** exponent).astype(base.dtype)
    return (base**exponent).astype(base.dtype)


@operator("BitShift")
def bit_shift(x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    shifts = {"LEFT": qm.bitwise_left_shift, "RIGHT": qm.bitwise_right_shift}
    shifted: Tensor = choice("direction", direction, shifts)(x, y)
    return shifted


def _extreme(is_least: bool, a: Array, b: Array) -> Array:
    if not isinstance(a, Tensor) and object in (a.dtype, np.asarray(b).dtype):
        return np.asarray(np.frompyfunc(_core._extreme, 3, 1)(is_least, a, b), object)
    return namespace(a).minimum(a, b) if is_least else namespace(a).maximum(a, b)


@operator("Min")
def minimum(first: Array, *others: Array) -> Array:
    return functools.reduce(functools.partial(_extreme, True), others, first)


@operator("Max")
def maximum(first: Array, *others: Array) -> Array:
    return functools.reduce(functools.partial(_extreme, False), others, first)


@operator("Sum")
def total(first: Tensor, *others: Tensor) -> Tensor:
    return functools.reduce(qm.add, others, first)


@operator("Mean")
def mean(first: Tensor, *others: Tensor) -> Tensor:
    return total(first, *others) / (1 + len(others))


@operator("Clip")
def clip(x: Array, min: Array | None = None, max: Array | None = None) -> Array:
    # Where the bounds cross, the upper one wins.
    x = x if min is None else _extreme(False, x, min)
    return x if max is None else _extreme(True, x, max)


@operator("Where")
def where(condition: Array, x: Array, y: Array) -> Array:
    return namespace(x).where(condition, x, y)


@operator("ai.onnx.ml.Binarizer")
def binarize(x: Tensor, *, threshold: float = 0.0) -> Tensor:
    return (x > threshold).astype(x.dtype)


@operator("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return qm.isinf(x) & qm.where(x < 0, bool(detect_negative), bool(detect_positive))


def _cast(x: Value, dtype: DType, call: Call) -> Value:
    if x.dtype is dtype:
        return x
    if isinstance(x, Known) and x.is_symbolic:
        if dtype in (qm.int32, qm.int64):
            return Known(x.array, dtype)
    elif isinstance(x, Known) and dtype is not qm.bfloat16:
        with np.errstate(all="ignore"):
            converted: Any = x.array.astype(dtype.dtype)
        # NumPy leaves a float beyond an integer's range undefined.
        if is_float(dtype) or not is_float(x.dtype) or (converted == np.trunc(x.array)).all():
            return Known(converted, dtype)
    return to_tensor(x, call.device).astype(dtype)


@operator("Cast", since=6, keeps_known=True)
def cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up", call: Call) -> Value:
    return _cast(x, dtype_of(to), call)


@operator("CastLike")
def cast_like(
    x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up", call: Call
) -> Value:
    return _cast(x, like.dtype, call)


@operator("BitCast")
def bitcast(x: Tensor, *, to: int) -> Tensor:
    if dtype_of(to) is qm.bool:
        return qm.bitcast(x, qm.uint8) != 0
    return qm.bitcast(x.astype(qm.uint8) if x.dtype is qm.bool else x, dtype_of(to))
