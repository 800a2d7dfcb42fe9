"""`load`, and the function of tensors that it gives."""

from __future__ import annotations

import contextlib
import copy
import inspect
import keyword
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import quorem as qm
from quorem import Device, Dim, DTypeError, FormatError, ShapeError, Size, Tensor
from quorem.onnx._errors import UnsupportedError
from quorem.onnx._graph import Context, Graph
from quorem.onnx._values import Known, Value, dtype_like, is_float, is_small, to_tensor, to_tensors

# Without the extra, `load` raises, and `from quorem import *` does not.
with contextlib.suppress(ImportError):
    import quorem.onnx._importer

#: By the names that ONNX gives them.
_DTYPES = {dtype.name: dtype for dtype in qm.DType} | {"float": qm.float32, "double": qm.float64}


class NodeArg(NamedTuple):
    """An input or an output of a model, as ONNX Runtime describes it."""

    name: str
    """Its name in the file."""
    type: str
    """Such as `tensor(float)` or `seq(tensor(int64))`."""
    shape: list[int | str | None]
    """Each size, or the name of one that varies, or None. Empty too if the rank is not declared."""


NodeArg.__module__ = "quorem.onnx"


def dtype_in(argument: NodeArg) -> qm.DType | None:
    return _DTYPES.get(argument.type.rpartition("(")[2].rstrip(")"))


def identifier(name: str) -> str:
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"_{name}"


def size_names(argument: NodeArg) -> list[int | str]:
    """Its shape, in which a size with no name is called after the input and the axis."""
    return [f"{argument.name}_{k}" if x is None else x for k, x in enumerate(argument.shape)]


class Model:
    """An ONNX model as a function of tensors. `load` makes one. It never changes."""

    __module__ = "quorem.onnx"

    def __init__(
        self, source: str | os.PathLike[str] | bytes, *, device: Device | str | None = None
    ) -> None:
        self._device = Device(device)
        self._key: Tensor | None = None
        self._replaced: dict[str, Tensor] = {}
        with reading(source, self._device) as (proto, importer):
            self._graph: Graph = importer.main_graph(proto)
            self._describe(proto, importer.missing)
            importer.require_support()

    def _describe(self, proto: Any, missing: set[str]) -> None:
        from quorem.onnx._importer import describe

        graph = proto.graph
        sides: list[list[NodeArg]] = [[], []]
        self._unranked: set[str] = set()
        for side, values in zip(sides, (graph.input, graph.output), strict=True):
            for value in values:
                kind, shape = describe(value.type)
                if not all(isinstance(x, str | int | None) for x in (value.name, *(shape or ()))):
                    raise FormatError("a name is not UTF-8")
                side.append(NodeArg(value.name, kind, shape or []))
                if shape is None and side is sides[0]:
                    self._unranked.add(value.name)
                if dtype_in(side[-1]) is None and kind != "undefined":
                    missing.add(f"inputs or outputs of {kind}")
        initialized = {each.name for each in graph.initializer}
        self._accepted = {each.name: each for each in sides[0]}
        self._inputs = tuple(each for each in sides[0] if each.name not in initialized)
        self._outputs = tuple(sides[1])
        self._weights = {
            each.name: to_tensor(value, self._device)
            for each in graph.initializer
            if (value := self._graph.constants.get(each.name)) is not None
            if value.shape and is_float(value.dtype) and each.name not in self._graph.static
        }
        self._about = {
            "producer_name": proto.producer_name,
            "graph_name": graph.name,
            "graph_description": graph.doc_string,
            "domain": proto.domain,
            "description": proto.doc_string,
            "version": proto.model_version,
            "custom_metadata_map": {each.key: each.value for each in proto.metadata_props},
        }

    @property
    def inputs(self) -> tuple[NodeArg, ...]:
        """The inputs that a call must give, in order."""
        return self._inputs

    @property
    def outputs(self) -> tuple[NodeArg, ...]:
        """The outputs, in order."""
        return self._outputs

    @property
    def device(self) -> Device:
        """Where the weights are, and where it runs."""
        return self._device

    @property
    def weights(self) -> dict[str, Tensor]:
        """A new dict of the float initializers, without scalars and those that decide a shape."""
        return {name: x.copy() for name, x in (self._weights | self._replaced).items()}

    def with_weights(self, weights: Mapping[str, Tensor], /) -> Model:
        """The same model with other values for some of its `weights`, as `grad` needs."""
        model = copy.copy(self)
        model._replaced = dict(self._replaced)
        for name, given in weights.items():
            if name not in self._weights:
                raise ValueError(f"with_weights: the model has no weight {name!r}")
            new, old = qm.asarray(given, device=self._device).copy(), self._weights[name]
            if new.dtype != old.dtype:
                raise DTypeError(f"with_weights: {name!r} must be {old.dtype}, not {new.dtype}")
            if new.shape != old.shape:
                raise ShapeError(f"with_weights: {name!r} has shape {old.shape}, not {new.shape}")
            model._replaced[name] = new
        return model

    def with_key(self, key: Tensor, /) -> Model:
        """The same model, whose random operators draw from this key of `quorem.random`."""
        model = copy.copy(self)
        model._key = qm.asarray(key, device=self._device).copy()
        return model

    def shapes(
        self, sizes: Mapping[str, int | tuple[int, int]], /
    ) -> list[list[int | Size] | None]:
        """The `shapes` for `jit`, with a Dim for each named size that `sizes` gives bounds.

        An int fixes a size, and one that is left out is taken as it comes.
        """
        shapes = [size_names(each) for each in self._inputs]
        names = dict.fromkeys(size for shape in shapes for size in shape if isinstance(size, str))
        if unknown := [name for name in sizes if name not in names]:
            raise ShapeError(f"the model has no size {unknown[0]!r}; it has {list(names)}")
        labels = _distinct_identifiers(list(sizes))
        chosen: dict[str, int | Size] = {}
        for label, (name, size) in zip(labels, sizes.items(), strict=True):
            low, high = (size, size) if isinstance(size, int) else size
            chosen[name] = low if low == high else Dim(label, low, high)
        return [
            None
            if each.name in self._unranked
            else [chosen.get(size, -1) if isinstance(size, str) else size for size in shape]
            for each, shape in zip(self._inputs, shapes, strict=True)
        ]

    @property
    def __signature__(self) -> inspect.Signature:
        """Gives `export` and `jit` the inputs' names."""
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        names = _distinct_identifiers([each.name for each in self._inputs])
        return inspect.Signature([inspect.Parameter(name, kind) for name in names])

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes the inputs by position or by name. Returns the output, or a tuple of several."""
        names = [each.name for each in self._inputs]
        given = dict(zip(names, args, strict=False))
        if len(args) > len(names) or not given.keys().isdisjoint(kwargs):
            raise TypeError(f"the model takes each of the inputs {names} once")
        outputs = self._run(self._checked(given | kwargs))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def __repr__(self) -> str:
        inputs, outputs = ([x.name for x in side] for side in (self._inputs, self._outputs))
        return f"Model(inputs={inputs}, outputs={outputs})"

    def _checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The inputs as tensors and arrays. One that decides a shape is a `Known`, if it can be."""
        if unknown := [name for name in given if name not in self._accepted]:
            names = [each.name for each in self._inputs]
            raise ValueError(f"the model has no input {unknown[0]!r}; it has {names}")
        absent = [each for each in self._inputs if given.get(each.name) is None]
        if missing := [each.name for each in absent if not each.type.startswith("optional")]:
            raise ValueError(f"the inputs {missing} are missing")
        checked: dict[str, Any] = {each.name: None for each in absent}
        for name, argument in self._accepted.items():
            if (value := given.get(name)) is None:
                continue
            if "seq(" in argument.type:
                checked[name] = [_typed(argument, each) for each in value]
                continue
            checked[name] = value = _typed(argument, value)
            declared, shape = argument.shape, value.shape
            if name not in self._unranked and (
                len(shape) != len(declared)
                or any(isinstance(x, int) and x != y for x, y in zip(declared, shape, strict=True))
            ):
                raise ShapeError(f"the input {name!r} must have shape {declared}, not {shape}")
            is_static = name in self._graph.static and isinstance(value, np.ndarray)
            if is_static and is_small(shape, dtype := dtype_like(value)):
                checked[name] = Known(value.copy(), dtype)
        return checked

    def _run(self, inputs: Mapping[str, Any]) -> list[Any]:
        def placed(value: Any) -> Value:
            if isinstance(value, list):
                return list(map(placed, value))
            return qm.asarray(value, device=self._device) if type(value) is np.ndarray else value

        given = self._replaced | {name: placed(value) for name, value in inputs.items()}
        outputs = self._graph.run(Context(self._device, self._key), given)
        # An output may be an input or a weight, which an assignment to it must not change.
        return [
            each.copy() if isinstance(each, Tensor) else to_tensors(each, self._device)
            for each in outputs
        ]


