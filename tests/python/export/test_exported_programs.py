"""Both formats compute what NumPy does."""

import itertools

import gguf
import numpy as np
import optree
import pytest
from hosts import BAD_INDEX, CHost, SpirvHost
from loop_cases import CASES, backwards, collatz, loop_in_a_branch, recurrent, unrolled
from random_programs import check
from random_programs.generator import generate
from support import DTYPES, assert_matches, normal, numbered

import quorem as qm


@pytest.fixture(params=["c", "json"])
def exported(request, tmp_path):
    """Exports a function or a plan, and returns what runs the files."""

    def export(source, *args, **kwargs):
        path = tmp_path / f"model.{request.param}"
        qm.export(path, source, *args, **kwargs)
        return (CHost if request.param == "c" else SpirvHost)(path)

    return export


def describe(host, **sizes):
    return [port[:4] for port in host.ports(**sizes)]


def test_nests_name_their_tensors_and_all_else_is_embedded(exported):
    scale = qm.asarray(normal(5))

    def layer(params, x, *rest, shift, power=2):
        y = (x @ params["W"] + params["parts"][1]) * scale + shift
        return {"y": y**power, "extra": (rest[0] * 0.1, "text")}

    w, b, x, other = normal(3, 5), normal(5, seed=1), normal(2, 3), numbered(2, dtype=np.float64)
    host = exported(layer, {"W": w, "parts": [None, b]}, x, other, shift=0.3)
    assert describe(host) == [
        ("params_w", "input", "float32", (3, 5)),
        ("params_parts_1", "input", "float32", (5,)),
        ("x", "input", "float32", (2, 3)),
        ("rest", "input", "float64", (2,)),
        ("output_y", "output", "float32", (2, 5)),
        ("output_extra_0", "output", "float64", (2,)),
    ]
    y, extra = host(w + 1, b, -x, other)
    assert_matches(y, ((-x @ (w + 1) + b) * scale.numpy() + 0.3) ** 2, tolerance=1e-6)
    assert_matches(extra, other * 0.1)


def test_layers_that_share_a_kernel_keep_their_own_scalars(exported):
    def layers(x, keep=qm.Tensor.contiguous):
        for k in range(1, 4):
            x = keep(x * (k + 0.5) + k / 8)
        return x

    x = normal(3, 7)
    (y,) = exported(layers, x)(x)
    assert_matches(y, layers(x, np.asarray), tolerance=1e-6)


def test_a_plan_takes_the_tensors_that_are_named(exported):
    x, w = qm.asarray(normal(4, 7)), normal(7, 3)
    product = x @ qm.asarray(w)
    plan = qm.plan(product.sum(0), product.T)
    qm.realize(product)
    del product
    host = exported(plan, x=x)
    assert [port.name for port in host.ports()] == ["x", "output_0", "output_1"]
    other = normal(4, 7, seed=1)
    total, transposed = host(other)
    assert_matches(total, (other @ w).sum(0), tolerance=1e-6)
    assert_matches(transposed, (other @ w).T, tolerance=1e-6)


def test_results_that_need_no_kernel(exported):
    constant = qm.asarray(numbered(3))

    def same(x, unused, nothing):
        return x, x.reshape(-1), constant, nothing, x[:0], x

    x, empty = numbered(2, 3), numbered(0, 4)
    host = exported(same, x, x, empty)
    expected = -x, -x.ravel(), numbered(3), empty, x[:0], -x
    for found, wanted in zip(host(-x, x, empty), expected, strict=True):
        assert_matches(found, wanted)


def test_every_dtype_is_passed_and_embedded(exported):
    every_byte = np.arange(256, dtype=np.uint8)
    # What a careless string literal would misread: digits after a short escape, and trigraphs.
    pairs = np.stack(np.meshgrid(every_byte, every_byte)).T.ravel()
    text = np.append(pairs, np.frombuffer(b"??/??=", np.uint8))
    arrays = [numbered(2, 19, dtype=dtype) for dtype in DTYPES]
    captured = [qm.asarray(array[0]) for array in arrays]

    def join(xs):
        doubled = xs[-1] * 2
        joined = [qm.concat([x[1], c]) for x, c in zip(xs, captured, strict=True)]
        return *joined, doubled, doubled, qm.asarray(text)

    expected = [array[::-1].ravel() for array in arrays] + [arrays[-1] * 2] * 2 + [text]
    for found, wanted in zip(exported(join, arrays)(*arrays), expected, strict=True):
        assert_matches(found, wanted)


