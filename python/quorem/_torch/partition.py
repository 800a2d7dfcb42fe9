"""Divides a graph between PyTorch and Quorem.

The two take turns: PyTorch has the even ones and Quorem the odd, and each node takes the first turn
of its side in which its operands are ready. Numbers and views cost nothing, so they are made again
on whichever side needs them. That also leaves the aliasing of a graph's results to PyTorch.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import operator

import torch
from torch import fx

from quorem._torch import draws, layouts
from quorem._torch.graph import TypedGraph
from quorem._torch.values import evaluate

aten = torch.ops.aten


class _Side(enum.Enum):
    PYTORCH = enum.auto()
    QUOREM = enum.auto()
    EITHER = enum.auto()


@dataclasses.dataclass
class Turn:
    """Nodes in the graph's order. Only Quorem's turns list their inputs and outputs."""

    is_quorems: bool
    nodes: list[fx.Node] = dataclasses.field(default_factory=list)
    inputs: list[fx.Node] = dataclasses.field(default_factory=list)
    outputs: list[fx.Node] = dataclasses.field(default_factory=list)


class Partition:
    def __init__(self, graph: TypedGraph) -> None:
        self._graph = graph
        self._sides: dict[fx.Node, _Side] = {}
        self._times: dict[fx.Node, int] = {}
        self._reads_storage = any("as_strided" in str(node.target) for node in graph.nodes)
        #: The calls that Quorem cannot make, each with the reason if there is more to say.
        self.fallbacks: dict[fx.Node, str] = {}
        self._place()
        self.turns = self._gather()

    def operands(self, node: fx.Node) -> list[fx.Node]:
        return [] if self._is_formula(node) else node.all_input_nodes

    def _is_formula(self, node: fx.Node) -> bool:
        return node in self._graph.numbers and node not in self._graph.sources

    def _side(self, node: fx.Node) -> _Side:
        if node.op != "call_function":
            return _Side.PYTORCH
        if self._is_formula(node):
            return _Side.EITHER
        if node.target is operator.getitem:
            return self._sides[node.args[0]]
        if node.target is draws.uninitialized or draws.is_draw(node) or _is_bookkeeping(node):
            return _Side.PYTORCH
        is_view = getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default
        obstacle = self._graph.obstacle(node)
        if obstacle is None and self._defines_symbols(node):
            obstacle = "its shape depends on values"
        if obstacle is None and not is_view and self._reads_storage and self._has_gaps(node):
            obstacle = "as_strided may read between its elements"
        if obstacle is not None:
            self.fallbacks[node] = obstacle
            return _Side.PYTORCH
        return _Side.EITHER if is_view else _Side.QUOREM

    def _defines_symbols(self, node: fx.Node) -> bool:
        items = [user for user in node.users if user.target is operator.getitem]
        return any(each in self._graph.sources for each in [node, *items])

    def _has_gaps(self, node: fx.Node) -> bool:
        if (known := self._graph.types.get(node)) is None:
            return False
        shape, strides = (
            evaluate(each, self._graph.hints) for each in (known.shape, known.strides)
        )
        return known.offset != 0 or layouts.whole_layout(shape, strides) is None

    def _place(self) -> None:
        bound: dict[str, int] = collections.defaultdict(int)
        latest = last_of_pytorch = last_mutation = 0
        for node in self._graph.nodes:
            side = self._sides[node] = self._side(node)
            ready = [self._times[each] for each in self.operands(node)]
            time = max([last_mutation, *ready, *(bound[s] for s in self._graph.symbols(node))])
            if node.op in ("placeholder", "get_attr"):
                time = 0
            elif side is _Side.QUOREM:
                time |= 1
            elif side is _Side.PYTORCH:
                # PyTorch's calls keep their order, since they may draw numbers or have effects.
                time = max(time, latest if _mutates(node) else last_of_pytorch)
                time = last_of_pytorch = time + time % 2
                last_mutation = time if _mutates(node) else last_mutation
            self._times[node] = time
            latest = max(latest, time)
            bound.update((source.symbol, time) for source in self._graph.sources.get(node, ()))

    def _gather(self) -> list[Turn]:
        """Walks back from the results, and so drops what nothing needs."""
        turns = [Turn(time % 2 == 1) for time in range(max(self._times.values()) + 2)]
        wanted: dict[fx.Node, set[int]] = collections.defaultdict(set)
        for node in reversed(self._graph.nodes):
            side, time, users = self._sides[node], self._times[node], wanted[node]
            if node in self._graph.numbers:  # A trace evaluates its formula.
                users = {each for each in users if each % 2 == 0}
            if side is _Side.EITHER:
                made = {each if each % 2 else time + time % 2 for each in users}
            else:
                made = {time} if users or side is _Side.PYTORCH else set()
                for each in users - made:
                    if turns[each].is_quorems:
                        turns[each].inputs.append(node)
                if side is _Side.QUOREM and users - made:
                    turns[time].outputs.append(node)
            for each in made:
                turns[each].nodes.append(node)
                for operand in self.operands(node):
                    wanted[operand].add(each)
        for turn in turns:
            for nodes in (turn.nodes, turn.inputs, turn.outputs):
                nodes.reverse()
        return [turn for turn in turns if turn.nodes]


def _mutates(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and bool(node.target._schema.is_mutable)


def _is_bookkeeping(node: fx.Node) -> bool:
    """Assertions and arithmetic on Python's numbers, which are no work for a compiler."""
    name = getattr(node.target, "__name__", "")
    is_python = getattr(node.target, "__module__", None) in ("_operator", "math")
    return is_python or name.startswith(("_assert", "sym_", "_local_scalar_dense"))
