"""Finds the subexpressions in which two expressions differ.

The order of terms does not count, and a mark always covers a whole subexpression.
viz/page/expression/diff.js does the same for the page, and a test holds the two together.
"""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

_UNORDERED = ("sum", "and")


@dataclass
class Marked:
    text: str
    marks: list[tuple[int, int]] = field(default_factory=list)


@dataclass(frozen=True)
class _Tree:
    operator: str
    children: tuple["_Tree", ...]
    span: tuple[int, int]
    #: The same for trees that differ only in the order of terms.
    structure: str
    subtracted: bool = False

    @property
    def signed_structure(self) -> str:
        return "-" * self.subtracted + self.structure


def _is_sum(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)


def _convert(node: ast.expr, text: str) -> _Tree:
    span = (node.col_offset, node.end_col_offset or 0)
    operands = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    children: list[_Tree] = []
    if _is_sum(node):
        while isinstance(node, ast.BinOp) and _is_sum(node):
            term = _convert(node.right, text)
            children.insert(0, replace(term, subtracted=isinstance(node.op, ast.Sub)))
            node = node.left
        operator, operands = "sum", [node]
    elif isinstance(node, ast.BoolOp):
        operator = "and"
    elif isinstance(node, ast.Call):
        operator, operands = ast.unparse(node.func), node.args
    else:
        symbols = [child for child in ast.iter_child_nodes(node) if child not in operands]
        operator = " ".join(type(symbol).__name__ for symbol in symbols) if operands else "leaf"
    children[:0] = [_convert(operand, text) for operand in operands]
    parts = [child.signed_structure for child in children]
    structure = f"{operator}({','.join(sorted(parts) if operator in _UNORDERED else parts)})"
    return _Tree(operator, tuple(children), span, structure if parts else text[slice(*span)])


def _parse(text: str) -> _Tree:
    # `ast` counts in bytes, and would refuse some letters of a Dim's name.
    return _convert(ast.parse(re.sub(r"[^\0-\x7f]", "_", text), mode="eval").body, text)


def _are_alike(left: _Tree, right: _Tree) -> bool:
    """Whether the two apply one operator, and agree in some operand."""
    pairs = zip(left.children, right.children, strict=False)
    return left.operator == right.operator and (
        left.operator in _UNORDERED or any(one.structure == two.structure for one, two in pairs)
    )


def _compare(before: _Tree, after: _Tree, old: Marked, new: Marked) -> None:
    if before.structure == after.structure:
        return
    kinds = (before.operator, after.operator)
    listed = next((operator for operator in _UNORDERED if operator in kinds), None)

    def members(tree: _Tree) -> list[_Tree]:
        return list(tree.children) if tree.operator == listed else [replace(tree, subtracted=False)]

    if listed and _compare_members(members(before), members(after), old, new):
        return
    if not listed and _are_alike(before, after):
        for pair in zip(before.children, after.children, strict=False):
            _compare(*pair, old, new)
    else:
        old.marks.append(before.span)
        new.marks.append(after.span)


def _compare_members(before: list[_Tree], others: list[_Tree], old: Marked, new: Marked) -> bool:
    """Marks nothing, and returns False, if the two have nothing in common."""

    def take_other(member: _Tree, fits: Callable[[_Tree, _Tree], bool]) -> _Tree | None:
        for place, other in enumerate(others):
            if other.subtracted == member.subtracted and fits(member, other):
                return others.pop(place)
        return None

    def are_equal(left: _Tree, right: _Tree) -> bool:
        return left.structure == right.structure

    lone = []
    for member in [member for member in before if not take_other(member, are_equal)]:
        if twin := take_other(member, _are_alike):
            _compare(member, twin, old, new)
        else:
            lone.append(member)
    if len(lone) == len(before):
        return False
    old.marks.extend(member.span for member in lone)
    new.marks.extend(other.span for other in others)
    return True


def whole(text: str) -> Marked:
    return Marked(text, [(0, len(text))])


def diff(before: str, after: str) -> tuple[Marked, Marked]:
    old, new = Marked(before), Marked(after)
    if before != after:
        try:
            _compare(_parse(before), _parse(after), old, new)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            # A Dim may be called `in`, and Python's parser has limits of its own.
            return whole(before), whole(after)
    old.marks.sort()
    new.marks.sort()
    return old, new


def diff_lists(before: list[str], after: list[str]) -> tuple[list[Marked], list[Marked]]:
    """Lists of one length are compared place by place. Otherwise, what one lacks is marked."""
    if len(before) == len(after):
        pairs = list(map(diff, before, after))
        return [old for old, _ in pairs], [new for _, new in pairs]

    def mark(texts: list[str], others: list[str]) -> list[Marked]:
        return [Marked(text) if text in others else whole(text) for text in texts]

    return mark(before, after), mark(after, before)
