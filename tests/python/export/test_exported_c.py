"""The C export as a C programmer meets it."""

import ctypes
import doctest
import os
import platform
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hosts
import numpy as np
import pytest
from hosts import WARNINGS, CHost, run
from support import assert_matches, normal, numbered

import quorem as qm

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="its compilers are for x86-64")


def addresses(*arrays):
    return [array.ctypes.data for array in arrays]


def test_the_manuals_program_prints_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[3] / "docs/export.md").read_text()

    def first(language):
        return re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1]

    test = doctest.DocTestParser().get_doctest(first("pycon"), {}, "example", None, 0)
    assert doctest.DocTestRunner().run(test).failed == 0
    header, program = re.findall("```c\n(.*?)```", page, re.DOTALL)
    assert all(line in Path("layer.h").read_text() for line in header.splitlines())
    Path("main.c").write_text(program)
    command, printed = first("text").split("\n", 1)
    assert run("sh", "-c", command.removeprefix("$ ")) == printed


def test_two_exports_link_into_one_cpp_program(tmp_path):
    folder = tmp_path / 'a "b" $c'
    folder.mkdir()
    names = ["new", "errno", "NULL", "*/ #error\n\\", "θ", "1st", "x", "X", "workspace", "min"]
    x = numbered(2)
    qm.export(folder / "first.c", lambda **terms: sum(terms.values()), **dict.fromkeys(names, x))
    qm.export(folder / "any name.c", lambda x: qm.sqrt(x.sum()), x, name="main")
    (folder / "program.cc").write_text("""
        #include <errno.h>
        #include <stdio.h>
        #include "first.h"
        #include "first.h"
        #include "any name.h"
        int main() {
          float x[] = {1, 1.5}, y[2], z;
          if (first_run(x, x, x, x, x, x, x, x, x, x, y, nullptr, 0) != QUOREM_OK) return 1;
          if (main_run(y, &z, nullptr, 0) != QUOREM_OK) return 2;
          printf("%g %g %g", y[0], y[1], z);
        }""")
    run("cc", *WARNINGS, "-c", "first.c", "any name.c", cwd=folder)
    run("c++", *WARNINGS, "-c", "program.cc", cwd=folder)
    run("cc", "program.o", "first.o", "any name.o", cwd=folder)  # Without even libm.
    assert run(folder / "a.out") == "10 15 5"
    symbols = run("nm", "--extern-only", "--defined-only", "-j", folder / "first.o").split()
    assert symbols == ["first_run", "first_status_text", "first_workspace_bytes"]


@pytest.mark.parametrize("compiler", ["cc", "clang"])
def test_optimisers_change_no_value(tmp_path, compiler):
    def fragile(a, b, c, i):
        return a * b + c, a[0] * b[0] + c[0], i + 1 > i, i[0] + 1 > i[0], i[0] * 2 // 2

    a, b = normal(37), normal(37, seed=1)
    c, i = -(a * b), np.full(37, 2**31 - 1, np.int32)
    qm.export(tmp_path / "fragile.c", fragile, a, b, c, i)
    found = CHost(tmp_path / "fragile.c", "-O3", "-march=native", compiler=compiler)(a, b, c, i)
    with np.errstate(over="ignore"):
        expected = fragile(a, b, c, i)
    for result, wanted in zip(found, expected, strict=True):
        assert_matches(result, wanted)
    refused = subprocess.run(
        [compiler, "-ffast-math", "-fsyntax-only", tmp_path / "fragile.c"], capture_output=True
    )
    assert b"-ffast-math and its parts would give wrong values" in refused.stderr


PRINTING = """
#include <stdio.h>
#include "model.h"
int main(void) {
  float x[19 * 21], y[19], z;
  for (int k = 0; k < 19 * 21; ++k) x[k] = k % 13 / 8.0f;
  int status = model_run(x, y, &z, NULL, 0);
  if (status != QUOREM_OK) return puts(model_status_text(status)) < 0;
  for (int k = 0; k < 19; ++k) printf("%.9g ", y[k]);
  printf("%.9g", z);
}
"""


