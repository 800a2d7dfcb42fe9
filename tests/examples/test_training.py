import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_digits_network_reaches_97_percent():
    process = run("train_digits.py")
    assert process.returncode == 0, process.stderr
    assert "500/500" in process.stderr
    assert float(re.search(r"accuracy: ([\d.]+)%", process.stdout)[1]) >= 97


def test_the_transformer_learns_what_needs_context(tmp_path):
    """Most characters here have several successors, so only attention can continue the line."""
    line = "abracadabra, a barbaric cabaret. "
    text = tmp_path / "text.txt"
    text.write_text(line * 20)
    process = run("train_transformer.py", text, "--steps", "60", "--write", "40")
    assert process.returncode == 0, process.stderr
    assert "60/60" in process.stderr
    assert process.stdout == (line * 20)[64:104] + "\n"


def test_the_transformer_refuses_a_text_that_is_too_short(tmp_path):
    (tmp_path / "text.txt").write_text("short")
    assert "longer than 64" in run("train_transformer.py", tmp_path / "text.txt").stderr
