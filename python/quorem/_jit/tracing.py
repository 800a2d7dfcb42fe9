"""One run of a function on placeholders, and what turns a replay's results into a call's."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from quorem import _core, _pytrees, _writes
from quorem._core import Size, Tensor
from quorem._core import _Test as Test
from quorem._jit.effects import Effects, bind, take_effects
from quorem._jit.extremes import extremes_of_sizes
from quorem._jit.guards import Guard, Recorder

#: Takes a replay's results, the call's tensors, what the guards fetched, and the call's arrays.
Finish = Callable[
    [Sequence[Tensor], Sequence[Tensor], Sequence[Any], Mapping[int, Any] | None], Any
]
#: Which of the first three of those holds a tensor, and where.
_Source = tuple[int, int]
_RESULT, _ARGUMENT, _CAPTURED = range(3)


class Kept(NamedTuple):
    """What lasts as long as the trace. `finish` is None if a call just returns its one result."""

    guards: list[Guard]
    finish: Finish | None


@dataclasses.dataclass
class Traced:
    """A finished trace, as C++ reads it. `captured` and `mutables` are numbers of guards."""

    kept: Kept
    #: The tensors to compute.
    results: list[Tensor]
    #: What the guards fetched in this call.
    values: list[Any]
    #: The tensors that each replay takes after its arguments.
    captured: list[int]
    mutables: list[int]
    #: Whether it is valid only while the arguments and `mutables` alias as they did when traced.
    depends_on_aliasing: bool
    is_reusable: bool
    #: Whether the function could be traced with Dims for some sizes, and nobody could tell.
    may_hide_dims: bool
    #: Whether it gives new values to tensors that it captures.
    writes: bool


@dataclasses.dataclass(frozen=True)
class Signature:
    """How a function's arguments are made of tensors and objects."""

    #: Of `(args, kwargs)`. None if they are the tensors themselves.
    layout: _pytrees.Layout | None = None
    #: The positions of the empty tensors that stand for ints, which are their lengths.
    dims: frozenset[int] = frozenset()
    #: Positions among the tensors.
    donated: tuple[int, ...] = ()
    #: Whether the Dims are those of `quorem._jit.lengths`, and not the user's.
    has_hidden_dims: bool = False


class Run:
    """Calls the function, and leaves no traced tensor in the state that it reaches."""

    def __init__(
        self,
        function: Callable[..., Any],
        signature: Signature,
        arguments: Sequence[Tensor],
        objects: Sequence[object],
    ) -> None:
        before = [argument._alias() for argument in arguments]
        tree: tuple[Sequence[Any], dict[str, Any]] = arguments, {}
        if signature.layout is not None:
            given: list[Any] = [
                x.shape[0] if k in signature.dims else x for k, x in enumerate(arguments)
            ]
            tree = _pytrees.unflatten(signature.layout, iter(given), iter(objects))
        has_dims = any(isinstance(size, Size) for x in arguments for size in x.shape)
        self.recorder = Recorder(function, objects)
        sizes = _core._SizeWatch(signature.has_hidden_dims)
        try:
            with sizes, extremes_of_sizes() if has_dims else contextlib.nullcontext():
                returned = _core._call_watched(self.recorder, function, tuple(tree[0]), tree[1])
            self.shows_sizes = sizes.has_escaped()
        finally:
            self.effects = take_effects(self.recorder)
        if signature.layout is not None:
            carriers = [(given[k], arguments[k]) for k in signature.dims]
            _pytrees.require_unchanged("jit", tree, signature.layout, arguments, objects, carriers)
        #: By position, the arguments that have new values.
        self.assigned = _writes.assigned(arguments, before)
        #: And those whose views have.
        self.written_through = [k for k, x in enumerate(arguments) if _core._has_changed_views(x)]
        self.returned: list[Tensor] = []
        self.layout = _pytrees.flatten_whole("jit", returned, self.returned)
        _core._refuse_lost_writes([*before, *self.recorder.tensors.values()])


