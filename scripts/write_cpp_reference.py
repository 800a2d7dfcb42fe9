"""Writes docs/cpp-reference.md from the installed headers and their comments."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

ROOT = Path(__file__).parents[1]
LAYERS = ["core", "codegen", "symbolic", "symbolic/prover", "viz"]
PREFACE = """# C++ reference

Every public name, with its comment. [C++](cpp.md) shows how they fit together, and says
[what is stable](cpp.md#what-is-stable). `scripts/write_cpp_reference.py` writes this page.
"""

#: In a class, this line hides what follows it.
INTERNAL = "// For Quorem's own layers."
TYPES = {"class_specifier", "struct_specifier", "enum_specifier"}
NAMES = re.compile(
    r"(|field_|type_|namespace_)identifier|nested_namespace_specifier|operator_\w+|destructor_name"
)
#: Inherited constructors, destructors and what is deleted.
NAMELESS = re.compile(r"^using .*\b(\w+)::\1$|^(virtual )?~|= delete$")
IGNORED = re.compile(r"preproc_|friend_declaration|static_assert")


@dataclass
class Entry:
    """A public name, with the overloads that share its comment."""

    path: str
    signatures: list[str]
    comment: str
    #: Fields, enumerators and operators may speak for themselves.
    needs_comment: bool
    members: list["Entry | str"] = field(default_factory=list)


class Header:
    """Its `parts` are entries, and between them the comments on groups of entries."""

    def __init__(self, path: Path) -> None:
        self.name = path.as_posix().rpartition("/include/")[2]
        self._source = with_operators_declared(path.read_text()).encode()
        # The grammar knows no `{}` as a default argument. A name as long keeps every position.
        parser = Parser(Language(tree_sitter_cpp.language()))
        root = parser.parse(self._source.replace(b"= {}", b"= __")).root_node
        if root.has_error:
            raise SyntaxError(f"cannot parse {path}")
        self.parts = self._read(root, "")

    def _text(self, node: Node, end: Node | None = None) -> str:
        text = self._source[node.start_byte : end.start_byte if end else node.end_byte].decode()
        return re.sub(r"(?<=\() |^inline |(?<=> )inline ", "", " ".join(text.split())).rstrip(";")

    def _read(self, body: Node, scope: str, is_public: bool = True) -> list[Entry | str]:
        parts: list[Entry | str] = []
        comment: list[str] = []
        last_row = -2
        for node in body.named_children:
            gap, last_row = node.start_point.row - last_row, node.end_point.row
            text = self._text(node)
            if node.type == "access_specifier" or text == INTERNAL:
                is_public = text == "public"
            elif (
                not is_public
                or IGNORED.match(node.type)
                or re.match(r"// (NOLINT|namespace)", text)
            ):
                continue
            elif text.startswith("///"):
                comment.append(text.removeprefix("///").strip())
            elif node.type == "comment":
                add_remark(parts, text.removeprefix("//").strip(), gap)
            else:
                self._declare(parts, node, scope, "\n".join(comment), gap)
                comment = []
        return parts

    def _declare(
        self, parts: list[Entry | str], node: Node, scope: str, comment: str, gap: int
    ) -> None:
        inner = innermost(node)
        body = inner.child_by_field_name("body")
        path = f"{scope}::{self._name(inner)}".removeprefix("::")
        if inner.type == "namespace_definition" and body:
            if "detail" not in path.split("::") and (found := self._read(body, path)):
                parts += [f"In `{path}`. {comment}".strip(), *found]
            return
        # A type that is only named is private.
        if (inner.type in TYPES and not body) or NAMELESS.search(self._text(node)):
            return
        initializers = [each for each in inner.children if each.type == "field_initializer_list"]
        signature = self._text(node, next(iter(initializers), body))
        previous = parts[-1] if parts else None
        if isinstance(previous, Entry) and previous.path == path and gap == 1 and not comment:
            previous.signatures.append(signature)
            return
        is_field = inner.type in ("field_declaration", "enumerator") and not is_function(inner)
        speaks = is_field or re.search(r"::operator|= default", path + signature)
        entry = Entry(path, [signature], comment, needs_comment=not speaks)
        if body and inner.type in TYPES and scope:
            entry.members = self._read(body, path, inner.type != "class_specifier")
        parts.append(entry)

    def _name(self, node: Node) -> str:
        if name := node.child_by_field_name("name"):
            return self._name(name)
        if NAMES.fullmatch(node.type):
            return self._text(node)
        return self._name(node.child_by_field_name("declarator") or node.named_children[-1])


def with_operators_declared(source: str) -> str:
    """In place of the macros that define the operators of tensors."""
    plain = r"Tensor operator\2(const Operand& x1, const Operand& x2);  // `\3`"
    assigning = r"Tensor& operator\2=(Tensor& x1, const Operand& x2);"
    call = r"(?m)^QUOREM_({})OPERATOR\((\S+), (\w+)\)"
    source = re.sub(call.format("ASSIGNING_"), f"{plain}\n{assigning}", source)
    return re.sub(call.format(""), plain, source)


def innermost(node: Node) -> Node:
    """What a template declares, or the type that a member is."""
    if node.type == "template_declaration":
        return innermost(node.named_children[-1])
    first = node.named_children[0] if node.type == "field_declaration" else node
    return first if first.type in TYPES else node


def is_function(node: Node) -> bool:
    return node.type == "function_declarator" or any(map(is_function, node.named_children))


def add_remark(parts: list[Entry | str], text: str, gap: int) -> None:
    """A `//` comment ends a declaration's line, goes on from the line above, or starts a group."""
    previous = parts[-1] if parts else None
    if gap == 0 and isinstance(previous, Entry):
        previous.comment = text
    elif gap == 1 and isinstance(previous, str):
        parts[-1] = f"{previous}\n{text}"
    else:
        parts.append(text)


def headers() -> list[Header]:
    return [
        Header(path) for layer in LAYERS for path in sorted((ROOT / layer / "include").rglob("*.h"))
    ]


def walk(parts: list[Entry | str]) -> Iterator[Entry]:
    for part in parts:
        if isinstance(part, Entry):
            yield part
            yield from walk(part.members)


def entries() -> list[Entry]:
    """Every one, with the members of types."""
    return [entry for header in headers() for entry in walk(header.parts)]


def prose(comment: str) -> str:
    """Each paragraph on one line, with links to the pages that it names."""
    text = re.sub(r"(?<!\n)\n(?!\n)", " ", comment)
    return re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", text)


def render(parts: list[Entry | str]) -> str:
    lines = []
    for part in parts:
        if isinstance(part, str):
            lines.append(f"\n{prose(part)}\n")
            continue
        signatures = " or ".join(f"`{each}`" for each in part.signatures)
        body = "\n".join(filter(None, [prose(part.comment), render(part.members)]))
        separator = ": " if part.comment else "\n" if body else ""
        first, *rest = f"- {signatures}{separator}{body}".split("\n", 1)
        lines += [first, *(textwrap.indent(each, "  ") for each in rest)]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")


def page() -> str:
    """The whole of docs/cpp-reference.md."""
    sections = [f"## {header.name}\n\n{render(header.parts)}\n" for header in headers()]
    return "\n".join([PREFACE, *sections])


if __name__ == "__main__":
    (ROOT / "docs/cpp-reference.md").write_text(page())
