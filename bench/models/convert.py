"""Writes a model of transformers as GGUF, with the `gguf` package. The tests use this too."""

import itertools
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Json = Mapping[str, Any]
_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "gpt2": gguf.MODEL_ARCH.GPT2}


def llama_shapes(config: Json) -> dict[str, tuple[int, ...]]:
    """The weights of a LLaMA or a Mistral, as transformers names them."""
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
        "mlp.gate_proj": (hidden, width),
        "mlp.up_proj": (hidden, width),
        "mlp.down_proj": (width, hidden),
    }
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
    if config["model_type"] == "gpt2":
        return {
            "context_length": config["n_positions"],
            "embedding_length": config["n_embd"],
            "feed_forward_length": 4 * config["n_embd"],
            "block_count": config["n_layer"],
            "attention.head_count": config["n_head"],
            "attention.layer_norm_epsilon": config["layer_norm_epsilon"],
        }
    return {
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "block_count": config["num_hidden_layers"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": config.get("head_dim"),
        "attention.value_length": config.get("head_dim"),
        "attention.sliding_window": config.get("sliding_window"),
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "rope.freq_base": float(config["rope_theta"]),
    }


def write_gguf(
    path: Path,
    config: Json,
    tensors: Iterable[tuple[str, NDArray[Any]]],
    metadata: Json,
    matrices: str = "F32",
) -> None:
    """`metadata` adds keys or replaces them, and None removes one. `matrices` is their format."""
    architecture = "gpt2" if config["model_type"] == "gpt2" else "llama"
    sizes = _sizes(config)
    values = {f"{architecture}.{key}": value for key, value in sizes.items()} | dict(metadata)
    writer = gguf.GGUFWriter(path, values.pop("general.architecture", architecture))
    for key, value in values.items():
        if value is not None:
            kind = (
                gguf.GGUFValueType.UINT32
                if type(value) is int
                else gguf.GGUFValueType.get_type(value)
            )
            writer.add_key_value(key, value, kind)

    names = gguf.get_tensor_name_map(_ARCHITECTURES[architecture], sizes["block_count"])
    heads = {"attn_q": "attention.head_count", "attn_k": "attention.head_count_kv"}
    for given, array in tensors:
        name = names.get_name(given, try_suffixes=(".weight", ".bias")) or given
        if architecture == "gpt2" and name.startswith("blk."):
            array = array.T
        if count := heads.get(name.split(".")[-2]):  # RoPE's pairs become neighbours.
            array = (
                array.reshape(sizes[count], 2, -1, array.shape[-1])
                .swapaxes(1, 2)
                .reshape(array.shape)
            )
        is_matrix = array.ndim == 2 and name != "position_embd.weight"
        format = gguf.GGMLQuantizationType[matrices if is_matrix else "F32"]
        data = gguf.quantize(np.ascontiguousarray(array, np.float32), format)
        writer.add_tensor(name, data, raw_dtype=format)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
