"""Each family of models, declared as its differences from LLaMA.

Weights go by their GGUF names, and a layer has the blocks whose weights it lists.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from quorem.llm._fields import Fields

#: transformers' name for each of a family's weights, without `.weight` or `.bias`.
Names = Mapping[str, str]

_QKV = ("attn_q", "attn_k", "attn_v")
_ATTENTION = (*_QKV, "attn_qkv", "attn_output")
_FFN = ("ffn_gate", "ffn_up", "ffn_down")

_ENDS = {"token_embd": "embed_tokens", "output_norm": "norm"}
_PROJECTIONS = {f"attn_{part}": f"self_attn.{part}_proj" for part in "qkv"}
_PROJECTIONS |= {"attn_output": "self_attn.o_proj"}
_NORMS = {"attn_norm": "input_layernorm", "ffn_norm": "post_attention_layernorm"}
_HEAD_NORMS = {"attn_q_norm": "self_attn.q_norm", "attn_k_norm": "self_attn.k_norm"}
_GATED = {f"ffn_{part}": f"mlp.{part}_proj" for part in ("gate", "up", "down")}
_MEGATRON_FFN = {"ffn_up": "mlp.dense_h_to_4h", "ffn_down": "mlp.dense_4h_to_h"}
_MEGATRON = {"attn_qkv": "self_attention.query_key_value", "attn_output": "self_attention.dense"}
_MEGATRON |= _MEGATRON_FFN


@dataclass(frozen=True, kw_only=True)
class Family:
    #: `general.architecture`.
    gguf: str
    #: transformers' values for what config.json leaves out.
    defaults: Mapping[str, Any]
    #: The keys that config.json may have in place of one of LLaMA's. The first that is set counts.
    keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: The options that are not implemented, each with the value that turns it off.
    off: Mapping[str, object] = field(default_factory=dict)
    #: Gives the variant of the family that a config.json chooses.
    variant: Callable[["Family", Fields], "Family"] | None = None

    #: What transformers' names may start with, and what comes before a layer's number.
    roots: tuple[str, ...] = ("model.",)
    stack: str = "layers"
    ends: Names = field(default_factory=_ENDS.copy)
    heads: tuple[str, ...] = ("lm_head",)
    layer: Names = field(default_factory=(_NORMS | _PROJECTIONS | _GATED).copy)
    #: The names that GGUF gives to other weights in this family.
    renamed_in_gguf: Names = field(default_factory=dict)
    #: The linear layers that always have a bias, and those that have one if an option says so.
    biases: tuple[str, ...] = ()
    bias_options: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: Whether transformers keeps a layer's matrices as (inputs, outputs).
    transposed: bool = False
    #: Whether transformers keeps each head's queries, keys and values together in `attn_qkv`.
    qkv_by_head: bool = False

    #: "rms+1" is RMSNorm whose gain transformers stores less one.
    norm: Literal["rms", "rms+1", "layer"] = "rms"
    activation: str = "silu"
    #: Whether attention and the feed-forward block both read the layer's input.
    parallel: bool = False
    #: "rope" pairs a feature from each half of a head, and "interleaved" pairs neighbours.
    #: "rounded alibi" is Falcon's, whose biases are bfloat16s and are scaled as the scores are.
    positions: Literal["rope", "interleaved", "alibi", "rounded alibi"] | None = "rope"
    #: Which layers have a sliding window: "all", the "late" ones, or all but the last of every n.
    windows: Literal["all", "late"] | int | None = None
    #: Whether embeddings are multiplied by the square root of their size.
    scales_embeddings: bool = False


def _sizes(vocab: int, context: int, layers: int, d_model: int, heads: int, **rest: Any) -> Any:
    sizes = {"vocab_size": vocab, "max_position_embeddings": context, "num_hidden_layers": layers}
    return sizes | {"hidden_size": d_model, "num_attention_heads": heads} | rest


def _more(family: Family, **defaults: Any) -> dict[str, Any]:
    return {**family.defaults, **defaults}


_LLAMA = Family(
    gguf="llama",
    defaults=_sizes(32000, 2048, 32, 4096, 32, intermediate_size=11008, rms_norm_eps=1e-6),
    bias_options={"attention_bias": _ATTENTION, "mlp_bias": _FFN},
    off={"rope_interleaved": False},
)

_MISTRAL = Family(
    gguf="llama",
    defaults=_sizes(32000, 131072, 32, 4096, 32, intermediate_size=14336, rms_norm_eps=1e-6)
    | {"num_key_value_heads": 8, "sliding_window": 4096},
    off={"rope_interleaved": False, "attention_bias": False, "mlp_bias": False},
    windows="all",
)

_MIXTRAL = replace(
    _MISTRAL,
    defaults=_more(_MISTRAL, rms_norm_eps=1e-5, rope_theta=1e6, sliding_window=None)
    | {"num_local_experts": 8, "num_experts_per_tok": 2},
    keys={"num_local_experts": ("num_experts", "num_local_experts")},
    layer=_NORMS
    | _PROJECTIONS
    | {"ffn_gate_inp": "block_sparse_moe.gate", "ffn_gate_exps": "block_sparse_moe.experts.{}.w1"}
    | {"ffn_up_exps": "block_sparse_moe.experts.{}.w3"}
    | {"ffn_down_exps": "block_sparse_moe.experts.{}.w2"},
)

_QWEN2 = Family(
    gguf="qwen2",
    defaults=_sizes(151936, 32768, 32, 4096, 32, intermediate_size=22016, rms_norm_eps=1e-6)
    | {"num_key_value_heads": 32, "use_sliding_window": False, "sliding_window": 4096}
    | {"max_window_layers": 28},
    biases=_QKV,
    windows="late",
)

_QWEN3 = replace(
    _QWEN2,
    gguf="qwen3",
    defaults=_more(_QWEN2, head_dim=128),
    layer=_NORMS | _PROJECTIONS | _HEAD_NORMS | _GATED,
    biases=(),
    bias_options={"attention_bias": _ATTENTION},
)

_QWEN3_MOE = replace(
    _QWEN3,
    gguf="qwen3moe",
    defaults=_sizes(151936, 32768, 24, 2048, 32, moe_intermediate_size=768, rms_norm_eps=1e-6)
    | {"num_key_value_heads": 4, "use_sliding_window": False, "sliding_window": 4096}
    | {"num_local_experts": 128, "num_experts_per_tok": 8, "norm_topk_prob": False},
    keys={**_MIXTRAL.keys, "intermediate_size": ("moe_intermediate_size",)},
    off={"decoder_sparse_step": 1, "mlp_only_layers": []},
    layer=_NORMS
    | _PROJECTIONS
    | _HEAD_NORMS
    | {f"ffn_{part}_exps": f"mlp.experts.{{}}.{part}_proj" for part in ("gate", "up", "down")}
    | {"ffn_gate_inp": "mlp.gate"},
    windows="all",
)

_GEMMA2 = Family(
    gguf="gemma2",
    defaults=_sizes(256000, 8192, 26, 2304, 8, intermediate_size=9216, rms_norm_eps=1e-6)
    | {"num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256}
    | {"sliding_window": 4096, "tie_word_embeddings": True}
    | {"attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0},
    keys={"hidden_act": ("hidden_activation",)},
    off={"use_bidirectional_attention": False},
    layer=_PROJECTIONS
    | _GATED
    | {"attn_norm": "input_layernorm", "post_attention_norm": "post_attention_layernorm"}
    | {"ffn_norm": "pre_feedforward_layernorm", "post_ffw_norm": "post_feedforward_layernorm"},
    bias_options={"attention_bias": _ATTENTION},
    norm="rms+1",
    activation="gelu_pytorch_tanh",
    windows=2,
    scales_embeddings=True,
)

_GEMMA3 = replace(
    _GEMMA2,
    gguf="gemma3",
    defaults=_more(_GEMMA2, vocab_size=262208, max_position_embeddings=131072, rope_theta=1e6)
    | {"rope_local_base_freq": 1e4, "sliding_window_pattern": 6}
    | {"attn_logit_softcapping": None, "final_logit_softcapping": None},
    off={"use_bidirectional_attention": False, "attn_logit_softcapping": None},
    # The last two are those of a model that also reads images.
    roots=("model.", "language_model.model.", "model.language_model."),
    layer={**_GEMMA2.layer, **_HEAD_NORMS},
    windows=6,
)

_PHI = Family(
    gguf="phi2",
    defaults=_sizes(51200, 2048, 24, 2048, 32, intermediate_size=8192, partial_rotary_factor=0.5),
    keys={"rms_norm_eps": ("layer_norm_eps",)},
    off={"qk_layernorm": False},
    ends=_ENDS | {"output_norm": "final_layernorm"},
    layer=_PROJECTIONS
    | {"attn_norm": "input_layernorm", "attn_output": "self_attn.dense"}
    | {"ffn_up": "mlp.fc1", "ffn_down": "mlp.fc2"},
    biases=(*_ATTENTION, *_FFN, "output"),
    norm="layer",
    activation="gelu_new",
    parallel=True,
)

_PHI3 = Family(
    gguf="phi3",
    defaults=_sizes(32064, 4096, 32, 3072, 32, intermediate_size=8192, partial_rotary_factor=1.0)
    | {"original_max_position_embeddings": 4096},
    layer=_NORMS
    | {"attn_qkv": "self_attn.qkv_proj", "attn_output": "self_attn.o_proj"}
    | {"ffn_gate_up": "mlp.gate_up_proj", "ffn_down": "mlp.down_proj"},
    renamed_in_gguf={"ffn_gate_up": "ffn_up"},
    windows="all",
)

_STARCODER2 = Family(
    gguf="starcoder2",
    defaults=_sizes(49152, 4096, 30, 3072, 24, intermediate_size=12288, num_key_value_heads=2)
    | {"use_bias": True, "tie_word_embeddings": True},
    keys={"rms_norm_eps": ("norm_epsilon",)},
    layer=_NORMS | _PROJECTIONS | {"ffn_up": "mlp.c_fc", "ffn_down": "mlp.c_proj"},
    bias_options={"use_bias": _ATTENTION + _FFN},
    norm="layer",
    activation="gelu_pytorch_tanh",
    windows="all",
)

# transformers also accepts LLaMA's names for these sizes, and prefers them.
_GPT2_KEYS = {
    "max_position_embeddings": ("max_position_embeddings", "n_positions"),
    "num_hidden_layers": ("num_hidden_layers", "n_layer"),
    "hidden_size": ("hidden_size", "n_embd"),
    "num_attention_heads": ("num_attention_heads", "n_head"),
    "intermediate_size": ("n_inner",),
    "hidden_act": ("activation_function",),
    "rms_norm_eps": ("layer_norm_epsilon",),
    "num_key_value_heads": (),
    "head_dim": (),
}

_GPT2 = Family(
    gguf="gpt2",
    defaults={"vocab_size": 50257, "n_positions": 1024, "n_layer": 12, "n_embd": 768, "n_head": 12}
    | {"tie_word_embeddings": True},
    keys=_GPT2_KEYS,
    off={"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False}
    | {"add_cross_attention": False},
    roots=("transformer.",),
    stack="h",
    ends={"token_embd": "wte", "position_embd": "wpe", "output_norm": "ln_f"},
    layer={"attn_norm": "ln_1", "attn_qkv": "attn.c_attn", "attn_output": "attn.c_proj"}
    | {"ffn_norm": "ln_2", "ffn_up": "mlp.c_fc", "ffn_down": "mlp.c_proj"},
    biases=_ATTENTION + _FFN,
    transposed=True,
    norm="layer",
    activation="gelu_new",
    positions=None,
)

_GPTJ = Family(
    gguf="gptj",
    defaults={"vocab_size": 50400, "n_positions": 2048, "n_layer": 28, "n_embd": 4096, "n_head": 16}
    | {"rotary_dim": 64},
    keys=_GPT2_KEYS,
    off={"rope_scaling": None, "rope_parameters": None, "rope_theta": 10000},
    roots=("transformer.",),
    stack="h",
    ends={"token_embd": "wte", "output_norm": "ln_f"},
    layer={f"attn_{part}": f"attn.{part}_proj" for part in "qkv"}
    | {"attn_norm": "ln_1", "attn_output": "attn.out_proj"}
    | {"ffn_up": "mlp.fc_in", "ffn_down": "mlp.fc_out"},
    biases=(*_FFN, "output"),
    norm="layer",
    activation="gelu_new",
    parallel=True,
    positions="interleaved",
)


def _gpt_neox(family: Family, fields: Fields) -> Family:
    return replace(family, parallel=fields.get("use_parallel_residual", bool, True))


_GPT_NEOX = Family(
    gguf="gptneox",
    defaults=_sizes(50432, 2048, 44, 6144, 64, intermediate_size=24576, rotary_pct=0.25)
    | {"attention_bias": True},
    keys={"rms_norm_eps": ("layer_norm_eps",), "num_key_value_heads": (), "head_dim": ()}
    | {"partial_rotary_factor": ("rotary_pct",), "rope_theta": ("rotary_emb_base",)},
    variant=_gpt_neox,
    roots=("gpt_neox.",),
    ends={"token_embd": "embed_in", "output_norm": "final_layer_norm"},
    heads=("embed_out", "lm_head"),
    layer=_NORMS
    | _MEGATRON_FFN
    | {"attn_qkv": "attention.query_key_value", "attn_output": "attention.dense"},
    biases=_FFN,
    bias_options={"attention_bias": _ATTENTION},
    qkv_by_head=True,
    norm="layer",
    activation="gelu",
    parallel=True,
)

_BLOOM = Family(
    gguf="bloom",
    defaults={"vocab_size": 250880, "seq_length": 2048, "n_layer": 2, "hidden_size": 64}
    | {"n_head": 8, "tie_word_embeddings": True},
    keys=_GPT2_KEYS
    | {"max_position_embeddings": ("seq_length",), "hidden_size": ("n_embed", "hidden_size")}
    | {"intermediate_size": (), "hidden_act": ()},
    off={"apply_residual_connection_post_layernorm": False},
    roots=("transformer.",),
    stack="h",
    ends={"token_embd": "word_embeddings", "token_embd_norm": "word_embeddings_layernorm"}
    | {"output_norm": "ln_f"},
    layer=_NORMS | _MEGATRON,
    biases=_ATTENTION + _FFN,
    qkv_by_head=True,
    norm="layer",
    activation="gelu_new",
    positions="alibi",
)


def with_two_norms(falcon: Family) -> Family:
    """Falcon-40B's layer, whose attention and feed-forward block each have a norm."""
    layer = {"attn_norm": "ln_attn", "ffn_norm": "ln_mlp"} | _MEGATRON
    renamed = {"attn_norm": "attn_norm_2", "ffn_norm": "attn_norm"}
    return replace(falcon, layer=layer, renamed_in_gguf=renamed)


