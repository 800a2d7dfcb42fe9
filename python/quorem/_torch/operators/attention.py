"""Scaled dot-product attention."""

from __future__ import annotations

from typing import Any

import quorem as qm
from quorem import Tensor, nn
from quorem._torch.operators.table import UnsupportedError, lowers, positions, pull_back, widened


def _attend(query: Tensor, key: Tensor, value: Tensor, is_causal: bool, **options: Any) -> Tensor:
    is_grouped = query.shape[1] != key.shape[1]
    return nn.scaled_dot_product_attention(
        query, key, value, is_causal=is_causal, enable_gqa=is_grouped, **options
    )


def _logsumexp(
    query: Tensor, key: Tensor, is_causal: bool, attn_mask: Tensor | None = None, scale: Any = None
) -> Tensor:
    if query.shape[1] != key.shape[1]:
        key = qm.repeat(key, query.shape[1] // key.shape[1], 1)
    scores = (
        widened(query) @ widened(key).mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    )
    if attn_mask is not None:
        scores = scores + attn_mask
    if is_causal:
        scores = qm.where(positions(scores, -1) <= positions(scores, -2), scores, -qm.inf)
    totals = qm.logsumexp(scores, -1)
    return qm.where(totals == -qm.inf, 0, totals)


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    if dropout_p != 0:
        raise UnsupportedError("it has dropout")
    return _attend(query, key, value, is_causal, **options), _logsumexp(
        query, key, is_causal, **options
    )


@lowers("quorem::attention_backward")
def attention_backward(
    grad: Tensor, query: Tensor, key: Tensor, value: Tensor, is_causal: bool, **options: Any
) -> Any:
    return pull_back(
        lambda q, k, v: _attend(q, k, v, is_causal, **options), grad, query, key, value
    )
