"""Operators that address a tensor's storage. Quorem has none, so they must stay within a tensor."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import quorem as qm
from quorem import Tensor
from quorem._torch.layouts import Dense, strided_view
from quorem._torch.operators.table import CPU, Call, UnsupportedError, lowers_call
from quorem._torch.operators.views import assigned
from quorem._torch.values import evaluate


def _dense_order(shape: Sequence[Any], strides: Sequence[Any]) -> list[int] | None:
    """The axes from the outermost in. It only tests for equality, which Sizes allow."""
    order = [axis for axis, size in enumerate(shape) if isinstance(size, int) and size == 1]
    extent: Any = 1
    while len(order) < len(shape):
        steps = (stride - extent for stride in strides)
        found = [
            k
            for k, step in enumerate(steps)
            if k not in order and isinstance(step, int) and step == 0
        ]
        if not found:
            return None
        order.insert(0, found[0])
        extent = extent * shape[found[0]]
    return order


def _storage(call: Call, x: Tensor, offset: Any) -> tuple[list[int], Any]:
    """The first operand's axes in memory's order, and the offset from its first element."""
    operand = base = call.node.args[0]
    known = call.types[operand]
    while getattr(base.target, "is_view", False) or base.target is operator.getitem:
        base = base.args[0]
    if offset is not None and base.op == "placeholder":
        raise UnsupportedError("no guard holds an input to its storage offset")
    order = _dense_order(x.shape, evaluate(known.strides, call.bindings))
    start = 0 if offset is None else offset - evaluate([known.offset], call.bindings)[0]
    if order is None or start < 0:
        raise UnsupportedError("it reaches outside its operand")
    return order, start


@lowers_call("as_strided as_strided_copy")
def as_strided(call: Call, x: Tensor, shape: Any, strides: Any, offset: Any = None) -> Tensor:
    order, start = _storage(call, x, offset)
    return strided_view(qm.permute_dims(x, order).reshape(x.size), shape, strides, start)


@lowers_call("as_strided_scatter")
def as_strided_scatter(
    call: Call, x: Tensor, source: Tensor, shape: Any, strides: Any, offset: Any = None
) -> Tensor:
    order, start = _storage(call, x, offset)
    stored = qm.permute_dims(x, order)
    addresses = strided_view(qm.arange(x.size, device=CPU), shape, strides, start)
    stored = assigned(stored.reshape(x.size), addresses, source).reshape(stored.shape)
    return Dense(tuple(order)).view(stored, x.shape, {})
