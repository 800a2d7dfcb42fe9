"""What a compiled function does with memory, sizes, state and operators that Quorem lacks."""

import concurrent.futures
import copy
import doctest
import gc
import io
import json
import re
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from comparison import assert_as_eager, assert_close, compiled, losses_of_training
from torch import nn
from torch.nn import functional

from quorem import _core, viz


@pytest.mark.falls_back
def test_quorem_does_not_import_torch():
    script = "import sys, quorem; quorem.jit(abs)(quorem.ones(2)); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.falls_back
def test_the_manuals_examples_run():
    text = (Path(__file__).parents[2] / "docs/pytorch.md").read_text()
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, "pytorch.md", None, 0)
    assert tuple(doctest.DocTestRunner().run(test)) == (0, text.count(">>>"))


@pytest.mark.falls_back
def test_options_are_refused():
    with pytest.raises(Exception, match="has no options, but was given .'freezing'"):
        compiled(lambda x: x + 1, options={"freezing": True})(torch.ones(2))


LAYOUTS = {
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "permuted": lambda x: x.permute(2, 0, 3, 1),
    "sliced": lambda x: x[1:, ::2, 1:4, ::3],
    "broadcast": lambda x: x[:1, :, :1].expand(3, -1, 4, -1),
    "overlapping": lambda x: x[0].unfold(2, 3, 2),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides_are_read_in_place_and_results_have_eager_strides(layout, dynamic, monkeypatch):
    addresses = []
    replay = _core._AddressTrace.replay
    monkeypatch.setattr(
        _core._AddressTrace, "replay", lambda *args: addresses.extend(args[1]) or replay(*args)
    )
    fast = compiled(lambda x: x * 2 + 1, dynamic=dynamic)
    for shape in (3, 5, 6, 7), (4, 7, 5, 11):
        x = LAYOUTS[layout](torch.randn(shape))
        found, expected = fast(x), x * 2 + 1
        assert_close(found, expected)
        assert found.stride() == expected.stride()
        assert addresses.pop() == x.data_ptr()


def test_memory_that_is_not_aligned_to_its_elements():
    x = torch.frombuffer(bytearray(4 * 37 + 1), dtype=torch.float32, offset=1)
    x.numpy()[:] = range(37)
    assert compiled(lambda x: x * 2)(x).tolist() == list(range(0, 74, 2))


def test_results_alias_as_in_eager_mode():
    def function(x):
        y = x + 1
        return y, y[1], x + 1, x.clone(), x.T, torch.zeros(3)

    x = torch.arange(6.0).reshape(2, 3)
    fast = compiled(function)
    y, row, twin, clone, transposed, zeros = fast(x)
    for each in row, clone, zeros:
        each += 10
    assert y.tolist() == [[1, 2, 3], [14, 15, 16]]
    assert twin.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert x.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert transposed.data_ptr() == x.data_ptr()
    assert_close(fast(x), function(x))


def test_inputs_are_mutated():
    def function(x, cache, position):
        x[1:].mul_(2)
        cache.index_copy_(0, position, x[None])
        return cache.sum(0)

    found = torch.randn(3), torch.randn(3, 5).T, torch.tensor([2])
    expected = copy.deepcopy(found)
    fast = compiled(function)
    for _ in range(2):
        assert_close((fast(*found), found), (function(*expected), expected))


@pytest.mark.falls_back
def test_inputs_that_overlap_are_mutated():
    def function(x, y):
        x.mul_(2)
        y[1:].add_(x[:-1])
        return x.sum() + y

    found, expected = torch.arange(9.0), torch.arange(9.0)
    fast = compiled(function)
    for _ in range(2):
        assert_close(fast(found[:5], found[3:8]), function(expected[:5], expected[3:8]))
        assert_close(found, expected)


def test_one_trace_serves_a_range_of_sizes(log):
    def function(x, weight):
        y = (x @ weight).softmax(1)
        return torch.cat([y[:, 1:], y.mean(1, keepdim=True)], 1).flatten(0, 1) / x.shape[1]

    weight = torch.randn(7, 5)
    sizes = (3, 11), (2, 4), (9, 300), (4, 17)
    assert_as_eager(function, *[(torch.randn(*size, 7), weight) for size in sizes], dynamic=True)
    assert len(log.traces) == 1


def test_sizes_past_the_range_and_sizes_that_recur_are_traced_again(log):
    calls = [(torch.randn(size),) for size in (5, 3000, 2900, *[7] * 40)]
    assert_as_eager(lambda x: x.cumsum(0) * len(x), *calls, dynamic=True)
    assert len(log.traces) == 3
    assert log.traces[-1].endswith(": 7}")


def test_sizes_whose_relation_only_the_guards_know():
    def function(x, table):
        return (x + table[: len(x)]).view(-1, 2).sum(1), len(x) // 2

    calls = [(torch.randn(n), torch.randn(m)) for n, m in [(6, 9), (10, 31), (4, 5), (28, 29)]]
    assert_as_eager(function, *calls, dynamic=True)


def test_equal_sizes_that_pytorch_does_not_tie_share_a_dim(log):
    def attend(query, key, value, other):
        return functional.scaled_dot_product_attention(query, key, value), other.cumsum(0)

    def arguments(length, other):
        cached = [torch.randn(1, 3, length, 8) for _ in range(2)]
        for x in cached:
            torch._dynamo.mark_dynamic(x, 2)
        torch._dynamo.mark_dynamic(last := torch.randn(other), 0)
        return torch.randn(1, 3, 1, 8), *cached, last

    calls = [arguments(*sizes) for sizes in [(5, 5), (6, 6), (7, 9), (19, 4)]]
    assert_as_eager(attend, *calls)
    assert len(log.traces) == 2


def test_images_of_changing_sizes(log):
    model = nn.Sequential(
        nn.Conv2d(3, 4, 5, 2), nn.MaxPool2d(3, 2), nn.Conv2d(4, 5, 3), nn.AdaptiveAvgPool2d(1)
    )
    calls = [(torch.randn(2, 3, h, w),) for h, w in [(40, 53), (47, 44), (61, 70)]]
    with torch.no_grad():
        assert_as_eager(model, *calls, dynamic=True)
    assert len(log.traces) == 1


def test_python_numbers_that_change():
    x = torch.randn(5)
    calls = [(x, step, rate) for step, rate in [(3, 0.5), (4, 0.25), (-7, 2.0), (2**40, 0.1)]]
    assert_as_eager(lambda x, step, rate: (x * rate, x.long() + step), *calls)


def numpy_write(model):
    model.weight.detach().numpy()[...] *= 3


def optimizer_step(model):
    model.weight.grad = torch.randn_like(model.weight)
    torch.optim.SGD([model.weight], 0.5).step()


CHANGES = {
    "in place": lambda model: model.weight.mul_(2),
    "in place by data": lambda model: model.weight.data.add_(1),
    "new data": lambda model: setattr(model.weight, "data", torch.randn(45, 67)),
    "new parameter": lambda model: setattr(model, "weight", nn.Parameter(torch.randn(45, 67))),
    "state dict": lambda model: model.load_state_dict(nn.Linear(67, 45).state_dict()),
    "optimizer": optimizer_step,
    "numpy": numpy_write,
}


@pytest.mark.parametrize("change", CHANGES)
@torch.no_grad()
def test_changed_weights_are_seen(change):
    model, x = nn.Linear(67, 45), torch.randn(33, 67)
    fast = compiled(model)
    for calls in 1, 50, 2:
        for _ in range(calls):
            before = fast(x)
        CHANGES[change](model)
        assert_close(fast(x), model(x))
        assert not torch.allclose(before, model(x))


def frozen_weights(log):
    return [int(re.search(r"(\d+) frozen", line)[1]) for line in log.traces]


@torch.no_grad()
def test_weights_are_frozen_while_they_stay_unchanged(log):
    model, x = nn.Conv2d(32, 48, 3), torch.randn(1, 32, 19, 21)
    fast = compiled(model)
    for step in range(150):
        if step > 20:
            model.bias.data.add_(0.125)
        assert_close(fast(x), functional.conv2d(x, model.weight.clone(), model.bias.clone()))
    assert frozen_weights(log) == [2, 0, 1]


def train_eagerly(model, x):
    model.train()(x).square().mean().backward()
    torch.optim.AdamW(model.parameters(), fused=True).step()


USES = {
    "train": train_eagerly,
    "save": lambda model, _: torch.save(model, io.BytesIO()),
    "copy": lambda model, _: copy.deepcopy(model),
    "share": lambda model, _: model.share_memory(),
}


def test_weights_that_were_frozen_serve_eager_mode(log):
    x = torch.randn(4, 3, 11, 13)
    for use in USES.values():
        model, _ = small_convolutional_network()
        with torch.inference_mode():
            fast = compiled(model.eval())
            for _ in range(10):
                fast(x)
        assert frozen_weights(log)[-1] == 11
        use(model, x)
        with torch.inference_mode():
            assert_close(compiled(model.eval())(x), model(x))


ALIASES = {
    "numpy": lambda x: x.detach().numpy(),
    "dlpack": lambda x: np.from_dlpack(x.detach()),
    "dlpack of the tensor itself": lambda x: np.from_dlpack(x.requires_grad_(False)),
}


@pytest.mark.parametrize("alias", ALIASES)
@torch.no_grad()
def test_a_write_through_an_older_array_is_seen(alias):
    model, x = nn.Conv2d(32, 48, 3), torch.randn(1, 32, 19, 21)
    array = ALIASES[alias](model.weight)
    fast = compiled(model)
    before = fast(x)
    array *= 2
    assert_close(fast(x), 2 * before - model.bias[:, None, None])


@torch.no_grad()
def test_a_change_that_another_graph_saw_first_is_seen():
    model, x = nn.Conv2d(32, 48, 3, bias=False), torch.randn(1, 32, 19, 21)
    first, second = compiled(lambda x: model(x)), compiled(lambda x: -model(x))
    before = first(x)
    model.weight.data.mul_(2)
    assert_close([second(x), first(x)], [-2 * before, 2 * before])


@torch.no_grad()
def test_modules_that_share_a_graph_are_frozen_apart(log):
    models, x = [nn.Linear(67, 45) for _ in range(3)], torch.randn(33, 67)
    expected = [model(x) for model in models]
    fast = compiled(lambda model, x: model(x))
    for _ in range(12):
        assert_close([fast(model, x) for model in models], expected)
    assert frozen_weights(log) == [2, 0, 2, 2]


@torch.no_grad()
def test_a_dropped_model_is_freed():
    model = nn.Linear(7, 5)
    compiled(model)(torch.randn(3, 7))
    storage = weakref.ref(model.weight.untyped_storage())
    del model
    gc.collect()
    assert storage() is None


def test_random_numbers_are_those_of_eager_mode(log):
    def function(x):
        y = functional.dropout(x.T * 2, 0.3) + functional.dropout(x.T * 2, 0.3)
        y = functional.dropout(y, 1.0) + y * torch.rand_like(y) + torch.randn(7, 5)
        return functional.dropout2d(y[None, :, :, None], 0.5), torch.randint(9, (4,)) + 1

    x, fast = torch.randn(5, 7), compiled(function)
    runs = []
    for each in fast, function:
        torch.manual_seed(3)
        runs.append([each(x), each(x), torch.rand(3)])
    assert_close(*runs)
    assert len(log.traces) == 1


@pytest.mark.falls_back
def test_an_operator_that_quorem_lacks_runs_in_pytorch_and_is_logged(log):
    def function(x):
        return torch.lgamma(x.exp().T)[1:].sin() + torch.fft.rfft(x * 2).tanh().abs().sum()

    x = torch.randn(3, 8, requires_grad=True)
    found, expected = compiled(function)(x), function(x)
    assert_close(found, expected)
    assert_close(torch.autograd.grad(found.sum(), x), torch.autograd.grad(expected.sum(), x))
    assert "aten.lgamma.default runs in PyTorch: Quorem lacks it" in log.fallbacks
    assert "aten.tanh.default runs in PyTorch: Quorem has it for real numbers only" in log.fallbacks
    assert log.traces


def test_fourier_transforms_and_complex_rotations(log):
    def function(x, angles):
        spectrum = torch.fft.rfft2(x, norm="ortho") * torch.polar(angles + 2, angles)
        pairs = torch.view_as_complex(x.reshape(3, 5, 2)) * spectrum[:, 1:]
        turned = torch.view_as_real(torch.fft.ifft(pairs, dim=0)).flatten(1)
        return torch.fft.irfft(spectrum, 10) + turned, spectrum.abs(), spectrum.T

    x, angles = torch.randn(3, 10), torch.randn(6)
    assert_close(compiled(function)(x, angles), function(x, angles))
    assert log.fallbacks == []


@pytest.mark.falls_back
def test_shapes_that_depend_on_values(log):
    def function(x):
        return (x[x > 0] * 2).sum() + x.argmax().item(), x[x > 0].exp()

    calls = [(torch.randn(9) + shift,) for shift in (0, 9, -9, 0.5)]
    assert_as_eager(function, *calls, fullgraph=True)
    assert log.traces


@pytest.mark.falls_back
def test_an_operator_of_the_users_that_mutates(log):
    @torch.library.custom_op("quorem_test::double", mutates_args=["x"])
    def double(x: torch.Tensor) -> None:
        x.mul_(2)

    def function(x):
        y = x + 1
        before = y.sin()
        double(y)
        return before + y

    assert_as_eager(function, (torch.randn(5),), fullgraph=True)
    assert len(log.fallbacks) == 1


@pytest.mark.falls_back
def test_a_branch_on_a_tensor(log):
    def function(x):
        return torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.exp(), (x * 2,)) + 1

    assert_as_eager(function, (torch.rand(5),), (-torch.rand(5),), fullgraph=True)
    assert log.fallbacks == ["cond runs in PyTorch: Quorem lacks it"]


