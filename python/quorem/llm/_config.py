"""What a checkpoint says of its model, whichever kind of file it is."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from quorem.llm._families import Family
from quorem.llm._fields import Fields
from quorem.llm._rope import Rope

#: A pattern of layers is cut here, so that a corrupt count of them takes no memory.
MOST_LAYERS = 2**12


@dataclass(frozen=True, kw_only=True)
class Config:
    """What a checkpoint says of its model."""

    __module__ = "quorem.llm"

    #: transformers' `model_type`, such as "llama" or "gpt_neox". GGUF calls Mistral "llama".
    architecture: str
    vocab: int
    #: The most tokens that a prompt and its continuation may have together.
    context: int
    layers: int
    d_model: int
    #: The width of a feed-forward block, of one expert, or of Mamba's mixer.
    d_hidden: int
    #: Mamba has no heads, so these three are then 0.
    heads: int
    kv_heads: int
    d_head: int
    epsilon: float
    #: How many tokens each attends to, itself included, if every layer has that sliding window.
    window: int | None = None
    #: RoPE's angle per position, in radians, for each pair of features that it rotates.
    rope_frequencies: tuple[float, ...] = field(default=(), repr=False)
    #: Whether RoPE pairs adjacent features, or one from each half of those that it rotates.
    rope_interleaved: bool = False
    stop_tokens: frozenset[int] = frozenset()
    #: In a mixture of experts, how many a layer has and how many of them a token goes through.
    experts: int = 0
    active_experts: int = 0


@dataclass(frozen=True, kw_only=True)
class Specification:
    """All that decides a model's forward pass, apart from its weights."""

    config: Config
    family: Family
    #: The linear layers that must have a bias.
    biases: frozenset[str]
    is_tied: bool
    activation: str
    #: The sliding window and the RoPE of each layer. The pattern repeats if there are more layers.
    pattern: tuple[tuple[int | None, Rope | None], ...] = ((None, None),)
    #: What attention's scores are multiplied by, if not by `d_head ** -0.5`.
    attention_scale: float | None = None
    #: Soft caps: `cap * tanh(x / cap)` of attention's scores and of the logits.
    attention_cap: float | None = None
    logit_cap: float | None = None
    #: Whether the shares of a token's active experts are scaled to sum to 1.
    normalises_experts: bool = True
    #: Mamba's sizes: the `tap`s of its convolution, its `state`, and the `rank` of its time step.
    state_space: Mapping[str, int] = field(default_factory=dict)

    @property
    def short_context(self) -> int:
        """The longest text that is read with LongRoPE's short frequencies."""
        limits = [rope.short_context for _, rope in self.pattern if rope and rope.long_frequencies]
        return min(limits, default=self.config.context)


def kv_heads_of(fields: Fields, key: str, heads: int) -> int:
    """The number of key-value heads, for grouped-query attention."""
    if heads % (kv_heads := fields.count(key, heads)) != 0:
        raise fields.error(key, f"it must divide the {heads} heads of queries")
    return kv_heads


def active_experts_of(fields: Fields, key: str, experts: int) -> int:
    if (active := fields.count(key)) > experts:
        raise fields.error(key, f"there are only {experts} experts")
    return active


def epsilon_of(fields: Fields, key: str, default: float | None = None) -> float:
    if not 0 <= (epsilon := fields.get(key, float, default)) < math.inf:
        raise fields.error(key, "it must be finite, and 0 or more")
    return epsilon


def cap_of(fields: Fields, key: str) -> float | None:
    return fields.positive(key) if fields.raw(key) else None


def every_nth_full(fields: Fields, key: str, default: int, layers: int) -> list[bool]:
    """Whether each layer has the window, if all but the last of every n have."""
    period = fields.count(key, default)
    return [(number + 1) % period != 0 for number in range(min(period, layers, MOST_LAYERS))]
