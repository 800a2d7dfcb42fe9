"""Neural network functions, named as in `torch.nn.functional`.

Half types compute in float32 and round once.
"""

from quorem._core import (
    conv2d,
    gelu,
    layer_norm,
    log_softmax,
    relu,
    scaled_dot_product_attention,
    softmax,
)

__all__ = [
    "conv2d",
    "gelu",
    "layer_norm",
    "log_softmax",
    "relu",
    "scaled_dot_product_attention",
    "softmax",
]
