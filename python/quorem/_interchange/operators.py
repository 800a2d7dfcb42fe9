"""Operators whose left operand is another library's array: `array + x` is a tensor, and
`array += x` writes to the array."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from quorem._bytecode import callee
from quorem._core import Tensor
from quorem._interchange.arrays import to_numpy

#: The ufuncs that NumPy's operators call, and the tensor's method for each when it is on the right.
_REFLECTED = {
    "add": "__radd__",
    "bitwise_and": "__rand__",
    "bitwise_or": "__ror__",
    "bitwise_xor": "__rxor__",
    "divide": "__rtruediv__",
    "divmod": "__rdivmod__",
    "equal": "__eq__",
    "floor_divide": "__rfloordiv__",
    "greater": "__lt__",
    "greater_equal": "__le__",
    "left_shift": "__rlshift__",
    "less": "__gt__",
    "less_equal": "__ge__",
    "matmul": "__rmatmul__",
    "multiply": "__rmul__",
    "not_equal": "__ne__",
    "power": "__rpow__",
    "remainder": "__rmod__",
    "right_shift": "__rrshift__",
    "subtract": "__rsub__",
}


def call_ufunc(ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
    """`Tensor.__array_ufunc__`."""
    if method == "__call__" and not kwargs and ufunc.__name__ in _REFLECTED:
        left, right = inputs
        # `np.add(array, x)` gives an array, as all of NumPy's functions do. But `array + x` arrives
        # with the same arguments, so only the calling code tells them apart.
        if type(left) is not Tensor and callee(sys._getframe().f_back) is not ufunc:
            return getattr(right, _REFLECTED[ufunc.__name__])(left)
    targets = [*kwargs.get("out", ()), *inputs[: method == "at"]]
    if any(type(target) is Tensor for target in targets):
        raise TypeError(
            f"{ufunc.__name__}: NumPy cannot write to a tensor; assign the result, as in "
            "out[...] = result"
        )

    def read(value: Any) -> Any:
        return to_numpy(value) if type(value) is Tensor else value

    keywords = {name: read(value) for name, value in kwargs.items()}
    return getattr(ufunc, method)(*map(read, inputs), **keywords)


def call_torch(
    function: Callable[..., Any],
    _: Iterable[type],
    args: tuple[Any, ...] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    """`Tensor.__torch_function__`. Declining an in-place operator would make Python fall back on
    the plain one, and bind the name to a tensor."""
    torch = sys.modules["torch"]
    name = getattr(function, "__name__", "")
    is_in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
    if (
        is_in_place
        and len(args) == 2
        and isinstance(args[0], torch.Tensor)
        and type(args[1]) is Tensor
    ):
        args = args[0], torch.from_dlpack(args[1].__dlpack__(dl_device=(1, 0), copy=True))
    with torch._C.DisableTorchFunction():
        return function(*args, **(kwargs or {}))
