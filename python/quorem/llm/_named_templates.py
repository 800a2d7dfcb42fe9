"""The chat templates that a GGUF file may give by name: ChatML and Mistral's."""

_CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}"
    "{% endfor %}{{ '<|im_start|>assistant\\n' }}"
)


def _for_each(opening: str, system: str, user: str, assistant: str) -> str:
    """A template, from an expression for each role and one for what goes before any message."""
    return (
        "{% for m in messages %}{{ " + opening + " }}"
        "{% if m.role == 'system' %}{{ " + system + " }}"
        "{% elif m.role == 'user' %}{{ " + user + " }}"
        "{% elif m.role == 'assistant' %}{{ " + assistant + " + '</s>' }}"
        "{% endif %}{% endfor %}"
    )


def _early_mistral(before: str, after: str, reply: str = "m.content") -> str:
    """Mistral v1 and v3, which differ in spaces. A system message is part of the user's turn."""
    return _for_each(
        f"'{before}[INST]{after}' if loop.first or loop.previtem.role == 'assistant'",
        "m.content + '\\n\\n'",
        f"m.content + '{before}[/INST]'",
        f"'{after}' + {reply}",
    )


def _mistral_v7(space: str) -> str:
    return _for_each(
        "''",
        f"'[SYSTEM_PROMPT]{space}' + m.content + '[/SYSTEM_PROMPT]'",
        f"'[INST]{space}' + m.content + '[/INST]'",
        f"'{space}' + m.content",
    )


TEMPLATES = {
    "chatml": _CHATML,
    "mistral-v1": _early_mistral(" ", " "),
    "mistral-v3": _early_mistral("", " ", "m.content.strip()"),
    "mistral-v3-tekken": _early_mistral("", ""),
    "mistral-v7": _mistral_v7(" "),
    "mistral-v7-tekken": _mistral_v7(""),
}
