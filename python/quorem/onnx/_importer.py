"""Turns protobuf messages into graphs: checks, sorts and folds nodes, and expands functions."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import AttributeProto

from quorem import FormatError
from quorem.onnx import _qdq
from quorem.onnx._errors import UnsupportedError
from quorem.onnx._files import Files, type_name
from quorem.onnx._graph import Call, Context, Graph, Node
from quorem.onnx._operators import OPERATORS
from quorem.onnx._values import DTYPES, Known, Value

#: Those that may take a constant of a type that Quorem lacks, which is widened.
_TAKE_NARROW_TYPES = "Cast", "DequantizeLinear"
#: The attributes that name a type.
_TYPE_ATTRIBUTES = "to", "dtype", "output_dtype", "output_datatype"
_NUMBERS = {value: key for key, value in DTYPES.items()}


class _Scope(NamedTuple):
    """What a node's meaning depends on."""

    opsets: Mapping[str, int]
    #: Those of the call of the function that it is in.
    attributes: Mapping[str, Any] = {}
    #: The functions that are being expanded.
    callers: tuple[object, ...] = ()


def _opsets(proto: Any) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in proto.opset_import}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _subgraphs(proto: Any) -> Iterator[Any]:
    return (each.g for each in proto.attribute if each.type == AttributeProto.GRAPH)


def _free_names(graph: Any) -> set[str]:
    used = {each.name for each in graph.output}
    used.update(*map(_names_used_by, graph.node))
    used -= {each.name for each in [*graph.input, *graph.initializer]}
    used -= {each.values.name for each in graph.sparse_initializer}
    return used.difference(*(node.output for node in graph.node))


def _names_used_by(node: Any) -> list[str]:
    return [*node.input, *(name for each in _subgraphs(node) for name in sorted(_free_names(each)))]


def _sorted(nodes: Sequence[Any], outputs: Sequence[str]) -> list[Any]:
    """The nodes that the outputs need, in topological order, by a depth-first search."""
    producers: dict[str, int] = {}
    for k, node in enumerate(nodes):
        for name in filter(None, node.output):
            if producers.setdefault(name, k) != k:
                raise FormatError(f"two nodes have the output {name!r}")
    order: list[Any] = []
    is_finished: dict[int, bool] = {}
    stack = [(-1, iter(outputs))]
    while stack:
        current, names = stack[-1]
        for name in names:
            k = producers.get(name, -1)
            if k < 0 or is_finished.get(k):
                continue
            if k in is_finished:
                raise FormatError(f"{name!r} depends on itself")
            is_finished[k] = False
            stack.append((k, iter(_names_used_by(nodes[k]))))
            break
        else:
            stack.pop()
            is_finished[current] = True
            order += [nodes[current]] if stack else []
    return order


def _with_log_sum_exp(nodes: Sequence[Any]) -> list[Any]:
    """Joins Log(ReduceSum(Exp(x))), whose steps overflow, and round a small result to 0."""
    producers = {
        (node.op_type, *node.output): node
        for node in nodes
        if node.op_type in ("Exp", "ReduceSum") and node.input and not _domain(node.domain)
    }

    def joined(node: Any) -> Any:
        if node.op_type != "Log" or _domain(node.domain):
            return node
        total = producers.get(("ReduceSum", *node.input))
        if total is None or (exp := producers.get(("Exp", total.input[0]))) is None:
            return node
        whole = onnx.NodeProto(op_type="ReduceLogSumExp", attribute=total.attribute)
        whole.input.extend([exp.input[0], *total.input[1:]])
        whole.output.extend(node.output)
        return whole

    return list(map(joined, nodes))


def describe(type_proto: Any) -> tuple[str, list[int | str | None] | None]:
    """A type as ONNX writes it, and the shape if that is declared."""
    kind = type_proto.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        inner, _ = describe(getattr(type_proto, kind).elem_type)
        return f"{'seq' if kind == 'sequence_type' else 'optional'}({inner})", None
    tensor = type_proto.tensor_type
    if kind != "tensor_type" or not tensor.elem_type:
        return "undefined" if kind in (None, "tensor_type") else kind.removesuffix("_type"), None
    shape = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in tensor.shape.dim
    ]
    return f"tensor({type_name(tensor.elem_type)})", shape if tensor.HasField("shape") else None


