"""What only Vulkan has: its devices, limits and schedules. Values are tested on both devices."""

import array
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import assert_matches, normal, numbered, run_python
from test_schedules import PROGRAMS

import quorem as qm
from quorem import _core
from quorem._cli import doctor

NO_DRIVER = {"VK_ICD_FILENAMES": "/dev/null", "VK_DRIVER_FILES": "/dev/null"}


def on_vulkan(data):
    return qm.asarray(data, device="vulkan")


def whole(*shape, seed=0):
    """Sums of these are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape, np.int8).astype(np.float32)


def kinds(*tensors):
    return [kernel.name.split("_")[0] for kernel in qm.plan(*tensors, device="vulkan").kernels]


def output_of(code, **settings):
    run = run_python("-c", f"import numpy as np, quorem as qm\n{code}", **settings)
    return run.stdout + "".join(run.stderr.splitlines()[-1:] if run.returncode else [])


def test_devices_are_listed_and_named():
    cpu, first, *_ = qm.devices()
    assert (cpu.name, first.name) == ("cpu", "vulkan:0")
    assert first == qm.Device("vulkan") == qm.Device("vulkan:0") == "vulkan"
    assert cpu != "vulkan"
    assert first.description
    for name in ("vulkan:99", "vulkan:", "vulkan:-1", "vulkan:00"):
        with pytest.raises(qm.DeviceError, match="the devices are: cpu, vulkan:0"):
            qm.zeros(1, device=name)


def test_results_stay_on_their_device():
    x = qm.asarray(numbered(3, 5)).to_device("vulkan")
    y = qm.nn.softmax(x.T @ x + 1, -1)[np.array([1, 0])] * np.ones(5, np.float32)
    y[:1] = qm.concat([np.ones((1, 2), np.float32), qm.where([True], y[:1, 2:], [0.5])], axis=1)
    assert y[[]].device == "vulkan"
    assert (y.device, y.to_device("cpu").device) == ("vulkan", "cpu")
    with pytest.raises(qm.DeviceError, match=r"vulkan:0 and cpu.*to_device"):
        x + qm.ones(5)


def test_a_machine_with_no_device_can_plan_but_not_run():
    code = """
