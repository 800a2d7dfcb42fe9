"""A tokenizer of Llama 2's kind, in a folder and in a GGUF file."""

import json

from tiny_models import LLAMA, VOCAB, write_folder, write_gguf

from quorem import llm

SPECIAL = ["<unk>", "<s>", "</s>"]
PIECES = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "b", "▁a", "▁b"]
FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
DESCRIBED = {
    "version": "1.0",
    "added_tokens": [
        {"id": token, "content": piece, "special": True} | FLAGS
        for token, piece in enumerate(SPECIAL)
    ],
    "normalizer": {
        "type": "Sequence",
        "normalizers": [
            {"type": "Prepend", "prepend": "▁"},
            {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        ],
    },
    "decoder": {
        "type": "Sequence",
        "decoders": [
            {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ],
    },
    "model": {
        "type": "BPE",
        "byte_fallback": True,
        "vocab": {piece: token for token, piece in enumerate(PIECES)},
        "merges": ["▁ a", "▁ b"],
    },
}


def in_folder(folder, config=LLAMA, **files):
    """Each of `files` is a JSON file, by its stem."""
    for stem, content in ({"tokenizer": DESCRIBED} | files).items():
        (folder / f"{stem}.json").write_text(json.dumps(content))
    return llm.load(write_folder(folder, config)).tokenizer


def in_gguf(folder, template=None, added=(), adds_bos=False):
    """`added` are more tokens, of the type that is not special."""
    fields = {"model": "llama", "tokens": [*PIECES, *added], "bos_token_id": 1, "eos_token_id": 2}
    fields["token_type"] = [2, 3, 3] + [6] * 256 + [1] * 5 + [4] * len(added)
    fields["add_bos_token"] = adds_bos
    metadata = {f"tokenizer.ggml.{key}": value for key, value in fields.items()}
    metadata |= {"llama.vocab_size": VOCAB, "tokenizer.chat_template": template}
    return llm.load(write_gguf(folder, LLAMA, metadata=metadata)).tokenizer


def spelled(tokens, added=()):
    """The tokens' pieces between spaces, with the byte of a printable character as that."""
    pieces = [*PIECES, *added]
    return " ".join(chr(t - 3) if 32 < t - 3 < 127 else pieces[t] for t in tokens)
