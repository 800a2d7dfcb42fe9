"""Questions about the code that is calling Quorem, answered from its bytecode."""

from __future__ import annotations

import bisect
import dis
import functools
import inspect
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_NO_FALL_THROUGH = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_")
_KILLS = {"STORE_FAST", "DELETE_FAST", "STORE_NAME", "DELETE_NAME"}


class Flow:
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
        if (not name.startswith(_NO_FALL_THROUGH) or "_IF_" in name) and number + 1 < len(
            self._offsets
        ):
            yield number + 1
        targets = [
            each.target for each in self._handlers if each.start <= instruction.offset < each.end
        ]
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


flow_of = functools.lru_cache(maxsize=256)(Flow)


def variables_of(frame: FrameType) -> dict[str, Any]:
    kept = frame.f_locals
    variables = dict(kept)
    code = frame.f_code
    # Before 3.13 the frame keeps this copy, which would keep all its values alive.
    if type(kept) is dict and code.co_flags & inspect.CO_OPTIMIZED:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            kept.pop(name, None)
    return variables


def callee(frame: FrameType | None) -> object:
    """What a frame is calling, if that is a variable or a module's attribute, or else None."""
    path = _called_path(frame.f_code, frame.f_lasti) if frame is not None else ()
    if frame is None or not path:
        return None
    found = variables_of(frame).get(path[0], frame.f_globals.get(path[0]))
    for name in path[1:]:
        found = vars(found).get(name) if isinstance(found, ModuleType) else None
    return found


@functools.lru_cache(maxsize=4096)
def _called_path(code: CodeType, offset: int) -> tuple[str, ...]:
    flow = flow_of(code)
    call = flow.instructions[flow.at(offset)]
    if call.opname not in ("PRECALL", "CALL"):
        return ()
    earlier = reversed(
        flow.instructions[
            : flow.at(offset) - (flow.instructions[flow.at(offset) - 1].opname == "PRECALL")
        ]
    )
    # No part of an expression leaves a value on the stack until the whole of it does.
    arguments = call.arg or 0
    while arguments > 0 and (instruction := next(earlier, None)):
        arguments -= dis.stack_effect(instruction.opcode, instruction.arg)
    path: list[str] = []
    for instruction in earlier:
        if instruction.opname.startswith("LOAD_") and isinstance(instruction.argval, str):
            path.insert(0, instruction.argval)
        if instruction.opname not in ("LOAD_ATTR", "LOAD_METHOD", "PUSH_NULL"):
            return tuple(path) if instruction.opname.startswith("LOAD_") else ()
    return ()
