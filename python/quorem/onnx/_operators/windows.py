"""The attributes that convolutions and pools share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from quorem import ShapeError, Tensor, nn
from quorem.onnx._errors import UnsupportedError
from quorem.onnx._operators.table import choice

#: For each `auto_pad` that pads, what is added before halving to get the padding at the start.
ROUNDING = {"SAME_UPPER": 0, "SAME_LOWER": 1, "VALID": None, "NOTSET": None, "": None}


class Window(NamedTuple):
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    #: Before and after each spatial axis.
    pads: list[tuple[int, int]]

    def spans(self) -> list[int]:
        return [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True)]

    def even_padding(self) -> list[int] | None:
        """The padding as PyTorch takes it, if each axis has one constant for both ends."""
        is_even = all(type(a) is int and type(b) is int and a == b for a, b in self.pads)
        return [before for before, _ in self.pads] if is_even else None


def window_of(
    sizes: tuple[int, ...],
    kernel: Any,
    strides: list[int] | None,
    dilations: list[int] | None,
    pads: list[int] | None,
    auto_pad: str = "NOTSET",
) -> Window:
    rank = len(sizes)
    pads = pads if pads and auto_pad in ("NOTSET", "") else [0] * (2 * rank)
    pairs = list(zip(pads, pads[rank:], strict=False))
    window = Window(list(kernel), strides or [1] * rank, dilations or [1] * rank, pairs)
    if any(len(each) != rank for each in window) or min(window.strides, default=1) < 1:
        raise ShapeError(f"{window} does not fit {rank} spatial axes")
    if (rounding := choice("auto_pad", auto_pad, ROUNDING)) is not None:
        for k, (size, span) in enumerate(zip(sizes, window.spans(), strict=True)):
            total = max(span - 1 - (size - 1) % window.strides[k], 0)
            pairs[k] = (total + rounding) // 2, total - (total + rounding) // 2
    return window


def layer(name: str, x: Tensor) -> Callable[..., Tensor]:
    """The function of `quorem.nn` for as many spatial axes as `x` has."""
    if not 3 <= x.ndim <= 5:
        raise UnsupportedError(f"a window over {x.ndim - 2} spatial axes")
    function: Callable[..., Tensor] = getattr(nn, f"{name}{x.ndim - 2}d")
    return function
