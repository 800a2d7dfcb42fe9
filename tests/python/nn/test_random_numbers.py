import hashlib
import math
from statistics import NormalDist

import ml_dtypes
import numpy as np
import pytest
from support import Batch, Counters, assert_matches

import quorem as qm
from quorem import _core, random


def threefry(key, counters):
    """Threefry-2x32-20, for 64-bit counters."""
    counters = np.array(counters, np.uint64, ndmin=1)
    keys = np.uint32([key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA] * 3)
    x, y = (counters >> 32).astype(np.uint32) + keys[0], counters.astype(np.uint32) + keys[1]
    for number, turn in enumerate(([13, 15, 26, 6, 17, 29, 16, 24] * 3)[:20], 1):
        x += y
        y = (y << turn | y >> 32 - turn) ^ x
        if number % 4 == 0:
            x, y = x + keys[number // 4], y + keys[number // 4 + 1] + number // 4
    return x, y


def interpreted(tensor):
    return np.asarray(_core._interpret(tensor))


@pytest.mark.parametrize(
    ("seed", "counter", "expected"),
    [
        (0, 0, [0x6B200159, 0x99BA4EFE]),
        (2**64 - 1, 2**64 - 1, [0x1CB996FC, 0xBB002BE7]),
        (0x13198A2E03707344, 0x243F6A8885A308D3, [0xC4923A9C, 0x483DF7A0]),
    ],
)
def test_the_generator_gives_random123s_known_answers(seed, counter, expected):
    key = random.key(seed)
    assert np.concat(threefry(key.tolist(), counter)).tolist() == expected
    assert random.fold_in(key, counter).tolist() == expected
    assert qm.jit(random.fold_in)(key, np.array(counter, np.uint64)).tolist() == expected


def test_each_distribution_is_its_formula_of_the_generators_words(device):
    key, count = random.key(2**40 + 7), 1001
    high, low = threefry([2**8, 7], range(count))
    wide = high.astype(np.uint64) << 32 | low
    unit = ((high ^ low) >> 9) / 2**23
    turn = threefry(np.concat(threefry([2**8, 7], 2**64 - 1)), range(count))
    u, v = ((x >> 12) / 2**52 + 2**-53 for x in (wide, turn[0].astype(np.uint64) << 32 | turn[1]))
    quantiles = np.float32([NormalDist().inv_cdf(p + 2**-25) for p in unit])
    logits = np.log([1, 2, 3, 4, 5, 6, 7], dtype=np.float32)
    noisy = logits - np.log(-np.log(unit + 2**-24)).reshape(-1, 7)
    with Batch() as batch:
        batch.expect("bits", random.bits(key, (7, 143)), (high ^ low).reshape(7, 143))
        batch.expect("64 bits", random.bits(key, count, qm.uint64), wide)
        batch.expect("uniform", random.uniform(key, count), unit.astype(np.float32))
        shifted = random.uniform(key, count, low=-2, high=5)
        batch.expect("bounds", shifted, np.float32(7 * unit - 2), tolerance=2e-7)
        batch.expect("normal", random.normal(key, count), quantiles, tolerance=1e-6)
        expected = np.sqrt(-2 * np.log(u)) * np.sin(np.pi * (v - 0.5))
        batch.expect("float64", random.normal(key, count, qm.float64), expected, ulps=8)
        expected = np.int64([(int(word) * 1003 >> 64) - 3 for word in wide])
        batch.expect("integers", random.integers(key, count, -3, 1000), expected)
        batch.expect("bernoulli", random.bernoulli(key, 0.25, count), unit < 0.25)
        batch.expect("categorical", random.categorical(key, logits, shape=143), noisy.argmax(1))
        batch.expect("permutation", random.permutation(key, count), np.argsort(wide))


def test_the_stream_is_the_same_on_every_device_and_in_every_release(device):
    key, count = random.key(2024), 4099
    draws = {
        "normal": random.normal(key, count),
        "normal16": random.normal(key, count, qm.float16),
        "normal64": random.normal(key, count, qm.float64),
        "uniform": random.uniform(key, count, low=-0.3, high=1.7),
        "wide integers": random.integers(key, count, -(2**62), 2**63 - 1),
        "categorical": random.categorical(key, np.float32([0.5, -1, 2]), shape=count),
    }
    qm.realize(*draws.values())
    digests = {k: hashlib.sha256(x.numpy().tobytes()).hexdigest()[:12] for k, x in draws.items()}
    assert digests == {
        "normal": "1d1ac163f2a4",
        "normal16": "d6fbdda84362",
        "normal64": "854446d391e4",
        "uniform": "7d0f5e3d94c2",
        "wide integers": "aead64901463",
        "categorical": "f2b2bc595585",
    }


def test_distributions_have_the_right_shape():
    """Bounds are five standard deviations wide, and the seed is fixed."""
    count, keys = 20_000, random.split(random.key(5), 4)
    grid = np.linspace(-3, 3, 13)
    samples = [
        (random.normal(keys[0], count), grid, list(map(NormalDist().cdf, grid))),
        (random.normal(keys[1], count, qm.float64), grid, list(map(NormalDist().cdf, grid))),
        (random.integers(keys[2], count, -2, 5, qm.int8), range(-2, 6), np.arange(8) / 7),
        (
            random.categorical(keys[3], np.float32([1e6, -np.inf, 1e6 + 1]), shape=count),
            range(4),
            [0, 1 / (1 + math.e), 1 / (1 + math.e), 1],
        ),
    ]
    qm.realize(*(values for values, _, _ in samples))
    for values, edges, shares in samples:
        for edge, share in zip(edges, shares, strict=True):
            spread = math.sqrt(share * (1 - share) / count)
            assert abs((values.numpy() < edge).mean() - share) <= 5 * spread


def test_draws_stay_within_their_bounds():
    key = random.key(3)
    for dtype in (qm.float16, qm.bfloat16):
        values = interpreted(random.uniform(key, 3000, dtype, 100, 101)).astype(float)
        assert 100 == values.min() < values.max() < 101
    largest = float(ml_dtypes.finfo(np.float32).max)
    assert np.isfinite(interpreted(random.uniform(key, 99, low=-largest, high=largest))).all()
    assert set(interpreted(random.integers(key, 3000, 0, 256, qm.uint8))) == set(range(256))
    for low, high, dtype in [
        (-(2**31), 2**31, qm.int32),
        (-(2**63), 2**63, qm.int64),
        (0, 2**63 - 1, qm.int64),
        (2**63 + 5, 2**64 - 1, qm.uint64),
        (-9, -5, qm.int16),
    ]:
        values = interpreted(random.integers(key, 99, low, high, dtype)).tolist()
        assert {(value - low) * 4 // (high - low) for value in values} == {0, 1, 2, 3}
    assert interpreted(random.bernoulli(key, [0.0, 1.0], (99, 2))).sum(0).tolist() == [0, 99]
    assert interpreted(random.normal(key, (3, 0))).shape == (3, 0)
    table = np.arange(15).reshape(3, 5)
    order = interpreted(random.permutation(key, 5))
    assert_matches(interpreted(random.permutation(key, table, 1)), table[:, order])


def test_a_bound_may_be_a_dim():
    draw = qm.jit(lambda key, n: random.integers(key, 9, 1, n), shapes=[None, qm.Dim("n", 2, 99)])
    key = random.key(4)
    for count in (2, 77):
        assert_matches(draw(key, count), interpreted(random.integers(key, 9, 1, count)))


def test_a_jitted_call_draws_afresh_for_each_key_and_compiles_once():
    def draw(key):
        key, used = random.split(key)
        return key, random.bits(used, 5)

    jitted, key, seen = qm.jit(draw), random.key(0), set()
    jitted(key)
    counters = Counters()
    for _ in range(20):
        (expected_key, expected), (key, found) = draw(key), jitted(key)
        assert key.tolist() == interpreted(expected_key).tolist()
        assert found.tolist() == interpreted(expected).tolist()
        seen.update(found.tolist())
    assert len(seen) == 100
    assert counters.compilations == 0


def test_many_draws_from_many_classes_invert_the_running_sum(device):
    key, count = random.key(2**40 + 7), 1501
    logits = np.random.default_rng(3).normal(50, 3, (2, 1, 307)).astype(np.float32)
    logits[0, 0, [0, 100, 306]] = -np.inf
    high, low = threefry([2**8, 7], range(2 * count))
    unit = ((high.astype(np.uint64) << 32 | low) / 2**64).reshape(2, count)
    sums = np.exp(logits[:, 0].astype(float)).cumsum(1)
    expected = [np.searchsorted(sums[k] / sums[k, -1], unit[k], "right") for k in (0, 1)]
    with Batch() as batch:
        batch.expect("rows", random.categorical(key, logits, shape=(2, count)), expected)


def test_many_draws_from_rows_that_are_not_finite():
    logits = np.zeros((3, 1, 41), np.float32)
    logits[0, 0, [5, 33]], logits[1, 0, 7], logits[2] = np.inf, np.nan, -np.inf
    for count in (9, 2003):
        drawn = random.categorical(random.key(1), logits, shape=(3, count)).tolist()
        assert [set(drawn[0]), set(drawn[1])] == [{5, 33}, {0}]
    assert set(drawn[2]) == set(range(41))


def test_the_cost_of_draws_is_not_their_number_times_the_classes():
    count = 300_007
    drawn = random.categorical(random.key(0), np.zeros(count, np.float32), shape=count)
    assert f"{count}, {count}" not in _core._program(drawn)
    assert qm.plan(drawn).temporary_bytes < 64 * count
    assert abs(np.unique(drawn).size / count - (1 - 1 / math.e)) < 0.003


def test_draws_over_dims_are_those_of_fixed_sizes():
    def draw(key, logits, like):
        return random.categorical(key, logits, shape=like.shape)

    jitted = qm.jit(draw, shapes=[(2,), (qm.Dim("k", 1, 10**5),), (qm.Dim("n", 1, 10**5),)])
    for classes, count in [(32, 99), (33, 33), (99, 32), (1, 1), (701, 53)]:
        arguments = random.key(4), qm.linspace(0.0, 2.0, classes), qm.zeros(count)
        assert jitted(*arguments).tolist() == interpreted(draw(*arguments)).tolist()


def test_a_tiny_chance_is_not_rounded_up(device):
    key, count = random.key(2**40 + 7), 1001
    high, low = threefry([2**8, 7], range(count))
    unit = ((high ^ low) >> 9) / 2**23
    # Each chance lies within the step that the first 23 bits fall in.
    chances = np.float32(unit + 2**-24)
    expected = unit + (low >> 9) / 2**46 < chances
    assert 0.4 < expected.mean() < 0.6
    assert_matches(random.bernoulli(key, chances), expected)
