import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[3]


def configure(folder, *options):
    command = ["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *options]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert run.returncode != 0
    return " ".join(run.stderr.split())


def test_one_command_installs_every_missing_library(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("absl", "nlohmann_json")]
    complaint = configure(tmp_path, *hidden)
    assert "sudo apt-get install libabsl-dev nlohmann-json3-dev" in complaint


def test_a_missing_compiler_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", str(tmp_path / "no-compiler"))
    assert "sudo apt-get install g++" in configure(tmp_path)
