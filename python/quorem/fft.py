"""Discrete Fourier transforms of any length, in O(n log n), on every device.

float64 and complex128 keep their precision, and other dtypes are transformed in single precision.
"""

from quorem._core._fft import *  # noqa: F403

__all__ = [name for name in dir() if not name.startswith("_")]
