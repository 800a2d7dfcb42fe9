"""Trains a small transformer to predict the next character of a text, and lets it write some."""

import argparse
import math
from pathlib import Path
from typing import Any

from tqdm import trange

import quorem as qm
from quorem import Tensor, nn, random

Params = dict[str, Tensor]

BATCH, CONTEXT, WIDTH, HEADS, LAYERS = 16, 64, 128, 4, 2
OPTIMIZER = nn.AdamW(lr=5e-3, weight_decay=0.1)


def initialize(key: Tensor, characters: int) -> Params:
    shapes = {"embedding": (characters, WIDTH), "output": (characters, WIDTH)}
    norms = ["output_norm"]
    for layer in range(LAYERS):
        shapes[f"{layer}.qkv"], shapes[f"{layer}.mix"] = (3 * WIDTH, WIDTH), (WIDTH, WIDTH)
        shapes[f"{layer}.up"], shapes[f"{layer}.down"] = (4 * WIDTH, WIDTH), (WIDTH, 4 * WIDTH)
        norms += [f"{layer}.attention_norm", f"{layer}.mlp_norm"]
    return {name: qm.ones(WIDTH) for name in norms} | {
        name: random.normal(key, shape) / math.sqrt(4 * shape[1])
        for (name, shape), key in zip(shapes.items(), random.split(key, len(shapes)), strict=True)
    }


def predict(params: Params, tokens: Tensor) -> Tensor:
    """For (batch, time) tokens, the logits of the one after each."""
    batch, time = tokens.shape
    x = nn.embedding(tokens, params["embedding"])
    for layer in range(LAYERS):
        y = nn.rms_norm(x, WIDTH, params[f"{layer}.attention_norm"])
        y = nn.linear(y, params[f"{layer}.qkv"]).reshape(batch, time, 3, HEADS, -1)
        query, key, value = y.permute(2, 0, 3, 1, 4)
        y = nn.scaled_dot_product_attention(nn.rope(query), nn.rope(key), value, is_causal=True)
        x = x + nn.linear(y.transpose(1, 2).reshape(x.shape), params[f"{layer}.mix"])
        y = nn.rms_norm(x, WIDTH, params[f"{layer}.mlp_norm"])
        y = nn.gelu(nn.linear(y, params[f"{layer}.up"]), approximate="tanh")
        x = x + nn.linear(y, params[f"{layer}.down"])
    return nn.linear(nn.rms_norm(x, WIDTH, params["output_norm"]), params["output"])


def loss(params: Params, text: Tensor, key: Tensor) -> Tensor:
    """Over a batch of passages from anywhere in the text."""
    starts = random.integers(key, (BATCH, 1), 0, len(text) - CONTEXT)
    passages = text[starts + qm.arange(CONTEXT + 1)]
    logits = predict(params, passages[:, :-1])
    return nn.cross_entropy(logits.reshape(BATCH * CONTEXT, -1), passages[:, 1:].reshape(-1))


@qm.jit(donate_argnums=(0, 1))
def step(
    params: Params, state: dict[str, Any], text: Tensor, key: Tensor, lr: Tensor
) -> tuple[Params, dict[str, Any], Tensor]:
    value, grads = qm.value_and_grad(loss)(params, text, key)
    return *OPTIMIZER.update(params, grads, state, lr), value


@qm.jit
def continued(params: Params, passage: Tensor, key: Tensor) -> Tensor:
    """The passage, moved on by one character that the model draws."""
    drawn = random.categorical(key, predict(params, passage[None])[:, -1] / 0.7)
    return qm.concat([passage[1:], drawn])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    manual = sorted((Path(__file__).parents[1] / "docs").glob("*.md"))
    parser.add_argument("files", nargs="*", type=Path, default=manual, help="default: the manual")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", type=int, default=400, metavar="CHARACTERS")
    options = parser.parse_args()
    try:
        characters = "".join(file.read_text("utf-8") for file in options.files)
    except (OSError, UnicodeError) as error:
        parser.error(f"the text must be readable UTF-8: {error}")
    if len(characters) <= CONTEXT:
        parser.error(f"the text must be longer than {CONTEXT} characters")
    alphabet = sorted(set(characters))
    numbers = {character: number for number, character in enumerate(alphabet)}
    text = qm.asarray([numbers[character] for character in characters])

    params_key, steps_key, writing_key = random.split(random.key(options.seed), 3)
    params = initialize(params_key, len(alphabet))
    state = OPTIMIZER.init(params)
    for number in (bar := trange(options.steps)):
        lr = qm.asarray(OPTIMIZER.lr * min((number + 1) / 20, 1 - number / options.steps))
        params, state, value = step(params, state, text, random.fold_in(steps_key, number), lr)
        bar.set_postfix(loss=f"{value.item():.3f}", refresh=False)

    passage = text[:CONTEXT]
    for number in range(options.write):
        passage = continued(params, passage, random.fold_in(writing_key, number))
        print(alphabet[passage.tolist()[-1]], end="", flush=True)
    print()


if __name__ == "__main__":
    main()
