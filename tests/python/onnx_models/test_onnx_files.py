"""Reading files: external data, damage, what is not supported, memory, and the commands."""

import numpy as np
import onnx
import pytest
from export.hosts import CHost
from onnx_graphs import check, convolutional, encoder, load, model, padded_batch, reference
from support import Counters, assert_matches, normal, run_python

import quorem as qm
from quorem._cli import main

LAYER = "g (float[n, 61] x) => (float[n, 67] y) { y = MatMul(x, w) }"


def with_external_data(folder, **entries):
    proto = model(LAYER, w=normal(61, 67))
    [tensor] = proto.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    return folder / "model.onnx"


def test_external_data_is_copied_from_any_offset(tmp_path):
    path = with_external_data(tmp_path, location="data/weights", offset=3)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/weights").write_bytes(b"abc" + normal(61, 67).tobytes() + b"more")
    function = qm.onnx.load(path)
    (tmp_path / "data/weights").write_bytes(b"")
    assert_matches(function(normal(2, 61)), normal(2, 61) @ normal(61, 67), tolerance=1e-6)
    with pytest.raises(qm.FormatError, match="bytes 3 to 16351 are not all in 'data/weights'"):
        qm.onnx.load(path)
    with pytest.raises(qm.FormatError, match="load it by its path"):
        qm.onnx.load(path.read_bytes())


@pytest.mark.parametrize("location", ["../outside", "{}/outside", "link", "up/outside", "absent"])
def test_external_data_must_be_in_the_models_folder(tmp_path, location):
    (tmp_path / "outside").write_bytes(normal(61, 67).tobytes())
    path = with_external_data(tmp_path / "model", location=location.format(tmp_path))
    (path.parent / "link").symlink_to(tmp_path / "outside")
    (path.parent / "up").symlink_to(tmp_path)
    message = "is missing" if location == "absent" else "is not in the model's folder"
    with pytest.raises(qm.FormatError, match=message):
        qm.onnx.load(path)


def test_a_hubs_cache_may_link_to_both_files(tmp_path):
    path = with_external_data(tmp_path / "blobs", location="weights")
    (tmp_path / "blobs/0123").write_bytes(normal(61, 67).tobytes())
    (tmp_path / "model.onnx").symlink_to(path)
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to(path)
    (tmp_path / "snapshot/weights").symlink_to(tmp_path / "blobs/0123")
    assert_matches(qm.onnx.load(tmp_path / "snapshot/model.onnx").weights["w"], normal(61, 67))


def test_large_constants_are_read_from_nodes_and_subgraphs():
    text = """
    g (bool c) => (float[61, 67] y)
    {
      a = Constant<value = float[1] {0}>()
      y = If(c) <then_branch = t () => (float[61, 67] z) { z = Add(a, b) },
                 else_branch = e () => (float[61, 67] z) { z = Neg(a) }>
    }"""
    proto, to_proto = model(text), onnx.numpy_helper.from_array
    proto.graph.node[0].attribute[0].t.CopyFrom(to_proto(normal(61, 67)))
    proto.graph.node[1].attribute[0].g.initializer.append(to_proto(normal(61, 67, seed=1), "b"))
    assert_matches(load(proto)(True), normal(61, 67) + normal(61, 67, seed=1))


def test_nodes_may_come_in_any_order():
    proto = convolutional()
    shuffled = convolutional()
    shuffled.graph.node.reverse()
    running = qm.onnx.InferenceSession(shuffled.SerializeToString())
    check(proto, running, image=normal(1, 3, 9, 8))


def test_loading_holds_each_weight_once(tmp_path):
    names = [f"w{k}" for k in range(12)]
    text = f"g (float[1000000] x) => (float[1000000] y) {{ y = Sum(x, {', '.join(names)}) }}"
    onnx.save(model(text, **dict.fromkeys(names, np.ones(10**6, np.float32))), tmp_path / "m.onnx")
    script = """
import sys, quorem.onnx
def peak():
    return 1024 * int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
before = peak()
model = quorem.onnx.load(sys.argv[1])
print(peak() - before)
"""
    run = run_python("-c", script, tmp_path / "m.onnx")
    assert 40e6 < int(run.stdout) < 1.4 * 48e6, run.stderr


def test_a_session_holds_each_matrix_once():
    text = """
    g (float[n, 192] x) => (float[n, 320] y)
    {
      hidden = MatMul(x, first)
      active = Relu(hidden)
      y = Gemm<transB = 1>(active, second)
    }"""
    first, second = normal(192, 448), normal(320, 448)
    counters = Counters()
    running = qm.onnx.InferenceSession(model(text, first=first, second=second).SerializeToString())
    for rows in 1, 37, *[5] * 9:
        x = normal(rows, 192)
        (y,) = running.run(None, {"x": x})
        assert_matches(y, np.maximum(x @ first, 0) @ second.T, tolerance=1e-5)
    assert counters.live_bytes < 1.1 * (first.nbytes + second.nbytes)


