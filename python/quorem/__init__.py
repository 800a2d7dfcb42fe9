"""Lazy tensors whose views are index expressions, compiled to fast kernels.

Functions follow the Python array API standard, then NumPy.
"""

from importlib import import_module as _import_module
from math import e, inf, nan, pi
from typing import TYPE_CHECKING as _TYPE_CHECKING

from quorem import _aliases, nn, random
from quorem._core import *  # noqa: F403
from quorem._core import DType, Tensor
from quorem._core import __version__ as __version__
from quorem._files import Checkpoint, load, save
from quorem._interchange import asarray, from_dlpack
from quorem._interchange import numpy_dtypes as _numpy_dtypes
from quorem._interchange import restore as _restore  # Pickles name it.
from quorem._namespace import API_VERSION as _API_VERSION
from quorem._namespace import NamespaceInfo as _NamespaceInfo

if _TYPE_CHECKING:  # The stub of this module copies its imports.
    from quorem import fft, linalg, llm, onnx, symbolic, viz
    from quorem._contract import contract
    from quorem._control_flow import cond, fori_loop, scan, while_loop
    from quorem._debugging import debug_nans, debug_print, named_scope
    from quorem._export import export
    from quorem._gradients import custom_vjp, grad, stop_gradient, value_and_grad, vjp
    from quorem._jacobians import hessian, jacfwd, jacobian, jacrev, jvp
    from quorem._jit import jit
    from quorem._pytrees import register_pytree_node
    from quorem._rematerialization import checkpoint
    from quorem._trees import (
        tree_flatten,
        tree_leaves,
        tree_map,
        tree_map_with_path,
        tree_unflatten,
    )
    from quorem._vmap import vmap

globals().update(DType.__members__)
newaxis = None

__array_api_version__ = _API_VERSION
__array_namespace_info__ = _NamespaceInfo
# Few programs need these, and they would more than double the import's time.
_LOADED_ON_USE = ("fft", "linalg", "llm", "onnx", "symbolic", "viz")
# These need optree and the guards of `jit`, which would make the import half as long again.
_TRANSFORMS = {
    "checkpoint": "_rematerialization",
    "contract": "_contract",
    "export": "_export",
    "jit": "_jit",
    "register_pytree_node": "_pytrees",
    "vmap": "_vmap",
    **dict.fromkeys(("cond", "fori_loop", "scan", "while_loop"), "_control_flow"),
    **dict.fromkeys(("custom_vjp", "grad", "stop_gradient", "value_and_grad", "vjp"), "_gradients"),
    **dict.fromkeys(("debug_nans", "debug_print", "named_scope"), "_debugging"),
    **dict.fromkeys(("hessian", "jacfwd", "jacobian", "jacrev", "jvp"), "_jacobians"),
    **dict.fromkeys(
        ("tree_flatten", "tree_leaves", "tree_map", "tree_map_with_path", "tree_unflatten"),
        "_trees",
    ),
}


def __getattr__(name: str) -> object:
    if name in _TRANSFORMS:
        # All at once, so that none is imported in the middle of a trace.
        for each, module in _TRANSFORMS.items():
            globals().setdefault(each, getattr(_import_module(f"quorem.{module}"), each))
        _import_module("quorem.nn._optimizers")
        return globals()[name]
    if name in _LOADED_ON_USE:
        return _import_module(f"quorem.{name}")
    return globals().setdefault(name, _aliases.function(name))


def __dir__() -> list[str]:
    return sorted({*globals(), *_LOADED_ON_USE, *_TRANSFORMS} - _aliases.FUNCTIONS.keys())


_aliases.add_methods()

__all__ = [name for name in __dir__() if not name.startswith("_")]
