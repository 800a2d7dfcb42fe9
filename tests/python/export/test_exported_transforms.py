"""Complex tensors and Fourier transforms in both exported forms."""

import numpy as np
import pytest
from hosts import CHost, SpirvHost
from support import normal

import quorem as qm


def filtered(xp, x, z):
    return xp.fft.rfft(x) * z[:, :18], xp.fft.ifft(z / (z[0] + 5))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(("host", "name"), [(CHost, "filter.c"), (SpirvHost, "filter.json")])
def test_transforms_match_numpy(host, name, dtype, tmp_path):
    z = (normal(3, 48, 2) @ [1, 1j]).astype(dtype)
    x = z.imag[:, :34].copy()
    qm.export(tmp_path / name, lambda x, z: filtered(qm, x, z), x, z)
    for found, expected in zip(host(tmp_path / name)(x, z), filtered(np, x, z), strict=True):
        error = 8 * np.finfo(dtype).eps * abs(expected).max()
        np.testing.assert_allclose(found, expected, 0, error, strict=True)
