"""Gradients over nests. The derivatives themselves are in C++."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

from quorem import _core, _nests
from quorem._core import DTypeError, ShapeError, Tensor
from quorem._interchange import asarray

P = ParamSpec("P")
R = TypeVar("R")
Tensors = Sequence[Tensor]


def stop_gradient(x: R, /) -> R:
    """The same tensor, or nest of them, which no gradient passes through."""
    tensors: list[Tensor] = []
    layout = _nests.flatten_whole("stop_gradient", x, tensors)
    stopped: R = _nests.unflatten(layout, map(_core._stop_gradient, tensors))
    return stopped


def value_and_grad(
    function: Callable[P, Any], /, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, tuple[Any, Any]]:
    """As `grad`, but the new function returns `(value, gradient)`.

    With `has_aux` it returns `((value, aux), gradient)`.
    """
    _require_function("grad", function)
    chosen = _nests.positions("grad", "argnums", argnums)

    @functools.wraps(function, updated=())
    def differentiated(*args: P.args, **kwargs: P.kwargs) -> tuple[Any, Any]:
        positions = _nests.resolve("grad", "argnums", chosen, len(args))
        layout, primals = _flatten_primals("grad", tuple(args[k] for k in positions))
        aux = None

        def call(tensors: Tensors) -> Tensor:
            nonlocal aux
            given = dict(zip(positions, _nests.unflatten(layout, iter(tensors)), strict=True))
            value = function(*(given.get(k, arg) for k, arg in enumerate(args)), **kwargs)
            if has_aux:
                value, aux = _split_pair("grad", "with has_aux, the function", "aux", value)
            if not isinstance(value, Tensor):
                raise TypeError(
                    f"grad: the function must return a Tensor, not {type(value).__name__}; "
                    "to return more, give has_aux=True or use vjp"
                )
            return value

        value, cotangents = _core._value_and_grad(call, primals)
        gradients = _nests.unflatten(layout, iter(cotangents))
        return (
            (value, aux) if has_aux else value,
            gradients if isinstance(argnums, Sequence) else gradients[0],
        )

    return differentiated


def grad(
    function: Callable[P, Any], /, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, Any]:
    """The function that gives the gradient of `function`, which returns a float of shape ().

    `argnums` is the position of the argument to differentiate by, or a sequence of positions for a
    tuple of gradients. Such an argument is a float tensor, or nested lists, tuples and dicts of
    them, and its gradient has the same nesting, shapes, dtypes and roles. With `has_aux`,
    `function` returns `(value, aux)` and the new function `(gradient, aux)`.
    """
    both = value_and_grad(function, argnums, has_aux)

    @functools.wraps(function, updated=())
    def differentiated(*args: P.args, **kwargs: P.kwargs) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return differentiated


def vjp(function: Callable[..., Any], /, *args: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Calls `function(*args)`, and returns its result and a pullback.

    The pullback takes a cotangent that is nested like the result, and returns a tuple with one for
    each argument. It may be called many times. With `has_aux`, `function` returns `(result, aux)`
    and this returns `(result, pullback, aux)`.
    """
    _require_function("vjp", function)
    layout, primals = _flatten_primals("vjp", args)
    result_layout, aux = _nests.TENSOR, None

    def call(tensors: Tensors) -> Tensors:
        nonlocal result_layout, aux
        result = function(*_nests.unflatten(layout, iter(tensors)))
        if has_aux:
            result, aux = _split_pair("vjp", "with has_aux, the function", "aux", result)
        flat: list[Tensor] = []
        result_layout = _nests.flatten_whole("vjp", result, flat)
        return flat

    results, pull_back = _core._vjp(call, primals)
    # The caller may assign to the results, so it gets objects of its own.
    result = _nests.unflatten(result_layout, map(Tensor.__copy__, results))

    def pullback(cotangent: Any) -> Any:
        flat = _flatten_cotangent("vjp", cotangent, result_layout, results)
        return _nests.unflatten(layout, iter(pull_back(flat)))

    return (result, pullback, aux) if has_aux else (result, pullback)


