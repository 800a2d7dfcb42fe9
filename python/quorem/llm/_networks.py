"""The forward passes of LLaMA, Mistral and GPT-2.

`t` counts the new tokens and `s` the cache's slots. There are `kv` heads of keys and values, each
with `d` features, and each shared by `g` heads of queries (grouped-query attention).
"""

from abc import ABC, abstractmethod

import quorem as qm
from quorem import Tensor, nn
from quorem.llm._config import Config
from quorem.llm._weights import Weights


def _linear(x: Tensor, weights: Weights, *names: str) -> list[Tensor]:
    """Applies each named linear layer. For quantised weights, `x` is quantised to Q8_0 first."""
    matrices = [weights[f"{name}.weight"] for name in names]
    rounded = qm.quantize(x, "Q8_0") if any(matrix.format for matrix in matrices) else x
    return [
        nn.linear(
            rounded if matrix.format else x,
            matrix.T if matrix.names[0] == x.names[-1] else matrix,
            weights.get(f"{name}.bias"),
        )
        for name, matrix in zip(names, matrices, strict=True)
    ]


class Network(ABC):
    """A decoder-only transformer. `weights` has the embeddings, final norm and output matrix."""

    def __init__(self, config: Config, weights: Weights) -> None:
        self.config = config
        self.weights = weights
        self.device = weights["token_embd.weight"].device

    @abstractmethod
    def norm(self, x: Tensor, weights: Weights, name: str) -> Tensor: ...

    @abstractmethod
    def project(self, x: Tensor, positions: Tensor, weights: Weights) -> tuple[Tensor, ...]:
        """The queries, keys and values."""

    @abstractmethod
    def feed_forward(self, x: Tensor, weights: Weights) -> Tensor: ...

    @qm.contract("t: int, t: int -> t d_model: float32")
    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x = nn.embedding(tokens, self.weights["token_embd.weight"]).astype(qm.float32)
        learnt = self.weights.get("position_embd.weight")
        return x if learnt is None else x + nn.embedding(positions, learnt)

    @qm.contract("t d_model, t: int, kv s d, kv s d -> t d_model")
    def layer(
        self,
        x: Tensor,
        positions: Tensor,
        keys: Tensor,
        values: Tensor,
        past: int,
        weights: Weights,
    ) -> Tensor:
        """Writes the tokens' keys and values after the first `past` slots, and attends to all."""
        q, k, v = self.project(self.norm(x, weights, "attn_norm"), positions, weights)
        end = past + x.shape[0]
        keys[:, past:end] = k.rename("kv s d").astype(keys.dtype)
        values[:, past:end] = v.rename("kv s d").astype(values.dtype)
        mixed = nn.scaled_dot_product_attention(
            q,
            keys[:, None, :end],
            values[:, None, :end],
            is_causal=True,
            query_offset=past,
            window=self.config.window,
        )
        x = x + _linear(mixed.rearrange("kv g t d -> t (kv g d)"), weights, "attn_output")[0]
        return x + self.feed_forward(self.norm(x, weights, "ffn_norm"), weights)

    @qm.contract("t d_model -> t vocab: float32")
    def logits(self, x: Tensor) -> Tensor:
        return _linear(self.norm(x, self.weights, "output_norm"), self.weights, "output")[0]


class Llama(Network):
    """LLaMA, and Mistral, which only adds sliding-window attention."""

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__(config, weights)
        self.frequencies = qm.asarray(config.rope_frequencies, device=self.device)

    def norm(self, x: Tensor, weights: Weights, name: str) -> Tensor:
        return nn.rms_norm(x, self.config.d_model, weights[f"{name}.weight"], self.config.epsilon)

    @qm.contract("t d_model, t: int -> kv g t d, kv t d, kv t d")
    def project(self, x: Tensor, positions: Tensor, weights: Weights) -> tuple[Tensor, ...]:
        def rotate(x: Tensor) -> Tensor:
            pairs = self.config.rope_interleaved
            return nn.rope(x, positions=positions, frequencies=self.frequencies, interleaved=pairs)

        q, k, v = _linear(x, weights, "attn_q", "attn_k", "attn_v")
        k, v = (each.rearrange("t (kv d) -> kv t d") for each in (k, v))
        return rotate(q.rearrange("t (kv g d) -> kv g t d")), rotate(k), v

    @qm.contract("t d_model -> t d_model")
    def feed_forward(self, x: Tensor, weights: Weights) -> Tensor:
        gate, up = _linear(x, weights, "ffn_gate", "ffn_up")
        return _linear(nn.silu(gate) * up, weights, "ffn_down")[0]


class Gpt2(Network):
    def norm(self, x: Tensor, weights: Weights, name: str) -> Tensor:
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return nn.layer_norm(x, self.config.d_model, weight, bias, self.config.epsilon)

    @qm.contract("t d_model, t: int -> kv g t d, kv t d, kv t d")
    def project(self, x: Tensor, positions: Tensor, weights: Weights) -> tuple[Tensor, ...]:
        (fused,) = _linear(x, weights, "attn_qkv")
        q, k, v = fused.rearrange("t (qkv kv d) -> qkv kv t d")
        return q[:, None], k, v

    @qm.contract("t d_model -> t d_model")
    def feed_forward(self, x: Tensor, weights: Weights) -> Tensor:
        (up,) = _linear(x, weights, "ffn_up")
        return _linear(nn.gelu(up, approximate="tanh"), weights, "ffn_down")[0]
