"""A GGUF file's byte-level BPE or SentencePiece, run by `tokenizers`, for long texts."""

import functools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from quorem.llm import _json_tokenizer, _pre_tokenizers
from quorem.llm._tokenizer import LETTERS


@dataclass(frozen=True)
class LibraryBpe:
    tokenizer: Any
    #: Whether it gives the same ids for a text as llama.cpp.
    agrees_on: Callable[[str], bool]

    def encode(self, text: str) -> list[int]:
        ids = self.tokenizer.encode(text, add_special_tokens=False).ids
        return ids if isinstance(ids, list) else list(ids)


def _build(agrees_on: Callable[[str], bool], **parts: Any) -> LibraryBpe | None:
    """None if the library is not installed, or does not take this vocabulary."""
    try:
        described = json.dumps({"version": "1.0", "added_tokens": [], **parts})
        return LibraryBpe(_json_tokenizer.build(described), agrees_on)
    except Exception:  # The library raises no narrower type.
        return None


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


def byte_pairs(
    pieces: Sequence[str], merges: Sequence[str], pre_tokenizer: str, whole_words: bool
) -> LibraryBpe | None:
    ids = {piece: token for token, piece in enumerate(pieces)}
    # The library would merge across a byte that has no token, and llama.cpp does not.
    missing = [byte for byte, letter in LETTERS.items() if letter not in ids]

    def agrees_on(text: str) -> bool:
        data = text.encode()
        if any(byte in data for byte in missing):
            return False
        beyond_ascii = data.translate(None, bytes(range(128))).decode()
        return not _pre_tokenizers.stand_ins(set(beyond_ascii))

    steps = _steps(_pre_tokenizers.PATTERNS[pre_tokenizer])
    pairs = [merge.split(" ") for merge in dict.fromkeys(merges)]
    return _build(
        agrees_on,
        pre_tokenizer={"type": "Sequence", "pretokenizers": steps},
        model={"type": "BPE", "vocab": ids, "merges": pairs, "ignore_merges": whole_words},
    )


def _rivals(tied: Collection[str]) -> list[str]:
    """Of pieces with one score, those whose order matters if a text has two of them.

    SentencePiece merges the leftmost, and the library the longest. These agree on the runs of one
    character, from two up, such as LLaMA's spaces: the longest run so far is also the leftmost.
    """
    runs = {piece for piece in tied if piece == piece[0] * len(piece)}
    is_whole = all(len(run) == 2 or run[1:] in runs for run in runs)
    return [piece for piece in tied if not (is_whole and piece in runs and len(piece) > 2)]


def sentence_piece(
    pieces: Sequence[str], scores: Sequence[float], prefix: str
) -> LibraryBpe | None:
    """A merge ranks by the score of its piece.

    A piece's several merges never tie: the characters of a piece always join in the same order, so
    only one of them can happen.
    """
    ids = {piece: token for token, piece in enumerate(pieces)}
    spelled = {f"<0x{byte:02X}>" for byte in range(256)}
    if not spelled <= ids.keys() or any(map(math.isnan, scores)):
        return None
    merges, by_score, unreachable = [], defaultdict(set), set()
    for piece in sorted(ids, key=lambda piece: (-scores[ids[piece]], -len(piece))):
        for cut in range(1, len(piece)):
            halves = left, right = piece[:cut], piece[cut:]
            if (cut == 1 or left in ids) and (len(right) == 1 or right in ids):
                # The library turns a character with no token into bytes before it merges.
                if left in ids and right in ids and spelled.isdisjoint(halves):
                    merges.append(halves)
                    by_score[scores[ids[piece]]].add(piece)
                elif spelled.isdisjoint(halves):
                    unreachable.add(piece)
    ties = [_rivals(tied) for tied in by_score.values() if len(tied) > 1]

    def agrees_on(text: str) -> bool:
        contains = functools.cache(text.replace("▁", " ").__contains__)

        def has(piece: str) -> bool:
            # The space that begins a piece may be the prefix, which the text lacks.
            spaced = piece.replace("▁", " ").removeprefix(prefix)
            return all(map(contains, [*spaced, spaced]))

        def has_two(rivals: list[str]) -> bool:
            found = filter(has, rivals)
            return len(rivals) > 1 and all(next(found, None) for _ in range(2))

        return not any(map(has, unreachable)) and not any(map(has_two, ties))

    steps = [{"type": "Prepend", "prepend": "▁"}] * len(prefix)
    # Words that no merge crosses are quicker to merge one by one.
    words = {
        "type": "Split",
        "pattern": {"Regex": "▁+[^▁]*"},
        "behavior": "Isolated",
        "invert": False,
    }
    return _build(
        agrees_on,
        pre_tokenizer=None if any("▁" in piece.lstrip("▁") for piece in ids) else words,
        normalizer={
            "type": "Sequence",
            "normalizers": [
                *steps,
                {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
            ],
        },
        model={"type": "BPE", "vocab": ids, "merges": merges, "byte_fallback": True},
    )
