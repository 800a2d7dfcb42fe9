"""Sequences, which are Python lists, and optionals, which are their value or None."""

from __future__ import annotations

import quorem as qm
from quorem import Tensor
from quorem.onnx._graph import Call, Graph
from quorem.onnx._operators.movement import cut
from quorem.onnx._operators.table import Deciding, Number, operator
from quorem.onnx._values import Known, Value, element_of, elements_of, known, to_tensors


def _position(position: int, length: int, last: int) -> int:
    if not -length <= position <= last:
        raise IndexError(f"position {position} is out of range for a sequence of {length}")
    return position + length if position < 0 else position


@operator("SequenceEmpty")
def empty(*, dtype: int = 1) -> Value:
    return []


@operator("SequenceConstruct")
def construct(*items: Value) -> Value:
    return list(items)


@operator("SequenceLength")
def length_of(items: Value) -> Known:
    return known(len(items))


@operator("SequenceAt")
def at(items: Value, position: Number) -> Value:
    return items[_position(position, len(items), len(items) - 1)]


@operator("SequenceInsert")
def insert(items: Value, item: Value, position: Number | None = None) -> Value:
    k = len(items) if position is None else _position(position, len(items), len(items))
    return [*items[:k], item, *items[k:]]


@operator("SequenceErase")
def erase(items: Value, position: Number = -1) -> Value:
    k = _position(position, len(items), len(items) - 1)
    return [*items[:k], *items[k + 1 :]]


@operator("SequenceMap")
def map_over(items: Value, *others: Value, body: Graph, call: Call) -> tuple[Value, ...]:
    rows = [
        call.run(body, item, *(each[k] if isinstance(each, list) else each for each in others))
        for k, item in enumerate(items)
    ]
    return tuple([row[k] for row in rows] for k in range(len(body.outputs)))


@operator("SplitToSequence")
def split(x: Tensor, split: Deciding | None = None, *, axis: int = 0, keepdims: int = 1) -> Value:
    if split is None and not keepdims:
        return list(qm.unstack(x, axis))
    if split is not None and split.shape:
        return cut(x, elements_of(split), axis)
    size, length = 1 if split is None else element_of(split), x.shape[axis]
    return cut(x, [min(size, length - start) for start in range(0, length, size)], axis)


@operator("ConcatFromSequence")
def concat(items: Value, *, axis: int, new_axis: int = 0, call: Call) -> Tensor:
    tensors = to_tensors(items, call.device)
    return qm.stack(tensors, axis) if new_axis else qm.concat(tensors, axis)


@operator("Optional")
def optional(value: Value | None = None, *, type: Value | None = None) -> Value:
    return value


@operator("OptionalHasElement")
def has_element(value: Value | None = None) -> Known:
    return known(value is not None, qm.bool)


@operator("OptionalGetElement")
def get_element(value: Value) -> Value:
    if value is None:
        raise ValueError("the optional is empty")
    return value
