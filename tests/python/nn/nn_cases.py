"""Calls of `quorem.nn`, as text. `r(*shape)` makes normal floats, `u` uniform ones, and `n(count,
*shape)` integers. The arrays that are named are below."""

import numpy as np

ACTIVATIONS = """
relu(x)
relu6(x)
leaky_relu(x, 0.2)
elu(x, 0.7)
selu(x)
gelu(x)
gelu(x, approximate="tanh")
sigmoid(x)
logsigmoid(x)
silu(x)
mish(x)
tanh(x)
softplus(x)
softplus(x, 2.0, 3.0)
hardtanh(x, -2.0, 0.5)
hardsigmoid(x)
hardswish(x)
glu(x, 0)
softmax(x, -1)
log_softmax(x, 0)
"""

LAYERS = """
linear(r(2, 3, 17), r(5, 17), r(5))
linear(r(7), r(3, 7))
linear(r(3, 7), r(7))
linear(r(0, 7), r(3, 7))
embedding(n(11, 3, 5), r(11, 17), padding_idx=-2)
one_hot(n(5, 2, 7), 6)
one_hot(n(5, 7))
layer_norm(r(3, 17), (17,), r(17), r(17))
layer_norm(r(3, 5, 7), (5, 7), eps=0.5)
rms_norm(r(3, 17), (17,), r(17), 0.1)
rms_norm(r(3, 2, 5), (2, 5))
group_norm(r(2, 6, 5, 3), 2, r(6), r(6))
instance_norm(r(2, 3, 7), weight=r(3), bias=r(3))
batch_norm(r(5, 3, 7), None, None, r(3), r(3), training=True)
batch_norm(r(5, 3), r(3), u(3), r(3), eps=0.1)
normalize(r(3, 17))
normalize(r(5, 3), 3.0, 0)
cosine_similarity(r(3, 17), u(3, 17))
pairwise_distance(r(3, 17), u(3, 17), 1.0)
pad(image, (1, 2, 0, 3), "reflect")
pad(image, (3, 0, 2, 1), "circular")
"""

CONVOLUTIONS = """
conv2d(image, r(5, 6, 3, 3), r(5), padding=1)
conv2d(image, r(5, 6, 1, 1), stride=2, padding="valid")
conv2d(image, r(4, 3, 2, 3), stride=(2, 3), padding=(0, 4), dilation=(3, 1), groups=2)
conv2d(image, r(12, 1, 2, 4), padding="same", dilation=(3, 1), groups=6)
conv2d(image[0], r(2, 6, 7, 9))
conv1d(r(2, 4, 19), r(6, 2, 3), r(6), stride=2, padding=3, dilation=2, groups=2)
conv_transpose2d(image, r(6, 2, 3, 3), r(2), stride=2, padding=1, output_padding=1)
conv_transpose2d(image[0], r(6, 2, 2, 3), r(6), (3, 1), (0, 2), (2, 1), 3, (1, 2))
conv_transpose1d(r(2, 4, 7), r(4, 3, 4), stride=3, padding=2, dilation=2, groups=2)
conv3d(r(2, 4, 3, 5, 4), r(6, 2, 2, 3, 2), r(6), (1, 2, 1), (1, 0, 2), (1, 1, 2), 2)
conv_transpose3d(r(2, 2, 3, 2), r(2, 3, 2, 3, 2), r(3), (2, 1, 3), (0, 1, 1), (1, 0, 2))
"""

POOLS = """
max_pool2d(image, 2)
max_pool2d(image[0], (3, 2), (2, 3), 1, (2, 1), True)
max_pool1d(r(2, 3, 18), 3, stride=2, padding=1, ceil_mode=True)
avg_pool2d(image, (2, 3))
avg_pool2d(image, 3, 3, 1, ceil_mode=True)
avg_pool2d(image, 4, (2, 3), (2, 1), True, False)
avg_pool2d(image, 2, divisor_override=3)
avg_pool1d(r(3, 5), 2, padding=1, ceil_mode=True)
adaptive_avg_pool2d(image, 1)
adaptive_avg_pool2d(image, (5, 11))
adaptive_max_pool2d(image, (None, 4))
adaptive_max_pool1d(r(3, 12), 4)
adaptive_avg_pool1d(r(2, 3, 17), 5)
max_pool3d(r(2, 5, 4, 7), (2, 3, 2), 2, (1, 1, 0), ceil_mode=True)
max_pool2d(n(3, 2, 5, 7), 3, 2, 1, (1, 2), True, True)[1]
max_pool2d(image, (3, 2), 2, [(2, 0), (0, 1)])
avg_pool3d(r(2, 5, 4, 7), (2, 3, 2), 2, 1, count_include_pad=False)
avg_pool2d(image, 3, 2, [(0, 2), (2, 1)], True, dilation=(1, 2))
avg_pool2d(image, 3, 2, [(0, 2), (3, 1)], True, False, dilation=2)
adaptive_max_pool3d(n(4, 2, 5, 4, 7), (2, 2, 3), True)[1]
adaptive_avg_pool3d(r(2, 5, 4, 7), (3, 2, None))
"""

