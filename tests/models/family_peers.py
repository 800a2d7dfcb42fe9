"""What transformers and llama.cpp make of the tiny models. This runs in the peers' environment.

Usage: family_peers.py transformers|llama.cpp FOLDER

FOLDER gets a model for each case, and `recorded.json`, which is tests/python/llm/families.json.
"""

import json
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from bench.models import convert
from tests.models import families


def ask_transformers(folder):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    lines = []
    for name, config in families.CONFIGS.items():
        (own := folder / name).mkdir(exist_ok=True)
        (own / "config.json").write_text(json.dumps(config))
        AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(own)).save_pretrained(own)
        (own / "config.json").write_text(json.dumps(config))
        (own / "generation_config.json").unlink(missing_ok=True)
        shapes = {key: array.shape for key, array in load_file(own / "model.safetensors").items()}
        save_file(families.weights_of(shapes), own / "model.safetensors", {"format": "pt"})
        # The other implementations of attention leave out Gemma's soft cap.
        model = AutoModelForCausalLM.from_pretrained(own, attn_implementation="eager")
        with torch.no_grad():
            early, whole = (
                model(torch.tensor([tokens])).logits[0].numpy()
                for tokens in (families.TOKENS[: families.EARLY], families.TOKENS)
            )
        np.savez(own / "transformers.npz", early=early, whole=whole)
        record = {"shapes": dict(sorted(shapes.items()))}
        for key, logits in (("early", early), ("whole", whole)):
            record[key] = families.sample(logits).astype(float).round(5).tolist()
        lines.append(f'"{name}":{json.dumps(record, separators=(",", ":"))}')
    (folder / "recorded.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def ask_llama_cpp(folder):
    import llama_cpp

    for name, config in families.IN_GGUF.items():
        file, weights = folder / name / "model.gguf", load_file(folder / name / "model.safetensors")
        convert.write_gguf(
            file, config, weights.items(), convert.made_up_vocabulary(families.VOCAB)
        )
        cache = dict.fromkeys(["type_k", "type_v"], llama_cpp.GGML_TYPE_F32)
        model = llama_cpp.Llama(str(file), n_ctx=256, logits_all=True, verbose=False, **cache)
        model.eval(families.TOKENS)
        np.save(folder / name / "llama.cpp.npy", model.scores[: len(families.TOKENS)])


if __name__ == "__main__":
    {"transformers": ask_transformers, "llama.cpp": ask_llama_cpp}[sys.argv[1]](Path(sys.argv[2]))
