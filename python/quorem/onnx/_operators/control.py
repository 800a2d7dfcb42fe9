"""If, Loop and Scan.

Each becomes Quorem's own control flow where it can. ONNX also lets shapes differ between branches
and between steps; then the body runs in Python, which needs the conditions' values.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import quorem as qm
from quorem import FormatError, ShapeError, Tensor
from quorem._control_flow import cond, scan, while_loop
from quorem.onnx._errors import NoValueError
from quorem.onnx._graph import Call, Graph
from quorem.onnx._operators.table import Deciding, Ints, operator
from quorem.onnx._values import Known, Value, element_of, has_value, known, to_tensor

#: What tracing a body raises if its shapes change or depend on values, or if it has sequences.
_UNTRACEABLE = ShapeError, NoValueError, qm.DTypeError, IndexError
_TRUE = known(True, qm.bool)
#: Exporters write a `while` as a loop of the largest int64 steps.
_ENDLESS = 2**59


def _tensors(values: Sequence[Value], call: Call) -> list[Tensor]:
    return [to_tensor(each, call.device).copy() for each in values]


@operator("If")
def branch(
    condition: Deciding, *, then_branch: Graph, else_branch: Graph, call: Call
) -> tuple[Value, ...]:
    if isinstance(condition, Tensor) and not has_value(condition):
        with contextlib.suppress(*_UNTRACEABLE):
            results = cond(
                condition.reshape(()),
                lambda: _tensors(call.run(then_branch), call),
                lambda: _tensors(call.run(else_branch), call),
            )
            return tuple(results)
    return tuple(call.run(then_branch if element_of(condition) else else_branch))


def _stacked(rows: list[list[Value]], body: Graph, first: int, call: Call) -> list[Tensor]:
    """The body's outputs from `first` on. Without a step, their shapes are those declared."""
    if rows:
        return [qm.stack(_tensors(column, call)) for column in zip(*rows, strict=True)]
    return [
        qm.zeros(
            [0, *(n if isinstance(n, int) else 0 for n in shape or ())], dtype, device=call.device
        )
        for dtype, shape in body.declared[first:]
    ]


def _is_true(value: Value) -> bool:
    return isinstance(value, Known) and bool(element_of(value))


def _counted_loop(
    steps: int, carried: Sequence[Value], body: Graph, is_checked: bool, call: Call
) -> tuple[Value, ...]:
    def step(carry: list[Tensor], number: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        goes_on, *results = call.run(body, number, _TRUE, *carry)
        if is_checked and not _is_true(goes_on):
            raise NoValueError("the loop may end early")
        return _tensors(results[: len(carry)], call), _tensors(results[len(carry) :], call)

    finals, stacks = scan(step, _tensors(carried, call), qm.arange(steps, device=call.device))
    return *finals, *stacks


def _conditional_loop(
    steps: Value, condition: Value, carried: Sequence[Value], body: Graph, call: Call
) -> tuple[Value, ...]:
    limit = None if steps is None else to_tensor(steps, call.device).reshape(())

    def goes_on(state: list[Tensor]) -> Tensor:
        return state[1] if limit is None else state[1] & (state[0] < limit)

    def step(state: list[Tensor]) -> list[Tensor]:
        again, *results = _tensors(call.run(body, state[0], _TRUE, *state[2:]), call)
        return [state[0] + 1, state[1] if condition is None else again.reshape(()), *results]

    start = _tensors([known(0), _TRUE if condition is None else condition, *carried], call)
    start[1] = start[1].reshape(())
    return tuple(while_loop(goes_on, step, start)[2:])


@operator("Loop")
def loop(
    steps: Deciding | None = None,
    condition: Deciding | None = None,
    *carried: Value,
    body: Graph,
    call: Call,
) -> tuple[Value, ...]:
    count = len(carried)
    if len(body.outputs) <= count:
        raise FormatError(f"the body has {len(body.outputs)} outputs, for {count} carried values")
    if steps is None and condition is None:
        raise FormatError("the loop has no end")
    # A traced body would draw the same numbers at each step.
    if not body.is_random:
        with contextlib.suppress(*_UNTRACEABLE):
            is_counted = steps is not None and (condition is None or _is_true(condition))
            if is_counted and 0 < element_of(steps) < _ENDLESS:
                return _counted_loop(element_of(steps), carried, body, condition is not None, call)
        with contextlib.suppress(*_UNTRACEABLE):
            if len(body.outputs) == 1 + count:
                return _conditional_loop(steps, condition, carried, body, call)

    rows: list[list[Value]] = []
    goes_on: Any = _TRUE if condition is None else condition
    for number in range(_ENDLESS if steps is None else element_of(steps)):
        if condition is not None and not element_of(goes_on):
            break
        goes_on, *results = call.run(body, known(number), _TRUE, *carried)
        carried = tuple(results[:count])
        rows.append(results[count:])
    return *carried, *_stacked(rows, body, 1 + count, call)


@operator("Scan", since=9)
def scan_rows(
    *inputs: Tensor,
    body: Graph,
    num_scan_inputs: int,
    scan_input_axes: Ints | None = None,
    scan_input_directions: Ints | None = None,
    scan_output_axes: Ints | None = None,
    scan_output_directions: Ints | None = None,
    call: Call,
) -> tuple[Value, ...]:
    count = len(inputs) - num_scan_inputs
    if not 0 <= count < len(inputs) or count > len(body.outputs):
        raise FormatError(f"{num_scan_inputs} of {len(inputs)} inputs cannot be scanned")
    carry, sources = list(inputs[:count]), []
    for k, x in enumerate(inputs[count:]):
        x = qm.moveaxis(x, scan_input_axes[k] if scan_input_axes else 0, 0)
        sources.append(x[::-1] if scan_input_directions and scan_input_directions[k] else x)

    def step(carry: list[Tensor], row: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = _tensors(call.run(body, *carry, *row), call)
        return results[:count], results[count:]

    stacks = None
    with contextlib.suppress(NoValueError):
        if not body.is_random:
            carry, stacks = scan(step, carry, sources)
    if stacks is None:
        rows = []
        for row in zip(*sources, strict=True):
            carry, results = step(carry, row)
            rows.append(results)
        stacks = _stacked(rows, body, count, call)
    for k, x in enumerate(stacks):
        x = x[::-1] if scan_output_directions and scan_output_directions[k] else x
        stacks[k] = qm.moveaxis(x, 0, scan_output_axes[k] if scan_output_axes else 0)
    return *carry, *stacks
