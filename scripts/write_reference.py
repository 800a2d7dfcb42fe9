"""Writes the stubs, and from them docs/reference.md and the pinned list of the public API.

Run it with Quorem installed, as `python -m scripts.write_reference`.
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from types import ModuleType

from scripts import public_api, write_stubs
from scripts.public_api import ROOT, Entry, entries_of, fields, modules, with_members

PREFACE = """# Reference

Every public name, with its docstring. The [guide](python.md) shows how they fit together, and the
package's stubs have their types. A class that is shown without arguments is one that Quorem's
functions return. `python -m scripts.write_reference` writes this page.
"""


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
    text = prose(entry.doc)
    if inspect.isclass(entry.value) and not entry.signatures and fields(entry.declarations):
        names = (field.partition("=")[0] for field in fields(entry.declarations))
        text += " Attributes: " + ", ".join(f"`{name}`" for name in names) + "."
    return f"- {calls}: {textwrap.indent(text, '  ').strip()}"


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
    write_stubs.main()
    (ROOT / "docs/reference.md").write_text(page())
    public_api.LISTING.write_text(public_api.listing())
