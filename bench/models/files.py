"""Makes the files that are timed: random weights in real shapes, through llama.cpp's quantiser."""

import sys
from pathlib import Path
from typing import Any

_COMMON = {"model_type": "llama", "head_dim": 64, "rms_norm_eps": 1e-5, "tie_word_embeddings": True}
_SHAPES: dict[str, dict[str, Any]] = {
    # SmolLM2-135M's.
    "135M": _COMMON
    | {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30}
    | {"num_attention_heads": 9, "num_key_value_heads": 3, "vocab_size": 49152}
    | {"max_position_embeddings": 8192, "rope_theta": 100000},
    # TinyLlama-1.1B's, with tied embeddings.
    "1.1B": _COMMON
    | {"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 22}
    | {"num_attention_heads": 32, "num_key_value_heads": 4, "vocab_size": 32000}
    | {"max_position_embeddings": 2048, "rope_theta": 10000},
    # Granite 3's 1B-A400M, as a Mixtral.
    "MoE": _COMMON
    | {"model_type": "mixtral", "num_local_experts": 32, "num_experts_per_tok": 8}
    | {"hidden_size": 1024, "intermediate_size": 512, "num_hidden_layers": 24}
    | {"num_attention_heads": 16, "num_key_value_heads": 8, "vocab_size": 49152}
    | {"max_position_embeddings": 4096, "rope_theta": 10000},
}
NAMES = ["135M-Q8_0", "135M-Q4_K_M", "1.1B-Q4_K_M", "1.1B-Q3_K_M", "1.1B-IQ4_XS", "MoE-Q4_K_M"]
_SPREAD = 0.02
#: How many random weights are quantised to each format.
_SAMPLE = 2**20


def _make(target: Path) -> None:
    """Quantising every weight would take minutes.

    So the quantiser is given zeros, and only chooses each matrix's format. The blocks are then
    drawn from a quantised sample.
    """
    # Only the peers' environment has what these import.
    import gguf
    import numpy as np

    from bench.models import convert, with_llama_cpp

    shape, mixture = target.stem.split("-")
    config, random = _SHAPES[shape], np.random.default_rng(0)
    zeros = (
        (name, np.zeros(size, np.float32)) for name, size in convert.llama_shapes(config).items()
    )
    source, partial = target.with_suffix(".f16"), target.with_suffix(".zeros")
    try:
        vocabulary = convert.made_up_vocabulary(config["vocab_size"])
        convert.write_gguf(source, config, zeros, vocabulary, "F16")
        with_llama_cpp.quantize(source, partial, mixture)
    finally:
        source.unlink(missing_ok=True)

    sample = _SPREAD * random.standard_normal(_SAMPLE, np.float32)
    tensors = gguf.GGUFReader(partial, "r+").tensors
    kinds = {tensor.tensor_type for tensor in tensors if tensor.data.dtype == np.uint8}
    samples = {kind: with_llama_cpp.blocks_of(sample, kind) for kind in kinds}
    for tensor in tensors:
        data = tensor.data
        if (blocks := samples.get(tensor.tensor_type)) is None:
            data[...] = _SPREAD * random.standard_normal(data.shape) + (data.ndim == 1)
        else:
            drawn = random.integers(len(blocks), size=data.size // blocks.shape[1])
            data[...] = blocks[drawn].reshape(data.shape)
    partial.rename(target)


if __name__ == "__main__":
    _make(Path(sys.argv[1]))