@pytest.mark.parametrize("index", [-1, 5])
def test_a_token_out_of_range_raises(index):
    with pytest.raises(IndexError, match=f"{index}"):
        compiled(nn.Embedding(5, 3))(torch.tensor([1, index]))


def test_nan_infinities_and_zeros():
    def function(x):
        names = "relu relu6 gelu silu elu hardswish hardsigmoid leaky_relu softplus mish".split()  # noqa: SIM905
        results = [getattr(functional, name)(x[:5]) for name in names]
        results += [x.sign(), x.sigmoid(), x.clamp(-1, 1), x.fmod(2), x.fmax(x.flip(0)), x**0.5]
        return *results, x.max(0), x.min(0), x.sort(descending=True), x.cummax(0), x.bool()

    assert_as_eager(function, (torch.tensor([1.5, -0.0, torch.nan, -3, 0, torch.inf, -torch.inf]),))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@torch.no_grad()
def test_embedding_bags(mode):
    weight, tokens = torch.randn(11, 5), torch.tensor([3, 1, 4, 1, 5, 9, 2, 6, 5])

    def bags(offsets):
        options = {"mode": mode, "padding_idx": 5}
        return [
            functional.embedding_bag(tokens, weight, offsets, include_last_offset=last, **options)
            for last in (False, True)
        ]

    assert_as_eager(bags, (torch.tensor([0, 3, 3, 4, 5, 9]),))


