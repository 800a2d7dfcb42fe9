"""Writes docs/reference.md from the package's stubs, sources and docstrings.

Run it with Quorem installed.
"""

import ast
import functools
import importlib
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import quorem

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "python/quorem"
PREFACE = """# Reference

Every public name, with its docstring. The [guide](python.md) shows how they fit together, and the
package's stubs have their types. `scripts/write_reference.py` writes this page.
"""

Declaration = ast.FunctionDef | ast.ClassDef


@dataclass(frozen=True)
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
        """The parameters of each overload. A property has none."""
        if isinstance(self.value, property | functools.cached_property):
            return []
        nodes = self.declarations
        if inspect.isclass(self.value):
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
    text = ast.unparse(arguments.args)
    return re.sub(r"^(self|cls)\b(, /)?(, )?", "", text) if is_method else text


def named(body: list[ast.stmt], name: str) -> list[Declaration]:
    return [node for node in body if isinstance(node, Declaration) and node.name == name]


def members(classes: list[Declaration], name: str) -> list[Declaration]:
    return [member for node in classes for member in named(node.body, name)]


@functools.cache
def statements_in(file: Path) -> list[ast.stmt]:
    return ast.parse(file.read_text()).body


def declarations_of(value: Any) -> list[Declaration]:
    """In its Python source, or else in the stubs."""
    value = inspect.unwrap(value)
    if inspect.isfunction(value):
        return named(statements_in(Path(inspect.getfile(value))), value.__name__)
    # A class says which module exports it, and that may not be the one that defines it.
    files = [
        *PACKAGE.rglob("*.pyi"),
        *(sorted(PACKAGE.rglob("*.py")) if inspect.isclass(value) else []),
    ]
    return [node for file in files for node in named(statements_in(file), value.__name__)]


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
    for name in sorted(vars(entry.value), key=str.lower):
        value = inspect.getattr_static(entry.value, name)
        if name[0] == "_" or isinstance(value, entry.value):
            continue
        if not isinstance(value, property | functools.cached_property):
            value = getattr(entry.value, name)
            if not callable(value):
                continue
        yield from with_members(Entry(entry.path, name, value, members(entry.declarations, name)))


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


def escaped(text: str) -> str:
    """Outside code, a star that touches a word would start emphasis."""
    return re.sub(r"(`[^`]*`| \*+ )|\*", lambda found: found[1] or r"\*", text)


def prose(doc: str) -> str:
    """A docstring as Markdown, with its examples and indented blocks fenced."""
    blocks = [
        f"```text\n{textwrap.dedent(block)}\n```"
        if block.startswith((">>>", "  "))
        else escaped(block)
        for block in doc.split("\n\n")
    ]
    return "\n\n".join(blocks)


def item(entry: Entry, prefix: str = "") -> str:
    name = prefix + entry.name
    calls = (
        " or ".join(f"`{name}({each})`" for each in dict.fromkeys(entry.signatures)) or f"`{name}`"
    )
    return f"- {calls}: {textwrap.indent(prose(entry.doc), '  ').strip()}"


def section(module: ModuleType) -> Iterator[str]:
    yield f"## {module.__name__}"
    yield prose(inspect.getdoc(module) or "")
    found = entries_of(module)
    others = set(module.__all__) - {entry.name for entry in found}
    constants = sorted(name for name in others if not inspect.ismodule(getattr(module, name)))
    if constants:
        yield "Values: " + ", ".join(f"`{name}`" for name in constants) + "."
    trees = [list(with_members(entry)) for entry in found]
    yield "\n".join(item(entry) for entry, *inner in trees if not inner)
    for entry, *inner in trees:
        if inner:
            yield f"### {entry.path}"
            prefixes = [each.scope.removeprefix(f"{module.__name__}.") + "." for each in inner]
            yield "\n".join([item(entry), *map(item, inner, prefixes)])


def page() -> str:
    """The whole of docs/reference.md."""
    parts = [part for module in modules().values() for part in section(module) if part]
    return PREFACE + "\n" + "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    (ROOT / "docs/reference.md").write_text(page())
