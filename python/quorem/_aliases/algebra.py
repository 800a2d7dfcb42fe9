"""Complex numbers, matrices and polynomials."""

from __future__ import annotations

from collections.abc import Sequence
from string import ascii_letters
from typing import TYPE_CHECKING, Any

from quorem import _core as qm
from quorem import linalg
from quorem._aliases.creation import vander
from quorem._aliases.indexing import trim_zeros
from quorem._aliases.operands import as_tensor, as_tensors, disagree, inexact
from quorem._core import DType, DTypeError, ShapeError, Tensor

if TYPE_CHECKING:
    from quorem._core import _Tensor


def polar(abs: _Tensor, angle: _Tensor) -> Tensor:
    size, turn = as_tensors([abs, angle])
    return qm.complex(size * qm.cos(turn), size * qm.sin(turn))


def view_as_real(x: Tensor) -> Tensor:
    if x.dtype.kind != "c":
        raise DTypeError(f"view_as_real: takes complex numbers, not {x.dtype}")
    return qm._as_view_of(x, qm.stack([x.real, x.imag], -1))


def view_as_complex(x: Tensor) -> Tensor:
    if x.shape[-1:] != (2,):
        raise ShapeError(f"view_as_complex: the last axis of shape {x.shape} must have size 2")
    return qm._as_view_of(x, qm.complex(x[..., 0], x[..., 1]))


def resolve_conj(x: Tensor) -> Tensor:
    """A conjugate is a value like any other."""
    return x


def real_if_close(a: _Tensor, tol: float = 100) -> Tensor:
    x = as_tensor(a)
    if x.dtype.kind != "c":
        return x
    return x.real if qm.all(abs(x.imag) < (tol * qm.finfo(x).eps if tol > 1 else tol)) else x


def adjoint(x: _Tensor) -> Tensor:
    return as_tensor(x).mH


def _conjugate_transpose(x: Tensor) -> Tensor:
    if x.ndim not in (0, 2):
        raise ShapeError(f"H: takes a matrix, not shape {x.shape}; use mH")
    return qm._as_view_of(x, qm.conj(x.T))


H = property(_conjugate_transpose)


def cross(x1: _Tensor, x2: _Tensor, *, axis: int | None = None) -> Tensor:
    first, second = as_tensors([x1, x2])
    if axis is None and first.ndim == second.ndim and 3 in first.shape[:-1]:
        if first.shape[-1] == 3:
            disagree("cross", "takes the last axis", "takes the first of size 3: give axis=...")
        axis = first.shape.index(3)
    return linalg.cross(first, second, axis=-1 if axis is None else axis)


def logdet(x: _Tensor) -> Tensor:
    sign, size = linalg.slogdet(x)
    return size + qm.log(sign)


def pinverse(x: _Tensor, rcond: float = 1e-15) -> Tensor:
    return linalg.pinv(x, rtol=rcond)


def cond(x: _Tensor, p: Any = None) -> Tensor:
    """Infinite for a singular matrix, unless `p` is -2."""
    x = inexact(x)
    if p in (None, 2, -2):
        values = linalg.svdvals(x)
        largest, least = values[..., 0], values[..., -1]
        ratio = least / largest if p == -2 else largest / least
    else:
        ratio = linalg.matrix_norm(x, ord=p) * linalg.matrix_norm(linalg.inv(x), ord=p)
    return qm.where(qm.isnan(ratio) & ~qm.any(qm.isnan(x), (-2, -1)), float("inf"), ratio)


def multi_dot(arrays: Sequence[_Tensor]) -> Tensor:
    """In the order that `einsum` finds cheapest. The first and the last may be vectors."""
    factors = as_tensors(arrays)
    if not 2 <= len(factors) < len(ascii_letters):
        raise ShapeError(f"multi_dot: takes from 2 to 51 matrices, not {len(factors)}")
    terms = [ascii_letters[k : k + 2] for k in range(len(factors))]
    rows, columns = terms[0][0] * (factors[0].ndim > 1), terms[-1][1] * (factors[-1].ndim > 1)
    terms[0], terms[-1] = rows + terms[0][1], terms[-1][0] + columns
    return qm.einsum(f"{','.join(terms)}->{rows}{columns}", *factors)


def polyfit(
    x: _Tensor, y: _Tensor, deg: int, rcond: float | None = None, *, w: _Tensor | None = None
) -> Tensor:
    """By least squares, with columns of unit length so that high powers do not hide low ones."""
    points, values = as_tensors([x, y])
    dtype = qm.result_type(points, values, DType.float32)
    powers, values = vander(points.astype(dtype), deg + 1), values.astype(dtype)
    column = (-1, *[1] * (values.ndim - 1))
    if w is not None:
        weights = as_tensor(w, powers)
        powers, values = powers * weights[:, None], values * weights.reshape(column)
    lengths = qm.vector_norm(powers, 0)
    lengths = qm.where(lengths == 0, 1, lengths)
    return linalg.lstsq(powers / lengths, values, rcond).solution / lengths.reshape(column)


def roots(p: _Tensor) -> Tensor:
    """The eigenvalues of the companion matrix. As in NumPy, they are real if all of them are."""
    given = trim_zeros(qm.atleast_1d(inexact(p)), "f")
    leading = trim_zeros(given, "b")
    found = leading[:0]
    if len(leading) > 1:
        size = len(leading) - 1
        shifts = qm.eye(size - 1, size, dtype=leading.dtype, device=leading.device)
        found = linalg.eigvals(qm.vstack([-leading[1:] / leading[0], shifts]))
        if given.dtype.kind != "c" and not qm.any(found.imag):
            found = found.real
    return qm.pad(found, (0, len(given) - len(leading)))
