"""Roles, `explain`, `same_map` and `let` on random inputs, against NumPy; and the parsers, fuzzed.

QUOREM_TEST_ROUNDS multiplies the number of cases.
"""

import contextlib
import math
import os
import random
import re

import numpy as np
import pytest
from support import Batch, assert_matches, numbered

import quorem as qm
from quorem import _core

ROUNDS = int(os.environ.get("QUOREM_TEST_ROUNDS", "1"))
PLAIN = ["reshape", "reshape", "permute"]
ALL = [*PLAIN, *PLAIN, "slice", "pad", "flip", "repeat", "tile", "roll", "index"]
FACTOR = re.compile(r"(cut\(.*?\)|\w+)(?://(\d+))?(%\d+)?:(\d+)|[()]")


def random_shape(rng, count):
    shape = []
    for _ in range(rng.randint(0, 3)):
        shape.append(rng.choice([size for size in range(1, count + 1) if count % size == 0]))
        count //= shape[-1]
    shape.append(count)
    rng.shuffle(shape)
    return tuple(shape)


def random_step(rng, shape, kinds):
    """A function of `(xp, x, padding)`."""
    kind, axis = rng.choice(kinds), rng.randrange(len(shape))
    size, before = shape[axis], (slice(None),) * axis
    if kind == "reshape" or math.prod(shape) > 1500:
        target = random_shape(rng, math.prod(shape))
        return lambda xp, x, _: x.reshape(target)
    if kind == "permute":
        order = tuple(rng.sample(range(len(shape)), len(shape)))
        return lambda xp, x, _: xp.permute_dims(x, order)
    if kind == "slice":
        start = rng.randrange(size)
        part = slice(start, rng.randint(start + 1, size), rng.choice([1, 1, 1, 2, 3]))
        return lambda xp, x, _: x[(*before, part)]
    if kind == "pad":
        widths = [
            (rng.randint(0, 3), rng.randint(0, 3)) if k == axis else (0, 0)
            for k in range(len(shape))
        ]
        value = rng.choice([0, 0, -1, -2.5])
        return lambda xp, x, padding: xp.pad(x, widths, constant_values=padding or value)
    if kind == "index" and len(shape) > 1:
        position = rng.randrange(size)
        return lambda xp, x, _: x[(*before, position)]
    count = rng.randint(2, 3)
    if kind == "repeat":
        return lambda xp, x, _: xp.repeat(x, count, axis)
    if kind == "tile":
        return lambda xp, x, _: xp.tile(x, [count if k == axis else 1 for k in range(len(shape))])
    if kind == "roll":
        return lambda xp, x, _: xp.roll(x, count, axis)
    return lambda xp, x, _: xp.flip(x, axis)


def random_chain(rng, shape, kinds, length):
    steps, array = [], np.zeros(shape)
    for _ in range(length):
        steps.append(random_step(rng, array.shape, kinds))
        array = steps[-1](np, array, None)
    return steps


def run(steps, xp, x, padding=None):
    for step in steps:
        x = step(xp, x, padding)
    return x


def random_source(rng):
    return tuple(rng.choice([1, 2, 2, 3, 4, 5, 6]) for _ in range(rng.randint(1, 4)))


