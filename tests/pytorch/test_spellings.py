"""Code as PyTorch's users write it gives PyTorch's results and gradients on Quorem's tensors."""

import numpy as np
import pytest
import torch

import quorem as qm
from tests.python.aliases import spellings
from tests.python.aliases.spellings import SMOOTH, assert_same, evaluate, tensors_of, values_in


def _each(template, names):
    return ", ".join(template.format(name) for name in names.split())


def _reduced(call):
    return _each(f"F.{call[:-1]}, reduction='{{}}')", "none mean sum")


STATIC = [
    # Casts and properties.
    _each("(3 * abs(x)).{}()", "bool byte char double float half int long short cpu clone detach"),
    "x.bfloat16().float(), x.to(xp.float64), x.to('cpu'), "
    "x.to(i), i.to('cpu', xp.half), x.type(xp.long)",
    "x.to(device='cpu', dtype=xp.int, non_blocking=True), "
    "i.type_as(h), x.to(xp.device('cpu'), copy=True)",
    "t.dim(), t.ndimension(), t.numel(), t.nelement(), "
    "xp.numel(t), h.element_size(), x.is_cuda, x.is_cpu",
    "x.is_floating_point(), i.is_floating_point(), "
    "x.is_complex(), xp.is_tensor(x), x.is_contiguous()",
    "x.dtype.is_floating_point, octets.dtype.is_signed, xp.zeros(1, dtype=xp.get_default_dtype())",
    # Making tensors.
    "xp.tensor([1, 2]), xp.tensor(1.5), xp.tensor([1], dtype=xp.float), "
    "xp.tensor(x), xp.as_tensor(y)",
    "xp.zeros(2, 3), xp.ones(2, 3, 4, dtype=xp.long), xp.empty(0, 2), "
    "xp.zeros(size=(2,), requires_grad=False)",
    "xp.full(size=(2,), fill_value=0.5), xp.arange(end=3), "
    "xp.arange(1, end=7, step=2), xp.eye(n=2, m=3)",
    "xp.linspace(0, 1, steps=4), xp.linspace(start=1, end=2, steps=3), "
    "xp.logspace(0, 2, steps=3, base=2)",
    "xp.FloatTensor([1, 2]), xp.LongTensor([[3]]), xp.IntTensor([1]), "
    "xp.DoubleTensor([0.1]), xp.FloatTensor(0, 2)",
    "i.new_zeros(2, 3), h.new_ones((2,)), x.new_full((2,), 7), "
    "d.new_tensor([0.1]), i.new_empty(size=(0,))",
    _each(
        "xp.{0}_window(6), xp.{0}_window(5, False), xp.{0}_window(1)",
        "bartlett blackman hamming hann",
    ),
    "xp.triu_indices(3, 4, offset=1), xp.tril_indices(3, 2, offset=0), "
    "xp.vander(k, N=3), xp.clone(v)",
    # Views.
    "t.view(-1, 5), t.view((5, 6)), t.view(-1), x.view_as(y.T.contiguous()), "
    "t.reshape_as(t.mT), edge.view(xp.int32)",
    "x.t(), v.t(), xp.t(x), xp.transpose(t, 0, 2), "
    "xp.transpose(t, dim0=1, dim1=-1), t.transpose(dim0=0, dim1=1)",
    "xp.permute(t, (2, 0, 1)), xp.permute(t, dims=(1, 0, 2)), "
    "t.permute(dims=(2, 1, 0)), t.movedim(0, 2)",
    "t.swapdims(0, 1), xp.unsqueeze(x, 1), xp.unsqueeze(x, dim=-1), "
    "x[None].squeeze(dim=0), t.moveaxis(1, 0)",
    "v.expand_as(t), v.expand(size=(2, 5)), v.broadcast_to((2, 5)), "
    "xp.broadcast_tensors(v, t), t.reshape(shape=(-1,))",
    "t.flip(dims=[0, 2]), xp.flip(t, dims=(1,)), x.roll(1, 1), "
    "xp.roll(x, shifts=(1, 2), dims=(0, 1)), x.fliplr()",
    "x.flipud(), x.rot90(3), xp.rot90(t, k=1, dims=[1, 2]), "
    "t.narrow(2, 1, 3), xp.narrow(t, -1, -2, 2)",
    "t.select(1, -1), xp.select(t, dim=2, index=3), t.flatten(1).unflatten(1, (-1, 3)), "
    "t.unfold(2, 2, 2), v.unfold(0, 5, 1)",
    "x.repeat(2, 1, 3), u.repeat(2, 1), x.repeat((2, 1)), "
    "x.tile(2), x.tile(2, 1, 2), xp.tile(x, dims=(2,))",
    "x.repeat_interleave(2), xp.repeat_interleave(x, 3, dim=1), "
    "x.tril(diagonal=1), xp.triu(t, diagonal=-1)",
    "u.diag(), x.diag(diagonal=1), t.diagonal(dim1=1, dim2=2), "
    "x.diag_embed(), xp.diag_embed(x, -1, 2, 0), u.diagflat(1)",
    "xp.cat([x, y]), xp.cat((x, y), dim=-1), xp.cat(tensors=[i, j], dim=1), "
    "xp.stack([x, y], dim=2), xp.row_stack([v, x])",
    "x.split(2, 1), t.split([1, 0, 4], dim=-1), e.split(2), x.chunk(4, 1), "
    "xp.chunk(t, 2, dim=1), e.chunk(3), v.chunk(9)",
    "t.unbind(1), xp.unbind(x, dim=-1), x.tensor_split(2, dim=1), "
    "x.hsplit([2]), x.vsplit(3), t.dsplit(5)",
    "xp.block_diag(x, u, m), xp.cartesian_prod(u, v), xp.cartesian_prod(u)",
    "x[None, None].squeeze(0, 1), x.view(size=(5, 3)), h.frexp(), xp.atleast_3d(u, x)",
    # Indexing.
    "x.gather(1, places), xp.gather(x, 0, k[None]), "
    "x.gather(dim=-1, index=places[:1]), x.take(places)",
    "x.index_select(0, k), xp.index_select(x, dim=1, index=k[0]), "
    "x.take_along_dim(places[:1], 1), x.take_along_dim(places)",
    "x.scatter(1, places, y[:2, 3:]), i.scatter(1, places, j), x.scatter(1, places, 7), "
    "xp.scatter(x, dim=-1, index=places, value=0.5), i.scatter(1, places, 2.7)",
    "x.scatter_add(0, k[:, None], q[:, :1]), "
    "xp.scatter_add(x, dim=1, index=places, src=m[:2]), i.scatter_add(1, places, j)",
    "x.index_add(0, k, y[k]), x.index_add(1, k[:2], y[:, :2], alpha=-2), "
    "x.index_copy(1, k[:2], y[:, 3:]), x.index_fill(0, k[:2], 9)",
    "x.masked_fill(mask, 0), x.masked_fill(mask[0], s), "
    "i.masked_fill(mask, 2.7), mask.masked_fill(i > 3, False)",
    "holed.masked_fill(holed > 1, float('-inf')), h.masked_fill(mask, 0.1), "
    "v.masked_fill(mask, 1), x.masked_scatter(mask, t)",
    "x.where(mask, y), x.where(mask, 0.0), xp.unravel_index(places, (2, 3)), "
    "xp.bucketize(i, xp.tensor([0, 4, 9]))",
    "xp.bucketize(i, xp.tensor([0, 4, 9]), right=True, out_int32=True), "
    "xp.searchsorted(xp.tensor([0, 4]), i, right=True)",
    # Elementwise.
    _each(
        "(x / 3).{}()",
        "absolute acos arccos arcsin arcsinh arctan arctanh asin asinh atan atanh cosh erf expm1",
    ),
    _each(
        "x.{}()",
        "deg2rad exp2 fix frac neg negative positive rad2deg "
        "reciprocal relu sgn sigmoid sinc sinh tan trunc",
    ),
    _each("(x * x + 1).{}()", "acosh arccosh log10 log2")
    + ", (abs(x) / 3).logit(), x.logit(0.1), edge.nan_to_num(2.0, 3.0)",
    _each("edge.{}()", "frac isneginf isposinf isreal logit logical_not signbit")
    + ", xp.xlogy(edge[:, None], edge)",
    _each(
        "x.{}(v)",
        "add arctan2 atan2 copysign div divide fmax fmin fmod "
        "hypot logaddexp logaddexp2 maximum minimum",
    ),
    _each(
        "x.{}(v)", "floor_divide heaviside mul multiply remainder sub subtract true_divide max min"
    )
    + ", x.xlogy(abs(y))",
    _each(
        "i.{}(j)",
        "eq ge greater greater_equal gt le less less_equal lt ne "
        "not_equal logical_and logical_or logical_xor",
    ),
    _each("i.{}(j)", "bitwise_and bitwise_or bitwise_xor div fmod gcd lcm")
    + ", i.bitwise_not(), edge.nextafter(edge + 1)",
    "i.bitwise_left_shift(2), i.bitwise_right_shift(1), x.ldexp(i), "
    "abs(x).float_power(y), x.isclose(y, atol=1.0)",
    "x.allclose(y), x.equal(x), x.equal(y), xp.max(x, y), xp.min(x, other=s), "
    "xp.max(i, j[0]), xp.pow(input=x, exponent=2)",
    "x.add(y, alpha=0.5), xp.sub(x, 2, alpha=3), i.sub(j, alpha=2), "
    "xp.mul(x, other=y), xp.neg(input=x)",
    _each("x.div(y, rounding_mode={0}), xp.div(i, j, rounding_mode={0})", "None 'floor' 'trunc'"),
    "x.clamp(-1, 1), x.clamp(min=0), xp.clamp(x, max=y), x.clamp(1, -1), "
    "x.clamp_min(0.5), x.clamp_max(y), i.clamp(0.5, 3.5)",
    "x.lerp(y, 0.3), xp.lerp(x, y, v), x.addcmul(y, v, value=2), xp.addcdiv(x, y, v, value=-0.5)",
    # Products.
    "x.mm(m), x.matmul(v), x.mv(v), t.bmm(t.mT), u.outer(v), "
    "u.ger(v), x.inner(y), v.vdot(w), m.kron(m)",
    "xp.addmm(m[0], x, m), m[:3].addmm(x, m, beta=2, alpha=3), "
    "u.addmv(x, v), xp.baddbmm(s, t, t.mT, beta=0)",
    "xp.tensordot(t, x, dims=2), xp.tensordot(x, m, dims=([1], [0])), "
    "xp.cdist(x, t), xp.cdist(x, y, p=1), x.dist(y)",
    # Reductions.
    _each(
        "t.{0}(dim=1), xp.{0}(t, dim=-1, keepdim=True), t.{0}(0, True)",
        "sum mean prod amax amin logsumexp",
    ),
    _each(
        "t.{0}(dim=1), xp.{0}(t, dim=-1, keepdim=True), t.{0}(0, True)",
        "argmax argmin nansum nanmean",
    ),
    "mask.any(dim=1), mask.all(dim=0, keepdim=True), i.count_nonzero(dim=0), "
    "t.sum(dim=[0, 2]), i.sum(dim=0, dtype=xp.float)",
    "x.cumsum(dim=1), xp.cumprod(x, dim=0), x.diff(dim=0), xp.trapz(x, dim=0), "
    "x.aminmax(), xp.aminmax(x, dim=1, keepdim=True)",
    _each(
        "x.{0}(False), x.{0}(dim=1, unbiased=False), "
        "x.{0}(0, True, True), x.{0}(dim=0, correction=2)",
        "std var",
    ),
    "xp.std_mean(x), xp.var_mean(x, dim=1, keepdim=True), "
    "xp.std_mean(x, False), xp.var_mean(x, 0, correction=0)",
    "x.norm(), x.norm(1), x.norm(dim=1), xp.norm(t, p=3, dim=(1, 2), keepdim=True), "
    "x.norm(float('inf'), 0), t.norm('fro')",
    "x.cummax(1), xp.cummin(x, dim=0), ties.cummax(0), ties.cummin(-1), "
    "i.cummax(1), x.kthvalue(2), x.kthvalue(1, 0, True)",
    "x.topk(2), x.topk(2, dim=0, largest=False), "
    "xp.topk(t, 1, 1, False, True), x.argsort(dim=0, descending=True)",
    "x.argsort(0, True), x.msort(), x.quantile(0.3, dim=1, keepdim=True), "
    "x.quantile(0.6, 1, interpolation='higher')",
    "holed.nanquantile(0.4, dim=1), x.cov(), xp.cov(x, correction=0), x.corrcoef()",
    "xp.histc(x.detach(), 4), i.float().histc(bins=7, min=-6, max=8), "
    "edge.histc(3, -2, 2), xp.histc(edge[7:8], 3)",
    # Complex numbers and linear algebra.
    "xp.view_as_real(xp.polar(abs(x), y)), xp.view_as_complex(m), "
    "z.adjoint(), z.H, z.conj_physical()",
    "x.cfloat(), z.cdouble(), z.is_complex(), z.conj().resolve_conj(), "
    "z.sgn(), z.norm(), z.to(xp.cfloat)",
    "z.lerp(z.flip(0), 0.3), z.masked_fill(mask, 1j), z.clone().mul_(2j), z[0].vdot(z[1])",
    "q.inverse(), q.det(), xp.slogdet(q), (q @ q.T).logdet(), "
    "m.pinverse(), q.matrix_power(3), x.norm('nuc')",
    "x.cross(y), xp.cross(t, t.flip(0), dim=1), "
    "xp.linalg.cross(x, y, dim=0), xp.linalg.matrix_norm(x, 1)",
    "xp.linalg.cholesky(input=x @ x.T), xp.linalg.norm(t, dim=1, keepdim=True), "
    "xp.linalg.solve(A=q, B=q[0])",
    "xp.fft.fft(x, dim=0), xp.fft.rfftn(t, dim=(0, 2)), "
    "xp.fft.fftshift(x, dim=1), xp.fft.irfft(input=z)",
    # Assignments.
    _each("x.clone().{}_(y)", "add sub mul div clamp_min clamp_max copy")
    + ", x.clone().mul_(0.9).add_(y, alpha=0.1)",
    _each("abs(x).clone().{}_()", "abs exp log neg relu sigmoid sqrt tanh tril triu zero")
    + ", i.clone().fill_(2.7)",
    "x.clone().clamp_(min=0), x.clone().clip_(-1, 1), x.clone().pow_(2), "
    "x.clone().lerp_(y, 0.2), x.clone().addcmul_(y, y)",
    "x.clone().addcdiv_(v, y, value=2), x.clone().masked_fill_(mask, -1), "
    "x.clone().fill_diagonal_(0), h.clone().add_(edge[5:10])",
    "xp.zeros(2, 5).scatter_(1, places, 1), x.clone().scatter_add_(1, places, m[:2]), "
    "x.clone().index_add_(0, k, y[k])",
    "x.clone().index_fill_(1, k, 0), x.clone().index_copy_(0, k[:2], y[1:]), "
    "x.clone().unsqueeze_(0).squeeze_(0)",
    # Layers and losses.
    "x.softmax(0), x.log_softmax(dim=1), xp.softmax(x, -1), "
    "F.softmax(h, dim=1, dtype=xp.float), F.relu(x, inplace=False)",
    "xp.relu(x), xp.sigmoid(x), xp.selu(x), xp.layer_norm(x, (5,)), "
    "xp.conv1d(t, t[:, :, :2]), xp.log_softmax(x, 0)",
    "xp.conv2d(t[None], t[None, :, :2, :2]), xp.conv3d(t[None], t[None, None]), "
    "xp.conv_transpose1d(t, x[:, None])",
    "xp.conv_transpose2d(t, t[:, None]), xp.conv_transpose3d(t[None], t[None, None])",
    "F.pad(x, (1, 2)), F.pad(t, (0, 1, 2, 0), value=7), F.pad(x, (-1, 2, 1, -1)), "
    "F.pad(mask, (1, 0)), F.pad(i, [0, 0, 1, 1], 'constant', 3)",
    _each(
        "F.pad(t, (2, 1), '{0}'), F.pad(t, (1, 0, 1, 2), mode='{0}'), F.pad(t, (2, -1), '{0}')",
        "reflect replicate circular",
    ),
    "F.normalize(x), F.normalize(t, p=1, dim=-1), F.normalize(t, dim=(1, 2)), "
    "F.normalize(x, eps=4), F.normalize(0 * i.float())",
    "F.cosine_similarity(x, y), xp.cosine_similarity(t, v, dim=-1), "
    "F.cosine_similarity(x, y[:, :1], eps=3).detach()",
    "F.pairwise_distance(x, y), xp.pairwise_distance(x, v, p=1, keepdim=True), "
    "F.normalize(h), F.l1_loss(h, h.flip(0))",
    *map(
        _reduced,
        [
            "l1_loss(x, y)",
            "huber_loss(x, y, delta=1.5)",
            "smooth_l1_loss(x, y, beta=2)",
            "smooth_l1_loss(x, y, beta=0)",
            "kl_div(x, abs(y))",
            "kl_div(x, y, log_target=True)",
            "poisson_nll_loss(x, abs(y))",
            "poisson_nll_loss(abs(x), abs(y), False, True)",
            "gaussian_nll_loss(x, y, abs(x * y), True, 1.0)",
            "gaussian_nll_loss(x, y, abs(u))",
            "gaussian_nll_loss(x, y, 0.5)",
            "soft_margin_loss(x, y.sign().detach())",
            "hinge_embedding_loss(x, j.sign(), 2)",
            "margin_ranking_loss(x, y, j.sign(), 0.5)",
            "cosine_embedding_loss(x, y, j[:, 1].sign(), -0.9)",
            "triplet_margin_loss(x, y, t[0], 3)",
            "triplet_margin_loss(x, y, t[1], p=1, swap=True)",
        ],
    ),
    "F.kl_div(x, mask.float(), reduction='batchmean'), F.huber_loss(x, y), "
    "F.smooth_l1_loss(x, y), F.l1_loss(e, e, reduction='sum')",
]

