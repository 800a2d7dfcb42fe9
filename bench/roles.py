"""What roles cost in building a graph, and what `same_map` takes: `python -m bench.roles`."""

import timeit
from collections.abc import Callable

import numpy as np

import quorem as qm


def microseconds(call: Callable[[], object], number: int = 200) -> float:
    return min(timeit.repeat(call, number=number, repeat=150)) / number * 1e6


def operations(x: qm.Tensor) -> dict[str, Callable[[], object]]:
    double = qm.jit(lambda x: x + x)
    double(x)
    return {
        "x + x": lambda: x + x,
        "x.permute(0, 2, 1, 3)": lambda: x.permute(0, 2, 1, 3),
        "x.reshape(6, 8)": lambda: x.reshape(6, 8),
        "a jitted x + x": lambda: double(x),
    }


def main() -> None:
    x = qm.asarray(np.ones((2, 3, 2, 4), np.float32))
    with_roles = operations(x.named("b f g s"))
    print(f"{'microseconds':24}{'no roles':>10}{'roles':>10}")
    for name, call in operations(x).items():
        print(f"{name:24}{microseconds(call):10.2f}{microseconds(with_roles[name]):10.2f}")

    x = qm.asarray(np.ones((16, 64, 128), np.float32)).reshape(16, 64, 4, 32).named("b f g s")
    y = x.transpose(0, 2, 1, 3).reshape(64, 2048)
    same = qm.let("y[b * g, f * s] = x[b, f, g, s]", x=x)
    other = qm.let("y[g * b, f * s] = x[b, f, g, s]", x=x)
    print(f"{'same_map, true':34}{microseconds(lambda: qm.same_map(y, same), 5):10.2f}")
    print(f"{'same_map, false':34}{microseconds(lambda: qm.same_map(y, other), 5):10.2f}")


if __name__ == "__main__":
    main()
