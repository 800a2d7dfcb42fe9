"""Tensors made of numbers. The options, such as the dtype, show in the call's own type."""

from __future__ import annotations

from typing import Any

import quorem as qm
from quorem import Tensor
from quorem._torch.operators.table import CPU, Call, UnsupportedError, lowers_call
from quorem._torch.values import greatest


def filled(call: Call, value: Any) -> Tensor:
    return qm.full(call.shape, value, call.dtype, device=CPU)


lowers_call("""
    empty.memory_format empty_like empty_permuted empty_strided new_empty new_empty_strided
    zeros zeros_like new_zeros zero _efficientzerotensor
""")(lambda call, *_, **__: filled(call, 0))
lowers_call("ones ones_like new_ones")(lambda call, *_, **__: filled(call, 1))
lowers_call("scalar_tensor")(lambda call, value, **_: filled(call, value))
lowers_call("full full_like fill.Scalar")(lambda call, _, value, **__: filled(call, value))
lowers_call("new_full")(lambda call, _x, _shape, value, **_: filled(call, value))


@lowers_call("arange.start arange.start_step")
def arange(call: Call, start: Any, _end: Any, step: Any = 1, **_: Any) -> Any:
    steps = qm.arange(call.shape[0], device=CPU)
    if any(isinstance(each, float | qm.FloatSize) for each in (start, step)):
        if not qm.isdtype(call.dtype, "real floating"):
            return steps * int(step) + int(start)
        steps = steps.astype(qm.float64)
    return steps * step + start


lowers_call("arange")(lambda call, _end, **_: qm.arange(call.shape[0], device=CPU))
lowers_call("prims::iota")(lambda call, _, *, start, step, **__: arange(call, start, None, step))


@lowers_call("linspace.*")
def linspace(call: Call, start: Any, end: Any, steps: Any, **_: Any) -> Any:
    if not qm.isdtype(call.dtype, "real floating"):
        raise UnsupportedError("its integers depend on how it rounds")
    start, end = (x.astype(qm.float64) if isinstance(x, Tensor) else x for x in (start, end))
    shares = qm.arange(steps, device=CPU).astype(qm.float64) / greatest(steps - 1, 1)
    return shares * end + (1 - shares) * start


@lowers_call("logspace.*")
def logspace(call: Call, start: Any, end: Any, steps: Any, base: float = 10.0, **_: Any) -> Tensor:
    return qm.pow(base, linspace(call, start, end, steps))
