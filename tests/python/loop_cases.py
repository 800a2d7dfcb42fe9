"""Programs with control flow. Each takes `lax`, Quorem or `unrolled`, and an array namespace."""

from types import SimpleNamespace

import numpy as np
import optree
from support import normal


def unrolled(xp):
    """The same four functions as Python loops."""

    def scan(f, init, xs=None, length=None, reverse=False):
        carry, ys = init, []
        steps = range(length if xs is None else optree.tree_leaves(xs)[0].shape[0])
        for t in reversed(steps) if reverse else steps:
            carry, y = f(carry, optree.tree_map(lambda x, t=t: x[t], xs))
            ys.append(y)
        rows = reversed(ys) if reverse else ys
        return carry, optree.tree_map(lambda *each: xp.stack(each), *rows)

    def while_loop(cond_fun, body_fun, value):
        while cond_fun(value):
            value = body_fun(value)
        return value

    def fori_loop(lower, upper, body_fun, value):
        for i in range(int(lower), int(upper)):
            value = body_fun(xp.asarray(i), value)
        return value

    def cond(pred, true_fun, false_fun, *operands):
        return (true_fun if pred else false_fun)(*operands)

    return SimpleNamespace(scan=scan, while_loop=while_loop, fori_loop=fori_loop, cond=cond)


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def moving_average(lax, xp, h, xs, rate):
    return lax.scan(lambda h, x: (h + rate * (x - h), h * x), h, xs)


def backwards(lax, xp, h, xs):
    def step(carry, pair):
        (h, clock), (x, first) = carry, pair
        return (xp.tanh(h * x + clock), clock + first), {"h": h, "clock": clock}

    return lax.scan(step, (h, h[0, 0]), (xs, xs[:, 0, 0]), reverse=True)


def recurrent(lax, xp, w, h, xs):
    def step(h, x):
        h = xp.tanh(h @ (w * 0.3).T + x)
        return h, (h, h.sum(axis=1))

    return lax.scan(step, h, xp.permute_dims(xs, (1, 0, 2)))


def rotated_carries(lax, xp, a, b, c):
    step = lambda s, _: ((s[1], s[2], s[0][::-1], s[3], a), s[0])  # noqa: E731
    return lax.scan(step, (a, b, c, c, c), length=5)


def shared_arrays(lax, xp, x):
    flat = xp.reshape(x, (-1,))
    step = lambda s, row: ((s[0] * 0.5 + x * row.sum(), s[0]), flat[::2] * s[1][0, 1])  # noqa: E731
    return lax.scan(step, (x, x), x), x


def stencil(lax, xp, u):
    def step(_, u):
        return u + 0.2 * (xp.roll(u, 1) - 2 * u + xp.roll(u, -1))

    return lax.fori_loop(3, 10, step, u)


def indexed(lax, xp, x, table):
    def step(i, x):
        return assigned(x, i, x[i - 1] * table[i % 3] + xp.astype(i, x.dtype))

    return lax.fori_loop(1, 6, step, x)


def broadcast_rows(lax, xp, rates, a, u):
    decays = xp.exp(-(rates[:, :, None] ** 2) * a**2)
    step = lambda h, x: (x[0] * h + x[1][:, None], (h * a).sum(axis=1))  # noqa: E731
    return lax.scan(step, a * 0, (decays, u))


def nested(lax, xp, w, xs):
    def outer(h, x):
        total, partial = lax.scan(lambda s, row: (s * 0.5 + (row * h).sum(), s), x[0], w)
        return xp.sin(partial * x + total), total

    return lax.scan(outer, w[0], xs)


def branches(lax, xp, w, xs):
    def step(h, x):
        grown = lambda v: (xp.sin(v @ w) + x, v)  # noqa: E731
        h, y = lax.cond(x[0] > 0, grown, lambda v: (v, x * 2), h)
        return h, y

    return lax.scan(step, xs[0], xs)


def loop_in_a_branch(lax, xp, x, flags):
    def looping():
        last = lax.fori_loop(0, 3, lambda _, v: xp.cos(v[::-1]) * x, x)
        return last, last

    return [lax.cond(flags[k] > flags[1 - k], looping, lambda: (x, x + 1)) for k in (0, 1)]


