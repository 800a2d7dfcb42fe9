"""Rendering a chat template as transformers does."""

import json
import re
import reprlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

#: These tags mark the replies for training, and render as a block that is always taken.
_GENERATION = re.compile(r"(\{%[-+]?\s*)(end)?generation(?=\s*[-+]?%\})")


def _refuse(reason: str) -> NoReturn:
    raise ValueError(reason)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def check(messages: object) -> None:
    """A template renders what is missing as nothing, which would make a wrong prompt."""
    if (
        not isinstance(messages, Sequence)
        or isinstance(messages, str)
        or not all(isinstance(m, Mapping) and {"role", "content"} <= m.keys() for m in messages)
    ):
        raise TypeError(
            f"encode_chat: got {reprlib.repr(messages)}; expected a list of messages, such as "
            "[{'role': 'user', 'content': 'Hello'}]"
        )


def render(sandbox: Any, template: str, values: Mapping[str, object]) -> str:
    """The template comes with the model, so it runs in `sandbox`, Jinja's module of that name."""
    jinja = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.globals.update(raise_exception=_refuse, strftime_now=lambda f: datetime.now().strftime(f))
    jinja.filters["tojson"] = _to_json
    # Templates ask `tools is not none`, which holds for a name that is undefined.
    jinja.globals.update(tools=None, documents=None, add_generation_prompt=True)
    template = _GENERATION.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if true"), template)
    try:
        return str(jinja.from_string(template).render(values))
    except Exception as error:
        reason = repr(str(error) or type(error).__name__)[1:-1]  # With control codes as escapes.
        raise ValueError(f"encode_chat: the model's chat template failed: {reason}") from error
