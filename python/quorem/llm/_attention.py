"""How a layer's attention sees positions: RoPE, ALiBi, a sliding window and a soft cap."""

import math

import numpy as np

import quorem as qm
from quorem import Tensor, nn
from quorem.llm._config import Specification
from quorem.llm._rope import Rope


def capped(x: Tensor, cap: float | None) -> Tensor:
    return x if cap is None else qm.tanh(x / cap) * cap


def _alibi_slopes(heads: int) -> list[float]:
    """A geometric series for a power of two of the heads. The rest lie between its first terms."""
    whole = 2 ** int(math.log2(heads))
    steps = [*range(2, 2 * whole + 1, 2), *range(1, 2 * (heads - whole), 2)]
    return [2 ** (-4 * step / whole) for step in steps]


class Attention:
    def __init__(
        self, specification: Specification, window: int | None, rope: Rope | None, device: qm.Device
    ) -> None:
        def tensor(values: object) -> Tensor:
            return qm.asarray(np.asarray(values, np.float32), device=device)

        config = specification.config
        self.window = window
        self.scale = specification.attention_scale
        self._cap = specification.attention_cap
        self._slopes = self._magnitudes = None
        self._rounds_bias = specification.family.positions == "rounded alibi"
        if specification.family.positions == "alibi" or self._rounds_bias:
            self._slopes = tensor(
                np.reshape(_alibi_slopes(config.heads), (config.kv_heads, -1, 1, 1))
            )
        self._rope = rope
        if rope:
            self._frequencies = tensor(rope.frequencies)
            self._long_frequencies = (
                tensor(rope.long_frequencies) if rope.long_frequencies else None
            )
            if rope.magnitude != 1:
                is_rotated = np.arange(config.d_head) < 2 * len(rope.frequencies)
                self._magnitudes = tensor(np.where(is_rotated, rope.magnitude, 1))

    @property
    def is_plain(self) -> bool:
        """Whether `nn.scaled_dot_product_attention` has all that it needs."""
        return self._cap is None and self._slopes is None

    def rotate(self, x: Tensor, positions: Tensor, lengths: Tensor) -> Tensor:
        """`x` is (..., t, d), and `lengths` has the length of the text that each token is in."""
        if (rope := self._rope) is None:
            return x

        def rotated(frequencies: Tensor) -> Tensor:
            pairs = rope.interleaved
            return nn.rope(x, positions=positions, frequencies=frequencies, interleaved=pairs)

        turned = rotated(self._frequencies)
        if self._long_frequencies is not None:
            is_long = lengths[:, None] > rope.short_context
            turned = qm.where(is_long, rotated(self._long_frequencies), turned)
        return turned if self._magnitudes is None else turned * self._magnitudes

    def scores(self, q: Tensor, keys: Tensor, positions: Tensor, key_positions: Tensor) -> Tensor:
        """The scores of queries (..., kv, g, t, d) for keys (..., kv, 1, s, d).

        The positions broadcast against the scores. A hidden key's score is -inf.
        """
        products, distances = q @ keys.astype(qm.float32).mT, positions - key_positions
        if self._slopes is not None and self._rounds_bias:
            slopes, places = (each.astype(qm.bfloat16) for each in (self._slopes, key_positions))
            products = products + (slopes * places).astype(qm.float32)
        scores = capped(products * (self.scale or q.shape[-1] ** -0.5), self._cap)
        if self._slopes is not None and not self._rounds_bias:
            scores = scores - self._slopes * distances.astype(qm.float32)
        is_visible = distances >= 0
        if self.window is not None:
            is_visible = is_visible & (distances < self.window)
        return qm.where(is_visible, scores, -math.inf)
