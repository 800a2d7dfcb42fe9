"""Products that reach each way of blocking one. Run as a script, it checks them all in one plan.

The inputs are small whole numbers, so any order of summation gives the exact result.
"""

import numpy as np
import reference
from support import assert_matches

import quorem as qm

#: For each: the program, the shapes of `a` and `b`, and their dtype.
CASES = {
    "narrow": ("a @ b", (1031, 251), (251, 7), np.float32),
    "narrow batch": ("a @ b", (3, 131, 130), (3, 130, 3), np.int32),
    "narrow and deep": ("a.T @ b.T", (70_001, 2), (67, 70_001), np.float64),
    "few rows by a transpose": (
        "xp.minimum(xp.maximum(a @ b.T, -9), 9) // 2",
        (5, 517),
        (263, 517),
        np.float32,
    ),
    "streamed": ("a @ b", (7, 1021), (1021, 1303), np.float32),
    "streamed and transposed": ("a.T @ b + 1", (601, 1103), (601, 13), np.float64),
    "streamed and deep": ("a @ b", (2, 4201), (4201, 8209), np.int8),
    "summed in its result": ("a @ b", (133, 2053), (2053, 131), np.float32),
    "and then finished there": (
        "(a @ b + a[:, :131])[::-1]",
        (132, 2048),
        (2048, 131),
        np.float32,
    ),
    "chunks of channels": ("nn.conv2d(a, b)", (1, 201, 9, 8), (32, 201, 3, 3), np.float32),
}


def whole(shape, dtype):
    return np.random.default_rng(shape).integers(-3, 4, shape, np.int8).astype(dtype)


def build(name):
    text, left, right, dtype = CASES[name]
    arrays = {"a": whole(left, dtype), "b": whole(right, dtype)}
    tensors = {name: qm.asarray(array) for name, array in arrays.items()}
    expected = eval(text, {"xp": np, "nn": reference.nn, **arrays})
    return eval(text, {"xp": qm, "nn": qm.nn, **tensors}), np.asarray(expected).astype(dtype)


if __name__ == "__main__":
    built = {name: build(name) for name in CASES}
    qm.realize(*(found for found, _ in built.values()))
    for name, (found, expected) in built.items():
        assert_matches(found, expected, name)
    print(f"{len(built)} products match")
