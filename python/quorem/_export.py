"""`export`: names the tensors of a call. The rest is in C++."""

from __future__ import annotations

import inspect
import os
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from quorem import _core, _pytrees
from quorem._core import Device, Plan, Tensor
from quorem._jit import _Jitted, jit
from quorem._jit.tracing import Run


def export(
    path: str | os.PathLike[str],
    source: Plan | Callable[..., Any],
    /,
    *args: Any,
    name: str | None = None,
    target: str | Device | None = None,
    **kwargs: Any,
) -> None:
    """Writes a function or a plan as code that runs without Quorem.

    A path that ends in `.c` gets one C file, with a header beside it. One that ends in `.json` gets
    a description of launches, with SPIR-V modules beside it.

    A function is traced for `args` and `kwargs` as `jit` would trace it: their tensors and Dims are
    the export's arguments, and all else is embedded. For a plan they are the realised tensors that
    are to be its arguments.

    `name` starts the names of the C functions, or is the JSON's `name`, and defaults to what C
    allows of the file's. `target` is, for C, `sse2`, `avx2`, `avx512`, `neon` or by default this
    processor; for SPIR-V it is a Vulkan device, or by default the limits that all devices meet.
    """
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"export: expected a path first, not {_pytrees.describe(path)}")
    device_or_name = str(target) if isinstance(target, Device) else target
    options = _encode_option("name", name), _encode_option("target", device_or_name)
    if isinstance(source, Plan):
        tensors: list[Tensor] = []
        names = _name_arguments([], args, kwargs, tensors)
        _core._export_plan(os.fsencode(path), source, tensors, names, *options)
        return
    if not callable(source):
        raise TypeError(
            f"export: expected a function or a plan, not {_pytrees.describe(source)}; "
            "for tensors, give qm.plan of them"
        )
    if isinstance(source, types.MethodType) and isinstance(source.__func__, _Jitted):
        args, source = (source.__self__, *args), source.__func__
    jitted = source if isinstance(source, _Jitted) else jit(source)
    assert isinstance(jitted, _Jitted)

    args, kwargs = jitted._wrap_arguments(args, kwargs)
    parameters = _positional_names(jitted._function, len(args))
    tensors = []
    names = _name_arguments(parameters, args, kwargs, tensors)
    objects: list[object] = []
    layout = _pytrees.flatten((args, kwargs), [], objects=objects)
    flat = jitted._for_layout(layout, args, kwargs)
    # An int that stands for a Dim is a tensor by now, but has no memory to pass.
    names = [b"" if k in flat._signature.dims else name for k, name in enumerate(names)]

    def trace(placeholders: Sequence[Tensor]) -> tuple[list[Tensor], list[int], list[bytes]]:
        run = Run(flat._function, flat._signature, placeholders, objects)
        if run.effects.has_tensors():
            raise RuntimeError(
                "export: the function stores a tensor outside its arguments, which exported code "
                "cannot do; pass that state as an argument, or return it"
            )
        outputs = list(_name_tensors("output", run.layout))
        return [*run.assigned.values(), *run.returned], list(run.assigned), outputs

    _core._export_function(os.fsencode(path), trace, flat, tensors, names, *options)


def _encode_option(option: str, value: object) -> bytes:
    if value is not None and not (isinstance(value, str) and value):
        raise TypeError(
            f"export: `{option}` must be None or a string that is not empty, not "
            f"{_pytrees.describe(value)}; give a function's own `{option}` by position"
        )
    return (value or "").encode(errors="backslashreplace")


def _numbered(root: str, count: int) -> list[str]:
    return [root] if count == 1 else [f"{root}.{k}" for k in range(count)]


def _positional_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # A built-in need not have a signature.
        parameters = []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][:count]
    rest = [each.name for each in parameters if each.kind == each.VAR_POSITIONAL]
    return names + _numbered(rest[0] if rest else "input", count - len(names))


def _name_arguments(
    roots: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any], tensors: list[Tensor]
) -> list[bytes]:
    """Appends the arguments' tensors to `tensors`, and returns their names."""
    named = zip(roots or _numbered("input", len(args)), args, strict=True)
    names: list[bytes] = []
    for root, argument in [*named, *kwargs.items()]:
        layout = _pytrees.flatten(argument, tensors, objects=[])
        names += _name_tensors(root, layout)
    return names


def _name_tensors(root: str, layout: _pytrees.Layout) -> Iterator[bytes]:
    """The path to each tensor of a pytree: `layers.0.bias`."""
    for accessor, leaf in zip(layout.structure.accessors(), layout.leaves, strict=True):
        if leaf is Tensor:
            steps = (getattr(step, "field", step.entry) for step in accessor)
            yield ".".join([root, *map(str, steps)]).encode(errors="backslashreplace")
