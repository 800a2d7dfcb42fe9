"""What a traced function may touch that guards cannot look into: libraries, arrays, generators of
random numbers, the clock and files."""

from __future__ import annotations

import pickle
import random
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np

from quorem import _core
from quorem._interchange import from_dlpack

#: Their globals and classes are taken to be constant.
_LIBRARIES = sys.stdlib_module_names | {
    "einops",
    "jax",
    "optree",
    "jaxlib",
    "ml_dtypes",
    "numpy",
    "quorem",
    "torch",
}
#: What these do is not part of a function's result.
_UNWATCHED = (
    "_frozen_importlib",
    "importlib",
    "linecache",
    "logging",
    "quorem._bytecode",
    "quorem._liveness",
    "quorem.onnx",  # A model never changes, so a guard on its identity covers it.
    "traceback",
    "warnings",
)
#: Built-in functions and methods that may give another answer at each call, beside those of `time`.
_IMPURE = {
    "fromfile",
    "getpid",
    "getrandom",
    "input",
    "listdir",
    "now",
    "open",
    "read",
    "readinto",
    "readline",
    "readlines",
    "recv",
    "scandir",
    "stat",
    "today",
    "urandom",
    "utcnow",
}
#: Libraries' functions, by module and name, that read settings from their own globals and objects.
READING_STATE = {("logging", "getEffectiveLevel"), ("logging", "isEnabledFor"), ("os", "getenv")}
#: And those that open a file out of Python's sight.
READING_FILES = {("quorem._files", "load")}
#: Built-in functions and methods by which a run can be seen.
SHOWING = {"print", "warn", "write"}
#: Packages that treat a Size as they would an int, or else raise.
_DISCREET = {"abc", "contextlib", "copy", "dataclasses", "enum", "functools", "optree", "quorem"}
#: Names by which code can tell a Size from an int, with no error.
_DISCERNING = {"builtins", "dir", "eval", "exec", "getattr", "hasattr", "id", "type"}


def is_discreet(module: object, code: CodeType) -> bool:
    """Whether `code` can neither look at a Size's type, nor catch the errors that a Size raises."""
    package = str(module).partition(".")[0]
    return package in _DISCREET or not (
        package in ("logging", "warnings")
        or code.co_exceptiontable
        or not _DISCERNING.isdisjoint(code.co_names)
    )


def is_library(module: object) -> bool:
    """Whether `module` is the name of a library, as opposed to the user's code."""
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def is_unwatched(module: object) -> bool:
    return isinstance(module, str) and f"{module}.".startswith(
        tuple(f"{each}." for each in _UNWATCHED)
    )


def is_impure(builtin: Callable[..., Any]) -> bool:
    return builtin.__module__ == "time" or builtin.__name__ in _IMPURE


def has_memory(value: object) -> bool:
    """Whether it is an array of numbers, or any other object with the buffer protocol."""
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    if hasattr(type(value), "__dlpack__"):
        return True
    try:
        memoryview(value).release()  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    return True


def size_of(value: Any) -> object:
    """The length of a list or a dict, or the shape and dtype of an array."""
    return (*value.shape, str(value.dtype)) if hasattr(value, "shape") else len(value)


def fingerprint(value: Any) -> tuple[object, ...]:
    """A digest of the contents of an object that `has_memory`, with its shape and dtype."""
    if hasattr(value, "detach"):  # PyTorch lends no tensor that has a gradient.
        value = value.detach()
    if hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray):
        tensor = from_dlpack(value, device="cpu")
        return _core._digest(_core._Memory(tensor)), tensor.shape, tensor.dtype
    array = np.asarray(value)
    contents = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    mask = np.ma.getmaskarray(value).tobytes() if hasattr(value, "mask") else None
    return _core._digest(contents), array.shape, array.dtype, mask


def global_generator() -> object:
    """PyTorch's default generator, which its C++ draws from unseen. None if it is not loaded."""
    return getattr(sys.modules.get("torch"), "default_generator", None)


def random_state(value: Any) -> Callable[[], bytes] | None:
    """What reads the state of a generator of random numbers, or None for any other object."""
    kind = type(value)
    module = str(kind.__module__)
    if module.startswith("torch") and kind.__name__ == "Generator":
        return lambda: bytes(value.get_state().numpy())
    is_numpys = module.startswith("numpy.random") and not callable(value)
    if is_numpys or (
        isinstance(value, random.Random) and not isinstance(value, random.SystemRandom)
    ):
        return lambda: pickle.dumps(value)
    return None
