"""Random numbers, which PyTorch's generator draws in eager mode's order.

A draw seldom depends on a tensor's values. Once it is cut loose from the tensor whose shape it
takes, it can be made before the graph's other work, which then stays one plan.
"""

from __future__ import annotations

import operator
from collections.abc import Container
from typing import Any

import torch
from torch import fx

from quorem._torch.operators import lowering_of

aten = torch.ops.aten

#: Draws that take only the shape, the strides and the dtype of their first operand.
_LIKE = {
    *(aten.rand_like.default, aten.randn_like.default, aten.bernoulli.p, aten.uniform.default),
    *(aten.randint_like.default, aten.randint_like.low_dtype, aten.normal_functional.default),
    *(aten.exponential.default, aten.cauchy.default, aten.geometric.default),
    *(aten.log_normal.default, aten.native_dropout.default),
}


def uninitialized(shape: Any, strides: Any, dtype: Any) -> Any:
    """Its node has no operands: the arguments come from its type."""
    return torch.empty_strided(shape, strides, dtype=dtype, device="cpu")


def _dropout_mask(mask: Any, p: float) -> Any:
    # Eager mode draws nothing where the outcome is certain.
    return mask.bernoulli_(1 - p) if 0 < p < 1 else mask.fill_(p == 0)


def is_draw(node: fx.Node) -> bool:
    """Attention has the tag too, for a dropout that its lowering refuses."""
    is_tagged = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return node.target is _dropout_mask or (is_tagged and lowering_of(node.target) is None)


def separate_draws(graph: fx.Graph, typed: Container[fx.Node]) -> None:
    """Rewrites the draws whose first operand is among the `typed` nodes."""
    for node in [each for each in graph.nodes if each.target in _LIKE and each.args[0] in typed]:
        if node.target is aten.native_dropout.default:
            _split_dropout(graph, node)
        else:
            with graph.inserting_before(node):
                node.update_arg(0, _call(graph, node.args[0].meta["val"], uninitialized))


def _split_dropout(graph: fx.Graph, node: fx.Node) -> None:
    x, p, is_training = node.args
    if not isinstance(p, int | float) or any(u.target is not operator.getitem for u in node.users):
        return
    p = 0.0 if is_training is False else p
    output_type, mask_type = node.meta["val"]
    with graph.inserting_before(node):
        mask = _call(graph, mask_type, _dropout_mask, _call(graph, mask_type, uninitialized), p)
        scale = 1 / (1 - p) if p < 1 else 0.0
        output = _call(graph, output_type, aten.native_dropout_backward.default, x, mask, scale)
    for item in list(node.users):
        item.replace_all_uses_with((output, mask)[item.args[1]])
        graph.erase_node(item)
    graph.erase_node(node)


def _call(graph: fx.Graph, example: Any, function: Any, *args: Any) -> fx.Node:
    node = graph.call_function(function, args)
    node.meta["val"] = example
    return node
