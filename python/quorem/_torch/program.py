"""Runs an ATen graph: Quorem's segments, and between them what is left to PyTorch."""

from __future__ import annotations

import collections
import functools
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from torch import fx

from quorem._torch import draws
from quorem._torch.freezing import FreezingSegment
from quorem._torch.graph import TypedGraph
from quorem._torch.partition import Partition, Turn
from quorem._torch.values import evaluate

_log = logging.getLogger("quorem.torch")


class _Frame(NamedTuple):
    """The state of one call."""

    values: dict[fx.Node, Any]
    bindings: dict[str, Any]


class _Step(NamedTuple):
    run: Callable[[_Frame], None]
    #: The values that no later step reads.
    dead: list[fx.Node]


class Program:
    def __init__(self, module: fx.GraphModule, weights: Iterable[int] = ()) -> None:
        """`weights` has the positions of the arguments that are likely to stay unchanged."""
        graph = TypedGraph(module)
        if any(map(draws.is_draw, graph.nodes)):
            draws.separate_draws(module.graph, graph.types)
            graph = TypedGraph(module)
        partition = Partition(graph)
        _report(partition.fallbacks)
        self._graph = graph
        self._placeholders = [node for node in graph.nodes if node.op == "placeholder"]
        self._sources = [
            (source, node) for node in self._placeholders for source in graph.sources.get(node, ())
        ]
        self._results = graph.nodes[-1].args[0]
        steady = {self._placeholders[k] for k in weights}

        steps: list[tuple[Callable[[_Frame], None], list[fx.Node]]] = []
        for turn in partition.turns:
            if turn.is_quorems:
                segment = FreezingSegment(graph, turn, steady)
                steps.append((functools.partial(self._run_segment, segment, turn), turn.inputs))
                continue
            calls = [node for node in turn.nodes if node.op == "call_function"]
            steps += [(functools.partial(self._call, n), partition.operands(n)) for n in calls]
        live = set(graph.nodes[-1].all_input_nodes)
        self._steps: list[_Step] = []
        for action, reads in reversed(steps):
            self._steps.append(_Step(action, [node for node in reads if node not in live]))
            live.update(reads)
        self._steps.reverse()

    def run(self, arguments: list[Any]) -> Sequence[Any]:
        """Empties `arguments`, so that a tensor is freed after its last use."""
        values = dict(zip(self._placeholders, arguments, strict=True))
        arguments.clear()
        values.update(self._graph.attributes)
        bindings = {source.symbol: source.read(values[node]) for source, node in self._sources}
        frame = _Frame(values, bindings)
        for run, dead in self._steps:
            run(frame)
            for node in dead:
                del values[node]
        return [values[each] if isinstance(each, fx.Node) else each for each in self._results]

    def _run_segment(self, segment: FreezingSegment, turn: Turn, frame: _Frame) -> None:
        tensors = list(map(frame.values.__getitem__, turn.inputs))
        outputs = segment.run(tensors, frame.bindings)
        if outputs is None:
            own = _Frame(dict(zip(turn.inputs, tensors, strict=True)), frame.bindings)
            for node, number in self._graph.numbers.items():
                if self._graph.symbols(node) <= frame.bindings.keys():
                    (own.values[node],) = evaluate([number], frame.bindings)
            for node in turn.nodes:
                self._call(node, own)
            outputs = [own.values[node] for node in turn.outputs]
        frame.values.update(zip(turn.outputs, outputs, strict=True))

    def _call(self, node: fx.Node, frame: _Frame) -> None:
        """Computes one node in PyTorch."""
        values, bindings = frame
        sources = self._graph.sources.get(node, ())
        if node in self._graph.numbers and not sources:
            (values[node],) = evaluate([self._graph.numbers[node]], bindings)
        elif node.target is draws.uninitialized:
            known = self._graph.types[node]
            shape, strides = evaluate(known.shape, bindings), evaluate(known.strides, bindings)
            values[node] = draws.uninitialized(shape, strides, node.meta["val"].dtype)
        else:
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = node.target(*args, **kwargs)
        for source in sources:
            bindings[source.symbol] = source.read(values[node])


def _report(fallbacks: dict[fx.Node, str]) -> None:
    counts = collections.Counter((str(node.target), why) for node, why in fallbacks.items())
    for (name, why), count in counts.items():
        calls = f" ({count} calls)" if count > 1 else ""
        _log.warning("%s runs in PyTorch%s: %s", name, calls, why or "Quorem lacks it")
