"""Seeded programs large enough to reach the schedules' tiles, tails, packing and peeling.

Inputs are small whole numbers wherever the program only adds and multiplies. Results are then exact
in any order of summation, so one wrong cell fails. Run as a script, with a first seed and a count.
"""

import random
import sys

import numpy as np
import reference
from support import assert_matches

import quorem as qm

SIZES = [1, 2, 3, 5, 7, 8, 13, 16, 17, 31, 33, 48, 63, 64, 65, 97, 130]
LONG = [257, 1025, 2053, 4099]
NUMBERS = [np.float32] * 5 + [np.float64, np.int32, np.int8]


class Draw(random.Random):
    def whole(self, shape, dtype=np.float32):
        return np.random.default_rng(self.getrandbits(32)).integers(-3, 4, shape).astype(dtype)

    def real(self, shape):
        return np.random.default_rng(self.getrandbits(32)).standard_normal(shape, np.float32)

    def shape(self, rank, most, sizes=SIZES + LONG):
        while True:
            shape = self.choices(sizes, k=rank)
            if most / 40 < np.prod(shape, dtype=float) <= most:
                return shape

    def view(self, rows, columns):
        """The shape of a matrix, and text that makes one of `rows` by `columns` from it."""
        return self.choice(
            [
                ((rows, columns), "{}"),
                ((rows, columns), "{}"),
                ((columns, rows), "{}.mT"),
                ((columns, rows), "{}.mT"),
                ((rows + 2, 2 * columns), "{}[..., 1:-1, ::2]"),
                ((rows, columns), "xp.flip({}, -1)"),
                ((rows, columns), "xp.roll({}, 3, -1)"),
                ((rows, columns), "({} - 1)"),
                ((rows, columns), "xp.concat([{0}[..., 1:], {0}[..., :1]], axis=-1)"),
            ]
        )


def matmul(draw):
    rows, depth, columns = draw.shape(3, 4e6)
    dtype = draw.choice(NUMBERS)
    batch = draw.choice([(), (), (2,), (3, 1)])
    (left, a), (right, b) = draw.view(rows, depth), draw.view(depth, columns)
    product = f"({a.format('a')} @ {b.format('b')})"
    ending = draw.choice(
        [
            "{}",
            "xp.maximum({} + c, 0)",
            "{}.mT",
            "{}.reshape(-1)",
            "{}[..., ::-1, :] * 2",
            "xp.sum({}, axis=-1, dtype=c.dtype)",
            "xp.concat([{0}, {0} + 1], axis=-2)",
        ]
    )
    return ending.format(product), {
        "a": draw.whole(batch + left, dtype),
        "b": draw.whole(draw.choice([(), batch]) + right, dtype),
        "c": draw.whole(columns, dtype),
    }


def convolution(draw):
    groups = draw.choice([1, 1, 1, 2, 5])
    channels, filters = (draw.choice([1, 3, 8, 17, 40, 130]) for _ in range(2))
    kernel = [draw.choice([1, 2, 3, 3, 5]) for _ in range(2)]
    image = [draw.choice([9, 14, 17, 35, 70]) for _ in range(2)]
    stride, dilation = ([draw.choice([1, 1, most]) for _ in range(2)] for most in (2, 2))
    padding = [draw.choice([0, 1, 1, 3]) for _ in range(2)]
    if groups > 1:
        channels, filters = min(channels, 8), min(filters, 17)
    return f"nn.conv2d(x, w, None, {stride}, {padding}, {dilation}, {groups})", {
        "x": draw.whole((draw.choice([1, 2]), groups * channels, *image)),
        "w": draw.whole((groups * filters, channels, *kernel)),
    }


def attention(draw):
    heads, time = draw.choice([1, 3]), draw.choice([5, 33, 64, 150, 1100])
    features = draw.choice([8, 17] if time > 1000 else [8, 17, 64, 80])
    causal = draw.random() < 0.6
    queries = time if causal else draw.choice([1, 20, 70])
    return f"nn.scaled_dot_product_attention(q, k, v, is_causal={causal})", {
        "q": draw.real((heads, queries, features)),
        "k": draw.real((heads, time, features)),
        "v": draw.real((heads, time, draw.choice([features, 5]))),
    }


