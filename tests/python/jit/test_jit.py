import collections
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
from support import Counters, assert_matches, normal, numbered

import quorem as qm

pytestmark = pytest.mark.usefixtures("device")


def tensor(*shape, dtype=np.float32):
    return qm.asarray(numbered(*shape, dtype=dtype))


def test_traces_once_for_each_signature():
    seen = []

    @qm.jit
    def double(x):
        """Twice x."""
        seen.append((x.shape, x.dtype))
        return x + x

    for _ in range(2):
        for shape, dtype in [((3,), np.float32), ((3,), np.int32), ((3, 1), np.float32)]:
            result = double(tensor(*shape, dtype=dtype))
            assert result.is_realized
            assert_matches(result, 2 * numbered(*shape, dtype=dtype))
    assert seen == [((3,), qm.float32), ((3,), qm.int32), ((3, 1), qm.float32)]
    assert (double.__name__, double.__doc__) == ("double", "Twice x.")


def test_one_tensor_given_twice_does_not_tie_the_arguments():
    subtract = qm.jit(lambda x, y, unused: x - y)
    x = tensor(3)
    assert subtract(x, x, x).tolist() == [0, 0, 0]
    assert subtract(x * 3, x, x).tolist() == [2, 4, 6]


def test_results_may_be_arguments_constants_or_repeats():
    function = qm.jit(lambda x: (x, qm.ones(2), x + 1, x + 1, x[:0]))
    results = function(tensor(2))
    assert [result.tolist() for result in results] == [[1, 2], [1, 1], [2, 3], [2, 3], []]
    changed = results[2]
    changed[0] = 0
    assert (changed.tolist(), results[3].tolist()) == ([0, 3], [2, 3])
    assert qm.jit(lambda x: None)(tensor(2)) is None


def test_nests_keywords_and_arrays():
    pair = collections.namedtuple("Pair", "first second")

    @qm.jit
    def function(weights, x, *, offset):
        return {"pair": pair(weights["a"][0] * x, offset), "list": [weights["b"] + offset]}

    result = function({"a": [tensor(2)], "b": tensor(1)}, numbered(2), offset=2)
    assert (result["pair"].first.tolist(), result["pair"].second) == ([1, 4], 2)
    assert result["list"][0].tolist() == [3]


def test_other_arguments_select_the_trace():
    divide = qm.jit(lambda x, y: x * y)
    x = tensor(1, dtype=np.int8)
    results = [divide(x, y) for y in (1, 1.0, True, 0.0, -0.0)]
    assert [repr(result.item()) for result in results] == ["1", "1.0", "1", "0.0", "-0.0"]
    with pytest.raises(TypeError, match="must hash"):
        divide(x, {1})


@pytest.mark.parametrize("wrap", [qm.jit, lambda function: function], ids=["jitted", "plain"])
def test_another_float_compiles_nothing(wrap):
    step = wrap(lambda x, rate: x - rate * x)
    step(tensor(37), 0.5).realize()
    counters = Counters()
    for rate in (0.25, 0.125, -3.0):
        assert_matches(step(tensor(37), rate), numbered(37) * (1 - rate))
    assert counters.compilations == 0


@pytest.mark.parametrize("wrap", [qm.jit, lambda function: function], ids=["jitted", "plain"])
def test_a_loop_over_offsets_and_integers_soon_stops_compiling(wrap):
    def step(x, total, i):
        shifted = x[-3:, -1].astype("int32") + i + 100
        total[1:, i : i + 5 : 2] = x[i + 1, 1:4] * 0.5 + shifted[::-1].astype("float32")
        return total[:, i]

    x, total = numbered(40, 7), numbered(3, 41)
    tensors = qm.asarray(x), qm.asarray(total)
    ours = wrap(step)
    for i in range(37):
        if i == 3:
            counters = Counters()
        assert_matches(ours(*tensors, i), step(x, total, i))
        assert_matches(tensors[1], total)
    assert counters.compilations == 0


def test_assignment_to_an_argument_reaches_the_caller():
    @qm.jit
    def step(state, x):
        state["total"] += x
        x[0] = 0

    state, x = {"total": tensor(2)}, tensor(2)
    before = qm.asarray(x)
    step(state, x)
    step(state, x)
    assert (state["total"].tolist(), x.tolist(), before.tolist()) == ([2, 6], [0, 2], [1, 2])


def test_a_change_to_a_container_is_refused():
    with pytest.raises(RuntimeError, match="changed a list or dict"):
        qm.jit(lambda items: items.append(items[0]))([tensor(2)])


