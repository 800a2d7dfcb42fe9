"""`debug_nans`: the op, the line, the element and the operands, checked against NumPy."""

import linecache
import re
import threading

import numpy as np
import pytest

import quorem as qm
from quorem import _core

VALUES = np.array([[3.0, 0.5, 7.0], [2.0, 9.0, -1.5]], np.float32)


def floats(values, device="cpu"):
    return qm.asarray(np.asarray(values, np.float32), device=device)


def report(function, *args, **options):
    """The error's first line, and the code of each line that it names."""
    with pytest.raises(FloatingPointError) as raised, qm.debug_nans(**options):
        function(*args)
    first, *rest = str(raised.value).splitlines()
    code = [
        re.sub(r"(\S+\.py):(\d+)", lambda at: linecache.getline(at[1], int(at[2])).strip(), line)
        for line in rest
    ]
    return first, [line.strip() for line in code]


def checked(function, *args):
    with qm.debug_nans():
        return function(*args)


def entropy(x):
    logs = qm.log(x)
    return (x * logs).sum()


WAYS = {"eager": lambda f: f, "jit": qm.jit}
ways = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


@ways
def test_the_first_op_is_named_with_its_line_element_and_operands(way, device):
    first, rest = report(way(entropy), floats(VALUES, device))
    assert first == "log: log(-1.5) is nan, in element (1, 2) of (2, 3)"
    assert rest[0] == "at logs = qm.log(x)"


@ways
def test_an_infinity_is_reported_though_a_later_op_hides_it(way):
    hide = way(lambda x: 1 / qm.exp(x * 20))
    assert report(hide, floats(VALUES))[0] == "exp: exp(140.0) is inf, in element (0, 2) of (2, 3)"
    with qm.debug_nans(infinities=False):
        assert hide(floats(VALUES)).numpy()[0, 2] == 0


def test_a_function_that_was_jitted_before_is_checked_and_keeps_its_results():
    jitted = qm.jit(entropy)
    good = floats(abs(VALUES))
    expected = jitted(good).item()
    assert np.isnan(jitted(floats(VALUES)).item())
    assert checked(jitted, good).item() == expected
    assert report(jitted, floats(VALUES))[1][0] == "at logs = qm.log(x)"


def test_functions_that_share_a_plan_name_their_own_lines():
    def one(x):
        return qm.sqrt(x)  # one

    def other(x):
        return qm.sqrt(x)  # other

    for function in (one, other):
        assert report(qm.jit(function), floats(VALUES))[1][0].endswith(f"# {function.__name__}")


@ways
def test_a_gradient_points_to_its_forward_line(way):
    def norms(x):
        squares = (x * x).sum(axis=1)
        return qm.sqrt(squares).sum()

    x = floats([[3, 4], [0, 0]])
    first, rest = report(way(qm.grad(norms)), x)
    assert first.startswith("the gradient of sqrt: divide(1.0, 0.0) is inf, in element (1,")
    assert rest[0] == "at return qm.sqrt(squares).sum()"
    first, rest = report(way(qm.grad(norms)), x, infinities=False)
    assert re.match(r"the gradient of multiply: multiply\((inf, 0.0|0.0, inf)\) is nan", first)
    assert rest[0] == "at squares = (x * x).sum(axis=1)"
    first, _ = report(way(lambda x: qm.jvp(qm.sqrt, (x,), (x + 1,))), x)
    assert first.startswith("the tangent of sqrt: ")


