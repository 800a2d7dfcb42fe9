"""Reading a config.json as transformers does."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quorem.llm import _config, _rope
from quorem.llm._config import Config, Specification
from quorem.llm._families import FAMILIES, Family
from quorem.llm._fields import Fields
from quorem.llm._generation import known_ids
from quorem.llm._networks import ACTIVATIONS
from quorem.llm._rope import Rope

_FULL, _SLIDING = "full_attention", "sliding_attention"
#: Mamba has no limit of its own. This is the one that llama.cpp's converter gives it.
_RECURRENT_CONTEXT = 2**20


def read(whole: Fields, generation: Fields) -> Specification:
    """`whole` is config.json, and `generation` holds the generation settings."""
    architecture = whole.choice("model_type", [*FAMILIES, "gemma3"])
    whole.within("quantization_config").require({"quant_method": None})
    whole.require({"quantization_config": None, "transformers_weights": None})
    fields = whole
    if architecture == "gemma3":  # It also reads images, and its other weights go unused.
        architecture, fields = "gemma3_text", whole.within("text_config")
    family = FAMILIES[architecture]
    family = family.variant(family, fields) if family.variant else family
    fields = fields.updated({**family.defaults, **fields.entries()})
    fields.require({"is_causal": True, "kv_sharing_modes": None, "num_kv_shared_layers": 0})
    fields.require(family.off)
    if fields.raw("per_layer_config"):
        raise fields.error("per_layer_config", "Quorem implements only layers that are alike")
    reader = _Reader(fields, family)
    vocab = fields.count("vocab_size")
    common = {
        "architecture": architecture,
        "vocab": vocab,
        "layers": reader.layers,
        "d_model": reader.d_model,
        "epsilon": _config.epsilon_of(fields, reader.key("rms_norm_eps"), 1e-5),
        "stop_tokens": frozenset(known_ids(generation, "eos_token_id", vocab)),
    }
    return reader.mamba(common) if "ssm_a" in family.layer else reader.transformer(common)


class _Reader:
    def __init__(self, fields: Fields, family: Family) -> None:
        self.fields, self.family = fields, family
        self.layers = fields.count(self.key("num_hidden_layers"))
        self.d_model = fields.count(self.key("hidden_size"))

    def key(self, name: str) -> str:
        """The family's key for LLaMA's `name`. It is empty if the family has none."""
        keys = self.family.keys.get(name, (name,)) or ("",)
        return next((key for key in keys if self.fields.raw(key) is not None), keys[-1])

    def has(self, name: str) -> bool:
        """Whether the family has an option that LLaMA lacks."""
        return any(key in self.family.defaults for key in self.family.keys.get(name, (name,)))

    def specify(self, config: Config, **rest: Any) -> Specification:
        fields, family = self.fields, self.family
        chosen = [
            names for key, names in family.bias_options.items() if fields.get(key, bool, False)
        ]
        return Specification(
            config=config,
            family=family,
            biases=frozenset(family.biases).union(*chosen),
            is_tied=fields.get("tie_word_embeddings", bool, False),
            activation=fields.choice(self.key("hidden_act"), ACTIVATIONS, family.activation),
            **rest,
        )

    def mamba(self, common: dict[str, Any]) -> Specification:
        fields, key = self.fields, "time_step_rank"
        is_given = fields.raw(key) not in (None, "auto")
        sizes = {"tap": fields.count("conv_kernel", 4), "state": fields.count("state_size", 16)}
        sizes["rank"] = fields.count(key) if is_given else math.ceil(self.d_model / 16)
        d_hidden = int(fields.positive("expand", 2) * self.d_model)
        config = Config(
            context=_RECURRENT_CONTEXT, d_hidden=d_hidden, heads=0, kv_heads=0, d_head=0, **common
        )
        return self.specify(config, state_space=sizes)

    def transformer(self, common: dict[str, Any]) -> Specification:
        fields, key = self.fields, self.key
        heads = fields.count(key("num_attention_heads"))
        d_head = fields.count(key("head_dim"), self.d_model // heads)
        full, sliding, context = self.ropes(d_head)
        window, slides = self.windows(context)
        experts = fields.count(key("num_local_experts")) if self.has("num_local_experts") else 0
        config = Config(
            context=context,
            d_hidden=fields.count(key("intermediate_size"), 4 * self.d_model),
            heads=heads,
            kv_heads=_config.kv_heads_of(fields, key("num_key_value_heads"), heads),
            d_head=d_head,
            window=window if all(slides) else None,
            rope_frequencies=full.frequencies if full else (),
            rope_interleaved=bool(full and full.interleaved),
            experts=experts,
            active_experts=experts
            and _config.active_experts_of(fields, "num_experts_per_tok", experts),
            **common,
        )
        options: dict[str, Any] = {}
        if self.has("query_pre_attn_scalar"):
            options["attention_scale"] = fields.positive("query_pre_attn_scalar") ** -0.5
            options["attention_cap"] = _config.cap_of(fields, "attn_logit_softcapping")
            options["logit_cap"] = _config.cap_of(fields, "final_logit_softcapping")
        if self.has("norm_topk_prob"):
            options["normalises_experts"] = fields.get("norm_topk_prob", bool)
        pattern = tuple((window, sliding) if each else (None, full) for each in slides)
        return self.specify(config, pattern=pattern, **options)

    def windows(self, context: int) -> tuple[int | None, list[bool]]:
        """The sliding window, and the repeating pattern of the layers that have it."""
        fields, rule = self.fields, self.family.windows
        types = fields.list_of("layer_types", str, [])
        if set(types) == {_FULL}:
            return None, [False]
        allowed = {None: set(), "all": {_SLIDING}}.get(rule, {_FULL, _SLIDING})  # type: ignore[arg-type]
        if types and (set(types) - allowed or len(types) != self.layers):
            choices = " or ".join(sorted(allowed)) or _FULL
            raise fields.error("layer_types", f"in this family each layer must have {choices}")
        if rule is None:
            # transformers applies these keys to the KV cache but not to the attention mask, so its
            # results depend on how a prompt is chunked.
            for key in ("sliding_window", "attention_chunk_size"):
                if fields.get(key, int, context) < context:
                    raise fields.error(key, "Quorem implements no window in this family")
            return None, [False]

        if types:
            slides = [each == _SLIDING for each in types]
        elif rule == "all":
            slides = [True]
        elif rule == "late":
            first = fields.get("max_window_layers", int)
            slides = [number >= first for number in range(min(self.layers, _config.MOST_LAYERS))]
        else:
            key = "sliding_window_pattern" if self.has("sliding_window_pattern") else ""
            slides = _config.every_nth_full(fields, key, rule, self.layers)
        is_off = self.has("use_sliding_window") and not fields.get("use_sliding_window", bool)
        if is_off or fields.raw("sliding_window") is None:
            return None, slides
        return fields.count("sliding_window"), slides

    def ropes(self, d_head: int) -> tuple[Rope | None, Rope | None, int]:
        """The RoPE of layers without a window and with one, and the context that they allow."""
        fields = self.fields
        context = fields.count(self.key("max_position_embeddings"))
        if self.family.positions not in ("rope", "interleaved"):
            return None, None, context
        base = fields.get(self.key("rope_theta"), float, 10000)
        scaling, parameters = fields.within("rope_scaling"), fields.within("rope_parameters")
        if not self.has("rope_local_base_freq"):
            given = scaling if fields.raw("rope_scaling") else parameters
            rope, context = self.rope(given, d_head, base, context)
            return rope, rope, context
        own = parameters.within(_FULL)
        if fields.raw("rope_scaling"):
            own = scaling.updated(own.entries() | scaling.entries())
        local_base = fields.get("rope_local_base_freq", float)
        full, far = self.rope(own, d_head, base, context)
        sliding, near = self.rope(parameters.within(_SLIDING), d_head, local_base, context)
        return full, sliding, min(far, near)

    def rotated(self, given: Fields, d_head: int) -> int:
        """How many of a head's features RoPE rotates."""
        fields, key = self.fields, "partial_rotary_factor"
        if self.has("rotary_dim"):
            return fields.count("rotary_dim")
        if self.has(key):
            return int(d_head * given.positive(key, fields.positive(self.key(key), 1)))
        fields.require({key: 1})
        given.require({key: 1})
        return d_head

    def rope(self, given: Fields, d_head: int, base: float, context: int) -> tuple[Rope, int]:
        """The RoPE that the parameters `given` describe, and the context that it allows."""
        fields = self.fields
        for key, value in given.entries().items():
            if isinstance(value, dict):
                raise given.error(key, "in this family Quorem implements one RoPE for all layers")
        key = "type" if given.raw("rope_type") is None else "rope_type"
        if self.family.gguf == "phi3":  # Its first releases had other names for LongRoPE.
            kind = given.choice(key, ["default", "longrope", "su", "yarn"], "default")
            kind = kind if kind == "default" else "longrope"
        else:
            kind = given.choice(key, ["default", "linear", "llama3", "yarn", "longrope"], "default")
        base = given.get("rope_theta", float, base)
        interleaved = self.family.positions == "interleaved"
        rope = _rope.plain(fields, self.rotated(given, d_head), d_head, base, interleaved)
        if kind == "default":
            return rope, context
        if kind == "linear":
            factor = given.positive("factor")
            return rope.divided(factor), _rope.stretched(context, factor)

        key = "original_max_position_embeddings"
        original = fields.count(key, given.count(key, context))
        if kind == "llama3":
            return _rope.llama3(rope, given, original), context
        factor = given.positive("factor", context / original)
        if kind == "yarn":
            rope = _rope.yarn(rope, given, "", base, factor, original)
            slopes = [given.get(key, float, 0) for key in ("mscale", "mscale_all_dim")]
            above, below = slopes if all(slopes) else (1, 0)
            magnitude = _rope.yarn_magnitude(factor, above) / _rope.yarn_magnitude(factor, below)
            context = max(context, _rope.stretched(original, factor))
        else:
            pairs = len(rope.frequencies)
            short, long = (_divisors(given, f"{each}_factor", pairs) for each in ("short", "long"))
            rope = _rope.long_rope(rope, short, long, original)
            magnitude = math.sqrt(1 + math.log(max(factor, 1), max(original, 2)))
        return replace(rope, magnitude=given.positive("attention_factor", magnitude)), context


def _divisors(fields: Fields, key: str, count: int) -> NDArray[np.float64]:
    values = fields.get(key, list)
    if len(values) != count or not all(type(v) in (int, float) and 0 < v < 1e30 for v in values):
        raise fields.error(key, f"expected {count} positive numbers")
    return np.asarray(values, np.float64)
