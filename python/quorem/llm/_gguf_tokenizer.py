"""GGUF's byte-level BPE and SentencePiece tokenizers, which give the same ids as llama.cpp.

They are plain Python, since the tables of the `tokenizers` library take 20 to 140 MB. Only a long
text is worth those.
"""

import functools
import heapq
import re
from abc import abstractmethod
from array import array
from collections.abc import Callable, Collection, Sequence

import quorem as qm
from quorem.llm import _gguf_special_tokens, _library_bpe, _named_templates, _pre_tokenizers
from quorem.llm._fields import Fields
from quorem.llm._library_bpe import LibraryBpe
from quorem.llm._strings import Strings
from quorem.llm._tokenizer import LETTERS, AddedToken, Tokenizer, bytes_of_letters, check_text

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED = range(1, 6)
_NO_TEXT = (_UNKNOWN, _CONTROL, _UNUSED)
_EDGE = "\ud800"
_SPACES = " \t\n\v\f\r"
#: From this many characters on, building the library's tables takes less than plain Python would.
_LONG_TEXT = 100_000

#: With these pre-tokenizers, a word in the vocabulary skips BPE, and BOS is added by default.
_WHOLE_WORDS = {"llama-bpe", "llama3", "llama-v3", "tekken"}


def from_gguf(metadata: Fields) -> Tokenizer:
    kind = metadata.choice("tokenizer.ggml.model", ["gpt2", "llama"])
    if metadata.raw("general.architecture") == "gptj":
        metadata = _as_letters(metadata)
    tokenizer = _BytePairs(metadata) if kind == "gpt2" else _SentencePiece(metadata)
    key = "tokenizer.chat_template"
    for_tools = metadata.get(f"{key}.tool_use", str, "")
    template = metadata.get(key, str, "") or for_tools
    template = _named_templates.TEMPLATES.get(template.strip(), template)
    tokenizer.chat_template = template or None
    tokenizer._tool_templates = {template: for_tools or template}
    return tokenizer


def _as_letters(metadata: Fields) -> Fields:
    """GPT4All's converter, which is the one for GPT-J, stores each piece as its own bytes."""
    pieces = metadata.list_of("tokenizer.ggml.tokens", str)
    if " " not in pieces:
        return metadata
    raw = (piece.encode(errors="surrogateescape").decode("latin-1") for piece in pieces)
    letters = [piece.translate(LETTERS) for piece in raw]
    return metadata.updated({"tokenizer.ggml.tokens": letters, "tokenizer.ggml.pre": "gpt-2"})


