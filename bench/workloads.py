"""The workloads' sizes and inputs. What each computes is in `engines/with_numpy.py`."""

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Workload:
    name: str
    sizes: dict[str, int]
    #: From the sizes, in order, to the shapes of the inputs.
    shapes: Callable[..., list[tuple[int, ...]]]
    #: The sizes that the function takes as keywords, since shapes do not tell them.
    keywords: tuple[str, ...] = ()
    #: Given where arithmetic, and not memory, may be the limit.
    multiply_adds: Callable[..., int] = lambda *_: 0
    #: Whether it only moves elements, and so must match to the bit.
    exact: bool = False
    #: The error allowed, as a share of the largest value, if not the dtype's usual one.
    tolerance: float | None = None
    #: Of the floats among the inputs and the result.
    dtype: DTypeLike = np.float32
    #: From the sizes to the bound of the last input, if that holds int64 positions.
    positions_below: Callable[..., int] | None = None
    #: False where the result's shape depends on values, which `jit` does not allow.
    is_jitted: bool = True

    def __str__(self) -> str:
        return f"{self.name}:{','.join(map(str, self.sizes.values()))}"

    def inputs(self) -> list[Array]:
        generator = np.random.default_rng(0)
        shapes = self.shapes(*self.sizes.values())
        drawn = np.float64 if self.dtype == np.float64 else np.float32
        floats = shapes[:-1] if self.positions_below else shapes
        arrays = [generator.standard_normal(shape, drawn).astype(self.dtype) for shape in floats]
        if self.positions_below:
            bound = self.positions_below(*self.sizes.values())
            arrays.append(generator.integers(0, bound, shapes[-1]))
        return arrays

    def options(self) -> dict[str, int]:
        return {name: self.sizes[name] for name in self.keywords}

    def flops(self) -> int:
        return 2 * self.multiply_adds(*self.sizes.values())

    def awkward(self, seed: int) -> Self:
        """The same work on nearby sizes, most of them prime or odd."""
        generator = random.Random(f"{self.name} {seed}")
        return replace(self, sizes={name: _near(n, generator) for name, n in self.sizes.items()})


AnyWorkload = TypeVar("AnyWorkload", bound=Workload)


def _near(size: int, generator: random.Random) -> int:
    sizes = list(range(math.ceil(0.7 * size), int(1.3 * size) + 3))
    odd = [n for n in sizes if n % 2]
    primes = [n for n in odd if n > 1 and all(n % d for d in range(3, math.isqrt(n) + 1))]
    return generator.choice(generator.choice([primes or odd, primes or odd, odd, sizes]))


_IMAGE = {"rows": 2048, "columns": 2048}
_ROWS = {"rows": 4096, "columns": 1024}
_SQUARE = {"rows": 4096, "columns": 4096}
_CUBE = {"rows": 1024, "depth": 1024, "columns": 1024}


def _product(*sizes: int) -> int:
    return math.prod(sizes)


_MATMUL = Workload("matmul", _CUBE, lambda r, d, c: [(r, d), (d, c)], multiply_adds=_product)

LISTED = [
    Workload("transpose", _IMAGE, lambda r, c: [(r, c)], exact=True),
    Workload(
        "split_heads",
        {"batch": 8, "time": 512, "heads": 12, "features": 64},
        lambda b, t, h, f: [(b, t, h * f)],
        keywords=("heads",),
        exact=True,
    ),
    Workload(
        "nchw_to_nhwc",
        {"batch": 16, "channels": 64, "height": 56, "width": 56},
        lambda *shape: [shape],
        exact=True,
    ),
    Workload(
        "patchify",
        {"batch": 16, "channels": 3, "down": 14, "across": 14, "patch": 16},
        lambda b, c, down, across, p: [(b, c, down * p, across * p)],
        keywords=("patch",),
        exact=True,
    ),
    Workload(
        "pixel_shuffle",
        {"batch": 4, "channels": 16, "height": 128, "width": 128, "factor": 2},
        lambda b, c, h, w, f: [(b, c * f * f, h, w)],
        keywords=("factor",),
        exact=True,
    ),
    Workload(
        "shifted_windows",
        {"batch": 8, "down": 8, "across": 8, "channels": 96, "window": 7},
        lambda b, down, across, c, w: [(b, down * w, across * w, c)],
        keywords=("window",),
        exact=True,
    ),
    Workload("pad_flip_add", _IMAGE, lambda r, c: [(r, c)]),
    Workload(
        "rope",
        {"batch": 4, "time": 512, "heads": 32, "half": 32},
        lambda b, t, h, half: [(b, t, h, 2 * half), (t, 2 * half), (t, 2 * half)],
    ),
    Workload("blur", _IMAGE, lambda r, c: [(r, c)]),
    Workload("bias_gelu", _ROWS, lambda r, c: [(r, c), (c,)]),
    Workload("softmax", _ROWS, lambda r, c: [(r, c)]),
    Workload("layer_norm", _ROWS, lambda r, c: [(r, c), (c,), (c,)]),
    Workload("column_sum", _SQUARE, lambda r, c: [(r, c)]),
    _MATMUL,
    Workload("matvec", _SQUARE, lambda r, c: [(r, c), (c,)]),
    Workload(
        "conv3x3",
        {"batch": 8, "channels": 64, "height": 56, "width": 56, "filters": 64},
        lambda b, c, h, w, f: [(b, c, h, w), (f, c, 3, 3)],
        multiply_adds=lambda *sizes: 9 * math.prod(sizes),
    ),
    Workload(
        "attention",
        {"batch": 1, "heads": 12, "time": 1024, "features": 64},
        lambda *shape: [shape] * 3,
        multiply_adds=lambda b, h, t, f: b * h * t * (t + 1) * f,
    ),
    Workload("tiny", {"elements": 16}, lambda n: [(n,)] * 3),
]

