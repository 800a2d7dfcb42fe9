"""Mapping over pytrees, clipping, schedules, and saving a training run's state."""

import dataclasses
import json
import math
import pickle
from collections import OrderedDict, namedtuple
from collections.abc import Callable

import numpy as np
import pytest
from support import normal

import quorem as qm
from quorem import _core, nn

Pair = namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: qm.Tensor
    heads: int = 2
    activation: Callable = nn.relu


def parameters():
    return {
        "layers": [Layer(qm.asarray(normal(2, 3))), Layer(qm.asarray(normal(3)), 4)],
        "pair": Pair(qm.asarray(normal(1)), None),
    }


def lists(tree):
    return qm.tree_map(lambda x: x.tolist() if isinstance(x, qm.Tensor) else x, tree)


def test_tree_map_keeps_the_containers_and_matches_dicts_by_key():
    tree = parameters()
    other = dict(reversed(qm.tree_map(lambda x: 3 * x, tree).items()))
    for apply in (qm.tree_map, lambda f, *trees: qm.jit(lambda *t: qm.tree_map(f, *t))(*trees)):
        found = apply(qm.subtract, tree, other)
        assert (found["layers"][1].heads, found["pair"].second) == (4, None)
        np.testing.assert_allclose(found["layers"][0].weight, -2 * normal(2, 3), 1e-6)
        np.testing.assert_allclose(found["pair"].first, -2 * normal(1), 1e-6)
    assert qm.tree_map(lambda a, b: (a, b), [1, "x"], [2, [3]]) == [(1, 2), ("x", [3])]
    assert qm.tree_map(len, {"a": (1, 2)}, is_leaf=lambda x: isinstance(x, tuple)) == {"a": 2}


def test_a_tree_of_flags_by_path_selects_leaves():
    tree = parameters()
    decays = qm.tree_map_with_path(lambda path, x: path[-1] == "weight" and x.ndim > 1, tree)
    sizes = qm.tree_map(lambda x, flag: qm.asarray(x.size * flag), tree, decays)
    assert [size.item() for size in qm.tree_leaves(sizes)] == [6, 0, 0]


@pytest.mark.parametrize("other", [{"a": [1]}, {"a": [1, 2], "b": 3}, {"a": 1}, None])
def test_trees_that_differ_are_refused(other):
    with pytest.raises(ValueError, match=r"tree_map: the trees differ at (\['a'\]|the root)"):
        qm.tree_map(max, {"a": [1, 2]}, other)


def test_flattening_and_back():
    leaves, structure = qm.tree_flatten(parameters())
    assert [x.shape for x in leaves] == [(2, 3), (3,), (1,)]
    assert structure == qm.tree_flatten(parameters())[1]
    rebuilt = qm.tree_unflatten(structure, "abc")
    assert rebuilt == {"layers": [Layer("a"), Layer("b", 4)], "pair": Pair("c", None)}
    with pytest.raises(ValueError, match="needs 3 leaves, not 2"):
        qm.tree_unflatten(structure, "ab")


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("scale", [1, 1e30, 1e-30])
def test_clipping_by_the_global_norm(scale):
    arrays = [normal(7, 3) * np.float32(scale), normal(5) * np.float32(scale), normal(0)]
    norm = math.sqrt(sum((x.astype(float) ** 2).sum() for x in arrays))
    tree = {"a": qm.asarray(arrays[0]), "b": tuple(map(qm.asarray, arrays[1:])), "c": None}
    assert nn.global_norm(tree).item() / norm == pytest.approx(1, 1e-6)
    clipped = qm.jit(nn.clip_by_global_norm)(tree, qm.asarray(norm / 4))
    for found, array in zip(qm.tree_leaves(clipped), arrays, strict=True):
        np.testing.assert_allclose(found, array / 4, 1e-6)
    assert lists(nn.clip_by_global_norm(tree, 1.01 * norm)) == lists(tree)


def test_clipping_zeros_halves_and_nan():
    assert nn.clip_by_global_norm([qm.zeros(2)], 0)[0].tolist() == [0, 0]
    half = nn.clip_by_global_norm(qm.full(4, 60000, qm.float16), 1)
    assert (half.dtype, half.tolist()) == (qm.float16, [0.5] * 4)
    assert np.isnan(nn.clip_by_global_norm([qm.ones(1), qm.full(1, qm.nan)], 9)).all()
    assert (nn.global_norm({}).item(), nn.clip_by_global_norm([], 1)) == (0, [])
    with pytest.raises(ValueError, match="max_norm must not be negative"):
        nn.clip_by_global_norm([qm.ones(1)], -1)


