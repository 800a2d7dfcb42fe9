"""Finds the LAPACK that the wheel's dependencies bring."""

import os
from importlib.util import find_spec
from pathlib import Path

from quorem import _core


def prefer_packaged_library() -> None:
    """The package is not imported, since it would give its symbols to every other library."""
    spec = find_spec("scipy_openblas32")
    if spec is not None and spec.origin is not None:
        _core._prefer_lapack(os.fsencode(Path(spec.origin).parent / "lib/libscipy_openblas.so"))
