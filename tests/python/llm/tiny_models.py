"""Tiny models with random weights, their files, and their forward passes in NumPy's float64."""

import json
import zlib

import numpy as np
from safetensors.numpy import save_file

from bench.models import convert

VOCAB = 307
#: More than one chunk of a prompt.
CONTEXT = 331
LLAMA = {
    "model_type": "llama",
    "vocab_size": VOCAB,
    "max_position_embeddings": CONTEXT,
    "num_hidden_layers": 3,
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "rms_norm_eps": 0.01,
    "rope_theta": 500,
    "tie_word_embeddings": True,
    "eos_token_id": 1,
}
MISTRAL = LLAMA | {"model_type": "mistral", "sliding_window": 7, "tie_word_embeddings": False}
GPT2 = {
    "model_type": "gpt2",
    "vocab_size": VOCAB,
    "n_positions": CONTEXT,
    "n_layer": 2,
    "n_embd": 36,
    "n_head": 3,
    "layer_norm_epsilon": 0.01,
    "eos_token_id": 1,
}
CHAT_TEMPLATE = (
    "{{ bos_token }}{{ tools | tojson if tools }}{% for m in messages %}{{ m.role }}:"
    "{{ ' ' + m.content.strip() }}{{ m.tool_calls | tojson if m.tool_calls }}{{ eos_token }}"
    "{% endfor %}assistant:"
)
TOKENS = np.random.default_rng(0).integers(0, VOCAB, CONTEXT).tolist()


def _gpt2_shapes(config):
    width = config["n_embd"]
    layer = {"ln_1": (width,), "ln_2": (width,)}
    layer |= {"attn.c_attn": (width, 3 * width), "attn.c_proj": (width, width)}
    layer |= {"mlp.c_fc": (width, 4 * width), "mlp.c_proj": (4 * width, width)}
    parts = {f"h.{n}.{name}": s for n in range(config["n_layer"]) for name, s in layer.items()}
    shapes = {"wte.weight": (VOCAB, width), "wpe.weight": (CONTEXT, width)}
    for name, shape in (parts | {"ln_f": (width,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return shapes


def weights_of(config):
    shapes = (_gpt2_shapes if config["model_type"] == "gpt2" else convert.llama_shapes)(config)
    weights = {}
    for name, shape in shapes.items():
        values = 0.15 * np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape)
        is_gain = len(shape) == 1 and name.endswith("weight")
        weights[name] = (values + is_gain).astype(np.float32)
    return weights


def write_folder(folder, config, weights=None):
    (folder / "config.json").write_text(json.dumps(config))
    save_file(weights or weights_of(config), folder / "model.safetensors")
    return folder


def write_gguf(folder, config, weights=None, metadata=None, matrices="F32"):
    metadata = convert.made_up_vocabulary(VOCAB) | (metadata or {})
    tensors = (weights or weights_of(config)).items()
    convert.write_gguf(folder / "model.gguf", config, tensors, metadata, matrices)
    return folder / "model.gguf"


def _attention(q, k, v, window=None):
    """Each is (tokens, heads, features). One query and one head at a time."""
    mixed = np.empty_like(q)
    for token, head in np.ndindex(q.shape[:2]):
        seen = slice(max(0, token + 1 - window) if window else 0, token + 1)
        shared = head // (q.shape[1] // k.shape[1])
        weights = np.exp(k[seen, shared] @ q[token, head] / np.sqrt(q.shape[2]))
        mixed[token, head] = weights @ v[seen, shared] / weights.sum()
    return mixed.reshape(len(q), -1)


def _llama(config, w, tokens, slowing):
    size = config["head_dim"]
    speeds = config["rope_theta"] ** (-2 * np.arange(size // 2) / size) / slowing
    turns = np.exp(1j * np.arange(len(tokens))[:, None, None] * speeds)

    def rotate(x):
        turned = (x[..., : size // 2] + 1j * x[..., size // 2 :]) * turns
        return np.concatenate([turned.real, turned.imag], -1)

    def norm(x, name):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + config["rms_norm_eps"]) * w[name]

    x = w["model.embed_tokens.weight"][tokens]
    for number in range(config["num_hidden_layers"]):
        at = f"model.layers.{number}."
        h = norm(x, f"{at}input_layernorm.weight")
        q, k, v = (
            (h @ w[f"{at}self_attn.{part}_proj.weight"].T).reshape(len(x), -1, size)
            for part in "qkv"
        )
        mixed = _attention(rotate(q), rotate(k), v, config.get("sliding_window"))
        x = x + mixed @ w[f"{at}self_attn.o_proj.weight"].T
        h = norm(x, f"{at}post_attention_layernorm.weight")
        gate, up = (h @ w[f"{at}mlp.{part}_proj.weight"].T for part in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w[f"{at}mlp.down_proj.weight"].T
    return norm(x, "model.norm.weight") @ w.get("lm_head.weight", w["model.embed_tokens.weight"]).T


def _gpt2(config, w, tokens):
    def norm(x, name):
        spread = np.sqrt(x.var(-1, keepdims=True) + config["layer_norm_epsilon"])
        return (x - x.mean(-1, keepdims=True)) / spread * w[f"{name}.weight"] + w[f"{name}.bias"]

    def affine(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    x = w["wte.weight"][tokens] + w["wpe.weight"][: len(tokens)]
    for number in range(config["n_layer"]):
        at = f"h.{number}."
        parts = np.split(affine(norm(x, f"{at}ln_1"), f"{at}attn.c_attn"), 3, -1)
        mixed = _attention(*(part.reshape(len(x), config["n_head"], -1) for part in parts))
        x = x + affine(mixed, f"{at}attn.c_proj")
        h = affine(norm(x, f"{at}ln_2"), f"{at}mlp.c_fc")
        h = h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
        x = x + affine(h, f"{at}mlp.c_proj")
    return norm(x, "ln_f") @ w["wte.weight"].T


def logits_of(config, tokens, weights=None, slowing=1):
    """`slowing` divides RoPE's frequencies."""
    w = {name: array.astype(np.float64) for name, array in (weights or weights_of(config)).items()}
    is_gpt2 = config["model_type"] == "gpt2"
    return _gpt2(config, w, tokens) if is_gpt2 else _llama(config, w, tokens, slowing)
