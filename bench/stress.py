"""Long chains, doubling graphs and long runs: `python -m bench.stress [SECTION ...]`.

Each row has a process of its own, with an empty kernel cache and caps on its memory and time.
Results are checked against NumPy's.
"""

import argparse
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import quorem as qm
from bench.chains import CHAINS
from bench.footprint import Footprint

MOST_BYTES = 4 << 30
MOST_SECONDS = 600

DOUBLINGS: dict[str, tuple[tuple[int, ...], Callable[[Any, Any, int], Any]]] = {
    "x + x.T": ((37, 37), lambda xp, x, k: x + x.T),
    "x + x.T, large": ((1000, 1000), lambda xp, x, k: x + x.T),
    "x + flip(x)": ((37, 37), lambda xp, x, k: x + xp.flip(x, k % 2)),
    "x + roll(x)": ((37, 37), lambda xp, x, k: x + xp.roll(x, k + 1, k % 2)),
    "x + a rotation of axes": ((11, 11, 11), lambda xp, x, k: x + xp.permute_dims(x, (1, 2, 0))),
    "x + two swaps in turn": ((32, 32, 32), lambda xp, x, k: x + xp.swapaxes(x, k % 2, k % 2 + 1)),
}


def timed(compute: Callable[[], qm.Tensor]) -> tuple[Any, str]:
    start = time.perf_counter()
    result = compute().numpy()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    return result, f"{seconds:.2f} s, {peak} MiB"


def check(found: Any, expected: Any, tolerance: float = 1e-5) -> None:
    np.testing.assert_allclose(found, expected, 0, tolerance * np.abs(expected).max())


def chain(name: str, count: int, transform: str) -> str:
    table = np.random.default_rng(0).uniform(-1, 1, (50, 100)).astype(np.float32)

    def function(x: Any, xp: Any = qm) -> Any:
        return CHAINS[name](xp, x, count)

    if transform == "grad":
        found, report = timed(lambda: qm.grad(lambda x: function(x).sum())(qm.asarray(table)))
        step = 1e-9
        ahead, behind = (function(table.astype(np.float64) + by, np) for by in (step, -step))
        # The chain has kinks, and float32 takes the other side of a few.
        check(np.median(found.sum(axis=0) / ((ahead - behind) / (2 * step))), 1, 1e-2)
    else:
        found, report = timed(
            lambda: (qm.jit(function) if transform else function)(qm.asarray(table))
        )
        check(found, function(table, np))
    return report


def doubling(name: str) -> str:
    shape, step = DOUBLINGS[name]

    def repeated(xp: Any) -> Any:
        x = xp.asarray(np.random.default_rng(0).random(shape, np.float32))
        for k in range(40):
            x = step(xp, x, k)
        return x

    found, report = timed(lambda: repeated(qm))
    check(found, repeated(np))
    return report


def evaluations() -> str:
    """Each shape has a kernel of its own."""
    report = ""
    for done in range(100_000):
        size = done % 1000
        array = np.full((size // 40 + 1, size % 40 + 1), done % 97, np.float32)
        found = (qm.asarray(array) * (done + 1.5)).sum(axis=1).numpy()
        check(found[-1], array[-1].sum() * (done + 1.5))
        if done + 1 in (2000, 100_000):
            report += f"\n    after {done + 1}: {Footprint.now()}"
    return report


def programs() -> str:
    """Large kernels, which are only planned."""
    generator = random.Random(0)
    report = ""
    for done in range(1, 2001):
        m, n, k = (generator.randrange(2, 300) for _ in range(3))
        x, y = qm.arange(m * k, dtype=qm.float32).reshape(m, k), qm.ones((k, n)).contiguous()
        qm.plan(qm.nn.softmax(x @ y, -1).T)
        if done in (1000, 2000):
            report += f"\n    after {done}: {Footprint.now()}"
    return report


Row = tuple[str, Callable[..., str], tuple[Any, ...]]


def rows(section: str) -> Iterator[Row]:
    if section == "chains":
        cases = [(name, "") for name in CHAINS] + [("floats", "jit"), ("floats", "grad")]
        for name, transform in cases:
            for count in (10_000, 100_000):
                yield f"{count} operations, {name} {transform}", chain, (name, count, transform)
    elif section == "doublings":
        for name in DOUBLINGS:
            yield f"40 times {name}", doubling, (name,)
    elif section == "evaluations":
        yield "100,000 evaluations over 1,000 shapes", evaluations, ()
    else:
        yield "2,000 different programs", programs, ()


def run_row(row: Row) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    title, function, arguments = row
    print(f"{title:44}{function(*arguments)}", flush=True)


def succeeds(row: Row) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["QUOREM_CACHE_DIR"] = folder
        process = multiprocessing.get_context("spawn").Process(target=run_row, args=(row,))
        process.start()
        process.join(MOST_SECONDS)
        process.kill()
        process.join()
    if process.exitcode != 0:
        print(f"{row[0]:44}failed with status {process.exitcode}")
    return process.exitcode == 0


def main() -> int:
    known = ["chains", "doublings", "evaluations", "programs"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(known))
    sections = parser.parse_args().sections or known
    if unknown := set(sections) - set(known):
        parser.error(f"there is no section {unknown.pop()}; they are {', '.join(known)}")
    failures = sum(not succeeds(row) for section in sections for row in rows(section))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