def trace(
    function: Callable[..., Any],
    signature: Signature,
    placeholders: Sequence[Tensor],
    tensors: Sequence[Tensor],
    objects: Sequence[object],
) -> Traced:
    # A tensor that is given twice is one object in the trace too, unless its Dims differ.
    firsts: dict[tuple[int, str], Tensor] = {}
    arguments = [
        firsts.setdefault((id(tensor), str(placeholder.shape)), placeholder)
        for tensor, placeholder in zip(tensors, placeholders, strict=True)
    ]
    run = Run(function, signature, arguments, objects)
    recorder, effects = run.recorder, run.effects
    for position, argument in run.assigned.items():
        others = [each for each, its in zip(tensors, arguments, strict=True) if its is not argument]
        captured = [recorder.values[number] for number in recorder.tensors]
        _writes.require_apart("jit", tensors[position], [*others, *captured])
    for number in effects.assigned:
        _writes.require_apart("jit", recorder.values[number], tensors)

    is_reusable = effects.can_repeat and recorder.is_pure()
    guards, inputs = list(recorder.guards), []
    tensor_guards = _core._guard_tensors(list(recorder.tensors.values()))
    for number, (expected, is_input, can_repeat) in zip(
        recorder.tensors, tensor_guards, strict=True
    ):
        guards[number] = guards[number]._replace(test=Test.TENSOR, expected=expected)
        inputs += [number] if is_input else []
        is_reusable &= can_repeat

    has_writes = bool(run.assigned or run.written_through) or effects.has_tensors()
    results, finish = _with_writes(run, signature, arguments) if has_writes else _plain(run)
    depends_on_aliasing = has_writes or len(firsts) < len(arguments)
    return Traced(
        Kept(guards, finish),
        results,
        recorder.values,
        inputs,
        recorder.mutables,
        depends_on_aliasing,
        is_reusable,
        is_reusable and recorder.is_discreet() and not run.shows_sizes,
        effects.has_tensors(),
    )


def _plain(run: Run) -> tuple[list[Tensor], Finish | None]:
    layout = run.layout
    if layout.leaves == (Tensor,) * len(run.returned):
        structure = layout.structure
        if structure.is_leaf():
            return run.returned, None
        if structure.type is tuple and structure.is_one_level():
            return run.returned, lambda results, *_: results
    return run.returned, lambda results, *_: _pytrees.unflatten(layout, iter(results))


class _Template(NamedTuple):
    """A pytree whose tensors are taken from a call."""

    layout: _pytrees.Layout
    sources: list[_Source]

    def fill(self, pools: Sequence[Sequence[Any]]) -> Any:
        return _pytrees.unflatten(self.layout, (pools[pool][k] for pool, k in self.sources))


def _with_writes(
    run: Run, signature: Signature, arguments: Sequence[Tensor]
) -> tuple[list[Tensor], Finish]:
    effects: Effects = run.effects
    results: list[Tensor] = []

    def computed(tensor: Tensor) -> int:
        results.append(tensor)
        return len(results) - 1

    positions = {id(argument): k for k, argument in enumerate(arguments)}
    assignments = [
        (
            _ARGUMENT,
            k,
            _core._has_users(value) or any(value is x for x in run.returned),
            computed(value),
        )
        for k, value in run.assigned.items()
        if positions[id(value)] == k
    ]
    assignments += [
        (_CAPTURED, number, is_used, computed(value))
        for number, (value, is_used) in effects.assigned.items()
    ]

    # An object that the function stores is the very one that it was given, or that it returns.
    given = {key: (_ARGUMENT, k) for key, k in positions.items() if k not in signature.donated}
    given |= {
        id(run.recorder.values[number]): (_CAPTURED, number) for number in run.recorder.tensors
    }
    made: dict[int, _Source] = {}

    def source(tensor: Tensor) -> _Source:
        if id(tensor) not in made:
            is_assigned = run.recorder.numbers.get(id(tensor)) in effects.assigned
            value = effects.assigned[given[id(tensor)][1]][0] if is_assigned else tensor
            made[id(tensor)] = _RESULT, computed(value)
        return made[id(tensor)]

    def template(tree: object) -> _Template:
        tensors: list[Tensor] = []
        layout = _pytrees.flatten(tree, tensors)
        return _Template(layout, [given.get(id(tensor)) or source(tensor) for tensor in tensors])

    guards, written_through = run.recorder.guards, run.written_through
    bindings = [(guards[number], template(tree)) for number, tree in effects.bound.items()]
    bindings += [
        (guards[number], template(_pytrees.Static(value)))
        for number, value in effects.rebound.items()
    ]
    appends = [(number, template(items)) for number, items in effects.appended.items()]
    stranded = [(tensor, source(tensor)[1]) for tensor in effects.stranded]
    returned = _Template(run.layout, [source(tensor) for tensor in run.returned])

    def finish(
        results: Sequence[Tensor],
        tensors: Sequence[Tensor],
        values: Sequence[Any],
        arrays: Mapping[int, Any] | None,
    ) -> Any:
        pools = results, tensors, values
        if arrays:
            _writes.refuse_changed_views("jit", written_through, arrays)
            written = [
                (k, result)
                for pool, k, _, result in assignments
                if pool == _ARGUMENT and k in arrays
            ]
            for k, _ in written:
                others = [array for position, array in arrays.items() if position != k]
                _writes.require_apart("jit", arrays[k], [*others, *tensors, *values])
            for k, result in written:
                _writes.store(arrays[k], results[result], True)
        for pool, k, is_used, result in assignments:
            pools[pool][k]._assign(results[result], is_used)
        for tensor, result in stranded:
            tensor._assign(results[result], True)
        for guard, tree in bindings:
            bind(guard, values[guard.parent], tree.fill(pools))
        for number, tree in appends:
            values[number].extend(tree.fill(pools))
        return returned.fill(pools)

    return results, finish
