import numpy as np
import plain_nn
import pytest
import reference
from nn_cases import GROUPS, evaluate
from support import FLOATS, Batch, assert_matches, normal

import quorem as qm
from quorem import _core, nn, random

CASES = [text for group in GROUPS.values() for text in group]
CLOSE = {"tolerance": 2e-6}


def ours_and_plain(text, dtype):
    """Both start from inputs that are rounded to `dtype`."""

    def rounded(array, final):
        return array.astype(dtype).astype(final) if array.dtype == np.float64 else array

    found = evaluate(text, nn, lambda array: qm.asarray(rounded(array, dtype)))
    with np.errstate(divide="ignore"):
        expected = evaluate(text, plain_nn, lambda array: rounded(array, np.float64))
    return found, rounded(np.asarray(expected), dtype)


def test_every_function_has_a_case():
    tested = {text.partition("(")[0] for text in CASES}
    schedules = {name for name in nn.__all__ if "schedule" in name} | {"exponential_decay"}
    of_pytrees = {"SGD", "Adam", "AdamW", "global_norm", "clip_by_global_norm"}
    assert set(nn.__all__) - tested == schedules | of_pytrees | {"dropout"}


@pytest.mark.parametrize("group", GROUPS)
def test_float32(group, device):
    """Software Vulkan compiles slowly, so it takes every other case."""
    with Batch() as batch:
        for text in GROUPS[group][:: 2 if device == "vulkan" else 1]:
            batch.expect(text, *ours_and_plain(text, np.float32), **CLOSE)


@pytest.mark.parametrize("dtype", [dtype for dtype in FLOATS if dtype != np.float32], ids=str)
def test_other_floats_keep_their_dtype_and_round_once(dtype):
    closeness = {"ulps": 1, "tolerance": 1e-14 if dtype == np.float64 else 2e-6}
    for text in CASES:
        found, expected = ours_and_plain(text, dtype)
        assert_matches(_core._interpret(found), expected, text, **closeness)


@pytest.mark.parametrize("dtype", [dtype for dtype in FLOATS if dtype != np.float32], ids=str)
def test_other_floats_compiled(dtype, device):
    closeness = {"ulps": 1, "tolerance": 1e-14 if dtype == np.float64 else 2e-6}
    chosen = GROUPS["activations"][5:7] + GROUPS["activations"][-2:] + GROUPS["layers"][7:8]
    with Batch() as batch:
        for text in [*chosen, GROUPS["convolutions"][0], GROUPS["attention"][0]]:
            batch.expect(text, *ours_and_plain(text, dtype), **closeness)


def test_extremes(device):
    x = np.array([[1e30, 0, -1e30], [-1e4, -1e4, -np.inf], [np.nan, 0, 0]], np.float32)
    far = np.float32([-np.inf, -200, 200, np.inf, np.nan])
    integers = np.array([[-7, -128, -3, -128]], np.int8)
    with Batch() as batch:
        batch.expect("", nn.softmax(x), np.float32([[1, 0, 0], [0.5, 0.5, 0], [np.nan] * 3]))
        batch.expect("empty", nn.softmax(x[:, :0]), x[:, :0])
        batch.expect("sigmoid", nn.sigmoid(far), np.float32([0, 0, 1, 1, np.nan]))
        batch.expect("softplus", nn.softplus(far), np.float32([0, 0, 200, np.inf, np.nan]))
        batch.expect("relu", nn.relu(far), np.maximum(far, 0))
        losses = nn.cross_entropy(x[:2], np.uint8([1, 0]), reduction="none")
        batch.expect("masked logits", losses, np.float32([1e30, np.log(2)]), ulps=2)
        batch.expect("padding", nn.max_pool1d(integers, 2, padding=1), np.int8([[-7, -3, -128]]))


def test_causal_attention_never_reads_the_future(device):
    x = normal(40, 8)
    spoiled = np.concat([x[:-1], np.full((1, 8), np.nan, np.float32)])
    result = nn.scaled_dot_product_attention(x, spoiled, spoiled, is_causal=True).numpy()
    np.testing.assert_allclose(
        result[:-1], reference.attention(x, x, x, is_causal=True)[:-1], atol=1e-5
    )
    assert np.isnan(result[-1]).all()


