"""Sizes past 32 bits, and results that no machine could hold."""

import math
import random

import numpy as np
import pytest
from caps import GIB, capped
from support import assert_matches

import quorem as qm


@capped(memory=GIB)
def test_a_sum_of_three_billion_different_terms():
    rows, columns = np.arange(50_021) % 7, np.arange(64_007) % 5
    x, y = (qm.asarray(line.astype(np.float32)) for line in (rows, columns))
    total = qm.maximum(x[:, None], y).sum().item()
    pairs = np.outer(np.bincount(rows), np.bincount(columns))
    assert total == pytest.approx((pairs * np.maximum.outer(range(7), range(5))).sum(), rel=1e-6)


@capped(memory=6 * GIB)
def test_a_buffer_past_two_to_the_31_bytes():
    rows, columns = 32_771, 65_543
    array = np.zeros((rows, columns), np.uint8)
    marks = {(0, 1): 3, (32_764, 32_796): 5, (32_765, 0): 7, (32_770, 65_541): 200}
    for cell, value in marks.items():
        array[cell] = value
    x = qm.asarray(array, copy=False)
    places = [row * columns + column for row, column in marks]
    assert places[0] < 2**31 <= places[1] < places[-1]

    assert x.sum(dtype=qm.int32).item() == 215
    assert x.argmax().item() == places[-1]
    assert x[-1, -2].item() == 200
    assert x.reshape(-1)[qm.asarray([*places, -2, 2**31 - 1])].tolist() == [3, 5, 7, 200, 200, 0]
    turned = x.T.contiguous().numpy()
    assert [turned[column, row] for row, column in marks] == list(marks.values())
    assert np.count_nonzero(turned) == len(marks)


@capped()
def test_a_long_run_of_ones_is_counted():
    count = 33_554_467
    ones = qm.asarray(np.ones(count, np.float32), copy=False)
    pairs = ones[:-1].reshape(-1, 2)
    totals = {
        "sum": (ones.sum(), count),
        "mean": (ones.mean(), 1),
        "dot": (ones @ ones, count),
        "cumulative_sum": (qm.cumulative_sum(ones)[-1], count),
        "columns": (pairs.sum(axis=0), [count // 2] * 2),
        "a product of matrices": (pairs.T @ pairs, [[count // 2] * 2] * 2),
    }
    qm.realize(*(found for found, _ in totals.values()))
    for name, (found, expected) in totals.items():
        assert_matches(found, np.float32(expected), name, tolerance=1e-6)


@capped(memory=GIB)
def test_a_result_that_is_too_large_raises_and_all_stays_valid():
    line = qm.arange(2**20, dtype=qm.float32)
    outer = line[:, None] + line
    needs_it = qm.cumulative_sum(outer, axis=0)[-1, :2]
    for attempt in (outer.realize, outer.numpy, needs_it.tolist, qm.jit(lambda: outer)):
        with pytest.raises(MemoryError, match=rf"4 TiB \({2**42} bytes\)"):
            attempt()
    with pytest.raises(MemoryError, match=rf"2 GiB \({2**31} bytes\)"):  # Past the process's cap.
        outer[:512].realize()
    assert outer[-1, -2:].tolist() == [2**21 - 3, 2**21 - 2]


class Model:
    """A view of `arange` in Python's integers, which cannot overflow. Padding is -1."""

    def __init__(self, count):
        self.tensor, self.cell = qm.arange(count), lambda at: at[0]

    def apply(self, tensor, source):
        inner = self.cell
        self.tensor = tensor
        self.cell = lambda at: -1 if (found := source(list(at))) is None else inner(found)

    def along(self, axis, tensor, position):
        def source(at):
            at[axis] = position(at[axis])
            return at if 0 <= at[axis] < size else None

        size = self.tensor.shape[axis]
        self.apply(tensor, source)

    def stride(self, axis, start, step):
        part = (slice(None),) * axis + (slice(start, None, step),)
        self.along(axis, self.tensor[part], lambda k: start + k * step)

    def reshape(self, shape):
        def source(at):
            address = sum(k * math.prod(shape[axis + 1 :]) for axis, k in enumerate(at))
            return [address // math.prod(old[k + 1 :]) % old[k] for k in range(len(old))]

        old = self.tensor.shape
        self.apply(self.tensor.reshape(shape), source)

    def move_at_random(self, generator):
        x = self.tensor
        axis = generator.randrange(x.ndim)
        size, kind = x.shape[axis], generator.randrange(6)
        far = generator.randrange(size)
        if kind == 0:
            self.apply(qm.permute_dims(x, range(x.ndim)[::-1]), lambda at: at[::-1])
        elif kind == 1:
            self.stride(axis, size - 1 - far // 9, -generator.choice([1, 1, 3]))
        elif kind == 2 and x.size < 2**58:
            widths = [(far, 0) if k == axis else (0, 0) for k in range(x.ndim)]
            self.along(axis, x.pad(widths, value=-1), lambda k: k - far)
        elif kind == 3 and x.size < 2**58:
            self.along(axis, qm.roll(x, far, axis), lambda k: (k - far) % size)
        else:
            width = generator.randrange(1, math.isqrt(x.size) + 1)
            self.reshape((x.size,))
            self.apply(self.tensor[: x.size // width * width], lambda at: at)
            self.reshape((x.size // width, width))


@capped()
def test_views_of_the_largest_size_are_right_or_refused():
    generator = random.Random(0)
    models = []
    for _ in range(40):
        model = Model(generator.randrange(2**56, 2**59))
        for _ in range(6):
            model.move_at_random(generator)
        for axis, size in enumerate(model.tensor.shape):
            model.stride(axis, size // 7, size // 3 + 1)
        try:
            qm.plan(model.tensor)
        except qm.ShapeError as error:
            assert "overflow" in str(error)
        else:
            models.append(model)
    assert len(models) >= 30
    qm.realize(*(model.tensor for model in models))
    for model in models:
        expected = [model.cell(at) for at in np.ndindex(model.tensor.shape)]
        assert model.tensor.numpy().ravel().tolist() == expected
