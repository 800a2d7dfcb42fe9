"""One computation in several spellings: each has NumPy's values and the same kind of plan."""

import numpy as np
import pytest
from support import assert_matches, normal

import quorem as qm

LOWEST = float(np.finfo(np.float32).min)


def softmax(xp, s):
    if xp is qm:
        return qm.nn.softmax(s, -1)
    return written_softmax(np, s)


def written_softmax(xp, s):
    e = xp.exp(s - xp.max(s, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


def evaluate(xp, text, **arrays):
    """Lines of Python, of which the last is the result. NumPy computes in float64."""
    names = {
        name: qm.asarray(x, device="cpu") if xp is qm else x.astype(float) if x.dtype == "f" else x
        for name, x in arrays.items()
    }
    names |= {"xp": xp, "inf": np.inf, "lowest": LOWEST}
    names |= {"softmax": lambda s: softmax(xp, s), "written": lambda s: written_softmax(xp, s)}
    *statements, result = text.split("; ")
    with np.errstate(all="ignore"):
        exec("\n".join(statements), names)
        return eval(result, names)


def attention(xp, text, length, spoil=None):
    q, k, v = (normal(2, 2, length, width, seed=seed) for seed, width in enumerate((12, 12, 20)))
    if spoil:
        spoil(q, k, v)
    keeps = np.arange(length) < np.array([length - 40, length - 3]).reshape(2, 1, 1, 1)
    given = (
        f"n = {length}; s = q @ k.mT / 3; i = xp.arange(n); ones = xp.ones((n, n), dtype=s.dtype)"
    )
    bias = normal(2, 1, length, seed=3)
    return evaluate(xp, f"{given}; {text}", q=q, k=k, v=v, keeps=keeps, bias=bias)


UNMASKED = [
    "softmax((q * 0.3) @ k.mT) @ v",
    "softmax(q @ (k / 3).mT) @ v",
    "softmax((q * 0.6) @ (k.mT * 0.6)) @ v",
    "written(s) @ v",
    "e = xp.exp(s - s.max(-1)[..., None]); e @ v / e.sum(-1)[..., None]",
    "e = xp.exp(s); e / e.sum(-1)[..., None] @ v",
    "p = softmax(xp.einsum('bhid,bhjd->bhij', q, k)); "
    "xp.einsum('bhij,bhjd->bihd', p, v).reshape(2, n, 40)",
    "softmax(s.reshape(4, n, n)) @ v.reshape(4, n, 20)",
    "g = lambda x: xp.broadcast_to(x[:, :, None], (2, 2, 3, *x.shape[2:])).reshape(2, 6, n, -1); "
    "softmax(xp.concat([q, -q, 2 * q], axis=1) @ g(k).mT) @ g(v)",
    "softmax(s + bias) @ v",
    "softmax(s + xp.where(keeps & (keeps | (i > 0)).mT, 0, lowest).astype(s.dtype)) @ v",
    "softmax(xp.where(keeps, s, -inf)) @ v",
    "softmax(s + (1 - xp.broadcast_to(keeps, (2, 1, n, n)).astype(s.dtype)) * lowest) @ v",
    "softmax(s + xp.triu(ones * lowest, 1)) @ v",
    "softmax(s + xp.where(keeps & (i[:, None] >= i), 0, lowest).astype(s.dtype)) @ v",
    "softmax(xp.where(xp.tril(ones) == 0, -1e9, s)) @ v",
    "softmax(xp.where(xp.tril(ones) == 0, -inf, s) / 2) @ v",
    "p = softmax(xp.where(~keeps[..., :1] | (i[:, None] > 4), s, -inf)); "
    "xp.where(xp.isnan(p), 0, p) @ v",
    "xp.nan_to_num(written(xp.where(keeps & (i < n - 40) != keeps, s, -inf))) @ v",
    "t = xp.where(keeps & (i < n - 40) != keeps, s, -inf); "
    "xp.where(xp.all(t == -inf, axis=-1, keepdims=True), 0, softmax(t)) @ v",
]
CAUSAL = [
    "softmax(xp.where(xp.tril(xp.ones((n, n), dtype=xp.bool)), s, -inf)) @ v",
    "softmax(xp.where(xp.tril(ones) == 0, -inf, s)) @ v",
    "softmax(xp.where(xp.triu(ones, 1).astype(xp.bool), -inf, s + bias)) @ v",
    "written(xp.where(i[:, None] >= i, s, -inf)) @ v",
    "softmax(s + xp.triu(xp.full((n, n), -inf, dtype=s.dtype), 1)) @ v",
    "softmax(xp.log(xp.tril(ones)) + s + bias) @ v",
    "softmax(xp.where(keeps & (i[:, None] >= i), s, -inf)) @ v",
    "j = i.astype(xp.int32); "
    "softmax(xp.where((j > j[:, None]) | (j[:, None] - j > 70), -inf, s)) @ v",
    "p = softmax(xp.where(i[:, None] - 5 >= i, s, -inf)); xp.where(xp.isnan(p), 0, p) @ v",
    "e = xp.exp(s) * xp.tril(ones); e / e.sum(-1)[..., None] @ v",
    "xp.tril(s) @ v",
    "xp.permute_dims(softmax(s + xp.triu(ones * -inf, 1)) @ v, (0, 2, 1, 3)).reshape(2, 1, n, 40)",
    "t = s + xp.triu(ones * -inf, 1); (softmax(t.reshape(4, n, n)) @ v.reshape(4, n, 20))",
]


@pytest.mark.parametrize("text", UNMASKED + CAUSAL)
def test_attention_is_one_kernel_whose_scratch_holds_no_whole_row(text):
    assert_matches(attention(qm, text, 211), attention(np, text, 211).astype("f"), tolerance=1e-5)
    # Whole rows of this length would not fit in a task's scratch, and the scores would be stored.
    length = 1 << 20
    q, keeps = qm.ones((2, 2, length, 12)).contiguous(), qm.ones((2, 1, 1, length), dtype=qm.bool)
    v = qm.ones((2, 2, length, 20)).contiguous()
    given = f"n = {length}; s = q @ k.mT / 3; i = xp.arange(n); ones = xp.ones((n, n))"
    arrays = {"q": q, "k": -q, "v": v, "keeps": keeps.contiguous(), "bias": q[:, :1, None, :, 0]}
    plan = qm.plan(evaluate(qm, f"{given}; {text}", **arrays))
    # A failure must not print those tensors.
    temporary_bytes, names = plan.temporary_bytes, [kernel.name for kernel in plan.kernels]
    assert temporary_bytes < 1 << 31
    assert sum(not name.startswith("map") for name in names) == 1


@pytest.mark.parametrize("text", CAUSAL)
def test_a_causal_mask_bounds_the_loops(text):
    """A NaN that the kernel never reads cannot reach its result."""

    def spoil(_, k, v):
        k[..., -1, :] = v[..., -1, :] = np.nan

    found = attention(qm, text, 211, spoil).numpy()
    assert_matches(
        found[..., :-1, :], attention(np, text, 211)[..., :-1, :].astype("f"), tolerance=1e-5
    )


def test_a_finite_mask_still_weighs_a_row_that_it_hides_whole():
    text = "softmax(s + xp.where((i[:, None] >= i) & (i > 8), 0, lowest).astype(s.dtype)) @ v"
    found = attention(qm, text, 211).numpy()
    assert_matches(found, attention(np, text, 211).astype("f"), tolerance=1e-5)
    assert_matches(found[..., 3, :], normal(2, 2, 211, 20, seed=2).mean(-2), tolerance=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "softmax(s) @ v",
        "p = written(s); xp.where(xp.isnan(p), 0, p) @ v",
        "p = written(s); xp.where(xp.isnan(p), 1, p) @ v",
        "xp.where(i < 150, softmax(s), 0) @ v",
        "xp.where(keeps & (q[..., :1] > 0), softmax(s), 0) @ v",
        "m = s.max(-1)[..., None]; xp.where(xp.isnan(m), 7, xp.exp(s - m) @ v)",
    ],
)
def test_a_nan_that_no_mask_hides_is_kept(text):
    def spoil(q, k, v):
        q[0, 0, 5, 1], q[0, 1, 150, 0], k[1, 0, 100, 3], v[1, 1, 7, 2] = (
            np.nan,
            np.inf,
            np.nan,
            np.nan,
        )

    wanted = attention(np, text, 211, spoil).astype("f")
    assert_matches(attention(qm, text, 211, spoil), wanted, tolerance=1e-5)


def test_probabilities_that_are_read_have_their_zeros():
    text = "softmax(s + xp.triu(xp.full((n, n), -inf, dtype=s.dtype), 1))"
    assert_matches(attention(qm, text, 67), attention(np, text, 67).astype("f"), tolerance=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "xp.sum(-(a[:, :, None] * b), axis=1)",
        "xp.sum(a[:, :, None] * b * 0.3, axis=1)",
        "xp.sum(a[:, :, None] * b * b[:, :1], axis=1)",
        "xp.sum(b * a[:, :, None] / (2 + a[0, :, None] ** 2) * -b[3], axis=1)",
        "xp.sum(a[:, :, None] * b * (a[:, :1] + b[0])[:, None], axis=1)",
    ],
)
def test_a_sum_over_several_factors_is_a_contraction(text):
    a, b = normal(67, 131), normal(131, 83, seed=1)
    found = evaluate(qm, text, a=a, b=b)
    assert qm.plan(found).kernels[-1].name.startswith("contraction")
    assert_matches(found, evaluate(np, text, a=a, b=b).astype("f"), tolerance=1e-5)


