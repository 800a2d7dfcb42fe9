"""Finds all that is public: names, signatures, commands, flags and settings.

`python -m scripts.write_reference` saves `listing()`, and a test holds the package to it.
"""

import argparse
import ast
import contextlib
import dataclasses
import functools
import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import quorem
from quorem import _aliases, _cli, _core

ROOT = Path(__file__).parents[1]
LISTING = ROOT / "tests/python/package/public_api.txt"

Declaration = ast.FunctionDef | ast.ClassDef


@dataclasses.dataclass(frozen=True)
class Entry:
    """A public function, class or property."""

    scope: str
    name: str
    value: Any
    declarations: list[Declaration]

    @property
    def path(self) -> str:
        return f"{self.scope}.{self.name}"

    @property
    def doc(self) -> str:
        return inspect.cleandoc(self.value.__doc__ or "")

    @property
    def is_complete(self) -> bool:
        return bool(self.declarations and self.doc)

    @property
    def signatures(self) -> list[str]:
        """The parameters of each overload. A property has none, nor has a class that only Quorem
        constructs.
        """
        if isinstance(self.value, property | functools.cached_property):
            return []
        nodes = self.declarations
        if inspect.isclass(self.value):
            if re.search(r"` makes? one", self.doc):  # Its constructor is not public.
                return []
            if dataclasses.is_dataclass(self.value) and all("=" in each for each in fields(nodes)):
                return [", ".join(fields(nodes))]
            nodes = members(nodes, "__init__")
        is_method = inspect.isclass(self.value) or self.scope not in modules()
        return [parameters(node, is_method) for node in nodes if isinstance(node, ast.FunctionDef)]


def parameters(function: ast.FunctionDef, is_method: bool) -> str:
    """Without types, which are mostly private aliases."""
    arguments = ast.parse(f"def _({ast.unparse(function.args)}): ...").body[0]
    assert isinstance(arguments, ast.FunctionDef)
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    text = re.sub(r"_core[\w.]+", lambda found: repr(eval(found[0])), ast.unparse(arguments.args))
    return re.sub(r"^(self|cls)\b(, /)?(, )?", "", text) if is_method else text


def named(body: list[ast.stmt], name: str) -> list[Declaration]:
    return [node for node in body if isinstance(node, Declaration) and node.name == name]


def members(classes: list[Declaration], name: str) -> list[Declaration]:
    return [member for node in classes for member in named(node.body, name)]


def fields(classes: list[Declaration]) -> list[str]:
    """The public attributes that the classes declare, each with its default if it is a literal."""
    found = []
    for node in (node for each in classes for node in each.body):
        if isinstance(node, ast.AnnAssign):
            has_default = isinstance(node.value, ast.Constant | ast.Tuple)
            default = f"={ast.unparse(node.value)}" if node.value and has_default else ""
            found.append(ast.unparse(node.target) + default)
    return [field for field in found if field[0] != "_"]


@functools.cache
def statements_in(file: Path) -> list[ast.stmt]:
    return ast.parse(file.read_text()).body


def declarations_of(value: Any) -> list[Declaration]:
    """In the stubs or the source of whichever of the package's modules defines it."""
    own, found = value.__name__, []
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] != "quorem" or vars(module).get(own) is not value:
            continue
        if module is quorem and own in _aliases.FUNCTIONS:
            continue
        stem = ROOT.joinpath("python", *name.split("."))
        stem = stem / "__init__" if stem.is_dir() else stem
        for file in filter(Path.exists, map(stem.with_suffix, (".pyi", ".py"))):
            found += named(statements_in(file), own)
    return found


@functools.cache
def modules() -> dict[str, ModuleType]:
    names = [found.name for found in pkgutil.iter_modules(quorem.__path__) if found.name[0] != "_"]
    return {
        name: importlib.import_module(name)
        for name in ["quorem", *(f"quorem.{name}" for name in names)]
    }


def with_members(entry: Entry) -> Iterator[Entry]:
    yield entry
    if not inspect.isclass(entry.value):
        return
    # A private base lends its methods to the class.
    bases = [base for base in entry.value.__bases__ if base.__name__[0] == "_"]
    declarations = entry.declarations + [node for base in bases for node in declarations_of(base)]
    for name in sorted(
        {name for each in (entry.value, *bases) for name in vars(each)}, key=str.lower
    ):
        if entry.value is _core.Tensor and name in _aliases.METHODS:
            continue
        value = inspect.getattr_static(entry.value, name)
        if (name[0] == "_" and name != "__call__") or isinstance(value, entry.value):
            continue
        if not isinstance(value, property | functools.cached_property):
            value = getattr(entry.value, name)
            if not callable(value):
                continue
        yield from with_members(Entry(entry.path, name, value, members(declarations, name)))


def entries_of(module: ModuleType) -> list[Entry]:
    values = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    return [
        Entry(module.__name__, name, value, declarations_of(value))
        for name, value in values.items()
        if inspect.isclass(value) or inspect.isroutine(value)
    ]


def entries() -> list[Entry]:
    """Every one, with the members of classes."""
    return [
        each
        for module in modules().values()
        for entry in entries_of(module)
        for each in with_members(entry)
    ]


def name_lines() -> Iterator[str]:
    for scope, module in modules().items():
        others = set(module.__all__) - {entry.name for entry in entries_of(module)}
        yield from (f"{scope}.{name}" for name in sorted(others))
    for entry in entries():
        yield from [f"{entry.path}({each})" for each in entry.signatures] or [entry.path]
        if not inspect.isclass(entry.value):
            continue
        if issubclass(entry.value, Exception):
            yield from (
                f"{entry.path} derives from {base.__name__}" for base in entry.value.__bases__
            )
        listed = "__init__", "__call__"
        methods = [getattr(node, "name", "") for each in entry.declarations for node in each.body]
        names = [name for name in methods if name.startswith("__") and name not in listed]
        names += [field.partition("=")[0] for field in fields(entry.declarations)]
        yield from (f"{entry.path}.{name}" for name in names)
    yield from (f"the alias quorem.{name}" for name in _aliases.FUNCTIONS)
    yield from (f"the alias quorem.Tensor.{name}" for name in _aliases.METHODS)
    for name, value in vars(_core).items():
        if hasattr(value, "_fields"):
            yield f"the tuple {name}({', '.join(value._fields)})"


def parser_of(*command: str) -> argparse.ArgumentParser:
    with (
        mock.patch.object(
            argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
        ) as parse,
        contextlib.suppress(SystemExit),
    ):
        importlib.import_module(".".join([_cli.__name__, *command])).main(["--help"])
    parser: argparse.ArgumentParser = parse.call_args.args[0]
    return parser


def command_lines() -> Iterator[str]:
    for parser in [parser_of(), *map(parser_of, _cli._COMMANDS)]:
        for action in parser._actions:
            words = [parser.prog, " or ".join(action.option_strings) or action.dest.upper()]
            if action.choices:
                words.append("|".join(map(str, action.choices)))
            elif action.option_strings and action.nargs != 0:
                words.append("VALUE")
            if action.default not in (None, False, [], argparse.SUPPRESS):
                words.append(f"(default {action.default})")
            yield " ".join(words)


def settings() -> list[str]:
    return sorted(set(re.findall(r'"(QUOREM_\w+)"', (ROOT / "backends/settings.cc").read_text())))


def listing() -> str:
    """One line for each thing that users may rely on."""
    return "\n".join([*sorted(set(name_lines())), *command_lines(), *settings(), ""])
