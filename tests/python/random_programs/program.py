"""A program as it grows: its lines, and NumPy's estimate of each variable."""

import re
from dataclasses import dataclass

import numpy as np
import reference

import quorem as qm
from random_programs import estimates
from random_programs.estimates import Estimate, UnsuitableError, require

MOST_CELLS = 300_000


def data(seed, shape, dtype, bound=None):
    """An input. Most floats are quarters, whose sums are exact. With a bound, indices."""
    generator = np.random.default_rng(seed)
    if bound is not None:
        return generator.integers(0 if "u" in dtype else -bound, bound, shape).astype(dtype)
    if dtype == "bool":
        return np.asarray(generator.random(shape) < 0.5)
    if "int" in dtype:
        limit = 2**62 if seed % 4 == 0 else 100
        return generator.integers(-limit, limit, shape).astype(dtype)
    if seed % 4 == 0:
        return generator.standard_normal(shape).astype(dtype)
    return np.asarray(generator.integers(-24, 25, shape) / 4).astype(dtype)


def assign(x, key, values):
    """A copy of x, written to."""
    x = qm.asarray(x) if isinstance(x, qm.Tensor) else np.array(x)
    x[key] = values
    return x


def evaluate(text, xp, n, variables):
    names = {"xp": xp, "n": n, "data": data, "assign": assign, "at": np.s_}
    return eval(text, names | variables)


@dataclass
class Variable:
    name: str
    text: str
    #: Integers and, with a Dim, expressions.
    shape: tuple
    #: One for each length that the Dim is tried at.
    estimates: list[Estimate]

    def __str__(self):
        return self.name

    @property
    def dtype(self):
        return self.estimates[0].value.dtype.name

    @property
    def least(self):
        return self.estimates[0].value.shape

    @property
    def most(self):
        return self.estimates[-1].value.shape


class Program:
    def __init__(self, seed, lengths=None):
        """`lengths` are the rising values at which the Dim `n` is tried, from bound to bound."""
        self.seed = seed
        self.lengths = lengths
        self.dim = qm.Dim("n", lengths[0], lengths[-1]) if lengths else None
        self.variables = {}
        self.outputs = []
        self._symbolic = {}

    def add(self, text, rule=estimates.exact, *operands):
        """Raises UnsuitableError, and adds nothing, if NumPy refuses the step."""
        operands = list({operand.name: operand for operand in operands}.values())
        found = [self._estimate(text, rule, operands, k) for k in range(len(self.lengths or [0]))]
        name = f"v{len(self.variables)}"
        shape = self._symbolic_shape(name, text) if self.dim else found[0].value.shape
        self.variables[name] = Variable(name, text, shape, found)
        return self.variables[name]

    def _estimate(self, text, rule, operands, world):
        known = {name: v.estimates[world].value for name, v in self.variables.items()}
        n = self.lengths and self.lengths[world]

        def compute(*arrays):
            given = {operand.name: x for operand, x in zip(operands, arrays, strict=True)}
            result = np.asarray(evaluate(text, reference, n, known | given))
            require(result.size <= MOST_CELLS and result.ndim <= 6)
            return result

        try:
            with np.errstate(all="ignore"):
                estimate = rule(compute, *(operand.estimates[world] for operand in operands))
        except (ValueError, IndexError) as error:
            raise UnsuitableError from error
        estimates.check_sharp(estimate)
        return Estimate(*map(np.asarray, estimate))

    def _symbolic_shape(self, name, text):
        """Quorem may refuse what it cannot prove for the Dim's whole range."""
        stand_ins = {"data": lambda _seed, shape, dtype, _bound=None: qm.zeros(shape, dtype)}
        try:
            tensor = evaluate(text, qm, self.dim, self._symbolic | stand_ins)
        except (qm.ShapeError, IndexError) as error:
            raise UnsuitableError from error
        require(not re.search("min|max", str(tensor.shape)))
        self._symbolic[name] = tensor
        return tensor.shape

    def needed_by(self, outputs):
        needed = {output.name for output in outputs}
        for variable in reversed(self.variables.values()):
            if variable.name in needed:
                needed.update(re.findall(r"\bv\d+", variable.text))
        return [variable for variable in self.variables.values() if variable.name in needed]

    def text(self, outputs):
        lines = [f"{variable} = {variable.text}" for variable in self.needed_by(outputs)]
        if self.dim:
            lines.insert(0, f"# jitted, for n in {self.lengths}")
        return "\n".join([*lines, "realize " + ", ".join(map(str, outputs))])
