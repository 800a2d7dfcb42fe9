"""GGUF's pre-tokenizers: the regular expressions that split a text into words before BPE."""

import itertools
import unicodedata
from collections.abc import Iterable

_CONTRACTIONS = "'s|'t|'re|'ve|'m|'ll|'d"
_SYMBOLS, _SPACES = r" ?[^\s\p{L}\p{N}]+", r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
GPT2 = rf"{_CONTRACTIONS}| ?\p{{L}}+| ?\p{{N}}+|{_SYMBOLS}|\s+(?!\S)"
_LLAMA3 = rf"(?i:{_CONTRACTIONS})|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n]*|{_SPACES}"
_CASED_WORD = f"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
_TEKKEN = rf"{_CASED_WORD}|\p{{N}}|{_SYMBOLS}[\r\n/]*|{_SPACES}"

#: The patterns of each pre-tokenizer. Each one splits the words that the previous one made.
PATTERNS = {
    "default": (r"[\p{P}$+<=>^~|]+", GPT2, r"\p{N}+", "[0-9]{3}"),
    **dict.fromkeys(["gpt-2", "phi-2", "mpt", "olmo"], (GPT2,)),
    **dict.fromkeys(["smollm", "starcoder", "refact"], (r"\p{N}", GPT2)),
    **dict.fromkeys(["qwen2", "deepseek-r1-qwen"], (_LLAMA3.replace("{1,3}", ""),)),
    "falcon": (r"[\p{P}$+<=>^~|`]+", GPT2, "[0-9]{3}"),
    "bloom": (r" ?[^\s()|.,!?…。，、।۔،]+",),
    **dict.fromkeys(["llama-bpe", "llama3", "llama-v3"], (_LLAMA3,)),
    "tekken": (_TEKKEN,),
}


def stand_ins(characters: Iterable[str]) -> dict[int, str]:
    """What to match in place of those characters whose class Unicode has lately changed.

    Libraries follow the newest Unicode, far ahead of llama.cpp. What has changed is the characters
    that Python does not know yet, and ʕ, which was lower case until Unicode 17.
    """
    return {
        ord(each): "é" if each == "ʕ" else "\uffff"
        for each in characters
        if each == "ʕ" or unicodedata.category(each) == "Cn"
    }


def split(text: str, pre_tokenizer: str) -> list[str]:
    """Each match is a word, and so is the text between two matches."""
    import regex  # Only byte-level BPE needs its 6 MB.

    words = [text.translate(stand_ins(set(text)))]
    for pattern in PATTERNS[pre_tokenizer]:
        split_word = regex.compile(f"({pattern})").split
        words = [part for word in words for part in split_word(word) if part]
    offsets = itertools.accumulate(map(len, words), initial=0)
    return [text[start:end] for start, end in itertools.pairwise(offsets)]
