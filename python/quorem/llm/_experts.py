"""A mixture of experts: each token goes through the few feed-forward blocks that a router picks."""

from collections.abc import Callable

import quorem as qm
from quorem import Tensor, nn
from quorem.llm._weights import Weights

_Activation = Callable[[Tensor], Tensor]


def _feed_forward(x: Tensor, experts: Tensor, weights: Weights, activation: _Activation) -> Tensor:
    """`x` is (..., rows, d_model), and `experts` (...) says which expert takes those rows."""

    def linear(x: Tensor, *names: str) -> list[Tensor]:
        stacks = [weights[f"ffn_{name}_exps.weight"] for name in names]
        rounded = qm.quantize(x, "Q8_0") if any(stack.format for stack in stacks) else x
        return [
            (rounded if stack.format else x) @ stack.unnamed()[experts].astype(qm.float32).mT
            for stack in stacks
        ]

    gate, up = linear(x, "gate", "up")
    return linear(activation(gate) * up, "down")[0]


def _in_tiles(
    x: Tensor, chosen: Tensor, tile: int, weights: Weights, activation: _Activation
) -> Tensor:
    """Groups the tokens by expert, in tiles, so that one read of an expert serves a whole tile.

    This is a counting sort, with each expert's tokens padded to whole tiles, as in MegaBlocks.
    """
    experts, active = weights["ffn_gate_inp.weight"].shape[0], chosen.shape[1]
    pairs, device = chosen.shape[0] * active, x.device
    chosen = chosen.reshape(pairs)
    is_chosen = (chosen[:, None] == qm.arange(experts, device=device)).astype(qm.int32)
    ranks = qm.take_along_axis(qm.cumulative_sum(is_chosen, 0), chosen[:, None], 1)[:, 0] - 1
    needed = (is_chosen.sum(0) + (tile - 1)) // tile
    ends = qm.cumulative_sum(needed)
    rows = (ends - needed)[chosen] * tile + ranks

    tiles = min(pairs, (pairs + experts * (tile - 1)) // tile)
    owners = (ends[:-1] <= qm.arange(tiles, device=device)[:, None]).sum(1)
    tokens = qm.zeros(tiles * tile, dtype=qm.int64, device=device)
    tokens[rows] = qm.arange(pairs, device=device) // active
    results = _feed_forward(x[tokens.reshape(tiles, tile)], owners, weights, activation)
    return results[rows // tile, rows % tile].reshape(x.shape[0], active, x.shape[1])


def mix(
    x: Tensor,
    router_logits: Tensor,
    weights: Weights,
    *,
    activation: _Activation,
    active: int,
    normalises: bool,
    tile: int,
) -> Tensor:
    """With a `tile` above 1, that many tokens go through an expert together.

    On the CPU, a quantised product needs no tiles: it groups the tokens by expert itself.
    """
    x = x.unnamed()
    shares, chosen = qm.topk(nn.softmax(router_logits.unnamed()), active)
    if normalises:
        shares = shares / shares.sum(-1, keepdims=True)
    is_quantised = all(each.format for name, each in weights.items() if "_exps." in name)
    if tile > 1 and not (is_quantised and x.device == "cpu"):
        results = _in_tiles(x, chosen, tile, weights, activation)
    else:
        results = _feed_forward(x[:, None, None], chosen, weights, activation)[:, :, 0]
    return (results * shares[:, :, None]).sum(1)
