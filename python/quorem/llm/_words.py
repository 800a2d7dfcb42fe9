"""Cutting a text into the words that a byte-pair tokenizer merges within."""

import re
import unicodedata
from collections.abc import Iterable

# `\p` stands only between brackets. White_Space is not `\s`, which has four more control codes.
_SPACE = r"\t-\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_SIGNS = rf" ?[^{_SPACE}\p{{L}}\p{{N}}]+"
_GAP = rf"[{_SPACE}]+(?![^{_SPACE}])"
_GAPS = rf"[{_SPACE}]*[\r\n]+|{_GAP}|[{_SPACE}]+"
_ENDINGS = "'s|'t|'re|'ve|'m|'ll|'d"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"

_GPT2 = rf"{_ENDINGS}| ?[\p{{L}}]+| ?[\p{{N}}]+|{_SIGNS}|{_GAP}"
_LLAMA3 = rf"(?i:{_ENDINGS})|{_LEAD}[\p{{L}}]+|[\p{{N}}]{{1,3}}|{_SIGNS}[\r\n]*|{_GAPS}"
_TEKKEN = rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*|[\p{{N}}]|{_SIGNS}[\r\n/]*|{_GAPS}"

#: For each of GGUF's pre-tokenizers, the patterns that cut a text, one after another.
PATTERNS = {
    "default": (r"[\p{P}$+<=>^~|]+", _GPT2, r"[\p{N}]+", "[0-9]{3}"),
    "gpt-2": (_GPT2,),
    **dict.fromkeys(["smollm", "starcoder"], (r"[\p{N}]", _GPT2)),
    **dict.fromkeys(["llama-bpe", "llama3", "llama-v3"], (_LLAMA3,)),
    "tekken": (_TEKKEN,),
}


def split(text: str, patterns: Iterable[str]) -> list[str]:
    """Each match is a word, and so is what lies between two."""
    letters = sorted({*text, *map(chr, range(128))})

    def spelled_out(category: re.Match[str]) -> str:
        """`re` knows no Unicode categories, and needs only their members that are in the text."""
        members = (each for each in letters if unicodedata.category(each).startswith(category[1]))
        return re.escape("".join(members))

    words = [text]
    for pattern in patterns:
        cut = re.compile("(" + re.sub(r"\\p\{(\w+)\}", spelled_out, pattern) + ")").split
        words = [part for word in words for part in cut(word) if part]
    return words
