import re
from pathlib import Path

import numpy as np
import pytest
from index_chains import check, follow, read_corpus

import quorem as qm
from quorem import symbolic


def test_the_corpus_is_right_and_costs_what_the_manual_says():
    totals = np.zeros(2, int)
    peer_totals = np.zeros(2, int)
    for family, peer, shape, steps in read_corpus():
        view, source, truth = follow(shape, steps)
        cost = check(qm.index_map(view, source), truth)
        assert cost[0] <= (0 if family == "roundtrip" else peer[0]), (shape, steps)
        totals += cost
        peer_totals += peer
    manual = (Path(__file__).parents[3] / "docs/simplifier.md").read_text()
    for name, (divisions, operators) in (("Quorem", totals), ("tinygrad", peer_totals)):
        assert re.search(rf"\| {name}[^|]*\| {divisions:,} \| {operators:,} \|", manual), totals


def test_every_step_for_the_corpus_is_proven():
    with symbolic.verify(timeout=20) as report:
        for _, _, shape, steps in read_corpus():
            qm.index_map(*follow(shape, steps)[:2])
    assert report.unchecked == []
    assert report.proven > 3000


def morton(bits):
    order = [axis for bit in range(bits) for axis in (bit, bits + bit)]
    return [("reshape", [2] * 2 * bits), ("permute", order), ("reshape", [4**bits])]


def inverse_morton(bits):
    order = [*range(0, 2 * bits, 2), *range(1, 2 * bits, 2)]
    return [("reshape", [2] * 2 * bits), ("permute", order), ("reshape", [2**bits] * 2)]


def transposed(rows, columns):
    return [("reshape", [rows, columns]), ("permute", [1, 0]), ("reshape", [rows * columns])]


def skew(rows, columns):
    """Shifts each row one further right than the row above."""
    return [
        ("pad", [0, 0, 0, rows]),
        ("reshape", [rows * (columns + rows)]),
        ("shrink", [0, rows * (columns + rows - 1)]),
        ("reshape", [rows, columns + rows - 1]),
    ]


def unskew(rows, columns):
    return [
        ("reshape", [rows * (columns + rows - 1)]),
        ("pad", [0, rows]),
        ("reshape", [rows, columns + rows]),
        ("shrink", [0, rows, 0, columns]),
    ]


def toeplitz(n):
    return [
        ("reshape", [1, 2 * n - 1]),
        ("expand", [n + 1, 2 * n - 1]),
        ("reshape", [(n + 1) * (2 * n - 1)]),
        ("shrink", [0, 2 * n * n]),
        ("reshape", [n, 2 * n]),
        ("shrink", [0, n, 0, n]),
        ("flip", [1]),
    ]


def tiles_with_margin(size, tile):
    count = -(-size // tile)
    return [
        ("pad", [0, count * tile - size] * 2),
        ("reshape", [count, tile, count, tile]),
        ("permute", [0, 2, 1, 3]),
        ("reshape", [count * count, tile * tile]),
    ]


def untiled(size, tile):
    count = -(-size // tile)
    return [
        ("reshape", [count, count, tile, tile]),
        ("permute", [0, 2, 1, 3]),
        ("reshape", [count * tile] * 2),
        ("shrink", [0, size] * 2),
    ]


@pytest.mark.parametrize(
    ("shape", "steps", "divisions"),
    [
        ([16, 16], morton(4), 7),
        ([16, 16], morton(4) + inverse_morton(4), 0),
        ([64], transposed(2, 32) * 6, 0),  # Six perfect shuffles restore 64 cards.
        ([105], transposed(3, 35) + transposed(5, 21), 1),
        ([105], transposed(3, 35) + transposed(5, 21) + transposed(7, 15), 0),
        ([7, 11], skew(7, 11), 0),
        ([7, 11], skew(7, 11) + unskew(7, 11), 0),
        ([25], toeplitz(13), 0),
        ([29, 29], tiles_with_margin(29, 8), 2),
        ([29, 29], tiles_with_margin(29, 8) + untiled(29, 8), 0),
        (
            [6, 35],
            [("flip", [1]), ("reshape", [14, 15]), ("flip", [0, 1]), ("reshape", [6, 35])],
            0,
        ),
    ],
)
def test_other_families_leave_only_the_divisions_that_they_need(shape, steps, divisions):
    view, source, truth = follow(shape, steps)
    assert check(qm.index_map(view, source), truth)[0] == divisions
