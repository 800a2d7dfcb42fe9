"""Recurrent layers in NumPy, one sequence and one step at a time."""

import numpy as np


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _run(step, x, given, widths, batch_first=False, reverse=False, lengths=None):
    if x.ndim == 2:
        given = [state if state is None else state[None] for state in given]
        output, states = _run(step, x[None], given, widths, True, reverse)
        return output[0], [state[0] for state in states]
    x = x if batch_first else x.swapaxes(0, 1)
    output = np.zeros((*x.shape[:2], widths[0]))
    states = [np.zeros((len(x), width)) for width in widths]
    for state, start in zip(states, given, strict=True):
        state += 0 if start is None else start
    for b, sequence in enumerate(x):
        for t in range(len(sequence) if lengths is None else lengths[b])[:: -1 if reverse else 1]:
            following = step(sequence[t], *(state[b] for state in states))
            for state, value in zip(states, following, strict=True):
                state[b] = value
            output[b, t] = following[0]
    return output if batch_first else output.swapaxes(0, 1), states


def rnn(x, hx, w, u, b=0, c=0, nonlinearity="tanh", **options):
    def step(x, h):
        y = w @ x + b + u @ h + c
        return [np.tanh(y) if nonlinearity == "tanh" else np.maximum(y, 0)]

    output, states = _run(step, x, [hx], [len(w)], **options)
    return output, states[0]


def gru(x, hx, w, u, b=0, c=0, linear_before_reset=True, **options):
    def step(x, h):
        given, recalled = np.split(w @ x + b, 3), np.split(u @ h + c, 3)
        r, z = _sigmoid(given[0] + recalled[0]), _sigmoid(given[1] + recalled[1])
        kept = r * recalled[2] if linear_before_reset else np.split(u @ (r * h) + c, 3)[2]
        return [(1 - z) * np.tanh(given[2] + kept) + z * h]

    output, states = _run(step, x, [hx], [len(w) // 3], **options)
    return output, states[0]


def lstm(x, hx, w, u, b=0, weight_hr=None, peepholes=None, input_forget=False, **options):
    gate, candidate, squash = options.pop("activations", (_sigmoid, np.tanh, np.tanh))
    sees = (0, 0, 0) if peepholes is None else np.split(peepholes, 3)

    def step(x, h, c):
        i, f, g, o = np.split(w @ x + u @ h + b, 4)
        i = gate(i + sees[0] * c)
        c = (1 - i if input_forget else gate(f + sees[1] * c)) * c + i * candidate(g)
        h = gate(o + sees[2] * c) * squash(c)
        return h if weight_hr is None else weight_hr @ h, c

    return _run(step, x, hx or (None, None), [u.shape[1], len(w) // 4], **options)
