"""Reverse mode autodiff over pytrees. The tape and the VJP rules are in C++."""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

from quorem import _core, _pytrees, _writes
from quorem._core import DTypeError, ShapeError, Tensor
from quorem._interchange import asarray

P = ParamSpec("P")
R = TypeVar("R")
Tensors = Sequence[Tensor]


def stop_gradient(x: R, /) -> R:
    """The same tensor, or pytree of them, which no gradient passes through."""
    tensors: list[Tensor] = []
    layout = _pytrees.flatten_whole("stop_gradient", x, tensors)
    stopped: R = _pytrees.unflatten(layout, map(_core._stop_gradient, tensors))
    return stopped


def value_and_grad(
    function: Callable[P, Any], /, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, tuple[Any, Any]]:
    """As `grad`, but the new function returns `(value, gradient)`.

    With `has_aux` it returns `((value, aux), gradient)`.
    """
    require_function("grad", function)
    chosen = _pytrees.positions("grad", "argnums", argnums)

    @functools.wraps(function, updated=())
    def differentiated(*args: P.args, **kwargs: P.kwargs) -> tuple[Any, Any]:
        positions = _pytrees.resolve("grad", "argnums", chosen, len(args))
        primals = Primals("grad", tuple(args[k] for k in positions))
        aux = None

        def call(tensors: Tensors) -> Tensor:
            nonlocal aux
            with primals.standing_in(tensors) as trees:
                given = dict(zip(positions, trees, strict=True))
                value = function(*(given.get(k, arg) for k, arg in enumerate(args)), **kwargs)
            if has_aux:
                value, aux = split_pair("grad", "with has_aux, the function", "aux", value)
            if not isinstance(value, Tensor):
                raise TypeError(
                    f"grad: the function must return a Tensor, not {type(value).__name__}; "
                    "to return more, give has_aux=True or use vjp"
                )
            return value

        value, cotangents = _core._value_and_grad(call, primals.tensors)
        primals.pass_back([value], (arg for k, arg in enumerate(args) if k not in positions))
        gradients = _pytrees.unflatten(primals.layout, iter(cotangents))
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
    require_function("vjp", function)
    primals = Primals("vjp", args)
    layout = primals.layout
    result_layout, aux = _pytrees.TENSOR, None

    def call(tensors: Tensors) -> Tensors:
        nonlocal result_layout, aux
        with primals.standing_in(tensors) as trees:
            result = function(*trees)
        if has_aux:
            result, aux = split_pair("vjp", "with has_aux, the function", "aux", result)
        flat: list[Tensor] = []
        result_layout = _pytrees.flatten_whole("vjp", result, flat)
        return flat

    results, pull_back = _core._vjp(call, primals.tensors)
    primals.pass_back(results)
    # The caller may assign to the results, so it gets objects of its own.
    result = _pytrees.unflatten(result_layout, map(Tensor._alias, results))

    def pullback(cotangent: Any) -> Any:
        flat = flatten_like("vjp", "cotangent", cotangent, result_layout, results)
        return _pytrees.unflatten(layout, iter(pull_back(flat)))

    return (result, pullback, aux) if has_aux else (result, pullback)


class custom_vjp(Generic[P, R]):  # noqa: N801
    """Gives a function a derivative of your own, which `defvjp` sets."""

    __module__ = "quorem"

    def __init__(self, function: Callable[P, R], /) -> None:
        require_function("custom_vjp", function)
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
        require_function("defvjp", forward)
        require_function("defvjp", backward)
        self._rule = forward, backward

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Calls the function, or under a gradient the rule's `forward`."""
        arguments: list[Tensor] = []
        arrays: dict[int, Any] = {}
        layout = _pytrees.flatten(args, arguments, None, arrays)
        result_layout = _pytrees.TENSOR

        def flattened(result: Any) -> Tensors:
            nonlocal result_layout
            flat: list[Tensor] = []
            result_layout = _pytrees.flatten_whole("custom_vjp", result, flat)
            return flat

        def call(function: Callable[..., Any], tensors: Tensors) -> Any:
            before = [tensor._alias() for tensor in tensors]
            trees = _pytrees.unflatten(layout, iter(tensors))
            result = function(*trees, **kwargs)
            _pytrees.require_unchanged("custom_vjp", trees, layout, tensors)
            assigned = _writes.assigned(tensors, before)
            if any(
                not _core._is_same_value(_core._stop_gradient(x), x)
                for x in map(arguments.__getitem__, assigned)
            ):
                raise RuntimeError(
                    "custom_vjp: the function assigns to an argument that is being differentiated, "
                    "which its rule does not cover; assign to a copy, and return that"
                )
            _writes.pass_back(
                "custom_vjp", [arrays.get(k, x) for k, x in enumerate(arguments)], assigned
            )
            return result

        def with_rule(tensors: Tensors) -> tuple[Tensors, Callable[[Tensors], Tensors]]:
            if self._rule is None:
                raise RuntimeError("custom_vjp: the function has no rule yet; call defvjp first")
            forward, backward = self._rule
            primals = [tensor._alias() for tensor in tensors]
            returned = call(forward, tensors)
            result, residuals = split_pair("custom_vjp", "forward", "residuals", returned)

            def pull_back(cotangents: Tensors) -> Tensors:
                given = backward(residuals, _pytrees.unflatten(result_layout, iter(cotangents)))
                return flatten_like("custom_vjp", "cotangent", given, layout, primals)

            return flattened(result), pull_back

        results = _core._custom_vjp(
            lambda tensors: flattened(call(self._function, tensors)), with_rule, arguments
        )
        result: R = _pytrees.unflatten(result_layout, iter(results))
        return result


