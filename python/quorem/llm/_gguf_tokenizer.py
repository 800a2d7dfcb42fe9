"""The tokenizers that GGUF metadata describes. They give the ids that llama.cpp gives."""

import heapq
import re
from abc import abstractmethod
from collections.abc import Sequence

import quorem as qm
from quorem.llm._fields import Fields
from quorem.llm._tokenizer import Tokenizer, optional_module

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED = range(1, 6)

_GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)"
_LEAD, _SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LLAMA3_WORDS = (
    rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}"
    rf"| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"
)
_TEKKEN_WORDS = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*|\p{{N}}"
    rf"| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"
)
#: For each pre-tokenizer, the patterns that cut a text into words, one after another.
_SPLITS = {
    "default": [r"[\p{P}$+<=>^~|]+", _GPT2_WORDS, r"\p{N}+", "[0-9]{3}"],
    "gpt-2": [_GPT2_WORDS],
    **dict.fromkeys(["smollm", "starcoder"], (r"\p{N}", _GPT2_WORDS)),
    **dict.fromkeys(["llama-bpe", "llama3", "llama-v3"], (_LLAMA3_WORDS,)),
    "tekken": [_TEKKEN_WORDS],
}
#: These look a whole word up before they merge, and begin a text with a token.
_WHOLE_WORDS = {"llama-bpe", "llama3", "llama-v3", "tekken"}


def from_gguf(metadata: Fields) -> Tokenizer:
    fields = metadata.within("tokenizer.ggml")
    kind = fields.choice("model", ["gpt2", "llama"])
    tokenizer = _BytePairs(fields) if kind == "gpt2" else _SentencePiece(fields)
    tokenizer.chat_template = metadata.get("tokenizer.chat_template", str, "") or None
    return tokenizer


class _Vocabulary(Tokenizer):
    """What both kinds do with special tokens."""

    def __init__(self, fields: Fields, adds_bos: bool) -> None:
        self._pieces = fields.list_of("tokens", str)
        self._types = fields.list_of("token_type", int, [_NORMAL] * len(self._pieces))
        if len(self._types) != len(self._pieces):
            raise fields.error("token_type", f"expected {len(self._pieces)} entries")
        self._ids = dict(zip(self._pieces, range(len(self._pieces)), strict=True))
        special = [
            piece
            for piece, kind in zip(self._pieces, self._types, strict=True)
            if _UNKNOWN <= kind <= _USER_DEFINED and piece
        ]
        longest_first = "|".join(map(re.escape, sorted(special, key=len, reverse=True)))
        self._special = re.compile(f"({longest_first or '(?!)'})")

        def end(name: str, default: int, is_added: bool) -> tuple[str, list[int]]:
            token = fields.get(f"{name}_token_id", int, default)
            if not 0 <= token < len(self._pieces):
                raise fields.error(f"{name}_token_id", f"there are {len(self._pieces)} tokens")
            is_added = fields.get(f"add_{name}_token", bool, is_added)
            return self._pieces[token], [token] if is_added else []

        (bos, self._opening), (eos, self._closing) = end("bos", 1, adds_bos), end("eos", 2, False)
        self._named_tokens = {"bos_token": bos, "eos_token": eos}

    @abstractmethod
    def _encode_plain(self, text: str) -> list[int]:
        """Of a text with no special token."""

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        text.encode()  # Raises for a lone surrogate.
        tokens = []
        for number, part in enumerate(self._special.split(text)):
            if part:
                tokens += [self._ids[part]] if number % 2 else self._encode_plain(part)
        return self._opening + tokens + self._closing if add_special_tokens else tokens

    def _shown(self, tokens: Sequence[int]) -> list[int]:
        """A model may have more rows than tokens, and those have no text either."""
        return [
            token
            for token in tokens
            if 0 <= token < len(self._types) and self._types[token] not in (_CONTROL, _UNUSED)
        ]


class _BytePairs(_Vocabulary):
    def __init__(self, fields: Fields) -> None:
        name = fields.choice("pre", _SPLITS, "default")
        super().__init__(fields, adds_bos=name in _WHOLE_WORDS)
        library = optional_module("tokenizers", "A model's tokenizer")
        merges = [tuple(merge.split(" ")) for merge in fields.list_of("merges", str, [])]
        try:
            pairs = library.models.BPE(self._ids, merges, ignore_merges=name in _WHOLE_WORDS)
        except Exception as error:  # The library raises no narrower type.
            raise qm.FormatError(f"{fields.file}: its tokenizer is damaged: {error}") from None
        steps = library.pre_tokenizers
        self._tokenizer = library.Tokenizer(pairs)
        self._tokenizer.pre_tokenizer = steps.Sequence(
            [steps.Split(library.Regex(pattern), "isolated") for pattern in _SPLITS[name]]
            + [steps.ByteLevel(add_prefix_space=False, use_regex=False)]
        )
        self._tokenizer.decoder = library.decoders.ByteLevel()

    def _encode_plain(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(self._shown(tokens)))


class _SentencePiece(_Vocabulary):
    """Joins the neighbours whose union scores highest, and of equals the leftmost.

    A list of merges cannot say that, so the `tokenizers` library would differ on runs of spaces.
    """

    def __init__(self, fields: Fields) -> None:
        super().__init__(fields, adds_bos=True)
        self._scores = fields.list_of("scores", float, [0.0] * len(self._pieces))
        if len(self._scores) != len(self._pieces):
            raise fields.error("scores", f"expected {len(self._pieces)} entries")
        self._prefix = " " if fields.get("add_space_prefix", bool, True) else ""
        self._unknown = fields.get("unknown_token_id", int, 0)
        self._byte_tokens = {byte: self._ids.get(f"<0x{byte:02X}>") for byte in range(256)}
        self._bytes = {token: bytes([byte]) for byte, token in self._byte_tokens.items()}

    def _encode_plain(self, text: str) -> list[int]:
        text = (self._prefix + text).replace(" ", "▁")
        # Each piece's end by its start, and its start by its end.
        ends = {start: start + 1 for start in range(len(text))}
        starts = {end: start for start, end in ends.items()}
        queue: list[tuple[float, int, int, int]] = []

        def propose(middle: int) -> None:
            if middle in starts and middle in ends:
                token = self._ids.get(text[starts[middle] : ends[middle]])
                if token is not None:
                    heapq.heappush(
                        queue, (-self._scores[token], starts[middle], middle, ends[middle])
                    )

        for middle in range(len(text)):
            propose(middle)
        while queue:
            _, start, middle, end = heapq.heappop(queue)
            if ends.get(start) == middle and ends.get(middle) == end:
                del ends[middle], starts[middle]
                ends[start], starts[end] = end, start
                propose(start)
                propose(end)

        tokens = []
        for start, end in ends.items():
            if (piece := text[start:end]) in self._ids:
                tokens.append(self._ids[piece])
            else:
                spelled = [self._byte_tokens[byte] for byte in piece.encode()]
                tokens += [self._unknown if token is None else token for token in spelled]
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        data = b"".join(
            self._bytes.get(token) or self._pieces[token].encode(errors="surrogateescape")
            for token in self._shown(tokens)
        )
        return data.decode(errors="replace").replace("▁", " ").removeprefix(self._prefix)
