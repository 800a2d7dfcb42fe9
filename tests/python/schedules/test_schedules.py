"""What the schedules compute, and the shape of the code that they write."""

import itertools
import platform
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import schedule_cases
from support import Counters, assert_matches, normal, numbered, run_python

import quorem as qm


@pytest.mark.parametrize(
    ("device", "seed"),
    [*itertools.product(["cpu"], range(9)), *itertools.product(["vulkan"], [2, 3])],
    indirect=["device"],
)
@pytest.mark.parametrize("family", schedule_cases.FAMILIES)
def test_large_programs_match_numpy(family, seed, device):
    schedule_cases.check(family, seed)


@pytest.mark.parametrize(
    ("first", "target", "compiler"), [(10, "sse2", "gcc"), (13, "avx2", "clang"), (16, "", "clang")]
)
def test_large_programs_match_numpy_on_other_targets(first, target, compiler):
    is_there = platform.machine() == "x86_64" and target in Path("/proc/cpuinfo").read_text()
    settings = {"QUOREM_CPU": target if is_there else "", "QUOREM_CC": shutil.which(compiler)}
    run = run_python("-m", "schedule_cases", str(first), "3", QUOREM_THREADS="5", **settings)
    assert run.stdout == "18 programs match\n", run.stderr


def innermost_loops(source):
    """The trip count, if it is constant, and the body of each loop that holds no other."""
    pattern = r"^( *)for \(int64 \w+ = ([^;]+); \w+ < ([^;]+);.*\n((?:\1 .*\n)+)"
    for found in re.finditer(f"(?={pattern})", source, re.MULTILINE):
        _, first, last, body = found.groups()
        if "for (" not in body:
            yield int(last) - int(first) if (first + last).isdecimal() else None, body


def zeros(*shape):
    return qm.asarray(np.zeros(shape, np.float32))


def rope(x, table):
    x = x.transpose(1, 2)
    half = x.shape[-1] // 2
    return x * table + qm.concat([-x[..., half:], x[..., :half]], axis=-1) * table


def blur(x):
    (rows, columns), padded = x.shape, x.pad([(1, 1), (1, 1)])
    return sum(padded[i : i + rows, j : j + columns] for i in range(3) for j in range(3))


