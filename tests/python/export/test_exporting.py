"""What `export` takes, refuses and writes."""

import collections
import json

import numpy as np
import pytest
from hosts import SpirvHost, evaluate
from support import assert_matches, normal, numbered

import quorem as qm

X = numbered(3)


def double(x):
    return x * 2


def described(folder, source, *args, **kwargs):
    qm.export(folder / "model.json", source, *args, **kwargs)
    return json.loads((folder / "model.json").read_text())


def leaked():
    def fail(x):
        raise KeyError(x)

    with pytest.raises(KeyError) as caught:
        qm.jit(fail)(qm.asarray(X))
    return caught.value.args[0]


def plan_of(function, *names):
    x = qm.asarray(X)
    return [qm.plan(function(x)), *[x] * len(names)]


@pytest.mark.parametrize(
    ("file", "arguments", "options", "error", "words"),
    [
        ("model.cc", lambda: [double, X], {}, ValueError, r"ending of 'model\.cc' names no format"),
        ("\udcff.json", lambda: [double, X], {}, ValueError, r"'\\xff\.json' is not UTF-8"),
        ("m.c", lambda: [double, X], {"name": "a;b()"}, ValueError, r"'a;b\(\)' cannot start"),
        ("m.json", lambda: [double, X], {"name": "../m"}, ValueError, "cannot start"),
        ("m.c", lambda: [double, X], {"name": "_m"}, ValueError, "an ASCII letter"),
        ("m.c", lambda: [double, X], {"target": X}, TypeError, "own `target` by position"),
        ("m.c", lambda: [double, X], {"target": "vulkan"}, ValueError, "not a target for C"),
        ("m.json", lambda: [double, X], {"target": "avx2"}, ValueError, "not a target for SPIR-V"),
        ("m.json", lambda: [double, X], {"target": "vulkan:99"}, qm.DeviceError, "vulkan:99"),
        ("m.c", lambda: [qm.asarray(X)], {}, TypeError, "give qm.plan of them"),
        ("m.c", lambda: [lambda x: 3, X], {}, ValueError, "no result to compute"),
        ("m.c", lambda: [qm.plan()], {}, ValueError, "no result to compute"),
        ("m.c", lambda: [lambda x: x.item(), X[0:1]], {}, RuntimeError, "has no value"),
        ("m.c", lambda: [qm.plan(leaked() + 1)], {}, ValueError, "argument of another function"),
        ("m.c", lambda: [*plan_of(double), X], {}, ValueError, "input is not a realised tensor"),
        ("m.c", lambda: plan_of(double, "x", "y"), {}, ValueError, "input.1 are the same tensor"),
        ("m.c", lambda: [qm.jit(double, shapes=[(4,)]), X], {}, qm.ShapeError, "was declared as"),
        ("no/m.c", lambda: [double, X], {}, FileNotFoundError, "m.c"),
    ],
)
def test_what_cannot_be_exported_is_refused(tmp_path, file, arguments, options, error, words):
    with pytest.raises(error, match=words):
        qm.export(tmp_path / file, *arguments(), **options)
    assert not list(tmp_path.iterdir())


def test_a_c_file_is_not_given_more_than_it_can_link(tmp_path):
    weights = qm.asarray(np.zeros(2**30 + 1, np.uint8), copy=False)  # Its pages are never touched.
    with pytest.raises(ValueError, match="pass the weights as arguments"):
        qm.export(tmp_path / "model.c", lambda i: weights[i], np.array([0]))


@pytest.mark.parametrize(("file", "obstacle"), [("m.c", "m.h"), ("m.json", "m.constants")])
def test_a_failure_leaves_the_old_files(tmp_path, file, obstacle):
    def contents():
        return {path.name: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()}

    qm.export(tmp_path / file, double, X)
    (tmp_path / obstacle).unlink(missing_ok=True)
    (tmp_path / obstacle).mkdir()
    before = contents()
    with pytest.raises(IsADirectoryError):
        qm.export(tmp_path / file, lambda x: x - qm.asarray(X), X)
    assert contents() == before


