"""The section of whole models, on a tiny file that stands in for one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

from bench import results
from bench.imported.measure import mismatch
from bench.imported.problems import PROBLEMS, TRAINING
from bench.report import page
from bench.report.table import number

PROBLEM = PROBLEMS["minilm:1,16"]
TEXT = """
<ir_version: 10, opset_import: ["" : 18]>
g (int64[b, n] tokens, int64[b, n] mask) => (float[b, n] y)
{ sum = Add(tokens, mask)  y = Cast<to = 1>(sum) }
"""


def run(folder, expected):
    onnx.save(onnx.parser.parse_model(TEXT), PROBLEM.onnx_file(folder))
    np.save(PROBLEM.result_file(folder), expected)
    command = [sys.executable, "-m", "bench", "--models", str(PROBLEM), "--model-files", folder]
    command += ["--engines", "quorem.onnx", "--rounds", "1", "--milliseconds", "5"]
    command += ["--json", folder / "saved.json"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    return done, results.load(folder / "saved.json")


def test_a_model_is_timed_checked_and_reported(tmp_path):
    done, saved = run(tmp_path, sum(PROBLEM.inputs()))
    assert done.returncode == 0, done.stdout + done.stderr
    timing = saved["models"].rows[0].timings["quorem.onnx"]
    assert timing.seconds < timing.first_call
    filled = page.fill("<!-- models -->\n<!-- end -->", saved)
    assert filled.count("| minilm:1,16 |") == 3
    assert f" {number(timing.counts['peak_bytes'] / 2**20)} |" in filled


def test_a_wrong_result_is_found():
    outputs, losses = np.array([100.0, 1.0]), np.array([8.4, 8.3, 8.2])
    assert mismatch(PROBLEM, outputs + 0.005, outputs) is None
    assert "off by 0.02" in mismatch(PROBLEM, outputs + 0.02, outputs)
    assert mismatch(TRAINING[0], losses + 1e-4, losses) is None
    assert mismatch(TRAINING[0], np.array([8.4, 8.305, 8.21]), losses)
