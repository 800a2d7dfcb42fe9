"""Questions about the code that is calling Quorem, answered from its bytecode."""

from __future__ import annotations

import bisect
import dis
import functools
import inspect
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType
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


#: The value of an expression that is not a constant, a variable or a plain attribute of one.
UNKNOWN: Any = object()


def callee(frame: FrameType | None) -> object:
    """What a frame is calling, or UNKNOWN."""
    parts = _parts_of_call(frame.f_code, frame.f_lasti) if frame is not None else ()
    return _evaluate(frame, parts[0]) if frame is not None and parts else UNKNOWN


def arguments_of_call(frame: FrameType) -> list[Any]:
    """The arguments of the call that a frame is making. Any of them may be UNKNOWN."""
    return [_evaluate(frame, part) for part in _parts_of_call(frame.f_code, frame.f_lasti)[1:]]


def _evaluate(frame: FrameType, expression: Sequence[dis.Instruction]) -> Any:
    """The value of a constant, a variable or an attribute chain. Runs none of the user's code."""
    if not expression or any(each.is_jump_target for each in expression[1:]):
        return UNKNOWN
    root, *steps = expression
    if root.opname == "LOAD_CONST":
        value = root.argval
    elif root.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "LOAD_NAME", "LOAD_GLOBAL")):
        variables = {} if root.opname == "LOAD_GLOBAL" else variables_of(frame)
        value = variables.get(root.argval, frame.f_globals.get(root.argval, UNKNOWN))
    else:
        return UNKNOWN
    for step in steps:
        if step.opname not in ("LOAD_ATTR", "LOAD_METHOD") or value is UNKNOWN:
            return UNKNOWN
        value = inspect.getattr_static(value, step.argval, UNKNOWN)
        if inspect.isdatadescriptor(value) or isinstance(value, functools.cached_property):
            return UNKNOWN
    return value


@functools.lru_cache(maxsize=4096)
def _parts_of_call(code: CodeType, offset: int) -> tuple[tuple[dis.Instruction, ...], ...]:
    """The instructions of the function and of each argument. Nothing unless it is a plain call."""
    flow = flow_of(code)
    *earlier, call = flow.instructions[: flow.at(offset) + 1]
    if call.opname not in ("PRECALL", "CALL"):
        return ()
    if earlier[-1].opname == "PRECALL":
        call = earlier.pop()
    parts: list[tuple[dis.Instruction, ...]] = []
    has_joined = call.is_jump_target
    for _ in range(call.arg or 0):
        # Walking backwards, an argument is complete once its net stack effect reaches one.
        part: tuple[dis.Instruction, ...] = ()
        while earlier and sum(dis.stack_effect(each.opcode, each.arg) for each in part) < 1:
            part = (earlier.pop(), *part)
        parts.insert(0, () if has_joined else part)
        has_joined = has_joined or any(each.is_jump_target for each in part)
    function: tuple[dis.Instruction, ...] = ()
    while earlier and (not function or function[0].opname in ("LOAD_ATTR", "LOAD_METHOD")):
        if (each := earlier.pop()).opname != "PUSH_NULL":
            function = (each, *function)
    return (() if has_joined else function), *parts
