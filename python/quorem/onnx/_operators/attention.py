"""Attention, where one call of `scaled_dot_product_attention` is all of it."""

from __future__ import annotations

import quorem as qm
from quorem import Tensor, nn
from quorem.onnx._graph import Call
from quorem.onnx._operators.table import operator


def _heads(x: Tensor, count: int) -> Tensor:
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], count, -1).swapaxes(1, 2)


@operator("Attention", since=23, is_partial=True)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 1,
    call: Call,
) -> tuple[Tensor, Tensor, Tensor] | None:
    has_window = max(left_window_size, right_window_size) >= 0
    if softcap or has_window or lengths is not None or call.wants(3):
        return None
    queries, keys, values = _heads(q, q_num_heads), _heads(k, kv_num_heads), _heads(v, kv_num_heads)
    offset = 0
    if past_key is not None and past_value is not None:
        offset = past_key.shape[2]
        keys, values = qm.concat([past_key, keys], 2), qm.concat([past_value, values], 2)
    if mask is not None and (
        is_causal or mask.shape[-1] != keys.shape[2] or "int" in mask.dtype.name
    ):
        return None
    result = nn.scaled_dot_product_attention(
        queries,
        keys,
        values,
        mask,
        is_causal=bool(is_causal),
        scale=scale,
        enable_gqa=True,
        query_offset=offset if is_causal else 0,
    ).astype(q.dtype)
    return result.swapaxes(1, 2).flatten(2) if q.ndim == 3 else result, keys, values