print(qm.devices())
(kernel,) = qm.plan(qm.ones(9) * qm.asarray([2.0]), device="vulkan").kernels
print(hex(kernel.words[0]), "OpEntryPoint GLCompute" in kernel.source)
qm.ones(9, device="vulkan")"""
    listed, planned, error = output_of(code, **NO_DRIVER).splitlines()
    assert (listed, planned) == ("[Device('cpu')]", "0x7230203 True")
    assert re.search("DeviceError: .*no Vulkan driver is installed", error)


def test_the_cpu_never_opens_the_loader():
    code = "print(qm.ones(2).sum().item(), 'libvulkan' in open('/proc/self/maps').read())"
    assert output_of(code) == "2.0 False\n"


@pytest.mark.parametrize("name", PROGRAMS)
def test_spirv_val_accepts_the_workloads_which_use_no_64_bit_index(name):
    for kernel in qm.plan(PROGRAMS[name](), device="vulkan").kernels:
        module = array.array("I", kernel.words).tobytes()
        subprocess.run(["spirv-val", "--target-env", "vulkan1.2", "-"], input=module, check=True)
        assert "Int64" not in kernel.source


@pytest.mark.parametrize(
    ("name", "expected", "instruction"),
    [
        ("bias_gelu", ["map"], "OpLoad %v4float"),
        ("transpose", ["transpose"], "OpControlBarrier"),
        ("softmax", ["group"], "OpGroupNonUniformShuffleXor"),
        ("layer_norm", ["group"], "OpGroupNonUniformShuffleXor"),
        ("matvec", ["row"], "OpLoad %v4float"),
        ("column_sum", ["row", "row"], "OpControlBarrier"),
        ("matmul", ["contraction", "row"], "OpControlBarrier"),
        ("conv3x3", ["contraction"], "OpControlBarrier"),
    ],
)
def test_each_pattern_gets_its_schedule(name, expected, instruction):
    assert kinds(PROGRAMS[name]()) == expected
    assert instruction in qm.plan(PROGRAMS[name](), device="vulkan").kernels[0].source


def test_the_sum_of_more_ones_than_the_loop_cap_allows():
    ones = np.ones(33_554_467, np.int32)
    assert qm.sum(on_vulkan(ones), dtype=qm.int32).item() == ones.size
    assert qm.sum(on_vulkan(ones.astype(np.float32))).item() == pytest.approx(ones.size, abs=4)


@pytest.mark.parametrize(("rows", "columns"), [(3, 2), (33, 17)])
def test_a_matmul_deeper_than_the_loop_cap(rows, columns):
    a, b = whole(rows, 100_003), whole(100_003, columns, seed=1)
    assert_matches(on_vulkan(a) @ on_vulkan(b), a @ b)


def test_loops_within_operations_count_towards_the_cap():
    """Each of these remainders takes some eighty steps of long division."""
    x = np.full((2, 5003), 1e300) + np.arange(5003) * 1e290
    found = qm.max(qm.remainder(on_vulkan(x), 3e-300), axis=1)
    assert_matches(found, np.max(x % 3e-300, axis=1))


def test_a_tensor_past_the_storage_range_and_the_grid_width():
    x = np.arange((200 << 20) // 4 + 1, dtype=np.int32)
    assert np.array_equal((on_vulkan(x) * 3 + 1).numpy(), x * 3 + 1)


def test_indices_past_32_bits():
    rows = qm.Dim("rows", 1, 1 << 40)
    function = qm.jit(lambda x: (x.flip(0).T * 2, x.sum(axis=0)), shapes=[(rows, 9)])
    for x in (whole(1, 9), whole(1031, 9)):
        moved, summed = function(on_vulkan(x))
        assert_matches(moved, x[::-1].T * 2)
        assert_matches(summed, x.sum(axis=0))
    far = qm.arange(1 << 40, device="vulkan").reshape(1 << 20, 1 << 20)[-3:, -5:].T
    assert_matches(far, (1 << 40) - 5 + np.arange(5)[:, None] - (np.arange(3)[::-1] << 20))


def test_a_reduction_whose_addresses_divide_by_a_dim():
    function = qm.jit(lambda x: qm.roll(x, 5).sum(axis=1), shapes=[(qm.Dim("n", 1, 40), 3)])
    x = whole(17, 3)
    assert_matches(function(on_vulkan(x)), np.roll(x, 5).sum(axis=1))


def test_more_inputs_than_descriptors_and_more_sizes_than_push_constants():
    arrays = [whole(7, seed=seed) for seed in range(70)]
    total = sum(map(on_vulkan, arrays))
    assert kinds(total) == ["map"]
    assert_matches(total, sum(arrays))

    arrays = [whole(length) for length in range(1, 17)]
    shapes = [(qm.Dim(f"n{number}", 1, 20),) for number in range(16)]
    joined = qm.jit(lambda *pieces: qm.concat(pieces), shapes=shapes)(*map(on_vulkan, arrays))
    assert_matches(joined, np.concatenate(arrays))


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1030, 17, 2052), (260, 1100, 515)])
def test_the_large_register_tiles(rows, depth, columns):
    a, b = whole(rows, depth), whole(depth, columns, seed=1)
    assert_matches(on_vulkan(a) @ on_vulkan(b) + 1, a @ b + 1)


def test_stages_that_repeat_keep_their_own_arrays():
    """Each of these takes several kernels, with arrays between them that no stage names."""
    lines = [whole(3, 5003, seed=seed) for seed in range(3)]
    tensors = [on_vulkan(line) for line in lines]
    results = [(x.sum(), qm.cumsum(x, 1), qm.sort(x[:, :131])) for x in tensors]
    qm.realize(*(each for result in results for each in result))
    for line, (total, running, ordered) in zip(lines, results, strict=True):
        assert total.item() == line.sum()
        np.testing.assert_array_equal(running.numpy(), np.cumsum(line, 1))
        np.testing.assert_array_equal(ordered.numpy(), np.sort(line[:, :131]))


def test_a_mask_hides_infinities_from_a_contraction():
    a, b = normal(70, 70), normal(70, 20)
    b[40] = np.inf
    mask = qm.arange(70, device="vulkan")[:, None] >= qm.arange(70, device="vulkan")
    products = qm.where(mask[..., None], on_vulkan(a)[..., None] * on_vulkan(b), 0)
    assert kinds(products.sum(axis=1)) == ["contraction"]
    assert_matches(products.sum(axis=1).numpy()[:40], np.tril(a)[:40, :40] @ b[:40], tolerance=1e-6)


def test_a_missing_feature_is_named():
    code = """
