"""`debug_print` prints what a Python loop over NumPy's values would."""

import numpy as np
import pytest

import quorem as qm


@pytest.fixture
def printed(capsys):
    return lambda: capsys.readouterr().out.splitlines()


def test_it_prints_at_every_call_and_changes_no_kernel(printed, device):
    def step(x, shows=True):
        if shows:
            qm.debug_print("x = {}, top = {top:.2f}", x, top=x.max() / 3)
        return qm.exp(x).sum()

    jitted = qm.jit(step)
    for values in ([1.0, 2.0], [4.0, 0.5]):
        x = qm.asarray(values, device=device)
        assert jitted(x).item() == step(x, False).item()
    assert printed() == ["x = [1. 2.], top = 0.67", "x = [4.  0.5], top = 1.33"]
    step(x)
    assert printed() == ["x = [4.  0.5], top = 1.33"]


def test_pytrees_captured_tensors_and_dims_have_the_values_of_the_call(printed):
    state = {"scale": qm.asarray(2)}

    def show(x):
        qm.debug_print("shape", x.shape, {"y": x * state["scale"]}, half=x.astype(qm.bfloat16))
        qm.debug_print("done")

    jitted = qm.jit(show, shapes=[(qm.Dim("n", 0, 9),)])
    jitted(qm.arange(3))
    state["scale"] = qm.asarray(5)
    jitted(qm.arange(2))
    assert printed() == [
        "shape (3,) {'y': [0 2 4]} half=[0. 1. 2.]",
        "done",
        "shape (2,) {'y': [0 5]} half=[0. 1.]",
        "done",
    ]


@pytest.mark.parametrize("way", [lambda f: f, qm.jit], ids=["eager", "jit"])
def test_loops_branches_and_vmap_print_in_order(printed, way):
    def halve(x):
        def odd(x):
            qm.debug_print("odd {}", x)
            return x - 1

        def goes_on(x):
            qm.debug_print("test {}", x)
            return x > 1

        return qm.while_loop(goes_on, lambda x: qm.cond(x % 2, odd, lambda x: x // 2, x), x)

    def step(total, x):
        qm.debug_print("row {} after {}", x, total)
        return total + halve(x), None

    rows = np.array([[3, 6], [5, 1]])
    found = way(qm.vmap(lambda xs: qm.scan(step, 0, xs, reverse=True)[0]))(qm.asarray(rows))
    expected = []
    for row in rows:
        for total, x in enumerate(row[::-1]):
            expected += [f"row {x} after {total}", f"test {x}"]
            while x > 1:
                expected += [f"odd {x}"] * (x % 2)
                x = x - 1 if x % 2 else x // 2
                expected.append(f"test {x}")
    assert (found.tolist(), printed()) == ([2, 2], expected)


@pytest.mark.parametrize("way", [lambda f: f, qm.jit], ids=["eager", "jit"])
def test_a_derivative_prints_values_once_and_a_rule_prints_cotangents(printed, way):
    spy = qm.custom_vjp(lambda x: x)
    spy.defvjp(lambda x: (x, None), lambda _, g: (qm.debug_print("back {:g}", g) or g,))

    def step(product, x):
        qm.debug_print("forth {:g}", product)
        return spy(product * x), None

    def power(xs):
        return qm.scan(step, 1.0, xs)[0]

    xs = qm.asarray([2.0, 3.0, 5.0])
    assert way(qm.grad(power))(xs).tolist() == [15, 10, 6]
    assert printed() == ["forth 1", "forth 2", "forth 6", "back 1", "back 5", "back 15"]
    assert way(lambda xs: qm.jvp(power, (xs,), (xs,))[1])(xs).item() == 90
    assert printed() == ["forth 1", "forth 2", "forth 6"]
    way(qm.grad(lambda xs: (qm.vmap(spy)(xs) ** 2).sum()))(xs)
    assert printed() == ["back 4", "back 6", "back 10"]


def test_it_prints_before_the_call_fails(printed):
    @qm.jit
    def look_up(x, places):
        qm.debug_print(places)
        return qm.log(x)[places]

    with pytest.raises(IndexError):
        look_up(qm.ones(3), qm.asarray([7]))
    with pytest.raises(FloatingPointError), qm.debug_nans():
        look_up(-qm.ones(3), qm.asarray([1]))
    assert printed() == ["[7]", "[1]"]


def test_a_format_that_does_not_fit_is_named():
    with pytest.raises(ValueError, match=r"debug_print: cannot fill '\{\} \{\}'"):
        qm.jit(lambda x: qm.debug_print("{} {}", x))(qm.ones(2))
