"""`checkpoint` over pytrees."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from quorem import _core, _pytrees, _writes
from quorem._core import Tensor
from quorem._gradients import Tensors, require_function

P = ParamSpec("P")
R = TypeVar("R")


def checkpoint(fun: Callable[P, R], *, static_argnums: int | Sequence[int] = ()) -> Callable[P, R]:
    """The same function, whose gradient computes its intermediate values again to save memory.

    What is computed from the tensors among its arguments is recomputed. The arguments of
    `static_argnums` are passed as they are, as is all that is not a tensor or an array.
    """
    require_function("checkpoint", fun)
    chosen = _pytrees.positions("checkpoint", "static_argnums", static_argnums)

    @functools.wraps(fun, updated=())
    def rematerialized(*args: P.args, **kwargs: P.kwargs) -> R:
        static = _pytrees.resolve("checkpoint", "static_argnums", chosen, len(args))
        tensors: list[Tensor] = []
        arrays: dict[int, Any] = {}
        objects: list[object] = []
        dynamic = [None if k in static else arg for k, arg in enumerate(args)]
        layout = _pytrees.flatten((dynamic, kwargs), tensors, None, arrays, objects)
        result_layout = _pytrees.TENSOR
        assigned: list[int] = []

        def call(stand_ins: Tensors) -> Tensors:
            nonlocal result_layout
            before = [tensor._alias() for tensor in stand_ins]
            given, named = trees = _pytrees.unflatten(layout, iter(stand_ins), iter(objects))
            positional: Any = [args[k] if k in static else x for k, x in enumerate(given)]
            result = fun(*positional, **named)
            _pytrees.require_unchanged("checkpoint", trees, layout, stand_ins, objects)
            _core._refuse_lost_writes(before)
            assigned.extend(_writes.assigned(stand_ins, before))
            results = [stand_ins[k] for k in assigned]
            result_layout = _pytrees.flatten_whole("checkpoint", result, results)
            return results

        results = iter(_core._checkpoint(call, tensors))
        originals = [arrays.get(k, tensor) for k, tensor in enumerate(tensors)]
        for k in assigned:
            _writes.require_apart("checkpoint", originals[k], originals[:k] + originals[k + 1 :])
            _writes.store(originals[k], next(results), True)
        result: R = _pytrees.unflatten(result_layout, results)
        return result

    return rematerialized
