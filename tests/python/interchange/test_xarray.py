"""xarray's operations keep a tensor a tensor, and give what they give for an array."""

import numpy as np
import pytest
import xarray as xr
from support import normal

import quorem as qm

CASES = [
    "d.mean(), d.sum('t'), d.std('x'), d.var('x', ddof=1), d.prod('t'), d.sum('x', min_count=6)",
    "d.max('t'), d.min(), d.median('x'), d.quantile([0.3, 0.5], 'x'), d.count('x'), d.cumsum('x')",
    "d.argmax('x'), d.idxmin('t'), (d > 0).all('x'), d.mean('x', skipna=False)",
    "d.where(d > 0), d.where(d > 0, 0), xr.where(d > 0, d, -1), d.where(d > 1, drop=True)",
    "d.shift(t=1), d.shift(x=-2, fill_value=0), d.pad(x=1), d.reindex(t=[1, 7]), d.diff('x')",
    "d.groupby('g').mean(), d.groupby('g').max(), d.groupby('g') - d.groupby('g').sum()",
    "d.rolling(x=3).mean(), d.rolling(x=3, center=True, min_periods=1).max(), d.rolling(t=2).std()",
    "d.dot(d, dim='x'), xr.dot(d.fillna(0), d.isel(t=0)), d.weighted(abs(d.fillna(1))).mean('x')",
    "d.coarsen(x=2).mean(), d.integrate('t'), d.differentiate('t'), xr.concat([d.T, d], 't')",
]


def labelled(data):
    coordinates = {"t": np.arange(4), "g": ("x", [0, 1, 0, 1, 2, 2])}
    return {"xr": xr, "d": xr.DataArray(data, dims=("t", "x"), coords=coordinates)}


@pytest.mark.parametrize("dtype", ["float64", "int32"])
@pytest.mark.parametrize("text", CASES)
def test_the_results_are_numpys(text, dtype):
    values = (3 * normal(4, 6, dtype=np.float64)).astype(dtype)
    if dtype == "float64":
        values[1, 2] = np.nan
    results = eval(text, labelled(qm.asarray(values))), eval(text, labelled(values))
    for found, expected in zip(*results, strict=True):
        assert type(found.data) is qm.Tensor
        assert found.dtype.kind == expected.dtype.kind
        closeness = 1e-12 if dtype == "float64" else 1e-5  # Integers give float32.
        xr.testing.assert_allclose(found.as_numpy(), expected, closeness, closeness)
