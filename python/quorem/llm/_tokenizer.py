"""The base class of tokenizers, with streaming decoding and the encoding of chats."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from quorem.llm import _chat

#: What an incomplete UTF-8 sequence decodes to.
_UNFINISHED = "\N{REPLACEMENT CHARACTER}"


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

    def stream(self, tokens: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """The text of tokens as they come, in whole characters. `after` is what they follow."""
        # A token's text may depend on the previous tokens, so `shown` is decoded with it.
        shown, pending = list(after), []
        for token in tokens:
            pending.append(token)
            text = self._continuation(shown, pending)
            if text and not text.endswith(_UNFINISHED):
                yield text
                # Keep the earlier tokens if `pending` starts inside a UTF-8 sequence.
                is_cut = self.decode(pending).startswith(_UNFINISHED)
                shown, pending = shown + pending if is_cut else pending, []
        if rest := self._continuation(shown, pending):
            yield rest

    def _continuation(self, shown: list[int], pending: list[int]) -> str:
        """The text that `pending` adds, from the start of any character that it finishes."""
        before, text = self.decode(shown), self.decode(shown + pending)
        if text.startswith(before):
            return text[len(before) :]
        # Some decoders replace a whole run of bytes when one character of it is broken.
        if not before.endswith(_UNFINISHED):
            return self.decode(pending)
        starts = [before, *(self.decode(shown[:-count]) for count in (1, 2, 3))]
        return text[max(_in_common(start, text) for start in starts) :]

    def encode_chat(self, messages: Sequence[Mapping[str, str]]) -> list[int]:
        """The prompt for a reply to `messages`, each of which has a "role" and a "content".

        A special token that is spelled out in a message stays text.
        """
        if self.chat_template is None:
            raise ValueError("encode_chat: this model has no chat template; use encode")
        added = {text: token.is_special for text, token in self._added.items()}
        parts = _chat.lay_out(self.chat_template, self._named_tokens, added, messages)
        control = _chat.control_tokens(self.chat_template, added)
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
