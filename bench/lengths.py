"""Batches of ever new lengths, with and without a Dim: `python -m bench.lengths [WORKLOAD ...]`.

Each figure is the whole time for 200 batches, planning and compiling included, in a new process
with an empty kernel cache. The three ways of calling a workload must agree on its results.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import quorem as qm
from bench.footprint import Footprint
from quorem import nn

BATCHES = 200
SHORTEST, LONGEST = 16, 512
WAYS = "Dim", "jit", "lazy"

Function = Callable[[qm.Tensor], Any]
#: The function, and the shape of its argument with None for the length.
Workload = tuple[Function, tuple[int | None, ...]]


def weight(*shape: int) -> qm.Tensor:
    values = np.random.default_rng(shape).standard_normal(shape, np.float32)
    return qm.asarray(values / np.float32(np.sqrt(shape[0])))


def softmax() -> Workload:
    return lambda x: nn.softmax(x * 2, -1), (64, None)


def mlp() -> Workload:
    up, down = weight(256, 1024), weight(1024, 256)
    return lambda x: (nn.gelu(x @ up) @ down).mean(axis=1), (4, None, 256)


def block_of(weights: list[qm.Tensor], x: qm.Tensor) -> qm.Tensor:
    positions, mix, out, up, down = weights
    batch, length, width = x.shape
    x = x + positions[:length]
    heads = (nn.layer_norm(x, width) @ mix).reshape(batch, length, 3, 4, width // 4)
    query, key, value = heads.permute(2, 0, 3, 1, 4)
    mixed = nn.scaled_dot_product_attention(query, key, value, is_causal=True)
    x = x + mixed.transpose(1, 2).reshape(batch, length, width) @ out
    return x + nn.gelu(nn.layer_norm(x, width) @ up) @ down


def block_weights() -> list[qm.Tensor]:
    shapes = (LONGEST, 128), (128, 384), (128, 128), (128, 512), (512, 128)
    return [weight(*shape) for shape in shapes]


def transformer() -> Workload:
    weights = block_weights()
    return lambda x: block_of(weights, x), (4, None, 128)


def transformer_gradient() -> Workload:
    weights = block_weights()
    gradient = qm.grad(lambda w, x: ((block_of(w, x)[:, :-1] - x[:, 1:]) ** 2).mean())
    return lambda x: gradient(weights, x), (4, None, 128)


def convolution_gradient() -> Workload:
    def loss(taps: list[qm.Tensor], x: qm.Tensor) -> qm.Tensor:
        hidden = nn.relu(nn.conv1d(x, taps[0], padding=2))
        return (nn.conv1d(hidden, taps[1], stride=2, padding=1) ** 2).mean()

    weights = [weight(64, 32, 5), weight(64, 64, 3)]
    return lambda x: qm.grad(loss)(weights, x), (8, 32, None)


WORKLOADS = {
    each.__name__: each
    for each in (softmax, mlp, transformer, transformer_gradient, convolution_gradient)
}


def measure(name: str, way: str) -> tuple[float, list[float], str]:
    """The seconds, the size of each batch's first result, and what the process then holds."""
    function, shape = WORKLOADS[name]()
    if way == "Dim":
        length = qm.Dim("n", SHORTEST, LONGEST)
        function = qm.jit(function, shapes=[[length if size is None else size for size in shape]])
    elif way == "jit":
        function = qm.jit(function)
    generator = np.random.default_rng(0)
    seconds, sizes = 0.0, []
    for count in generator.permutation(np.arange(SHORTEST, LONGEST + 1))[:BATCHES]:
        x = qm.asarray(generator.random([size or count for size in shape], np.float32))
        start = time.perf_counter()
        results = function(x)
        qm.realize(results)
        seconds += time.perf_counter() - start
        first = results[0] if isinstance(results, list) else results
        sizes.append(float(np.square(first.numpy()).sum()))
    return seconds, sizes, f"{Footprint.now().resident_bytes >> 20} MiB"


def in_new_process(name: str, way: str) -> tuple[float, list[float], str]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["QUOREM_CACHE_DIR"] = folder
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(measure, name, way).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    names = parser.parse_args().workloads or list(WORKLOADS)
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()}; they are {', '.join(WORKLOADS)}")
    for name in names:
        found = {way: in_new_process(name, way) for way in WAYS}
        base, expected, _ = found["Dim"]
        for way, (seconds, sizes, footprint) in found.items():
            np.testing.assert_allclose(sizes, expected, rtol=1e-3)
            print(
                f"{name:22}{way:5}{seconds:8.3f} s{seconds / base:7.2f}x   {footprint}", flush=True
            )
    return 0


if __name__ == "__main__":
    sys.exit(main())
