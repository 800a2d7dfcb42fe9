"""What aliases refuse, what they cost, and that each has a case."""

import copy
import operator
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from spellings import VALUES, assert_same, evaluate, tensors_of, values_in
from support import run_python

import quorem as qm
from quorem import _aliases

TESTS = Path(__file__).parents[2]


def run(text):
    return evaluate(text, qm, tensors_of(values_in(text)))


def test_every_alias_exists_hides_nothing_and_is_tested():
    files = [*Path(__file__).parent.glob("test_*.py"), TESTS / "pytorch/test_spellings.py"]
    files.append(TESTS / "python/ops/test_printing.py")
    words = set(re.findall(r"\w+", " ".join(file.read_text() for file in files)))
    for name in _aliases.FUNCTIONS:
        assert operator.attrgetter(name)(qm) is not None
        assert name not in dir(qm)
    for name in _aliases.METHODS:
        assert callable(getattr(qm.Tensor, name)) or isinstance(getattr(qm.Tensor, name), property)
    spelled = {*words, *(f"{word}_" for word in words), *(f"{word}_window" for word in words)}
    assert {
        name.rpartition(".")[2] for name in [*_aliases.FUNCTIONS, *_aliases.METHODS]
    } - spelled == set()

    script = """
import quorem._aliases as aliases, quorem as qm, importlib, sys
print([name for name in aliases.FUNCTIONS if name in vars(qm)])
print(sorted(name for name in sys.modules if name.startswith("quorem._aliases.")))
"""
    loaded = run_python("-c", script)
    assert loaded.stdout == "[]\n['quorem._aliases.table']\n", loaded.stderr


def test_an_alias_that_is_loaded_during_a_trace_traces_once():
    script = """
import quorem as qm

@qm.jit
def step(x):
    print("traced")
    return qm.append(x.float().view(-1).sum(dim=0), qm.nn.linear_schedule(0, 1, 4)(x.long().sum()))

print([step(qm.ones(2)).tolist() for _ in range(3)][-1])
"""
    run = run_python("-c", script)
    assert run.stdout == "traced\n[2.0, 0.5]\n", run.stderr