def _cosine(share):
    return (1 + math.cos(math.pi * min(share, 1))) / 2


@pytest.mark.parametrize(
    ("schedule", "formula"),
    [
        (nn.constant_schedule(0.3), lambda n: 0.3),
        (nn.linear_schedule(0.1, 0.7, 6, 2), lambda n: np.interp(n, [2, 8], [0.1, 0.7])),
        (nn.polynomial_schedule(2, 1, 3, 10), lambda n: 1 + max(1 - n / 10, 0) ** 3),
        (nn.cosine_decay_schedule(2, 9, 0.25, 2), lambda n: 0.5 + 1.5 * _cosine(n / 9) ** 2),
        (
            nn.warmup_cosine_decay_schedule(0, 3, 4, 11, 1),
            lambda n: 3 * n / 4 if n < 4 else 1 + 2 * _cosine((n - 4) / 7),
        ),
        (nn.warmup_cosine_decay_schedule(0, 3, 0, 5), lambda n: 3 * _cosine(n / 5)),
        (nn.exponential_decay(1, 3, 0.5, 2), lambda n: 0.5 ** (max(n - 2, 0) / 3)),
        (nn.exponential_decay(1, 3, 0.5, 0, True, 0.2), lambda n: max(0.5 ** (n // 3), 0.2)),
        (
            nn.piecewise_constant_schedule(1, {9: 0.5, 3: 0.1}),
            lambda n: 1 if n < 3 else 0.1 if n < 9 else 0.05,
        ),
        (
            nn.join_schedules([nn.constant_schedule(5), qm.square], [4]),
            lambda n: 5 if n < 4 else (n - 4) ** 2,
        ),
    ],
)
def test_schedules(schedule, formula):
    expected = [formula(step) for step in range(14)]
    np.testing.assert_allclose(schedule(qm.arange(14, dtype=qm.int32)), expected, 2e-6, 1e-12)
    assert (schedule(5).dtype, schedule(5).item()) == (qm.float32, pytest.approx(expected[5]))
    assert pickle.loads(pickle.dumps(schedule)) == schedule


def test_a_long_slow_decay_keeps_its_digits():
    assert nn.exponential_decay(1, 1, 0.999999)(10**6).item() == pytest.approx(
        0.999999**10**6, 1e-6
    )
    assert nn.cosine_decay_schedule(1, 10**6)(10**6 - 1).item() / _cosine(
        1 - 1e-6
    ) == pytest.approx(1, 1e-4)
    with pytest.raises(ValueError, match="decay_steps includes warmup_steps"):
        nn.warmup_cosine_decay_schedule(0, 1, 10, 5)


def test_an_optimizer_follows_its_schedule_from_step_zero_in_one_trace():
    optimizer, traces = nn.SGD(nn.linear_schedule(1, 0, 4)), []

    @qm.jit
    def step(x, state):
        traces.append(None)
        return optimizer.update(x, qm.ones(()), state)

    x = qm.zeros(())
    state, path = optimizer.init(x), []
    for _ in range(5):
        x, state = step(x, state)
        path.append(x.item())
    assert (path, len(traces)) == ([-1, -1.75, -2.25, -2.5, -2.5], 1)


def test_a_resumed_run_is_the_run_that_never_stopped(tmp_path):
    optimizer = nn.Adam(nn.warmup_cosine_decay_schedule(0, 0.1, 2, 6), weight_decay=0.1)

    @qm.jit(donate_argnums=0)
    def step(run):
        grads = qm.grad(lambda tree: sum(qm.sin(x).sum() for x in qm.tree_leaves(tree)))(run[0])
        return optimizer.update(run[0], nn.clip_by_global_norm(grads, 1), run[1])

    def start():
        return parameters(), optimizer.init(parameters())

    whole, resumed = start(), start()
    for _ in range(4):
        whole = step(whole)
        qm.save(tmp_path / "run.safetensors", step(resumed))
        resumed = qm.load(tmp_path / "run.safetensors").restore(start())
    assert lists(resumed) == lists(whole) != lists(start())


def test_state_comes_back_without_a_model_of_it(tmp_path):
    x = qm.asarray(normal(2), qm.bfloat16)
    state = {
        "a.b": x,
        "a": {"b": -x, 3: (np.arange(2), None, [], {})},
        "lr": 0.1,
        "history": [0.1, math.inf, 2**70],
        "note": 'caf\u00e9 "\ud800',
        "layer": Layer(x, 7),
        "dtype": qm.int8,
        "pole": 0.1 - 2j,
    }
    qm.save(tmp_path / "a", state, {"by": "test"})
    qm.save(tmp_path / "b", qm.load(tmp_path / "a"))
    checkpoint = qm.load(tmp_path / "b")
    assert set(checkpoint) == {"a.b", "a.b'", "a.3.0", "lr", "layer.weight"}
    assert checkpoint.metadata == {"by": "test"}
    found = checkpoint.restore()
    state["a"][3] = ([0, 1], None, [], {})
    assert lists(found) == lists(state | {"layer": {"weight": x, "heads": 7}})
    assert found["a"]["b"].dtype == qm.bfloat16
    with pytest.raises(KeyError) as raised:
        checkpoint["a"]
    assert "restore()" in raised.value.__notes__[0]


def test_a_model_gives_classes_roles_and_devices_but_no_values(tmp_path):
    qm.save(tmp_path / "a", OrderedDict(layer=Layer(qm.ones((2, 3)), 7), losses=[0.5], step=9))
    weight = qm.zeros((2, 3), device="vulkan").named("out in")
    like = OrderedDict(step=0, losses=[], layer=Layer(weight, activation=nn.gelu))
    found = qm.load(tmp_path / "a").restore(like)
    layer = found["layer"]
    assert (type(found), found["step"], found["losses"]) == (OrderedDict, 9, [0.5])
    assert (layer.heads, layer.activation, layer.weight.sum().item()) == (7, nn.gelu, 6)
    assert (layer.weight.names, layer.weight.device) == (("out", "in"), "vulkan")


@pytest.mark.parametrize("is_nested", [True, False])
def test_a_model_that_differs_is_refused(tmp_path, is_nested):
    x = qm.ones(2)
    qm.save(
        tmp_path / "a", {"layers": [x, 2 * x]} if is_nested else {"layers.0": x, "layers.1": 2 * x}
    )
    checkpoint = qm.load(tmp_path / "a")
    assert lists(checkpoint.restore({"layers": (x, x)})) == {"layers": ([1, 1], [2, 2])}
    for layers, words in [
        ([x], "also has"),
        ([x, x, x], "lacks"),
        ([x, qm.ones(3)], r"'layers.1' is float32 of shape \(2,\), but float32 of shape \(3,\)"),
        ([x.half(), x], "but float16 of shape"),
    ]:
        with pytest.raises(qm.FormatError, match=words):
            checkpoint.restore({"layers": layers})


@pytest.mark.parametrize(
    "outline",
    [
        "",
        "[1]",
        "[" * 10**5,
        *map(json.dumps, [[1, ["tensor", "y"]], [1, ["code", 1]], [1, ["dict", 3]], [2, []]]),
    ],
    ids=range(7),
)
def test_a_damaged_outline_is_named_and_the_tensors_still_open(tmp_path, outline):
    _core._save(bytes(tmp_path / "a"), {b"x": qm.ones(1)}, {b"quorem.tree": outline.encode()})
    checkpoint = qm.load(tmp_path / "a")
    with pytest.raises(qm.FormatError, match="is damaged|needs a later release"):
        checkpoint.restore()
    assert checkpoint["x"].item() == 1


def test_what_cannot_be_saved_is_named_and_the_old_file_stays(tmp_path):
    qm.save(tmp_path / "a", [1])
    with pytest.raises(TypeError, match="'a.1' must be a tensor, .* not set"):
        qm.save(tmp_path / "a", {"a": [0, {1}]})
    assert qm.load(tmp_path / "a").restore() == [1]


@pytest.mark.parametrize("device", ["vulkan"], indirect=True)
def test_losses_and_schedules_on_vulkan_are_the_cpus(device):
    def results(x, y):
        return [
            nn.huber_loss(x, y),
            nn.kl_div(x, abs(y), reduction="batchmean"),
            nn.gaussian_nll_loss(x, y, abs(y)),
            nn.triplet_margin_loss(x, y, nn.normalize(x)),
            nn.cosine_similarity(nn.pad(x, (2, -2), "reflect"), y),
            nn.warmup_cosine_decay_schedule(0, 1, 2, 9)(qm.arange(11, device=x.device)),
        ]

    arrays = normal(3, 5), normal(3, 5, seed=1)
    found, expected = (
        results(*(qm.asarray(x, device=each) for x in arrays)) for each in (device, "cpu")
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.device == device
        np.testing.assert_allclose(ours, theirs, 1e-5, 1e-6)
