import re
import tarfile
import zipfile
from pathlib import Path

import pytest
from installation import ROOT, Installation, built

from quorem import llm


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("wheel"), f"{built('*.whl')}[llm]")


def test_the_wheel_computes_proves_and_traces(installed):
    installed.check()


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_first_pages_run_with_no_compiler(installed, page):
    examples = re.findall(r"```pycon\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    (installed.folder / "page.txt").write_text("\n".join(examples))
    report = installed.run("python", "-m", "doctest", "-v", "-o", "ELLIPSIS", "page.txt")
    assert int(re.search(r"(\d+) passed", report)[1]) > 5


def test_a_language_model_runs_with_no_compiler(installed, monkeypatch):
    for folder in ("", "files", "llm"):
        monkeypatch.syspath_prepend(ROOT / "tests/python" / folder)
    from tiny_models import LLAMA, write_gguf

    file = write_gguf(installed.folder, LLAMA)
    model = llm.load(file)
    tokens = list(model.generate(model.tokenizer.encode("Hi"), max_tokens=12))
    text = installed.run("quorem", "run", file, "--prompt", "Hi", "--max-tokens", "12")
    assert text == model.tokenizer.decode(tokens) + "\n"


def test_it_loads_no_library_of_the_system_but_the_runtimes(installed):
    script = """
def libraries():
    return {line.split(maxsplit=5)[5].strip() for line in open("/proc/self/maps") if ".so" in line}
import numpy, ctypes
before = libraries()
import quorem
assert quorem.symbolic.prove_equal("x + x", "2 * x").status == "proven"
print(*libraries() - before, sep="\\n")
"""
    loaded = [Path(line) for line in installed.run("python", "-c", script).splitlines()]
    own = {path.name for path in loaded if path.is_relative_to(installed.venv)}
    assert all(any(name.startswith(part) for name in own) for part in ("_core", "libabsl", "libz3"))
    for path in loaded:
        is_runtime = re.match(r"lib(stdc\+\+|gcc_s|m|dl|pthread)\.so|.*\.cpython-", path.name)
        assert path.name in own or is_runtime, path


def test_the_wheel_holds_the_package_and_nothing_else():
    names = {name for name in zipfile.ZipFile(built("*.whl")).namelist() if name[-1] != "/"}
    package = ROOT / "python"
    sources = [*package.glob("quorem/**/*.py"), *package.glob("quorem/**/*.pyi")]
    expected = {str(file.relative_to(package)) for file in sources} | {"quorem/py.typed"}
    assert {name for name in names if not re.search(r"\.so\b|\.dist-info/", name)} == expected


def test_the_sdist_holds_sources_and_no_build():
    with tarfile.open(built("*.tar.gz")) as archive:
        tops = {Path(name).parts[1] for name in archive.getnames()}
    assert {"CMakeLists.txt", "LICENSE", "cmake", "core", "python", "viz"} <= tops
    assert not [name for name in tops if name in ("build", "dist") or name.startswith(".venv")]
