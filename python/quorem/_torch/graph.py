"""An ATen graph with the types of its values, and the lowering of its nodes to Quorem's ops."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

from torch import fx

from quorem import Tensor, _core, isdtype, named_scope
from quorem._torch import values
from quorem._torch.operators import Call, UnsupportedError, lowering_of, takes_complex
from quorem._torch.values import Bindings, Number, Source, TensorType, evaluate

#: What lowering raises for operands that it, or one of Quorem's ops, cannot take.
REFUSALS = (UnsupportedError, ArithmeticError, IndexError, RuntimeError, TypeError, ValueError)
#: Stands in for a size that depends on data.
_GUESSED_SIZE = 16


def _module_path(node: fx.Node) -> str:
    """As `layers/0/mlp`, and then `backward` for a gradient. Dynamo writes `L['self'].layers.0`."""
    forward = node.meta.get("fwd_nn_module_stack")
    stack = forward or node.meta.get("nn_module_stack") or {}
    source = next((path for path, _ in reversed(stack.values())), "")
    names = re.findall(r"\w+", re.sub(r"^.*?\b[LG]\['\w+'\]", "", source))
    return "/".join(
        [*(name for name in names if name != "_modules"), *["backward"] * bool(forward)]
    )


class TypedGraph:
    def __init__(self, module: fx.GraphModule) -> None:
        self.nodes: list[fx.Node] = list(module.graph.nodes)
        self.attributes = {
            node: operator.attrgetter(node.target)(module)
            for node in self.nodes
            if node.op == "get_attr"
        }
        #: The tensors that Quorem can hold.
        self.types: dict[fx.Node, TensorType] = {}
        #: The nodes whose values follow from the symbols alone. None stands for itself.
        self.numbers: dict[fx.Node, Number | None] = {}
        #: The nodes that give symbols their values, and those values in the compiled call.
        self.sources: dict[fx.Node, list[Source]] = {}
        self.hints: dict[str, Any] = {}

        # A backward graph may take a tensor before the numbers that its sizes depend on.
        for node in self.nodes:
            if node.op == "placeholder":
                self._add_sources(node)
        for node in self.nodes:
            self._add_sources(node)
            value = self.attributes.get(node, node.meta.get("val"))
            if (known := values.type_of(value)) is not None:
                if self._are_bound([*known.shape, *known.strides]):
                    self.types[node] = known
            elif values.is_number(value) and self._are_bound([values.number(value)]):
                self.numbers[node] = values.number(value)
            elif node.target is operator.getitem and _is_omitted(*node.args):
                self.numbers[node] = None

    def _add_sources(self, node: fx.Node) -> None:
        for source in values.sources_in(node.meta.get("val")):
            if source.symbol not in self.hints:
                self.hints[source.symbol] = _GUESSED_SIZE if source.hint is None else source.hint
                self.sources.setdefault(node, []).append(source)

    def _are_bound(self, numbers: Iterable[Number]) -> bool:
        return values.symbols_of(numbers) <= self.hints.keys()

    def symbols(self, node: fx.Node) -> set[str]:
        """Those that the node's type or formula needs."""
        if (known := self.types.get(node)) is not None:
            return values.symbols_of([*known.shape, *known.strides])
        return values.symbols_of([self.numbers.get(node)])

    def lower(self, node: fx.Node, tensor: Callable[[fx.Node], Any], bindings: Bindings) -> Any:
        """The node as a tensor of Quorem's, or a sequence of them. `tensor` gives its operands."""

        def operand(each: fx.Node) -> Any:
            is_number = each in self.numbers
            return evaluate([self.numbers[each]], bindings)[0] if is_number else tensor(each)

        args, kwargs = fx.node.map_arg((node.args, node.kwargs), operand)
        if node.target is operator.getitem:
            return self._conform(node, args[0][args[1]], bindings)
        lowering = lowering_of(node.target)
        if lowering is None:
            raise UnsupportedError
        with named_scope(_module_path(node)):
            result = lowering(Call(node, self.types, bindings), *args, **kwargs)
            return self._conform(node, result, bindings) if isinstance(result, Tensor) else result

    def _conform(self, node: fx.Node, x: Tensor, bindings: Bindings) -> Tensor:
        """Rounds to the dtype that PyTorch gives the node, and checks the shape against it."""
        if node not in self.types:
            raise UnsupportedError(_description(node))
        expected = self.types[node]
        if x.shape != (shape := evaluate(expected.shape, bindings)):
            raise UnsupportedError(f"the result would have shape {x.shape}, not {shape}")
        return x.astype(expected.dtype, copy=False)

    def obstacle(self, node: fx.Node) -> str | None:
        """Why Quorem cannot compute a call, or None if it can at the compiled call's sizes."""
        if lowering_of(node.target) is None:
            return ""
        if not takes_complex(node.target) and self._has_complex(node):
            return "Quorem has it for real numbers only"
        try:
            result = self.lower(node, self._placeholder, self.hints)
            for item in () if isinstance(result, Tensor) else node.users:
                if item.target is not operator.getitem:
                    return "its results are used as a list"
                if item not in self.numbers:
                    self.lower(item, lambda _: result, self.hints)
        except REFUSALS as error:
            return str(error)
        return None

    def _has_complex(self, node: fx.Node) -> bool:
        items = [user for user in node.users if user.target is operator.getitem]
        known = filter(None, map(self.types.get, [node, *node.all_input_nodes, *items]))
        return any(isdtype(each.dtype, "complex floating") for each in known)

    def _placeholder(self, node: fx.Node) -> Tensor:
        if node not in self.types:
            raise UnsupportedError(_description(node))
        known = self.types[node]
        return _core._placeholder(known.dtype, evaluate(known.shape, self.hints))


def _is_omitted(call: Any, position: Any) -> bool:
    """Whether a result is None, as a gradient is that nothing asked for."""
    results = call.meta.get("val")
    return isinstance(results, tuple | list) and results[position] is None


def _description(node: fx.Node) -> str:
    value = node.meta.get("val")
    if not hasattr(value, "layout"):
        return "an operand is not a tensor"
    return f"a {value.layout} tensor of {value.dtype} on {value.device}".replace("torch.", "")
