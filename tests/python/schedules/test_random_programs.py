import platform
from pathlib import Path

import pytest
from random_programs.check import check_seeds
from support import run_python

import quorem as qm


@pytest.mark.parametrize("first", range(0, 1600, 400))
def test_programs_match_numpy(first, device):
    count = 400 if device == "cpu" else 40  # Lavapipe takes far longer to compile a kernel.
    assert not "\n\n".join(check_seeds(range(first, first + count)))


@pytest.mark.parametrize(("first", "target", "threads"), [(1600, "sse2", "3"), (1800, "avx2", "1")])
def test_programs_match_numpy_on_other_targets(first, target, threads):
    is_there = platform.machine() == "x86_64" and target in Path("/proc/cpuinfo").read_text()
    settings = {"QUOREM_CPU": target if is_there else "", "QUOREM_THREADS": threads}
    run = run_python("-m", "random_programs", f"--first={first}", "--count=200", **settings)
    assert run.stdout == "200 programs, 0 wrong\n", run.stderr


@pytest.mark.parametrize("first", [0, 400])
def test_machine_code_and_c_give_the_same_bits(first):
    run = run_python(
        "-m", "random_programs", f"--first={first}", "--count=400", QUOREM_CROSS_CHECK="1"
    )
    assert run.stdout == "400 programs, 0 wrong\n", run.stderr


def test_the_interpreter_matches_numpy():
    assert not "\n\n".join(check_seeds(range(300), interpret=True))


@pytest.mark.parametrize(
    ("name", "faulty"),
    [
        ("flip", lambda x, axis: x),
        ("exp", lambda x, exp=qm.exp: exp(x * 1.0001)),
        ("pad", lambda x, widths, constant_values=0: x.pad(widths)),
    ],
)
def test_a_planted_fault_is_found_and_shrunk(monkeypatch, name, faulty):
    monkeypatch.setattr(qm, name, faulty)
    report = next(check_seeds(range(300), interpret=True))
    assert f"xp.{name}(" in report.splitlines()[-2]
