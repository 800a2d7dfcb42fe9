"""Random numbers as pure functions of a key. Use each key once, and `split` it for more.

Results lie on the key's device, and have the same bits on every device and in every release.
"""

from quorem import _aliases
from quorem._core._random import *  # noqa: F403


def __getattr__(name: str) -> object:
    return _aliases.function(name, "random")


__all__ = [name for name in dir() if not name.startswith("_")]
