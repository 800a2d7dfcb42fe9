from collections.abc import Sequence
from typing import Literal, TypeAlias

from quorem._core import Tensor, _Operand, _Shape, _Size, _Tensor
from quorem.nn._optimizers import SGD as SGD
from quorem.nn._optimizers import AdamW as AdamW

_PerAxis: TypeAlias = int | Sequence[int]
_Reduction: TypeAlias = Literal["none", "mean", "sum"]

def relu(input: _Tensor) -> Tensor: ...
def relu6(input: _Tensor) -> Tensor: ...
def tanh(input: _Tensor) -> Tensor: ...
def selu(input: _Tensor) -> Tensor: ...
def sigmoid(input: _Tensor) -> Tensor: ...
def logsigmoid(input: _Tensor) -> Tensor: ...
def silu(input: _Tensor) -> Tensor: ...
def mish(input: _Tensor) -> Tensor: ...
def hardsigmoid(input: _Tensor) -> Tensor: ...
def hardswish(input: _Tensor) -> Tensor: ...
def leaky_relu(input: _Tensor, negative_slope: float = 0.01) -> Tensor: ...
def elu(input: _Tensor, alpha: float = 1.0) -> Tensor: ...
def softplus(input: _Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor: ...
def hardtanh(input: _Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor: ...
def gelu(input: _Tensor, approximate: Literal["none", "tanh"] = "none") -> Tensor: ...
def softmax(input: _Tensor, dim: int | str = -1) -> Tensor: ...
def log_softmax(input: _Tensor, dim: int | str = -1) -> Tensor: ...
def glu(input: _Tensor, dim: int | str = -1) -> Tensor: ...
def linear(input: _Tensor, weight: _Tensor, bias: _Tensor | None = None) -> Tensor: ...
def embedding(input: _Tensor, weight: _Tensor, padding_idx: int | None = None) -> Tensor: ...
def one_hot(tensor: _Tensor, num_classes: _Size = -1) -> Tensor: ...
def dropout(
    input: _Tensor, p: float = 0.5, training: bool = True, *, key: _Tensor | None = None
) -> Tensor: ...
def rope(
    input: _Tensor,
    offset: _Operand = 0,
    *,
    positions: _Tensor | None = None,
    base: float = 10000.0,
    frequencies: _Tensor | None = None,
    interleaved: bool = False,
) -> Tensor: ...
def scaled_dot_product_attention(
    query: _Tensor,
    key: _Tensor,
    value: _Tensor,
    attn_mask: _Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    query_offset: _Operand = 0,
    window: int | None = None,
    dropout_key: _Tensor | None = None,
) -> Tensor: ...
def layer_norm(
    input: _Tensor,
    normalized_shape: _Shape,
    weight: _Tensor | None = None,
    bias: _Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor: ...
def rms_norm(
    input: _Tensor,
    normalized_shape: _Shape,
    weight: _Tensor | None = None,
    eps: float | None = None,
) -> Tensor: ...
def group_norm(
    input: _Tensor,
    num_groups: int,
    weight: _Tensor | None = None,
    bias: _Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor: ...
def batch_norm(
    input: _Tensor,
    running_mean: _Tensor | None,
    running_var: _Tensor | None,
    weight: _Tensor | None = None,
    bias: _Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor: ...
def instance_norm(
    input: _Tensor,
    running_mean: _Tensor | None = None,
    running_var: _Tensor | None = None,
    weight: _Tensor | None = None,
    bias: _Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor: ...
def conv1d(
    input: _Tensor,
    weight: _Tensor,
    bias: _Tensor | None = None,
    stride: _PerAxis = 1,
    padding: _PerAxis | Literal["valid", "same"] = 0,
    dilation: _PerAxis = 1,
    groups: int = 1,
) -> Tensor: ...
def conv2d(
    input: _Tensor,
    weight: _Tensor,
    bias: _Tensor | None = None,
    stride: _PerAxis = 1,
    padding: _PerAxis | Literal["valid", "same"] = 0,
    dilation: _PerAxis = 1,
    groups: int = 1,
) -> Tensor: ...
def conv_transpose1d(
    input: _Tensor,
    weight: _Tensor,
    bias: _Tensor | None = None,
    stride: _PerAxis = 1,
    padding: _PerAxis = 0,
    output_padding: _PerAxis = 0,
    groups: int = 1,
    dilation: _PerAxis = 1,
) -> Tensor: ...
def conv_transpose2d(
    input: _Tensor,
    weight: _Tensor,
    bias: _Tensor | None = None,
    stride: _PerAxis = 1,
    padding: _PerAxis = 0,
    output_padding: _PerAxis = 0,
    groups: int = 1,
    dilation: _PerAxis = 1,
) -> Tensor: ...
def max_pool1d(
    input: _Tensor,
    kernel_size: _PerAxis,
    stride: _PerAxis | None = None,
    padding: _PerAxis = 0,
    dilation: _PerAxis = 1,
    ceil_mode: bool = False,
) -> Tensor: ...
def max_pool2d(
    input: _Tensor,
    kernel_size: _PerAxis,
    stride: _PerAxis | None = None,
    padding: _PerAxis = 0,
    dilation: _PerAxis = 1,
    ceil_mode: bool = False,
) -> Tensor: ...
def avg_pool1d(
    input: _Tensor,
    kernel_size: _PerAxis,
    stride: _PerAxis | None = None,
    padding: _PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor: ...
def avg_pool2d(
    input: _Tensor,
    kernel_size: _PerAxis,
    stride: _PerAxis | None = None,
    padding: _PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor: ...
def adaptive_max_pool1d(input: _Tensor, output_size: _Size | Sequence[_Size | None]) -> Tensor: ...
def adaptive_max_pool2d(input: _Tensor, output_size: _Size | Sequence[_Size | None]) -> Tensor: ...
def adaptive_avg_pool1d(input: _Tensor, output_size: _Size | Sequence[_Size | None]) -> Tensor: ...
def adaptive_avg_pool2d(input: _Tensor, output_size: _Size | Sequence[_Size | None]) -> Tensor: ...
def cross_entropy(
    input: _Tensor,
    target: _Tensor,
    weight: _Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: _Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor: ...
def nll_loss(
    input: _Tensor,
    target: _Tensor,
    weight: _Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: _Reduction = "mean",
) -> Tensor: ...
def mse_loss(input: _Tensor, target: _Tensor, *, reduction: _Reduction = "mean") -> Tensor: ...
def binary_cross_entropy(
    input: _Tensor,
    target: _Tensor,
    weight: _Tensor | None = None,
    *,
    reduction: _Reduction = "mean",
) -> Tensor: ...
def binary_cross_entropy_with_logits(
    input: _Tensor,
    target: _Tensor,
    weight: _Tensor | None = None,
    *,
    reduction: _Reduction = "mean",
    pos_weight: _Tensor | None = None,
) -> Tensor: ...