def test_threads_share_a_compiled_function():
    fast = compiled(lambda x: (x @ x.T).tanh(), dynamic=True)
    inputs = [torch.randn(size % 50 + 2, 67) for size in range(3, 200)]
    fast(inputs[0])
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(fast, inputs)), [(x @ x.T).tanh() for x in inputs])


def test_autocast():
    model, x = nn.Sequential(nn.Linear(7, 9), nn.GELU(), nn.LayerNorm(9)), torch.randn(3, 7)
    with torch.autocast("cpu"):
        assert_close(compiled(model)(x), model(x), 2e-2)


def small_convolutional_network():
    layers = [nn.Conv2d(3, 6, 3, padding=1, bias=False), nn.BatchNorm2d(6), nn.ReLU(True)]
    layers += [nn.MaxPool2d(3, 2, 1), nn.Conv2d(6, 6, 3, groups=3), nn.GroupNorm(2, 6), nn.SiLU()]
    layers += [nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Dropout(0.2), nn.Linear(24, 5)]
    return nn.Sequential(*layers), lambda batch: torch.randn(batch, 3, 11, 13)


def small_channels_last_network():
    convolution = nn.utils.parametrizations.weight_norm(
        nn.Conv2d(3, 6, 3, padding_mode="reflect", padding=1)
    )
    model = nn.Sequential(
        convolution, nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 5)
    )
    return model, lambda batch: torch.randn(batch, 11, 13, 3).permute(0, 3, 1, 2)


