"""Makes the products of a quantised graph integer ones.

In the QDQ format a quantised Conv, MatMul or Gemm is a float one between DequantizeLinear nodes.
The scales can leave its sum, which is then of bytes, and exact.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

import quorem as qm
from quorem import Tensor
from quorem.onnx._graph import Call, Node
from quorem.onnx._operators.integer_products import integer_conv, integer_matmul
from quorem.onnx._values import Known, Value, along, to_tensor

#: The inputs that are zero points, and that say nothing of a result's dtype.
_ZERO_POINTS = {
    "DequantizeLinear": (2,),
    "MatMulInteger": (2, 3),
    "ConvInteger": (2, 3),
    "QLinearMatMul": (2, 5),
    "QLinearConv": (2, 5),
}
#: No sum of so many products of two bytes, each less its zero point, overflows an int32.
_MOST_TERMS = 2**31 // 255**2


def rewrite(nodes: Sequence[Node], constants: Mapping[str, Value]) -> None:
    """`constants` are those that no caller can replace, if they are integers."""
    dequantizers = {}
    for node in nodes:
        zeros = _ZERO_POINTS.get(node.operator, ())
        node.inputs = tuple(
            "" if k in zeros and _is_zero(constants.get(name)) else name
            for k, name in enumerate(node.inputs)
        )
        if node.operator == "DequantizeLinear" and not node.attributes.get("block_size"):
            dequantizers[node.outputs[0]] = node
        sources = [dequantizers[name] for name in node.inputs[:2] if name in dequantizers]
        if node.operator in ("Conv", "MatMul", "Gemm") and len(sources) == 2:
            _multiply_bytes(node, *sources)


def _is_zero(value: Value) -> bool:
    if value is None or not qm.isdtype(value.dtype, "integral"):
        return False
    return not np.any(value.array if isinstance(value, Known) else value.numpy())


@dataclasses.dataclass
class _Quantized:
    values: Tensor
    scale: Tensor
    zero: Tensor | None
    axis: int

    @classmethod
    def read_by(cls, node: Node, call: Call) -> _Quantized:
        values, scale, *zero = (to_tensor(call.scope[x], call.device) for x in node.inputs if x)
        axis = node.attributes.get("axis", 1)
        return cls(values, scale, zero[0] if zero else None, axis % max(values.ndim, 1))

    def fits(self, axis: int | None = None) -> bool:
        """Whether it is bytes with one scale, or with one for each position along `axis`."""
        is_bytes = self.values.dtype in (qm.uint8, qm.int8)
        return is_bytes and (self.scale.size == 1 or self.axis == axis)


def _multiply_bytes(node: Node, first: Node, second: Node) -> None:
    with_floats = node.apply

    def apply(call: Call, inputs: list[Value]) -> Sequence[Value]:
        x, w, *rest = (None if each is None else to_tensor(each, call.device) for each in inputs)
        result = None
        if x is not None and w is not None and x.dtype == w.dtype == qm.float32:
            product = _convolution if node.operator == "Conv" else _matrix_product
            factors = _Quantized.read_by(first, call), _Quantized.read_by(second, call)
            result = product(node, *factors, rest[0] if rest else None)
        return with_floats(call, inputs) if result is None else [result]

    node.captures += tuple(filter(None, first.inputs + second.inputs))
    node.apply = apply


def _scaled(sums: Tensor, x: _Quantized, w: _Quantized, axis: int) -> Tensor:
    scale = x.scale.reshape(()).astype(qm.float32) * w.scale.astype(qm.float32)
    return sums.astype(qm.float32) * along(scale, axis, sums.ndim)


def _convolution(node: Node, x: _Quantized, w: _Quantized, bias: Tensor | None) -> Tensor | None:
    if not (x.fits() and w.fits(0)) or math.prod(w.values.shape[1:]) > _MOST_TERMS:
        return None
    result = _scaled(integer_conv(x.values, w.values, x.zero, w.zero, **node.attributes), x, w, 1)
    return result if bias is None else result + along(bias, 1, result.ndim)


def _matrix_product(node: Node, a: _Quantized, b: _Quantized, c: Tensor | None) -> Tensor | None:
    options = node.attributes
    # A batch of second factors is attention's, which is better fused in floats.
    if b.values.ndim != 2 or not (a.fits() and b.fits(0 if options.get("transB") else 1)):
        return None
    left = a.values.mT if options.get("transA") else a.values
    right = b.values.mT if options.get("transB") else b.values
    if type(right.shape[0]) is not int or right.shape[0] > _MOST_TERMS:
        return None
    zero = None if a.zero is None else a.zero.reshape(())
    result = _scaled(integer_matmul(left, right, zero, b.zero), a, b, -1)
    alpha, beta = options.get("alpha", 1), options.get("beta", 1)
    result = result if alpha == 1 else result * alpha
    return result if c is None or beta == 0 else result + c * beta