DYNAMIC = [
    "x.numpy(force=True)",
    "i.unique(), i.unique(return_inverse=True, return_counts=True), "
    "ties.unique(), (i % 2).unique(dim=1)",
    "xp.unique(i, sorted=True, return_counts=True), xp.unique(i[k], dim=0, return_inverse=True)",
    "ties.unique_consecutive(return_inverse=True, return_counts=True), "
    "xp.unique_consecutive(i % 2, dim=1), e.unique_consecutive()",
    "x.masked_select(mask), xp.masked_select(v, mask), mask.nonzero(as_tuple=True), "
    "xp.nonzero(i, as_tuple=False), i.argwhere()",
    "k.bincount(), xp.repeat_interleave(k), q.repeat_interleave(k, dim=0), "
    "xp.from_numpy(i.numpy()), x.detach().cpu().numpy()",
]


@pytest.fixture
def log():
    """Replaces the check that `torch.compile` ran, since nothing here uses it."""


def pytorchs(text, variables):
    return evaluate(text, torch, variables, torch.nn.functional)


def _arrays(results):
    return [
        each.detach().resolve_conj().numpy() if torch.is_tensor(each) else each for each in results
    ]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("text", STATIC + DYNAMIC)
def test_values_and_gradients(text):
    values = values_in(text)
    variables = {name: torch.tensor(x, requires_grad=name in SMOOTH) for name, x in values.items()}
    expected = pytorchs(text, variables)
    found = spellings.computed(evaluate(text, qm, tensors_of(values)))
    assert_same(found, _arrays(expected), text)

    terms = [
        (each * torch.tensor(spellings.weights_for(number, tuple(each.shape)))).sum()
        for number, each in enumerate(expected)
        if torch.is_tensor(each) and each.requires_grad and each.is_floating_point()
    ]
    if terms and "floor_divide" not in text:  # PyTorch has no derivative of it.
        sum(terms).backward()
        for name, gradient in spellings.gradients(text).items():
            truth = 0 if variables[name].grad is None else variables[name].grad.numpy()
            np.testing.assert_allclose(gradient, truth, 1e-3, 1e-4, err_msg=name)


