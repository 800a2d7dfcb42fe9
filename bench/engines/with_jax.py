import jax
import jax.numpy as jnp
from jax import Array as Tensor

from bench.engines import Call, Engine, Function
from bench.workloads import Array


class Jax(Engine):
    namespace = jnp

    def __init__(self) -> None:
        jax.config.update("jax_platforms", "cpu")
        # Every call is waited for, so handing it to another thread would only add time.
        jax.config.update("jax_cpu_enable_async_dispatch", False)

    def describe(self) -> str:
        return str(jax.__version__)

    def bind(self, function: Function, inputs: list[Array]) -> Call:
        return self.bind_unjitted(jax.jit(function), inputs)

    def bind_unjitted(self, function: Function, inputs: list[Array]) -> Call:
        jax.config.update("jax_enable_x64", bool(inputs[0].dtype == "float64"))
        tensors = jax.block_until_ready([jnp.array(array) for array in inputs])
        return lambda: _ready(function(*tensors))


def _ready(result: Tensor | list[Tensor]) -> object:
    return jax.block_until_ready(result) if type(result) is list else result.block_until_ready()  # type: ignore[union-attr]


def transpose(x: Tensor) -> Tensor:
    return x.T


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3)


def nchw_to_nhwc(x: Tensor) -> Tensor:
    return x.transpose(0, 2, 3, 1)


def patchify(x: Tensor, patch: int) -> Tensor:
    b, c, h, w = x.shape
    x = x.reshape(b, c, h // patch, patch, w // patch, patch)
    return x.transpose(0, 2, 4, 3, 5, 1).reshape(b, -1, patch * patch * c)


def pixel_shuffle(x: Tensor, factor: int) -> Tensor:
    b, _, h, w = x.shape
    x = x.reshape(b, -1, factor, factor, h, w)
    return x.transpose(0, 1, 4, 2, 5, 3).reshape(b, -1, h * factor, w * factor)


def shifted_windows(x: Tensor, window: int) -> Tensor:
    b, h, w, c = x.shape
    x = jnp.roll(x, -(window // 2), axis=(1, 2))
    x = x.reshape(b, h // window, window, w // window, window, c)
    return x.transpose(0, 1, 3, 2, 4, 5).reshape(-1, window * window, c)


def pad_flip_add(x: Tensor) -> Tensor:
    padded = jnp.pad(x, [(2, 2), (3, 5)])
    return padded + jnp.flip(padded, 1)


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    x = x.transpose(0, 2, 1, 3)
    first, second = jnp.split(x, 2, axis=-1)
    return x * cos + jnp.concatenate([-second, first], axis=-1) * sin


def blur(x: Tensor) -> Tensor:
    h, w = x.shape
    padded = jnp.pad(x, 1)
    return sum(padded[i : i + h, j : j + w] for i in range(3) for j in range(3)) / 9


def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return jax.nn.gelu(x + bias, approximate=True)


def softmax(x: Tensor) -> Tensor:
    return jax.nn.softmax(x)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return jax.nn.standardize(x, epsilon=1e-5) * weight + bias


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
    return jax.lax.conv(x, weight, window_strides=(1, 1), padding="SAME")


def attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    time_first = (x.swapaxes(1, 2) for x in (query, key, value))
    return jax.nn.dot_product_attention(*time_first, is_causal=True).swapaxes(1, 2)


def tiny(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return a * b + c


def sort(x: Tensor) -> Tensor:
    return jnp.sort(x)


sort_rows = sort


def mask(x: Tensor) -> Tensor:
    return x[x > 0]


_bincount = jax.jit(jnp.bincount, static_argnames="length")


def histogram(x: Tensor, bins: int) -> Tensor:
    return _bincount(x, length=bins)


def argmax_rows(x: Tensor) -> Tensor:
    return jnp.argmax(x, axis=1)


def take_along_rows(x: Tensor, positions: Tensor) -> Tensor:
    return jnp.take_along_axis(x, positions, axis=1)


def cumulative_sum(x: Tensor) -> Tensor:
    return jnp.cumulative_sum(x)


def layers(x: Tensor, weight: Tensor, count: int) -> Tensor:
    y = x
    for _ in range(count):
        y = jnp.tanh(x + y @ weight / len(weight))
    return y
