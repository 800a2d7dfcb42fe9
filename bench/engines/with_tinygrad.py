from importlib.metadata import version

import numpy as np
from tinygrad import Device, Tensor, TinyJit

from bench.engines import Call, Engine, Function
from bench.workloads import Array


class Tinygrad(Engine):
    def describe(self) -> str:
        return f"{version('tinygrad')}, without beam search"

    def bind(self, function: Function, inputs: list[Array]) -> Call:
        jitted = TinyJit(lambda *tensors: function(*tensors).contiguous().realize())
        tensors = [Tensor(array, device="CPU").realize() for array in inputs]
        device = Device["CPU"]

        def call() -> Tensor:
            result = jitted(*tensors)
            device.synchronize()
            return result

        return call

    def to_numpy(self, result: Tensor) -> Array:
        return np.asarray(result.numpy())


def transpose(x: Tensor) -> Tensor:
    return x.T


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.reshape(*x.shape[:2], heads, -1).transpose(1, 2)


def nchw_to_nhwc(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def patchify(x: Tensor, patch: int) -> Tensor:
    return x.rearrange("b c (h p) (w q) -> b (h w) (p q c)", p=patch, q=patch)


def pixel_shuffle(x: Tensor, factor: int) -> Tensor:
    return x.rearrange("b (c p q) h w -> b c (h p) (w q)", p=factor, q=factor)


def shifted_windows(x: Tensor, window: int) -> Tensor:
    x = x.roll((-(window // 2),) * 2, (1, 2))
    return x.rearrange("b (h p) (w q) c -> (b h w) (p q) c", p=window, q=window)


def pad_flip_add(x: Tensor) -> Tensor:
    padded = x.pad(((2, 2), (3, 5)))
    return padded + padded.flip(1)


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    x = x.transpose(1, 2)
    first, second = x.chunk(2, -1)
    return x * cos + (-second).cat(first, dim=-1) * sin


def blur(x: Tensor) -> Tensor:
    h, w = x.shape
    padded = x.pad(((1, 1), (1, 1)))
    return sum(padded[i : i + h, j : j + w] for i in range(3) for j in range(3)) / 9


def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return (x + bias).gelu()


def softmax(x: Tensor) -> Tensor:
    return x.softmax()


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return x.layernorm() * weight + bias


def column_sum(x: Tensor) -> Tensor:
    return x.sum(0)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


matvec = matmul_batch = matmul_float64 = matmul


def matmul_at(a: Tensor, b: Tensor) -> Tensor:
    return a.T @ b


def matmul_bt(a: Tensor, b: Tensor) -> Tensor:
    return a @ b.T


def conv3x3(x: Tensor, weight: Tensor) -> Tensor:
    return x.conv2d(weight, padding=1)


def attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return query.scaled_dot_product_attention(key, value, is_causal=True)


def tiny(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return a * b + c
