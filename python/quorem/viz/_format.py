"""The saved format, as viz/record/records.h writes it, and the checks on a file that claims it."""

import functools
import json
import math
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, cast, get_args, get_origin, is_typeddict

from quorem._core import FormatError

VERSION = 1

Bindings: TypeAlias = list[tuple[str, str]]


class Line(TypedDict):
    file: str
    line: int
    code: str


class Rule(TypedDict):
    name: str
    before: str
    after: str
    guard: str
    purpose: str


class Node(TypedDict):
    name: str
    operation: str
    operands: list[str]
    dtype: str
    shape: list[str]
    roles: str
    line: int | None
    storage: str
    reason: str


class View(TypedDict):
    operation: str
    line: int | None
    shape: list[str]
    address: str
    valid: str


class Bound(TypedDict):
    expression: str
    lower: int | None
    upper: int | None


class Rewrite(TypedDict):
    before: str
    after: str
    bindings: Bindings
    bounds: list[Bound]
    facts: str
    proof: str


class Step(TypedDict):
    kind: str
    name: str
    line: int | None
    tensor: str
    coordinates: list[str]
    valid: str
    divisions: int
    operators: int
    rewrite: Rewrite | None
    loop_step: int | None


class Division(TypedDict):
    expression: str
    step: int


class Load(TypedDict):
    source: str
    views: list[View]
    loops: Bindings
    steps: list[Step]
    divisions: list[Division]


class Access(TypedDict):
    address: str
    valid: str


class Nest(TypedDict):
    loops: Bindings
    guard: str
    accesses: list[Access]


class LoopStep(TypedDict):
    name: str
    before: Nest
    after: Nest
    substitution: Bindings


class Kernel(TypedDict):
    name: str
    source: str
    seconds: float | None


class Stage(TypedDict):
    kernels: list[Kernel]
    bytes: float
    flops: float
    nodes: list[Node]
    loads: list[Load]
    loop_steps: list[LoopStep]


class Size(TypedDict):
    name: str
    lower: int
    upper: int
    value: int


class Plan(TypedDict):
    device: str
    runs: int
    sizes: list[Size]
    stages: list[Stage]


class Trace(TypedDict):
    format: str
    version: int
    cuts: list[str]
    rules: list[Rule]
    lines: list[Line]
    plans: list[Plan]


@functools.cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return (dict, ()) if is_typeddict(kind) else (get_origin(kind) or kind, get_args(kind))


def _check_type(value: Any, kind: Any, place: str) -> None:
    origin, arguments = _parts(kind)
    if type(None) in arguments:
        if value is not None:
            _check_type(value, arguments[0], place)
    elif origin is dict and isinstance(value, dict):
        for name, field in kind.__annotations__.items():
            if name not in value:
                raise ValueError(f"{place}.{name} is missing")
            _check_type(value[name], field, f"{place}.{name}")
    elif isinstance(value, list) and (origin is list or len(value) == len(arguments) > 0):
        for number, item in enumerate(value):
            _check_type(item, arguments[0], f"{place}[{number}]")
    elif type(value) not in ((int, float) if kind is float else (kind,)):
        raise ValueError(f"{place} has the wrong type")
    elif kind is float and not 0 <= value < math.inf:
        raise ValueError(f"{place} is out of range")


def _check_references(trace: Trace) -> None:
    def check(number: int | None, among: list[Any], what: str) -> None:
        if number is not None and not 0 <= number < len(among):
            raise ValueError(f"it refers to {what} {number}, which it lacks")

    for stage in (stage for plan in trace["plans"] for stage in plan["stages"]):
        check(0, stage["nodes"], "node")
        for node in stage["nodes"]:
            check(node["line"], trace["lines"], "line")
        for load in stage["loads"]:
            check(0, load["views"], "view")
            check(0, load["steps"], "step")
            for view in load["views"]:
                check(view["line"], trace["lines"], "line")
            for step in load["steps"]:
                check(step["line"], trace["lines"], "line")
                check(step["loop_step"], stage["loop_steps"], "loop step")
            for division in load["divisions"]:
                check(division["step"], load["steps"], "step")


def read(path: Path) -> Trace:
    try:
        document = json.loads(path.read_bytes(), parse_constant=lambda _: None)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is cut short, or is not JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != "quorem-trace":
        raise FormatError(f'{path} is not a Quorem trace: it lacks "format": "quorem-trace"')
    version = document.get("version")
    if version != VERSION:
        advice = "; upgrade Quorem" if isinstance(version, int) and version > VERSION else ""
        raise FormatError(
            f"{path} is a trace of version {version!r}, and this Quorem reads {VERSION}{advice}"
        )
    trace = cast(Trace, document)
    try:
        _check_type(document, Trace, "trace")
        _check_references(trace)
    except ValueError as error:
        raise FormatError(f"{path} is damaged: {error}") from None
    return trace
