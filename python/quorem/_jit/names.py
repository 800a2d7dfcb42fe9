"""The names by which a code object can reach state outside its own variables."""

from __future__ import annotations

import dis
import functools
import itertools
from types import CodeType
from typing import NamedTuple

#: These reach attributes by names that are computed.
_REFLECTION = {
    "__dict__",
    "__getattribute__",
    "attrgetter",
    "delattr",
    "dir",
    "getattr",
    "hasattr",
    "methodcaller",
    "setattr",
    "vars",
}
_LOADS = {"LOAD_ATTR", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_METHOD", "LOAD_NAME", "IMPORT_FROM"}


class Names(NamedTuple):
    attributes: frozenset[str]
    globals: frozenset[str]
    modules: frozenset[str]
    #: Attributes and variables whose values it takes, other than to append to them.
    read: frozenset[str]
    #: Those that it binds.
    stored: frozenset[str]
    #: Its constants that could be names.
    strings: frozenset[str]
    reflects: bool


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]

    def named_by(*endings: str) -> frozenset[str]:
        return frozenset(each.argval for each in instructions if each.opname.endswith(endings))

    read = frozenset(
        each.argval
        for each, following in itertools.pairwise(instructions)
        if each.opname in _LOADS
        and not (following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval == "append")
    )
    return Names(
        attributes=named_by("_ATTR", "LOAD_METHOD", "IMPORT_FROM"),
        globals=named_by("_GLOBAL", "LOAD_NAME"),
        modules=named_by("IMPORT_NAME"),
        read=read,
        stored=named_by("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL"),
        strings=frozenset(each for each in code.co_consts if isinstance(each, str)),
        reflects=not _REFLECTION.isdisjoint(code.co_names)
        or any(each.opname == "MATCH_CLASS" for each in instructions),
    )
