"""Forward mode and Jacobians over pytrees. The rules are in C++."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

from quorem import _core, _pytrees
from quorem._core import Tensor
from quorem._gradients import Primals, Tensors, flatten_like, require_function, split_pair

P = ParamSpec("P")


class _Call:
    """A function of pytrees, as one of their tensors. It notes what the function returned."""

    def __init__(
        self, operation: str, function: Callable[..., Any], trees: Sequence[Any], has_aux: bool
    ) -> None:
        self._operation, self._function, self._has_aux = operation, function, has_aux
        self.primals = Primals(operation, tuple(trees))
        self.layout = _pytrees.TENSOR
        self.results: list[Tensor] = []
        self.aux: Any = None

    def __call__(self, tensors: Tensors) -> Tensors:
        with self.primals.standing_in(tensors) as trees:
            result = self._function(*trees)
        if self._has_aux:
            subject = "with has_aux, the function"
            result, self.aux = split_pair(self._operation, subject, "aux", result)
        result = _pytrees.numbers_as_tensors(result, tensors)
        self.layout = _pytrees.flatten_whole(self._operation, result, self.results)
        return self.results


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Forward mode: returns `fun(*primals)`, and its derivative along `tangents`.

    `primals` is a tuple or list of floats, float tensors or pytrees of them, and `tangents` is
    nested and shaped like it. With `has_aux`, `fun` returns `(result, aux)` and this returns
    `(result, tangent, aux)`.
    """
    require_function("jvp", fun)
    for name, given in ("primals", primals), ("tangents", tangents):
        if not isinstance(given, tuple | list):
            raise TypeError(
                f"jvp: {name} must be a tuple with an item for each argument, not "
                f"{_pytrees.describe(given)}"
            )
    call = _Call("jvp", fun, primals, has_aux)
    inputs = call.primals
    directions = flatten_like("jvp", "tangent", tangents, inputs.layout, inputs.tensors)
    found = _core._jvp(call, inputs.tensors, directions)
    inputs.pass_back(call.results)
    trees = tuple(_pytrees.unflatten(call.layout, iter(tensors)) for tensors in found)
    return (*trees, call.aux) if has_aux else trees


def _jacobian(
    operation: str,
    fun: Callable[P, Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    is_forward: bool = False,
) -> Callable[P, Any]:
    require_function(operation, fun)
    chosen = _pytrees.positions(operation, "argnums", argnums)
    blocks_of = _core._jacfwd if is_forward else _core._jacrev

    @functools.wraps(fun, updated=())
    def differentiated(*args: P.args, **kwargs: P.kwargs) -> Any:
        positions = _pytrees.resolve(operation, "argnums", chosen, len(args))

        def of_chosen(*trees: Any) -> Any:
            given = dict(zip(positions, trees, strict=True))
            return fun(*(given.get(k, arg) for k, arg in enumerate(args)), **kwargs)

        call = _Call(operation, of_chosen, [args[k] for k in positions], has_aux)
        blocks = iter(blocks_of(call, call.primals.tensors))
        others = (arg for k, arg in enumerate(args) if k not in positions)
        call.primals.pass_back(call.results, others)
        rows = [_pytrees.unflatten(call.primals.layout, blocks) for _ in call.results]
        jacobian = _pytrees.unflatten(
            call.layout, iter(rows if isinstance(argnums, Sequence) else [row[0] for row in rows])
        )
        return (jacobian, call.aux) if has_aux else jacobian

    return differentiated


def jacfwd(
    fun: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, Any]:
    """As `jacobian`, in forward mode, which is faster if the result is larger than the argument."""
    return _jacobian("jacfwd", fun, argnums, has_aux, is_forward=True)


def jacrev(
    fun: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, Any]:
    """The same as `jacobian`, by a name that says its mode."""
    return _jacobian("jacrev", fun, argnums, has_aux)


def jacobian(
    fun: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, Any]:
    """The function that gives the Jacobian of `fun`, in reverse mode.

    Its shape is the result's and then the argument's. For pytrees it is nested like the result,
    with a pytree like the argument in place of each tensor. The options are those of `grad`.
    """
    return _jacobian("jacobian", fun, argnums, has_aux)


def hessian(
    fun: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, Any]:
    """The function that gives the second derivatives of `fun`: `jacfwd` of `jacrev`."""
    gradient = _jacobian("hessian", fun, argnums, has_aux)
    return _jacobian("hessian", gradient, argnums, has_aux, is_forward=True)
