"""Values on which a processor's own instructions trap, and indices out of range."""

import numpy as np
import pytest
from caps import capped
from support import Batch

import quorem as qm


@capped()
def test_nothing_traps_when_operands_are_scalars_or_compiled_in():
    """ops/test_elementwise.py has the same values in vectors."""
    with Batch() as batch:
        for dtype in (np.int8, np.int32, np.int64):
            least, bits = np.iinfo(dtype).min, np.iinfo(dtype).bits
            x = np.array([least, -1, 0, 9], dtype)
            for operand in ("{}", "xp.asarray({}, dtype=x.dtype)"):
                zero, minus_one, width = (operand.format(value) for value in (0, -1, bits))
                parts = [f"x[0] {sign} {by}" for sign in ("//", "%") for by in (zero, minus_one)]
                parts += [f"x[1] {sign} {by}" for sign in ("<<", ">>") for by in (width, minus_one)]
                batch.same(f"xp.stack([{', '.join(parts)}])", x=x)
            batch.same(f"xp.stack([x // 0, x % 0, {least} // x, {least} % x, 1 << x])", x=x)
            for special in (qm.asarray(np.nan), qm.full((), np.nan)):
                batch.expect("NaN", special.astype(dtype), dtype(0))


def assigned(x, index):
    x[:, index] = 1
    return x


@pytest.mark.parametrize(
    "text",
    [
        "empty[:, index]",
        "empty[:, index, None][:, :, index * 0] + 1",
        "qm.take(empty, index, 1)",
        "qm.take_along_axis(empty, index[None], 1)",
        "qm.scatter_add(empty, index[None], 1.0, 1)",
        "qm.nn.embedding(index, empty.T)",
        "assigned(empty, index)",
        "full[index][:0] * 2",
        "qm.scatter_add(full, index[None], 1.0, 1)[:, :0]",
    ],
)
def test_an_index_out_of_range_raises_though_the_result_is_empty(text):
    def function(empty, full, index):
        return eval(text, globals(), locals())

    shapes = [(qm.Dim("n", 0, 4), 3), None, None]
    for variant in (function, qm.jit(function), qm.jit(function, shapes=shapes)):
        with pytest.raises(IndexError, match="index 5 is out of range"):
            variant(qm.zeros((0, 3)), qm.ones((2, 3)), qm.asarray([5])).realize()
        assert variant(qm.zeros((0, 3)), qm.ones((2, 3)), qm.asarray([1])).numpy().size == 0
