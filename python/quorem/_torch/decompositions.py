"""The operators that AOTAutograd spells in others before Quorem sees a graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from quorem._torch.operators import lowering_of

aten = torch.ops.aten

#: Operators outside Core ATen's table for which PyTorch has a decomposition all the same.
_FURTHER = "dist rrelu_with_noise_backward _batch_norm_with_update_functional"

_LIBRARY = torch.library.Library("quorem", "DEF")
_LIBRARY.define(
    "attention_backward(Tensor grad, Tensor query, Tensor key, Tensor value, bool is_causal, *, "
    "Tensor? attn_mask=None, float? scale=None) -> (Tensor, Tensor, Tensor)"
)


def _attention_backward(
    grad: Any, query: Any, key: Any, value: Any, causal: bool, **rest: Any
) -> Any:
    """Attention's gradient from its operands alone, as Quorem computes it."""
    saved = aten._scaled_dot_product_flash_attention_for_cpu(query, key, value, 0.0, causal, **rest)
    return aten._scaled_dot_product_flash_attention_for_cpu_backward(
        grad, query, key, value, *saved, 0.0, causal, **rest
    )


_LIBRARY.impl("attention_backward", _attention_backward, "CompositeExplicitAutograd")


def _without_saved_results(*args: Any, **kwargs: Any) -> Any:
    """Spares the forward pass the log-sum-exp, which would take a second product of the keys."""
    grad, query, key, value, _output, _logsumexp, _dropout_p, is_causal = args
    return torch.ops.quorem.attention_backward(grad, query, key, value, is_causal, **kwargs)


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """Leaves whole what Quorem lowers itself, and random draws, whose values would change."""
    further = get_decompositions([getattr(aten, name) for name in _FURTHER.split()])
    table = {
        operator: decomposition
        for operator, decomposition in [*further.items(), *core_aten_decompositions().items()]
        if lowering_of(operator) is None and torch.Tag.nondeterministic_seeded not in operator.tags
    }
    table[aten._scaled_dot_product_flash_attention_for_cpu_backward.default] = (
        _without_saved_results
    )
    return table