for dtype in ("bool", "int8", "float16", "int64", "float64"):
    try:
        qm.flip(qm.asarray(np.ones(3, dtype))).realize()
    except qm.DeviceError as error:
        print(str(error).split()[4])
print(qm.nn.softmax(qm.asarray(np.zeros((3, 1024), np.float32)), -1).sum().item())"""
    output = output_of(code, QUOREM_DEVICE="vulkan", QUOREM_VULKAN="validate,minimal")
    features = ["shaderInt8,", "shaderInt8,", "shaderInt16,", "shaderInt64,", "shaderFloat64,"]
    assert output.split() == [*features, "3.0"]


@pytest.mark.parametrize("option", ["minimal", "plain"])
def test_the_schedules_under_other_limits(option):
    code = """
x = np.random.default_rng(0).integers(-3, 4, (131, 4100)).astype(np.float32)
for text in ["x.T", "x.sum()", "x.max(axis=0)", "x - x.max(axis=1, keepdims=True)", "x @ x[:9].T"]:
    print(np.array_equal(eval(text, {"x": qm.asarray(x)}).numpy(), eval(text)))"""
    output = output_of(code, QUOREM_DEVICE="vulkan", QUOREM_VULKAN=f"validate,{option}")
    assert output.split() == ["True"] * 5


def test_a_bad_option_is_refused():
    assert "QUOREM_VULKAN is 'valid'" in output_of("qm.devices()", QUOREM_VULKAN="valid")


def test_a_tensor_larger_than_the_device_is_refused():
    with pytest.raises(MemoryError, match="bytes on vulkan:0"):
        qm.ones(1 << 45, device="vulkan").realize()


def test_the_kernels_are_proven_in_bounds():
    code = """
x = qm.asarray(np.ones((37, 1031), np.float32))
programs = [x.T, qm.nn.softmax(x, 1), x.sum(), x.sum(axis=0), x @ x.T, x.pad([(0, 1), (4, 1)])]
q = qm.asarray(np.ones((1, 1100, 17), np.float32))  # Masked, and split unevenly.
programs.append(qm.nn.scaled_dot_product_attention(q, q, q, is_causal=True))
print(len(qm.plan(*programs, device="vulkan").kernels) >= len(programs))"""
    run = run_python("-c", f"import numpy as np, quorem as qm\n{code}", QUOREM_VERIFY="1")
    assert (run.stdout, run.stderr) == ("True\n", "")


def test_the_example_in_the_manual():
    page = (Path(__file__).parents[3] / "docs" / "vulkan.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {}
    exec(code, names)
    assert_matches(names["y"], np.full((64, 64), 1 / 64, np.float32))


def test_the_doctor_tells_software_and_a_rejected_gpu_from_a_working_one(monkeypatch):
    is_software = "software rendering" in qm.Device("vulkan").description
    assert [each.verdict for each in doctor._missing_gpus()] == ["note"] * is_software
    monkeypatch.setattr(_core, "_rejected_gpus", lambda: "Old GPU lacks Vulkan 1.2")
    (finding,) = doctor._missing_gpus()
    assert (finding.verdict, "Old GPU lacks" in finding.text) == ("PROBLEM", True)
