from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import quorem as qm
from bench.engines import Call, Engine, Function
from bench.workloads import Array
from quorem import Tensor, _core


class Quorem(Engine):
    namespace = qm
    device = "cpu"

    def describe(self) -> str | None:
        return f"{qm.__version__}, {qm.Device(self.device).description}"

    def bind(self, function: Function, inputs: list[Array]) -> Call:
        return partial(qm.jit(function), *self._tensors(inputs))

    def bind_unjitted(self, function: Function, inputs: list[Array]) -> Call:
        tensors = self._tensors(inputs)
        return lambda: function(*tensors).realize()

    def _tensors(self, inputs: list[Array]) -> list[Tensor]:
        return [qm.asarray(array, device=self.device).realize() for array in inputs]

    def to_numpy(self, result: Tensor) -> Array:
        return result.numpy()

    def count(self, call: Call) -> dict[str, int]:
        _core._reset_peak_bytes(self.device)
        before = _core._statistics(self.device)
        call()
        after = _core._statistics(self.device)
        return {
            "kernels": after["kernel_launches"] - before["kernel_launches"],
            "allocated_bytes": after["peak_bytes"] - before["live_bytes"],
            "compiler_runs": after["compiler_runs"],
        }


class Unjitted(Quorem):
    """Builds the graph in every call."""

    def bind(self, function: Function, inputs: list[Array]) -> Call:
        return self.bind_unjitted(function, inputs)


class ThroughOnnx(Quorem):
    def describe(self) -> str | None:
        return super().describe() if find_spec("onnx") and qm.onnx else None

    def open_onnx(self, path: Path, inputs: list[Array]) -> Callable[[], Array]:
        session = qm.onnx.InferenceSession(path)
        feed = {each.name: x for each, x in zip(session.get_inputs(), inputs, strict=True)}
        return lambda: session.run(None, feed)[0]


class ThroughTorch(Quorem):
    def describe(self) -> str | None:
        return super().describe() if find_spec("torch") else None


class Vulkan(Quorem):
    device = "vulkan"

    def describe(self) -> str | None:
        return next((each.description for each in qm.devices() if each == self.device), None)

    def bind(self, function: Function, inputs: list[Array]) -> Call:
        return self._awaited(super().bind(function, inputs))

    def bind_unjitted(self, function: Function, inputs: list[Array]) -> Call:
        return self._awaited(super().bind_unjitted(function, inputs))

    def _awaited(self, call: Call) -> Call:
        """A call only queues its kernels."""
        device = qm.Device(self.device)

        def run() -> object:
            result = call()
            device.synchronize()
            return result

        return run


def copy(x: Tensor) -> Tensor:
    return -x  # A true copy would share its source's buffer.


def transpose(x: Tensor) -> Tensor:
    return x.T


def split_heads(x: Tensor, heads: int) -> Tensor:
    batch, time, _ = x.shape
    return x.reshape(batch, time, heads, -1).transpose(1, 2)


def nchw_to_nhwc(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def patchify(x: Tensor, patch: int) -> Tensor:
    b, c, h, w = x.shape
    x = x.reshape(b, c, h // patch, patch, w // patch, patch)
    return x.permute(0, 2, 4, 3, 5, 1).reshape(b, -1, patch * patch * c)


def pixel_shuffle(x: Tensor, factor: int) -> Tensor:
    b, _, h, w = x.shape
    x = x.reshape(b, -1, factor, factor, h, w)
    return x.permute(0, 1, 4, 2, 5, 3).reshape(b, -1, h * factor, w * factor)


def shifted_windows(x: Tensor, window: int) -> Tensor:
    b, h, w, c = x.shape
    x = qm.roll(x, (-(window // 2),) * 2, axis=(1, 2))
    x = x.reshape(b, h // window, window, w // window, window, c)
    return x.permute(0, 1, 3, 2, 4, 5).reshape(-1, window * window, c)


def pad_flip_add(x: Tensor) -> Tensor:
    padded = x.pad([(2, 2), (3, 5)])
    return padded + padded.flip(1)


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    x = x.transpose(1, 2)
    half = x.shape[-1] // 2
    return x * cos + qm.concat([-x[..., half:], x[..., :half]], axis=-1) * sin


def blur(x: Tensor) -> Tensor:
    h, w = x.shape
    padded = x.pad([(1, 1), (1, 1)])
    first, *rest = (padded[i : i + h, j : j + w] for i in range(3) for j in range(3))
    return sum(rest, first) / 9


def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return qm.nn.gelu(x + bias, approximate="tanh")


def softmax(x: Tensor) -> Tensor:
    return qm.nn.softmax(x, -1)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return qm.nn.layer_norm(x, weight.shape, weight, bias)


def column_sum(x: Tensor) -> Tensor:
    return qm.sum(x, axis=0)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


matvec = matmul_batch = matmul_float64 = matmul_bfloat16 = matmul


def matmul_at(a: Tensor, b: Tensor) -> Tensor:
    return a.T @ b


def matmul_bt(a: Tensor, b: Tensor) -> Tensor:
    return a @ b.T


def conv3x3(x: Tensor, weight: Tensor) -> Tensor:
    return qm.nn.conv2d(x, weight, padding=1)


def attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return qm.nn.scaled_dot_product_attention(query, key, value, is_causal=True)


def attention_grad(query: Tensor, key: Tensor, value: Tensor, cotangent: Tensor) -> Tensor:
    _, pullback = qm.vjp(attention, query, key, value)
    return qm.stack(pullback(cotangent))


def tiny(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return a * b + c


def sort(x: Tensor) -> Tensor:
    return qm.sort(x)


sort_rows = sort


def mask(x: Tensor) -> Tensor:
    return x[x > 0]


def histogram(x: Tensor, bins: int) -> Tensor:
    return qm.bincount(x, minlength=bins)


def argmax_rows(x: Tensor) -> Tensor:
    return qm.argmax(x, axis=1)


def take_along_rows(x: Tensor, positions: Tensor) -> Tensor:
    return qm.take_along_axis(x, positions, axis=1)


def cumulative_sum(x: Tensor) -> Tensor:
    return qm.cumulative_sum(x)


def layers(x: Tensor, weight: Tensor, count: int) -> Tensor:
    y = x
    for _ in range(count):
        y = qm.tanh(x + y @ weight / len(weight))
    return y
