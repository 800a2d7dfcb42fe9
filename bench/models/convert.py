"""Writes a model of transformers as GGUF, with the `gguf` package. The tests use this too."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Json = Mapping[str, Any]
_Tensors = Iterable[tuple[str, NDArray[Any]]]
#: GGUF's name for each `model_type` that has another there.
_ARCHITECTURES = {"mistral": "llama", "mixtral": "llama", "qwen3_moe": "qwen3moe", "phi": "phi2"}
_ARCHITECTURES |= {"gemma3_text": "gemma3", "gpt_neox": "gptneox"}
_NEVER_QUANTISED = ("position_embd", "ffn_gate_inp", "ssm_conv1d", "ssm_a")


def llama_shapes(config: Json) -> dict[str, tuple[int, ...]]:
    """The weights of a LLaMA, a Mistral or a Mixtral, as transformers names them."""
    width, hidden = config["hidden_size"], config["intermediate_size"]
    queries = config["num_attention_heads"] * config["head_dim"]
    keys = config["num_key_value_heads"] * config["head_dim"]
    layer = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "post_attention_layernorm": (width,),
    }
    up, down = (hidden, width), (width, hidden)
    if experts := config.get("num_local_experts"):
        layer["block_sparse_moe.gate"] = (experts, width)
        for expert, (at, shape) in itertools.product(range(experts), enumerate([up, down, up], 1)):
            layer[f"block_sparse_moe.experts.{expert}.w{at}"] = shape
    else:
        layer |= {"mlp.gate_proj": up, "mlp.up_proj": up, "mlp.down_proj": down}
    shapes = {"model.embed_tokens": (config["vocab_size"], width), "model.norm": (width,)}
    for number in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{number}.{name}": shape for name, shape in layer.items()}
    if not config["tie_word_embeddings"]:
        shapes["lm_head"] = shapes["model.embed_tokens"]
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def made_up_vocabulary(size: int) -> dict[str, Any]:
    """Metadata for a byte-level tokenizer: two special tokens, each byte, and pairs of bytes."""
    letters = [chr(code) for code in (*range(33, 127), *range(161, 173), *range(174, 324))]
    pairs = list(
        itertools.islice(itertools.product(letters[64:] + letters[:64], repeat=2), size - 258)
    )
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": ["<s>", "</s>", *letters, *map("".join, pairs)],
        "tokenizer.ggml.token_type": [3, 3] + [1] * (size - 2),
        "tokenizer.ggml.merges": list(map(" ".join, pairs)),
        "tokenizer.ggml.bos_token_id": 0,
        "tokenizer.ggml.eos_token_id": 1,
    }


def vocabulary_in(folder: Path, pre_tokenizer: str) -> dict[str, Any]:
    """Metadata for the byte-level tokenizer of a model of transformers."""
    tokenizer, options, config = (
        json.loads((folder / f"{name}.json").read_bytes())
        for name in ("tokenizer", "tokenizer_config", "config")
    )
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": pre_tokenizer,
        "tokenizer.ggml.tokens": sorted(ids, key=ids.get),
        "tokenizer.ggml.token_type": [3 if token in special else 1 for token in range(len(ids))],
        "tokenizer.ggml.merges": [m if isinstance(m, str) else " ".join(m) for m in merges],
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
        "tokenizer.chat_template": options.get("chat_template"),
    }


def _sizes(config: Json) -> dict[str, Any]:
    """The metadata under the architecture's name, as llama.cpp's converter writes it."""

    def first(*keys: str, default: Any = None) -> Any:
        return next((config[key] for key in keys if key in config), default)

    kind, width = config["model_type"], first("hidden_size", "n_embd")
    heads = first("num_attention_heads", "n_head", default=0)
    is_rms = "rms_norm_eps" in config or kind == "mamba"
    sizes = {
        "context_length": first("max_position_embeddings", "n_positions", default=2048),
        "embedding_length": width,
        "feed_forward_length": first("intermediate_size", default=4 * width if heads else 0),
        "block_count": first("num_hidden_layers", "n_layer"),
        "attention.head_count": heads,
        "attention.head_count_kv": first("num_key_value_heads", "num_kv_heads"),
        "attention.key_length": first("head_dim"),
        "attention.value_length": first("head_dim"),
        "attention.sliding_window": first("sliding_window"),
        f"attention.layer_norm{'_rms' * is_rms}_epsilon": first(
            "rms_norm_eps", "layer_norm_epsilon", "layer_norm_eps", "norm_epsilon"
        ),
        "rope.freq_base": float(config["rope_theta"]) if "rope_theta" in config else None,
        "expert_count": first("num_local_experts", "num_experts"),
        "expert_used_count": first("num_experts_per_tok"),
        "expert_feed_forward_length": first("moe_intermediate_size"),
        "attn_logit_softcapping": first("attn_logit_softcapping"),
        "final_logit_softcapping": first("final_logit_softcapping"),
    }
    if share := first("partial_rotary_factor", "rotary_pct"):
        sizes["rope.dimension_count"] = int(share * width) // heads
    if kind == "gptj":
        sizes["rope.dimension_count"] = first("rotary_dim")
    if kind == "gpt_neox":
        sizes["use_parallel_residual"] = first("use_parallel_residual", default=True)
    if kind == "mamba":
        sizes |= {"ssm.conv_kernel": 4, "ssm.inner_size": 2 * width}
        sizes["ssm.state_size"], sizes["ssm.time_step_rank"] = map(
            first, ("state_size", "time_step_rank")
        )
    scaling, key = first("rope_scaling", default={}), "original_max_position_embeddings"
    original = scaling.get(key, first(key))
    if "long_factor" in scaling:
        magnitude = math.sqrt(1 + math.log(sizes["context_length"] / original, original))
        sizes["rope.scaling.attn_factor"] = magnitude
    return sizes | {
        "rope.scaling.type": scaling.get("rope_type"),
        "rope.scaling.factor": scaling.get("factor"),
        "rope.scaling.original_context_length": original,
    }


def _with_experts_stacked(tensors: _Tensors, count: int) -> Iterator[tuple[str, NDArray[Any]]]:
    stacks: dict[str, dict[int, NDArray[Any]]] = {}
    for name, array in tensors:
        if not (found := re.fullmatch(r"(.*\.experts)\.(\d+)(\..*)", name)):
            yield name, array
            continue
        whole = found[1] + found[3]
        whole = (
            whole.removeprefix("model.").replace("block_sparse_moe", "feed_forward")
            if "sparse" in whole
            else whole
        )
        stacks.setdefault(whole, {})[int(found[2])] = array
        if len(stacks[whole]) == count:
            yield whole, np.stack([part for _, part in sorted(stacks.pop(whole).items())])


def _converted(architecture: str, sizes: Json, name: str, array: NDArray[Any]) -> NDArray[Any]:
    """A weight as GGUF lays it out."""
    heads = sizes["attention.head_count"]
    kv_heads = sizes["attention.head_count_kv"] or heads
    if architecture == "gpt2" and name.startswith("blk."):
        return array.T
    if architecture == "llama" and re.search(
        r"attn_[qk]\.", name
    ):  # RoPE's pairs become neighbours.
        halves = array.reshape(heads if "attn_q" in name else kv_heads, 2, -1, *array.shape[1:])
        return halves.swapaxes(1, 2).reshape(array.shape)
    if architecture in ("falcon", "gptneox", "bloom") and "attn_qkv" in name:
        groups = array.reshape(kv_heads, heads // kv_heads + 2, -1)
        parts = (groups[:, :-2], groups[:, -2], groups[:, -1])
        return np.concatenate([part.ravel() for part in parts]).reshape(array.shape)
    if architecture.startswith("gemma") and name.endswith("norm.weight"):
        return np.asarray(array + 1)
    if name.endswith("ssm_a"):
        return np.asarray(-np.exp(array))
    return array.squeeze() if "ssm_conv1d" in name else array


def write_gguf(
    path: Path, config: Json, tensors: _Tensors, metadata: Json, matrices: str = "F32"
) -> None:
    """`metadata` adds keys or replaces them, and None removes one. `matrices` is their format."""
    config = {key: value for key, value in config.items() if value is not None}
    kind: str = config["model_type"]
    architecture = _ARCHITECTURES.get(kind, kind)
    sizes = _sizes(config)
    values = {f"{architecture}.{key}": value for key, value in sizes.items()} | dict(metadata)
    writer = gguf.GGUFWriter(path, values.pop("general.architecture", architecture))
    for key, value in values.items():
        if value is not None:
            stored = (
                gguf.GGUFValueType.UINT32
                if type(value) is int
                else gguf.GGUFValueType.get_type(value)
            )
            writer.add_key_value(key, value, stored)

    (known,) = (each for each, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(known, sizes["block_count"])
    scaling = config.get("rope_scaling", {})
    factors = [
        (f"rope_factors_{length}.weight", np.asarray(scaling[f"{length}_factor"]))
        for length in ("long", "short")
        if "long_factor" in scaling
    ]
    for given, array in itertools.chain(
        factors, _with_experts_stacked(tensors, sizes["expert_count"])
    ):
        short = given.removeprefix("transformer.") if architecture == "bloom" else given
        name = names.get_name(short, try_suffixes=(".weight", ".bias")) or given
        array = np.ascontiguousarray(_converted(architecture, sizes, name, array), np.float32)
        is_matrix = array.ndim > 1 and not any(each in name for each in _NEVER_QUANTISED)
        format = gguf.GGMLQuantizationType[matrices if is_matrix else "F32"]
        if array.shape[-1] % gguf.GGML_QUANT_SIZES[format][0]:
            format = gguf.GGMLQuantizationType.F32
        writer.add_tensor(name, gguf.quantize(array, format), raw_dtype=format)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
