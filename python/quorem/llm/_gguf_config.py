"""Reading a GGUF file's metadata as llama.cpp does."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import quorem as qm
from quorem.llm import _config, _families, _gguf_special_tokens, _rope
from quorem.llm._config import Config, Specification
from quorem.llm._families import FAMILIES, Family
from quorem.llm._fields import Fields
from quorem.llm._rope import Rope

#: The layers of Gemma 2 and 3 with 27B weights, whose scale of attention GGUF does not record.
_WIDE_GEMMAS = {"gemma2": 46, "gemma3": 62}


def read(metadata: Fields, checkpoint: qm.Checkpoint) -> Specification:
    known = dict.fromkeys(family.gguf for family in FAMILIES.values())
    name = metadata.choice("general.architecture", known)
    fields = _for_every_layer(metadata.within(name))
    architecture = next(key for key, family in FAMILIES.items() if family.gguf == name)
    if architecture == "llama" and fields.raw("expert_count"):
        architecture = "mixtral"
    family = _variant(FAMILIES[architecture], fields, checkpoint)

    # Not every converter records the size of the vocabulary, or even a vocabulary.
    pieces = metadata.list_of("tokenizer.ggml.tokens", str, [])
    vocab = len(pieces)
    if not vocab and "token_embd.weight" in checkpoint:
        vocab = math.prod(checkpoint.entries["token_embd.weight"].shape[:1])
    vocab = fields.count("vocab_size", vocab)
    stops = _gguf_special_tokens.read(metadata.within("tokenizer.ggml"), pieces).ends
    norm = "layer_norm_epsilon" if family.norm == "layer" else "layer_norm_rms_epsilon"
    common = {
        "architecture": architecture,
        "vocab": vocab,
        "layers": fields.count("block_count"),
        "d_model": fields.count("embedding_length"),
        "epsilon": _config.epsilon_of(fields, f"attention.{norm}"),
        "stop_tokens": frozenset(token for token in stops if token < vocab),
    }
    if "ssm_a" in family.layer:
        config, options = _mamba(fields, common)
    else:
        config, options = _transformer(fields, checkpoint, family, common)
    return Specification(
        config=config,
        family=family,
        biases=frozenset(family.biases),
        is_tied=True,
        activation=family.activation,
        **options,
    )


def _for_every_layer(fields: Fields) -> Fields:
    """Replaces each per-layer list of sizes by one size, if all layers agree."""
    keys = ["feed_forward_length", "expert_feed_forward_length"]
    keys += ["attention.head_count", "attention.head_count_kv"]
    alike = {
        key: sizes[0]
        for key in keys
        if type(sizes := fields.raw(key)) is list and sizes and sizes == sizes[:1] * len(sizes)
    }
    return fields.updated(alike)


def _variant(family: Family, fields: Fields, checkpoint: qm.Checkpoint) -> Family:
    """The family as GGUF lays it out. Some variants show only in which weights there are."""
    if family.gguf == "falcon" and "blk.0.attn_norm_2.weight" in checkpoint:
        family = _families.with_two_norms(family)
    if family.gguf == "gptneox":
        family = replace(family, parallel=fields.get("use_parallel_residual", bool))
    if family.gguf == "llama":  # The converter reorders the rows of the queries and keys.
        family = replace(family, positions="interleaved", windows="all")
    layer, fused, apart = dict(family.layer), ["attn_qkv"], ["attn_q", "attn_k", "attn_v"]
    for old, new in ((fused, apart), (apart, fused)):
        if old[0] in layer and f"blk.0.{new[0]}.weight" in checkpoint:
            layer = {name: "" for name in [*layer, *new] if name not in old}
            break
    return replace(family, layer=layer, qkv_by_head=False, transposed=False)


def _mamba(fields: Fields, common: dict[str, Any]) -> tuple[Config, dict[str, Any]]:
    fields.require({"ssm.dt_b_c_rms": False})
    keys = {"tap": "conv_kernel", "state": "state_size", "rank": "time_step_rank"}
    context, d_hidden = fields.count("context_length"), fields.count("ssm.inner_size")
    config = Config(context=context, d_hidden=d_hidden, heads=0, kv_heads=0, d_head=0, **common)
    return config, {"state_space": {role: fields.count(f"ssm.{key}") for role, key in keys.items()}}


def _transformer(
    fields: Fields, checkpoint: qm.Checkpoint, family: Family, common: dict[str, Any]
) -> tuple[Config, dict[str, Any]]:
    heads = fields.count("attention.head_count")
    d_head = fields.count("attention.key_length", common["d_model"] // heads)
    fields.require(
        {"attention.causal": True, "attention.clamp_kqv": 0, "attention.scale": 0}
        | {"attention.max_alibi_bias": 8 if family.positions == "alibi" else 0}
        | {"attention.value_length": d_head}
    )
    options: dict[str, Any] = {}
    if family.gguf in _WIDE_GEMMAS:
        for option, key in (("attention_cap", "attn"), ("logit_cap", "final")):
            key = f"{key}_logit_softcapping"
            is_given = fields.raw(key) is not None
            options[option] = _config.cap_of(fields, key) if is_given else family.defaults[key]
        if common["layers"] == _WIDE_GEMMAS[family.gguf]:
            options["attention_scale"] = (common["d_model"] / heads) ** -0.5
    else:
        fields.require({"attn_logit_softcapping": 0, "final_logit_softcapping": 0})

    experts = active = 0
    if "ffn_gate_inp" in family.layer:
        experts = fields.count("expert_count")
        active = _config.active_experts_of(fields, "expert_used_count", experts)
    else:
        fields.require({"expert_count": 0})
    key = "expert_feed_forward_length"
    d_hidden = fields.count(key if experts and fields.raw(key) else "feed_forward_length")

    full, sliding, context = _ropes(fields, checkpoint, family, d_head)
    window, slides = _windows(fields, family, common["layers"])
    options["pattern"] = tuple((window, sliding) if each else (None, full) for each in slides)
    config = Config(
        context=context,
        d_hidden=d_hidden,
        heads=heads,
        kv_heads=_config.kv_heads_of(fields, "attention.head_count_kv", heads),
        d_head=d_head,
        window=window if all(slides) else None,
        rope_frequencies=full.frequencies if full else (),
        rope_interleaved=bool(full and full.interleaved),
        experts=experts,
        active_experts=active,
        **common,
    )
    return config, options


def _windows(fields: Fields, family: Family, layers: int) -> tuple[int | None, list[bool]]:
    """The sliding window, and the repeating pattern of the layers that have it."""
    key, rule = "attention.sliding_window", family.windows
    if family.gguf == "gemma2":
        fields = fields.updated({key: fields.count(key, family.defaults["sliding_window"])})
    # A Qwen's window is off unless an option turns it on, which GGUF does not record.
    if not fields.raw(key) or "use_sliding_window" in family.defaults:
        return None, [False]
    window, key = fields.count(key), f"{key}_pattern"
    if not isinstance(rule, int):
        return window, [True]
    if type(fields.raw(key)) is not list:
        return window, _config.every_nth_full(fields, key, rule, layers)
    if len(slides := fields.list_of(key, bool)) != layers:
        raise fields.error(key, f"expected {layers} entries")
    return window, slides


def _ropes(
    fields: Fields, checkpoint: qm.Checkpoint, family: Family, d_head: int
) -> tuple[Rope | None, Rope | None, int]:
    """The RoPE of layers without a window and with one, and the context that they allow."""
    context = fields.count("context_length")
    if family.positions not in ("rope", "interleaved"):
        return None, None, context
    rotated = fields.count("rope.dimension_count", d_head)

    def plain(base: float) -> Rope:
        return _rope.plain(fields, rotated, d_head, base, family.positions == "interleaved")

    def divisors(name: str) -> NDArray[np.float64]:
        found = checkpoint.expect({name: "pair: float32"}, {"pair": rotated // 2}, ignore=["*"])
        return found[name].numpy().astype(np.float64)

    base = fields.get("rope.freq_base", float, 10000)
    rope, scaling = plain(base), fields.within("rope.scaling")
    kind = scaling.choice("type", ["none", "linear", "yarn", "longrope"], "linear")
    key = "rope.scaling.factor" if scaling.raw("factor") is not None else "rope.scale_linear"
    factor = fields.positive(key) if fields.raw(key) and kind in ("linear", "yarn") else 1
    original = (
        scaling.count("original_context_length")
        if scaling.raw("original_context_length")
        else context
    )
    magnitude = scaling.positive("attn_factor", 1)
    if kind == "yarn":
        scaling.require({"yarn_ext_factor": 1, "yarn_log_multiplier": 0})
        rope = _rope.yarn(rope, scaling, "yarn_", base, factor, original)
        magnitude *= scaling.positive("yarn_attn_factor", _rope.yarn_magnitude(factor))
    else:
        rope = rope.divided(factor)
    if "rope_freqs.weight" in checkpoint:  # Llama 3's scaling, worked out by the converter.
        rope = rope.divided(divisors("rope_freqs.weight"))
    elif kind == "longrope" or "rope_factors_long.weight" in checkpoint:
        short, long = (divisors(f"rope_factors_{each}.weight") for each in ("short", "long"))
        rope = _rope.long_rope(rope, short, long, original)
    rope = replace(rope, magnitude=magnitude)

    if local_base := family.defaults.get("rope_local_base_freq"):
        return rope, plain(fields.get("rope.freq_base_swa", float, local_base)), context
    return rope, rope, max(context, _rope.stretched(original, factor)) if factor > 1 else context
