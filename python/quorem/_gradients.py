"""Gradients over nests. The derivatives themselves are in C++."""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

from quorem import _core, _nests, _writes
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
        primals = _Primals("grad", tuple(args[k] for k in positions))
        aux = None

        def call(tensors: Tensors) -> Tensor:
            nonlocal aux
            with primals.standing_in(tensors) as nests:
                given = dict(zip(positions, nests, strict=True))
                value = function(*(given.get(k, arg) for k, arg in enumerate(args)), **kwargs)
            if has_aux:
                value, aux = _split_pair("grad", "with has_aux, the function", "aux", value)
            if not isinstance(value, Tensor):
                raise TypeError(
                    f"grad: the function must return a Tensor, not {type(value).__name__}; "
                    "to return more, give has_aux=True or use vjp"
                )
            return value

        value, cotangents = _core._value_and_grad(call, primals.tensors)
        primals.pass_back([value], (arg for k, arg in enumerate(args) if k not in positions))
        gradients = _nests.unflatten(primals.layout, iter(cotangents))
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
    primals = _Primals("vjp", args)
    layout = primals.layout
    result_layout, aux = _nests.TENSOR, None

    def call(tensors: Tensors) -> Tensors:
        nonlocal result_layout, aux
        with primals.standing_in(tensors) as nests:
            result = function(*nests)
        if has_aux:
            result, aux = _split_pair("vjp", "with has_aux, the function", "aux", result)
        flat: list[Tensor] = []
        result_layout = _nests.flatten_whole("vjp", result, flat)
        return flat

    results, pull_back = _core._vjp(call, primals.tensors)
    primals.pass_back(results)
    # The caller may assign to the results, so it gets objects of its own.
    result = _nests.unflatten(result_layout, map(Tensor._alias, results))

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
        arrays: dict[int, Any] = {}
        layout = _nests.flatten(args, arguments, None, arrays)
        result_layout = _nests.TENSOR

        def flattened(result: Any) -> Tensors:
            nonlocal result_layout
            flat: list[Tensor] = []
            result_layout = _nests.flatten_whole("custom_vjp", result, flat)
            return flat

        def call(function: Callable[..., Any], tensors: Tensors) -> Any:
            before = [tensor._alias() for tensor in tensors]
            nests = _nests.unflatten(layout, iter(tensors))
            result = function(*nests, **kwargs)
            _nests.require_unchanged("custom_vjp", nests, layout, tensors)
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


class _Primals:
    """The arguments to differentiate by. The function is given stand-ins for them."""

    def __init__(self, operation: str, nests: tuple[Any, ...]) -> None:
        self._operation = operation
        self._arrays: dict[int, Any] = {}
        self._assigned: dict[int, Tensor] = {}
        self._before: Tensors = ()
        self.tensors: list[Tensor] = []
        self.layout = _nests.flatten(nests, self.tensors, self._convert, self._arrays)

    def _convert(self, leaf: object) -> object:
        """Floats become tensors. Any other leaf but None would silently have no gradient."""
        if leaf is None:
            return None
        if isinstance(leaf, _nests.FLOATS):
            return asarray(leaf)
        raise DTypeError(
            f"{self._operation}: cannot differentiate by {_nests.describe(leaf)}; give floats or "
            "float tensors in lists, tuples and dicts, and pass the rest as other arguments"
        )

    @contextlib.contextmanager
    def standing_in(self, stand_ins: Tensors) -> Iterator[tuple[Any, ...]]:
        before = [tensor._alias() for tensor in stand_ins]
        nests = _nests.unflatten(self.layout, iter(stand_ins))
        yield nests
        _nests.require_unchanged(self._operation, nests, self.layout, stand_ins)
        self._assigned = _writes.assigned(stand_ins, before)
        self._before = before

    def pass_back(self, results: Tensors, other_arguments: Iterable[object] = ()) -> None:
        """Makes the function's assignments, such as to running statistics, reach the caller."""
        _core._refuse_lost_writes([*results, *self._before])
        if self._assigned:
            originals = [self._arrays.get(k, tensor) for k, tensor in enumerate(self.tensors)]
            _nests.flatten(tuple(other_arguments), originals)
            _writes.pass_back(self._operation, originals, self._assigned)


def _flatten_cotangent(
    operation: str, cotangent: Any, layout: _nests.Layout, values: Tensors
) -> list[Tensor]:
    """One tensor for each of `values`, which `layout` nests."""
    flat: list[Tensor] = []

    def walk(given: Any, layout: _nests.Layout) -> None:
        kind, fixed, children = layout
        keys = fixed if issubclass(kind, dict) else None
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
            contents = (
                f"the keys {tuple(keys)}"
                if isinstance(keys, tuple) and keys
                else f"length {len(children)}"
            )
            raise ShapeError(
                f"{operation}: the cotangent of a {kind.__name__} with {contents} must be nested "
                f"like it, not be {_nests.describe(given)}"
            )
        for item, child in zip(items, children, strict=True):
            walk(item, child)

    walk(cotangent, layout)
    return flat
