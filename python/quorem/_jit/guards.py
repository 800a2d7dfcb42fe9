"""Guards, as in TorchDynamo: the Python state that a trace read, as tests for later calls.

A function reads state by name, through its globals, its closure and attributes. So the guards walk
the objects that it can reach, and follow a name only once code that has that name starts to run.
That is before the code can change anything, and leaves out what the function never looks at, such
as a list of losses on `self`. A container or an array is followed whole, unless all code that names
it takes only its size or some constant keys, or appends to it.
"""

from __future__ import annotations

import gc
import io
import operator
import sys
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from quorem import _core
from quorem._bytecode import UNKNOWN, arguments_of_call
from quorem._core import _MISSING as MISSING
from quorem._core import Tensor
from quorem._core import _Access as Access
from quorem._core import _Test as Test
from quorem._jit import outside
from quorem._jit.names import Names, Use, names_in
from quorem._pytrees import is_atom

# Flags of a type.
_IMMUTABLE_TYPE = 1 << 8
_HAS_REFERENTS = 1 << 14
#: Built-in types whose state is all in their attributes or items.
_TRANSPARENT = (SimpleNamespace, threading.local, dict, list, tuple, ModuleType, type)
_ATTRIBUTE_FUNCTIONS = delattr, getattr, hasattr, setattr
_DEFAULTS = operator.attrgetter("__defaults__"), operator.attrgetter("__kwdefaults__")


class Guard(NamedTuple):
    """Fetches a value from that of the guard numbered `parent`, and tests it.

    The key of an access is a position, a dict's key, an attribute's name, a slot's descriptor, a
    function to call on the parent, or a CONSTANT itself. NAMES and COUNT are of its attributes.

    A value IS the expected object, or the one that a weak reference REFERS to; is EQUAL to it and
    of the same types; has its TYPE or its CODE; or is the SAME as the value of an earlier guard.
    DIGEST is EQUAL for data that the trace embeds, so that a trace which fails it is dropped.
    """

    parent: int
    access: Access
    key: Any
    test: Test
    expected: Any


class _Place(NamedTuple):
    parent: int
    access: Access
    key: Any
    #: What code calls it, if it is a variable or an attribute.
    name: str | None = None


class _Attributes:
    """Attributes whose guards are put off until code that names them runs."""

    def __init__(self, release: Callable[[Iterable[_Place]], None]) -> None:
        self.named: set[str] = set()
        self._release = release
        self._waiting: defaultdict[str, list[_Place]] = defaultdict(list)
        self._takes_all = False

    def offer(self, place: _Place, name: str) -> None:
        if name in self.named or (self._takes_all and not name.startswith("__")):
            self._release([place])
        else:
            self._waiting[name].append(place)

    def name(self, names: Iterable[str]) -> None:
        for name in names:
            self.named.add(name)
            self._release(self._waiting.pop(name, ()))

    def name_those_of(self, parent: int) -> None:
        for places in self._waiting.values():
            self._release([place for place in places if place.parent == parent])

    def name_all(self) -> None:
        self._takes_all = True
        self.name([name for name in self._waiting if not name.startswith("__")])


