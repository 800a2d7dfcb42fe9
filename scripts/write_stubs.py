"""Writes the type stubs of the compiled module, and of the packages that export its names.

Run it with Quorem installed, as `python -m scripts.write_stubs`. The types come from the bindings:
see python/bindings/hints.h.
"""

import ast
import enum
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import quorem
from quorem import _aliases

PACKAGE = Path(__file__).parents[1] / "python/quorem"
# Untyped, so that this script does not depend on what it writes.
CORE: Any = vars(quorem)["_core"]

HEADER = "# Written by `python -m scripts.write_stubs`. Edit the bindings, not this file.\n"

CORE_IMPORTS = """\
import builtins
# Tensor's `==` gives a Tensor, where object's gives a bool.
# mypy: disable-error-code="override"
import enum
from collections.abc import Callable, Iterator, Sequence
from types import EllipsisType, ModuleType
from typing import Any, ClassVar, Literal, NamedTuple, Self, SupportsFloat, SupportsIndex
from typing import TypeAlias, final, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
"""

ALIASES = {
    "_Size": "int | Size",
    "_Shape": "_Size | Sequence[_Size]",
    "_Pairs": "Sequence[Sequence[_Size]]",
    "_Axis": "int | str",
    "_Axes": "_Axis | Sequence[_Axis]",
    "_Scalar": "builtins.complex | Size | FloatSize",
    "_Tensor": "Tensor | ArrayLike",
    "_Operand": "_Tensor | _Scalar",
    "_DType": "DType | DTypeLike",
    "_Device": "Device | str",
    "_Subscript": "SupportsIndex | slice | EllipsisType | _Tensor | None",
    "_Key": "_Subscript | tuple[_Subscript, ...]",
    "_TensorFunction": "Callable[[Sequence[Tensor]], Sequence[Tensor]]",
}

#: Members that no binding defines: slots of the type, and what Python code adds.
UNBOUND = {
    "DType": [
        "@property",
        "def dtype(self) -> np.dtype[Any]: ...",
        "@property",
        "def kind(self) -> str: ...",
        "def __call__(self, value: object = 0, /) -> Tensor: ...",
    ],
    "ParseError": ["position: int"],
    "Tensor": [
        "__hash__: ClassVar[None]  # type: ignore[assignment]",
        "def __setitem__(self, key: _Key, values: _Operand, /) -> None: ...",
    ],
}

#: Methods whose types are those that `object` declares, and hooks that only other libraries call.
UNDECLARED = re.compile(
    r"\w+\.__(class|repr|str|format|sizeof|reduce_ex|array_function|array_ufunc|torch_function)__"
    r"|(Size|Index|Predicate)\.__(eq|hash)__|\w+\._pybind11\w+"
)


def hint(node: ast.expr | None, *, is_result: bool = False) -> str:
    """A type as pybind11 spells it, in the names that the stubs import."""
    text = ast.unparse(node) if node else "object"
    text = re.sub(r"[\w.]+\.(Buffer|CapsuleType)\b", "object", text)  # Python 3.11 has neither.
    if is_result:
        text = re.sub(r"\bobject\b", "Any", text)
    text = re.sub(r"\b(quorem(\._core|\.symbolic)?|builtins|typing|collections\.abc)\.", "", text)
    text = re.sub(r"\btuple\b(?!\[)", "tuple[Any, ...]", text)
    text = re.sub(r"\blist\b(?!\[)", "list[Any]", text)
    text = re.sub(r"\bdict\b(?!\[)", "dict[Any, Any]", text)
    return text.replace("SupportsInt | SupportsIndex", "int")


def parse(signature: str) -> ast.FunctionDef:
    (node,) = ast.parse(f"def _{signature}: ...").body
    assert isinstance(node, ast.FunctionDef)
    return node


