"""`InferenceSession`: ONNX Runtime's interface, with NumPy arrays in and out."""

from __future__ import annotations

import functools
import os
import secrets
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

import quorem as qm
from quorem import Device
from quorem.onnx._model import Model, NodeArg
from quorem.onnx._panels import store_in_panels
from quorem.onnx._plans import Plans
from quorem.onnx._values import Known, known

#: Of sets of wanted outputs and of values for the inputs that decide shapes.
_MOST_VARIANTS = 64


def _to_arrays(value: Any) -> Any:
    """Copies, since the caller may write to them."""
    if isinstance(value, list):
        return list(map(_to_arrays, value))
    return None if value is None else value.numpy().copy()


def _plans(
    model: Model, names: Sequence[str], fixed: Sequence[Any], outputs: Sequence[int]
) -> Plans:
    values = {
        name: known(np.frombuffer(data, dtype).reshape(shape), dtype)
        for name, dtype, shape, data in fixed
    }
    return Plans(model, names, values, outputs)


class InferenceSession:
    """Runs an ONNX model on NumPy arrays, as ONNX Runtime's class of this name does.

    The options and providers of ONNX Runtime are accepted and ignored; `device` says where to run.
    """

    __module__ = "quorem.onnx"

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
        *,
        device: Device | str | None = None,
    ) -> None:
        self._model = Model(path_or_bytes, device=device)
        self._model._weights.clear()  # Nothing but the graph may hold the matrices.
        store_in_panels(self._model._graph, self._model._accepted)
        self._positions = {each.name: k for k, each in enumerate(self._model.outputs)}
        self._plans = functools.lru_cache(_MOST_VARIANTS)(functools.partial(_plans, self._model))

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that `run` needs."""
        return [each._replace(shape=list(each.shape)) for each in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs that `run` can give."""
        return [each._replace(shape=list(each.shape)) for each in self._model.outputs]

    def get_modelmeta(self) -> SimpleNamespace:
        """The file's `producer_name`, `description`, `custom_metadata_map` and so on."""
        return SimpleNamespace(**self._model._about)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Any]:
        """An array for each of `output_names`, or for every output if that is None."""
        model = self._model
        if isinstance(output_names, str):
            raise TypeError(f"run: expected a list of names, such as [{output_names!r}]")
        if unknown := [name for name in output_names or () if name not in self._positions]:
            raise ValueError(f"the model has no output {unknown[0]!r}; it has {[*self._positions]}")
        outputs = [self._positions[name] for name in output_names or ()]
        inputs = model._checked(input_feed)
        fixed = tuple(
            (name, x.dtype, x.shape, x.array.tobytes())
            for name, x in inputs.items()
            if isinstance(x, Known)
        )
        given = {name: self._placed(x) for name, x in inputs.items() if not isinstance(x, Known)}
        arguments = list(given.values())
        if model._graph.is_random:
            arguments.append(qm.random.key(secrets.randbits(63), device=model.device).realize())
        plans = self._plans(tuple(given), fixed, tuple(outputs or range(len(model.outputs))))
        results = list(plans(*arguments))
        qm.realize(results)
        return list(_to_arrays(results))

    def _placed(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._placed, value))
        return None if value is None else qm.asarray(value, device=self._model.device)