RESAMPLING = """
interpolate(image, scale_factor=(2, 3))
interpolate(image, (10, 4))
interpolate(n(99, 1, 2, 26), 22)
interpolate(image, (3, 13), mode="nearest-exact")
interpolate(image, scale_factor=(1.7, 0.6), mode="bilinear")
interpolate(image, scale_factor=1.7, mode="bilinear", recompute_scale_factor=True)
interpolate(r(1, 2, 3, 4, 5), (5, 1, 7), mode="trilinear", align_corners=True)
interpolate(image, (11, 4), mode="bicubic")
interpolate(image, (2, 13), mode="bilinear", antialias=True)
interpolate(image, scale_factor=0.45, mode="bicubic", antialias=True)
interpolate(image, (3, 4), mode="area")
interpolate(x, 12, axes=0, coordinates="asymmetric", rounding="round_prefer_ceil")
interpolate(x, 11, axes=0, coordinates="align_corners", rounding="round_prefer_floor")
interpolate(x, (18, 5), axes=(0, 1), coordinates="half_pixel", rounding="ceil")
interpolate(x, (18, 74), axes=(0, 1), coordinates="half_pixel", rounding="round_prefer_floor")
interpolate(x, 4, axes=0, coordinates="tf_half_pixel_for_nn")
interpolate(image, None, 0.7, "linear", axes=(3, 1), coordinates="half_pixel_symmetric")
interpolate(image, (1, 5), mode="cubic", coordinates="pytorch_half_pixel", cubic_coefficient=-0.5)
interpolate(image, 12, mode="cubic", exclude_outside=True)
interpolate(image, 3, mode="linear", antialias=True, exclude_outside=False)
interpolate(x, 5, None, "linear", axes=1, coordinates="tf_crop_and_resize", roi=[(0.375, 1.3125)])
interpolate(image, (1, 4), coordinates="tf_crop_and_resize", roi=[(0, 0.5), (0.25, 1)])
grid_sample(image, r(2, 3, 5, 2))
grid_sample(image, r(2, 3, 5, 2), "nearest", "reflection")
grid_sample(image, r(2, 3, 5, 2), "bicubic", "reflection", True)
grid_sample(image, r(2, 3, 5, 2), "bicubic", "zeros")
grid_sample(r(1, 2, 3, 1, 5), r(1, 2, 3, 4, 3), "bilinear", "reflection", True)
grid_sample(r(1, 2, 3, 4, 5), r(1, 2, 3, 4, 3), padding_mode="border")
affine_grid(r(2, 2, 3), (2, 1, 3, 5))
affine_grid(r(2, 3, 4), (2, 1, 3, 1, 5), True)
"""

RECURRENT = """
rnn(r(5, 3, 4), r(3, 2), r(2, 4), r(2, 2), r(2), u(2))[0]
rnn(r(5, 4), None, r(2, 4), r(2, 2), nonlinearity="relu", reverse=True)[1]
gru(r(3, 5, 4), r(3, 2), r(6, 4), r(6, 2), r(6), u(6), batch_first=True, lengths=n(6, 3))[0]
gru(r(5, 3, 4), None, r(6, 4), r(6, 2), r(6), u(6), linear_before_reset=False)[1]
lstm(r(5, 7, 4), (r(7, 2), u(7, 2)), r(8, 4), r(8, 2), r(8), reverse=True, lengths=n(6, 7))[0]
lstm(r(5, 7, 4), None, r(12, 4), r(12, 2), weight_hr=r(2, 3), lengths=n(6, 7))[1][1]
lstm(r(5, 4), (None, r(2)), r(8, 4), r(8, 2), peepholes=r(6))[1][0]
lstm(r(2, 4), None, r(8, 4), r(8, 2), input_forget=True, activations=[abs, functions.relu, abs])[0]
"""