@pytest.mark.parametrize("read", [bool, float, np.asarray, qm.Tensor.tolist, qm.Tensor.realize])
def test_reading_a_value_while_tracing_raises(read):
    with pytest.raises(RuntimeError, match="tracing"):
        qm.jit(lambda x: read(x + 1))(tensor(1))
    assert qm.jit(lambda x: x + tensor(1).item())(tensor(1)).item() == 2


def test_a_tensor_that_leaves_its_trace_has_no_value(device):
    def fail(x):
        raise KeyError(x + 1)

    with pytest.raises(KeyError) as caught:
        qm.jit(fail)(tensor(2))
    leaked = caught.value.args
    placed = "" if device == "cpu" else ", device='vulkan:0'"
    assert repr(leaked[0]) == f"Tensor(<traced>, shape=(2,), dtype=float32{placed})"
    with pytest.raises(RuntimeError, match="has traced"):
        leaked[0].numpy()
    with pytest.raises(RuntimeError, match="another trace"):
        qm.jit(lambda x: x + leaked[0])(tensor(2))


def test_jitted_functions_nest_into_one_kernel():
    inner = qm.jit(lambda x: x * 2)
    counters = Counters()
    assert qm.jit(lambda x: inner(x) + inner(x + 1))(tensor(2)).tolist() == [6, 10]
    assert counters.kernel_launches == 1


def test_methods_and_their_owners_are_collected():
    class Model:
        def __init__(self):
            self.weight = tensor(2)
            self.step = qm.jit(lambda x: x * self.weight)

    class Scaler:
        @qm.jit
        def apply(self, x):
            return x * 2

    model = Model()
    assert Scaler().apply(model.step(tensor(2))).tolist() == [2, 8]
    watcher = weakref.ref(model)
    del model
    gc.collect()
    assert watcher() is None


def test_threads_share_a_jitted_function():
    function = qm.jit(lambda x, y: (x * y).sum(axis=0))
    shared = tensor(5, 300)

    def work(k):
        return [function(shared, qm.asarray(np.float32(k))).tolist() for _ in range(50)]

    with ThreadPoolExecutor(4) as pool:
        for k, results in enumerate(pool.map(work, range(8))):
            assert results == [(numbered(5, 300).sum(0) * k).tolist()] * 50


def test_a_dim_compiles_once_for_its_whole_range():
    n = qm.Dim("n", 1, 70)
    assert (n.name, n.lower, n.upper) == ("n", 1, 70)
    shapes = []

    @qm.jit(shapes=[(n, 64), None])
    def function(x, weight):
        shapes.append(x.shape)
        return qm.nn.softmax(x @ weight, 0) - x.mean(axis=0)[:19]

    weight = normal(64, 19) / 8
    counters = Counters()
    for length in range(1, 71):
        x = normal(length, 64)
        expected = reference.softmax(x @ weight, 0) - x.mean(axis=0)[:19]
        assert_matches(function(qm.asarray(x), qm.asarray(weight)), expected, tolerance=1e-5)
    assert shapes == [(n, 64)]
    assert counters.compilations == 1

    for length in (0, 71):
        with pytest.raises(qm.ShapeError, match=rf"\({length}, 64\).*\(n, 64\).*from 1 to 70"):
            function(normal(length, 64), weight)


@pytest.mark.parametrize(
    ("lower", "text"),
    [
        (0, "x.sum(axis=0), x.T * 2, x.T @ x, xp.pad(x, 1), x[::2], x[::-1], x.reshape(-1)"),
        (0, "x[1:], x[:5], x[-3:], xp.concat([x, x + 1]), xp.arange(x.shape[0]) * x.shape[0]"),
        (1, "x[-1], x[::-3], x.argmax(axis=0), xp.roll(x, 5, axis=0), x.reshape(2, -1).T"),
        (1, "x[: x.shape[0] // 2], xp.tril(x @ x.T), x / x.shape[0], xp.tile(x, (2, 1))"),
    ],
)
def test_ops_over_a_dim(lower, text):
    function = qm.jit(
        lambda x: eval(text, {"xp": qm, "x": x}), shapes=[(qm.Dim("n", lower, 35), -1)]
    )
    for length in (lower, 1, 2, 5, 17, 35):
        x = numbered(length, 6)
        for k, pair in enumerate(zip(function(x), eval(text, {"xp": np, "x": x}), strict=True)):
            assert_matches(*pair, label=f"result {k} at length {length}")


