from support import run_python


def test_scipy_and_scikit_learn_give_what_they_do_with_numpy():
    run = run_python("-m", "libraries", SCIPY_ARRAY_API="1")
    assert run.returncode == 0, run.stderr
    assert run.stdout.splitlines()[-1] == "jacobian"
