"""Runs a jitted kernel over a chunked array, on a Dask cluster of two local processes."""

import os
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from numpy.typing import NDArray

import quorem as qm
from quorem import Tensor

ROWS, FEATURES, CENTRES, CHUNK = 10_000, 16, 5, 1024


# The last chunk is shorter. With a Dim, one trace serves both lengths.
@qm.jit(shapes=[(qm.Dim("rows", 1, CHUNK), FEATURES), None])
def nearest_distance(points: Tensor, centres: Tensor) -> Tensor:
    return qm.sqrt(qm.square(points[:, None] - centres).sum(-1).min(-1))


def on_chunk(chunk: NDArray[Any], centres: Tensor) -> NDArray[Any]:
    return nearest_distance(qm.from_dlpack(chunk), centres).numpy()


def make_centres() -> Tensor:
    return qm.random.normal(qm.random.key(0), (CENTRES, FEATURES)).named("centre feature")


def describe(x: Tensor) -> str:
    return f"Process {os.getpid()} holds a tensor of shape {x.shape} with roles {x.names}"


def main() -> None:
    # Workers inherit this, so that their thread pools do not compete for the same cores.
    os.environ.setdefault("QUOREM_THREADS", str(max(1, (os.cpu_count() or 1) // 2)))
    points = np.random.default_rng(0).standard_normal((ROWS, FEATURES), np.float32)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        # One worker makes a tensor, and the other receives it.
        workers = list(client.nthreads())
        centres = client.submit(make_centres, workers=workers[0])
        for worker in workers:
            print(client.submit(describe, centres, workers=worker, pure=False).result())

        chunked = da.from_array(points, chunks=(CHUNK, FEATURES))
        distances = chunked.map_blocks(
            on_chunk, centres, drop_axis=1, meta=np.empty(0, np.float32)
        ).compute()
        expected = np.linalg.norm(points[:, None] - centres.result().numpy(), axis=-1).min(-1)

    np.testing.assert_allclose(distances, expected, rtol=1e-5)
    print(f"{len(distances)} distances from {chunked.npartitions} chunks match NumPy")


if __name__ == "__main__":
    main()
