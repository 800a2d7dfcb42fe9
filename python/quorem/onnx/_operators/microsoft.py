"""The operators that ONNX Runtime's optimiser and quantisers most often leave in a file."""

from __future__ import annotations

from typing import Any

import quorem as qm
from quorem import Tensor, nn
from quorem.onnx._errors import UnsupportedError
from quorem.onnx._operators.table import OPERATORS, Floats, operator


@operator("com.microsoft.FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return nn.gelu(x if bias is None else x + bias, "tanh")


@operator("com.microsoft.BiasGelu")
def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return nn.gelu(x + bias)


@operator("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    total = x + skip if bias is None else x + skip + bias
    wide = total.astype(qm.float32)
    statistics = wide.mean(-1, keepdims=True), qm.rsqrt(wide.var(-1, keepdims=True) + epsilon)
    return nn.layer_norm(total, total.shape[-1:], scale, shift, epsilon), *statistics, total


@operator("com.microsoft.FusedMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,  # noqa: N803
    transB: int = 0,  # noqa: N803
    transBatchA: int = 0,  # noqa: N803
    transBatchB: int = 0,  # noqa: N803
) -> Tensor:
    def arranged(x: Tensor, moves_batch: int, transposes: int) -> Tensor:
        x = qm.moveaxis(x, 0, -2) if moves_batch else x
        return x.mT if transposes and x.ndim > 1 else x

    return arranged(a, transBatchA, transA) @ arranged(b, transBatchB, transB) * alpha


def _unpacked(packed: Tensor, rows: int, bits: int) -> Tensor:
    """Rows of the fields of each byte, from its lowest bits up."""
    shifts = qm.arange(0, 8, bits, dtype=qm.uint8, device=packed.device)
    return qm.reshape(packed.reshape(rows, -1, 1) >> shifts & (2**bits - 1), (rows, -1))


@operator("com.microsoft.MatMulNBits")
def matmul_of_blocks(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,  # noqa: N803
    N: int,  # noqa: N803
    block_size: int,
    accuracy_level: int = 0,
    bits: int = 4,
) -> Tensor:
    if groups is not None or bits not in (2, 4, 8):
        raise UnsupportedError(f"MatMulNBits with g_idx, or with {bits} bits")
    quants = _unpacked(b, N, bits).reshape(N, -1, block_size).astype(a.dtype)
    zero: Any = 2 ** (bits - 1)
    if zeros is not None:
        zero = _unpacked(zeros, N, bits) if zeros.dtype is qm.uint8 else zeros.reshape(N, -1)
        zero = zero[:, : quants.shape[1], None]
    weights = (quants - zero) * scales.reshape(N, -1, 1)
    return nn.linear(a, weights.reshape(N, -1)[:, :K], bias)


@operator("com.microsoft.DynamicQuantizeLSTM")
def quantized_lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    lengths: Tensor | None,
    initial_h: Tensor | None,
    initial_c: Tensor | None,
    peepholes: Tensor | None,
    w_scale: Tensor,
    w_zero: Tensor,
    r_scale: Tensor,
    r_zero: Tensor,
    *,
    activation_alpha: Floats | None = None,
    activation_beta: Floats | None = None,
    activations: list[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
) -> Any:
    """Only the weights are quantised here. ONNX Runtime rounds the activations too."""
    w, r = (
        (q.mT.astype(x.dtype) - zero.reshape(len(q), -1, 1)) * scale.reshape(len(q), -1, 1)
        for q, scale, zero in ((w, w_scale, w_zero), (r, r_scale, r_zero))
    )
    return OPERATORS["LSTM"].function(
        *(x, w, r, b, lengths, initial_h, initial_c, peepholes),
        activation_alpha=activation_alpha,
        activation_beta=activation_beta,
        activations=activations,
        clip=clip,
        direction=direction,
        input_forget=input_forget,
    )
