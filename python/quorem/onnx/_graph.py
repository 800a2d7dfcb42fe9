"""An imported graph, and running it. Nothing here knows protobuf."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import quorem as qm
from quorem import Device, Tensor
from quorem.onnx._values import Value


@dataclasses.dataclass
class Context:
    """What all the nodes of one run share."""

    device: Device
    key: Tensor | None = None
    draws: int = 0

    def next_key(self) -> Tensor:
        if self.key is None:
            raise ValueError("this model draws random numbers; call model.with_key(key)(...)")
        self.draws += 1
        return qm.random.fold_in(self.key, self.draws)


@dataclasses.dataclass(slots=True, eq=False)
class Node:
    operator: str
    name: str
    #: An empty name stands for one that is left out.
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    opset: int
    apply: Callable[[Call, list[Value]], Sequence[Value]]
    attributes: dict[str, Any] = dataclasses.field(default_factory=dict)
    #: The names that its subgraphs take from outside.
    captures: tuple[str, ...] = ()
    #: The inputs and captures whose values decide a shape or a branch.
    static: tuple[str, ...] = ()
    #: Whether its result is a `Known` if its inputs are.
    folds: bool = False
    is_random: bool = False
    #: The names that no later node uses.
    last_uses: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """What profiles and errors call it. PyTorch's older exporter gives its module's path."""
        return self.name.strip("/") or f"{self.operator} {next(iter(self.outputs), '')}"


@dataclasses.dataclass(slots=True)
class Call:
    """One run of a node, as its operator sees it."""

    node: Node
    context: Context
    scope: Mapping[str, Value]

    @property
    def device(self) -> Device:
        return self.context.device

    def wants(self, output: int) -> bool:
        return any(self.node.outputs[output : output + 1])

    def run(self, graph: Graph, *arguments: Value) -> list[Value]:
        """Runs a subgraph, which sees the names around it."""
        if len(arguments) != len(graph.inputs):
            raise qm.FormatError(f"a subgraph has {len(graph.inputs)} inputs, not {len(arguments)}")
        given = {name: self.scope[name] for name in graph.captures}
        return graph.run(self.context, given | dict(zip(graph.inputs, arguments, strict=True)))


@dataclasses.dataclass(eq=False)
class Graph:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    #: In topological order.
    nodes: list[Node]
    constants: dict[str, Value]
    captures: tuple[str, ...]
    #: The names whose values decide a shape or a branch, directly or through nodes that fold.
    static: frozenset[str]
    is_random: bool
    #: The dtype and the shape that each output declares, as far as it does.
    declared: list[tuple[qm.DType | None, list[int | str | None] | None]]

    def run(self, context: Context, given: Mapping[str, Value]) -> list[Value]:
        scope = {"": None, **self.constants, **given}
        for node in self.nodes:
            try:
                inputs = [scope[x] for x in node.inputs]
                with qm.named_scope(node.label):
                    results = node.apply(Call(node, context, scope), inputs)
                if any(node.outputs[len(results) :]):
                    raise qm.FormatError(f"there are only {len(results)} outputs")
            except Exception as error:
                error.add_note(f"in the {node.operator} node {node.name or node.outputs[0]!r}")
                raise
            scope.update(zip(node.outputs, results, strict=False))
            scope[""] = None
            for name in node.last_uses:
                del scope[name]
        return [scope[name] for name in self.outputs]