def _mark(number: int) -> str:
    """What stands for an added token between two of `_EDGE`. No valid text has surrogates."""
    return chr(0xD801 + number // 1024) + chr(0xDC00 + number % 1024)


def _merge(text: str, rank: Callable[[str, str], float | None]) -> list[str]:
    """BPE with a priority queue: merges the adjacent pair of lowest rank, leftmost on a tie."""
    # The pieces as a doubly linked list: each start offset maps to its end, and back.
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
    """The vocabulary and special tokens, which byte-level BPE and SentencePiece treat alike."""

    def __init__(self, metadata: Fields, adds_bos: bool) -> None:
        fields = metadata.within("tokenizer.ggml")
        pieces = fields.list_of("tokens", str)
        self._pieces = Strings(pieces)
        self._types = list(fields.list_of("token_type", int, [_NORMAL] * len(pieces)))
        if len(self._types) != len(pieces):
            raise fields.error("token_type", f"expected {len(pieces)} entries")
        special = _gguf_special_tokens.read(fields, pieces)
        for token in special.control:
            self._types[token] = _CONTROL
        self._added = {
            piece: AddedToken(token, kind != _USER_DEFINED)
            for token, (piece, kind) in enumerate(zip(pieces, self._types, strict=True))
            if _UNKNOWN <= kind <= _USER_DEFINED and piece
        }
        self._unknown = special.roles.get("unknown")

        # Phi-3's tokens strip the white space after them. GGUF has no such flag, only the name.
        name = metadata.get("general.name", str, "").lower()
        is_phi3 = "phi-3" in name or "phi3" in name
        self._rstrip = self._added.keys() - {"<unk>", "<s>", "<|endoftext|>"} if is_phi3 else set()

        def end(name: str, is_added: bool) -> tuple[str, list[int]]:
            token = special.roles[name]
            if token >= len(pieces):
                raise fields.error(f"{name}_token_id", f"there are {len(pieces)} tokens")
            is_added = fields.get(f"add_{name}_token", bool, is_added)
            return pieces[token], [token] if is_added else []

        (bos, self._opening), (eos, self._closing) = end("bos", adds_bos), end("eos", False)
        self._named_tokens = {"bos_token": bos, "eos_token": eos}
        self._chat_opening = self._opening

    @abstractmethod
    def _split(self, text: str) -> list[str]:
        """Splits a text without special tokens into words, which no merge crosses."""

    @abstractmethod
    def _encode_word(self, word: str) -> list[int]: ...

    @abstractmethod
    def _bytes_of(self, token: int) -> bytes: ...

    @abstractmethod
    def _build_library(self) -> LibraryBpe | None: ...

    @functools.cached_property
    def _library(self) -> LibraryBpe | None:
        return self._build_library()

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        check_text(text)
        tokens = self._encode_prompt([text], control=())
        if add_special_tokens:
            tokens[:0] = self._opening
            tokens += self._closing
        return tokens

    def _encode_prompt(self, parts: Sequence[str], control: Collection[str]) -> list[int]:
        whole = "".join(parts)
        # Gemma has thousands of added tokens, and most begin alike.
        has = functools.cache(whole.__contains__)
        found = [
            piece
            for piece in self._added
            if piece not in control and all(has(piece[:end]) for end in (1, 4, None))
        ]
        # As in llama.cpp, the longest added token is split off everywhere, then the next longest.
        found.sort(key=lambda piece: -len(piece.encode()))
        marks = {_mark(number): piece for number, piece in enumerate([*found, *set(parts[1::2])])}
        by_piece = {piece: _EDGE + mark + _EDGE for mark, piece in marks.items()}

        def marked(text: str) -> str:
            return functools.reduce(
                lambda text, each: text.replace(each, by_piece[each]), found, text
            )

        parts = "".join(
            by_piece[part] if at % 2 else marked(part) for at, part in enumerate(parts)
        ).split(_EDGE)
        texts, added = parts[::2], [marks[mark] for mark in parts[1::2]]
        for at, piece in enumerate(added, 1):
            texts[at] = texts[at].lstrip(_SPACES) if piece in self._rstrip else texts[at]
        encode_text = self._encoder_for("".join(texts))
        tokens = encode_text(texts[0]) if texts[0] else []
        encode_text = functools.cache(encode_text)
        for piece, text in zip(added, texts[1:], strict=True):
            tokens.append(self._added[piece].id)
            tokens += encode_text(text) if text else ()
        return tokens

    def _encoder_for(self, whole: str) -> Callable[[str], list[int]]:
        """What encodes the texts between special tokens, which `whole` joins."""
        if len(whole) >= _LONG_TEXT and (library := self._library) and library.agrees_on(whole):
            return library.encode
        encode_word = functools.cache(self._encode_word)
        return lambda text: [token for word in self._split(text) for token in encode_word(word)]

    def decode(self, tokens: Sequence[int]) -> str:
        return b"".join(map(self._token_bytes, tokens)).decode(errors="replace")

    def _token_bytes(self, token: int) -> bytes:
        # An embedding may be padded beyond the vocabulary. Those ids have no text.
        has_text = 0 <= token < len(self._types) and self._types[token] not in _NO_TEXT
        return self._bytes_of(token) if has_text else b""


class _BytePairs(_Vocabulary):
    """GPT-2's byte-level BPE. Its vocabulary writes each byte as a printable character."""

    def __init__(self, metadata: Fields) -> None:
        fields = metadata.within("tokenizer.ggml")
        fields.require({"normalizer.nfc": False, "metaspace.prepend_scheme": "never"})
        self._name = fields.choice("pre", _pre_tokenizers.PATTERNS, "default")
        super().__init__(metadata, adds_bos=self._name in _WHOLE_WORDS)
        self._file = fields.file
        # Reversed, because `find` gives the last duplicate, and a merge ranks by its first.
        self._merges = Strings(reversed(fields.list_of("merges", str, [])))

    def _build_library(self) -> LibraryBpe | None:
        merges, whole_words = list(self._merges)[::-1], self._name in _WHOLE_WORDS
        return _library_bpe.byte_pairs(list(self._pieces), merges, self._name, whole_words)

    def _split(self, text: str) -> list[str]:
        return _pre_tokenizers.split(text, self._name)

    def _encode_word(self, word: str) -> list[int]:
        def rank(left: str, right: str) -> int | None:
            position = self._merges.find(f"{left} {right}")
            return None if position is None else -position

        letters = word.encode().decode("latin-1").translate(LETTERS)
        if self._name in _WHOLE_WORDS and (token := self._pieces.find(letters)) is not None:
            return [token]
        tokens = []
        for piece in _merge(letters, rank):
            if (token := self._pieces.find(piece)) is not None:
                tokens.append(token)
            elif len(piece) > 1:  # A single byte may be missing from a vocabulary, and is dropped.
                raise qm.FormatError(f"{self._file}: its merges make {piece!r}, which is no token")
        return tokens

    def _bytes_of(self, token: int) -> bytes:
        piece = self._pieces[token]
        if self._types[token] != _NORMAL:
            return piece.encode(errors="surrogateescape")
        return bytes_of_letters(piece)


class _SentencePiece(_Vocabulary):
    """LLaMA's SentencePiece BPE: merges by score, with byte fallback for unknown characters."""

    def __init__(self, metadata: Fields) -> None:
        super().__init__(metadata, adds_bos=True)
        fields = metadata.within("tokenizer.ggml")
        scores = fields.get("scores", list, [0.0] * len(self._pieces))
        if not set(map(type, scores)) <= {int, float}:
            raise fields.error("scores", "expected a list of numbers")
        self._scores = array("d", scores)
        if len(self._scores) != len(self._pieces):
            raise fields.error("scores", f"expected {len(self._pieces)} entries")
        self._prefix = " " if fields.get("add_space_prefix", bool, True) else ""
        self._byte_tokens = {byte: self._pieces.find(f"<0x{byte:02X}>") for byte in range(256)}
        self._bytes = {token: bytes([byte]) for byte, token in self._byte_tokens.items()}
        # Split before a space, unless some piece has a space after the same character.
        before_space = re.compile(".(?=▁)", re.DOTALL).findall
        joined = {letter for piece in fields.raw("tokens") for letter in before_space(piece)}
        self._word_start = re.compile(f"(?<![▁{re.escape(''.join(joined))}])(?=▁)")

    def _build_library(self) -> LibraryBpe | None:
        return _library_bpe.sentence_piece(list(self._pieces), self._scores, self._prefix)

    def _split(self, text: str) -> list[str]:
        return self._word_start.split((self._prefix + text).replace(" ", "▁"))

    def _encode_word(self, word: str) -> list[int]:
        def rank(left: str, right: str) -> float | None:
            token = self._pieces.find(left + right)
            return None if token is None else -self._scores[token]

        tokens = []
        for piece in _merge(word, rank):
            if (whole := self._pieces.find(piece)) is not None:
                tokens.append(whole)
            else:
                spelled = [self._byte_tokens[byte] for byte in piece.encode()]
                tokens += [self._unknown or 0 if token is None else token for token in spelled]
        return tokens

    def _bytes_of(self, token: int) -> bytes:
        piece = self._pieces[token]
        if self._types[token] != _USER_DEFINED:
            piece = piece.replace("▁", " ")
        return self._bytes.get(token) or piece.encode(errors="surrogateescape")

    def decode(self, tokens: Sequence[int]) -> str:
        return super().decode(tokens).removeprefix(self._prefix)