class custom_vjp(Generic[P, R]):  # noqa: N801
    """Gives a function a derivative of your own, which `defvjp` sets."""

    __module__ = "quorem"

    def __init__(self, function: Callable[P, R], /) -> None:
        _require_function("custom_vjp", function)
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._rule: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(
        self, forward: Callable[P, tuple[R, Any]], backward: Callable[[Any, R], Sequence[Any]]
    ) -> None:
        """Sets the rule.

        `forward` is called in the function's place and returns `(result, residuals)`.
        `backward(residuals, cotangent)` returns a tuple with a cotangent for each positional
        argument, in which None stands for zero. Keyword arguments are not differentiated.
        """
        _require_function("defvjp", forward)
        _require_function("defvjp", backward)
        self._rule = forward, backward

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Calls the function, or under a gradient the rule's `forward`."""
        arguments: list[Tensor] = []
        layout = _nests.flatten(args, arguments)
        result_layout = _nests.TENSOR

        def flattened(result: Any) -> Tensors:
            nonlocal result_layout
            flat: list[Tensor] = []
            result_layout = _nests.flatten_whole("custom_vjp", result, flat)
            return flat

        def call(function: Callable[..., Any], tensors: Tensors) -> Any:
            return function(*_nests.unflatten(layout, iter(tensors)), **kwargs)

        def with_rule(tensors: Tensors) -> tuple[Tensors, Callable[[Tensors], Tensors]]:
            if self._rule is None:
                raise RuntimeError("custom_vjp: the function has no rule yet; call defvjp first")
            forward, backward = self._rule
            primals = [tensor.__copy__() for tensor in tensors]
            returned = call(forward, tensors)
            result, residuals = _split_pair("custom_vjp", "forward", "residuals", returned)

            def pull_back(cotangents: Tensors) -> Tensors:
                given = backward(residuals, _nests.unflatten(result_layout, iter(cotangents)))
                return _flatten_cotangent("custom_vjp", given, layout, primals)

            return flattened(result), pull_back

        results = _core._custom_vjp(
            lambda tensors: flattened(call(self._function, tensors)), with_rule, arguments
        )
        result: R = _nests.unflatten(result_layout, iter(results))
        return result


def _require_function(operation: str, function: object) -> None:
    if not callable(function):
        raise TypeError(f"{operation}: expected a function, not {type(function).__name__}")


def _split_pair(operation: str, subject: str, second: str, returned: object) -> tuple[Any, Any]:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise TypeError(
            f"{operation}: {subject} must return a pair (result, {second}), not "
            f"{_nests.describe(returned)}"
        )
    return returned[0], returned[1]


def _flatten_primals(operation: str, nest: object) -> tuple[_nests.Layout, list[Tensor]]:
    """Floats become tensors. Any other leaf but None would silently have no gradient."""

    def convert(leaf: object) -> object:
        if leaf is None:
            return None
        if isinstance(leaf, _nests.FLOATS):
            return asarray(leaf)
        raise DTypeError(
            f"{operation}: cannot differentiate by {_nests.describe(leaf)}; give floats or float "
            "tensors in lists, tuples and dicts, and pass the rest as other arguments"
        )

    tensors: list[Tensor] = []
    return _nests.flatten(nest, tensors, convert), tensors


def _flatten_cotangent(
    operation: str, cotangent: Any, layout: _nests.Layout, values: Tensors
) -> list[Tensor]:
    """One tensor for each of `values`, which `layout` nests."""
    flat: list[Tensor] = []

    def walk(given: Any, layout: _nests.Layout) -> None:
        kind, keys, children = layout
        if layout == _nests.TENSOR:
            value = values[len(flat)]
            if given is None:
                given = _core.zeros_like(value)
            if not isinstance(given, Tensor):
                given = asarray(given, value.dtype, device=value.device)
            flat.append(given)
        if children is None:
            return
        if given is None:
            items = [None] * len(children)
        elif isinstance(keys, tuple) and isinstance(given, dict) and set(given) == set(keys):
            items = [given[key] for key in keys]
        elif keys is None and isinstance(given, list | tuple) and len(given) == len(children):
            items = list(given)
        else:
            contents = f"the keys {keys}" if keys else f"length {len(children)}"
            raise ShapeError(
                f"{operation}: the cotangent of a {kind.__name__} with {contents} must be nested "
                f"like it, not be {_nests.describe(given)}"
            )
        for item, child in zip(items, children, strict=True):
            walk(item, child)

    walk(cotangent, layout)
    return flat