@pytest.mark.parametrize(("file", "target"), [("m.c", "avx2"), ("m.json", None)])
def test_the_files_do_not_depend_on_the_examples_or_their_device(tmp_path, file, target):
    def export(device, rows):
        weight = qm.asarray(normal(5, 4), device=device)
        function = qm.jit(lambda x: qm.exp(x @ weight + 3), shapes=[(qm.Dim("n", 1, 9), 5)])
        qm.export(tmp_path / file, function, qm.ones((rows, 5), device=device), target=target)
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    assert export("cpu", 2) == export("vulkan", 7)


def test_methods_and_named_tuples_give_names(tmp_path):
    Pair = collections.namedtuple("Pair", "low high")

    class Model:
        @qm.jit
        def bounds(self, values):
            return Pair(values.min(), values.max())

    buffers = described(tmp_path, Model().bounds, X)["buffers"]
    assert [buffer["name"] for buffer in buffers] == ["values", "output_low", "output_high"]


@pytest.mark.parametrize(
    ("stem", "name"),
    [("my-model", "my_model"), ("7b", "model_7b"), ("θ", "model"), ("a__b", "a__b")],
)
def test_the_functions_are_named_after_any_file(tmp_path, stem, name):
    qm.export(tmp_path / f"{stem}.c", double, X)
    assert f"int {name}_run(" in (tmp_path / f"{stem}.h").read_text()


def test_keys_that_differ_only_in_case_can_be_told_apart(tmp_path):
    def difference(pair):
        return pair["W"] - pair["w"]

    buffers = described(tmp_path, difference, {"W": X, "w": X})["buffers"]
    names = {buffer["place"]: buffer["name"] for buffer in buffers}
    assert len({names["pair.W"], names["pair.w"], names["output"]}) == 3
    qm.export(tmp_path / "model.c", difference, {"W": X, "w": X})
    assert f'{names["pair.W"]} is "pair.W"' in (tmp_path / "model.h").read_text()


def test_two_descriptions_with_one_name_share_no_file(tmp_path):
    for file in ("first.json", "second.json"):
        qm.export(tmp_path / file, double, X, name="same")
    assert sorted(path.name for path in tmp_path.glob("*.spv")) == ["first.0.spv", "second.0.spv"]


def test_only_steps_that_depend_on_another_wait(tmp_path):
    def diamond(x):
        return (x + 1).contiguous() * (x - 1).contiguous()

    steps = described(tmp_path, diamond, X)["steps"]
    assert [step["barrier"] for step in steps] == [False, False, True]


def test_a_description_requires_only_what_it_uses(tmp_path):
    requires = described(tmp_path, double, X)["requires"]
    assert requires["vulkan"] == "1.2"
    assert (requires["features"], requires["properties"]) == (["bufferDeviceAddress"], {})
    requires = described(tmp_path, lambda x: x > 0, np.float64(X))["requires"]
    assert {"shaderFloat64", "storageBuffer8BitAccess"} <= set(requires["features"])


def test_a_long_grid_gets_a_second_axis(tmp_path):
    function = qm.jit(double, shapes=[(qm.Dim("n", 1, 2**28),)])
    description = described(tmp_path, function, X)
    (step,) = description["steps"]
    width, height, _ = (evaluate(size, {"n": 2**28}) for size in step["grid"])
    assert description["requires"]["limits"]["maxComputeWorkGroupCount"] == [width, height, 1]
    assert width == 65535
    assert 1 < height <= 65535
    x = numbered(1001)
    assert_matches(SpirvHost(tmp_path / "model.json")(x, n=1001)[0], x * 2)


def test_more_dims_than_push_constants_hold(tmp_path):
    dims = [qm.Dim(f"n{k}", 1, 20) for k in range(16)]
    function = qm.jit(lambda *sizes: qm.asarray(sum(sizes) + sizes[-1]), shapes=dims)
    qm.export(tmp_path / "model.json", function, *[1] * 16)
    sizes = {f"n{k}": k + 1 for k in range(16)}
    assert SpirvHost(tmp_path / "model.json")(**sizes)[0] == 136 + 16
