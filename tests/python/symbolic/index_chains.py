"""Chains of movements, and what the text of their index maps costs."""

import ast
import math
from pathlib import Path

import numpy as np

import quorem as qm

PADDING = -1


def read_corpus():
    """Yields each chain's family, tinygrad's divisions and operators, source shape and steps."""
    for line in (Path(__file__).parents[3] / "bench/index_chains.txt").read_text().splitlines():
        if line.startswith("#"):
            continue
        (family, *peer), (_, *shape), *steps = (field.split() for field in line.split("|"))
        steps = [(name, [int(word) for word in words]) for name, *words in steps]
        yield family, tuple(map(int, peer)), [int(word) for word in shape], steps


def follow(shape, steps):
    """The view of a tensor, its source, and by NumPy the address that each of its cells reads."""
    source = view = qm.ones(shape) + 1
    truth = np.arange(math.prod(shape)).reshape(shape)
    for name, numbers in steps:
        pairs = list(zip(numbers[::2], numbers[1::2], strict=False))
        if name == "pad":
            view, truth = view.pad(pairs), np.pad(truth, pairs, constant_values=PADDING)
        elif name == "shrink":
            view, truth = view.shrink(pairs), truth[tuple(slice(*pair) for pair in pairs)]
        else:
            move = {
                "reshape": np.reshape,
                "permute": np.transpose,
                "expand": np.broadcast_to,
                "flip": np.flip,
            }[name]
            view, truth = getattr(view, name)(tuple(numbers)), move(truth, tuple(numbers))
    return view, source, truth


def comparisons(text):
    """Each `left OP right` of a conjunction, as a tree of its own."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            for operator, left, right in zip(node.ops, sides, sides[1:], strict=False):
                yield ast.Compare(left, [operator], [right])


def check(index_map, truth):
    """Compares the text with the truth at every cell, and gives its divisions and operators.

    Identical subexpressions count once, and `x // c` and `x % c` are one division.
    """
    index, valid = str(index_map.index), str(index_map.valid)
    cells = {f"i{axis}": x for axis, x in enumerate(np.indices(truth.shape, sparse=True))}
    conditions = list(comparisons(valid))
    inside = np.full(truth.shape, valid != "False")
    for condition in conditions:
        inside &= eval(ast.unparse(condition), cells)
    np.testing.assert_array_equal(np.where(inside, eval(index, cells), PADDING), truth)

    divisions, operators = set(), set()
    for tree in (ast.parse(index), *conditions):
        for node in ast.walk(tree):
            is_negation = isinstance(node, ast.UnaryOp) and not isinstance(
                node.operand, ast.Constant
            )
            if is_negation or isinstance(node, ast.BinOp | ast.Compare):
                operators.add(ast.dump(node))
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv | ast.Mod):
                divisions.add((ast.dump(node.left), ast.dump(node.right)))
    return len(divisions), len(operators) + max(len(conditions) - 1, 0)
