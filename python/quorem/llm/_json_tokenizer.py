"""The tokenizer of a folder of safetensors, run by the `tokenizers` library."""

import functools
import json
import re
import secrets
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import quorem as qm
from quorem.llm import _tokenizer_files
from quorem.llm._fields import Fields
from quorem.llm._packages import optional_module
from quorem.llm._tokenizer import AddedToken, Tokenizer, bytes_of_letters, check_text


def build(description: str) -> Any:
    library = optional_module("tokenizers", "A model's tokenizer")
    tokenizer = library.Tokenizer.from_str(description)
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # From version 1 on.


class _Renamed:
    """A copy of a tokenizer whose control tokens have random names, which no message can spell.

    Encoding a prompt's parts one by one would lose what depends on their neighbours: the prefix
    space, and the white space that a token strips.
    """

    def __init__(self, description: str, control: Collection[str]) -> None:
        described = json.loads(description)
        secret = secrets.token_hex(16)
        self._names = {text: f"<{secret}{number}>" for number, text in enumerate(control)}
        added = described["added_tokens"]
        for token in added:
            if name := self._names.get(token["content"]):
                token.update(content=name, normalized=False, single_word=False)
        described["added_tokens"] = _tokenizer_files.numbered(added, described["model"])
        self._ids = {
            new["id"]: old["id"] for new, old in zip(described["added_tokens"], added, strict=True)
        }
        self._tokenizer = build(json.dumps(described))

    def encode(self, parts: Sequence[str]) -> list[int]:
        text = "".join(self._names[part] if at % 2 else part for at, part in enumerate(parts))
        tokens = self._tokenizer.encode(text, add_special_tokens=False).ids
        return [self._ids.get(token, token) for token in tokens]


class JsonTokenizer(Tokenizer):
    def __init__(self, folder: Path, config: Fields) -> None:
        optional_module("tokenizers", "A model's tokenizer")
        file = folder / "tokenizer.json"
        if not file.exists():
            raise FileNotFoundError(f"{file} does not exist, so this model takes only token ids")
        described, self._named_tokens = _tokenizer_files.describe(folder, config)
        description = json.dumps(described)
        try:
            self._tokenizer = build(description)
        except Exception as error:  # The library raises no narrower type.
            raise qm.FormatError(f"{file}: {error}; download it again") from None
        self._description = description
        self._renamed: tuple[Collection[str], _Renamed] | None = None
        self._added = {
            token["content"]: AddedToken(token["id"], token["special"])
            for token in described["added_tokens"]
        }
        model = described["model"]
        unknown = model.get("unk_token")
        self._unknown = self._tokenizer.token_to_id(unknown) if unknown else model.get("unk_id")
        self.chat_template, for_tools = _tokenizer_files.chat_templates(folder)
        if self.chat_template and for_tools:
            self._tool_templates = {self.chat_template: for_tools}

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        check_text(text)
        return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(tokens)))

    def _token_bytes(self, token: int) -> bytes:
        return self._spellings.get(token, b"")

    @functools.cached_property
    def _spellings(self) -> dict[int, bytes]:
        described = json.loads(self._description)
        ids, decoder = described["model"]["vocab"], json.dumps(described.get("decoder"))
        if isinstance(ids, list):  # A unigram model's pieces, each with its score.
            ids = {piece: token for token, (piece, _) in enumerate(ids)}

        def spelled(piece: str) -> bytes:
            if '"ByteLevel"' in decoder:
                return bytes_of_letters(piece)
            if '"ByteFallback"' in decoder and re.fullmatch("<0x[0-9A-F]{2}>", piece):
                return bytes.fromhex(piece[3:5])
            return piece.replace("▁", " ").encode()

        return {token: spelled(piece) for piece, token in ids.items()} | {
            token.id: b"" if token.is_special else spelled(text)
            for text, token in self._added.items()
        }

    def _encode_prompt(self, parts: Sequence[str], control: Collection[str]) -> list[int]:
        tokens = self.encode("".join(parts), add_special_tokens=False)
        is_spelled = any(text in part for part in parts[::2] for text in control)
        # The ids are checked too, since a normalizer may turn other text into a control token.
        if not is_spelled and not self._unwritten(tokens, parts, control):
            return tokens
        # The renamed copy is built on demand: that is slow, and few chats need it.
        if (renamed := self._renamed) is None or renamed[0] != control:
            self._renamed = renamed = control, _Renamed(self._description, control)
        return renamed[1].encode(parts)
