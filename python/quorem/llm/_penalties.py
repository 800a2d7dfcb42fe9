"""The penalties that a caller asks for, beside those in a model's files."""

import math
from collections.abc import Mapping
from numbers import Real

from quorem.llm._arguments import require


class Penalties:
    """Changes to the logits before a token is chosen.

    `repetition` divides the positive logits of the tokens so far, the prompt's too, and multiplies
    the negative ones. It replaces the penalty in the model's files. A generated token loses
    `presence`, and `frequency` for each time that it came. `bias` maps tokens to what they gain.
    """

    __module__ = "quorem.llm"

    def __init__(
        self,
        *,
        repetition: float | None = None,
        frequency: float = 0.0,
        presence: float = 0.0,
        bias: Mapping[int, float] | None = None,
    ) -> None:
        bias = {} if bias is None else bias
        require("Penalties", "repetition", repetition, Real | None, "a number")
        if repetition is not None and not 0 < repetition < math.inf:
            raise ValueError(
                f"Penalties: repetition is {repetition}; it must be finite, and above 0"
            )
        for name, value in (("frequency", frequency), ("presence", presence)):
            require("Penalties", name, value, Real, "a number")
            if not math.isfinite(value):
                raise ValueError(f"Penalties: {name} is {value}; it must be finite")
        require("Penalties", "bias", bias, Mapping, "a dict of token ids and numbers")
        for value in bias.values():
            require("Penalties", "each bias", value, Real, "a number")
            if not value < math.inf:
                raise ValueError(f"Penalties: a bias is {value}; it must be finite, or -inf")
        self._repetition, self._frequency, self._presence = repetition, frequency, presence
        self._bias = dict(bias)
