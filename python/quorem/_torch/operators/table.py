"""The table of lowerings, and what they share.

A lowering takes ATen's arguments, with Quorem's tensors and Sizes. Its caller rounds each result
to the dtype that PyTorch gives it, and checks its shape. If it raises, PyTorch makes the call.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import torch
from torch import fx

import quorem as qm
from quorem import DType, Tensor
from quorem._torch.values import Bindings, TensorType, evaluate

Lowering = Callable[..., Any]
F = TypeVar("F", bound=Lowering)

CPU = qm.Device("cpu")
_TABLE: dict[str, Lowering] = {}


class UnsupportedError(Exception):
    """A lowering cannot take these arguments."""


class Call(NamedTuple):
    """A node that is being lowered."""

    node: fx.Node
    types: Mapping[fx.Node, TensorType]
    bindings: Bindings

    @property
    def _result(self) -> TensorType:
        """The first of several that is used."""
        items = [user for user in self.node.users if user.target is operator.getitem]
        for node in (self.node, *sorted(items, key=lambda item: item.args[1])):
            if node in self.types:
                return self.types[node]
        raise UnsupportedError("its result has a dtype or a device that Quorem lacks")

    @property
    def dtype(self) -> DType:
        return self._result.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return evaluate(self._result.shape, self.bindings)


def lowering_of(target: Any) -> Lowering | None:
    if not isinstance(target, torch._ops.OpOverload) or target._schema.is_mutable:
        return None
    name = target.name().removeprefix("aten::")
    return _TABLE.get(name) or _TABLE.get(name.partition(".")[0] + ".*")


def lowers_call(names: str) -> Callable[[F], F]:
    """Adds a lowering that takes the Call first.

    A name is an operator's default overload, `name.overload`, or `name.*` for all of them.
    """

    def add(function: F) -> F:
        _TABLE.update(dict.fromkeys(names.split(), function))
        return function

    return add


def lowers(names: str) -> Callable[[F], F]:
    """Adds a lowering that takes the arguments as they are."""

    def add(function: F) -> F:
        lowers_call(names)(lambda _, *args, **kwargs: function(*args, **kwargs))
        return function

    return add


def computes(names: str) -> Callable[[F], F]:
    """Adds a lowering whose tensors are first cast to the dtype that its result is computed in."""

    def add(function: F) -> F:
        def promoting(call: Call, *args: Any, **kwargs: Any) -> Any:
            dtype = wide(call.dtype)
            cast = [x.astype(dtype, copy=False) if isinstance(x, Tensor) else x for x in args]
            return function(*cast, **kwargs)

        lowers_call(names)(promoting)
        return function

    return add


def wide(dtype: DType) -> DType:
    """Half types compute in float32."""
    return qm.float32 if dtype in (qm.float16, qm.bfloat16) else dtype


def widened(x: Tensor) -> Tensor:
    return x.astype(wide(x.dtype), copy=False)


def is_float(x: Tensor) -> bool:
    return qm.isdtype(x.dtype, "real floating")


def cast(x: Tensor, dtype: DType) -> Tensor:
    """PyTorch's conversion, in which a float wraps round uint8 where Quorem's saturates."""
    if not qm.isdtype(dtype, ("bool", "complex floating")):
        x = x.real
    return (x.astype(qm.int64) if dtype == qm.uint8 and is_float(x) else x).astype(
        dtype, copy=False
    )


def scaled(x: Any, factor: Any) -> Any:
    return x if isinstance(factor, int | float) and factor == 1 else x * factor


def along(axis: int, ndim: int, subscript: Any) -> tuple[Any, ...]:
    """The key that applies a subscript to one axis."""
    return (*[slice(None)] * (axis % ndim), subscript)


def positions(x: Tensor, axis: int) -> Tensor:
    """The coordinates of one axis of `x`, in a shape that broadcasts to it."""
    trailing = x.ndim - 1 - axis % x.ndim
    return qm.arange(x.shape[axis], device=CPU).reshape(x.shape[axis], *[1] * trailing)


def pull_back(function: Callable[..., Tensor], grad: Tensor, *primals: Tensor) -> Any:
    """The gradients of `function`, whose result is computed only if they need it."""
    result, pullback = qm.vjp(function, *primals)
    return pullback(grad.astype(result.dtype, copy=False))