def small_transformer(dropout):
    layer = nn.TransformerEncoderLayer(12, 3, 17, dropout, "gelu", batch_first=True)
    model = nn.Sequential(
        nn.Embedding(19, 12, padding_idx=0), layer, nn.Flatten(), nn.Linear(84, 5)
    )
    return model, lambda batch: torch.randint(19, (batch, 7))


NETWORKS = {
    "convolutional": small_convolutional_network,
    "channels last": small_channels_last_network,
    "transformer": lambda: small_transformer(0.0),
    "transformer with dropout": lambda: small_transformer(0.1),
}


@pytest.mark.parametrize("network", NETWORKS)
def test_training_follows_eager_mode(network):
    model, inputs = NETWORKS[network]()
    twin = copy.deepcopy(model)
    batches = [(inputs(size), torch.randint(5, (size,))) for size in (4, 4, 6, 9, 4)]

    def loss(model, batch):
        return functional.cross_entropy(model(batch[0]), batch[1])

    found, expected = (
        losses_of_training(each, forward, batches, torch.optim.SGD(each.parameters(), 0.1, 0.9))
        for each, forward in [(model, compiled(loss, fullgraph=True)), (twin, loss)]
    )
    assert found == pytest.approx(expected, rel=1e-4)
    assert_close(model.state_dict(), twin.state_dict())


def test_a_profile_names_the_modules():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList([nn.Linear(5, 7), nn.Sequential(nn.Linear(7, 3))])

        def forward(self, x):
            return self.layers[1](self.layers[0](x)).sum()

    model, x = compiled(Model()), torch.ones(4, 5)
    model(x).backward()
    with viz.trace() as trace:
        model(x).backward()
    records = json.loads(trace.json())
    scopes = {origin["scope"] for origin in records["origins"]}
    assert scopes >= {"layers/0", "layers/1/0", "layers/0/backward", "layers/1/0/backward"}