def test_one_error_lists_all_that_is_missing():
    text = """
    g (float[3] x, string[2] words, bool c) => (float[3] y)
    {
      a = local.Mystery(x)
      b = StringNormalizer(words)
      d = Relu<strength = 2>(a)
      e = Cast<to = 17>(d)
      unused = local.Unused(x)
      y = If(c) <then_branch = t () => (float[3] z) { z = local.Inner(e, b) },
                 else_branch = f () => (float[3] z) { z = local.Mystery(x) }>
    }"""
    with pytest.raises(qm.onnx.UnsupportedError) as raised:
        load(model(text))
    assert str(raised.value) == (
        "the model: Quorem does not support Cast to float8e4m3fn, Relu with the attribute "
        "'strength', StringNormalizer, inputs or outputs of tensor(string), local.Inner, "
        "local.Mystery"
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x, z)", "nothing defines 'z'"),
        ("y = Add(x, z)  z = Neg(y)", "'y' depends on itself"),
        ("y = Neg(x)  y = Abs(x)", "two nodes have the output 'y'"),
        ("y = Add(x)", "Add node lacks b"),
        ("y = Neg(x, x)", "Neg takes at most 1 inputs"),
        ("y = Concat(x, x)", "Concat node lacks axis"),
        ("y = Softmax<axis = 1.5>(x)", "'axis' of Softmax has the type FLOAT"),
    ],
)
def test_a_malformed_graph_is_named(body, message):
    with pytest.raises(qm.FormatError, match=message):
        load(model(f"g (float[3] x) => (float[3] y) {{ {body} }}"))


def test_a_tensor_must_have_the_bytes_of_its_shape():
    for rows in (2, 62, -61):
        proto = model(LAYER, w=normal(61, 67))
        proto.graph.initializer[0].dims[0] = rows
        with pytest.raises(qm.FormatError, match="the tensor 'w' is damaged"):
            load(proto)


def test_a_file_that_is_cut_short_or_is_no_model_raises(tmp_path):
    data, path = encoder().SerializeToString(), tmp_path / "cut.onnx"
    for damaged in [b"version https://git-lfs", *(data[:n] for n in range(0, len(data), 997))]:
        path.write_bytes(damaged)
        with pytest.raises(qm.FormatError, match="cut.onnx: "):
            qm.onnx.load(path)
    with pytest.raises(FileNotFoundError):
        qm.onnx.load(tmp_path / "absent.onnx")


def test_changed_bytes_load_or_raise_a_clear_error():
    generator, refused = np.random.default_rng(0), 0
    for proto in (convolutional(), encoder()):
        data = np.frombuffer(proto.SerializeToString(), np.uint8)
        for _ in range(300):
            damaged = data.copy()
            places = generator.integers(-200, min(len(data), 1800), 2)
            damaged[places] = generator.integers(0, 256, 2)
            try:
                qm.onnx.load(damaged.tobytes())
            except (qm.FormatError, qm.onnx.UnsupportedError):
                refused += 1
    assert refused > 200


def test_without_the_extra_the_error_names_it():
    script = "import sys; sys.modules['onnx'] = None; from quorem import *; onnx.load(b'')"
    assert "pip install 'quorem[onnx]'" in run_python("-c", script).stderr


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(encoder(), "encoder.onnx")
    return "encoder.onnx"


def test_inspect_lists_a_model_that_cannot_run_too(file, capsys):
    proto = encoder()
    proto.graph.node[-1].op_type = "Odd\x1b"
    onnx.save(proto, file)
    assert main(["inspect", file]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[0].startswith("onnx: 38 nodes")
    assert lines[2:4] == ["not supported", r"Odd\x1b"]
    expected = {"tokens tensor(int64) ['batch', 'length']", "MatMul 3", "table float [101, 24]"}
    assert expected <= set(lines)


def test_viz_traces_a_model(file, capsys):
    assert main(["viz", file, "--size", "length=7", "-o", "trace.json"]) == 0
    assert qm.viz.load("trace.json").text()
    assert main(["viz", file, "--size", "width=7"]) == 2
    assert "no size 'width'; it has ['batch', 'length']" in capsys.readouterr().err


def test_export_writes_c_with_the_models_sizes(file, tmp_path, capsys):
    assert main(["export", file, "--size", "batch=3"]) == 0
    host = CHost(tmp_path / "encoder.c")
    assert [port.name for port in host.ports(length=1)] == ["tokens", "mask", "output"]
    for length in (1, 21):
        feed = padded_batch(3, length)
        [found] = host(*feed.values(), length=length)
        assert_matches(found, reference(encoder(), **feed)[0], tolerance=1e-5)
    assert main(["export", file, "--size", "length=1:999"]) == 2
    assert "in the Expand node 'spread'; --size fixes" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["inspect", "viz", "export"])
def test_a_command_reports_a_damaged_file(file, tmp_path, command, capsys):
    (tmp_path / file).write_bytes(b"\x3a\x7f")
    assert main([command, file]) == 2
    assert "is cut short" in capsys.readouterr().err
