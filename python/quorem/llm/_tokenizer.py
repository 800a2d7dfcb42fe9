"""The base class of tokenizers, with streaming decoding and the encoding of chats."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from quorem.llm import _chat

#: What an incomplete UTF-8 sequence decodes to.
_UNFINISHED = "\N{REPLACEMENT CHARACTER}"


_UNPRINTABLE = [*range(33), *range(127, 161), 173]
#: The printable character by which byte-level BPE writes each byte, and the way back.
LETTERS = {byte: chr(byte) for byte in range(256)}
LETTERS |= {byte: chr(256 + number) for number, byte in enumerate(_UNPRINTABLE)}
_BYTES = {letter: byte for byte, letter in LETTERS.items()}


def bytes_of_letters(piece: str) -> bytes:
    """The bytes of a piece of byte-level BPE. One with other characters stands for itself."""
    if _BYTES.keys() >= set(piece):
        return bytes(map(_BYTES.__getitem__, piece))
    return piece.encode(errors="surrogateescape")


def check_text(text: object) -> None:
    if not isinstance(text, str):
        raise TypeError(f"encode: expected one string, not {type(text).__name__}")
    text.encode()  # Raises for a lone surrogate, and names it.


def _in_common(first: str, second: str) -> int:
    """The length of the longest common prefix."""
    differing = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


class AddedToken(NamedTuple):
    """A token that is matched literally in a text, before pre-tokenization."""

    id: int
    is_special: bool


class Tokenizer(ABC):
    """A model's vocabulary, and its chat template if it has one."""

    __module__ = "quorem.llm"

    #: The Jinja text that lays a conversation out as the model was trained to see it.
    chat_template: str | None = None
    #: The template for a chat with tools, by the usual template, if the model has one of each.
    _tool_templates: Mapping[str, str] = {}
    #: The template's variables for special tokens, such as `bos_token`.
    _named_tokens: Mapping[str, str] = {}
    _added: Mapping[str, AddedToken] = {}
    #: The id of the unknown token (UNK).
    _unknown: int | None = None
    #: The BOS token, if every chat begins with it even where the template does not write it.
    _chat_opening: Sequence[int] = ()

    @abstractmethod
    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        """With the tokens that the model expects around a text, unless told otherwise.

        A special token that is spelled out in the text becomes that token.
        """

    @abstractmethod
    def decode(self, tokens: Sequence[int]) -> str:
        """Special tokens are left out."""

    @abstractmethod
    def _encode_prompt(self, parts: Sequence[str], control: Collection[str]) -> list[int]:
        """`parts` alternate text and control tokens. Inside a text, `control` tokens stay text."""

    @abstractmethod
    def _token_bytes(self, token: int) -> bytes:
        """What a token adds in the middle of a text. A special token adds nothing."""

    def stream(self, tokens: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """The text of tokens as they come, in whole characters. `after` is what they follow."""
        detokenizer = Detokenizer(self, after)
        yield from filter(None, map(detokenizer.push, tokens))
        if rest := detokenizer.flush():
            yield rest

    def encode_chat(
        self,
        messages: Sequence[Mapping[str, Any]],
        *,
        tools: Sequence[Mapping[str, Any]] | None = None,
    ) -> list[int]:
        """The prompt for a reply to `messages`, each of which has a "role" and a "content".

        `tools` describes the functions that the model may call, as OpenAI's API does. A special
        token that is spelled out in a message or a tool stays text.
        """
        if self.chat_template is None:
            raise ValueError("encode_chat: this model has no chat template; use encode")
        template = self.chat_template
        template = self._tool_templates.get(template, template) if tools else template
        added = {text: token.is_special for text, token in self._added.items()}
        parts = _chat.lay_out(template, self._named_tokens, added, messages, tools)
        control = _chat.control_tokens(template, added)
        tokens = self._encode_prompt(parts, control)
        if extra := self._unwritten(tokens, parts, control):
            raise ValueError(
                f"encode_chat: the tokenizer makes the control token {extra[0]!r} even of plain "
                "text; take it out of the messages"
            )
        opening = list(self._chat_opening)
        return tokens if tokens[:1] == opening else opening + tokens

    def _unwritten(
        self, tokens: Sequence[int], parts: Sequence[str], control: Collection[str]
    ) -> list[str]:
        """The control tokens that occur in `tokens` more often than the template wrote them."""
        written = Counter(self._added[part].id for part in parts[1::2])
        extra = (Counter(tokens) - written).keys() - {self._unknown}
        return sorted(text for text in control if self._added[text].id in extra)


class Detokenizer:
    """Decodes tokens one by one, in whole characters. `after` is what they follow."""

    def __init__(self, tokenizer: Tokenizer, after: Sequence[int]) -> None:
        self._decode = tokenizer.decode
        # A token's text may depend on the previous tokens, so `_shown` is decoded with it.
        self._shown = list(after)
        self._pending: list[int] = []

    def push(self, token: int) -> str:
        self._pending.append(token)
        text = self.flush()
        if not text or text.endswith(_UNFINISHED):
            return ""
        # Keep the earlier tokens if the pending ones start inside a UTF-8 sequence.
        is_cut = self._decode(self._pending).startswith(_UNFINISHED)
        self._shown, self._pending = self._shown + self._pending if is_cut else self._pending, []
        return text

    def flush(self) -> str:
        """The text that the pending tokens add, from the start of any character they finish."""
        shown, decode = self._shown, self._decode
        before, text = decode(shown), decode(shown + self._pending)
        if text.startswith(before):
            return text[len(before) :]
        # Some decoders replace a whole run of bytes when one character of it is broken.
        if not before.endswith(_UNFINISHED):
            return decode(self._pending)
        starts = [before, *(decode(shown[:-count]) for count in (1, 2, 3))]
        return text[max(_in_common(start, text) for start in starts) :]
