"""The manual, the stubs and the public names agree with the package."""

import ast
import doctest
import re
from pathlib import Path

import pytest

import quorem as qm
from quorem import _core

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manuals_examples_run(page):
    text = (ROOT / page).read_text()
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, page, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert failed == 0
    assert attempted == text.count(">>>")


def test_the_manuals_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!http)([\w./-]+)[#)]", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_manual_has_every_public_name():
    manuals = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for name in [*qm.__all__, *qm.nn.__all__]:
        assert re.search(rf"`(qm\.)?{name}\b", manuals), name


def test_the_stubs_declare_what_the_module_has():
    def declared(body):
        kinds = ast.FunctionDef | ast.ClassDef
        return {node.name for node in body if isinstance(node, kinds) and node.name[0] != "_"}

    def public(scope):
        return {name for name in dir(scope) if name[0] != "_"}

    stubs = ast.parse((ROOT / "python/quorem/_core.pyi").read_text()).body
    assert declared(stubs) == public(_core)
    (tensor,) = (node for node in stubs if getattr(node, "name", "") == "Tensor")
    assert declared(tensor.body) == public(qm.Tensor)
