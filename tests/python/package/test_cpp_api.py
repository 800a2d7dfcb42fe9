"""The installed C++ headers agree with their reference, and the pages about the tree with it."""

import re
from pathlib import Path

import pytest

from scripts import write_cpp_reference

ROOT = Path(__file__).parents[3]


def test_the_cpp_reference_is_current():
    """It pins the public names: one may be added to it, but none taken away or changed."""
    found = (ROOT / "docs/cpp-reference.md").read_text()
    assert found == write_cpp_reference.page(), "run: python scripts/write_cpp_reference.py"


def test_the_reference_covers_every_installed_header():
    layers = {path.name for path in ROOT.iterdir() if (path / "CMakeLists.txt").exists()}
    installed = [path for name in layers for path in (ROOT / name).glob("**/include/**/*.h")]
    assert len(write_cpp_reference.headers()) == len(installed)


@pytest.mark.parametrize("page", ["architecture.md", "extending.md"])
def test_the_files_that_a_page_names_exist(page):
    folders = "backends|codegen|core|python|scripts|symbolic|tests|viz"
    paths = re.findall(rf"`((?:{folders})/[\w./]*)`", (ROOT / "docs" / page).read_text())
    assert len(paths) > 20
    assert [path for path in paths if not (ROOT / path).exists()] == []
