"""A jitted function against the plain one, where it reads or changes state outside its tensors."""

import collections
import contextvars
import cProfile
import dataclasses
import enum
import functools
import gc
import itertools
import logging
import operator
import os
import random
import sys
import threading
import time
import types
import weakref
from fractions import Fraction

import einops.array_api
import numpy as np
import pytest
from support import Counters, numbered

import quorem as qm

SCALE = 1.0


def vector(*values):
    return qm.asarray([float(value) for value in values])


def plain(value):
    if isinstance(value, qm.Tensor | np.ndarray):
        return str(value.dtype), value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def agree(story):
    """`story` takes what stands for `jit`, and yields all that it sees."""
    expected = [plain(each) for each in story(lambda function: function)]
    assert [plain(each) for each in story(qm.jit)] == expected
    assert len({repr(each) for each in expected}) > 1


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Slotted:
    __slots__ = ("value",)


class Private:
    def put(self, value):
        self.__value = value

    @property
    def value(self):
        return self.__value

    def __call__(self):
        return self.__value


def closed_over():
    held = None

    def put(value):
        nonlocal held
        held = value

    return lambda: held, put


def attribute_of(owner):
    return lambda: owner.value, lambda value: setattr(owner, "value", value)


def item_of(container, key):
    return lambda: container[key], lambda value: container.__setitem__(key, value)


def in_a_class():
    base = type("Base", (), {})
    instance = type("Derived", (base,), {})()
    return lambda: instance.value, lambda value: setattr(base, "value", value)


def shadowing_a_class():
    instance = type("Kind", (), {"value": 7.0})()
    calls = itertools.count()
    return lambda: instance.value, lambda value: next(calls) and setattr(instance, "value", value)


def through(reach):
    owner = Private()
    return reach(owner), owner.put


def weakly(owner):
    reference = weakref.ref(owner)
    return lambda: reference()()


def by_a_computed_name():
    owner, number = Box(), 3
    return lambda: getattr(owner, f"w{number}"), lambda value: setattr(owner, "w3", value)


def by_a_name_in_a_variable():
    owner, name = Box(), "w"
    return lambda: getattr(owner, name, 1), lambda value: setattr(owner, "w", value)


def on_the_function_itself():
    def get():
        return getattr(get, "value", 1)

    return get, lambda value: setattr(get, "value", value)


def under_a_constant_key():
    state = {"inner": {}}
    return lambda: state["inner"]["w"], lambda value: state["inner"].update(w=value)


def under_a_key_and_then_whole():
    state = {"size": 1}

    def last():
        return list(state.values())[-1]

    return lambda: state["size"] * last(), lambda value: state.update(w=value)


def in_a_cache():
    held = Box()
    cached = functools.lru_cache(lambda: held.value)
    return lambda: cached(), lambda value: (setattr(held, "value", value), cached.cache_clear())


def in_a_default():
    def get(value=None):
        return value

    return get, lambda value: setattr(get, "__defaults__", (value,))


def in_a_global():
    return lambda: SCALE, lambda value: globals().update(SCALE=value)


def in_a_context():
    variable = contextvars.ContextVar("scale")
    return lambda: variable.get(), variable.set


def by_an_import():
    module = sys.modules["scales"] = types.ModuleType("scales")

    def get():
        from scales import value

        return value

    return get, lambda value: setattr(module, "value", value)


def deep_inside():
    root = Box(layers=[{"a": (Box(),)}])
    leaf = root.layers[0]["a"][0]
    return lambda: root.layers[0]["a"][0].value, lambda value: setattr(leaf, "value", value)


PLACES = {
    "closure": closed_over,
    "global": in_a_global,
    "attribute": lambda: attribute_of(Box()),
    "slot": lambda: attribute_of(Slotted()),
    "namespace": lambda: attribute_of(types.SimpleNamespace()),
    "module": lambda: attribute_of(types.ModuleType("settings")),
    "function's attribute": lambda: attribute_of(lambda: None),
    "thread's attribute": lambda: attribute_of(threading.local()),
    "base class": in_a_class,
    "class and then instance": shadowing_a_class,
    "dict": lambda: item_of({"other": "text"}, ("w", 1)),
    "list": lambda: item_of([0, 0, 0], 1),
    "deque": lambda: item_of(collections.deque([0]), 0),
    "UserDict": lambda: item_of(collections.UserDict(), "w"),
    "property": lambda: through(lambda owner: lambda: owner.value),
    "callable object": lambda: through(lambda owner: owner),
    "bound method": lambda: through(lambda owner: owner.__call__),
    "partial": lambda: through(lambda owner: functools.partial(Private.__call__, owner)),
    "weak reference": lambda: through(weakly),
    "inner jit": lambda: through(lambda owner: qm.jit(lambda: owner() + qm.zeros(()))),
    "computed name": by_a_computed_name,
    "name in a variable": by_a_name_in_a_variable,
    "own attribute": on_the_function_itself,
    "constant key": under_a_constant_key,
    "key, then whole": under_a_key_and_then_whole,
    "lru_cache": in_a_cache,
    "default argument": in_a_default,
    "context variable": in_a_context,
    "import": by_an_import,
    "deep": deep_inside,
}


