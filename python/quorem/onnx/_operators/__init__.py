"""ONNX's operators, one family to a file. Importing a file adds its own to `OPERATORS`."""

from quorem.onnx._operators import (  # noqa: F401
    activations,
    attention,
    control,
    convolution,
    creation,
    detection,
    elementwise,
    indexing,
    integer_products,
    microsoft,
    movement,
    normalization,
    pooling,
    products,
    quantization,
    random,
    recurrent,
    reductions,
    sampling,
    sequences,
    signal,
)
from quorem.onnx._operators.table import OPERATORS

__all__ = ["OPERATORS"]