def reduction(draw):
    shape = draw.shape(draw.randint(1, 4), 1.5e6, [*SIZES, *LONG, 70001, 600011])
    axes = tuple(draw.sample(range(len(shape)), draw.randint(1, len(shape))))
    widths = [(draw.choice([0, 1, 20]), draw.choice([0, 2])) for _ in shape]
    widths = [width if size > 30 else (0, 0) for width, size in zip(widths, shape, strict=True)]
    term = draw.choice(["x", "x", "x * y", "xp.flip(x, -1) + y", f"xp.pad(x, {widths})"])
    function = draw.choice(["xp.sum({}, axis={}, dtype=x.dtype)"] * 2 + ["xp.max({}, axis={})"])
    dtype = draw.choice(NUMBERS)
    x = draw.whole(shape, dtype)
    if "max" in function:
        x = np.random.default_rng(0).permutation(x.size).reshape(shape).astype(dtype)
    return function.format(term, axes), {"x": x, "y": draw.whole(shape[-1], dtype)}


def movement(draw):
    shape = draw.shape(draw.randint(2, 5), 4e5)
    order = draw.sample(range(len(shape)), len(shape))
    text = f"xp.permute_dims(x, {order})"
    for _ in range(draw.randint(0, 2)):
        widths = [(0, 0)] * (len(shape) - 2) + [(draw.randint(0, 2), 1), (draw.randint(0, 19), 1)]
        text = draw.choice(
            [
                f"xp.pad({text}, {widths})",
                f"xp.roll({text}, {draw.randint(-20, 20)}, {draw.choice([-1, -2])})",
                f"{text}[..., ::{draw.choice([-1, 2, 3, -2])}]",
                f"xp.repeat({text}, {draw.randint(2, 3)}, axis=-1)",
                f"(lambda y: xp.concat([y, y + y], axis={draw.choice([0, -1])}))({text})",
                f"(lambda y: y + xp.flip(y, -1))({text})",
            ]
        )
    dtype = draw.choice([*NUMBERS, np.int16, np.int64])
    return text, {"x": np.arange(np.prod(shape)).reshape(shape).astype(dtype)}


def rows(draw):
    shape = draw.shape(draw.randint(2, 3), 4e5)
    axis = draw.randrange(len(shape))
    source = draw.choice(["x", "x", "xp.moveaxis(x, 0, -1)", "(x + y)"])
    text = draw.choice(
        [
            f"nn.softmax({source}, {axis})",
            f"(lambda z: z - xp.mean(z, axis={axis}, keepdims=True))({source})",
            f"xp.sum(xp.exp(x - xp.max(x, axis={axis}, keepdims=True)), axis={axis})",
            f"xp.moveaxis(nn.softmax({source}, {axis}), 0, -1) + 1",
        ]
    )
    return text, {"x": draw.real(shape), "y": draw.real(shape[-1])}


FAMILIES = [matmul, convolution, attention, reduction, movement, rows]


def check(family, seed):
    """With fixed sizes, and for one seed in three with a size that is symbolic."""
    draw = Draw(f"{family.__name__} {seed}")
    text, arrays = family(draw)
    label = (
        f"{family.__name__} {seed}: {text} { {n: (a.shape, a.dtype) for n, a in arrays.items()} }"
    )
    expected = eval(text, {"xp": np, "nn": reference.nn, **arrays})

    def function(*tensors):
        return eval(text, {"xp": qm, "nn": qm.nn, **dict(zip(arrays, tensors, strict=True))})

    inexact = family in (attention, rows)
    shapes = None
    if seed % 3 == 2 and family is not convolution and not any(word in text for word in FIXED):
        size = draw.choice(next(iter(arrays.values())).shape)
        length = qm.Dim("n", 2, 2 * size)
        shapes = [[length if n == size > 1 else n for n in a.shape] for a in arrays.values()]
    found = qm.jit(function, shapes=shapes)(*map(qm.asarray, arrays.values()))
    dtype = next(iter(arrays.values())).dtype
    assert_matches(found, np.asarray(expected).astype(dtype), label, tolerance=1e-5 * inexact)


# These tie one size to another, which a single Dim would not follow.
FIXED = ["::", "roll"]

if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    for seed in range(first, first + count):
        for family in FAMILIES:
            check(family, seed)
    print(f"{count * len(FAMILIES)} programs match")