class Recorder:
    """Writes the guards of one trace. `_core._call_watched` tells it what runs."""

    def __init__(self, function: object, arguments: Sequence[object]) -> None:
        self.guards: list[Guard] = []
        #: What each guard fetched.
        self.values: list[Any] = []
        #: By `id`, the first guard of each object.
        self.numbers: dict[int, int] = {}
        #: By guard: each captured tensor as it was, and the length of each list that is only
        #: appended to, whose items therefore need no guards.
        self.tensors: dict[int, Tensor] = {}
        self.logs: dict[int, int] = {}
        #: The guards of objects that the function could change, and that may be others next time.
        self.mutables: list[int] = []
        #: The names that the function may bind.
        self.stored: set[str] = set()
        self.names: dict[int, str] = {}
        self.reflects = False

        self._arguments = list(arguments)
        self._queue: deque[_Place] = deque()
        self._is_pure = _core._can_watch()
        self._is_discreet = True
        self._probes: list[tuple[Callable[[], object], object]] = []
        self._uses: defaultdict[str, set[Use | str]] = defaultdict(set)
        #: By guard, the uses that are covered so far of an object that is not followed whole.
        self._partial: dict[int, set[Use | str]] = {}
        self._started: set[CodeType] = set()
        self._nested_code: set[CodeType] = set()
        self._functions: defaultdict[CodeType, list[int]] = defaultdict(list)
        self._globals: set[tuple[int, str]] = set()
        self._attributes: set[_Place] = set()
        self._library_modules: list[tuple[ModuleType, set[str]]] = []
        # Libraries name a great many attributes, but only of their own objects.
        self._of_users = _Attributes(self._queue.extend)
        self._of_libraries = _Attributes(self._queue.extend)
        self._of_modules = _Attributes(self._queue.extend)

        if (generator := outside.global_generator()) is not None:
            self._probe(generator)
        self._of_libraries.name(["_function"])  # Of a jitted one, which C++ reads.
        self._queue.append(_Place(-1, Access.CONSTANT, function))
        self._queue.extend(_Place(-1, Access.ARGUMENT, k) for k in range(len(arguments)))
        self._walk()

    def enters(self, code: CodeType, namespace: dict[str, Any]) -> bool:
        module = namespace.get("__name__")
        self._is_discreet &= outside.is_discreet(module, code)
        reads_globals = (module, code.co_name) in outside.READING_STATE
        if outside.is_unwatched(module) and not reads_globals:
            return False
        self._is_pure &= (module, code.co_name) not in outside.READING_FILES
        names = names_in(code)
        self._of_libraries.name(names.attributes)
        if not outside.is_library(module):
            self._enter_users(names, namespace)
        elif reads_globals:
            self._follow_globals(namespace, names.globals)
        if names.reflects and not outside.is_library(module):
            self._reflect()
        elif names.reflects and str(module).startswith("torch"):
            self._of_libraries.name_all()
        if code not in self._started:
            self._started.add(code)
            self._nested_code.update(each for each in code.co_consts if isinstance(each, CodeType))
            # No guard covers the variables of a closure that the walk did not reach and the traced
            # code did not create.
            is_hidden = code not in self._functions and code not in self._nested_code
            if (
                is_hidden
                and set(code.co_freevars) - {"__class__"}
                and not outside.is_library(module)
            ):
                self._is_pure = False
            for number in self._functions.pop(code, ()):
                self._open_function(number)
        self._walk()
        return True

    def enters_builtin(self, function: Callable[..., Any]) -> bool | None:
        if function in _ATTRIBUTE_FUNCTIONS:
            self._follow_computed_attribute(sys._getframe(1), function)
            return None
        if function.__name__ in ("__getstate__", "__reduce_ex__"):  # For a pytree, or a copy.
            self._follow_whole(getattr(function, "__self__", None))
            return None
        self._is_pure &= not outside.is_impure(function)
        self._is_discreet &= function.__name__ not in outside.SHOWING
        return function is not print

    def is_discreet(self) -> bool:
        """Whether the code could not tell a Size from an int, nor anyone else that it ran."""
        return self._is_discreet and not self.logs and id(type) not in self.numbers

    def is_pure(self) -> bool:
        """Whether the guards cover all that the trace depends on. To be asked when it has ended."""
        # A module may load an attribute on first use, as NumPy does `random`.
        loaded = (vars(module).keys() - known for module, known in self._library_modules)
        return (
            self._is_pure
            and all(probe() == state for probe, state in self._probes)
            and all(self._of_modules.named.isdisjoint(names) for names in loaded)
        )

    def fetch(self, place: _Place | Guard) -> Any:
        parent = self._arguments if place.parent < 0 else self.values[place.parent]
        return _core._fetch(parent, place.access, place.key)[0]

    def _probe(self, value: object) -> bool:
        """Whether `value` is a random generator, whose state the trace must then not change."""
        if (probe := outside.random_state(value)) is not None:
            self._probes.append((probe, probe()))
        return probe is not None

    def _reflect(self) -> None:
        self.reflects = True
        self._of_users.name_all()
        self._widen()

    def _follow_computed_attribute(self, frame: FrameType, function: object) -> None:
        """`frame` is about to call `getattr` or its like."""
        module = frame.f_globals.get("__name__")
        if str(module).startswith("quorem."):
            return
        owner, name, *_ = (*arguments_of_call(frame), UNKNOWN, UNKNOWN)
        if isinstance(name, str):
            self._uses[name].add(Use.WHOLE)
            self.stored.update([name] if function is setattr else [])
            self._of_users.name([name])
            self._of_modules.name([name])
            self._widen()
        elif owner is not UNKNOWN:
            self.reflects |= function is setattr
            self._follow_whole(owner)
        elif not outside.is_library(module):
            self._reflect()
        self._walk()

    def _follow_whole(self, owner: object) -> None:
        """Guards every attribute of `owner`, since all are about to be read."""
        for each in (owner, *type(owner).__mro__):
            if (number := self.numbers.get(id(each))) is not None:
                self._of_users.name_those_of(number)
                self._of_modules.name_those_of(number)
                self._walk()
                self._widen(number)
                self._walk()

    def _enter_users(self, names: Names, namespace: dict[str, Any]) -> None:
        self.stored |= names.stored
        for name, uses in names.uses.items():
            self._uses[name] |= uses
        self._of_users.name(names.attributes)
        self._of_modules.name(names.attributes)
        self._follow_globals(namespace, names.globals)
        if "globals" in names.globals:
            self._reflect()
            self._follow_globals(namespace, [name for name in namespace if name[0] != "_"])
        packages = {name.partition(".")[0] for name in names.modules}
        self._follow_globals(sys.modules, names.modules | packages)
        self._widen()

    def _widen(self, owner: int | None = None) -> None:
        """Adds guards for newly seen uses. All that `owner` holds now counts as used whole."""
        for number in list(self._partial):
            is_whole = self.guards[number].parent == owner
            self._cover(number, {Use.WHOLE} if is_whole else self._uses_of(self.names[number]))

    def _uses_of(self, name: str | None) -> set[Use | str]:
        """Code that has no name for a value may do anything with it."""
        if name is None or self.reflects:
            return {Use.WHOLE}
        return self._uses.get(name) or {Use.WHOLE}

    def _cover(self, number: int, uses: set[Use | str]) -> None:
        """Adds the guards that those uses of a list, a dict or an array need."""
        value, covered = self.values[number], self._partial[number]
        allowed = {Use.SIZE} | ({Use.APPEND} if type(value) is list else set())
        is_whole = any(
            not (type(value) is dict if isinstance(use, str) else use in allowed) for use in uses
        )
        if (is_whole or Use.SIZE in uses) and number in self.logs:
            self._is_pure &= len(value) == self.logs.pop(number)
            is_whole = True
        if is_whole or {Use.APPEND, Use.SIZE} <= uses:
            del self._partial[number]
            self._follow_contents(number)
            return
        for use in uses - covered:
            if use is Use.APPEND:
                self.logs[number] = len(value)
            elif use is Use.SIZE:
                self._add_derived(number, Access.CALL, outside.size_of)
            elif isinstance(use, str):
                self._queue.append(_Place(number, Access.ITEM, use, use))
        covered |= uses

    def _follow_globals(self, namespace: dict[str, Any], names: Iterable[str]) -> None:
        if new := [name for name in names if (id(namespace), name) not in self._globals]:
            self._globals.update((id(namespace), name) for name in new)
            parent = self._add(
                _Place(-1, Access.CONSTANT, namespace), namespace, Test.IS, namespace
            )
            self._queue.extend(_Place(parent, Access.ITEM, name, name) for name in new)

    def _open_function(self, number: int) -> None:
        function = self.values[number]
        for position, name in enumerate(function.__code__.co_freevars):
            self._queue.append(_Place(number, Access.CELL, position, name))
        if not outside.is_library(function.__globals__.get("__name__")):
            self._queue.extend(
                _Place(number, Access.CALL, get) for get in _DEFAULTS if get(function)
            )

    def _add(self, place: _Place, value: object, test: Test, expected: object) -> int:
        number = len(self.guards)
        self.guards.append(Guard(place.parent, place.access, place.key, test, expected))
        self.values.append(value)
        if place.name is not None:
            self.names[number] = place.name
        return number

    def _add_derived(
        self, parent: int, access: Access, key: object, test: Test = Test.EQUAL
    ) -> None:
        value = self.fetch(place := _Place(parent, access, key))
        self._is_pure &= value is not MISSING
        self._add(place, value, test, value)

    def _walk(self) -> None:
        while self._queue:
            place = self._queue.popleft()
            if place.access in (Access.ATTRIBUTE, Access.SLOT):  # It may have waited twice.
                if place in self._attributes:
                    continue
                self._attributes.add(place)
            try:
                self._visit(place)
            except Exception:  # An object that resists inspection may hold anything.
                self._is_pure = False

    def _visit(self, place: _Place) -> None:
        value = self.fetch(place)
        kind = type(value)
        if value is MISSING or is_atom(value) or (kind is tuple and all(map(is_atom, value))):
            self._add(place, value, Test.EQUAL, value)
            return
        if (earlier := self.numbers.get(id(value))) is not None:
            self._add(place, value, Test.SAME, earlier)
            if earlier in self._partial and place.name != self.names[earlier]:
                self._cover(earlier, {Use.WHOLE})
            if earlier == 0 and kind is FunctionType:
                self._add_derived(earlier, Access.NAMES, None)
            return
        test, expected = _test_for(value)
        number = self.numbers[id(value)] = self._add(place, value, test, expected)
        if test is Test.TYPE and place.access is not Access.CALL and kind is not tuple:
            self.mutables.append(number)

        if kind is Tensor:
            self.tensors[number] = value._alias()
        elif issubclass(kind, ModuleType):
            self._follow_module(number)
        elif issubclass(kind, type):
            self._follow_class(number)
        elif not self._probe(value):
            if self._is_named_by_users(place) and (
                kind in (dict, list) or outside.has_memory(value)
            ):
                self._partial[number] = set()
                self._cover(number, self._uses_of(place.name))
            else:
                self._follow_contents(number)
            self._follow_attributes(number)

    def _is_named_by_users(self, place: _Place) -> bool:
        """Whether the user's code names this place. Uses are known only for such code."""
        if place.name is None:
            return False
        parent = self.values[place.parent]
        if place.access is Access.CELL:
            return not outside.is_library(parent.__globals__.get("__name__"))
        classes = (each for each in type(parent).__mro__ if not each.__flags__ & _IMMUTABLE_TYPE)
        return not any(outside.is_library(each.__module__) for each in classes)

    def _follow_items(self, number: int) -> None:
        container = self.values[number]
        items: Callable[[Any], tuple[Any, ...]]
        if isinstance(container, dict):
            self._queue.append(_Place(number, Access.CALL, tuple))
            keys, items = list(container), _values_of
        else:
            keys, items = list(range(len(container))), tuple
        if all(map(is_atom, items(container))):
            self._add_derived(number, Access.CALL, items)
            return
        self._add_derived(number, Access.CALL, len)
        self._queue.extend(_Place(number, Access.ITEM, key) for key in keys)

    def _follow_contents(self, number: int) -> None:
        """Guards what a built-in type holds outside its attributes."""
        value = self.values[number]
        kind = type(value)
        read: Callable[[Any], object] | None = None
        if kind is FunctionType:
            if value.__code__ in self._started:
                self._open_function(number)
            else:
                self._functions[value.__code__].append(number)
        elif issubclass(kind, dict | list | tuple):
            self._follow_items(number)
            read = operator.attrgetter("default_factory") if issubclass(kind, defaultdict) else None
        elif outside.has_memory(value):
            self._add_derived(number, Access.CALL, outside.fingerprint, Test.DIGEST)
        elif hasattr(kind, "__next__") and not issubclass(kind, io.IOBase):
            self._is_pure = False
        elif issubclass(kind, np.ndarray):
            read = np.ndarray.tolist
        elif issubclass(kind, weakref.ref):
            read = operator.call
        elif kind is ContextVar:
            read = operator.methodcaller("get", None)
        elif hasattr(kind, "cache_info"):  # The order of a cache's entries changes with each use.
            read = _sorted_referents
        elif _is_opaque_container(value):
            read = gc.get_referents
        if kind in (operator.attrgetter, operator.methodcaller) or value is getattr:
            self._reflect()
        if read is not None:
            self._queue.append(_Place(number, Access.CALL, read))

    def _follow_attributes(self, number: int) -> None:
        value = self.values[number]
        kind = type(value)
        classes = [each for each in kind.__mro__ if not each.__flags__ & _IMMUTABLE_TYPE]
        if not outside.is_library(kind.__module__):
            self._queue.append(_Place(-1, Access.CONSTANT, kind))
        places = {
            name: _Place(number, Access.SLOT, member, name)
            for each in classes
            for name, member in vars(each).items()
            if type(member) is MemberDescriptorType
        }
        names = self.fetch(_Place(number, Access.NAMES, None))
        # The jitted function itself seldom has any, and a guard on them would slow every call.
        if names is not MISSING and (names or number > 0):
            self._add_derived(number, Access.NAMES, None)
            places |= {name: _Place(number, Access.ATTRIBUTE, name, name) for name in names}
        if hasattr(kind, "__torch_function__"):
            places["grad"] = _Place(number, Access.CALL, operator.attrgetter("grad"))
        # An object that compares by value, such as a frozen dataclass, is guarded whole: it gathers
        # no unrelated state, and C++ reads the fields of the optimisers unseen.
        is_read_whole = isinstance(kind.__eq__, FunctionType) and kind.__hash__ is not None
        has_library_code = any(outside.is_library(each.__module__) for each in classes)
        for name, place in places.items():
            if is_read_whole or not isinstance(name, str):
                self._queue.append(place._replace(name=None))
                continue
            self._of_users.offer(place, name)
            if has_library_code:
                self._of_libraries.offer(place, name)

    def _follow_class(self, number: int) -> None:
        kind = self.values[number]
        if kind.__flags__ & _IMMUTABLE_TYPE or outside.is_library(kind.__module__):
            return
        self._add_derived(number, Access.COUNT, None)
        self._queue.extend(
            _Place(-1, Access.CONSTANT, base) for base in kind.__bases__ if base is not object
        )
        for name, member in vars(kind).items():
            place = _Place(number, Access.ATTRIBUTE, name, name)
            if name.startswith("__") and callable(member):  # Operators call these with no name.
                self._queue.append(place)
            else:
                self._of_users.offer(place, name)

    def _follow_module(self, number: int) -> None:
        module = self.values[number]
        if module.__name__.partition(".")[0] == "quorem":
            return
        if outside.is_library(module.__name__):
            self._library_modules.append((module, set(vars(module))))
        else:
            self._add_derived(number, Access.COUNT, None)
        for name in list(vars(module)):
            if name != "modules" or module is not sys:
                self._of_modules.offer(_Place(number, Access.ATTRIBUTE, name, name), name)