def _type_of(value: Value) -> Any:
    if isinstance(value, list):
        return onnx.helper.make_sequence_type_proto(_type_of(value[0] if value else None))
    if value is None:
        return onnx.TypeProto()
    shape = [size if type(size) is int else None for size in value.shape]
    return onnx.helper.make_tensor_type_proto(_NUMBERS[value.dtype], shape)


class Importer:
    def __init__(self, files: Files, functions: Sequence[Any] = ()) -> None:
        self._files = files
        self._functions = {(_domain(f.domain), f.name, f.overload): f for f in functions}
        #: What the model needs and Quorem lacks.
        self.missing: set[str] = set()

    def main_graph(self, model: Any) -> Graph:
        graph = self._graph(model.graph, _Scope(_opsets(model)))
        if graph.captures and not self.missing:
            raise FormatError(f"nothing defines {graph.captures[0]!r}")
        return graph

    def require_support(self) -> None:
        if self.missing:
            raise UnsupportedError(f"Quorem does not support {', '.join(sorted(self.missing))}")

    def _graph(self, proto: Any, scope: _Scope) -> Graph:
        constants: dict[str, Value] = {}
        # While a tensor is copied it is in memory twice, which costs least before the others are.
        for each in sorted(proto.initializer, key=lambda each: -math.prod(each.dims)):
            with self._noting():
                constants[each.name] = self._files.tensor(each)
        for each in proto.sparse_initializer:
            with self._noting():
                constants[each.values.name] = self._files.sparse_tensor(each)
        narrow = {x.name: x.data_type for x in proto.initializer if x.data_type not in DTYPES}
        inputs, outputs = ([each.name for each in side] for side in (proto.input, proto.output))
        graph = self._assemble(proto.node, inputs, outputs, constants, narrow, scope)
        graph.declared = [
            (DTYPES.get(each.type.tensor_type.elem_type), describe(each.type)[1])
            for each in proto.output
        ]
        return graph

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except UnsupportedError as error:
            self.missing.add(str(error))

    def _assemble(
        self,
        protos: Sequence[Any],
        inputs: Sequence[str],
        outputs: Sequence[str],
        constants: dict[str, Value],
        narrow: dict[str, int],
        scope: _Scope,
    ) -> Graph:
        # The caller may replace an input's default or a weight, so nothing is folded over those.
        fixed = {
            name: value
            for name, value in constants.items()
            if isinstance(value, Known) and not (value.shape and value.array.dtype.kind == "f")
            if name not in inputs
        }
        nodes: list[Node] = []
        for proto in _sorted(_with_log_sum_exp(protos), outputs):
            if proto.op_type not in _TAKE_NARROW_TYPES:
                kinds = (type_name(narrow[name]) for name in proto.input if name in narrow)
                self.missing.update(f"tensors of {kind}" for kind in kinds)
            with self._noting():
                if proto.op_type == "Constant" and not _domain(proto.domain):
                    results = [self._constant(proto, scope, narrow)]
                elif not (results := self._fold(node := self._node(proto, scope), fixed)):
                    nodes.append(node)
                for name, value in zip(proto.output, results, strict=False):
                    constants[name] = value
                    fixed.update({name: value} if isinstance(value, Known) else {})
        _qdq.rewrite(nodes, {x: value for x, value in constants.items() if x not in inputs})

        used, static = set(outputs), set[str]()
        for node in reversed(nodes):
            names = dict.fromkeys((*node.inputs, *node.captures, *node.outputs))
            node.last_uses = tuple(name for name in names if name and name not in used)
            used.update(node.inputs, node.captures)
            passes_on = node.folds and not static.isdisjoint(node.outputs)
            static.update(node.static, node.inputs if passes_on else ())
        free = used.difference([""], inputs, constants, *(node.outputs for node in nodes))
        return Graph(
            tuple(inputs),
            tuple(outputs),
            nodes,
            {name: value for name, value in constants.items() if name in used and name},
            tuple(sorted(free)),
            frozenset(static),
            any(node.is_random for node in nodes),
            [],
        )

    def _fold(self, node: Node, fixed: Mapping[str, Known]) -> list[Value]:
        """The node's results if they are known now, and else nothing."""
        if not node.folds or not all(name in fixed for name in node.inputs if name):
            return []
        call = Call(node, Context(self._files.device), {})
        try:
            results = list(node.apply(call, [fixed.get(name) for name in node.inputs]))
        except (ValueError, TypeError, IndexError):  # It may be in a branch that never runs.
            return []
        is_known = all(isinstance(each, Known) for each in results)
        return results if is_known and len(results) == len(node.outputs) else []

    def _constant(self, proto: Any, scope: _Scope, narrow: dict[str, int]) -> Value:
        attributes = self._attributes(proto, scope)
        if len(attributes) != 1:
            raise FormatError(f"the Constant {proto.output[0]!r} has {len(attributes)} values")
        [(name, attribute)] = attributes.items()
        if attribute.type in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR):
            if attribute.type == AttributeProto.TENSOR and attribute.t.data_type not in DTYPES:
                narrow[proto.output[0]] = attribute.t.data_type
            return self._value(attribute, scope)
        if attribute.type in (AttributeProto.INT, AttributeProto.INTS):
            return self._files.constant(np.array(self._value(attribute, scope), np.int64))
        if attribute.type in (AttributeProto.FLOAT, AttributeProto.FLOATS):
            return self._files.constant(np.array(self._value(attribute, scope), np.float32))
        raise UnsupportedError(f"Constant with {name}")

    @staticmethod
    def _attributes(proto: Any, scope: _Scope) -> dict[str, Any]:
        found = {
            each.name: scope.attributes.get(each.ref_attr_name) if each.ref_attr_name else each
            for each in proto.attribute
        }
        return {name: each for name, each in found.items() if each is not None}

    def _value(self, attribute: Any, scope: _Scope) -> Any:
        match attribute.type:
            case AttributeProto.TENSOR:
                return self._files.tensor(attribute.t)
            case AttributeProto.SPARSE_TENSOR:
                return self._files.sparse_tensor(attribute.sparse_tensor)
            case AttributeProto.GRAPH:
                return self._graph(attribute.g, scope)
            case AttributeProto.STRING:
                return attribute.s.decode(errors="replace")
            case AttributeProto.STRINGS:
                return [each.decode(errors="replace") for each in attribute.strings]
        return onnx.helper.get_attribute_value(attribute)

    def _node(self, proto: Any, scope: _Scope) -> Node:
        domain, operator = _domain(proto.domain), proto.op_type
        if not all(isinstance(x, str) for x in (domain, operator, *proto.input, *proto.output)):
            raise FormatError("a name is not UTF-8")
        title = f"{domain}.{operator}" if domain else operator
        opset = scope.opsets.get(domain, 1 if domain else 0)
        attributes = self._attributes(proto, scope)
        names = title, proto.name, tuple(proto.input), tuple(proto.output)
        if opset < 1:
            raise FormatError(f"no opset is given for {title}")

        function = self._functions.get((domain, operator, proto.overload))
        rule = OPERATORS.get(title) if function is None else None
        if rule is None:
            if function is None:
                return Node(*names, opset, self._standard_function(proto, title, opset, scope))
            defaults = {each.name: each for each in function.attribute_proto}
            body = self._function(function, defaults | attributes, scope)
            given = zip(body.inputs, proto.input, strict=False)
            static = tuple(name for inner, name in given if inner in body.static)
            return Node(*names, opset, _calling(body), static=static, is_random=body.is_random)

        if opset < rule.since:
            raise UnsupportedError(f"{title} before opset {rule.since}")
        kinds = {name: AttributeProto.AttributeType.Name(x.type) for name, x in attributes.items()}
        rule.check(title, proto.input, kinds)
        values = {name: self._value(each, scope) for name, each in attributes.items()}
        for name in _TYPE_ATTRIBUTES:
            if values.get(name) and values[name] not in DTYPES:
                raise UnsupportedError(f"{title} to {type_name(values[name])}")
        graphs = [each for each in values.values() if isinstance(each, Graph)]
        captures = tuple(name for graph in graphs for name in graph.captures)
        static = rule.static_inputs(proto.input)
        static += tuple(name for name in captures if any(name in each.static for each in graphs))
        is_random = rule.is_random or any(graph.is_random for graph in graphs)
        node = Node(*names, opset, rule.apply, values, captures, static, rule.folds, is_random)
        if rule.is_partial:
            standard = self._standard_function(proto, title, opset, scope, is_deferred=True)
            node.apply = lambda call, inputs: rule.apply(call, inputs) or standard(call, inputs)
        return node

    def _function(self, function: Any, attributes: Mapping[str, Any], scope: _Scope) -> Graph:
        key = function.domain, function.name, function.overload
        if key in scope.callers:
            raise FormatError(f"the function {function.name!r} calls itself")
        inner = _Scope({**scope.opsets, **_opsets(function)}, attributes, (*scope.callers, key))
        body = self._assemble(function.node, function.input, function.output, {}, {}, inner)
        if body.captures and not self.missing:
            raise FormatError(f"nothing in {function.name!r} defines {body.captures[0]!r}")
        return body

    def _standard_function(
        self, proto: Any, title: str, opset: int, scope: _Scope, is_deferred: bool = False
    ) -> Any:
        """Runs a node as the standard defines it in other operators, which may depend on types."""
        domain = _domain(proto.domain)
        if not is_deferred:  # The first look-up builds every schema, which takes a while.
            is_defined = 0 < opset < 2**31 and onnx.defs.has(proto.op_type, opset, domain)
            schema: Any = onnx.defs.get_schema(proto.op_type, opset, domain) if is_defined else None
            if not schema or not (schema.has_function or schema.has_context_dependent_function):
                for each in _subgraphs(proto):
                    self._graph(each, scope)
                raise UnsupportedError(title)
        attributes = self._attributes(proto, scope)
        alone = onnx.NodeProto(op_type=proto.op_type, input=proto.input, output=proto.output)
        for name, each in attributes.items():
            alone.attribute.append(each)
            alone.attribute[-1].name = name
        serialized = alone.SerializeToString()
        opsets, device = scope.opsets, self._files.device
        bodies: dict[tuple[bytes, ...], Graph] = {}

        def apply(call: Call, inputs: list[Value]) -> list[Value]:
            types = tuple(_type_of(each).SerializeToString() for each in inputs)
            if (body := bodies.get(types)) is None:
                importer = Importer(Files(b"", device))
                body = importer._expand(serialized, domain, types, _Scope(opsets))
                importer.require_support()
                bodies.clear()
                bodies[types] = body
            return _calling(body)(call, inputs)

        return apply

    def _expand(self, node: bytes, domain: str, types: Sequence[bytes], scope: _Scope) -> Graph:
        proto, opset = onnx.NodeProto.FromString(node), scope.opsets.get(domain, 1)
        schema: Any = onnx.defs.get_schema(proto.op_type, opset, domain)
        by_context = schema.has_context_dependent_function
        versions = (
            schema.context_dependent_function_opset_versions
            if by_context
            else schema.function_opset_versions
        )
        version = max((each for each in versions if each <= opset), default=min(versions))
        function = onnx.FunctionProto.FromString(
            schema.get_context_dependent_function_with_opset_version(version, node, list(types))
            if by_context
            else schema.get_function_with_opset_version(version)
        )
        if not function.node:
            raise UnsupportedError(f"{proto.op_type} with these inputs and attributes")
        defaults = {name: each.default_value for name, each in schema.attributes.items()}
        attributes = {name: each for name, each in defaults.items() if each.type}
        # The body leaves out the outputs that the node does.
        defined = {name for each in function.node for name in each.output}
        function.output[:] = [name if name in defined else "" for name in function.output]
        return self._function(function, attributes | {x.name: x for x in proto.attribute}, scope)


def _calling(body: Graph) -> Callable[[Call, list[Value]], list[Value]]:
    def apply(call: Call, inputs: list[Value]) -> list[Value]:
        return call.run(body, *inputs, *[None] * (len(body.inputs) - len(inputs)))

    return apply
