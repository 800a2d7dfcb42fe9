import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "dask_cluster.py"


def test_tensors_and_a_jitted_kernel_reach_both_workers():
    process = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, timeout=900)
    assert process.returncode == 0, process.stdout + process.stderr
    holders = re.findall(r"Process (\d+) .* \(5, 16\) .* \('centre', 'feature'\)", process.stdout)
    assert len(set(holders)) == 2
    assert process.stdout.endswith("10000 distances from 10 chunks match NumPy\n")
