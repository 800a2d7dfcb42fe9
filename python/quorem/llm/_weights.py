"""The weights that each architecture must have, and what each kind of file calls them."""

from typing import NamedTuple

import quorem as qm
from quorem.llm._config import Config

#: Weights by their GGUF names. A matrix's roles (axis names) tell its inputs from its outputs.
Weights = dict[str, qm.Tensor]


class _Weight(NamedTuple):
    gguf: str
    transformers: str
    axes: tuple[str, ...]


def _weight(gguf: str, transformers: str, *axes: str) -> _Weight:
    return _Weight(f"{gguf}.weight", f"{transformers}.weight", axes)


def _with_bias(gguf: str, transformers: str, *axes: str) -> tuple[_Weight, _Weight]:
    bias = _Weight(f"{gguf}.bias", f"{transformers}.bias", axes[:1])
    return _weight(gguf, transformers, *axes), bias


_OUTPUT = _weight("output", "lm_head", "vocab", "d_model")

_LLAMA = [
    _weight("token_embd", "embed_tokens", "vocab", "d_model"),
    _weight("output_norm", "norm", "d_model"),
]
_LLAMA_LAYER = [
    _weight("attn_norm", "input_layernorm", "d_model"),
    _weight("attn_q", "self_attn.q_proj", "(kv g d)", "d_model"),
    _weight("attn_k", "self_attn.k_proj", "(kv d)", "d_model"),
    _weight("attn_v", "self_attn.v_proj", "(kv d)", "d_model"),
    _weight("attn_output", "self_attn.o_proj", "d_model", "(kv g d)"),
    _weight("ffn_norm", "post_attention_layernorm", "d_model"),
    _weight("ffn_gate", "mlp.gate_proj", "d_hidden", "d_model"),
    _weight("ffn_up", "mlp.up_proj", "d_hidden", "d_model"),
    _weight("ffn_down", "mlp.down_proj", "d_model", "d_hidden"),
]

_GPT2 = [
    _weight("token_embd", "wte", "vocab", "d_model"),
    _weight("position_embd", "wpe", "context", "d_model"),
    *_with_bias("output_norm", "ln_f", "d_model"),
]
_GPT2_LAYER = [
    *_with_bias("attn_norm", "ln_1", "d_model"),
    *_with_bias("attn_qkv", "attn.c_attn", "(qkv kv d)", "d_model"),
    *_with_bias("attn_output", "attn.c_proj", "d_model", "(kv g d)"),
    *_with_bias("ffn_norm", "ln_2", "d_model"),
    *_with_bias("ffn_up", "mlp.c_fc", "d_hidden", "d_model"),
    *_with_bias("ffn_down", "mlp.c_proj", "d_model", "d_hidden"),
]

#: RoPE tables and attention masks that some checkpoints store. They follow from the Config.
_DERIVED = ["rope_freqs.weight", "*.rotary_emb.inv_freq", "*.attn.bias", "*.attn.masked_bias"]


def read(checkpoint: qm.Checkpoint, config: Config, tied: bool) -> tuple[Weights, list[Weights]]:
    """The weights outside the layers, and each layer's.

    If `tied`, the embedding and the output's matrix may be stored once, under either name.
    """
    is_gguf, is_gpt2 = checkpoint.format == "gguf", config.architecture == "gpt2"
    outer, layer = (_GPT2, _GPT2_LAYER) if is_gpt2 else (_LLAMA, _LLAMA_LAYER)
    if is_gguf:
        root, layers = "", "blk"
    else:
        root, layers = ("transformer.", "h") if is_gpt2 else ("model.", "layers")
        # A model that was saved without its head has no such prefix.
        if any(weight.transformers in checkpoint for weight in outer):
            root = ""

    def named(weights: list[_Weight], prefix: str) -> dict[str, _Weight]:
        return {prefix + (each.gguf if is_gguf else each.transformers): each for each in weights}

    # Cap the layer count, so that a corrupt one cannot list missing weights without end.
    count = min(config.layers, len(checkpoint) + 1)
    output = named([_OUTPUT], "")
    groups = [named(outer, root) | output]
    groups += [named(layer, f"{root}{layers}.{number}.") for number in range(count)]
    # transformers keeps the matrices of GPT-2's layers as (inputs, outputs).
    turned = set().union(*groups[1:]) if is_gpt2 and not is_gguf else set()

    spare = named(outer[:1], root) if _OUTPUT.transformers in checkpoint else output
    found = checkpoint.expect(
        {
            name: " ".join(weight.axes[::-1] if name in turned else weight.axes) + ": float"
            for group in groups
            for name, weight in group.items()
        },
        sizes={"vocab": config.vocab, "context": config.context, "qkv": 3}
        | {"d_model": config.d_model, "d_hidden": config.d_hidden}
        | {"kv": config.kv_heads, "g": config.heads // config.kv_heads, "d": config.d_head},
        optional=list(spare) if tied else [],
        ignore=_DERIVED,
    )
    first, *rest = (
        {weight.gguf: found[name] for name, weight in group.items() if name in found}
        for group in groups
    )
    if "token_embd.weight" not in first:
        first["token_embd.weight"] = first["output.weight"]
    first.setdefault("output.weight", first["token_embd.weight"])
    return first, rest
