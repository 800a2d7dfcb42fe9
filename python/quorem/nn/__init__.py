"""Neural network functions, named as in `torch.nn.functional`, and optimisers.

Half types compute in float32 and round once.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from quorem._core._nn import *  # noqa: F403

if _TYPE_CHECKING:  # The stub of this module copies its imports.
    from quorem.nn._optimizers import SGD, AdamW

# These need optree, which is slow to import.
_LOADED_ON_USE = ("AdamW", "SGD")


def __getattr__(name: str) -> object:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, getattr(_import_module("quorem.nn._optimizers"), name))


def __dir__() -> list[str]:
    return sorted({*globals(), *_LOADED_ON_USE})


__all__ = [name for name in __dir__() if not name.startswith("_")]
