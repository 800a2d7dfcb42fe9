"""Tiny random models of each family. It imports nothing of Quorem's, so the peers can use it."""

import zlib

import numpy as np

VOCAB = 307
TOKENS = np.random.default_rng(1).integers(0, VOCAB, 40).tolist()
#: LongRoPE's original context. A text of this many tokens is also read by itself.
EARLY = 16

_ENDS = {"vocab_size": VOCAB, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
_SIZES = _ENDS | {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_DENSE = _SIZES | {"intermediate_size": 96, "max_position_embeddings": 256}
_LLAMA = _DENSE | {"num_key_value_heads": 2, "rms_norm_eps": 0.01, "rope_theta": 500.0}
_GEMMA = _LLAMA | {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 7}
_GEMMA3 = _GEMMA | {"model_type": "gemma3_text", "num_hidden_layers": 6}
_FALCON = _SIZES | {"model_type": "falcon", "layer_norm_epsilon": 0.01}
_NEOX = _DENSE | {"model_type": "gpt_neox", "layer_norm_eps": 0.01, "rotary_pct": 0.5}
_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
_LONG = {"type": "longrope", "short_factor": [1, 1.1, 1.2, 1.3, 1.5, 2]}
_LONG["long_factor"] = [1.5, 2, 3, 4, 6, 8]

#: The config.json of those that llama.cpp's converter and llama.cpp itself also take.
IN_GGUF = {
    "llama-biases": _LLAMA | {"model_type": "llama", "attention_bias": True, "mlp_bias": True},
    "mixtral": _LLAMA | {"model_type": "mixtral", "num_local_experts": 5, "num_experts_per_tok": 2},
    "qwen2-yarn": _LLAMA | {"model_type": "qwen2", "rope_scaling": _YARN},
    "qwen3": _LLAMA | {"model_type": "qwen3", "head_dim": 32, "tie_word_embeddings": True},
    "qwen3_moe": _LLAMA
    | {"model_type": "qwen3_moe", "head_dim": 32, "moe_intermediate_size": 32}
    | {"num_experts": 11, "num_experts_per_tok": 3, "norm_topk_prob": True},
    "gemma2": _GEMMA
    | {"model_type": "gemma2", "num_hidden_layers": 3}
    | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3": _GEMMA3 | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    "phi": _DENSE
    | {"model_type": "phi", "intermediate_size": 256, "layer_norm_eps": 0.01}
    | {"partial_rotary_factor": 0.25},
    "phi3-longrope": _LLAMA
    | {"model_type": "phi3", "partial_rotary_factor": 0.75, "rope_scaling": _LONG}
    | {"original_max_position_embeddings": EARLY},
    "falcon-7b": _FALCON | {"num_kv_heads": 1},
    "falcon-40b": _FALCON | {"new_decoder_architecture": True, "num_kv_heads": 2},
    "gpt_neox": _NEOX,
    "gpt_neox-sequential": _NEOX | {"use_parallel_residual": False},
    "bloom": _ENDS
    | {"model_type": "bloom", "hidden_size": 96, "n_layer": 2, "n_head": 6}
    | {"layer_norm_epsilon": 0.01},
    "starcoder2": _DENSE
    | {"model_type": "starcoder2", "num_key_value_heads": 2, "norm_epsilon": 0.01},
    "mamba": _ENDS
    | {"model_type": "mamba", "hidden_size": 64, "num_hidden_layers": 2, "state_size": 8}
    | {"time_step_rank": 5, "layer_norm_epsilon": 0.01},
}
CONFIGS = IN_GGUF | {
    "gptj": _ENDS
    | {"model_type": "gptj", "n_embd": 64, "n_layer": 2, "n_head": 4, "rotary_dim": 6}
    | {"n_positions": 256, "layer_norm_epsilon": 1e-5},
    "qwen2-windows": _LLAMA
    | {"model_type": "qwen2", "use_sliding_window": True, "sliding_window": 7}
    | {"max_window_layers": 1}
    | {"rope_scaling": _YARN | {"truncate": False, "beta_fast": 4, "attention_factor": 1.3}},
    "qwen3_moe-unnormalised": IN_GGUF["qwen3_moe"] | {"norm_topk_prob": False},
    "phi3-window": _LLAMA | {"model_type": "phi3", "sliding_window": 7},
    "falcon-sequential": _FALCON | {"multi_query": False, "parallel_attn": False, "bias": True},
    "falcon-alibi": _FALCON
    | {"multi_query": False, "parallel_attn": False, "bias": True, "alibi": True}
    | {"hidden_size": 96, "num_attention_heads": 12},
    "gemma3-images": {
        "model_type": "gemma3",
        "text_config": _GEMMA3
        | {"num_hidden_layers": 2, "sliding_window_pattern": 2, "query_pre_attn_scalar": 20}
        | {"rope_local_base_freq": 50.0},
        "vision_config": {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 0}
        | {"num_attention_heads": 1, "image_size": 4, "patch_size": 2, "vision_use_head": False},
        "mm_tokens_per_image": 1,
    },
}


def weights_of(shapes):
    weights = {}
    for name, shape in shapes.items():
        values = 0.15 * np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape)
        is_gain = len(shape) == 1 and name.endswith("weight")
        weights[name] = (values + is_gain).astype(np.float32)
    return weights


def sample(logits):
    """The few logits of each token that are recorded."""
    return np.asarray(logits)[:, 5::101]
