"""A GGUF file's byte-level BPE, run by the `tokenizers` library, for long texts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from quorem.llm import _json_tokenizer, _pre_tokenizers
from quorem.llm._tokenizer import LETTERS


@dataclass(frozen=True)
class LibraryBpe:
    tokenizer: Any
    #: The bytes that have no token. The library would merge across one, and llama.cpp does not.
    missing: frozenset[int]

    @classmethod
    def build(
        cls, pieces: Sequence[str], merges: Sequence[str], pre_tokenizer: str, whole_words: bool
    ) -> Self | None:
        """None if the library is not installed, or does not take this vocabulary."""
        ids = {piece: token for token, piece in enumerate(pieces)}
        steps = [
            {"type": "Split", "pattern": {"Regex": each}, "behavior": "Isolated", "invert": False}
            for each in _pre_tokenizers.PATTERNS[pre_tokenizer]
        ]
        flags = dict.fromkeys(["add_prefix_space", "trim_offsets", "use_regex"], False)
        steps.append({"type": "ByteLevel", **flags})
        pairs = [merge.split(" ") for merge in dict.fromkeys(merges)]
        described = {
            "version": "1.0",
            "added_tokens": [],
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
            "model": {"type": "BPE", "vocab": ids, "merges": pairs, "ignore_merges": whole_words},
        }
        try:
            tokenizer = _json_tokenizer.build(json.dumps(described))
        except Exception:  # The library raises no narrower type.
            return None
        return cls(tokenizer, frozenset(byte for byte, each in LETTERS.items() if each not in ids))

    def agrees_on(self, text: str) -> bool:
        """Whether it gives the same ids for this text as llama.cpp."""
        is_used = np.zeros(0x110000, bool)
        is_used[np.frombuffer(text.encode("utf-32-le"), "<u4")] = True
        used = "".join(map(chr, np.flatnonzero(is_used).tolist()))
        return not _pre_tokenizers.stand_ins(used) and self.missing.isdisjoint(used.encode())

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)
