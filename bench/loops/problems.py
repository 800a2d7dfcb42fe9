"""The problems' sizes and inputs, and what each row computes of its program."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bench.loops import programs
from bench.workloads import Array, Workload

LETTERS = 4


@dataclass(frozen=True)
class Problem(Workload):
    program: Callable[..., Any] = field(kw_only=True)
    #: Turns standard normal inputs into the problem's.
    adjust: Callable[..., list[Array]] = lambda *inputs: list(inputs)
    #: Nothing, `gradient` by all the inputs, `tangent` by the first, or `per_sample` gradients by
    #: all but the last two, which are batches.
    derivative: str = ""

    def inputs(self) -> list[Array]:
        return self.adjust(*super().inputs())

    def function(self, lib: Any) -> Callable[..., list[Any]]:
        program = partial(getattr(lib, self.name, self.program), lib, **self.options())

        def gradient(*inputs: Any) -> list[Any]:
            return list(lib.grad(program, tuple(range(len(inputs))))(*inputs))

        def tangent(first: Any, *rest: Any) -> list[Any]:
            return list(lib.jvp(lambda x: program(x, *rest), (first,), (lib.xp.ones_like(first),)))

        def per_sample(*inputs: Any) -> list[Any]:
            count = len(inputs) - 2
            each = lib.grad(program, tuple(range(count)))
            return list(lib.vmap(each, (None,) * count + (0, 0))(*inputs))

        derivatives = {each.__name__: each for each in (gradient, tangent, per_sample)}
        return derivatives.get(self.derivative, lambda *inputs: [program(*inputs)])


def _scaled(*inputs: Array, weights: int) -> list[Array]:
    return [x / x.dtype.type(len(x) ** 0.5) if k < weights else x for k, x in enumerate(inputs)]


def _lstm(name: str, derivative: str) -> Problem:
    return Problem(
        name,
        {"steps": 512, "batch": 16, "inputs": 64, "width": 128},
        lambda t, b, d, h: [(d, 4 * h), (h, 4 * h), (4 * h,), (t, b, d)],
        multiply_adds=lambda t, b, d, h: t * b * (d + h) * 4 * h * (3 if derivative else 1),
        program=programs.lstm_loss,
        adjust=partial(_scaled, weights=3),
        derivative=derivative,
    )


def _state_space(name: str, derivative: str) -> Problem:
    return Problem(
        name,
        {"steps": 512, "batch": 4, "width": 256, "state": 16},
        lambda t, b, d, n: [(d, n), (t, b, d), (t, b, n), (t, b, n), (t, b, d)],
        program=programs.state_space_loss,
        adjust=lambda a, delta, *rest: [-np.exp(a), np.abs(delta) / 10, *rest],
        derivative=derivative,
    )


def _ode(name: str, derivative: str) -> Problem:
    return Problem(
        name,
        {"time": 100},
        lambda _: [(), (2,)],
        keywords=("time",),
        dtype=np.float64,
        program=programs.ode,
        adjust=lambda *_: [np.array(2.0), np.array([2.0, 0.0])],
        derivative=derivative,
    )


PROBLEMS = {
    problem.name: problem
    for problem in [
        _lstm("lstm", ""),
        _lstm("lstm_grad", "gradient"),
        _state_space("ssm", ""),
        _state_space("ssm_grad", "gradient"),
        Problem(
            "pde",
            {"steps": 10_000, "cells": 256},
            lambda _, cells: [(cells,)],
            keywords=("steps",),
            program=programs.burgers,
            adjust=lambda u: [np.sin(np.linspace(0, 2 * np.pi, len(u), dtype=u.dtype)) + u / 10],
        ),
        _ode("ode", ""),
        _ode("ode_jvp", "tangent"),
        Problem(
            "viterbi",
            {"steps": 2000, "states": 64},
            lambda t, s: [(s, s), (t, s)],
            exact=True,
            program=programs.viterbi,
            # Multiples of 1/64 add exactly, so that every engine must find the same path.
            adjust=lambda *inputs: [np.round(64 * x) / 64 for x in inputs],
        ),
        Problem(
            "edit_distance",
            {"rows": 1000, "columns": 1000},
            lambda rows, columns: [(rows,), (columns,)],
            exact=True,
            program=programs.edit_distance,
            adjust=lambda *words: [(1000 * x).astype(np.int32) % LETTERS for x in words],
        ),
        Problem(
            "per_sample",
            {"batch": 128, "inputs": 64, "width": 128, "outputs": 10},
            lambda b, d, h, o: [(d, h), (h, h), (h, o), (b, d), (b, o)],
            program=programs.mlp_loss,
            adjust=partial(_scaled, weights=3),
            derivative="per_sample",
        ),
    ]
}