def parameters(function: Any, typed: ast.arguments, path: str, has_self: bool) -> Iterator[str]:
    """Takes kinds and defaults from `inspect.signature`, and the types from pybind11's."""
    is_private = re.search(r"(^|\.)_(?!_)", path)
    nodes = [*typed.posonlyargs, *typed.args, typed.vararg, *typed.kwonlyargs, typed.kwarg]
    types = iter(node.annotation for node in nodes if node)
    text = str(inspect.signature(function))[1:-1]
    for position, parameter in enumerate(re.split(r", (?![^(]*\))", text) if text else []):
        if parameter in ("/", "*"):
            yield parameter
            continue
        name, _, default = parameter.partition("=")
        node = next(types)
        annotation = hint(node)
        if has_self and position == 0:
            yield "self"
            continue
        if is_private:  # pybind11's std::string takes bytes too.
            annotation = re.sub(r"\bstr\b", "str | bytes", annotation)
        elif node is None or ast.unparse(node) == "object":
            raise TypeError(f"{path}: {name} has no type; give it a Hint, or the binding a Stub")
        if default == "None" and not annotation.endswith(("None", "object")):
            annotation += " | None"
        yield f"{name}: {annotation}" + (f" = {default}" if default else "")


def definitions(path: str, function: Any, decorator: str = "") -> Iterator[str]:
    """`path` is a function's name, or "Class.method"."""
    name = path.rpartition(".")[2]
    typed, *stubs = CORE._typed_signatures(function)
    if not stubs or stubs[0].startswith("->"):
        node = parse(typed)
        result = stubs[0] if stubs else f"-> {hint(node.returns, is_result=True)}"
        has_self = name != path and decorator != "@staticmethod"
        inputs = parameters(function, node.args, path, has_self)
        stubs = [f"({'self' if decorator == '@property' else ', '.join(inputs)}) {result}"]
    for stub in stubs:
        stub = re.sub(
            r"(?<!\.)\bcomplex\b", "builtins.complex", stub
        )  # Quorem has a `complex` too.
        yield from filter(None, [decorator, "@overload" if len(stubs) > 1 else ""])
        yield f"def {name}{stub}: ..."


def result_of(function: Any) -> str:
    """An alias's type of result, if it is a plain one. Its arguments have too many spellings."""
    if inspect.isbuiltin(function):
        result = (
            list(definitions("_alias", function))[-1].rpartition("-> ")[2].removesuffix(": ...")
        )
    else:
        result = getattr(function, "__annotations__", {}).get("return", "")
    return result if result in ("Tensor", "tuple[Tensor, ...]", "list[Tensor]") else "Any"


def alias_method(name: str) -> list[str]:
    method = getattr(CORE.Tensor, name)
    if isinstance(method, property):
        return ["@property", f"def {name}(self) -> Any: ..."]
    result = result_of(getattr(method, "__func__", method))
    return [f"def {name}(self, *args: Any, **kwargs: Any) -> {result}: ..."]


def alias_functions(module: str) -> list[str]:
    """`module` is empty for the package itself."""
    paths = sorted(path.rpartition(".") for path in _aliases.FUNCTIONS)
    lines = [alias_function(name, module) for home, _, name in paths if home == module]
    return ["from typing import Any as _Any", *lines] if lines else []


def alias_function(name: str, module: str) -> str:
    value = _aliases.function(name, module)
    if inspect.isroutine(value):
        result = result_of(value).replace("Any", "_Any")
        return f"def {name}(*args: _Any, **kwargs: _Any) -> {result}: ..."
    if isinstance(value, CORE.DType):
        return f"{name} = DType.{value.name}"
    is_own_class = inspect.isclass(value) and value.__module__ == "quorem"
    return f"{name} = {value.__name__}" if is_own_class else f"{name}: _Any"


