"""Gradients whose scores are computed again by tiles, against NumPy in float64."""

import numpy as np
import pytest
from support import assert_matches, normal, run_python

import quorem as qm

attend = qm.nn.scaled_dot_product_attention


def expected(q, k, v, g, visible=True, bias=0.0):
    """The result, and the gradients of q, k, v and the bias, before any broadcast is summed."""
    q, k, v, g = (x.astype(np.float64) for x in (q, k, v, g))
    scale = q.shape[-1] ** -0.5
    scores = q @ k.mT * scale + bias
    weights = np.where(visible, np.exp(scores - scores.max(-1, keepdims=True)), 0)
    p = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    dp = g @ v.mT
    ds = p * (dp - (p * dp).sum(-1, keepdims=True))
    return p @ v, ds @ k * scale, ds.mT @ q * scale, p.mT @ g, ds


def inputs(heads=(2, 3), queries=211, keys=233, dtype=np.float32):
    shapes = (queries, 17), (keys, 17), (keys, 24), (queries, 24)
    return [normal(*heads, *shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]


def past(queries=211, keys=233, offset=0, window=np.inf):
    distance = np.arange(queries)[:, None] + offset - np.arange(keys)
    return (distance >= 0) & (distance < window)


def pulled_back(function, *arrays, device="cpu"):
    *arguments, g = (qm.asarray(x, device=device) for x in arrays)
    result, pullback = qm.vjp(function, *arguments)
    return result, *pullback(g)


def is_tiled(tensors):
    return any(kernel.name.startswith("tiles") for kernel in qm.plan(*tensors).kernels)


def check(found, wanted, tolerance=1e-5):
    qm.realize(*found)
    for tensor, truth in zip(found, wanted, strict=False):
        assert_matches(tensor, truth.astype(tensor.numpy().dtype), tolerance=tolerance)


KEEPS = normal(2, 1, 1, 233, seed=7) > -1


@pytest.mark.parametrize(
    ("options", "visible"),
    [
        ({}, True),
        ({"is_causal": True}, past()),
        ({"is_causal": True, "window": 45, "query_offset": 22}, past(offset=22, window=45)),
        ({"is_causal": True, "query_offset": -101}, past(offset=-101)),
        ({"attn_mask": KEEPS, "is_causal": True}, KEEPS & past()),
    ],
)
def test_masks(options, visible):
    arrays = inputs()
    found = pulled_back(lambda *x: attend(*x, **options), *arrays)
    assert is_tiled(found)
    check(found, expected(*arrays, visible))


def test_on_each_device(device):
    arrays = inputs((2,), 13, 15)
    found = pulled_back(lambda *x: attend(*x, is_causal=True, window=5), *arrays, device=device)
    check(found, expected(*arrays, past(13, 15, window=5)))


def test_padding_may_hold_anything():
    q, k, v, g = inputs()
    wanted = expected(q, k, v, g, KEEPS)
    k, v = (np.where(KEEPS.mT, x, np.float32(np.nan)) for x in (k, v))
    found = pulled_back(lambda *x: attend(*x, KEEPS), q, k, v, g)
    assert is_tiled(found)
    check(found, wanted)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float16, 2e-3)])
def test_dtypes(dtype, tolerance):
    arrays = inputs(dtype=dtype)
    found = pulled_back(lambda *x: attend(*x, is_causal=True), *arrays)
    assert is_tiled(found)
    check(found, expected(*arrays, past()), tolerance)


