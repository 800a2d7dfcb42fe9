"""Networks whose weights get packed and whose images get their channels last, against float64."""

import sys
from pathlib import Path

import numpy as np
from support import assert_matches, normal

import quorem as qm

sys.path.append(str(Path(__file__).parents[1] / "nn"))
import plain_nn


def weights_of(*shapes, dtype=np.float32):
    """Scaled so that each layer keeps the size of its input."""
    return [
        (normal(*shape, seed=k) / np.sqrt(np.prod(shape[1:]))).astype(dtype)
        for k, shape in enumerate(shapes)
    ]


def residual(nn, xp, x, first, bias, second, third, skip):
    x = nn.relu(nn.conv2d(x, first, bias, padding=1))
    x = nn.relu(nn.conv2d(x, second, padding=1) + x)
    return nn.conv2d(x, third, stride=2, padding=1) + nn.conv2d(x, skip, stride=2)


def inverted(nn, xp, x, stem, expand, depthwise, project, mean, variance):
    x = nn.max_pool2d(nn.conv2d(x, stem, stride=2, padding=3), 3, 2, 1)
    x = nn.relu6(nn.batch_norm(nn.conv2d(x, expand), mean, variance * variance + 0.5))
    for stride in 1, 2:
        x = nn.conv2d(x, depthwise, stride=stride, padding=1, groups=depthwise.shape[0])
    return nn.conv2d(nn.silu(x), project).mean(axis=(2, 3))


def joined(nn, xp, x, first, second, grouped, head):
    x = nn.conv2d(x, first, padding=(1, 0))
    x = xp.concat([x, nn.conv2d(x, second, padding=2, dilation=2)], axis=1)
    x = nn.avg_pool2d(nn.conv2d(nn.group_norm(x, 2), grouped, padding=1, groups=2), 2)
    return x.reshape(x.shape[0], -1)[:, : head.shape[1]] @ head.T


def sequence(nn, xp, x, first, second):
    return nn.conv1d(nn.gelu(nn.conv1d(x, first, padding=1)), second, stride=2, padding=1)


def volume(nn, xp, x, first, second):
    return nn.conv3d(xp.tanh(nn.conv3d(x, first, padding=1)), second)


def dense(nn, xp, x, up, bias, down, narrow):
    hidden = nn.gelu(nn.linear(nn.layer_norm(x, (x.shape[-1],)), up, bias))
    return (x + nn.linear(hidden, down)) @ narrow.T


def heads(nn, xp, x, weight):
    split = xp.permute_dims((x @ weight.T).reshape(x.shape[0], -1, 3, 40), (0, 2, 1, 3))
    return split + split * split.sum(axis=-1, keepdims=True)


def single(nn, xp, x, weight):
    return nn.conv2d(x, weight, padding=1)


def _residual(width):
    return (width, 5, 3, 3), (width,), (width, width, 3, 3), (137, width, 3, 3), (137, width, 1, 1)


#: The network, its input's shape, and its weights' shapes.
CASES = {
    "even": (residual, (1, 5, 44, 36), _residual(48)),
    "odd": (residual, (2, 5, 45, 19), _residual(53)),
    "many small images": (residual, (37, 5, 5, 6), _residual(64)),
    "one small image": (residual, (1, 5, 7, 7), _residual(130)),
    "inverted": (
        inverted,
        (2, 3, 67, 75),
        [(21, 3, 7, 7), (75, 21, 1, 1), (75, 1, 3, 3), (13, 75, 1, 1), (75,), (75,)],
    ),
    "joined": (
        joined,
        (3, 4, 13, 22),
        [(18, 4, 3, 3), (26, 18, 3, 3), (38, 22, 3, 3), (33, 2077)],
    ),
    "sequence": (sequence, (2, 7, 211), [(35, 7, 3), (19, 35, 3)]),
    "volume": (volume, (1, 3, 5, 12, 9), [(40, 3, 3, 3, 3), (41, 40, 3, 3, 3)]),
    "dense": (dense, (3, 29, 277), [(1099, 277), (1099,), (277, 1099), (9, 277)]),
    "heads": (heads, (2, 23, 101), [(120, 101)]),
    "single": (single, (2, 50, 31, 30), [(70, 50, 3, 3)]),
}


def check(name, dtype=np.float32, tolerance=4e-6):
    network, shape, shapes = CASES[name]
    x, weights = normal(*shape, dtype=dtype), weights_of(*shapes, dtype=dtype)
    wide = (array.astype(np.float64) for array in (x, *weights))
    expected = network(plain_nn, np, *wide).astype(dtype)
    given, tensors = qm.asarray(x), [qm.asarray(weight) for weight in weights]

    def captured(x):
        return network(qm.nn, qm, x, *tensors)

    any_batch = qm.jit(captured, shapes=[(qm.Dim("batch", 1, 64), *shape[1:])])
    ways = {"read": captured, "captured": qm.jit(captured), "any batch": any_batch}
    for way, function in ways.items():
        assert_matches(function(given), expected, f"{name}, {way}", tolerance=tolerance)


if __name__ == "__main__":
    for name in CASES:
        check(name)
    print(len(CASES), "networks match")
