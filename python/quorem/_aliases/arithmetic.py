"""Elementwise functions and products that are a few of Quorem's own."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import quorem
from quorem import _core as qm
from quorem._aliases.operands import (
    as_tensor,
    as_tensors,
    at,
    axis_of,
    inexact,
    is_inexact,
    promoted,
    widened,
)
from quorem._core import DType, DTypeError, ShapeError, Tensor

if TYPE_CHECKING:
    from quorem._core import _Axis, _Operand, _Tensor


def fabs(x: _Tensor) -> Tensor:
    x = inexact(x)
    return qm.copysign(x, 1)


def rint(x: _Tensor) -> Tensor:
    return qm.round(inexact(x))


def frac(x: _Tensor) -> Tensor:
    return x - qm.trunc(x)


def modf(x: _Tensor) -> tuple[Tensor, Tensor]:
    x = inexact(x)
    return qm.copysign(qm.where(qm.isinf(x), 0, frac(x)), x), qm.trunc(x)


def exp2(x: _Tensor) -> Tensor:
    return qm.pow(2, inexact(x))


def cbrt(x: _Tensor) -> Tensor:
    x = inexact(x)
    size = abs(widened(x))
    root = size ** (1 / 3)
    # A step of Newton's method makes up for the rounding of 1/3.
    root = qm.where(qm.isfinite(size) & (size > 0), root + (size / root / root - root) / 3, root)
    return qm.copysign(root.astype(x.dtype), x)


def sinc(x: _Tensor) -> Tensor:
    x = inexact(x)
    angle = math.pi * widened(x)
    return qm.where(angle == 0, 1, qm.sin(angle) / angle).astype(x.dtype)


def deg2rad(x: _Tensor) -> Tensor:
    return inexact(x) * (math.pi / 180)


def rad2deg(x: _Tensor) -> Tensor:
    return inexact(x) * (180 / math.pi)


def logit(x: _Tensor, eps: float | None = None) -> Tensor:
    x = inexact(x)
    share = widened(x) if eps is None else qm.clip(widened(x), eps, 1 - eps)
    return qm.log(share / (1 - share)).astype(x.dtype)


def isposinf(x: _Tensor) -> Tensor:
    return qm.isinf(x) & qm.greater(x, 0)


def isneginf(x: _Tensor) -> Tensor:
    return qm.isinf(x) & qm.less(x, 0)


def isreal(x: _Tensor) -> Tensor:
    return qm.imag(x) == 0


def iscomplex(x: _Tensor) -> Tensor:
    return qm.imag(x) != 0


def clamp_min(x: _Tensor, min: _Operand) -> Tensor:
    return qm.clip(x, min)


def clamp_max(x: _Tensor, max: _Operand) -> Tensor:
    return qm.clip(x, None, max)


def fmax(x1: _Operand, x2: _Operand) -> Tensor:
    x1, x2 = promoted(x1, x2)
    return qm.where(qm.isnan(x1), x2, qm.where(qm.isnan(x2), x1, qm.maximum(x1, x2)))


def fmin(x1: _Operand, x2: _Operand) -> Tensor:
    x1, x2 = promoted(x1, x2)
    return qm.where(qm.isnan(x1), x2, qm.where(qm.isnan(x2), x1, qm.minimum(x1, x2)))


def fmod(x1: _Operand, x2: _Operand) -> Tensor:
    """The remainder with the sign of the dividend."""
    x1, x2 = promoted(x1, x2)
    if is_inexact(x1):
        is_negative = qm.signbit(x1)
        rest = qm.where(is_negative, -x1, x1) % abs(x2)
        return qm.where(is_negative, -rest, rest)
    rest = x1 % x2
    return qm.where((rest != 0) & ((x1 < 0) != (x2 < 0)), rest - x2, rest)


def quotient_and_remainder(x1: _Operand, x2: _Operand) -> tuple[Tensor, Tensor]:
    return qm.floor_divide(x1, x2), qm.remainder(x1, x2)


def float_power(x1: _Operand, x2: _Operand) -> Tensor:
    wide = qm.zeros((), DType.float64, device=qm.add(x1, x2).device)
    first, second = as_tensor(x1, wide), as_tensor(x2, wide)
    dtype = qm.result_type(first, second, wide)
    return qm.pow(first.astype(dtype), second.astype(dtype))


def ldexp(x1: _Operand, x2: _Operand) -> Tensor:
    x = inexact(x1)
    result = widened(x)
    # The power is applied in thirds, since it may overflow where the result does not.
    most = 3 * (math.frexp(qm.finfo(result).max)[1] - 2)
    power = qm.clip(as_tensor(x2, x).astype(result.dtype), -most, most)
    third = qm.trunc(power / 3)
    for part in (third, third, power - 2 * third):
        result = result * exp2(part)
    return result.astype(x.dtype)


def frexp(x: _Tensor) -> tuple[Tensor, Tensor]:
    x = inexact(x)
    wide = widened(x)
    is_regular = qm.isfinite(wide) & (wide != 0)
    power = qm.where(is_regular, qm.floor(qm.log2(abs(wide))) + 1, 0).astype(DType.int32)
    # The logarithm may have rounded across a whole number.
    size = abs(ldexp(wide, -power))
    power = power + (is_regular & (size >= 1)) - (is_regular & (size < 0.5)).astype(DType.int32)
    return ldexp(wide, -power).astype(x.dtype), power


def heaviside(x1: _Operand, x2: _Operand) -> Tensor:
    x1, x2 = promoted(x1, x2)
    return qm.where(x1 == 0, x2, qm.where(qm.isnan(x1), x1, x1 > 0))


def logaddexp2(x1: _Operand, x2: _Operand) -> Tensor:
    first, second = map(inexact, promoted(x1, x2))
    x, y = widened(first), widened(second)
    gap = qm.where(qm.isinf(x) & (x == y), 0, abs(x - y))
    return (qm.maximum(x, y) + qm.log1p(exp2(-gap)) / math.log(2)).astype(first.dtype)


def xlogy(x1: _Operand, x2: _Operand) -> Tensor:
    x, y = promoted(x1, x2)
    return qm.where((x == 0) & ~qm.isnan(y), 0, x * qm.log(y))


def gcd(x1: _Operand, x2: _Operand) -> Tensor:
    """By Euclid's algorithm."""
    first, second = qm.broadcast_arrays(*promoted(x1, x2))
    if not qm.isdtype(first.dtype, "integral"):
        raise DTypeError(f"gcd: takes integers, not {first.dtype}")

    def step(pair: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        larger, smaller = pair
        return qm.where(smaller == 0, larger, smaller), larger % smaller

    return abs(quorem.while_loop(lambda pair: qm.any(pair[1]), step, (first, second))[0])


def lcm(x1: _Operand, x2: _Operand) -> Tensor:
    first, second = promoted(x1, x2)
    return abs(first // gcd(first, second) * second)


def lerp(x: _Tensor, end: _Tensor, weight: _Operand) -> Tensor:
    """From the nearer end, so that both ends are exact."""
    start, stop = promoted(x, end)
    first, last = widened(start), widened(stop)
    share = widened(promoted(first, weight)[1])
    span = last - first
    result = qm.where(abs(share) < 0.5, first + share * span, last - span * (1 - share))
    return result.astype(inexact(start).dtype)


def addcmul(x: _Tensor, tensor1: _Tensor, tensor2: _Tensor, *, value: _Operand = 1) -> Tensor:
    return qm.add(x, qm.multiply(value, tensor1) * tensor2)


def addcdiv(x: _Tensor, tensor1: _Tensor, tensor2: _Tensor, *, value: _Operand = 1) -> Tensor:
    return qm.add(x, qm.multiply(value, tensor1) / tensor2)


def addmm(x: _Tensor, mat1: _Tensor, mat2: _Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """With a `beta` of 0, `x` is not read, so that its NaNs do not count."""
    product = qm.matmul(mat1, mat2) * alpha
    return product if beta == 0 else product + qm.multiply(x, beta)


def inner(x1: _Tensor, x2: _Tensor) -> Tensor:
    first, second = as_tensors([x1, x2])
    if first.ndim == 0 or second.ndim == 0:
        return qm.multiply(x1, x2)
    return qm.tensordot(first, second, (-1, -1))


def vdot(x1: _Tensor, x2: _Tensor) -> Tensor:
    first, second = map(qm.ravel, as_tensors([x1, x2]))
    return qm.vecdot(first, second)


def matvec(x1: _Tensor, x2: _Tensor) -> Tensor:
    return qm.matmul(x1, qm.expand_dims(x2, -1))[..., 0]


def vecmat(x1: _Tensor, x2: _Tensor) -> Tensor:
    return qm.matmul(qm.expand_dims(qm.conj(x1), -2), x2)[..., 0, :]


def _bit_shifts(name: str, bitorder: str, beside: Tensor) -> Tensor:
    if bitorder not in ("big", "little"):
        raise ValueError(f"{name}: bitorder is {bitorder!r}, not 'big' or 'little'")
    shifts = qm.arange(8, dtype=DType.uint8, device=beside.device)
    return shifts.flip() if bitorder == "big" else shifts


def packbits(x: _Tensor, axis: int | None = None, bitorder: str = "big") -> Tensor:
    bits = qm.ravel(x) if axis is None else qm.moveaxis(x, axis, -1)
    count = -(-bits.shape[-1] // 8)
    padded = qm.pad(bits != 0, [(0, 0)] * (bits.ndim - 1) + [(0, 8 * count - bits.shape[-1])])
    octets = padded.reshape(*bits.shape[:-1], count, 8) << _bit_shifts("packbits", bitorder, bits)
    return qm.moveaxis(octets.sum(-1, dtype=DType.uint8), -1, axis or 0)


def unpackbits(x: _Tensor, axis: int | None = None, *, bitorder: str = "big") -> Tensor:
    octets = qm.ravel(x) if axis is None else qm.moveaxis(x, axis, -1)
    if octets.dtype is not DType.uint8:
        raise DTypeError(f"unpackbits: takes uint8, not {octets.dtype}")
    bits = (octets[..., None] >> _bit_shifts("unpackbits", bitorder, octets)) & 1
    return qm.moveaxis(bits.flatten(-2), -1, axis or 0)


def polyval(p: _Tensor, x: _Operand) -> Tensor:
    """By Horner's rule."""
    coefficients, points = as_tensors([p, x])
    result = qm.zeros_like(points, qm.result_type(points, coefficients))
    for coefficient in coefficients:
        result = result * points + coefficient
    return result


def unwrap(
    p: _Tensor, discont: float | None = None, axis: _Axis = -1, *, period: float = 2 * math.pi
) -> Tensor:
    x = inexact(p)
    axis = axis_of("unwrap", x, axis)
    steps = qm.diff(x, axis=axis, prepend=x[at(axis, slice(1))])
    half = period / 2
    wrapped = (steps + half) % period - half
    wrapped = qm.where((wrapped == -half) & (steps > 0), half, wrapped)
    is_small = abs(steps) < (half if discont is None else discont)
    corrections = qm.where(is_small, 0, wrapped - steps)
    return x + qm.cumsum(corrections, axis)


def array_equiv(a1: _Tensor, a2: _Tensor) -> Tensor:
    first, second = as_tensors([a1, a2])
    try:
        return qm.all(first == second)
    except ShapeError:
        return qm.zeros((), DType.bool, device=first.device)
