"""Applying a chat template so that messages cannot inject control tokens into the prompt."""

import contextlib
import itertools
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from quorem.llm import _template

_Message = dict[str, Any]

#: Masks the brackets of the usual control tokens, so that a message cannot spell part of one.
_BRACKETS = str.maketrans(dict.fromkeys("<>[]|", "*"))


def control_tokens(template: str, added: Mapping[str, bool]) -> set[str]:
    """The added tokens that structure a chat. `added` maps each token to whether it is special.

    That flag is not enough: DeepSeek's turn markers lack it, and some models set it on an ordinary
    character, such as "!", that they use for padding.
    """
    return {
        token
        for token, is_special in added.items()
        if (is_special and not re.fullmatch(r"\s+|[!-~]", token))
        or re.fullmatch(r"<[|｜].+[|｜]>", token)
        or (re.fullmatch(r"<.+>|\[.+\]", token) and token in template)
    }


def _any_of(tokens: Iterable[str]) -> re.Pattern[str]:
    longest_first = "|".join(map(re.escape, sorted(tokens, key=len, reverse=True)))
    return re.compile(f"({longest_first or '(?!)'})")


def _map_strings(change: Callable[[str], str], value: object) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Mapping):
        return {_map_strings(change, k): _map_strings(change, v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(change, each) for each in value]
    if isinstance(value, int | float | None):
        return value
    raise TypeError(
        f"encode_chat: a message holds a {type(value).__name__}; give only what JSON can hold"
    )


def _checked(messages: object) -> list[_Message]:
    """Validates messages. Jinja would silently skip a missing field and print any non-string."""
    if isinstance(messages, list | tuple):  # A message that calls tools need say nothing else.
        messages = [
            {**m, "content": ""}
            if isinstance(m, Mapping) and m.get("tool_calls") and m.get("content") is None
            else m
            for m in messages
        ]
    if (
        not isinstance(messages, Sequence)
        or isinstance(messages, str)
        or not all(isinstance(m, Mapping) and {"role", "content"} <= m.keys() for m in messages)
    ):
        raise TypeError(
            f"encode_chat: got {reprlib.repr(messages)}; expected a list of messages, such as "
            "[{'role': 'user', 'content': 'Hello'}]"
        )
    for number, message in enumerate(messages):
        for key in ("role", "content"):
            if not isinstance(message[key], str):
                raise TypeError(
                    f"encode_chat: the {key} of message {number} must be a string, not "
                    f"{type(message[key]).__name__}"
                )
    # Encoding raises for a lone surrogate, and names it.
    return [_map_strings(lambda text: text.encode().decode(), message) for message in messages]


def _checked_tools(tools: object) -> list[_Message] | None:
    if tools is None:
        return None
    if not isinstance(tools, list | tuple) or not all(isinstance(t, Mapping) for t in tools):
        raise TypeError(
            f"encode_chat: tools is {reprlib.repr(tools)}; expected a list such as "
            "[{'type': 'function', 'function': {'name': 'add', 'parameters': {...}}}]"
        )
    return _map_strings(lambda text: text.encode().decode(), tools) or None


def _masked(messages: list[_Message], mask: Callable[[str], str]) -> list[_Message]:
    masked = []
    for message in messages:
        new = {key: _map_strings(mask, value) for key, value in message.items()}
        # A plain role is not masked, since templates build control tokens from it: <|user|>.
        if message["role"].isidentifier():
            new["role"] = message["role"]
        # The assistant's brackets stay, since templates search its replies for tags like </think>.
        if message["role"] != "assistant":
            new["content"] = new["content"].translate(_BRACKETS)
        masked.append(new)
    return masked


def lay_out(
    template: str,
    named_tokens: Mapping[str, str],
    added: Mapping[str, bool],
    messages: object,
    tools: object,
) -> list[str]:
    """Renders the prompt, as parts that alternate text and the template's own control tokens."""

    chat, functions = _checked(messages), _checked_tools(tools)

    def render(chat: list[_Message], functions: list[_Message] | None = functions) -> str:
        return _template.render(template, {**named_tokens, "messages": chat, "tools": functions})

    prompt, toolless = render(chat), None
    with contextlib.suppress(ValueError):  # A template that raises has missed the tools.
        toolless = render(chat, None) if functions else None
    if toolless == prompt:
        raise ValueError("encode_chat: the model's chat template has no place for tools")

    # A role is dropped if changing its messages changes nothing. Tool calls may be dropped.
    for role in dict.fromkeys(m["role"] for m in chat if m["content"] and "tool_calls" not in m):
        other = [m | {"content": f"?{m['content']}?"} if m["role"] == role else m for m in chat]
        changed = None
        with contextlib.suppress(ValueError):  # A template that raises has read the messages.
            changed = render(other)
        if changed == prompt:
            raise ValueError(
                f"encode_chat: the model's chat template, {reprlib.repr(template)}, leaves out "
                f"every message of the role {role!r}; use another role, or set chat_template to "
                "a Jinja template that has it"
            )

    # Render again with the messages masked: the control tokens that remain are the template's.
    control = control_tokens(template, added)
    pattern = _any_of(control)
    parts = pattern.split(prompt)
    special = _any_of(token for token in control if added[token])

    def mask(text: str) -> str:
        return special.sub(lambda token: "*" * len(token[0]), text)

    def mask_tool(text: str) -> str:
        return pattern.sub(lambda token: "*" * len(token[0]), text)

    masked = _masked(chat, mask), _map_strings(mask_tool, functions)
    own = parts if masked == (chat, functions) else pattern.split(render(*masked))
    cuts = [0, *itertools.accumulate(map(len, own))]
    in_place = [prompt[start:end] for start, end in itertools.pairwise(cuts)]
    if cuts[-1] == len(prompt) and in_place[1::2] == own[1::2]:
        return in_place
    if parts[1::2] == own[1::2]:
        return parts
    raise ValueError(
        "encode_chat: a message changes which control tokens the chat template writes, so it "
        "cannot be kept as text; take the tokens that it spells out of it"
    )
