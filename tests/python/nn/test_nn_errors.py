"""What `nn` and `random` refuse, and what they make of roles."""

import pytest

import quorem as qm
from quorem import DeviceError, DTypeError, RoleError, ShapeError, nn, random


def z(*shape, roles=None):
    return qm.zeros(shape).named(roles) if roles else qm.zeros(shape)


REFUSED = [
    ("linear(z(2, 3), z(3, 4))", ShapeError, "(outputs, inputs)"),
    ("linear(z(2, 3), z(4, 3), z(3))", ShapeError, "bias"),
    ("linear(z(2, 3, roles='t m'), z(4, 3, roles='o k'))", RoleError, "k"),
    ("linear(z(2, 3), z(4, 3).to_device('vulkan'))", DeviceError, "vulkan"),
    ("embedding(z(2), z(4, 3))", DTypeError, "integers"),
    ("embedding(z(4, 3), qm.arange(2))", ShapeError, "indices come first"),
    ("embedding([0], z(4, 3), 4)", IndexError, "padding_idx"),
    ("one_hot([0], -2)", ShapeError, "-2"),
    ("glu(z(3))", ShapeError, "even"),
    ("gelu(z(3), 'fast')", ValueError, "'tanh'"),
    ("hardtanh(z(3), 2, 1)", ValueError, "min_val"),
    ("dropout(z(3))", ValueError, "key"),
    ("dropout(z(3), 1.5, key=k)", ValueError, "probability"),
    ("dropout(z(3), key=0)", DTypeError, "key(seed)"),
    ("rms_norm(z(2, 3), 2)", ShapeError, "normalized_shape"),
    ("layer_norm(z(2, 3), 3, z(2))", ShapeError, "weight"),
    ("group_norm(z(2, 3), 2)", ShapeError, "divide"),
    ("group_norm(z(2, 3), 0)", ShapeError, "positive"),
    ("batch_norm(z(2, 3), None, None)", ValueError, "running_mean"),
    ("batch_norm(z(1, 3), z(3), z(3), training=True)", ShapeError, "one value"),
    ("instance_norm(z(3))", ShapeError, "channels"),
    ("conv1d(z(3), z(1, 1, 1))", ShapeError, "length"),
    ("conv1d(z(1, 3), z(1))", ShapeError, "weight"),
    ("conv1d(z(1, 3), z(1, 1, 1), stride=(1, 1))", ShapeError, "stride"),
    ("conv1d(z(1, 3), z(1, 1, 1), stride=2, padding='same')", ShapeError, "stride of 1"),
    ("conv2d(z(1, 3, 3), z(1, 1, 1, 1), padding='full')", ValueError, "'same'"),
    ("conv2d(z(1, 3, 3), z(1, 1, 1, 1), padding=2**31 - 1)", ShapeError, "overflows"),
    ("conv_transpose1d(z(2, 3), z(1, 2, 1))", ShapeError, "channels"),
    ("conv_transpose1d(z(1, 3), z(1, 1, 1), output_padding=1)", ShapeError, "output_padding"),
    ("conv_transpose2d(z(1, 3, 3), z(1, 1, 1, 1), padding=2)", ShapeError, "pad less"),
    ("max_pool2d(z(1, 3, 3), 4)", ShapeError, "does not fit"),
    ("max_pool2d(z(1, 3, 3), 2, padding=2)", ShapeError, "half"),
    ("avg_pool1d(z(1, 3), 0)", ShapeError, "kernel_size"),
    ("avg_pool2d(z(1, 3, 3), 2, divisor_override=0)", ShapeError, "divisor_override"),
    ("adaptive_avg_pool2d(z(1, 3, 3), 0)", ShapeError, "output_size"),
    ("adaptive_max_pool1d(z(1, 3), (None, None, None))", TypeError, "None"),
    ("conv3d(z(1, 3, 3), z(1, 1, 1, 1, 1))", ShapeError, "depth"),
    ("max_pool2d(z(1, 3, 3), 2, padding=[(0, 1)])", ShapeError, "pairs"),
    ("interpolate(z(1, 1, 3))", ValueError, "size or scale_factor"),
    ("interpolate(z(3, 3), 2)", ShapeError, "give axes"),
    ("interpolate(z(1, 1, 3), (2, 2))", ShapeError, "size has 2"),
    ("interpolate(z(1, 1, 3), scale_factor=0.1)", ShapeError, "at least 1"),
    ("interpolate(z(1, 1, 3), scale_factor=-1)", ValueError, "positive"),
    ("interpolate(z(1, 1, 3), scale_factor=1e300)", ShapeError, "overflows"),
    ("interpolate(z(1, 1, 3), 2, mode='bilinear')", ShapeError, "2 axes"),
    ("interpolate(z(1, 1, 3), 2, align_corners=True)", ValueError, "linear"),
    ("interpolate(z(1, 1, 3), 2, roi=[(0, 1)])", ValueError, "tf_crop_and_resize"),
    ("grid_sample(z(1, 1, 3, 3), z(1, 2, 2, 3))", ShapeError, "coordinate for each"),
    ("grid_sample(z(1, 1, 0, 3), z(1, 2, 2, 2))", ShapeError, "empty"),
    ("affine_grid(z(1, 3, 3), (1, 1, 2, 2))", ShapeError, "n + 1"),
    ("rnn(z(3), None, z(2, 3), z(2, 2))", ShapeError, "time"),
    ("gru(z(5, 3), None, z(4, 3), z(4, 2))", ShapeError, "3 * hidden"),
    ("gru(z(5, 3), None, z(6, 3), z(6, 2), activations=[relu])", ValueError, "2 activations"),
    ("lstm(z(5, 1, 3), (z(2), None), z(8, 3), z(8, 2))", ShapeError, "(1, 2)"),
    ("lstm(z(5, 1, 3), z(1, 2), z(8, 3), z(8, 2))", TypeError, "pair"),
    ("lstm(z(5, 1, 3), None, z(8, 3), z(8, 2), lengths=z(1))", DTypeError, "integers"),
    ("rope(z(2, 3))", ShapeError, "even"),
    ("rope(z(2, 4), positions=qm.arange(3))", ShapeError, "positions"),
    ("rope(z(2, 4), frequencies=z(3))", ShapeError, "frequencies"),
    ("scaled_dot_product_attention(z(2, 4), z(3, 4), z(3, 4), window=2)", ValueError, "is_causal"),
    ("scaled_dot_product_attention(z(2, 4), z(3, 4), z(3, 4), z(3, 2))", ShapeError, "(3, 2)"),
    ("scaled_dot_product_attention(z(2, 4), z(3, 4), z(3, 4), None, 0.1)", ValueError, "key"),
    ("scaled_dot_product_attention(z(4, 2, 4), z(2, 3, 4), z(2, 3, 4))", ShapeError, "enable_gqa"),
    ("cross_entropy(z(2, 5, 3), qm.zeros((2, 5), dtype=qm.int64))", ShapeError, "axis 1"),
    ("cross_entropy(z(2, 3), z(2))", DTypeError, "integers"),
    ("cross_entropy(z(2, 3), [0, 1], reduction='avg')", ValueError, "'mean'"),
    ("nll_loss(z(2, 3), [0, 1], z(2))", ShapeError, "weight"),
    ("mse_loss(z(3, 1), z(3))", ShapeError, "equal"),
    ("SGD(nesterov=True)", ValueError, "momentum"),
    ("AdamW(betas=(0.9, 1))", ValueError, "betas"),
    ("AdamW(lr=float('nan'))", ValueError, "lr"),
    ("AdamW().init({'w': qm.arange(3)})", DTypeError, "float"),
    ("AdamW().update(z(3), z(2), AdamW().init(z(3)))", ShapeError, "gradient"),
    ("AdamW().update(z(3), z(3), SGD().init(z(3)))", ValueError, "init"),
    ("SGD().update({'w': z(3)}, {'b': z(3)}, SGD().init(z(3)))", TypeError, "grads"),
    ("SGD().update(z(3), z(3), SGD().init(z(3)), z(3))", ShapeError, "lr"),
    ("key(0.5)", DTypeError, "integer"),
    ("normal(0, 3)", TypeError, "random.key(seed)"),
    ("normal(split(k), 3)", ShapeError, "one row"),
    ("normal(k, -1)", ShapeError, "-1"),
    ("normal(k, 3, qm.int32)", DTypeError, "float"),
    ("split(k, -1)", ShapeError, "-1"),
    ("fold_in(k, qm.arange(2))", ShapeError, "split"),
    ("bits(k, 3, qm.int32)", DTypeError, "unsigned"),
    ("uniform(k, 3, low=2, high=1)", ValueError, "low <= high"),
    ("uniform(k, 3, low=z(2))", ShapeError, "(2,)"),
    ("integers(k, 3, 5, 5)", ValueError, "less than"),
    ("integers(k, 3, 0, 1.5)", DTypeError, "uniform"),
    ("integers(k, 3, 0, 257, qm.uint8)", DTypeError, "wider"),
    ("bernoulli(k, -0.1)", ValueError, "probability"),
    ("categorical(k, z(2, 0))", ShapeError, "(2, 0)"),
    ("permutation(k, -1)", ShapeError, "-1"),
]


