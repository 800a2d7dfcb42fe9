"""Neural network functions, named as in `torch.nn.functional`, optimisers and schedules.

Half types compute in float32 and round once.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from quorem import _aliases
from quorem._core._nn import *  # noqa: F403

if _TYPE_CHECKING:  # The stub of this module copies its imports.
    from quorem.nn._optimizers import SGD, Adam, AdamW, clip_by_global_norm, global_norm
    from quorem.nn._schedules import (
        constant_schedule,
        cosine_decay_schedule,
        exponential_decay,
        join_schedules,
        linear_schedule,
        piecewise_constant_schedule,
        polynomial_schedule,
        warmup_cosine_decay_schedule,
    )

# These need optree or dataclasses, which are slow to import.
_LOADED_ON_USE = {
    **dict.fromkeys(["Adam", "AdamW", "SGD", "clip_by_global_norm", "global_norm"], "_optimizers"),
    **dict.fromkeys(
        [
            "constant_schedule",
            "cosine_decay_schedule",
            "exponential_decay",
            "join_schedules",
            "linear_schedule",
            "piecewise_constant_schedule",
            "polynomial_schedule",
            "warmup_cosine_decay_schedule",
        ],
        "_schedules",
    ),
}


def __getattr__(name: str) -> object:
    if name == "functional":
        return _import_module("quorem.nn.functional")
    if name not in _LOADED_ON_USE:
        return _aliases.function(name, "nn")
    module = _import_module(f"quorem.nn.{_LOADED_ON_USE[name]}")
    return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *_LOADED_ON_USE} - {"functional"})


__all__ = [name for name in __dir__() if not name.startswith("_")]