def _falcon(family: Family, fields: Fields) -> Family:
    if fields.get("alibi", bool, False):
        family = replace(family, positions="rounded alibi")
    if fields.get("new_decoder_architecture", bool, False):
        fields.require({"parallel_attn": True})
        has_two = fields.choice("num_ln_in_parallel_attn", [1, 2], 2) == 2
        return with_two_norms(family) if has_two else family
    if fields.get("multi_query", bool, True):
        keys = {**family.keys, "num_key_value_heads": ("shared_heads",)}
        family = replace(family, keys=keys, defaults=_more(family, shared_heads=1))
    if fields.get("parallel_attn", bool, True):
        return family
    return replace(family, layer=_NORMS | _MEGATRON, parallel=False)


_FALCON = Family(
    gguf="falcon",
    defaults=_sizes(65024, 2048, 32, 4544, 71, tie_word_embeddings=True),
    keys={"hidden_size": ("n_embed", "hidden_size"), "num_key_value_heads": ("num_kv_heads",)}
    | {"intermediate_size": ("ffn_hidden_size",), "hidden_act": ("activation",)}
    | {"rms_norm_eps": ("layer_norm_epsilon",), "head_dim": ()},
    variant=_falcon,
    roots=("transformer.",),
    stack="h",
    ends={"token_embd": "word_embeddings", "output_norm": "ln_f"},
    layer={"attn_norm": "input_layernorm"} | _MEGATRON,
    bias_options={"bias": _ATTENTION + _FFN},
    qkv_by_head=True,
    norm="layer",
    activation="gelu",
    parallel=True,
)

