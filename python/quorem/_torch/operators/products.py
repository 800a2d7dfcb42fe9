"""Matrix products."""

from __future__ import annotations

from typing import Any

import quorem as qm
from quorem import Tensor
from quorem._torch.operators.table import computes, is_float, scaled

computes("mm bmm mv dot _int_mm")(qm.matmul)


def _plus(x: Tensor, products: Tensor, beta: Any = 1, alpha: Any = 1) -> Any:
    """With a `beta` of 0, a NaN in `x` is ignored."""
    if not is_float(products):
        alpha, beta = int(alpha), int(beta)
    return scaled(products, alpha) if beta == 0 else scaled(products, alpha) + scaled(x, beta)


computes("addmm addmv baddbmm")(lambda x, a, b, **factors: _plus(x, a @ b, **factors))
computes("addbmm")(lambda x, a, b, **factors: _plus(x, qm.einsum("bij,bjk->ik", a, b), **factors))


@computes("_cdist_forward")
def distances(x: Tensor, y: Tensor, p: float, _mode: int | None = None) -> Tensor:
    return qm.vector_norm(x[..., :, None, :] - y[..., None, :, :], -1, ord=p)
