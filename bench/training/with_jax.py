from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array as Tensor

from bench.training import Snapshot, Trainer
from bench.training.problems import BETAS, EPS, LR, NORM_EPS, WEIGHT_DECAY, Problem

Params = dict[str, Tensor]


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), targets[..., None], -1).mean()


def digits(params: Params, x: Tensor, labels: Tensor) -> Tensor:
    x = x.transpose(0, 2, 3, 1)  # Channels last, as JAX's libraries have them.
    layouts = ("NHWC", "OIHW", "NHWC")
    for layer in ("first", "second"):
        weight = params[f"{layer}.weight"]
        x = jax.lax.conv_general_dilated(x, weight, (1, 1), "SAME", dimension_numbers=layouts)
        x = jax.nn.relu(x + params[f"{layer}.bias"])
    batch, side, _, filters = x.shape
    x = x.reshape(batch, side // 2, 2, side // 2, 2, filters).max((2, 4))
    x = x.transpose(0, 3, 1, 2).reshape(batch, -1)
    return _cross_entropy(x @ params["last.weight"].T + params["last.bias"], labels)


def _rope(x: Tensor) -> Tensor:
    time, half = x.shape[1], x.shape[-1] // 2
    angles = np.outer(np.arange(time), 10000 ** (-np.arange(half) / half))[:, None]
    cos, sin = np.cos(angles), np.sin(angles)
    first, second = jnp.split(x, 2, -1)
    return jnp.concat([first * cos - second * sin, second * cos + first * sin], axis=-1)


def transformer(params: Params, tokens: Tensor, targets: Tensor, heads: int, layers: int) -> Tensor:
    def linear(x: Tensor, name: str) -> Tensor:
        return x @ params[f"{name}.weight"].T

    def norm(x: Tensor, name: str) -> Tensor:
        scale = jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + NORM_EPS)
        return x * scale * params[f"{name}.weight"]

    x = params["embedding.weight"][tokens]
    for block in (f"blocks.{k}." for k in range(layers)):
        y = linear(norm(x, block + "attention_norm"), block + "qkv")
        query, key, value = jnp.unstack(y.reshape(*tokens.shape, 3, heads, -1), axis=2)
        y = jax.nn.dot_product_attention(_rope(query), _rope(key), value, is_causal=True)
        x = x + linear(y.reshape(x.shape), block + "mix")
        y = jax.nn.gelu(linear(norm(x, block + "mlp_norm"), block + "up"))
        x = x + linear(y, block + "down")
    return _cross_entropy(linear(norm(x, "norm"), "output"), targets)


class Jax(Trainer):
    def __init__(self, problem: Problem) -> None:
        jax.config.update("jax_enable_x64", False)
        super().__init__(problem, jnp.array)
        loss = partial(globals()[problem.name], **problem.options())
        params = jax.tree.map(jnp.array, problem.params())
        moments = (jax.tree.map(jnp.zeros_like, params) for _ in BETAS)
        self._state = (jnp.int32(0), params, *moments)

        def step(state: Any, *batch: Tensor) -> tuple[Any, Tensor]:
            count, params, averages, squares = state
            value, grads = jax.value_and_grad(loss)(params, *batch)
            (first, second), count = BETAS, count + 1
            averages = jax.tree.map(lambda m, g: first * m + (1 - first) * g, averages, grads)
            squares = jax.tree.map(lambda v, g: second * v + (1 - second) * g * g, squares, grads)

            def update(x: Tensor, m: Tensor, v: Tensor) -> Tensor:
                direction = m / (1 - first**count) / (jnp.sqrt(v / (1 - second**count)) + EPS)
                return x - LR * (direction + WEIGHT_DECAY * x)

            params = jax.tree.map(update, params, averages, squares)
            return (count, params, averages, squares), value

        self._step = jax.jit(step, donate_argnums=0)

    def step(self) -> float:
        self._state, loss = jax.block_until_ready(self._step(self._state, *next(self._batches)))
        return float(loss)

    def snapshot(self) -> Snapshot:
        return Snapshot(*jax.tree.map(np.array, self._state[1:]))
