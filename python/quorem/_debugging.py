"""`debug_nans`, `debug_print` and `named_scope`. See docs/debugging.md."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from quorem import _core, _pytrees
from quorem._core import Tensor


class _DebugNans(contextlib.ContextDecorator):
    def __init__(self, enabled: bool, infinities: bool) -> None:
        self._options = enabled, infinities

    def __enter__(self) -> None:
        _core._enter_debug_nans(*self._options)

    def __exit__(self, *_: object) -> None:
        _core._exit_debug_nans()


class _NamedScope(contextlib.ContextDecorator):
    def __init__(self, name: str) -> None:
        self._name = name.encode(errors="replace").decode()

    def __enter__(self) -> None:
        _core._enter_named_scope(self._name)

    def __exit__(self, *_: object) -> None:
        _core._exit_named_scope()


def debug_nans(enabled: bool = True, *, infinities: bool = True) -> _DebugNans:
    """A context, or a decorator, in which the first op to make a NaN raises FloatingPointError.

    So does an op that makes an infinity from finite numbers, unless `infinities` is false. The
    error gives the op, its line, the element and the operands, under `jit` and `grad` and in loops
    too. It applies to this thread. Within it, `debug_nans(False)` exempts the ops that it holds.
    """
    for name, value in (("enabled", enabled), ("infinities", infinities)):
        if not isinstance(value, bool | np.bool_):
            raise TypeError(f"debug_nans: {name} must be True or False, not {type(value).__name__}")
    return _DebugNans(bool(enabled), bool(infinities))


def named_scope(name: str) -> _NamedScope:
    """A context, or a decorator, that names the ops made in it, for profiles and errors.

    Scopes nest, and a `/` in a name starts a nested one. An op's gradient has its scope too.
    """
    if not isinstance(name, str):
        raise TypeError(f"named_scope: the name must be a str, not {type(name).__name__}")
    return _NamedScope(name)


def debug_print(fmt: object, /, *args: Any, **kwargs: Any) -> None:
    """Prints `fmt.format(*args, **kwargs)`, with the values of the tensors among those pytrees.

    In traced code it prints at each call, each step of a loop and each example of `vmap`. If `fmt`
    is not a str with a field, all the arguments are printed, as by `print`.
    """
    tensors: list[Tensor] = []
    layout = _pytrees.flatten_whole("debug_print", (fmt, args, kwargs), tensors)

    def show(values: Sequence[Tensor]) -> None:
        first, rest, named = _pytrees.unflatten(layout, map(_printable, values))
        if isinstance(first, str) and "{" in first:
            try:
                text = first.format(*rest, **named)
            except (LookupError, TypeError, ValueError) as error:
                raise ValueError(
                    f"debug_print: cannot fill {first!r} with its arguments: {error}"
                ) from None
            print(text, flush=True)
        else:
            print(first, *rest, *(f"{key}={value}" for key, value in named.items()), flush=True)

    _core._debug_callback(show, tensors)


class _Printable:
    """Prints as NumPy does, in a container too. A format such as `.2f` applies to each element."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __repr__(self) -> str:
        return str(self._array)

    def __format__(self, spec: str) -> str:
        if not spec:
            return repr(self)
        return np.array2string(self._array, formatter={"all": lambda x: format(x, spec)})


def _printable(value: Tensor) -> Any:
    if value.dtype == _core.DType.bfloat16:
        value = value.astype(_core.DType.float32)
    return _Printable(value.numpy())