@pytest.mark.parametrize("groups", [1, 2])
def test_shared_keys(groups):
    q, k, v, g = inputs((2, 4))
    k, v = k[:, :groups], v[:, :groups]
    found = pulled_back(lambda *x: attend(*x, is_causal=True, enable_gqa=groups > 1), q, k, v, g)
    assert is_tiled(found)
    out, dq, *shared, _ = expected(q, *(x.repeat(4 // groups, 1) for x in (k, v)), g, past())
    check(found, [out, dq, *(x.reshape(2, groups, -1, 233, x.shape[-1]).sum(2) for x in shared)])


def written(q, k, v):
    mask = qm.triu(qm.full((q.shape[-2], k.shape[-2]), -np.inf), 1)
    return qm.nn.softmax(q @ k.mT / 17**0.5 + mask, -1) @ v


def written_on_folded_heads(q, k, v):
    out = written(*(x.reshape(-1, *x.shape[2:]) for x in (q, k, v)))
    return out.reshape(*q.shape[:-1], -1)


@pytest.mark.parametrize("function", [written, written_on_folded_heads])
def test_written_by_hand(function):
    arrays = inputs()
    found = pulled_back(function, *arrays)
    assert is_tiled(found)
    check(found, expected(*arrays, past()))


def test_scores_that_are_compared_with_their_maximum_are_not_computed_again():
    q, k, _, g = inputs()
    found = pulled_back(lambda q, k: (q @ k.mT).max(-1), q, k, g[..., 0])
    assert not is_tiled(found)
    best = (q.astype(float) @ k.mT).argmax(-1)[..., None]
    assert_matches(found[1], g[..., :1] * np.take_along_axis(k, best, -2), tolerance=1e-6)


def test_heads_that_are_slices_of_one_projection():
    q, k, v, g = (normal(2, 3, 229, 16, seed=seed) for seed in range(4))

    def merged(*parts):
        return np.concatenate([x.swapaxes(1, 2).reshape(2, 229, 48) for x in parts], -1)

    def layer(x):
        parts = (part.reshape(2, 229, 3, 16).transpose(1, 2) for part in qm.split(x, 3, axis=-1))
        return attend(*parts, is_causal=True).transpose(1, 2).reshape(2, 229, 48)

    found = pulled_back(layer, merged(q, k, v), merged(g))
    assert is_tiled(found)
    out, *gradients, _ = expected(q, k, v, g, past(229, 229))
    check(found, [merged(out), merged(*gradients)])


def test_a_bias_and_a_temperature():
    q, k, v, g = inputs()
    bias = normal(3, 211, 233, seed=5)
    *wanted, ds = expected(q, k, v, g, bias=bias)
    check(pulled_back(attend, q, k, v, bias, g), [*wanted, ds.sum(0)])

    def tempered(q, k, v, t):
        return qm.nn.softmax(q @ k.mT * t, -1) @ v

    *wanted, ds = expected(q, k, v, g)
    found = pulled_back(tempered, q, k, v, np.float32(17**-0.5), g)
    assert is_tiled(found)
    check(found, [*wanted, np.sum(ds * (q @ k.mT))], 1e-4)


def test_symbolic_lengths():
    t = qm.Dim("t", 1, 2048)

    def gradients(q, k, v, g):
        return qm.vjp(lambda *x: attend(*x, is_causal=True), q, k, v)[1](g)

    function = qm.jit(gradients, shapes=[(2, 3, t, width) for width in (17, 17, 24, 24)])
    for length in (1, 7, 96, 203):
        arrays = inputs(queries=length, keys=length)
        found = function(*(qm.asarray(x, device="cpu") for x in arrays))
        for tensor, truth in zip(found, expected(*arrays, past(length, length))[1:4], strict=True):
            np.testing.assert_allclose(tensor.numpy(), truth, atol=2e-5)


def test_under_vmap():
    arrays = inputs()

    def gradients(q, k, v, g):
        return qm.vjp(lambda *x: attend(*x, is_causal=True), q, k, v)[1](g)

    found = qm.vmap(gradients)(*(qm.asarray(x, device="cpu") for x in arrays))
    assert is_tiled(found)
    check(found, expected(*arrays, past())[1:])


def test_forward_mode_and_second_derivatives():
    q, k, v, g = inputs(dtype=np.float64)
    direction, step = normal(*k.shape, dtype=np.float64, seed=9), 1e-5
    after, before = (expected(q, k + d * direction, v, g, past()) for d in (step, -step))
    slopes = [(a - b) / (2 * step) for a, b in zip(after, before, strict=True)]
    q, k, v, g, direction = (qm.asarray(x, device="cpu") for x in (q, k, v, g, direction))

    def result(k):
        return attend(q, k, v, is_causal=True)

    gradient = qm.grad(lambda k: (result(k) * g).sum())
    check([qm.jvp(result, (k,), (direction,))[1]], [slopes[0]], 1e-7)
    check([qm.jvp(gradient, (k,), (direction,))[1]], [slopes[2]], 1e-7)
    check([qm.grad(lambda k: (gradient(k) * direction).sum())(k)], [slopes[2]], 1e-7)


@pytest.mark.parametrize("function", [attend, lambda *x: attend(*x, is_causal=True), written])
@pytest.mark.parametrize("heads", [1, 8])
def test_memory_is_linear_in_the_length(function, heads):
    for length in (4096, 100_003):
        x = [
            qm.full((heads, length, 64), k, device="cpu").contiguous() for k in (1.0, 2.0, 3.0, 4.0)
        ]
        held = qm.plan(*pulled_back(function, *x)[1:]).temporary_bytes / x[0].nbytes
        assert held < 10


def test_a_window_hides_what_lies_beyond_it():
    """A NaN that the kernels never read cannot reach a gradient."""
    q, k, v, g = inputs(queries=400, keys=400)
    wanted = expected(q, k, v, g, past(400, 400, window=30))
    k[..., 200, :] = v[..., 200, :] = np.nan
    found = pulled_back(lambda *x: attend(*x, is_causal=True, window=30), q, k, v, g)
    clean = np.r_[:171, 230:400]
    qm.realize(*found)
    for tensor, truth in zip(found, wanted, strict=False):
        assert_matches(
            tensor.numpy()[..., clean, :], truth[..., clean, :].astype("f"), tolerance=1e-5
        )


def test_the_bits_do_not_depend_on_the_threads():
    code = """
import hashlib, numpy as np, quorem as qm
q, k, v, g = qm.asarray(np.random.default_rng(0).standard_normal((4, 5, 301, 19), np.float32))
found = qm.vjp(lambda *x: qm.nn.scaled_dot_product_attention(*x, is_causal=True), q, k, v)[1](g)
print(sum(kernel.name.startswith("tiles") for kernel in qm.plan(*found).kernels))
qm.realize(*found)
print(hashlib.sha256(b"".join(x.numpy().tobytes() for x in found)).hexdigest())
"""
    one, many = (run_python("-c", code, QUOREM_THREADS=n).stdout.split() for n in ("1", "16"))
    assert (one[0], many[0]) == ("1", "2")
    assert one[1] == many[1]