def class_lines(cls: Any) -> Iterator[str]:
    bases = [base.__name__ for base in cls.__bases__ if base.__name__ != "pybind11_object"]
    body = []
    if cls is CORE.Tensor:  # In a base, the methods `int` and `float` hide no types from the rest.
        bases = ["_AliasMethods"]
        yield from ["", "class _AliasMethods:"]
        yield from (
            f"    {line}" for name in sorted(_aliases.METHODS) for line in alias_method(name)
        )
    if hasattr(cls, "_fields"):  # Each of the module's named tuples holds only tensors.
        bases, body = ["NamedTuple"], [f"{field}: Tensor" for field in cls._fields]
    elif issubclass(cls, enum.Enum):
        bases, body = ["enum.Enum"], [f"{each.name} = {each.value}" for each in cls]
    for name, value in sorted(vars(cls).items()):
        path = f"{cls.__name__}.{name}"
        if cls is CORE.Tensor and name in _aliases.METHODS:
            continue
        function = getattr(value, "fget", value)
        function = getattr(function, "__func__", function)
        if CORE._typed_signatures(function) and not UNDECLARED.fullmatch(path):
            is_decorated = isinstance(value, property | staticmethod)
            body += definitions(path, function, f"@{type(value).__name__}" if is_decorated else "")
        elif inspect.isclass(value) and name[0] != "_":
            body += class_lines(value)
        elif type(value) is int:
            body.append(f"{name}: ClassVar[int]")
    body += UNBOUND.get(cls.__name__, [])
    yield ""
    if not cls.__flags__ & (1 << 10):  # Py_TPFLAGS_BASETYPE, which py::is_final clears.
        yield "@final"
    yield f"class {cls.__name__}" + (f"({', '.join(bases)}):" if bases else ":")
    yield from (textwrap.indent(line, "    ") for line in body or ["..."])


def declarations(module: ModuleType) -> Iterator[str]:
    members = sorted(vars(module).items())
    for name, value in members:
        if inspect.isbuiltin(value):
            yield from definitions(name, value)
        elif not (name.startswith("__") or inspect.isclass(value) or inspect.ismodule(value)):
            yield f"{name}: object"
    for _, value in members:
        if inspect.isclass(value):
            yield from class_lines(value)


def exports(names: Iterable[str]) -> list[str]:
    return ["", "__all__ = [", *(f'    "{name}",' for name in sorted(names)), "]", ""]


def imports(file: Path) -> list[str]:
    """The imports in a module's source, less those of compiled submodules, which have no stubs."""
    nodes = ast.walk(ast.parse(file.read_text()))
    lines = [ast.unparse(node) for node in nodes if isinstance(node, ast.ImportFrom)]
    return [line for line in lines if "quorem._core." not in line]


def stubs() -> dict[Path, str]:
    """The text of each file."""
    aliases = [f"{name}: TypeAlias = {meaning}" for name, meaning in ALIASES.items()]
    core = [CORE_IMPORTS, *aliases, "", "__version__: str", "", *declarations(CORE)]
    files = {PACKAGE / "_core.pyi": core + exports(CORE.__all__)}
    # Type checkers cannot follow an `__all__` that is computed, so each such module has a stub.
    files[PACKAGE / "__init__.pyi"] = [
        *imports(PACKAGE / "__init__.py"),
        "",
        *(f"{dtype.name} = DType.{dtype.name}" for dtype in CORE.DType),
        "newaxis: None",
        "__array_api_version__: str",
        "__array_namespace_info__ = _NamespaceInfo",
        "",
        *alias_functions(""),
        *exports(vars(quorem)["__all__"]),
    ]
    classes = [name for name, value in vars(CORE).items() if inspect.isclass(value)]
    for name in "fft", "linalg", "nn", "random":
        source = PACKAGE / ("nn/__init__.py" if name == "nn" else f"{name}.py")
        lines = list(declarations(getattr(CORE, f"_{name}")))
        used = sorted({*classes, *ALIASES} & set(re.findall(r"\w+", " ".join(lines))))
        files[source.with_suffix(".pyi")] = [
            "from collections.abc import Callable, Sequence",
            "from typing import Literal, overload\n",
            f"from quorem._core import {', '.join(used)}",
            *imports(source),
            "",
            *lines,
            *alias_functions(name),
            *exports(getattr(quorem, name).__all__),
        ]
    return {file: HEADER + "\n".join(lines) for file, lines in files.items()}


def main() -> None:
    for file, text in stubs().items():
        file.write_text(text)


if __name__ == "__main__":
    main()