def check_claims(y, truths, is_plain):
    """`truths` has, for each role, its coordinate in the source at each cell, or -1 in padding."""
    factors = [match.groups() for match in FACTOR.finditer(_core._roles(y)) if match[1]]
    shape = [int(size) for *_, size in factors]
    assert math.prod(shape) == y.size
    checked = 0
    for (name, stride, modulus, size), digit in zip(factors, np.indices(shape), strict=True):
        if name not in truths:
            continue
        truth = truths[name].reshape(shape)
        if is_plain:
            assert_matches(truth // int(stride or 1) % int(size), digit)
        elif not stride and not modulus:
            # Slices and flips renumber a role, but the digit and the role determine each other.
            pairs = set(zip(digit[truth >= 0], truth[truth >= 0], strict=True))
            assert len(pairs) == len(dict(pairs)) == len({value for _, value in pairs})
        checked += 1
    return checked


@pytest.mark.parametrize("kinds", [PLAIN, ALL], ids=["plain", "all"])
def test_every_claim_is_true(kinds):
    rng, checked = random.Random(1), 0
    for _ in range(300 * ROUNDS):
        shape = random_source(rng)
        truths = dict(zip("abcd", np.indices(shape), strict=False))
        x = y = qm.zeros(shape).named(" ".join(truths))
        for step in random_chain(rng, shape, kinds, 6):
            before, y = y, step(qm, y, None)
            truths = {name: step(np, truth, -1) for name, truth in truths.items()}
            checked += check_claims(y, truths, kinds is PLAIN)
            if before is x and kinds is PLAIN:
                x.reshape(y.shape).reshape(shape).expect(" ".join(truths))
    assert checked > 1500 * ROUNDS


def test_reshapes_alone_are_always_undone():
    rng = random.Random(2)
    for _ in range(300 * ROUNDS):
        shape = random_source(rng)
        pattern = " ".join("abcd"[: len(shape)])
        run(random_chain(rng, shape, ["reshape"], 5), qm, qm.zeros(shape).named(pattern)).reshape(
            shape
        ).expect(pattern)


@pytest.mark.parametrize("kinds", [PLAIN, ALL], ids=["plain", "all"])
def test_every_explanation_rebuilds_its_view(kinds):
    rng = random.Random(3)
    with Batch() as compiled:
        for case in range(200 * ROUNDS):
            array = numbered(*random_source(rng))
            x = qm.asarray(array)
            x = x.named(" ".join("abcd"[: x.ndim])) if case % 2 else x
            steps = random_chain(rng, x.shape, kinds, rng.randint(1, 7))
            y, expected = run(steps, qm, x), run(steps, np, array)
            equation = qm.explain(y, source=x).equation
            rebuilt = qm.let(equation, x=x)
            assert_matches(_core._interpret(rebuilt), expected, equation)
            assert (rebuilt - y).shape == y.shape  # Their roles agree.
            if equation.count("where") <= 1:
                assert qm.same_map(rebuilt, y), equation
            if case % 10 == 0 and case < 2000:
                compiled.expect(equation, rebuilt, expected)


def test_same_map_agrees_with_numpy():
    rng, verdicts = random.Random(4), []
    for _ in range(400 * ROUNDS):
        array = numbered(*random_source(rng))
        x = qm.asarray(array)
        chains = [random_chain(rng, x.shape, rng.choice([PLAIN, ALL]), 4) for _ in range(2)]
        first, second = (run(steps, np, array, -1).ravel() for steps in chains)
        count = min(first.size, second.size)
        comparison = qm.same_map(*(run(steps, qm, x).reshape(-1)[:count] for steps in chains))
        verdicts.append(bool(comparison))
        assert verdicts[-1] == np.array_equal(first[:count], second[:count])
        assert comparison or first[comparison.witness] != second[comparison.witness]
    assert 0.1 < np.mean(verdicts) < 0.9


def random_index(rng, depth):
    if depth == 0:
        return rng.choice(["i", "j", "k", "i", "j", "1", "2"])
    left, number = random_index(rng, depth - 1), rng.randint(1, 4)
    right = random_index(rng, rng.randrange(depth))
    forms = [f"{left} + {right}", f"{left} - {right}", f"{number} * {left}", f"{left} // {number}"]
    return "(" + rng.choice([*forms, f"{left} % {number}"]) + ")"


def test_an_index_is_read_or_refused_as_loops_say():
    rng, accepted = random.Random(5), 0
    with Batch() as compiled:
        for case in range(400 * ROUNDS):
            array = numbered(rng.randint(3, 12), rng.randint(3, 12))
            sizes = {name: rng.randint(1, 6) for name in "ijk"}
            row, column = (random_index(rng, rng.randint(0, 3)) for _ in range(2))
            conditions = [f"0 <= {row}", f"{row} < {len(array)}", f"0 <= {column}"]
            conditions += [f"{column} < {array.shape[1]}", f"{random_index(rng, 1)} <= 3"]
            guard = [condition for condition in conditions if rng.random() < 0.6] or ["True"]
            grid = dict(zip("ijk", np.indices(sizes.values()), strict=True))
            rows, columns, *truths = np.broadcast_arrays(
                grid["i"], *(eval(text, grid) for text in (row, column, *conditions[:4], *guard))
            )[1:]
            inside, valid = np.all(truths[:4], 0), np.all(truths[4:], 0)
            text = rng.choice(["y[i, j, k] = x[{}, {}]", "y[i, j] = sum[k](x[{}, {}])"])
            text = f"{text.format(row, column)} where {' and '.join(guard)}"
            if (valid & ~inside).any():
                with pytest.raises(qm.ShapeError, match="the index is"):
                    qm.let(text, x=array, **sizes)
                continue
            expected = np.where(valid, array[rows * valid, columns * valid], 0)
            expected = expected.sum(2) if "sum" in text else expected
            y = qm.let(text, x=array, **sizes)
            assert_matches(_core._interpret(y), expected, f"{text} {sizes}")
            accepted += 1
            if case % 8 == 0 and case < 2000:
                compiled.expect(text, y, expected)
    assert accepted > 150 * ROUNDS


TOKENS = [
    *"[](),:=+-*/%<>_'\n\0é名 ", *"xwijknt0127", "//", "<=", "==", "->", "...", "1e9", "0.5", "sum",
    "max", "exp", " where ", " and ", " else ", "let ", "True", "inf", "float32",
    str(2**62), str(2**63),
]  # fmt: skip
EQUATIONS = [
    "y[i * j] = x[j, i] + w[j]",
    "y[i*n + j:3] = x[2 - j, (i + 1) % 4] where j < 2 else -1.5",
    "y[i] = sum[k](x[k, i + k - 1] * w[k]) where 0 <= i + k - 1 < n",
    "y[n - 1 - i] = max[j, k:2](exp(x[j, min(i // 2, k)]) / w[i])",
]
PATTERNS = ["t (i j:2)", "... _", "t n -> (n 1 t)", "t (i 2): float32, ... -> t i"]


def mutated(rng, text):
    parts = re.findall(r"\w+|.", text)
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(len(parts) + 1)
        new = rng.choice([[], [rng.choice(TOKENS)], parts[rng.randrange(len(parts) + 1) :][:4]])
        parts[place : place + rng.randint(0, 1)] = new
    return "".join(parts)


def test_the_parsers_survive_fuzzing():
    rng, accepted = random.Random(6), 0
    x, w = qm.asarray(numbered(3, 4)), qm.asarray(numbered(3))
    packed = x.named("t (i j)", j=2)
    readers = [x.named, packed.rename, packed.expect, packed.rearrange, x.rearrange, packed.sum]
    readers += [lambda text: qm.contract(text)(lambda x, w: x[:, :2])(x, w)]
    for _ in range(5000 * ROUNDS):
        text = mutated(rng, rng.choice(EQUATIONS))
        with contextlib.suppress(qm.RoleError, qm.ShapeError, qm.DTypeError):
            y = qm.let(text, x=x, **({"w": w} if "w[" in text else {}))
            accepted += 1
            if all(len(number) < 3 for number in re.findall(r"\d+", text)):
                _core._interpret(y)
        with contextlib.suppress(qm.RoleError, qm.ShapeError, qm.DTypeError):
            rng.choice(readers)(mutated(rng, rng.choice(PATTERNS)))
            accepted += 1
    assert accepted > 500 * ROUNDS


@pytest.mark.parametrize("depth", [201, 100000])
def test_deep_nesting_is_refused(depth):
    x = qm.ones(3)
    for text in ("(" * depth + "x[i]" + ")" * depth, "-" * depth + "x[i]", "x[i]" + "+1" * depth):
        with pytest.raises(qm.RoleError, match="nested more than 200 deep"):
            qm.let("y[i] = " + text, x=x)
    with pytest.raises(qm.RoleError, match="nested more than 200 deep"):
        x.named("(" * depth + "a" + ")" * depth)
    assert qm.let("y[i] = " + "(" * 190 + "x[i]" + ")" * 190, x=x).names == ("i",)


def test_an_index_that_doubles_at_each_step_is_refused():
    index = "i"
    for modulus in range(190, 130, -1):
        index = f"({index} * 7) % {modulus}"
    with pytest.raises(qm.RoleError, match="too large"):
        qm.let(f"y[i:1000] = x[{index}]", x=qm.ones(200))
