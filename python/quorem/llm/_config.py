"""A model's sizes and options, from GGUF metadata or from a config.json."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

import quorem as qm
from quorem.llm._fields import Fields

#: These end a reply even where the metadata names only another token, as in Llama 3's first files.
_ENDS = frozenset(["<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|endoftext|>", "<|end_of_text|>"])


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
    #: How many tokens a token sees, itself included, if not all that came before.
    window: int | None = None
    #: Radians for each position, for each pair of features. GPT-2 has none.
    rope_frequencies: tuple[float, ...] = field(default=(), repr=False)
    #: Whether a pair is two neighbours, as in GGUF, or one feature from each half of a head.
    rope_interleaved: bool = False
    stop_tokens: frozenset[int] = frozenset()


def _heads(fields: Fields, key: str, heads: int) -> int:
    """The heads of keys and values."""
    if heads % (kv_heads := fields.count(key, heads)) != 0:
        raise fields.error(key, f"it must divide the {heads} heads of queries")
    return kv_heads


def _epsilon(fields: Fields, key: str, default: float | None = None) -> float:
    if not 0 <= (epsilon := fields.get(key, float, default)) < math.inf:
        raise fields.error(key, "it must be finite, and 0 or more")
    return epsilon


def _frequencies(fields: Fields, d_head: int, base: float, factor: float) -> NDArray[np.float64]:
    if d_head % 2 or d_head > 2**16 or not (base > 0 and factor > 0):
        raise qm.FormatError(
            f"{fields.file}: cannot rotate heads of {d_head} features with the base {base} and the "
            f"factor {factor}; the size must be even, and the others positive"
        )
    return np.asarray(base ** (-np.arange(0, d_head, 2) / d_head) / factor)


def from_gguf(metadata: Fields, checkpoint: qm.Checkpoint) -> Config:
    architecture = metadata.choice("general.architecture", ["llama", "gpt2"])
    fields = metadata.within(architecture)
    d_model, heads = fields.count("embedding_length"), fields.count("attention.head_count")
    d_head = fields.count("attention.key_length", d_model // heads)
    fields.require(
        {"expert_count": 0, "attention.causal": True, "attention.max_alibi_bias": 0}
        | {"attention.clamp_kqv": 0, "attention.scale": 0, "rope.scaling.attn_factor": 1}
        | {"attn_logit_softcapping": 0, "final_logit_softcapping": 0}
        | {"attention.value_length": d_head, "rope.dimension_count": d_head}
    )

    frequencies = np.empty(0)
    if architecture == "llama":
        factor = fields.get("rope.scaling.factor", float, fields.get("rope.scale_linear", float, 0))
        if fields.choice("rope.scaling.type", ["none", "linear"], "linear") == "none":
            factor = 1
        base = fields.get("rope.freq_base", float, 10000)
        frequencies = _frequencies(fields, d_head, base, factor or 1)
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
    stops = {
        metadata.get(f"tokenizer.ggml.{end}_token_id", int, -1) for end in ("eos", "eot", "eom")
    }
    stops.update(map(pieces.index, _ENDS.intersection(pieces)))
    window = fields.raw("attention.sliding_window") and fields.count("attention.sliding_window")
    norm = "layer_norm_rms_epsilon" if architecture == "llama" else "layer_norm_epsilon"
    return Config(
        architecture=architecture,
        vocab=fields.count("vocab_size", vocab),
        context=fields.count("context_length"),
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
        stop_tokens=frozenset(stops - {-1}),
    )


def from_transformers(fields: Fields, generation: Fields) -> Config:
    """From config.json and generation_config.json. What is absent has transformers' default."""
    architecture = fields.choice("model_type", ["llama", "mistral", "gpt2"])
    fields.within("quantization_config").require({"quant_method": None})
    fields.require({"quantization_config": None, "is_causal": True})
    stops: set[int] = set()
    for source in (fields, generation):
        one = source.raw(key := "eos_token_id")
        stops.update(source.list_of(key, int) if type(one) is list else [source.get(key, int, -1)])
    stops.discard(-1)
    if architecture == "gpt2":
        return _gpt2(fields, frozenset(stops))

    fields.require({"hidden_act": "silu", "attention_bias": False, "mlp_bias": False})
    fields.require({"layer_types": None, "rope_interleaved": False, "partial_rotary_factor": 1})
    d_model, heads = fields.count("hidden_size"), fields.count("num_attention_heads")
    d_head = fields.count("head_dim", d_model // heads)
    window = None
    if architecture == "mistral" and not fields.is_null("sliding_window"):
        window = fields.count("sliding_window", 4096)
    return Config(
        architecture=architecture,
        vocab=fields.count("vocab_size"),
        context=fields.count("max_position_embeddings"),
        layers=fields.count("num_hidden_layers"),
        d_model=d_model,
        d_hidden=fields.count("intermediate_size"),
        heads=heads,
        kv_heads=_heads(fields, "num_key_value_heads", heads),
        d_head=d_head,
        epsilon=_epsilon(fields, "rms_norm_eps", 1e-6),
        window=window,
        rope_frequencies=tuple(_scaled_frequencies(fields, d_head).tolist()),
        stop_tokens=frozenset(stops),
    )


def _scaled_frequencies(fields: Fields, d_head: int) -> NDArray[np.float64]:
    rope = fields.within("rope_scaling" if fields.raw("rope_scaling") else "rope_parameters")
    rope.require({"partial_rotary_factor": 1})
    key = "type" if rope.raw("rope_type") is None else "rope_type"
    kind = rope.choice(key, ["default", "linear", "llama3"], "default")
    base = rope.get("rope_theta", float, fields.get("rope_theta", float, 10000))
    plain = _frequencies(fields, d_head, base, 1)
    if kind == "default":
        return plain
    slowed = _frequencies(fields, d_head, base, rope.get("factor", float))
    if kind == "linear":
        return slowed
    # Pairs that turned few times in the original context are slowed, and quick ones are kept.
    turns = plain * rope.count("original_max_position_embeddings") / (2 * math.pi)
    limits = [rope.get("low_freq_factor", float), rope.get("high_freq_factor", float)]
    return np.asarray(slowed + (plain - slowed) * np.interp(turns, limits, [0, 1]))


def _gpt2(fields: Fields, stop_tokens: frozenset[int]) -> Config:
    fields.choice("activation_function", ["gelu_new", "gelu_pytorch_tanh"], "gelu_new")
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
        stop_tokens=stop_tokens,
    )
