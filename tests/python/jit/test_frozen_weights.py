"""What `jit` derives from captured tensors is computed once, shared, and never stale."""

import gc
import types

import numpy as np
import pytest
from support import Counters, assert_matches, normal

import quorem as qm

X, W = normal(37, 300), normal(210, 300)
PACKED_BYTES = 224 * 300 * 4


def layer():
    model = types.SimpleNamespace(w=qm.asarray(W).realize())
    return model, qm.jit(lambda x: x @ model.w.T)


def assert_multiplies_by(function, w):
    assert_matches(function(qm.asarray(X)), X @ w.T, tolerance=1e-5)


def test_weights_are_packed_once():
    model, _ = layer()
    x = qm.asarray(X).realize()
    f = qm.jit(lambda x: x @ (model.w / qm.sqrt((model.w**2).sum(axis=1, keepdims=True))).T)
    f(x)
    counters = Counters()
    found = f(x)
    assert counters.kernel_launches == 1
    assert_matches(found, X @ (W / np.linalg.norm(W, axis=1, keepdims=True)).T, tolerance=1e-5)


def rebind(model):
    model.w = qm.asarray(W * 3)


def assign(model):
    model.w *= 3


def assign_in_place(model):
    model.w[:100] = qm.asarray(W[:100] * 3)
    model.w.realize()
    model.w[100:] = qm.asarray(W[100:] * 3)
    model.w.realize()


def donate(model):
    def scale(w):
        w[:100] *= 3
        w[100:] *= 3
        return w

    model.w = qm.jit(scale, donate_argnums=0)(model.w)


def write_from_outside(model):
    shared = W.copy()
    model.w = qm.from_dlpack(shared)
    shared *= 3


@pytest.mark.parametrize("change", [rebind, assign, assign_in_place, donate, write_from_outside])
def test_changed_weights_are_seen(change):
    model, f = layer()
    for _ in range(2):
        assert_multiplies_by(f, W)
    change(model)
    for _ in range(2):
        assert_multiplies_by(f, W * 3)


def test_memory_that_another_library_writes_is_read_at_each_call():
    model, f = layer()
    assert_multiplies_by(f, W)
    shared = W.copy()
    model.w = qm.from_dlpack(shared)
    for _ in range(4):
        shared += 1
        assert_multiplies_by(f, shared)


def test_weights_that_keep_changing_are_no_longer_packed():
    model, f = layer()
    for step in range(4):
        model.w = qm.asarray(W + step).realize()
        assert_multiplies_by(f, W + step)
    model.w, x = qm.asarray(W).realize(), qm.asarray(X).realize()
    counters = Counters()
    assert_multiplies_by(lambda _: f(x), W)
    assert counters.kernel_launches == 1


def test_a_scalar_is_part_of_what_is_packed():
    model, _ = layer()
    functions = {k: qm.jit(lambda x, k=k: x @ qm.tanh(model.w * k).T) for k in (0.5, 2.5)}
    for k, f in [*functions.items()] * 2:
        assert_multiplies_by(f, np.tanh(W * k))


def test_plans_for_other_shapes_share_the_packed_weights_and_free_them():
    model, f = layer()
    gc.collect()
    counters = Counters()
    g = qm.jit(lambda x: qm.tanh(x @ model.w.T), shapes=[(qm.Dim("n", 1, 4096), 300)])
    for rows in 37, 9, 20, 37:
        assert_matches(f(qm.asarray(X[:rows])), X[:rows] @ W.T, tolerance=1e-5)
        assert_matches(g(qm.asarray(X[:rows])), np.tanh(X[:rows] @ W.T), tolerance=1e-4)
    assert W.nbytes <= counters.live_bytes < 1.5 * PACKED_BYTES
    del f, g
    gc.collect()
    assert counters.live_bytes == 0


def test_arguments_and_mapped_files_are_not_copied(tmp_path):
    qm.save(tmp_path / "w.safetensors", {"w": qm.asarray(W)})
    mapped, w = qm.load(tmp_path / "w.safetensors")["w"], qm.asarray(W).realize()
    f, g = qm.jit(lambda x: x @ mapped.T), qm.jit(lambda x, w: x @ w.T)
    gc.collect()
    counters = Counters()
    assert_multiplies_by(f, W)
    assert_multiplies_by(lambda x: g(x, w), W)
    assert counters.live_bytes == 0


def test_a_search_of_a_captured_table_stores_no_scores():
    table, queries = normal(20_011, 48), normal(1031, 48)
    captured, given = qm.asarray(table).realize(), qm.asarray(queries).realize()
    counters = Counters()
    found = qm.jit(lambda q: (q @ captured.T).max(axis=1))(given)
    assert counters.peak_bytes < len(table) * len(queries)
    assert_matches(found, (queries @ table.T).max(axis=1), tolerance=1e-5)
