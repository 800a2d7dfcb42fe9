from functools import partial
from typing import Any

import numpy as np

import quorem as qm
from bench.training import Snapshot, Trainer
from bench.training.problems import BETAS, EPS, LR, NORM_EPS, WEIGHT_DECAY, Problem
from quorem import Tensor, nn

Params = dict[str, Tensor]


def digits(params: Params, x: Tensor, labels: Tensor) -> Tensor:
    for layer in ("first", "second"):
        x = nn.relu(nn.conv2d(x, params[f"{layer}.weight"], params[f"{layer}.bias"], padding=1))
    x = nn.max_pool2d(x, 2).reshape(len(x), -1)
    return nn.cross_entropy(nn.linear(x, params["last.weight"], params["last.bias"]), labels)


def transformer(params: Params, tokens: Tensor, targets: Tensor, heads: int, layers: int) -> Tensor:
    def linear(x: Tensor, name: str) -> Tensor:
        return nn.linear(x, params[f"{name}.weight"])

    def norm(x: Tensor, name: str) -> Tensor:
        return nn.rms_norm(x, x.shape[-1], params[f"{name}.weight"], NORM_EPS)

    x = nn.embedding(tokens, params["embedding.weight"])
    for block in (f"blocks.{k}." for k in range(layers)):
        y = linear(norm(x, block + "attention_norm"), block + "qkv")
        query, key, value = y.reshape(*tokens.shape, 3, heads, -1).permute(2, 0, 3, 1, 4)
        y = nn.scaled_dot_product_attention(nn.rope(query), nn.rope(key), value, is_causal=True)
        x = x + linear(y.transpose(1, 2).reshape(x.shape), block + "mix")
        y = nn.gelu(linear(norm(x, block + "mlp_norm"), block + "up"), approximate="tanh")
        x = x + linear(y, block + "down")
    logits = linear(norm(x, "norm"), "output")
    return nn.cross_entropy(logits.reshape(-1, logits.shape[-1]), targets.reshape(-1))


class Quorem(Trainer):
    device = "cpu"

    def __init__(self, problem: Problem) -> None:
        convert = partial(qm.asarray, device=self.device)
        super().__init__(problem, convert)
        loss = partial(globals()[problem.name], **problem.options())
        optimizer = nn.AdamW(LR, BETAS, EPS, WEIGHT_DECAY)
        self._params = {name: convert(array) for name, array in problem.params().items()}
        self._state = optimizer.init(self._params)

        @qm.jit(donate_argnums=(0, 1))
        def step(params: Params, state: Any, *batch: Tensor) -> tuple[Params, Any, Tensor]:
            value, grads = qm.value_and_grad(loss)(params, *batch)
            return *optimizer.update(params, grads, state), value

        self._step = step

    def step(self) -> float:
        self._params, self._state, loss = self._step(
            self._params, self._state, *next(self._batches)
        )
        return float(loss)

    def snapshot(self) -> Snapshot:
        parts = self._params, self._state["exp_avg"], self._state["exp_avg_sq"]
        return Snapshot(*({name: np.array(x) for name, x in part.items()} for part in parts))


class Vulkan(Quorem):
    device = "vulkan"