def test_quantised_tensors_stay_packed(exported):
    first = qm.quantize(normal(48, 64), "Q4_0").realize()
    second = qm.quantize(normal(16, 64), "Q8_0").realize()
    x = normal(3, 64)
    host = exported(lambda x, w: (x @ first.T, x @ w.T, qm.quantize(x, "Q8_0")), x, second)
    assert describe(host)[1] == ("w", "input", "Q8_0", (16, 64))
    by_captured, by_given, packed = host(x, qm.to_blocks(second).numpy())
    assert_matches(by_captured, x @ first.numpy().T, tolerance=1e-6)
    assert_matches(by_given, x @ second.numpy().T, tolerance=1e-6)
    assert_matches(packed, gguf.quantize(x, gguf.GGMLQuantizationType.Q8_0).ravel())


def test_dims_are_arguments(exported):
    n, count = qm.Dim("N", 0, 300), qm.Dim("int", 1, 9)

    @qm.jit(shapes=[(n, 5), count, None], static_argnums=2)
    def summarise(x, count, flag):
        centred = (x - x.sum(0)).contiguous()
        return centred @ centred.T, x[::2] * flag, qm.arange(count) * count

    host = exported(summarise, normal(7, 5), 3, 2)
    for rows, length in (0, 1), (1, 9), (300, 4):
        x = normal(rows, 5)
        product, alternate, steps = host(x, n=rows, int_=length)
        assert_matches(product, (x - x.sum(0)) @ (x - x.sum(0)).T, tolerance=1e-5)
        assert_matches(alternate, x[::2] * 2)
        assert_matches(steps, np.arange(length) * length)


def test_an_assigned_argument_is_updated_in_place(exported):
    @qm.jit(shapes=[None, None, None, qm.Dim("at", 0, 999)])
    def step(cache, a, b, at):
        old = a + 0, b[:]
        cache[at] = a * b
        a[...], b[...] = old[::-1]
        return old[1]

    cache, a, b = np.zeros((1000, 6), np.float32), numbered(6), -2 * numbered(6)
    host = exported(step, cache, a, b, 0)
    assert [port.kind for port in host.ports(at=0)] == ["updated"] * 3 + ["output"]
    expected = cache.copy()
    for at in 999, 0, 5:
        before = a.copy(), b.copy()
        expected[at] = a * b
        (result,) = host(cache, a, b, at=at)
        for found, wanted in (cache, expected), (result, before[1]), ((b, a), before):
            assert_matches(found, wanted)
    if isinstance(host, CHost):
        assert host.workspace_bytes(0) < cache.nbytes / 10


def test_an_index_out_of_range_is_reported(exported):
    table = qm.asarray(numbered(4, 3))

    @qm.jit(shapes=[(qm.Dim("n", 0, 8),), None])
    def look_up(indices, count):
        count += 1
        return table[indices] + count.astype("float32")

    count = np.array(0)
    host = exported(look_up, np.array([0]), count)
    assert_matches(host(np.array([3, -4]), count, n=2)[0], numbered(4, 3)[[3, 0]] + 1)
    assert host(np.array([], int), count, n=0)[0].shape == (0, 3)
    for index in 4, -5, 2**62, -(2**63):
        host(np.array([0, index, 1]), count, n=3, status=BAD_INDEX)


