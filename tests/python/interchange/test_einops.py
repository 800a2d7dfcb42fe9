import einops
import numpy as np
from einops import array_api
from support import Batch, assert_matches, normal, numbered

import quorem as qm

CALLS = [
    "rearrange(x, 'b (h p) (w q) c -> b (h w) (p q c)', p=2, q=3)",
    "rearrange(x, 'b ... c -> c 1 (...) b')",
    "rearrange([x, 2 * x], 'n b h w c -> h (n b) w c')",
    "repeat(x, 'b h w c -> b (h 2) (k w) c', k=3)",
    *(f"reduce(x, 'b (h 2) w c -> c h b', '{how}')" for how in ("sum", "mean", "max", "min")),
    "reduce(x, 'b h w c -> b h () w', 'prod')",
    "reduce(x > 0, 'b h w c -> b h w', 'any')",
    "reduce(x > -1, 'b h w c -> b h w', 'all')",
    "pack([x, x[:, 0], x[:, 1, 2]], 'b * c')[0]",
    "unpack(x, [(3,), (-1, 2)], 'b h * c')[1]",
]


def test_einops_gives_what_it_gives_for_numpy(device):
    array = normal(2, 4, 9, 5)
    with Batch() as batch:
        for call in CALLS:
            found = eval(call, vars(array_api) | {"x": qm.asarray(array)})
            assert isinstance(found, qm.Tensor), call
            batch.expect(call, found, eval(call, vars(einops) | {"x": array}), tolerance=1e-6)


def test_einops_under_jit_and_grad():
    def pooled(x):
        return array_api.reduce(x, "(h 2) w -> h", "max").sum()

    expected = np.float32([[0, 0, 0], [0, 0, 1]] * 2)
    assert_matches(array_api.asnumpy(qm.jit(qm.grad(pooled))(qm.asarray(numbered(4, 3)))), expected)
