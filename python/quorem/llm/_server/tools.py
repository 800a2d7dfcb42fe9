"""Calls of tools: making a model write one, and finding those in a reply."""

import json
import re
import secrets
from collections.abc import Collection, Sequence
from typing import Any

from quorem.llm import Constraint
from quorem.llm._constraints import SPACING
from quorem.llm._server.requests import Function
from quorem.llm._stop_strings import StopStrings

_OPENING = "<tool_call>"
_SEPARATORS = re.compile(r"(?:</?tool_call>|[\s;])*")


def constraint_to_call(functions: Sequence[Function]) -> Constraint:
    """One call, as JSON. Each schema is a grammar by itself, so its `$ref`s keep their root."""

    def call(function: Function) -> str:
        opening = f'{{"name": {json.dumps(function.name)}, "arguments": '
        none = {"type": "object", "additionalProperties": False}
        schema = {"type": "object", **(function.parameters or none), "x-guidance": SPACING}
        return f'{json.dumps(opening)} %json {json.dumps(schema)} "}}"'

    return Constraint.grammar("start: " + " | ".join(map(call, functions)))


class CallReader:
    """Lets a reply through until it may be calls: JSON from its start, or after `<tool_call>`."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._before_tag = StopStrings([_OPENING])
        self._has_begun = False
        self._held = ""

    def push(self, piece: str) -> str:
        text, self._held = self._held + piece, ""
        if self._before_tag.is_found or (not self._has_begun and text.lstrip()[:1] in "{["):
            self._held = text
            return ""
        self._has_begun = True
        return self._before_tag.push(text)

    def finish(self) -> tuple[str, list[dict[str, Any]]]:
        """What was held back: as text if it is not wholly calls of the tools, and else as those."""
        text = self._before_tag.held + self._held
        calls = [self._as_call(value) for value in _json_values(text)]
        return ("", calls) if calls and all(calls) else (text, [])

    def _as_call(self, value: Any) -> dict[str, Any]:
        match value:
            case {"name": str(name), "arguments": dict(arguments)} | {
                "name": str(name),
                "parameters": dict(arguments),
            } if name in self._names:
                function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
                # Mistral's templates take only ids of nine letters and digits.
                return {"id": secrets.token_hex(5)[:9], "type": "function", "function": function}
        return {}


def _json_values(text: str) -> list[Any]:
    """The values in a text, with lists taken apart. Nothing if the text has anything else."""
    values, at = [], 0
    while (separators := _SEPARATORS.match(text, at)) and (at := separators.end()) < len(text):
        try:
            value, at = json.JSONDecoder().raw_decode(text, at)
        except (ValueError, RecursionError):
            return []
        values += value if isinstance(value, list) else [value]
    return values