_MAMBA = Family(
    gguf="mamba",
    defaults={"vocab_size": 50280, "num_hidden_layers": 32, "hidden_size": 768}
    | {"use_conv_bias": True, "tie_word_embeddings": True},
    keys={"rms_norm_eps": ("layer_norm_epsilon",)},
    roots=("backbone.",),
    ends={"token_embd": "embeddings", "output_norm": "norm_f"},
    layer={f"ssm_{part}": f"mixer.{part}_proj" for part in ("in", "x", "dt", "out")}
    | {"attn_norm": "norm", "ssm_conv1d": "mixer.conv1d"}
    | {"ssm_a": "mixer.A_log", "ssm_d": "mixer.D"},
    biases=("ssm_dt",),
    bias_options={"use_bias": ("ssm_in", "ssm_out"), "use_conv_bias": ("ssm_conv1d",)},
    positions=None,
)

#: By transformers' `model_type`. Of those that share a name in GGUF, a file is of the first.
FAMILIES = {
    "llama": _LLAMA,
    "mistral": _MISTRAL,
    "mixtral": _MIXTRAL,
    "gpt2": _GPT2,
    "qwen2": _QWEN2,
    "qwen3": _QWEN3,
    "qwen3_moe": _QWEN3_MOE,
    "gemma2": _GEMMA2,
    "gemma3_text": _GEMMA3,
    "phi": _PHI,
    "phi3": _PHI3,
    "falcon": _FALCON,
    "gptj": _GPTJ,
    "gpt_neox": _GPT_NEOX,
    "bloom": _BLOOM,
    "starcoder2": _STARCODER2,
    "mamba": _MAMBA,
}