@pytest.mark.parametrize("place", PLACES)
def test_what_a_function_reads_may_change(place):
    def story(jit):
        get, put = PLACES[place]()
        scaled = jit(lambda x: x * get())
        weight, array = vector(3, 5), np.float32([7, 11])
        for value in (2, 2.0, 0.0, -0.0, weight, vector(4, 6), vector(9), array):
            put(value)
            yield repr(scaled(qm.asarray([1, 2])).tolist())
            yield scaled(qm.asarray([1, 2]))
        array[0] = 13
        yield scaled(qm.asarray([1, 2]))
        put(weight)
        weight += 10
        yield scaled(qm.asarray([1, 2]))

    agree(story)


@pytest.mark.parametrize("first", [qm.ones, lambda size: qm.asarray(numbered(size))])
def test_a_new_weight_neither_traces_nor_compiles(first, device):
    traces = []

    class Model:
        def __init__(self):
            self.weight, self.losses, self.steps = first(37), [], 0

        @qm.jit
        def loss(self, x):
            traces.append(x.shape)
            return (x * self.weight).sum()

    model, x = Model(), qm.asarray(numbered(37))
    model.loss(x)
    counters = Counters()
    for k in range(3):
        model.weight = qm.asarray(numbered(37) + k)
        model.losses.append(model.loss(x))
        model.steps += 1
    expected = [numbered(37) @ (numbered(37) + k) for k in range(3)]
    assert [loss.item() for loss in model.losses] == expected
    assert (len(traces), counters.compilations) == (1, 0)


@pytest.mark.parametrize(
    "text",
    [
        "x * self.w if hasattr(x, 'shape') else x",
        "getattr(qm.nn, self.activation)(x * self.w)",
        "x * self.state['w']",
        "x * self.w * len(self.data) / self.data.shape[0]",
        "einops.rearrange(x * self.w, 'a -> 1 a')[0]",
        "setattr(self, 'shape', x.shape) or x * self.w",
    ],
)
def test_state_that_a_function_does_not_read_may_change_freely(text):
    traces = []
    scope = {"qm": qm, "traces": traces, "einops": einops.array_api}
    function = qm.jit(eval(f"lambda self, x: traces.append(0) or ({text})", scope))
    owner = Box(w=vector(2, 3), activation="relu", steps=0, data=numbered(5), shape=(2,))
    owner.state = {"w": owner.w, "step": 0}
    for k in range(4):
        assert function(owner, vector(k, 1)).tolist() == [2 * k, 3]
        owner.steps, owner.state["step"] = k + 1, k + 1
        owner.data += 1
        einops.array_api.rearrange(vector(1), f"a{k} -> a{k} 1")
    assert len(traces) == 1


