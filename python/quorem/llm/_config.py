"""A model's sizes and options, from GGUF metadata or from a config.json."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

import quorem as qm
from quorem.llm import _gguf_special_tokens
from quorem.llm._fields import Fields
from quorem.llm._generation import known_ids

#: transformers' defaults for the sizes that config.json leaves out.
_LLAMA = {"vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008}
_LLAMA |= {"num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 2048}
_DEFAULTS = {
    "llama": _LLAMA,
    "mistral": _LLAMA
    | {"intermediate_size": 14336, "max_position_embeddings": 131072}
    | {"num_key_value_heads": 8, "sliding_window": 4096},
    "gpt2": {"vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12},
}
#: transformers' names for the tanh approximation of GELU.
_TANH_GELU = ["gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast", "gelu_accurate"]


@dataclass(frozen=True, kw_only=True)
class Config:
    """What a checkpoint says of its model."""

    __module__ = "quorem.llm"

    #: "llama", "mistral" or "gpt2". GGUF calls Mistral "llama".
    architecture: str
    vocab: int
    #: The most tokens that a prompt and its continuation may have together.
    context: int
    layers: int
    d_model: int
    d_hidden: int
    heads: int
    kv_heads: int
    d_head: int
    epsilon: float
    #: The sliding window: how many tokens each attends to, itself included. None means all.
    window: int | None = None
    #: RoPE's angle per position, in radians, for each pair of features. GPT-2 has none.
    rope_frequencies: tuple[float, ...] = field(default=(), repr=False)
    #: Whether RoPE pairs adjacent features, as in GGUF, or one from each half of a head.
    rope_interleaved: bool = False
    stop_tokens: frozenset[int] = frozenset()


def _heads(fields: Fields, key: str, heads: int) -> int:
    """The number of key-value heads, for grouped-query attention."""
    if heads % (kv_heads := fields.count(key, heads)) != 0:
        raise fields.error(key, f"it must divide the {heads} heads of queries")
    return kv_heads


def _epsilon(fields: Fields, key: str, default: float | None = None) -> float:
    if not 0 <= (epsilon := fields.get(key, float, default)) < math.inf:
        raise fields.error(key, "it must be finite, and 0 or more")
    return epsilon


def _frequencies(fields: Fields, d_head: int, base: float, factor: float) -> NDArray[np.float64]:
    if d_head % 2 or d_head > 2**16 or not (0 < base < math.inf and 0 < factor < math.inf):
        raise qm.FormatError(
            f"{fields.file}: cannot rotate heads of {d_head} features with the base {base} and the "
            f"factor {factor}; the size must be even, and the others positive"
        )
    return np.asarray(base ** (-np.arange(0, d_head, 2) / d_head) / factor)


def _stretched(context: int, factor: float) -> int:
    """The context length under linear RoPE scaling, which divides positions by `factor`."""
    return int(min(context * max(factor, 1), 2**31 - 1))


def _for_every_layer(fields: Fields, keys: list[str]) -> Fields:
    """Replaces each of GGUF's per-layer lists of sizes by one size, if all layers agree."""
    alike = {
        key: sizes[0]
        for key in keys
        if type(sizes := fields.raw(key)) is list and sizes and sizes == sizes[:1] * len(sizes)
    }
    return fields.updated(alike)


