"""Matrix products and determinants."""

from __future__ import annotations

import quorem as qm
from quorem import Tensor
from quorem.onnx._operators.table import operator
from quorem.onnx._values import positions


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,  # noqa: N803
    transB: int = 0,  # noqa: N803
) -> Tensor:
    product = (a.mT if transA else a) @ (b.mT if transB else b)
    product = product if alpha == 1 else product * alpha
    if c is not None and beta != 0:
        product = product + (c if beta == 1 else c * beta)
    return product.astype(a.dtype)


@operator("Einsum")
def einsum(first: Tensor, *others: Tensor, equation: str) -> Tensor:
    return qm.einsum(equation.replace(" ", ""), first, *others).astype(first.dtype)


@operator("Det")
def determinant(x: Tensor) -> Tensor:
    """Gaussian elimination with partial pivoting. Each step leaves a matrix one smaller."""
    rest = x.astype(qm.result_type(x.dtype, qm.float32))
    product = qm.ones(x.shape[:-2], rest.dtype, device=x.device)
    for _ in range(x.shape[-1]):
        chosen = qm.argmax(abs(rest[..., :1]), -2, keepdims=True)
        row = qm.take_along_axis(rest, chosen, -2)
        others = qm.where(positions(rest, -2) == chosen, rest[..., :1, :], rest)[..., 1:, :]
        pivot = row[..., :1]
        product = product * qm.where(chosen == 0, pivot, -pivot)[..., 0, 0]
        rest = others[..., 1:] - others[..., :1] / qm.where(pivot == 0, 1, pivot) * row[..., 1:]
    return product.astype(x.dtype)