def windows(x, side):
    batch, rows, _, channels = x.shape
    x = qm.roll(x, (-3, -3), (1, 2)).reshape(batch, rows // side, side, -1, side, channels)
    return x.permute(0, 1, 3, 2, 4, 5).reshape(-1, side * side, channels)


PADDED = {
    "pad_flip_add": lambda: (lambda p: p + p.flip(1))(zeros(300, 2048).pad([(2, 2), (3, 5)])),
    "blur": lambda: blur(zeros(211, 2048)),
    "odd_blur": lambda: blur(zeros(211, 1031)),
}
PROGRAMS = PADDED | {
    "transpose": lambda: zeros(2048, 1031).T,
    "split_heads": lambda: zeros(8, 512, 768).reshape(8, 512, 12, 64).transpose(1, 2),
    "nchw_to_nhwc": lambda: zeros(4, 64, 56, 56).permute(0, 2, 3, 1),
    "patchify": lambda: zeros(4, 3, 14, 16, 14, 16).permute(0, 2, 4, 3, 5, 1).reshape(4, 196, 768),
    "pixel_shuffle": lambda: (
        zeros(4, 16, 2, 2, 64, 128).permute(0, 1, 4, 2, 5, 3).reshape(4, 16, 128, 256)
    ),
    "shifted_windows": lambda: windows(zeros(8, 56, 56, 96), 7),
    "rolled_rows": lambda: qm.roll(zeros(100, 1031), 77, 1),
    "rope": lambda: rope(zeros(4, 128, 32, 64), zeros(128, 64)),
    "bias_gelu": lambda: qm.nn.gelu(zeros(512, 1024) + zeros(1024), approximate="tanh"),
    "softmax": lambda: qm.nn.softmax(zeros(512, 1024), -1),
    "layer_norm": lambda: qm.nn.layer_norm(zeros(512, 1024), (1024,), zeros(1024), zeros(1024)),
    "column_sum": lambda: qm.sum(zeros(4096, 1024), axis=0),
    "matmul": lambda: zeros(300, 1100) @ zeros(1100, 200),
    "matvec": lambda: zeros(1024, 1024) @ zeros(1024),
    "conv3x3": lambda: qm.nn.conv2d(zeros(8, 64, 56, 56), zeros(64, 64, 3, 3), padding=1),
    "attention": lambda: qm.nn.scaled_dot_product_attention(
        *(zeros(12, 1024, 64) for _ in range(3)), is_causal=True
    ),
}
DIVISION = re.compile(r"^ *int64 .*(?:[/%]|>>|floor_div)|\[[^\]]*(?:[/%]|>>)", re.MULTILINE)


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_innermost_loop_divides(name):
    loops = [
        body
        for kernel in qm.plan(PROGRAMS[name]()).kernels
        for _, body in innermost_loops(kernel.source)
    ]
    assert loops
    assert [body for body in loops if DIVISION.search(body)] == []


def test_a_division_that_must_stay_is_seen():
    (kernel,) = qm.plan(zeros(101, 103).T.reshape(-1)[5:]).kernels
    assert any(DIVISION.search(body) for _, body in innermost_loops(kernel.source))


@pytest.mark.parametrize("name", PADDED)
def test_the_interior_has_no_mask(name):
    (kernel,) = qm.plan(PADDED[name]()).kernels
    interior = kernel.source[: kernel.source.index("} else {", kernel.source.index("tasks_of"))]
    ((trips, body),) = [loop for loop in innermost_loops(interior) if loop[0] and loop[0] > 8]
    assert trips >= 60
    assert not re.search(r"select|_lanes_|\?|if \(", body)


@pytest.mark.parametrize("name", ["matmul", "attention", "softmax", "layer_norm"])
def test_intermediates_stay_in_scratch(name):
    plan = qm.plan(PROGRAMS[name]())
    assert (len(plan.kernels), plan.temporary_bytes) == (1, 0)


@pytest.mark.parametrize("taps", [3, 5])
def test_a_convolution_stores_nothing_that_grows_with_its_image(taps):
    def plan(size):
        return qm.plan(qm.nn.conv2d(zeros(2, 64, size, size), zeros(64, 64, taps, taps)))

    weights = 64 * 64 * taps * taps * 4
    assert plan(58).temporary_bytes == plan(230).temporary_bytes <= 3 * weights


def test_a_product_is_never_recomputed():
    product = zeros(70, 80) @ zeros(80, 70)
    names = [kernel.name for kernel in qm.plan(product + product.T).kernels]
    assert [name.split("_")[0] for name in names] == ["contraction", "map"]


def test_attention_keeps_its_heads_apart_before_a_row_that_spans_them():
    q = qm.asarray(normal(4, 256, 64))
    mixed = qm.nn.scaled_dot_product_attention(q, q, q, is_causal=True)
    normed = qm.nn.rms_norm(mixed.permute(1, 0, 2).reshape(256, 256), 256)
    assert len(qm.plan(normed).kernels) == 2


def test_temporaries_share_memory():
    x = zeros(300, 300)
    for _ in range(10):
        x = x @ x
    assert qm.plan(x).temporary_bytes == 2 * 300 * 300 * 4


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_long_sums_stay_accurate(axis, device):
    shape = {None: (33_554_467,), 0: (1_000_003, 19), 1: (3, 5_000_011)}[axis]
    x = np.full(shape, 0.1, np.float32)
    expected = x.sum(axis, np.float64).astype(np.float32)
    assert_matches(qm.sum(qm.asarray(x), axis=axis), expected, tolerance=1e-6)


def test_a_sum_over_a_broadcast_needs_no_memory():
    x = qm.asarray(numbered(5, dtype=np.int64)).realize()
    counters = Counters()
    assert qm.sum(x.reshape(1, 5).expand(640_000_000, 5)).item() == 15 * 640_000_000
    assert counters.peak_bytes - counters._before["live_bytes"] < 1 << 20


@pytest.mark.parametrize("seed", [0, 1])
def test_a_thousand_reshapes_and_permutes(seed):
    generator = np.random.default_rng(seed)
    expected = numbered(120)
    x = qm.asarray(expected)
    for _ in range(1000):
        factors = generator.permutation([2, 2, 2, 3, 5])
        shape = [int(part.prod()) for part in np.array_split(factors, generator.integers(2, 5))]
        order = generator.permutation(len(shape)).tolist()
        x, expected = x.reshape(shape).permute(order), expected.reshape(shape).transpose(order)
    assert_matches(x, expected)


def test_a_graph_that_doubles_at_each_step_stays_small():
    expected = normal(37, 37)
    x = qm.asarray(expected)
    for _ in range(40):
        x, expected = x + x.T, expected + expected.T
    assert_matches(x, expected)


def test_a_stage_has_one_kernel_in_any_plan_and_keeps_its_own_scalars(device):
    def layer(x, scale):
        return (x * scale).sum(1, keepdims=True) - x

    def code(kernel):
        return re.sub(r"(buffers?\[?|_)\d+", "", kernel.source)

    x = normal(5, 37)
    tensor = qm.asarray(x, device=device)
    first = layer(tensor, 0.5).contiguous()
    second = layer(first, -1.25)
    (alone,) = qm.plan(layer(tensor, 3.0)).kernels
    if device == "cpu":
        assert [code(kernel) for kernel in qm.plan(second).kernels] == [code(alone)] * 2
    assert_matches(second, layer(layer(x, np.float32(0.5)), np.float32(-1.25)), tolerance=1e-5)