def test_a_negated_sum_of_zeros_is_positive_zero():
    a = qm.zeros((67, 131)).contiguous()
    assert not np.signbit(qm.sum(-(a[:, :, None] * a.T), axis=1).numpy()).any()


@pytest.mark.parametrize("x_shape", [(96,), (96, 5), (3, 96, 1)])
def test_gathered_experts_are_multiplied_as_blocks(x_shape):
    experts = qm.quantize(qm.asarray(normal(5, 43, 96), device="cpu"), "Q4_0").realize()
    ids, x = np.array([3, -1, 0]), normal(*x_shape, seed=1)
    found = experts[qm.asarray(ids, device="cpu")] @ qm.asarray(x, device="cpu")
    assert any(kernel.name.startswith("block_product") for kernel in qm.plan(found).kernels)
    wanted = experts.astype(qm.float64).numpy()[ids] @ x
    assert_matches(found, wanted.astype("f"), tolerance=1e-5)
    with pytest.raises(IndexError):
        (experts[qm.asarray(ids + 2, device="cpu")] @ qm.asarray(x, device="cpu")).realize()


@pytest.mark.parametrize(
    "text",
    ["s + mask", "xp.where(mask == 0, s, -1e9)", "(s + xp.maximum(mask, lowest)) * 0.7"],
)
def test_a_mask_that_is_data_hides_whole_chunks(text):
    """A NaN that the kernel never reads cannot reach its result."""
    q, k, v = (normal(2, 500, 12, seed=seed) for seed in range(3))
    mask = np.triu(np.full((500, 500), -np.inf, np.float32), 1)
    mask[300:, 40:250] = -np.inf
    mask[340, 100] = 0
    text = f"s = q @ k.mT; softmax({text}) @ v"
    wanted = evaluate(np, text, q=q, k=k, v=v, mask=mask).astype("f")
    assert_matches(evaluate(qm, text, q=q, k=k, v=v, mask=mask), wanted, tolerance=1e-5)
    v[:, -1] = np.nan
    found = evaluate(qm, text, q=q, k=k, v=v, mask=mask).numpy()
    assert_matches(found[:, :380], wanted[:, :380], tolerance=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.bool_])
