"""Makes constants of the weights that do not change, so that Quorem prepares them only once."""

from __future__ import annotations

import math
import weakref
from collections.abc import Collection, Sequence
from typing import Any

from torch import fx

from quorem._torch import layouts
from quorem._torch.graph import TypedGraph
from quorem._torch.partition import Turn
from quorem._torch.segment import Segment
from quorem._torch.values import Bindings, evaluate
from quorem._torch.watches import Watch, address_of, current_watch, is_unwritten, watch

#: The calls for which a weight must stay unchanged to be frozen. This doubles while weights keep
#: changing, which bounds the share of time spent on preparing them.
_PATIENCE = 8


class _Frozen:
    """A segment in which some inputs are constants. It owns none of their memory."""

    def __init__(
        self, graph: TypedGraph, turn: Turn, tensors: Sequence[Any], watches: dict[int, Watch]
    ) -> None:
        self.watches = watches
        self.calls = 0
        self._count = -1
        self._addresses = [address_of(tensors[k]) for k in watches]
        self._others = [k for k in range(len(tensors)) if k not in watches]
        constants = {}
        for (k, each), address in zip(watches.items(), self._addresses, strict=True):
            shape = tuple(tensors[k].shape)
            layout = layouts.layout_of(shape, tensors[k].stride())
            stored = each.borrow(
                address, graph.types[turn.inputs[k]].dtype, layout.stored_shape(shape, {})
            )
            constants[turn.inputs[k]] = layout.view(stored, shape, {})
        self._segment = Segment(graph, turn, constants)

    def is_current(self, tensors: Sequence[Any]) -> bool:
        weights = list(map(tensors.__getitem__, self.watches))
        if list(map(address_of, weights)) != self._addresses or not all(map(is_unwritten, weights)):
            return False
        if (count := Watch.count) != self._count:
            if list(map(current_watch, weights)) != list(self.watches.values()):
                return False
            self._count = count
        return True

    def run(self, tensors: Sequence[Any], bindings: Bindings) -> list[Any] | None:
        self.calls += 1
        return self._segment.run([tensors[k] for k in self._others], bindings)


class _Model:
    """One set of weights. Modules of one class share a graph, as a model's layers may."""

    def __init__(self, watches: dict[int, Watch]) -> None:
        #: By the input's position, as of the last review.
        self.watches = watches
        self.frozen: _Frozen | None = None
        self.calls = 0
        self.patience = _PATIENCE


class FreezingSegment:
    def __init__(self, graph: TypedGraph, turn: Turn, weights: Collection[fx.Node]) -> None:
        self._graph = graph
        self._turn = turn
        self._plain = Segment(graph, turn, {})
        sizes = {
            k: math.prod(evaluate(graph.types[node].shape, {}))
            for k, node in enumerate(turn.inputs)
            if node in weights and not graph.symbols(node)
        }
        self._positions = [k for k, size in sizes.items() if size > 0]
        self._largest = max(self._positions, key=sizes.__getitem__, default=None)
        #: By the storage of the largest weight, so that the prepared weights are freed with it.
        self._models: weakref.WeakKeyDictionary[Any, _Model] = weakref.WeakKeyDictionary()
        self._is_first_call = True

    def run(self, tensors: Sequence[Any], bindings: Bindings) -> list[Any] | None:
        frozen = None if self._largest is None else self._frozen(tensors, self._largest)
        return (frozen or self._plain).run(tensors, bindings)

    def _frozen(self, tensors: Sequence[Any], largest: int) -> _Frozen | None:
        storage = tensors[largest].untyped_storage()
        if (model := self._models.get(storage)) is None:
            model = self._models[storage] = _Model(self._watch(tensors))
            if self._is_first_call:
                self._is_first_call = False
                self._review(model, tensors)
        model.calls += 1
        if model.calls > model.patience:
            model.patience *= 2
            self._review(model, tensors)
        frozen = model.frozen
        if frozen is None or frozen.is_current(tensors):
            return frozen
        model.patience = _PATIENCE if frozen.calls > _PATIENCE else 2 * model.patience
        model.frozen, model.watches, model.calls = None, self._watch(tensors), 0
        return None

    def _review(self, model: _Model, tensors: Sequence[Any]) -> None:
        """Freezes the weights that have not changed since the last review."""
        watches = self._watch(tensors)
        unchanged = {k: each for k, each in watches.items() if model.watches.get(k) is each}
        if unchanged and (model.frozen is None or model.frozen.watches != unchanged):
            model.frozen = _Frozen(self._graph, self._turn, tensors, unchanged)
        model.watches, model.calls = watches, 0

    def _watch(self, tensors: Sequence[Any]) -> dict[int, Watch]:
        return {k: found for k in self._positions if (found := watch(tensors[k])) is not None}
