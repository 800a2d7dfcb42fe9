"""The manual, the stubs and the public names agree with the package."""

import doctest
import inspect
import re
from pathlib import Path

import pytest
from support import run_python

from quorem import _core
from scripts import public_api, write_reference, write_stubs

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def has_a_test_of_its_own(page):
    tests = [file.read_text() for file in (ROOT / "tests").rglob("test_*.py")]
    return any("doctest" in test and f'{{}}, "{page.name}"' in test for test in tests)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```pycon" in page.read_text() and not has_a_test_of_its_own(page)],
    ids=lambda page: page.name,
)
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, page.name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert failed == 0
    assert attempted == text.count(">>>")


def anchors(page):
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_manuals_links_lead_somewhere():
    for page in [*PAGES, ROOT / "bench/README.md"]:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                assert anchors(target).count(anchor) == 1, f"{page.name} links to {path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text())
    assert set(listed) == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_everything_public_has_a_declaration_and_a_docstring():
    assert [entry.path for entry in public_api.entries() if not entry.is_complete] == []


def test_the_reference_is_current():
    found = (ROOT / "docs/reference.md").read_text()
    assert found == write_reference.page(), "run: python -m scripts.write_reference"


def test_the_public_api_is_the_pinned_one():
    """Lines may be added, by `python -m scripts.write_reference`. None may change or go."""
    assert public_api.listing().splitlines() == public_api.LISTING.read_text().splitlines()


def test_no_module_shows_more_than_it_exports():
    for name, module in public_api.modules().items():
        assert {each for each in dir(module) if each[0] != "_"} == set(module.__all__), name


def test_classes_go_by_their_public_names():
    for entry in public_api.entries():
        if inspect.isclass(entry.value) and entry.scope in public_api.modules():
            assert entry.value.__module__ == entry.scope, entry.path


def test_the_manual_has_every_setting():
    manual = (ROOT / "docs/settings.md").read_text()
    assert sorted(re.findall(r"^\| `(QUOREM_\w+)`", manual, re.MULTILINE)) == public_api.settings()


def test_the_stubs_have_the_signatures_that_the_module_has():
    def parameters(signature):
        """A name counts only where a call can use it."""
        kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
        return [
            (each.name if each.kind in kinds else None, each.kind, each.default)
            for each in signature.parameters.values()
        ]

    functions = [each for each in public_api.entries() if len(each.signatures) == 1]
    assert len(functions) > 200
    for entry in functions:
        # A function that takes any keyword reads its positional arguments itself.
        if inspect.isbuiltin(entry.value) and "**" not in entry.signatures[0]:
            stub = eval(f"lambda {entry.signatures[0]}: None")
            is_method = entry.scope not in public_api.modules() and entry.name != "arange"
            found, declared = inspect.signature(entry.value), inspect.signature(stub)
            assert parameters(found)[is_method:] == parameters(declared), entry.path


def test_the_stubs_are_current():
    stubs = write_stubs.stubs()
    assert set(stubs) == set(write_stubs.PACKAGE.rglob("*.pyi"))
    for file, text in stubs.items():
        assert file.read_text() == text, "run: python -m scripts.write_stubs"


def test_a_public_parameter_without_a_type_gets_no_stub():
    with pytest.raises(TypeError, match="is_identical: arg0 has no type; give it a Hint"):
        list(write_stubs.definitions("is_identical", _core._is_identical))


def test_the_transforms_are_loaded_on_first_use_and_trace_once():
    script = """
import sys, quorem as qm
x = qm.asarray([1.0, 2.0])
print((x * 2).tolist(), [name for name in ("optree", "quorem._jit") if name in sys.modules])
print("grad" in dir(qm), "SGD" in dir(qm.nn))

@qm.jit
def step(x):
    print("traced")
    optimizer = qm.nn.SGD(0.25)
    return optimizer.update(x, qm.grad(lambda y: (y * y).sum())(x), optimizer.init(x))[0]

print(step(step(x)).tolist())
"""
    run = run_python("-c", script)
    assert run.stdout == "[2.0, 4.0] []\nTrue True\ntraced\n[0.25, 0.5]\n", run.stderr


def test_the_tools_are_loaded_on_first_use():
    script = """
import sys, quorem
for name in ("llm", "onnx", "symbolic", "viz"):
    print(name in dir(quorem), f"quorem.{name}" in sys.modules, getattr(quorem, name).__name__)
"""
    run = run_python("-c", script)
    assert run.stdout == "".join(
        f"True False quorem.{name}\n" for name in ("llm", "onnx", "symbolic", "viz")
    ), run.stderr
