"""Text to tokens and back, and chat templates."""

import importlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import quorem as qm
from quorem.llm import _chat
from quorem.llm._fields import Fields

#: What decoding gives for the bytes of a character that is not yet whole.
_UNFINISHED = "\N{REPLACEMENT CHARACTER}"


def optional_module(name: str, purpose: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs the package {name.partition('.')[0]}, which comes with Quorem's "
            "extra `llm`: pip install 'quorem[llm]'"
        ) from error


def check_text(text: object) -> None:
    if not isinstance(text, str):
        raise TypeError(f"encode: expected one string, not {type(text).__name__}")
    text.encode()  # Raises for a lone surrogate, and names it.


class Tokenizer(ABC):
    """A model's vocabulary, and its chat template if it has one."""

    __module__ = "quorem.llm"

    #: The Jinja text that lays a conversation out as the model was trained to see it.
    chat_template: str | None = None
    #: What a template knows as `bos_token` and its kin.
    _named_tokens: Mapping[str, str] = {}

    @abstractmethod
    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        """With the tokens that the model expects around a text, unless told otherwise.

        A special token that is spelled out in the text becomes that token.
        """

    @abstractmethod
    def decode(self, tokens: Sequence[int]) -> str:
        """Special tokens are left out."""

    def stream(self, tokens: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """The text of tokens as they come, in whole characters. `after` is what they follow."""
        # A token's text may depend on the one before, which is therefore decoded with it.
        pending = list(after[-4:])
        shown, held = len(self.decode(pending)), len(pending)
        for token in tokens:
            pending.append(token)
            text = self.decode(pending)
            if len(text) > shown and not text.endswith(_UNFINISHED):
                yield text[shown:]
                del pending[:held]
                shown, held = len(self.decode(pending)), len(pending)
        if rest := self.decode(pending)[shown:]:
            yield rest

    def encode_chat(self, messages: Sequence[Mapping[str, str]]) -> list[int]:
        """The prompt for a reply to `messages`, each of which has a "role" and a "content"."""
        if self.chat_template is None:
            raise ValueError("encode_chat: this model has no chat template; use encode")
        _chat.check(messages)
        sandbox = optional_module("jinja2.sandbox", "A chat template")
        text = _chat.render(
            sandbox, self.chat_template, {"messages": messages, **self._named_tokens}
        )
        return self.encode(text, add_special_tokens=False)


class JsonTokenizer(Tokenizer):
    """From the tokenizer.json in a folder."""

    def __init__(self, folder: Path) -> None:
        library = optional_module("tokenizers", "A model's tokenizer")
        file = folder / "tokenizer.json"
        if not file.exists():
            raise FileNotFoundError(f"{file} does not exist, so this model takes only token ids")
        try:
            # Cutting or padding a prompt in silence is for training.
            described = json.loads(file.read_bytes()) | {"truncation": None, "padding": None}
            self._tokenizer = library.Tokenizer.from_str(json.dumps(described))
            if hasattr(self._tokenizer, "compile"):  # From version 1 on.
                self._tokenizer = self._tokenizer.compile()
        except Exception as error:  # The library raises no narrower type.
            raise qm.FormatError(f"{file}: {error}; download it again") from None

        fields = Fields.from_json(folder / "tokenizer_config.json")
        self._named_tokens = {
            name: token if isinstance(token, str) else fields.within(name).get("content", str)
            for name in ("bos_token", "eos_token", "unk_token", "pad_token")
            if (token := fields.raw(name))
        }
        templates = fields.raw("chat_template")
        if (own_file := folder / "chat_template.jinja").exists():
            self.chat_template = own_file.read_text(encoding="utf-8")
        elif isinstance(templates, list):
            named = fields.list_of("chat_template", dict)
            self.chat_template = {t.get("name"): t.get("template") for t in named}.get("default")
        else:
            self.chat_template = fields.get("chat_template", str, "") or None

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        check_text(text)
        return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(tokens)))
