"""Draws the steps of a program."""

import contextlib
import math
import random

from random_programs import estimates
from random_programs.estimates import UnsuitableError, exact, moved, require, rounded
from random_programs.program import MOST_CELLS, Program

SMALL_SIZES = [0, *[1, 2, 3, 4, 5, 6, 7] * 4, 8, 9, 12, 16, 17]
#: Primes, and whole vectors and tiles, with their neighbours.
LARGE_SIZES = [1, 2, 3, 8, 13, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 97, 128, 129, 257, 300, 521]
#: Past a cache block, or enough to share a reduction among threads.
LONG_SIZES = [1031, 2048, 4099, 70_001]
DIM_LENGTHS = [(1, 2, 17, 40), (4, 33, 130)]
FLOATS = ["float32"] * 8 + ["float64", "float64", "float16"]
INTEGERS = ["int32"] * 3 + [
    "int64",
    "int64",
    "int8",
    "int16",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]


def generate(seed):
    return _Generator(seed).run()


def _factors(number):
    factors = []
    for prime in range(2, math.isqrt(number) + 1):
        while number % prime == 0:
            factors.append(prime)
            number //= prime
    return factors if number == 1 else [*factors, number]


class _Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choose = self.random.choice
        self.between = self.random.randint
        self.is_large = self.chance(0.25)
        self.program = Program(seed, self.choose(DIM_LENGTHS) if self.chance(0.12) else None)
        self.add = self.program.add

    def chance(self, probability):
        return self.random.random() < probability

    def run(self):
        steps = {
            self.reshape: 5,
            self.permute: 4,
            self.subscript: 5,
            self.pad: 3,
            self.flip: 2,
            self.broadcast: 1,
            self.roll: 1,
            self.repeat: 1,
            self.join: 1.5,
            self.gather: 1,
            self.scatter: 1,
            self.scan: 1,
            self.sort: 0.5,
            self.unary: 2,
            self.binary: 5,
            self.select: 1,
            self.cast: 1,
            self.assign: 2.5,
            self.reduce: 3,
            self.matmul: 2,
            self.normalize: 1,
            self.convolve: 1,
            self.attend: 1,
        }
        if self.is_large:
            steps |= {
                self.reduce: 5,
                self.matmul: 9,
                self.normalize: 4,
                self.convolve: 4,
                self.attend: 5,
            }
        chain = []
        length = self.between(2, 5 if self.is_large else 8)
        while len(chain) <= length:
            with contextlib.suppress(UnsuitableError):
                step = self.random.choices(list(steps), steps.values())[0]
                chain.append(step(chain[-1]) if chain else self.first_input())
        self.program.outputs = [chain[-1], *([self.choose(chain[1:-1])] * self.chance(0.15))]
        return self.program

    # Parts of steps.

    def size(self):
        return self.choose(LARGE_SIZES if self.is_large else SMALL_SIZES)

    def axis(self, x):
        require(x.shape)
        return self.random.randrange(len(x.shape))

    def axes(self, x):
        return tuple(k for k in range(len(x.shape)) if self.chance(0.5))

    def dtype(self):
        return self.choose(self.choose([FLOATS] * 6 + [INTEGERS] * 3 + [["bool"]] * 1))

    def scalar(self, dtype):
        if dtype == "bool":
            return self.chance(0.5)
        return self.between(-9, 9) / 4 if "float" in dtype else self.between(0, 9)

    def require_room(self, shape):
        largest = eval(str(tuple(shape)), {"n": (self.program.lengths or [0])[-1]})
        require(math.prod(largest) <= MOST_CELLS)

    def input(self, shape, dtype, bound=None):
        self.require_room(shape)
        extra = "" if bound is None else f", {bound}"
        return self.add(f"data({self.between(0, 9999)}, {tuple(shape)}, {dtype!r}{extra})")

    def first_input(self):
        rank = self.choose([1, 2, 2, 2, 3, 3, 4] if self.is_large else [0, 1, 1, 2, 2, 2, 3, 3, 4])
        shape = [self.size() for _ in range(rank)]
        if self.is_large and rank < 3 and self.chance(0.3):
            shape[self.random.randrange(rank)] = self.choose(LONG_SIZES)
        if self.program.dim:
            shape[:1] = [self.program.dim]
            self.random.shuffle(shape)
        return self.input(shape, self.dtype())

    def fresh(self, shape, dtype):
        """A new value of this shape: an input, perhaps seen through a view, or a range."""
        shape = list(shape)
        kind = self.random.random()
        if kind < 0.25 and len(shape) > 1:
            return self.move("{}.mT", self.input([*shape[:-2], shape[-1], shape[-2]], dtype))
        if kind < 0.35 and shape and all(isinstance(size, int) and size > 2 for size in shape[-2:]):
            widths = [(0, 0)] * len(shape[:-2]) + [(1, self.between(0, 1)) for _ in shape[-2:]]
            inner = [size - sum(pair) for size, pair in zip(shape, widths, strict=True)]
            return self.move(f"xp.pad({{}}, {widths})", self.input(inner, dtype))
        if kind < 0.45:
            self.require_room(shape)
            cells = f"xp.arange({math.prod(shape)}) % {self.choose([3, 7, 16])}"
            return self.add(f"({cells}).reshape({tuple(shape)}).astype({dtype!r})")
        return self.input(shape, dtype)

    def partner(self, x, dtype=None):
        """A value that broadcasts to x, and often shares its past."""
        dtype = dtype or x.dtype
        earlier = [
            other
            for other in self.program.variables.values()
            if other.dtype == dtype and str(other.shape) == str(x.shape)
        ]
        if earlier and self.chance(0.5):
            other = self.choose(earlier)
            return self.choose([self.flip, self.roll, lambda same: same])(other)
        shape = [1 if self.chance(0.3) else size for size in x.shape]
        return self.fresh(shape[self.between(0, len(shape)) * self.chance(0.3) :], dtype)

    def move(self, template, *operands):
        return self.add(template.format(*operands), moved, *operands)

    def slice(self, size):
        def edge():
            return (
                "" if self.chance(0.55) else self.between(-size - 1, size + 1) // self.between(1, 4)
            )

        step = self.choose(["", "", "", "", -1, 2, 3, -2, self.between(-7, 7) or 1])
        start, stop = edge(), edge()
        is_empty = not range(size)[slice(*(v if v != "" else None for v in (start, stop, step)))]
        return f"::{step}" if is_empty and self.chance(0.95) else f"{start}:{stop}:{step}"

    def key(self, x):
        parts = []
        for size in x.least:
            parts += ["None"] * self.chance(0.05)
            is_integer = size > 0 and self.chance(0.15)
            parts.append(str(self.between(-size, size - 1)) if is_integer else self.slice(size))
        return ", ".join(parts) or "..."

    def floating(self, x):
        return x if "float" in x.dtype else self.add(f"{x}.astype('float32')", exact, x)

    # Steps. Each takes the latest value and returns the next.

    def reshape(self, x):
        factors = [
            factor
            for size in x.shape
            for factor in (_factors(size) if isinstance(size, int) and size else [size])
        ]
        if self.chance(0.5):
            self.random.shuffle(factors)
        cuts = sorted(self.between(0, len(factors)) for _ in range(self.between(0, 3)))
        edges = zip([0, *cuts], [*cuts, len(factors)], strict=True)
        shape = [math.prod(factors[start:stop]) for start, stop in edges]
        if 0 not in x.least and self.chance(0.3):
            shape[self.random.randrange(len(shape))] = -1
        return self.move(f"{{}}.reshape({tuple(shape)})", x)

    def permute(self, x):
        axes = self.random.sample(range(len(x.shape)), len(x.shape))
        require(axes != sorted(axes))
        return self.move(f"xp.permute_dims({{}}, {axes})", x)

    def subscript(self, x):
        return self.move(f"{{}}[{self.key(x)}]", x)

    def pad(self, x):
        require(x.shape)
        widths = [tuple(self.choose([0, 0, 0, 1, 2, 3, 5]) for _ in "ab") for _ in x.shape]
        value = self.scalar(x.dtype) if self.chance(0.4) else 0
        return self.move(f"xp.pad({{}}, {widths}, constant_values={value})", x)

    def flip(self, x):
        return self.move(f"xp.flip({{}}, {self.axes(x)})", x)

    def broadcast(self, x):
        shape = [self.size() if str(size) == "1" else size for size in x.shape]
        shape = [self.between(1, 4)] * self.chance(0.6) + shape
        self.require_room(shape)
        return self.move(f"xp.broadcast_to({{}}, {tuple(shape)})", x)

    def roll(self, x):
        axis = None if self.chance(0.2) else self.axis(x)
        return self.move(f"xp.roll({{}}, {self.between(-9, 9)}, axis={axis})", x)

    def repeat(self, x):
        if self.chance(0.5):
            return self.move(f"xp.repeat({{}}, {self.between(2, 4)}, axis={self.axis(x)})", x)
        return self.move(f"xp.tile({{}}, ({self.between(1, 3)}, {self.between(1, 3)}))", x)

    def join(self, x):
        axis = self.axis(x)
        name = self.choose(["concat", "concat", "stack"])
        parts = [x]
        for _ in range(self.between(1, 2)):
            shape = list(x.shape)
            if name == "concat":
                shape[axis] = self.size()
            parts.append(self.fresh(shape, x.dtype) if self.chance(0.6) else self.flip(x))
        self.random.shuffle(parts)
        return self.move(f"xp.{name}([{', '.join(['{}'] * len(parts))}], axis={axis})", *parts)

    def gather(self, x):
        axis = self.axis(x)
        require(x.least[axis])
        name = self.choose(["take", "take_along_axis"])
        shape = [self.size(), 2][: self.between(0, 2)]
        if name == "take_along_axis":
            shape = [self.size() if k == axis else size for k, size in enumerate(x.shape)]
        indices = self.input(shape, self.choose(["int32", "int64"]), x.least[axis])
        self.require_room([*x.shape[:axis], *shape, *x.shape[axis + 1 :]] * (name == "take"))
        return self.move(f"xp.{name}({{}}, {indices}, axis={axis})", x)

    def scatter(self, x):
        axis = self.axis(x)
        require(x.least[axis])
        key = ":, " * axis + str(self.input([self.size()], "int64", x.least[axis]))
        values = self.partner(self.move(f"{{}}[{key}]", x))
        return self.move(f"assign({{}}, at[{key}], {{}})", x, values)

    def scan(self, x):
        axis = self.axis(x)
        return self.add(f"xp.cumsum({x}, axis={axis})", estimates.summed(x.most[axis]), x)

    def sort(self, x):
        name = self.choose(["sort", "argsort"])
        return self.add(f"xp.{name}({x}, axis={self.axis(x)}, stable=True)", exact, x)

    def assign(self, x):
        key = self.key(x)
        target = self.move(f"{{}}[{key}]", x)
        if self.chance(0.25):
            return self.move(f"assign({{}}, at[{key}], {self.scalar(x.dtype)})", x)
        values = self.binary(target) if self.chance(0.4) else self.partner(target)
        require(values.dtype == x.dtype)
        return self.move(f"assign({{}}, at[{key}], {{}})", x, values)

    def unary(self, x):
        if "float" not in x.dtype:
            name = self.choose(["bitwise_invert", "abs", "logical_not"])
            return self.add(f"xp.{name}({x})", exact, x)
        names, rule = self.choose(
            [
                (["negative", "abs"], rounded),
                (["floor", "ceil", "round", "trunc", "sign"], exact),
                (["exp", "tanh", "sin", "cos", "expm1"], estimates.function),
                (["sqrt", "log1p"], estimates.function),
            ]
        )
        x = self.add(f"abs({x})", rounded, x) if "sqrt" in names else x
        return self.add(f"xp.{self.choose(names)}({x})", rule, x)

    def binary(self, x):
        forms = [("xp.maximum({}, {})", rounded), ("xp.minimum({}, {})", rounded)]
        forms += [(f"{{}} {self.choose(['<', '<=', '==', '!=', '>'])} {{}}", exact)]
        if "float" not in x.dtype:
            forms += [(f"{{}} {symbol} {{}}", exact) for symbol in "&|^"]
        if x.dtype != "bool":
            forms += [
                ("{} + {}", rounded),
                ("{} - {}", rounded),
                ("{} * {}", estimates.product),
            ] * 3
            forms += [("{} // {}", exact), ("{} % {}", exact)]
        if "float" in x.dtype:
            forms += [("{} / {}", estimates.quotient)] * 2
        if "int" in x.dtype:
            forms += [("{} << {}", exact), ("{} >> {}", exact)]
        template, rule = self.choose(forms)
        if self.chance(0.3):
            return self.add(template.format(x, self.scalar(x.dtype)), rule, x)
        operands = [x, self.partner(x)]
        self.random.shuffle(operands)
        return self.add(template.format(*operands), rule, *operands)

    def select(self, x):
        if len(x.shape) > 1 and self.chance(0.4):
            name = self.choose(["tril", "triu"])
            return self.move(f"xp.{name}({{}}, k={self.between(-2, 2)})", x)
        condition = self.partner(x, "bool")
        return self.move(f"xp.where({condition}, {{}}, {{}})", x, self.partner(x))

    def cast(self, x):
        dtype = self.dtype()
        if "float" in x.dtype and "int" in dtype:  # NumPy leaves the rest undefined.
            x = self.add(f"xp.clip({x}, {0 if 'u' in dtype else -100}, 100)", exact, x)
        return self.add(f"{x}.astype({dtype!r})", rounded, x)

    def reduction(self, name, x, axes, keepdims):
        text = f"xp.{name}({x}, axis={axes}, keepdims={keepdims})"
        if name not in ("sum", "mean"):
            return self.add(text, rounded if name in ("max", "min") else exact, x)
        terms = math.prod(x.most if axes is None else [x.most[axis] for axis in axes])
        require(name == "sum" or 0 not in x.least)
        return self.add(text, estimates.summed(terms, may_be_exact=name == "sum"), x)

    def reduce(self, x):
        names = ["sum"] * 5 + ["max", "max", "min", "argmax", "argmin"]
        name = self.choose(names + (["mean"] * 2 if "float" in x.dtype else ["prod", "any", "all"]))
        axes = self.axis(x) if "arg" in name else self.axes(x) or (self.axis(x),)
        return self.reduction(name, x, None if self.chance(0.1) else axes, self.chance(0.5))

    def normalize(self, x):
        """Reductions whose results are used beside what they reduced."""
        x = self.floating(x)
        axes = self.choose([(-1,), (-1,), (self.axis(x),), self.axes(x)])
        is_softmax = self.chance(0.6)
        middle = self.reduction("max" if is_softmax else "mean", x, axes, True)
        x = self.add(f"{x} - {middle}", rounded, x, middle)
        if self.chance(0.2):
            return x
        if is_softmax:
            x = self.add(f"xp.exp({x})", estimates.function, x)
            scale = self.reduction("sum", x, axes, True)
        else:
            scale = self.reduction("mean", self.add(f"{x} * {x}", estimates.product, x), axes, True)
            scale = self.add(f"xp.sqrt({scale} + 0.25)", estimates.function, scale)
        return self.add(f"{x} / {scale}", estimates.quotient, x, scale)

    def matmul(self, x):
        require(x.shape)
        is_left = self.chance(0.7)
        inner = -1 if is_left else -len(x.shape[-2:])
        batch = [1 if self.chance(0.2) else size for size in x.shape[:-2]] * self.chance(0.5)
        if len(x.shape) > 1 and self.chance(0.15):
            other = self.move("{}.mT", x)
        elif self.chance(0.15):
            other = self.fresh([x.shape[inner]], x.dtype)
        else:
            matrix = [x.shape[inner], self.size()]
            other = self.fresh(batch + (matrix if is_left else matrix[::-1]), x.dtype)
        outer = other.most[-1 if is_left else -2] if len(other.most) > 1 else 1
        require(math.prod(x.most) * outer <= 100 * MOST_CELLS)
        operands = [x, other] if is_left else [other, x]
        return self.add("{} @ {}".format(*operands), estimates.summed(x.most[inner]), *operands)

    def convolve(self, x):
        require(1 < len(x.shape) < 5 and x.dtype != "bool")
        x = self.move(f"{{}}[{'None, ' * (4 - len(x.shape))}...]", x)
        require(isinstance(x.shape[1], int) and x.shape[1] > 0)
        groups = self.choose([1, 1, 1, x.shape[1], *_factors(x.shape[1])])
        filters = groups * (self.size() if groups == 1 else self.between(1, 3))
        taps = [x.shape[1] // groups, self.between(1, 3), self.between(1, 3)]
        require(math.prod(x.most) * filters <= 10 * MOST_CELLS)
        weight = self.fresh([filters, *taps], x.dtype)
        options = ", ".join(
            f"{name}=({self.choose(values)}, {self.choose(values)})"
            for name, values in [
                ("stride", [1, 1, 2]),
                ("padding", [0, 1, 2]),
                ("dilation", [1, 1, 2]),
            ]
        )
        text = f"xp.nn.conv2d({x}, {weight}, {options}, groups={groups})"
        return self.add(text, estimates.summed(math.prod(taps)), x, weight)

    def attend(self, x):
        require(len(x.shape) > 1 and "float" in x.dtype)
        keys = x.shape[-2] if self.chance(0.6) else self.size()
        self.require_room([*x.shape[:-1], keys])
        key = self.fresh([*x.shape[:-2], keys, x.shape[-1]], x.dtype)
        value = self.fresh([*x.shape[:-2], keys, self.size()], x.dtype)
        mask = self.input([x.shape[-2], keys], "bool") if self.chance(0.2) else None
        arguments = f"{x}, {key}, {value}, {mask}, is_causal={self.chance(0.6)}"
        text = f"xp.nn.scaled_dot_product_attention({arguments})"
        return self.add(text, estimates.attended, x, key, value)
