"""Sampling the next token: greedy, or from a tempered and truncated distribution."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quorem.llm._arguments import require

_Shares = NDArray[np.float64]
_Positions = NDArray[np.intp]


class Sampler:
    """Draws tokens from logits. The same seed gives the same draws.

    The logits are divided by `temperature`; at 0, the likeliest token is taken. Each other option
    then keeps some of the tokens that the one before it kept. `top_k` keeps that many of the
    likeliest, and `top_p` the fewest that hold that share of the probability. `min_p` keeps those
    with at least that share of the likeliest one's. `typical_p` keeps that share, from those whose
    surprise is nearest the entropy. With `mirostat_tau`, Mirostat 2 steers the mean surprise to
    that many bits at the rate `mirostat_eta`. It remembers its draws, so give each text a Sampler.
    """

    __module__ = "quorem.llm"

    def __init__(
        self,
        temperature: float = 1.0,
        *,
        top_k: int | None = None,
        top_p: float = 1.0,
        seed: int | None = None,
        min_p: float = 0.0,
        typical_p: float = 1.0,
        mirostat_tau: float | None = None,
        mirostat_eta: float = 0.1,
    ) -> None:
        require("Sampler", "temperature", temperature, Real, "a number")
        require("Sampler", "top_k", top_k, Integral | None, "an int")
        require("Sampler", "top_p", top_p, Real, "a number")
        require("Sampler", "seed", seed, Integral | None, "an int")
        require("Sampler", "min_p", min_p, Real, "a number")
        require("Sampler", "typical_p", typical_p, Real, "a number")
        require("Sampler", "mirostat_tau", mirostat_tau, Real | None, "a number")
        require("Sampler", "mirostat_eta", mirostat_eta, Real, "a number")
        tau = mirostat_tau
        for name, value, is_valid, expected in (
            ("temperature", temperature, 0 <= temperature < math.inf, "finite, and 0 or more"),
            ("top_k", top_k, top_k is None or top_k >= 1, "1 or more"),
            ("top_p", top_p, 0 < top_p <= 1, "above 0, and at most 1"),
            ("seed", seed, seed is None or seed >= 0, "0 or more"),
            ("min_p", min_p, 0 <= min_p <= 1, "from 0 to 1"),
            ("typical_p", typical_p, 0 < typical_p <= 1, "above 0, and at most 1"),
            ("mirostat_tau", tau, tau is None or 0 < tau < math.inf, "finite, and above 0"),
            ("mirostat_eta", mirostat_eta, 0 <= mirostat_eta < math.inf, "finite, and 0 or more"),
        ):
            if not is_valid:
                raise ValueError(f"Sampler: {name} is {value}; it must be {expected}")
        self._temperature = temperature
        self._top_k = top_k
        self._top_p = top_p
        self._min_p = min_p
        self._typical_p = typical_p
        self._tau, self._eta = tau, mirostat_eta
        #: The most surprise, in bits, of a token that Mirostat may draw.
        self._mu = 2 * (tau or 0)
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
        for is_on, kept_by in (
            (self._top_p < 1, self._nucleus),
            (self._min_p > 0, self._near_the_best),
            (self._typical_p < 1, self._typical),
            (self._tau is not None, self._unsurprising),
        ):
            if is_on:
                kept = kept_by(weights / weights.sum())
                tokens, weights = tokens[kept], weights[kept]
        totals = weights.cumsum()
        drawn = np.searchsorted(totals, self._random.random() * totals[-1], "right")
        if self._tau is not None:
            self._mu -= self._eta * (-math.log2(weights[drawn] / totals[-1]) - self._tau)
        return int(tokens[drawn])

    def _nucleus(self, shares: _Shares) -> _Positions:
        # Tokens under this threshold sum to less than 1 - top_p, so they need no sorting.
        likely = np.flatnonzero(shares >= (1 - self._top_p) / len(shares))
        return _first_holding(
            self._top_p, shares, likely[np.argsort(-shares[likely], kind="stable")]
        )

    def _near_the_best(self, shares: _Shares) -> _Positions:
        return np.flatnonzero(shares >= self._min_p * shares.max())

    def _typical(self, shares: _Shares) -> _Positions:
        possible = np.flatnonzero(shares)
        surprises = -np.log(shares[possible])
        distances = np.abs(surprises - shares[possible] @ surprises)
        return _first_holding(
            self._typical_p, shares, possible[np.argsort(distances, kind="stable")]
        )

    def _unsurprising(self, shares: _Shares) -> _Positions:
        return np.flatnonzero(shares >= min(2 ** -max(self._mu, 0), shares.max()))


def _first_holding(share: float, shares: _Shares, order: _Positions) -> _Positions:
    """The shortest start of `order` whose shares sum to `share`."""
    return order[: np.searchsorted(shares[order].cumsum(), share) + 1]