@on_x86
@pytest.mark.parametrize(
    ("target", "compiler", "emulator", "can_run"),
    [
        ("sse2", ["cc"], ["qemu-x86_64", "-cpu", "qemu64"], True),
        ("avx2", ["cc"], ["qemu-x86_64", "-cpu", "Haswell"], True),
        ("avx2", ["clang", "-O2"], ["qemu-x86_64", "-cpu", "Nehalem"], False),
        ("avx512", ["cc", "-O2"], ["qemu-x86_64", "-cpu", "Haswell"], False),
        ("neon", ["aarch64-linux-gnu-gcc"], ["qemu-aarch64"], True),
        ("neon", ["clang", "--target=aarch64-linux-gnu", "-O2"], ["qemu-aarch64"], True),
    ],
)
def test_a_target_runs_or_says_why_not(tmp_path, target, compiler, emulator, can_run):
    def model(xp, x):
        return xp.tanh(x @ x.T / 30).sum(1), xp.sqrt(x.sum())

    x = np.float32(np.arange(19 * 21).reshape(19, 21) % 13 / 8)
    qm.export(tmp_path / "model.c", lambda x: model(qm, x), x, target=target)
    (tmp_path / "main.c").write_text(PRINTING)
    run(*compiler, *WARNINGS, "-static", "main.c", "model.c", cwd=tmp_path)
    printed = run(*emulator, tmp_path / "a.out")
    if can_run:
        assert_matches(np.float32(printed.split()), np.hstack(model(np, x)), ulps=4)
    else:
        assert printed == f"this processor lacks {target}, which the export uses\n"


@on_x86
def test_another_architecture_is_refused_by_the_compiler(tmp_path):
    qm.export(tmp_path / "model.c", qm.exp, numbered(3), target="neon")
    refused = subprocess.run(["cc", "-E", tmp_path / "model.c"], capture_output=True, text=True)
    assert "This file was exported for AArch64" in refused.stderr


def test_bad_arguments_are_refused_before_anything_is_written(tmp_path):
    function = qm.jit(lambda x: (x + 1).contiguous()[::-1], shapes=[(qm.Dim("n", 2, 2**55),)])
    qm.export(tmp_path / "model.c", function, numbered(4))
    host = CHost(tmp_path / "model.c")
    memory, workspace = numbered(8), np.empty(host.workspace_bytes(4), np.uint8)
    x, y, spare = addresses(memory, memory[4:], workspace)
    for size in 1, -1, 2**55 + 1:
        assert host.call([size], [x, y]) == hosts.BAD_SIZE
        assert host.workspace_bytes(size) == 0
    for pointers in [None, y], [x, None], [x, y + 1], [x, x], [x, y - 4], [x + 12, x]:
        assert host.call([4], pointers) == hosts.BAD_POINTER
    assert host.call([4], [x, y], spare, workspace.size - 1) == hosts.NO_MEMORY
    assert host.call([2**55], [x, x + 2**58]) == hosts.NO_MEMORY
    assert_matches(memory, numbered(8))
    assert host.call([4], [x, y], spare, workspace.size) == hosts.OK
    assert memory.tolist() == [1, 2, 3, 4, 5, 4, 3, 2]


def test_outputs_may_take_the_place_of_donated_inputs(tmp_path):
    function = qm.jit(lambda a, b, c: (b, a.T + b, c), donate_argnums=(0, 1))
    a, b, c, d = (normal(9, 9, seed=k) for k in range(4))
    qm.export(tmp_path / "model.c", function, a, b, c)
    host = CHost(tmp_path / "model.c")
    assert [port.kind for port in host.ports()][:3] == ["donated", "donated", "input"]
    expected = b.copy(), a.T + b, c
    assert host.call([], addresses(a, b, c, a, b, c)) == hosts.BAD_POINTER
    assert host.call([], addresses(a, b, c, a, b, d)) == hosts.OK
    assert_matches([a, b, d], expected)


def test_threads_share_a_call_and_calls_share_nothing(tmp_path):
    x = normal(700, 300)
    qm.export(tmp_path / "model.c", lambda x: qm.nn.softmax(x @ x.T / 300, -1)[:, ::7] @ x[::7], x)
    host = CHost(tmp_path / "model.c", "-fopenmp")
    openmp = ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD)

    def call(threads):
        openmp.omp_set_num_threads(1)
        least = np.empty(host.workspace_bytes(), np.uint8)
        openmp.omp_set_num_threads(threads)
        assert (host.workspace_bytes() > least.size) == (threads > 1)
        given, cramped = x * np.float32(threads / 4), np.empty_like(x)
        (result,) = host(given)
        assert host.call([], addresses(given, cramped), *addresses(least), least.size) == hosts.OK
        assert_matches(cramped, result)
        weights = np.exp(np.float64(given) @ given.T / 300)
        expected = (weights / weights.sum(-1, keepdims=True))[:, ::7] @ given[::7]
        assert_matches(result, np.float32(expected), tolerance=1e-5)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(call, [1, 3, 4]))
