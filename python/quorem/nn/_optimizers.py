"""The optimisers over pytrees. Their arithmetic is in C++, over flat lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from quorem import _core, _pytrees
from quorem._core import Tensor

Params = TypeVar("Params")
State = dict[str, Any]


class _Optimizer:
    _init: ClassVar[Callable[..., Any]]
    _update: ClassVar[Callable[..., Any]]
    #: PyTorch's names for what it may track.
    _moments: ClassVar[tuple[str, ...]]

    def __post_init__(self) -> None:
        type(self)._init(self, [])  # Checks the options.

    def init(self, params: object) -> State:
        """The first state for `params`, a tensor or any pytree of them."""
        tensors = self._leaves(params, params, "params")
        return self._state(_pytrees.flatten(params, []), type(self)._init(self, tensors))

    def update(
        self, params: Params, grads: Params, state: State, lr: Tensor | float | None = None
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
        updated, parts = type(self)._update(self, tensors, gradients, state["step"], moments, lr)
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

    lr: float = 1e-3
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

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 1e-2

    _init = _core._init_adamw
    _update = _core._update_adamw
    _moments = ("exp_avg", "exp_avg_sq")
