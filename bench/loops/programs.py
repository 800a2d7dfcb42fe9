"""Each program once, for any library. `lib` has `jax.lax`'s loops, the transforms, and `xp`."""

from typing import Any

Tensor = Any


def lstm_loss(lib: Any, wx: Tensor, wh: Tensor, bias: Tensor, xs: Tensor) -> Tensor:
    """The inputs' product is made before the loop, as both libraries' users would."""
    xp, width = lib.xp, wh.shape[0]

    def step(state: tuple[Tensor, Tensor], x: Tensor) -> tuple[tuple[Tensor, Tensor], Tensor]:
        h, c = state
        z = x + h @ wh
        i, f, g, o = (z[:, k * width : (k + 1) * width] for k in range(4))
        c = lib.sigmoid(f) * c + lib.sigmoid(i) * xp.tanh(g)
        h = lib.sigmoid(o) * xp.tanh(c)
        return (h, c), h

    zeros = xp.zeros((xs.shape[1], width), dtype=xs.dtype)
    _, hs = lib.scan(step, (zeros, zeros), xs @ wx + bias)
    return (hs * hs).mean()


def state_space_loss(lib: Any, a: Tensor, delta: Tensor, b: Tensor, c: Tensor, u: Tensor) -> Tensor:
    """Mamba's selective scan: `a` is (width, state), and the rest have time and batch first."""
    xp = lib.xp

    def step(h: Tensor, row: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        delta, b, c, u = row
        h = xp.exp(delta[:, :, None] * a) * h + (delta * u)[:, :, None] * b[:, None, :]
        return h, (h * c[:, None, :]).sum(axis=-1)

    _, ys = lib.scan(step, xp.zeros((u.shape[1], *a.shape), dtype=u.dtype), (delta, b, c, u))
    return (ys * ys).mean()


def burgers(lib: Any, u: Tensor, *, steps: int) -> Tensor:
    """The viscous Burgers equation on a ring, by explicit central differences."""

    def step(_: Tensor, u: Tensor) -> Tensor:
        left, right = lib.xp.roll(u, 1), lib.xp.roll(u, -1)
        return u + 0.05 * (left - 2 * u + right) - 0.02 * u * (right - left)

    return lib.fori_loop(0, steps, step, u)


#: The Dormand-Prince tableau, whose last row is the solution's, and the weights of its error.
_STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
_ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)


def ode(lib: Any, mu: Tensor, start: Tensor, *, time: int) -> Tensor:
    """The Van der Pol oscillator, by Dormand and Prince's adaptive Runge-Kutta method."""
    xp = lib.xp

    def slope(y: Tensor) -> Tensor:
        return xp.stack([y[1], mu * (1 - y[0] * y[0]) * y[1] - y[0]])

    def combined(weights: tuple[float, ...], slopes: list[Tensor]) -> Tensor:
        first, *rest = (w * k for w, k in zip(weights, slopes, strict=True) if w)
        return sum(rest, first)

    def step(state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        t, dt, y, first = state
        dt, slopes = xp.minimum(dt, time - t), [first]
        for weights in _STAGES:
            trial = y + dt * combined(weights, slopes)
            slopes.append(slope(trial))
        scaled = dt * combined(_ERROR, slopes) / (1e-9 * (1 + xp.abs(y)))
        error = lib.stop_gradient(xp.sqrt((scaled * scaled).mean()))
        is_good, factor = error <= 1, xp.clip(0.9 * error**-0.2, 0.2, 5.0)
        return (
            xp.where(is_good, t + dt, t),
            dt * factor,
            xp.where(is_good, trial, y),
            xp.where(is_good, slopes[-1], first),
        )

    zero = xp.zeros((), dtype=start.dtype)
    state = zero, zero + 1e-3, start, slope(start)
    return lib.while_loop(lambda state: state[0] < time, step, state)[2]


def viterbi(lib: Any, transitions: Tensor, emissions: Tensor) -> Tensor:
    """The likeliest states, from log probabilities."""

    def forward(best: Tensor, emission: Tensor) -> tuple[Tensor, Tensor]:
        scores = best[:, None] + transitions
        return scores.max(axis=0) + emission, scores.argmax(axis=0)

    best, sources = lib.scan(forward, emissions[0], emissions[1:])
    first, rest = lib.scan(lambda at, row: (row[at], at), best.argmax(), sources, reverse=True)
    return lib.xp.concat([first[None], rest])


def edit_distance(lib: Any, a: Tensor, b: Tensor) -> Tensor:
    """Along antidiagonals, which vectorise."""
    xp, rows = lib.xp, a.shape[0]
    i = xp.arange(rows + 1, dtype=a.dtype)
    padded = xp.concat([xp.zeros_like(a), a[:1], b[::-1], xp.zeros_like(a)])
    a = xp.concat([a[:1], a])

    def step(s: Tensor, pair: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        last, before = pair
        letters = lib.window(padded, rows + b.shape[0] + 1 - s, rows + 1)
        changed = xp.roll(before, 1) + xp.astype(a != letters, a.dtype)
        inner = xp.minimum(xp.minimum(last, xp.roll(last, 1)) + 1, changed)
        return xp.where((i == 0) | (i >= s), xp.astype(s, a.dtype), inner), last

    return lib.fori_loop(1, rows + b.shape[0] + 1, step, (i * 0, i * 0))[0][rows]


def mlp_loss(lib: Any, first: Tensor, second: Tensor, last: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Of one sample."""
    error = lib.xp.tanh(lib.xp.tanh(x @ first) @ second) @ last - y
    return (error * error).sum()