@pytest.mark.parametrize("lower", [0, 1])
def test_slices_of_one_length_have_one_shape_wherever_they_lie(lower):
    def function(x):
        return x[2:] - 2 * x[1:-1] + x[:-2], x[:3] * x[-3:], x[3::2] - x[:-3:2], x[2:] * x[-3::-1]

    jitted = qm.jit(function, shapes=[(qm.Dim("n", lower, 35),)])
    for length in (lower, 1, 2, 3, 4, 35):
        x = numbered(length) ** 2
        for k, pair in enumerate(zip(jitted(x), function(x), strict=True)):
            assert_matches(*pair, label=f"result {k} at length {length}")


def test_every_slice_of_a_dim_matches_numpy():
    ends = (None, -5, -2, 0, 1, 4)
    slices = [slice(start, stop, step) for start in ends for stop in ends for step in (1, -1)]
    function = qm.jit(lambda x: [x[part] for part in slices], shapes=[(qm.Dim("n", 0, 9),)])
    for length in range(10):
        x = numbered(length)
        for part, found in zip(slices, function(x), strict=True):
            assert_matches(found, x[part], label=f"{part} of {length}")


def test_a_gather_from_an_axis_that_may_be_empty():
    n, m = qm.Dim("n", 0, 9), qm.Dim("m", 0, 9)
    function = qm.jit(lambda x, i: x[i][:, :: 2**28], shapes=[(n, -1), (m,)])
    none = np.zeros(0, np.int64)
    assert_matches(function(numbered(3, 2), np.array([2, -3])), numbered(3, 2)[[2, -3], :1])
    assert_matches(function(numbered(0, 2), none), numbered(0, 1))
    # Row 0, if it were read, would reach far past any mapping.
    with pytest.raises(IndexError, match="index 0 is out of range for axis 0 of size 0"):
        function(numbered(0, 2**36), np.array([0]))


def test_a_growing_cache_compiles_once():
    n = qm.Dim("n", 0, 20)

    @qm.jit(shapes=[(2, n, 8), None])
    def step(cache, x):
        cache = qm.concat([cache, x], axis=1)
        return cache, qm.nn.scaled_dot_product_attention(x, cache, cache)

    tokens = normal(2, 21, 8)
    expected = reference.attention(tokens, tokens, tokens, is_causal=True).astype(np.float32)
    cache = qm.asarray(tokens[:, :0])
    counters = Counters()
    for k in range(21):
        cache, result = step(cache, tokens[:, k : k + 1])
        assert_matches(result, expected[:, k : k + 1], tolerance=1e-5)
    assert counters.compilations == 1


def test_arguments_must_agree_with_their_shapes():
    n, m = qm.Dim("n", 1, 9), qm.Dim("m", 1, 9)
    function = qm.jit(lambda x, y: x + y[1:], shapes=[(n, 2), (n + 1, 2)])
    assert function(tensor(1, 2), tensor(2, 2)).tolist() == [[4, 6]]
    for arguments, words in [
        ((tensor(3, 2), tensor(3, 2)), "argument 1.*must have size 4"),
        ((tensor(3, 5), tensor(4, 2)), "argument 0.*must have size 2"),
        ((tensor(3), tensor(4, 2)), "number of axes"),
        ((tensor(3, 2),), "2 entries"),
    ]:
        with pytest.raises(qm.ShapeError, match=words):
            function(*arguments)
    with pytest.raises(qm.ShapeError, match="n alone"):
        qm.jit(lambda x: x, shapes=[(2 * n,)])
    with pytest.raises(qm.ShapeError, match="Dim m, which no argument has"):
        qm.jit(lambda x: qm.zeros(m), shapes=[(n,)])(tensor(2))
    with pytest.raises(qm.ShapeError, match=r"\(n,\) and \(m,\) do not broadcast"):
        qm.jit(lambda x, y: x + y, shapes=[(n,), (m,)])(tensor(2), tensor(2))
    with pytest.raises(qm.ShapeError, match="n == 1 depends"):
        qm.jit(lambda x: x if x.shape[0] == 1 else -x, shapes=[(n,)])(tensor(2))


def test_assigning_to_a_strided_slice_of_a_strided_slice():
    def function(x):
        y = x.reshape(-1)[::-2] * 1
        y[::-2] = -y[::-2]
        return y

    jitted = qm.jit(function, shapes=[(15, qm.Dim("n", 1, 130))])
    for length in (1, 2, 3, 4, 33, 130):
        x = numbered(15, length)
        assert_matches(jitted(qm.asarray(x)), function(x))
