"""The tokenizers that GGUF metadata describes. They give the ids that llama.cpp gives.

The `tokenizers` library cannot say how SentencePiece breaks ties, and takes longer to build its
tables than a small model takes to answer.
"""

import heapq
import re
from abc import abstractmethod
from array import array
from collections.abc import Callable, Sequence

import quorem as qm
from quorem.llm import _words
from quorem.llm._fields import Fields
from quorem.llm._strings import Strings
from quorem.llm._tokenizer import Tokenizer, check_text

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED = range(1, 6)

#: These look a whole word up before they merge, and begin a text with a token.
_WHOLE_WORDS = {"llama-bpe", "llama3", "llama-v3", "tekken"}


def from_gguf(metadata: Fields) -> Tokenizer:
    fields = metadata.within("tokenizer.ggml")
    kind = fields.choice("model", ["gpt2", "llama"])
    tokenizer = _BytePairs(fields) if kind == "gpt2" else _SentencePiece(fields)
    tokenizer.chat_template = metadata.get("tokenizer.chat_template", str, "") or None
    return tokenizer


def _merge(text: str, rank: Callable[[str, str], float | None]) -> list[str]:
    """From single characters, joins the neighbours of lowest rank, and of equals the leftmost."""
    # Each piece's end by its start, and its start by its end.
    ends = {start: start + 1 for start in range(len(text))}
    starts = {end: start for start, end in ends.items()}
    queue: list[tuple[float, int, int, int]] = []

    def propose(middle: int) -> None:
        if middle in starts and middle in ends:
            start, end = starts[middle], ends[middle]
            if (order := rank(text[start:middle], text[middle:end])) is not None:
                heapq.heappush(queue, (order, start, middle, end))

    for middle in range(len(text)):
        propose(middle)
    while queue:
        _, start, middle, end = heapq.heappop(queue)
        if ends.get(start) == middle and ends.get(middle) == end:
            del ends[middle], starts[middle]
            ends[start], starts[end] = end, start
            propose(start)
            propose(end)
    return [text[start:end] for start, end in ends.items()]


class _Vocabulary(Tokenizer):
    """What both kinds do with special tokens."""

    def __init__(self, fields: Fields, adds_bos: bool) -> None:
        pieces = fields.list_of("tokens", str)
        self._pieces = Strings(pieces)
        self._types = fields.list_of("token_type", int, [_NORMAL] * len(self._pieces))
        if len(self._types) != len(self._pieces):
            raise fields.error("token_type", f"expected {len(self._pieces)} entries")
        self._special_ids = {
            piece: token
            for token, (piece, kind) in enumerate(zip(pieces, self._types, strict=True))
            if _UNKNOWN <= kind <= _USER_DEFINED and piece
        }
        longest_first = "|".join(map(re.escape, sorted(self._special_ids, key=len, reverse=True)))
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

    @abstractmethod
    def _bytes_of(self, token: int) -> bytes: ...

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        check_text(text)
        tokens = []
        for number, part in enumerate(self._special.split(text)):
            if part:
                tokens += [self._special_ids[part]] if number % 2 else self._encode_plain(part)
        return self._opening + tokens + self._closing if add_special_tokens else tokens

    def decode(self, tokens: Sequence[int]) -> str:
        # A model may have more rows than tokens, and those have no text either.
        return b"".join(
            self._bytes_of(token)
            for token in tokens
            if 0 <= token < len(self._types) and self._types[token] not in (_CONTROL, _UNUSED)
        ).decode(errors="replace")


class _BytePairs(_Vocabulary):
    """GPT-2's kind. A piece spells each byte as a printable letter."""

    def __init__(self, fields: Fields) -> None:
        self._name = fields.choice("pre", _words.PATTERNS, "default")
        super().__init__(fields, adds_bos=self._name in _WHOLE_WORDS)
        self._file = fields.file
        # Reversed, so that the first of two equal merges is the one found.
        self._merges = Strings(reversed(fields.list_of("merges", str, [])))
        unprintable = [*range(33), *range(127, 161), 173]
        self._letters = {byte: chr(byte) for byte in range(256)}
        self._letters |= {byte: chr(256 + number) for number, byte in enumerate(unprintable)}
        self._bytes = {letter: bytes([byte]) for byte, letter in self._letters.items()}

    def _encode_plain(self, text: str) -> list[int]:
        def rank(left: str, right: str) -> int | None:
            position = self._merges.find(f"{left} {right}")
            return None if position is None else -position

        pieces = []
        for word in _words.split(text, _words.PATTERNS[self._name]):
            letters = word.encode().decode("latin-1").translate(self._letters)
            if self._name in _WHOLE_WORDS and self._pieces.find(letters) is not None:
                pieces.append(letters)
            else:
                pieces += _merge(letters, rank)
        tokens = []
        for piece in pieces:
            if (token := self._pieces.find(piece)) is not None:
                tokens.append(token)
            elif len(piece) > 1:  # Some vocabularies leave out bytes that their text never had.
                raise qm.FormatError(f"{self._file}: its merges make {piece!r}, which is no token")
        return tokens

    def _bytes_of(self, token: int) -> bytes:
        piece = self._pieces[token]
        if self._types[token] != _NORMAL or not self._bytes.keys() >= set(piece):
            return piece.encode(errors="surrogateescape")
        return b"".join(map(self._bytes.__getitem__, piece))


class _SentencePiece(_Vocabulary):
    """LLaMA's kind. A piece has a score, and a character that is no piece is spelled in bytes."""

    def __init__(self, fields: Fields) -> None:
        super().__init__(fields, adds_bos=True)
        self._scores = array("d", fields.list_of("scores", float, [0.0] * len(self._pieces)))
        if len(self._scores) != len(self._pieces):
            raise fields.error("scores", f"expected {len(self._pieces)} entries")
        self._prefix = " " if fields.get("add_space_prefix", bool, True) else ""
        self._unknown = fields.get("unknown_token_id", int, 0)
        self._byte_tokens = {byte: self._pieces.find(f"<0x{byte:02X}>") for byte in range(256)}
        self._bytes = {token: bytes([byte]) for byte, token in self._byte_tokens.items()}

    def _encode_plain(self, text: str) -> list[int]:
        def rank(left: str, right: str) -> float | None:
            token = self._pieces.find(left + right)
            return None if token is None else -self._scores[token]

        tokens = []
        for piece in _merge((self._prefix + text).replace(" ", "▁"), rank):
            if (whole := self._pieces.find(piece)) is not None:
                tokens.append(whole)
            else:
                spelled = [self._byte_tokens[byte] for byte in piece.encode()]
                tokens += [self._unknown if token is None else token for token in spelled]
        return tokens

    def _bytes_of(self, token: int) -> bytes:
        piece = self._pieces[token].replace("▁", " ")
        return self._bytes.get(token) or piece.encode(errors="surrogateescape")

    def decode(self, tokens: Sequence[int]) -> str:
        return super().decode(tokens).removeprefix(self._prefix)
