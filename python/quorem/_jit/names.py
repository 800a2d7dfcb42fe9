"""The names by which a code object can reach state outside its own variables."""

from __future__ import annotations

import dis
import enum
import functools
import re
from collections import defaultdict
from types import CodeType
from typing import NamedTuple

#: These reach attributes by names that are computed. Calls of `getattr` are watched one by one.
_REFLECTION = {"__dict__", "__getattribute__", "attrgetter", "dir", "methodcaller", "vars"}
_LOADS = {"LOAD_ATTR", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_METHOD", "LOAD_NAME", "IMPORT_FROM"}
_FORMATTED_ATTRIBUTE = re.compile(r"(?<=\.)\w+(?=[^{}]*\})")


class Use(enum.Enum):
    """What code does with a value straight after it loads it. A string stands for that item."""

    WHOLE = enum.auto()
    APPEND = enum.auto()
    #: Its length, shape or dtype.
    SIZE = enum.auto()


_USES_BY_ATTRIBUTE = {"append": Use.APPEND, "dtype": Use.SIZE, "ndim": Use.SIZE, "shape": Use.SIZE}


class Names(NamedTuple):
    attributes: frozenset[str]
    globals: frozenset[str]
    modules: frozenset[str]
    #: Of each attribute, variable and constant key that it loads.
    uses: dict[str, set[Use | str]]
    #: The attributes and variables that it binds.
    stored: frozenset[str]
    reflects: bool


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    skipped = ("EXTENDED_ARG", "PRECALL", "PUSH_NULL")
    instructions = [each for each in dis.get_instructions(code) if each.opname not in skipped]

    def named_by(*endings: str) -> frozenset[str]:
        return frozenset(each.argval for each in instructions if each.opname.endswith(endings))

    uses: defaultdict[str, set[Use | str]] = defaultdict(set)
    for k, each in enumerate(instructions[:-1]):
        if each.opname in _LOADS:
            uses[each.argval].add(_use(instructions, k))
        elif (key := _key_at(instructions, k)) is not None:
            is_stored = instructions[k + 1].opname == "STORE_SUBSCR"
            uses[key].add(Use.WHOLE if is_stored else _use(instructions, k + 1))
    strings = (
        each for each in code.co_consts if isinstance(each, str) and "format" in code.co_names
    )
    formatted = {name for text in strings for name in _FORMATTED_ATTRIBUTE.findall(text)}
    return Names(
        attributes=named_by("_ATTR", "LOAD_METHOD", "IMPORT_FROM") | formatted,
        globals=named_by("_GLOBAL", "LOAD_NAME"),
        modules=named_by("IMPORT_NAME"),
        uses=dict(uses) | {name: {Use.WHOLE} for name in formatted},
        stored=named_by("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL"),
        reflects=not _REFLECTION.isdisjoint(code.co_names)
        or any(each.opname == "MATCH_CLASS" for each in instructions),
    )


def _key_at(instructions: list[dis.Instruction], k: int) -> str | None:
    """The string in `["key"]`, if that starts there and no other path joins it."""
    if k + 1 >= len(instructions) or instructions[k].opname != "LOAD_CONST":
        return None
    key, following = instructions[k].argval, instructions[k + 1]
    is_subscript = (
        following.opname in ("BINARY_SUBSCR", "STORE_SUBSCR") and not following.is_jump_target
    )
    return key if is_subscript and isinstance(key, str) else None


def _use(instructions: list[dis.Instruction], k: int) -> Use | str:
    """How the code uses the value that instruction `k` leaves on the stack."""
    following = instructions[k + 1]
    if following.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return _USES_BY_ATTRIBUTE.get(following.argval, Use.WHOLE)
    if following.opname == "CALL" and following.arg == 1 and not following.is_jump_target:
        start = k
        while instructions[start].opname == "LOAD_ATTR":
            start -= 1
        callee = instructions[start - 1]
        is_simple = instructions[start].opname.startswith("LOAD_")
        if is_simple and callee.opname == "LOAD_GLOBAL" and callee.argval == "len":
            return Use.SIZE
    key = _key_at(instructions, k + 1)
    return Use.WHOLE if key is None else key
