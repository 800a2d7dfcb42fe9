from functools import partial

import ml_dtypes
import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor

from bench.engines import Call, Engine, Function
from bench.workloads import Array


class Eager(Engine):
    namespace = torch

    def __init__(self) -> None:
        self._mode = torch.inference_mode()  # It ends when this object does.
        self._mode.__enter__()

    def describe(self) -> str | None:
        capability = torch.backends.cpu.get_cpu_capability()
        return f"{torch.__version__}, {capability}, {torch.get_num_threads()} threads"

    def bind(self, function: Function, inputs: list[Array]) -> Call:
        with torch.inference_mode(function is not attention_grad):
            return partial(function, *map(_tensor, inputs))

    def to_numpy(self, result: Tensor) -> Array:
        if result.dtype == torch.bfloat16:
            halves: Array = super().to_numpy(result.view(torch.int16)).view(ml_dtypes.bfloat16)
            return halves
        return super().to_numpy(result)


def _tensor(array: Array) -> Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.tensor(array.view("int16")).view(torch.bfloat16)
    return torch.tensor(array)


class Compiled(Eager):
    def describe(self) -> str:
        from torch._inductor.cpu_vec_isa import pick_vec_isa

        if not pick_vec_isa():
            raise RuntimeError("it would emit scalar code; with conda's build, preload libsleef")
        return f"{torch.__version__}, {pick_vec_isa()}"

    def bind(self, function: Function, inputs: list[Array]) -> Call:
        # Past a few shapes of one function, it would quietly stop compiling.
        torch.compiler.reset()
        return super().bind(torch.compile(function, dynamic=False, fullgraph=True), inputs)


class OnGpu(Eager):
    """With cuBLAS or rocBLAS, and no TF32."""

    def describe(self) -> str | None:
        if not torch.cuda.is_available():
            return None
        return f"{torch.__version__}, {torch.cuda.get_device_name()}"

    def bind(self, function: Function, inputs: list[Array]) -> Call:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        tensors = [torch.tensor(array, device="cuda") for array in inputs]

        def call() -> Tensor:
            result: Tensor = function(*tensors)
            torch.cuda.synchronize()
            return result

        return call

    def to_numpy(self, result: Tensor) -> Array:
        return super().to_numpy(result.cpu())


def copy(x: Tensor) -> Tensor:
    return x.clone()


def transpose(x: Tensor) -> Tensor:
    return x.T.contiguous()


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(2, (heads, -1)).transpose(1, 2).contiguous()


def nchw_to_nhwc(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).contiguous()


def patchify(x: Tensor, patch: int) -> Tensor:
    b, c, h, w = x.shape
    x = x.reshape(b, c, h // patch, patch, w // patch, patch)
    return x.permute(0, 2, 4, 3, 5, 1).reshape(b, -1, patch * patch * c)


def pixel_shuffle(x: Tensor, factor: int) -> Tensor:
    return F.pixel_shuffle(x, factor)


def shifted_windows(x: Tensor, window: int) -> Tensor:
    b, h, w, c = x.shape
    x = torch.roll(x, (-(window // 2),) * 2, (1, 2))
    x = x.reshape(b, h // window, window, w // window, window, c)
    return x.permute(0, 1, 3, 2, 4, 5).reshape(-1, window * window, c)


def pad_flip_add(x: Tensor) -> Tensor:
    padded = F.pad(x, (3, 5, 2, 2))
    return padded.flip(1).add_(padded)


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    x = x.transpose(1, 2)
    first, second = x.chunk(2, -1)
    return torch.cat([-second, first], -1).mul_(sin).addcmul_(x, cos).contiguous()


def blur(x: Tensor) -> Tensor:
    h, w = x.shape
    padded = F.pad(x, (1, 1, 1, 1))
    first, second, *rest = [padded[i : i + h, j : j + w] for i in range(3) for j in range(3)]
    total = first + second
    for neighbours in rest:
        total += neighbours
    return total.div_(9)


def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return F.gelu(x + bias, approximate="tanh")


def softmax(x: Tensor) -> Tensor:
    return F.softmax(x, -1)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x, weight.shape, weight, bias)


def column_sum(x: Tensor) -> Tensor:
    return x.sum(0)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


matvec = matmul_batch = matmul_float64 = matmul_bfloat16 = matmul


def matmul_at(a: Tensor, b: Tensor) -> Tensor:
    return a.T @ b


def matmul_bt(a: Tensor, b: Tensor) -> Tensor:
    return a @ b.T


def conv3x3(x: Tensor, weight: Tensor) -> Tensor:
    return F.conv2d(x, weight, padding=1)


def attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(query, key, value, is_causal=True).contiguous()


def attention_grad(query: Tensor, key: Tensor, value: Tensor, cotangent: Tensor) -> Tensor:
    with torch.inference_mode(False):
        leaves = [x.requires_grad_() for x in (query, key, value)]
        result = F.scaled_dot_product_attention(*leaves, is_causal=True)
        return torch.stack(torch.autograd.grad(result, leaves, cotangent))


def tiny(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return a * b + c


def sort(x: Tensor) -> Tensor:
    return torch.sort(x).values


sort_rows = sort


def mask(x: Tensor) -> Tensor:
    return x[x > 0]


def histogram(x: Tensor, bins: int) -> Tensor:
    return torch.bincount(x, minlength=bins)


def argmax_rows(x: Tensor) -> Tensor:
    return torch.argmax(x, dim=1)


def take_along_rows(x: Tensor, positions: Tensor) -> Tensor:
    return torch.gather(x, 1, positions)


def cumulative_sum(x: Tensor) -> Tensor:
    return torch.cumsum(x, 0)


def layers(x: Tensor, weight: Tensor, count: int) -> Tensor:
    y = x
    for _ in range(count):
        y = torch.tanh(x + y @ weight / len(weight))
    return y
