"""`jit`: its options and its arguments. Finding and replaying a trace is in C++."""

from __future__ import annotations

import dataclasses
import functools
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypedDict, TypeVar, Unpack, overload

from quorem import _core, _pytrees
from quorem._core import Size, Tensor
from quorem._jit.lengths import Lengths, Resized, UnfitError
from quorem._jit.shapes import ArgumentShape, Entries, Shapes, is_shape
from quorem._jit.tracing import Signature, Traced, trace

P = ParamSpec("P")
R = TypeVar("R")

_MOST_LAYOUTS = 128


@dataclasses.dataclass(frozen=True)
class _Options:
    shapes: Entries = ()
    static: tuple[int, ...] = ()
    static_names: tuple[str, ...] = ()
    donated: tuple[int, ...] = ()


class _Jitted(_core._TraceCache):
    def __init__(
        self,
        function: Callable[..., Any],
        shapes: Sequence[ArgumentShape],
        signature: Signature = Signature(),  # noqa: B008
    ) -> None:
        super().__init__(shapes, signature.donated)
        self._function = function
        self._signature = signature
        self._options = _Options(tuple(shapes))
        self._shapes = Shapes(function, shapes if signature == Signature() else ())
        self._lengths = Lengths()
        self._by_layout: dict[_pytrees.Layout, _Jitted] = {}

    def __get__(self, instance: object, owner: type | None = None) -> object:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name if it can be imported, as a function is. Traces stay behind."""
        name = getattr(self, "__qualname__", "")
        found: object = None if self.__module__ == "__main__" else sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (_wrap, (self._function, self._options))

    def _trace(
        self,
        placeholders: Sequence[Tensor],
        tensors: Sequence[Tensor],
        objects: list[object] | None,
    ) -> Traced:
        for argument in objects or ():
            if isinstance(argument, set | bytearray):
                raise TypeError(
                    f"jit: an argument that is not a tensor selects the trace, so must hash, which "
                    f"{_pytrees.describe(argument)} does not"
                )
        return trace(self._function, self._signature, placeholders, tensors, objects or ())

    def _run_resized(self, described: tuple[Any, ...], *call: Any) -> tuple[Any] | bool:
        """A tuple of the result. Or else the call is to be traced: True if its shapes are hot."""
        resized = Resized(*described)
        return self._lengths.is_hot(resized) or (
            self._lengths.run(resized, self._with_dims, *call) or False
        )

    def _with_dims(self, shapes: Sequence[ArgumentShape]) -> Callable[..., Any]:
        signature = dataclasses.replace(self._signature, has_hidden_dims=True)
        return _JittedWithHiddenDims(self._function, shapes, signature)._run

    def _call_nested(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Flattens pytree arguments, and calls the function jitted for their layout."""
        tensors: list[Tensor] = []
        arrays: dict[int, Any] = {}
        objects: list[object] = []
        layout = _pytrees.flatten((args, kwargs), tensors, None, arrays, objects)
        flat = self._by_layout.pop(layout, None)
        if flat is None:
            flat = self._for_layout(layout, args, kwargs)
            for oldest in list(self._by_layout)[:-_MOST_LAYOUTS]:
                self._by_layout.pop(oldest, None)
        self._by_layout[layout] = flat
        return flat._run(tuple(tensors), objects, arrays)

    def _for_layout(
        self, layout: _pytrees.Layout, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> _Jitted:
        """Jits for one layout. An argument's donation applies to all its tensors."""
        chosen = _pytrees.resolve("jit", "donate_argnums", self._options.donated, len(args))
        entries: list[ArgumentShape | Size] = []
        donated: list[int] = []
        for position, of_argument in enumerate(self._shapes.of_tensors(args, kwargs)):
            if position in chosen:
                donated += range(len(entries), len(entries) + len(of_argument))
            entries += of_argument
        dims = frozenset(k for k, entry in enumerate(entries) if isinstance(entry, Size))
        shapes = [(entry, 0) if isinstance(entry, Size) else entry for entry in entries]
        signature = Signature(layout, dims, tuple(donated))
        return _Jitted(self._function, shapes if self._options.shapes else (), signature)

    def _wrap_arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return args, kwargs


class _JittedWithHiddenDims(_Jitted):
    """Has Dims that the user did not declare, and so must not see."""

    def _trace(self, *args: Any, **kwargs: Any) -> Traced:
        try:
            traced = super()._trace(*args, **kwargs)
        except Exception as error:
            raise UnfitError from error
        if not traced.may_hide_dims:
            raise UnfitError
        return traced


class _JittedWithOptions(_Jitted):
    """Wraps the arguments that the options name, so every call starts in Python."""

    def __init__(self, function: Callable[..., Any], options: _Options) -> None:
        # The shapes are checked now, although only the function for a layout uses them.
        shapes = Shapes(function, options.shapes)
        super().__init__(function, shapes.all)
        self._shapes = shapes
        self._options = options

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _core._is_nested(*args):
            return self._function(*args, **kwargs)
        return self._call_nested(*self._wrap_arguments(args, kwargs))

    def _wrap_arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        options = self._options
        for position in options.static:
            if -len(args) <= position < len(args):
                _require_static(args[position])
        for name in options.static_names:
            _require_static(kwargs.get(name))
        return (
            self._shapes.with_carriers(args, kwargs) if self._shapes.has_ints() else (args, kwargs)
        )


def _require_static(argument: object) -> None:
    tensors: list[Tensor] = []
    _pytrees.flatten(argument, tensors, objects=[])
    if tensors:
        raise TypeError(
            "jit: a static argument selects the trace by its value, so cannot hold a tensor or an "
            "array; give a tuple of numbers, or do not name it as static"
        )


class _Keywords(TypedDict, total=False):
    shapes: Entries | None
    static_argnums: int | Sequence[int]
    static_argnames: str | Sequence[str]
    donate_argnums: int | Sequence[int]


@overload
def jit(function: Callable[P, R], /, **options: Unpack[_Keywords]) -> Callable[P, R]: ...
@overload
def jit(**options: Unpack[_Keywords]) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    shapes: Entries | None = None,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
    donate_argnums: int | Sequence[int] = (),
) -> Any:
    """Traces `function` once for each signature of its arguments, and then replays its plan.

    Arguments and results are tensors, or lists, tuples and dicts of them. Any other argument is
    part of the signature, and so is what the function reads from its globals, its closure and
    attributes. A tensor found there is one more input, so changing it compiles nothing. Results are
    realised, and no later call overwrites them. Reading a value that depends on an argument raises.

    `shapes` is a list with an entry for each positional argument, or a dict of entries by the names
    of parameters. An entry is None; a shape, with a `Dim` for each size that varies and -1 for each
    that is taken as it comes; a `Dim` alone, for an int; or a list or dict of entries for the items
    of a pytree. One trace serves a Dim's whole range. Lengths that vary with no Dim soon share
    one plan too.

    `static_argnums` and `static_argnames` name arguments that hold no tensors, and that are traced
    anew for each value. The tensors in the arguments of `donate_argnums` give their memory to the
    results, and afterwards have a value only if the function assigned to them.
    """
    options = _Options(
        dict(shapes) if isinstance(shapes, Mapping) else tuple(shapes or ()),
        _pytrees.positions("jit", "static_argnums", static_argnums),
        (static_argnames,) if isinstance(static_argnames, str) else tuple(static_argnames),
        _pytrees.positions("jit", "donate_argnums", donate_argnums),
    )
    return (
        functools.partial(_wrap, options=options) if function is None else _wrap(function, options)
    )


def _wrap(function: Callable[..., Any], options: _Options) -> Any:
    if not callable(function):
        raise TypeError(f"jit: expected a function, not {type(function).__name__}")
    shapes: Any = options.shapes
    is_plain = (
        options == _Options(shapes)
        and not isinstance(shapes, Mapping)
        and all(entry is None or is_shape(entry) for entry in shapes)
    )
    jitted = _Jitted(function, shapes) if is_plain else _JittedWithOptions(function, options)
    return functools.update_wrapper(jitted, function, updated=())
