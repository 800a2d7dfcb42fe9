"""Trains a small convolutional network on the 8×8 digits that come with scikit-learn."""

import argparse
import math
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from tqdm import trange

import quorem as qm
from quorem import Tensor, nn, random

Params = dict[str, tuple[Tensor, Tensor]]

BATCH = 64
HELD_OUT = 360
OPTIMIZER = nn.AdamW(lr=1e-2)


def initialize(key: Tensor) -> Params:
    """A weight and a bias for each layer."""
    shapes = {"first": (16, 1, 3, 3), "second": (32, 16, 3, 3), "last": (10, 32 * 4 * 4)}
    return {
        name: (random.normal(key, shape) / math.sqrt(math.prod(shape[1:])), qm.zeros(shape[0]))
        for (name, shape), key in zip(shapes.items(), random.split(key, 3), strict=True)
    }


def predict(params: Params, images: Tensor, dropout_key: Tensor | None = None) -> Tensor:
    x = nn.relu(nn.conv2d(images, *params["first"], padding="same"))
    x = nn.relu(nn.conv2d(x, *params["second"], padding="same"))
    x = nn.max_pool2d(x, 2).reshape(len(images), -1)
    x = nn.dropout(x, 0.3, training=dropout_key is not None, key=dropout_key)
    return nn.linear(x, *params["last"])


@qm.jit(donate_argnums=(0, 1))
def step(
    params: Params, state: dict[str, Any], images: Tensor, labels: Tensor, key: Tensor, lr: Tensor
) -> tuple[Params, dict[str, Any], Tensor]:
    """Draws a batch, differentiates the loss and updates the parameters, all in one plan."""
    batch_key, dropout_key = random.split(key)
    batch = random.integers(batch_key, BATCH, 0, len(images))

    def loss(params: Params) -> Tensor:
        return nn.cross_entropy(predict(params, images[batch], dropout_key), labels[batch])

    value, grads = qm.value_and_grad(loss)(params)
    return *OPTIMIZER.update(params, grads, state, lr), value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    order_key, params_key, steps_key = random.split(random.key(options.seed), 3)

    pixels, digits = load_digits(return_X_y=True)
    order = random.permutation(order_key, len(digits))
    images = qm.asarray((pixels / 16).astype(np.float32)).reshape(-1, 1, 8, 8)[order]
    labels = qm.asarray(digits)[order]
    training = images[HELD_OUT:].realize(), labels[HELD_OUT:].realize()

    params = initialize(params_key)
    state = OPTIMIZER.init(params)
    for number in (bar := trange(options.steps)):
        lr = qm.asarray(OPTIMIZER.lr * (1 - number / options.steps))
        params, state, loss = step(params, state, *training, random.fold_in(steps_key, number), lr)
        bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)

    is_right = predict(params, images[:HELD_OUT]).argmax(1) == labels[:HELD_OUT]
    print(f"Held-out accuracy: {is_right.mean().item():.1%} of {HELD_OUT} images")


if __name__ == "__main__":
    main()