ATTENTION = """
scaled_dot_product_attention(q, k, v, is_causal=True)
scaled_dot_product_attention(q, k, v, scale=0.7)
scaled_dot_product_attention(q, k, v, attn_mask=mask)
scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=True)
scaled_dot_product_attention(q, k, v, attn_mask=scores)
scaled_dot_product_attention(q, k[:, :2], v[:, :2], enable_gqa=True, is_causal=True)
scaled_dot_product_attention(q, k[0, 0, :7], v[0, 0, :7], is_causal=True)
scaled_dot_product_attention(q, k[:, :, :0], v[:, :, :0])
scaled_dot_product_attention(q, k, v, is_causal=True, query_offset=16, window=5)
scaled_dot_product_attention(q, k, v, is_causal=True, query_offset=n(16, 2, 1) - 9)
rope(q)
rope(q, 3, base=100.0, interleaved=True)
rope(v, positions=n(9, 2, 1, 35), frequencies=u(2))
"""

LOSSES = """
cross_entropy(x, n(37, 6))
cross_entropy(r(5), n(5))
cross_entropy(r(3, 5, 7), n(5, 3, 7), u(5), ignore_index=2, label_smoothing=0.2)
cross_entropy(r(7, 5), n(2, 7) * -100, reduction="none")
cross_entropy(r(3, 5, 2), u(3, 5, 2), u(5), label_smoothing=0.1)
nll_loss(r(7, 5), n(5, 7), u(5), reduction="sum")
mse_loss(r(3, 7), r(7, 3).T)
binary_cross_entropy(u(3, 7), u(7, 3).T, u(7), reduction="sum")
binary_cross_entropy(certain, u(2), reduction="none")
binary_cross_entropy_with_logits(x, u(6, 37), u(6, 1), pos_weight=u(37))
l1_loss(r(3, 7), u(3, 7), reduction="sum")
huber_loss(r(3, 7), u(3, 7), "none", 0.7)
smooth_l1_loss(r(3, 7), u(3, 7), beta=0.7)
kl_div(r(3, 7), u(3, 7), reduction="none")
poisson_nll_loss(r(3, 7), u(3, 7))
gaussian_nll_loss(r(3, 7), r(7, 3).T, u(3, 7))
soft_margin_loss(r(19), 2 * n(2, 19) - 1)
hinge_embedding_loss(u(19), 2 * n(2, 19) - 1, 0.7)
margin_ranking_loss(r(19), u(19), 2 * n(2, 19) - 1, 0.3)
cosine_embedding_loss(r(19, 5), u(19, 5), 2 * n(2, 19) - 1, 0.1)
triplet_margin_loss(r(7, 5), u(7, 5), r(5, 7).T, 0.5)
"""

GROUPS = {
    name.lower(): globals()[name].split("\n")[1:-1]
    for name in (
        "ACTIVATIONS",
        "LAYERS",
        "CONVOLUTIONS",
        "POOLS",
        "RESAMPLING",
        "RECURRENT",
        "ATTENTION",
        "LOSSES",
    )
}


def evaluate(text, functions, convert):
    """`convert` makes the library's arrays from float64, int64 and bool ones."""

    def generator(*shape):
        return np.random.default_rng([len(text), *shape])

    def normal(*shape):
        return generator(*shape).standard_normal(shape)

    x = 4 * normal(6, 37)
    x[0, :6] = [0, -3, 3, 6, 30, -30]
    mask = normal(19, 35) > 0
    mask[3] = False
    arrays = {"x": x, "image": normal(2, 6, 7, 9), "mask": mask, "certain": np.arange(2.0)}
    arrays |= {"q": normal(2, 4, 19, 8), "k": normal(2, 4, 35, 8), "v": normal(2, 4, 35, 5)}
    arrays["scores"] = np.where(mask, normal(4, 1, 35), -np.inf)
    code = compile(f"functions.{text}", text, "eval")
    names = {name: convert(array) for name, array in arrays.items() if name in code.co_names}
    names["r"] = lambda *shape: convert(normal(*shape))
    names["u"] = lambda *shape: convert(generator(*shape).uniform(0.05, 0.95, shape))
    names["n"] = lambda count, *shape: convert(
        np.asarray(generator(*shape).integers(0, count, shape))
    )
    return eval(code, {"functions": functions, **names})