def evaluate(text):
    layers = {name: getattr(nn, name) for name in nn.__all__}
    return eval(text, {**layers, **vars(random), "qm": qm, "z": z, "k": random.key(0)})


@pytest.mark.parametrize(("text", "error", "detail"), REFUSED, ids=[case[0] for case in REFUSED])
def test_an_error_names_the_users_op(text, error, detail):
    with pytest.raises(error) as raised:
        evaluate(text)
    assert str(raised.value).startswith(text.partition("(")[0])
    assert detail in str(raised.value)


@pytest.mark.parametrize("label", [-1, -3, -4, 3, -(2**63)])
def test_a_label_out_of_range_raises_when_read(label, device):
    labels = qm.asarray([0, label])
    results = (
        nn.embedding(labels, z(3, 2)),
        nn.cross_entropy(z(2, 3), labels),
        nn.one_hot(labels, 3),
        qm.grad(lambda weight: nn.embedding(labels, weight).sum())(z(3, 2)),
    )
    for result in results:
        with pytest.raises(IndexError, match=rf"^[\w ]+: index {label} is out of range"):
            result.numpy()


@pytest.mark.parametrize(
    ("text", "roles"),
    [
        ("rope(z(2, 3, 5, 8, roles='b h t d'))", "b h t d"),
        ("rope(z(2, 5, 8, roles='b t d'), interleaved=True, frequencies=z(3, roles='f'))", "b t d"),
        ("rope(z(5, 3, 8, roles='t h d'), positions=qm.arange(5).named('t')[:, None])", "t h d"),
        ("rope(z(5, 3, 4, roles='t h d').rearrange('t (h d)'))", "t (h d)"),
        ("linear(z(2, 3, roles='t m'), z(4, 3, roles='o m'), z(4, roles='o'))", "t o"),
        ("embedding(qm.arange(2).named('t'), z(4, 3, roles='v m'), 0)", "t m"),
        ("dropout(z(2, 3, roles='t m'), key=k)", "t m"),
        ("rms_norm(z(2, 3, roles='t m'), 3, z(3, roles='m'))", "t m"),
        ("group_norm(z(2, 4, 3, roles='n c x'), 2, z(4, roles='c'))", "n c x"),
        ("batch_norm(z(2, 4, roles='n c'), z(4), z(4), z(4, roles='c'), training=True)", "n c"),
        ("max_pool2d(z(2, 4, 4, roles='c y x'), 2)", "c y x"),
        ("avg_pool1d(z(2, 5, roles='c x'), 2, padding=1, count_include_pad=False)", "c x"),
        ("adaptive_avg_pool2d(z(2, 4, 5, roles='c y x'), 2)", "c y x"),
        ("interpolate(z(2, 3, 4, 5, roles='n c y x'), (8, 3), mode='bilinear')", "n c y x"),
        ("grid_sample(z(2, 3, 4, roles='n c x'), z(2, 5, 1, roles='n p k'))", "n c p"),
        ("gru(z(5, 2, 3, roles='t b f'), None, z(6, 3, roles='g f'), z(6, 2))[0]", "t b _"),
        ("conv1d(z(2, 3, 5, roles='n c x'), z(4, 3, 2, roles='o c w'), z(4, roles='o'))", "n o x"),
        ("conv_transpose1d(z(2, 3, 5, roles='n c x'), z(3, 4, 2, roles='c o w'))", "n o x"),
        ("cross_entropy(z(2, 3, roles='t v'), qm.arange(2).named('t'), reduction='none')", "t"),
    ],
)
def test_roles_pass_through(text, roles):
    found = evaluate(text)
    assert " ".join(name or "_" for name in found.names) == roles