def test_a_plain_alias_is_the_function_itself():
    assert qm.random.PRNGKey is qm.random.key
    assert qm.cholesky is qm.linalg.cholesky
    assert qm.cat is qm.concatenate is qm.concat
    for function in (qm.transpose, qm.Tensor.masked_fill, qm.cat, qm.linalg.cond):
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize(
    "text",
    [
        "x.max(dim=1)",
        "xp.min(x, 1, keepdim=True)",
        "x.max(0, True)",
        "xp.max(x, k[1])",
        "xp.sort(x, dim=0)",
        "xp.median(x, dim=1)",
        "xp.nanmedian(x, 1, True)",
        "x.std(dim=0)",
        "xp.var(x, 1, keepdim=True)",
        "x.sum(dim=())",
        "x.amax(dim=[])",
        "xp.split(x, 1, dim=0)",
        "xp.pad(x, (1, 2), value=1)",
        "xp.pad(x, (1, 2), 'constant', 0)",
        "xp.gradient(v, dim=0)",
        "v.repeat(2)",
        "x.repeat(2, 1)",
        "v.repeat(k.numpy()[0])",
        "v.repeat(k[0])",
        "xp.cross(x[:, :3], y[:, :3])",
        "xp.logspace(0, 1, 3, 2)",
        "xp.triu_indices(3, 1)",
    ],
)
def test_where_the_libraries_disagree_the_error_has_both_readings(text):
    with pytest.raises(TypeError, match=r"read this differently\. NumPy \w+ .*\. PyTorch \w+ "):
        run(text)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("x.sort", "; NumPy's sorts in place, .* PyTorch's gives values and indices, .*"),
        ("x.median", "; NumPy's median is the mean .* PyTorch's the lower, .*"),
        ("x.max(1).values", "; max, min, median and sort give values alone, .*"),
        ("x.backward", "; differentiate a function with quorem.grad"),
        ("xp.randn", r"; each draw takes a key, so use quorem\.random\.normal.*"),
        ("xp.gelu", r"; use quorem\.nn\.gelu"),
        ("x.concatenate", r"; use quorem\.concatenate"),
        ("x.stack", r"; use quorem\.stack"),
        ("F.Linear", "; layers are functions here, .*"),
        ("xp.random.seed", "; there is no global generator, .*"),
        ("xp.lstsq", r"; use quorem\.linalg\.lstsq"),
        ("xp.abacus", ""),
        ("x.abacus", ""),
    ],
)
def test_a_name_that_cannot_work_says_why(text, advice):
    with pytest.raises(AttributeError, match=rf"has no attribute '\w+'{advice}$"):
        run(text)


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("x.gather(1, places[0])", qm.ShapeError, "gather: an index of shape"),
        ("x[:1].gather(1, places)", qm.ShapeError, "does not fit"),
        ("x.gather(2, places)", qm.AxisError, "gather: axis 2 is out of range"),
        ("x.masked_fill(i, 0)", qm.DTypeError, "must be bool"),
        ("x.masked_scatter(mask, u).tolist()", IndexError, "out of range"),
        ("x.narrow(1, 3, 3)", qm.ShapeError, "has no 3 elements from 3"),
        ("x.split([2, 2], 1)", qm.ShapeError, "do not add up"),
        ("t.t()", qm.ShapeError, "takes a matrix"),
        ("octets[:, :3].view(xp.int16)", qm.ShapeError, "whole number of int16"),
        ("x.ravel(order='K')", ValueError, "no order in memory"),
        ("x.tobytes(order='F')", TypeError, "tobytes: there is no keyword 'order'"),
        ("x.type()", TypeError, "type: missing a required argument: 'dtype'"),
        ("x.max(where=mask)", ValueError, "needs an `initial`"),
        ("x.mean(dtype=int)", qm.DTypeError, "gives floats"),
        ("x.to('cuda')", qm.DeviceError, "cuda"),
        ("i.add_(0.5)", qm.DTypeError, "int64 cannot hold"),
        ("v.add_(x)", qm.ShapeError, r"add_: the result has shape \(3, 5\)"),
        ("xp.fill_diagonal(x.numpy(), 0)", TypeError, "assigns to a tensor"),
        ("xp.delete(v, 5)", IndexError, "index 5 is out of range"),
        ("xp.unravel_index(-1, (2, 3))[0].item()", IndexError, "out of range"),
        ("xp.ravel_multi_index((k, k), (2, 4)).tolist()", IndexError, "out of range"),
        ("xp.digitize(x, [0, 2, 1])", ValueError, "rise or fall"),
        ("xp.errstate(divide='raise')", ValueError, "never warns"),
        ("xp.histogram(x, [0, 2, 1])", ValueError, "edges must rise"),
        ("xp.histogram(x, 0)", ValueError, "cannot make 0 bins"),
        ("xp.histogram(x, 'auto')", TypeError, "a number of bins, or their edges"),
        ("xp.histogram(x, 2, (0, xp.inf))", ValueError, "must be finite"),
        ("xp.percentile(x, 101)", ValueError, "q is 101, and must be from 0 to 100"),
        ("xp.average(x, weights=v)", qm.ShapeError, "average: the weights have shape"),
        ("xp.cov(t)", qm.ShapeError, "cov: takes"),
        ("xp.interp(x, v, u)", qm.ShapeError, "interp: xp has shape"),
        ("xp.convolve(x, u)", qm.ShapeError, "convolve: a has shape"),
        ("xp.gradient(v[:2], edge_order=2)", qm.ShapeError, "needs at least 3 samples"),
        ("xp.trapezoid(x, u)", qm.ShapeError, "trapezoid: x has shape"),
        ("F.l1_loss(x, v)", qm.ShapeError, "l1_loss: the input has shape"),
        ("F.margin_ranking_loss(u, u[:, None], u)", qm.ShapeError, "one number of axes"),
        ("F.gaussian_nll_loss(x, y, v)", qm.ShapeError, "var has shape"),
        ("F.huber_loss(x, y, delta=0)", ValueError, "delta must be positive"),
        ("F.pad(v, (1, 2, 3, 4))", qm.ShapeError, "two for each of the last axes"),
    ],
)
def test_bad_arguments_are_named(text, error, words):
    with pytest.raises(error, match=words):
        run(text)


@pytest.mark.parametrize(
    "statement",
    [
        "x[0].zero_()",
        "x.view(-1).add_(1)",
        "x.detach().mul_(2)",
        "x.t().fill(0)",
        "x.chunk(2)[0].copy_(1)",
        "x.narrow(1, 0, 2)[...] = 0",
        "x.flat[3] = 0",
        "qm.fill_diagonal(x[1:], 0)",
    ],
)
def test_a_write_through_a_view_is_not_lost_in_silence(statement):
    names = {"qm": qm, "x": qm.asarray(VALUES["x"])}
    with pytest.raises(ValueError, match="tensors are values"):
        exec(f"def write():\n    {statement}\n    x.tolist()\nwrite()", names)


