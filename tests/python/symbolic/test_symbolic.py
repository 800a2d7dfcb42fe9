import doctest
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import normal, run_python

import quorem as qm
from quorem import _cli, _core, symbolic

DOCS = Path(__file__).parents[3] / "docs"
MANUAL = (DOCS / "simplifier.md").read_text()


def test_the_manuals_examples_run():
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", MANUAL, re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, "simplifier.md", None, 0)
    assert doctest.DocTestRunner().run(test) == (0, MANUAL.count(">>>"))
    for name in symbolic.__all__:
        assert f"`{name}" in MANUAL


def test_the_manuals_commands_print_what_it_shows():
    sessions = re.findall(r"```console\n\$ quorem (.*?)\n(.*?)```", MANUAL, re.DOTALL)
    assert sessions
    for command, output in sessions:
        arguments = [sys.executable, "-m", "quorem", *shlex.split(command)]
        assert subprocess.check_output(arguments, text=True) == output


def test_the_table_of_rules_is_current_and_all_are_proven(capsys):
    assert _cli.main(["verify", "--markdown"]) == 0
    table = re.search(r"\| Rule \|.*?\n(?=\n)", (DOCS / "rules.md").read_text(), re.DOTALL)
    assert table[0] == capsys.readouterr().out


@pytest.mark.parametrize(
    ("verdict", "shown"),
    [
        ({"status": "unknown", "counterexample": {}}, "FAILED: Z3 could not decide"),
        ({"status": "refuted", "counterexample": {"x": -1}}, "FAILED: false at x = -1"),
    ],
)
def test_verify_fails_unless_every_rule_is_proven(monkeypatch, capsys, verdict, shown):
    proof = {"name": "rule", "equation": "x = 0", "guard": "", "verdict": verdict}
    monkeypatch.setattr(_core, "_prove_rules", lambda: [proof])
    assert _cli.main(["verify"]) == 1
    assert shown in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "result"),
    [
        (["-i//4", "--where", "1<=i<=4"], "-1"),
        (["i % 8", "--where", "-1<i", "--where=i < 8"], "i"),
        (["i // 3 < 2"], "i < 6"),
        (["i < 9", "--where", "i == 1 or i == 12", "--where", "i < 5"], "True"),
        (["i // 2 // 3", "--where", "i >= 0", "--c"], "i / 6"),
        (["(n*i + j) // n", "--where", "0 <= j < n"], "i"),
    ],
)
def test_the_command_ends_with_the_result(capsys, arguments, result):
    assert _cli.main(["simplify", *arguments]) == 0
    assert capsys.readouterr().out.splitlines()[-1] == result


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["(i + 1"], "expected ')' at column 7"),
        (["(" * 5000], "nested more than 200 deep"),
        (["i", "--where", "i + 1"], "--where needs a condition"),
        (["i", "--where", "3 < i < 2"], "the conditions never hold"),
        (["i + \udcff"], "at column 5"),
    ],
)
def test_the_command_explains_bad_input(capsys, arguments, error):
    assert _cli.main(["simplify", *arguments]) == 2
    assert error in capsys.readouterr().err


def test_mistakes_are_refused_by_name():
    i = symbolic.variable("i", 0, 9)
    with pytest.raises(TypeError, match="join conditions with &"):
        symbolic.simplify(i, where=2 <= i < 4)
    with pytest.raises(TypeError, match="expected a condition"):
        symbolic.simplify(i, where="i + 1")
    with pytest.raises(TypeError, match="expected an integer"):
        symbolic.bounds("i < 3")
    with pytest.raises(TypeError):
        i + 0.5
    with pytest.raises(ValueError, match="two different variables are named i"):
        symbolic.simplify(i + symbolic.variable("i", 0, 3))
    with pytest.raises(ValueError, match="cannot be a name"):
        symbolic.variable("i + 1")
    with pytest.raises(ValueError, match="no value from 3 to 2"):
        symbolic.variable("i", 3, 2)
    with pytest.raises(ValueError, match="divisor must not be zero"):
        i // 0
    with pytest.raises(OverflowError):
        i * 2**62 * 4
    with pytest.raises(symbolic.ParseError) as raised:
        symbolic.parse("größe ? 1")
    assert raised.value.position == 6


def test_an_undecided_proof_is_neither_true_nor_false():
    verdict = symbolic.prove_equal(
        "x*x*x + y*y*y == z*z*z", "False", where="x > 0 and y > 0", timeout=0.05
    )
    assert verdict.status == "unknown"
    with pytest.raises(symbolic.ProverError):
        bool(verdict)


def test_plans_of_each_schedule_are_proven_even_if_cached():
    x, w = qm.asarray(normal(37, 45)), qm.asarray(normal(45, 29))
    image, filters = qm.asarray(normal(1, 3, 9, 11)), qm.asarray(normal(5, 3, 3, 3))
    for y in (
        x.T.reshape(15, 111).pad([(1, 2), (0, 3)]) + 1,
        qm.nn.softmax(x, -1),
        x @ w,
        qm.nn.conv2d(image, filters, padding=1),
        qm.take(x, qm.asarray([3, 36]), axis=0),
    ):
        qm.plan(y)
        with symbolic.verify(timeout=20) as report:
            qm.plan(y)
        assert report.unchecked == []
        assert report.proven > 0


def words_printed(script, **settings):
    process = run_python("-c", textwrap.dedent(script), **settings)
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


def test_only_proofs_load_z3():
    script = """
        import quorem as qm
        qm.plan(qm.arange(24).reshape(4, 6).T.reshape(3, 8) + 1)
        print("libz3" in open("/proc/self/maps").read())
    """
    assert words_printed(script, QUOREM_VERIFY="0") == ["False"]
    assert words_printed(script, QUOREM_VERIFY="1") == ["True"]


def test_proofs_go_on_in_a_forked_child():
    script = """
        import os
        from quorem import symbolic
        prove = lambda: symbolic.prove_equal("x // 2 // 3", "x // 6").status
        prove()
        if os.fork() == 0:
            fermat = "x*x*x + y*y*y == z*z*z"
            cubes = symbolic.prove_equal(fermat, "False", "x > 0 < y", timeout=0.05)
            print(prove(), cubes.status, flush=True)
            os._exit(0)
        os.wait()
    """
    assert words_printed(script) == ["proven", "unknown"]


def test_proofs_take_divisors_of_either_sign():
    assert symbolic.prove_equal("x // n", "-x // -n")
    assert symbolic.prove_equal("x % n <= 0", "True", where="n < 0")
    assert not symbolic.prove_equal("x % n >= 0", "True", where="n != 0")
    assert symbolic.prove_equal("x // m", "0", where="n >= 1 and 0 <= x < m and m <= 8 // n")
    assert not symbolic.prove_equal("5 // (n*n + 1)", 0)


def test_a_result_keeps_no_trace_of_the_facts_that_gave_its_divisor_a_sign():
    n, x = symbolic.variable("n", -4, 4), symbolic.variable("x", 0, 9)
    assert symbolic.bounds(12 // n, where=n >= 2) == (3, 6)
    result = symbolic.simplify((x + n) // n - 1, where=n >= 1)
    assert result == x // n
    assert symbolic.bounds(result) == (-9, 9)
