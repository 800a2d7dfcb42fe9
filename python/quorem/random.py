"""Random numbers as pure functions of a key. Use each key once, and `split` it for more.

Results lie on the key's device, and have the same bits on every device and in every release.
"""

from quorem._core._random import *  # noqa: F403

__all__ = [name for name in dir() if not name.startswith("_")]
