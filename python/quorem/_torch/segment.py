"""Quorem's part of a graph, traced for the sizes and strides that it is called with."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

import quorem as qm
from quorem import _core
from quorem._torch import layouts
from quorem._torch.graph import REFUSALS, TypedGraph
from quorem._torch.layouts import Dense, Layout
from quorem._torch.partition import Turn
from quorem._torch.values import Bindings, TensorType, evaluate
from quorem._torch.watches import address_of

_log = logging.getLogger("quorem.torch")

#: As under `jit`, sizes get a plan of their own if they come so often while among so many recent.
_HOT_CALLS = _RECENT_SIZES = 32
_MOST_TRACES_WITH_DIMS = 16
#: A larger int is no size, and a Dim for it would let products overflow.
_LARGEST_SIZE = 2**31
#: The ranges to try for a Dim, given its value. PyTorch's guards promise facts, such as that a
#: window fits an image, which Quorem can see only in the narrower range or not at all.
_RANGES: tuple[Callable[[int], tuple[int, int]], ...] = (
    lambda size: (2, max(4 * size, 512)),
    lambda size: (max(2 * size // 3, 2), 2 * size),
)


class _Layouts(NamedTuple):
    inputs: tuple[Layout, ...]
    outputs: tuple[Dense, ...]


class _Trace(NamedTuple):
    compiled: _core._AddressTrace
    layouts: _Layouts
    #: For each symbol, its Dim or its only value.
    sizes: tuple[Any, ...]
    #: A position among those for each Dim.
    dims: list[int]

    def serves(self, values: Sequence[Any], wanted: _Layouts) -> bool:
        given = {self.sizes[k].name: values[k] for k in self.dims}
        return self.layouts == wanted and all(
            value == given[size.name] and size.lower <= value <= size.upper
            if isinstance(size, qm.Dim)
            else value == size
            for size, value in zip(self.sizes, values, strict=True)
        )


@dataclasses.dataclass
class _Launch:
    """What calls with the same sizes and strides share."""

    #: None if Quorem cannot compute these sizes.
    trace: _Trace | None
    #: Each output's shape and strides.
    outputs: list[tuple[tuple[int, ...], tuple[int, ...]]]
    calls: int = 0


class Segment:
    def __init__(self, graph: TypedGraph, turn: Turn, constants: dict[fx.Node, qm.Tensor]) -> None:
        """A call passes the turn's inputs, but for those that are `constants`."""
        self._constants = constants
        self._inputs = [node for node in turn.inputs if node not in constants]
        self._graph = graph
        self._turn = turn
        used = {each for node in turn.nodes for each in (node, *node.all_input_nodes)}
        self._symbols = sorted({name for node in used for name in graph.symbols(node)})
        #: The ways to choose Dims that have not failed. Equal sizes may share one, since PyTorch
        #: need not tie their symbols: it does not for the lengths of cached keys and values.
        self._attempts = list(itertools.product(_RANGES, (False, True)))
        self._with_dims: collections.deque[_Trace] = collections.deque(
            maxlen=_MOST_TRACES_WITH_DIMS
        )
        #: The most recently used comes last.
        self._launches: dict[tuple[Any, ...], _Launch] = {}

    def run(self, tensors: Sequence[Any], bindings: Bindings) -> list[Any] | None:
        """The outputs, or None if PyTorch must compute them."""
        values = tuple([bindings[name] for name in self._symbols])
        key = values, tuple(map(torch.Tensor.stride, tensors))
        known = self._launches.pop(key, None)
        launch = self._launches[key] = known or self._prepare(*key)
        if len(self._launches) > _RECENT_SIZES:
            self._launches.pop(list(self._launches)[0], None)  # noqa: RUF015 Threads may add some.
        launch.calls += 1
        if (trace := launch.trace) is None:
            return None
        if launch.calls == _HOT_CALLS and trace.dims:
            trace = launch.trace = self._trace(values, trace.layouts, is_hot=True)
        dim_values = [values[k] for k in trace.dims]
        results = trace.compiled.replay(list(map(address_of, tensors)), dim_values)
        # `_to_capsule` copies a result that shares its memory with another, or with an input.
        return [
            torch._C._from_dlpack(_core._to_capsule(result, False, False, True)).as_strided_(*form)
            for result, form in zip(results, launch.outputs, strict=True)
        ]

    def _prepare(self, values: tuple[Any, ...], strides: tuple[tuple[int, ...], ...]) -> _Launch:
        bindings = dict(zip(self._symbols, values, strict=True))
        types = self._graph.types
        inputs = zip(self._inputs, strides, strict=True)
        outputs = [_output_form(types[node], bindings) for node in self._turn.outputs]
        wanted = _Layouts(
            tuple(_input_layout(types[node], steps, bindings) for node, steps in inputs),
            tuple(layout for layout, _ in outputs),
        )
        forms = [form for _, form in outputs]
        if (trace := self._trace_with_dims(values, wanted)) is not None:
            return _Launch(trace, forms)
        try:
            return _Launch(self._trace(values, wanted, is_hot=not values), forms)
        except REFUSALS as error:
            _log.warning("%d operators run in PyTorch: %s", len(self._turn.nodes), error)
            return _Launch(None, forms)

    def _trace_with_dims(self, values: Sequence[Any], wanted: _Layouts) -> _Trace | None:
        for trace in tuple(self._with_dims):
            if trace.serves(values, wanted):
                return trace
        # PyTorch compiles sizes of 0 and 1 apart, unless they depend on data.
        varies = [type(value) is int and 2 <= value <= _LARGEST_SIZE for value in values]
        for attempt in self._attempts if any(varies) else ():
            bounds, ties_equal_sizes = attempt
            sizes = list(values)
            for k in itertools.compress(range(len(values)), varies):
                first = values.index(values[k]) if ties_equal_sizes else k
                sizes[k] = qm.Dim(self._symbols[first], *bounds(values[k]))
            try:
                trace = self._trace(sizes, wanted, is_hot=False)
            except REFUSALS as error:
                _log.info("cannot trace with Dims: %s", error)
                self._attempts = [each for each in self._attempts if each is not attempt]
                continue
            self._with_dims.appendleft(trace)
            return trace
        return None

    def _trace(self, sizes: Sequence[Any], wanted: _Layouts, is_hot: bool) -> _Trace:
        bindings = dict(zip(self._symbols, sizes, strict=True))
        placeholders = []
        tensors: dict[fx.Node, Any] = dict(self._constants)
        for node, layout in zip(self._inputs, wanted.inputs, strict=True):
            known = self._graph.types[node]
            shape = evaluate(known.shape, bindings)
            placeholders.append(
                _core._placeholder(known.dtype, layout.stored_shape(shape, bindings))
            )
            tensors[node] = layout.view(placeholders[-1], shape, bindings)
        for node in self._turn.nodes:
            tensors[node] = self._graph.lower(node, tensors.__getitem__, bindings)
        results = [
            qm.permute_dims(tensors[node], layout.order)
            for node, layout in zip(self._turn.outputs, wanted.outputs, strict=True)
        ]
        dims = list({x.name: k for k, x in enumerate(sizes) if isinstance(x, qm.Dim)}.values())
        compiled = _core._AddressTrace(placeholders, [sizes[k] for k in dims], results, is_hot)
        counts = len(self._turn.nodes), len(self._constants)
        _log.debug("traced %d operators with %d frozen weights, for sizes %s", *counts, bindings)
        return _Trace(compiled, wanted, tuple(sizes), dims)


def _input_layout(known: TensorType, strides: tuple[int, ...], bindings: Bindings) -> Layout:
    """By the tensor's own strides, since no guard holds what PyTorch computes to the graph's."""
    dense = layouts.dense_layout(evaluate(known.shape, bindings), strides)
    if dense is not None:
        return dense
    return layouts.Strided(
        known.strides if evaluate(known.strides, bindings) == strides else strides
    )


def _output_form(
    known: TensorType, bindings: Bindings
) -> tuple[Dense, tuple[tuple[int, ...], tuple[int, ...]]]:
    """An output has the strides that eager mode gives it, unless those leave gaps."""
    shape, strides = evaluate(known.shape, bindings), evaluate(known.strides, bindings)
    layout = layouts.whole_layout(shape, strides)
    if layout is None:
        layout = Dense(tuple(range(len(shape))))
        strides = torch._prims_common.make_contiguous_strides_for(shape)
    return layout, (shape, strides)
