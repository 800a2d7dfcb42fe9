"""A GGUF file's byte-level BPE, run by the `tokenizers` library, for long texts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from quorem.llm import _json_tokenizer, _pre_tokenizers
from quorem.llm._tokenizer import LETTERS


def _steps(patterns: Sequence[str]) -> list[dict[str, Any]]:
    """The library's own steps for digits and for GPT-2's pattern are quicker than a `Split`."""
    ends_as_gpt2 = patterns[-1] == _pre_tokenizers.GPT2
    steps: list[dict[str, Any]] = [
        {"type": "Digits", "individual_digits": True}
        if each == r"\p{N}"
        else {"type": "Split", "pattern": {"Regex": each}, "behavior": "Isolated", "invert": False}
        for each in (patterns[:-1] if ends_as_gpt2 else patterns)
    ]
    flags = {"add_prefix_space": False, "trim_offsets": False, "use_regex": ends_as_gpt2}
    return [*steps, {"type": "ByteLevel", **flags}]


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
        steps = _steps(_pre_tokenizers.PATTERNS[pre_tokenizer])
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
        data = text.encode()
        if any(byte in data for byte in self.missing):
            return False
        beyond_ascii = data.translate(None, bytes(range(128))).decode()
        return not _pre_tokenizers.stand_ins(set(beyond_ascii))

    def encode(self, text: str) -> list[int]:
        ids = self.tokenizer.encode(text, add_special_tokens=False).ids
        return ids if isinstance(ids, list) else list(ids)
