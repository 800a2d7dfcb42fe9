"""Scans, sorts, gathers and scatters beside NumPy: `python -m bench.indexing`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import quorem as qm
from bench.timing import median_seconds

LENGTHS = (10_007, 100_003, 1_000_003)
ROW = 256
SECONDS = 0.05

Function = Callable[[Any, Any], Any]


def add_at(values: Any, indices: Any) -> Any:
    result = np.zeros_like(values)
    np.add.at(result, indices, values)
    return result


def scatter_add(values: qm.Tensor, indices: qm.Tensor) -> qm.Tensor:
    column = indices.reshape(-1, *[1] * (values.ndim - 1))
    return qm.scatter_add(qm.zeros_like(values), column, values, 0)


#: The length of a row, if there are rows; then Quorem's function and NumPy's.
WORKLOADS: dict[str, tuple[int | None, Function, Function]] = {
    "cumsum": (None, lambda x, _: qm.cumsum(x), lambda x, _: np.cumsum(x)),
    "cumsum of columns": (ROW, lambda x, _: qm.cumsum(x, 0), lambda x, _: np.cumsum(x, 0)),
    "sort": (None, lambda x, _: qm.sort(x), lambda x, _: np.sort(x)),
    "stable argsort": (None, lambda x, _: qm.argsort(x), lambda x, _: np.argsort(x, stable=True)),
    "gather": (None, lambda x, i: x[i], lambda x, i: x[i]),
    "gather of rows": (ROW, lambda x, i: x[i], lambda x, i: x[i]),
    "scatter_add": (None, scatter_add, add_at),
    "scatter_add of rows": (ROW, scatter_add, add_at),
}


def measure(length: int, row: int | None, ours: Function, theirs: Function) -> str:
    generator = np.random.default_rng(length)
    values = generator.random((length // row, row) if row else length, np.float32)
    indices = generator.integers(0, len(values), len(values))
    call = partial(qm.jit(ours), qm.asarray(values), qm.asarray(indices))
    np.testing.assert_allclose(call().numpy(), theirs(values.astype(float), indices), rtol=1e-5)
    seconds = median_seconds(call, SECONDS)
    ratio = median_seconds(partial(theirs, values, indices), SECONDS) / seconds
    return f"{seconds / values.size * 1e9:.2f} ({ratio:.2f}x)"


def main() -> None:
    print("Nanoseconds for each float32 element, and how many times as fast as NumPy that is.\n")
    print("| Elements |", " | ".join(f"{length:,}" for length in LENGTHS), "|")
    print("|---" * (1 + len(LENGTHS)) + "|")
    for name, workload in WORKLOADS.items():
        print(f"| {name} |", " | ".join(measure(length, *workload) for length in LENGTHS), "|")


if __name__ == "__main__":
    main()
