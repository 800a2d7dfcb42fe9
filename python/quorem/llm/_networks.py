"""The forward pass of every family: a layer has the blocks whose weights it is given.

`t` counts the new tokens and `s` the cache's slots. There are `kv` heads of keys and values, each
with `d` features, and each shared by `g` heads of queries (grouped-query attention).
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import quorem as qm
from quorem import Tensor, nn
from quorem.llm import _experts
from quorem.llm._attention import Attention, capped
from quorem.llm._config import Specification
from quorem.llm._weights import Weights

_TANH_GELU = ["gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast", "gelu_accurate"]
#: By transformers' names.
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys(["silu", "swish"], nn.silu),
    **dict.fromkeys(_TANH_GELU, functools.partial(nn.gelu, approximate="tanh")),
    "gelu": nn.gelu,
}

#: A step of a recurrence, as `qm.scan` takes it. It must broadcast over leading axes.
Recurrence = Callable[[Tensor, Sequence[Tensor]], tuple[Tensor, Tensor]]


class History(ABC):
    """What one layer keeps of earlier tokens. Each method also adds the new tokens to it."""

    #: Each new token's position, and the length of the text that it is in.
    positions: Tensor
    lengths: Tensor

    @abstractmethod
    def attend(self, attention: Attention, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """`q` and the result are (kv, g, t, d), and `k` and `v` are (kv, t, d)."""

    @abstractmethod
    def recent(self, x: Tensor) -> list[Tensor]:
        """For each tap of a causal convolution, the input (t, d_hidden) that it multiplies."""

    @abstractmethod
    def recur(self, step: Recurrence, inputs: Sequence[Tensor]) -> Tensor:
        """The output of `step` for each token, from the state that the one before it left."""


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


class Network:
    """A decoder-only model. `weights` has the embeddings, the final norm and the output matrix."""

    def __init__(self, specification: Specification, weights: Weights) -> None:
        self.specification = specification
        self.config = specification.config
        self.weights = weights
        self.device = weights["token_embd.weight"].device
        self._family = specification.family
        self._activation = ACTIVATIONS[specification.activation]
        distinct = list(dict.fromkeys(specification.pattern))
        self._kinds = [distinct.index(each) for each in specification.pattern]
        self._attentions = [Attention(specification, *each, self.device) for each in distinct]

    def kind_of(self, layer: int) -> int:
        """Layers of one kind differ only in their weights."""
        return self._kinds[layer % len(self._kinds)]

    @qm.contract("t: int, t: int -> t d_model: float32")
    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x = nn.embedding(tokens, self.weights["token_embd.weight"]).astype(qm.float32)
        if self._family.scales_embeddings:
            x = x * self.config.d_model**0.5
        if (learnt := self.weights.get("position_embd.weight")) is not None:
            x = x + nn.embedding(positions, learnt)
        return self._norm(x, self.weights, "token_embd_norm")

    @qm.contract("t d_model -> t d_model")
    def layer(
        self, x: Tensor, history: History, weights: Weights, kind: int, tile: int = 1
    ) -> Tensor:
        """`tile` is how many tokens go through an expert together."""
        normed = self._norm(x, weights, "attn_norm")
        if "ssm_a.weight" in weights:
            return x + self._state_space(normed, history, weights)
        mixed = self._attend(normed, history, weights, self._attentions[kind])
        attended = x + self._norm(mixed, weights, "post_attention_norm")
        if "ffn_norm.weight" in weights:
            normed = self._norm(x if self._family.parallel else attended, weights, "ffn_norm")
        fed = self._feed_forward(normed, weights, tile)
        return attended + self._norm(fed, weights, "post_ffw_norm")

    @qm.contract("t d_model -> t vocab: float32")
    def logits(self, x: Tensor) -> Tensor:
        (logits,) = _linear(self._norm(x, self.weights, "output_norm"), self.weights, "output")
        return capped(logits, self.specification.logit_cap)

    def _norm(self, x: Tensor, weights: Weights, name: str) -> Tensor:
        """`x` itself if there is no such norm."""
        if (gain := weights.get(f"{name}.weight")) is None:
            return x
        if self._family.norm == "layer":
            return nn.layer_norm(x, gain.shape, gain, weights[f"{name}.bias"], self.config.epsilon)
        return nn.rms_norm(x, gain.shape, gain, self.config.epsilon)

    @qm.contract("t d_model -> kv g t d, kv t d, kv t d")
    def _project(self, x: Tensor, weights: Weights) -> tuple[Tensor, ...]:
        """The queries, keys and values."""
        if "attn_qkv.weight" not in weights:
            q, k, v = _linear(x, weights, "attn_q", "attn_k", "attn_v")
            k, v = (each.rearrange("t (kv d) -> kv t d") for each in (k, v))
            return q.rearrange("t (kv g d) -> kv g t d"), k, v
        t, kv, d = x.shape[0], self.config.kv_heads, self.config.d_head
        g = self.config.heads // kv
        fused = _linear(x, weights, "attn_qkv")[0].unnamed()
        if self._family.qkv_by_head:
            heads = fused.reshape(t, kv, g + 2, d)
            q, k, v = heads[:, :, :g], heads[:, :, g], heads[:, :, g + 1]
        else:
            heads = fused.reshape(t, g + 2, kv, d)
            q, k, v = heads[:, :g].reshape(t, kv, g, d), heads[:, g], heads[:, g + 1]
        return q.transpose(1, 2, 0, 3), k.transpose(1, 0, 2), v.transpose(1, 0, 2)

    def _attend(
        self, x: Tensor, history: History, weights: Weights, attention: Attention
    ) -> Tensor:
        q, k, v = self._project(x, weights)
        q, k = (
            attention.rotate(self._norm(each, weights, name), history.positions, history.lengths)
            for each, name in ((q, "attn_q_norm"), (k, "attn_k_norm"))
        )
        mixed = history.attend(attention, q, k, v)
        return _linear(mixed.rearrange("kv g t d -> t (kv g d)"), weights, "attn_output")[0]

    @qm.contract("t d_model -> t d_model")
    def _feed_forward(self, x: Tensor, weights: Weights, tile: int) -> Tensor:
        if "ffn_gate_inp.weight" in weights:
            return _experts.mix(
                x,
                _linear(x, weights, "ffn_gate_inp")[0],
                weights,
                activation=self._activation,
                active=self.config.active_experts,
                normalises=self.specification.normalises_experts,
                tile=tile,
            )
        if "ffn_gate.weight" in weights:
            gate, up = _linear(x, weights, "ffn_gate", "ffn_up")
            hidden = self._activation(gate) * up
        elif "ffn_gate_up.weight" in weights:
            gate, up = _linear(x, weights, "ffn_gate_up")[0].rearrange("half t d_hidden")
            hidden = self._activation(gate) * up
        else:
            hidden = self._activation(_linear(x, weights, "ffn_up")[0])
        return _linear(hidden, weights, "ffn_down")[0]

    @qm.contract("t d_model -> t d_model")
    def _state_space(self, x: Tensor, history: History, weights: Weights) -> Tensor:
        """Mamba's mixer: a causal convolution, and a linear recurrence that each token selects."""
        inner, gate = _linear(x, weights, "ssm_in")[0].rearrange("half t d_hidden")
        taps, bias = weights["ssm_conv1d.weight"], weights.get("ssm_conv1d.bias", 0.0)
        terms = (each * taps[:, tap] for tap, each in enumerate(history.recent(inner.unnamed())))
        inner = self._activation(functools.reduce(qm.add, terms) + bias).named("t d_hidden")

        rank, size = (self.specification.state_space[role] for role in ("rank", "state"))
        selection = _linear(inner, weights, "ssm_x")[0].unnamed()
        (steps,) = _linear(selection[:, :rank].named("t rank"), weights, "ssm_dt")
        rates = weights["ssm_a.weight"].unnamed()

        def advance(state: Tensor, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
            x, step, b, c = inputs
            state = (
                state * qm.exp(step[..., None] * rates) + (step * x)[..., None] * b[..., None, :]
            )
            return state, (state * c[..., None, :]).sum(-1)

        b, c = selection[:, rank : rank + size], selection[:, rank + size :]
        y = history.recur(advance, (inner.unnamed(), nn.softplus(steps).unnamed(), b, c))
        return _linear((inner * weights["ssm_d.weight"] + y) * nn.silu(gate), weights, "ssm_out")[0]
