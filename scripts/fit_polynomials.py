"""Writes polynomials.h, the minimax polynomials behind the math functions.

Run it with mpmath installed, then format the header with clang-format.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp

mp.mp.dps = 50
Function = Callable[[mp.mpf], mp.mpf]
OUTPUT = Path(__file__).parents[1] / "codegen/math/transcendental/polynomials.h"
SAMPLES = 400
ROUNDS = 7
HEADER = """#pragma once

#include <array>

// Written by scripts/fit_polynomials.py. Coefficients go from the constant term up, and each
// table gives the largest relative error that it brings to its function.

namespace quorem::codegen::polynomials {{

{tables}
}}  // namespace quorem::codegen::polynomials
"""


@dataclass(frozen=True)
class Fit:
    """A polynomial `p` near `target`, where an error in it is `weight` times that in the result."""

    name: str
    meaning: str
    target: Function
    weight: Function
    lower: mp.mpf
    upper: mp.mpf
    terms: int
    bits: int


def remez(fit: Fit, start: list[mp.mpf], fixed: int) -> tuple[mp.mpf, list[mp.mpf]]:
    """Improves on `start` after its first `fixed` coefficients. Gives the largest error too."""
    middle, radius = (fit.lower + fit.upper) / 2, (fit.upper - fit.lower) / 2
    grid = [middle - radius * mp.cospi((k + 0.5) / SAMPLES) for k in range(SAMPLES)]
    # Dividing out the fixed terms leaves a free polynomial, whose error alternates in sign.
    known, free = start[:fixed], fit.terms - fixed
    targets = [(fit.target(x) - mp.polyval(known[::-1], x)) / x**fixed for x in grid]
    weights = [abs(fit.weight(x) * x**fixed) for x in grid]

    def errors_of(coefficients: list[mp.mpf]) -> list[mp.mpf]:
        return [
            (mp.polyval(coefficients[::-1], x) - target) * weight
            for x, target, weight in zip(grid, targets, weights, strict=True)
        ]

    candidates = [(max(map(abs, errors_of(start[fixed:]))), start)]
    nodes = [round((k + 0.4) * SAMPLES / (free + 1)) for k in range(free + 1)]
    for _ in range(ROUNDS):
        if len(nodes) <= free:
            break
        rows = [
            [grid[node] ** power for power in range(free)] + [(-1) ** k / weights[node]]
            for k, node in enumerate(nodes)
        ]
        solution = list(mp.lu_solve(rows, [targets[node] for node in nodes]))[:free]
        errors = errors_of(solution)
        candidates.append((max(map(abs, errors)), known + solution))
        nodes = peaks(errors, free + 1)
    return min(candidates)


def peaks(errors: list[mp.mpf], count: int) -> list[int]:
    """Where the error is largest within each of `count` runs of one sign."""
    found = [0]
    for k, error in enumerate(errors):
        if (error > 0) != (errors[found[-1]] > 0):
            found.append(k)
        elif abs(error) > abs(errors[found[-1]]):
            found[-1] = k
    while len(found) > count:
        found.pop(0 if abs(errors[found[0]]) < abs(errors[found[-1]]) else -1)
    return found


def table(fit: Fit) -> str:
    """Rounds one coefficient at a time, so that the later ones make up for it."""
    error, coefficients = remez(fit, [mp.mpf(0)] * fit.terms, 0)
    for k in range(fit.terms):
        with mp.workprec(24 if fit.bits == 32 else 53):
            coefficients[k] = +coefficients[k]
        error, coefficients = remez(fit, coefficients, k + 1)
    values = ", ".join(repr(float(value)) for value in coefficients)
    return (
        f"/// {fit.meaning}, to {mp.nstr(error, 2)}.\n"
        f"inline constexpr std::array k{fit.name}{fit.bits}{{{values}}};\n"
    )


def fits(bits: int) -> list[Fit]:
    """Every polynomial for one float type."""

    def pick(single: int, double: int) -> int:
        return single if bits == 32 else double

    def of_root(function: Function) -> Function:
        return lambda square: function(mp.sqrt(square))

    reduced = mp.log(2) / 2 * 1.001
    ratio = (3 - 2 * mp.sqrt(2)) ** 2 * 1.001
    return [
        Fit("Exp", "exp(r) = 1 + r*p(r) for |r| <= log(2)/2",
            lambda r: mp.expm1(r) / r, lambda r: r / mp.exp(r),
            -reduced, reduced, pick(5, 11), bits),
        Fit("ExpMinusOne", "expm1(r) = r + r^2*p(r) for |r| <= log(2)/2",
            lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.expm1(r),
            -reduced, reduced, pick(5, 11), bits),
        Fit("Log", "2*atanh(s) = 2*s + s^3*p(s^2) for |s| <= 3 - sqrt(8)",
            of_root(lambda s: 2 * (mp.atanh(s) - s) / s**3), lambda z: z / 2,
            0, ratio, pick(3, 7), bits),
        Fit("LongLog", "2*atanh(s) = 2*s + 2/3*s^3 + s^5*p(s^2) for |s| <= 3 - sqrt(8)",
            of_root(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5), lambda z: z**2 / 2,
            0, ratio, pick(3, 7), bits),
        Fit("Sin", "sin(r) = r + r^3*p(r^2) for |r| <= pi/2",
            of_root(lambda r: (mp.sin(r) - r) / r**3), of_root(lambda r: r**3 / mp.sin(r)),
            0, (mp.pi / 2 * 1.01) ** 2, pick(4, 8), bits),
        Fit("Tan", "tan(r) = r + r^3*p(r^2) for |r| <= pi/4",
            of_root(lambda r: (mp.tan(r) - r) / r**3), of_root(lambda r: r**3 / mp.tan(r)),
            0, (mp.pi / 4 * 1.01) ** 2, pick(7, 15), bits),
        Fit("Asin", "asin(x) = x + x^3*p(x^2) for |x| <= 1/2",
            of_root(lambda x: (mp.asin(x) - x) / x**3), of_root(lambda x: x**3 / mp.asin(x)),
            0, mp.mpf(1) / 4, pick(5, 12), bits),
        Fit("Atan", "atan(x) = x + x^3*p(x^2) for |x| <= 1",
            of_root(lambda x: (mp.atan(x) - x) / x**3), of_root(lambda x: x**3 / mp.atan(x)),
            0, 1, pick(8, 20), bits),
        Fit("Sinh", "sinh(x) = x + x^3*p(x^2) for |x| <= 1",
            of_root(lambda x: (mp.sinh(x) - x) / x**3), of_root(lambda x: x**3 / mp.sinh(x)),
            0, 1, pick(4, 7), bits),
        Fit("Erf", "erf(x) = x + x*p(x^2) for |x| <= 1",
            of_root(lambda x: mp.erf(x) / x - 1), of_root(lambda x: x / mp.erf(x)),
            0, 1, pick(6, 12), bits),
        Fit("ErfTail", f"erf(1 + t) = 1 - exp(p(t)) for 0 <= t <= {pick(3, 5)}",
            lambda t: mp.log(mp.erfc(1 + t)), lambda t: mp.erfc(1 + t) / mp.erf(1 + t),
            0, pick(3, 5), pick(7, 18), bits),
    ]  # fmt: skip


if __name__ == "__main__":
    tables = "\n".join(table(fit) for bits in (32, 64) for fit in fits(bits))
    OUTPUT.write_text(HEADER.format(tables=tables))