@pytest.mark.parametrize("text", STATIC)
def test_under_jit_and_vmap(text):
    spellings.assert_transforms_agree(text)


def test_pytorchs_own_dtypes_and_devices_are_taken():
    x = qm.ones(2).to(torch.device("cpu"), torch.float16)
    assert (x.dtype, x.view(torch.int16).tolist()) == (qm.float16, [0x3C00] * 2)


@pytest.mark.parametrize("decay", [0, 0.1])
def test_adam_with_clipping_and_a_schedule(decay):
    start = {name: spellings.VALUES[name] for name in "xv"}
    theirs = {name: torch.tensor(x, requires_grad=True) for name, x in start.items()}
    optimizer = torch.optim.Adam(theirs.values(), lr=0.3, weight_decay=decay)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 8, eta_min=0.03)
    adam = qm.nn.Adam(qm.nn.cosine_decay_schedule(0.3, 8, alpha=0.1), weight_decay=decay)
    ours = tensors_of(start)
    state = adam.init(ours)

    def loss(params):
        return ((params["x"] @ params["v"]) ** 2).sum()

    for _ in range(8):
        optimizer.zero_grad()
        loss(theirs).backward()
        norm = torch.nn.utils.clip_grad_norm_(theirs.values(), 30)
        optimizer.step()
        scheduler.step()
        grads = qm.grad(loss)(ours)
        assert qm.nn.global_norm(grads).item() == pytest.approx(norm.item(), 1e-3)
        ours, state = adam.update(ours, qm.nn.clip_by_global_norm(grads, 30), state)
    for name, x in theirs.items():
        np.testing.assert_allclose(ours[name], x.detach(), atol=1e-4)
