"""Whether the running program will use an object again, by liveness analysis of its bytecode.

An object is dead if every reference to it is a variable that is assigned to, or goes out of scope,
before it is next read. Any doubt counts as alive. An object is given by its `id`, which adds no
reference.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FrameType

from quorem._bytecode import flow_of, variables_of

#: How far up the stack the variables that hold an object are looked for.
_MOST_FRAMES = 8
_INTROSPECTION = {"breakpoint", "eval", "exec", "globals", "locals", "vars"}


def is_dead(address: int, references: int) -> bool:
    """Whether dead variables of the caller's frames make up all of an object's references."""
    frame = sys._getframe().f_back
    return frame is not None and _are_all_dead(address, references, frame, frame.f_lasti)


def is_dead_after_assignment(address: int, references: int) -> bool:
    """The same, where the caller is running `x[key] = value` or `x += value` on the object."""
    frame = sys._getframe().f_back
    if frame is None:
        return False
    flow = flow_of(frame.f_code)
    now = flow.at(frame.f_lasti)
    if flow.instructions[now].opname in ("STORE_SUBSCR", "STORE_SLICE"):
        return _are_all_dead(address, references, frame, frame.f_lasti)
    # An operator's result is the object again, and lives on in the variable that it is stored to.
    store = flow.instructions[min(now + 1, len(flow.instructions) - 1)]
    return (
        flow.instructions[now].opname == "BINARY_OP"
        and store.opname.startswith(("STORE_FAST", "STORE_NAME"))
        and _are_all_dead(address, references, frame, store.offset)
    )


def _are_all_dead(address: int, references: int, innermost: FrameType, offset: int) -> bool:
    frame: FrameType | None = innermost
    for _ in range(_MOST_FRAMES):
        if frame is None or references <= 0:
            break
        if _owns_its_variables(frame):
            names = [name for name, value in variables_of(frame).items() if id(value) == address]
            place = offset if frame is innermost else frame.f_lasti
            if not all(_is_dead_variable(frame.f_code, place, name) for name in names):
                return False
            references -= len(names)
        frame = frame.f_back
    return references == 0


def _owns_its_variables(frame: FrameType) -> bool:
    """A module's may be read by its importer or at a prompt, unless it is the script itself."""
    if frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        return True
    is_script = frame.f_back is None and frame.f_globals.get("__name__") == "__main__"
    return is_script and not sys.flags.inspect and frame.f_code.co_filename != "<stdin>"


def _names_in_functions_of(code: CodeType) -> Iterator[str]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from inner.co_names
            yield from _names_in_functions_of(inner)


@functools.lru_cache(maxsize=4096)
def _is_dead_variable(code: CodeType, offset: int, name: str) -> bool:
    flow = flow_of(code)
    loaded = {
        each.argval for each in flow.instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    }
    if code.co_flags & inspect.CO_OPTIMIZED:
        is_shared = name not in code.co_varnames or name in code.co_cellvars
    else:
        inner = set(_names_in_functions_of(code))
        is_shared, loaded = name in inner, loaded | inner
    return not (is_shared or loaded & _INTROSPECTION or flow.is_live(name, flow.at(offset)))