@ways
def test_an_op_of_many_steps_gives_the_element_of_its_result(way):
    a, b = np.ones((3, 5), np.float32), np.ones((5, 4), np.float32)
    a[2, 1], b[1, 3] = 1e30, 2e20
    first, _ = report(way(qm.matmul), floats(a), floats(b))
    assert first == "matmul: multiply(1e+30, 2e+20) is inf, in element (2, 3) of (3, 4)"
    a[1, :] = 1e38, 3e38, 2e38, 1, 1
    first, _ = report(way(lambda x: x.sum(axis=1)), floats(a))
    assert first == "sum: the sum of 5 numbers from 1.0 to 3e+38 is inf, in element (1,) of (3,)"
    first, _ = report(way(lambda x: qm.cumulative_sum(x, axis=1)), floats(a))
    assert first.endswith("from 1.0 to 3e+38 is inf, in element (1, 1) of (3, 5)")
    places = qm.asarray([2, 0, 0, 1, 2])
    first, _ = report(way(lambda x: qm.scatter_add(qm.zeros(3), places, x)), floats(a[1]))
    assert first.endswith("is inf, in element (0,) of (3,)")
    first, _ = report(way(lambda x: x.astype(qm.float16)), floats([1, 7e4]))
    assert first == "astype: float16(70000.0) is inf, in element (1,) of (2,)"


def masked_softmax(x, mask):
    return qm.nn.softmax(qm.where(mask, x, -qm.inf), -1)


def attention(x, mask):
    # The keys that the mask hides have scores that overflow `exp`.
    keys = x * floats([[1], [1e3]])
    return qm.nn.scaled_dot_product_attention(x, keys, x, is_causal=True)


HARMLESS = {
    "softmax": masked_softmax,
    "added_mask": lambda x, mask: qm.nn.softmax(x + qm.where(mask, 0.0, -qm.inf), -1),
    "log_softmax": lambda x, mask: qm.exp(qm.nn.log_softmax(qm.where(mask, x, -qm.inf), -1)),
    "attention": attention,
    "logsumexp": lambda x, mask: qm.maximum(qm.logsumexp(qm.where(x > 8, x, -qm.inf), axis=1), 0),
    "activations": lambda x, _: qm.nn.softplus(x * 1e3) + qm.nn.elu(x * 1e3) + qm.nn.silu(x * 1e3),
    "guarded_root": lambda x, _: qm.sqrt(qm.where(x > 0, x, 0)),
    "pooling": lambda x, _: qm.nn.max_pool2d(x[None, None], 2, padding=1),
    "hypot": lambda x, _: qm.hypot(x * 0, x * 0),
}


@ways
@pytest.mark.parametrize("name", HARMLESS)
def test_what_an_op_hides_on_purpose_is_no_error(way, name):
    x, mask = floats(VALUES), qm.asarray(VALUES > 1)
    functions = [HARMLESS[name]]
    if name != "logsumexp":
        functions.append(qm.grad(lambda x, mask: HARMLESS[name](x, mask).sum()))
    for function in functions:
        expected = function(x, mask).numpy()
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(checked(way(function), x, mask).numpy(), expected, 1e-4, 1e-4)


@ways
def test_a_row_that_is_wholly_masked_is_an_error(way):
    first, _ = report(way(masked_softmax), floats(VALUES), qm.asarray(VALUES > 8))
    assert first == "softmax: subtract(-inf, -inf) is nan, in element (0, 0) of (2, 3)"


@ways
def test_an_input_that_is_not_finite_hides_no_error_beside_it(way):
    x = floats([np.nan, -np.inf, 1, 100])
    assert np.isnan(checked(way(lambda x: x * 2 + 1), x).numpy()[0])
    assert report(way(qm.exp), x)[0] == "exp: exp(100.0) is inf, in element (3,) of (4,)"


def test_each_kind_of_loop_gives_its_step(device):
    def step(left, cost):
        left = left - cost
        return left, qm.sqrt(left)

    def scanned(costs):
        return qm.scan(step, floats(10, device), costs)

    def counted(costs):
        return qm.fori_loop(0, 5, lambda i, x: step(x, costs[i])[1] ** 2, floats(10, device))

    def endless(costs):
        return qm.while_loop(lambda x: x != -1, lambda x: step(x, costs[0])[1] ** 2, costs[4])

    for function, number in [(scanned, 2), (counted, 2), (endless, 1)]:
        first, rest = report(qm.jit(function), floats([5, 1, 8, 1, 9], device))
        assert re.fullmatch(r"sqrt: square_root\(-[14].0\) is nan", first)
        assert rest[0] == "at return left, qm.sqrt(left)"
        assert rest[-1].startswith(f"in step {number} of the loop at return qm.")