def loops_in_turn(lax, xp, x):
    first = lax.fori_loop(0, 3, lambda _, v: xp.sin(v[::-1]), x * 2)
    second = lax.fori_loop(0, 2, lambda _, v: v[::-1] * first, first + x)
    return lax.fori_loop(0, 5, lambda _, v: v[::-1] + second, second), first.sum()


def newton(lax, xp, x):
    def step(state):
        root, steps = state
        return (root + (x * x + 1) / root) / 2, steps + 1

    unsettled = lambda state: xp.max(xp.abs(state[0] ** 2 - x * x - 1)) > 1e-3  # noqa: E731
    return lax.while_loop(unsettled, step, (x * 0 + 40, xp.asarray(0)))


def collatz(lax, xp, starts):
    def steps_from(total, start):
        def step(state):
            n, count = state
            return lax.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

        count = lax.while_loop(lambda state: state[0] != 1, step, (start, start * 0))[1]
        return total + count, count

    return lax.scan(steps_from, starts[0] * 0, starts)


def bounded_by_tensors(lax, xp, bounds, x):
    step = lambda i, total: total * 0.5 + x[i]  # noqa: E731
    return [lax.fori_loop(bounds[k], bounds[1 - k], step, x[0]) for k in (0, 1)]


def every_dtype(lax, xp, flags, bytes_, halves):
    def step(carry, x):
        odd, total, largest = carry
        carry = odd ^ x[0], total * 3 + x[1], xp.maximum(largest, x[2])
        return carry, carry

    return lax.scan(step, (flags[0], bytes_[0], halves[0]), (flags, bytes_, halves))


def pointer_chase(lax, xp, links):
    return lax.scan(lambda at, row: (row[at], at), links[0, 0], links, reverse=True)


def small_system(lax, xp, m, y, drive):
    def step(carry, x):
        y, spread = carry
        y = xp.stack([y[1], x - y[0] * y[2], xp.max(spread @ y)]) * 0.5
        return (y, xp.tanh(m @ spread.T)), (y[:2], y.sum())

    return lax.scan(step, (y, m), drive)


def last_rows(lax, xp, h, xs):
    step = lambda h, x: (xp.sin(h[::-1] + x),) * 2  # noqa: E731
    ahead, back = (lax.scan(step, h, xs, reverse=reverse)[1] for reverse in (False, True))
    return ahead.T[2:, -1], back[0], lax.scan(step, h, -xs, reverse=True)[1][-1]


def counted_while(lax, xp, x):
    step = lambda state: (state[0] + 1, xp.cos(state[1]) + x)  # noqa: E731
    return lax.while_loop(lambda state: state[0] < 70, step, (xp.asarray(0), x))


def doubles(*shapes):
    return [normal(*shape, dtype=np.float64, seed=seed) for seed, shape in enumerate(shapes)]


#: Each with its arguments.
DIFFERENTIABLE = {
    moving_average: doubles((37,), (9, 37), ()),
    backwards: doubles((3, 5), (4, 3, 5)),
    recurrent: doubles((5, 5), (4, 5), (4, 6, 5)),
    rotated_carries: doubles((17,), (17,), (17,)),
    shared_arrays: doubles((5, 4)),
    stencil: doubles((19,)),
    indexed: doubles((7, 3), (3, 3)),
    broadcast_rows: doubles((5, 3), (3, 7), (5, 3)),
    nested: doubles((4, 4), (3, 4)),
    branches: doubles((3, 3), (8, 3)),
    loop_in_a_branch: doubles((17,), (2,)),
    loops_in_turn: doubles((18,)),
    small_system: doubles((3, 3), (3,), (6,)),
    last_rows: doubles((17,), (4, 17)),
}
CASES = DIFFERENTIABLE | {
    newton: doubles((21,)),
    counted_while: doubles((3, 11)),
    collatz: [np.array([6, 1, 7, 3])],
    bounded_by_tensors: [np.array([2, 6], np.int32), *doubles((7, 2))],
    every_dtype: [
        normal(6, 21) > 0,
        np.arange(126, dtype=np.uint8).reshape(6, 21),
        normal(6, 21, dtype=np.float16),
    ],
    pointer_chase: [np.argsort(normal(9, 5)) - 2],
}
