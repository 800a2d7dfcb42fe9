"""The side effects of a traced function, recorded so that every call can replay them.

A tensor that a trace stores has no value. So the store is undone, the tensor becomes one more
result of the plan, and the store is made again after each run. A trace that changes anything else
serves once: its function then runs at every call, as it would without `jit`.
"""

from __future__ import annotations

import dataclasses
import gc
from collections.abc import Iterable, Iterator
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from quorem import _core, _pytrees
from quorem._core import _MISSING as MISSING
from quorem._core import FloatSize, Size, Tensor
from quorem._core import _Access as Access
from quorem._jit.guards import Guard, Recorder
from quorem._pytrees import is_atom

_VARIABLES = Access.ITEM, Access.ATTRIBUTE, Access.SLOT, Access.CELL


@dataclasses.dataclass
class Effects:
    """A trace's side effects. Each dict is keyed by the number of a guard."""

    #: The new value of a captured tensor, and whether the function went on to use it.
    assigned: dict[int, tuple[Tensor, bool]] = dataclasses.field(default_factory=dict)
    #: A pytree of tensors that was bound to a variable, an attribute or an item.
    bound: dict[int, Any] = dataclasses.field(default_factory=dict)
    #: Pytrees that were appended to a list.
    appended: dict[int, list[Any]] = dataclasses.field(default_factory=dict)
    #: Any other object that was bound, and that holds some of `stranded`.
    rebound: dict[int, Any] = dataclasses.field(default_factory=dict)
    #: Tensors in objects that only this call has. They are given their values in place.
    stranded: list[Tensor] = dataclasses.field(default_factory=list)
    can_repeat: bool = True

    def has_tensors(self) -> bool:
        return bool(self.assigned or self.bound or self.appended or self.stranded)


def bind(guard: Guard, parent: Any, value: object) -> None:
    """Sets, or for MISSING deletes, what a guard fetches from its parent."""
    key = guard.key
    if guard.access is Access.SLOT:
        put, delete = partial(key.__set__, parent), partial(key.__delete__, parent)
    elif guard.access is Access.CELL:
        cell = parent.__closure__[key]
        put, delete = (
            partial(setattr, cell, "cell_contents"),
            partial(delattr, cell, "cell_contents"),
        )
    elif guard.access is Access.ATTRIBUTE and isinstance(parent, type):
        put, delete = partial(setattr, parent, key), partial(delattr, parent, key)
    else:
        # Past any `__setattr__` or `__setitem__`, whose own effects were traced too.
        holder = parent if guard.access is Access.ITEM else vars(parent)
        base: Any = dict if isinstance(holder, dict) else list
        put, delete = partial(base.__setitem__, holder, key), partial(base.__delitem__, holder, key)
    if value is MISSING:
        delete()
    else:
        put(value)


def take_effects(recorder: Recorder) -> Effects:
    """Finds the side effects of a traced call, and undoes those that store tensors."""
    effects = Effects()
    for number, before in recorder.tensors.items():
        tensor = recorder.values[number]
        if not _core._is_same_value(tensor, before):
            is_used = _core._has_users(tensor)
            effects.assigned[number] = tensor._alias(), is_used
            tensor._assign(before, True)

    changes = [
        (number, guard, now)
        for number, guard in enumerate(recorder.guards)
        if guard.parent >= 0
        and _differs(guard, recorder.values[number], now := recorder.fetch(guard))
    ]
    reshaped = {guard.parent for _, guard, _ in changes if guard.access not in _VARIABLES}
    for number, guard, now in changes:
        parent = recorder.values[guard.parent]
        if guard.access not in _VARIABLES:
            effects.can_repeat = False
            new = _new_contents(guard, parent, recorder.values[number])
            effects.stranded += _without_values(new, recorder)
        elif guard.parent in reshaped and isinstance(parent, list):
            continue
        elif _is_pytree_of_tensors(now, recorder) and _could_bind(recorder, number):
            effects.bound[number] = now
            bind(guard, parent, recorder.values[number])
        else:
            effects.can_repeat = False
            if stranded := _without_values([now], recorder):
                effects.stranded += stranded
                effects.rebound[number] = now
                bind(guard, parent, recorder.values[number])

    for number, length in recorder.logs.items():
        log = recorder.values[number]
        if _is_pytree_of_tensors(log[length:], recorder):
            effects.appended[number] = log[length:]
            del log[length:]
        elif stranded := _without_values(log[length:], recorder, allows_sizes=True):
            effects.stranded += stranded
            effects.can_repeat = False
    return effects


def _differs(guard: Guard, before: Any, now: Any) -> bool:
    # What is derived from an object, such as a tuple of its keys, is new each time.
    if guard.access not in _VARIABLES and type(now) is type(before) and type(now) in (list, tuple):
        pairs = zip(before, now, strict=False)
        return len(now) != len(before) or any(_differs(guard, *pair) for pair in pairs)
    is_value = (
        is_atom(now) or type(now) is complex or (type(now) is tuple and all(map(is_atom, now)))
    )
    return now is not before and not (is_value and _core._is_identical(before, now))


def _could_bind(recorder: Recorder, number: int) -> bool:
    """Whether the traced code could have made this binding. If not, another thread did."""
    name = recorder.names.get(number)
    return name is None or name in recorder.stored or recorder.reflects


def _is_pytree_of_tensors(tree: object, recorder: Recorder) -> bool:
    """Whether it has a tensor, and can be built again from its tensors alone."""
    pending, seen, has_tensor = [tree], set(), False
    while pending:
        value = pending.pop()
        if type(value) is Tensor:
            has_tensor = True
        elif type(value) is _pytrees.Static:
            pending.append(value.value)
        elif not is_atom(value):
            parts = _pytrees.children(value, with_static=True)
            is_shared = id(value) in recorder.numbers or id(value) in seen
            if parts is None or (is_shared and not isinstance(value, tuple)):
                return False
            seen.add(id(value))
            pending += [*parts.values(), *(value if isinstance(value, dict) else ())]
    return has_tensor


def _new_contents(guard: Guard, parent: Any, before: Any) -> Iterable[object]:
    if guard.access is Access.NAMES:
        return [value for name, value in vars(parent).items() if name not in before]
    if guard.access is Access.COUNT:
        return list(vars(parent).values())[before:]
    return _parts(parent)


def _parts(value: object) -> Iterator[object]:
    if isinstance(value, FunctionType):
        yield from (value.__closure__, value.__defaults__, value.__kwdefaults__)
    elif not isinstance(value, type | ModuleType):
        yield from gc.get_referents(value)


def _without_values(
    roots: Iterable[object], recorder: Recorder, allows_sizes: bool = False
) -> list[Tensor]:
    """The traced tensors in objects that the function made."""
    pending = list(roots)
    seen: set[int] = set()
    found: list[Tensor] = []
    while pending:
        value = pending.pop()
        if id(value) in seen or id(value) in recorder.numbers:
            continue
        seen.add(id(value))
        if type(value) is Tensor:
            found += [] if _core._has_value(value) else [value]
        elif isinstance(value, Size | FloatSize) and not allows_sizes:
            raise RuntimeError(
                f"jit: the function stores the size {value}, which has a value only in a call; "
                "store asarray of it, or return it"
            )
        else:
            pending += _parts(value)
    return found