def test_a_small_transformer(exported):
    words, width, heads = 31, 24, 2
    embedding = normal(words, width)
    layers = [[normal(width, width, seed=4 * n + k) / 5 for k in range(4)] for n in range(2)]

    def forward(xp, convert, attend, tokens):
        x = convert(embedding)[tokens]
        for *projections, mixer in layers:
            normed = x / xp.sqrt((x * x).mean(-1, keepdims=True) + 0.01)
            parts = [(normed @ convert(w)).reshape(-1, heads, width // heads) for w in projections]
            mixed = attend(*(xp.moveaxis(part, 1, 0) for part in parts))
            x = x + xp.tanh(xp.moveaxis(mixed, 0, 1).reshape(-1, width) @ convert(mixer))
        return x @ convert(embedding).T

    def plain_attention(q, k, v):
        weights = np.tril(np.exp(q @ k.mT / np.sqrt(width // heads)))
        return weights / weights.sum(-1, keepdims=True) @ v

    def attention(q, k, v):
        return qm.nn.scaled_dot_product_attention(q, k, v, is_causal=True)

    @qm.jit(shapes=[(qm.Dim("t", 1, 40),)])
    def model(tokens):
        return forward(qm, qm.asarray, attention, tokens)

    host = exported(model, np.arange(3))
    for length in 1, 37:
        tokens = np.random.default_rng(length).integers(0, words, length)
        expected = forward(np, np.float64, plain_attention, tokens).astype(np.float32)
        assert_matches(host(tokens, t=length)[0], expected, tolerance=1e-5)


def test_a_training_step(exported):
    def loss(weights, x, y):
        return ((qm.tanh(x @ weights[0]) @ weights[1] - y) ** 2).mean()

    def step(weights, x, y, rate):
        value, gradients = qm.value_and_grad(loss)(weights, x, y)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight -= rate * gradient
        return value

    x, y, weights = normal(17, 9), normal(17, 9, seed=1), [normal(9, 9, seed=k) / 3 for k in (2, 3)]
    first, second = (weight.astype(np.float64) for weight in weights)
    host = exported(step, weights, x, y, np.zeros((), np.float32))
    for rate in np.float32([0.5, 0.2, 0.1]):
        (value,) = host(*weights, x, y, rate)
        hidden = np.tanh(x @ first)
        error = hidden @ second - y
        slope = 2 * error / error.size
        first = first - rate * x.T @ (slope @ second.T * (1 - hidden**2))
        second = second - rate * hidden.T @ slope
        assert_matches(value, np.float32((error**2).mean()), tolerance=1e-5)
        assert_matches(weights, np.float32([first, second]), tolerance=1e-5)


def check_random_programs(path, programs, target, load):
    """The programs have the same lengths for their Dim, or none."""
    cases = [(program, program.outputs) for program in programs]
    sources, dim = check.sources_of(cases), programs[0].dim
    arrays = [source.estimates[0].value for source in sources]
    function = qm.jit(
        lambda n, *tensors: check.build(cases, n, iter(tensors)),
        shapes=[dim, *(source.shape for source in sources)],
    )
    lengths = programs[0].lengths or [None]
    qm.export(path, function, lengths[0], *arrays, target=target)
    host = load(path)
    outputs = [(program, output) for program in programs for output in program.outputs]
    for world, n in enumerate(lengths):
        results = host(*(source.estimates[world].value for source in sources), n=n)
        for (program, output), result in zip(outputs, results, strict=True):
            fault = check.compare(result, output.estimates[world])
            assert not fault, f"seed {program.seed}: {fault}\n{program.text([output])}"


def programs_from(seed, count, has_dim):
    programs = (each for each in map(generate, itertools.count(seed)) if bool(each.dim) == has_dim)
    first = next(programs)
    alike = (program for program in programs if program.lengths == first.lengths)
    return [first, *itertools.islice(alike, count - 1)]


@pytest.mark.parametrize(
    ("seed", "count", "has_dim", "compiler", "flags"),
    [
        (5000, 15, False, "cc", []),
        (5100, 25, False, "clang", []),
        (5200, 15, False, "clang", ["-O2", "-march=native"]),
        (5300, 3, True, "cc", ["-O3", "-fopenmp", "-std=c11"]),
    ],
)
def test_random_programs_in_c(tmp_path, seed, count, has_dim, compiler, flags):
    def load(path):
        return CHost(path, *flags, compiler=compiler)

    check_random_programs(tmp_path / "all.c", programs_from(seed, count, has_dim), None, load)


@pytest.mark.parametrize(("seed", "target"), [(5400, None), (5500, "vulkan")])
def test_random_programs_in_spirv(tmp_path, seed, target):
    check_random_programs(tmp_path / "all.json", programs_from(seed, 8, False), target, SpirvHost)


@pytest.mark.parametrize(
    "case", [backwards, recurrent, loop_in_a_branch, collatz], ids=lambda case: case.__name__
)
def test_loops_and_branches(exported, case):
    arguments = CASES[case]
    host = exported(lambda *args: optree.tree_leaves(case(qm, qm, *args)), *arguments)
    expected = optree.tree_leaves(case(unrolled(np), np, *arguments))
    for found, wanted in zip(host(*arguments), expected, strict=True):
        assert_matches(found, wanted, tolerance=1e-12)


def test_a_loop_over_a_dim_updates_an_argument_and_checks_indices(exported):
    def walk(state, moves):
        state[...], seen = qm.scan(lambda s, k: (s[::-1] + s[k], s.sum()), state, moves)
        return seen

    jitted = qm.jit(walk, shapes=[None, (qm.Dim("n", 0, 9),)])
    host = exported(jitted, numbered(3), np.zeros(2, np.int64))
    for moves, seen, last in [([], [], [1, 2, 3]), ([0, -1, 1], [6, 9, 15], [11, 10, 9])]:
        state = numbered(3)
        assert host(state, np.array(moves, np.int64), n=len(moves))[0].tolist() == seen
        assert state.tolist() == last
    host(numbered(3), np.array([3, 0]), n=2, status=BAD_INDEX)


def test_a_formats_codebook_is_embedded(exported):
    blocks = np.random.default_rng(0).integers(0, 256, (3, 74), np.uint8)
    blocks[:, :2] = normal(3, 1, dtype=np.float16).view(np.uint8)
    w, x = qm.from_blocks(blocks, "IQ2_XS"), normal(3, 256)
    (found,) = exported(lambda x: x * w, x)(x)
    assert_matches(found, x * gguf.dequantize(blocks, gguf.GGMLQuantizationType.IQ2_XS))