def require_function(operation: str, function: object) -> None:
    if not callable(function):
        raise TypeError(f"{operation}: expected a function, not {type(function).__name__}")


def split_pair(operation: str, subject: str, second: str, returned: object) -> tuple[Any, Any]:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise TypeError(
            f"{operation}: {subject} must return a pair (result, {second}), not "
            f"{_pytrees.describe(returned)}"
        )
    return returned[0], returned[1]


class Primals:
    """The arguments to differentiate by. The function is given stand-ins for them."""

    def __init__(self, operation: str, trees: tuple[Any, ...]) -> None:
        self._operation = operation
        self._arrays: dict[int, Any] = {}
        self._assigned: dict[int, Tensor] = {}
        self._before: Tensors = ()
        self.tensors: list[Tensor] = []
        self.layout = _pytrees.flatten(trees, self.tensors, self._convert, self._arrays)

    def _convert(self, leaf: object) -> object:
        """Floats become tensors. Any other leaf but None would silently have no gradient."""
        if isinstance(leaf, _pytrees.FLOATS):
            return asarray(leaf)
        raise DTypeError(
            f"{self._operation}: cannot differentiate by {_pytrees.describe(leaf)}; give floats or "
            "float tensors in lists, tuples, dicts and dataclasses, and pass the rest as other "
            "arguments"
        )

    @contextlib.contextmanager
    def standing_in(self, stand_ins: Tensors) -> Iterator[tuple[Any, ...]]:
        before = [tensor._alias() for tensor in stand_ins]
        trees = _pytrees.unflatten(self.layout, iter(stand_ins))
        yield trees
        _pytrees.require_unchanged(self._operation, trees, self.layout, stand_ins)
        written = (k for k, x in enumerate(stand_ins) if _core._has_changed_views(x))
        _writes.refuse_changed_views(self._operation, written, self._arrays)
        self._assigned = _writes.assigned(stand_ins, before)
        self._before = before

    def pass_back(self, results: Tensors, other_arguments: Iterable[object] = ()) -> None:
        """Makes the function's assignments, such as to running statistics, reach the caller."""
        _core._refuse_lost_writes([*results, *self._before])
        if self._assigned:
            originals = [self._arrays.get(k, tensor) for k, tensor in enumerate(self.tensors)]
            _pytrees.flatten(tuple(other_arguments), originals)
            _writes.pass_back(self._operation, originals, self._assigned)


def flatten_like(
    operation: str, noun: str, tree: Any, layout: _pytrees.Layout, values: Tensors
) -> list[Tensor]:
    """Flattens a tangent or a cotangent to a tensor for each of `values`, `layout`'s leaves."""
    flat: list[Tensor] = []

    def walk(given: Any, like: Any) -> None:
        if type(like) is Tensor:
            if given is None:
                given = _core.zeros_like(like)
            if not isinstance(given, Tensor):
                given = asarray(given, like.dtype, device=like.device)
            flat.append(given)
        if not (parts := _pytrees.children(like)):
            return
        items = dict.fromkeys(parts) if given is None else _pytrees.children(given)
        if items is None or items.keys() != parts.keys():
            contents = (
                f"the keys {tuple(parts)}" if isinstance(like, dict) else f"length {len(parts)}"
            )
            raise ShapeError(
                f"{operation}: the {noun} of a {type(like).__name__} with {contents} must be "
                f"nested like it, not be {_pytrees.describe(given)}"
            )
        for key, part in parts.items():
            walk(items[key], part)

    walk(tree, _pytrees.unflatten(layout, iter(values)))
    return flat