def from_gguf(metadata: Fields, checkpoint: qm.Checkpoint) -> Config:
    architecture = metadata.choice("general.architecture", ["llama", "gpt2"])
    sizes = ["feed_forward_length", "attention.head_count", "attention.head_count_kv"]
    fields = _for_every_layer(metadata.within(architecture), sizes)
    d_model, heads = fields.count("embedding_length"), fields.count("attention.head_count")
    d_head = fields.count("attention.key_length", d_model // heads)
    fields.require(
        {"expert_count": 0, "attention.causal": True, "attention.max_alibi_bias": 0}
        | {"attention.clamp_kqv": 0, "attention.scale": 0, "rope.scaling.attn_factor": 1}
        | {"attn_logit_softcapping": 0, "final_logit_softcapping": 0}
        | {"attention.value_length": d_head, "rope.dimension_count": d_head}
    )

    context, frequencies = fields.count("context_length"), np.empty(0)
    if architecture == "llama":
        factor = fields.get("rope.scaling.factor", float, fields.get("rope.scale_linear", float, 0))
        if fields.choice("rope.scaling.type", ["none", "linear"], "linear") == "none":
            factor = 1
        base = fields.get("rope.freq_base", float, 10000)
        frequencies = _frequencies(fields, d_head, base, factor or 1)
        original = fields.get("rope.scaling.original_context_length", int, 0) or context
        context = max(context, _stretched(original, factor)) if factor > 1 else context
        if "rope_freqs.weight" in checkpoint:  # Llama 3's scaling, worked out by the converter.
            divisors = checkpoint.expect(
                {"rope_freqs.weight": "pair: float32"}, sizes={"pair": d_head // 2}, ignore=["*"]
            )
            frequencies /= divisors["rope_freqs.weight"].numpy()

    # Not every converter records the size of the vocabulary, or even a vocabulary.
    pieces = metadata.list_of("tokenizer.ggml.tokens", str, [])
    vocab = len(pieces)
    if not vocab and "token_embd.weight" in checkpoint:
        vocab = math.prod(checkpoint.entries["token_embd.weight"].shape[:1])
    vocab = fields.count("vocab_size", vocab)
    stops = _gguf_special_tokens.read(metadata.within("tokenizer.ggml"), pieces).ends
    window = fields.raw("attention.sliding_window") and fields.count("attention.sliding_window")
    norm = "layer_norm_rms_epsilon" if architecture == "llama" else "layer_norm_epsilon"
    return Config(
        architecture=architecture,
        vocab=vocab,
        context=context,
        layers=fields.count("block_count"),
        d_model=d_model,
        d_hidden=fields.count("feed_forward_length"),
        heads=heads,
        kv_heads=_heads(fields, "attention.head_count_kv", heads),
        d_head=d_head,
        epsilon=_epsilon(fields, f"attention.{norm}"),
        window=window or None,
        rope_frequencies=tuple(frequencies.tolist()),
        rope_interleaved=True,
        stop_tokens=frozenset(token for token in stops if token < vocab),
    )


def from_transformers(fields: Fields, generation: Fields) -> Config:
    """`fields` is config.json, and `generation` holds the generation settings."""
    architecture = fields.choice("model_type", _DEFAULTS)
    fields = fields.updated(_DEFAULTS[architecture] | fields.entries())
    fields.within("quantization_config").require({"quant_method": None})
    fields.require({"quantization_config": None, "is_causal": True, "transformers_weights": None})
    fields.require({"kv_sharing_modes": None, "num_kv_shared_layers": 0})
    if fields.raw("per_layer_config"):
        raise fields.error("per_layer_config", "Quorem implements only layers that are alike")
    stops = frozenset(known_ids(generation, "eos_token_id", fields.count("vocab_size")))
    if architecture == "gpt2":
        return _gpt2(fields, stops)

    fields.choice("hidden_act", ["silu", "swish"], "silu")
    fields.require({"attention_bias": False, "mlp_bias": False})
    fields.require({"rope_interleaved": False, "partial_rotary_factor": 1})
    d_model, heads = fields.count("hidden_size"), fields.count("num_attention_heads")
    d_head = fields.count("head_dim", d_model // heads)
    frequencies, context = _rope(fields, d_head)
    return Config(
        architecture=architecture,
        vocab=fields.count("vocab_size"),
        context=context,
        layers=fields.count("num_hidden_layers"),
        d_model=d_model,
        d_hidden=fields.count("intermediate_size"),
        heads=heads,
        kv_heads=_heads(fields, "num_key_value_heads", heads),
        d_head=d_head,
        epsilon=_epsilon(fields, "rms_norm_eps", 1e-6),
        window=_window(fields, context),
        rope_frequencies=tuple(frequencies.tolist()),
        stop_tokens=stops,
    )


def _window(fields: Fields, context: int) -> int | None:
    is_mistral = fields.raw("model_type") == "mistral"
    kinds = set(fields.list_of("layer_types", str, []))
    if kinds == {"full_attention"}:
        return None
    if kinds and not (is_mistral and kinds == {"sliding_attention"}):
        raise fields.error(
            "layer_types",
            "Quorem implements only full_attention in every layer, or in a Mistral "
            "sliding_attention in every layer",
        )
    if is_mistral and fields.raw("sliding_window") is not None:
        return fields.count("sliding_window")
    # Outside Mistral, transformers applies these keys to the KV cache but not to the attention
    # mask, so its results depend on how a prompt is chunked. They are refused.
    for key in ("sliding_window", "attention_chunk_size"):
        if fields.get(key, int, context) < context:
            raise fields.error(key, "Quorem implements only the sliding_window of a Mistral")
    return None


def _rope(fields: Fields, d_head: int) -> tuple[NDArray[np.float64], int]:
    """RoPE's frequencies, and the context length that they allow."""
    context = fields.count("max_position_embeddings")
    rope = fields.within("rope_scaling" if fields.raw("rope_scaling") else "rope_parameters")
    for key, value in rope.entries().items():
        if isinstance(value, dict):
            raise rope.error(key, "Quorem implements only one RoPE for all layers")
    rope.require({"partial_rotary_factor": 1})
    key = "type" if rope.raw("rope_type") is None else "rope_type"
    kind = rope.choice(key, ["default", "linear", "llama3"], "default")
    base = rope.get("rope_theta", float, fields.get("rope_theta", float, 10000))
    plain = _frequencies(fields, d_head, base, 1)
    if kind == "default":
        return plain, context
    slowed = _frequencies(fields, d_head, base, rope.get("factor", float))
    if kind == "linear":
        return slowed, _stretched(context, rope.get("factor", float))
    # Llama 3's scaling: divide low frequencies by the factor, keep high ones, and blend between.
    key = "original_max_position_embeddings"
    turns = plain * fields.count(key, rope.count(key, context)) / (2 * math.pi)
    limits = [rope.get("low_freq_factor", float), rope.get("high_freq_factor", float)]
    if not 0 < limits[0] <= limits[1]:
        raise rope.error("low_freq_factor", "it must be above 0, and at most high_freq_factor")
    return np.asarray(slowed + (plain - slowed) * np.interp(turns, limits, [0, 1])), context


def _gpt2(fields: Fields, stop_tokens: frozenset[int]) -> Config:
    # transformers also accepts LLaMA's names for GPT-2's sizes, and prefers them.
    names = {"hidden_size": "n_embd", "max_position_embeddings": "n_positions"}
    names |= {"num_attention_heads": "n_head", "num_hidden_layers": "n_layer"}
    fields = fields.updated(
        {own: fields.count(key) for key, own in names.items() if fields.raw(key)}
    )
    fields.choice("activation_function", _TANH_GELU, "gelu_new")
    fields.require({"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False})
    fields.require({"add_cross_attention": False})
    d_model, heads = fields.count("n_embd"), fields.count("n_head")
    return Config(
        architecture="gpt2",
        vocab=fields.count("vocab_size"),
        context=fields.count("n_positions"),
        layers=fields.count("n_layer"),
        d_model=d_model,
        d_hidden=fields.count("n_inner", 4 * d_model),
        heads=heads,
        kv_heads=heads,
        d_head=d_model // heads,
        epsilon=_epsilon(fields, "layer_norm_epsilon", 1e-5),
        window=_window(fields, fields.count("n_positions")),
        stop_tokens=stop_tokens,
    )
