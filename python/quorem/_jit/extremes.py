"""Python's `min` and `max`, for Sizes.

The built-in functions can only return one of their arguments, and `min(n, 512)` is neither. So
while a function with a Dim is traced, these stand in for them, as `torch.fx` wraps those of `math`.
On anything but Sizes they do what the built-in ones do, so other threads are not affected.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from quorem import _core
from quorem._core import FloatSize, Size

_SYMBOLIC = (Size, FloatSize)


def _for_sizes(original: Callable[..., Any], is_least: bool) -> Callable[..., Any]:
    @functools.wraps(original)
    def extreme(*args: Any, **options: Any) -> Any:
        if options.get("key") is not None or not _core._is_nested():
            return original(*args, **options)
        if len(args) == 1:
            args = (list(args[0]),)
        values = args[0] if len(args) == 1 else args
        if not any(isinstance(value, _SYMBOLIC) for value in values) or not all(
            isinstance(value, (int, float, *_SYMBOLIC)) for value in values
        ):
            return original(*args, **options)
        return functools.reduce(choose, values)

    def choose(left: Any, right: Any) -> Any:
        if isinstance(left, _SYMBOLIC) or isinstance(right, _SYMBOLIC):
            return _core._extreme(is_least, left, right)
        return original(left, right)

    return extreme


_ORIGINALS = {"min": min, "max": max}
_STAND_INS = {name: _for_sizes(each, name == "min") for name, each in _ORIGINALS.items()}
#: An item for each trace in progress, on any thread. A lock could stay held in a forked process.
_traces: list[None] = []


@contextlib.contextmanager
def extremes_of_sizes() -> Iterator[None]:
    _traces.append(None)
    vars(builtins).update(_STAND_INS)
    try:
        yield
    finally:
        _traces.pop()
        if not _traces:
            vars(builtins).update(_ORIGINALS)
        if _traces:  # Another may have begun since the test above.
            vars(builtins).update(_STAND_INS)
