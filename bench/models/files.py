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
}
NAMES = ["135M-Q8_0", "135M-Q4_K_M", "1.1B-Q4_K_M", "1.1B-Q3_K_M", "1.1B-IQ4_XS"]


def _make(target: Path) -> None:
    # Only the peers' environment has what these import.
    import numpy as np

    from bench.models import convert, with_llama_cpp

    shape, mixture = target.stem.split("-")
    config, random = _SHAPES[shape], np.random.default_rng(0)
    tensors = (
        (name, 0.02 * random.standard_normal(size, np.float32) + (len(size) == 1))
        for name, size in convert.llama_shapes(config).items()
    )
    source = target.with_suffix(".f16")
    try:
        vocabulary = convert.made_up_vocabulary(config["vocab_size"])
        convert.write_gguf(source, config, tensors, vocabulary, "F16")
        with_llama_cpp.quantize(source, target, mixture)
    finally:
        source.unlink(missing_ok=True)


if __name__ == "__main__":
    _make(Path(sys.argv[1]))