_MATMUL_VARIANTS = [
    replace(_MATMUL, name="matmul_at", shapes=lambda r, d, c: [(d, r), (d, c)]),
    replace(_MATMUL, name="matmul_bt", shapes=lambda r, d, c: [(r, d), (c, d)]),
    replace(_MATMUL, name="matmul_float64", dtype=np.float64),
    Workload(
        "matmul_batch",
        {"batch": 1024, "rows": 32, "depth": 32, "columns": 32},
        lambda b, r, d, c: [(b, r, d), (b, d, c)],
        multiply_adds=_product,
    ),
]

#: The three gradients, stacked. Each engine multiplies the scores twice, in seven products in all.
_ATTENTION_GRADIENT = Workload(
    "attention_grad",
    {"batch": 1, "heads": 8, "time": 1024, "features": 64},
    lambda *shape: [shape] * 4,
    multiply_adds=lambda b, h, t, f: 7 * b * h * t * (t + 1) // 2 * f,
)

#: Single operations for which the peers have kernels of their own.
KERNELS = [
    Workload("sort", {"elements": 2_000_000}, lambda n: [(n,)], exact=True),
    Workload("sort_rows", {"rows": 2048, "columns": 1024}, lambda r, c: [(r, c)], exact=True),
    Workload("mask", {"elements": 4_000_000}, lambda n: [(n,)], exact=True, is_jitted=False),
    Workload(
        "histogram",
        {"elements": 4_000_000, "bins": 1000},
        lambda n, _: [(n,)],
        keywords=("bins",),
        positions_below=lambda _, bins: bins,
        is_jitted=False,
    ),
    Workload("argmax_rows", _ROWS, lambda r, c: [(r, c)]),
    Workload(
        "take_along_rows",
        _IMAGE,
        lambda r, c: [(r, c)] * 2,
        exact=True,
        positions_below=lambda _, c: c,
    ),
    # NumPy adds term by term in float32.
    Workload("cumulative_sum", {"elements": 8_000_000}, lambda n: [(n,)], tolerance=3e-4),
    replace(_MATMUL, name="matmul_bfloat16", dtype=ml_dtypes.bfloat16),
]

#: Many short kernels in a row, as in a whole model.
_LAYERS = Workload(
    "layers",
    {"rows": 64, "features": 256, "count": 100},
    lambda r, f, _: [(r, f), (f, f)],
    keywords=("count",),
    multiply_adds=lambda r, f, count: r * f * f * count,
)

WORKLOADS = {
    each.name: each for each in [*LISTED, _ATTENTION_GRADIENT, *_MATMUL_VARIANTS, *KERNELS, _LAYERS]
}


def parse(text: str) -> Workload:
    """Reads `matmul`, or `matmul:64,512,96` for sizes of one's own."""
    return parse_among(WORKLOADS, text)


def parse_among(known: Mapping[str, AnyWorkload], text: str) -> AnyWorkload:
    name, colon, listed = text.partition(":")
    if name not in known:
        raise ValueError(f"there is no workload {name!r}; choose from {', '.join(known)}")
    workload = known[name]
    if not colon:
        return workload
    sizes = [int(size) if size.isdecimal() else 0 for size in listed.split(",")]
    if len(sizes) != len(workload.sizes) or 0 in sizes:
        raise ValueError(
            f"{name} takes the positive sizes {','.join(workload.sizes)}, not {listed!r}"
        )
    return replace(workload, sizes=dict(zip(workload.sizes, sizes, strict=True)))
