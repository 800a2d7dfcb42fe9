"""Recurrent layers."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import quorem as qm
from quorem import FormatError, Tensor, nn
from quorem.onnx._operators.activations import (
    elu,
    hard_sigmoid,
    leaky_relu,
    relu,
    sigmoid,
    softplus,
    softsign,
    thresholded_relu,
)
from quorem.onnx._operators.table import Floats, choice, operator

_Activation = Callable[[Tensor], Tensor]


def _affine(x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return alpha * x + beta


def _scaled_tanh(x: Tensor, *, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return alpha * qm.tanh(beta * x)


_ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "affine": _affine,
    "elu": elu,
    "hardsigmoid": hard_sigmoid,
    "leakyrelu": leaky_relu,
    "relu": relu,
    "scaledtanh": _scaled_tanh,
    "sigmoid": sigmoid,
    "softplus": softplus,
    "softsign": softsign,
    "tanh": qm.tanh,
    "thresholdedrelu": thresholded_relu,
}


def _activations(names: list[str], alphas: Floats, betas: Floats) -> Iterator[_Activation]:
    """Each takes the next alpha and the next beta, if it has such a parameter."""
    left = {"alpha": list(alphas), "beta": list(betas)}
    for name in names:
        function = choice("an activation", name.lower(), _ACTIVATIONS)
        takes = inspect.signature(function).parameters
        options = {key: values.pop(0) for key, values in left.items() if key in takes and values}
        yield functools.partial(function, **options)


def _clipped(function: _Activation, limit: float | None) -> _Activation:
    return function if limit is None else lambda x: function(qm.clip(x, -limit, limit))


def _in_order(x: Tensor, order: tuple[int, ...]) -> Tensor:
    """Rearranges the gates, which are equal parts of the first axis."""
    gates = qm.split(x, len(order))
    return qm.concat([gates[k] for k in order])


def _rnn(x: Tensor, states: Any, weights: Any, chosen: Any, **options: Any) -> Any:
    y, h = nn.rnn(x, states[0], *weights, nonlinearity=chosen[0], **options)
    return y, h


def _gru(x: Tensor, states: Any, weights: Any, chosen: Any, **options: Any) -> Any:
    y, h = nn.gru(x, states[0], *weights, activations=chosen, **options)
    return y, h


def _lstm(x: Tensor, states: Any, weights: Any, chosen: Any, **options: Any) -> Any:
    y, (h, c) = nn.lstm(x, tuple(states), *weights, activations=chosen, **options)
    return y, h, c


def _add_layer(title: str, layer: Any, order: tuple[int, ...], usual: list[str]) -> None:
    """`order` gives PyTorch's gates as positions among ONNX's."""

    @operator(title)
    def run(
        x: Tensor,
        w: Tensor,
        r: Tensor,
        b: Tensor | None = None,
        lengths: Tensor | None = None,
        initial_h: Tensor | None = None,
        initial_c: Tensor | None = None,
        peepholes: Tensor | None = None,
        *,
        activation_alpha: Floats | None = None,
        activation_beta: Floats | None = None,
        activations: list[str] | None = None,
        clip: float | None = None,
        direction: str = "forward",
        hidden_size: int = 0,
        input_forget: int = 0,
        layout: int = 0,
        linear_before_reset: int = 0,
    ) -> tuple[Tensor, ...]:
        ways = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
        reverses = choice("direction", direction, ways)
        names = activations or usual * len(reverses)
        if len(names) < len(usual) * len(reverses):
            raise FormatError(f"a {direction} {title} needs more activations than {names}")
        found = _activations(names, activation_alpha or [], activation_beta or [])
        results = []
        for k, reverse in enumerate(reverses):
            options: dict[str, Any] = {"reverse": reverse, "lengths": lengths}
            if title == "GRU":
                options["linear_before_reset"] = bool(linear_before_reset)
            if title == "LSTM":
                options["input_forget"] = bool(input_forget)
                if peepholes is not None:
                    options["peepholes"] = _in_order(peepholes[k], (0, 2, 1))
            weights = [w[k], r[k], *([] if b is None else qm.split(b[k], 2))]
            states = [
                s if s is None else s[:, k] if layout else s[k] for s in (initial_h, initial_c)
            ]
            # The third activation is of the cell's state, which is not clipped.
            chosen = tuple(
                _clipped(next(found), clip if n < 2 else None) for n in range(len(usual))
            )
            weights = [_in_order(each, order) for each in weights]
            results.append(layer(x, states, weights, chosen, batch_first=bool(layout), **options))
        outputs, *finals = zip(*results, strict=True)
        return qm.stack(outputs, 1 + layout), *(qm.stack(each, layout) for each in finals)


_add_layer("RNN", _rnn, (0,), ["Tanh"])
_add_layer("GRU", _gru, (1, 0, 2), ["Sigmoid", "Tanh"])
_add_layer("LSTM", _lstm, (0, 2, 3, 1), ["Sigmoid", "Tanh", "Tanh"])
