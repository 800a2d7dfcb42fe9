"""The optimisers and clipping over pytrees. Their arithmetic is in C++, over flat lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from quorem import _core, _pytrees
from quorem._core import Tensor
from quorem.nn._schedules import Schedule

Params = TypeVar("Params")
State = dict[str, Any]


class _Optimizer:
    _init: ClassVar[Callable[..., Any]]
    _update: ClassVar[Callable[..., Any]]
    #: PyTorch's names for what it may track.
    _moments: ClassVar[tuple[str, ...]]

    lr: float | Schedule

    def __post_init__(self) -> None:
        type(self)._init(self._options(), [])  # Checks them.

    def _options(self: Any) -> Any:
        """C++ is given a schedule's rate with each update."""
        return replace(self, lr=0.0) if callable(self.lr) else self

    def init(self, params: object) -> State:
        """The first state for `params`, a tensor or any pytree of them."""
        tensors = self._leaves(params, params, "params")
        return self._state(_pytrees.flatten(params, []), type(self)._init(self._options(), tensors))

    def update(
        self,
        params: Params,
        grads: Params,
        state: State,
        lr: Tensor | float | Schedule | None = None,
    ) -> tuple[Params, State]:
        """The next parameters and state. `lr` replaces the usual rate, and compiles nothing."""
        if not isinstance(state, dict) or not {"step"} <= state.keys() <= {"step", *self._moments}:
            raise ValueError(
                f"{type(self).__name__}: the state is not this optimiser's; make it with init"
            )
        moments = [
            self._leaves(params, state[name], f"state[{name!r}]")
            for name in self._moments
            if name in state
        ]
        tensors = self._leaves(params, params, "params")
        gradients = self._leaves(params, grads, "grads")
        rate = self.lr if lr is None else lr
        if callable(rate):
            rate = rate(state["step"])
        updated, parts = type(self)._update(
            self._options(), tensors, gradients, state["step"], moments, rate
        )
        layout = _pytrees.flatten(params, [])
        return _pytrees.unflatten(layout, iter(updated)), self._state(layout, parts)

    def _state(self, layout: _pytrees.Layout, parts: Sequence[Any]) -> State:
        trees = [_pytrees.unflatten(layout, iter(moment)) for moment in parts[1:]]
        return {"step": parts[0], **dict(zip(self._moments, trees, strict=False))}

    def _leaves(self, params: Any, tree: Any, path: str) -> list[Any]:
        """What `tree` holds for each parameter. Dicts match by key, whatever their order."""
        if isinstance(params, Tensor | np.ndarray) and isinstance(tree, Tensor | np.ndarray):
            return [tree]
        if params is None:
            return []
        parts, items = _pytrees.children(params), _pytrees.children(tree)
        if parts is not None and items is not None and items.keys() == parts.keys():
            return [
                leaf
                for key, part in parts.items()
                for leaf in self._leaves(part, items[key], f"{path}[{key!r}]")
            ]
        wanted = "a tensor" if parts is None else _pytrees.describe(params)
        raise TypeError(
            f"{type(self).__name__}: {path} is {_pytrees.describe(tree)}, but must be {wanted}"
        )


@dataclass(frozen=True)
class SGD(_Optimizer):
    """Stochastic gradient descent, with the values of `torch.optim.SGD`."""

    __module__ = "quorem.nn"

    lr: float | Schedule = 1e-3
    momentum: float = 0.0
    dampening: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False

    _init = _core._init_sgd
    _update = _core._update_sgd
    _moments = ("momentum_buffer",)


@dataclass(frozen=True)
class AdamW(_Optimizer):
    """Adam with decoupled weight decay, with the values of `torch.optim.AdamW`."""

    __module__ = "quorem.nn"

    lr: float | Schedule = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 1e-2

    _init = _core._init_adamw
    _update = _core._update_adamw
    _moments = ("exp_avg", "exp_avg_sq")


@dataclass(frozen=True)
class Adam(_Optimizer):
    """Adam, whose weight decay is a part of the gradient, with the values of `torch.optim.Adam`."""

    __module__ = "quorem.nn"

    lr: float | Schedule = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0

    _init = _core._init_adam
    _update = _core._update_adam
    _moments = ("exp_avg", "exp_avg_sq")


def _tensors_in(operation: str, tree: object) -> tuple[list[Tensor], _pytrees.Layout]:
    tensors: list[Tensor] = []
    return tensors, _pytrees.flatten_whole(operation, _pytrees.numbers_as_tensors(tree), tensors)


def global_norm(tree: object, /) -> Tensor:
    """The 2-norm of all the elements of a pytree together. It is float32, unless one is float64."""
    return _core._global_norm(_tensors_in("global_norm", tree)[0])


def clip_by_global_norm(tree: Params, /, max_norm: Tensor | float) -> Params:
    """Scales a pytree by one factor, if need be, to a `global_norm` of at most `max_norm`."""
    tensors, layout = _tensors_in("clip_by_global_norm", tree)
    clipped: Params = _pytrees.unflatten(
        layout, iter(_core._clip_by_global_norm(tensors, max_norm))
    )
    return clipped
