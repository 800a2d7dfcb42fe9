"""An attention block with roles, and four faults that have the right shape and the wrong meaning.

Every size is 4, and the width 16, so that no shape check could tell. Each fault is caught while
the graph is built, and the error names the guilty line.
"""

# ruff: noqa: SIM108 (each fault has a line of its own)

import numpy as np

import quorem as qm

SIZE = 4
GROUPS = 2
FAULTS = ("swapped", "unmerged", "tiled", "transposed")


@qm.contract(
    "b t m, m (kv g d), m (kv d), m (kv d), (kv g d) m -> b t m", kv=SIZE // GROUPS, g=GROUPS
)
def attention(
    x: qm.Tensor, wq: qm.Tensor, wk: qm.Tensor, wv: qm.Tensor, wo: qm.Tensor, fault: str = ""
) -> qm.Tensor:
    """Grouped-query attention: each of `kv` key heads serves `g` query heads of size `d`."""
    batch, length, width = x.shape
    q = (x @ wq).reshape(batch, length, SIZE, SIZE)
    if fault == "swapped":
        q = q.permute(0, 3, 1, 2)  # Heads and head size swapped.
    else:
        q = q.permute(0, 2, 1, 3)

    k = (x @ wk).rearrange("b kv t d")
    v = (x @ wv).rearrange("b kv t d")
    if fault == "tiled":
        k = qm.tile(k, (1, GROUPS, 1, 1))  # Heads tiled where they should repeat.
    else:
        k = qm.repeat(k, GROUPS, axis=1)
    v = qm.repeat(v, GROUPS, axis=1)

    heads = qm.nn.softmax(q @ k.mT / SIZE**0.5) @ v
    if fault == "unmerged":
        merged = heads.reshape(batch, length, width)  # Heads merged without transposing back.
    else:
        merged = heads.permute(0, 2, 1, 3).reshape(batch, length, width)

    if fault == "transposed":
        wo = wo.T  # A square weight transposed.
    return merged @ wo


def make_inputs() -> list[qm.Tensor]:
    random = np.random.default_rng(0)
    width = SIZE * SIZE
    shapes = [(SIZE, SIZE, width), (width, width), *[(width, width // GROUPS)] * 2, (width, width)]
    return [qm.asarray(random.standard_normal(shape, dtype=np.float32)) for shape in shapes]


def main() -> None:
    x, wq, wk, wv, wo = make_inputs()
    y = attention(x, wq, wk, wv, wo).realize()
    print(f"correct: shape {y.shape}, roles {' '.join(y.names)}")
    for fault in FAULTS:
        try:
            attention(x, wq, wk, wv, wo, fault)
        except qm.RoleError as error:
            print(f"\n{fault}: {error}")
        else:
            raise SystemExit(f"{fault}: not caught")


if __name__ == "__main__":
    main()
