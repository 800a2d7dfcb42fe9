"""Quorem as a user has it: installed by pip, in a new environment away from the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
HAS_AVX2 = " avx2 " in Path("/proc/cpuinfo").read_text()
SCRIPT = """
import quorem as qm
x = qm.arange(6).reshape(2, 3).realize()
print((x.T.reshape(6) * 2).tolist())
"""


def built(pattern):
    (file,) = (ROOT / "dist").glob(pattern)
    return file


class Installation:
    def __init__(self, folder, requirement):
        self.folder = folder
        self.venv = folder / "new venv"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.venv], check=True)
        pip = [sys.executable, "-m", "pip", "--python", self.venv / "bin/python"]
        subprocess.run([*pip, "install", "--quiet", "--no-compile", requirement], check=True)

    def run(self, program, *arguments):
        # Only a processor that has no machine code needs to find a compiler.
        path = str(self.venv / "bin") if HAS_AVX2 else os.environ["PATH"]
        settings = {"PATH": path, "HOME": str(self.folder)}
        command = [self.venv / "bin" / program, *arguments]
        run = subprocess.run(command, cwd=self.folder, env=settings, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        return run.stdout

    def check(self):
        (self.folder / "script.py").write_text(SCRIPT)
        assert self.run("python", "script.py") == "[0, 6, 2, 8, 4, 10]\n"
        proven, _, rules, *_ = self.run("quorem", "verify").splitlines()[-1].split()
        assert int(proven) == int(rules) > 10
        self.run("quorem", "viz", "script.py", "-o", "trace.html")
        assert re.search(r'"kernels":\[{[^}]*"name"', (self.folder / "trace.html").read_text())
        assert str(self.folder / ".cache/quorem") in self.run("quorem", "doctor")
