"""What a trace holds, checked against NumPy."""

import itertools
import json
import linecache
import threading

import numpy as np
import pytest
from chains import PADDING, numbered, planned, random_chain, stages_of

import quorem as qm


def evaluated(text, values):
    return eval(text, {}, values)


def points(loops):
    names = [name for name, _ in loops]
    for point in itertools.product(*(range(int(extent)) for _, extent in loops)):
        yield dict(zip(names, point, strict=True))


def read(step, values):
    """The cell that a step reads, or None."""
    if not evaluated(step["valid"], values):
        return None
    return tuple(evaluated(coordinate, values) for coordinate in step["coordinates"])


def addresses_of(view):
    loops = [(f"i{axis}", size) for axis, size in enumerate(view["shape"])]
    cells = [read({**view, "coordinates": [view["address"]]}, point) for point in points(loops)]
    found = [PADDING if cell is None else cell[0] for cell in cells]
    return np.reshape(found, [int(size) for size in view["shape"]])


def replay(stage, load, rules, values):
    """Takes one iteration of the last loops through every step, and returns the two ends."""
    steps = load["steps"]
    for step in reversed(steps):
        if step["loop_step"] is not None:
            substitution = stage["loop_steps"][step["loop_step"]]["substitution"]
            values |= {name: evaluated(text, values) for name, text in substitution}
    for before, after in itertools.pairwise(steps):
        if after["kind"] in ("rewrite", "loops"):
            assert read(before, values) == read(after, values), after
        rewrite = after["rewrite"]
        if rewrite and evaluated(rewrite["facts"], values):
            rule = rules[after["name"]]
            letters = {letter: evaluated(text, values) for letter, text in rewrite["bindings"]}
            for side in ("before", "after"):
                assert evaluated(rule[side], letters) == evaluated(rewrite[side], values), after
    return read(steps[0], values), read(steps[-1], values)


def last_loops(stage, load):
    replaced = {
        name
        for step in load["steps"]
        if step["loop_step"] is not None
        for name, _ in stage["loop_steps"][step["loop_step"]]["substitution"]
    }
    return [(name, extent) for name, extent in load["loops"] if name not in replaced]


def test_replaying_the_steps_of_random_chains_ends_at_the_cell_that_numpy_reads():
    chains = [random_chain(seed) for seed in range(60)]
    chains = [(array, tensor) for array, tensor in chains if array.max() != PADDING]
    kinds = set()
    records = json.loads(planned(*(tensor * 3 for _, tensor in chains)).json())
    rules = {rule["name"]: rule for rule in records["rules"]}
    assert len(records["plans"]) == len(chains) > 50
    for (array, _), plan in zip(chains, records["plans"], strict=True):
        (stage,) = plan["stages"]
        (load,) = stage["loads"]
        np.testing.assert_array_equal(addresses_of(load["views"][-1]), array)
        found = {}
        for values in points(last_loops(stage, load)):
            cell, address = replay(stage, load, rules, values)
            found[cell] = PADDING if address is None else address[0]
        assert found == dict(np.ndenumerate(array))
        kinds |= {step["kind"] for step in load["steps"]}
        proofs = {step["rewrite"]["proof"] for step in load["steps"] if step["rewrite"]}
        assert "refuted" not in proofs
    # An `operation` here would be a jump that no rule explains.
    assert kinds == {"start", "movement", "rewrite", "address", "loops"}


def test_each_movement_has_its_address_and_a_concatenation_is_padding():
    array, x = numbered(2, 3)
    flipped = np.flip(array.T, 0)
    (stage,) = stages_of(planned(qm.concat([x.T.flip(0) + 1, x.T, x.T], axis=1)))
    found = [[addresses_of(view) for view in load["views"]] for load in stage["loads"]]
    widths = [((0, 0), (before, 4 - before)) for before in (0, 2, 4)]
    expected = [
        [array, array.T, flipped, np.pad(flipped, widths[0], constant_values=PADDING)],
        [array, array.T, np.pad(array.T, widths[1], constant_values=PADDING)],
        [array, array.T, np.pad(array.T, widths[2], constant_values=PADDING)],
    ]
    np.testing.assert_equal(found, expected)


