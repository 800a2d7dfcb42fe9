"""Expressions against Python's own reading of their text, and against a C compiler's."""

import ast
import ctypes
import itertools
import operator
import random
import subprocess

import pytest

from quorem import symbolic

RANGES = {"i": range(-4, 6), "j": range(4), "d": range(-2, 3)}
VARIABLES = [symbolic.variable(name, values[0], values[-1]) for name, values in RANGES.items()]
POINTS = [dict(zip(RANGES, point, strict=True)) for point in itertools.product(*RANGES.values())]


def random_integer(rng, depth):
    if depth == 0:
        return rng.choice(["i", "i", "j", "d", str(rng.randint(-9, 30))])
    a, b = random_integer(rng, depth - 1), random_integer(rng, rng.randrange(depth))
    divisor = rng.choice(["2", "3", "4", "8", "-3", "(j + 1)", "(2*d + 1)"])
    forms = [f"{a} + {b}", f"{a} - {b}", f"{a}*{b}", f"-{a}", f"min({a}, {b})", f"max({a}, {b})"]
    forms += [f"{a} // {divisor}", f"{a} % {divisor}", f"{a} // d if d != 0 else {b}"]
    forms += [f"{a} if {random_condition(rng, depth - 1)} else {b}"]
    return f"({rng.choice(forms)})"


def random_condition(rng, depth):
    if depth == 0 or rng.random() < 0.5:
        relation = rng.choice(["<", "<=", ">", ">=", "==", "!="])
        return f"({random_integer(rng, depth)} {relation} {random_integer(rng, 0)})"
    a, b = random_condition(rng, depth - 1), random_condition(rng, depth - 1)
    return rng.choice([f"({a} and {b})", f"({a} or {b})", f"(not {a})"])


def random_texts(count):
    rng = random.Random(1)
    return [(random_integer, random_condition)[k % 2](rng, 3) for k in range(count)]


def python_values(text):
    function = eval(f"lambda i, j, d: {text}")
    return [function(**point) for point in POINTS]


def python_cost(text):
    """The divisions and operators of Python's own syntax tree."""
    operators, divisions = {}, set()
    for node in ast.walk(ast.parse(text, mode="eval")):
        match node:
            case ast.BinOp(left, op, right):
                operators[ast.dump(node)] = 1
                if isinstance(op, ast.FloorDiv | ast.Mod):
                    divisions.add((ast.dump(left), ast.dump(right)))
            case ast.UnaryOp(_, operand) if not isinstance(operand, ast.Constant):
                operators[ast.dump(node)] = 1
            case ast.IfExp():
                operators[ast.dump(node)] = 1
            case ast.Compare(_, ops):
                operators[ast.dump(node)] = 2 * len(ops) - 1
            case ast.BoolOp(_, parts) | ast.Call(_, parts):
                operators[ast.dump(node)] = len(parts) - 1
    return len(divisions), sum(operators.values())


def test_a_result_has_the_same_values_and_is_never_larger():
    smaller = 0
    for text in random_texts(200):
        expression = symbolic.parse(text, *VARIABLES)
        result = symbolic.simplify(expression)
        truth = python_values(text)
        assert python_values(result) == truth, text
        before, after = python_cost(text), python_cost(str(result))
        assert after[0] <= before[0], text
        assert after[1] <= before[1], text
        smaller += after < before
        assert symbolic.simplify(result) == result, text
        if isinstance(expression, symbolic.Index):
            lower, upper = symbolic.bounds(expression)
            assert lower <= min(truth) <= max(truth) <= upper
    assert smaller > 100


OPERATORS = {
    "+": operator.add,
    "-": lambda *x: x[0] - x[1] if len(x) == 2 else -x[0],
    "*": operator.mul,
    "//": lambda x, y: x // y if y else 0,
    "%": lambda x, y: x % y if y else x,
    "min": min,
    "max": max,
    "if": lambda x, test, y: x if test else y,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
    "True": lambda: True,
    "False": lambda: False,
}


def walk(expression, point):
    if expression.op == "constant":
        return expression.value
    if expression.op == "variable":
        return point[expression.name]
    return OPERATORS[expression.op](*(walk(part, point) for part in expression.operands))


def test_walking_and_evaluating_agree_with_python():
    for text in random_texts(60):
        written = symbolic.parse(text, *VARIABLES)
        for expression in (written, symbolic.substitute(written)):
            for point, truth in list(zip(POINTS, python_values(text), strict=True))[::37]:
                assert walk(expression, point) == truth, text
                value = symbolic.evaluate(expression, point)
                assert (value, type(value)) == (truth, type(truth)), text


def test_c_has_the_same_values(tmp_path):
    texts = [*random_texts(80), "(100000 if i < 0 else 3)*100000 + j + d", "i // d + i % d + j"]
    source = ""
    for number, text in enumerate(texts):
        expression = symbolic.parse(text, *VARIABLES)
        names = ", ".join(sorted(symbolic.variables(expression)))
        source += symbolic.to_c(expression, function=f"parts{number}")
        source += f"""void both{number}(long long i, long long j, long long d, long long* out) {{
            out[0] = {symbolic.to_c(expression)}; out[1] = parts{number}({names}); }}\n"""
    library = tmp_path / "all.so"
    command = ["cc", "-xc", "-shared", "-fPIC", "-w", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    compiled, out = ctypes.CDLL(str(library)), (ctypes.c_longlong * 2)()
    texts[-1] = "(i // d + i % d if d else i) + j"
    for number, text in enumerate(texts):
        for point, truth in zip(POINTS, python_values(text), strict=True):
            compiled[f"both{number}"](*map(ctypes.c_longlong, point.values()), out)
            assert list(out) == [truth, truth], (text, point)


def test_functions_and_operators_build_what_the_text_does():
    i, j, d = VARIABLES
    for built, text in [
        (symbolic.minimum(i, j, 2), "min(i, j, 2)"),
        (symbolic.maximum(i, "i*i"), "max(i, i*i)"),
        (symbolic.select((i < j) | ~(d >= 0), i // -3, 7), "i // -3 if i < j or d < 0 else 7"),
        (symbolic.equal(i, j) | symbolic.not_equal(i % 3, d), "i == j or i % 3 != d"),
        (i % (2 * d + 1), "i % (2*d + 1)"),
    ]:
        assert python_values(built) == python_values(text)


def test_substitution_is_simultaneous_and_lets_a_divisor_change_its_sign():
    i, j, _ = VARIABLES
    assert symbolic.substitute(2 * i + j, {i: j, "j": i}) == 2 * j + i
    assert symbolic.substitute(i < j, i="j + 1") == symbolic.parse("False")
    assert symbolic.evaluate(symbolic.substitute(7 // (j + 1), j=i), i=-3) == -4
    assert symbolic.bounds(symbolic.substitute(7 // (j + 1), j=i)) == (-7, 7)


def test_mistakes_are_refused_by_name():
    i, j, _ = VARIABLES
    with pytest.raises(ValueError, match="no value was given for j"):
        symbolic.evaluate(i + j, i=1)
    with pytest.raises(TypeError, match="expected a variable or its name"):
        symbolic.substitute(i + j, {i + 1: 2})
    with pytest.raises(TypeError, match="select: expected a condition"):
        symbolic.select(i, 1, 2)
    with pytest.raises(TypeError, match="minimum: expected an integer"):
        symbolic.minimum(i, i < 2)
    with pytest.raises(ValueError, match="'int' cannot be a name in C"):
        symbolic.to_c("int + 1")
