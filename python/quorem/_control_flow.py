"""Loops and branches over pytrees, with the names and arguments of `jax.lax`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from quorem import _core, _pytrees
from quorem._core import Device, DType, Size, Tensor
from quorem._interchange import asarray

C = TypeVar("C")
R = TypeVar("R")
Tensors = Sequence[Tensor]
_NUMBERS = (bool, int, float, complex)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | Size | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` for each row `x` of `xs`, and returns `(carry, ys)`.

    `init`, `xs` and `y` are pytrees. Each tensor of `xs` is sliced along its first axis, and each
    of `y` is stacked along a new one. Without `xs`, `length` gives the number of steps; it may be a
    Dim. With `reverse`, the last row is taken first. `f` is called once, on tensors that have no
    values, and the carry must keep its structure, shapes, dtypes and roles.
    """
    _require_functions("scan", f=f)
    rows = _Tree("scan", "xs", xs)

    def attempt(dtypes: dict[int, DType]) -> tuple[Any, Any]:
        carry = _Tree("scan", "carry", init, dtypes, rows.device)
        ys = rows

        def step(carried: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
            nonlocal ys
            pair = f(carry.rebuilt(carried), rows.rebuilt(row))
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(
                    f"scan: f must return a pair (carry, y), not {_pytrees.describe(pair)}; "
                    "y may be None"
                )
            ys = _Tree("scan", "y", pair[1], device=carry.device)
            return carry.matched(pair[0]), ys.tensors

        last, stacks = _core._scan(
            step, carry.tensors, rows.tensors, length, bool(reverse), carry.names
        )
        return carry.rebuilt(last), ys.rebuilt(stacks)

    return _with_promotion(attempt)


def while_loop(cond_fun: Callable[[C], Any], body_fun: Callable[[C], Any], init_val: Any) -> C:
    """Runs `val = body_fun(val)` while `cond_fun(val)`, a bool of shape (), holds.

    `val` is a pytree, as the carry of `scan` is. The result has no reverse-mode gradient.
    """
    _require_functions("while_loop", cond_fun=cond_fun, body_fun=body_fun)

    def attempt(dtypes: dict[int, DType]) -> Any:
        carry = _Tree("while_loop", "carry", init_val, dtypes)

        def holds(carried: Tensors) -> Tensors:
            found = cond_fun(carry.rebuilt(carried))
            return [_single("while_loop: cond_fun must return", found, carry.device)]

        def step(carried: Tensors) -> Tensors:
            return carry.matched(body_fun(carry.rebuilt(carried)))

        return carry.rebuilt(_core._while_loop(holds, step, carry.tensors, carry.names))

    result: C = _with_promotion(attempt)
    return result


def fori_loop(
    lower: int | Size | Tensor,
    upper: int | Size | Tensor,
    body_fun: Callable[[Tensor, C], Any],
    init_val: Any,
) -> C:
    """Runs `val = body_fun(i, val)` for each `i` in `range(lower, upper)`.

    `i` is an integer tensor of shape (). With ints or Dims for bounds this is a `scan`, and has a
    gradient. With a tensor for either it is a `while_loop`.
    """
    _require_functions("fori_loop", body_fun=body_fun)
    like = next((asarray(bound) for bound in (lower, upper) if _pytrees.is_array(bound)), None)
    if like is not None:
        lower, upper = (
            asarray(bound)
            if _pytrees.is_array(bound)
            else _core.full((), bound, like.dtype, device=like.device)
            for bound in (lower, upper)
        )

    def attempt(dtypes: dict[int, DType]) -> Any:
        carry = _Tree("fori_loop", "carry", init_val, dtypes, None if like is None else like.device)

        def step(i: Tensor, carried: Tensors) -> Tensors:
            return carry.matched(body_fun(i, carry.rebuilt(carried)))

        return carry.rebuilt(_core._fori_loop(lower, upper, step, carry.tensors, carry.names))

    result: C = _with_promotion(attempt)
    return result


def cond(pred: Any, true_fun: Callable[..., R], false_fun: Callable[..., R], *operands: Any) -> R:
    """`true_fun(*operands)` if `pred`, of shape (), is not zero, and else `false_fun(*operands)`.

    Both are called once, and must return pytrees of the same structure, shapes, dtypes and roles.
    Only the chosen one is computed.
    """
    _require_functions("cond", true_fun=true_fun, false_fun=false_fun)
    given = _Tree(
        "cond", "operands", operands, device=pred.device if type(pred) is Tensor else None
    )
    chooser = _single("cond: pred must be", pred, given.device)

    def attempt(dtypes: dict[int, DType]) -> Any:
        result = given
        names: list[str] = []

        def taken(tensors: Tensors) -> Tensors:
            nonlocal result
            returned = true_fun(*given.rebuilt(tensors))
            result = _Tree("cond", "result", returned, dtypes, chooser.device)
            names.extend(result.names)
            return result.tensors

        def otherwise(tensors: Tensors) -> Tensors:
            return result.matched(false_fun(*given.rebuilt(tensors)), "in true_fun", "in false_fun")

        tensors = _core._cond(chooser, taken, otherwise, given.tensors, names)
        return result.rebuilt(tensors)

    chosen: R = _with_promotion(attempt)
    return chosen


class _Promoted(Exception):  # noqa: N818
    """Python numbers have met tensors of other dtypes, so the function must be traced again."""

    def __init__(self, dtypes: dict[int, DType]) -> None:
        self.dtypes = dtypes


def _with_promotion(attempt: Callable[[dict[int, DType]], R]) -> R:
    """Calls `attempt` with the dtype that each Python number takes, by its tensor's position."""
    dtypes: dict[int, DType] = {}
    while True:
        try:
            return attempt(dtypes)
        except _Promoted as promoted:
            dtypes = dtypes | promoted.dtypes


class _Tree:
    """A pytree as a list of tensors, which its Python numbers are among."""

    def __init__(
        self,
        operation: str,
        noun: str,
        tree: object,
        dtypes: dict[int, DType] | None = None,
        device: Device | None = None,
    ) -> None:
        self._operation, self._noun = operation, noun
        found: list[Tensor] = []
        layout = _pytrees.flatten_whole(operation, tree, found)
        self.device = found[0].device if found else device
        self.tensors: list[Tensor] = []
        #: The numbers whose dtype is still open, by position.
        self._numbers: dict[int, Any] = {}
        leaves, tensors = [], iter(found)
        for leaf, given in zip(layout.leaves, layout.structure.flatten_up_to(tree), strict=True):  # type: ignore[arg-type, var-annotated]
            position = len(self.tensors)
            if leaf is Tensor:
                # An alias, so that a body's own object is not kept alive.
                self.tensors.append(next(tensors)._alias())
            elif _is_number(given):
                dtype = (dtypes or {}).get(position)
                self.tensors.append(_number(given, dtype, self.device))
                if dtype is None and type(given) in _NUMBERS:
                    self._numbers[position] = given
            leaves.append(Tensor if len(self.tensors) > position else leaf)
        self._layout = layout._replace(leaves=tuple(leaves))
        self._paths = [
            noun + "".join(f"[{key!r}]" for key in path) for path in layout.structure.paths()
        ]
        self.names = [
            path for path, leaf in zip(self._paths, leaves, strict=True) if leaf is Tensor
        ]

    def rebuilt(self, tensors: Tensors) -> Any:
        return _pytrees.unflatten(self._layout, iter(tensors))

    def matched(self, tree: Any, first: str = "before a step", second: str = "after it") -> Tensors:
        """The tensors of a pytree that must have this one's structure."""
        try:
            found: list[Any] = self._layout.structure.flatten_up_to(tree)
        except ValueError:
            other = _pytrees.flatten(tree, []).structure
            for path, leaf in zip(self._paths, self._layout.leaves, strict=True):
                if leaf is not Tensor and dataclasses.is_dataclass(leaf[0]):
                    raise TypeError(
                        f"{self._operation}: {path.removesuffix('[None]')} is "
                        f"{_pytrees.describe(leaf[0])} that holds no tensor {first}, so it cannot "
                        "change; make its numbers tensors with asarray"
                    ) from None
            raise TypeError(
                f"{self._operation}: the {self._noun} is {_outline(self._layout.structure)} "
                f"{first}, but {_outline(other)} {second}"
            ) from None
        tensors: list[Tensor] = []
        for path, leaf, given in zip(self._paths, self._layout.leaves, found, strict=True):
            value = given.value if type(given) is _pytrees.Static else given
            if leaf is not Tensor:
                if type(value) is leaf[1] and (value is leaf[0] or value == leaf[0]):
                    continue
            elif _is_number(value):
                like = self.tensors[len(tensors)]
                dtype = like.dtype if _takes(like.dtype, value) else None
                tensors.append(_number(value, dtype, like.device))
                continue
            elif _pytrees.is_array(value) or isinstance(value, Size):
                tensors.append(value if type(value) is Tensor else asarray(value))
                continue
            before = "a tensor" if leaf is Tensor else repr(leaf[0])
            after = repr(value) if _pytrees.is_atom(value) else _pytrees.describe(value)
            raise TypeError(f"{self._operation}: {path} is {before} {first}, but {after} {second}")
        if promoted := {
            k: tensors[k].dtype
            for k, number in self._numbers.items()
            if tensors[k].dtype != self.tensors[k].dtype and _takes(tensors[k].dtype, number)
        }:
            raise _Promoted(promoted)
        return tensors


def _outline(structure: Any) -> str:
    """As `(*, {'h': *})`."""
    return str(structure).removeprefix("PyTreeSpec(")[:-1].partition(", namespace=")[0]


def _is_number(value: object) -> bool:
    return isinstance(value, (*_NUMBERS, np.number, np.bool_))


def _takes(dtype: DType, number: object) -> bool:
    """Whether a Python number would take this dtype from a tensor that it met."""
    return type(number) in _NUMBERS and _core.result_type(dtype, number) == dtype  # type: ignore[arg-type]


def _number(value: Any, dtype: DType | None, device: Device | None) -> Tensor:
    if type(value) in _NUMBERS:
        return _core.full((), value, dtype, device=device)
    return asarray(value, device=device)


def _single(subject: str, value: Any, device: Device | None) -> Tensor:
    if _is_number(value):
        return _number(value, None, device)
    if not _pytrees.is_array(value):
        raise TypeError(f"{subject} a tensor of shape (), not {_pytrees.describe(value)}")
    return value if type(value) is Tensor else asarray(value, device=device)


def _require_functions(operation: str, **functions: object) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(
                f"{operation}: {name} must be a function, not {_pytrees.describe(function)}"
            )