def test_a_division_that_is_left_is_blamed_on_its_movement():
    _, x = numbered(2, 3, 5)
    merged = x.permute(2, 1, 0).reshape(5, 6)
    view = merged[:, 1:].T.reshape(5, 1, 5).flip(0)
    (stage,) = stages_of(planned(view))
    (load,) = stage["loads"]
    (division,) = load["divisions"]
    assert load["steps"][division["step"]]["name"] == "reshape(5, 6)"
    assert load["steps"][-1]["divisions"] == 1


def test_a_split_removes_a_division_and_the_step_is_proven():
    _, x = numbered(2, 3, 4)
    (stage,) = stages_of(planned(x.permute(1, 0, 2).reshape(3, 8)))
    (load,) = stage["loads"]
    split = stage["loop_steps"][0]
    assert split["name"] == "split-loop"
    assert [extent for _, extent in split["before"]["loops"]] == ["3", "8"]
    assert [extent for _, extent in split["after"]["loops"]] == ["3", "2", "4"]
    assert load["divisions"] == []
    assert max(step["divisions"] for step in load["steps"]) == 1
    assert {step["rewrite"]["proof"] for step in load["steps"] if step["rewrite"]} == {"proven"}


def test_nodes_have_their_lines_kernels_and_reasons():
    x = qm.asarray(np.ones((64, 48), np.float32))
    with qm.viz.trace() as trace:
        kept = qm.exp(x).contiguous()
        result = qm.nn.softmax(kept.T, -1)
        kernels = qm.plan(result).kernels
    lines = json.loads(trace.json())["lines"]
    first, second = stages_of(trace)
    assert [(k["name"], k["source"]) for s in (first, second) for k in s["kernels"]] == [
        (kernel.name, kernel.source) for kernel in kernels
    ]
    stored = first["nodes"][-1]
    assert (stored["dtype"], stored["shape"]) == ("float32", ["64", "48"])
    assert (stored["storage"], stored["reason"]) == ("buffer", "contiguous() asked for it.")
    line = lines[stored["line"]]
    assert (line["file"], line["code"]) == (__file__, "kept = qm.exp(x).contiguous()")
    assert linecache.getline(__file__, line["line"]).strip() == line["code"]
    assert first["nodes"][0]["line"] is None, "a node made while no trace was on noted its line"
    assert second["nodes"][0]["name"] == stored["name"]
    assert {node["storage"] for node in second["nodes"]} >= {"loaded", "scratch", "buffer"}
    assert "softmax" in lines[second["nodes"][-1]["line"]]["code"]


def test_a_view_of_the_same_memory_has_steps_but_no_kernel():
    (stage,) = stages_of(planned(numbered(2, 3, 4)[1].reshape(2, 12)))
    assert (stage["kernels"], stage["nodes"][-1]["storage"]) == ([], "shared")
    assert stage["loads"][0]["views"][-1]["address"] == "12*i0 + i1"


def test_a_cached_plan_shows_up_with_its_runs_and_work():
    a, b = (qm.asarray(np.ones(shape, np.float32)) for shape in ((5, 7), (7, 11)))
    product = qm.jit(lambda a, b: a @ b)
    product(a, b)
    with qm.viz.trace() as trace:
        product(a, b)
        thread = threading.Thread(target=product, args=(a, b))
        thread.start()
        thread.join()
    product(a, b)
    (plan,) = json.loads(trace.json())["plans"]
    (stage,) = plan["stages"]
    assert plan["runs"] == 2
    assert (stage["flops"], stage["bytes"]) == (2 * 5 * 7 * 11, 4 * (35 + 77 + 55))
    assert stage["kernels"][0]["seconds"] > 0
    assert len(stage["loads"]) == 2