@ways
def test_the_gradient_of_a_loop_gives_its_step(way):
    def total(xs):
        return qm.scan(lambda sum, x: (sum + qm.sqrt(x), None), 0.0, xs)[0]

    first, rest = report(way(qm.grad(total)), floats([4, 1, 0, 9]))
    assert first == "the gradient of sqrt: divide(1.0, 0.0) is inf"
    assert rest[-1].startswith("in step 2 of the loop")


@ways
def test_only_the_branch_that_is_taken_counts_under_vmap_too(way):
    def safe(x):
        return qm.cond(x > 0, qm.log, qm.negative, x)

    x = floats([2, -3, 0.5])
    assert checked(way(safe), x[1]).item() == 3
    np.testing.assert_allclose(checked(way(qm.vmap(safe)), x), [np.log(2), 3, np.log(0.5)], 1e-6)
    unsafe = qm.vmap(lambda x: qm.cond(x < 1, qm.log, qm.negative, x))
    assert report(way(unsafe), x)[0].startswith("log: log(-3.0) is nan, in element (1,)")
    first, rest = report(way(qm.vmap(entropy, in_axes=1)), floats(VALUES))
    assert first == "log: log(-1.5) is nan, in element (2, 1) of (3, 2)"
    assert rest[0] == "at logs = qm.log(x)"


def test_dims_have_the_values_of_the_call():
    rows = qm.Dim("rows", 0, 50)
    jitted = qm.jit(lambda x: qm.scan(lambda c, x: (c, x), 0, qm.log(x))[1], shapes=[(rows, 3)])
    assert checked(jitted, floats(np.ones((0, 3)))).shape == (0, 3)
    assert checked(jitted, floats(np.ones((7, 3)))).shape == (7, 3)
    assert report(jitted, floats(VALUES))[0].endswith("in element (1, 2) of (2, 3)")


def test_an_assignment_in_place_raises_at_its_line():
    def divide(x):
        x /= x - 7

    assert report(divide, floats(VALUES))[0].startswith("divide: divide(7.0, 0.0) is inf")


def test_scopes_and_callers_are_named():
    @qm.named_scope("loss")
    def outer(x):
        with qm.named_scope("inner"):
            return entropy(x)

    _, rest = report(qm.jit(outer), floats(VALUES))
    assert rest == ["at logs = qm.log(x) in scope loss/inner", "called from return entropy(x)"]


@ways
def test_a_block_can_be_exempted(way):
    def with_log_mask(x):
        with qm.debug_nans(False):
            mask = qm.log((x > 1).astype(qm.float32))
        return qm.exp(x + mask)

    found = checked(way(with_log_mask), floats(VALUES))
    np.testing.assert_allclose(found, np.exp(VALUES) * (VALUES > 1), 1e-6)


def test_a_pending_tensor_is_checked_when_it_is_read():
    pending = entropy(floats(VALUES))
    assert report(pending.item)[0].startswith("log: log(-1.5) is nan")
    assert np.isnan(pending.item())


def test_a_failed_call_keeps_its_donated_argument():
    x = floats(VALUES).realize()
    report(qm.jit(qm.log, donate_argnums=0), x)
    np.testing.assert_array_equal(x, VALUES)


def test_it_ends_with_its_block_and_leaves_other_threads_alone():
    found = []
    with qm.debug_nans():
        thread = threading.Thread(target=lambda: found.append(entropy(floats(VALUES)).item()))
        thread.start()
        thread.join()
    report(entropy, floats(VALUES))
    before = _core._statistics()["kernel_launches"]
    pending = entropy(floats(VALUES))
    assert _core._statistics()["kernel_launches"] == before
    assert np.isnan([*found, pending.item()]).tolist() == [True, True]


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="enabled must be True or False, not function"):
        qm.debug_nans(entropy)
    with pytest.raises(TypeError, match="the name must be a str, not int"):
        qm.named_scope(3)