def test_sizes_settings_and_loaded_files_are_followed(tmp_path, monkeypatch):
    def story(jit):
        items, owner, log = [], Box(), logging.getLogger("scales")
        sized = jit(lambda x: x * len(items) + float("{0.gain}".format(owner)))  # noqa: UP030, UP032
        configured = jit(lambda x: x * float(os.getenv("GAIN")) + log.isEnabledFor(25))
        loaded = jit(lambda x: x * qm.load(tmp_path / "w")["w"] + np.fromfile(tmp_path / "b", "f"))
        for k in range(4):
            items += [k] * (k % 2)
            owner.gain = k // 2
            monkeypatch.setenv("GAIN", str(k // 2))
            log.setLevel(20 + 10 * (k % 2))
            qm.save(tmp_path / "w", {"w": vector(k)})
            np.float32([k]).tofile(tmp_path / "b")
            yield [function(vector(10)) for function in (sized, configured, loaded)]

    agree(story)


def test_a_captured_value_that_is_read_selects_the_trace():
    def story(jit):
        gate, shared = vector(1), np.float32([1])
        follower = qm.from_dlpack(shared)
        function = jit(lambda x: x * (gate * 2).item() + follower.item())
        for k in range(3):
            gate[0], shared[0] = k // 2, k
            yield function(vector(1, 2))

    agree(story)


def test_captured_tensors_that_start_as_one_value_part():
    def story(jit):
        weight = vector(1, 2)
        average, turned = weight.copy(), qm.broadcast_to(weight, (1 << 21, 2))
        function = jit(lambda x: x * weight + 10 * average + 100 * turned[5])
        for _ in range(3):
            yield function(vector(1, 1))
            weight *= 3

    agree(story)


def test_a_captured_tensor_that_is_too_large_to_hold_stays_pending():
    positions = qm.arange(10**12)
    assert qm.jit(lambda x: x + positions[-2:])(qm.asarray([1, 2])).tolist() == [
        10**12 - 1,
        10**12 + 1,
    ]


@dataclasses.dataclass
class State:
    weight: qm.Tensor


STEPS = [
    "self.w -= x",
    "self.w[0] = x[1]",
    "self.w = self.w - x",
    "self.count += 1; self.w = self.w * self.count",
    "self.w, self.v = self.v + x, self.w",
    "self.v = self.w; self.w += x",
    "self.nest = {key: [each + x for each in value] for key, value in self.nest.items()}",
    "self.nest['a'][0] = self.nest['a'][0] * x",
    "self.nest[len(self.nest)] = [x + self.w]",
    "self.history.append(x * self.w)",
    "self.history.append(x * len(self.history))",
    "self.state = State(self.state.weight + x)",
    "self.fresh = x * 2 + getattr(self, 'fresh', 0)",
    "self.key, drawn = qm.random.split(self.key); self.w = self.w + qm.random.uniform(drawn, 2)",
    "qm.nn.batch_norm(qm.stack([x, -2 * x]), self.w, self.v, training=True)",
    "self.array += 1; self.w = x + self.array",
    "self.w += self.rng.random()",
    "self.w += self.python_rng.random()",
    "self.w += next(self.numbers)",
]


@pytest.mark.parametrize("step", STEPS)
def test_what_a_function_changes_is_changed_by_every_call(step):
    scope = {"qm": qm, "State": State}
    exec(f"def step(self, x):\n    {step}\n    return self.w.sum()", scope)

    def story(jit):
        owner = Box(w=vector(1, 2), v=vector(3, 4), count=0, nest={"a": [vector(5, 6)]}, history=[])
        owner.state, owner.key, owner.array = (
            State(vector(7, 8)),
            qm.random.key(0),
            np.float32([1, 2]),
        )
        owner.rng, owner.python_rng = np.random.default_rng(0), random.Random(0)
        owner.numbers = itertools.count(1)
        function = jit(scope["step"])
        for k in range(4):
            yield function(owner, vector(k + 1, 2))
            yield [owner.w, owner.v, owner.count, owner.nest, owner.history, owner.state.weight]
            yield [vars(owner).get("fresh"), owner.array, owner.v is owner.w]

    agree(story)


@pytest.mark.parametrize("step", STEPS[:3] + STEPS[6:8] + STEPS[9:10] + STEPS[11:12] + STEPS[13:15])
def test_stores_of_tensors_are_replayed(step):
    traces = []
    scope = {"qm": qm, "traces": traces, "State": State}
    exec(f"def step(self, x):\n    traces.append(0)\n    {step}", scope)
    owner = Box(
        w=vector(1, 2), v=vector(3, 4), nest={"a": [vector(5, 6)]}, history=[], key=qm.random.key(0)
    )
    owner.state = State(vector(7, 8))
    function = qm.jit(scope["step"])
    for k in range(4):
        function(owner, vector(k, 2))
    assert len(traces) == 1


def test_variables_may_be_bound():
    def story(jit):
        total, flag = vector(0, 0), False

        @jit
        def add(x):
            nonlocal total, flag
            global SCALE
            total, flag, SCALE = total + x, True, x * 2

        for k in range(3):
            flag = False
            add(vector(k, 1))
            yield total, flag, SCALE

    agree(story)


def test_the_clock_files_and_global_generators_are_read_at_every_call(tmp_path):
    path = tmp_path / "scale"
    from_file = qm.jit(lambda x: x * float(path.read_text()))
    for scale in (2, 3):
        path.write_text(str(scale))
        assert from_file(vector(1)).item() == scale
    for draw in (
        lambda: time.perf_counter_ns() % 10**7,
        lambda: np.random.rand(),
        lambda: np.random.default_rng().random(),
        random.random,
    ):
        noisy = qm.jit(lambda x, draw=draw: x + draw())
        assert len({noisy(vector(0)).item() for _ in range(3)}) == 3


def test_a_call_that_fails_leaves_the_state_whole():
    owner = Box(w=vector(1, 2), v=vector(3, 4))

    @qm.jit
    def step(x, index):
        owner.w += x[index]
        owner.v = owner.v * x
        return x @ x

    with pytest.raises(qm.ShapeError):
        step(qm.ones((1, 2)), qm.asarray(0))
    for _ in range(2):
        with pytest.raises(IndexError):
            step(vector(1, 2), qm.asarray(2))
    assert (owner.w.tolist(), owner.v.tolist()) == ([1, 2], [3, 4])
    step(vector(5, 2), qm.asarray(0))
    assert (owner.w.tolist(), owner.v.tolist()) == ([6, 7], [15, 8])


def write_both(first, second):
    first[0] = 5
    second[1] += first[0]
    return second * 1


def test_one_tensor_may_be_written_through_two_arguments(device):
    def story(jit):
        function = jit(write_both)
        for is_one in (False, True, False, True):
            x = vector(1, 2)
            y = x if is_one else vector(3, 4)
            yield function(x, y), x, y

    agree(story)


def test_captured_tensors_that_become_one_object_are_written_as_one():
    def story(jit):
        owner = Box(first=vector(1, 2), second=vector(3, 4))
        function = jit(lambda: write_both(owner.first, owner.second))
        yield function()
        owner.second = owner.first
        yield function(), owner.first

    agree(story)


def test_writes_that_a_trace_cannot_see_through_are_refused():
    x, array = vector(1, 2), numbered(3)
    with_captured = qm.jit(lambda y: write_both(x, y))
    with_captured(vector(3, 4))
    for call in (lambda: with_captured(x), lambda: qm.jit(write_both)(array[:2], array[1:])):
        with pytest.raises(RuntimeError, match="by another name"):
            call()
    assert (x.tolist(), array.tolist()) == ([5, 2], [1, 2, 3])


def test_writes_through_views_of_an_array_are_refused():
    def scaled(x):
        flat = x.reshape(-1)
        flat *= 2
        return flat.sum()

    def by_subscript(x):
        x[0] += 1
        picked = x[[1]]
        picked *= 2
        return picked.sum()

    array, jitted = numbered(2, 2), qm.jit(scaled)
    assert jitted(qm.asarray(array)).item() == 20
    for function in jitted, qm.grad(scaled):
        with pytest.raises(RuntimeError, match="through a view of an array"):
            function(array)
    with pytest.raises(RuntimeError, match="shares memory"):
        qm.jit(lambda x, shared: x.__iadd__(shared))(array, qm.from_dlpack(array[::-1]))
    assert (qm.jit(by_subscript)(array).item(), array.tolist()) == (14, [[2, 3], [3, 4]])


class Foreign:
    """Another library's array, such as PyTorch's, which hashes by identity."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return 1, 0

    def __array_namespace__(self):
        return np

    def __setitem__(self, key, value):
        self.array[key] = value


@pytest.mark.parametrize("wrap", [lambda array: array, Foreign])
def test_arrays_are_arguments_and_are_written_to(wrap):
    @qm.jit
    def step(state, x):
        state["total"] += x
        return state["total"].sum()

    array = numbered(2, 3)
    column = wrap(array[:, 1])
    assert [step({"total": column}, vector(10, 20)).item() for _ in range(2)] == [37, 67]
    assert array.tolist() == [[1, 22, 3], [4, 45, 6]]


@dataclasses.dataclass(frozen=True)
class Options:
    gain: object


class Mode(enum.Enum):
    ONE = 2
    OTHER = 2.5


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (Options, operator.attrgetter("gain")),
        (lambda gain: Options((Options(gain),)), lambda options: options.gain[0].gain),
        (lambda gain: {gain: None}, lambda table: next(iter(table))),
        (lambda gain: {(gain, "a"): None}, lambda table: next(iter(table))[0]),
        (lambda gain: frozenset([gain]), min),
        (lambda gain: slice(gain), lambda part: part.stop),
        (lambda gain: lambda: gain, operator.call),
        (lambda gain: Fraction(int(gain) + isinstance(gain, float)), int),
        (lambda gain: Mode.ONE if isinstance(gain, int) else Mode.OTHER, lambda mode: mode.value),
    ],
)
def test_equal_values_of_other_types_are_told_apart(pack, unpack):
    def story(jit):
        function = jit(lambda x, given: x * unpack(given))
        for gain in (2, 2.0, 2, True, 1.0):
            yield function(qm.asarray([200], qm.uint8), pack(gain))

    agree(story)


def test_an_equal_dataclass_finds_its_trace_and_may_hold_tensors():
    traces = []
    function = qm.jit(lambda x, options: traces.append(0) or x * options.gain[0] + options.gain[1])
    assert [function(vector(2), Options((vector(k), 0.5))).item() for k in (1, 2)] == [2.5, 4.5]
    assert len(traces) == 1


class Layer(dict):
    def __init__(self, gain, **items):
        super().__init__(items)
        self.gain, self.main = gain, items["w"]


class AttributeDict(dict):
    def __init__(self, gain, w):
        super().__init__(w=w, main=w)
        self.__dict__ = self


class Stack(list):
    def __init__(self, gain, w):
        super().__init__([w])
        self.gain, self.main = gain, w


@pytest.mark.parametrize("transform", [qm.jit, qm.grad, lambda f: qm.jit(qm.grad(f))])
@pytest.mark.parametrize("kind", [Layer, Stack])
def test_a_subclass_keeps_its_attributes(transform, kind):
    function = transform(lambda layer: (layer.main * layer.gain).sum())
    for gain in (5.0, 7.0):
        result = function(kind(gain, w=vector(1)))
        assert (result if isinstance(result, qm.Tensor) else result.main).item() == gain


def test_standard_subclasses_keep_their_behaviour():
    same = qm.jit(lambda nest: nest)
    table = same(collections.defaultdict(lambda: 7, w=vector(1)))
    assert (table["absent"], same(collections.Counter(a=3))) == (7, {"a": 3})
    assert same(AttributeDict(0, vector(3))).w.item() == 3
    assert list(same(collections.OrderedDict(b=vector(1), a=2))) == ["b", "a"]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("x * (x.shape[0] in {3, 5})", TypeError),
        ("x * {3: 2.0}.get(x.shape[0], 1.0)", TypeError),
        ("x * (x.shape[0] == 3.0)", qm.ShapeError),
        ("x.squeeze()", qm.ShapeError),
        ("qm.arange(x.shape[0], dtype='int8')", qm.DTypeError),
        ("qm.arange(0, -x.shape[0], -1, dtype='int8')", qm.DTypeError),
        ("setattr(owner, 'size', x.shape[0])", RuntimeError),
    ],
)
def test_what_would_differ_between_the_sizes_of_a_dim_is_refused(text, error):
    scope = {"qm": qm, "owner": Box()}
    function = qm.jit(eval(f"lambda x: {text}", scope), shapes=[(qm.Dim("n", 1, 300),)])
    with pytest.raises(error):
        function(qm.ones(3))


def test_what_is_the_same_for_all_sizes_of_a_dim_is_not():
    function = qm.jit(
        lambda x: x[:, None].squeeze() * qm.arange(x.shape[0], dtype="uint8"),
        shapes=[(qm.Dim("n", 2, 256),)],
    )
    assert function(vector(5, 6, 7)).tolist() == [0, 6, 14]
    typed = qm.jit(lambda x: x * isinstance(x.shape[0], int), shapes=[(qm.Dim("n", 1, 9),)])
    assert typed(vector(5)).tolist() == [5]


def test_a_bad_index_leaves_donated_tensors_whole(device):
    @qm.jit(donate_argnums=0)
    def step(table, rows, x):
        table[rows] = x
        return table - table[qm.argmax(x) + rows[0]]

    table = qm.asarray(numbered(3, 2))
    for rows, x in [([0, 3], [1, 0]), ([2, 0], [0, 1])]:
        with pytest.raises(IndexError):
            step(table, qm.asarray(rows), vector(*x))
        assert table.tolist() == numbered(3, 2).tolist()
    assert step(table, qm.asarray([0, 2]), vector(0, 1)).tolist() == [[-3, -3], [0, 0], [-3, -3]]


def test_traces_keep_neither_owners_nor_old_weights_alive():
    class Model:
        @qm.jit
        def apply(self, x):
            return x * self.weight

    model, array = Model(), numbered(2)
    model.weight = qm.from_dlpack(array)
    assert model.apply(vector(1, 1)).tolist() == [1, 2]
    watchers = weakref.ref(model), weakref.ref(array)
    del model, array
    gc.collect()
    assert [watcher() for watcher in watchers] == [None, None]


def test_a_profiler_keeps_its_hook():
    def later():
        pass

    with cProfile.Profile() as profile:
        qm.jit(lambda x: x + 1)(vector(1))
        later()
    assert later.__code__ in [entry.code for entry in profile.getstats()]


def test_export_refuses_a_store_that_it_could_not_repeat(tmp_path):
    total = vector(1, 2)
    with pytest.raises(RuntimeError, match="stores a tensor outside its arguments"):
        qm.export(tmp_path / "add.c", lambda x: total.__iadd__(x), vector(3, 4))
    assert total.tolist() == [1, 2]
