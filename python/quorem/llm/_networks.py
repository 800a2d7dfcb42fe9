"""The architectures. `t` counts the new tokens, `s` the cache's slots, and `d` a head's features."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import quorem as qm
from quorem import Tensor, nn
from quorem.llm._config import Config
from quorem.llm._weights import Weights

#: Takes the new tokens' queries, keys and values, and attends to those and to the earlier ones.
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


def _linear(x: Tensor, weights: Weights, *names: str) -> list[Tensor]:
    """Quantised weights multiply activations in Q8_0, which makes the products integers."""
    matrices = [weights[f"{name}.weight"] for name in names]
    rounded = qm.quantize(x, "Q8_0") if any(matrix.format for matrix in matrices) else x
    return [
        nn.linear(rounded if matrix.format else x, matrix, weights.get(f"{name}.bias"))
        for name, matrix in zip(names, matrices, strict=True)
    ]


@qm.contract("h t d, kv t d, kv t d, s kv d, s kv d -> t (h d)")
def cached_attention(
    q: Tensor, k: Tensor, v: Tensor, keys: Tensor, values: Tensor, past: int, window: int | None
) -> Tensor:
    """Writes `k` and `v` after the first `past` slots of `keys` and `values`, and attends."""
    end = past + q.shape[1]
    keys[past:end] = k.rearrange("kv t d -> t kv d").rename("s kv d")
    values[past:end] = v.rearrange("kv t d -> t kv d").rename("s kv d")
    k, v = (cache[:end].rearrange("s kv d -> kv s d") for cache in (keys, values))
    mixed = nn.scaled_dot_product_attention(
        q, k, v, is_causal=True, enable_gqa=True, query_offset=past, window=window
    )
    return mixed.rearrange("h t d -> t (h d)")


class Network(ABC):
    def __init__(self, config: Config, weights: Weights) -> None:
        self.config = config
        self.weights = weights

    @abstractmethod
    def norm(self, x: Tensor, weights: Weights, name: str) -> Tensor: ...

    @abstractmethod
    def layer(self, x: Tensor, positions: Tensor, weights: Weights, attend: Attend) -> Tensor: ...

    @qm.contract("t: int, t: int -> t d_model: float32")
    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x = nn.embedding(tokens, self.weights["token_embd.weight"]).astype(qm.float32)
        learnt = self.weights.get("position_embd.weight")
        return x if learnt is None else x + nn.embedding(positions, learnt)

    @qm.contract("t d_model -> t vocab: float32")
    def logits(self, x: Tensor) -> Tensor:
        return _linear(self.norm(x, self.weights, "output_norm"), self.weights, "output")[0]


class Llama(Network):
    """Mistral too, which differs only in the window of its attention."""

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__(config, weights)
        device = weights["token_embd.weight"].device
        self.frequencies = qm.asarray(config.rope_frequencies, device=device)

    def norm(self, x: Tensor, weights: Weights, name: str) -> Tensor:
        return nn.rms_norm(x, self.config.d_model, weights[f"{name}.weight"], self.config.epsilon)

    def rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        pairs = self.config.rope_interleaved
        return nn.rope(x, positions=positions, frequencies=self.frequencies, interleaved=pairs)

    @qm.contract("t d_model, t: int -> t d_model")
    def layer(self, x: Tensor, positions: Tensor, weights: Weights, attend: Attend) -> Tensor:
        q, k, v = _linear(self.norm(x, weights, "attn_norm"), weights, "attn_q", "attn_k", "attn_v")
        q = q.rearrange("t (h d) -> h t d", d=self.config.d_head)
        k, v = (each.rearrange("t (kv d) -> kv t d", d=self.config.d_head) for each in (k, v))
        mixed = attend(self.rotate(q, positions), self.rotate(k, positions), v)
        x = x + _linear(mixed, weights, "attn_output")[0]
        gate, up = _linear(self.norm(x, weights, "ffn_norm"), weights, "ffn_gate", "ffn_up")
        return x + _linear(nn.silu(gate) * up, weights, "ffn_down")[0]


class Gpt2(Network):
    def norm(self, x: Tensor, weights: Weights, name: str) -> Tensor:
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return nn.layer_norm(x, self.config.d_model, weight, bias, self.config.epsilon)

    @qm.contract("t d_model, t: int -> t d_model")
    def layer(self, x: Tensor, positions: Tensor, weights: Weights, attend: Attend) -> Tensor:
        (fused,) = _linear(self.norm(x, weights, "attn_norm"), weights, "attn_qkv")
        q, k, v = fused.rearrange("t (qkv h d) -> qkv h t d", qkv=3, d=self.config.d_head)
        mixed = attend(q, k.rename("kv t d"), v.rename("kv t d"))
        x = x + _linear(mixed, weights, "attn_output")[0]
        (up,) = _linear(self.norm(x, weights, "ffn_norm"), weights, "ffn_up")
        return x + _linear(nn.gelu(up, approximate="tanh"), weights, "ffn_down")[0]