def _distinct_identifiers(names: Sequence[str]) -> list[str]:
    found: dict[str, None] = {}
    for name in map(identifier, names):
        while name in found:
            name += "_"
        found[name] = None
    return list(found)


def _typed(argument: NodeArg, value: Any) -> Any:
    dtype = dtype_in(argument)
    if not isinstance(value, Tensor):
        is_plain = isinstance(value, list | tuple | int | float) and dtype is not None
        value = np.asarray(value, dtype if is_plain else None)
    if dtype is not None and dtype != value.dtype:
        raise DTypeError(f"the input {argument.name!r} must be {dtype}, not {value.dtype}")
    return value


@contextlib.contextmanager
def reading(
    source: str | os.PathLike[str] | bytes, device: Device, copies_weights: bool = True
) -> Iterator[tuple[Any, Any]]:
    """The model's message, and an `Importer` for it. Errors in the block name the file."""
    try:
        from quorem.onnx._files import Files
        from quorem.onnx._importer import Importer
    except ImportError as error:
        raise ImportError(
            "ONNX files need the package onnx, which comes with Quorem's extra `onnx`: "
            "pip install 'quorem[onnx]'"
        ) from error
    if not isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
        raise TypeError(f"expected a model's path or its bytes, not {type(source).__name__}")
    is_path = isinstance(source, str | os.PathLike)
    place = Path(os.fsdecode(source)) if is_path else bytes(source)  # type: ignore[arg-type]
    name = place if is_path else "the model"
    try:
        files = Files(place, device, copies_weights)
        proto = files.model()
        yield proto, Importer(files, proto.functions)
    except (FormatError, UnsupportedError) as error:
        raise type(error)(f"{name!s}: {error}") from None
    except RecursionError:
        raise FormatError(f"{name!s}: its functions nest too deeply") from None


def load(source: str | os.PathLike[str] | bytes, /, *, device: Device | str | None = None) -> Model:
    """Reads an ONNX model from its path or its bytes, as a function of tensors.

    The function works with `jit`, `grad`, `vmap` and `export`. A damaged file raises FormatError,
    and one UnsupportedError lists all that the model needs and Quorem lacks.
    """
    return Model(source, device=device)
