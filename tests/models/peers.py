"""What transformers and llama.cpp make of real models. This runs in the peers' environment.

Usage: peers.py transformers|llama.cpp NAME FOLDER TEXT_FILE
"""

import json
import sys
from pathlib import Path

import numpy as np

PRE_TOKENIZERS = {"openai-community/gpt2": "gpt-2", "HuggingFaceTB/SmolLM2-135M-Instruct": "smollm"}
MIXTURES = ["Q8_0", "Q4_K_M"]
AWKWARD = "It's  12345.67€,\tnaïve 日本語 🙂\n\n\n  don'T <|endoftext|>x = f(a)+1;   "
CHAT = [{"role": "user", "content": "What is the capital of France?"}]
PROMPT, GREEDY, SCORED = 40, 32, 512


def _log_softmax(logits):
    logits = np.asarray(logits, np.float64)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def perplexity(logits, tokens):
    return float(np.exp(-_log_softmax(logits)[np.arange(len(tokens) - 1), tokens[1:]].mean()))


def divergence(exact, logits):
    """The mean Kullback-Leibler divergence of the next token's distribution."""
    p, q = _log_softmax(exact), _log_softmax(logits)
    return float((np.exp(p) * (p - q)).sum(axis=1).mean())


def ask_transformers(name, folder, text):
    import torch
    from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

    # AutoTokenizer would drop a step of SmolLM2's tokenizer.json, which sets digits apart.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokens = tokenizer.encode(text + AWKWARD)
    with torch.no_grad():
        logits = model(torch.tensor([tokens[:SCORED]])).logits[0].numpy()
        prompt = torch.tensor([tokens[:PROMPT]])
        greedy = model.generate(prompt, do_sample=False, max_new_tokens=GREEDY, eos_token_id=None)
        exact = model.double()(torch.tensor([tokens[:SCORED]])).logits[0].numpy()
    chat = tokenizer.chat_template and tokenizer.apply_chat_template(
        CHAT, add_generation_prompt=True, return_dict=False
    )
    np.save(folder / "logits.npy", logits)
    np.save(folder / "exact.npy", exact)
    return {"tokens": tokens, "greedy": greedy[0, PROMPT:].tolist(), "chat": chat}


def ask_llama_cpp(name, folder, text):
    import llama_cpp
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file

    from bench.models import convert, with_llama_cpp

    source = Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]))
    tensors = load_file(source / "model.safetensors")
    convert.write_gguf(
        folder / "F32.gguf",
        json.loads((source / "config.json").read_text()),
        ((key, t.float().numpy()) for key, t in tensors.items() if not key.endswith(".attn.bias")),
        convert.vocabulary_in(source, PRE_TOKENIZERS[name]),
    )

    def read(file):
        model = llama_cpp.Llama(str(file), n_ctx=SCORED, logits_all=True, verbose=False)
        tokens = model.tokenize((text + AWKWARD).encode(), special=True)
        model.eval(tokens[:SCORED])
        return tokens, model.scores.copy()

    answers = {}
    for mixture in MIXTURES:
        file, widened = folder / f"{mixture}.gguf", folder / "widened.gguf"
        with_llama_cpp.quantize(folder / "F32.gguf", file, mixture)
        # With the same weights as floats, llama.cpp does not round the activations.
        with_llama_cpp.quantize(file, widened, "F32")
        (answers[mixture], logits), (_, exact) = read(file), read(widened)
        np.savez(folder / mixture, logits=logits, exact=exact)
        widened.unlink()
    (folder / "F32.gguf").unlink()
    return answers


if __name__ == "__main__":
    peer, name, folder, text = sys.argv[1:]
    ask = {"transformers": ask_transformers, "llama.cpp": ask_llama_cpp}[peer]
    answer = ask(name, Path(folder), Path(text).read_text())
    (Path(folder) / f"{peer}.json").write_text(json.dumps(answer))