def _sorted_referents(value: object) -> list[object]:
    return sorted(gc.get_referents(value), key=id)


def _values_of(mapping: dict[Any, Any]) -> tuple[Any, ...]:
    return tuple(dict.values(mapping))


def _is_opaque_container(value: object) -> bool:
    """Whether it is a built-in container, such as a set, a deque, a bound method or a partial
    function, whose contents the garbage collector can list."""
    kind = type(value)
    if kind is BuiltinFunctionType:
        owner = value.__self__  # type: ignore[attr-defined]
        return not isinstance(owner, ModuleType | None) and gc.is_tracked(owner)
    if issubclass(kind, (*_TRANSPARENT, io.IOBase, FrameType, FunctionType)):
        return False
    built_in = next(each for each in kind.__mro__ if each.__flags__ & _IMMUTABLE_TYPE)
    is_standard = str(built_in.__module__).partition(".")[0] in sys.stdlib_module_names
    return is_standard and bool(built_in.__flags__ & _HAS_REFERENTS)


def _test_for(value: Any) -> tuple[Test, object]:
    """A value is tested by its type if guards on its parts say the rest, or else by identity."""
    kind = type(value)
    if kind is FunctionType:
        return Test.CODE, value.__code__
    compares: object = kind.__eq__
    has_parts = issubclass(kind, Tensor | dict | list | tuple | SimpleNamespace | np.ndarray)
    if has_parts or outside.has_memory(value):
        return Test.TYPE, kind
    if compares is not object.__eq__:
        if _is_opaque_container(value):
            return Test.TYPE, kind
        if isinstance(compares, FunctionType) and not issubclass(kind, int | float | complex | str):
            return Test.TYPE, kind
        if kind.__hash__ is not None and kind is not BuiltinFunctionType:
            return Test.EQUAL, value
    try:
        return Test.REFERS, weakref.ref(value)
    except TypeError:
        return Test.IS, value
