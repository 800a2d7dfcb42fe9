"""Reading a slice of a realised tensor, which takes no kernel."""

import random

import numpy as np
import pytest
from counting import Counters, numbered

import quorem as qm


def subscript(generator, shape):
    def part(size):
        edges = [generator.choice([None, generator.randint(-size, size)]) for _ in range(2)]
        cut = slice(*edges, generator.choice([None, None, 2, 3, -1, -2, 2**40]))
        return generator.choice([cut, cut, slice(None), generator.randrange(-size, size)])

    parts = [part(size) for size in shape[: generator.randint(0, len(shape))]]
    parts.insert(generator.randint(0, len(parts)), generator.choice([None, ...]))
    return tuple(parts) if ... not in parts else tuple(each for each in parts if each is not ...)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
def test_slices_and_slices_of_them_match_numpy(dtype):
    generator = random.Random(3)
    array = numbered(5, 1, 7, 6, dtype=dtype)
    x = qm.asarray(array)
    counters = Counters()
    for _ in range(300):
        found, expected = x, array
        for _ in range(generator.randint(1, 2)):
            key = subscript(generator, expected.shape) if expected.size else ()
            found, expected = found[key], expected[key]
        np.testing.assert_array_equal(found.numpy(), np.asarray(expected), strict=True)
    assert counters.compilations == counters.kernel_launches == 0


def test_items_rows_and_printing():
    x = qm.asarray(numbered(300, 500))
    counters = Counters()
    assert x[3, 4].item() == 1505
    assert float(x[-1][-1]) == 150000
    assert [row[0].item() for row in x[:3]] == [1, 501, 1001]
    assert str(x[1, 2:4]) == "Tensor([503.0, 504.0], shape=(2,), dtype=float32)"
    assert counters.compilations == counters.kernel_launches == 0


def test_a_slice_keeps_its_values_when_its_source_is_overwritten():
    x = qm.asarray(numbered(4, 3))
    read, unread = x[1].realize(), x[2]
    x[1:3] = 0
    x.realize()
    assert (read.tolist(), unread.tolist()) == ([4, 5, 6], [7, 8, 9])


def test_a_lost_write_is_reported_by_the_read_of_a_slice():
    x = qm.asarray(numbered(4, 3))
    rows = list(x)
    rows[0] += 1
    del rows
    with pytest.raises(ValueError, match="is lost"):
        x[1, 1].item()
