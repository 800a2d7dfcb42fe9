"""The FFT beside `scipy.fft`, or the solvers beside `numpy.linalg`. Prints the leads, as JSON."""

import json
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import quorem as qm
from bench import timing
from bench.workloads import Array

_TRANSFORMS: dict[str, list[tuple[int, ...]]] = {
    "fft": [
        (1024,),
        (65536,),
        (2**20,),
        (65537,),
        (4096, 16),
        (256, 1024),
        (256, 1000),
        (64, 1009),
    ],
    "fftn": [(512, 512)],
    "rfft": [(2**18,), (256, 1024), (1000, 400)],
    "irfft": [(256, 513)],
}
_SOLVERS = ["solve", "inv", "det", "cholesky", "qr", "eigh", "svd"]
_MATRICES = [(2000, 4, 4), (64, 64), (512, 512)]


def _itself(result: Any) -> Array:
    return np.asarray(result)


@dataclass(frozen=True)
class Problem:
    label: str
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    inputs: list[Array]
    #: What two right results have in common, where signs or phases are free.
    invariant: Callable[[Any], Array] = _itself


def _label(name: str, x: Array) -> str:
    return f"`{name}` of {x.dtype} `{x.shape}`"


def transforms() -> Iterator[Problem]:
    peer, generator = import_module("scipy.fft"), np.random.default_rng(0)
    workers = len(os.sched_getaffinity(0))
    for dtype in (np.complex64, np.complex128):
        for name, shapes in _TRANSFORMS.items():
            for shape in shapes:
                x = (generator.standard_normal((*shape, 2)) @ [1, 1j]).astype(dtype)
                x = x.real.copy() if name == "rfft" else x
                theirs = partial(getattr(peer, name), workers=workers)
                yield Problem(_label(name, x), getattr(qm.fft, name), theirs, [x])


def _product_of_factors(factors: Any) -> Array:
    """Of QR, of an SVD, or of eigenvalues and eigenvectors."""
    first, second, *rest = (np.asarray(each) for each in factors)
    if rest:
        return np.asarray(first * second[..., None, :] @ rest[0])
    if first.ndim < second.ndim:
        return np.asarray(second * first[..., None, :] @ second.mT)
    return np.asarray(first @ second)


def solvers() -> Iterator[Problem]:
    generator = np.random.default_rng(0)
    for shape in _MATRICES:
        x = generator.standard_normal(shape)
        a = x @ x.mT / shape[-1] + np.eye(shape[-1])
        for name in _SOLVERS:
            inputs = [a, generator.standard_normal((*shape[:-1], 1))] if name == "solve" else [a]
            invariant = _product_of_factors if name in ("qr", "eigh", "svd") else _itself
            ours, theirs = getattr(qm.linalg, name), getattr(np.linalg, name)
            yield Problem(_label(name, a), ours, theirs, inputs, invariant)


def lead(problem: Problem, rounds: int, duration: float) -> float:
    """The peer's time over Quorem's."""
    tensors = [qm.asarray(x).realize() for x in problem.inputs]
    calls = partial(qm.jit(problem.ours), *tensors), partial(problem.theirs, *problem.inputs)
    found, expected = (problem.invariant(call()) for call in calls)
    tolerance = 200 * np.finfo(expected.dtype).eps * np.linalg.norm(expected.ravel(), np.inf)
    if found.dtype != expected.dtype or not np.abs(found - expected).max() <= tolerance:
        sys.exit(f"{problem.label}: Quorem and its peer disagree")

    def seconds(call: Callable[[], object]) -> float:
        timing.wait_until_idle()
        return timing.median_seconds(call, duration)

    ours, theirs = zip(*([seconds(call) for call in calls] for _ in range(rounds)), strict=True)
    return float(min(theirs) / min(ours))


if __name__ == "__main__":
    problems = transforms() if sys.argv[1] == "fft" else solvers()
    leads = {each.label: lead(each, int(sys.argv[2]), float(sys.argv[3])) for each in problems}
    print(json.dumps(leads | {"Geometric mean": statistics.geometric_mean(leads.values())}))
