import gc
import mmap
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import Batch, Counters, assert_matches, normal

import quorem as qm
from quorem import _core, nn, random


def sgd(x, grads, lr, momentum=0, dampening=0, weight_decay=0, nesterov=False):
    velocity = None
    for grad in grads:
        grad = grad + weight_decay * x
        velocity = grad if velocity is None else momentum * velocity + (1 - dampening) * grad
        x = x - lr * (grad + momentum * velocity if nesterov else velocity)
    return x


def adamw(x, grads, lr, betas=(0.9, 0.999), eps=1e-8, weight_decay=1e-2):
    average = squares = 0
    for t, grad in enumerate(grads, 1):
        average = betas[0] * average + (1 - betas[0]) * grad
        squares = betas[1] * squares + (1 - betas[1]) * grad**2
        stride = average / (1 - betas[0] ** t) / (np.sqrt(squares / (1 - betas[1] ** t)) + eps)
        x = x - lr * (stride + weight_decay * x)
    return x


def test_updates_follow_the_published_rules(device):
    cases = [
        (nn.SGD, sgd, {}),
        (nn.SGD, sgd, {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.2}),
        (nn.SGD, sgd, {"momentum": 0.9, "nesterov": True}),
        (nn.AdamW, adamw, {}),
        (nn.AdamW, adamw, {"betas": (0, 0.5), "eps": 0.1, "weight_decay": 0.3}),
    ]
    start, grads = normal(17), normal(3, 17)
    with Batch() as batch:
        for kind, rule, options in cases:
            optimizer, x = kind(0.1, **options), qm.asarray(start)
            state = optimizer.init(x)
            for grad in grads:
                x, state = optimizer.update(x, grad, state)
            expected = rule(start.astype(float), grads.astype(float), 0.1, **options)
            batch.expect(options, x, expected.astype(np.float32), tolerance=3e-7)


def test_nests_match_by_key_and_halves_keep_float32_moments():
    half = normal(3, dtype=ml_dtypes.bfloat16)
    params = {"a": [qm.asarray(half).named("m"), None], "b": qm.ones(3)}
    optimizer = nn.SGD(momentum=0.5)
    grads = {"b": qm.full(3, 4.0), "a": [qm.asarray(half), None]}
    updated, state = optimizer.update(params, grads, optimizer.init(params), lr=0.5)
    assert_matches(_core._interpret(updated["a"][0]), half / 2)
    assert_matches(_core._interpret(updated["b"]), np.float32([-1, -1, -1]))
    assert (updated["a"][0].names, updated["a"][1]) == (params["a"][0].names, None)
    assert state["momentum_buffer"]["a"][0].dtype == qm.float32


OPTIMIZER = nn.AdamW(weight_decay=0.125)
TRUTH = np.float32([[1, -2, 3]])


def step(params, state, key, lr):
    """Of a linear regression, with a new batch for each key."""
    x = random.uniform(key, (8, 3), low=-1)
    grads = qm.grad(lambda p: nn.mse_loss(nn.linear(x, p["w"]), nn.linear(x, TRUTH)))(params)
    return OPTIMIZER.update(params, grads, state, lr)


def start():
    params = {"w": qm.asarray(np.zeros_like(TRUTH))}
    return params, OPTIMIZER.init(params)


@pytest.mark.parametrize(("run", "wrap"), [(qm.jit(step), qm.asarray), (step, float)])
def test_changing_the_learning_rate_compiles_nothing(run, wrap):
    key = random.key(0)
    run(*start(), key, wrap(0.3))[0]["w"].realize()
    counters = Counters()
    for rate in (0.01, 0.0, 1.0, 0.125, 0.9):
        params, _ = run(*start(), key, wrap(rate))
        # Adam's first step moves each weight by the rate.
        assert_matches(abs(params["w"].numpy()), np.full_like(TRUTH, rate), tolerance=1e-5)
    assert counters.compilations == 0


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_memory_is_flat_over_ten_thousand_steps():
    jitted, key = qm.jit(step), random.key(0)
    params, state = start()

    def train(numbers):
        nonlocal params, state
        for number in numbers:
            lr = qm.asarray(1 / (20 + number))
            params, state = jitted(params, state, random.fold_in(key, number), lr)
        gc.collect()
        sys._clear_type_cache()  # It keeps up to 4,096 of the names that C++ has looked up.
        return np.array(
            [_core._statistics()["live_bytes"], sys.getallocatedblocks(), resident_bytes()]
        )

    before = train(range(500))
    buffers, objects, resident = train(range(500, 10_500)) - before
    assert buffers == 0
    assert objects < 100
    assert resident < 10_000 * 32  # Less than one small allocation a step.
    assert state["step"].item() == 10_500
    assert (np.sign(params["w"].numpy()) == np.sign(TRUTH)).all()
