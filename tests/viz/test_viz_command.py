"""`quorem viz`, QUOREM_VIZ and saved traces."""

import contextlib
import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest
from chains import VERSION_1, numbered, planned

import quorem as qm
from quorem._cli import main
from scripts import write_trace_types

SCRIPT = """\
import os, sys
import numpy as np
import quorem as qm

os.chdir("/")
x = qm.asarray(np.arange(24).reshape(2, 3, 4))
qm.plan(x.permute(1, 0, 2).reshape(3, 8))
"""


def python(folder, *arguments, stdout=subprocess.PIPE, **settings):
    paths = [os.path.realpath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "NO_COLOR": ""} | settings
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=folder, env=environment, stdout=stdout, stderr=subprocess.PIPE, text=True
    )


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "saved.json"
    planned(numbered(2, 3, 4)[1].permute(1, 0, 2).reshape(3, 8)).save(path)
    return path


def test_a_script_is_traced_with_its_arguments_even_if_it_fails(tmp_path):
    (tmp_path / "model.py").write_text(SCRIPT + "raise KeyError(sys.argv[1:])")
    process = python(tmp_path, "-m", "quorem", "viz", "model.py", "-o", "out.html", "--", "-o", "7")
    assert process.returncode == 1
    assert "KeyError: ['-o', '7']" in process.stderr
    assert "runpy" not in process.stderr
    assert f"Wrote {tmp_path / 'out.html'}" in process.stderr
    assert "qm.plan(x.permute(1, 0, 2).reshape(3, 8))" in (tmp_path / "out.html").read_text()


def test_the_setting_traces_a_whole_process(tmp_path):
    (tmp_path / "model.py").write_text(SCRIPT)
    process = python(tmp_path, "model.py", QUOREM_VIZ="out.JSON")
    assert (process.returncode, process.stderr) == (0, f"quorem: wrote {tmp_path / 'out.JSON'}\n")
    text = qm.viz.load(tmp_path / "out.JSON").text()
    assert "model.py:7" in text
    assert "proven by Z3" in text
    process = python(tmp_path, "model.py", QUOREM_VIZ="missing/out.html")
    assert process.returncode == 0
    assert "QUOREM_VIZ: cannot write" in process.stderr


def test_an_ending_in_capitals_still_means_json(saved, tmp_path):
    trace = qm.viz.load(saved)
    trace.save(tmp_path / "loud.JSON")
    assert main(["viz", str(tmp_path / "loud.JSON"), "-o", str(tmp_path / "mixed.Json")]) == 0
    assert (tmp_path / "mixed.Json").read_text() == trace.json()


def test_a_saved_trace_becomes_a_page(saved, monkeypatch):
    monkeypatch.chdir(saved.parent)
    assert main(["viz", "saved.json"]) == 0
    assert (saved.parent / "trace.html").read_text() == qm.viz.load(saved).html()


def test_text_marks_the_change_and_has_colour_only_on_a_terminal(saved, capsys):
    assert main(["viz", "--text", str(saved)]) == 0
    plain = capsys.readouterr().out
    assert "\x1b" not in plain
    expected = """\
      - %0[12*i2 + 8*(i3 // 4) + 4*i0 + i3]
                   ^^^^^^^^^^^
      + %0[12*i2 + 4*i0 + i3]
        rule    x // c -> k  if k*c <= x < k*c + c
        with    c = 4, k = 0, x = i3
        bounds  0 <= i3 <= 3
"""
    assert expected in plain

    reader, writer = pty.openpty()
    process = python(saved.parent, "-m", "quorem", "viz", "--text", saved, stdout=writer)
    os.close(writer)
    shown = b""
    with contextlib.suppress(OSError):
        while part := os.read(reader, 4096):
            shown += part
    os.close(reader)
    assert process.returncode == 0
    assert b"\x1b[1;33mi1 < 8\x1b[0m" in shown


def test_a_path_cannot_drive_the_terminal():
    with qm.viz.trace() as trace:
        names = {"qm": qm, "x": numbered(2, 3)[1]}
        exec(compile("qm.plan(x.T.flip(1))", "\x1b[2J\udcff.py", "exec"), names)
    assert "\ufffd[2J\ufffd.py:1" in trace.text()


def first_load(records):
    return records["plans"][0]["stages"][0]["loads"][0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "is cut short, or is not JSON"),
        (lambda text: "", "is cut short, or is not JSON"),
        (lambda text: "[" * 100_000, "is cut short, or is not JSON"),
        (lambda text: "[1]", "is not a Quorem trace"),
        (lambda text: text.replace('"version":1', '"version":2'), "version 2, .* upgrade Quorem"),
        (lambda text: text.replace('"views"', '"sights"'), r"loads\[0\].views is missing"),
        (
            lambda text: text.replace('"runs":0', '"runs":"0"'),
            r"plans\[0\].runs has the wrong type",
        ),
        (lambda text: text.replace('"line":null', '"line":99'), "refers to line 99"),
        (lambda text: text.replace('"line":null', '"line":4294967296'), "line is out of range"),
        (lambda text: text.replace('"flops":0.0', '"flops":-1'), "flops is out of range"),
        (lambda text: text.replace('["i0",', '["i0","1",'), r"loops\[0\] has the wrong type"),
    ],
)
def test_a_damaged_or_newer_trace_gets_a_clear_error(saved, capsys, damage, message):
    saved.write_text(damage(saved.read_text()))
    with pytest.raises(qm.FormatError, match=message):
        qm.viz.load(saved)
    assert main(["viz", "--text", str(saved)]) == 2
    assert capsys.readouterr().err.startswith(f"quorem viz: {saved} ")


def test_a_trace_that_an_earlier_release_saved_is_read_whole():
    trace = qm.viz.load(VERSION_1)
    assert trace.json() == VERSION_1.read_text()
    assert trace.text() == VERSION_1.with_suffix(".txt").read_text(encoding="utf-8")


def test_the_pages_types_are_those_of_the_schema():
    found = write_trace_types.TYPES.read_text()
    assert found == write_trace_types.declarations(), "run: python scripts/write_trace_types.py"


def test_fields_that_are_added_later_are_ignored(saved):
    expected = qm.viz.load(saved).text()
    records = json.loads(saved.read_text())
    first_load(records)["novelty"] = [1]
    saved.write_text(json.dumps(records))
    assert qm.viz.load(saved).text() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.py"], "there is no file missing.py"),
        (["saved.json", "-o", "missing/trace.html"], "there is no folder"),
        (["saved.json", "-o", "saved.json"], "would overwrite saved.json"),
        (["saved.json", "--max-kernels", "0"], "must be a positive number"),
    ],
)
def test_bad_arguments_are_refused(saved, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(saved.parent)
    with pytest.raises(SystemExit, match="2"):
        main(["viz", *arguments])
    assert message in capsys.readouterr().err


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/visualizer.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert "permute(1, 0, 2)" in (tmp_path / "trace.html").read_text()