def test_vulkan_kernels_are_disassembled_and_timed():
    array = np.arange(35, dtype=np.float32).reshape(5, 7)
    x = qm.asarray(array, device="vulkan")
    twice = qm.jit(lambda x: (x.T + 1).contiguous().T * 2)
    with qm.viz.trace() as trace:
        traced = twice(x)
    for result in (traced, twice(x)):
        np.testing.assert_array_equal(result.numpy(), (array + 1) * 2)
    kernels = [kernel for stage in stages_of(trace) for kernel in stage["kernels"]]
    assert len(kernels) == 2
    assert all("OpEntryPoint" in kernel["source"] and kernel["seconds"] > 0 for kernel in kernels)


def test_a_symbolic_size_has_the_value_of_the_last_run():
    doubled = qm.jit(lambda x: x.T * 2.0, shapes=[(qm.Dim("größe", 1, 99), 3)])
    with qm.viz.trace() as trace:
        for rows in (9, 5):
            doubled(qm.asarray(np.ones((rows, 3), np.float32)))
    (plan,) = json.loads(trace.json())["plans"]
    assert plan["sizes"] == [{"name": "größe", "lower": 1, "upper": 99, "value": 5}]
    assert plan["stages"][0]["bytes"] == 2 * 4 * 5 * 3
    assert "größe" in trace.text()


def test_kernels_of_every_kind_are_all_found_in_order():
    x = qm.asarray(np.ones((2, 3, 9, 9), np.float32))
    updated = x + 1
    updated[0, 1:] = 7
    results = [
        qm.asarray(np.ones(1 << 22, np.float32)).sum(),
        qm.nn.conv2d(x, x[:, :, :3, :3], padding=1),
        qm.nn.scaled_dot_product_attention(x, x, x, is_causal=True),
        x[qm.asarray([1, 0, 1])],
        updated,
        qm.zeros((0, 3)) + 1,
        qm.ones(3),
    ]
    for result in results:
        found = [k["name"] for stage in stages_of(planned(result)) for k in stage["kernels"]]
        assert found == [kernel.name for kernel in qm.plan(result).kernels]


def test_a_trace_is_cut_and_says_so():
    _, x = numbered(4, 4)
    for _ in range(5):
        x = (x.T + 1).contiguous()
    assert json.loads(planned(x, max_kernels=5).json())["cuts"] == []
    for trace in (planned(x, max_kernels=3), planned(x.T, *(x + k for k in (1, 2)), max_kernels=3)):
        assert len(stages_of(trace)) == 3
        assert "cut at 3 kernels" in trace.text()
    with pytest.raises(ValueError, match="max_kernels must be at least 1"):
        qm.viz.trace(max_kernels=0)


def test_a_very_long_chain_is_cut_and_says_so():
    _, x = numbered(2, 3)
    for _ in range(1501):
        x = x.T
    trace = planned(x)
    assert len(stages_of(trace)[0]["nodes"]) == 1000
    assert "more than 100 movements" in trace.text()


def test_traces_overlap():
    _, x = numbered(2, 3)
    outer = qm.viz.trace()
    inner = planned(x.T)
    qm.plan(x.flip(0))
    assert (len(stages_of(inner)), len(stages_of(outer))) == (1, 2)
    outer.stop()
    with pytest.raises(RuntimeError, match="not recording"), outer:
        pass


def test_nodes_show_their_roles():
    x = qm.asarray(np.ones((2, 3, 4), np.float32)).named("b h d")
    with qm.viz.trace() as trace:
        qm.plan(qm.exp(x.permute(1, 0, 2).reshape(3, 8)))
    (stage,) = stages_of(trace)
    assert [node["roles"] for node in stage["nodes"]] == [
        "b:2 h:3 d:4",
        "h:3 b:2 d:4",
        *["h:3 (b:2 d:4)"] * 2,
    ]
    assert "float32[h:3 (b:2 d:4)]" in trace.text()


def test_the_check_of_a_gather_says_what_it_is():
    stages = stages_of(planned(numbered(4, 3)[1][qm.asarray([1, 0])]))
    assert "check that indices are in range" in stages[-1]["nodes"][-1]["reason"]


def test_a_size_cannot_be_mistaken_for_a_truth_value():
    with pytest.raises(qm.ShapeError, match="'True' is a word of conditions"):
        qm.Dim("True", 1, 6)
