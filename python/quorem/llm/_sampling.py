"""Sampling the next token: greedy, or with temperature, top-k and top-p (nucleus) sampling."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from quorem.llm._arguments import require


class Sampler:
    """Draws tokens from logits. The same seed gives the same draws.

    The logits are divided by `temperature`; at 0, the likeliest token is taken. Of the `top_k`
    likeliest, the fewest that hold a share `top_p` of their probability are drawn from.
    """

    __module__ = "quorem.llm"

    def __init__(
        self,
        temperature: float = 1.0,
        *,
        top_k: int | None = None,
        top_p: float = 1.0,
        seed: int | None = None,
    ) -> None:
        require("Sampler", "temperature", temperature, Real, "a number")
        require("Sampler", "top_k", top_k, Integral | None, "an int")
        require("Sampler", "top_p", top_p, Real, "a number")
        require("Sampler", "seed", seed, Integral | None, "an int")
        for name, value, is_valid, expected in (
            ("temperature", temperature, 0 <= temperature < math.inf, "finite, and 0 or more"),
            ("top_k", top_k, top_k is None or top_k >= 1, "1 or more"),
            ("top_p", top_p, 0 < top_p <= 1, "above 0, and at most 1"),
            ("seed", seed, seed is None or seed >= 0, "0 or more"),
        ):
            if not is_valid:
                raise ValueError(f"Sampler: {name} is {value}; it must be {expected}")
        self._temperature = temperature
        self._top_k = top_k
        self._top_p = top_p
        self._random = np.random.default_rng(seed) if temperature else None

    def __call__(self, logits: ArrayLike) -> int:
        """A token, given one logit for each."""
        scores = np.asarray(logits)
        if scores.ndim != 1:
            raise ValueError(f"Sampler: the logits have shape {scores.shape}; give one row")
        best = int(scores.argmax())
        if not math.isfinite(scores[best]):
            raise ValueError(f"Sampler: the largest logit is {scores[best]}; check the weights")
        if self._random is None:
            return best

        tokens = np.arange(len(scores))
        if self._top_k is not None and self._top_k < len(scores):
            tokens = np.flatnonzero(scores >= np.partition(scores, -self._top_k)[-self._top_k])
            # Ties go to the lowest ids, as in greedy decoding.
            tokens = np.sort(tokens[np.argsort(-scores[tokens], kind="stable")[: self._top_k]])
        weights = np.exp((scores[tokens].astype(np.float64) - scores[best]) / self._temperature)
        if self._top_p < 1:
            weights /= weights.sum()
            # Tokens under this threshold sum to less than 1 - top_p, so they need no sorting.
            likely = np.flatnonzero(weights >= (1 - self._top_p) / len(weights))
            order = likely[np.argsort(-weights[likely], kind="stable")]
            kept = order[: np.searchsorted(weights[order].cumsum(), self._top_p) + 1]
            tokens, weights = tokens[kept], weights[kept]
        totals = weights.cumsum()
        return int(tokens[np.searchsorted(totals, self._random.random() * totals[-1], "right")])
