"""What `quorem inspect` shows of a model, whether or not Quorem can run it."""

from __future__ import annotations

import os
from collections import Counter
from typing import Any, NamedTuple

from quorem import Device
from quorem.onnx._model import reading


class Summary(NamedTuple):
    metadata: dict[str, Any]
    #: The name, the type and the shape of each.
    inputs: list[tuple[str, str, Any]]
    outputs: list[tuple[str, str, Any]]
    tensors: list[tuple[str, str, list[int]]]
    operators: Counter[str]
    missing: list[str]


def summarize(path: str | os.PathLike[str]) -> Summary:
    with reading(path, Device("cpu"), copies_weights=False) as (model, importer):
        from quorem.onnx._files import type_name
        from quorem.onnx._importer import describe

        importer.main_graph(model)
        graph = model.graph
        metadata = {
            "producer": f"{model.producer_name} {model.producer_version}".strip(),
            "ir_version": model.ir_version,
            **{f"opset {each.domain or 'ai.onnx'}": each.version for each in model.opset_import},
            **{str(each.key): each.value for each in model.metadata_props},
        }
        initialized = {each.name for each in graph.initializer}
        return Summary(
            metadata,
            [(x.name, *describe(x.type)) for x in graph.input if x.name not in initialized],
            [(x.name, *describe(x.type)) for x in graph.output],
            [(x.name, type_name(x.data_type), list(x.dims)) for x in graph.initializer],
            Counter(f"{node.domain}.{node.op_type}".lstrip(".") for node in graph.node),
            sorted(importer.missing),
        )