def test_an_assignment_changes_its_target_alone_also_under_jit():
    def decay(x):
        x.mul_(0.5).add_(1)

    for function in (decay, qm.jit(decay)):
        x = qm.asarray([2.0, 4.0])
        earlier, copies = x + 0, [x.clone(), qm.array(x), qm.tensor(x)]
        function(x)
        assert x.tolist() == [2, 3]
        assert [each.tolist() for each in (earlier, *copies)] == [[2, 4]] * 4


def test_a_range_too_wide_to_subtract_still_has_equal_bins():
    counts, edges = qm.histogram(qm.asarray([-3e38, 3e38, 0, 2e38]), 3)
    assert counts.tolist() == [1, 1, 2]
    np.testing.assert_allclose(edges, [-3e38, -1e38, 1e38, 3e38], 1e-6)


def test_from_numpy_shares():
    array = np.zeros(2)
    shared, copied = qm.from_numpy(array), qm.array(array)
    array += 1
    assert (shared.tolist(), copied.tolist()) == ([1, 1], [0, 0])


@pytest.mark.parametrize(
    "text", ["(x * xp.inf).sum(dim=1)", "x.log10()", "x.logit()", "xp.std_mean(x / 0)[0]"]
)
def test_debug_nans_sees_what_an_alias_gives_even_if_it_is_hidden_later(text):
    with qm.debug_nans(infinities=False), pytest.raises(FloatingPointError):
        qm.realize(qm.jit(lambda x: evaluate(f"{text} > 0", qm, {"x": x}))(VALUES["x"]))


def test_roles_may_be_given_for_dim():
    x = qm.asarray(VALUES["x"]).named("row column")
    assert x.sum(dim="row").names == x.amax(dim="row").names == ("column",)
    assert [part.shape for part in x.chunk(2, dim="column")] == [(3, 3), (3, 2)]


@pytest.mark.parametrize(
    "text",
    [
        "x.view(x.shape[0], 1, -1).sum(dim=1), x.split(2, dim=1), "
        "x.chunk(2, -1), x.t(), x.numel() * s",
        "xp.ones(x.shape[0], x.shape[0]).tril().masked_fill(u > 0, -xp.inf).softmax(dim=-1)",
        "x.gather(1, x.argsort(dim=1)), x.scatter(1, x.argmax(1, True), 0), "
        "x.new_zeros(x.shape[0], 2)",
        "x.index_add(0, u.argsort(), x), x.cummax(0), x.unflatten(1, (1, 5)), x.narrow(0, 1, 1)",
        "x.repeat(x.shape[0], 1, 1), x.clone().add_(1), "
        "xp.vander(u, 3), xp.r_[u, 0], x.unfold(0, 2, 1)",
        "xp.histogram(x, 3), xp.nanmedian(x, 0), xp.cov(x.T), xp.interp(x, xp.sort(u), u)",
        "xp.gradient(x), xp.trapezoid(x, u, axis=0), xp.average(x, 0, u), xp.convolve(u, v[:2])",
        "F.pad(x, (1, 0, 0, x.shape[0])), "
        "F.kl_div(x, x.exp(), reduction='batchmean'), F.normalize(x)",
    ],
)
def test_sizes_may_be_symbolic(text):
    variables, n = tensors_of(values_in(text)), qm.Dim("n", 2, 9)
    x, u = tensors_of({name: VALUES[name] for name in "xu"}).values()

    def function(x, u):
        return evaluate(text, qm, variables | {"x": x, "u": u})

    jitted = qm.jit(function, shapes=[(n, 5), (n,)])
    for count in (3, 2):
        assert_same(jitted(x[:count], u[:count]), function(x[:count], u[:count]), text)


def test_a_dtype_passes_for_numpys_and_is_still_itself():
    assert isinstance(qm.float32, np.dtype)
    assert (qm.uint8.kind, qm.uint8.type, qm.uint8.char) == ("u", np.uint8, "B")
    assert (qm.bfloat16.kind, qm.issubdtype(qm.bfloat16, qm.floating)) == ("f", True)
    for dtype in qm.DType:
        assert pickle.loads(pickle.dumps(dtype)) is copy.deepcopy(dtype) is dtype
        assert type(dtype) is qm.DType
    with qm.errstate(all="ignore"):
        assert not hasattr(qm.float32, "abacus")
