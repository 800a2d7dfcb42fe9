"""The part of `support` that a short process can afford: ml_dtypes takes a second to import."""

import numpy as np

from quorem import _core


def numbered(*shape, dtype=np.float32):
    """Distinct values."""
    return np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


class Counters:
    """How much each of the default device's statistics has grown since this was made."""

    def __init__(self):
        _core._reset_peak_bytes()
        self._before = _core._statistics()

    def __getattr__(self, name):
        return _core._statistics()[name] - self._before[name]
