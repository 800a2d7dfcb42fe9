"""The backend of `torch.compile`, which PyTorch loads by its entry point. See docs/pytorch.md."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext

from quorem._torch.decompositions import decompositions
from quorem._torch.program import Program


def backend(
    module: fx.GraphModule, example_inputs: Sequence[Any], **settings: Any
) -> Callable[..., Any]:
    """Compiles a graph of Dynamo's. AOTAutograd makes functional ATen graphs of it."""
    if options := settings.get("options"):
        raise ValueError(f"the backend 'quorem' has no options, but was given {sorted(options)}")
    compiled: Callable[..., Any] = aot_autograd(
        fw_compiler=lambda graph, _: _boxed(Program(graph)),
        inference_compiler=lambda graph, _: _boxed(Program(graph, _weights())),
        partition_fn=min_cut_rematerialization_partition,
        decompositions=decompositions(),
    )(module, example_inputs)
    return compiled


def _weights() -> Sequence[int]:
    """The positions of the parameters and buffers among the inputs of the graph in hand."""
    metadata = getattr(TracingContext.try_get(), "fw_metadata", None)
    return () if metadata is None else metadata.static_input_indices or ()


def _boxed(program: Program) -> Callable[..., Any]:
    def run(arguments: list[Any]) -> Sequence[Any]:
        return program.run(arguments)

    vars(run)["_boxed_call"] = True  # AOTAutograd then passes a list, which `run` may clear.
    return run
