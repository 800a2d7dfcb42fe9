import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


def test_the_demo_shows_each_step_and_matches_numpy(tmp_path):
    page = tmp_path / "demo.html"
    process = subprocess.run([sys.executable, DEMO, page], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    before, after = (part.splitlines()[-1] for part in process.stdout.split("\n\n")[2:4])
    for cell in [(0, 0, 0), (7, 3135, 95), (3, 1009, 41)]:
        names = {f"i{axis}": position for axis, position in enumerate(cell)}
        assert eval(before, names) == eval(after, names)
    assert len(after) < len(before)
    on_cpu, on_vulkan = process.stdout.split("On Vulkan")
    assert "Matches NumPy" in on_cpu
    assert "Matches NumPy" in on_vulkan
    assert process.stdout.endswith(f"Open {page}\n")
    assert "permute(0, 1, 3, 2, 4, 5)" in page.read_text()
