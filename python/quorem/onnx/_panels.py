"""Keeps a session's matrices in the order that a GEMM reads, so that no plan copies them."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

import quorem as qm
from quorem import Tensor, _core
from quorem.onnx._graph import Call, Graph, Node

#: A smaller matrix may be better fused with its neighbours, and its copy is small.
_LEAST_SIZE = 96


def store_in_panels(graph: Graph, inputs: Container[str]) -> None:
    """Replaces each weight that is only multiplied by with its panels, and a node that views them.

    The compiler sees through the view, and finds the weight packed already.
    """
    uses: dict[str, set[bool | None]] = {name: {None} for name in graph.outputs}
    for node in graph.nodes:
        for k, name in enumerate((*node.inputs, *node.captures)):
            is_factor = k == 1 and node.operator in ("MatMul", "Gemm")
            use = bool(node.attributes.get("transB")) if is_factor else None
            uses.setdefault(name, set()).add(use)
    views = []
    for name, ways in uses.items():
        weight = graph.constants.get(name)
        if not isinstance(weight, Tensor) or name in inputs or ways not in ({False}, {True}):
            continue
        if weight.ndim != 2 or weight.dtype != qm.float32 or min(weight.shape) < _LEAST_SIZE:
            continue
        is_transposed, width = ways == {True}, _core._panel_width(weight.device)
        matrix = weight.T if is_transposed else weight
        if width and matrix.shape[1] % width == 0:
            panels = matrix.reshape(len(matrix), -1, width).permute(1, 0, 2)
            graph.constants[name] = panels.realize()
            views.append(Node("Panels", name, (name,), (name,), 1, _view, {"T": is_transposed}))
    graph.nodes[:0] = views


def _view(call: Call, inputs: list[Any]) -> list[Any]:
    matrix = inputs[0].permute(1, 0, 2).reshape(inputs[0].shape[1], -1)
    return [matrix.T if call.node.attributes["T"] else matrix]
