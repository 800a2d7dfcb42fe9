"""Activation functions. The recurrent layers look theirs up here too."""

from __future__ import annotations

import math

import quorem as qm
from quorem import Tensor, nn
from quorem.onnx._graph import Call
from quorem.onnx._operators.reductions import log_sum_exp_parts
from quorem.onnx._operators.table import choice, operator
from quorem.onnx._values import axis_of, positions


@operator("Relu")
def relu(x: Tensor) -> Tensor:
    return nn.relu(x)


@operator("Sigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return nn.sigmoid(x)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return nn.leaky_relu(x, alpha)


@operator("PRelu", since=7)
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return qm.where(x < 0, x * slope, x)


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return qm.where(x > alpha, x, 0)


@operator("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return nn.elu(x, alpha)


@operator("Selu", since=6)
def selu(x: Tensor, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Tensor:
    return gamma * nn.elu(x, alpha)


@operator("Gelu", "com.microsoft.Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return nn.gelu(x, choice("approximate", approximate, {"none": "none", "tanh": "tanh"}))


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return qm.clip(alpha * x + beta, 0, 1)


@operator("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return nn.hardswish(x)


@operator("Mish")
def mish(x: Tensor) -> Tensor:
    return nn.mish(x)


@operator("Softplus")
def softplus(x: Tensor) -> Tensor:
    return qm.logaddexp(x, 0)


@operator("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


def _rows(x: Tensor, axis: int | None, call: Call) -> tuple[Tensor, int]:
    """Before opset 13, a softmax takes all the axes from `axis` on as one."""
    if call.node.opset >= 13:
        return x, -1 if axis is None else axis
    axis = axis_of(1 if axis is None else axis, x.ndim)
    return x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])), axis


@operator("Softmax")
def softmax(x: Tensor, *, axis: int | None = None, call: Call) -> Tensor:
    return nn.softmax(*_rows(x, axis, call)).reshape(x.shape)


@operator("LogSoftmax")
def log_softmax(x: Tensor, *, axis: int | None = None, call: Call) -> Tensor:
    rows, axis = _rows(x, axis, call)
    largest, rest = log_sum_exp_parts(rows, (axis,))
    return (rows - largest - rest).astype(x.dtype).reshape(x.shape)


@operator("Hardmax")
def hardmax(x: Tensor, *, axis: int | None = None, call: Call) -> Tensor:
    rows, axis = _rows(x, axis, call)
    is_first = positions(rows, axis) == qm.argmax(rows, axis, keepdims=True)
    return is_first.astype(x.dtype).reshape(x.shape)
