"""Evaluates one line of code with another library's arrays and with tensors, and compares them."""

import numpy as np

import quorem as qm
from quorem import _core


def _values():
    generator = np.random.default_rng(22)

    def distinct(*shape):
        count = int(np.prod(shape))
        sizes = 0.2 + 2.7 * (generator.permutation(count) + generator.uniform(0.2, 0.8)) / count
        return (sizes * generator.choice([-1, 1], count)).reshape(shape).astype(np.float32)

    holed = distinct(4, 7)
    holed[0, [0, 3]] = holed[2, 6] = holed[3] = np.nan
    return {
        "s": distinct(),
        "u": distinct(3),
        "v": distinct(5),
        "w": distinct(5),
        "x": distinct(3, 5),
        "y": distinct(3, 5),
        "m": distinct(5, 2),
        "q": distinct(4, 4),
        "t": distinct(2, 3, 5),
        "d": distinct(3, 5).astype(np.float64) / 3,
        "h": distinct(3, 5).astype(np.float16),
        "z": distinct(3, 5) + 1j * distinct(3, 5),
        "e": np.zeros((0, 3), np.float32),
        "holed": holed,
        "edge": np.float32([-np.inf, -7.5, -2, -1, -0.0, 0, 0.5, 1, 2, 27, np.inf, np.nan]),
        "ties": np.float32([2, 2, 5, 1, 5, 5, np.nan, 1, np.nan]),
        "i": np.array([[4, -6, 0, 9, 15], [-7, 12, 4, 4, -1], [3, 8, -9, 0, 12]]),
        "j": np.array([[3, 4, -5, 6, -10], [2, -8, 7, 1, 3], [-3, 5, 6, 11, 18]]),
        "k": np.array([2, 0, 2, 1]),
        "places": np.array([[4, 0], [1, 3]]),
        "octets": np.array([[200, 3, 255, 0], [17, 128, 1, 99]], np.uint8),
        "mask": np.array([[1, 0, 0, 1, 1], [0, 0, 0, 0, 0], [0, 1, 1, 0, 1]], bool),
    }


VALUES = _values()
#: Those that are differentiated by. They are distinct, and away from every kink.
SMOOTH = set("suvwxymqtd")


def done(target, _):
    """The target of a call that assigns to it."""
    return target


def values_in(text):
    used = compile(f"({text},)", "case", "eval").co_names
    return {name: value for name, value in VALUES.items() if name in used}


def leaves(result):
    if isinstance(result, list | tuple):
        return [leaf for part in result for leaf in leaves(part)]
    return [result]


def evaluate(text, library, variables, functional=qm.nn):
    return leaves(eval(f"({text},)", {"xp": library, "F": functional, "done": done, **variables}))


def tensors_of(values):
    return {name: qm.asarray(value) for name, value in values.items()}


def assert_same(found, expected, label, narrows=False):
    """`narrows` allows single precision where NumPy's default is double."""
    assert len(found) == len(expected), label
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        where = f"result {number} of {label}"
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        if narrows and (ours.dtype.char, theirs.dtype.char) in (("f", "d"), ("F", "D")):
            theirs = theirs.astype(ours.dtype)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), where
        if ours.dtype.kind not in "fc":
            np.testing.assert_array_equal(ours, theirs, where)
            continue
        eps = float(np.finfo(ours.dtype).eps) * (2 if ours.dtype == np.float16 else 32)
        typical = np.median(np.abs(theirs[np.isfinite(theirs)])) if np.isfinite(theirs).any() else 0
        np.testing.assert_allclose(ours, theirs, eps, eps * typical, err_msg=where)


def computed(results):
    qm.realize([each for each in results if isinstance(each, qm.Tensor)])
    return results


def tensor_results(text):
    return lambda variables: [
        each for each in evaluate(text, qm, variables) if isinstance(each, qm.Tensor)
    ]


def assert_transforms_agree(text):
    """`jit` and `vmap` give what plain calls do."""
    values, function = values_in(text), tensor_results(text)
    plain = computed(function(tensors_of(values)))
    assert_same(qm.jit(function)(tensors_of(values)), plain, f"jit of {text}")
    if values:
        others = {
            name: value[::-1].copy() if value.ndim else value for name, value in values.items()
        }
        batch = {name: np.stack([values[name], others[name]]) for name in values}
        expected = map(np.stack, zip(plain, computed(function(tensors_of(others))), strict=True))
        mapped = map(_core._interpret, qm.vmap(function)(tensors_of(batch)))
        assert_same(list(mapped), list(expected), f"vmap of {text}")


def weights_for(number, shape):
    return np.random.default_rng(number).standard_normal(shape)


def gradients(text):
    """Of a sum in which each float of each result counts differently, by the smooth variables."""
    values = values_in(text)
    smooth = {name: values[name] for name in values.keys() & SMOOTH}

    def total(variables):
        results = evaluate(text, qm, tensors_of(values) | variables)
        return sum(
            (each * qm.asarray(weights_for(number, each.shape))).sum()
            for number, each in enumerate(results)
            if isinstance(each, qm.Tensor) and each.dtype.kind == "f"
        ) + qm.zeros((), qm.float64)

    return {
        name: np.asarray(_core._interpret(x))
        for name, x in qm.grad(total)(tensors_of(smooth)).items()
    }
