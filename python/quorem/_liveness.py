"""Whether the running program will use an object again, by liveness analysis of its bytecode.

An object is dead if every reference to it is a variable that is assigned to, or goes out of scope,
before it is next read. Any doubt counts as alive. Objects are given by `id`, which adds no reference.
"""

from __future__ import annotations

import bisect
import dis
import functools
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FrameType

#: How far up the stack the variables that hold an object are looked for.
_MOST_FRAMES = 8
_INTROSPECTION = {"breakpoint", "eval", "exec", "globals", "locals", "vars"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_NO_FALL_THROUGH = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_")
_KILLS = {"STORE_FAST", "DELETE_FAST", "STORE_NAME", "DELETE_NAME"}


def is_dead(address: int, references: int) -> bool:
    """Whether dead variables of the caller's frames make up all of an object's references."""
    frame = sys._getframe().f_back
    return frame is not None and _are_all_dead(address, references, frame, frame.f_lasti)


def is_dead_after_assignment(address: int, references: int) -> bool:
    """The same, where the caller is running `x[key] = value` or `x += value` on the object."""
    frame = sys._getframe().f_back
    if frame is None:
        return False
    flow = _flow_of(frame.f_code)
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
            names = _holders(frame, address)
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


def _holders(frame: FrameType, address: int) -> list[str]:
    variables = frame.f_locals
    names = [name for name, value in list(variables.items()) if id(value) == address]
    code = frame.f_code
    # Before 3.13 this is a copy that the frame keeps, and that would keep all its values alive.
    if type(variables) is dict and code.co_flags & inspect.CO_OPTIMIZED:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            variables.pop(name, None)
    return names


class _Flow:
    """The control-flow graph of a code object, with an instruction for each node."""

    def __init__(self, code: CodeType) -> None:
        bytecode = dis.Bytecode(code)
        self.instructions = [each for each in bytecode if each.opname != "EXTENDED_ARG"]
        self._offsets = [each.offset for each in self.instructions]
        self._handlers = bytecode.exception_entries  # type: ignore[attr-defined]

    def at(self, offset: int) -> int:
        return bisect.bisect_right(self._offsets, offset) - 1

    def successors(self, number: int) -> Iterator[int]:
        instruction = self.instructions[number]
        name = instruction.opname
        if (not name.startswith(_NO_FALL_THROUGH) or "_IF_" in name) and number + 1 < len(self._offsets):
            yield number + 1
        targets = [each.target for each in self._handlers if each.start <= instruction.offset < each.end]
        if instruction.opcode in _JUMPS:
            targets.append(instruction.argval)
        yield from (bisect.bisect_left(self._offsets, target) for target in targets)

    def is_live(self, name: str, number: int) -> bool:
        """Whether some path from an instruction reads the variable before it assigns to it."""
        if self.reads(name, number) and self.instructions[number].opname.startswith("STORE"):
            return True
        pending, seen = list(self.successors(number)), set()
        while pending:
            if (number := pending.pop()) in seen:
                continue
            seen.add(number)
            if self.reads(name, number):
                return True
            instruction = self.instructions[number]
            if instruction.opname not in _KILLS or instruction.argval != name:
                pending += self.successors(number)
        return False

    def reads(self, name: str, number: int) -> bool:
        instruction = self.instructions[number]
        operation, names = instruction.opname, instruction.argval
        if "LOAD_FAST" not in operation and operation not in ("LOAD_NAME", "LOAD_GLOBAL"):
            return False
        # From 3.13 on, one instruction may name two variables.
        return name in names if isinstance(names, tuple) else bool(name == names)


_flow_of = functools.lru_cache(maxsize=256)(_Flow)


def _names_in_functions_of(code: CodeType) -> Iterator[str]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from inner.co_names
            yield from _names_in_functions_of(inner)


@functools.lru_cache(maxsize=4096)
def _is_dead_variable(code: CodeType, offset: int, name: str) -> bool:
    flow = _flow_of(code)
    loaded = {each.argval for each in flow.instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    if code.co_flags & inspect.CO_OPTIMIZED:
        is_shared = name not in code.co_varnames or name in code.co_cellvars
    else:
        inner = set(_names_in_functions_of(code))
        is_shared, loaded = name in inner, loaded | inner
    return not (is_shared or loaded & _INTROSPECTION or flow.is_live(name, flow.at(offset)))
