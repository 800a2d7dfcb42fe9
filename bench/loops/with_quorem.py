import quorem as qm
from quorem import fori_loop, grad, jvp, scan, stop_gradient, vmap, while_loop
from quorem.nn import sigmoid

__all__ = ["fori_loop", "grad", "jvp", "scan", "sigmoid", "stop_gradient", "vmap", "while_loop"]

xp = qm

_EDITS = """
    d[0, j] = across[j];
    d[i in 1..N+1, 0] = down[i];
    d[i in 1..N+1, j in 1..M+1] =
        min(d[i-1, j] + 1, d[i, j-1] + 1, d[i-1, j-1] + (a[i-1] != b[j-1]))
"""


def edit_distance(_: object, a: qm.Tensor, b: qm.Tensor) -> qm.Tensor:
    """The borders are given, since coordinates would make it int64 where JAX's is int32."""
    down, across = (qm.arange(len(word) + 1, dtype=a.dtype) for word in (a, b))
    return qm.let(_EDITS, a=a, b=b, down=down, across=across)[-1, -1]