def test_each_score_meets_its_own_element_of_a_bias(dtype):
    q, k, v = normal(2, 3, 131, 12), normal(2, 3, 307, 12, seed=1), normal(2, 3, 307, 9, seed=2)
    bias = normal(3, 131, 307).clip(0).astype(dtype)
    text = "s = q @ k.mT; softmax(s + bias.astype(s.dtype)) @ v"
    wanted = evaluate(np, text, q=q, k=k, v=v, bias=bias).astype("f")
    assert_matches(evaluate(qm, text, q=q, k=k, v=v, bias=bias), wanted, tolerance=1e-5)


GRID = [(i, j) for i in range(3) for j in range(3)]


@pytest.mark.parametrize(
    ("taps", "step", "dilation", "is_one"),
    [
        (GRID, 1, 1, True),
        (GRID[::-1], 2, 1, True),
        ([(j, i) for i, j in GRID], 1, 2, True),
        (GRID[3:6], 1, 1, True),
        (GRID[:4] + GRID[5:], 1, 1, False),
        ([*GRID[:8], (0, 0)], 1, 1, False),
    ],
)
def test_a_sum_of_shifted_products_is_one_contraction(taps, step, dilation, is_one):
    def convolve(xp, x, w):
        padded = xp.pad(x, [(0, 0), (0, 0), (dilation,) * 2, (dilation,) * 2])
        total = w[:, 0, 0, 0, None, None]
        for i, j in taps:
            window = padded[..., i * dilation :, j * dilation :][..., :13:step, :17:step]
            total = total + xp.einsum("bchw,fc->bfhw", window, w[..., i, j])
        return xp.maximum(total, 0)

    x, w = normal(2, 11, 13, 17), normal(19, 11, 3, 3)
    found = convolve(qm, qm.asarray(x, device="cpu"), qm.asarray(w, device="cpu"))
    assert (len(qm.plan(found).kernels) < 3) == is_one
    assert_matches(found, convolve(np, x.astype(float), w).astype("f"), tolerance=1e-5)