def test_dropout_keeps_what_bernoulli_marks_and_scales_it():
    x, key = normal(7, 19), random.key(1)
    kept = random.bernoulli(key, 0.75, x.shape).numpy()
    weights = reference.softmax(x @ normal(19, 19).T / np.float32(19**0.5))
    attended = nn.scaled_dot_product_attention(
        x, normal(19, 19), np.eye(19, dtype=np.float32), dropout_p=0.25, dropout_key=key
    )
    with Batch() as batch:
        batch.expect("", nn.dropout(x, 0.25, key=key), x * kept / 0.75, ulps=2)
        batch.expect("all", nn.dropout(x, 1, key=key), np.zeros_like(x))
        batch.expect("not training", nn.dropout(x, training=False), x)
        batch.expect("attention", attended, weights * kept / 0.75, **CLOSE)


def test_running_statistics_follow_through_jit_and_grad():
    @qm.jit
    def step(weight, running, x):
        def loss(weight):
            return nn.batch_norm(x, running["mean"], running["var"], weight, training=True).sum()

        return qm.grad(loss)(weight)

    running = {"mean": qm.zeros(3), "var": qm.ones(3)}
    mean, variance = np.zeros(3, np.float32), np.ones(3, np.float32)
    for seed in range(3):
        x = normal(5, 3, 7, seed=seed)
        step(qm.ones(3), running, x)
        mean += 0.1 * (x.mean((0, 2)) - mean)
        variance += 0.1 * (x.var((0, 2), ddof=1) - variance)
    assert_matches(running["mean"], mean, **CLOSE)
    assert_matches(running["var"], variance, **CLOSE)


def test_one_trace_serves_every_batch_and_length():
    traces = []

    @qm.jit(shapes=[(qm.Dim("batch", 1, 9), 2, qm.Dim("length", 4, 40)), None])
    def network(x, weight):
        traces.append(x.shape)
        return layers(nn, x, weight)

    def layers(functions, x, weight):
        x = functions.max_pool1d(functions.conv1d(x, weight, padding=1), 2)
        return functions.adaptive_avg_pool1d(functions.group_norm(x, 2), 1)

    for shape in [(1, 2, 4), (3, 2, 37)]:
        x, weight = normal(*shape), normal(4, 2, 3)
        expected = layers(plain_nn, x, weight).astype(np.float32)
        assert_matches(network(x, weight), expected, tolerance=1e-5)
    assert len(traces) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"scale_factor": 2},
        {"scale_factor": 0.6},
        {"size": 7},
        {"scale_factor": 1.5, "mode": "cubic"},
        {"size": 5, "mode": "linear", "antialias": True},
        {"size": 3, "mode": "area"},
    ],
    ids=str,
)
def test_one_trace_resizes_every_length(options):
    resize = qm.jit(lambda x: nn.interpolate(x, **options), shapes=[(1, 2, qm.Dim("n", 2, 40))])
    for length in (2, 5, 37):
        x = normal(1, 2, length)
        expected = plain_nn.interpolate(x, **options).astype(np.float32)
        assert_matches(resize(x), expected, **CLOSE)


def test_one_trace_runs_every_sequence_and_its_padding_is_never_read():
    def loss(weights, x, lengths):
        return nn.lstm(x, None, *weights, reverse=True, lengths=lengths)[0].sum()

    batch = qm.Dim("batch", 1, 9)
    shapes = [None, (qm.Dim("time", 1, 9), batch, 3), (batch,)]
    step = qm.jit(qm.value_and_grad(loss), shapes=shapes)
    weights = normal(8, 3), normal(8, 2)
    for lengths in ([2], [4, 0, 1]):
        x = normal(max(lengths) + 1, len(lengths), 3)
        x[np.arange(len(x))[:, None] >= lengths] = np.nan
        value, gradients = step(weights, x, np.array(lengths))
        expected = plain_nn.lstm(x, None, *weights, reverse=True, lengths=lengths)[0].sum()
        assert_matches(value, np.float32(expected), tolerance=1e-5)
        assert all(np.isfinite(gradient).all() for gradient in map(np.asarray, gradients))


def test_resampling_keeps_a_nan_to_the_outputs_that_read_it(device):
    x = np.float32([[[np.nan, 1, 2, 3, 4, 5, 6, np.nan]]])
    grid = np.float32([[[-9], [0], [np.inf]]])
    with Batch() as batch:
        shrunk = nn.interpolate(x, 4, mode="linear", antialias=True)
        batch.expect("antialias", shrunk, np.float32([[[np.nan, 2.5, 4.5, np.nan]]]), ulps=4)
        batch.expect("grid", nn.grid_sample(x, grid), np.float32([[[0, 3.5, 0]]]))
