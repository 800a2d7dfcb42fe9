"""Functions of the matrices in the last two axes. The other axes are a batch, and broadcast.

Factorisations call LAPACK, on the CPU alone. A matrix that is not finite, or that the function
cannot take, gives NaN in all of its results.
"""

from quorem import _aliases
from quorem._core import matmul, matrix_transpose, tensordot, vecdot
from quorem._core._linalg import *  # noqa: F403
from quorem._lapack import prefer_packaged_library as _prefer_packaged_library

_prefer_packaged_library()


def __getattr__(name: str) -> object:
    return _aliases.function(name, "linalg")


__all__ = [name for name in dir() if not name.startswith("_")]
